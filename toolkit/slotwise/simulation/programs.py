"""The rules for each pair of a job form and a slot form, compiled for the engine."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from slotwise.classad.ad import Ad
from slotwise.classad.binding import bind
from slotwise.classad.bytecode import Assembler, Image
from slotwise.classad.parser import parse
from slotwise.classad.tree import (
    FALSE,
    TRUE,
    Apply,
    Expr,
    Literal,
    Parameter,
    Variable,
    all_of,
    apply,
    holds,
    if_then_else,
    terms,
    variables,
)
from slotwise.classad.trend import never_falls
from slotwise.classad.unparser import unparse
from slotwise.classad.vm import Array
from slotwise.engine.state import MAX_RESULTS, PROGRAM, Rule
from slotwise.errors import excerpt
from slotwise.model.ad_templates import Side
from slotwise.policy.config import Config
from slotwise.rules import attributes as var
from slotwise.rules import matching
from slotwise.rules.ads import JobForm, JobStatus, SlotForm, claimed_ad, job_ad, slot_ad
from slotwise.rules.carving import Carving, with_requirements
from slotwise.rules.consumption import consumed, sufficiency
from slotwise.rules.defrag import Defrag, read_defrag
from slotwise.rules.placement import Placement
from slotwise.rules.schedd.periodic import Periodic
from slotwise.rules.schedd.queueing import reads
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.rules.submit.appended import SLOT_HOLDS_REQUEST

_CHANGING = frozenset(var.CHANGING)
_CHANGING_IN_SLOTS = frozenset(variable for variable in _CHANGING if variable.owner == var.SLOT)
_CHANGING_IN_JOBS = _CHANGING - _CHANGING_IN_SLOTS
_SELDOM_READ = frozenset(var.SELDOM_READ)
_PERIODIC_RULES = {
    JobStatus.IDLE: Rule.WHILE_IDLE,
    JobStatus.RUNNING: Rule.WHILE_RUNNING,
    JobStatus.HELD: Rule.WHILE_HELD,
}
_MAX_LISTED_CLAUSES = 8
_Rules = dict[Rule, tuple[Expr, ...]]
_ENOUGH_CORES = apply(">=", var.CPUS, var.REQUEST_CPUS)


@dataclass
class FormTraits:
    """What the trees of one job form show about its jobs. The engine's short cuts rest on these."""

    size_binds: bool = True
    """Each job has one request, and no slot with less memory takes it."""
    ranks_slots: bool = False
    is_policed: bool = False
    matching: frozenset[Expr] = frozenset()
    request_reads: frozenset[Variable] = frozenset()

    @property
    def matching_reads(self) -> frozenset[Variable]:
        return frozenset().union(*map(variables, self.matching))

    @property
    def alike(self) -> bool:
        """Whether, size apart, matching treats a job the same whatever it asks for and however it has fared."""
        return self.size_binds and self.matching_reads.isdisjoint(_CHANGING_IN_JOBS)


@dataclass(frozen=True)
class Programs:
    image: Image
    table: Array
    traits: list[FormTraits]
    ranks_read_job: bool
    periodic: Periodic
    defrag: Defrag | None
    notes: list[str]
    lacking: frozenset[str]
    """What the rules read and the inputs lack."""
    taken_as_true: frozenset[str]
    """Those of them for which a clause was left out."""


