"""Which of a spreadsheet's columns holds what."""

import difflib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.figures import first_few
from slotwise.inputs.sheets.cells import (
    SheetColumn,
    attribute_values,
    columns_argument,
    stripped,
    without_words_for_empty,
)
from slotwise.inputs.sheets.grids import Grid
from slotwise.inputs.sheets.headers import COLUMNS, EVERYDAY, FIELDS, LOOSE, NATIVE, Meaning, meanings_of
from slotwise.inputs.sheets.times import durations_s, moments_s
from slotwise.inputs.tables import EXPRESSION_SUFFIX, Kind

_KEPT_AS_ATTRIBUTES = ("cluster", "proc", "universe")


def folded(header: str) -> str:
    return " ".join(header.casefold().split())


class Renames:
    """The user's `columns=`: from a header to what it holds, or to None for a column to pass over."""

    def __init__(self, columns: Mapping[str, str | None] | None, kind: Kind) -> None:
        columns = {} if columns is None else columns
        if not isinstance(columns, Mapping) or not all(
            isinstance(header, str) and isinstance(target, str | None) for header, target in columns.items()
        ):
            raise InputError(f"{excerpt(columns)} does not map headers to names", 'Write columns={"Mem": "ram (GB)"}')
        self.kind, self._columns = kind, dict(columns)

    def known_headers(self, row: Sequence[str]) -> int:
        named = {folded(name.rpartition("!")[2]) for pair in self._columns.items() for name in pair if name}
        fields = {meaning.field for cell in row for meaning in meanings_of(cell.strip(), self.kind)[:1]}
        return len(fields) + sum(folded(cell) in named and not meanings_of(cell.strip(), self.kind) for cell in row)

    def names_sheet(self, grid: Grid) -> bool:
        return any(folded(header).startswith(folded(f"{grid.sheet}!")) for header in self._columns)

    def targets(self, grid: Grid) -> dict[int, str | None]:
        """By the position of the column."""
        positions = {folded(header): position for position, header in reversed(list(enumerate(grid.headers)))}
        positions |= {folded(f"{grid.sheet}!{header}"): position for header, position in positions.items()}
        targets: dict[int, str | None] = {}
        for header, target in self._columns.items():
            if folded(header) in positions:
                targets[positions[folded(header)]] = target
            elif target and folded(target) in positions and meanings_of(header, self.kind):  # the other way round
                targets[positions[folded(target)]] = header
            else:
                cause = f"`columns=` names {excerpt(header)}, but the headers are {quoted_list(grid.headers)}"
                raise InputError(cause, "Map the file's header to our name, as pandas' rename does", grid.place)
        return targets


def quoted_list(headers: Sequence[str]) -> str:
    return first_few([excerpt(header, 30) for header in headers if header], 15)


@dataclass(frozen=True, eq=False)
class Sheet:
    grid: Grid
    kind: Kind
    fields: dict[str, list[SheetColumn]]
    """Where a field has several columns, they are ClassAd attributes, and each fills the gaps of the one before."""
    attributes: dict[int, str]
    """The other columns, by position."""

    def with_rows(self, rows: pd.Series) -> "Sheet":
        grid = replace(self.grid, cells=self.grid.cells[rows])
        fields = {name: [replace(column, grid=grid) for column in columns] for name, columns in self.fields.items()}
        return replace(self, grid=grid, fields=fields)

    @cached_property
    def decimal_marks(self) -> set[str]:
        columns = [column for columns in self.fields.values() for column in columns if column.measure != "text"]
        shown = {mark for column in columns for mark in column.decimal_marks}
        return shown or {mark for column in columns for mark in column.likely_marks}

    def values(self, field: str) -> pd.Series:
        """In the table's own unit."""
        values, *fallbacks = map(self._values, self.fields[field])
        for fallback in fallbacks:
            values = values.where(values.notna() & (values != 0) | fallback.isna(), fallback)
        return values

    def attribute_table(self) -> pd.DataFrame:
        columns = [
            (stripped(cells) if name.endswith(EXPRESSION_SUFFIX) else attribute_values(cells, self.grid)).rename(name)
            for position, name in self.attributes.items()
            for cells in [self.grid.cells[position]]
        ]
        columns = [without_words_for_empty(each) if each.name.endswith(EXPRESSION_SUFFIX) else each for each in columns]
        return pd.concat([self.grid.cells[[]], *columns], axis="columns")

    def lacking(self, what: str, target: str) -> InputError:
        header = next(iter(self.attributes.values()), "your header")
        advice = f"Add one, or say which it is as in {columns_argument(header, target)}"
        return InputError(f"there is no column {what}, among {quoted_list(self.grid.headers)}", advice, self.grid.place)

    def _values(self, column: SheetColumn) -> pd.Series:
        if column.measure == "text":
            text = stripped(column.cells)
            return text if column.meaning.field in ("name", "job", "user") else without_words_for_empty(text)
        if column.measure == "moment":
            return self._moments_s[column]
        return (durations_s if column.measure == "duration" else SheetColumn.amounts)(column, self.decimal_marks)

    @cached_property
    def _moments_s(self) -> dict[SheetColumn, pd.Series]:
        columns = [column for columns in self.fields.values() for column in columns if column.measure == "moment"]
        return dict(zip(columns, moments_s(columns, self.decimal_marks), strict=True))


