"""What is due when: an attempt's end, a periodic action on a job, and a job's next look for a machine.

An owner has one timer at most.
Most timers wait unsorted on a wheel, in a list for each tick of time, and go into the heap when their tick is next.
The heap then stays small. No timer on the wheel is due before `next_tick`.
"""

import math

from slotwise.classad.vm import Array, compiled
from slotwise.engine import heap
from slotwise.engine.state import NONE, State

_UNSET, _ON_WHEEL = 0, -1
# Turning the wheel while few jobs run, or to reach a far timer, would cost more than the heap does.
_MOST_SPOKES_PER_CLAIM, _MOST_LAPS = 128, 16


@compiled
def _tick_of(state: State, time_s: float) -> int:
    return math.floor(time_s * state.settings[0].ticks_per_s)


@compiled
def _leave_wheel(state: State, timer: Array) -> None:
    state.tally[0].on_wheel -= 1
    if timer.previous == NONE:
        state.wheel[_tick_of(state, timer.at_s) & (len(state.wheel) - 1)] = timer.next
    else:
        state.timers[timer.previous].next = timer.next
    if timer.next != NONE:
        state.timers[timer.next].previous = timer.previous


@compiled
def cancel_timer(state: State, owner: int) -> None:
    timer = state.timers[owner]
    if timer.place == _ON_WHEEL:
        _leave_wheel(state, timer)
    elif timer.place != _UNSET:
        heap.remove(state, int(timer.place))
    timer.place = _UNSET


@compiled
def set_timer(state: State, owner: int, at_s: float) -> None:
    cancel_timer(state, owner)
    tally, timer, tick, spokes = state.tally[0], state.timers[owner], _tick_of(state, at_s), len(state.wheel)
    tally.timers_set += 1
    timer.at_s, timer.number = at_s, tally.timers_set
    if not tally.on_wheel:
        tally.next_tick = _tick_of(state, tally.now_s)
    has_company = tally.claims_in_use * _MOST_SPOKES_PER_CLAIM > spokes
    if has_company and tally.next_tick <= tick < tally.next_tick + _MOST_LAPS * spokes:
        timer.place, timer.previous, timer.next = _ON_WHEEL, NONE, state.wheel[tick & (spokes - 1)]
        if timer.next != NONE:
            state.timers[timer.next].previous = owner
        state.wheel[tick & (spokes - 1)] = owner
        tally.on_wheel += 1
    else:
        heap.push(state, owner)


@compiled
def next_due_s(state: State) -> float:
    """The timer that is due then is at the top of the heap."""
    tally = state.tally[0]
    while tally.on_wheel and (not tally.in_heap or _tick_of(state, state.heap[1].at_s) >= tally.next_tick):
        owner = int(state.wheel[tally.next_tick & (len(state.wheel) - 1)])
        while owner != NONE:
            timer = state.timers[owner]
            if _tick_of(state, timer.at_s) == tally.next_tick:
                _leave_wheel(state, timer)
                heap.push(state, owner)
            owner = int(timer.next)
        tally.next_tick += 1
    return state.heap[1].at_s if tally.in_heap else math.inf


@compiled
def owner_for(state: State, job: Array) -> int:
    return len(state.claims) + job.index


@compiled
def machine_watch_for(state: State, job: Array) -> int:
    """Only a pool that changes has these owners."""
    return len(state.timers) - len(state.jobs) + job.index
