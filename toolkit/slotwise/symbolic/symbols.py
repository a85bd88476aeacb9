"""A job and a slot whose attributes are symbols, and a policy's trees over them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from slotwise.classad.ad import as_tree
from slotwise.classad.binding import ABSENT, bind
from slotwise.classad.parser import parse
from slotwise.classad.simplify import reduced
from slotwise.classad.tree import (
    FALSE,
    UNDEFINED_LITERAL,
    Attribute,
    Expr,
    Literal,
    Variable,
    apply,
    holds,
    if_then_else,
    substituted,
    variables,
)
from slotwise.errors import InputError
from slotwise.model.pool import Pool, build_pool
from slotwise.policy.config import Config
from slotwise.policy.policy import Policy, host_facts
from slotwise.policy.table import HOST_FACTS
from slotwise.rules.carving import edited_request
from slotwise.rules.consumption import consumed
from slotwise.rules.schedd.transforms import MACRO_PREFIX, apply_transform, read_transforms
from slotwise.rules.startd import MODIFY_MEMORY, Startd

SYMBOL = "symbol"
REQUEST, REQUEST_CPUS = Variable(SYMBOL, "RequestMemory"), Variable(SYMBOL, "RequestCpus")
RAM, CORES = Variable(SYMBOL, "DETECTED_MEMORY"), Variable(SYMBOL, "DETECTED_CPUS")
SET_LATER = ("MemoryUsage", "ResidentSetSize", "ResidentSetSize_RAW", "JobVMMemory", "NumHolds", "MemoryProvisioned")
"""A new job lacks these."""
_OF_JOBS = ("RequestMemory", "RequestCpus", "RequestDisk", "ImageSize", "NumJobStarts", *SET_LATER)
_OF_SLOTS = (
    *("Memory", "Cpus", "Disk", "TotalSlotMemory", "TotalSlotCpus"),
    *("TotalMemory", "TotalCpus", "DetectedMemory", "DetectedCpus"),
)
_OF_INSTALLER = {"RAM": RAM, "NUMBER_OF_PROCESSORS": CORES}
SPELLINGS = {name.lower(): name for name in (*_OF_JOBS, *_OF_SLOTS, *HOST_FACTS, *_OF_INSTALLER)}
_SUBMITTED = "SubmittedMemory"
_ANY_MACHINE = {"name": "machine", "cpus": 64, "ram_mib": 262_144}


def symbol(name: str) -> Variable:
    return Variable(SYMBOL, SPELLINGS.get(name.lower(), name))


def symbolic_ad(names: tuple[str, ...]) -> dict[str, Expr]:
    return {name.lower(): symbol(name) for name in names}


JOB = symbolic_ad(_OF_JOBS)


def over_symbols(tree: Expr, my: Mapping[str, Expr], target: Mapping[str, Expr]) -> Expr:
    """An attribute of a site's own is a symbol too. One of HTCondor's that is sought in the wrong ad is UNDEFINED."""

    def replacement(variable: Variable) -> Expr:
        if variable.owner != ABSENT:
            return variable
        return (
            UNDEFINED_LITERAL if variable.name.lower() in (*JOB, *map(str.lower, _OF_SLOTS)) else symbol(variable.name)
        )

    return reduced(substituted(bind(tree, my, target), replacement), {})


class SymbolicMachine:
    """A policy on one machine, or on a machine whose hardware is symbols."""

    def __init__(self, policy: Policy, machine: Mapping[str, Any] | None) -> None:
        self.policy, self.machine = policy, machine

    @cached_property
    def config(self) -> Config:
        return self.policy.resolved(host_facts(self.machine) if self.machine else {name: name for name in HOST_FACTS})

    @cached_property
    def pool(self) -> Pool:
        """VM knobs have no bearing on slots, and are the ones that are typed in the installer's words."""
        row = {"name": "machine", **(self.machine or _ANY_MACHINE), "count": 1}
        return build_pool(self.policy.updated(VM_MEMORY=None, VM_MAX_NUMBER=None), pd.DataFrame([row]))

    @cached_property
    def slot_kinds(self) -> list[tuple[int, Startd, dict[str, Expr]]]:
        """Each kind of slot with its number, its knobs and its ad when empty. The one with most memory is last."""
        slots = self.pool.slots.query("cpus > 0")
        if slots.empty:
            raise InputError("the policy leaves this machine no slot", "Mend the slot layout")
        kinds = []
        for (memory_mib, cpus, number), rows in slots.groupby(["memory_mib", "cpus", "startd"]).groups.items():
            startd, ad = self.pool.startds[number], symbolic_ad(_OF_SLOTS)
            if self.machine:
                fixed = self.pool.slot_attributes.loc[rows[:1]].to_dict("records")[0]
                ad = {name.lower(): as_tree(cell) for name, cell in fixed.items() if pd.notna(cell)}
                ad |= {"memory": as_tree(memory_mib), "cpus": as_tree(cpus), "disk": ad["totalslotdisk"]}
            elif self.policy.config.raw(MODIFY_MEMORY) and "$" in (self.policy.config.raw(MODIFY_MEMORY) or ""):
                startd = replace(startd, modify=(*startd.modify[:-1], self.tree(MODIFY_MEMORY) or UNDEFINED_LITERAL))
            kinds.append((len(rows) if self.machine else 1, startd, ad | dict(startd.advertised)))
        return kinds if self.machine else kinds[-1:]

    def tree(self, knob: str) -> Expr | None:
        try:
            return self.config.tree(knob)
        except InputError as error:
            if self.machine:
                raise
            raise InputError(
                error.cause, f"{error.next_step}. If it needs the hardware, use .on(machine)", error.place
            ) from None

    def number(self, knob: str) -> Expr:
        """A knob that is worked out once, from no ad. The installer's words are taken as they are meant."""
        hardware = symbolic_ad(tuple(_OF_INSTALLER))
        if self.machine:
            hardware = {
                "ram": Literal(int(self.machine["ram_mib"])),
                "number_of_processors": Literal(int(self.machine["cpus"])),
            }
        return over_symbols(apply("int", self.tree(knob) or Literal(0)), hardware, {})

    def edited(self, request: Expr, startd: Startd, slot: Mapping[str, Expr]) -> Expr:
        """The request after MODIFY_REQUEST_EXPR_REQUESTMEMORY, which sees the edited cores."""
        job = JOB | {"requestmemory": request}
        if (cpus := over_symbols(startd.modify[0], job, slot)) != over_symbols(
            parse("quantize(RequestCpus, {1})"), job, slot
        ):
            job["requestcpus"] = edited_request(cpus, REQUEST_CPUS, startd.release)
        return edited_request(over_symbols(startd.modify[-1], job, slot), request, startd.release)

    def taken(self, asked: Expr, startd: Startd, slot: Mapping[str, Expr]) -> Expr:
        """What a partitionable slot gives up for a request that the startd has settled on."""
        job = JOB | {"requestmemory": asked}
        return apply("int", over_symbols(consumed(startd, job, slot)[-1], {}, {}) if startd.consumption else asked)

    def slot(self, request: Expr) -> Expr:
        """The smallest slot that the empty machine has for a request. Hardware that is symbols is large enough."""
        size: Expr = UNDEFINED_LITERAL
        for _, startd, slot in reversed(self.slot_kinds):
            own = slot["memory"]
            if startd.partitionable:
                edited = self.edited(request, startd, slot)
                fallback = UNDEFINED_LITERAL if startd.must_modify else request
                asked = if_then_else(apply("<=", edited, own), edited, fallback) if self.machine else edited
                own = self.taken(asked, startd, slot)
            size = if_then_else(apply("<=", request, slot["memory"]), own, size) if self.machine else own
        return size

    def transformed(self) -> Expr:
        """RequestMemory in the queue, of a job that has none of the site's own attributes."""
        config, own = self.policy.config, symbolic_ad(("RequestCpus", "RequestDisk", "ImageSize"))
        job: dict[str, Expr] = own | {"requestmemory": Attribute(_SUBMITTED), "jobuniverse": Literal(5)}
        job[_SUBMITTED.lower()] = Variable(SYMBOL, _SUBMITTED)

        def settled(tree: Expr, ad: Mapping[str, Expr]) -> Expr:
            bound = bind(tree, ad, {})
            bound = reduced(bound, {each: UNDEFINED_LITERAL.value for each in variables(bound) if each.owner == ABSENT})
            return substituted(bound, lambda each: Attribute(_SUBMITTED) if each.name == _SUBMITTED else each)

        for transform in read_transforms(config)[0]:
            if (applies := settled(holds(transform.requirements), job)) == FALSE:
                continue
            after = dict(job)
            if failure := apply_transform(config, transform, after, settled).failure:
                raise InputError(
                    f"{failure}, on a request that is a symbol", "Use explain for one job", transform.place
                )
            for name in {*job, *after}:
                old, new = (each.get(name, UNDEFINED_LITERAL) for each in (job, after))
                job[name] = new if old == new or name.startswith(MACRO_PREFIX) else if_then_else(applies, new, old)
        request = settled(job["requestmemory"], job)
        return over_symbols(request, {_SUBMITTED.lower(): REQUEST}, {})
