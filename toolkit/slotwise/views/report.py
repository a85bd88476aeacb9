"""A result as one file to hand on: a web page, a PDF, a workbook or a table."""

from pathlib import Path

import pandas as pd

from slotwise.errors import InputError, Place
from slotwise.results import Result, as_result
from slotwise.saving import AnyPath, as_path, write_whole
from slotwise.views.drawing import within_address_space

_FORMATS = {".html": "html", ".htm": "html", ".pdf": "pdf", ".xlsx": "xlsx", ".csv": "csv"}


def report(result: Result | pd.DataFrame, path: AnyPath, *, keep_names: bool = False, table: str | None = None) -> Path:
    """Write any study as .html or .pdf, all of its tables as .xlsx, or one of them as .csv.

    Every name that the site chose is replaced unless `keep_names` is set. A failure leaves an earlier file as it was.
    """
    file = as_path(path)
    write_whole(file, report_bytes(result, file, keep_names, table), as_result(result).inputs.files)
    return file


def format_of(file: Path) -> str:
    if file.suffix.lower() not in _FORMATS:
        raise InputError("its ending names no format", "Use .html, .pdf, .xlsx or .csv", Place(str(file)))
    return _FORMATS[file.suffix.lower()]


def report_bytes(
    result: Result | pd.DataFrame, file: Path, keep_names: bool = False, table: str | None = None
) -> bytes:
    kind, result = format_of(file), as_result(result)
    with within_address_space():
        # Loading these libraries takes address space too.
        from slotwise.views.report_formats import in_format

        return in_format(kind, result, file, keep_names, table)
