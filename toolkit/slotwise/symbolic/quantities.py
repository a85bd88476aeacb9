"""What `formula` can work out: a knob, the way from a request to its slot, or a closed form that follows from it."""

import difflib
from collections.abc import Callable, Mapping
from typing import NamedTuple

from slotwise.classad.parser import parse
from slotwise.classad.simplify import reduced
from slotwise.classad.tree import (
    FALSE,
    TRUE,
    UNDEFINED_LITERAL,
    Apply,
    Expr,
    Literal,
    Variable,
    apply,
    chained,
    if_then_else,
    variables,
)
from slotwise.errors import InputError, excerpt
from slotwise.model.empty_pool import CONSUMPTION, SLOT_LIMITS
from slotwise.policy.knobs import KNOBS, canonical, daemon_of, is_of_type, knob_named
from slotwise.rules import attributes as var
from slotwise.rules.carving import edited_job
from slotwise.rules.consumption import consumed
from slotwise.rules.placement import Placement
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.rules.submit.memory import DEFAULT_REQUEST, default_request
from slotwise.rules.submit.submission import BUILT_IN
from slotwise.symbolic.reading import pruned
from slotwise.symbolic.symbols import (
    CORES,
    JOB,
    RAM,
    REQUEST,
    REQUEST_CPUS,
    SlotKind,
    SymbolicMachine,
    over_symbols,
    symbol,
    symbolic_ad,
)
from slotwise.symbolic.way import Way, is_endless

_ZERO = Literal(0)


class ClosedForm(NamedTuple):
    meaning: str
    tree: Callable[[Way], Expr]


def _filled(text: str, **parts: Expr) -> Expr:
    return over_symbols(parse(text), {name.lower(): part for name, part in parts.items()}, {})


def jobs_per_machine(way: Way) -> Expr:
    if way.job.universe.is_vm:
        raise InputError("VMs also share the machine's VM_MEMORY, which this count leaves out", "Use vms")
    counts = [(kind.number, _jobs_per_slot(way, kind)) for kind in way.stage.slot_kinds]
    total = chained("+", [one if number == 1 else apply("*", Literal(number), one) for number, one in counts])
    return way.if_admitted(total, _ZERO)


def _jobs_per_slot(way: Way, kind: SlotKind) -> Expr:
    """Edited requests first. What is left then goes to requests as they are, unless the startd must edit them."""
    edited, startd = way.placed(kind), kind.form.startd
    if not startd.partitionable:
        return if_then_else(way.on_slot(edited.starts, kind.sizes), Literal(1), _ZERO)
    if (count := _one_by_one(way, kind, edited)) is not None:
        return count
    own = [clause.bound for clause in edited.clauses if clause.source not in (BUILT_IN, SLOT_LIMITS, CONSUMPTION)]
    own += [*map(edited.bound, startd.modify), *consumed(startd, edited.queued, edited.slot)]
    if any(variables(tree) & kind.sizes.keys() for tree in own):
        raise InputError("the job's slot depends on what is free, so this has no closed form", "Use .on(...).at(...)")
    raw = way.placed(kind, is_edited=False)
    starts, starts_raw = (way.on_slot(each.starts, kind.sizes, True) for each in (edited, raw))
    large, small = (_taken(way, each, kind.sizes, True) for each in (edited, raw))
    have = {
        each: size for each, size in kind.sizes.items() if large[each] != _ZERO and not is_endless(each, kind.sizes)
    }

    def fitting(free: Mapping[Variable, Expr], taken: Mapping[Variable, Expr]) -> Expr:
        shares: dict[Variable, Expr] = {each: apply("/", free[each], taken[each]) for each in have}
        if var.GPUS in shares:
            shares[var.GPUS] = _filled("Taken > 0 ? Share : undefined", Taken=taken[var.GPUS], Share=shares[var.GPUS])
        return apply("min", Apply("{}", tuple(shares.values())))

    differing = {each for each in have if pruned(large[each]) != pruned(small[each])}
    # With a consumption policy, the negotiator counts on what the raw request would consume.
    usable = {
        each: _filled("max({Free - max({Raw - Edited, 0}), 0})", Free=have[each], Raw=small[each], Edited=large[each])
        for each in (differing if startd.consumption else ())
    }
    first = fitting(have | usable, large)
    if startd.must_modify or not differing:
        return if_then_else(starts, first, _ZERO)
    if not usable and differing == have.keys() - {var.CPUS} == {var.MEMORY} and pruned(starts) == pruned(starts_raw):
        parts = {"Cpus": have[var.CPUS], "Memory": have[var.MEMORY], "S": large[var.MEMORY], "R": small[var.MEMORY]}
        count = _filled("min({Cpus / C, Memory / S + Memory % S / R})", C=large[var.CPUS], **parts)
        return if_then_else(starts, count, _ZERO)
    rest = fitting({each: apply("-", have[each], apply("*", first, large[each])) for each in have}, small)
    text = "Starts || First == 0 ? First + (StartsRaw ? Rest : 0) : 0"
    return _filled(text, Starts=starts, StartsRaw=starts_raw, First=first, Rest=rest)


def _taken(
    way: Way, placement: Placement, free: Mapping[Variable, Expr], is_roomy: bool = False
) -> dict[Variable, Expr]:
    return {resource: way.on_slot(amount, free, is_roomy) for resource, amount in placement.taken.items()}


