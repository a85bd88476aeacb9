"""The timers that are kept in order: a heap with four branches, from index 1."""

import numpy as np

from slotwise.classad.vm import Array, compiled
from slotwise.engine.state import State

_BRANCHES = 4


@compiled
def _is_before(entry: Array, at_s: float, number: np.int64) -> bool:
    return (entry.at_s < at_s) | ((entry.at_s == at_s) & (entry.number < number))  # A branch would be slower.


@compiled
def _settle(state: State, place: int, at_s: float, number: np.int64, owner: np.int64) -> None:
    """Fill the gap at `place` with this timer, moving others until the heap is in order."""
    heap, timers, count = state.heap, state.timers, state.tally[0].in_heap
    # The gap sinks to a leaf and the timer then rises, which asks fewer questions: most timers belong near the bottom.
    while _BRANCHES * (place - 1) + 2 <= count:
        other = _BRANCHES * (place - 1) + 2
        for child in range(other + 1, min(other + _BRANCHES, count + 1)):
            other += (child - other) * _is_before(heap[child], heap[other].at_s, heap[other].number)
        heap[place] = heap[other]
        timers[heap[place].owner].place, place = place, other
    while place > 1 and not _is_before(heap[(place + _BRANCHES - 2) // _BRANCHES], at_s, number):
        other = (place + _BRANCHES - 2) // _BRANCHES
        heap[place] = heap[other]
        timers[heap[place].owner].place, place = place, other
    heap[place].at_s, heap[place].number, heap[place].owner, timers[owner].place = at_s, number, owner, place


@compiled
def push(state: State, owner: int) -> None:
    tally, timer = state.tally[0], state.timers[owner]
    tally.in_heap += 1
    _settle(state, tally.in_heap, timer.at_s, np.int64(timer.number), np.int64(owner))


@compiled
def remove(state: State, place: int) -> None:
    tally = state.tally[0]
    last = state.heap[tally.in_heap]
    tally.in_heap -= 1
    if place <= tally.in_heap:
        _settle(state, place, last.at_s, np.int64(last.number), np.int64(last.owner))
