"""Slot ads to machines: the hardware behind the slots, before any policy."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.figures import counted
from slotwise.inputs.condor.ad_columns import AdOrigin, attribute_columns
from slotwise.inputs.condor.ads import Ads, Array, matches
from slotwise.inputs.notes import Remarks
from slotwise.inputs.presence import PILOT_NAME
from slotwise.inputs.slot_lists import SlotShape, slot_list
from slotwise.inputs.tables import EXPRESSION_SUFFIX, MACHINE_COLUMNS

NEEDED = (
    *("Name", "Machine", "MyType", "Start", "SlotType", "DynamicSlot", "DetectedCpus", "DetectedMemory"),
    *("TotalCpus", "TotalMemory", "TotalGPUs", "TotalDisk", "TotalSlotCpus", "TotalSlotMemory", "Cpus", "Memory"),
    *("PartitionableSlot", "BackfillSlot", "SlotID", "SlotTypeID", "TotalSlots", "TotalSlotGPUs", "GPUs"),
    *("State", "DaemonStartTime", "GLIDEIN_ToDie", "GLIDEIN_Site", "IS_GLIDEIN", "IsAnnex"),
)
_NEEDED_KEYS = {name.lower() for name in NEEDED}
_RUN_LONG = "Run `condor_status -long`, with all attributes and no constraint"
_SLOT_TYPES = ("Machine", "Slot", "StartD")
_PILOT_ATTRIBUTE = re.compile(r"glidein_.*|is_?(glidein|pilot|annex)|tardisdroneuuid")
_CONTAINER_MARGIN = 1.25

# A moment's state, a slot's share, or the job that ran then. A replay must not take these as the machine's for good.
_NOT_OF_THE_MACHINE = re.compile(
    r"(total|recent|monitor|daemon|update|last|entered|expected|child|num(dyn|pids)|current|remote|slot|clock|condorload|claim"
    r"|activation|hibernat|wake|iswake|vm_(mem|avail)|resident|assigned|available|starter|startd|auth|my|target"
    r"|broken|preempting|newdslot|nextfetch|accepted|accounting|concurrency|client|public|private|global|nice|address|executable).*"
    r"|job(id|starts?|universe|\w*preemptions|busy\w+|duration\w+)|.*(idle|usage|loadavg|timeremaining|timetolive|busy|_expr)"
    r"|machine|memory|disk|virtualmemory|imagesize|state|activity|start|rank|requirements|owner|withinresourcelimits"
    r"|partitionableslot|dynamicslot|dslotid|pslotrollupinformation|detectedmemory|hasvm|draining|hardwareaddress"
)


def is_wanted(key: str) -> bool:
    return key in _NEEDED_KEYS or _is_attribute(key)


def _is_attribute(key: str) -> bool:
    return key.isidentifier() and key not in MACHINE_COLUMNS and not _NOT_OF_THE_MACHINE.fullmatch(key)


def machines_from(ads: Ads, file: str, remarks: Remarks) -> tuple[pd.DataFrame, AdOrigin]:
    slots = _slots(ads)
    # A machine's own attributes come from a slot that no job has shaped, if there is one.
    firsts = slots.sort_values(["is_thin", "is_dynamic"], kind="stable").drop_duplicates("startd").sort_values("startd")
    rows = firsts.index.to_numpy()
    cpus, total_mib = (_total(ads, slots, firsts, resource) for resource in ("Cpus", "Memory"))
    is_pilot, detected_mib = _is_pilot(ads, firsts), ads.positive("DetectedMemory")[rows]
    for name, figures in {"TotalCpus": cpus, "TotalMemory": np.fmin(total_mib, detected_mib)}.items():
        if (is_lacking := np.isnan(figures)).any():
            startd = excerpt(firsts["startd"].iloc[is_lacking.argmax()])
            cause = f"{startd} has no {name}, and not all of its slots are here to add up"
            raise InputError(cause, _RUN_LONG, ads.place(rows[is_lacking.argmax()]))
    ram_mib, is_shared = _ram_mib(ads, firsts, cpus, total_mib, is_pilot)
    if count := int((np.isnan(detected_mib) | is_pilot).sum()):
        remarks.warn(
            f"RAM is taken from TotalMemory for {counted(count, 'machine')}: pilots, or machines without "
            "DetectedMemory. A policy may already have changed that figure."
        )
    if count := int(is_shared.sum()):
        remarks.notes.append(
            f"In the slot ads, {counted(count, 'startd')} share a host with others. Its RAM is counted once, and "
            "divided among them by what each advertises."
        )
    if count := int(((np.abs(ram_mib - total_mib) > 0) & ~is_pilot).sum()):
        remarks.notes.append(
            f"In the slot ads, {counted(count, 'machine')} advertised more or less than the detected RAM. "
            "Slotwise takes the detected RAM, and applies your config to it."
        )
    if count := int(np.isnan(ads.positive("TotalCpus")[rows]).sum()):
        remarks.warn(
            f"Without TotalCpus, the slots of {counted(count, 'machine')} are added up. Check that the file has all "
            "of the slots."
        )
    started_s = ads.positive("DaemonStartTime")[rows]
    hardware = {
        "name": firsts["startd"].to_numpy(),
        "cpus": np.floor(cpus),
        "ram_mib": ram_mib,
        "gpus": ads.number("TotalGPUs")[rows],
        "disk_kib": np.floor(ads.positive("TotalDisk")[rows]),
        "cpus_are_advertised": True,
        "recorded_memory_mib": total_mib,
        "recorded_slots": _slot_lists(ads, slots).reindex(firsts["startd"]).to_numpy(),
        "shared_ram_mib": np.where(is_shared & ~is_pilot, detected_mib, np.nan),
        "startd_start_s": np.where(started_s < MACHINE_COLUMNS["startd_start_s"].most, started_s, np.nan),
    }
    busy = slots["startd"][slots["is_dynamic"] | ads.string("State")[slots.index].isin(["Claimed", "Preempting"])]
    flags = {"is_pilot": is_pilot, "recorded_busy": firsts["startd"].isin(busy).to_numpy()}
    hardware |= {name: cells for name, cells in flags.items() if cells.any()}
    attributes = attribute_columns(ads, list(filter(_is_attribute, ads.names)), rows, remarks)
    constants = {name: cells for name, cells in attributes.items() if not name.endswith(EXPRESSION_SUFFIX)}
    return pd.DataFrame(hardware | constants), AdOrigin(file, ads=ads, rows=rows)  # Expressions are policy.


def _slots(ads: Ads) -> pd.DataFrame:
    """Each slot once, with its startd. A host can run several startds, as pilots do: slot1@pilot7@host."""
    names, kinds = ads.string("Name", "Machine"), ads.string("MyType")
    is_slot = kinds.isna() | kinds.isin(_SLOT_TYPES)  # `condor_status -any` lists the other daemons too.
    if (is_nameless := names.isna() & is_slot).any():
        raise InputError("this ad has no Name or Machine", _RUN_LONG, ads.place(int(is_nameless.argmax())))
    is_dynamic = (ads.number("DynamicSlot") == 1) | (ads.string("SlotType") == "Dynamic")
    # The ad of a startd itself is named without a slot.
    startds = names.str.replace(r"^[^@]*@", "", regex=True).mask(kinds == "StartD", names)
    slots = pd.DataFrame({"startd": startds, "is_dynamic": is_dynamic | names.str.match(r"[A-Za-z]+\d+_\d+@")})
    slots = slots.assign(name=names, is_thin=ads.is_evaluated())[is_slot].sort_values("is_thin", kind="stable")
    return slots[~(slots["name"].duplicated() & ads.has("Name")[slots.index])]


def _total(ads: Ads, slots: pd.DataFrame, firsts: pd.DataFrame, resource: str) -> Array:
    """What the startd advertises in all. A partitionable slot's Cpus and Memory are only what it has left."""
    total = ads.positive(f"Total{resource}")[firsts.index]
    for name, counts in ((f"TotalSlot{resource}", ~slots["is_dynamic"]), (resource, True)):
        shares = pd.Series(ads.number(name))[slots.index].where(pd.Series(counts, slots.index), 0)
        sums = shares.groupby(slots["startd"]).sum(skipna=False)[firsts["startd"]].to_numpy()
        total = np.where(np.isnan(total) & (sums > 0) & ~firsts["is_dynamic"], sums, total)
    return total


