"""A policy applied to an inventory: every machine, every slot, and the knobs that govern each."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.errors import InputError, excerpt
from slotwise.figures import counted
from slotwise.garbage import seldom_collecting
from slotwise.inputs.slot_lists import SlotShape, slot_list, slots_in
from slotwise.inputs.tables import MACHINE_COLUMNS, attributes_of, checked_machines
from slotwise.model.ad_layout import knobs_from_ads
from slotwise.policy.config import Config
from slotwise.policy.policy import CLASS_FACT, Policy, class_name_of, host_facts, require_policies
from slotwise.policy.roles import missing_roles
from slotwise.policy.table import CPU_FACTS, NAME_FACTS
from slotwise.rules.layout import ENDLESS_DISK_KIB, Hardware, Layout, Slot, lay_out
from slotwise.rules.startd import Startd, read_startd

MAX_SLOTS = 2_000_000
_MOST_NAMED_CLASSES = 12
_ROUNDING_SHARE = 0.01
_RECORDED_LAYOUT = ("recorded_memory_mib", "recorded_slots", "is_borrowed")
LAID_OUT_BY = ("cpus", "ram_mib", "gpus", "shared_ram_mib", "cpus_are_advertised", "DetectedCpus", *_RECORDED_LAYOUT)
"""With its name, the columns that can decide a machine's slots."""

_Plan = tuple[Layout, list[int]]
"""A machine's slots, and the number of each one's Startd."""


@dataclass(frozen=True)
class Pool:
    classes: pd.DataFrame
    """The inventory, checked. A row is a machine or a class of them."""
    machines: pd.DataFrame
    """A row for each: machine, class_row, ram_mib, total_cpus, total_memory_mib, reserved_mib, knows_disk; whether
    the baseline `has_config` for it; and `unlike_ads`, which says how its slots differ from its ads, or is empty."""
    slots: pd.DataFrame
    """A row for each: machine_row, slot, startd (an index into `startds`), and the fields of `Slot`."""
    backfill_slots: pd.DataFrame
    """Likewise. They are advertised, but take no jobs in a replay."""
    startds: tuple[Startd, ...]
    problems: tuple[tuple[str, str], ...]
    """Each way in which slots do not come out as they are defined, with a machine on which that happens."""
    notes: tuple[str, ...]

    def slots_of(self, class_name: str) -> pd.DataFrame:
        """The slots of the first machine of a class."""
        is_member = self.classes["name"].to_numpy()[self.machines["class_row"]] == class_name
        return self.slots[self.slots["machine_row"] == is_member.argmax()]

    def shapes_by_machine(self) -> dict[str, list[tuple[int, ...]]]:
        """By name, each slot's kind, cores and memory."""
        shapes, names = defaultdict(list), self.machines["machine"].tolist()
        for machine_row, *shape in self.slots[["machine_row", "partitionable", "cpus", "memory_mib"]].to_numpy():
            shapes[names[machine_row]].append(tuple(shape))
        return dict(shapes)

    @cached_property
    def has_left(self) -> Array:
        """By machine, whether only the history knows it. No config will reach it any more."""
        flags = self.classes.get("has_left", pd.Series(False, self.classes.index))
        return flags.to_numpy()[self.machines["class_row"]]

    @cached_property
    def config_names(self) -> Any:
        """By machine, the name under which its row gets its config."""
        named = self.classes.filter(["name", "config_of"]).to_dict("records")
        return np.array(list(map(class_name_of, named)), object)[self.machines["class_row"]]

    @cached_property
    def largest_classes(self) -> list[str]:
        """The names of the inventory's rows that have machines, those with most cores first."""
        cores = (self.classes["cpus"] * self.classes["count"]).set_axis(self.classes["name"])
        return list(cores[cores > 0].sort_values(ascending=False, kind="stable").index)

    @cached_property
    def class_labels(self) -> Any:
        """Each machine's class. Where the inventory lists machines one by one, they are classed by their hardware."""
        classes = self.classes
        labels = classes["name"]
        is_added = classes.get("config_of", pd.Series(None, classes.index)).notna()
        if (~is_added).sum() > _MOST_NAMED_CLASSES and (is_added | (classes["count"] <= 1)).all():
            gib = (classes["ram_mib"] / 1024).round().astype(np.int64)
            labels = classes["cpus"].astype(str) + " cores, " + gib.astype(str) + " GiB"
        return labels.to_numpy(object)[self.machines["class_row"]]

    @cached_property
    def advertised_mib(self) -> Array:
        """By machine."""
        return np.bincount(self.slots["machine_row"], self.slots["memory_mib"], len(self.machines))

    @cached_property
    def class_sizes(self) -> pd.DataFrame:
        """By label: the number of `machines`, and their mean `ram_mib` and `advertised_mib`."""
        codes, labels = pd.factorize(self.class_labels)
        counts = np.bincount(codes)
        amounts = {"ram_mib": self.machines["ram_mib"], "advertised_mib": self.advertised_mib}
        means = {name: np.bincount(codes, mib) / counts for name, mib in amounts.items()}
        return pd.DataFrame({"machines": counts, **means}, pd.Index(labels, name="class"))

    @cached_property
    def slot_attributes(self) -> pd.DataFrame:
        """For each slot, the attributes that stay fixed."""
        slots, machine_rows = self.slots, self.slots["machine_row"].to_numpy()
        hosts = self.machines.take(machine_rows).reset_index(drop=True)
        classes = self.classes.take(hosts["class_row"]).reset_index(drop=True)
        totals = {name: _sums_by(machine_rows, slots[name].to_numpy()) for name in ("disk_kib", "gpus")}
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
            "DetectedMemory": classes.get("shared_ram_mib", hosts["ram_mib"]).fillna(hosts["ram_mib"]).astype(np.int64),
        }
        unless_given = {"Machine": [name.rpartition("@")[2] for name in names], "DetectedCpus": classes["cpus"]}
        return attributes_of(classes, MACHINE_COLUMNS, unless_given, from_policy)


