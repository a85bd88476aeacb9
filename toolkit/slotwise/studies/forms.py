"""The two tables as ads: a few forms, and columns of values for their variables.

Only the columns that some expression reads are taken in, so a wide history costs no more than a narrow one.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np
import pandas as pd

from slotwise.classad.columns import Columns, groups
from slotwise.classad.parser import parse
from slotwise.classad.tree import Attribute, Expr, Literal, Variable, nodes
from slotwise.classad.vm import Array
from slotwise.inputs.tables import EXPRESSION_SUFFIX, JOB_COLUMNS, JOB_EXPRESSIONS, attributes_of, is_vm
from slotwise.policy.config import Config
from slotwise.rules import attributes as var
from slotwise.rules.ads import JobForm, SlotForm
from slotwise.rules.submit import default_request
from slotwise.studies.assumptions import Assumptions
from slotwise.studies.pool import Pool

_Form = TypeVar("_Form")


@dataclass(frozen=True)
class Side(Generic[_Form]):
    forms: list[_Form]
    form_of_row: Array
    columns: Columns


@dataclass(frozen=True)
class _Attributes:
    """A table's attributes, by lower-case name."""

    owner: str
    values: dict[str, pd.Series]
    expressions: dict[str, pd.Series]

    @classmethod
    def of(cls, owner: str, table: pd.DataFrame) -> "_Attributes":
        values = {name.lower(): table[name] for name in table if not name.endswith(EXPRESSION_SUFFIX)}
        texts = {name[: -len(EXPRESSION_SUFFIX)].lower(): table[name] for name in table if name.lower() not in values}
        return cls(owner, values, texts)

    def names(self) -> set[str]:
        return {*self.values, *self.expressions}

    def columns(self, read: set[str]) -> dict[Variable, pd.Series]:
        return {self._variable(name): _whole_if_gappy(self.values[name]) for name in read & set(self.values)}

    def distinctions(self, read: set[str], other: "_Attributes") -> list[pd.Series]:
        """What sets forms apart: an expression's text, and a gap through which a name falls to the other ad."""
        gaps = [self.values[name].isna() for name in read & set(self.values) & other.names()]
        return [self.expressions[name] for name in read & set(self.expressions)] + gaps

    def ad(self, row: int, read: set[str], other: "_Attributes") -> tuple[tuple[str, Expr], ...]:
        ad: dict[str, Expr] = {}
        for name in sorted(read & self.names()):
            if name in self.expressions and pd.notna(text := self.expressions[name].iloc[row]):
                ad[name] = parse(text)
            elif name not in other.names() or (name in self.values and pd.notna(self.values[name].iloc[row])):
                ad[name] = self._variable(name)
        return tuple(ad.items())

    def _variable(self, name: str) -> Variable:
        return Variable(self.owner, str((self.values | self.expressions)[name].name))


def _whole_if_gappy(column: pd.Series) -> pd.Series:
    """pandas makes reals of integers with gaps, and ClassAds divide the two differently."""
    is_gappy_real = column.dtype == np.float64 and column.isna().any()
    return (
        column.astype("Int64")
        if is_gappy_real and ((column % 1 == 0) & (column.abs() < 2**53)).sum() == column.count()
        else column
    )


def _names_in(trees: Iterable[Expr]) -> set[str]:
    found = set()
    for tree in trees:
        for node in nodes(tree):
            if isinstance(node, Attribute):
                found.add(node.name.lower())
            elif isinstance(node, Literal) and isinstance(node.value, str):  # It may be handed to eval().
                found.update(word.lower() for word in re.findall(r"[A-Za-z_]\w*", node.value))
    return found


