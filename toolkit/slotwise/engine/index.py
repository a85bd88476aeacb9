"""The offers of a cycle, best first, under a tree whose nodes hold the most cores and memory below them."""

from slotwise.classad.vm import Array, compiled
from slotwise.engine.state import CPUS, MEMORY, NONE, OFFERS, State


@compiled
def _join(tree: Array, node: int) -> bool:
    """Whether the node has changed."""
    cpus, memory_mib = (
        max(tree[2 * node].cpus, tree[2 * node + 1].cpus),
        max(tree[2 * node].mib, tree[2 * node + 1].mib),
    )
    has_changed = cpus != tree[node].cpus or memory_mib != tree[node].mib
    tree[node].cpus, tree[node].mib = cpus, memory_mib
    return has_changed


@compiled
def build(state: State, count: int) -> None:
    """Over the first so many slots of `scratch[OFFERS]`."""
    tally, tree, width = state.tally[0], state.offer_tree, 1
    while width < count:
        width *= 2
    tally.offers, tally.offer_width = count, width
    for place in range(width):
        shown = state.slots[state.scratch[OFFERS, place] if place < count else 0].shown
        tree[width + place].cpus, tree[width + place].mib = (
            shown[CPUS] * (place < count),
            shown[MEMORY] * (place < count),
        )
    for node in range(width - 1, 0, -1):
        _join(tree, node)


@compiled
def withdraw(state: State, place: int) -> None:
    tally, tree = state.tally[0], state.offer_tree
    node = tally.offer_width + place
    tree[node].cpus, tree[node].mib, tally.offers = 0, 0, tally.offers - 1
    while node > 1 and _join(tree, node >> 1):
        node >>= 1


@compiled
def next_offer(state: State, start: int, cpus: int, memory_mib: int) -> int:
    """The first place from `start` on with so many cores and so much memory, both from 1; NONE if there is none."""
    tree, width = state.offer_tree, state.tally[0].offer_width
    node = width + start if start else 1
    while start < width:
        if tree[node].cpus >= cpus and tree[node].mib >= memory_mib:
            if node >= width:
                return node - width
            node *= 2
        else:
            while node & 1:
                node >>= 1
            if node == 0:
                break
            node += 1
    return NONE
