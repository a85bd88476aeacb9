"""Nextflow's trace files: a row for each attempt at a task, in raw figures or as people read them."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from slotwise.errors import InputError
from slotwise.figures import counted
from slotwise.inputs.notes import Remarks
from slotwise.inputs.sheets.cells import SheetColumn, stripped, without_words_for_empty
from slotwise.inputs.sheets.columns import Renames, Sheet
from slotwise.inputs.sheets.grids import Grid
from slotwise.inputs.sheets.headers import EVERYDAY, Meaning, meanings_of
from slotwise.inputs.sheets.totals import without_summary_rows
from slotwise.inputs.tables import Origin, native_name

_TEXTS = ("task_id", "hash", "name", "process", "status", "hostname", "%cpu")
_DATES = ("submit", "start", "complete")
_READ_AS = {
    **dict.fromkeys(_TEXTS, ("job", None)),
    **dict.fromkeys(_DATES, ("end", None)),
    **dict.fromkeys(["duration", "realtime"], ("runtime_s", "ms")),
    **dict.fromkeys(["memory", "peak_rss", "rss"], ("peak_memory_mib", "b")),
    **dict.fromkeys(["cpus", "attempt", "exit"], ("cpus", None)),
    "disk": ("request_disk_kib", "b"),
}
"""For each field of a trace, a column that holds the like, and the unit of a bare number."""
_OUTCOMES = {"COMPLETED": "finished", "CACHED": "finished", "FAILED": "failed", "ABORTED": "removed"}
_OUT_OF_MEMORY_EXIT = 137


def is_trace(grid: Grid, renames: Renames) -> bool:
    """`columns=` may say how its dates are written. If it says more, the user has their own reading of the trace."""
    names = list(map(native_name, grid.headers))
    has_fields = {"task_id", "hash", "native_id"} & set(names) and {"realtime", "peak_rss", "%cpu"} & set(names)
    return bool(has_fields) and all(names[position] in _DATES for position in renames.targets(grid))


def jobs_from_trace(grid: Grid, renames: Renames, remarks: Remarks) -> tuple[pd.DataFrame, Origin]:
    trace = _trace(grid, renames, remarks)
    duration_s = trace["duration"].fillna(trace["complete"] - trace["submit"])
    runtime_s = (trace["complete"] - trace["start"]).fillna(trace["realtime"]).fillna(duration_s).clip(lower=0)
    # Without the trace's own `start`, all that is known is how much of the duration was no run.
    start_s = trace["start"].fillna(trace["submit"] + duration_s - trace["realtime"]).clip(lower=trace["submit"])
    used_cpus = pd.to_numeric(trace["%cpu"].str.rstrip("% ").str.replace(",", "."), errors="coerce") / 100
    outcomes = trace["status"].str.normalize("NFKC").str.upper().str.rstrip(".").map(_OUTCOMES).astype("str")
    is_killed = (outcomes == "failed") & (trace["exit"] == _OUT_OF_MEMORY_EXIT)
    tasks = pd.DataFrame(
        {
            "job": trace["hash"].fillna(trace["task_id"]).fillna("line " + trace.index.to_series().astype(str)),
            "submit_s": trace["submit"],
            "runtime_s": runtime_s,
            "cpus": trace["cpus"].fillna(used_cpus.round().clip(lower=1)).fillna(1),
            "request_memory_mib": trace["memory"].where(trace["memory"] > 0),
            "peak_memory_mib": trace["peak_rss"].fillna(trace["rss"]),
            "peak_is_lower_bound": is_killed,
            "request_disk_kib": trace["disk"],
            "recorded_start_s": start_s,
            "recorded_end_s": start_s + runtime_s,
            "recorded_outcome": outcomes.mask(is_killed, "killed"),
            "recorded_machine": trace["hostname"],
            "Process": trace["process"].fillna(trace["name"].str.replace(r"(?s) \(.*", "", regex=True)),
        }
    )
    # A task that the kernel ended reports no usage, and needed more than it had.
    tasks["peak_memory_mib"] = tasks["peak_memory_mib"].mask(is_killed, np.fmax(trace["peak_rss"], trace["memory"] + 1))
    reasons = {
        "it has not ended, so its run time is not known": trace["status"].notna() & outcomes.isna(),
        "it never ran": tasks["submit_s"].isna() | runtime_s.isna(),
    }
    usable = remarks.leave_out_where(tasks["job"], reasons)
    if count := int(trace["cpus"][usable].isna().sum()):
        remarks.warn(
            f"The trace lacks the cores of {counted(count, 'task')}, so those that they used stand in. "
            "Add cpus and memory to `trace.fields`."
        )
    jobs = _one_row_a_task(tasks[usable], trace[usable], remarks)
    empty = [name for name in jobs.columns[4:] if jobs[name].isna().all()]
    lines = None if grid.header_line is None else jobs.index.tolist()
    return jobs.drop(columns=empty).reset_index(drop=True), Origin(grid.file, lines)


def _trace(grid: Grid, renames: Renames, remarks: Remarks) -> pd.DataFrame:
    """Every field that is read, in seconds, MiB or KiB, and all gaps where the trace lacks it."""
    fields, stated = {}, renames.targets(grid)
    for position, name in enumerate(map(native_name, grid.headers)):
        if name in _READ_AS:
            field, unit = _READ_AS[name]
            meaning, *_ = *meanings_of(stated.get(position) or "", "jobs"), Meaning(field, EVERYDAY, unit)
            fields[name] = [SheetColumn(grid, position, "jobs", meaning)]
    if "submit" not in fields:
        raise InputError("this Nextflow trace has no `submit`", "Add it to `trace.fields`, and run again", grid.place)
    sheet = without_summary_rows(Sheet(grid, "jobs", fields, {}), remarks)
    figures = pd.DataFrame({name: sheet.values(name) for name in fields if name not in _TEXTS})
    texts = {name: without_words_for_empty(stripped(sheet.fields[name][0].cells)) for name in fields if name in _TEXTS}
    figures = figures.reindex(columns=[name for name in _READ_AS if name not in _TEXTS])
    return figures.join(pd.DataFrame(texts, figures.index, _TEXTS).astype("str"))


def _one_row_a_task(tasks: pd.DataFrame, trace: pd.DataFrame, remarks: Remarks) -> pd.DataFrame:
    """A retry has the name of the task that failed before it. Its larger request becomes a retry_request_memory."""
    tasks = tasks.sort_values("submit_s", kind="stable")
    has_failed = tasks["recorded_outcome"].isin(["failed", "killed"])
    names = trace["name"].reindex(tasks.index)
    waiting: dict[str, list[list[dict[str, Any]]]] = defaultdict(list)
    chains: list[list[dict[str, Any]]] = []
    for line, task in tasks[names.isin(names[has_failed].dropna())].to_dict("index").items():
        before = waiting[names[line]]
        has_ended = bool(before) and not before[0][-1]["recorded_end_s"] > task["submit_s"] + 1
        if has_ended and trace["attempt"][line] != 1:
            chain = before.pop(0)
        else:
            chains.append(chain := [])
        chain.append(task | {"line": line})
        if has_failed[line]:
            before.append(chain)
    retried = [chain for chain in chains if len(chain) > 1]
    if not retried:
        return tasks
    remarks.notes.append(f"The attempts of {counted(len(retried), 'task')} that Nextflow retried are one job each.")
    folded = pd.DataFrame(map(_folded, retried)).set_index("line")
    once = tasks.drop([attempt["line"] for chain in retried for attempt in chain])
    return pd.concat([once, folded]).sort_values("submit_s", kind="stable")


def _folded(attempts: list[dict[str, Any]]) -> dict[str, Any]:
    first, last = attempts[0], attempts[-1]
    killed = [each for each in attempts if each["recorded_outcome"] == "killed"]
    sizes_mib = sorted({each["request_memory_mib"] for each in [*killed, last] if each["request_memory_mib"] > 0})
    return last | {
        **{name: first[name] for name in ("job", "submit_s", "recorded_start_s")},
        "request_memory_mib": sizes_mib[0] if sizes_mib else np.nan,
        "retry_request_memory": ", ".join(f"{size:.0f}" for size in sizes_mib[1:]) or None,
        "peak_memory_mib": np.fmax.reduce([each["peak_memory_mib"] for each in attempts]),
        "evicted_after_s": np.nan if first["recorded_outcome"] == "killed" else first["runtime_s"],
        "recorded_starts": len(attempts),
        "recorded_kills": len(killed),
    }
