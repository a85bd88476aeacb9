"""Whether a job and a slot accept each other, and which slot a job prefers."""

from slotwise.classad.ad import Ad
from slotwise.classad.binding import ABSENT, bind
from slotwise.classad.parser import parse
from slotwise.classad.tree import UNDEFINED_LITERAL, Expr, Literal, all_of, apply, holds, terms, variables
from slotwise.policy.config import Config
from slotwise.rules import attributes as var
from slotwise.rules.ads import JobForm
from slotwise.rules.consumption import asking_what_it_consumes, is_consumed, sufficiency
from slotwise.rules.startd import Startd

_WITHIN_LIMITS = parse(
    "TARGET.RequestCpus <= MY.Cpus && TARGET.RequestDisk <= MY.Disk && TARGET.RequestMemory <= MY.Memory"
)
_ENOUGH_MEMORY = parse("TARGET.Memory >= MY.RequestMemory")
_REQUESTS_FIT = tuple(parse(f"TARGET.{name} >= MY.Request{name}") for name in ("Memory", "Cpus", "GPUs"))
GPUS_IF_ANY = parse("MY.GPUs >= (TARGET.RequestGPUs ?: 0)")
OWN_LIMITS = tuple(parse(f"MY.{name} >= TARGET.Request{name}") for name in ("Memory", "Cpus", "Disk", "GPUs"))
"""What a slot that checks requests tests of its own accord."""

SIZE_CLAUSES = frozenset(
    apply(">=", resource, request)
    for resource, request in [
        (var.CPUS, var.REQUEST_CPUS),
        (var.DISK, var.REQUEST_DISK),
        (var.GPUS, var.REQUEST_GPUS),
        (var.VM_MEMORY, var.REQUEST_VM_MEMORY),
    ]
)
MEMORY_CLAUSE = apply(">=", var.MEMORY, var.REQUEST_MEMORY)


def clauses(tree: Expr, my: Ad, target: Ad) -> list[Expr]:
    """The parts of a requirement that must all be true."""
    return terms("&&", bind(tree, my, target))


def lacking(clause: Expr) -> list[str]:
    """What a clause reads that the inputs do not have."""
    return sorted(variable.name for variable in variables(clause) if variable.owner == ABSENT)


def all_clauses(requirements: Expr, startd: Startd, job: Ad, slot: Ad) -> list[Expr]:
    """All that a match takes: Requirements, START, and the slot's own test of each request."""
    enough = []
    if is_consumed(startd, slot):
        enough, job = sufficiency(startd, job, slot), asking_what_it_consumes(startd, job, slot)
    limits = [bind(tree, slot, job) for tree in OWN_LIMITS] if slot_checks_memory(startd) else []
    if limits and job["requestgpus"] != var.REQUEST_GPUS and not isinstance(job["requestgpus"], Literal):
        limits[-1] = bind(GPUS_IF_ANY, slot, job)
    elif job["requestgpus"] == UNDEFINED_LITERAL:
        del limits[-1:]
    return [*enough, *clauses(requirements, job, slot), *clauses(startd.start, slot, job), *limits]


def slot_checks_memory(startd: Startd) -> bool:
    """Whether the slot itself refuses a job that asks for more memory than it has."""
    return startd.partitionable or startd.release.static_slots_check_requests


def enough_memory(job: Ad, slot: Ad) -> Expr:
    return bind(_ENOUGH_MEMORY, job, slot)


def requests_fit(job: Ad, slot: Ad) -> list[Expr]:
    """The clauses by which condor_submit asks for room for the job's requests."""
    return [bind(tree, job, slot) for tree in _REQUESTS_FIT]


def is_taken_as_true(clause: Expr, job: Ad, slot: Ad) -> bool:
    """Whether the inputs cannot settle a clause. That a job fits is never assumed, whatever its request reads."""
    return bool(lacking(clause)) and clause != enough_memory(job, slot)


def slot_accepts(startd: Startd, job: Ad, slot: Ad) -> Expr:
    """A partitionable or dynamic slot's Requirements. A clause that the inputs cannot settle is taken as true."""
    within_limits = all_of(*sufficiency(startd, job, slot)) if startd.consumption else bind(_WITHIN_LIMITS, slot, job)
    judged = [clause for clause in clauses(startd.start, slot, job) if not is_taken_as_true(clause, job, slot)]
    return holds(all_of(*judged, within_limits))


def ranks(negotiator: Config, form: JobForm, job: Ad, slot: Ad) -> tuple[Expr, Expr, Expr]:
    """Highest wins, on the first of these that differs."""
    before, after = (negotiator.tree(f"NEGOTIATOR_{when}_JOB_RANK") or UNDEFINED_LITERAL for when in ("PRE", "POST"))
    return bind(before, slot, job), bind(form.rank, job, slot), bind(after, slot, job)