def _sums_by(rows: Array, amounts: Array) -> Array:
    """For each amount, the sum of all in its row."""
    sums = np.zeros(rows.max(initial=0) + 1, np.int64)
    np.add.at(sums, rows, amounts)
    return sums[rows]


@seldom_collecting()
def build_pool(policy: Policy, machines: pd.DataFrame, baseline: Policy | None = None) -> Pool:
    require_policies(policy, policy if baseline is None else baseline)
    classes = checked_machines(machines)
    hosts = _hosts(classes)
    plans: dict[Any, _Plan] = {}
    startds: dict[Startd, int] = {}
    plan_of_host, memberships, slot_count = [], [], 0
    rows = classes.filter([*MACHINE_COLUMNS, "DetectedCpus"]).to_dict("records")
    kinds = [(_hardware(row), row.get("cpus_are_advertised"), row.get("DetectedCpus")) for row in rows]
    recorded = [tuple(str(row.get(name)) for name in _RECORDED_LAYOUT) for row in rows]
    has_config, configured, unlike_ads = _config_test(baseline or policy), [], []
    differences: dict[Any, str] = {}
    for name, class_row in zip(hosts["machine"], hosts["class_row"], strict=True):
        names = {"name": name, CLASS_FACT: class_name_of(rows[class_row])}
        memberships.append(policy.classes_of(names.values()))
        today = baseline.classes_of(names.values()) if baseline else memberships[-1]
        configured.append(has_config(today) and not rows[class_row].get("is_borrowed"))
        key = kinds[class_row], memberships[-1], today, configured[-1] or recorded[class_row]
        plan = plans.get(key)
        if plan is None:
            plan, depends_on_name = _plan(policy, baseline or policy, rows[class_row] | names, configured[-1], startds)
            plans |= {} if depends_on_name else {key: plan}
        plan_of_host.append(plan)
        if (pair := (id(plan), recorded[class_row])) not in differences:
            differences[pair] = _unlike_ads(plan[0], rows[class_row])
        unlike_ads.append(differences[pair])
        slot_count += len(plan[0].slots)
        if slot_count > MAX_SLOTS:
            raise InputError(f"the pool has more than {MAX_SLOTS:,} slots", "Study a part of it")

    for field in ("total_cpus", "total_memory_mib", "reserved_mib", "knows_disk"):
        hosts[field] = [getattr(layout, field) for layout, _ in plan_of_host]
    hosts["has_config"], hosts["unlike_ads"] = configured, unlike_ads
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
            "NUM_CPUS is not applied again: the cores in the slot ads already include it. If that line is new, give "
            "today's policy as the baseline."
        )
    notes += _unmatched(policy, hosts["machine"], memberships)
    notes += _from_ads(hosts, classes)
    is_backfill = slots.pop("backfill") > 0
    problems = tuple((names[0], problem) for problem, names in troubled.items())
    usable = slots[~is_backfill].reset_index(drop=True) if is_backfill.any() else slots
    return Pool(classes, hosts, usable, slots[is_backfill], tuple(startds), problems, tuple(notes))


