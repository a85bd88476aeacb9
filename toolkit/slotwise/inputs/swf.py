"""The Standard Workload Format of the Parallel Workloads Archive: 18 numbers a job, with -1 for what is missing."""

import math
import re
from array import array
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from slotwise.errors import InputError, Place, excerpt
from slotwise.inputs.notes import Remarks
from slotwise.inputs.pasted import numbered_lines
from slotwise.inputs.tables import Origin

_FIELD_COUNT = 18
_FIELDS = {
    "job": 0,
    "submit_s": 1,
    "wait_s": 2,
    "runtime_s": 3,
    "cpus": 4,
    "used_kib_per_cpu": 6,
    "requested_cpus": 7,
    "requested_kib_per_cpu": 9,
    "status": 10,
    "user": 11,
    "group": 12,
}
_OUTCOMES = {0: "failed", 1: "finished", 5: "removed"}
_PARTS_OF_A_JOB = (2, 3, 4)
_HEADER = re.compile(r"(?im)^\W{0,3};\s*(?:(?:SWF)?Version|Computer|Installation|Max(?:Jobs|Records|Procs|Nodes))\s*:")
_START_TIME = re.compile(r"\W{0,3};\s*UnixStartTime\s*:\s*(\d{1,12})")
_ROW = re.compile(r"\s*\d+[ \t]+-?\d[-\d.,eE+ \t]*(?:$|;)")


def is_swf(head: str) -> bool:
    if _HEADER.search(head[:5000]):
        return True
    first = re.search(r"^[ \t]*[^;\s].*", head, re.MULTILINE)
    return bool(first and _ROW.match(first[0]) and (len(first[0].split()) == _FIELD_COUNT or head.startswith("; ")))


class SwfLogs:
    """Times count from the start of the first log, so that a log in several parts stays in order."""

    def __init__(self) -> None:
        self._starts_s: list[int] = []

    def read(self, blocks: Iterable[str], file: str, remarks: Remarks) -> tuple[pd.DataFrame, Origin]:
        log, lines, start_s = _numbers(blocks, file)
        if start_s is not None:
            self._starts_s.append(start_s)
            log["submit_s"] += start_s - self._starts_s[0]
        jobs, usable = _jobs(log, remarks)
        return jobs[usable], Origin(file, np.array(lines)[usable].tolist())


def _jobs(log: pd.DataFrame, remarks: Remarks) -> tuple[pd.DataFrame, NDArray[np.bool_]]:
    cpus = log["cpus"].where(log["cpus"] > 0, log["requested_cpus"])
    names = log["job"].fillna(-1).astype("Int64").astype(str)
    reasons = {
        "the line is one part of a job that has its own line": log["status"].isin(_PARTS_OF_A_JOB),
        "it never ran": log["runtime_s"].isna() | ((log["status"] == 5) & (log["runtime_s"] == 0)),
        "its submit time was not recorded": log["submit_s"].isna(),
        "its processors were not recorded": cpus.isna() | (cpus == 0),
    }
    usable = remarks.leave_out_where(names, reasons)
    jobs = pd.DataFrame(
        {
            "job": names,
            "user": log["user"].astype("Int64").astype(str),
            "submit_s": log["submit_s"],
            "runtime_s": log["runtime_s"],
            "cpus": cpus,
            "request_memory_mib": np.ceil(log["requested_kib_per_cpu"].replace(0, np.nan) * cpus / 1024),
            "peak_memory_mib": np.ceil(log["used_kib_per_cpu"] * cpus / 1024),
            "recorded_start_s": log["submit_s"] + log["wait_s"],
            "recorded_outcome": log["status"].map(_OUTCOMES),
        }
    )
    remarks.notes.append("SWF records a job's mean memory use, which stands in for its peak here.")
    if log["group"].notna().any():
        jobs["group"] = log["group"].astype("Int64").astype(str)
    return jobs, usable


def _numbers(blocks: Iterable[str], file: str) -> tuple[pd.DataFrame, "array[int]", int | None]:
    """The jobs' fields, their lines, and UnixStartTime."""
    numbers, lines, start_s = array("d"), array("q"), None
    for number, line in numbered_lines(blocks):
        if not lines and (found := _START_TIME.match(line)):
            start_s = int(found[1])
        fields = line.partition(";")[0].replace(",", ".").strip(' \t"\x1a').split()
        # A title, or a note that was wrapped, stands in the header with no semicolon.
        if not fields or not (lines or fields[0].isdecimal()):
            continue
        try:
            row = [float(fields[position]) for position in _FIELDS.values()]
        except (ValueError, IndexError):
            row = [math.nan]
        is_sound = sum(map(abs, row)) < 2**53 and all(each.is_integer() for each in (row[0], *row[-2:]))
        # Some logs add fields of their own, but never as many as two lines that ran together.
        if not _FIELD_COUNT <= len(fields) < 2 * _FIELD_COUNT - 1 or not is_sound:
            cause = f"{excerpt(line)} is not the {_FIELD_COUNT} numbers of an SWF job"
            raise InputError(cause, "Mend the line, or put a semicolon before it", Place(file, number))
        numbers.extend(row)
        lines.append(number)
    log = pd.DataFrame(np.reshape(numbers, (-1, len(_FIELDS))), columns=list(_FIELDS))
    return log.replace(-1, np.nan), lines, start_s
