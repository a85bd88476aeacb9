"""The two tables as ads: a few forms, and columns of values for their variables.

Only the columns that some expression reads are taken in, so a wide history costs no more than a narrow one.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Generic, TypeVar

import numpy as np
import pandas as pd

from slotwise.classad.columns import Columns, groups
from slotwise.classad.functions import SCOPE_READERS
from slotwise.classad.parser import parse
from slotwise.classad.tree import Apply, Attribute, Expr, Literal, Variable, nodes
from slotwise.classad.vm import Array
from slotwise.inputs.tables import EXPRESSION_SUFFIX
from slotwise.model.assumptions import Assumptions
from slotwise.model.pool import Pool
from slotwise.model.submitted import (
    JOB_POLICY,
    Submitted,
    job_attributes,
    submitted,
    submitted_image_kib,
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
        return {self._variable(name): whole_if_gappy(self.values[name]) for name in read & set(self.values)}

    def distinctions(self, read: set[str], other: "_Attributes") -> list[pd.Series]:
        """What sets forms apart: an expression's text, and a gap through which a name falls to the other ad."""
        gaps = [self.values[name].isna() for name in read & set(self.values) & other.names()]
        return [self.expressions[name] for name in read & set(self.expressions)] + gaps

    def ads(self, rows: Array, read: set[str], other: "_Attributes") -> list[tuple[tuple[str, Expr], ...]]:
        ads: list[list[tuple[str, Expr]]] = [[] for _ in rows]
        for name in sorted(read & self.names()):
            texts = self.expressions[name].iloc[rows].tolist() if name in self.expressions else [None] * len(rows)
            has_value = np.full(len(rows), name not in other.names())
            if name in self.values:
                has_value |= self.values[name].iloc[rows].notna().to_numpy()
            variable = self._variable(name)
            for ad, text, is_variable in zip(ads, texts, has_value.tolist(), strict=True):
                if isinstance(text, str) or is_variable:
                    ad.append((name, parse(text) if isinstance(text, str) else variable))
        return list(map(tuple, ads))

    def _variable(self, name: str) -> Variable:
        return Variable(self.owner, str((self.values | self.expressions)[name].name))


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


def describe(
    config: Config, pool: Pool, jobs: pd.DataFrame, assumptions: Assumptions, also_read: Iterable[Expr] = ()
) -> tuple[Side[JobForm], Side[SlotForm]]:
    """The jobs and slots as the rules see them. `config` is that of the submit and central machines."""
    job_side = _Attributes.of(var.JOB, job_attributes(config, jobs))
    slot_side = _Attributes.of(var.SLOT, pool.slot_attributes)
    kind_of_job, kinds = submitted(config, jobs)
    plain_forms = [_job_form(kind) for kind in kinds]
    trees = [config.tree(f"NEGOTIATOR_{when}_JOB_RANK") for when in ("PRE", "POST")]
    trees += [*periodic.system_trees(config), *defrag.trees(config), *map(Attribute, ("TotalMemory", *JOB_POLICY))]
    trees += [tree for startd in pool.startds for tree in startd.trees()]
    trees += [tree for form in plain_forms for tree in (form.request, form.requirements, form.rank, form.retry)]
    read = _names_read(filter(None, [*trees, *also_read]), (job_side, slot_side))

    # Texts that differ may still give one form, as a recorded Requirements and a plain one do.
    form_of_kind = pd.factorize(pd.Series(plain_forms, dtype=object))[0]
    job_forms, first_jobs = groups(len(jobs), [form_of_kind[kind_of_job], *job_side.distinctions(read, slot_side)])
    slot_forms, first_slots = groups(len(pool.slots), [pool.slots["startd"], *slot_side.distinctions(read, job_side)])
    job_ads, slot_ads = job_side.ads(first_jobs, read, slot_side), slot_side.ads(first_slots, read, job_side)
    plain = [plain_forms[kind] for kind in kind_of_job[first_jobs]]
    startds = [pool.startds[number] for number in pool.slots["startd"].to_numpy()[first_slots]]
    return (
        Side(
            [replace(form, attributes=ad) for form, ad in zip(plain, job_ads, strict=True)],
            job_forms,
            Columns(len(jobs), job_side.columns(read) | _request_columns(jobs, assumptions)),
            _SOURCE_TEXT in read,
        ),
        Side(
            list(map(SlotForm, startds, slot_ads)),
            slot_forms,
            Columns(len(pool.slots), slot_side.columns(read)),
            _SOURCE_TEXT in read,
        ),
    )


def _names_read(trees: Iterable[Expr], sides: tuple[_Attributes, ...]) -> set[str]:
    """The names in the trees, and in the attributes that those lead to."""
    read: set[str] = set()
    while new := set().union(*map(_names_in, set(trees))) - read:
        read |= new
        texts = [side.expressions[name] for side in sides for name in new & set(side.expressions)]
        trees = [parse(text) for column in texts for text in column.dropna().unique()]
    return read


def _job_form(kind: Submitted) -> JobForm:
    form = JobForm(request=kind.request, requirements=kind.requirements, rank=kind.rank, is_vm=kind.universe.is_vm)
    return replace(form, retry=retry_tree(kind.retries)) if kind.retries else form


def _request_columns(jobs: pd.DataFrame, assumptions: Assumptions) -> dict[Variable, pd.Series]:
    return {
        var.REQUEST_CPUS: jobs["cpus"],
        var.REQUEST_DISK: whole_numbers_or(jobs, "request_disk_kib", 1),
        var.REQUEST_GPUS: whole_numbers(jobs, "request_gpus"),
        var.REQUEST_VM_MEMORY: whole_numbers(jobs, "vm_memory_mib"),
        var.SUBMITTED_IMAGE_KIB: submitted_image_kib(jobs, assumptions.image_size_kib),
    }