def _unmatched(policy: Policy, names: pd.Series, memberships: list[frozenset[str]]) -> list[str]:
    """What a slip in the name of a class would cause."""
    matched = frozenset().union(*memberships)
    notes = [
        f"No machine is of class {excerpt(name)}, so its config has no effect."
        for name in policy.machine_classes
        if name not in matched
    ]
    without = [
        name for name, classes in zip(names, memberships, strict=True) if classes.isdisjoint(policy.execute_classes)
    ]
    if policy.execute_classes and without:
        notes.append(f"No execute config was given for {counted(len(without), 'machine')}, such as {without[0]}.")
    return notes


def _config_test(baseline: Policy) -> Callable[[frozenset[str]], bool]:
    """Whether a machine of these classes has an execute config. One that names no role stands for all machines."""
    if baseline.execute_classes:
        return lambda classes: not classes.isdisjoint(baseline.execute_classes)
    is_given = "execute" not in missing_roles(baseline)
    return lambda _classes: is_given


def _unlike_ads(layout: Layout, row: dict[str, Any], margin: float = _ROUNDING_SHARE) -> str:
    recorded_mib, listed = row.get("recorded_memory_mib", np.nan), row.get("recorded_slots")
    if abs(layout.total_memory_mib - recorded_mib) > margin * recorded_mib:
        return f"advertises {recorded_mib:,.0f} MiB, and the config gives it {layout.total_memory_mib:,}"
    if pd.isna(listed):
        return ""
    usable = (slot for slot in layout.slots if slot.memory_mib and not slot.backfill)
    ours, theirs = (
        sorted(SlotShape(bool(slot.partitionable), slot.cpus, slot.memory_mib) for slot in slots)
        for slots in (usable, slots_in(str(listed)).elements())
    )
    if len(ours) == len(theirs) and all(
        our[:2] == their[:2] and abs(our.memory_mib - their.memory_mib) <= margin * their.memory_mib
        for our, their in zip(ours, theirs, strict=True)
    ):
        return ""
    return f"advertises the slots `{slot_list(theirs)}`, and the config gives it `{slot_list(ours) or 'none'}`"


def _from_ads(hosts: pd.DataFrame, classes: pd.DataFrame) -> list[str]:
    if "recorded_memory_mib" not in classes:
        return []
    taken = hosts[~hosts["has_config"] & classes["recorded_memory_mib"].notna().to_numpy()[hosts["class_row"]]]
    notes = []
    if len(taken):
        notes.append(
            f"On {counted(len(taken), 'machine')} with no config, such as {taken['machine'].iloc[0]}, memory and "
            "slots are taken from the slot ads."
        )
    if len(changed := taken[taken["unlike_ads"] != ""]):
        notes.append(
            f"Slotwise cannot tell for sure what this policy does to {counted(len(changed), 'machine')} with no "
            f"config, such as {changed['machine'].iloc[0]}. Slot ads do not show whether a size is fixed or a share. "
            "Nor do they tell MEMORY from RESERVED_MEMORY."
        )
    return notes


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
    # A startd detects all of a host's RAM, whoever else runs there.
    ram_mib = row["ram_mib"] if pd.isna(row.get("shared_ram_mib")) else row["shared_ram_mib"]
    return Hardware(int(row["cpus"]), int(ram_mib), gpus, disk_kib or ENDLESS_DISK_KIB)


