"""The attributes that stay fixed while compiled code runs, held as columns of a table."""

from collections.abc import Collection, Mapping, Sequence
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
        self._groups: dict[frozenset[Variable], tuple[Array, Array]] = {}
        self._distinct: dict[frozenset[Variable], list[dict[Variable, Value]]] = {}
        self._numbers: dict[Variable, Array] = {}
        self._variables = frozenset(columns)
        self._origin: Columns | None = None

    def extended(self, columns: Mapping[Variable, pd.Series]) -> "Columns":
        """With variables that it lacks. The rows are not grouped again by the present ones."""
        wider = Columns(self.length, {**columns, **self.columns})
        wider._origin = self
        return wider

    def ours(self, variables: frozenset[Variable]) -> frozenset[Variable]:
        return variables & self._variables

    def keys(self, variables: frozenset[Variable]) -> Array:
        """For each row, a number that it shares with the rows that agree on the variables."""
        return self._grouped(variables)[0]

    def distinct_count(self, variables: frozenset[Variable]) -> int:
        return len(self._grouped(variables)[1])

    def key_matrix(self, key_sets: Collection[frozenset[Variable]]) -> Array:
        matrix = np.zeros((len(key_sets), self.length), np.int32)  # Pages that stay zero take no memory.
        for row, variables in zip(matrix, key_sets, strict=True):
            if self.distinct_count(variables) > 1:
                row[:] = self.keys(variables)
        return matrix

    def distinct(self, variables: frozenset[Variable]) -> list[dict[Variable, Value]]:
        """The values of the variables, once for each key."""
        if (ours := self.ours(variables)) not in self._distinct:
            rows = self._grouped(ours)[1]
            cells = [[_value(cell) for cell in self.columns[each].array.take(rows).tolist()] for each in ours]
            found = [dict(zip(ours, values, strict=True)) for values in zip(*cells, strict=True)]
            self._distinct[ours] = found if ours else [{}]
        return self._distinct[ours]

    def is_numeric(self, variable: Variable) -> bool:
        return self.columns[variable].dtype.kind in "biuf"

    def distinct_numbers(self, variable: Variable) -> Array:
        """A numeric column in tagged form, once for each key."""
        if variable not in self._numbers:
            values = self.columns[variable].array.take(self._grouped(frozenset([variable]))[1])
            if values.dtype.kind == "f":
                tag, bits = vm.REAL, values.to_numpy(np.float64, na_value=0).view(np.int64)
            else:
                tag = vm.BOOLEAN if values.dtype.kind == "b" else vm.INTEGER
                bits = values.to_numpy(np.int64, na_value=0)
            self._numbers[variable] = np.column_stack([np.where(values.isna(), vm.UNDEFINED, tag), bits])
        return self._numbers[variable]

    def _grouped(self, variables: frozenset[Variable]) -> tuple[Array, Array]:
        ours = self.ours(variables)
        if self._origin and ours <= self._origin._variables:
            return self._origin._grouped(ours)
        if ours not in self._groups:
            self._groups[ours] = groups(self.length, [self._comparable(variable) for variable in ours])
        return self._groups[ours]

    def _comparable(self, variable: Variable) -> pd.Series:
        column = self.columns[variable]
        return column.map(repr) if column.dtype == object else column  # 1, 1.0 and True must stay apart.


def _value(cell: Any) -> Value:
    return UNDEFINED if cell is pd.NA or cell is pd.NaT else value_of(as_tree(cell))
