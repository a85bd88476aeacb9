"""The idle jobs.

Each lane keeps a tree over its jobs in queue order, whose nodes hold the smallest waiting request below them. The
first job that fits a given amount of memory is then found in logarithmic time, however many sizes there are, and a
request can change when its job comes back.
"""

from slotwise.classad.vm import Array, compiled
from slotwise.engine.state import CPUS, ENDLESS, MEMORY, NONE, State


@compiled
def _set_leaf(trees: Array, lane: Array, place: int, size_mib: int) -> None:
    node = lane.width + place
    while node >= 1 and trees[lane.tree + node] != size_mib:
        trees[lane.tree + node] = size_mib
        size_mib = min(size_mib, trees[lane.tree + (node ^ 1)])
        node >>= 1


@compiled
def smallest_mib(state: State, lane: Array) -> int:
    """The smallest request that waits in the lane; ENDLESS if none does."""
    return state.trees[lane.tree + 1]


@compiled
def first_place(trees: Array, lane: Array, start: int, room_mib: int) -> int:
    """The first place from `start` on whose job waits and fits in the room; NONE if there is none."""
    room_mib = min(room_mib, ENDLESS - 1)
    if start >= lane.width or trees[lane.tree + 1] > room_mib:
        return NONE
    node = lane.width + start if start else 1
    while trees[lane.tree + node] > room_mib:
        while node & 1:
            node >>= 1
        if node == 0:
            return NONE
        node += 1
    while node < lane.width:
        node = 2 * node + (trees[lane.tree + 2 * node] > room_mib)
    return node - lane.width


@compiled
def add(state: State, job: Array) -> None:
    lane, tally = state.lanes[job.lane], state.tally[0]
    if smallest_mib(state, lane) == ENDLESS:
        user = state.users[lane.user]
        lane.position = user.lanes + user.waiting_lanes
        state.user_lanes[lane.position] = job.lane
        user.waiting_lanes += 1
    _set_leaf(state.trees, lane, job.place, job.size_mib)
    tally.waiting[CPUS] += lane.needs[CPUS]
    tally.waiting[MEMORY] += job.size_mib


@compiled
def remove(state: State, job: Array) -> None:
    lane, tally = state.lanes[job.lane], state.tally[0]
    _set_leaf(state.trees, lane, job.place, ENDLESS)
    if smallest_mib(state, lane) == ENDLESS:
        user = state.users[lane.user]
        user.waiting_lanes -= 1
        last = state.user_lanes[user.lanes + user.waiting_lanes]
        state.user_lanes[lane.position] = last
        state.lanes[last].position = lane.position
    tally.waiting[CPUS] -= lane.needs[CPUS]
    tally.waiting[MEMORY] -= job.size_mib
