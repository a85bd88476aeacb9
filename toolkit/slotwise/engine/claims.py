"""Claims on slots, and the attempts that run in them."""

import math

from slotwise.classad.vm import Array, compiled
from slotwise.engine import ledger, queues, schedd
from slotwise.engine.questions import answer, ask_if_empty, ask_now, first_job_for, is_true, number
from slotwise.engine.state import (
    CPUS,
    DISK,
    GPUS,
    MEMORY,
    NONE,
    SLOT_RESOURCES,
    VM_COUNT,
    VM_MEMORY,
    Fate,
    Outcome,
    Rule,
    State,
)

BEST_PRIORITY = 0.5


@compiled
def update_priority(state: State, user: Array) -> None:
    """A user's priority is their usage, decayed over time. Lower is better."""
    now_s = state.tally[0].now_s
    if now_s > user.priority_at_s:
        kept = 0.5 ** ((now_s - user.priority_at_s) / state.settings[0].half_life_s)
        user.priority = max(BEST_PRIORITY, kept * user.priority + (1 - kept) * user.usage)
        user.priority_at_s = now_s


@compiled
def weight_of(state: State, slot_index: int, sizes: Array) -> float:
    return max(number(state, ask_now(state, Rule.WEIGHT, state.jobs[0], slot_index, sizes), 0, 1.0), 0.0)


@compiled
def _push_ending(state: State, at_s: float, claim_index: int) -> None:
    heap, index = state.endings, state.tally[0].endings
    state.tally[0].endings += 1
    while index and heap[(index - 1) >> 1].at_s > at_s:
        heap[index] = heap[(index - 1) >> 1]
        index = (index - 1) >> 1
    heap[index].at_s, heap[index].claim = at_s, claim_index


@compiled
def _pop_ending(state: State) -> int:
    state.tally[0].endings -= 1
    heap, last, index = state.endings, state.tally[0].endings, 0
    claim_index = heap[0].claim
    while 2 * index + 1 < last:
        child = 2 * index + 1
        child += child + 1 < last and heap[child + 1].at_s < heap[child].at_s
        if heap[child].at_s >= heap[last].at_s:
            break
        heap[index] = heap[child]
        index = child
    heap[index] = heap[last]
    return claim_index


@compiled
def _hold_resources(state: State, claim: Array, sign: int) -> None:
    """Move a claim's resources from its slot to its user, or with a sign of -1 back again."""
    slot, user = state.slots[claim.slot], state.users[claim.user]
    for resource in range(SLOT_RESOURCES):
        slot.free[resource] -= sign * claim.size[resource]
    for resource in (CPUS, MEMORY):
        state.tally[0].unlabelled[resource] -= sign * claim.size[resource]
    slot.appraised = False
    update_priority(state, user)
    user.usage = round(user.usage + sign * claim.weight, 6)  # Rounded, so that it comes back to exactly 0.


@compiled
def _occupy_machine(state: State, claim: Array, lane: Array, sign: int) -> None:
    machine = state.machines[state.slots[claim.slot].machine]
    machine.vm_free[0] -= sign * lane.needs[VM_MEMORY]
    machine.vm_free[1] -= sign * lane.needs[VM_COUNT]
    ledger.add_to_peaks(state, machine, sign * claim.peak_mib)


@compiled
def claim_slot(state: State, job_index: int, slot_index: int) -> bool:
    """Start a job on a slot that it has matched, unless the startd refuses."""
    job, slot, tally = state.jobs[job_index], state.slots[slot_index], state.tally[0]
    carving = ask_now(state, Rule.CARVE, job, slot_index, slot.free)
    if not is_true(state, carving, 0):
        job.was_refused = True
        return False
    claim_index, lane = tally.spare_claim, state.lanes[job.lane]
    claim = state.claims[claim_index]
    tally.spare_claim = claim.next_spare
    for resource in (CPUS, MEMORY, DISK):
        claim.size[resource] = answer(state, carving, 1 + resource)[1]
    claim.size[GPUS] = lane.needs[GPUS] if slot.partitionable else slot.free[GPUS]
    claim.slot, claim.user, claim.born_s = slot_index, lane.user, tally.now_s
    claim.weight = weight_of(state, slot_index, claim.size)
    _hold_resources(state, claim, 1)
    _start(state, job_index, claim_index, False)
    return True


