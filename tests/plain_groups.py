"""Accounting groups the slow and obvious way: a tree of objects, and recursion, as in HTCondor's GroupEntry.cpp."""

import math


def is_on(policy, knob, otherwise=False):
    text = policy.expand(knob)
    return text == "true" if text else otherwise


class Group:
    def __init__(self, policy, name="<none>", parent=None):
        self.name, self.parent, self.children = name, parent, []
        static, dynamic = (policy.expand(f"{knob}_{name}") for knob in ("GROUP_QUOTA", "GROUP_QUOTA_DYNAMIC"))
        self.is_static, self.config_quota = bool(static), float(static or dynamic or 0)
        self.accepts_surplus, self.autoregroups = (
            is_on(policy, f"{knob}_{name}", is_on(policy, knob))
            for knob in ("GROUP_ACCEPT_SURPLUS", "GROUP_AUTOREGROUP")
        )

    def find(self, path):
        """The deepest group on a path of names."""
        child = next((each for each in self.children if [each.name.split(".")[-1]] == path[:1]), None)
        return child.find(path[1:]) if child else self

    def assign_quotas(self, quota, may_oversubscribe):
        static = sum(child.config_quota for child in self.children if child.is_static)
        dynamic = sum(child.config_quota for child in self.children if not child.is_static)
        for_static = static if may_oversubscribe and quota > 0 else min(static, quota)
        for child in self.children:
            scale = for_static / (static or 1) if child.is_static else max(quota - for_static, 0) / max(dynamic, 1)
            child.assign_quotas(child.config_quota * scale, may_oversubscribe)
        rest = max(quota - sum(child.subtree_quota for child in self.children), 0)
        self.subtree_quota, self.quota = quota, quota if may_oversubscribe and self.parent else rest

    def fair_share(self):
        """Returns the surplus."""
        self.allocated = min(self.requested, self.quota)
        self.requested -= self.allocated
        self.subtree_requested, surplus = self.requested, self.quota - self.allocated
        for child in self.children:
            surplus += child.fair_share()
            if child.accepts_surplus:
                self.subtree_requested += child.subtree_requested
        return self.allocate_surplus(surplus) if self.children else surplus

    def allocate_surplus(self, surplus):
        if surplus <= 0 or self.subtree_requested <= 0:
            return surplus
        wishes = {child: child.subtree_requested for child in self.children if child.accepts_surplus}
        wishes = {group: wish for group, wish in (wishes | {self: self.requested}).items() if wish > 0}
        gifts = dict.fromkeys(wishes, 0)
        if surplus >= self.subtree_requested:
            gifts, surplus, self.subtree_requested = wishes, surplus - self.subtree_requested, 0
        else:
            quotas = {group: self.quota if group is self else group.subtree_quota for group in wishes}
            for shares in (quotas, dict.fromkeys(wishes, 1)):
                surplus, given = divide(surplus, shares, wishes, gifts)
                self.subtree_requested -= given
        for group, gift in gifts.items():
            if group is self:
                self.allocated, self.requested = self.allocated + gift, self.requested - gift
            else:
                group.allocate_surplus(gift)
        return surplus

    def subtree_usage(self):
        return self.charged + sum(child.subtree_usage() for child in self.children)

    def room(self):
        """What the quotas of this group and those above it, where they refuse surplus, still allow."""
        cap = self.config_quota if self.is_static else self.subtree_quota
        own = math.inf if self.accepts_surplus else max(cap - self.subtree_usage(), 0)
        return min(own, self.parent.room()) if self.parent else math.inf


def divide(surplus, shares, wishes, gifts):
    """In proportion to the shares, again and again for as long as somebody gets all that they wish."""
    given = 0
    while surplus > 0 and (total := sum(shares[group] for group in wishes if wishes[group] > 0)) > 0:
        due = {group: surplus * (shares[group] / total) for group in wishes if wishes[group] > 0}
        taken = {group: min(due[group], wishes[group]) for group in due}
        for group, amount in taken.items():
            gifts[group], wishes[group] = gifts[group] + amount, wishes[group] - amount
        surplus, given = 0 if taken == due else max(surplus - sum(taken.values()), 0), given + sum(taken.values())
    return surplus, given


def read_groups(policy):
    """The root first, and then breadth first."""
    root = Group(policy)
    for name in sorted((policy.expand("GROUP_NAMES") or "").replace(",", " ").split()):
        parent = root.find(name.split("."))
        if name.rpartition(".")[0] == ("" if parent is root else parent.name):
            parent.children.append(Group(policy, name, parent))
    groups = [root]
    for group in groups:
        groups += group.children
    root.autoregroups = len(groups) > 1 and any(group.autoregroups for group in groups)
    return groups
