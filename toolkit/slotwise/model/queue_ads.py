"""The jobs table as ads in the schedd's hands, for rules that are tried once on each distinct input.

An attribute is a column of codes, one for each distinct tree, and is made when a rule first reads it.
"""

import copy
import math
from collections.abc import Callable, Iterator, MutableMapping
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from slotwise.classad.ad import as_tree
from slotwise.classad.columns import groups
from slotwise.classad.evaluator import value_of
from slotwise.classad.parser import parse
from slotwise.classad.tree import TRUE, UNDEFINED_LITERAL, Apply, Expr, Literal, holds
from slotwise.classad.unparser import unparse
from slotwise.classad.vm import Array
from slotwise.inputs.tables import EXPRESSION_SUFFIX, JOB_COLUMNS
from slotwise.model.submitted import (
    AS_QUEUED,
    column_named,
    job_attributes,
    submitted,
    submitted_image_kib,
    whole_if_gappy,
    whole_numbers,
)
from slotwise.policy.config import Config
from slotwise.rules import attributes as var
from slotwise.rules.schedd.queueing import AT_FIRST
from slotwise.rules.schedd.transforms import MACRO_PREFIX, Effect, JobAd, Transform, apply_transform, settled
from slotwise.rules.submit.memory import rounded_by_schedd

UNSET, UNTOUCHED = 0, -1
REQUEST_KEY = "requestmemory"
_RETRY_LIST = "retryrequestmemory"

_SIZE_COLUMNS = {
    "requestcpus": "cpus",
    "requestdisk": "request_disk_kib",
    "requestgpus": "request_gpus",
    "jobvmmemory": "vm_memory_mib",
}
_FROM_SUBMIT = (REQUEST_KEY, "requirements", "rank", "jobuniverse", "imagesize")
_AT_FIRST = {name.lower(): AT_FIRST.get(name, 0) for name in ("JobStatus", "NumJobStarts", "JobPrio")}
_Result = TypeVar("_Result")


class Pass(NamedTuple):
    """What a transform would do."""

    edits: dict[str, Array]
    """By lower-case name, each row's new code, or UNTOUCHED."""
    outcomes: list[Effect]
    outcome_of_row: Array
    """UNTOUCHED where the transform does not apply."""


