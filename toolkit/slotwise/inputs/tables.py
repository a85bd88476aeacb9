"""The two tables, machines and jobs: their columns, and the checks that every table passes on its way in."""

import difflib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from slotwise.classad.parser import parse
from slotwise.classad.tree import Expr
from slotwise.classad.values import literal_text
from slotwise.errors import InputError, Place, excerpt
from slotwise.inputs.accounting import with_groups_of_attributes
from slotwise.inputs.slot_lists import slots_in
from slotwise.rules.submit.memory import request_tree, retry_tree

Kind = Literal["machines", "jobs"]
OTHER_KIND: dict[Kind, Kind] = {"machines": "jobs", "jobs": "machines"}
MAX_MACHINES = 200_000
EXPRESSION_SUFFIX = "_expr"
WAITING = "waiting"
"""The `recorded_outcome` of a job that was idle when the queue was read."""
TOTAL = r"(?i)(?:(?:grand|sub|\w+ )[ -]?)?(?:totals?|sum|summe|gesamt|average)(?: ?[:(].*| (?:of|for|all) .*)?"
"""The label of a row that sums up others."""


class Column(NamedTuple):
    kind: str
    """whole, real, flag or text"""
    required: bool = False
    least: float = 0
    most: float = 2**40


_TIME = Column("real", least=-(2**40))
MACHINE_COLUMNS = {
    "name": Column("text", required=True),
    "count": Column("whole", most=MAX_MACHINES),
    "cpus": Column("whole", required=True, least=1, most=2**20),
    "ram_mib": Column("whole", required=True, least=1, most=2**31 - 1),
    "gpus": Column("whole", most=2**20),
    "disk_kib": Column("whole", least=1, most=2**49),
    "cpus_are_advertised": Column("flag"),
    "from_s": _TIME,
    "until_s": _TIME,
    "has_left": Column("flag"),
    "is_pilot": Column("flag"),
    "is_borrowed": Column("flag"),
    "config_of": Column("text"),
    "shared_ram_mib": Column("whole", least=1, most=2**31 - 1),
    "startd_start_s": _TIME,
    "recorded_memory_mib": Column("real"),
    "recorded_slots": Column("text"),
    "recorded_busy": Column("flag"),
}
JOB_COLUMNS = {
    "job": Column("text"),
    "user": Column("text"),
    "group": Column("text"),
    "submit_s": _TIME._replace(required=True),
    "runtime_s": Column("real", required=True),
    "cpus": Column("whole", required=True, least=1, most=2**20),
    "request_memory_mib": Column("real"),
    "request_memory_expr": Column("text"),
    "peak_memory_mib": Column("real"),
    "peak_is_lower_bound": Column("flag"),
    "request_gpus": Column("whole", most=2**20),
    "request_disk_kib": Column("real", most=2**49),
    "vm_memory_mib": Column("whole"),
    "requirements_expr": Column("text"),
    "rank_expr": Column("text"),
    "retry_request_memory": Column("text"),
    "evicted_after_s": Column("real"),
    "priority": Column("whole", least=-(2**31), most=2**31 - 1),
    "concurrency_limits": Column("text"),
    "priority_factor": Column("real", least=1, most=2**128),
    "submitter_ceiling": Column("real", least=-1),
    "submitter_priority": Column("real"),
    "is_edited": Column("flag"),
    "recorded_start_s": _TIME,
    "recorded_end_s": _TIME,
    "recorded_slot_mib": Column("real"),
    "recorded_outcome": Column("text"),
    "recorded_machine": Column("text"),
    "recorded_starts": Column("whole"),
    "recorded_kills": Column("whole"),
    "recorded_earlier_kills": Column("whole"),
    "recorded_hold_code": Column("whole", least=-(2**40)),
    "recorded_hold_subcode": Column("whole", least=-(2**40)),
}
JOB_EXPRESSIONS: dict[str, Callable[[str], Expr]] = {
    "request_memory_expr": request_tree,
    "requirements_expr": parse,
    "rank_expr": parse,
    "retry_request_memory": retry_tree,
}
"""The columns that hold a line of a submit file, and how each is read."""

