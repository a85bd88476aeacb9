"""What is due when: the end of each attempt, and the next periodic action on a job. An owner has one timer at most."""

import math

import numpy as np

from slotwise.classad.vm import Array, compiled
from slotwise.engine.state import State

_BRANCHES = 4


@compiled
def _is_before(timer: Array, at_s: float, number: np.int64) -> bool:
    return (timer.at_s < at_s) | ((timer.at_s == at_s) & (timer.number < number))  # A branch would be slower.


@compiled
def _settle(state: State, place: int, at_s: float, number: np.int64, owner: np.int64) -> None:
    """Fill the gap at `place` with this timer, moving others until the heap is in order."""
    heap, places, count = state.timers, state.timer_places, state.tally[0].timers
    # The gap sinks to a leaf and the timer then rises, which asks fewer questions: most timers belong near the bottom.
    while _BRANCHES * (place - 1) + 2 <= count:
        other = _BRANCHES * (place - 1) + 2
        for child in range(other + 1, min(other + _BRANCHES, count + 1)):
            other += (child - other) * _is_before(heap[child], heap[other].at_s, heap[other].number)
        heap[place] = heap[other]
        places[heap[place].owner], place = place, other
    while place > 1 and not _is_before(heap[(place + _BRANCHES - 2) // _BRANCHES], at_s, number):
        other = (place + _BRANCHES - 2) // _BRANCHES
        heap[place] = heap[other]
        places[heap[place].owner], place = place, other
    heap[place].at_s, heap[place].number, heap[place].owner, places[owner] = at_s, number, owner, place


@compiled
def set_timer(state: State, owner: int, at_s: float) -> None:
    tally, place = state.tally[0], state.timer_places[owner]
    tally.timers_set += 1
    if not place:
        tally.timers += 1
        place = tally.timers
    _settle(state, place, at_s, tally.timers_set, np.int64(owner))


@compiled
def cancel_timer(state: State, owner: int) -> None:
    tally, place = state.tally[0], state.timer_places[owner]
    if place:
        last = state.timers[tally.timers]
        tally.timers -= 1
        state.timer_places[owner] = 0
        if place <= tally.timers:
            _settle(state, place, last.at_s, np.int64(last.number), np.int64(last.owner))


@compiled
def next_due_s(state: State) -> float:
    return state.timers[1].at_s if state.tally[0].timers else math.inf


@compiled
def owner_for(state: State, job: Array) -> int:
    return len(state.claims) + job.index
