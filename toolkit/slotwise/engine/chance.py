"""Seeded chance, and the sorting whose ties it settles."""

import numpy as np

from slotwise.classad.vm import Array, compiled, inlined
from slotwise.engine.state import State

_FEW = 128


@compiled
def sort_by(items: Array, keys: Array, count: int, room: Array) -> None:
    """Stable, so that the seeded order settles ties. The keys stay where they are. `room` is three spare rows."""
    order = room[0]
    if count > _FEW:
        order = room[_order_by_bytes(keys[:count], room)]
    else:
        for index in range(count):
            order[_count_below(keys[:index], keys[index] + 1) + _count_below(keys[index:count], keys[index])] = index
    for index in range(count):
        order[index] = items[order[index]]
    for index in range(count):
        items[index] = order[index]


@compiled
def _order_by_bytes(keys: Array, room: Array) -> int:
    """Lowest first, passing over those in which all keys agree. Returns the row of `room` that has the order."""
    row, starts, differing = 0, room[2], 0
    for index in range(len(keys)):
        room[row, index], differing = index, differing | (keys[index] ^ keys[0])
    for shift in range(0, 64, 8):
        if (differing >> shift) & 255:
            sign_bit, total = 128 if shift == 56 else 0, 0
            for byte in range(256):
                starts[byte] = 0
            for key in keys:
                starts[((key >> shift) ^ sign_bit) & 255] += 1
            for byte in range(256):
                starts[byte], total = total, total + starts[byte]
            for item in room[row][: len(keys)]:
                own = ((keys[item] >> shift) ^ sign_bit) & 255
                room[1 - row, starts[own]] = item
                starts[own] += 1
            row = 1 - row
    return row


@inlined
def _count_below(keys: Array, limit: int) -> int:
    """It has no branch to mispredict, so a few keys are sorted sooner by counting than by bytes."""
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
