"""What a reader found in a file, and who holds most memory without using it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from slotwise.inputs.notes import left_out_of, notes_of, rows_read_of
from slotwise.inputs.tables import checked_jobs, checked_machines
from slotwise.model.history import column_of, doubts
from slotwise.progress import working
from slotwise.results import Inputs, Result
from slotwise.simulation.ledger import SECONDS_PER_AMOUNT

HEADROOM = 1.15
_STEP_MIB = 128


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Result):
    study = "profile"
    parts = ("summary", "left_out", "users", "hardware", "notes")

    inputs: Inputs
    summary: dict[str, Any]
    left_out: pd.DataFrame
    """reason, rows."""
    users: pd.DataFrame
    """Most unused memory first: user, jobs, unused_gib_hours, and for the request under which most of it lies:
    request_memory_mib, largest_peak_mib, should_request_mib and freed_gib_hours. The last two measure the waste, by
    the largest peak and 15% more, and know nothing of the pool: tell users what `advise` gives. Empty for machines."""
    hardware: pd.DataFrame
    """cpus, ram_gib, machines. Empty for jobs."""
    notes: list[str]


@working("Summing up")
def profile(table: pd.DataFrame) -> Profile:
    """What a table of jobs or of machines holds, and what its reader left out.

    Args:
        table: a table of jobs, or of machines.

    Returns:
        A Profile, with the totals in `.summary`.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> sw.profile(jobs).summary["jobs"]
    121
    """
    if isinstance(table, pd.DataFrame) and "ram_mib" in table and "submit_s" not in table:
        return _of_machines(checked_machines(table))
    jobs = checked_jobs(table)
    left_out = left_out_of(jobs).groupby("reason").size().rename("rows").reset_index()
    start_s = column_of(jobs, "recorded_start_s").fillna(jobs["submit_s"])
    summary = {
        "rows_read": rows_read_of(jobs),
        "rows_left_out": int(left_out["rows"].sum()),
        "jobs": len(jobs),
        "users": jobs["user"].nunique(),
        "share_with_usage": float(jobs["peak_memory_mib"].notna().mean()),
        "peaks_that_are_lower_bounds": int(column_of(jobs, "peak_is_lower_bound").eq(True).sum()),
        "first_submit_s": float(jobs["submit_s"].min()),
        "span_s": float((start_s + jobs["runtime_s"]).max() - jobs["submit_s"].min()),
        "core_hours": float(jobs["cpus"] @ jobs["runtime_s"]) / 3600,
    }
    notes = [note for note in notes_of(jobs) if not note.startswith("The reader left out")] + doubts(jobs)
    return Profile(Inputs.of(None, None, table), summary, left_out, _users(jobs), pd.DataFrame(), notes)


def _of_machines(machines: pd.DataFrame) -> Profile:
    present = machines[~column_of(machines, "has_left").eq(True)]
    shapes = present.assign(ram_gib=(present["ram_mib"] / 1024).round().astype(np.int64))
    hardware = shapes.groupby(["cpus", "ram_gib"])["count"].sum().rename("machines").reset_index()
    summary = {
        "rows_read": rows_read_of(machines),
        "machines": int(present["count"].sum()),
        "cores": int(present["count"] @ present["cpus"]),
        "ram_mib": int(present["count"] @ present["ram_mib"]),
    }
    hardware = hardware.sort_values("machines", ascending=False, ignore_index=True)
    return Profile(Inputs.of(None, machines), summary, pd.DataFrame(), pd.DataFrame(), hardware, notes_of(machines))


def _users(jobs: pd.DataFrame) -> pd.DataFrame:
    """Jobs with one request are taken as one task, which must fit its largest peak. After a kill that is unknown."""
    measured = jobs.dropna(subset=["request_memory_mib", "peak_memory_mib"])
    was_killed = column_of(measured, "peak_is_lower_bound").eq(True)
    gib_hours_per_mib = measured["runtime_s"] / SECONDS_PER_AMOUNT["memory"]
    unused_mib = (measured["request_memory_mib"] - measured["peak_memory_mib"]).clip(lower=0) * ~was_killed
    tasks = (
        measured.assign(unused=unused_mib * gib_hours_per_mib, per_mib=gib_hours_per_mib, was_killed=was_killed)
        .groupby(["user", "request_memory_mib"], as_index=False)
        .agg(
            unused=("unused", "sum"),
            per_mib=("per_mib", "sum"),
            largest_peak_mib=("peak_memory_mib", "max"),
            was_killed=("was_killed", "any"),
        )
    )
    advised_mib = np.ceil(np.floor(HEADROOM * tasks["largest_peak_mib"]) / _STEP_MIB) * _STEP_MIB
    tasks["should_request_mib"] = advised_mib.where((advised_mib < tasks["request_memory_mib"]) & ~tasks["was_killed"])
    tasks["freed_gib_hours"] = (tasks["request_memory_mib"] - tasks["should_request_mib"]) * tasks["per_mib"]
    tasks["unused_gib_hours"] = tasks.groupby("user")["unused"].transform("sum")
    users = tasks.sort_values("unused", ascending=False).drop_duplicates("user").query("unused_gib_hours > 0")
    users = users.assign(jobs=users["user"].map(jobs["user"].value_counts()))
    columns = ["user", "jobs", "unused_gib_hours", "request_memory_mib", "largest_peak_mib", "should_request_mib"]
    return users.sort_values("unused_gib_hours", ascending=False, ignore_index=True)[[*columns, "freed_gib_hours"]]
