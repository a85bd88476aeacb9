"""The rules for each pair of a job form and a slot form, compiled for the engine."""

from dataclasses import dataclass, replace

import numpy as np

from slotwise.classad.ad import Ad
from slotwise.classad.binding import bind
from slotwise.classad.bytecode import Assembler, Image
from slotwise.classad.tree import (
    TRUE,
    UNDEFINED_LITERAL,
    Expr,
    Literal,
    Variable,
    all_of,
    apply,
    if_then_else,
    variables,
)
from slotwise.classad.trend import never_falls
from slotwise.classad.unparser import unparse
from slotwise.classad.vm import Array
from slotwise.engine.state import MAX_RESULTS, PROGRAM, Rule
from slotwise.errors import excerpt
from slotwise.policy.config import Config
from slotwise.rules import attributes as var
from slotwise.rules import matching
from slotwise.rules.ads import JobForm, SlotForm, claimed_ad, job_ad, slot_ad
from slotwise.rules.carving import carve
from slotwise.rules.limits import judge
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.studies.forms import Side

_CHANGING = frozenset(var.CHANGING)
_CHANGING_IN_SLOTS = frozenset(variable for variable in _CHANGING if variable.owner == var.SLOT)
_CHANGING_IN_JOBS = _CHANGING - _CHANGING_IN_SLOTS
_MAX_LISTED_CLAUSES = 8


@dataclass
class FormTraits:
    """What the trees of one job form show about its jobs. The engine's short cuts rest on these."""

    size_binds: bool = True
    """Each job has one request, and no slot with less memory takes it."""
    ranks_slots: bool = False
    matching_reads: frozenset[Variable] = frozenset()
    request_reads: frozenset[Variable] = frozenset()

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
    notes: list[str]


def compile_rules(config: Config, jobs: Side[JobForm], slots: Side[SlotForm]) -> Programs:
    compiler = _Compiler(config, Assembler(var.CHANGING, jobs.columns, slots.columns))
    table = np.zeros((len(jobs.forms), len(slots.forms), len(Rule)), PROGRAM)
    traits = [FormTraits(size_binds=_size_binds(form, slots.forms)) for form in jobs.forms]
    negotiator_ranks: list[set[tuple[Expr, Expr]]] = [set() for _ in slots.forms]
    for row, (job_form, its_traits) in enumerate(zip(jobs.forms, traits, strict=True)):
        for column, slot_form in enumerate(slots.forms):
            rules = compiler.rules(job_form, slot_form, its_traits.size_binds)
            for rule, trees in rules.items():
                program = compiler.assembler.program(*trees)
                table[row, column, rule] = (
                    program.start,
                    program.stop,
                    (*program.results, *[0] * MAX_RESULTS)[:MAX_RESULTS],
                )
            before, own, after = rules[Rule.RANK]
            negotiator_ranks[column].add((before, after))
            its_traits.ranks_slots |= bool(variables(own))
            its_traits.matching_reads |= variables(rules[Rule.MATCH][0]) | variables(rules[Rule.REUSE][0])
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
    return Programs(compiler.assembler.image(), table, traits, ranks_read_job, compiler.notes())


def _reads(tree: Expr, owner: str) -> bool:
    return any(variable.owner == owner for variable in variables(tree))


def _size_binds(form: JobForm, slot_forms: list[SlotForm]) -> bool:
    leaves_it_to_the_slot = form.is_vm or form.request == UNDEFINED_LITERAL
    if leaves_it_to_the_slot and not all(matching.slot_checks_memory(slot.startd) for slot in slot_forms):
        return False
    job = job_ad(form, None)
    return not any(_reads(bind(form.request, job, slot_ad(slot)), var.SLOT) for slot in slot_forms)


class _Compiler:
    def __init__(self, config: Config, assembler: Assembler) -> None:
        self.config, self.assembler = config, assembler
        self._assumed: dict[str, None] = {}
        self._undefined: dict[str, set[str]] = {}

    def rules(self, form: JobForm, slot_form: SlotForm, size_binds: bool) -> dict[Rule, tuple[Expr, ...]]:
        slot, startd = slot_ad(slot_form), slot_form.startd
        request = bind(form.request, job_ad(form, self.config), slot)
        if isinstance(request, Literal) and form.retry != var.REQUEST_MEMORY:
            request = if_then_else(apply("==", var.RETRIES, Literal(0)), request, var.REQUEST_MEMORY)
        # The engine works a request out when the job is queued, unless it depends on the slot.
        job = job_ad(replace(form, request=var.REQUEST_MEMORY) if size_binds else form, self.config)
        running = job_ad(
            replace(form, request=var.REQUEST_MEMORY) if size_binds and form.retry != var.REQUEST_MEMORY else form, None
        )
        match = self._clauses(form, slot_form, job, slot, size_binds)
        weight = bind(startd.weight, slot, {})
        self._watch("RequestMemory", request)
        self._watch(MODIFY_MEMORY, bind(startd.modify[-1], job, slot))
        self._watch("PREEMPT", bind(startd.preempt, slot, running))
        self._watch("SLOT_WEIGHT", weight)
        return {
            Rule.REQUEST: (request,),
            Rule.RETRY: (bind(form.retry, job, {}),),
            Rule.MATCH: (all_of(*match),),
            Rule.COULD_MATCH: (all_of(*(clause for clause in match if _holds_if_ever_on_empty(clause, job, slot))),),
            Rule.REUSE: (all_of(*self._clauses(form, slot_form, job, claimed_ad(slot_form), size_binds)),),
            Rule.CARVE: carve(slot_form, job),
            Rule.JUDGE: judge(slot_form, running, form.is_vm),
            Rule.RANK: matching.ranks(self.config, form, job, slot),
            Rule.WEIGHT: (weight,),
        }

    def _clauses(self, form: JobForm, slot_form: SlotForm, job: Ad, slot: Ad, size_binds: bool) -> list[Expr]:
        """All that must be true for a match, less the comparisons of size that the engine makes itself."""
        kept = []
        for clause in dict.fromkeys(matching.all_clauses(form, slot_form.startd, job, slot)):
            if clause == TRUE or clause in matching.SIZE_CLAUSES or (size_binds and clause == matching.MEMORY_CLAUSE):
                continue
            if matching.is_taken_as_true(clause, job, slot):
                self._assumed[f"{excerpt(unparse(clause))} (no {matching.lacking(clause)[0]})"] = None
            else:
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


def _holds_if_ever_on_empty(clause: Expr, job: Ad, slot: Ad) -> bool:
    """Whether an empty slot is the best case for a clause. `Cpus < 4` might hold only once it is part full."""
    return never_falls(clause, _CHANGING_IN_SLOTS) or clause == matching.enough_memory(job, slot)
