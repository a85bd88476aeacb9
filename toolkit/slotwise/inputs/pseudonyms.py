"""Replacing the names in the two tables, so that they can be shared."""

import re
from collections import defaultdict
from functools import partial

import pandas as pd

from slotwise.classad.parser import parse
from slotwise.classad.tree import Apply, Expr, Literal, Record
from slotwise.classad.unparser import unparse
from slotwise.inputs.tables import EXPRESSION_SUFFIX

_NAMES_NOBODY = re.compile(r"(?i)arch|opsys\w*|recorded_(outcome|slots)")
_STEMS = {"name": "node", "recorded_machine": "node", "user": "user", "group": "group"}


def with_pseudonyms(machines: pd.DataFrame, jobs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Any string may name someone, so all are replaced, also in expressions. Equal strings stay equal."""
    pseudonyms = _Pseudonyms()
    for table in (machines, jobs):
        for name in filter(_NAMES_NOBODY.fullmatch, table):
            pseudonyms.keep(table[name])
    for table in (machines, jobs):  # These go first, so that they get their own stems.
        for name in (name for name in _STEMS if name in table):
            for text in table[name].dropna().unique():
                pseudonyms.of(text, _STEMS[name])
    return pseudonyms.table(machines), pseudonyms.table(jobs)


class _Pseudonyms:
    def __init__(self) -> None:
        self._given: dict[str, str] = {"": ""}
        self._counts: dict[str, int] = defaultdict(int)

    def keep(self, cells: pd.Series) -> None:
        self._given |= {str(text).lower(): str(text) for text in cells.dropna().unique()}

    def of(self, text: str, stem: str = "text") -> str:
        """The parts of slot1@host and user@domain are replaced one by one. ClassAds compare in any letter case."""
        parts = text.lower().split("@")
        for part in parts:
            if part not in self._given:
                self._counts[stem] += 1
                self._given[part] = part if re.fullmatch(r"slot[\d_]+", part) else f"{stem}{self._counts[stem]}"
        return "@".join(self._given[part] for part in parts)

    def table(self, table: pd.DataFrame) -> pd.DataFrame:
        renamed = table.copy()
        for name in table:
            if not pd.api.types.is_numeric_dtype(table[name]):
                distinct = table[name].dropna().unique()
                cells = dict(zip(distinct, map(partial(self._cell, name), distinct), strict=True))
                renamed[name] = table[name].map(cells)
        return renamed

    def _cell(self, column: str, cell: object) -> object:
        if not isinstance(cell, str) or (column == "retry_request_memory" and '"' not in cell):
            return cell
        if column == "concurrency_limits":  # The counts stay.
            return re.sub(r"(?<![\w.:])[A-Za-z_][\w.]*", lambda name: self.of(name[0], "limit"), cell)
        if column == "job":
            schedd, mark, number = cell.rpartition("#")
            return self.of(schedd, "schedd") + mark + number
        is_expression = column.endswith(EXPRESSION_SUFFIX) or column == "retry_request_memory"
        return unparse(self._tree(parse(cell))) if is_expression else self.of(cell)

    def _tree(self, tree: Expr) -> Expr:
        match tree:
            case Literal(str(text)):
                return Literal(self.of(text))
            case Apply(name, operands):
                return Apply(name, tuple(map(self._tree, operands)))
            case Record(fields):
                return Record(tuple((name, self._tree(value)) for name, value in fields))
        return tree
