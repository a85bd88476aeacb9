"""What condor_submit adds to a job's Requirements and Rank, as far as sizes go.

The clauses on Arch, OpSys, Disk, Cpus, GPUs, VM_Memory and file transfer are left out: a replay compares those sizes
itself, and cannot know the rest.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from slotwise.classad.parser import parse
from slotwise.classad.tree import TRUE, UNDEFINED_LITERAL, Apply, Attribute, Expr, Literal, all_of, apply, terms
from slotwise.classad.unparser import unparse
from slotwise.policy.config import Config
from slotwise.policy.releases import Release
from slotwise.rules.attributes import UNIVERSES
from slotwise.rules.submit.memory import SUBMIT

NO_RANK = Literal(0.0)

SLOT_HOLDS_IMAGE = parse("TARGET.Memory * 1024 >= ImageSize")
REQUEST_HOLDS_IMAGE = parse("RequestMemory * 1024 >= ImageSize")
SLOT_HOLDS_REQUEST = parse("TARGET.Memory >= RequestMemory")
MACHINE_HOLDS_VM = parse("TARGET.TotalMemory >= MY.JobVMMemory")

_SLOT_HOLDS_IMAGE_UNSCOPED = parse("Memory * 1024 >= ImageSize")
_MEMORY_CLAUSES = {SLOT_HOLDS_IMAGE, _SLOT_HOLDS_IMAGE_UNSCOPED, REQUEST_HOLDS_IMAGE, SLOT_HOLDS_REQUEST}
_MARK_OF_SUBMIT = re.compile(
    r"((?i:versionGE).* )?(TARGET\.)?(Total)?Disk >= (RequestDisk|DiskUsage)|.*\bHasFileTransfer\b.*"
)


class Universe(NamedTuple):
    number: int = UNIVERSES["vanilla"]
    vm_type: str = ""

    @property
    def is_vm(self) -> bool:
        return self.number == UNIVERSES["vm"]


def append_knob(config: Config, universe: Universe) -> str:
    """The knob whose text is appended to Requirements."""
    return _for_universe(config, universe, "APPEND_REQ", ("standard", "vanilla", "vm")) or "APPEND_REQUIREMENTS"


def rank_knobs(config: Config, universe: Universe) -> tuple[str, str]:
    """The knobs of the default Rank, and of the term that is added to any Rank."""
    default, appended = (
        _for_universe(config, universe, knob, ("standard", "vanilla")) or knob
        for knob in ("DEFAULT_RANK", "APPEND_RANK")
    )
    return default, appended


def _for_universe(config: Config, universe: Universe, stem: str, names: tuple[str, ...]) -> str | None:
    knobs = (f"{stem}_{name.upper()}" for name in names if UNIVERSES[name] == universe.number)
    return next((knob for knob in knobs if config.text(knob, SUBMIT)), None)


def memory_clauses(release: Release, given: Expr, request: Expr, universe: Universe) -> list[Expr]:
    """The release's own clauses, for a job with this RequestMemory whose Requirements so far are `given`."""
    if universe.is_vm:
        return [] if universe.vm_type.lower() == "xen" else [MACHINE_HOLDS_VM]
    if release.memory_clause_reads_image_size:
        return _image_size_clauses(release, unparse(given).lower())
    number = request.value if isinstance(request, Literal) and isinstance(request.value, int | float) else None
    is_tiny = number is not None and (number <= 1 if release.version >= (8, 8) else number == 0)
    return [] if is_tiny or request == UNDEFINED_LITERAL else [SLOT_HOLDS_REQUEST]


def _image_size_clauses(release: Release, text: str) -> list[Expr]:
    """These releases search the text for "memor". The letter before tells VirtualMemory and RequestMemory."""
    own_test = re.search(r"(?<![lt])memor" if release.request_must_cover_image_size else r"(?<!l)memor", text)
    is_scoped = release.version >= (7, 6)
    names_request = "requestmemory" in text if is_scoped else "tmemor" in text[: own_test.start() if own_test else None]
    return [
        *([] if own_test else [SLOT_HOLDS_IMAGE if is_scoped else _SLOT_HOLDS_IMAGE_UNSCOPED]),
        *([REQUEST_HOLDS_IMAGE] if release.request_must_cover_image_size and not names_request else []),
    ]


def written_requirements(config: Config, given: Expr, request: Expr, universe: Universe) -> Expr:
    """A job's Requirements. If `given` has been through a condor_submit, this release's clauses replace its."""
    clauses = _before_memory_clauses(given, config.tree(append_knob(config, universe), SUBMIT))
    return _each_once(*clauses, *memory_clauses(config.release, _each_once(*clauses), request, universe))


@lru_cache(maxsize=50_000)
def _before_memory_clauses(given: Expr, appended: Expr | None) -> tuple[Expr, ...]:
    clauses = terms("&&", given)
    if any(map(_is_mark_of_submit, clauses)):
        clauses = [clause for clause in clauses if clause not in _MEMORY_CLAUSES]
    return *clauses, *terms("&&", appended or TRUE)


@lru_cache(maxsize=50_000)
def _each_once(*clauses: Expr) -> Expr:
    return all_of(*dict.fromkeys(clauses))


@lru_cache(maxsize=10_000)
def _is_mark_of_submit(clause: Expr) -> bool:
    return bool(_MARK_OF_SUBMIT.fullmatch(unparse(clause)))


def users_requirements(config: Config, written: Expr, universe: Universe) -> Expr:
    """What is left of recorded Requirements without all that condor_submit added under this config."""
    clauses = terms("&&", written)
    added = {*terms("&&", config.tree(append_knob(config, universe), SUBMIT) or TRUE)}
    added |= {*memory_clauses(config.release, TRUE, Attribute("RequestMemory"), universe)}
    return all_of(*(clause for clause in clauses if clause not in added))


def written_rank(config: Config, given: Expr | None, universe: Universe) -> Expr:
    """A job's Rank. One that already ends in APPEND_RANK does not get it again."""
    default, appended = (config.tree(knob, SUBMIT) for knob in rank_knobs(config, universe))
    rank = _without_term(given, appended) or default
    return apply("+", rank, appended) if rank and appended else rank or appended or NO_RANK


def users_rank(config: Config, written: Expr, universe: Universe) -> Expr | None:
    """What is left of a recorded Rank without what condor_submit added under this config."""
    default, appended = (config.tree(knob, SUBMIT) for knob in rank_knobs(config, universe))
    rank = _without_term(written, appended)
    return None if rank == default else rank


def _without_term(rank: Expr | None, term: Expr | None) -> Expr | None:
    match rank:
        case Apply("+", (rest, last)) if last == term:
            return rest
    return None if rank == term else rank