def compile_rules(config: Config, jobs: Side[JobForm], slots: Side[SlotForm], tests_cores: bool) -> Programs:
    """With `tests_cores` the programs compare cores, since for some jobs the engine does not."""
    assembler = Assembler(var.CHANGING, jobs.columns, slots.columns, _integers(config, jobs))
    compiler = _Compiler(config, assembler, tests_cores)
    table = np.zeros((len(jobs.forms), len(slots.forms), len(Rule)), PROGRAM)
    traits = [FormTraits(size_binds=_size_binds(form, slots.forms)) for form in jobs.forms]
    negotiator_ranks: list[set[tuple[Expr, Expr]]] = [set() for _ in slots.forms]
    for row, (job_form, its_traits) in enumerate(zip(jobs.forms, traits, strict=True)):
        for column, slot_form in enumerate(slots.forms):
            rules = compiler.rules(job_form, slot_form, its_traits.size_binds)
            table[row, column, list(rules)] = list(map(compiler.record, rules.values()))
            before, own, after = rules[Rule.RANK]
            negotiator_ranks[column].add((before, after))
            its_traits.ranks_slots |= bool(variables(own))
            its_traits.matching |= {rules[Rule.MATCH][0], rules[Rule.REUSE][0]}
            its_traits.is_policed = Rule.WHILE_RUNNING in rules
            its_traits.request_reads |= variables(rules[Rule.REQUEST][0])
    ranks_read_job = any(
        len(pairs) > 1
        or any(
            _reads(rank, var.JOB) or var.VM_MEMORY in variables(rank) or var.VM_COUNT in variables(rank)
            for rank in pair
        )
        for pairs in negotiator_ranks
        for pair in pairs
    )
    return Programs(
        compiler.assembler.image(),
        table,
        traits,
        ranks_read_job,
        compiler.periodic,
        compiler.defrag,
        compiler.notes(),
        frozenset(compiler.lacking | compiler.taken_as_true),
        frozenset(compiler.taken_as_true),
    )


def _integers(config: Config, jobs: Side[JobForm]) -> set[Variable]:
    """A request is always an integer if each job has a number, or a whole default, and no retry changes it."""

    def is_whole(form: JobForm) -> bool:
        match form.request:
            case Literal(value):
                is_number = type(value) is int
            case Parameter():
                is_number = jobs.columns.columns[form.request].dtype.kind == "i"
            case _:
                is_number = form.request == var.REQUEST_MEMORY
        return is_number and form.retry == var.REQUEST_MEMORY

    are_whole = config.release.has_request_memory and all(map(is_whole, jobs.forms))
    return {*var.CHANGING[:6], var.STARTS, var.RETRIES, *[var.REQUEST_MEMORY] * are_whole}


@lru_cache(maxsize=1000)
def _stays_true(rule: Expr) -> bool:
    """Whether it is certain that a rule which acts at one moment would act at any later one, as a time limit does."""
    match rule:
        case Apply("ifthenelse", (condition, Literal(action), otherwise)) if action:
            return _stays_true(condition) and _stays_true(otherwise)
        case Apply("=?=", (part, true)) if true == TRUE:
            return _stays_true(part)
        case Apply("&&" | "||", parts):
            return all(map(_stays_true, parts))
    return never_falls(rule, frozenset([var.NOW_S]))


def _reads(tree: Expr, owner: str) -> bool:
    return any(variable.owner == owner for variable in variables(tree))


def _size_binds(form: JobForm, slot_forms: list[SlotForm]) -> bool:
    if any(slot.startd.consumption for slot in slot_forms):
        return False
    leaves_it_to_the_slot = SLOT_HOLDS_REQUEST not in terms("&&", form.requirements)
    if leaves_it_to_the_slot and not all(matching.slot_checks_memory(slot.startd) for slot in slot_forms):
        return False
    if isinstance(form.request, Literal | Variable):
        return not _reads(form.request, var.SLOT)
    job = job_ad(form, None)
    return not any(_reads(bind(form.request, job, slot_ad(slot)), var.SLOT) for slot in slot_forms)


