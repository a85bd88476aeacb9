"""The cells of a text table, a workbook or a Parquet file, before anyone asks what they mean."""

import csv
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Any

import pandas as pd

from slotwise.errors import InputError, Place

MAX_ROWS = 20_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 200_000_000
MAX_UNPACKED_BYTES = 2**30
MAX_PACKING_RATIO = 100
ROWS_ABOVE_HEADER = 50
UNSAVED_FORMULA = "#UNSAVED!"

_ALIGNED = "  "
_END = "\0"
_BATCH_ROWS = 50_000
_WORKBOOK_ROWS = 2**20
_SMALL_BYTES = 2**24
_PART_OF_AN_AD = re.compile(r'\s*([\w.]+\s*=|[\[{\s]*"\w+"\s*:)')
_DECORATION = re.compile(r"```|#(?!\d|[A-Z/0]+[!?]|N/A)|[-=+:|\s]{3,}$")

Score = Callable[[Sequence[str]], int]
"""How many of a row's cells are headers that we know."""
_Row = tuple[int, Sequence[Any]]


@dataclass(frozen=True)
class Grid:
    file: str
    headers: list[str]
    header_line: int | None
    cells: pd.DataFrame
    """A column for each header, by position. The index is the line in the file, or the row in a Parquet file."""
    separator: str | None = None
    """None where the format tells numbers from text."""
    sheet: str | None = None

    @property
    def place(self) -> Place:
        return Place(self.file, self.header_line)


def text_grid(text: str, file: str, score: Score) -> Grid | None:
    """None if the text is no table."""
    top = [line.rstrip("\n") for line in itertools.islice(io.StringIO(text[:1_000_000], None), ROWS_ABOVE_HEADER)]
    header = _find_header(["" if _PART_OF_AN_AD.match(line) else line for line in top], score)
    if header is None or _END in text:
        return None
    skipped, separator = header
    _check_size(max(text.count("\n"), text.count("\r")), 1, file)
    if separator == _ALIGNED:
        text = re.sub(r"(?<=\S) {2,}", "\t", text)
    records = _records(text, file, skipped, "\t" if separator == _ALIGNED else separator)
    line, headers = next(records)
    headers = [header.strip() for header in headers]
    cells = _stacked(_full_rows(records, headers, file), len(headers), file, "str")
    return Grid(file, headers, line, cells, separator)


def _find_header(lines: list[str], score: Score) -> tuple[int, str] | None:
    """How many lines stand above the header, and the separator."""
    unknown = None
    for separators in (",;\t|", [_ALIGNED, " "]):  # Spaces come last, because they also split a title into words.
        rows = {(at, separator): _split(line, separator) for at, line in enumerate(lines) for separator in separators}
        if " " in separators:
            rows = {(at, gap): row for (at, gap), row in rows.items() if len(rows.get((at + 1, gap), row)) > 1}
        scores = {key: score(row) for key, row in rows.items()}
        if max(scores.values(), default=0) >= 2:
            return max(scores, key=scores.__getitem__)
        if unknown is None and " " not in separators:
            wide = [(at, mark) for (at, mark), row in rows.items() if 2 < len(row) == len(rows.get((at + 1, mark), ""))]
            unknown = wide[0] if wide else None
    return unknown


def _split(line: str, separator: str) -> list[str]:
    if separator == _ALIGNED:
        return re.split(" {2,}", line.strip())[:MAX_COLUMNS]
    return next(csv.reader([line[:100_000].strip(" ")], delimiter=separator, skipinitialspace=True), [])[:MAX_COLUMNS]


def _records(text: str, file: str, skipped: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    lines = itertools.chain(itertools.islice(io.StringIO(text, newline=None), skipped, None), [_END])
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), skipped + 1
    try:
        for record in reader:
            if record == [_END]:
                return
            if record and record[-1].endswith(_END):
                break
            yield line, record
            line = skipped + reader.line_num + 1
    except csv.Error:
        pass  # Its one error is a cell past 128 KiB, and that has the same cause.
    raise InputError("a quote is never closed, or a cell is far too long", "Mend the line", Place(file, line))


def _full_rows(records: Iterable[tuple[int, list[str]]], headers: list[str], file: str) -> Iterator[_Row]:
    width = len(headers)
    needed = width - len(list(itertools.takewhile(lambda header: not header, reversed(headers))))
    for line, cells in records:
        joined = "".join(cells).strip()
        if not joined or (joined[0] in "`#-=+:|" and _DECORATION.match(joined)):
            continue
        if len(cells) != width:
            if len(cells) < needed or "".join(cells[width:]).strip():
                cause = f"this row has {len(cells)} cells, but the header has {width}"
                advice = "Look for a missing separator, or a stray one outside quotes"
                raise InputError(cause, advice, Place(file, line))
            cells = [*cells, *[""] * width][:width]
        yield line, cells


