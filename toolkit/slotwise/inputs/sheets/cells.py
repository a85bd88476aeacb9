"""A spreadsheet's column, and the numbers that people type in it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Number

import numpy as np
import pandas as pd

from slotwise.errors import InputError, Place, excerpt
from slotwise.inputs.sheets.grids import UNSAVED_FORMULA, Grid
from slotwise.inputs.sheets.headers import FIELDS, NATIVE, Meaning
from slotwise.inputs.sheets.units import UNITS
from slotwise.inputs.tables import Kind

_WORDS_FOR_EMPTY = ["na", "nan", "n/a", "null", "none", "undefined", "nat", "unknown", "-", "\u2013", "\u2014"]
_EITHER_WAY = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_WITH_DECIMAL_MARK = {
    ".": r"[-+]?(?:\d+\.?\d*|\.\d+|[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?)(?:e[-+]?\d+)?",
    ",": r"[-+]?(?:\d+,?\d*|,\d+|[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?)(?:e[-+]?\d+)?",
}


def stripped(cells: pd.Series) -> pd.Series:
    """Stripped and in one Unicode form, with NaN for an empty cell."""
    text = cells.astype("str").str.strip()
    if not text.str.isascii().all():
        text = text.str.normalize("NFC").str.replace("\u00a0", " ").str.strip()
    return text.where(text != "")


def without_words_for_empty(text: pd.Series) -> pd.Series:
    return text.mask(text.str.lower().isin(_WORDS_FOR_EMPTY))


def _are_digits(text: pd.Series) -> bool:
    return bool((text.str.isdecimal() & text.str.isascii()).all())


def columns_argument(header: str, target: str | None) -> str:
    return f"columns={{{excerpt(header)[1:-1]!r}: {target!r}}}".replace("'", '"')


@dataclass(frozen=True, eq=False)
class SheetColumn:
    """A column whose header we know."""

    grid: Grid
    position: int
    kind: Kind
    meaning: Meaning
    is_stated: bool = False
    """Whether the user has said what it holds."""

    @property
    def header(self) -> str:
        return self.grid.headers[self.position]

    @property
    def cells(self) -> pd.Series:
        return self.grid.cells[self.position]

    @property
    def measure(self) -> str:
        return FIELDS[self.kind][self.meaning.field].measure

    @cached_property
    def stored(self) -> pd.Series:
        """The cells that a workbook or Parquet file holds as numbers. No convention of writing applies to them."""
        cells = self.cells
        if cells.dtype == object:
            cells = cells.where(cells.map(lambda cell: isinstance(cell, Number) and not isinstance(cell, bool)))
        elif cells.dtype.kind not in "iuf":
            return pd.Series(np.nan, cells.index)
        return pd.Series(cells.to_numpy(np.float64, na_value=np.nan), cells.index)

    @cached_property
    def written(self) -> pd.Series:
        """The other cells that are not empty, in lower case."""
        text = stripped(self.cells[self.stored.isna()]).dropna()
        if not text.str.isascii().all():
            text = text.str.normalize("NFKC").str.replace("\u2212", "-")
        return without_words_for_empty(text).dropna().str.lower()

    @cached_property
    def digits_and_units(self) -> tuple[pd.Series, pd.Series]:
        """`written`, with each number apart from the unit beside it."""
        text = self.written
        if _are_digits(text):
            return text, text.str.slice(0, 0)
        digits = text.str.replace(r" ?[a-z]+\.?$", "", regex=True)
        units = text.str.replace(r"^.*\d[.,]? ?|\.$", "", regex=True)
        return digits.str.replace("[ '\u2019](\\d{3})", r"\1", regex=True), units

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The marks that some cell of this column shows to be the decimal one."""
        digits = self.digits_and_units[0]
        digits = digits[digits.str.contains("[.,]")]
        point, comma = (digits.str.fullmatch(pattern) for pattern in _WITH_DECIMAL_MARK.values())
        return {mark for mark, only in {".": point & ~comma, ",": comma & ~point}.items() if only.any()}

    @property
    def holds_only_words(self) -> bool:
        is_figure = self.written.str.match(r"[-+.,]?\d|pt?\d+[dhms]") | (self.written == UNSAVED_FORMULA.lower())
        return len(self.written) > 0 and not (self.stored.notna().any() or is_figure.any())

    def to_write(self, hint: str = "", unit: str | None = None) -> str:
        """The `columns=` that says more about this column."""
        unit = unit or (self.meaning.unit if self.meaning.rank != NATIVE else None)
        name = re.sub(r"_(mib|kib|s)$", "", self.meaning.field) if unit else self.meaning.field
        if self.meaning.unit is None:
            name = re.sub(r"_(mib|kib|s)$", "", name)
        return columns_argument(self.header, f"{name} ({', '.join(filter(None, [unit, hint]))})")

    def refuse_any(self, bad: pd.Series, cause: str, next_step: str) -> None:
        if not bad.any():
            return
        line = int(bad.idxmax())
        cell, subject = self.cells[line], excerpt(self.header)[1:-1]
        cause = f"{subject} {cause}" if pd.isna(cell) or cell == "" else f"{subject} = {excerpt(cell)} {cause}"
        if cell == UNSAVED_FORMULA:
            cause = f"{subject} is a formula whose value was not saved"
            next_step = "Open the workbook in a spreadsheet program, and save it"
        if self.grid.header_line is None:
            raise InputError(f"row {line}: {cause}", next_step, Place(self.grid.file))
        raise InputError(cause, next_step, Place(self.grid.file, line))

    def numbers(self, sheet_marks: set[str], rows: pd.Series | None = None) -> pd.Series:
        """The numbers as they stand, whatever their unit. `rows` picks among `written`."""
        digits = self.digits_and_units[0] if rows is None else self.digits_and_units[0][rows]
        if not _are_digits(digits):
            point, comma = (digits.str.fullmatch(pattern) for pattern in _WITH_DECIMAL_MARK.values())
            ignore = columns_argument(self.header, None)
            self.refuse_any(
                ~((point | comma) & digits.str.isascii()),
                "is not a number",
                f"Mend it, or pass over the column with {ignore}",
            )
            either = digits.str.fullmatch(_EITHER_WAY)
            if either.any() and self._decimal_mark(either, sheet_marks) == ",":
                point &= ~either
            with_comma = digits.str.replace(".", "").str.replace(",", ".")
            digits = digits.str.replace(",", "").where(point, with_comma)
        return self.stored.fillna(digits.astype("float64[pyarrow]").astype(np.float64))

    def amounts(self, sheet_marks: set[str], rows: pd.Series | None = None) -> pd.Series:
        """The numbers in the table's own unit. A unit in a cell goes before the header's."""
        numbers, sizes = self.numbers(sheet_marks, rows), UNITS[self.measure]
        units = self.digits_and_units[1] if rows is None else self.digits_and_units[1][rows]
        units = units[units != ""]
        self.refuse_any(~units.isin(list(sizes)), "has no unit that suits the column", "Mend it")
        factors = pd.Series(self._factor(sizes), numbers.index)
        factors[units.index] = units.map(sizes).astype(np.float64)
        example = self.to_write(unit="GB" if self.measure in ("memory", "disk") else "s")
        self.refuse_any(
            factors.isna() & numbers.notna() & (numbers != 0),
            "has no unit, so it is ambiguous",
            f"Put the unit in the header, or state it as in {example}",
        )
        return numbers.where(factors.isna() | (factors == 1), self._rounded(numbers * factors))

    def rough_amounts(self) -> pd.Series:
        """Like `amounts`, but it refuses nothing: 1.024 is taken for thousands, and what is unreadable is NaN."""
        (digits, units), sizes = self.digits_and_units, UNITS[self.measure]
        digits = digits.str.replace(r"[.,](\d{3})\b", r"\1", regex=True).str.replace(",", ".")
        numbers = self.stored.fillna(pd.to_numeric(digits, errors="coerce").astype(np.float64))
        factors = units.map(sizes).astype(np.float64).reindex(numbers.index).fillna(self._factor(sizes)).fillna(1)
        return (numbers * factors).where(numbers.abs() < 2**60)

    def _factor(self, sizes: Mapping[str, float]) -> float:
        return 1.0 if self.measure == "count" else sizes.get(self.meaning.unit or "", np.nan)

    def _rounded(self, converted: pd.Series) -> pd.Series:
        if self.measure in ("duration", "moment"):
            return converted.round(3)
        # A job's memory rounds up, as in condor_submit, but not for the last digit of 2100 MiB saved as 2.0508 GB.
        return converted.round() if self.kind == "machines" else np.ceil(converted - 0.06 * (converted > 64))

    def _decimal_mark(self, either: pd.Series, sheet_marks: set[str]) -> str:
        """How to read 1,024 or 1.024."""
        if self.meaning.decimal_mark:
            return self.meaning.decimal_mark
        marks = self.decimal_marks or sheet_marks
        advice = f"Write {self.to_write('decimal point')}, or likewise `decimal comma`"
        self.refuse_any(either & (len(marks) != 1), "is ambiguous: it could be thousands or a decimal", advice)
        return next(iter(marks))

    @cached_property
    def likely_marks(self) -> set[str]:
        """The decimal mark that this column's 1,024 or 1.024 points to, by what the column holds."""
        digits, units = self.digits_and_units
        either = digits[digits.str.fullmatch(_EITHER_WAY)]
        shown = {mark for mark in ".," if either.str.contains(mark, regex=False).any()}
        has_commas_between = self.grid.separator == ","
        if has_commas_between and shown == {"."}:
            return shown
        is_small_unit = self.measure != "count" and self._factor(UNITS[self.measure]) <= 1 and (units == "").all()
        is_whole = self.measure in ("memory", "disk") and (self.kind == "machines" or has_commas_between)
        # A program that writes 371 for 371.000 would not write 1.250 for 1.25.
        keeps_zeros = either.str.endswith("0").any() and digits.str.isdecimal().any()
        return {".", ","} - shown if len(shown) == 1 and is_small_unit and (is_whole or keeps_zeros) else set()


def attribute_values(cells: pd.Series, grid: Grid) -> pd.Series:
    """A ClassAd attribute's column: integers, reals or booleans if all of its cells are, and else strings."""
    text = stripped(cells)
    if grid.header_line is None and pd.api.types.infer_dtype(cells) in ("string", "categorical"):
        return text  # Parquet has said that it is text.
    values = without_words_for_empty(text)
    present = values.dropna()
    if present.empty and text.notna().any():
        return text
    if present.str.fullmatch(r"[-+]?(0|[1-9]\d{0,17})").all():
        return values.str.lstrip("+").astype("int64[pyarrow]").astype("Int64")
    if present.str.lower().isin(["true", "false"]).all():
        return values.str.lower().eq("true").astype("boolean").where(values.notna())
    reals = values if grid.separator == "," else values.str.replace(r"^(-?\d+),(\d+)$", r"\1.\2", regex=True)
    if reals.dropna().str.fullmatch(r"[-+]?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?").all():
        return reals.astype("Float64")
    return text
