"""The two tables as ads: a few forms, and columns of values for their variables.

Only the columns that some expression reads are taken in, so a wide history costs no more than a narrow one.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from slotwise.classad.columns import Columns, groups
from slotwise.classad.functions import SCOPE_READERS
from slotwise.classad.parser import parse
from slotwise.classad.tree import Apply, Attribute, Expr, Literal, Variable, nodes
from slotwise.classad.vm import Array
from slotwise.inputs.tables import EXPRESSION_SUFFIX
from slotwise.model.assumptions import Assumptions
from slotwise.model.memo import Memo
from slotwise.model.pool import Pool
from slotwise.model.submitted import (
    JOB_POLICY,
    Lines,
    distinct_lines,
    job_attributes,
    submitted_as,
    submitted_image_kib,
    takes_default,
    whole_if_gappy,
    whole_numbers,
    whole_numbers_or,
)
from slotwise.policy.config import Config
from slotwise.rules import attributes as var
from slotwise.rules import defrag
from slotwise.rules.ads import JobForm, SlotForm
from slotwise.rules.schedd import periodic
from slotwise.rules.submit.memory import retry_tree

_Form = TypeVar("_Form")
_SOURCE_TEXT = "eval()"


@dataclass(frozen=True)
class Side(Generic[_Form]):
    forms: list[_Form]
    form_of_row: Array
    columns: Columns
    reads_source_text: bool = False
    """Whether some expression calls a function such as eval, to which a literal is more than its value."""


class _Attributes:
    """A table's attributes. `values` and `expressions` give the names of their columns by lower-case name."""

    def __init__(self, owner: str, table: pd.DataFrame) -> None:
        self.owner, self.table, columns = owner, table, table.columns.tolist()
        self.values = {name.lower(): name for name in columns if not name.endswith(EXPRESSION_SUFFIX)}
        texts = (name for name in columns if name.endswith(EXPRESSION_SUFFIX))
        self.expressions = {name.removesuffix(EXPRESSION_SUFFIX).lower(): name for name in texts}
        self.names = frozenset([*self.values, *self.expressions])
        self._names_behind: dict[str, frozenset[str]] = {}

    def names_behind(self, name: str) -> frozenset[str]:
        """Those in an attribute's expressions."""
        if name in self.expressions and name not in self._names_behind:
            self._names_behind[name] = _names_in_all(map(parse, self.table[self.expressions[name]].dropna().unique()))
        return self._names_behind.get(name, frozenset())

    def columns(self, read: frozenset[str]) -> dict[Variable, pd.Series]:
        return {self._variable(name): whole_if_gappy(self._cells(name)) for name in read & self.values.keys()}

    def distinctions(self, read: frozenset[str], others: frozenset[str]) -> list[pd.Series]:
        """What sets forms apart: an expression's text, and a gap through which a name falls to the other ad."""
        gaps = [self._cells(name).isna() for name in read & others & self.values.keys()]
        return [self.table[self.expressions[name]] for name in read & self.expressions.keys()] + gaps

    def ads(self, rows: Array, read: frozenset[str], others: frozenset[str]) -> list[tuple[tuple[str, Expr], ...]]:
        entries: list[list[tuple[str, Expr] | None]] = []
        for name in sorted(read):
            of_value = name, self._variable(name)
            has_value = np.full(len(rows), name not in others)
            if name in self.values and name in others:
                has_value = self._cells(name).notna().to_numpy()[rows]
            own: list[tuple[str, Expr] | None] = [of_value if each else None for each in has_value.tolist()]
            if name in self.expressions:
                texts = self.table[self.expressions[name]].array.take(rows).tolist()
                of_text = {text: (name, parse(text)) for text in set(texts) if isinstance(text, str)}
                own = [of_text.get(text, entry) for text, entry in zip(texts, own, strict=True)]
            entries.append(own)
        return [tuple(filter(None, ad)) for ad in zip(*entries, [None] * len(rows), strict=True)]

    def _cells(self, name: str) -> pd.Series:
        return self.table[self.values[name]]

    def _variable(self, name: str) -> Variable:
        return Variable(self.owner, self.expressions.get(name) or self.values[name])


class _PlainForms(NamedTuple):
    """The jobs' forms, so far without attributes."""

    forms: list[JobForm]
    form_of_row: Array
    read: frozenset[str]


@lru_cache(maxsize=50_000)
def _names_in(tree: Expr) -> frozenset[str]:
    found = set()
    for node in nodes(tree):
        if isinstance(node, Attribute):
            found.add(node.name.lower())
        elif isinstance(node, Literal) and isinstance(node.value, str):  # It may be handed to eval().
            found.update(word.lower() for word in re.findall(r"[A-Za-z_]\w*", node.value))
        elif isinstance(node, Apply) and node.name in SCOPE_READERS and node.name != ".":
            found.add(_SOURCE_TEXT)
    return frozenset(found)


def _names_in_all(trees: Iterable[Expr]) -> frozenset[str]:
    return frozenset().union(*map(_names_in, set(trees)))


