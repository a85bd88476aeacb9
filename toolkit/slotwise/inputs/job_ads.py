"""condor_history output to jobs."""

import math
import re
from collections.abc import Iterable
from functools import cache
from typing import Any

import pandas as pd

from slotwise.classad.tree import UNDEFINED_LITERAL, Literal
from slotwise.classad.unparser import unparse
from slotwise.errors import InputError, counted
from slotwise.inputs.ad_files import FileAd, table_of
from slotwise.inputs.remarks import Remarks
from slotwise.inputs.tables import JOB_COLUMNS, Origin
from slotwise.rules.ads import VM_UNIVERSE

_REMOVED, _COMPLETED, _HELD = 3, 4, 5
_OUTCOMES = {_REMOVED: "removed", _COMPLETED: "finished", _HELD: "held"}
_UNIVERSES_WITHOUT_SLOTS = (7, 9, 12)  # scheduler, grid, local

# What has a column of its own, what the run wrote, and what is private. A job must meet the policy as it was submitted.
_NOT_AS_SUBMITTED = re.compile(
    r"(activation|block(read|write)|bytes(sent|recvd)|committed|cumulative|recent|exit(by|code|status|signal)"
    r"|remote(host|sys|user|wall|slot)|last(hold|job|match|public|rej|release|remote|suspension|vacate)|enteredcurrent"
    r"|num(ckpts|holds|job|restarts|shadow|system|vacates)|total(submit|suspensions)|transfer(?!inputsize)|firstjob"
    r"|job(current|last|start|finished|runcount|submit|lease)|machineattr|statslifetime|startd|(hold|vacate)reason"
    r"|(release|remove)reason|residentset|proportionalset|imagesize|initialwait|transform(body|onevict)|retryrequest"
    r"|autocluster|x509userproxy(?!vo|first)|authtoken(id|subject)|assigned|condor|periodic|onexit|termination|executedir"
    r"|stream(out|err)|publicclaim|claimid|submit_|dagman|dagparent).*"
    r"|.*provisioned|(cpus|disk|memory|gpus\w*)usage(_raw)?|(q|completion|shadowb)da(te|y)|servertime|toe"
    r"|request(cpus|memory|disk|gpus)|requirements|rank|owner|jobvmmemory|jobstatus|mytype|targettype|globaljobid"
    r"|args|arguments|env|environment|cmd|iwd|in|out|err|userlog|(current|min|max|origmax)hosts|origcmd|origiwd"
    r"|leavejobinqueue|jobnotification|notifyuser"
)


def jobs_from(ads: Iterable[FileAd], file: str, remarks: Remarks) -> tuple[pd.DataFrame, Origin]:
    rows, lines, seen, rounded_peaks = [], [], set(), 0
    for ad in ads:
        submit_s = ad.number("QDate")
        if submit_s is None:
            cause = "this is a slot, not a job" if "totalcpus" in ad else "this ad has no QDate"
            raise InputError(cause, "Give the output of `condor_history -long`, with all attributes", ad.place)
        job = _name(ad)
        identity = ad.string("GlobalJobId") or (job, submit_s)
        if reason := "it is in the file twice" if identity in seen else _why_unusable(ad):
            remarks.leave_out(job, reason)
            continue
        seen.add(identity)
        row = {"job": job, "submit_s": submit_s} | _run(ad) | _requests(ad)
        rounded_peaks += row["peak_memory_mib"] is not None and not ad.positive("ResidentSetSize_RAW")
        rows.append(row | dict(ad.cell(key) for key in ad if _is_as_submitted(key)))
        lines.append(ad.place.line or 0)
    if rounded_peaks:
        remarks.notes.append(
            f"Without ResidentSetSize_RAW, the peaks of {counted(rounded_peaks, 'job')} are as the schedd rounded "
            "them: up, by as much as half."
        )
    return table_of(rows), Origin(file, lines)


def _name(ad: FileAd) -> str:
    cluster = ad.number("ClusterId")
    return f"line {ad.place.line}" if cluster is None else f"{cluster:.0f}.{ad.number('ProcId') or 0:.0f}"


