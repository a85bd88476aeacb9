"""The jobs table from a spreadsheet's columns."""

import numpy as np
import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.figures import counted
from slotwise.inputs.accounting import group_and_user
from slotwise.inputs.notes import Remarks
from slotwise.inputs.sheets.cells import columns_argument, stripped
from slotwise.inputs.sheets.columns import Sheet
from slotwise.inputs.sheets.headers import EVERYDAY, NATIVE, speaks_of_memory
from slotwise.inputs.tables import JOB_COLUMNS
from slotwise.rules.attributes import DISK_SUBCODE, OUT_OF_RESOURCES_HOLD, UNIVERSES_WITHOUT_SLOTS

_UNENDED = "unended"
_OUTCOMES = {
    word: outcome
    for outcome, words in {
        "finished": "4 c completed complete terminated done success succeeded ok",
        "removed": "3 x cancelled canceled aborted",
        "held": "5 h hold",
        "killed": "oom out_of_memory",
        _UNENDED: "1 2 6 7 i r idle running pending queued suspended",
    }.items()
    for word in words.split()
}


def jobs_of(sheet: Sheet, remarks: Remarks) -> pd.DataFrame:
    _check_fields(sheet)
    skipped = ["request_memory_mib", "memory"] + (["runtime_s"] if _times_tell_the_run(sheet) else [])
    table = pd.DataFrame({field: sheet.values(field) for field in sheet.fields if field not in skipped})
    table = table.assign(**_requests(sheet, table))
    if "job" not in table and "cluster" in table and "proc" in table:
        table["job"] = table["cluster"] + "." + table["proc"]
    if "recorded_outcome" in table and not _is_native(sheet, "recorded_outcome"):
        words = table["recorded_outcome"].str.lower()
        table["recorded_outcome"] = words.replace(_OUTCOMES)
    if "recorded_machine" in table and not _is_native(sheet, "recorded_machine"):
        table["recorded_machine"] = table["recorded_machine"].str.replace(r"^[^@]*@", "", regex=True)
    table = _with_submitters(_with_kills(_with_times(table, sheet), sheet), sheet)
    table = _usable(table, sheet, remarks)
    if "attempt" in table and "job" in table:
        table = _one_row_a_job(table, remarks)
    if "job" in table and table["job"].equals(pd.Series(np.arange(len(table)), table.index).astype(str)):
        table = table.drop(columns="job")  # These are the row numbers that a saved table was given.
    _note_weak_figures(sheet, remarks)
    attributes = sheet.attribute_table().loc[table.index]
    if "owner" in table and "owner" not in attributes.columns.astype(str).str.lower():
        attributes["Owner"] = table["owner"]
    return pd.concat([table[[name for name in table if name in JOB_COLUMNS]], attributes], axis="columns")


def _is_native(sheet: Sheet, field: str) -> bool:
    return field in sheet.fields and sheet.fields[field][0].meaning.rank == NATIVE


def _has_start_and_end(sheet: Sheet) -> bool:
    return "end" in sheet.fields and bool({"recorded_start_s", "wait"} & set(sheet.fields))


def _times_tell_the_run(sheet: Sheet) -> bool:
    """A run time of bare numbers with no unit is passed over where start and end say the same."""
    if "runtime_s" not in sheet.fields or not _has_start_and_end(sheet):
        return False
    column = sheet.fields["runtime_s"][0]
    return column.meaning.unit is None and bool(column.written.str.fullmatch(r"[\d.,]+").all())


def _check_fields(sheet: Sheet) -> None:
    if "submit_s" not in sheet.fields:
        raise sheet.lacking("`submit_s`, for when a job was submitted", "submit")
    if "runtime_s" not in sheet.fields and not _has_start_and_end(sheet):
        raise sheet.lacking("`runtime_s`, nor a start and an end", "runtime (s)")
    if "cpus" not in sheet.fields:
        raise sheet.lacking("`cpus`", "cpus")
    has_request = bool({"request_memory_mib", "request_memory_expr"} & set(sheet.fields))
    if has_request and "peak_memory_mib" in sheet.fields:
        return
    # Passed over, such a column would leave the jobs with no request or no peak.
    unclear = [column.header for column in sheet.fields.get("memory", [])]
    for position, name in sheet.attributes.items():
        cells = sheet.grid.cells[position]
        if name == sheet.grid.headers[position] and speaks_of_memory(name) and stripped(cells).str.match(r"\d").any():
            unclear.append(name)
    if unclear:
        cause = f"the column {excerpt(unclear[0])} is ambiguous: it could be `request_memory_mib` or `peak_memory_mib`"
        advice = (
            f"Write {columns_argument(unclear[0], 'request_memory (GB)')} with your unit, or likewise `peak_memory`"
        )
        raise InputError(cause, f"{advice}, or None to pass over it", sheet.grid.place)


def _requests(sheet: Sheet, table: pd.DataFrame) -> dict[str, pd.Series]:
    if "request_memory_mib" not in sheet.fields:
        return {}
    column = sheet.fields["request_memory_mib"][0]
    is_expression = column.written.str.contains(r"[(*?]|^[a-z_][\w.]*\s*[-+/]") & column.meaning.is_attribute
    if not is_expression.any():
        return {"request_memory_mib": sheet.values("request_memory_mib")}
    expressions = stripped(column.cells)[is_expression.index[is_expression]].reindex(table.index)
    return {
        "request_memory_mib": column.amounts(sheet.decimal_marks, ~is_expression),
        "request_memory_expr": table.get("request_memory_expr", expressions).fillna(expressions),
    }


