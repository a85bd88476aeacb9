"""Job ads as a spreadsheet with a column for each attribute, as Kibana or pandas save condor_adstash's records."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from slotwise.inputs.condor import job_ads
from slotwise.inputs.condor.ads import Ads
from slotwise.inputs.condor.json_form import add_evaluated
from slotwise.inputs.condor.printed_tables import HOLDS_EXPRESSION, HOLDS_TEXT
from slotwise.inputs.notes import Remarks
from slotwise.inputs.sheets.cells import SheetColumn, attribute_values, stripped, without_words_for_empty
from slotwise.inputs.sheets.columns import Sheet
from slotwise.inputs.sheets.grids import Grid
from slotwise.inputs.sheets.headers import Meaning, meanings_of
from slotwise.inputs.sheets.totals import without_summary_rows

_OF_OUR_OWN = re.compile(r"(?i)cpus|.*_(s|mib|kib)")
_TIMES = re.compile(r"(?i).*date|enteredcurrentstatus|servertime|deferraltime|stageinfinish")
_FIGURE = r"[-+]?\d[\d.,' ]*(?:e[-+]?\d+)? ?[a-z]*"
_SIZES = ("_s", "_mib", "_kib", "cpus", "gpus")
_ROWS_A_BATCH = 2000


def looks_exported(head: str) -> bool:
    """With tabs between its cells, an export looks like `-af:ht`, which has none of these marks."""
    return bool(re.search(r'/Expr\(|_EXPR\b|\bRecordTime\b|""\w', head))


def holds_job_ads(grid: Grid) -> bool:
    """A sheet to which someone has added units, or columns of their own, is read by its headers instead."""
    names = {name.lower(): position for position, name in enumerate(grid.headers)}
    has_request = {"qdate", "requestcpus"} <= set(names) and {"requestmemory", "requestmemory_expr"} & set(names)
    is_whole = "jobstatus" in names and {"clusterid", "globaljobid"} & set(names)
    is_evaluated = {"requirements", "recordtime"} & set(names) or any(name.endswith("_EXPR") for name in grid.headers)
    if not (has_request and (is_whole or is_evaluated)):
        return False
    if any(_OF_OUR_OWN.fullmatch(name) or (not name.isidentifier() and meanings_of(name, "jobs")) for name in names):
        return False
    if "jobstatus" not in names:
        return True
    return bool(
        stripped(grid.cells[names["jobstatus"]]).dropna().str.fullmatch(r"(?i)\d+(\.0+)?|jobstatus|total").all()
    )


def add_job_ads(grid: Grid, ads: Ads, remarks: Remarks) -> None:
    names = {position: name for position, name in enumerate(grid.headers) if _is_wanted(name)}
    names = _on_one_clock(names, grid)
    fields = {
        "submit_s" if name.lower() == "qdate" else name: [SheetColumn(grid, position, "jobs", meaning)]
        for position, name in names.items()
        if (meaning := _as_figure(name, grid.cells[position]))
    }
    sheet = without_summary_rows(Sheet(grid, "jobs", fields, {}), remarks)
    figures = {columns[0].position: _figures(sheet, field) for field, columns in sheet.fields.items()}
    columns = {}
    for position, name in names.items():
        cells = sheet.grid.cells[position]
        if HOLDS_EXPRESSION.fullmatch(name):
            texts = without_words_for_empty(stripped(cells)).str.replace(r"(?s)^/Expr\((.*)\)/$", r"\1", regex=True)
            is_constant = texts.str.fullmatch(rf"(?i){_FIGURE}|true|false")
            columns[f"{name}_EXPR"] = texts.mask(is_constant)
        if position in figures:
            columns[name] = figures[position]
        elif HOLDS_TEXT.fullmatch(name) or name.endswith("_EXPR"):
            columns[name] = stripped(cells).fillna(columns.get(name, pd.Series(dtype="str")))
        elif not HOLDS_EXPRESSION.fullmatch(name):
            columns[name] = attribute_values(cells, sheet.grid)
    add_evaluated(_records(pd.DataFrame(columns, sheet.grid.cells.index)), grid.file, ads)


def _is_wanted(header: str) -> bool:
    return job_ads.is_wanted(header.removesuffix("_EXPR").partition(".")[0].lower())


def _on_one_clock(names: dict[int, str], grid: Grid) -> dict[int, str]:
    """Dates that were spelt out in some zone do not go with the times that were left as seconds."""
    is_spelt = {
        name.lower(): stripped(grid.cells[position]).str.contains(r"\d:\d").any()
        for position, name in names.items()
        if _TIMES.fullmatch(name)
    }
    others = {name for name in is_spelt if is_spelt[name] != is_spelt["qdate"] and not name.endswith("date")}
    return {position: name for position, name in names.items() if name.lower() not in others}


def _as_figure(name: str, cells: pd.Series) -> Meaning | None:
    """Sizes and times get the spreadsheet's readings, with its dates, units and decimal marks."""
    if _TIMES.fullmatch(name) and name.lower() in map(str.lower, job_ads.NEEDED):
        unit = "ms" if stripped(cells).str.fullmatch(r"\d{13}(\.0)?").any() else "s"  # As Elasticsearch has them.
        return Meaning("submit_s" if name.lower() == "qdate" else "end", 1, unit)
    return next((each for each in meanings_of(name, "jobs") if each.is_attribute and each.field.endswith(_SIZES)), None)


def _figures(sheet: Sheet, field: str) -> pd.Series:
    column = sheet.fields[field][0]
    if not HOLDS_EXPRESSION.fullmatch(field):
        return sheet.values(field) * (1024 if column.measure == "memory" and column.meaning.unit == "kib" else 1)
    return column.amounts(sheet.decimal_marks, column.written.str.fullmatch(_FIGURE))


def _records(table: pd.DataFrame) -> Iterator[tuple[int, dict[str, Any]]]:
    """A nested ad may have been spread over columns, as in NumHoldsByReason.UserRequest."""
    table = table.astype({name: float for name in table if table[name].dtype == "Float64"}).convert_dtypes()
    for start in range(0, len(table), _ROWS_A_BATCH):
        some = table.iloc[start : start + _ROWS_A_BATCH]
        for line, row in zip(some.index.tolist(), some.to_dict("records"), strict=True):
            record: dict[str, Any] = {}
            for name, cell in row.items():
                outer, _, inner = name.partition(".")
                if cell is None:
                    continue
                if not inner:
                    record[name] = cell
                elif isinstance(record.setdefault(outer, {}), dict):
                    record[outer][inner] = cell
            yield line, record
