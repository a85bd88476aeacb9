"""A queued job held against each kind of empty slot, through the trees that a replay runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from slotwise.classad import vm
from slotwise.classad.ad import Ad, as_tree
from slotwise.classad.binding import bind
from slotwise.classad.columns import Columns, groups
from slotwise.classad.evaluator import value_of
from slotwise.classad.parser import parse
from slotwise.classad.tree import (
    TRUE,
    UNDEFINED_LITERAL,
    Attribute,
    Expr,
    Variable,
    all_of,
    if_then_else,
    nodes,
    substituted,
    terms,
    variables,
)
from slotwise.classad.values import UNDEFINED, Value, as_truth
from slotwise.classad.vectorised import as_numbers, evaluate_rows
from slotwise.classad.vm import Array
from slotwise.inputs.tables import checked_jobs
from slotwise.model.ad_templates import Side, describe
from slotwise.model.assumptions import Assumptions
from slotwise.model.pool import Pool
from slotwise.policy.config import Config
from slotwise.policy.policy import Policy
from slotwise.rules import attributes as var
from slotwise.rules import matching
from slotwise.rules.ads import JobForm, JobStatus, SlotForm, job_ad, slot_ad
from slotwise.rules.carving import Carving, carve
from slotwise.rules.consumption import asking_what_it_consumes, is_consumed
from slotwise.rules.limits import Verdict, judge
from slotwise.rules.schedd.periodic import Periodic, Ruling
from slotwise.rules.submit.submission import Source, Submission

SIZE_COLUMNS = {var.CPUS: "cpus", var.MEMORY: "memory_mib", var.DISK: "disk_kib", var.GPUS: "gpus"}
SLOT_LIMITS = Source("WithinResourceLimits")
SLOT_CONSTRAINT = "NEGOTIATOR_SLOT_CONSTRAINT"

_REQUESTS = ("requestcpus", "requestdisk", "requestgpus", "jobvmmemory")


class Clause(NamedTuple):
    written: Expr
    bound: Expr
    source: Source
    is_slots: bool = False
    """Its source is a knob of the machine, whose place depends on the machine."""


class Pairing:
    """The job and one form of slot."""

    def __init__(self, config: Config, job: Submission, form: SlotForm) -> None:
        self.config, self.job, self.form = config, job, form
        self.slot = dict.fromkeys(job.misspelt_resources, UNDEFINED_LITERAL) | slot_ad(form)
        self._undefined = dict.fromkeys(self._not_set(), UNDEFINED_LITERAL)
        self.job_form = JobForm(
            attributes=tuple(job.ad.items()),
            request=job.ad.get("requestmemory", UNDEFINED_LITERAL),
            requirements=job.ad.get("requirements", TRUE),
            rank=job.ad.get("rank", UNDEFINED_LITERAL),
            is_vm=job.universe.is_vm,
        )
        self.queued = self._ad(config, JobStatus.IDLE)
        self.queued |= {name: job.ad[name] for name in ("imagesize", "imagesize_raw", "memoryusage") if name in job.ad}
        clauses = self._clauses()
        self.assumed = [each for each in clauses if matching.is_taken_as_true(each.bound, self.queued, self.slot)]
        self.clauses = [each for each in clauses if each not in self.assumed]
        self.carving: Carving = carve(form, self.queued)
        self.request = self.bound(Attribute("RequestMemory", "my"))

    def bound(self, tree: Expr) -> Expr:
        return bind(tree, self.queued, self.slot)

    @cached_property
    def ranks(self) -> tuple[Expr, Expr, Expr]:
        return matching.ranks(self.config, self.job_form, self.queued, self.slot)

    @cached_property
    def verdict(self) -> Verdict:
        return judge(self.form, self._ad(None, JobStatus.RUNNING), self.job_form.is_vm)

    @cached_property
    def running(self) -> Ad:
        return self._ad(self.config, JobStatus.RUNNING)

    @cached_property
    def ruling(self) -> Ruling | None:
        periodic = Periodic(self.config)
        return periodic.ruling(self.running, JobStatus.RUNNING) if periodic.applies_to(self.job.ad) else None

    def _ad(self, schedd: Config | None, status: JobStatus) -> dict[str, Expr]:
        """A submit file's requests may be any expression, where the jobs table holds numbers."""
        requests = {name: self.job.ad.get(name, UNDEFINED_LITERAL) for name in _REQUESTS}
        return self._undefined | job_ad(self.job_form, schedd, self.form.startd, status) | requests

    def _not_set(self) -> set[str]:
        """What is asked of the job by name, and it does not have. Unlike a history, its text leaves no doubt."""
        sides = (("my", self.job.ad.values()), ("target", self.form.startd.trees()))
        found = (node for scope, trees in sides for tree in trees for node in nodes(tree) if _is_in(node, scope))
        return {node.name.lower() for node in found if isinstance(node, Attribute)} - self.job.unknown - {*self.slot}

    def _clauses(self) -> list[Clause]:
        startd, job, slot = self.form.startd, self.queued, self.slot
        told: dict[Expr, Clause] = {}

        def tell(written: Expr, source: Source, my: Ad, target: Ad) -> list[Expr]:
            parts = matching.clauses(written, my, target)
            for bound in parts:
                told.setdefault(bound, Clause(written, bound, source, my is slot))
            return parts

        shown = asking_what_it_consumes(startd, job, slot) if is_consumed(startd, slot) else job
        for written, source in self.job.clauses().items():
            tell(written, source, shown, slot)
        for written in terms("&&", startd.start):
            tell(written, Source("START"), slot, shown)
        tell(parse("TARGET.Memory >= MY.RequestMemory"), SLOT_LIMITS, shown, slot)
        bounds = matching.all_clauses(self.job_form, startd, job, slot)
        if matching.slot_checks_memory(startd):  # A replay compares these sizes itself.
            for name in ("Cpus", "Disk", *["GPUs"] * ("requestgpus" in self.job.ad)):
                bounds += tell(parse(f"MY.{name} >= TARGET.Request{name}"), SLOT_LIMITS, slot, shown)
        for written in terms("&&", self.config.tree(SLOT_CONSTRAINT) or TRUE):
            bounds += tell(written, Source.knob(self.config, SLOT_CONSTRAINT), dict(slot), {})
        consumption = Source("CONSUMPTION_POLICY")
        return [told.get(each, Clause(each, each, consumption, True)) for each in dict.fromkeys(bounds) if each != TRUE]