_ALSO_ATTRIBUTES = ("concurrency_limits", "priority_factor", "submitter_priority")
"""HTCondor has attributes of these names, without the underscore."""
_SHORT_TEXT_BYTES = 40
_FLAGS = {"true": True, "yes": True, "1": True, "1.0": True, "false": False, "no": False, "0": False, "0.0": False}
_UNIT = r"(?:[kmgt]i?b|bytes|s|secs?|seconds|mins?|minutes|h|hours)?"


@dataclass(frozen=True)
class Origin:
    """Where a table's rows come from, for messages."""

    file: str | None = None
    lines: Sequence[int] | None = None

    def fault(self, row: int | None, cause: str, next_step: str) -> InputError:
        if row is not None and self.lines is None:
            return InputError(f"row {row}: {cause}", next_step, Place(self.file))
        return InputError(
            cause, next_step, Place(self.file, self.lines[row] if self.lines and row is not None else None)
        )


def checked_machines(table: pd.DataFrame, origin: Origin | None = None) -> pd.DataFrame:
    """A clean copy of a machines table, with `count` filled in."""
    origin = origin or Origin("the machines table")
    machines = _checked(table, MACHINE_COLUMNS, origin)
    machines["name"] = machines["name"].astype(str)
    machines["count"] = machines["count"].fillna(1).astype(np.int64) if "count" in machines else 1
    is_labelled = machines["name"].str.fullmatch(TOTAL)
    cores = machines["cpus"][~is_labelled]
    if (is_sum := is_labelled & ((machines["cpus"] > cores.max()) | (machines["cpus"] >= cores.sum()))).any():
        raise origin.fault(int(is_sum.argmax()), "this row is a total, not a machine", "Remove it")
    if (repeated := machines["name"].duplicated()).any():
        row = int(repeated.argmax())
        cause = f"the name {excerpt(machines['name'].iloc[row])} is there twice"
        raise origin.fault(row, cause, "Give each row a name of its own, or use `count`")
    if {"from_s", "until_s"} <= set(machines) and (is_reversed := machines["until_s"] < machines["from_s"]).any():
        raise origin.fault(int(is_reversed.argmax()), "until_s is before from_s", "Check both times")
    if not 0 < machines["count"].sum() <= MAX_MACHINES:
        raise origin.fault(None, f"there are {machines['count'].sum():,} machines", f"Give 1 to {MAX_MACHINES:,}")
    for row, text in machines.get("recorded_slots", pd.Series()).dropna().drop_duplicates().items():
        try:
            slots_in(str(text))
        except InputError as error:
            raise origin.fault(row, f"recorded_slots: {error.cause}", error.next_step) from None
    return _in_order(machines, MACHINE_COLUMNS)


def checked_jobs(table: pd.DataFrame, origin: Origin | None = None) -> pd.DataFrame:
    """A clean copy of a jobs table, which always has `job`, `user`, `request_memory_mib` and `peak_memory_mib`."""
    origin = origin or Origin("the jobs table")
    jobs = _checked(_with_own_priority_apart(table), JOB_COLUMNS, origin)
    row_numbers = pd.Series(np.arange(len(jobs)), copy=False)
    if "job" not in jobs:
        jobs["job"] = row_numbers
    elif jobs["job"].isna().any():
        jobs["job"] = jobs["job"].astype(str).fillna(row_numbers.astype(str))
    codes, users = pd.factorize(jobs["user"]) if "user" in jobs else (np.zeros(len(jobs), np.int64), [])
    jobs["user"] = pd.array([*map(str, users), "user"], "str").take(codes)
    if "submitter_ceiling" in jobs:  # condor_userprio prints -1 for none.
        jobs["submitter_ceiling"] = jobs["submitter_ceiling"].where(jobs["submitter_ceiling"] >= 0)
    if "group" not in jobs:
        jobs = with_groups_of_attributes(jobs)
    for name in {"group", "concurrency_limits"} & set(jobs):
        jobs[name] = _as_text(jobs[name])
    for name in {"request_memory_mib", "peak_memory_mib"} - set(jobs):
        jobs[name] = np.nan
    for name in {"peak_memory_mib", "vm_memory_mib"} & set(jobs):
        if (is_zero := jobs[name].to_numpy() == 0).any():  # That means not measured, and no VM.
            jobs[name] = jobs[name].mask(is_zero)
    return _in_order(jobs, JOB_COLUMNS)


