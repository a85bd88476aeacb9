"""A SLOT_WEIGHT under which quotas miss their aim."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from slotwise.classad.binding import bind
from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import Expr, variables
from slotwise.classad.vm import Array
from slotwise.figures import amount, counted, rough_percent
from slotwise.rules import attributes as var
from slotwise.rules.negotiator.accountant import demand
from slotwise.rules.negotiator.quotas import ROOT
from slotwise.rules.schedd.queueing import queued_ad
from slotwise.studies.check import remedies
from slotwise.studies.check.finding import NOTE, Finding, Untried
from slotwise.studies.check.shares import Shares
from slotwise.studies.check.site import a_job

NO_DEMAND = "weight-rounds-to-zero"
HEAVY = 1.25
"""Times the memory that the pool has for a core."""
_MOST_SHAPES = 200
_SMALL_JOB = 1, 1024
"""Cores and MiB."""


def weights(shares: Shares) -> Iterator[Finding | Untried]:
    if len(shares.tree.groups) > 1:
        yield from _without_demand(shares)
        yield from _blind_to_memory(shares)


def _without_demand(shares: Shares) -> Iterator[Finding]:
    """Under autoregroup a job is served whatever its group's demand."""
    config, jobs, shapes = shares.config, shares.jobs, [_SMALL_JOB]
    if shares.tree.groups[ROOT].autoregroups:
        return
    if jobs is not None:
        default_mib = queued_ad(config, {}).value("RequestMemory")
        sizes = jobs[["cpus", "request_memory_mib"]]
        sizes = sizes.fillna({"request_memory_mib": default_mib}) if isinstance(default_mib, int | float) else sizes
        shapes = list(sizes.value_counts().index[:_MOST_SHAPES])
    counted_as = demand(config)
    for cpus, mib in shapes:
        weight = value_of(counted_as, variables=a_job(math.ceil(mib)) | {var.REQUEST_CPUS: int(cpus)})
        if isinstance(weight, int | float) and weight < 1:
            knob = "SCHEDD_SLOT_WEIGHT" if config.text("SCHEDD_SLOT_WEIGHT") else "SLOT_WEIGHT"
            message = (
                "The schedd rounds an idle job's weight down. A group whose idle jobs all count as 0 gets nothing."
            )
            example = (
                f"A job of {counted(int(cpus), 'core')} and {mib:,.0f} MiB weighs {amount(weight)}, so it counts as 0."
            )
            fix = "Let no job weigh less than 1, as in `max({1, ...})`."
            yield shares.finding(knob, NO_DEMAND, message, example, fix)
            return


def _blind_to_memory(shares: Shares) -> Iterator[Finding | Untried]:
    """Whether the groups, each at its quota with its usual jobs, need more memory than there is.

    Where their jobs are much alike, charging for memory would move little, so that is only a note.
    """
    trials, slots, jobs = shares.plain_job.distinct, shares.pool.slots, shares.jobs
    weights = [bind(each.pairing.form.startd.weight, each.pairing.slot, {}) for each in trials]
    is_charged = any(var.MEMORY in variables(weight) for weight in weights)
    if jobs is None or is_charged or not slots["partitionable"].any() or np.count_nonzero(shares.job_counts) < 2:
        return
    cores, pool_mib = (shares.at_its_largest(slots[name].to_numpy()) for name in ("cpus", "memory_mib"))
    sizes_mib, seconds = _slot_sizes_mib(shares, jobs), jobs["runtime_s"].clip(lower=1)
    used = pd.DataFrame({"mib": sizes_mib * seconds, "cpus": jobs["cpus"] * seconds}).dropna()
    sums = used.groupby(shares.group_of_job[sizes_mib.notna()]).sum()
    mib_per_core = sums["mib"] / sums["cpus"]
    parts = pd.Series([shares.quotas[index].own for index in sums.index], sums.index, float)
    parts /= max(shares.pool_weight, parts.sum())
    needs = parts * cores * mib_per_core / pool_mib
    heavy = needs[(needs > HEAVY * parts) & (mib_per_core > HEAVY * mib_per_core.min())]
    if needs.sum() > 1:
        index = int(heavy.idxmax() if len(heavy) else (needs / parts).idxmax())
        formula = f"max({{Cpus, Memory / {round(pool_mib / cores)}.0}})"
        message = "Quotas count cores, but memory runs out first. So a group within its quota can shut the others out."
        example = (
            f"With its {rough_percent(parts[index])} of the cores, `{shares.tree.groups[index].name}` would hold "
            f"{rough_percent(min(needs[index], 1))} of the memory, at {amount(mib_per_core[index])} MiB a core."
        )
        fix = f"Write `SLOT_WEIGHT = {formula}` on the execute and submit machines. Try it with `compare` first."
        found = shares.finding("SLOT_WEIGHT", "quota-ignores-memory", message, example, fix, "" if len(heavy) else NOTE)
        yield Untried(found, remedies.setting("SLOT_WEIGHT", formula))


def _slot_sizes_mib(shares: Shares, jobs: pd.DataFrame) -> pd.Series:
    """What each job gets of the largest slot. NaN if that is too small."""
    largest = int(shares.pool.slots.sort_values(["partitionable", "memory_mib"]).index[-1])
    requests_mib = np.ceil(jobs["request_memory_mib"])
    distinct_mib = requests_mib.dropna().unique().astype(np.int64)

    def sizes_mib(asked: dict[str, Expr], of_mib: Array) -> Array:
        return shares.empty_pool.tried_on(queued_ad(shares.config, asked), largest).slot_sizes_mib(of_mib)

    by_request = pd.Series(sizes_mib({"requestmemory": var.REQUEST_MEMORY}, distinct_mib), distinct_mib.astype(float))
    return requests_mib.map(by_request).mask(requests_mib.isna(), sizes_mib({}, np.zeros(1, np.int64))[0])
