"""A row of the inventory with other cores or RAM. What its slot ads showed grows with it, since it may decide slots."""

from collections import Counter
from typing import Any

import pandas as pd

from slotwise.inputs.slot_lists import SlotShape, slot_list, slots_in

_GROW_WITH_RAM = ("ram_mib", "shared_ram_mib", "recorded_memory_mib")
_GROW_WITH_CORES = ("cpus", "DetectedCpus")


def resized(machines: pd.DataFrame, cpus: pd.Series, ram_mib: pd.Series) -> pd.DataFrame:
    """Takes a checked table, and each row's new figures."""
    table = machines.copy()
    for names, sizes in ((_GROW_WITH_CORES, cpus), (_GROW_WITH_RAM, ram_mib)):
        factors = sizes / machines[names[0]]
        for name in machines.columns.intersection(names):
            table[name] = (machines[name] * factors).round().astype(machines[name].dtype)
    if {"recorded_slots", "recorded_memory_mib"} <= set(table):
        has_grown = (table["cpus"] != machines["cpus"]) | (table["ram_mib"] != machines["ram_mib"])
        for row in table.index[has_grown & table["recorded_slots"].notna() & table["recorded_memory_mib"].notna()]:
            table.loc[row, "recorded_slots"] = slot_list(_slots_of(machines.loc[row], table.loc[row]).elements())
    return table


def _slots_of(old: Any, new: Any) -> Counter[SlotShape]:
    """Partitionable slots share the cores that come or go. Static slots of one shape become more or fewer."""
    slots, total_mib = slots_in(old["recorded_slots"]), int(new["recorded_memory_mib"])
    gained_cpus, hosts = int(new["cpus"] - old["cpus"]), sum(slots[slot] for slot in slots if slot.partitionable)
    if gained_cpus and not hosts and len(slots) == 1:
        (slot,) = slots
        count = max(int(new["cpus"]) // max(slot.cpus, 1), 1)
        return Counter({slot._replace(memory_mib=total_mib // count): count})
    grown: Counter[SlotShape] = Counter()
    for slot, count in slots.items():
        cpus = max(slot.cpus + gained_cpus // hosts, 1) if slot.partitionable else slot.cpus
        memory_mib = slot.memory_mib * total_mib // max(int(old["recorded_memory_mib"]), 1)
        grown[slot._replace(cpus=cpus, memory_mib=memory_mib)] += count
    return grown
