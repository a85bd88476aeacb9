"""Reading machines and jobs from files, whose forms are told by their content."""

import re
import warnings
from collections.abc import Mapping
from contextlib import closing

import pandas as pd

from slotwise.errors import InputError, InputWarning, Place, excerpt
from slotwise.figures import counted, first_few
from slotwise.files import UnpackedFile, files_read
from slotwise.inputs.condor import job_ads, slot_ads, userprio
from slotwise.inputs.condor.ads import Ads
from slotwise.inputs.condor.detect import COMMANDS, Form, OtherFormError, form_of
from slotwise.inputs.condor.event_logs import EventLogs
from slotwise.inputs.condor.json_form import read_json
from slotwise.inputs.condor.long_form import read_long
from slotwise.inputs.condor.printed_tables import autoformat_records, compact_records, header_of
from slotwise.inputs.condor.xml_form import read_xml
from slotwise.inputs.exported_ads import add_job_ads, holds_job_ads, looks_exported
from slotwise.inputs.nextflow import is_trace, jobs_from_trace
from slotwise.inputs.notes import Remarks
from slotwise.inputs.overlaps import joined_jobs, may_repeat_itself
from slotwise.inputs.pasted import body_start
from slotwise.inputs.paths import Paths, as_paths, sources
from slotwise.inputs.sheets.columns import Renames
from slotwise.inputs.sheets.grids import ROWS_ABOVE_HEADER, Grid
from slotwise.inputs.sheets.headers import meanings_of
from slotwise.inputs.sheets.spreadsheets import grid_in, read_spreadsheet, table_in
from slotwise.inputs.swf import SwfLogs
from slotwise.inputs.table_source import TableSource, fingerprint
from slotwise.inputs.tables import CHECKS, Kind, Origin
from slotwise.progress import working

ColumnNames = Mapping[str, str] | None

_ALWAYS_THERE = ("request_memory_mib", "peak_memory_mib", "evicted_after_s")
_KINDS: tuple[Kind, Kind] = ("jobs", "machines")
_OF_ADS = (Form.LONG, Form.JSON, Form.XML)
_ADVICE = {
    "machines": f"Give the output of `{COMMANDS['machines']}`, or a table with name, cpus and ram_mib",
    "jobs": f"Give the output of `{COMMANDS['jobs']}`, or a table with submit_s, runtime_s and cpus",
}


def read_machines(path: Paths, columns: ColumnNames = None) -> pd.DataFrame:
    """Read machines from what condor_status prints, or from a spreadsheet.

    Args:
        path: a file, a folder, a pattern or a list of them, compressed or not.
        columns: for a spreadsheet, what a header means, as in {"Mem": "ram (GB)"}.

    Returns:
        The machines table.

    >>> from pathlib import Path
    >>> import slotwise as sw
    >>> _ = Path("nodes.csv").write_text("name,cores,Mem\\nnode,8,16\\n")
    >>> sw.read_machines("nodes.csv", {"Mem": "ram (GB)"})["ram_mib"].tolist()
    [16384]
    """
    return _read("machines", path, columns)


def read_jobs(path: Paths, columns: ColumnNames = None) -> pd.DataFrame:
    """Read jobs from condor_history, condor_q, history files, event logs, condor_adstash, a trace or a spreadsheet.

    Records that are sound but unusable, such as a job that never ran, are left out with an InputWarning. Every replay
    of the table lists them.

    Args:
        path: a file, a folder, a pattern or a list of them, compressed or not.
        columns: for a spreadsheet, what a header means, as in {"Mem": "ram (GB)"}.

    Returns:
        The jobs table.

    >>> from pathlib import Path
    >>> import slotwise as sw
    >>> _ = Path("jobs.csv").write_text("submit_s,runtime_s,cpus,request_memory\\n0,60,1,2GB\\n")
    >>> sw.read_jobs("jobs.csv")["request_memory_mib"].tolist()
    [2048.0]
    """
    return _read("jobs", path, columns)


def _read(kind: Kind, path: Paths, columns: ColumnNames) -> pd.DataFrame:
    paths = as_paths(path)
    reading = Reading(kind, first_few(paths, 3), columns)
    with working("Reading"):
        with files_read() as files, closing(sources(paths, reading.remarks)) as found:
            for source, is_named in found:
                reading.take(source, is_named=is_named)
        table = reading.table()
        table.attrs["files"] = list(map(str, paths))
        TableSource.of(table, paths, files, columns if reading.has_used_columns else None).attach_to(table)
    for message in [*reading.remarks.omissions(), *reading.remarks.warnings]:
        warnings.warn(f"{reading.name}: {message}", InputWarning, stacklevel=3)
    return table


