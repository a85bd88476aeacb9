"""Jobs that do not run: entering the queue, coming back from an attempt, and being held, released or removed."""

import math

from slotwise.classad.vm import Array, compiled
from slotwise.engine import ledger, queues, timers
from slotwise.engine.attempt_end import first_action_s
from slotwise.engine.prospects import prospects
from slotwise.engine.rule_calls import answer, ask_if_empty, life_of, number, program_for
from slotwise.engine.state import CPUS, NONE, Ending, Fate, Rule, State
from slotwise.rules.attributes import (
    HOLDS_COUNTED_BY_SHADOW,
    MEMORY_SUBCODE,
    OUT_OF_RESOURCES_HOLD,
    STARTD_HOLD,
    Action,
)

_MAX_DRAIN_EVICTIONS = 100
_LONGEST_WAIT_S = 366 * 86400.0
"""How far ahead a periodic expression is followed for a job that is idle or held."""


@compiled
def wake_negotiator(state: State) -> None:
    """Cycles are skipped while nothing changes. Call this when something has."""
    tally, settings = state.tally[0], state.settings[0]
    tally.fruitless_cycles = 0
    if tally.next_cycle == NONE and tally.waiting[CPUS]:
        tally.next_cycle = max(tally.cycle + 1, math.ceil((tally.now_s - settings.first_cycle_s) / settings.cycle_s))


@compiled
def _enter_status(state: State, job: Array, rule: int) -> float:
    """Set the job's timer to the schedd's first periodic pass that will act on it. Returns that action."""
    settings, now_s = state.settings[0], state.tally[0].now_s
    life = life_of(state, job)
    life.entered_s = now_s
    if state.lanes[job.lane].is_policed:
        passes = math.floor((now_s - settings.first_cycle_s) / settings.period_s + 1e-9) + 1
        if rule == Rule.WHILE_IDLE.value and life.stops and life.stopped_s == now_s:
            # Evicted at the instant of a pass. If that one missed it, a job whose runs are alike would dodge them all.
            passes = math.ceil((now_s - settings.first_cycle_s) / settings.period_s - 1e-9)
        next_pass_s = settings.first_cycle_s + passes * settings.period_s
        sizes = state.slots[0].size
        ahead_s = first_action_s(state, rule, job, 0, sizes, next_pass_s - now_s, _LONGEST_WAIT_S, False)
        if ahead_s < math.inf:
            further_passes = math.ceil((now_s + ahead_s - next_pass_s) / settings.period_s - 1e-6)
            at_s = settings.first_cycle_s + (passes + further_passes) * settings.period_s
            timers.set_timer(state, timers.owner_for(state, job), at_s)
            return number(state, program_for(state, rule, job, 0), 0, 0.0)
    return 0.0


@compiled
def _is_idle(job: Array) -> bool:
    return job.fate == Fate.WAITING or job.fate == Fate.AWAITS_MACHINE


@compiled
def _join_queue(state: State, job: Array) -> None:
    """A job counts as waiting only while some machine in the pool could take it."""
    job.fate, look_again_s = prospects(state, job)
    if job.fate == Fate.WAITING:
        ledger.catch_up(state)
        queues.add(state, job)
        wake_negotiator(state)
    elif state.settings[0].is_saturated:  # Such jobs would pile up, and then flood the backlog.
        return
    if len(state.moves) and look_again_s < math.inf:
        timers.set_timer(state, timers.machine_watch_for(state, job), look_again_s)


@compiled
def _leave_queue(state: State, job: Array) -> None:
    if job.fate == Fate.WAITING:
        ledger.catch_up(state)
        queues.remove(state, job)


@compiled
def enqueue(state: State, job: Array) -> None:
    _join_queue(state, job)
    if _is_idle(job):
        _enter_status(state, job, Rule.WHILE_IDLE.value)


@compiled
def submit_next(state: State) -> None:
    tally = state.tally[0]
    job = state.jobs[tally.submitted]
    tally.submitted += 1
    if job.fate != Fate.REJECTED:
        enqueue(state, job)


