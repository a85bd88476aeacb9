"""The native tables, as CSV files."""

import csv
import io
import itertools
import re
from collections.abc import Iterator

import pandas as pd

from slotwise.errors import InputError, Place, excerpt
from slotwise.inputs.tables import EXPRESSION_SUFFIX, Column, Origin, native_name

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 20
_PART_OF_AN_AD = re.compile(r'\s*([\w.]+\s*=|[\[{\s]*"\w+"\s*:)')
_WORDS_FOR_EMPTY = ["NA", "NaN", "nan", "N/A", "n/a", "NULL", "null", "None"]


def find_header(text: str, columns: dict[str, Column]) -> tuple[int, str] | None:
    """How many lines stand above the header, and the separator. A header names at least two of our columns."""
    for skipped, line in enumerate(text[:100_000].splitlines()[:_LINES_ABOVE_HEADER]):
        if _PART_OF_AN_AD.match(line):  # An attribute's value can list our columns' names, as AutoClusterAttrs does.
            continue
        for separator in _SEPARATORS:
            if sum(native_name(cell.strip().strip('"')) in columns for cell in line.split(separator)) >= 2:
                return skipped, separator
    return None


def read_table(
    text: str, file: str, header: tuple[int, str], columns: dict[str, Column]
) -> tuple[pd.DataFrame, Origin]:
    skipped, separator = header
    (_, names), *records = _records(text, file, skipped, separator)
    needed = len(names) - _unnamed_tail(names)
    for line, cells in records:
        if len(cells) < needed or any(cells[len(names) :]):
            cause = f"this row has {len(cells)} cells, but the header has {len(names)}"
            raise InputError(cause, "Look for a missing separator, or a stray one outside quotes", Place(file, line))
    origin = Origin(file, [line for line, _ in records])
    table = pd.DataFrame([cells[: len(names)] for _, cells in records], dtype=str).reindex(columns=range(len(names)))
    kept = []
    for position, name in enumerate(names):
        cells, column = table[position].astype(str).replace("", None), columns.get(native_name(name))
        if not name:  # as pandas writes its index, and spreadsheets their unused columns
            continue
        if column is None and not name.endswith(EXPRESSION_SUFFIX):
            cells = _typed(cells, separator)
        elif column is not None and column.kind in ("whole", "real"):
            cells = _plain_numbers(cells, name, separator, origin)
        elif native_name(name).endswith((EXPRESSION_SUFFIX, "retry_request_memory")):
            cells = cells.mask(cells.isin(_WORDS_FOR_EMPTY))
        kept.append(cells.rename(name))
    return pd.concat(kept, axis="columns"), origin


def _unnamed_tail(names: list[str]) -> int:
    return len(list(itertools.takewhile(lambda name: not name, reversed(names))))


def _records(text: str, file: str, skipped: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    lines = itertools.islice(io.StringIO(text, newline=None), skipped, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for record in reader:
            cells = list(map(str.strip, record))
            if any(cells) and not cells[0].startswith("```"):
                yield skipped + reader.line_num, cells
    except csv.Error as error:
        place = Place(file, skipped + reader.line_num)
        raise InputError(f"this is not CSV ({error})", "Look for a quote that is never closed", place) from None


def _plain_numbers(cells: pd.Series, name: str, separator: str, origin: Origin) -> pd.Series:
    """Numbers without thousands marks, and with a decimal point."""
    cells = cells.mask(cells.isin([*_WORDS_FOR_EMPTY, "undefined"]))
    cells = cells.str.replace("(\\d)[ \u00a0\u202f'](\\d{3})", r"\1\2", regex=True)
    if separator == ",":
        return cells.mask(cells.str.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?"), cells.str.replace(",", ""))
    unclear = cells.str.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}")
    for mark in ".,":  # A mark that is decimal in one cell of the column is so in all.
        if (cells.str.fullmatch(rf"-?\d*[{mark}]\d+") & ~cells.str.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}")).any():
            unclear &= ~cells.str.contains(mark, regex=False)
    if unclear.any():
        row = int(unclear.argmax())
        cause = f"{name} = {excerpt(cells.iloc[row])} could be thousands or a decimal"
        raise origin.fault(row, cause, "Save the column without thousands marks")
    return _with_decimal_points(cells)


def _with_decimal_points(cells: pd.Series) -> pd.Series:
    return cells.str.replace(r"^(-?\d+),(\d+)$", r"\1.\2", regex=True)


def _typed(cells: pd.Series, separator: str) -> pd.Series:
    """An attribute's column: integers, reals or booleans if all of its cells are, and else strings."""
    present = cells.dropna()
    if present.str.fullmatch(r"[-+]?(0|[1-9]\d{0,17})").all():
        return cells.astype("Int64")
    if present.str.lower().isin(["true", "false"]).all():
        return cells.str.lower().eq("true").astype("boolean").where(cells.notna())
    reals = cells if separator == "," else _with_decimal_points(cells)
    if reals.dropna().str.fullmatch(r"[-+]?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?").all():
        return reals.astype("Float64")
    return cells
