"""The offers of a cycle, best first, in blocks under a tree.

No offer below a node has more cores or memory than the node shows. It may show too much after a withdrawal, until a
search has gone through a whole block in vain.
"""

from slotwise.classad.vm import Array, compiled
from slotwise.engine.state import CPUS, MEMORY, NONE, OFFER_BLOCK, OFFERS, State


@compiled
def _join(tree: Array, node: int) -> None:
    left, right = tree[2 * node], tree[2 * node + 1]
    tree[node].cpus, tree[node].mib = max(left.cpus, right.cpus), max(left.mib, right.mib)


@compiled
def _sum_up(state: State, block: int) -> None:
    cpus, memory_mib = 0, 0
    for offer in state.offer_sizes[block * OFFER_BLOCK : (block + 1) * OFFER_BLOCK]:
        cpus, memory_mib = max(cpus, offer.cpus), max(memory_mib, offer.mib)
    leaf = state.offer_tree[state.tally[0].offer_blocks + block]
    leaf.cpus, leaf.mib = cpus, memory_mib


@compiled
def build(state: State, count: int) -> None:
    """Over the first so many slots of `scratch[OFFERS]`."""
    tally, sizes, blocks = state.tally[0], state.offer_sizes, 1
    while blocks * OFFER_BLOCK < count:
        blocks *= 2
    tally.offers, tally.offer_blocks = count, blocks
    for place in range(count):
        shown = state.slots[state.scratch[OFFERS, place]].shown
        sizes[place].cpus, sizes[place].mib = shown[CPUS], shown[MEMORY]
    for offer in sizes[count : blocks * OFFER_BLOCK]:
        offer.cpus, offer.mib = 0, 0
    for block in range(blocks):
        _sum_up(state, block)
    for node in range(blocks - 1, 0, -1):
        _join(state.offer_tree, node)


@compiled
def withdraw(state: State, place: int) -> None:
    state.offer_sizes[place].cpus, state.offer_sizes[place].mib = 0, 0
    state.tally[0].offers -= 1


@compiled
def _first_in_block(state: State, block: int, start: int, cpus: int, memory_mib: int) -> int:
    first = max(start, block * OFFER_BLOCK)
    for place, offer in enumerate(state.offer_sizes[first : (block + 1) * OFFER_BLOCK], first):
        if (offer.cpus >= cpus) & (offer.mib >= memory_mib):
            return place
    if first == block * OFFER_BLOCK:
        _sum_up(state, block)
    return NONE


@compiled
def next_offer(state: State, start: int, cpus: int, memory_mib: int) -> int:
    """The first place from `start` on with so many cores and so much memory, both from 1; NONE if there is none."""
    tree, blocks = state.offer_tree, state.tally[0].offer_blocks
    node = blocks + start // OFFER_BLOCK if start else 1
    while start < blocks * OFFER_BLOCK:
        if tree[node].cpus >= cpus and tree[node].mib >= memory_mib:
            if node < blocks:
                node *= 2
                continue
            place = _first_in_block(state, node - blocks, start, cpus, memory_mib)
            if place != NONE:
                return place
        while node & 1 and node > 1:
            node >>= 1
            _join(tree, node)
        if node == 1:
            break
        node += 1
    return NONE
