"""The knobs that give a machine the slots which its ads showed, for a machine whose config is not known."""

from collections import Counter
from typing import Any

import pandas as pd

from slotwise.inputs.slot_lists import SlotShape, slots_in
from slotwise.policy.config import Config
from slotwise.rules.layout import names_with

_AGAINST_ROUNDING_DOWN = 0.001


def knobs_from_ads(row: dict[str, Any], detected_mib: int, today: Config, proposed: Config) -> dict[str, str]:
    """Less those that the proposal sets, so that it acts on top of them, as it would in the machine's config.d.

    No config of this pool's reaches the slots of a borrowed machine.
    """
    if pd.isna(row.get("recorded_memory_mib")):
        return {}
    total_mib = int(row["recorded_memory_mib"])
    knobs = {"MEMORY": str(max(total_mib, detected_mib)), "RESERVED_MEMORY": str(max(detected_mib - total_mib, 0))}
    if not pd.isna(row.get("recorded_slots")):
        knobs |= {name: "0" for name in names_with("NUM_SLOTS_TYPE_", today) if "." not in name}
        knobs |= _slot_types(slots_in(row["recorded_slots"]), int(row["cpus"]), total_mib)
    if row.get("is_borrowed"):
        others = {name: "0" for name in names_with("NUM_SLOTS_TYPE_", proposed) if "." not in name}
        return others | knobs | {"NUM_CPUS": str(row["cpus"])}
    return {name: text for name, text in knobs.items() if not _is_changed(name, today, proposed)}


def _is_changed(knob: str, today: Config, proposed: Config) -> bool:
    is_updated = knob in proposed.table("STARTD").settings and proposed.place(knob).line is None
    return is_updated or proposed.text(knob) != today.text(knob)


def _slot_types(slots: Counter[SlotShape], total_cpus: int, total_mib: int) -> dict[str, str]:
    """The ads do not tell a size from a share. Memory is taken as a share, which fits whatever MEMORY becomes."""
    (first, count), *others = slots.items()
    is_even = not others and (first.cpus, first.memory_mib) == (total_cpus // count, total_mib // count)
    if is_even and not first.slot_type:
        is_default = count == (1 if first.partitionable else total_cpus)
        return {"NUM_SLOTS": "" if is_default else str(count), "SLOT_TYPE_0_PARTITIONABLE": str(first.partitionable)}
    numbers = [slot.slot_type or 0 for slot in slots]
    if 0 in numbers or numbers != sorted(set(numbers)):
        numbers = list(range(1, len(slots) + 1))
    knobs, has_gpus = {"MAX_SLOT_TYPES": str(max(*numbers, 10))}, any(slot.gpus for slot in slots)
    for number, (slot, count) in zip(numbers, slots.items(), strict=True):
        cpus = "100%" if slot.cpus == total_cpus else slot.cpus
        memory = "100%" if slot.memory_mib == total_mib else f"{slot.memory_mib + _AGAINST_ROUNDING_DOWN}/{total_mib}"
        knobs[f"SLOT_TYPE_{number}"] = f"cpus={cpus},mem={memory}" + (f",gpus={slot.gpus}" if has_gpus else "")
        knobs[f"NUM_SLOTS_TYPE_{number}"] = str(count)
        knobs[f"SLOT_TYPE_{number}_PARTITIONABLE"] = str(slot.partitionable)
    return knobs