def _with_times(table: pd.DataFrame, sheet: Sheet) -> pd.DataFrame:
    if "recorded_start_s" not in table and "wait" in table:
        table["recorded_start_s"] = table["submit_s"] + table["wait"]
    if _has_start_and_end(sheet):
        between_s = (table["end"] - table["recorded_start_s"]).round(3)
        table["runtime_s"] = table.get("runtime_s", between_s).fillna(between_s)
        end = sheet.fields["end"][0]
        advice = f"Mend it. If the clocks changed, state the zone as in {end.to_write('Europe/Berlin')}"
        end.refuse_any((between_s < 0) & (table["runtime_s"] < 0), "is before the job's start", advice)
    return table


def _with_submitters(table: pd.DataFrame, sheet: Sheet) -> pd.DataFrame:
    """`user` is the accounting user where there is one. The owner then stays, as an attribute."""
    has_loose_group = "group" in table and sheet.fields["group"][0].meaning.rank == EVERYDAY
    if not (has_loose_group or "submitter" in table or "accounting_user" in table):
        return table
    unknown = pd.Series(None, table.index, "str")
    owners, groups, submitters = (table.get(name, unknown) for name in ("user", "group", "submitter"))
    users = table.get("accounting_user", unknown).fillna(owners)
    if has_loose_group:  # People also write `Accounting group` over group_physics.ann.
        ends_in_user = [str(group).endswith(f".{user}") for group, user in zip(groups, users, strict=True)]
        submitters = submitters.fillna(groups.where(ends_in_user))
    charged_groups, charged_users = group_and_user(submitters, users)
    table["user"] = charged_users.where(submitters.notna(), users)
    if (groups := charged_groups.where(submitters.notna(), groups)).notna().any():
        table["group"] = groups
    return table.assign(owner=owners) if (owners.notna() & (owners != table["user"])).any() else table


def _with_kills(table: pd.DataFrame, sheet: Sheet) -> pd.DataFrame:
    if "recorded_hold_code" in table and "recorded_outcome" in table and not _is_native(sheet, "recorded_outcome"):
        is_killed = (table["recorded_hold_code"] == OUT_OF_RESOURCES_HOLD) & (
            table.get("recorded_hold_subcode") != DISK_SUBCODE
        )
        is_killed &= ~table["recorded_outcome"].isin(["finished", _UNENDED])
        table["recorded_outcome"] = table["recorded_outcome"].mask(is_killed, "killed")
    if "recorded_outcome" in table and "peak_is_lower_bound" not in table:
        is_killed = table["recorded_outcome"] == "killed"
        if is_killed.any():
            table["peak_is_lower_bound"] = is_killed
    return table


def _usable(table: pd.DataFrame, sheet: Sheet, remarks: Remarks) -> pd.DataFrame:
    reasons = {}
    if "universe" in table:
        reasons["its universe does not use the pool's slots"] = table["universe"].isin(UNIVERSES_WITHOUT_SLOTS)
    if not _is_native(sheet, "runtime_s") and "recorded_start_s" in table:
        reasons["it never ran"] = table["recorded_start_s"].isna() & ~(table["runtime_s"] > 0)
    if "recorded_outcome" in table:
        reasons["it has not ended, so its run time is not known"] = table["recorded_outcome"] == _UNENDED
    if not _is_native(sheet, "runtime_s"):
        reasons["its run time was not recorded"] = table["runtime_s"].isna()
    lines = "line " + table.index.to_series().astype(str)
    names = table["job"].fillna(lines) if "job" in table else lines
    return table[remarks.leave_out_where(names, reasons)]


def _one_row_a_job(table: pd.DataFrame, remarks: Remarks) -> pd.DataFrame:
    """Like a history, this keeps a job's first start, and the request and run time of its last attempt."""
    ordered = table.sort_values("attempt", kind="stable")
    keys = [ordered["job"].fillna(ordered.index.to_series().astype(str)), ordered["submit_s"].fillna(0)]
    attempts = ordered.groupby(keys, sort=False)
    is_first, is_last = attempts.cumcount() == 0, attempts.cumcount(ascending=False) == 0
    if is_last.all():
        return table
    for field, pick in {"peak_memory_mib": "max", "recorded_start_s": "min"}.items():
        if field in table:
            table[field] = attempts[field].transform(pick)
    table["recorded_starts"] = attempts["attempt"].transform("size")
    if "recorded_outcome" in table and "evicted_after_s" not in table:
        evicted_after_s = ordered["runtime_s"].where(is_first & ~is_last & (ordered["recorded_outcome"] == "evicted"))
        table["evicted_after_s"] = evicted_after_s.groupby(keys).transform("max")
    remarks.notes.append(
        f"The file has a row for each attempt. {counted(len(table), 'row')} became {counted(is_last.sum(), 'job')}, "
        "each with its first start, its largest peak, and the request and run time of its last attempt."
    )
    return table[is_last.reindex(table.index)]


def _note_weak_figures(sheet: Sheet, remarks: Remarks) -> None:
    sources = {field: columns[0].header.lower() for field, columns in sheet.fields.items()}
    if sources.get("peak_memory_mib") in ("memoryusage", "residentsetsize"):
        remarks.warn(
            "Without ResidentSetSize_RAW, the peaks may be too high: the schedd rounded them up by as much as half."
        )
    if sources.get("runtime_s") == "remotewallclocktime":
        remarks.notes.append("Without CommittedTime, a job's run time includes its attempts that were cut short.")
