"""Rows of the jobs table as condor_submit leaves them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from slotwise.classad.columns import groups
from slotwise.classad.parser import parse
from slotwise.classad.tree import TRUE, Attribute, Expr, Literal
from slotwise.classad.unparser import unparse
from slotwise.classad.vm import Array
from slotwise.errors import InputError
from slotwise.inputs.tables import EXPRESSION_SUFFIX, JOB_COLUMNS, JOB_EXPRESSIONS, attributes_of, is_vm
from slotwise.policy.config import Config
from slotwise.rules import attributes as var
from slotwise.rules.attributes import UNIVERSES
from slotwise.rules.submit.appended import NO_RANK, Universe, written_rank, written_requirements
from slotwise.rules.submit.memory import (
    default_line,
    default_request,
    request_tree,
    retry_by_increase,
    split_request,
    submit_attributes,
)

AS_QUEUED = "as_queued"
"""A column of flags: the row's Requirements, Rank and retries are as the schedd holds them, and get no additions."""

JOB_POLICY = ("PeriodicHold", "PeriodicRelease", "PeriodicRemove", "PeriodicVacate", "PeriodicHoldSubCode", "JobPrio")
"""The attributes that the schedd reads of its own accord."""

_INCREASE, _MAXIMUM = "retry_request_memory_increase", "retry_request_memory_max"


class Submitted(NamedTuple):
    """What condor_submit writes for jobs that differ only in their numbers."""

    request: Expr
    """The variable, if each job has a number of its own."""
    requirements: Expr
    rank: Expr
    retries: str | None
    """As a retry_request_memory line."""
    universe: Universe


class Lines(NamedTuple):
    """What the users' submit files say, but for their numbers."""

    of_job: Array
    distinct: list[dict[str, Any]]


def submitted(config: Config, jobs: pd.DataFrame) -> tuple[Array, list[Submitted]]:
    """For each row of a checked table, its place in the list."""
    lines = distinct_lines(jobs)
    return lines.of_job, [submitted_as(config, each) for each in lines.distinct]


def distinct_lines(jobs: pd.DataFrame) -> Lines:
    spellings = {name.lower(): name for name in jobs}
    read = (*JOB_EXPRESSIONS, AS_QUEUED, _INCREASE, _MAXIMUM, "jobuniverse", "jobvmtype")
    cells = {name: jobs[spellings[name]] for name in read if name in spellings}
    cells |= {"is_vm": is_vm(jobs), "has_number": jobs["request_memory_mib"].notna()}
    if _INCREASE in cells:
        cells["first_mib"] = jobs["request_memory_mib"].where(cells[_INCREASE].notna())
    kinds, first_rows = groups(len(jobs), list(cells.values()))
    rows = zip(*(column.iloc[first_rows].tolist() for column in cells.values()), strict=True)
    return Lines(kinds, [{name: cell for name, cell in zip(cells, row, strict=True) if pd.notna(cell)} for row in rows])


def takes_default(row: Mapping[str, Any]) -> bool:
    return not ("request_memory_expr" in row or row["has_number"] or row["is_vm"])


def submitted_as(config: Config, row: Mapping[str, Any]) -> Submitted:
    number = UNIVERSES["vm"] if row["is_vm"] else row.get("jobuniverse", UNIVERSES["vanilla"])
    universe = Universe(number if row["is_vm"] or number != UNIVERSES["vm"] else 0, str(row.get("jobvmtype", "")))
    line = row.get("request_memory_expr")
    if line is not None:
        request = request_tree(line)
    elif takes_default(row):
        request, line = default_request(config), default_line(config)
    else:
        request = var.REQUEST_MEMORY if row["has_number"] else Attribute("JobVMMemory", "my")
    requirements = parse(row["requirements_expr"]) if "requirements_expr" in row else TRUE
    rank = parse(row["rank_expr"]) if "rank_expr" in row else None
    if row.get(AS_QUEUED):
        return Submitted(request, requirements, rank or NO_RANK, row.get("retry_request_memory"), universe)
    return Submitted(
        request,
        written_requirements(config, requirements, request, universe),
        written_rank(config, rank, universe),
        _retries(row, request, line) if config.release.has_memory_retries else None,
        universe,
    )


def _retries(row: Mapping[str, Any], request: Expr, line: str | None) -> str | None:
    """condor_submit drops the retries of a job whose request is an expression."""
    first_mib = request.value if isinstance(request, Literal) else row.get("first_mib", 0)
    if not isinstance(first_mib, int | float) or not (isinstance(request, Literal) or request == var.REQUEST_MEMORY):
        return None
    if listed := split_request(line or "")[1] or row.get("retry_request_memory"):
        return listed
    increase, maximum = (str(row.get(name, "")).strip() or None for name in (_INCREASE, _MAXIMUM))
    try:
        return ", ".join(map(unparse, retry_by_increase(increase, maximum, int(np.ceil(first_mib))))) or None
    except InputError as error:
        raise error.within(f"the jobs table, {_INCREASE} and _max") from None


