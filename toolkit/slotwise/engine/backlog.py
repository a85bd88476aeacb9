"""Saturated demand: drawn jobs are admitted so that as many cores wait as the pool has.

Jobs that a quota, ceiling or limit holds back would soon be the whole backlog, and the pool would run dry beside them.
So their cohort gets only its part of the backlog, and its further draws are passed over.
"""

import math

from slotwise.classad.vm import Array, compiled, inlined
from slotwise.engine import schedd
from slotwise.engine.accounts import Barrier
from slotwise.engine.state import CPUS, State

# For a time a pool may have no machine that takes any job. A backlog then stays empty until the pool changes.
_VAIN_DRAWS_PER_ROW, _MOST_VAIN_DRAWS = 100, 10_000
_PILING_UP = 1.25


@inlined
def _share_that_waits(cohort: Array) -> float:
    """A job that no slot could take leaves at once, and needs no room in the backlog."""
    return cohort.share * cohort.joined_cpus / cohort.admitted_cpus if cohort.admitted_cpus else cohort.share


@compiled
def divide(state: State) -> None:
    """Work out each cohort's part of the backlog."""
    if state.settings[0].is_saturated and state.sharing.terms[0].has_barriers:
        shares = 0.0
        for cohort in state.sharing.cohorts:
            shares += _share_that_waits(cohort)
        for cohort in state.sharing.cohorts:
            cohort.part_cpus = _share_that_waits(cohort) / shares * state.tally[0].pool_cpus


@compiled
def _passes_over(state: State, cohort: Array) -> bool:
    if cohort.barrier == Barrier.NONE or cohort.waiting[CPUS] < cohort.part_cpus:
        return False
    # Looking for a rare kind of job could use up all skips, so half are kept for capped jobs that begin to pile up.
    tally, is_piling_up = state.tally[0], cohort.is_capped and cohort.waiting[CPUS] > _PILING_UP * cohort.part_cpus
    allowed = state.sharing.terms[0].skips_per_admission * tally.joined
    if tally.skipped >= (allowed if is_piling_up else allowed // 2):
        tally.unskipped += is_piling_up
        return False
    tally.skipped += 1
    return True


@compiled
def _draw(state: State) -> None:
    tally = state.tally[0]
    lane = state.lanes[state.jobs[tally.submitted].lane]
    cohort = state.sharing.cohorts[lane.cohort]
    if _passes_over(state, cohort):
        state.admissions_s[tally.submitted] = math.nan
        tally.submitted += 1
        return
    state.admissions_s[tally.submitted], waiting_before = tally.now_s, tally.waiting[CPUS]
    schedd.submit_next(state)
    cohort.admitted_cpus += lane.needs[CPUS]
    if tally.waiting[CPUS] > waiting_before:
        cohort.joined_cpus += lane.needs[CPUS]
        tally.joined, tally.vain_draws = tally.joined + 1, 0
    else:
        tally.vain_draws += 1


@inlined
def keep_up(state: State) -> None:
    tally = state.tally[0]
    while state.settings[0].is_saturated and tally.waiting[CPUS] < tally.pool_cpus:
        patience = min(_VAIN_DRAWS_PER_ROW * len(state.columns.lane), _MOST_VAIN_DRAWS)
        if tally.submitted == len(state.jobs) or (len(state.moves) and tally.vain_draws >= patience):
            break
        _draw(state)