@cache
def _is_as_submitted(key: str) -> bool:
    return key not in JOB_COLUMNS and not _NOT_AS_SUBMITTED.fullmatch(key)


def _why_unusable(ad: FileAd) -> str | None:
    if ad.number("JobUniverse") in _UNIVERSES_WITHOUT_SLOTS:
        return "its universe does not use the pool's slots"
    if not ad.positive("JobStartDate", "JobCurrentStartDate", "NumJobStarts", "RemoteWallClockTime"):
        return "it never ran"
    if ad.number("JobStatus") not in (_REMOVED, _COMPLETED, _HELD, None):
        return "it has not ended, so its run time is not known"
    return "its run time was not recorded" if _runtime_s(ad) is None else None


def _runtime_s(ad: FileAd) -> float | None:
    """The run that counted, without earlier attempts that were cut short."""
    if seconds := ad.positive("CommittedTime", "LastRemoteWallClockTime"):
        return seconds
    start_s, end_s = ad.positive("JobCurrentStartDate"), ad.positive("CompletionDate")
    return end_s - start_s if start_s and end_s and end_s >= start_s else ad.number("RemoteWallClockTime")


def _run(ad: FileAd) -> dict[str, Any]:
    peak_kib = ad.positive("ResidentSetSize_RAW", "ResidentSetSize")
    code, subcode = (ad.number(name, f"Last{name}") for name in ("HoldReasonCode", "HoldReasonSubCode"))
    status = ad.number("JobStatus")
    killed = status in (_REMOVED, _HELD) and (code == 34 or (code, subcode) == (21, 102))
    return {
        "user": ad.string("Owner", "User"),
        "runtime_s": _runtime_s(ad),
        "peak_memory_mib": math.ceil(peak_kib / 1024) if peak_kib else ad.positive("MemoryUsage"),
        "peak_is_lower_bound": killed,
        "recorded_start_s": ad.positive("JobStartDate", "JobCurrentStartDate"),
        "recorded_slot_mib": ad.positive("MemoryProvisioned"),
        "recorded_outcome": "killed" if killed else _OUTCOMES.get(int(status or _COMPLETED)),
    }


def _requests(ad: FileAd) -> dict[str, Any]:
    request = ad.get("requestmemory", UNDEFINED_LITERAL)
    request_mib = ad.number("RequestMemory") if isinstance(request, Literal) else None
    rank = ad.get("rank", UNDEFINED_LITERAL)
    return {
        "cpus": math.ceil(ad.positive("RequestCpus", "CpusProvisioned") or 1),
        "request_memory_mib": request_mib,
        # An expression is kept as one: read after the run, it would give another value than it did before.
        "request_memory_expr": unparse(request) if request_mib is None and request != UNDEFINED_LITERAL else None,
        "request_gpus": ad.number("RequestGPUs"),
        "request_disk_kib": ad.positive("RequestDisk"),
        "vm_memory_mib": ad.positive("JobVMMemory") if ad.number("JobUniverse") == VM_UNIVERSE else None,
        "requirements_expr": unparse(ad["requirements"]) if "requirements" in ad else None,
        "rank_expr": None if isinstance(rank, Literal) else unparse(rank),
        "retry_request_memory": _retries_left(ad, request_mib or 0),
    }


def _retries_left(ad: FileAd, request_mib: float) -> str | None:
    """condor_submit stores retry_request_memory as a transform. The ad shows the last request, so earlier steps go."""
    step = re.search(r"SET RequestMemory ([^\x1e]+)", ad.string("TransformBody_RequestMemory") or "")
    if step is None:
        return None
    steps = int(step[1]) if step[1].isdecimal() else ad.value("RetryRequestMemory")
    if steps is None:
        return step[1]
    sizes = steps if isinstance(steps, list) else [steps]
    return ", ".join(str(size) for size in sizes if isinstance(size, int) and size > request_mib) or None