def _plan(
    policy: Policy, baseline: Policy, row: dict[str, Any], has_config: bool, startds: dict[Startd, int]
) -> tuple[_Plan, bool]:
    """A machine's plan, and whether a like machine with another name could have another."""
    try:
        config, *consulted = _configs(policy, baseline, row, has_config)
        hardware = _hardware(row)
        if consulted and hardware.disk_kib != ENDLESS_DISK_KIB:
            # Slot ads give what the baseline's RESERVED_DISK has left.
            hardware = hardware._replace(disk_kib=hardware.disk_kib + 1024 * consulted[0].integer("RESERVED_DISK"))
        layout = lay_out(config, hardware)
        types = dict.fromkeys((slot.slot_type, slot.partitionable) for slot in layout.slots)
        numbers = {key: startds.setdefault(read_startd(config, *key), len(startds)) for key in types}
    except InputError as error:
        raise error.within(f"on {row['name']}") from None
    plan = layout, [numbers[slot.slot_type, slot.partitionable] for slot in layout.slots]
    return plan, any(each.has_read(NAME_FACTS) for each in (config, *consulted))


def fault_on(policy: Policy, baseline: Policy, row: dict[str, Any]) -> InputError | None:
    """What keeps the startd of one machine from starting."""
    try:
        _plan(policy, baseline, row, _has_config(baseline, row), {})
    except InputError as error:
        return error
    return None


def config_for(policy: Policy, baseline: Policy, row: dict[str, Any]) -> Config:
    """The policy on one machine. Cores read from slot ads have been through the baseline's NUM_CPUS already."""
    return _configs(policy, baseline, row, _has_config(baseline, row))[0]


def _has_config(baseline: Policy, row: dict[str, Any]) -> bool:
    names = [str(row["name"]), row.get(CLASS_FACT, class_name_of(row))] if "name" in row else []
    return _config_test(baseline)(baseline.classes_of(names)) and not row.get("is_borrowed")


def _configs(policy: Policy, baseline: Policy, row: dict[str, Any], has_config: bool) -> list[Config]:
    """The machine's config; for one from slot ads, followed by the baseline's and the others that decided it."""
    detected_mib = _hardware(row).ram_mib
    facts = host_facts(row | {"ram_mib": detected_mib})
    if not row.get("cpus_are_advertised"):
        return [policy.resolved(facts)]
    consulted = [today := baseline.resolved(facts)]
    if not pd.isna(row.get("DetectedCpus")):
        detected = facts | dict.fromkeys(CPU_FACTS, str(row["DetectedCpus"]))
        consulted.append(as_detected := baseline.resolved(detected))
        if as_detected.text("NUM_CPUS") != today.text("NUM_CPUS") and as_detected.integer("NUM_CPUS") == row["cpus"]:
            facts, today = detected, as_detected
    consulted.append(proposed := policy.resolved(facts))
    cores = {"NUM_CPUS": str(row["cpus"])}
    known = cores if proposed.text("NUM_CPUS") == today.text("NUM_CPUS") else {}
    if not has_config:
        consulted.append(baseline.resolved(facts | cores))
        if row.get("is_borrowed") or not _gives_its_ads(consulted[-1], row):
            known = known | knobs_from_ads(row, detected_mib, today, proposed)
    return [policy.resolved(facts | known) if known else proposed, *consulted]


def _gives_its_ads(config: Config, row: dict[str, Any]) -> bool:
    try:
        return not _unlike_ads(lay_out(config, _hardware(row)), row, margin=0)
    except InputError:
        return False