class QueueAds:
    """`jobs` is a checked table."""

    def __init__(self, config: Config, jobs: pd.DataFrame, image_size_kib: int) -> None:
        self.config, self.jobs, self._image_size_kib = config, jobs, image_size_kib
        self.trees: list[Expr | None] = [None]
        self.lacking: set[str] = set()
        """What rules have read and no job has."""
        self._code_of: dict[Expr | None, int] = {None: UNSET}
        self._attributes = job_attributes(config, jobs)
        self._kinds, self._submitted = submitted(config, jobs)
        self._spellings: dict[str, str] = {}
        self._as_submitted: dict[str, Array] = {}
        self._edited: dict[str, Array] = {}
        self._given = {name.lower().removesuffix(EXPRESSION_SUFFIX) for name in self._attributes} - {AS_QUEUED}
        self._given |= {*_FROM_SUBMIT, *_AT_FIRST, *(name for name, column in _SIZE_COLUMNS.items() if column in jobs)}

    def copy(self) -> "QueueAds":
        """Ads that are edited apart from these, and share their codes."""
        other = copy.copy(self)
        other._edited = dict(self._edited)
        return other

    def names(self) -> set[str]:
        return self._given | set(self._edited)

    def code(self, tree: Expr | None) -> int:
        if tree not in self._code_of:
            self._code_of[tree] = len(self.trees)
            self.trees.append(tree)
        return self._code_of[tree]

    def codes(self, name: str) -> Array:
        return self._edited[name] if name in self._edited else self._original(name)

    def commit(self, name: str, codes: Array | int, rows: Array | bool = True) -> None:
        self._edited[name] = np.where(rows & (codes != UNTOUCHED), codes, self.codes(name))

    def changed_rows(self, names: set[str]) -> Array:
        changes = [self._edited[name] != self._original(name) for name in names & set(self._edited)]
        return np.any([np.zeros(len(self.jobs), bool), *changes], axis=0)

    def expression_rows(self, name: str) -> Array:
        """Marks the jobs that have the attribute from SUBMIT_ATTRS, or as an expression of their own."""
        texts = self._attributes.get(column_named(self._attributes, name + EXPRESSION_SUFFIX))
        return np.zeros(len(self.jobs), bool) if texts is None else texts.notna().to_numpy()

    def each(self, rows: Array, rule: Callable[[JobAd], _Result]) -> tuple[Array, list[_Result]]:
        """The rule's distinct results on the marked rows, and each row's place among them, or UNTOUCHED."""
        chosen = np.flatnonzero(rows)
        read: set[str] = set()
        while True:
            # Rows that agree on all that the rule read of one of them take the same path through it.
            numbers, firsts = groups(len(chosen), [self.codes(name)[chosen] for name in read])
            results = []
            for row in chosen[firsts].tolist():
                ad = _RowAd(self, row)
                results.append(rule(ad))
                self.lacking |= {name for name in ad.lacking if not name.startswith(MACRO_PREFIX)}
                if not ad.read <= read:
                    read |= ad.read
                    break
            else:
                places = np.full(len(self.jobs), UNTOUCHED)
                places[chosen] = numbers
                return places, results

    def tried(self, transform: Transform, rows: Array) -> Pass:
        """The transform on the marked rows, with nothing committed."""

        def edited(job: Any) -> tuple[Effect, dict[str, Expr | None]]:
            return apply_transform(self.config, transform, job), job.written

        places, tests = self.each(rows, partial(settled, holds(transform.requirements)))
        is_reached = np.array([*(bool(test == TRUE or assumed) for test, assumed in tests), False])
        places, results = self.each(is_reached[places], edited)
        self._spellings |= {name.lower(): name for outcome, _ in results for name in outcome.edited}
        edits = {
            name: np.array([*(self.code(new[name]) if name in new else UNTOUCHED for _, new in results), UNTOUCHED])
            for name in sorted({name for _, written in results for name in written})
        }
        return Pass({name: codes[places] for name, codes in edits.items()}, [each for each, _ in results], places)

    def table(self) -> tuple[pd.DataFrame, list[str]]:
        """The jobs as edited, and a sentence on each edit that a table cannot hold."""
        jobs, notes = self.jobs.copy(), []
        resubmitted = self.changed_rows({REQUEST_KEY, "requirements", "rank", "jobuniverse", "jobvmmemory"})
        gains_retries = self._gains_retries()
        resubmitted |= gains_retries
        if resubmitted.any():
            for name in ("requirements", "rank"):
                _put(jobs, f"{name}_expr", resubmitted, self._mapped(name, _text))
            retries = np.array([kind.retries for kind in self._submitted], object)[self._kinds]
            _put(jobs, "retry_request_memory", resubmitted, retries)
            _put(jobs, "retry_request_memory", gains_retries, self._mapped(_RETRY_LIST, _as_retry_line))
            jobs[AS_QUEUED] = resubmitted | (jobs[AS_QUEUED].eq(True) if AS_QUEUED in jobs else False)
        for name in sorted(set(self._edited) - {"requirements", "rank"}):
            rows = self.changed_rows({name})
            if name.startswith(MACRO_PREFIX) or not rows.any():
                continue
            if name == REQUEST_KEY:
                _put(jobs, "request_memory_mib", rows, self._mapped(name, _size).astype(np.float64))
                texts = self._mapped(name, lambda tree: None if _size(tree) is not None else _text(tree))
                _put(jobs, "request_memory_expr", rows, texts)
            elif name in _SIZE_COLUMNS:
                notes += self._put_size(jobs, name, rows)
            else:
                self._put_attribute(jobs, name, rows)
        return jobs, notes

    def _gains_retries(self) -> Array:
        """Marks the jobs to which a transform gave what condor_submit writes for a list of retries."""
        rows = self.changed_rows({_RETRY_LIST})
        if not (rows.any() and self.config.release.has_memory_retries):
            return np.zeros(len(self.jobs), bool)
        for name, word in (
            ("transformonevict", "RequestMemory"),
            ("transformbody_requestmemory", "RetryRequestMemory["),
        ):
            rows &= np.char.find(self._mapped(name, _text).astype(str), word) >= 0
        return rows & pd.notna(self._mapped(_RETRY_LIST, _as_retry_line))

    def _put_size(self, jobs: pd.DataFrame, name: str, rows: Array) -> list[str]:
        column = _SIZE_COLUMNS[name]
        places, values = self.each(rows, lambda job: _size(as_tree(value_of(job.get(name, UNDEFINED_LITERAL), job))))
        sizes = np.ceil(np.array([*values, None], np.float64))[places]
        is_known = ~np.isnan(sizes) | ((self.codes(name) == UNSET) & (column != "cpus"))
        _put(jobs, column, rows & is_known, np.clip(sizes, JOB_COLUMNS[column].least, JOB_COLUMNS[column].most))
        jobs["cpus"] = jobs["cpus"].astype(np.int64)
        spelling = self._spellings.get(name, name)
        left = f"a transform leaves {spelling} no number before a match, so those jobs keep their own"
        return [left] if (rows & ~is_known).any() else []

    def _put_attribute(self, jobs: pd.DataFrame, name: str, rows: Array) -> None:
        def is_plain(tree: Expr | None) -> bool:
            return isinstance(tree, Literal) and isinstance(tree.value, int | float | str) and "periodic" not in name

        spelling = self._spellings.get(name, name)
        values, texts = column_named(jobs, spelling), column_named(jobs, spelling + EXPRESSION_SUFFIX)
        if name.startswith("periodic"):
            for column in jobs.columns:
                if column != texts and column.lower().removesuffix(EXPRESSION_SUFFIX).replace("_", "") == name:
                    jobs[column] = jobs[column].mask(rows)
        if values in jobs:
            jobs[values] = whole_if_gappy(jobs[values]).astype(object)
        elif (own := column_named(self._attributes, name)) in self._attributes:
            jobs[values] = self._attributes[own].astype(object)
        _put(jobs, values, rows, self._mapped(name, lambda tree: value_of(tree) if tree and is_plain(tree) else None))
        _put(jobs, texts, rows, self._mapped(name, lambda tree: None if is_plain(tree) else _text(tree)))
        if values in jobs:
            is_integer = pd.api.types.infer_dtype(jobs[values]) == "integer"
            jobs[values] = jobs[values].astype("Int64") if is_integer else jobs[values]

    def _mapped(self, name: str, function: Callable[[Expr | None], Any]) -> Array:
        distinct, places = np.unique(self.codes(name), return_inverse=True)
        return np.array([function(self.trees[code]) for code in distinct], object)[places]

    def _original(self, name: str) -> Array:
        if name not in self._as_submitted:
            self._as_submitted[name] = self._made(name)
        return self._as_submitted[name]

    def _made(self, name: str) -> Array:
        if name in _SIZE_COLUMNS:
            return self._coded(whole_numbers(self.jobs, _SIZE_COLUMNS[name]), as_tree)
        if name == "imagesize":
            return self._coded(
                submitted_image_kib(self.jobs, self._image_size_kib),
                lambda kib: as_tree(value_of(rounded_by_schedd(self.config, "ImageSize", as_tree(kib)))),
            )
        if name in _FROM_SUBMIT:
            return self._written_by_submit(name)
        codes = np.full(len(self.jobs), self.code(Literal(_AT_FIRST[name]) if name in _AT_FIRST else None))
        for suffix, reader in (("", as_tree), (EXPRESSION_SUFFIX, parse)):
            if (column := column_named(self._attributes, name + suffix)) in self._attributes:
                given = self._coded(whole_if_gappy(self._attributes[column]), reader)
                codes = np.where(given == UNSET, codes, given)
        return codes

    def _written_by_submit(self, name: str) -> Array:
        trees = [
            {
                REQUEST_KEY: None if kind.request == UNDEFINED_LITERAL else kind.request,
                "requirements": kind.requirements,
                "rank": kind.rank,
                "jobuniverse": Literal(int(kind.universe.number)),
            }[name]
            for kind in self._submitted
        ]
        codes = np.array([self.code(tree) for tree in trees])[self._kinds]
        if name != REQUEST_KEY:
            return codes
        numbers = self._coded(whole_numbers(self.jobs, "request_memory_mib"), as_tree)
        return np.where(codes == self.code(var.REQUEST_MEMORY), numbers, codes)

    def _coded(self, cells: pd.Series, reader: Callable[[Any], Expr]) -> Array:
        numbers, firsts = groups(len(cells), [cells.map(repr) if cells.dtype == object else cells])
        distinct = cells.iloc[firsts]
        trees = [
            None if is_gap else reader(cell) for cell, is_gap in zip(distinct.tolist(), distinct.isna(), strict=True)
        ]
        return np.array([self.code(tree) for tree in trees])[numbers]


