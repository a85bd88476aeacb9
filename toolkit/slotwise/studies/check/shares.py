"""The pool in units of SLOT_WEIGHT, each group's quota of it, and what the jobs ask of those."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from slotwise.classad.binding import bind
from slotwise.classad.tree import Attribute, Variable, nodes
from slotwise.classad.values import Value
from slotwise.classad.vm import Array
from slotwise.inputs.accounting import submitter_names
from slotwise.model.empty_pool import EmptyPool, Trial, Trials
from slotwise.model.pool import Pool
from slotwise.model.stays import Stays
from slotwise.policy.config import Config
from slotwise.rules.negotiator.groups import GroupTree, Quota, read_groups
from slotwise.rules.schedd.queueing import queued_ad
from slotwise.studies.check.finding import Finding, finding


@dataclass(frozen=True, eq=False)
class Shares:
    config: Config
    pool: Pool
    jobs: pd.DataFrame | None
    """A checked table."""
    is_one_job: bool = False
    """Then only its own group and those above it matter, and nothing is known of the others' jobs."""

    @cached_property
    def tree(self) -> GroupTree:
        return read_groups(self.config)

    @cached_property
    def empty_pool(self) -> EmptyPool:
        return EmptyPool(self.config, self.pool)

    @cached_property
    def plain_job(self) -> Trials:
        """One that asks for nothing, on each kind of empty slot."""
        names = {node for each in self.pool.startds for node in nodes(each.weight) if isinstance(node, Attribute)}
        read = tuple(Attribute(name, "target") for name in sorted({node.name for node in names}))
        return self.empty_pool.tried(queued_ad(self.config, {}), read, in_full=False)

    def weight(self, trial: Trial, sizes: dict[Variable, Value] | None = None) -> float:
        """Of the empty slot of one of `plain_job`'s trials, or of a slot with other sizes that is carved from it."""
        weight = Trial(trial.pairing, trial.slot_row, trial.known | (sizes or {})).value(
            bind(trial.pairing.form.startd.weight, trial.pairing.slot, {})
        )
        is_weighed = isinstance(weight, int | float) and self.config.boolean("NEGOTIATOR_USE_SLOT_WEIGHTS")
        return float(weight) if is_weighed and 0 <= weight < math.inf else 1.0  # type: ignore[arg-type, operator]

    @cached_property
    def slot_weights(self) -> Array:
        return np.array([self.weight(trial) for trial in self.plain_job.distinct])[self.plain_job.trial_of_slot]

    @cached_property
    def pool_weight(self) -> float:
        return self.at_its_largest(self.slot_weights)

    def at_its_largest(self, by_slot: Array) -> float:
        """The most that the pool has at one time."""
        by_machine = np.bincount(self.pool.slots["machine_row"], by_slot, len(self.pool.machines))
        return float(Stays.of(self.pool).levels(by_machine, -math.inf)[1].max())

    @cached_property
    def quotas(self) -> list[Quota]:
        """In the order of the tree's groups."""
        return list(self.tree.quotas(self.pool_weight).values())

    @cached_property
    def group_of_job(self) -> Array:
        """Its place in the tree."""
        if self.jobs is None:
            return np.zeros(0, np.int64)
        codes, names = pd.factorize(submitter_names(self.jobs))
        return np.array([self.tree.index_of(name) for name in names], np.int64)[codes]

    @cached_property
    def job_counts(self) -> Array:
        """Of each group itself, without those below it."""
        return np.bincount(self.group_of_job, minlength=len(self.tree.groups))

    @property
    def concerned(self) -> list[int]:
        """The groups to speak of, parents first."""
        if self.is_one_job:
            return self.tree.lineage(int(self.group_of_job[0]))[::-1]
        return list(range(len(self.tree.groups)))

    def children(self, index: int) -> list[int]:
        return self._children.get(index, [])

    @cached_property
    def _children(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for index, group in enumerate(self.tree.groups):
            found.setdefault(group.parent, []).append(index)
        return found

    def finding(self, knob: str, code: str, message: str, example: str, fix: str, severity: str = "") -> Finding:
        return finding(code, knob, self.config.place(knob), message, example, fix, severity)

    def column(self, name: str) -> pd.Series:
        """The cells that the jobs have in it."""
        return pd.Series() if self.jobs is None or name not in self.jobs else self.jobs[name].dropna()