def describe(
    config: Config, pool: Pool, jobs: pd.DataFrame, assumptions: Assumptions
) -> tuple[Side[JobForm], Side[SlotForm]]:
    """The jobs and slots as the rules see them. `config` is that of the submit and central machines."""
    job_attributes = _Attributes.of(var.JOB, _job_table(jobs))
    slot_attributes = _Attributes.of(var.SLOT, pool.slot_attributes)
    trees = [config.tree(f"NEGOTIATOR_{when}_JOB_RANK") for when in ("PRE", "POST")]
    trees += [default_request(config), parse("TotalMemory"), *(tree for each in pool.startds for tree in each.trees())]
    for name, reader in JOB_EXPRESSIONS.items():
        trees += map(reader, jobs[name].dropna().unique()) if name in jobs else ()
    read: set[str] = set()
    new = _names_in(filter(None, trees))
    while new:
        read |= new
        texts = [
            side.expressions[name] for side in (job_attributes, slot_attributes) for name in new & set(side.expressions)
        ]
        new = _names_in(parse(text) for column in texts for text in column.dropna().unique()) - read

    vm_jobs = is_vm(jobs)
    own_texts = [jobs[name] for name in JOB_EXPRESSIONS if name in jobs]
    job_forms, first_jobs = groups(
        len(jobs),
        [vm_jobs, jobs["request_memory_mib"].isna(), *own_texts, *job_attributes.distinctions(read, slot_attributes)],
    )
    slot_forms, first_slots = groups(
        len(pool.slots), [pool.slots["startd"], *slot_attributes.distinctions(read, job_attributes)]
    )
    return (
        Side(
            [
                _job_form(
                    config, jobs.iloc[row], job_attributes.ad(row, read, slot_attributes), bool(vm_jobs.iloc[row])
                )
                for row in first_jobs
            ],
            job_forms,
            Columns(
                len(jobs), job_attributes.columns(read) | _request_columns(jobs, job_attributes.values, assumptions)
            ),
        ),
        Side(
            [
                SlotForm(pool.startds[pool.slots["startd"].iloc[row]], slot_attributes.ad(row, read, job_attributes))
                for row in first_slots
            ],
            slot_forms,
            Columns(len(pool.slots), slot_attributes.columns(read)),
        ),
    )


def _job_form(config: Config, job: pd.Series, attributes: tuple[tuple[str, Expr], ...], runs_vm: bool) -> JobForm:
    request, requirements, rank, retry = (
        reader(job[name]) if pd.notna(job.get(name)) else None for name, reader in JOB_EXPRESSIONS.items()
    )
    if request is None and pd.isna(job["request_memory_mib"]):
        request = var.REQUEST_VM_MEMORY if runs_vm else default_request(config)
    form = JobForm(attributes, is_vm=runs_vm)
    form = replace(
        form, request=request or form.request, requirements=requirements or form.requirements, rank=rank or form.rank
    )
    # condor_submit drops the retries of a job whose request is an expression.
    may_retry = config.release.has_memory_retries and (request is None or isinstance(request, Literal))
    return replace(form, retry=retry) if retry and may_retry else form


def _job_table(jobs: pd.DataFrame) -> pd.DataFrame:
    own = {"Owner": jobs["user"], "User": jobs["user"], "QDate": jobs["submit_s"].astype(np.int64)}
    return attributes_of(jobs, JOB_COLUMNS, own, {})


def _request_columns(
    jobs: pd.DataFrame, given: Mapping[str, pd.Series], assumptions: Assumptions
) -> dict[Variable, pd.Series]:
    def whole(column: pd.Series | None, if_empty: int | None = None) -> pd.Series:
        numbers = pd.Series(np.nan, jobs.index) if column is None else pd.to_numeric(column, errors="coerce")
        numbers = np.ceil(numbers.astype(np.float64))
        return numbers.astype("Int64") if if_empty is None else numbers.fillna(if_empty).astype(np.int64)

    image = next((given[name] for name in ("imagesize", "executablesize_raw", "executablesize") if name in given), None)
    return {
        var.REQUEST_CPUS: jobs["cpus"],
        var.REQUEST_DISK: whole(jobs.get("request_disk_kib"), 1),
        var.REQUEST_GPUS: whole(jobs.get("request_gpus")),
        var.REQUEST_VM_MEMORY: whole(jobs.get("vm_memory_mib")),
        var.SUBMITTED_IMAGE_KIB: whole(image, assumptions.image_size_kib),
    }