def _ram_mib(ads: Ads, firsts: pd.DataFrame, cpus: Array, total_mib: Array, is_pilot: Array) -> tuple[Array, Array]:
    """Each startd's part of its host's RAM, and whether it has to share that. A pilot owns what it advertises."""
    detected_mib = ads.positive("DetectedMemory")[firsts.index]
    claimed_mib = np.where(np.isnan(total_mib), detected_mib, total_mib)
    hosts = ads.string("Machine")[firsts.index].fillna(firsts["startd"].str.replace(r".*@", "", regex=True))
    startds = pd.DataFrame({"mib": claimed_mib, "cpus": cpus, "pilots": is_pilot, "startds": 1})
    on_host = startds.groupby([hosts.str.lower().to_numpy(), detected_mib], dropna=False).transform("sum")
    are_pilots = (on_host["pilots"] == on_host["startds"]).to_numpy()
    # A pilot in a container detects all of the host's cores, but only the container's memory.
    is_confined = are_pilots & (detected_mib <= _CONTAINER_MARGIN * claimed_mib)
    is_confined &= on_host["cpus"].to_numpy() < ads.number("DetectedCpus")[firsts.index]
    part_mib = detected_mib * claimed_mib // np.where(is_confined, claimed_mib, on_host["mib"])
    ram_mib = np.where(are_pilots | np.isnan(detected_mib), np.fmin(claimed_mib, part_mib), part_mib)
    is_shared = (on_host["startds"].to_numpy() > 1) & ~is_confined & (ram_mib == part_mib)
    return np.maximum(ram_mib, 1), is_shared