def describe(
    config: Config,
    pool: Pool,
    jobs: pd.DataFrame,
    assumptions: Assumptions,
    also_read: Iterable[Expr] = (),
    memo: Memo | None = None,
) -> tuple[Side[JobForm], Side[SlotForm]]:
    """The jobs and slots as the rules see them. `config` is that of the submit and central machines."""
    memo = memo or Memo()
    of_jobs, of_slots = memo(_attributes_of_jobs, config, jobs), _Attributes(var.SLOT, pool.slot_attributes)
    lines = memo(distinct_lines, jobs)
    plain = memo(_plain_forms, config, lines, memo(_forms_with_requests, config, lines))
    trees = [config.tree(f"NEGOTIATOR_{when}_JOB_RANK") for when in ("PRE", "POST")]
    trees += [*periodic.system_trees(config), *defrag.trees(config), *map(Attribute, ("TotalMemory", *JOB_POLICY))]
    trees += [tree for startd in pool.startds for tree in startd.trees()]
    read = new = plain.read | _names_in_all(filter(None, [*trees, *also_read]))
    while new := frozenset().union(*(side.names_behind(name) for side in (of_jobs, of_slots) for name in new)) - read:
        read |= new
    own, shared = read & of_jobs.names, read & of_jobs.names & of_slots.names
    reads_source_text = _SOURCE_TEXT in read
    columns = memo(_job_columns, jobs, of_jobs, own, assumptions)
    return (
        memo(_job_side, columns, of_jobs, plain, own, shared, reads_source_text),
        _slot_side(pool, of_slots, read & of_slots.names, shared, reads_source_text),
    )


def _attributes_of_jobs(config: Config, jobs: pd.DataFrame) -> _Attributes:
    return _Attributes(var.JOB, job_attributes(config, jobs))


def _forms_with_requests(config: Config, lines: Lines) -> list[JobForm | None]:
    """Those on which the default request has no bearing."""
    return [None if takes_default(each) else _job_form(config, each) for each in lines.distinct]


def _plain_forms(config: Config, lines: Lines, with_requests: list[JobForm | None]) -> _PlainForms:
    forms = (form or _job_form(config, each) for form, each in zip(with_requests, lines.distinct, strict=True))
    # Texts that differ may still give one form, as a recorded Requirements and a plain one do.
    numbers: dict[JobForm, int] = {}
    form_of_kind = [numbers.setdefault(form, len(numbers)) for form in forms]
    trees = (tree for form in numbers for tree in (form.request, form.requirements, form.rank, form.retry))
    return _PlainForms(list(numbers), np.array(form_of_kind)[lines.of_job], _names_in_all(trees))


def _job_side(
    columns: Columns,
    attributes: _Attributes,
    plain: _PlainForms,
    read: frozenset[str],
    shared: frozenset[str],
    reads_source_text: bool,
) -> Side[JobForm]:
    """Slots have the `shared` attributes too."""
    form_of_row, firsts = groups(columns.length, [plain.form_of_row, *attributes.distinctions(read, shared)])
    ads, numbers = attributes.ads(firsts, read, shared), plain.form_of_row[firsts].tolist()
    forms = [replace(plain.forms[number], attributes=ad) for number, ad in zip(numbers, ads, strict=True)]
    return Side(forms, form_of_row, columns, reads_source_text)


def _slot_side(
    pool: Pool, attributes: _Attributes, read: frozenset[str], shared: frozenset[str], reads_source_text: bool
) -> Side[SlotForm]:
    startd_of_slot = pool.slots["startd"].to_numpy()
    form_of_row, firsts = groups(len(pool.slots), [startd_of_slot, *attributes.distinctions(read, shared)])
    startds = [pool.startds[number] for number in startd_of_slot[firsts]]
    forms = list(map(SlotForm, startds, attributes.ads(firsts, read, shared)))
    return Side(forms, form_of_row, Columns(len(pool.slots), attributes.columns(read)), reads_source_text)


def _job_form(config: Config, line: Mapping[str, Any]) -> JobForm:
    kind = submitted_as(config, line)
    form = JobForm(request=kind.request, requirements=kind.requirements, rank=kind.rank, is_vm=kind.universe.is_vm)
    return replace(form, retry=retry_tree(kind.retries)) if kind.retries else form


def _job_columns(
    jobs: pd.DataFrame, attributes: _Attributes, read: frozenset[str], assumptions: Assumptions
) -> Columns:
    requests = {
        var.REQUEST_CPUS: jobs["cpus"],
        var.REQUEST_DISK: whole_numbers_or(jobs, "request_disk_kib", 1),
        var.REQUEST_GPUS: whole_numbers(jobs, "request_gpus"),
        var.REQUEST_VM_MEMORY: whole_numbers(jobs, "vm_memory_mib"),
        var.SUBMITTED_IMAGE_KIB: submitted_image_kib(jobs, assumptions.image_size_kib),
    }
    return Columns(len(jobs), attributes.columns(read) | requests)
