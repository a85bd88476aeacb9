"""How a startd divides a machine into slots when it starts."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from slotwise.classad.values import leading_real
from slotwise.errors import InputError, excerpt
from slotwise.policy.config import Config

ENDLESS_DISK_KIB = 2**50
MAX_SLOTS_PER_MACHINE = 10_000
MAX_MEMORY_MIB = 2**31 - 1

_NAMES = {"cpus": ["cpus"], "memory": ["ram", "memory"], "swap": ["swap", "virtualmemory"], "disk": ["disk"]}
_LEAST = {"cpus": 1, "memory": 1, "disk": 0, "gpus": 0}
_UNITS_ABOVE = {"memory": "gtp", "disk": "mgtp"}

_Amounts = dict[str, float | None]
"""By resource. None is `auto`: an equal part of what the other slots leave."""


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


@dataclass(frozen=True)
class Layout:
    total_cpus: int
    total_memory_mib: int
    reserved_mib: int
    slots: tuple[Slot, ...]
    """A slot that HTCondor advertises as broken has no cores and no memory."""
    problems: tuple[str, ...]


def lay_out(config: Config, hardware: Hardware) -> Layout:
    """The slots that a machine advertises. Raises InputError where the startd would exit."""
    reserved_mib = config.integer("RESERVED_MEMORY")
    memory_mib = config.integer("MEMORY") or hardware.ram_mib
    if not 0 < memory_mib <= MAX_MEMORY_MIB:
        raise config.fault("MEMORY", "is out of range, so HTCondor would not start", "Give a positive number of MiB")
    if memory_mib <= reserved_mib:
        cause = f"leaves nothing of {memory_mib:,} MiB, so HTCondor would not start"
        raise config.fault("RESERVED_MEMORY", cause, "Reserve less")
    cpus = config.integer("NUM_CPUS") or hardware.cpus
    if cpus < 0:
        raise config.fault("NUM_CPUS", "is negative, so HTCondor would not start", "Give a number of cores")
    totals = {"cpus": cpus, "memory": memory_mib - reserved_mib, "disk": hardware.disk_kib, "gpus": hardware.gpus}
    slots, problems = _divided(config, totals)
    failure_mode = (config.text("SLOT_CONFIG_FAILURE_MODE") or "").upper()
    if problems and failure_mode == "ABORT":
        raise config.fault("SLOT_CONFIG_FAILURE_MODE", f"stops the startd, as {problems[0]}", "Make the slots fit")
    if problems and failure_mode == "CLEAR":
        slots = []
    return Layout(cpus, totals["memory"], reserved_mib, tuple(slots), tuple(problems))


def _counts(config: Config, cpus: int) -> dict[int, int]:
    """How many slots of each type. Type 0 is the one that NUM_SLOTS counts."""
    named = (re.fullmatch(r"(?:STARTD\.)?NUM_SLOTS_TYPE_([1-9]\d{0,3})", name) for name in config.settings)
    types = sorted({int(found[1]) for found in named if found})
    counts = {slot_type: count for slot_type in types if (count := config.integer(f"NUM_SLOTS_TYPE_{slot_type}"))}
    counts = counts or {0: config.integer("NUM_SLOTS", 1 if config.boolean("SLOT_TYPE_0_PARTITIONABLE") else cpus)}
    if sum(map(abs, counts.values())) > MAX_SLOTS_PER_MACHINE:
        raise InputError(f"the policy asks for more than {MAX_SLOTS_PER_MACHINE:,} slots a machine", "Ask for fewer")
    return counts


def _divided(config: Config, totals: dict[str, int]) -> tuple[list[Slot], list[str]]:
    left: dict[str, float] = dict(totals)
    planned: list[tuple[int, _Amounts]] = []
    problems = []
    for slot_type, count in _counts(config, totals["cpus"]).items():
        if config.boolean(f"SLOT_TYPE_{slot_type}_BACKFILL"):
            continue
        try:
            wanted = _wanted(config, f"SLOT_TYPE_{slot_type}", totals)
        except ValueError as error:
            problems.append(f"SLOT_TYPE_{slot_type} makes no slots, because HTCondor cannot use {error}")
            continue
        for made in range(count):
            # The margin lets three thirds make a whole.
            lacking = [name for name, amount in wanted.items() if amount and amount > left[name] + 1e-6]
            if lacking:
                problems.append(f"only {made} of {count} slots of type {slot_type} fit, for want of {lacking[0]}")
                planned += [] if made else [(slot_type, dict.fromkeys(totals, 0))]
                break
            left = {name: amount - (wanted[name] or 0) for name, amount in left.items()}
            planned.append((slot_type, dict(wanted)))
    _fill_in_auto([amounts for _, amounts in planned], left)
    slots = [_slot(config, slot_type, amounts) for slot_type, amounts in planned]
    if not problems and not all(slot.cpus for slot in slots):
        problems.append("too little is left for the slots whose share is `auto`")
    return slots, problems


def _fill_in_auto(slots: list[_Amounts], left: dict[str, float]) -> None:
    for name, amount in left.items():
        automatic = [slot for slot in slots if slot[name] is None]
        for index, slot in enumerate(automatic):
            # GPUs are whole, so the first slots take the odd ones.
            slot[name] = math.ceil((amount - index) / len(automatic)) if name == "gpus" else amount / len(automatic)


def _slot(config: Config, slot_type: int, amounts: _Amounts) -> Slot:
    cpus, memory, disk, gpus = (amounts[name] or 0 for name in ("cpus", "memory", "disk", "gpus"))
    partitionable = config.boolean(f"SLOT_TYPE_{slot_type}_PARTITIONABLE")
    if cpus < 1 or memory < 1:
        return Slot(slot_type, partitionable, 0, 0, 0, 0)
    # A startd rounds 2.97 cores up to 3, and 2.67 down to 2.
    return Slot(slot_type, partitionable, int(cpus + 0.1), int(memory), int(disk), int(gpus))


def _wanted(config: Config, knob: str, totals: dict[str, int]) -> _Amounts:
    """What one slot of a type asks for. SLOT_TYPE has a small grammar of its own, and no arithmetic."""
    text = config.text(knob) or ""
    separator = "\n" if "\n" in text else "," if "," in text else None
    shares, default_share = {}, "auto"
    for item in filter(None, map(str.strip, text.lower().split(separator))):
        name, equals, share = (part.strip() for part in item.partition("="))
        share = share.partition(":")[0].strip() if equals else item
        is_relative = "%" in share or "/" in share or share in ("auto", "automatic")
        resource = next((key for key, names in _NAMES.items() if any(full.startswith(name) for full in names)), name)
        is_known = resource in totals or resource == "swap" or config.text(f"MACHINE_RESOURCE_{resource}")
        if not share or not (is_relative or (equals and (is_known or not leading_real(share)))):
            raise ValueError(excerpt(item))
        if equals:
            shares[resource] = share
        else:
            default_share = share
    return {name: _amount(config, name, shares.get(name, default_share), total) for name, total in totals.items()}


def _amount(config: Config, resource: str, share: str, total: int) -> float | None:
    if share in ("auto", "automatic"):
        return None if resource != "cpus" or config.release.auto_shares_out_cores else 1
    amount = leading_real(share) or 0
    if "%" in share or "/" in share:
        denominator = 100 if "%" in share else leading_real(share.partition("/")[2]) or 0
        if denominator <= 0:
            raise ValueError(excerpt(share))
        amount = amount / denominator * total
    elif resource == "disk" and total == ENDLESS_DISK_KIB:
        return None
    if not math.isfinite(amount):
        raise ValueError(excerpt(share))
    if resource != "cpus" or not config.release.auto_shares_out_cores:
        amount = int(amount)
    unit = re.fullmatch(r"[\d.]+\s*([a-z]).*", share)
    if unit and config.release.slot_types_take_units:
        amount *= 1024 ** (_UNITS_ABOVE.get(resource, "").find(unit[1]) + 1)
    return max(amount, _LEAST[resource])