def _slot_lists(ads: Ads, slots: pd.DataFrame) -> pd.Series:
    """By startd, its slots when empty. Only where the ads tell each one's kind and size, and none is missing."""
    kinds = ads.string("SlotType").str.lower().mask(ads.number("PartitionableSlot") == 1, "partitionable")
    kinds = kinds.where(kinds.isin(["static", "partitionable"]))
    is_partitionable = (kinds == "partitionable").to_numpy()
    sizes = {
        name: np.where(is_partitionable, ads.number(f"TotalSlot{name}"), ads.number(f"TotalSlot{name}", name))
        for name in ("Cpus", "Memory", "GPUs")
    }
    facts = {"partitionable": is_partitionable, **sizes, "kind": kinds, "is_backfill": ads.number("BackfillSlot") == 1}
    facts |= {name: ads.number(name) for name in ("SlotID", "SlotTypeID", "TotalSlots", "TotalCpus")}
    every = slots.join(pd.DataFrame(facts)).fillna({"GPUs": 0})
    every["SlotID"] = every["SlotID"].fillna(pd.to_numeric(every["name"].str.extract(r"^[A-Za-z]+(\d+)[_@]")[0]))
    whole = every[~every["is_dynamic"] & (ads.string("MyType")[every.index] != "StartD")].sort_values("SlotID")
    by_startd = whole.groupby("startd")
    count, has_parent = by_startd.size(), by_startd["partitionable"].any()
    is_told = whole[["kind", "Cpus", "Memory", "TotalCpus"]].notna().all(axis="columns").groupby(whole["startd"]).all()
    # TotalSlots counts dynamic slots too, which a query may have left out.
    lacks_slots = (by_startd["TotalSlots"].max() > count) & ~has_parent
    lacks_slots |= every.groupby("startd")["SlotID"].max()[count.index] > count
    usable = whole[
        whole["startd"].isin(count.index[is_told & ~lacks_slots]) & ~whole["is_backfill"] & (whole["Memory"] > 0)
    ]
    shapes: dict[str, list[SlotShape]] = defaultdict(list)
    columns = ["startd", "partitionable", "Cpus", "Memory", "GPUs", "SlotTypeID"]
    for startd, partitionable, cpus, memory_mib, gpus, number in usable[columns].itertuples(index=False):
        slot_type = int(number) if number >= 0 else None
        shapes[startd].append(SlotShape(partitionable, int(cpus + 0.1), int(memory_mib), int(gpus), slot_type))
    return pd.Series({startd: slot_list(each) for startd, each in shapes.items()}, dtype="str")


def _is_pilot(ads: Ads, firsts: pd.DataFrame) -> Array:
    is_pilot = firsts["startd"].str.match(PILOT_NAME).to_numpy(copy=True)
    for key in filter(_PILOT_ATTRIBUTE.fullmatch, ads.names):
        is_pilot |= ~_is_unset(ads, key)[firsts.index]
    return is_pilot


def _is_unset(ads: Ads, key: str) -> Array:
    return np.append(matches(ads.values(key).texts, "(?i)undefined|false"), True)[ads.codes(key)]
