"""Merging the forms of one side whose expressions differ only in their texts and numbers."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from slotwise.classad.parameters import Shaped, shaped
from slotwise.classad.tree import Apply, Expr, Literal, Variable
from slotwise.classad.values import Scalar
from slotwise.model.ad_templates import Side
from slotwise.rules.ads import JobForm, SlotForm
from slotwise.rules.attributes import JOB
from slotwise.rules.startd import Startd

_Form = TypeVar("_Form", JobForm, SlotForm)
_Place = str
"""A field of a form, with the name of an attribute."""
_TAKEN = Variable("", "")
_MAY_BE_PARAMETERS = ("attributes", "advertised", "request")


def merged(side: Side[_Form], owner: str) -> Side[_Form]:
    """The same ads in fewer forms. What told the forms apart is in columns."""
    if len(side.forms) == 1 or side.reads_source_text:
        return side
    parts = list(map(_job_taken_apart if owner == JOB else _taken_apart, side.forms))
    trees: dict[_Place, set[Expr]] = defaultdict(set)
    for _, own_trees in parts:
        for place, tree in own_trees:
            trees[place].add(tree)
    shapes = {place: shaped(its_trees, owner, place) for place, its_trees in trees.items()}
    values: dict[Variable, dict[int, Scalar]] = defaultdict(dict)
    number_of: dict[object, int] = {}
    forms: list[_Form] = []
    numbers: list[int] = []
    for row, (rest, own_trees) in enumerate(parts):
        own: list[Shaped] = [shapes[place][tree] for place, tree in own_trees]
        for each in own:
            for parameter, value in each.values.items():
                values[parameter][row] = value
        numbers.append(number_of.setdefault((rest, *(each.shape for each in own)), len(forms)))
        if numbers[-1] == len(forms):
            forms.append(_with_trees(side.forms[row], "", lambda place, tree: shapes[place][tree].shape))
    columns = {parameter: _column(by_form, side) for parameter, by_form in values.items()}
    return replace(
        side,
        forms=forms,
        form_of_row=np.array(numbers)[side.form_of_row],
        columns=side.columns.extended(columns),
    )


def _taken_apart(form: JobForm | SlotForm) -> tuple[object, list[tuple[_Place, Expr]]]:
    """The form without its trees, and those trees."""
    trees: list[tuple[_Place, Expr]] = []

    def taken(place: _Place, tree: Expr) -> Expr:
        trees.append((place, tree))
        return _TAKEN

    return _with_trees(form, "", taken), trees


_job_taken_apart = lru_cache(maxsize=20_000)(_taken_apart)
"""Most jobs' forms are the same from one policy to the next."""


def _with_trees(part: Any, place: _Place, changed: Callable[[_Place, Expr], Expr]) -> Any:
    """A rule that is a plain number stays one, since there are short cuts for those."""
    if isinstance(part, Apply) or (isinstance(part, Literal) and place.startswith(_MAY_BE_PARAMETERS)):
        return changed(place, part)
    if isinstance(part, tuple):
        if len(part) == 2 and isinstance(part[0], str):
            return part[0], _with_trees(part[1], f"{place} {part[0]}", changed)
        return tuple(_with_trees(each, place, changed) for each in part)
    if isinstance(part, Startd):  # The engine has these of each slot. A rule only asks whether there are VMs.
        part = replace(part, claim_worklife_s=0, vm_max_number=0, vm_memory_mib=min(part.vm_memory_mib, 1))
    if isinstance(part, JobForm | SlotForm | Startd):
        return type(part)(**{name: _with_trees(each, name, changed) for name, each in vars(part).items()})
    return part


def _column(by_form: dict[int, Scalar], side: Side[Any]) -> pd.Series:
    """A row whose form does not read it gets any of the values, so that the column keeps one type."""
    cells = pd.Series(list(by_form.values()))
    places = np.zeros(len(side.forms), np.int64)
    places[list(by_form)] = np.arange(len(by_form))
    if cells.dtype.kind not in "if":
        cells = cells.astype("category")
    return cells.take(places[side.form_of_row]).reset_index(drop=True)