def _one_by_one(way: Way, kind: SlotKind, placement: Placement) -> Expr | None:
    """The slot is filled job by job. None if that depends on a symbol."""
    free, count = kind.sizes, 0
    while (starts := way.on_slot(placement.starts, free)) == TRUE:
        taken, count = _taken(way, placement, free), count + 1
        free = {each: reduced(apply("-", size, taken[each]), {}) for each, size in free.items()}
        if any(map(variables, free.values())):
            return None
    return Literal(count) if starts == FALSE else None


def like_jobs(way: Way) -> dict[str, Expr]:
    """The cores and the memory that each job takes of the largest slot, if it has room."""
    kind = way.stage.slot_kinds[-1]
    placement = way.placed(kind)
    cpus, memory = placement.bound(parse("MY.RequestCpus")), placement.request
    if kind.form.startd.partitionable:
        cpus, memory = placement.carving.cpus, placement.carving.memory_mib
    return {"C": way.on_slot(cpus, kind.sizes, True), "S": way.on_slot(memory, kind.sizes, True)}


def _cores(stage: SymbolicMachine) -> Expr:
    return Literal(int(stage.pool.slots["cpus"].sum())) if stage.machine else symbol("Cpus")


def _ram(stage: SymbolicMachine) -> Expr:
    return Literal(int(stage.machine["ram_mib"])) if stage.machine else RAM


def _stranded_cores(way: Way) -> Expr:
    return cores_left_by(way, jobs_per_machine(way), _cores(way.stage))


def cores_left_by(way: Way, jobs: Expr, cores: Expr) -> Expr:
    """Those that would have taken more jobs."""
    parts = like_jobs(way)
    # Once rounded cores no longer fit, more jobs may start with the cores that they asked for.
    text = "C * (Cores / C - Jobs)" if pruned(parts["C"]) == REQUEST_CPUS else "C * max({Cores / C - Jobs, 0})"
    return _filled(text, Cores=cores, Jobs=jobs, **parts)


def _overcommit_factor(way: Way) -> Expr:
    parts = {"Cores": _cores(way.stage), "Reserved": way.stage.number("RESERVED_MEMORY"), "Ram": _ram(way.stage)}
    return _filled("real(Cores / C * S + Reserved) / Ram", **parts, **like_jobs(way))


def _vm_budget(way: Way) -> Expr:
    stage = way.stage
    cores = Literal(int(stage.machine["cpus"])) if stage.machine else CORES
    return _filled("Cores * ((Ram - HostReserve) / Cores)", Cores=cores, Ram=_ram(stage))


QUANTITIES = {
    "slot": ClosedForm("The slot that a request gets, after transforms and quantization, in MiB", Way.slot),
    "jobs_per_machine": ClosedForm("How many like jobs an empty machine takes", jobs_per_machine),
    "stranded_cores": ClosedForm("The cores that like jobs leave idle for want of memory", _stranded_cores),
    "overcommit_factor": ClosedForm("MEMORY over RAM at which cores run out before memory does", _overcommit_factor),
    "vm_budget": ClosedForm(
        "The VM_MEMORY that gives each core a VM of one size, and leaves the host HostReserve MiB", _vm_budget
    ),
}


def name_of(knob: object, stage: SymbolicMachine) -> str:
    """A quantity's name, or a knob's as HTCondor has it."""
    name = str(knob).lower() if str(knob).lower() in QUANTITIES else canonical(str(knob))
    if name in QUANTITIES or knob_named(name) or name in stage.policy.config.settings:
        return name
    meant = difflib.get_close_matches(name, [*KNOBS, *map(str.upper, QUANTITIES)], 1)
    advice = f"You may have meant {meant[0]}" if meant else f"Name a knob, or one of {', '.join(QUANTITIES)}"
    raise InputError(f"there is no knob {excerpt(knob)}", advice)


def knob_trees(stage: SymbolicMachine, knob: str) -> tuple[Expr, Expr]:
    """A knob as it is written, and as it takes effect."""
    if knob == MODIFY_MEMORY:
        kind = max(reversed(stage.slot_kinds), key=lambda kind: kind.form.startd.partitionable)
        startd, slot = kind.form.startd, kind.ad
        written = startd.modify[-1] if stage.machine else stage.tree(knob) if not startd.ignored else None
        shown = REQUEST if written in (None, UNDEFINED_LITERAL) else over_symbols(written or REQUEST, JOB, slot)
        return shown, over_symbols(edited_job(startd, JOB, slot)["requestmemory"], {}, {})
    if is_of_type(knob, "integer"):
        tree = stage.number(knob)
        tree = _ram(stage) if knob == "MEMORY" and tree == _ZERO else tree
    elif knob == DEFAULT_REQUEST:
        job = {name: part for name, part in JOB.items() if name != "requestmemory"}
        tree = over_symbols(default_request(stage.policy.config), job, stage.slot_kinds[-1].ad)
    else:
        # The slot that such a knob reads is a claimed one, of any size.
        slot = stage.slot_kinds[-1].ad | (symbolic_ad(("Memory", "Cpus")) if "CONSUMPTION" not in knob else {})
        ads = (JOB, {}) if daemon_of(knob) in ("SUBMIT", "SCHEDD") else (slot, JOB)
        tree = over_symbols(stage.tree(knob) or UNDEFINED_LITERAL, *ads)
    return tree, tree