def _with_own_priority_apart(table: pd.DataFrame) -> pd.DataFrame:
    """A `priority` of words, flags or fractions, such as high and low, is a site's own attribute and no JobPrio."""
    for name in [name for name in getattr(table, "columns", ()) if native_name(name) == "priority"][:1]:
        cells = table[[name]].iloc[:, 0]
        if cells.dtype.kind not in "Obf":
            continue
        distinct = pd.Series(cells.dropna().unique())
        numbers = pd.to_numeric(distinct, errors="coerce").astype(float)
        if cells.dtype.kind == "b":
            texts = cells.astype(str).str.lower()
        elif numbers.notna().all() and (numbers % 1 > 0).any():
            texts = cells.astype(str)
        elif len(distinct) and numbers.isna().all():
            texts = cells.map(lambda word: literal_text(str(word).strip()), na_action="ignore")
        else:
            continue
        return table.drop(columns=name).assign(Priority_expr=texts)
    return table


CHECKS = {"machines": checked_machines, "jobs": checked_jobs}


def is_vm(jobs: pd.DataFrame) -> pd.Series:
    """Which rows of a checked table are VM jobs."""
    return jobs["vm_memory_mib"].notna() if "vm_memory_mib" in jobs else pd.Series(False, jobs.index)


def native_name(header: object) -> str:
    """A header as we would spell it, if it is one of ours."""
    return re.sub(r"[\s-]+", "_", str(header).strip().lower())


def attributes_of(
    table: pd.DataFrame, native: dict[str, Column], unless_given: Mapping[str, Any], always: Mapping[str, Any]
) -> pd.DataFrame:
    """A table's ClassAd attributes, together with those that Slotwise works out. Names match in any letter case."""
    overruled = {*map(str.lower, always)}
    given = [name for name in table.columns.tolist() if name not in native and name.lower() not in overruled]
    known = {*map(str.lower, given), *overruled}
    worked_out = {name: cells for name, cells in unless_given.items() if name.lower() not in known} | dict(always)
    return pd.concat([table[given], pd.DataFrame(worked_out, table.index, copy=False)], axis="columns")


def _in_order(table: pd.DataFrame, columns: dict[str, Column]) -> pd.DataFrame:
    given = table.columns.tolist()
    ordered = [*(name for name in columns if name in given), *(name for name in given if name not in columns)]
    return table if ordered == given else table[ordered]


def _checked(table: pd.DataFrame, columns: dict[str, Column], origin: Origin) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame):
        raise origin.fault(
            None, f"this is a {type(table).__name__}, not a DataFrame", "Read it with read_machines or read_jobs"
        )
    names = [native_name(name) if native_name(name) in columns else str(name).strip() for name in table.columns]
    _check_headers(names, columns, origin)
    if table.empty:
        raise origin.fault(None, "there are no rows to work with", "Give at least one")
    clean = table.set_axis(names, axis="columns").reset_index(drop=True)
    for name in names:
        if name in columns or name.endswith(EXPRESSION_SUFFIX):
            cells = clean[name]
            if (converted := _converted(cells, name, columns.get(name, Column("text")), origin)) is not cells:
                clean[name] = converted
    return clean


def _check_headers(names: list[str], columns: dict[str, Column], origin: Origin) -> None:
    folded = [name.lower() for name in names]
    if repeated := [name for name in folded if folded.count(name) > 1]:
        raise origin.fault(None, f"the column {excerpt(repeated[0])} is there twice", "Remove one")
    others = {re.sub(r"[^a-z]", "", name.lower()): name for name in names if name not in columns}
    for missing in (name for name in columns if name not in (*names, *_ALSO_ATTRIBUTES)):
        # Any other column is a ClassAd attribute, so a near miss would pass in silence and change the result.
        stem = re.sub(r"_(mib|kib|s|expr)$|_", "", missing)
        alike = [squeezed for squeezed in others if re.fullmatch(stem + _UNIT, squeezed)]
        if missing.endswith("_mib"):
            alike += difflib.get_close_matches(missing.replace("_", ""), others, cutoff=0.9)
        if alike:
            cause = f"the column {excerpt(others[alike[0]])} looks like `{missing}`, but is not"
            raise origin.fault(None, cause, f"Rename it to `{missing}`, and check that its values suit that name")
    required = [name for name, column in columns.items() if column.required]
    if lacking := [name for name in required if name not in names]:
        raise origin.fault(None, f"there is no column `{lacking[0]}`", f"The table needs {', '.join(required)}")


