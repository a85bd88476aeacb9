"""What a site's jobs ask for, as a short table of cores and memory."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from slotwise.classad.columns import groups
from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import Expr, Literal
from slotwise.inputs.tables import checked_jobs, is_vm
from slotwise.model.assumptions import Assumptions
from slotwise.model.default_users import asked_for_nothing, find_default_users, without_requests
from slotwise.policy.config import Config
from slotwise.policy.policy import Policy
from slotwise.rules.submit.memory import default_request, request_tree


@dataclass(frozen=True, eq=False)
class JobShapes:
    table: pd.DataFrame
    """Most core-hours first: cpus, is_vm, request_mib (NaN for jobs that take the default), jobs, core_hours, and
    their share of the whole site's."""
    examples: pd.DataFrame
    """For each of its rows, one such job."""
    left_out: int
    """Jobs whose cores and memory do not tell how they fit: GPU jobs, and those with no one number of MiB."""
    baseline: Policy | None
    """The policy under which the jobs were recorded, which tells who took the default."""

    @classmethod
    def of(cls, jobs: pd.DataFrame, baseline: Policy | None) -> "JobShapes":
        jobs = checked_jobs(jobs)
        if baseline:
            users = find_default_users(jobs, baseline)
            jobs = without_requests(jobs, users.certain | users.presumed)
        requests_mib = np.ceil(jobs["request_memory_mib"].to_numpy(np.float64, na_value=np.nan))
        if "request_memory_expr" in jobs:
            texts = jobs["request_memory_expr"]
            kinds, firsts = groups(len(jobs), [texts, jobs["cpus"]])
            asked = zip(texts.iloc[firsts], jobs["cpus"].iloc[firsts], strict=True)
            first_mib = [_at_first(request_tree(text), cpus) if pd.notna(text) else None for text, cpus in asked]
            worked_out = np.array(first_mib, np.float64)[kinds]
            requests_mib = np.where(np.isnan(worked_out), requests_mib, worked_out)
        is_plain = asked_for_nothing(jobs) | ~np.isnan(requests_mib)
        if (vms := is_vm(jobs)).any():
            sizes_mib = np.ceil(jobs["vm_memory_mib"].to_numpy(np.float64, na_value=np.nan))
            is_plain = is_plain.mask(vms, np.isnan(requests_mib) | (requests_mib == sizes_mib))
            requests_mib = np.where(vms, sizes_mib, requests_mib)
        if "request_gpus" in jobs:
            is_plain &= ~(jobs["request_gpus"].fillna(0) > 0)
        core_hours = jobs["cpus"] * jobs["runtime_s"] / 3600
        each = pd.DataFrame({"cpus": jobs["cpus"], "request_mib": requests_mib, "core_hours": core_hours})
        table = (
            each.assign(is_vm=vms, row=np.arange(len(jobs)))[is_plain]
            .groupby(["cpus", "is_vm", "request_mib"], dropna=False, as_index=False)
            .agg(jobs=("row", "size"), core_hours=("core_hours", "sum"), row=("row", "first"))
            .sort_values("core_hours", ascending=False, kind="stable", ignore_index=True)
        )
        table["share"] = table["core_hours"] / (core_hours.sum() or 1)
        examples = jobs.iloc[table.pop("row")].reset_index(drop=True)
        return cls(table, examples, int((~is_plain).sum()), baseline)


def default_mib(config: Config, cpus: int) -> int | None:
    """What a new job of so many cores asks for if its user names no memory. None if that is no number yet."""
    return _at_first(default_request(config), cpus)


def _at_first(request: Expr, cpus: int) -> int | None:
    new_job = {"requestcpus": int(cpus), "imagesize": Assumptions().image_size_kib, "numjobstarts": 0}
    mib = value_of(request, {name: Literal(number) for name, number in new_job.items()})
    return int(np.ceil(mib)) if isinstance(mib, int | float) and 0 <= mib < 2**53 else None