def _stacked(rows: Iterator[_Row], width: int, file: str, dtype: str) -> pd.DataFrame:
    _check_size(0, width, file)
    parts, count = [pd.DataFrame(columns=range(width), dtype=dtype)], 0
    while batch := list(itertools.islice(rows, max(_BATCH_ROWS // width, 1))):
        count += len(batch)
        _check_size(count, width, file)
        lines, cells = zip(*batch, strict=True)
        parts.append(pd.DataFrame(list(cells), list(lines), range(width), dtype))
    return pd.concat(parts[1:] or parts)


def _check_size(rows: int, columns: int, file: str) -> None:
    for count, limit, noun in [
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ]:
        if count > limit:
            raise InputError(f"the table has more than {limit:,} {noun}", "Save only the part needed", Place(file))


def _check_unpacked(size: int, file: str, limit: int = MAX_UNPACKED_BYTES) -> None:
    if size > limit:
        cause = f"it unpacks to {size >> 20:,} MiB, and the limit for this file is {limit >> 20:,}"
        raise InputError(cause, "Save the table as CSV", Place(file))


@contextmanager
def _damage_reported(form: str, file: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles and extensions.
            yield
    except InputError:
        raise
    except Exception as error:  # The libraries raise a dozen kinds for a damaged file.
        raise InputError(f"this is not {form}, or it is damaged", "Save it again, or as CSV", Place(file)) from error


def workbook_grids(data: bytes, file: str, score: Score) -> list[Grid]:
    """One for each sheet that is neither hidden nor empty."""
    import openpyxl

    with _damage_reported("an xlsx workbook", file):
        parts = zipfile.ZipFile(io.BytesIO(data))
        limit = min(max(MAX_PACKING_RATIO * len(data), _SMALL_BYTES), MAX_UNPACKED_BYTES)
        _check_unpacked(sum(part.file_size for part in parts.infolist()), file, limit)
        has_formulas = any(re.search(rb"</(\w+:)?f>", parts.read(name)) for name in parts.namelist())
        books = [
            openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=saved_values, keep_links=False)
            for saved_values in ([True, False] if has_formulas else [True])
        ]
        grids = []
        for views in zip(*(book.worksheets for book in books), strict=True):
            sheet, place = views[0].title, f"{file}, sheet {views[0].title}"
            rows = _sheet_rows(views, place) if views[0].sheet_state == "visible" else iter(())
            if top := list(itertools.islice(rows, ROWS_ABOVE_HEADER)):
                texts = [["" if cell is None else str(cell).strip() for cell in cells] for _, cells in top]
                at = max(range(len(top)), key=lambda row: (score(texts[row]), sum(map(bool, texts[row])) > 1))
                width = len(texts[at])
                below = (
                    (line, [*cells, *[None] * width][:width]) for line, cells in itertools.chain(top[at + 1 :], rows)
                )
                grids.append(Grid(place, texts[at], top[at][0], _stacked(below, width, place, "object"), None, sheet))
        return grids


def _sheet_rows(views: Sequence[Any], file: str) -> Iterator[_Row]:
    """`views` has the sheet with its saved values and, if there are any, with its formulas."""
    for view in views:
        view.reset_dimensions()  # A stated size may be wrong either way.
    for line, row in enumerate(zip(*(view.iter_rows() for view in views), strict=True), 1):
        if line > _WORKBOOK_ROWS:
            raise InputError("the sheet has more rows than a workbook can hold", "Save it as CSV", Place(file))
        _check_size(0, len(row[0]), file)
        cells = [_value(saved, written) for saved, written in zip(row[0], row[-1], strict=True)]
        if any(cell is not None for cell in cells):
            yield line, cells


def _value(saved: Any, written: Any) -> Any:
    value = saved.value
    if value is None and written.data_type == "f" and saved.data_type == "n":
        return UNSAVED_FORMULA
    if isinstance(value, datetime) and value.year == 1900:  # A day or more, in a cell that is formatted as a time.
        return value - datetime(1899, 12, 31 if value.month < 3 else 30)
    if isinstance(value, time):
        return timedelta(0, value.second, value.microsecond, 0, value.minute, value.hour)
    return value


def parquet_grid(data: bytes, file: str) -> Grid:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    with _damage_reported("a Parquet file", file):
        facts = pq.read_metadata(pa.BufferReader(data))
        schema = facts.schema.to_arrow_schema()
        _check_size(facts.num_rows, len(schema), file)
        _check_unpacked(sum(facts.row_group(at).total_byte_size for at in range(facts.num_row_groups)), file)
        # Lists and blobs are no ClassAd values, and pandas writes an unnamed index as a column.
        names = [each.name for each in schema if not re.match(r"struct|map|.*list|.*binary", str(each.type))]
        names = [name for name in names if not name.startswith("__index_level_")]
        table = pq.ParquetFile(pa.BufferReader(data), read_dictionary=names).read(names)
        texts = [chunk for column in table.columns for chunk in column.chunks if pa.types.is_dictionary(chunk.type)]
        lengths = (pc.binary_length(chunk.dictionary.cast("large_string")).take(chunk.indices) for chunk in texts)
        _check_unpacked(sum(pc.sum(each).as_py() or 0 for each in lengths), file)
        whole_numbers = {
            getattr(pa, f"{sign}int{bits}")(): pd.Int64Dtype() for sign in ("", "u") for bits in (8, 16, 32, 64)
        }
        cells = table.to_pandas(ignore_metadata=True, types_mapper=whole_numbers.get)
        return Grid(file, [name.strip() for name in names], None, cells.set_axis(range(len(names)), axis="columns"))
