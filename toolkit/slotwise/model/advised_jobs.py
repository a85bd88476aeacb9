"""How a first request and its retries are written for a release, and the jobs of users who write them."""

from collections.abc import Sequence

import pandas as pd

from slotwise.classad.vm import Array
from slotwise.model.history import column_of, edited_count, is_recorded
from slotwise.model.request_sizes import BY_COMMAND, BY_RELEASE, Enforcement
from slotwise.model.submitted import column_named
from slotwise.rules.submit.memory import quantity


def steps_of(first_mib: float, retries: str) -> list[int]:
    """A row of the advice as its sizes."""
    return [int(first_mib), *(int(size) for size in retries.split(",") if size)]


def plain_retries_mib(line: object) -> list[int]:
    """The sizes of a retry_request_memory line, up to any expression."""
    sizes = []
    for part in line.split(",") if isinstance(line, str) else []:
        if not (size := quantity(part)):
            break
        sizes.append(size.amount)
    return sizes


def growing_request(steps_mib: Sequence[int], enforcement: Enforcement) -> tuple[str, str]:
    """A request that takes the next step after each hold, and the test that releases the job for it."""
    count = "NumHolds" if enforcement.counts_holds else "NumJobStarts"
    request = str(steps_mib[-1])
    for place in reversed(range(1, len(steps_mib) - 1)):
        request = f"ifThenElse({count} == {place}, {steps_mib[place]}, {request})"
    request = f"ifThenElse(isUndefined({count}) || {count} == 0, {steps_mib[0]}, {request})"
    is_for_memory = " || ".join(f"HoldReasonCode == {code}" for code in enforcement.hold_codes)
    if len(enforcement.hold_codes) > 1:
        is_for_memory = f"({is_for_memory})"
    return request, f"{is_for_memory} && {count} < {len(steps_mib)}"


def submit_lines(steps_mib: Sequence[int], enforcement: Enforcement, takes_units: bool) -> str:
    if len(steps_mib) > 1 and enforcement.retry == BY_RELEASE:
        request, release = growing_request(steps_mib, enforcement)
        return f"request_memory = {request}\nperiodic_release = {release}\n"
    first, *retries = (_with_unit(size) if takes_units else str(size) for size in steps_mib)
    return f"request_memory = {first}\n" + (f"{BY_COMMAND} = {', '.join(retries)}\n" if retries else "")


def _with_unit(size_mib: int) -> str:
    return f"{size_mib}MB" if size_mib % 1024 else f"{size_mib // 1024}GB"


def with_steps(
    jobs: pd.DataFrame, choice_of_job: Array, choices: Sequence[Sequence[int]], enforcement: Enforcement
) -> pd.DataFrame:
    """A checked table, with each job's submit lines replaced by those of its choice. One of -1 stays as it is."""
    cells = []
    for first_mib, *retries_mib in choices:
        row: dict[str, object] = {"request_memory_mib": float(first_mib)}
        if retries_mib and enforcement.retry == BY_RELEASE:
            row["request_memory_expr"], row["release"] = growing_request([first_mib, *retries_mib], enforcement)
        elif retries_mib:
            row["retry_request_memory"] = ", ".join(map(str, retries_mib))
        cells.append(row)
    new = pd.DataFrame(cells).reindex(choice_of_job).set_axis(jobs.index)
    changed = _as_edited(jobs, choice_of_job >= 0)
    if "request_memory_expr" in jobs:
        changed["request_memory_expr"] = jobs["request_memory_expr"].mask(choice_of_job >= 0)
    if "release" in new:
        spellings = (column_named(jobs, name) for name in ("periodic_release", "PeriodicRelease_expr"))
        own = next((name for name in spellings if name in jobs), "PeriodicRelease_expr")
        release = new.pop("release")
        new[own] = (release + " || (" + jobs[own].astype(str) + ")").fillna(release) if own in jobs else release
    for name in new:
        changed[name] = new[name].fillna(changed[name]) if name in changed else new[name]
    return changed


def _as_edited(jobs: pd.DataFrame, rows: Array) -> pd.DataFrame:
    """A copy that is no longer a history. It keeps the records, since a replay needs what they say of killed runs."""
    changed = jobs.copy()
    # With no slot on record, a killed job is known to need more than its old request, not more than its new one.
    if (is_bound := column_of(jobs, "peak_is_lower_bound").eq(True) & rows).any():
        outgrown_mib = jobs["request_memory_mib"].fillna(0).where(is_bound)
        changed["recorded_slot_mib"] = column_of(jobs, "recorded_slot_mib").fillna(outgrown_mib)
    if edited_count(jobs) or (rows.any() and is_recorded(changed).any()):
        changed["is_edited"] = column_of(jobs, "is_edited").eq(True) | rows
    return changed
