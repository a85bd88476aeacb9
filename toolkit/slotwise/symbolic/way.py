"""A job's way on one machine, with symbols for what a question leaves open."""

import re
from collections.abc import Mapping
from dataclasses import replace
from enum import Enum
from functools import cached_property

from slotwise.classad.binding import ABSENT
from slotwise.classad.evaluator import value_of
from slotwise.classad.scopes import AD_NAMES, CLOCK_NAME
from slotwise.classad.simplify import reduced
from slotwise.classad.tree import (
    FALSE,
    UNDEFINED_LITERAL,
    Apply,
    Expr,
    Literal,
    Variable,
    apply,
    if_then_else,
    names_in_scope,
    rewritten,
    substituted,
    variables,
)
from slotwise.classad.unparser import unparse
from slotwise.errors import InputError
from slotwise.model.empty_pool import Pairing
from slotwise.rules import attributes as var
from slotwise.rules.layout import ENDLESS_DISK_KIB
from slotwise.rules.schedd.admission import read_submit_requirements
from slotwise.rules.schedd.queueing import queued_ad
from slotwise.rules.schedd.transforms import read_transforms
from slotwise.rules.submit.file import SubmitFile
from slotwise.rules.submit.gpus import with_gpus_alike
from slotwise.rules.submit.memory import submit_attributes
from slotwise.rules.submit.submission import BUILT_IN, Submission
from slotwise.symbolic.symbols import JOB, SET_LATER, SYMBOL, SlotKind, SymbolicMachine, symbol, symbolic_ad

_LATER = symbolic_ad((*SET_LATER, "NumJobStarts"))
_NOT_THE_USERS = {"jobuniverse", "requirements", "rank", "imagesize_raw", CLOCK_NAME, *AD_NAMES, *_LATER}


class Open(Enum):
    """Which attributes are symbols, besides those that are passed as such."""

    NONE = "a plain job, as `explain` has it"
    READ = "those of the job that a rule reads and the site does not set"
    ALL = "all that a rule reads, and that may differ between jobs or machines"


