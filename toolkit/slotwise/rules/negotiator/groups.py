"""The tree of accounting groups, and the group that a submitter is charged to."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from slotwise.classad.vm import Array
from slotwise.policy.config import Config
from slotwise.rules.negotiator.quotas import QUOTA_FIELDS, ROOT, assign_quotas

NO_GROUP = "<none>"
"""HTCondor's name for the root, which has the jobs of no group and of unknown ones."""


class Group(NamedTuple):
    name: str
    """As GROUP_NAMES spells it."""
    parent: int
    """Its place in the tree's `groups`; -1 for the root."""
    quota_knob: str
    """The knob that gives its quota; empty if none does."""
    config_quota: float
    is_static: bool
    accepts_surplus: bool
    autoregroups: bool


class Quota(NamedTuple):
    """In units of SLOT_WEIGHT. The negotiator rounds each down when it uses it."""

    own: float
    """For the jobs of the group itself."""
    subtree: float
    """For those and the jobs of all groups below it."""
    cap: float
    """The most that its jobs are given however idle the pool is, leftovers apart. It can be infinite."""


@dataclass(frozen=True)
class GroupTree:
    groups: tuple[Group, ...]
    """The root first, and then breadth first. Siblings are in alphabetical order, which also settles their ties."""
    orphans: tuple[str, ...]
    """The names that the negotiator ignores, because GROUP_NAMES lacks their parents."""
    allows_oversubscription: bool
    is_strict: bool
    """Whether a group that refuses surplus caps all groups below it together."""

    def index_of(self, submitter: str) -> int:
        """The deepest known group in a name such as physics.higgs.alice. The last part is always the user."""
        parts, index = submitter.partition("@")[0].lower().split(".")[:-1], ROOT
        for depth in range(1, len(parts) + 1):
            index = self._indices.get(".".join(parts[:depth]), index)
        return index

    def group_of(self, submitter: str) -> Group:
        return self.groups[self.index_of(submitter)]

    def lineage(self, index: int) -> list[int]:
        """A group, its parent, and so on up to the root."""
        return [index, *self.lineage(self.groups[index].parent)] if index >= ROOT else []

    def is_capped(self, index: int) -> bool:
        """Whether a quota can hold the group back in a pool that nobody else wants."""
        takes_surplus = all(self.groups[each].accepts_surplus for each in self.lineage(index))
        return not (takes_surplus or self.groups[index].autoregroups)

    def quotas(self, pool_weight: float) -> dict[str, Quota]:
        """By group name, for a pool whose slots' weights add up to so much."""
        records = self.records(np.dtype(list(QUOTA_FIELDS.items())))
        assign_quotas(records, pool_weight, self.allows_oversubscription)
        own, subtree = records["quota"].tolist(), records["subtree_quota"].tolist()
        quotas = {}
        for index, group in enumerate(self.groups):
            caps = [subtree[each] for each in self.lineage(index) if not self.groups[each].accepts_surplus]
            cap = min(caps if self.is_strict else caps[:1]) if self.is_capped(index) else math.inf
            quotas[group.name] = Quota(own[index], subtree[index], cap)
        return quotas

    def records(self, dtype: np.dtype[np.void]) -> Array:
        """A record for each group, with what `assign_quotas` reads."""
        records = np.zeros(len(self.groups), dtype)
        records["config_quota"] = [group.config_quota for group in self.groups]
        records["is_static"] = [group.is_static for group in self.groups]
        parents = np.array([group.parent for group in self.groups[1:]], np.int64)
        records["child_count"] = np.bincount(parents, minlength=len(records))
        records["first_child"] = 1 + np.cumsum(records["child_count"]) - records["child_count"]
        return records

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {group.name.lower(): index for index, group in enumerate(self.groups)}


def read_groups(config: Config) -> GroupTree:
    """With no GROUP_NAMES, the tree is its root alone."""
    written = [name for name in re.findall(r"[^,\s]+", config.text("GROUP_NAMES") or "") if name != NO_GROUP]
    names = {name.lower(): name for name in reversed(written)}
    groups, orphans, indices = [], [], {"": ROOT}
    for key in sorted(names, key=lambda key: (key.count("."), key.split("."))):
        if (parent := indices.get(key.rpartition(".")[0])) is None:
            orphans.append(names[key])
        else:
            groups.append(_group(config, names[key], parent))
            indices[key] = len(groups)
    has_autoregroup = config.boolean("GROUP_AUTOREGROUP") or any(group.autoregroups for group in groups)
    return GroupTree(
        (Group(NO_GROUP, -1, "", 0.0, False, True, has_autoregroup and bool(groups)), *groups),
        tuple(orphans),
        config.boolean("NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION"),
        config.boolean("NEGOTIATOR_STRICT_ENFORCE_QUOTA"),
    )


def _group(config: Config, name: str, parent: int) -> Group:
    def switch(knob: str) -> bool:
        return config.boolean(f"{knob}_{name}" if config.text(f"{knob}_{name}") else knob)

    static, dynamic = f"GROUP_QUOTA_{name}", f"GROUP_QUOTA_DYNAMIC_{name}"
    knob = next((knob for knob in (static, dynamic) if config.text(knob)), "")
    quota = float(config.number(knob, 0)) if knob else 0.0
    return Group(name, parent, knob, quota, knob == static, switch("GROUP_ACCEPT_SURPLUS"), switch("GROUP_AUTOREGROUP"))
