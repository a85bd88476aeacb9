"""A queued job held against each kind of empty slot, through the trees that a replay runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from slotwise.classad import vm
from slotwise.classad.ad import Ad, as_tree
from slotwise.classad.columns import Columns, groups
from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import (
    TRUE,
    UNDEFINED_LITERAL,
    Attribute,
    Expr,
    Parameter,
    Variable,
    if_then_else,
    names_in_scope,
    nodes,
    substituted,
    terms,
    variables,
)
from slotwise.classad.values import Value, as_truth
from slotwise.classad.vectorised import as_numbers, evaluate_rows
from slotwise.classad.vm import Array
from slotwise.inputs.tables import checked_jobs
from slotwise.model.ad_templates import Side, describe
from slotwise.model.assumptions import Assumptions
from slotwise.model.pool import Pool
from slotwise.model.shapes import merged
from slotwise.policy.config import Config
from slotwise.rules import attributes as var
from slotwise.rules import matching
from slotwise.rules.ads import JobForm, SlotForm, slot_ad
from slotwise.rules.consumption import asking_what_it_consumes, is_consumed
from slotwise.rules.placement import SLOT_CONSTRAINT, Placement
from slotwise.rules.slot_clauses import knob_behind
from slotwise.rules.submit.submission import Source, Submission

SIZE_COLUMNS = {var.CPUS: "cpus", var.MEMORY: "memory_mib", var.DISK: "disk_kib", var.GPUS: "gpus"}
SLOT_LIMITS, CONSUMPTION = Source("WithinResourceLimits"), Source("CONSUMPTION_POLICY")


class Clause(NamedTuple):
    written: Expr
    bound: Expr
    source: Source
    is_slots: bool = False
    """Its source is a knob of the machine, whose place depends on the machine."""


class Pairing(Placement):
    """The placement of one submitted job, with the origin of each clause."""

    def __init__(self, config: Config, job: Submission, form: SlotForm) -> None:
        self.job = job
        lacked = dict.fromkeys(job.misspelt_resources, UNDEFINED_LITERAL) | dict(form.attributes)
        # Unlike a history, a submit file leaves no doubt that the job lacks what it is asked for by name.
        asked = names_in_scope(job.ad.values(), "my") | names_in_scope(form.startd.trees(), "target")
        not_set = asked - job.unknown - {*slot_ad(form), *lacked} if job.is_whole else set()
        job_form = JobForm.of(dict.fromkeys(sorted(not_set), UNDEFINED_LITERAL) | job.ad, job.universe.is_vm)
        idle: Ad = {name: job.ad[name] for name in ("imagesize", "imagesize_raw", "memoryusage") if name in job.ad}
        super().__init__(config, job_form, replace(form, attributes=tuple(lacked.items())), idle)

    @cached_property
    def clauses(self) -> list[Clause]:
        return [self._told(bound) for bound in self.conditions if not self.is_assumed(bound)]

    @property
    def assumed(self) -> list[Clause]:
        return [self._told(bound) for bound in self.conditions if self.is_assumed(bound)]

    def _told(self, bound: Expr) -> Clause:
        return self._origins.get(bound, Clause(bound, bound, CONSUMPTION, True))

    @cached_property
    def _origins(self) -> dict[Expr, Clause]:
        startd, slot = self.form.startd, self.slot
        job = asking_what_it_consumes(startd, self.queued, slot) if is_consumed(startd, slot) else self.queued
        constraint = Source.knob(self.config, SLOT_CONSTRAINT)
        written: list[tuple[Expr, Source, Ad, Ad]] = [
            *((tree, source, job, slot) for tree, source in self.job.clauses().items()),
            *((tree, Source(knob_behind(self.config, tree)), slot, job) for tree in terms("&&", startd.start)),
            *((tree, SLOT_LIMITS, slot, job) for tree in (*matching.OWN_LIMITS, matching.GPUS_IF_ANY)),
            *((tree, constraint, dict(slot), {}) for tree in terms("&&", self.config.tree(SLOT_CONSTRAINT) or TRUE)),
        ]
        return {
            bound: Clause(tree, bound, source, my is slot)
            for tree, source, my, target in reversed(written)
            for bound in matching.clauses(tree, my, target)
        }


@dataclass(eq=False)
class Trial:
    """The job on one empty slot, which stands for all that are like it."""

    pairing: Pairing
    slot_row: int
    known: dict[Variable, Value]

    @property
    def rules(self) -> object:
        """The same for trials on slots that have the same rules."""
        return self.pairing, *(value for name, value in self.known.items() if isinstance(name, Parameter))

    def value(self, tree: Expr) -> Value:
        return value_of(tree, variables=self.known)

    def holds(self, tree: Expr) -> bool:
        return as_truth(self.value(tree)) is True

    @cached_property
    def failed(self) -> list[Clause]:
        return [clause for clause in self.pairing.clauses if not self.holds(clause.bound)]

    @cached_property
    def starts(self) -> bool:
        return self.holds(self.pairing.starts)

    @cached_property
    def carved(self) -> dict[Variable, Value]:
        """The sizes of the slot in which the job would run."""
        return {resource: self.value(size) for resource, size in self.pairing.taken.items()}

    def slot_sizes_mib(self, requests_mib: Array) -> Array:
        """For a job that asked for the variable REQUEST_MEMORY. NaN where it does not start."""
        size = if_then_else(self.pairing.job.admitted, self.pairing.slot_mib, UNDEFINED_LITERAL)
        size = substituted(size, lambda each: as_tree(self.known.get(each, each)))
        requests = {var.REQUEST_MEMORY: np.column_stack([np.full_like(requests_mib, vm.INTEGER), requests_mib])}
        return as_numbers(evaluate_rows([size], Columns(len(requests_mib), {}), requests))[:, 0]


class Trials(NamedTuple):
    distinct: list[Trial]
    trial_of_slot: Array

    @property
    def any_starts(self) -> bool:
        return any(trial.starts for trial in self.distinct)


class EmptyPool:
    """A pool, ready for one job after another.

    With `merges_shapes`, machines whose rules differ only in texts and numbers share a Pairing, and each Trial knows
    its own. That is far quicker where a rule reads DETECTED_MEMORY, but the clauses are not fit to be shown.
    """

    def __init__(self, config: Config, pool: Pool, merges_shapes: bool = False) -> None:
        self.config, self.pool, self._merges_shapes = config, pool, merges_shapes
        self._sides: dict[frozenset[Expr], Side[SlotForm]] = {}

    def tried(self, job: Submission, also_read: tuple[Expr, ...] = (), in_full: bool = True) -> Trials:
        """Without `in_full`, the trials only tell whether the job starts."""
        side, slots = self._side([*job.ad.values(), *also_read]), self.pool.slots
        pairings = [Pairing(self.config, job, form) for form in side.forms]
        trees = [tree for each in pairings for tree in (each.starts, *each.carving)]
        trees += [each.bound(tree) for each in pairings for tree in also_read]
        trees += [tree for each in pairings if in_full for tree in (each.request, *each.verdict)]
        read = frozenset().union(*map(variables, trees))
        read |= {each for each in side.columns.columns if isinstance(each, Parameter)}
        kinds = [side.form_of_row, side.columns.keys(read), *(slots[column] for column in SIZE_COLUMNS.values())]
        trial_of_slot, rows = groups(len(slots), kinds)
        read |= frozenset().union(*(variables(rank) for each in pairings if in_full for rank in each.ranks))
        at_first: dict[Variable, Value] = {var.SUBMITTED_IMAGE_KIB: job.value("ImageSize_RAW"), var.RETRIES: 0}
        distinct = [
            Trial(pairings[side.form_of_row[row]], row, known | at_first)
            for row, known in zip(rows.tolist(), _empty_slots(self.pool, side, rows.tolist(), read), strict=True)
        ]
        return Trials(distinct, trial_of_slot)

    def tried_on(self, job: Submission, slot_row: int) -> Trial:
        """On one slot. Where each machine has rules of its own, that is far quicker than on all."""
        slots = self.pool.slots
        own = slots[slots["machine_row"] == slots["machine_row"][slot_row]]
        machine = EmptyPool(self.config, replace(self.pool, slots=own.reset_index(drop=True)))
        trials = machine.tried(job, in_full=False)
        return trials.distinct[trials.trial_of_slot[own.index.get_loc(slot_row)]]

    def _side(self, trees: list[Expr]) -> Side[SlotForm]:
        trees += filter(None, [self.config.tree(SLOT_CONSTRAINT)])
        key = frozenset(tree for tree in trees if any(isinstance(node, Attribute) for node in nodes(tree)))
        if key not in self._sides:
            side = describe(self.config, self.pool, _any_job(), Assumptions(), trees)[1]
            self._sides[key] = merged(side, var.SLOT) if self._merges_shapes else side
        return self._sides[key]


@cache
def _any_job() -> pd.DataFrame:
    return checked_jobs(pd.DataFrame([{"submit_s": 0, "runtime_s": 0, "cpus": 1, "request_memory_mib": 1}]))


def _empty_slots(
    pool: Pool, side: Side[SlotForm], rows: Sequence[int], read: frozenset[Variable]
) -> list[dict[Variable, Value]]:
    """For each of the slots, what the variables hold when it is empty and the job has never run."""
    cells = {variable: column for variable, column in side.columns.columns.items() if variable in read}
    cells |= {variable: pool.slots[column] for variable, column in SIZE_COLUMNS.items()}
    chosen, names = Columns(len(rows), {name: cells[name].iloc[list(rows)] for name in cells}), frozenset(cells)
    distinct, startds = chosen.distinct(names), (pool.startds[each] for each in pool.slots["startd"].iloc[list(rows)])
    return [
        distinct[key] | {var.VM_MEMORY: startd.vm_memory_mib, var.VM_COUNT: startd.vm_max_number, var.STARTS: 0}
        for key, startd in zip(chosen.keys(names), startds, strict=True)
    ]
