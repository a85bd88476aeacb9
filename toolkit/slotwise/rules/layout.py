"""How a startd divides a machine into slots when it starts."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from slotwise.errors import InputError
from slotwise.policy.config import Config
from slotwise.policy.macro_functions import number_in
from slotwise.rules.slot_types import Amounts, requested

ENDLESS_DISK_KIB = 2**50
MAX_SLOTS_PER_MACHINE = 10_000
MAX_RESOURCES = 50
MAX_AMOUNT = 2**31 - 1
"""Of cores, devices or MiB: a startd counts them in 32 bits."""

_STANDARD = ("cpus", "memory", "disk", "swap")
_MARGIN = 1e-6  # It lets three thirds make a whole.


class Hardware(NamedTuple):
    cpus: int
    ram_mib: int
    gpus: int = 0
    disk_kib: int = ENDLESS_DISK_KIB


class Slot(NamedTuple):
    slot_type: int
    partitionable: bool
    cpus: int
    memory_mib: int
    disk_kib: int
    gpus: int
    backfill: bool = False
    """Backfill slots share out the same hardware a second time."""


@dataclass(frozen=True)
class Layout:
    total_cpus: int
    total_memory_mib: int
    reserved_mib: int
    knows_disk: bool
    slots: tuple[Slot, ...]
    """A slot that HTCondor advertises as broken has no cores and no memory."""
    problems: tuple[str, ...]


def lay_out(config: Config, hardware: Hardware) -> Layout:
    """The slots that a machine advertises. Raises InputError where the startd would exit or hang."""
    reserved_mib = config.integer("RESERVED_MEMORY")
    memory_mib = config.integer("MEMORY") or hardware.ram_mib
    if not 0 < memory_mib - reserved_mib <= MAX_AMOUNT:
        cause = f"leaves nothing usable of {memory_mib:,} MiB, so HTCondor would not start"
        raise config.fault("RESERVED_MEMORY", cause, "Reserve less")
    cpus = config.integer("NUM_CPUS") or hardware.cpus
    if not 0 <= cpus <= MAX_AMOUNT:
        raise config.fault("NUM_CPUS", "is out of range, so HTCondor would not start", "Give a number of cores")
    totals = {"cpus": cpus, "memory": memory_mib - reserved_mib, "disk": _disk_kib(config, hardware)}
    # No inventory tells the swap, so only its shares can run out.
    totals |= {"swap": ENDLESS_DISK_KIB, **_custom_resources(config, hardware)}
    division = _Division(config, totals)
    knows_disk = totals["disk"] < ENDLESS_DISK_KIB
    return Layout(cpus, totals["memory"], reserved_mib, knows_disk, division.slots(), tuple(division.problems))


def names_with(part: str, config: Config) -> list[str]:
    """Of those that are set for the startd. A dump has a thousand, and each kind of machine asks."""
    return [name for name in (*config.table("STARTD").settings, *config.facts) if part in name]


def _disk_kib(config: Config, hardware: Hardware) -> int:
    if (stated_kib := config.integer("DISK", -1)) >= 0:
        return min(stated_kib, ENDLESS_DISK_KIB)
    if hardware.disk_kib == ENDLESS_DISK_KIB:
        return ENDLESS_DISK_KIB
    return min(max(hardware.disk_kib - 1024 * config.integer("RESERVED_DISK"), 0), ENDLESS_DISK_KIB)


def _custom_resources(config: Config, hardware: Hardware) -> dict[str, int]:
    """The inventory stands for what GPU discovery finds. What another program counts is taken not to run out."""
    totals = {"gpus": hardware.gpus}
    named = (
        re.fullmatch(r"(?:STARTD\.)?MACHINE_RESOURCE_(?:INVENTORY_)?(\w+)", name)
        for name in names_with("RESOURCE", config)
    )
    names = {found[1].lower() for found in named if found} - {"names", *_STANDARD}
    if len(names) > MAX_RESOURCES:
        raise InputError(f"the policy has more than {MAX_RESOURCES} custom resources", "Define fewer")
    for name in sorted(names):
        if text := config.text(f"MACHINE_RESOURCE_{name}", "STARTD"):
            count = number_in(text)
            totals[name] = len(text.replace(",", " ").split()) if count is None else min(max(int(count), 0), MAX_AMOUNT)
        elif config.text(f"MACHINE_RESOURCE_INVENTORY_{name}", "STARTD"):
            totals.setdefault(name, MAX_AMOUNT)
    return totals


@dataclass
class _Planned:
    slot_type: int
    backfill: bool
    amounts: Amounts
    is_broken: bool = False


class _Division:
    """Slots take their stated amounts in order of type. Then those with `auto` share what is left."""

    def __init__(self, config: Config, totals: dict[str, int]) -> None:
        self.problems: list[str] = []
        self._config, self._totals, self._has_failed = config, totals, False
        self._left: dict[bool, dict[str, float]] = {False: dict(totals), True: dict(totals)}
        self._planned: list[_Planned] = []
        mode = config.choice("SLOT_CONFIG_FAILURE_MODE").upper()
        self._failure_mode = mode if config.release.survives_bad_slots else "ABORT"

    def slots(self) -> tuple[Slot, ...]:
        counts = self._counts()
        for slot_type, count in counts.items():
            self._plan(slot_type, count)
        for backfill, left in self._left.items():
            self._fill_in_auto([slot for slot in self._planned if slot.backfill == backfill], left)
        partitionable = {slot_type: self._is_partitionable(slot_type) for slot_type in counts}
        if self._has_failed and self._failure_mode == "CLEAR":
            return ()
        return tuple(_slot(slot, partitionable[slot.slot_type]) for slot in self._planned)

    def _knob(self, name: str) -> str:
        """Slots were once called virtual machines."""
        older = name.replace("SLOT", "VIRTUAL_MACHINE")
        return older if not self._config.text(name) and self._config.text(older) else name

    def _count_knob(self, slot_type: int) -> str:
        return self._knob(f"NUM_SLOTS_TYPE_{slot_type}" if slot_type else "NUM_SLOTS")

    def _counts(self) -> dict[int, int]:
        """How many slots of each type. Type 0 is the one that NUM_SLOTS counts."""
        config, counts = self._config, {}
        pattern = re.compile(r"(?:STARTD\.)?NUM_(?:SLOTS|VIRTUAL_MACHINES)_TYPE_([1-9]\d{0,8})")
        named = map(pattern.fullmatch, names_with("_TYPE_", config))
        for slot_type in sorted({int(found[1]) for found in named if found}):
            count = config.integer(self._count_knob(slot_type))
            if count and slot_type > config.integer(self._knob("MAX_SLOT_TYPES"), 10):
                self.problems.append(f"slot type {slot_type} is ignored, as it is above MAX_SLOT_TYPES")
            elif count:
                counts[slot_type] = count
        if not counts:
            counts[0] = config.integer(self._count_knob(0), 1 if self._is_partitionable(0) else self._totals["cpus"])
        if sum(map(abs, counts.values())) > MAX_SLOTS_PER_MACHINE:
            cause = f"the policy asks for more than {MAX_SLOTS_PER_MACHINE:,} slots a machine"
            raise InputError(
                cause, "Ask for fewer", config.place(self._count_knob(max(counts, key=counts.__getitem__)))
            )
        return counts

    def _is_partitionable(self, slot_type: int) -> bool:
        return self._config.boolean(f"SLOT_TYPE_{slot_type}_PARTITIONABLE")

    def _fail(self, problem: str, knob: str) -> None:
        if self._failure_mode == "ABORT":
            raise InputError(f"{problem}, so the startd would exit", "Mend the slot types", self._config.place(knob))
        self._has_failed = True
        self.problems += [] if problem in self.problems else [problem]

    def _plan(self, slot_type: int, count: int) -> None:
        config, knob = self._config, self._knob(f"SLOT_TYPE_{slot_type}")
        backfill = config.boolean(f"SLOT_TYPE_{slot_type}_BACKFILL")
        text = (config.text(knob) or "") if slot_type else ""
        try:
            wanted = requested(text, self._totals, config.release, self._failure_mode == "ABORT")
        except ValueError as error:
            self._fail(f"{knob} makes no slots: {error}", knob)
            return
        left = self._left[backfill]
        stated = {name: amount for name, amount in wanted.items() if amount is not None}
        for made in range(count):
            after = {name: _remainder(name, left[name], amount) for name, amount in stated.items()}
            lacking = [name for name, amount in after.items() if amount < -_MARGIN]
            if not (lacking and made):
                # A type's first slot is cut down to what there is, keeps that, and is advertised as broken.
                left.update({name: max(amount, 0) for name, amount in after.items()})
                self._planned.append(_Planned(slot_type, backfill, dict(wanted), bool(lacking)))
            if lacking:
                problem = f"only {made} of {count} slots of type {slot_type} fit, for want of {lacking[0]}"
                self._fail(problem, knob if text else self._count_knob(slot_type))
                return

    def _fill_in_auto(self, slots: list[_Planned], left: dict[str, float]) -> None:
        for name, amount in left.items():
            automatic = [slot for slot in slots if slot.amounts[name] is None]
            for index, slot in enumerate(automatic):
                # Devices are whole, so the first slots take the odd ones.
                share = amount / len(automatic) if name in _STANDARD else math.ceil((amount - index) / len(automatic))
                slot.amounts[name] = share
                if name in _STANDARD and share < 1 and not slot.is_broken:
                    slot.is_broken, knob = True, self._count_knob(slot.slot_type)
                    self._fail(f"too little is left of {name} for the slots whose share of it is `auto`", knob)
                    if name == "cpus" and self._failure_mode != "CLEAR":
                        raise self._config.fault(
                            knob, "leaves a slot no core, so the startd would hang", "Ask for fewer"
                        )


def _remainder(resource: str, left: float, taken: float) -> float:
    if resource != "cpus":
        return left - taken
    # What is left of the cores is a whole number: 8 less 2.67 is 5. A `minimal` slot's sliver is not counted.
    return left if taken < 0.5 else int(left - taken)


def _slot(planned: _Planned, partitionable: bool) -> Slot:
    cpus, memory, disk, gpus = (
        0 if planned.is_broken else planned.amounts[name] or 0 for name in ("cpus", "memory", "disk", "gpus")
    )
    # A startd rounds 2.97 cores up to 3, and 2.67 down to 2.
    return Slot(planned.slot_type, partitionable, int(cpus + 0.1), int(memory), int(disk), int(gpus), planned.backfill)