def _is_in(node: Expr, scope: str) -> bool:
    return isinstance(node, Attribute) and node.scope == scope


@dataclass(eq=False)
class Trial:
    """The job on one empty slot, which stands for all that are like it."""

    pairing: Pairing
    slot_row: int
    known: dict[Variable, Value]

    def value(self, tree: Expr) -> Value:
        return value_of(tree, variables=self.known)

    def holds(self, tree: Expr) -> bool:
        return as_truth(self.value(tree)) is True

    @cached_property
    def failed(self) -> list[Clause]:
        return [clause for clause in self.pairing.clauses if not self.holds(clause.bound)]

    @cached_property
    def starts(self) -> bool:
        return all(self.holds(clause.bound) for clause in self.pairing.clauses) and self.holds(
            self.pairing.carving.granted
        )

    @cached_property
    def carved(self) -> dict[Variable, Value]:
        """The sizes of the slot in which the job would run."""
        sizes = dict(zip((var.CPUS, var.MEMORY, var.DISK), map(self.value, self.pairing.carving[1:]), strict=True))
        gpus = self.value(self.pairing.bound(parse("MY.RequestGPUs ?: 0")))
        return sizes | ({var.GPUS: gpus} if self.pairing.form.startd.partitionable else {})


class Trials(NamedTuple):
    distinct: list[Trial]
    trial_of_slot: Array

    @property
    def any_starts(self) -> bool:
        return any(trial.starts for trial in self.distinct)


