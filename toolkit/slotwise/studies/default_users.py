"""Telling which jobs used the default request. A history does not say, so it is decided from the baseline policy."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from slotwise.classad.tree import Expr, Literal
from slotwise.classad.unparser import unparse
from slotwise.inputs.tables import is_vm
from slotwise.policy.policy import Policy
from slotwise.rules.submit import default_request, request_tree


@dataclass(frozen=True)
class DefaultUsers:
    certain: pd.Series
    """Jobs that asked for nothing, or whose request is the default's expression."""
    presumed: pd.Series
    """Jobs whose request is the default's number. Their users may have typed it."""
    number_mib: float | None


def find_default_users(jobs: pd.DataFrame, baseline: Policy) -> DefaultUsers:
    """`jobs` is a checked table."""
    default = default_request(baseline.config)
    number = default.value if isinstance(default, Literal) and isinstance(default.value, int | float) else None
    certain, presumed = asked_for_nothing(jobs), jobs["request_memory_mib"] == (np.nan if number is None else number)
    if "request_memory_expr" in jobs:
        texts = jobs["request_memory_expr"]
        same = texts.isin([text for text in texts.dropna().unique() if _same(request_tree(text), default)])
        presumed &= texts.isna()
        certain, presumed = (certain | same, presumed) if number is None else (certain, presumed | same)
    takes_default = ~is_vm(jobs)
    return DefaultUsers(certain & takes_default, presumed & takes_default, number)


def asked_for_nothing(jobs: pd.DataFrame) -> pd.Series:
    """A VM job with no request asks for its VM's memory, not for the default."""
    given = [name for name in ("request_memory_mib", "request_memory_expr", "vm_memory_mib") if name in jobs]
    return jobs[given].isna().all(axis="columns")


def without_requests(jobs: pd.DataFrame, rows: pd.Series) -> pd.DataFrame:
    """The jobs, with these rows as their users submitted them: asking for nothing."""
    return jobs.assign(
        **{name: jobs[name].mask(rows) for name in ("request_memory_mib", "request_memory_expr") if name in jobs}
    )


def _same(first: Expr, second: Expr) -> bool:
    return unparse(first).lower() == unparse(second).lower()
