"""The idle jobs.

Each lane keeps a tree over its jobs in queue order, whose nodes hold the smallest waiting request below them. The
first job that fits a given amount of memory is then found in logarithmic time, however many sizes there are, and a
request can change when its job comes back. A short queue spans few leaves, so work stops at the lowest node that
has covered them all.
"""

from slotwise.classad.vm import Array, compiled, inlined
from slotwise.engine.barriers import count_waiting
from slotwise.engine.state import CPUS, EMPTY, MEMORY, NONE, State


@inlined
def _set_leaf(trees: Array, lane: Array, place: int, size_mib: int) -> None:
    node = lane.width + place
    while node >= lane.root and trees[lane.tree + node] != size_mib:
        trees[lane.tree + node] = size_mib
        size_mib = min(size_mib, trees[lane.tree + (node ^ 1)])
        node >>= 1


@compiled
def smallest_mib(state: State, lane: Array) -> int:
    """The smallest request that waits in the lane; EMPTY if none does."""
    return state.trees[lane.tree + lane.root]


@inlined
def first_place(trees: Array, lane: Array, start: int, room_mib: int) -> int:
    """The first place from `start` on whose job waits and fits in the room; NONE if there is none."""
    room_mib, root, node = min(room_mib, EMPTY - 1), lane.root, lane.width + start
    if trees[lane.tree + root] > room_mib or node >> lane.height > root:
        return NONE
    node = root if node <= root << lane.height else node
    while trees[lane.tree + node] > room_mib:
        while node & 1 and node != root:
            node >>= 1
        if node == root:
            return NONE
        node += 1
    while node < lane.width:
        node = 2 * node + (trees[lane.tree + 2 * node] > room_mib)
    return node - lane.width


@compiled
def add(state: State, job: Array) -> None:
    lane, tally = state.lanes[job.lane], state.tally[0]
    leaf = lane.width + job.place
    if not lane.root:
        user, lane.root, lane.height = state.users[lane.user], leaf, 0
        lane.position = user.lanes + user.waiting_lanes
        state.user_lanes[lane.position] = job.lane
        user.waiting_lanes += 1
    while leaf >> lane.height != lane.root:
        state.trees[lane.tree + (lane.root >> 1)] = smallest_mib(state, lane)
        lane.root, lane.height = lane.root >> 1, lane.height + 1
    _set_leaf(state.trees, lane, job.place, min(job.size_mib, EMPTY - 1))
    tally.waiting[CPUS] += lane.needs[CPUS]
    tally.waiting[MEMORY] += job.size_mib
    if state.sharing.terms[0].has_barriers:
        count_waiting(state, job, lane, 1)


@compiled
def remove(state: State, job: Array) -> None:
    lane, tally = state.lanes[job.lane], state.tally[0]
    _set_leaf(state.trees, lane, job.place, EMPTY)
    if smallest_mib(state, lane) == EMPTY:
        user, lane.root = state.users[lane.user], 0
        user.waiting_lanes -= 1
        last = state.user_lanes[user.lanes + user.waiting_lanes]
        state.user_lanes[lane.position] = last
        state.lanes[last].position = lane.position
    tally.waiting[CPUS] -= lane.needs[CPUS]
    tally.waiting[MEMORY] -= job.size_mib
    if state.sharing.terms[0].has_barriers:
        count_waiting(state, job, lane, -1)
