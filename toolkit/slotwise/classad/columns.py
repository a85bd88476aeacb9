"""The attributes that stay fixed while compiled code runs, held as columns of a table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from slotwise.classad import vm
from slotwise.classad.ad import as_tree
from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import Variable
from slotwise.classad.values import ERROR, UNDEFINED, Value
from slotwise.classad.vm import Array, Tagged


def tagged(value: Value) -> Tagged | None:
    """The value as a register holds it; None for text, lists and ads, which the VM does not know."""
    if isinstance(value, int):
        return vm.BOOLEAN if isinstance(value, bool) else vm.INTEGER, int(value)
    if isinstance(value, float):
        return vm.REAL, int(np.float64(value).view(np.int64))
    if value is UNDEFINED or value is ERROR:
        return vm.UNDEFINED if value is UNDEFINED else vm.ERROR, 0
    return None


def untagged(tag: int, bits: int) -> Value:
    if tag == vm.REAL:
        return float(np.int64(bits).view(np.float64))
    values: dict[int, Value] = {vm.INTEGER: int(bits), vm.BOOLEAN: bool(bits), vm.UNDEFINED: UNDEFINED}
    return values.get(tag, ERROR)


def groups(length: int, columns: Sequence[Any]) -> tuple[Array, Array]:
    """Number the distinct combinations of the columns' values: each row's group, and each group's first row."""
    numbers = np.zeros(length, np.int64)
    for column in columns:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        if len(distinct) > 1:
            numbers = pd.factorize(numbers * len(distinct) + codes)[0]
    first_rows = np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))
    return numbers, first_rows


class Columns:
    """Values of one owner's variables, a row for each ad. An empty cell is UNDEFINED."""

    def __init__(self, length: int, columns: Mapping[Variable, pd.Series]) -> None:
        self.length, self.columns = length, columns
        self.key_sets: dict[frozenset[Variable], int] = {}
        self._groups: list[tuple[Array, Array]] = []
        self.key_set(frozenset())

    def key_set(self, variables: frozenset[Variable]) -> int:
        """The number of the grouping of rows by those of the variables that are ours."""
        ours = frozenset(variable for variable in variables if variable in self.columns)
        if ours not in self.key_sets:
            self.key_sets[ours] = len(self._groups)
            self._groups.append(groups(self.length, [self._comparable(variable) for variable in ours]))
        return self.key_sets[ours]

    def keys(self, variables: frozenset[Variable]) -> Array:
        """For each row, a number that it shares with the rows that agree on the variables."""
        return self._groups[self.key_set(variables)][0]

    def key_matrix(self) -> Array:
        return np.array([keys for keys, _ in self._groups], np.int32)

    def distinct(self, variables: frozenset[Variable]) -> list[dict[Variable, Value]]:
        """The values of the variables, once for each key."""
        rows = self._groups[self.key_set(variables)][1]
        ours = [variable for variable in variables if variable in self.columns]
        cells = [[_value(cell) for cell in self.columns[variable].iloc[rows].tolist()] for variable in ours]
        return [dict(zip(ours, values, strict=True)) for values in zip(*cells, strict=True)] if ours else [{}]

    def is_numeric(self, variable: Variable) -> bool:
        return self.columns[variable].dtype.kind in "biuf"

    def distinct_numbers(self, variable: Variable) -> Array:
        """A numeric column in tagged form, once for each key."""
        values = self.columns[variable].iloc[self._groups[self.key_set(frozenset([variable]))][1]]
        if values.dtype.kind == "f":
            tag, bits = vm.REAL, values.to_numpy(np.float64, na_value=0).view(np.int64)
        else:
            tag, bits = vm.BOOLEAN if values.dtype.kind == "b" else vm.INTEGER, values.to_numpy(np.int64, na_value=0)
        return np.column_stack([np.where(values.isna(), vm.UNDEFINED, tag), bits])

    def _comparable(self, variable: Variable) -> pd.Series:
        column = self.columns[variable]
        return column.map(repr) if column.dtype == object else column  # 1, 1.0 and True must stay apart.


def _value(cell: Any) -> Value:
    return UNDEFINED if cell is pd.NA or cell is pd.NaT else value_of(as_tree(cell))
