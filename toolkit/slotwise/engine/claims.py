"""Claims on slots, and the attempts that run in them."""

import math
from typing import Any

import numpy as np

from slotwise.classad.vm import Array, compiled, inlined
from slotwise.engine import defrag, ledger, machine_ledger, queues, schedd, timers
from slotwise.engine.attempt_end import foresee_end_s
from slotwise.engine.barriers import count_running
from slotwise.engine.job_records import disk_kib_of
from slotwise.engine.offers import weight_of
from slotwise.engine.rule_calls import answer, ask_if_empty, ask_now, first_job_for, is_true, number
from slotwise.engine.state import (
    CPUS,
    DISK,
    ENDLESS,
    GPUS,
    MEMORY,
    NONE,
    SLOT_RESOURCES,
    VM_COUNT,
    VM_MEMORY,
    Ending,
    Fate,
    Outcome,
    Rule,
    State,
)
from slotwise.rules.negotiator.quotas import BEST_PRIORITY

_AD_DELAY_S = 1.0
"""A startd sends its new ads this long after a change. Until then the negotiator does not see what was freed."""


@inlined
def kept_since(state: State, then_s: float) -> float:
    """The part of a priority that has not decayed."""
    return 0.5 ** ((state.tally[0].now_s - then_s) / state.settings[0].half_life_s)


@inlined
def update_priority(state: State, user: Array, kept: float) -> None:
    """A user's priority is their usage, decayed over time. Lower is better."""
    user.priority = max(BEST_PRIORITY, kept * user.priority + (1 - kept) * user.usage)
    user.priority_at_s = state.tally[0].now_s


@inlined
def _plus(usage: float, weight: float) -> float:
    """Rounded, so that it comes back to exactly 0."""
    return np.rint((usage + weight) * 1e6) / 1e6


@inlined
def _hold_resources(state: State, claim: Array, sign: int) -> None:
    """Move a claim's resources from its slot to its user, or with a sign of -1 back again."""
    slot, user = state.slots[claim.slot], state.users[claim.user]
    for resource in range(SLOT_RESOURCES):
        slot.free[resource] -= sign * claim.size[resource]
    for resource in (CPUS, MEMORY):
        state.tally[0].unlabelled[resource] -= sign * claim.size[resource]
    machine = state.machines[slot.machine]
    if machine.is_draining:
        ledger.count_as_draining(state, claim.size, -sign)
    machine_ledger.count_free(state, slot.machine, claim.size, -sign)
    machine.claims += sign
    state.tally[0].claims_in_use += sign
    slot.appraised, claim.is_in_use = False, sign > 0
    defrag.wake_defrag(state)
    tally, group = state.tally[0], state.sharing.groups[user.group]
    if tally.now_s > user.priority_at_s:
        update_priority(state, user, kept_since(state, user.priority_at_s))
    user.usage, group.usage = _plus(user.usage, sign * claim.weight), _plus(group.usage, sign * claim.weight)
    tally.lightest_claim = min(tally.lightest_claim, claim.weight)


@inlined
def _occupy_machine(state: State, claim: Array, lane: Array, sign: int, at_s: float) -> None:
    machine = state.machines[state.slots[claim.slot].machine]
    machine.vm_free[0] -= sign * lane.needs[VM_MEMORY]
    machine.vm_free[1] -= sign * lane.needs[VM_COUNT]
    if state.sharing.terms[0].has_barriers:
        count_running(state, lane, sign)
    ledger.add_to_peaks(state, machine, sign * claim.peak_mib, at_s)


@compiled
def _new_claim(state: State) -> int:
    tally = state.tally[0]
    if tally.spare_claim == NONE:
        tally.claims_made += 1
        return tally.claims_made - 1
    claim_index, tally.spare_claim = tally.spare_claim, state.claims[tally.spare_claim].next_spare
    return claim_index


@compiled
def claim_slot(state: State, job_index: int, slot_index: int) -> bool:
    """Start a job on a slot that it has matched, unless the startd refuses."""
    job, slot, tally = state.jobs[job_index], state.slots[slot_index], state.tally[0]
    carving = ask_now(state, Rule.CARVE.value, job, slot_index, slot.free)
    if not is_true(state, carving, 0):
        job.was_refused = True
        return False
    claim_index, lane = _new_claim(state), state.lanes[job.lane]
    claim = state.claims[claim_index]
    for resource in (CPUS, MEMORY, DISK):
        claim.size[resource] = answer(state, carving, 1 + resource)[1]
    claim.size[GPUS] = lane.needs[GPUS] if slot.partitionable else slot.free[GPUS]
    disk_kib = disk_kib_of(state, job)
    for resource in range(SLOT_RESOURCES):
        asked = job.size_mib if resource == MEMORY else disk_kib if resource == DISK else lane.needs[resource]
        claim.known_size[resource] = min(claim.size[resource], asked if slot.hides_carved_size else ENDLESS)
    claim.slot, claim.user, claim.born_s = slot_index, lane.user, tally.now_s + state.settings[0].claim_delay_s
    claim.weight = _plus(0.0, weight_of(state, slot_index, claim.size))
    _hold_resources(state, claim, 1)
    _start(state, job_index, claim_index, False)
    return True