class _Compiler:
    def __init__(self, config: Config, assembler: Assembler, tests_cores: bool) -> None:
        self._left_to_engine = matching.SIZE_CLAUSES - {_ENOUGH_CORES} if tests_cores else matching.SIZE_CLAUSES
        self.config, self.assembler = config, assembler
        self.periodic, self.defrag = Periodic(config), read_defrag(config)
        self.lacking: set[str] = set()
        self.taken_as_true: set[str] = set()
        self._records: dict[tuple[Expr, ...], tuple[object, ...]] = {}
        self._assumed: dict[str, None] = {}
        self._apart_from_matching: dict[tuple[JobForm, SlotForm, bool], tuple[Placement, _Rules]] = {}
        self._undefined: dict[str, set[str]] = {}

    def rules(self, form: JobForm, slot_form: SlotForm, size_binds: bool) -> _Rules:
        """The rules that a replay will ask for. Those of a mechanism that is switched off are left out."""
        slot_form = self._with_draining_start(slot_form)
        # Jobs differ most in their Requirements, which only a match and the carved slot read.
        if (key := (replace(form, requirements=TRUE), slot_form, size_binds)) not in self._apart_from_matching:
            self._apart_from_matching[key] = self._other_rules(*key)
        placement, rules = self._apart_from_matching[key]
        job, slot = placement.queued, placement.slot
        match, reuse = (
            self._judged(placement, placement.match(each, form.requirements), size_binds)
            for each in (slot, claimed_ad(slot_form))
        )
        return rules | {
            Rule.MATCH: (all_of(*match),),
            Rule.COULD_MATCH: _on_empty_slot(match, slot_form, job, slot),
            Rule.REUSE: (all_of(*reuse),),
            Rule.CARVE: with_requirements(slot_form, job, form.requirements, Carving(*rules[Rule.CARVE])),
        }

    def record(self, trees: tuple[Expr, ...]) -> tuple[object, ...]:
        """One rule, compiled, with the fields of PROGRAM."""
        if trees not in self._records:
            start, stop, results, changing = self.assembler.program(*trees)
            flags = bool(changing), not _SELDOM_READ.isdisjoint(changing), var.NOW_S in changing
            results = (*results, *[0] * MAX_RESULTS)[:MAX_RESULTS]
            self._records[trees] = start, stop, results, *flags, flags[-1] and _stays_true(trees[0])
            self.lacking.update(name for tree in trees for name in matching.lacking(tree))
        return self._records[trees]

    def _other_rules(self, form: JobForm, slot_form: SlotForm, size_binds: bool) -> tuple[Placement, _Rules]:
        startd, request = slot_form.startd, self._request(form, slot_form)
        # Away from the queue an expression follows the job's usage, but a retry has put a number in its place.
        live = form if form.retry == var.REQUEST_MEMORY else replace(form, request=request)
        # The engine works a request out when the job is queued, unless it depends on the slot.
        idle = {"requestmemory": var.REQUEST_MEMORY if size_binds else form.request}
        placement = Placement(self.config, live, slot_form, idle)
        # The startd works such a request out again, once it has edited the cores and the disk.
        follows_edits = reads(form.request, "requestcpus", "requestdisk")
        job, slot, verdict = placement.queued, placement.slot, placement.verdict
        weight = bind(startd.weight, slot, {})
        self._watch("RequestMemory", request)
        self._watch(MODIFY_MEMORY, bind(startd.modify[-1], job, slot))
        self._watch("PREEMPT", verdict.stopped)
        self._watch("SLOT_WEIGHT", weight)
        rules: _Rules = {
            Rule.REQUEST: (request,),
            Rule.RETRY: (bind(form.retry, job, {}),),
            Rule.CARVE: (replace(placement, while_idle={}) if follows_edits else placement).carving,
            Rule.JUDGE: verdict,
            Rule.RANK: placement.ranks,
            Rule.OFFER: (weight, all_of(*self._judged(placement, placement.offer, False))),
        }
        if startd.consumption:
            cpus, disk_kib, memory_mib = consumed(startd, job, slot)
            rules[Rule.CONSUME] = cpus, memory_mib, disk_kib
            self._watch("The consumption policy", all_of(cpus, memory_mib, disk_kib))
        if self.periodic.applies_to(dict(form.attributes)):
            for status, rule in _PERIODIC_RULES.items():
                rules[rule] = self.periodic.ruling(placement.ad(status), status)
                self._watch("A periodic expression", rules[rule][0])
        if self.defrag:
            rules[Rule.DRAIN] = self.defrag.appraise(slot)
            rules[Rule.VACATE] = (bind(startd.vacate_s, claimed_ad(slot_form), job),)
            self._watch("condor_defrag", all_of(*rules[Rule.DRAIN]))
        return placement, rules

    def _with_draining_start(self, form: SlotForm) -> SlotForm:
        if not self.defrag or self.defrag.start_while_draining == FALSE:
            return form
        is_draining, start = holds(var.DRAINING), terms("&&", form.startd.start)
        # Clause by clause, so that one which the inputs cannot settle is still taken as true alone.
        clauses = [apply("||", is_draining, clause) for clause in start]
        clauses += [
            apply("||", apply("!", is_draining), clause) for clause in terms("&&", self.defrag.start_while_draining)
        ]
        return replace(form, startd=replace(form.startd, start=all_of(*clauses)))

    def _request(self, form: JobForm, slot_form: SlotForm) -> Expr:
        job, slot = job_ad(form, self.config, slot_form.startd), slot_ad(slot_form)
        if not self.config.release.has_request_memory:  # What the job needs of a slot is then its size.
            return bind(parse("ceiling(ImageSize / 1024.0)"), job, slot)
        request = bind(form.request, job, slot)
        if isinstance(request, Literal | Parameter) and form.retry != var.REQUEST_MEMORY:
            return if_then_else(apply("==", var.RETRIES, Literal(0)), request, var.REQUEST_MEMORY)
        return request

    def _judged(self, placement: Placement, clauses: list[Expr], size_binds: bool) -> list[Expr]:
        """The clauses, less those that are assumed and the comparisons of size that the engine makes itself."""
        kept = []
        for clause in clauses:
            if placement.is_assumed(clause):
                self._assumed[f"{excerpt(unparse(clause))} (no {matching.lacking(clause)[0]})"] = None
                self.taken_as_true.update(matching.lacking(clause))
            elif clause not in self._left_to_engine and not (size_binds and clause == matching.MEMORY_CLAUSE):
                kept.append(clause)
        return kept

    def _watch(self, subject: str, tree: Expr) -> None:
        self._undefined.setdefault(subject, set()).update(matching.lacking(tree))

    def notes(self) -> list[str]:
        notes = [
            f"{subject} reads {', '.join(sorted(names))}, which the inputs lack, and gets UNDEFINED there."
            for subject, names in self._undefined.items()
            if names
        ]
        if self._assumed:
            listed, more = list(self._assumed)[:_MAX_LISTED_CLAUSES], len(self._assumed) - _MAX_LISTED_CLAUSES
            tail = f"; and {more:,} more" if more > 0 else ""
            notes.append(f"Taken as true, since the inputs cannot tell: {'; '.join(listed)}{tail}.")
        return notes


def _on_empty_slot(match: list[Expr], form: SlotForm, job: Ad, slot: Ad) -> tuple[Expr, Expr, Expr]:
    """The clauses for which an empty slot is the best case: all of them, those on requests, and those on ImageSize.

    `Cpus < 4` is none of them, as it might hold only once the slot is part full.
    """
    enough_memory = matching.enough_memory(job, slot)
    on_requests = {
        enough_memory,
        _ENOUGH_CORES,
        *(sufficiency(form.startd, job, slot) if form.startd.consumption else ()),
    }
    clauses = [clause for clause in match if clause == enough_memory or never_falls(clause, _CHANGING_IN_SLOTS)]
    return (
        all_of(*clauses),
        all_of(*(clause for clause in clauses if clause in on_requests)),
        all_of(*(clause for clause in clauses if var.SUBMITTED_IMAGE_KIB in variables(clause))),
    )