def _converted(cells: pd.Series, name: str, column: Column, origin: Origin) -> pd.Series:
    def refuse_any(bad: Any, cause: str, next_step: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            cell = cells.iloc[row]
            shown = "" if pd.isna(cell) else f" = {excerpt(f'{cell:.15g}' if isinstance(cell, float) else cell)}"
            raise origin.fault(row, f"{name}{shown} {cause}", next_step)

    if cells.dtype.kind in "mM":
        refuse_any(cells.notna(), "is a date or a duration", "Give seconds, as a number")
    if cells.dtype.kind not in "biuf" and not _is_tidy_text(cells):
        cells = cells.astype(str).str.strip()
        cells = cells.where(cells != "")
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "if" and column.kind in ("whole", "real"):
        sound = _if_sound(cells.to_numpy(), column)
        if sound is not None:
            return cells if sound.dtype == cells.dtype else pd.Series(sound, copy=False)
    if column.required:
        refuse_any(cells.isna(), "is empty", "Fill it in, or remove the row")
    if column.kind == "text":
        return _parsable(cells, name, origin) if name in JOB_EXPRESSIONS or name.endswith(EXPRESSION_SUFFIX) else cells
    if column.kind == "flag":
        flags = cells.astype(str).str.lower().map(_FLAGS) if cells.dtype != bool else cells
        refuse_any(flags.isna() & cells.notna(), "is neither true nor false", "Write true or false")
        return flags.eq(True)
    numbers = pd.Series(pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan))
    refuse_any(numbers.isna() & cells.notna(), "is not a number", "Write a plain number, in the column's unit")
    refuse_any(numbers < column.least, "is impossible", f"Give {column.least:,} or more")
    refuse_any(numbers > column.most, "is too large", f"Check its unit: the limit is {column.most:,}")
    if column.kind == "whole":
        refuse_any(numbers % 1 > 0, "is not a whole number", "Round it")
    return numbers.astype(np.int64) if column.kind == "whole" and numbers.notna().all() else numbers


def _is_tidy_text(cells: pd.Series) -> bool:
    """Tidying would copy it, and a month's Requirements take gigabytes."""
    if cells.dtype != "str":
        return False
    texts = pa.array(cells)
    if texts.nbytes > _SHORT_TEXT_BYTES * len(texts):
        texts = texts.unique()
    return not pc.any(pc.or_(pc.not_equal(pc.utf8_trim_whitespace(texts), texts), pc.equal(texts, ""))).as_py()


def _if_sound(numbers: Any, column: Column) -> Any:
    """The usual column, settled in two passes. None if it needs a closer look."""
    least, most = (
        (numbers.min(), numbers.max()) if column.required else (np.fmin.reduce(numbers), np.fmax.reduce(numbers))
    )
    if not column.least <= least <= most <= column.most or (column.kind == "whole" and numbers.dtype.kind == "f"):
        return None
    return numbers.astype(np.int64 if column.kind == "whole" else np.float64, copy=False)


def _as_text(cells: pd.Series) -> pd.Series:
    if cells.dtype.kind == "f":  # pandas made reals of a column of whole numbers with gaps.
        cells = cells.map(lambda number: f"{number:.15g}", na_action="ignore")
    return cells.astype(str)


def _parsable(cells: pd.Series, name: str, origin: Origin) -> pd.Series:
    texts = _as_text(cells)
    for text in texts.unique().dropna().tolist():
        try:
            JOB_EXPRESSIONS.get(name, parse)(text)
        except InputError as error:
            raise origin.fault(int((texts == text).argmax()), f"{name}: {error.cause}", error.next_step) from None
    return texts