class _RowAd(MutableMapping[str, Expr]):
    """One job, which notes what is read of it and keeps what is written to itself."""

    def __init__(self, ads: QueueAds, row: int) -> None:
        self._ads, self._row, self._names = ads, row, ads.names()
        self.read: set[str] = set()
        self.lacking: set[str] = set()
        self.written: dict[str, Expr | None] = {}

    def __getitem__(self, name: str) -> Expr:
        if name in self.written:
            tree = self.written[name]
        elif name in self._names:
            self.read.add(name)
            tree = self._ads.trees[self._ads.codes(name)[self._row]]
        else:
            self.lacking.add(name)
            tree = None
        if tree is None:
            raise KeyError(name)
        return tree

    def __setitem__(self, name: str, tree: Expr) -> None:
        self.written[name] = tree

    def __delitem__(self, name: str) -> None:
        self.written[name] = None

    def __iter__(self) -> Iterator[str]:
        """Also the names that only other jobs have, since telling would be to read them all."""
        return iter(self._names | set(self.written))

    def __len__(self) -> int:
        return len(self._names)


def _text(tree: Expr | None) -> str:
    return unparse(tree or UNDEFINED_LITERAL)


def _as_retry_line(tree: Expr | None) -> str | None:
    sizes = list(map(_size, tree.operands)) if isinstance(tree, Apply) and tree.name == "{}" else []
    whole = [math.ceil(size) for size in sizes if size]
    return ", ".join(map(str, whole)) if sizes and sizes == sorted(set(whole)) else None


def _size(tree: Expr | None) -> float | None:
    is_number = isinstance(tree, Literal) and type(tree.value) in (int, float)
    size = float(tree.value) if is_number else math.nan  # type: ignore[union-attr, arg-type]
    return min(max(size, 0), 2**40) if math.isfinite(size) else None


def _put(jobs: pd.DataFrame, column: str, rows: Array, cells: Array) -> None:
    """Write the marked rows of a column. A column is not made for nothing but gaps."""
    if column in jobs or pd.notna(cells[rows]).any():
        kept = jobs[column].to_numpy(cells.dtype, na_value=np.nan) if column in jobs else np.nan
        merged = pd.Series(np.where(rows, cells, kept), jobs.index, cells.dtype)
        is_text = column.endswith(EXPRESSION_SUFFIX) or column == "retry_request_memory"
        jobs[column] = merged.astype(str).where(merged.notna()) if is_text else merged
