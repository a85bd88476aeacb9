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

_MOST_CODES = 2**40


def tagged(value: Value) -> Tagged | None:
    """The value as a register holds it; None for text, lists and ads, which the VM does not know."""
    if isinstance(value, int):
        return vm.BOOLEAN if isinstance(value, bool) else vm.INTEGER, int(value)
    if isinstance(value, float):
        return vm.REAL, int(np.float64(value).view(np.int64))
    if value is UNDEFINED or value is ERROR:
        return vm.UNDEFINED if value is UNDEFINED else vm.ERROR, 0
    return None


def groups(length: int, columns: Sequence[Any]) -> tuple[Array, Array]:
    """Number the distinct combinations of the columns' values: each row's group, and each group's first row."""
    numbers, span = None, 1
    for codes, count in filter(None, map(_codes, columns)):
        if numbers is not None and span * count > _MOST_CODES:
            numbers, distinct = pd.factorize(numbers)
            span = len(distinct)
        if numbers is not None:
            numbers *= count
            codes += numbers
        numbers, span = codes, span * count
    if numbers is None:
        return np.broadcast_to(np.int64(0), length), np.arange(min(length, 1))
    numbers, distinct = pd.factorize(numbers, size_hint=min(span, length))  # It numbers them as it meets them.
    return numbers, np.maximum.accumulate(numbers).searchsorted(np.arange(len(distinct)))


def _codes(column: Any) -> tuple[Array, int] | None:
    """A new array with a number from 0 for each cell, and how many there can be. None if all cells are the same."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biu" and len(cells := np.asarray(column)):
        least, most = (cells[0], cells[0]) if cells.strides == (0,) else (cells.min(), cells.max())
        if (count := int(most) - int(least) + 1) <= len(cells):
            return (cells.astype(np.int64, copy=False) - int(least), count) if count > 1 else None
    if not pd.notna(column).any():
        return None
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    return (codes, len(distinct)) if len(distinct) > 1 else None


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

    def distinct_count(self, variables: frozenset[Variable]) -> int:
        return len(self._groups[self.key_set(variables)][1])

    def key_matrix(self) -> Array:
        matrix = np.zeros((len(self._groups), self.length), np.int32)  # Pages that stay zero take no memory.
        for row, (keys, firsts) in zip(matrix, self._groups, strict=True):
            if len(firsts) > 1:
                row[:] = keys
        return matrix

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
