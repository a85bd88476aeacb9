"""What the config and the hardware alone show: how many cores one-core jobs that ask for nothing could fill."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from slotwise.figures import amount, counted, listed, rough_percent
from slotwise.inputs.tables import checked_jobs
from slotwise.metrics.measures import WORK
from slotwise.metrics.standing import footing
from slotwise.model.assumptions import Assumptions
from slotwise.model.pool import build_pool
from slotwise.model.stays import for_good
from slotwise.policy.policy import Policy
from slotwise.policy.unmodelled import unmodelled_lines
from slotwise.rules.negotiator.groups import read_groups
from slotwise.simulation.run import Run
from slotwise.simulation.simulation import Simulation, prepare, run
from slotwise.studies.diagnose import levers
from slotwise.studies.diagnose.gains import LEAST_GAIN, changed

_DAY_S, _FILLING_S = 86400, 6 * 3600


class Shown(NamedTuple):
    verdict: str
    cautions: list[str]
    rows: list[tuple[str, str, str, float, float]]
    proposals: list[Policy | None]
    notes: list[str]


def from_the_config(policy: Policy, machines: pd.DataFrame, seed: int, assumptions: Assumptions | None) -> Shown:
    present = machines[~machines.get("has_left", pd.Series(False, machines.index)).astype(bool)]
    pool = build_pool(policy, for_good(present), policy)
    cores = int(pool.machines["total_cpus"].sum())
    jobs = pd.DataFrame({"submit_s": np.zeros(cores), "runtime_s": 2 * _DAY_S, "cpus": 1})

    def filled(simulation: Simulation) -> tuple[Run, float]:
        replay = run(simulation, "recorded", (_FILLING_S, _FILLING_S + _DAY_S), seed)
        return replay, replay.summary[WORK] / (24 * cores)

    today = prepare(policy, pool, jobs, policy, True, assumptions)
    replay, share = filled(today)

    def tried(cause: str, change: levers.Change) -> tuple[str, str, Policy | None, float]:
        simulation = changed(today, jobs, change)
        return cause, change.words, simulation.policy if change.lines else None, filled(simulation)[1] - share

    changes = list(_changes(replay, jobs)) if share < 1 - LEAST_GAIN else []
    found = [tried(*each) for each in changes]
    most = max((each[3] for each in found), default=0) + LEAST_GAIN
    # One cause can hide another: a smaller default gains nothing while it is rounded up to the old size.
    for pair in itertools.combinations([each for each in changes if each[1].lines], 2):
        both = tried(listed([cause for cause, _ in pair]), levers.together(change for _, change in pair))
        if both[3] >= most:
            found, most = [*found, both], both[3] + LEAST_GAIN
    found = sorted((each for each in found if each[3] >= LEAST_GAIN), key=lambda each: -each[3])
    verdict = (
        f"With no jobs, only the config and the hardware show: one-core jobs that ask for nothing could fill "
        f"{rough_percent(share)} of the {counted(cores, 'core')}."
    )
    cautions = [each for each in footing(today, today, None).cautions if not each.startswith("The history")]
    if found:
        cause, words, _, gain = found[0]
        verdict += f" The largest cause is {cause}: {words}, and they fill {rough_percent(share + gain)}."
        cautions.append("What jobs really use is not known, so a smaller slot may get them killed.")
    rows = [
        (cause, words, proposal.to_config(since=policy) if proposal else "", 24 * cores * gain, gain)
        for cause, words, proposal, gain in found
    ]
    notes = ["Core-hours are for one day of such jobs.", *_remarks(replay), *unmodelled_lines(policy), *pool.notes]
    return Shown(f"{verdict} Give a history for the rest.", cautions, rows, [each[2] for each in found], notes)


def _changes(today: Run, jobs: pd.DataFrame) -> Iterator[tuple[str, levers.Change]]:
    request_mib, fits_mib = today.jobs["request_memory_mib"].fillna(0).max(), levers.least_mib_a_core(today)
    for cause, changes in {
        levers.DEFAULT: levers.defaults(today, [fits_mib] if fits_mib < request_mib else []),
        levers.ROUNDING: levers.roundings(today, [[128]]),
        levers.LAYOUT: list(levers.layouts(today))[-1:],
        levers.HARDWARE: levers.ram_of(today, min(request_mib, levers.USUAL_MIB_A_CORE)),
        levers.QUOTAS: levers.lifted_limits(today, checked_jobs(jobs))[-1:],
    }.items():
        yield from ((cause, change) for change in changes)


def _remarks(today: Run) -> Iterator[str]:
    """On what would matter for other jobs."""
    pool, hosts = today.pool, today.pool.machines
    mib_a_core = hosts["total_memory_mib"] / hosts["total_cpus"].clip(lower=1)
    sizes = " to ".join(dict.fromkeys(map(amount, [mib_a_core.min(), mib_a_core.max()])))
    yield f"Machines advertise {sizes} MiB a core. Jobs that ask for more than that leave cores idle."
    if static := int((pool.slots["partitionable"] == 0).sum()):
        yield f"In {counted(static, 'static slot')} a small job wastes the rest, and a large one cannot run."
    if any(startd.partitionable and startd.claim_worklife_s < 0 for startd in pool.startds):
        yield "Claims are reused without end, so a large slot can go on running its user's small jobs."
    tree = read_groups(today.policy.config)
    if capped := [f"`{group.name}`" for index, group in enumerate(tree.groups) if tree.is_capped(index)]:
        yield f"However idle the pool is, a quota holds back {listed(capped)}."
