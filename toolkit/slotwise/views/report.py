"""A result as one file to hand on: a web page, a PDF, a workbook or a table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from slotwise.errors import InputError, Place
from slotwise.garbage import seldom_collecting
from slotwise.progress import working
from slotwise.results import Result, as_result
from slotwise.saving import AnyPath, as_path, write_whole
from slotwise.studies.compare import Comparison
from slotwise.views.drawing import within_address_space
from slotwise.views.options import Options

_FORMATS = {".html": "html", ".htm": "html", ".pdf": "pdf", ".xlsx": "xlsx", ".csv": "csv", ".json": "json"}
Reported: TypeAlias = Result | pd.DataFrame | Mapping[str, Comparison] | Sequence[Comparison]


def report(result: Reported, path: AnyPath, *, keep_names: bool = False, table: str | None = None) -> Path:
    """Write the result of any study to a file. A failure leaves an earlier file as it was.

    Args:
        result: what a study gave. Or up to six comparisons with the same today, to set side by side: a mapping from
            each one's name, or a list, which names them from what they change.
        path: its ending chooses the form: .html or .pdf for a page, .xlsx for all tables, .csv for one, or .json.
        keep_names: without it, every name that the site chose is replaced, those of options too.
        table: the one table to write, by its name in `result.tables()`.

    Returns:
        The file's path.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> run = sw.replay(today, machines, jobs)
    >>> sw.report(run, "ledger.csv", table="ledger").is_file()
    True
    """
    file, result = as_path(path), _as_one(result)
    parts = [each.result for each in result.each] if isinstance(result, Options) else [result]
    write_whole(
        file, report_bytes(result, file, keep_names, table), [path for each in parts for path in each.inputs.files]
    )
    return file


def _as_one(result: Reported) -> Result:
    return Options.of(result) if isinstance(result, Mapping | list | tuple) else as_result(result)


def format_of(file: Path) -> str:
    if file.suffix.lower() not in _FORMATS:
        raise InputError("its ending names no format", "Use .html, .pdf, .xlsx, .csv or .json", Place(str(file)))
    return _FORMATS[file.suffix.lower()]


@working("Writing the report")
def report_bytes(result: Reported, file: Path, keep_names: bool = False, table: str | None = None) -> bytes:
    kind, result = format_of(file), _as_one(result)
    with within_address_space(), seldom_collecting():
        # Loading these libraries takes address space too.
        from slotwise.views.report_formats import in_format

        return in_format(kind, result, file, keep_names, table)
