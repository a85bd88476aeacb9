"""The Standard Workload Format of the Parallel Workloads Archive: 18 numbers a job, with -1 for what is missing."""

import math
import re
from array import array
from collections.abc import Iterable

import numpy as np
import pandas as pd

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
}
_OUTCOMES = {0: "failed", 1: "finished", 5: "removed"}
_PARTS_OF_A_JOB = (2, 3, 4)


def is_swf(head: str) -> bool:
    first = re.search(r"^[ \t]*[^;\s].*", head, re.MULTILINE)
    if first is None:
        return head.startswith(";")
    fields = first[0].split()
    return (len(fields) == _FIELD_COUNT or head.startswith("; ")) and re.fullmatch(
        r"\d[-\d.\s]*", first[0].strip()
    ) is not None


def jobs_from_swf(blocks: Iterable[str], file: str, remarks: Remarks) -> tuple[pd.DataFrame, Origin]:
    log, lines = _numbers(blocks, file)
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
    return jobs[usable], Origin(file, np.array(lines)[usable].tolist())


def _numbers(blocks: Iterable[str], file: str) -> tuple[pd.DataFrame, "array[int]"]:
    numbers, lines = array("d"), array("q")
    for number, line in numbered_lines(blocks):
        fields = line.partition(";")[0].split()
        if not fields:
            continue
        try:
            row = [float(fields[position]) for position in _FIELDS.values()]
        except (ValueError, IndexError):
            row = [math.nan]
        is_sound = sum(map(abs, row)) < 2**53 and row[0].is_integer() and row[-1].is_integer()
        if len(fields) != _FIELD_COUNT or not is_sound:
            cause = f"{excerpt(line)} is not the {_FIELD_COUNT} numbers of an SWF job"
            raise InputError(cause, "Mend the line, or put a semicolon before it", Place(file, number))
        numbers.extend(row)
        lines.append(number)
    return pd.DataFrame(np.reshape(numbers, (-1, len(_FIELDS))), columns=list(_FIELDS)).replace(-1, np.nan), lines