def sheet_of(grid: Grid, renames: Renames) -> Sheet:
    kind, targets = renames.kind, renames.targets(grid)
    ours = {meaning.field for header in grid.headers for meaning in meanings_of(header, kind) if meaning.rank == NATIVE}
    is_native = all(name in ours for name, column in COLUMNS[kind].items() if column.required)
    chosen: dict[str, list[SheetColumn]] = defaultdict(list)
    offered: dict[str, list[SheetColumn]] = defaultdict(list)
    attributes = {}
    for position, header in enumerate(grid.headers):
        name = targets.get(position, header)
        if not name:  # An empty header is what pandas writes over its index, and spreadsheets over unused columns.
            continue
        attributes[position] = name
        if position in targets:
            if meaning := _stated(name, header, grid, kind):
                chosen[meaning.field].append(SheetColumn(grid, position, kind, meaning, is_stated=True))
        elif column := _as_found(grid, position, kind, ours if is_native else None):
            offered[column.meaning.field].append(column)
    if "count" in chosen or "count" in offered:  # Beside a count, a total is that of the whole class.
        offered = {field: [each for each in columns if not _is_total(each)] for field, columns in offered.items()}
    fields = {}
    for field in FIELDS[kind]:
        if columns := chosen.get(field) or offered.get(field):
            fields[field] = _settled(columns, is_stated=field in chosen)
    used = [column for columns in fields.values() for column in columns]
    passed_over = [column for columns in offered.values() for column in columns if column.meaning.rank == NATIVE]
    for column in [*used, *passed_over]:
        if not (column.meaning.is_attribute and column.meaning.field in _KEPT_AS_ATTRIBUTES):
            attributes.pop(column.position, None)
    return Sheet(grid, kind, fields, attributes)


def _stated(target: str, header: str, grid: Grid, kind: Kind) -> Meaning | None:
    """None where the column is only renamed, and stays an attribute."""
    if meanings := meanings_of(target, kind):
        meaning = meanings[0]
        in_header = next((each.unit for each in meanings_of(header, kind) if each.field == meaning.field), None)
        return meaning if meaning.unit else replace(meaning, unit=in_header)
    if target in FIELDS[kind]:
        return Meaning(target, EVERYDAY)
    close = difflib.get_close_matches(target, COLUMNS[kind], cutoff=0.8)
    if close or not target.isidentifier():
        cause = f"`columns=` maps {excerpt(header)} to {excerpt(target)}, which is no column of the {kind} table"
        raise InputError(cause, f"Choose from {', '.join(close or COLUMNS[kind])}", grid.place)
    return None


def _as_found(grid: Grid, position: int, kind: Kind, native_fields: set[str] | None) -> SheetColumn | None:
    header = grid.headers[position]
    meanings = meanings_of(header, kind)
    for meaning in meanings:
        column = SheetColumn(grid, position, kind, meaning)
        if meaning.rank == NATIVE:
            return column
        is_bare = header.isidentifier() and (meaning.unit is None or meaning.is_attribute)
        if native_fields is not None and is_bare and (meaning.rank == LOOSE or meaning.field in native_fields):
            return None  # In a native table it is the attribute that it looks like.
        # `CPU` may hold the model, and `Nodes` their names.
        is_words = column.measure not in ("text", "moment") and column.holds_only_words
        if kind == "machines" and column.measure == "moment":  # `From` may hold the vendor.
            is_words = len(column.written) > 0 and not column.written.str.contains(r"\d").any()
        is_surely_count = meaning.field == "count" and meaning.rank == EVERYDAY and len(meanings) == 1
        if meaning.is_attribute or is_surely_count or not is_words:
            return column
    return None


def _is_total(column: SheetColumn) -> bool:
    return column.meaning.rank >= EVERYDAY and column.measure != "text" and bool(re.search("(?i)total", column.header))


def _settled(columns: list[SheetColumn], is_stated: bool) -> list[SheetColumn]:
    best, *rivals = columns = sorted(columns, key=lambda column: column.meaning.rank)
    if not is_stated and best.meaning.field == "name" and rivals:  # Beside `Model`, `Nodes` may hold node[01-20].
        ranges = [each for each in columns if each.written.str.contains(r"\[\d+-\d").any()]
        if len(ranges) == 1:
            return ranges
    if not is_stated:
        rivals = [each for each in rivals if each.meaning.rank == best.meaning.rank or _contends(each)]
    if rivals:
        field = best.meaning.field
        cause = f"both {excerpt(best.header)} and {excerpt(rivals[0].header)} could be `{field}`, which is ambiguous"
        advice = f"Remove one, or pass over it as in {columns_argument(rivals[0].header, None)}"
        raise InputError(cause, advice, best.grid.place)
    return [each for each in columns if each.meaning.is_attribute] if best.meaning.is_attribute else [best]


def _contends(column: SheetColumn) -> bool:
    """Whether a column casts doubt on a better header: beside `Cores`, `CPUs` may count sockets."""
    return column.meaning.rank == EVERYDAY and column.measure != "text"