@compiled
def look_for_machines(state: State, job: Array) -> None:
    """The last machine that the job counted on has left, or the first has come."""
    if not _is_idle(job):
        return
    _leave_queue(state, job)
    _join_queue(state, job)
    if state.settings[0].tracks_lives and not _is_idle(job):
        timers.cancel_timer(state, timers.owner_for(state, job))
    if state.tally[0].waiting[CPUS] == 0:
        ledger.drop_labels(state)


@compiled
def _requeue(state: State, job: Array, was_stopped_by_policy: bool) -> None:
    """A job goes back to its old place in the queue, unless that has too often been in vain."""
    if job.futile_restarts >= state.settings[0].max_futile_restarts or job.drain_evictions > _MAX_DRAIN_EVICTIONS:
        job.fate = Fate.LOOPING.value
        return
    size_before_mib = job.size_mib
    enqueue(state, job)
    job.futile_restarts += was_stopped_by_policy and job.size_mib <= size_before_mib


@compiled
def _fate_of_held(life: Array) -> Fate:
    code, subcode = life.hold[0], life.hold[1]
    if code == OUT_OF_RESOURCES_HOLD or (code == STARTD_HOLD and subcode == MEMORY_SUBCODE):
        return Fate.HELD
    return Fate.HELD_BY_STARTD if code == STARTD_HOLD else Fate.HELD_BY_SCHEDD


@compiled
def _hold(state: State, job: Array, code: int, subcode: int, counts_as: int) -> None:
    life = life_of(state, job)
    life.hold[0], life.hold[1], life.holds = code, subcode, life.holds + counts_as
    job.fate = _fate_of_held(life).value
    if _enter_status(state, job, Rule.WHILE_HELD.value) == Action.RELEASE.value:
        job.fate = Fate.AWAITS_RELEASE.value


@compiled
def take_back(state: State, job: Array, claim: Array, lasted_s: float) -> None:
    """Deal with a job whose attempt was cut short."""
    life = life_of(state, job)
    life.earlier_wall_s += lasted_s
    life.stopped_s, life.last_wall_s, life.stops = state.tally[0].now_s, lasted_s, life.stops + 1
    job.drain_evictions += claim.ending == Ending.DRAINED
    job.usage_kib = max(job.usage_kib, claim.usage_kib)
    job.lane = state.lanes[job.lane].requeue_lane
    if claim.ending == Ending.REMOVED:
        job.fate = Fate.REMOVED.value
        return
    if claim.ending == Ending.HELD:
        retry = answer(state, ask_if_empty(state, Rule.RETRY.value, job, claim.slot), 0)
        if not claim.may_retry or retry == (job.request_tag, job.request_bits):
            counts_as = HOLDS_COUNTED_BY_SHADOW if claim.is_held_by_shadow else 1
            _hold(state, job, int(claim.hold[0]), int(claim.hold[1]), counts_as)
            return
        job.request_tag, job.request_bits = retry
        job.retries += 1
    _requeue(state, job, claim.ending >= Ending.PREEMPTED)


@compiled
def act_periodically(state: State, job: Array) -> None:
    """The job's timer is due. It is idle or held."""
    life, is_idle = life_of(state, job), _is_idle(job)
    rule = Rule.WHILE_IDLE.value if is_idle else Rule.WHILE_HELD.value
    ruling = program_for(state, rule, job, 0)
    if first_action_s(state, rule, job, 0, state.slots[0].size, 0.0, 0.0, False) > 0:  # It held between two passes.
        job.fate = job.fate if is_idle else _fate_of_held(life).value
        return
    action, code, subcode = number(state, ruling, 0, 0.0), number(state, ruling, 1, 0.0), number(state, ruling, 2, 0.0)
    if is_idle:
        _leave_queue(state, job)
        job.lane = state.lanes[job.lane].requeue_lane
        if state.tally[0].waiting[CPUS] == 0:
            ledger.drop_labels(state)
        wake_negotiator(state)
    if action == Action.REMOVE.value:
        job.fate = Fate.REMOVED_AFTER_KILL.value if job.fate == Fate.HELD else Fate.REMOVED.value
    elif action == Action.HOLD.value:
        job.futile_restarts += 1
        _hold(state, job, int(code), int(min(max(subcode, -(2.0**31)), 2.0**31 - 1)), 1)
    else:
        life.last_hold[0], life.last_hold[1], life.hold[0] = life.hold[0], life.hold[1], 0
        _requeue(state, job, True)
