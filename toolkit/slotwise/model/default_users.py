"""Telling which jobs used the default request. A history does not say, so it is decided from the baseline policy."""

import operator
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from slotwise.classad.tree import UNDEFINED_LITERAL, Expr, Literal, apply
from slotwise.classad.unparser import unparse
from slotwise.inputs.tables import is_vm
from slotwise.model.assumptions import Assumptions
from slotwise.model.queue_ads import REQUEST_KEY, QueueAds
from slotwise.policy.config import Config
from slotwise.policy.policy import Policy
from slotwise.rules.schedd.transforms import Transform, read_transforms
from slotwise.rules.submit.memory import default_request, refusal_of_default, request_tree


@dataclass(frozen=True)
class DefaultUsers:
    certain: pd.Series
    """Jobs that asked for nothing, or whose request is the default's expression."""
    presumed: pd.Series
    """Jobs whose request is the default's number, after the baseline's transforms. Their users may have typed it."""
    number_mib: float | None


def find_default_users(jobs: pd.DataFrame, baseline: Policy) -> DefaultUsers:
    """`jobs` is a checked table."""
    config, takes_default = baseline.config, ~is_vm(jobs)
    default = default_request(config)
    number = default.value if isinstance(default, Literal) and isinstance(default.value, int | float) else None
    if refusal_of_default(config):
        same_number = same_expression = pd.Series(False, jobs.index)
    elif transforms := read_transforms(config)[0]:
        same_number, same_expression = _like_the_transformed_default(jobs, config, transforms)
        number = jobs["request_memory_mib"][same_number].mode().get(0, number or 0)
        number = int(number) if same_number.any() else None
    else:
        same_number, same_expression = _like_the_default(jobs, default, number)
    certain = asked_for_nothing(jobs) | same_expression
    return DefaultUsers(certain & takes_default, same_number & takes_default, number)


def _like_the_default(jobs: pd.DataFrame, default: Expr, number: float | None) -> tuple[pd.Series, pd.Series]:
    """Which jobs ask for the default's number, and which for its expression."""
    same_number = jobs["request_memory_mib"] == (np.nan if number is None else number)
    same_text = nobody = pd.Series(False, jobs.index)
    if "request_memory_expr" in jobs:
        texts = jobs["request_memory_expr"]
        same_text = texts.isin([text for text in texts.dropna().unique() if _key(request_tree(text)) == _key(default)])
        same_number &= texts.isna()
    return (nobody, same_text) if number is None else (same_number | same_text, nobody)


def _like_the_transformed_default(
    jobs: pd.DataFrame, config: Config, transforms: list[Transform]
) -> tuple[pd.Series, pd.Series]:
    """Likewise for what the transforms make of the default, unless they make the same of other requests too."""
    recorded, default = QueueAds(config, jobs, Assumptions().image_size_kib), default_request(config)
    results = []
    for request in (default, apply("+", default, Literal(1))):
        ads = recorded.copy()
        ads.commit(REQUEST_KEY, ads.code(None if request == UNDEFINED_LITERAL else request))
        for transform in transforms:
            for name, codes in ads.tried(transform, np.ones(len(jobs), bool)).edits.items():
                ads.commit(name, codes)
        results.append(ads.codes(REQUEST_KEY))
    transformed, of_a_neighbour = results
    is_telling = (transformed != of_a_neighbour) | (transformed == recorded.code(default))
    asked = recorded.codes(REQUEST_KEY)
    keys = pd.factorize(np.array([_key(tree or UNDEFINED_LITERAL) for tree in recorded.trees], object))[0]
    same = pd.Series(is_telling & (keys[asked] == keys[transformed]), jobs.index) & ~asked_for_nothing(jobs)
    is_number = np.array([isinstance(tree, Literal) for tree in recorded.trees])[asked]
    return same & is_number, same & ~is_number


def asked_for_nothing(jobs: pd.DataFrame) -> pd.Series:
    """A VM job with no request asks for its VM's memory, not for the default."""
    given = [name for name in ("request_memory_mib", "request_memory_expr", "vm_memory_mib") if name in jobs]
    return reduce(operator.and_, (jobs[name].isna() for name in given))


def without_requests(jobs: pd.DataFrame, rows: pd.Series) -> pd.DataFrame:
    """The jobs, with these rows as their users submitted them: asking for nothing."""
    return jobs.assign(
        **{name: jobs[name].mask(rows) for name in ("request_memory_mib", "request_memory_expr") if name in jobs}
    )


def _key(request: Expr) -> str:
    """Equal for requests that differ only in letter case, or as a whole real does from an integer."""
    return unparse(request).lower().removesuffix(".0")
