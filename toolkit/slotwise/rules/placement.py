"""The placement: a queued job's match with a slot, the carve with its fall-back, the slot's second look, and the limit.

All are syntax trees, whose variables may be a replay's columns, one job's values or a proof's symbols.
"""

from dataclasses import dataclass, field
from functools import cached_property

from slotwise.classad.ad import Ad
from slotwise.classad.binding import bind
from slotwise.classad.tree import TRUE, UNDEFINED_LITERAL, Attribute, Expr, Variable, all_of, holds, if_then_else
from slotwise.policy.config import Config
from slotwise.rules import attributes as var
from slotwise.rules import matching
from slotwise.rules.ads import JobForm, JobStatus, SlotForm, job_ad, slot_ad
from slotwise.rules.carving import Carving, carve, claim_is_accepted, gpus_of, with_requirements
from slotwise.rules.limits import Verdict, judge

SLOT_CONSTRAINT = "NEGOTIATOR_SLOT_CONSTRAINT"


@dataclass(eq=False)
class Placement:
    """`config` is that of the submit and central machines."""

    config: Config
    job_form: JobForm
    form: SlotForm
    while_idle: Ad = field(default_factory=dict)
    """What the job's ad holds in the queue, where that is not as its form has it."""

    def ad(self, status: JobStatus) -> dict[str, Expr]:
        """The job as the schedd holds it."""
        return job_ad(self.job_form, self.config, self.form.startd, status)

    @cached_property
    def queued(self) -> Ad:
        return {**self.ad(JobStatus.IDLE), **self.while_idle}

    @cached_property
    def slot(self) -> Ad:
        return slot_ad(self.form)

    def bound(self, tree: Expr) -> Expr:
        return bind(tree, self.queued, self.slot)

    @cached_property
    def request(self) -> Expr:
        return self.bound(Attribute("RequestMemory", "my"))

    def match(self, slot: Ad, requirements: Expr) -> list[Expr]:
        """All that must be true for a match with the unclaimed slot, or with one that is claimed already."""
        clauses = matching.all_clauses(requirements, self.form.startd, self.queued, slot)
        return [clause for clause in dict.fromkeys(clauses) if clause != TRUE]

    @cached_property
    def offer(self) -> list[Expr]:
        """All that must be true for the negotiator to look at the slot."""
        return matching.clauses(self.config.tree(SLOT_CONSTRAINT) or TRUE, self.slot, {})

    @cached_property
    def conditions(self) -> list[Expr]:
        match = self.match(self.slot, self.job_form.requirements)
        return [clause for clause in dict.fromkeys([*match, *self.offer]) if clause != TRUE]

    def is_assumed(self, clause: Expr) -> bool:
        return matching.is_taken_as_true(clause, self.queued, self.slot)

    @cached_property
    def matches(self) -> Expr:
        return all_of(*(clause for clause in self.conditions if not self.is_assumed(clause)))

    @cached_property
    def ranks(self) -> tuple[Expr, Expr, Expr]:
        return matching.ranks(self.config, self.job_form, self.queued, self.slot)

    @cached_property
    def carving(self) -> Carving:
        return with_requirements(self.form, self.queued, self.job_form.requirements, carve(self.form, self.queued))

    @property
    def taken(self) -> dict[Variable, Expr]:
        """The sizes of the slot in which the job would run."""
        _, cpus, memory_mib, disk_kib = self.carving
        gpus = gpus_of(self.queued, self.slot) if self.form.startd.partitionable else var.GPUS
        return {var.CPUS: cpus, var.MEMORY: memory_mib, var.DISK: disk_kib, var.GPUS: gpus}

    @cached_property
    def starts(self) -> Expr:
        return holds(all_of(self.matches, self.carving.granted))

    @property
    def is_carved(self) -> Expr:
        """Whether a slot is made for the job, whatever that slot then says to it."""
        return holds(all_of(self.matches, claim_is_accepted(self.form.startd, self.queued, self.slot)))

    @property
    def slot_mib(self) -> Expr:
        """UNDEFINED where the job does not start."""
        return if_then_else(self.starts, self.carving.memory_mib, UNDEFINED_LITERAL)

    @cached_property
    def verdict(self) -> Verdict:
        measured = job_ad(self.job_form, None, self.form.startd, JobStatus.RUNNING)
        return judge(self.form, measured, self.job_form.is_vm)
