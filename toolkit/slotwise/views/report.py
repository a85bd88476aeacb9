"""A result as one file to hand on: a web page, a PDF, a workbook or a table."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from slotwise.errors import InputError, Place
from slotwise.progress import working
from slotwise.results import Result, as_result
from slotwise.saving import AnyPath, as_path, write_whole
from slotwise.views.drawing import within_address_space

_FORMATS = {".html": "html", ".htm": "html", ".pdf": "pdf", ".xlsx": "xlsx", ".csv": "csv"}
_OBJECTS_A_COLLECTION = 200_000


def report(result: Result | pd.DataFrame, path: AnyPath, *, keep_names: bool = False, table: str | None = None) -> Path:
    """Write the result of any study to a file. A failure leaves an earlier file as it was.

    Args:
        result: what a study gave.
        path: its ending chooses the form: .html or .pdf for a page, .xlsx for all tables, .csv for one.
        keep_names: without it, every name that the site chose is replaced.
        table: the one table to write, by its name in `result.tables()`.

    Returns:
        The file's path.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> run = sw.replay(today, machines, jobs)
    >>> sw.report(run, "ledger.csv", table="ledger").is_file()
    True
    """
    file = as_path(path)
    write_whole(file, report_bytes(result, file, keep_names, table), as_result(result).inputs.files)
    return file


def format_of(file: Path) -> str:
    if file.suffix.lower() not in _FORMATS:
        raise InputError("its ending names no format", "Use .html, .pdf, .xlsx or .csv", Place(str(file)))
    return _FORMATS[file.suffix.lower()]


@working("Writing the report")
def report_bytes(
    result: Result | pd.DataFrame, file: Path, keep_names: bool = False, table: str | None = None
) -> bytes:
    kind, result = format_of(file), as_result(result)
    with within_address_space(), _seldom_collecting():
        # Loading these libraries takes address space too.
        from slotwise.views.report_formats import in_format

        return in_format(kind, result, file, keep_names, table)


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """The garbage collector would take a seventh of a report's time, and find next to nothing."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
