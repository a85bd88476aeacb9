"""Jobs entering the queue: when submitted, and when they come back from an attempt."""

import math

from slotwise.classad import vm
from slotwise.classad.vm import Array, compiled, real_of
from slotwise.engine import ledger, queues
from slotwise.engine.questions import answer, ask_if_empty, has_room_but_for_memory, is_true, number, room_mib
from slotwise.engine.state import CPUS, DISK, NONE, Fate, Outcome, Rule, State

_LARGEST_MIB = 2.0**40


@compiled
def wake_negotiator(state: State) -> None:
    """Cycles are skipped while nothing changes. Call this when something has."""
    tally, settings = state.tally[0], state.settings[0]
    tally.fruitless_cycles = 0
    if tally.next_cycle == NONE and tally.waiting[CPUS]:
        tally.next_cycle = max(tally.cycle + 1, math.ceil((tally.now_s - settings.first_cycle_s) / settings.cycle_s))


@compiled
def _size_mib(request_mib: float) -> int:
    return math.ceil(min(max(request_mib, 1.0), _LARGEST_MIB))


@compiled
def _prospects(state: State, job: Array) -> Fate:
    """Work out the job's request, and whether any slot could ever take it."""
    lane = state.lanes[job.lane]
    if lane.size_binds:
        job.request_tag, job.request_bits = answer(state, ask_if_empty(state, Rule.REQUEST, job, 0), 0)
        if job.request_tag > vm.REAL or math.isnan(real_of(job.request_tag, job.request_bits)):
            return Fate.NO_REQUEST
        job.size_mib = _size_mib(real_of(job.request_tag, job.request_bits))
        if job.size_mib <= lane.feasible_mib:
            return Fate.WAITING
    fate = Fate.TOO_LARGE
    for slot_index in state.slot_kinds:
        slot = state.slots[slot_index]
        if not lane.size_binds:
            job.size_mib = _size_mib(number(state, ask_if_empty(state, Rule.REQUEST, job, slot_index), 0, 1.0))
        has_room = has_room_but_for_memory(lane, slot.size, state.machines[slot.machine].vm_size)
        if has_room and job.disk_kib <= slot.size[DISK] and job.size_mib <= room_mib(lane, slot.size):
            if not is_true(state, ask_if_empty(state, Rule.COULD_MATCH, job, slot_index), 0):
                fate = fate if fate == Fate.REFUSED else Fate.UNMATCHED
            elif not state.settings[0].backlog_cpus:
                holds_for_lane = lane.alike and lane.most_disk_kib <= slot.size[DISK]
                lane.feasible_mib = room_mib(lane, slot.size) if holds_for_lane else 0
                return Fate.WAITING
            elif is_true(state, ask_if_empty(state, Rule.CARVE, job, slot_index), 0):
                return Fate.WAITING
            else:  # In a real queue it would stay. In a backlog of fixed size, such jobs would soon be all there is.
                fate = Fate.REFUSED
    return fate


@compiled
def enqueue(state: State, job: Array) -> None:
    job.fate = _prospects(state, job).value
    if job.fate == Fate.WAITING:
        ledger.catch_up(state)
        queues.add(state, job)
        wake_negotiator(state)


@compiled
def take_back(state: State, job: Array, claim: Array, outcome: int) -> None:
    """A job whose attempt was cut short is held, or goes back to its old place in the queue."""
    job.usage_kib = max(job.usage_kib, claim.usage_kib)
    job.lane = state.lanes[job.lane].requeue_lane
    if outcome == Outcome.KILLED:
        retry = answer(state, ask_if_empty(state, Rule.RETRY, job, claim.slot), 0)
        if not claim.may_retry or retry == (job.request_tag, job.request_bits):
            job.fate = Fate.HELD.value
            return
        job.request_tag, job.request_bits = retry
        job.retries += 1
    if job.futile_restarts >= state.settings[0].max_futile_restarts:
        job.fate = Fate.LOOPING.value
        return
    size_before_mib = job.size_mib
    enqueue(state, job)
    job.futile_restarts += claim.stopped_by_policy and job.size_mib <= size_before_mib
