"""Merging the forms of one side whose expressions differ only in their texts and numbers."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from slotwise.classad.columns import Columns
from slotwise.classad.parameters import shaped
from slotwise.classad.tree import Apply, Expr, Literal, Variable
from slotwise.classad.values import Scalar
from slotwise.model.ad_templates import Side
from slotwise.rules.ads import JobForm, SlotForm
from slotwise.rules.startd import Startd

_Form = TypeVar("_Form", JobForm, SlotForm)
_MAY_BE_PARAMETERS = ("attributes", "advertised", "request")


def merged(side: Side[_Form], owner: str) -> Side[_Form]:
    """The same ads in fewer forms. What told the forms apart is in columns."""
    if len(side.forms) == 1 or side.reads_source_text:
        return side
    trees: dict[str, dict[Expr, None]] = defaultdict(dict)
    for form in side.forms:
        _with_trees(form, "", lambda label, tree: trees[label].setdefault(tree) or tree)
    shapes = {label: shaped(its_trees, owner, label) for label, its_trees in trees.items() if len(its_trees) > 1}
    values: dict[Variable, dict[int, Scalar]] = defaultdict(dict)
    forms: dict[_Form, int] = {}
    numbers: list[int] = []

    def shape_of(label: str, tree: Expr) -> Expr:
        if label not in shapes:
            return tree
        for parameter, value in shapes[label][tree].values.items():
            values[parameter][len(numbers)] = value
        return shapes[label][tree].shape

    for form in side.forms:
        numbers.append(forms.setdefault(_with_trees(form, "", shape_of), len(forms)))
    columns = {parameter: _column(by_form, side) for parameter, by_form in values.items()}
    return replace(
        side,
        forms=list(forms),
        form_of_row=np.array(numbers)[side.form_of_row],
        columns=Columns(side.columns.length, {**side.columns.columns, **columns}),
    )


def _with_trees(part: Any, label: str, changed: Callable[[str, Expr], Expr]) -> Any:
    """A rule that is a plain number stays one, since there are short cuts for those."""
    if isinstance(part, Apply) or (isinstance(part, Literal) and label.startswith(_MAY_BE_PARAMETERS)):
        return changed(label, part)
    if isinstance(part, tuple):
        if len(part) == 2 and isinstance(part[0], str):
            return part[0], _with_trees(part[1], f"{label} {part[0]}", changed)
        return tuple(_with_trees(each, label, changed) for each in part)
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
