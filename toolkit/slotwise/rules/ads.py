"""The ads that a job and a slot show to each other's expressions."""

from dataclasses import dataclass
from enum import IntEnum

from slotwise.classad.ad import Ad
from slotwise.classad.parser import parse
from slotwise.classad.tree import (
    TRUE,
    UNDEFINED_LITERAL,
    Apply,
    Expr,
    Literal,
    apply,
)
from slotwise.policy.config import Config
from slotwise.rules import attributes as var
from slotwise.rules.startd import Startd
from slotwise.rules.submit.appended import NO_RANK
from slotwise.rules.submit.memory import rounded_by_schedd

_RESOURCES = (var.CPUS, var.MEMORY, var.DISK, var.GPUS)
_OTHER_REQUESTS = ("requestcpus", "requestdisk", "requestgpus", "jobvmmemory")
_HOLD_CODES = (var.HOLD_CODE, var.HOLD_SUBCODE)
_STARTS_IF_ANY = apply("ifthenelse", var.STARTS, var.STARTS, UNDEFINED_LITERAL)


class JobStatus(IntEnum):
    IDLE = 1
    RUNNING = 2
    HELD = 5


@dataclass(frozen=True)
class JobForm:
    """What jobs have in common whose ads differ only in the values of their variables."""

    attributes: tuple[tuple[str, Expr], ...] = ()
    """From the jobs table, by lower-case name."""
    request: Expr = var.REQUEST_MEMORY
    """RequestMemory: the variable if each job has a number of its own, else an expression."""
    requirements: Expr = TRUE
    rank: Expr = NO_RANK
    retry: Expr = var.REQUEST_MEMORY
    is_vm: bool = False
    sizes: tuple[tuple[str, Expr], ...] = ()
    """The other requests, for a job that has them as trees of its own. A table's jobs have them as variables."""
    first_usage_mib: Expr | None = None
    """What `+MemoryUsage` in a submit file gives it, until a run reports its own."""

    @classmethod
    def of(cls, ad: Ad, is_vm: bool = False) -> "JobForm":
        """The form of one queued ad."""
        request, rank = (ad.get(name, UNDEFINED_LITERAL) for name in ("requestmemory", "rank"))
        sizes = tuple((name, ad.get(name, UNDEFINED_LITERAL)) for name in _OTHER_REQUESTS)
        requirements, usage = ad.get("requirements", TRUE), ad.get("memoryusage")
        first = usage if isinstance(usage, Literal) else None
        return cls(tuple(ad.items()), request, requirements, rank, is_vm=is_vm, sizes=sizes, first_usage_mib=first)


@dataclass(frozen=True)
class SlotForm:
    """Likewise for slots."""

    startd: Startd
    attributes: tuple[tuple[str, Expr], ...] = ()


def job_ad(
    form: JobForm, schedd: Config | None, startd: Startd | None = None, status: JobStatus = JobStatus.IDLE
) -> dict[str, Expr]:
    """The job as the schedd holds it, with its usage rounded up. With no schedd, as the startd measures it.

    `startd` is that of the machine whose MEMORY_USAGE_METRIC defines MemoryUsage.
    """
    grown_image = apply("max", Apply("{}", (var.SUBMITTED_IMAGE_KIB, var.USAGE_KIB)))
    usage: Expr = var.USAGE_KIB
    image: Expr = grown_image
    if schedd is not None:
        usage = rounded_by_schedd(schedd, "ResidentSetSize", usage)
        image = rounded_by_schedd(schedd, "ImageSize", image)
    own = [var.REQUEST_CPUS, var.REQUEST_DISK, var.REQUEST_GPUS, var.REQUEST_VM_MEMORY, var.USAGE_KIB, var.STARTS]
    own += [var.LAST_HOLD_CODE, var.LAST_HOLD_SUBCODE, var.LAST_SLOT_MIB]
    release = schedd.release if schedd else startd.release if startd else None
    usage_mib = startd.usage_metric if startd else parse("(MY.ResidentSetSize + 1023) / 1024")
    return {
        "jobuniverse": Literal(var.UNIVERSES["vm" if form.is_vm else "vanilla"]),
        **dict(form.attributes),
        **{variable.name.lower(): variable for variable in own},
        **{code.name.lower(): code if status == JobStatus.HELD else UNDEFINED_LITERAL for code in _HOLD_CODES},
        **dict.fromkeys(["jobruncount", "numshadowstarts", "numjobmatches"], _STARTS_IF_ANY),
        "numholds": UNDEFINED_LITERAL if release and not release.counts_holds else var.HOLDS,
        "numvacates": UNDEFINED_LITERAL if release and not release.counts_vacates else _STARTS_IF_ANY,
        "jobstatus": Literal(status.value),
        "remotewallclocktime": apply("?:", var.EARLIER_WALL_S, Literal(0.0)),
        "requestmemory": form.request,
        **dict(form.sizes),
        "residentsetsize": usage,
        "memoryusage": apply("?:", usage_mib, form.first_usage_mib) if form.first_usage_mib else usage_mib,
        "imagesize": image,
        "imagesize_raw": grown_image,
    }


def slot_ad(form: SlotForm) -> dict[str, Expr]:
    """An unclaimed slot. A partitionable one advertises what it has left."""
    partitionable = form.startd.partitionable
    return {
        **dict.fromkeys(["kflops", "offline", "diskquantum"], UNDEFINED_LITERAL),
        "hasvm": apply(">", Literal(form.startd.vm_memory_mib), Literal(0)),
        **dict(form.attributes),
        **dict(form.startd.advertised),
        **{variable.name.lower(): variable for variable in (*_RESOURCES, var.VM_MEMORY, var.VM_COUNT)},
        "start": form.startd.start,
        "rank": NO_RANK,
        "remoteowner": UNDEFINED_LITERAL,
        "slottype": Literal("Partitionable" if partitionable else "Static"),
        "partitionableslot": TRUE if partitionable else UNDEFINED_LITERAL,
        "dynamicslot": UNDEFINED_LITERAL,
    }


def claimed_ad(form: SlotForm, sizes: tuple[Expr, ...] = _RESOURCES) -> Ad:
    """The slot in which a job runs: a static slot, or a dynamic one of these cores, memory, disk and GPUs."""
    ad = slot_ad(form)
    if form.startd.partitionable:
        for resource, size in zip(_RESOURCES, sizes, strict=True):
            ad[resource.name.lower()] = ad[f"totalslot{resource.name.lower()}"] = size
        ad |= {"slottype": Literal("Dynamic"), "partitionableslot": UNDEFINED_LITERAL, "dynamicslot": TRUE}
    return ad
