"""What `formula` can work out: a knob, the way from a request to its slot, or a closed form that follows from it."""

import difflib
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from slotwise.classad.parser import parse
from slotwise.classad.tree import UNDEFINED_LITERAL, Expr, Literal, apply, variables
from slotwise.errors import InputError, excerpt
from slotwise.policy.knobs import KNOBS, canonical, daemon_of, knob_named
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.rules.submit.memory import DEFAULT_REQUEST, default_request
from slotwise.symbolic.symbols import CORES, JOB, RAM, REQUEST, SymbolicMachine, over_symbols, symbol, symbolic_ad

_NUMBERS = ("MEMORY", "RESERVED_MEMORY", "VM_MEMORY", "VM_MAX_NUMBER", "NUM_CPUS", "CLAIM_WORKLIFE")
_ZERO = Literal(0)


class ClosedForm(NamedTuple):
    meaning: str
    tree: Callable[[SymbolicMachine, Expr], Expr]
    """From the request as it stands in the queue."""


def _filled(text: str, **parts: Expr) -> Expr:
    return over_symbols(parse(text), JOB | {name.lower(): part for name, part in parts.items()}, {})


def _jobs_per_machine(stage: SymbolicMachine, request: Expr) -> Expr:
    """Whole slots first. What is left then goes to requests as they are, unless MUST_MODIFY_REQUEST_EXPRS is set."""
    counts = []
    for number, startd, slot in stage.slot_kinds:
        text, size = "Memory >= R && Cpus >= RequestCpus ? 1 : 0", _ZERO
        if startd.partitionable:
            size = stage.taken(stage.edited(request, startd, slot), startd, slot)  # type: ignore[assignment]
            if symbol("Memory") in variables(stage.edited(request, startd, slot | {"memory": symbol("Memory")})):
                raise InputError("the slot's size depends on what is free, so it has no closed form", "Use replay")
            rest = "" if startd.must_modify or startd.consumption else " + Memory % S / R"
            text = f"min({{Cpus / RequestCpus, Memory / S{rest}}})"
        one = _filled(text, Memory=slot["memory"], Cpus=slot["cpus"], R=request, S=size)
        counts.append(one if number == 1 else apply("*", Literal(number), one))
    return reduce(lambda total, count: apply("+", total, count), counts)


def _cores(stage: SymbolicMachine) -> Expr:
    return Literal(int(stage.pool.slots["cpus"].sum())) if stage.machine else symbol("Cpus")


def _ram(stage: SymbolicMachine) -> Expr:
    return Literal(int(stage.machine["ram_mib"])) if stage.machine else RAM


def _stranded_cores(stage: SymbolicMachine, request: Expr) -> Expr:
    text = "RequestCpus * (Cores / RequestCpus - Jobs)"
    return _filled(text, Cores=_cores(stage), Jobs=_jobs_per_machine(stage, request))


def _overcommit_factor(stage: SymbolicMachine, request: Expr) -> Expr:
    _, startd, slot = stage.slot_kinds[-1]
    size = stage.taken(stage.edited(request, startd, slot), startd, slot) if startd.partitionable else request
    parts = {"Cores": _cores(stage), "S": size, "Reserved": stage.number("RESERVED_MEMORY"), "Ram": _ram(stage)}
    return _filled("real(Cores / RequestCpus * S + Reserved) / Ram", **parts)


def _vm_budget(stage: SymbolicMachine, _: Expr) -> Expr:
    cores = Literal(int(stage.machine["cpus"])) if stage.machine else CORES
    return _filled("Cores * ((Ram - HostReserve) / Cores)", Cores=cores, Ram=_ram(stage))


QUANTITIES = {
    "slot": ClosedForm("The slot that a request gets, after transforms and quantization, in MiB", SymbolicMachine.slot),
    "jobs_per_machine": ClosedForm("How many like jobs an empty machine takes", _jobs_per_machine),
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
        _, startd, slot = max(stage.slot_kinds, key=lambda kind: (kind[1].partitionable, stage.slot_kinds.index(kind)))
        written = startd.modify[-1] if stage.machine else stage.tree(knob) if not startd.ignored else None
        shown = REQUEST if written in (None, UNDEFINED_LITERAL) else over_symbols(written or REQUEST, JOB, slot)
        return shown, stage.edited(REQUEST, startd, slot)
    if knob in _NUMBERS:
        tree = stage.number(knob)
        tree = _ram(stage) if knob == "MEMORY" and tree == _ZERO else tree
    elif knob == DEFAULT_REQUEST:
        job = {name: part for name, part in JOB.items() if name != "requestmemory"}
        tree = over_symbols(default_request(stage.policy.config), job, stage.slot_kinds[-1][2])
    else:
        # The slot that such a knob reads is a claimed one, of any size.
        slot = stage.slot_kinds[-1][2] | (symbolic_ad(("Memory", "Cpus")) if "CONSUMPTION" not in knob else {})
        ads = (JOB, {}) if daemon_of(knob) in ("SUBMIT", "SCHEDD") else (slot, JOB)
        tree = over_symbols(stage.tree(knob) or UNDEFINED_LITERAL, *ads)
    return tree, tree
