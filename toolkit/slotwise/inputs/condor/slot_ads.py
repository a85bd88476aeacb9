"""Slot ads to machines: the hardware behind the slots, before any policy."""

import re

import numpy as np
import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.figures import counted
from slotwise.inputs.condor.ad_columns import AdOrigin, attribute_columns
from slotwise.inputs.condor.ads import Ads, Array, matches
from slotwise.inputs.notes import Remarks
from slotwise.inputs.tables import EXPRESSION_SUFFIX, MACHINE_COLUMNS

NEEDED = (
    *("Name", "Machine", "MyType", "Start", "SlotType", "DynamicSlot", "DetectedCpus", "DetectedMemory"),
    *("TotalCpus", "TotalMemory", "TotalGPUs", "TotalDisk", "TotalSlotCpus", "TotalSlotMemory", "Cpus", "Memory"),
)
_NEEDED_KEYS = {name.lower() for name in NEEDED}
_RUN_LONG = "Run `condor_status -long`, with all attributes and no constraint"
_SLOT_TYPES = ("Machine", "Slot", "StartD")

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
    detected_mib = np.where(_is_pilot(ads, firsts, cpus), np.nan, ads.positive("DetectedMemory")[rows])
    ram_mib = np.where(np.isnan(detected_mib), total_mib, detected_mib)
    for name, figures in {"TotalCpus": cpus, "TotalMemory": ram_mib}.items():
        if (is_lacking := np.isnan(figures)).any():
            startd = excerpt(firsts["startd"].iloc[is_lacking.argmax()])
            cause = f"{startd} has no {name}, and not all of its slots are here to add up"
            raise InputError(cause, _RUN_LONG, ads.place(rows[is_lacking.argmax()]))
    if count := int(np.isnan(detected_mib).sum()):
        remarks.warn(
            f"For {counted(count, 'machine')}, pilots or without DetectedMemory, RAM is taken from TotalMemory, "
            "which a policy may already have changed."
        )
    if count := int((np.abs(detected_mib - total_mib) > 0).sum()):
        remarks.notes.append(
            f"In the slot ads, {counted(count, 'machine')} advertised more or less than the detected RAM. "
            "Slotwise starts from the RAM and applies the policy that you give it."
        )
    if count := int(np.isnan(ads.positive("TotalCpus")[rows]).sum()):
        remarks.warn(f"Without TotalCpus, the slots of {counted(count, 'machine')} are added up. None may be missing.")
    hardware = {
        "name": firsts["startd"].to_numpy(),
        "cpus": np.floor(cpus),
        "ram_mib": ram_mib,
        "gpus": ads.number("TotalGPUs")[rows],
        "disk_kib": np.floor(ads.positive("TotalDisk")[rows]),
        "cpus_are_advertised": True,
        "recorded_memory_mib": total_mib,
    }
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


def _is_pilot(ads: Ads, firsts: pd.DataFrame, cpus: Array) -> Array:
    # Half of the detected cores is a whole machine with hyperthreads left out.
    is_pilot = (2 * cpus < ads.number("DetectedCpus")[firsts.index]) | firsts["startd"].str.contains("@").to_numpy()
    for key in ads.names:
        if key.startswith(("glidein_", "is_glidein")):
            is_pilot |= ~_is_unset(ads, key)[firsts.index]
    return is_pilot


def _is_unset(ads: Ads, key: str) -> Array:
    return np.append(matches(ads.values(key).texts, "(?i)undefined|false"), True)[ads.codes(key)]
