"""condor_status output to machines: the hardware behind the slots, before any policy."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from slotwise.errors import InputError, counted
from slotwise.inputs.ad_files import FileAd, table_of
from slotwise.inputs.remarks import Remarks
from slotwise.inputs.tables import EXPRESSION_SUFFIX, Origin

# A moment's state, a slot's share, or the job that ran then. A replay must not take these as the machine's for good.
_NOT_OF_THE_MACHINE = re.compile(
    r"(total|recent|monitor|daemon|update|last|entered|expected|child|num(dyn|pids)|current|remote|slot|clock|condorload|claim"
    r"|activation|hibernat|wake|iswake|vm_(mem|avail)|resident|assigned|available|starter|startd|auth|my|target"
    r"|broken|preempting|newdslot|nextfetch|accepted|accounting|concurrency|client|public|private|global|nice|address|executable).*"
    r"|job(id|starts?|universe|\w*preemptions|busy\w+|duration\w+)|.*(idle|usage|loadavg|timeremaining|timetolive|busy)"
    r"|name|machine|count|cpus|memory|disk|gpus|virtualmemory|imagesize|state|activity|start|rank|requirements|owner"
    r"|partitionableslot|dynamicslot|dslotid|pslotrollupinformation|detectedmemory|hasvm|draining|hardwareaddress"
)


def machines_from(ads: Iterable[FileAd], file: str, remarks: Remarks) -> tuple[pd.DataFrame, Origin]:
    slots_of: dict[str, list[FileAd]] = {}
    for ad in ads:
        slots_of.setdefault(_startd_name(ad), []).append(ad)
    rows, lines, from_total, adjusted = [], [], 0, 0
    for name, slots in slots_of.items():
        ad = min(slots, key=lambda slot: slot.value("DynamicSlot") is True)
        cpus, total_mib = ad.positive("TotalCpus"), ad.positive("TotalMemory")
        detected_mib = None if _is_pilot(ad, name) else ad.positive("DetectedMemory")
        if not cpus or not (detected_mib or total_mib):
            cause = f"this slot has no {'TotalMemory' if cpus else 'TotalCpus'}"
            raise InputError(cause, "Save `condor_status -long` with all attributes", ad.place)
        from_total += not detected_mib
        adjusted += bool(detected_mib and total_mib and detected_mib != total_mib)
        hardware = {
            "name": name,
            "cpus": cpus,
            "ram_mib": detected_mib or total_mib,
            "gpus": ad.number("TotalGPUs"),
            "disk_kib": int(ad.positive("TotalDisk") or 0) or None,
            "cpus_are_advertised": True,
        }
        rows.append(hardware | _attributes(ad))
        lines.append(ad.place.line or 0)
    if from_total:
        remarks.notes.append(
            f"For {counted(from_total, 'machine')}, pilots or without DetectedMemory, RAM is taken from TotalMemory, "
            "which a policy may already have changed."
        )
    if adjusted:
        remarks.notes.append(
            f"In the slot ads, {counted(adjusted, 'machine')} advertised more or less than the detected RAM. "
            "Slotwise starts from the RAM and applies the policy that you give it."
        )
    return table_of(rows), Origin(file, lines)


def _startd_name(ad: FileAd) -> str:
    """A host can run several startds, as pilots do: slot1@pilot7@host."""
    if "clusterid" in ad and "totalcpus" not in ad:
        raise InputError("this is a job, not a slot", "Give the output of `condor_status -long` as machines", ad.place)
    name = ad.string("Name", "Machine")
    if not name:
        raise InputError("this ad has no Name or Machine", "Save `condor_status -long` with all attributes", ad.place)
    return re.sub(r"^[^@]*@", "", name)


def _is_pilot(ad: FileAd, name: str) -> bool:
    # Half of the detected cores is a whole machine with hyperthreads left out.
    has_few_cores = 2 * (ad.number("TotalCpus") or 0) < (ad.number("DetectedCpus") or 0)
    return "@" in name or has_few_cores or any(key.startswith(("glidein_", "is_glidein")) for key in ad)


def _attributes(ad: FileAd) -> dict[str, Any]:
    cells = (ad.cell(key) for key in ad if not _NOT_OF_THE_MACHINE.fullmatch(key))
    return {name: cell for name, cell in cells if not name.endswith(EXPRESSION_SUFFIX)}  # Those are policy.