def job_attributes(config: Config, jobs: pd.DataFrame) -> pd.DataFrame:
    """The jobs' other ClassAd attributes, with SUBMIT_ATTRS where a job has no value of its own."""
    owner = jobs.get(column_named(jobs, "Owner"), jobs["user"])
    own = {"Owner": owner, "QDate": jobs["submit_s"].astype(np.int64)} | accounting_attributes(jobs)
    if "@" in str(owner.iloc[0]):  # A job's User ends in its domain, which a bare name does not tell.
        own["User"] = owner
    table = _with_policy_respelt(attributes_of(jobs, JOB_COLUMNS, own, {}))
    for name, tree in submit_attributes(config).items():
        values, texts = (column_named(table, name + suffix) for suffix in ("", EXPRESSION_SUFFIX))
        filled = pd.Series(unparse(tree), table.index)
        filled = filled.mask(table[values].notna()) if values in table else filled
        table[texts] = table[texts].fillna(filled) if texts in table else filled
    return table


def accounting_attributes(jobs: pd.DataFrame) -> dict[str, pd.Series]:
    """What condor_submit writes for a group, a priority and limits. Recorded ads bring their own names."""
    written = {}
    if "group" in jobs and column_named(jobs, "AccountingGroup") not in jobs:
        group, user = jobs["group"], jobs["user"].where(jobs["group"].notna())
        written = {"AcctGroup": group, "AcctGroupUser": user, "AccountingGroup": group + "." + user}
        written["Group"] = pd.to_numeric(group) if all(map(str.isdecimal, group.dropna().unique())) else group
    if "priority" in jobs:
        written["JobPrio"] = jobs["priority"].fillna(0).astype(np.int64)
        if column_named(jobs, "ClusterId") not in jobs:
            written["Priority"] = jobs["priority"]
    if "concurrency_limits" in jobs:
        written["ConcurrencyLimits"] = jobs["concurrency_limits"]
    return written


def column_named(table: pd.DataFrame, name: str) -> str:
    """The table's own spelling of a name, if it has such a column."""
    return next((column for column in table if column.lower() == name.lower()), name)


def _with_policy_respelt(table: pd.DataFrame) -> pd.DataFrame:
    """`periodic_hold` and its kin as `PeriodicHold_expr`. Plain numbers stay values, and so split no form."""
    names = {name.lower(): name for name in JOB_POLICY}
    for column in list(table):
        name = names.get(column.lower().removesuffix(EXPRESSION_SUFFIX).replace("_", ""))
        is_numeric = table[column].dtype.kind in "biuf"
        if name is None:
            continue
        cells = table.pop(column)
        cells = cells if is_numeric else _parsable(cells, column)
        ours = column_named(table, name if is_numeric else name + EXPRESSION_SUFFIX)
        table[ours] = table[ours].fillna(cells) if ours in table else cells
    return table


def _parsable(cells: pd.Series, column: str) -> pd.Series:
    texts = cells.astype(str).str.strip()
    texts = texts.where(cells.notna() & (texts != ""))
    for row, text in texts.dropna().drop_duplicates().items():
        try:
            parse(text)
        except InputError as error:
            raise error.within(f"the jobs table, row {row}: {column}") from None
    return texts


def whole_if_gappy(column: pd.Series) -> pd.Series:
    """pandas makes reals of integers with gaps, and ClassAds divide the two differently."""
    is_gappy_real = column.dtype == np.float64 and column.isna().any()
    return (
        column.astype("Int64")
        if is_gappy_real and ((column % 1 == 0) & (column.abs() < 2**53)).sum() == column.count()
        else column
    )


def whole_numbers(jobs: pd.DataFrame, name: str) -> pd.Series:
    """A column rounded up, with gaps where it has no number. All gaps if there is no such column."""
    if name not in jobs:
        return pd.Series(
            pd.arrays.IntegerArray(np.zeros(len(jobs), np.int64), np.ones(len(jobs), bool)), jobs.index, copy=False
        )
    return np.ceil(pd.to_numeric(jobs[name], errors="coerce").astype(np.float64)).astype("Int64")


def whole_numbers_or(jobs: pd.DataFrame, name: str, if_unknown: int) -> pd.Series:
    if name not in jobs:
        return pd.Series(np.broadcast_to(np.int64(if_unknown), len(jobs)), jobs.index, copy=False)
    return whole_numbers(jobs, name).fillna(if_unknown).astype(np.int64)


def submitted_image_kib(jobs: pd.DataFrame, if_unknown_kib: int) -> pd.Series:
    columns = (column_named(jobs, name) for name in ("ImageSize", "ExecutableSize_RAW", "ExecutableSize"))
    column = next((column for column in columns if column in jobs), "")
    return whole_numbers_or(jobs, column, if_unknown_kib)