@compiled
def _describe_fit(state: State, job: Array, claim: Array, attempt: Array) -> None:
    attempt.request_mib = number(state, ask_now(state, Rule.REQUEST.value, job, claim.slot, claim.size), 0, math.nan)
    attempt.slot_cpus, attempt.slot_mib = claim.size[CPUS], claim.size[MEMORY]
    cpus, memory_mib = claim.size[CPUS], claim.size[MEMORY]
    if not state.slots[claim.slot].partitionable:
        cpus, memory_mib = state.lanes[job.lane].needs[CPUS], job.size_mib
    elif attempt.reused:
        carving = ask_if_empty(state, Rule.CARVE.value, job, claim.slot)
        cpus, memory_mib = answer(state, carving, 1)[1], answer(state, carving, 2)[1]
    attempt.fitted_cpus, attempt.fitted_mib = min(cpus, attempt.slot_cpus), min(memory_mib, attempt.slot_mib)


@compiled
def _outcome_of(ending: int) -> Outcome:
    if ending == Ending.FINISHED:
        return Outcome.FINISHED
    return Outcome.KILLED if ending >= Ending.HELD else Outcome.EVICTED


@compiled
def _start(state: State, job_index: int, claim_index: int, reused: bool) -> None:
    """The job has its slot from now on, and runs once the claim is made and its shadow and starter are up."""
    job, claim, tally = state.jobs[job_index], state.claims[claim_index], state.tally[0]
    settings = state.settings[0]
    queues.remove(state, job)
    if len(state.moves):
        timers.cancel_timer(state, timers.machine_watch_for(state, job))
    claim.attempt = tally.attempts
    tally.attempts += 1
    attempt = state.attempts[claim.attempt]
    attempt.job, attempt.slot, attempt.matched_s, attempt.reused = job_index, claim.slot, tally.now_s, reused
    until_s = state.machines[state.slots[claim.slot].machine].until_s
    attempt.start_s = min(max(tally.now_s, claim.born_s) + settings.start_delay_s, until_s)
    _describe_fit(state, job, claim, attempt)
    job.starts += 1
    # Put right if it is stopped or cut off. Most jobs finish, and their records are then not fetched again.
    job.fate, attempt.number = Fate.FINISHED.value, job.starts
    if settings.tracks_lives:
        life = state.lives[job_index]
        life.entered_s, life.last_slot_mib = attempt.start_s, claim.size[MEMORY]
        life.previous_start_s, life.latest_start_s = life.latest_start_s, attempt.start_s
        life.claimed_s, life.earlier_usage_kib = claim.born_s, job.usage_kib
        if job.starts == 1:
            life.first_start_s = attempt.start_s
        timers.cancel_timer(state, timers.owner_for(state, job))
    claim.lane = job.lane
    tally.now_s = attempt.start_s  # The rules on a running job count from its start.
    claim.end_s = attempt.start_s + foresee_end_s(state, job, claim)
    tally.now_s = attempt.matched_s
    if until_s < claim.end_s:
        claim.end_s, claim.ending = until_s, Ending.EVICTED.value
    attempt.end_s = claim.end_s
    attempt.outcome, attempt.peak_mib = _outcome_of(claim.ending).value, claim.peak_mib
    _occupy_machine(state, claim, state.lanes[job.lane], 1, attempt.start_s)
    timers.set_timer(state, claim_index, attempt.end_s)


@compiled
def _give_back(state: State, claim_index: int) -> None:
    claim, tally = state.claims[claim_index], state.tally[0]
    slot = state.slots[claim.slot]
    is_first_news = tally.now_s >= slot.ad_due_s
    if is_first_news:
        slot.ad_due_s = tally.last_ad_due_s = tally.now_s + _AD_DELAY_S
    for resource in range(SLOT_RESOURCES):
        slot.unseen[resource] = claim.size[resource] + (0 if is_first_news else slot.unseen[resource])
    _hold_resources(state, claim, -1)
    defrag.note_claim_gone(state, claim)
    claim.next_spare, tally.spare_claim = tally.spare_claim, claim_index


@compiled
def end_attempt(state: State, claim_index: int) -> None:
    """A claim whose job finished, and that is young enough, takes its user's first job that fits. It keeps its size."""
    ledger.catch_up(state)
    claim, tally = state.claims[claim_index], state.tally[0]
    attempt, slot = state.attempts[claim.attempt], state.slots[claim.slot]
    machine = state.machines[slot.machine]
    _occupy_machine(state, claim, state.lanes[claim.lane], -1, max(tally.now_s, attempt.start_s))
    if tally.now_s < claim.end_s:
        attempt.end_s, attempt.outcome, claim.ending = tally.now_s, Outcome.EVICTED.value, Ending.DRAINED.value
        attempt.start_s = min(attempt.start_s, tally.now_s)

    successor = NONE
    if claim.ending == Ending.FINISHED:
        age_s = math.floor(tally.now_s - claim.born_s + 0.5)  # The startd counts whole seconds.
        is_young = slot.worklife_s < 0 or (slot.worklife_s > 0 and age_s <= slot.worklife_s)
        if is_young and not machine.is_draining and tally.now_s < machine.until_s:
            lane = state.lanes[claim.lane]
            limits: Any = np.int64(lane.limit_text)
            successor = first_job_for(state, Rule.REUSE.value, lane, limits, claim.slot, claim.known_size)
    else:
        schedd.take_back(state, state.jobs[attempt.job], claim, attempt.end_s - attempt.start_s)
    if successor != NONE:
        _start(state, successor, claim_index, True)
    else:
        _give_back(state, claim_index)
    if tally.waiting[CPUS] == 0:
        ledger.drop_labels(state)
    schedd.wake_negotiator(state)
