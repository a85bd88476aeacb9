"""Seeded chance, and the sorting whose ties it settles."""

import numba
import numpy as np

from slotwise.classad.vm import Array, compiled, inlined
from slotwise.engine.state import State

_FEW = 128


@numba.njit(_nrt=True, no_cpython_wrapper=True)  # type: ignore[untyped-decorator]
def sort_by(items: Array, keys: Array, count: int) -> None:
    """Stable, so that the seeded order settles ties. The keys stay where they are."""
    if count > _FEW:
        order = np.argsort(keys[:count], kind="mergesort")
    else:
        order = np.empty(count, np.int64)
        for index in range(count):
            order[_count_below(keys[:index], keys[index] + 1) + _count_below(keys[index:count], keys[index])] = index
    for index in range(count):
        order[index] = items[order[index]]
    for index in range(count):
        items[index] = order[index]


@inlined
def _count_below(keys: Array, limit: int) -> int:
    """It has no branch to mispredict, so a few keys are sorted sooner by counting than by merging."""
    below = 0
    for index in range(len(keys)):
        below += keys[index] < limit
    return below


@compiled
def descending(rank: float) -> int:
    """An integer that sorts as the real does, highest first."""
    bits = int(np.float64(0.0 - rank).view(np.int64))
    return bits if bits >= 0 else -(bits & 0x7FFFFFFFFFFFFFFF)


@compiled
def random_below(state: State, limit: int) -> int:
    """A linear congruential step. The state is the replay's own, so that replays can run side by side."""
    tally = state.tally[0]
    tally.random = tally.random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return int(np.int64(tally.random >> np.uint64(33))) % limit


@compiled
def shuffle_in(state: State, items: Array, count: int, item: int) -> None:
    """Add an item to `count` shuffled ones."""
    other = random_below(state, count + 1)
    items[count] = items[other]
    items[other] = item