def reads_back(table: pd.DataFrame, kind: Kind) -> bool:
    """Whether the table, saved as Parquet, would be read as it is."""
    try:
        found = read_spreadsheet(table.to_parquet(index=False), kind, kind, None, Remarks())
        tables = [CHECKS[kind](table), CHECKS[kind](*found)] if found else []
    except (ValueError, TypeError, NotImplementedError):
        return False
    as_text = {"job": str} if kind == "jobs" else {}  # A job's number is only its name.
    return len({fingerprint(each.astype(as_text)) for each in tables}) == 1


class Reading:
    """Gathers files into one table."""

    def __init__(self, kind: Kind, name: str, columns: ColumnNames = None) -> None:
        self.name, self.remarks = name, Remarks()
        self.ads = Ads(job_ads.is_wanted if kind == "jobs" else slot_ads.is_wanted)
        self._kind, self._columns = kind, columns
        self.has_used_columns = False
        self._events, self._swf = EventLogs(), SwfLogs()
        self._tables: list[pd.DataFrame] = []
        self._accounts: list[pd.DataFrame] = []
        self._found_sheets: list[tuple[str, Grid | InputError]] = []
        self._passed_over: list[InputError] = []

    def take(self, source: UnpackedFile, *, is_named: bool) -> None:
        """A file that was only found, in a folder for example, may be something else altogether."""
        head = source.head()
        if self._kind == "jobs" and userprio.is_userprio(head):
            self._accounts.append(userprio.read_accounts(source.blocks(), source.name))
            return
        try:
            form = form_of(head, source.name, self._kind, has_own_headers=bool(self._columns))
            if form is Form.AUTOFORMAT and self._kind == "jobs" and looks_exported(head):
                form = None
            if form in _OF_ADS and self._kind == "jobs" and not is_named:
                self._take_found_ads(source, form, head)
            elif form:
                self._take_output(source, form, head)
            elif is_named:
                self._take_grid(self._grid(source, head))
            else:
                self._set_aside(source, head)
        except OtherFormError as error:
            if is_named:
                raise
            self._passed_over.append(error)

    def _take_output(self, source: UnpackedFile, form: Form, head: str) -> None:
        file, blocks = source.name, source.blocks()
        match form:
            case Form.LONG:
                read_long(blocks, file, self.ads)
            case Form.JSON:
                read_json(blocks, file, self.ads)
            case Form.XML:
                read_xml(blocks, file, self.ads)
            case Form.AUTOFORMAT:
                self.ads.add_records(file, autoformat_records(blocks, file, header_of(head)), is_evaluated=True)
            case Form.COMPACT:
                self.ads.add_records(file, compact_records(blocks, file), is_evaluated=True)
                self.remarks.warn(
                    "-compact rounds memory to 10 MiB, and can leave out slots of a second type. "
                    f"`{COMMANDS['machines']}` gives the hardware itself."
                )
            case Form.EVENTS:
                self._events.read(blocks, file)
            case Form.SWF:
                self._tables.append(self._checked(*self._swf.read(blocks, file, self.remarks)))

    def _take_found_ads(self, source: UnpackedFile, form: Form, head: str) -> None:
        """A workflow tool's notes or a submit file can name a job's attributes too. Only a job's own ad has a QDate."""
        count, dated = len(self.ads), self.ads.count("QDate")
        if "qdate" in head.lower():
            self._take_output(source, form, head)
        if self.ads.count("QDate") == dated:
            self.ads.forget_from(count)
            raise OtherFormError("no ad in it has a QDate", _ADVICE["jobs"], Place(source.name))

    def _grid(self, source: UnpackedFile, head: str) -> Grid:
        start = body_start(head)
        if not head[start:].strip():
            raise OtherFormError("the file is empty", _ADVICE[self._kind], Place(source.name))
        if grid := grid_in(source.whole(), source.name, Renames(self._columns, self._kind)):
            return grid
        first_line = head[start:].partition("\n")[0]
        cause = "is not a text file" if "\0" in head else f"{excerpt(first_line)} starts no form that Slotwise reads"
        raise OtherFormError(cause, _ADVICE[self._kind], Place(source.name, head.count("\n", 0, start) + 1))

    def _take_grid(self, grid: Grid) -> None:
        renames = Renames(self._columns, self._kind)
        if self._kind == "jobs" and not self._columns and holds_job_ads(grid):
            add_job_ads(grid, self.ads, self.remarks)
        elif self._kind == "jobs" and is_trace(grid, renames):
            self._tables.append(self._checked(*jobs_from_trace(grid, renames, self.remarks)))
            self.has_used_columns = True
        else:
            self._tables.append(self._checked(*table_in(grid, renames, self.remarks)))
            self.has_used_columns = True

    def _set_aside(self, source: UnpackedFile, head: str) -> None:
        """Beside HTCondor's own output, a table is more often made from it than a part of it."""
        found: Grid | InputError
        try:
            found = self._grid(source, head)
            headers = found.headers
        except OtherFormError:
            raise
        except InputError as error:
            found, headers = error, re.split(r'[\n,;\t|"]', "\n".join(head.split("\n")[:ROWS_ABOVE_HEADER]))[:1000]
        if not self._are_ours(headers):
            cause = found.cause if isinstance(found, InputError) else f"this is no table of {self._kind}"
            raise OtherFormError(cause, _ADVICE[self._kind], Place(source.name))
        self._found_sheets.append((source.name, found))

    def _are_ours(self, headers: list[str]) -> bool:
        """Whether a table means to hold what is asked for, so that a fault in it must not be passed over."""
        if self._columns:
            return Renames(self._columns, self._kind).known_headers(headers) > 1
        of_jobs, of_machines = (
            {meaning.field for header in headers for meaning in meanings_of(header.strip(), kind)} for kind in _KINDS
        )
        is_of_jobs = "submit_s" in of_jobs or {"runtime_s", "cpus"} <= of_jobs
        return is_of_jobs if self._kind == "jobs" else bool({"cpus", "ram_mib"} & of_machines) and not is_of_jobs

    def _checked(self, table: pd.DataFrame, origin: Origin) -> pd.DataFrame:
        if table.empty:
            cause = " ".join([f"there are no {self._kind} to work with.", *self.remarks.omissions()])
            raise InputError(cause[:-1], _ADVICE[self._kind], Place(origin.file))
        return CHECKS[self._kind](table, origin)

    def table(self) -> pd.DataFrame:
        self._events.add_to(self.ads, self.remarks)
        unread = [error.file for error in self._passed_over]
        if self._tables or len(self.ads):
            unread += [name for name, _ in self._found_sheets]
        else:
            self._take_found_sheets()
        if len(self.ads):
            convert = job_ads.jobs_from if self._kind == "jobs" else slot_ads.machines_from
            self._tables.append(self._without_empty_columns(self._checked(*convert(self.ads, self.name, self.remarks))))
        if not self._tables:
            if len(self._passed_over) == 1:
                raise self._passed_over[0]
            self._checked(pd.DataFrame(), Origin(self.name))
        if unread:
            self.remarks.warn(f"The reader passed over {counted(len(unread), 'file')} ({first_few(unread, 5)}).")
        table = self._tables[0]
        if len(self._tables) > 1 or (self._kind == "jobs" and not len(self.ads) and may_repeat_itself(table)):
            table = self._joined()
        self.remarks.attach_to(table)
        return userprio.with_accounts(table, pd.concat(self._accounts)) if self._accounts else table

    def _without_empty_columns(self, table: pd.DataFrame) -> pd.DataFrame:
        """They stay if an attribute, such as VMMemory, would otherwise be taken for a misspelling of one."""
        empty = [name for name in table if name not in _ALWAYS_THERE and table[name].isna().all()]
        try:
            CHECKS[self._kind](table.head(1).drop(columns=empty))
        except InputError:
            return table
        return table.drop(columns=empty)

    def _take_found_sheets(self) -> None:
        for _, found in self._found_sheets:
            if isinstance(found, InputError):
                raise found
            self._take_grid(found)

    def _joined(self) -> pd.DataFrame:
        spellings: dict[str, str] = {}
        tables = [table.rename(columns=lambda name: spellings.setdefault(name.lower(), name)) for table in self._tables]
        table = joined_jobs(tables, self.remarks) if self._kind == "jobs" else pd.concat(tables, ignore_index=True)
        return self._checked(table, Origin(self.name))