class EmptyPool:
    """A pool, ready for one job after another."""

    def __init__(self, config: Config, pool: Pool) -> None:
        self.config, self.pool = config, pool
        self._sides: dict[frozenset[Expr], Side[SlotForm]] = {}

    def tried(self, job: Submission, also_read: tuple[Expr, ...] = (), in_full: bool = True) -> Trials:
        """Without `in_full`, the trials only tell whether the job starts."""
        side, slots = self._side([*job.ad.values(), *also_read]), self.pool.slots
        pairings = [Pairing(self.config, job, form) for form in side.forms]
        trees = [tree for each in pairings for tree in (*(clause.bound for clause in each.clauses), *each.carving)]
        trees += [each.bound(tree) for each in pairings for tree in also_read]
        trees += [tree for each in pairings if in_full for tree in (each.request, *each.verdict)]
        read = frozenset().union(*map(variables, trees))
        kinds = [side.form_of_row, side.columns.keys(read), *(slots[column] for column in SIZE_COLUMNS.values())]
        trial_of_slot, rows = groups(len(slots), kinds)
        read |= frozenset().union(*(variables(rank) for each in pairings if in_full for rank in each.ranks))
        at_first: dict[Variable, Value] = {var.SUBMITTED_IMAGE_KIB: job.value("ImageSize_RAW"), var.RETRIES: 0}
        distinct = [
            Trial(pairings[side.form_of_row[row]], row, known | at_first)
            for row, known in zip(rows.tolist(), empty_slots(self.pool, side, rows.tolist(), read), strict=True)
        ]
        return Trials(distinct, trial_of_slot)

    def _side(self, trees: list[Expr]) -> Side[SlotForm]:
        trees += filter(None, [self.config.tree(SLOT_CONSTRAINT)])
        key = frozenset(tree for tree in trees if any(isinstance(node, Attribute) for node in nodes(tree)))
        if key not in self._sides:
            jobs = checked_jobs(pd.DataFrame([{"submit_s": 0, "runtime_s": 0, "cpus": 1, "request_memory_mib": 1}]))
            self._sides[key] = describe(self.config, self.pool, jobs, Assumptions(), trees)[1]
        return self._sides[key]


class Probe:
    """`job` has cells of the jobs table. Unless they say otherwise, the job takes one core."""

    def __init__(self, policy: Policy, pool: Pool, job: Mapping[str, Any]) -> None:
        jobs = checked_jobs(pd.DataFrame([{"submit_s": 0, "runtime_s": 0, "cpus": 1, **job}]))
        self._jobs, self._slots = describe(policy.config, pool, jobs, Assumptions())
        self._pool, self._ad = pool, job_ad(self._jobs.forms[0], policy.config)
        self._request_mib = job.get("request_memory_mib") or UNDEFINED

    def evaluate(self, tree: Expr, slot_row: int) -> tuple[Value, list[str]]:
        """An expression with the job as MY and an empty slot as TARGET, and the attributes that it lacks."""
        bound = bind(tree, self._ad, slot_ad(self._form(slot_row)))
        value = value_of(self._filled_in(bound, slot_row), variables={var.REQUEST_MEMORY: self._request_mib})
        return value, matching.lacking(bound)

    def slot_sizes_mib(self, slot_row: int, requests_mib: Array) -> Array:
        """The memory that an empty slot gives for each request; NaN where the job does not start there."""
        form = self._form(slot_row)
        clauses = matching.all_clauses(self._jobs.forms[0], form.startd, self._ad, slot_ad(form))
        judged = [clause for clause in clauses if not matching.is_taken_as_true(clause, self._ad, slot_ad(form))]
        carving = carve(form, self._ad)
        starts = all_of(*judged, carving.granted)
        size = self._filled_in(if_then_else(starts, carving.memory_mib, UNDEFINED_LITERAL), slot_row)
        requests = {var.REQUEST_MEMORY: np.column_stack([np.full_like(requests_mib, vm.INTEGER), requests_mib])}
        return as_numbers(evaluate_rows([size], Columns(len(requests_mib), {}), requests))[:, 0]

    def _form(self, slot_row: int) -> SlotForm:
        return self._slots.forms[self._slots.form_of_row[slot_row]]

    def _filled_in(self, tree: Expr, slot_row: int) -> Expr:
        """The tree for a new job on an empty slot. Only the request stays open."""
        read = variables(tree)
        known = self._jobs.columns.distinct(read)[0] | empty_slots(self._pool, self._slots, [slot_row], read)[0]
        return substituted(tree, lambda variable: as_tree(known.get(variable, variable)))


def empty_slots(
    pool: Pool, side: Side[SlotForm], rows: Sequence[int], read: frozenset[Variable]
) -> list[dict[Variable, Value]]:
    """For each of the slots, what the variables hold when it is empty and the job has never run."""
    cells = {variable: column for variable, column in side.columns.columns.items() if variable in read}
    cells |= {variable: pool.slots[column] for variable, column in SIZE_COLUMNS.items()}
    chosen, names = Columns(len(rows), {name: cells[name].iloc[list(rows)] for name in cells}), frozenset(cells)
    distinct, startds = chosen.distinct(names), (side.forms[side.form_of_row[row]].startd for row in rows)
    return [
        distinct[key] | {var.VM_MEMORY: startd.vm_memory_mib, var.VM_COUNT: startd.vm_max_number, var.STARTS: 0}
        for key, startd in zip(chosen.keys(names), startds, strict=True)
    ]
