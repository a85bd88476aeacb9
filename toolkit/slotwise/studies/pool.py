"""A policy applied to an inventory: every machine, every slot, and the knobs that govern each."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from slotwise.errors import InputError, counted, excerpt
from slotwise.inputs.tables import MACHINE_COLUMNS, attributes_of, checked_machines
from slotwise.policy.config import CPU_FACTS, Config
from slotwise.policy.policy import Policy, host_facts
from slotwise.rules.layout import ENDLESS_DISK_KIB, Hardware, Layout, Slot, lay_out
from slotwise.rules.startd import Startd, read_startd

MAX_SLOTS = 2_000_000


@dataclass(frozen=True)
class Pool:
    classes: pd.DataFrame
    """The inventory, checked. A row is a machine or a class of them."""
    machines: pd.DataFrame
    """A row for each: machine, class_row, ram_mib, total_cpus, total_memory_mib, reserved_mib."""
    slots: pd.DataFrame
    """A row for each: machine_row, slot, startd (an index into `startds`), and the fields of `Slot`."""
    startds: tuple[Startd, ...]
    notes: tuple[str, ...]

    def slots_of(self, class_name: str) -> pd.DataFrame:
        """The slots of the first machine of a class."""
        is_member = self.classes["name"].to_numpy()[self.machines["class_row"]] == class_name
        return self.slots[self.slots["machine_row"] == is_member.argmax()]

    @cached_property
    def slot_attributes(self) -> pd.DataFrame:
        """For each slot, the attributes that stay fixed."""
        slots, machine_rows = self.slots, self.slots["machine_row"].to_numpy()
        hosts = self.machines.take(machine_rows).reset_index(drop=True)
        classes = self.classes.take(hosts["class_row"]).reset_index(drop=True)
        totals = slots[["disk_kib", "gpus"]].groupby(machine_rows).transform("sum")
        names = hosts["machine"].tolist()
        from_policy = {
            "Name": [f"slot{number}@{name}" for number, name in zip(slots["slot"].tolist(), names, strict=True)],
            "SlotID": slots["slot"],
            "SlotTypeID": slots["slot_type"],
            "TotalSlots": np.bincount(machine_rows)[machine_rows],
            "TotalCpus": hosts["total_cpus"].astype(np.float64),
            "TotalMemory": hosts["total_memory_mib"],
            "TotalDisk": totals["disk_kib"],
            "TotalGPUs": totals["gpus"],
            "TotalSlotCpus": slots["cpus"],
            "TotalSlotMemory": slots["memory_mib"],
            "TotalSlotDisk": slots["disk_kib"],
            "TotalSlotGPUs": slots["gpus"],
            "DetectedMemory": hosts["ram_mib"],
        }
        unless_given = {"Machine": [name.rpartition("@")[2] for name in names], "DetectedCpus": classes["cpus"]}
        return attributes_of(classes, MACHINE_COLUMNS, unless_given, from_policy)


def build_pool(policy: Policy, machines: pd.DataFrame, baseline: Policy | None = None) -> Pool:
    for given in (policy, policy if baseline is None else baseline):
        if not isinstance(given, Policy):
            raise InputError(f"{excerpt(given)} is not a Policy", "Make one with Policy.read or Policy.parse")
    classes = checked_machines(machines)
    hosts = _hosts(classes)
    plans: dict[Any, tuple[Layout, list[int]]] = {}
    startds: dict[Startd, int] = {}
    plan_of_host = []
    rows = classes.to_dict("records")
    kinds = [(_hardware(row), row.get("cpus_are_advertised"), row.get("DetectedCpus")) for row in rows]
    for name, class_row in zip(hosts["machine"], hosts["class_row"], strict=True):
        key = kinds[class_row], policy.reads_host_name and name
        if key not in plans:
            plans[key] = _plan(policy, baseline or policy, rows[class_row] | {"name": name}, startds)
        plan_of_host.append(plans[key])
    if sum(len(layout.slots) for layout, _ in plan_of_host) > MAX_SLOTS:
        raise InputError(f"the pool has more than {MAX_SLOTS:,} slots", "Study a part of it")

    for field in ("total_cpus", "total_memory_mib", "reserved_mib"):
        hosts[field] = [getattr(layout, field) for layout, _ in plan_of_host]
    slots = pd.DataFrame(
        [
            (machine_row, number, startd, *slot)
            for machine_row, (layout, slot_startds) in enumerate(plan_of_host)
            for number, (slot, startd) in enumerate(zip(layout.slots, slot_startds, strict=True), 1)
        ],
        columns=["machine_row", "slot", "startd", *Slot._fields],
        dtype=np.int64,
    )
    troubled = defaultdict(list)
    for name, (layout, _) in zip(hosts["machine"], plan_of_host, strict=True):
        for problem in layout.problems or ([] if layout.slots else ["there are no slots"]):
            troubled[problem].append(name)
    notes = [
        f"On {counted(len(names), 'machine')}, such as {names[0]}, {problem}." for problem, names in troubled.items()
    ]
    notes += dict.fromkeys(note for startd in startds for note in startd.ignored)
    if (
        baseline is None
        and any(row.get("cpus_are_advertised") for row in rows)
        and policy.differs_in("NUM_CPUS", Policy(policy.release))
    ):
        notes.append(
            "NUM_CPUS is not applied to cores that were read from slot ads, which have been through it already. "
            "If it is new, give today's policy as the baseline."
        )
    return Pool(classes, hosts, slots, tuple(startds), tuple(notes))


def _hosts(classes: pd.DataFrame) -> pd.DataFrame:
    names = [
        name if count == 1 else f"{name}-{number:0{len(str(count))}}"
        for name, count in zip(classes["name"], classes["count"], strict=True)
        for number in range(1, count + 1)
    ]
    class_rows = np.repeat(np.arange(len(classes)), classes["count"])
    hosts = pd.DataFrame(
        {"machine": names, "class_row": class_rows, "ram_mib": classes["ram_mib"].to_numpy()[class_rows]}
    )
    if (repeated := hosts["machine"].duplicated()).any():
        cause = f"{excerpt(names[repeated.argmax()])} names both a machine and a member of a class"
        raise InputError(cause, "Rename one of them")
    return hosts


def _hardware(row: dict[str, Any]) -> Hardware:
    gpus, disk_kib = (0 if pd.isna(row.get(name)) else int(row[name]) for name in ("gpus", "disk_kib"))
    return Hardware(int(row["cpus"]), int(row["ram_mib"]), gpus, disk_kib or ENDLESS_DISK_KIB)


def _plan(
    policy: Policy, baseline: Policy, row: dict[str, Any], startds: dict[Startd, int]
) -> tuple[Layout, list[int]]:
    try:
        config = config_for(policy, baseline, row)
        layout = lay_out(config, _hardware(row))
        types = dict.fromkeys((slot.slot_type, slot.partitionable) for slot in layout.slots)
        numbers = {key: startds.setdefault(read_startd(config, *key), len(startds)) for key in types}
    except InputError as error:
        raise error.within(f"on {row['name']}") from None
    return layout, [numbers[slot.slot_type, slot.partitionable] for slot in layout.slots]


def config_for(policy: Policy, baseline: Policy, row: dict[str, Any]) -> Config:
    """The policy on one machine. Cores read from slot ads have been through the baseline's NUM_CPUS already."""
    facts = host_facts(row)
    if not row.get("cpus_are_advertised"):
        return policy.resolved(facts)
    if not pd.isna(row.get("DetectedCpus")):
        detected = facts | dict.fromkeys(CPU_FACTS, str(row["DetectedCpus"]))
        today = baseline.resolved(detected)
        if (
            today.text("NUM_CPUS") != baseline.resolved(facts).text("NUM_CPUS")
            and today.integer("NUM_CPUS") == row["cpus"]
        ):
            facts = detected
    is_unchanged = policy.resolved(facts).text("NUM_CPUS") == baseline.resolved(facts).text("NUM_CPUS")
    return policy.resolved(facts | {"NUM_CPUS": str(row["cpus"])} if is_unchanged else facts)