@compiled
def _describe_fit(state: State, job: Array, claim: Array, attempt: Array) -> None:
    attempt.request_mib = number(state, ask_now(state, Rule.REQUEST, job, claim.slot, claim.size), 0, math.nan)
    attempt.slot_cpus, attempt.slot_mib = claim.size[CPUS], claim.size[MEMORY]
    cpus, memory_mib = claim.size[CPUS], claim.size[MEMORY]
    if not state.slots[claim.slot].partitionable:
        cpus, memory_mib = state.lanes[job.lane].needs[CPUS], job.size_mib
    elif attempt.reused:
        carving = ask_if_empty(state, Rule.CARVE, job, claim.slot)
        cpus, memory_mib = answer(state, carving, 1)[1], answer(state, carving, 2)[1]
    attempt.fitted_cpus, attempt.fitted_mib = min(cpus, attempt.slot_cpus), min(memory_mib, attempt.slot_mib)


@compiled
def _foresee_end(state: State, job: Array, claim: Array, attempt: Array) -> None:
    """Judge the job at its peak, and take whichever comes first: its limit, an outside eviction, or its end."""
    recorded_kib = job.usage_kib
    job.usage_kib = recorded_kib if math.isnan(job.peak_mib) else math.ceil(job.peak_mib * 1024)
    verdict = ask_now(state, Rule.JUDGE, job, claim.slot, claim.size)
    job.usage_kib = recorded_kib

    outcome, lasts_s = Outcome.FINISHED, job.runtime_s
    claim.stopped_by_policy, claim.may_retry = is_true(state, verdict, 0), is_true(state, verdict, 2)
    claim.usage_kib = int(number(state, verdict, 3, NONE))
    grace_s = number(state, verdict, 4, 0.0)
    claim.stopped_by_policy &= grace_s <= 0 or grace_s < job.runtime_s
    if claim.stopped_by_policy:
        outcome = Outcome.KILLED if is_true(state, verdict, 1) else Outcome.EVICTED
        lasts_s = max(lasts_s * state.settings[0].stop_fraction, grace_s)
    if job.starts == 1 and job.evicted_after_s < lasts_s:
        outcome, lasts_s, claim.stopped_by_policy = Outcome.EVICTED, job.evicted_after_s, False
    attempt.outcome, attempt.end_s = outcome.value, attempt.start_s + lasts_s
    claim.peak_mib = claim.size[MEMORY] if math.isnan(job.peak_mib) else min(job.peak_mib, claim.usage_kib / 1024)


@compiled
def _start(state: State, job_index: int, claim_index: int, reused: bool) -> None:
    job, claim, tally = state.jobs[job_index], state.claims[claim_index], state.tally[0]
    queues.remove(state, job)
    claim.attempt = tally.attempts
    tally.attempts += 1
    attempt = state.attempts[claim.attempt]
    attempt.job, attempt.slot, attempt.start_s, attempt.reused = job_index, claim.slot, tally.now_s, reused
    _describe_fit(state, job, claim, attempt)
    job.starts += 1
    job.fate, attempt.number = Fate.RUNNING.value, job.starts
    _foresee_end(state, job, claim, attempt)
    _occupy_machine(state, claim, state.lanes[job.lane], 1)
    _push_ending(state, attempt.end_s, claim_index)


@compiled
def end_next_attempt(state: State) -> None:
    """A claim whose job finished, and that is young enough, takes its user's first job that fits. It keeps its size."""
    ledger.catch_up(state)
    claim_index, tally = _pop_ending(state), state.tally[0]
    claim = state.claims[claim_index]
    attempt, worklife_s = state.attempts[claim.attempt], state.slots[claim.slot].worklife_s
    job = state.jobs[attempt.job]
    _occupy_machine(state, claim, state.lanes[job.lane], -1)

    successor = NONE
    if attempt.outcome == Outcome.FINISHED:
        job.fate = Fate.FINISHED.value
        if worklife_s < 0 or (worklife_s > 0 and tally.now_s - claim.born_s <= worklife_s):
            successor = first_job_for(state, Rule.REUSE, claim.user, claim.slot, claim.size)
    else:
        schedd.take_back(state, job, claim, attempt.outcome)
    if successor != NONE:
        _start(state, successor, claim_index, True)
    else:
        _hold_resources(state, claim, -1)
        claim.next_spare, tally.spare_claim = tally.spare_claim, claim_index
    if tally.waiting[CPUS] == 0:
        ledger.drop_labels(state)
    schedd.wake_negotiator(state)