class Way:
    """`asked` is what the job's user gives it."""

    def __init__(self, stage: SymbolicMachine, asked: Mapping[str, Expr], file: SubmitFile | None, opened: Open):
        self.stage, self._asked, self._file, self._opened = stage, asked, file, opened

    @cached_property
    def job(self) -> Submission:
        asked = {**self._symbols(), **{name: self._asked[name] for name in self._asked.keys() - _LATER.keys()}}
        job = queued_ad(self.stage.policy.config, asked, self._file, asked.get("owner", asked.get("user")))
        if job.refusals and (self._file or job.admitted != FALSE):
            fault = job.refusals[0]
            if self._file or not variables(asked["requestmemory"]):
                raise fault
            cause = f"{fault.cause.removeprefix('the schedd refuses the job: ')}, on a request that is a symbol"
            raise InputError(cause, "Use .at(RequestMemory=...) or explain for one job", fault.place)
        if self._opened == Open.ALL:
            job.ad |= {name: symbol(f"{name}()") for name in job.unknown}
        return replace(with_gpus_alike(job), is_whole=True)

    def _symbols(self) -> dict[str, Expr]:
        if self._opened == Open.NONE or self._file:
            return {}
        config, kinds, is_all = self.stage.policy.config, self.stage.slot_kinds, self._opened == Open.ALL
        plain = queued_ad(config, {"requestmemory": JOB["requestmemory"]})
        trees = [rule.test for rule in read_submit_requirements(config)[0]]
        trees += [clause for clause, source in plain.clauses().items() if source != BUILT_IN]
        trees += [plain.ad[name] for name in ("requestmemory", "requestcpus") if name in plain.ad]
        texts = []
        for transform in read_transforms(config)[0]:
            texts += [unparse(transform.requirements), *transform.commands]
            texts += [text or "" for _, text in transform.knobs_read]
        for startd in (kind.form.startd for kind in kinds):
            trees += startd.trees() if is_all else [*startd.modify[::2], *startd.consumption[::2]]
        starts = [kind.form.startd.start for kind in kinds]
        of_start = names_in_scope(starts, "target") | (names_in_scope(starts) & {*JOB, "owner", "user"})
        words = re.findall(r"[A-Za-z_]\w*", " ".join([*texts, *map(unparse, trees)]))
        words += [word for word in re.findall(r"\w+", " ".join(map(unparse, starts))) if word.lower() in of_start]
        of_site = set() if is_all else {name.lower() for name in submit_attributes(config)}
        of_slots = set() if is_all else names_in_scope(plain.clauses(), "target")
        taken = {*_NOT_THE_USERS, *of_site, *of_slots, *(name for kind in kinds for name in kind.ad)}
        return {word.lower(): symbol(word) for word in reversed(words) if word.lower() not in taken}

    def placed(self, kind: SlotKind, is_edited: bool = True) -> Pairing:
        """Without `is_edited`, as the startd carves once it has dropped its edits."""
        startd, attributes = kind.form.startd, kind.form.attributes
        if self._opened == Open.ALL:
            own = [clause for clause, source in self.job.clauses().items() if source != BUILT_IN]
            unknown = (names_in_scope(startd.trees(), "my") | names_in_scope(own, "target")) - kind.ad.keys()
            attributes += tuple(symbolic_ad(tuple(sorted(unknown))).items())
        if not is_edited:
            startd = replace(startd, modify=(UNDEFINED_LITERAL,) * len(startd.modify))
        pairing = Pairing(self.stage.policy.config, self.job, replace(kind.form, startd=startd, attributes=attributes))
        pairing.while_idle = {**pairing.while_idle, **_LATER}
        if self.job.universe.is_vm:  # It has its size from the start.
            pairing.while_idle = {**pairing.while_idle, "jobvmmemory": self.job.ad["jobvmmemory"]}
        return pairing

    def on_slot(self, tree: Expr, sizes: Mapping[Variable, Expr], is_roomy: bool = False) -> Expr:
        """A placement's tree on a slot that has these sizes free. A roomy one has enough for any request."""

        def with_room(node: Expr) -> Expr | None:
            match node:
                case Apply("<=", (amount, Variable() as free)) | Apply(">=", (Variable() as free, amount)):
                    if free in sizes and (is_roomy or is_endless(free, sizes)):
                        amount = rewritten(amount, with_room)
                        return apply("<=", amount, amount)
            return None

        def filled_in(variable: Variable) -> Expr:
            if variable.owner == SYMBOL:
                is_lacked = self._opened == Open.NONE and variable.name in SET_LATER
                return self._asked.get(variable.name.lower(), UNDEFINED_LITERAL if is_lacked else variable)
            is_open = variable.owner == ABSENT and self._opened == Open.ALL
            return symbol(variable.name) if is_open else sizes.get(variable, UNDEFINED_LITERAL)

        return reduced(substituted(rewritten(tree, with_room), filled_in), {})

    def slot(self, is_kept: bool = True) -> Expr:
        """The slot on the empty machine. Without `is_kept`, also one that is carved and then refuses its job."""
        size: Expr = UNDEFINED_LITERAL
        placements = [(self.placed(kind), kind) for kind in self.stage.slot_kinds]
        for placement, kind in sorted(placements, key=lambda each: self._ranks(*each)):
            starts = placement.starts if is_kept else placement.is_carved
            # A claim on a static slot of any size holds only for the jobs that fit it.
            is_roomy = not self.stage.machine and (kind.form.startd.partitionable or self._opened != Open.ALL)
            startd = kind.form.startd
            budgets = {var.VM_MEMORY: Literal(startd.vm_memory_mib), var.VM_COUNT: Literal(startd.vm_max_number)}
            starts, own = (
                self.on_slot(each, {**kind.sizes, **budgets}, is_roomy)
                for each in (starts, placement.carving.memory_mib)
            )
            size = if_then_else(starts, own, size)
        return self.if_admitted(size, UNDEFINED_LITERAL)

    def if_admitted(self, tree: Expr, otherwise: Expr) -> Expr:
        return if_then_else(self.on_slot(self.job.admitted, {}), tree, otherwise)

    def _ranks(self, placement: Pairing, kind: SlotKind) -> list[float]:
        ranks = (value_of(self.on_slot(rank, kind.sizes)) for rank in placement.ranks)
        smallness = value_of(apply("neg", kind.sizes[var.MEMORY]))
        return [rank if isinstance(rank, int | float) else 0 for rank in (*ranks, smallness)]


def is_endless(resource: Variable, sizes: Mapping[Variable, Expr]) -> bool:
    """Whether it is disk of which the inventory does not say how much there is."""
    size = value_of(sizes[resource])
    return resource == var.DISK and not (isinstance(size, int) and size < ENDLESS_DISK_KIB // 2**10)
