"""What is due when: the end of each attempt, and the next periodic action on a job. An owner has one timer at most."""

import math

from slotwise.classad.vm import Array, compiled
from slotwise.engine.state import State


@compiled
def _settle(heap: Array, places: Array, count: int, place: int, at_s: float, owner: int) -> None:
    """Fill the gap at `place` with this timer, moving others until the heap is in order."""
    while True:
        other = place >> 1
        if place == 1 or heap[other].at_s <= at_s:
            other = 2 * place
            other += other < count and heap[other + 1].at_s < heap[other].at_s
            if other > count or heap[other].at_s >= at_s:
                break
        heap[place] = heap[other]
        places[heap[place].owner] = place
        place = other
    heap[place].at_s, heap[place].owner, places[owner] = at_s, owner, place


@compiled
def set_timer(state: State, owner: int, at_s: float) -> None:
    tally, place = state.tally[0], state.timer_places[owner]
    if not place:
        tally.timers += 1
        place = tally.timers
    _settle(state.timers, state.timer_places, tally.timers, place, at_s, owner)


@compiled
def cancel_timer(state: State, owner: int) -> None:
    tally, place = state.tally[0], state.timer_places[owner]
    if place:
        last = state.timers[tally.timers]
        tally.timers -= 1
        state.timer_places[owner] = 0
        if place <= tally.timers:
            _settle(state.timers, state.timer_places, tally.timers, place, last.at_s, last.owner)


@compiled
def next_due_s(state: State) -> float:
    return state.timers[1].at_s if state.tally[0].timers else math.inf


@compiled
def owner_for(state: State, job: Array) -> int:
    return len(state.claims) + job.index
