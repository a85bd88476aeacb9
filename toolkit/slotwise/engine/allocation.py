"""How much each group may hold in a cycle, and the order of their turns. It follows HTCondor's GroupEntry.cpp.

The arithmetic is in HTCondor's order, since a quota is rounded down: 7.999 gives 7.
"""

import numpy as np

from slotwise.classad import vm
from slotwise.classad.vm import Array, compiled
from slotwise.engine.barriers import figure
from slotwise.engine.chance import descending, sort_by
from slotwise.engine.rule_calls import set_register
from slotwise.engine.state import ENDLESS, KEYS, NONE, State
from slotwise.rules.negotiator import quotas
from slotwise.rules.negotiator.quotas import ROOT

_assign_quotas = compiled(quotas.assign_quotas)
_LAST_KEY = float(np.finfo(np.float32).max)


@compiled
def charge(groups: Array, index: int, weight: float) -> None:
    groups[index].charged += weight
    while index != NONE:
        groups[index].subtree_charged += weight
        index = np.int64(groups[index].parent)  # type: ignore[assignment]


@compiled
def open_accounts(state: State, pool_weight: float) -> None:
    groups = state.sharing.groups
    _assign_quotas(groups, pool_weight, state.sharing.terms[0].allows_oversubscription)
    for group in groups:
        group.charged, group.subtree_charged, group.granted = 0.0, 0.0, 0.0
        group.requested = group.usage + group.idle_demand
    for index in range(len(groups)):
        charge(groups, index, groups[index].usage)


@compiled
def _share_out(groups: Array, parent: Array, surplus: float, by_quota: bool) -> tuple[float, float]:
    """Among a group's children and itself, up to what each wishes. Returns what is left, and what was given."""
    children, given = groups[parent.first_child : parent.first_child + parent.child_count], 0.0
    while surplus > 0:
        shares, given_now, is_any_sated = 0.0, 0.0, False
        for place in range(len(children) + 1):
            member = children[place] if place < len(children) else parent
            if member.wish > 0:
                shares += (member.subtree_quota if place < len(children) else member.quota) if by_quota else 1.0
        if shares <= 0:
            break
        for place in range(len(children) + 1):
            member = children[place] if place < len(children) else parent
            if member.wish > 0:
                share = (member.subtree_quota if place < len(children) else member.quota) if by_quota else 1.0
                gift = surplus * (share / shares)
                is_any_sated |= gift > member.wish
                gift = min(gift, member.wish)
                member.gift, member.wish, given_now = member.gift + gift, member.wish - gift, given_now + gift
        surplus, given = max(surplus - given_now, 0.0) if is_any_sated else 0.0, given + given_now
    return surplus, given


@compiled
def _give(groups: Array, parent: Array, surplus: float) -> float:
    """A group takes its part of a surplus, and leaves each child its `gift`. Returns what nobody wants."""
    children = groups[parent.first_child : parent.first_child + parent.child_count]
    for child in children:
        child.gift, child.wish = 0.0, max(child.subtree_requested, 0.0) if child.accepts_surplus else 0.0
    parent.gift, parent.wish = 0.0, max(parent.requested, 0.0)
    if surplus <= 0 or parent.subtree_requested <= 0:
        return max(surplus, 0.0)
    if surplus >= parent.subtree_requested:
        for child in children:
            child.gift = child.wish
        parent.gift, surplus, parent.subtree_requested = parent.wish, surplus - parent.subtree_requested, 0.0
    else:
        for by_quota in (True, False):  # Groups with no quota get what the others leave.
            surplus, given = _share_out(groups, parent, surplus, by_quota)
            parent.subtree_requested -= given
    parent.allocated += parent.gift
    parent.requested -= parent.gift
    return surplus


@compiled
def _hand_down(state: State, index: int, surplus: float) -> float:
    """Through the group's whole subtree. Returns what nobody there wants."""
    groups, pending, count = state.sharing.groups, state.sharing.pending, 0
    unwanted = _give(groups, groups[index], surplus)
    while True:
        for child in range(groups[index].first_child, groups[index].first_child + groups[index].child_count):
            if groups[child].gift > 0:
                pending[count] = child
                count += 1
        if count == 0:
            return unwanted
        count -= 1
        index = pending[count]
        _give(groups, groups[index], groups[index].gift)


@compiled
def allocate(state: State, pool_weight: float) -> float:
    """Each group gets what it requests of its quota, and then surplus, family first. Returns the largest gain."""
    groups = state.sharing.groups
    for index in range(len(groups) - 1, -1, -1):
        group = groups[index]
        group.charged_before, group.allocated = group.charged, min(group.requested, group.quota)
        group.requested -= group.allocated
        group.subtree_requested, group.surplus = group.requested, group.quota - group.allocated
        for child in groups[group.first_child : group.first_child + group.child_count]:
            group.surplus += child.surplus
            if child.accepts_surplus:
                group.subtree_requested += child.subtree_requested
        if group.child_count:
            group.surplus = _hand_down(state, index, group.surplus)
    if groups[ROOT].autoregroups:
        groups[ROOT].quota = groups[ROOT].allocated = pool_weight
    largest_gain = 0.0
    for group in groups:
        target = group.allocated if state.sharing.terms[0].has_surplus else group.quota
        largest_gain = max(largest_gain, target - group.charged)
    return largest_gain


@compiled
def put_in_order(state: State) -> int:
    """List the groups that have an allocation, by GROUP_SORT_EXPR. Returns their number."""
    sharing, keys, count = state.sharing, state.scratch[KEYS], 0
    for index, group in enumerate(sharing.groups):
        if group.allocated > 0:
            for register, value in enumerate((group.quota, group.charged, group.allocated)):
                set_register(sharing.image.registers, register, vm.REAL, int(np.float64(value).view(np.int64)))
            keys[count] = descending(-figure(state, group.key_program, _LAST_KEY))
            if index == ROOT and group.autoregroups:
                keys[count] = 2 * (ENDLESS - 1)
            sharing.group_order[count] = index
            count += 1
    sort_by(sharing.group_order, keys, count, state.sorting_room)
    return count


@compiled
def allowance(state: State, index: int, progress: float) -> float:
    """The weight that the group may hold, once the round robin has come so far, from 0 to 1."""
    groups = state.sharing.groups
    group = groups[index]
    target = max(group.allocated, group.quota)
    weight = min(group.charged_before + max(target - group.charged_before, 0.0) * progress, target)
    if state.sharing.terms[0].is_strict:
        gain = weight - group.charged_before
        while index != NONE:
            above = groups[index]
            if not above.accepts_surplus:
                cap = above.config_quota if above.is_static else above.subtree_quota
                gain = min(gain, max(cap - above.subtree_charged, 0.0))
            index = np.int64(above.parent)  # type: ignore[assignment]
        weight = gain + group.charged_before
    return np.floor(weight)


@compiled
def close_round(groups: Array) -> bool:
    """A group that did not fill its allocation asks for no more than it has. Returns whether all did."""
    used, allocated = 0.0, 0.0
    for group in groups:
        used, allocated = used + min(group.charged, group.allocated), allocated + group.allocated
        group.requested = group.charged if group.charged < group.allocated else group.requested + group.allocated
    return used >= allocated
