"""A job and a slot whose attributes are symbols, and a policy's trees over them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from slotwise.classad.ad import as_tree
from slotwise.classad.binding import ABSENT, bind
from slotwise.classad.simplify import reduced
from slotwise.classad.tree import (
    UNDEFINED_LITERAL,
    Expr,
    Literal,
    Variable,
    apply,
    substituted,
)
from slotwise.errors import InputError
from slotwise.model.empty_pool import SIZE_COLUMNS
from slotwise.model.full_machine import pool_of_one
from slotwise.model.pool import Pool
from slotwise.policy.config import Config
from slotwise.policy.policy import CLASS_FACT, Policy, class_name_of, host_facts
from slotwise.policy.table import HOST_FACTS
from slotwise.rules.ads import SlotForm, slot_ad
from slotwise.rules.startd import MODIFY_MEMORY

SYMBOL = "symbol"
REQUEST, REQUEST_CPUS = Variable(SYMBOL, "RequestMemory"), Variable(SYMBOL, "RequestCpus")
FURTHER = Variable(SYMBOL, "ExtraMemory")
"""By how much a second request exceeds the first."""
RAM, CORES = Variable(SYMBOL, "DETECTED_MEMORY"), Variable(SYMBOL, "DETECTED_CPUS")
SET_LATER = ("MemoryUsage", "ResidentSetSize", "ResidentSetSize_RAW", "JobVMMemory", "NumHolds", "MemoryProvisioned")
"""A new job lacks these."""
_OF_JOBS = ("RequestMemory", "RequestCpus", "RequestDisk", "ImageSize", "NumJobStarts", *SET_LATER)
_OF_SLOTS = (
    *("Memory", "Cpus", "Disk", "GPUs", "TotalSlotMemory", "TotalSlotCpus"),
    *("TotalMemory", "TotalCpus", "DetectedMemory", "DetectedCpus"),
)
_OF_INSTALLER = {"RAM": RAM, "NUMBER_OF_PROCESSORS": CORES}
SPELLINGS = {name.lower(): name for name in (*_OF_JOBS, *_OF_SLOTS, *HOST_FACTS, *_OF_INSTALLER, FURTHER.name)}
_ANY_MACHINE = {"cpus": 64, "ram_mib": 262_144}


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


class SlotKind(NamedTuple):
    number: int
    form: SlotForm
    sizes: Mapping[Variable, Expr]
    """When it is empty."""

    @property
    def ad(self) -> dict[str, Expr]:
        return slot_ad(self.form) | {resource.name.lower(): size for resource, size in self.sizes.items()}


class SymbolicMachine:
    """A policy on one machine, or on a machine whose hardware is symbols."""

    def __init__(
        self,
        policy: Policy,
        machine: Mapping[str, Any] | None,
        class_name: str = "machine",
        baseline: Policy | None = None,
    ) -> None:
        """`class_name` is for a machine that has no name, and `baseline` for one that was read from slot ads."""
        self.policy, self.machine, self._baseline = policy, machine, baseline
        self._row = {"name": class_name, **(machine or _ANY_MACHINE), "count": 1}

    @cached_property
    def config(self) -> Config:
        symbols = {name: name for name in HOST_FACTS} | {CLASS_FACT: class_name_of(self._row)}
        return self.policy.resolved(host_facts(self._row) if self.machine else symbols)

    @cached_property
    def pool(self) -> Pool:
        return pool_of_one(self.policy, self._row, self._baseline)

    @cached_property
    def slot_kinds(self) -> list[SlotKind]:
        """The one with most memory is last."""
        slots = self.pool.slots.query("cpus > 0")
        if slots.empty:
            raise InputError("the policy leaves this machine no slot", "Mend the slot layout")
        kinds = []
        for (*_, number), rows in slots.groupby(["memory_mib", "cpus", "gpus", "disk_kib", "startd"]).groups.items():
            startd, ad = self.pool.startds[number], symbolic_ad(_OF_SLOTS)
            sizes: dict[Variable, Expr] = {resource: symbol(resource.name) for resource in SIZE_COLUMNS}
            if self.machine:
                fixed = self.pool.slot_attributes.loc[rows[:1]].to_dict("records")[0]
                ad = {name.lower(): as_tree(cell) for name, cell in fixed.items() if pd.notna(cell)}
                sizes = {resource: as_tree(slots[column][rows[0]]) for resource, column in SIZE_COLUMNS.items()}
            elif "$" in (self.policy.config.raw(MODIFY_MEMORY) or ""):
                startd = replace(startd, modify=(*startd.modify[:-1], self.tree(MODIFY_MEMORY) or UNDEFINED_LITERAL))
            kinds.append(SlotKind(len(rows) if self.machine else 1, SlotForm(startd, tuple(ad.items())), sizes))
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
