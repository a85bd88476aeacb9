"""Telling HTCondor's forms apart by the head of a file, and what to run instead of those that lack too much."""

import re
from enum import Enum, auto

from slotwise.errors import InputError, Place
from slotwise.inputs import swf
from slotwise.inputs.condor.event_logs import EVENT
from slotwise.inputs.condor.long_form import NAME
from slotwise.inputs.condor.printed_tables import COMPACT_HEADER, cells_of, header_of
from slotwise.inputs.pasted import body_start
from slotwise.inputs.tables import Kind

COMMANDS = {"machines": "condor_status -long", "jobs": "condor_history -long"}


class Form(Enum):
    LONG = auto()
    JSON = auto()
    XML = auto()
    AUTOFORMAT = auto()
    COMPACT = auto()
    EVENTS = auto()
    SWF = auto()


class OtherFormError(InputError):
    """The file may be sound, but it does not hold what was asked for. In a folder, it is passed over."""


_STARTS = {
    Form.JSON: re.compile(r'(\[\s*)?\{\s*"|\[\s*\]\s*$'),
    Form.XML: re.compile(r"(<\?xml [^>]*>\s*)?<(!DOCTYPE +)?classads\b|<c>"),
    Form.EVENTS: re.compile(rf"(\.\.\.\n)?{EVENT.pattern}"),
    Form.COMPACT: COMPACT_HEADER,
    Form.LONG: re.compile(rf"{NAME}[ \t]*="),
}
_TELLTALES = {
    kind: re.compile(rf'(?im)(?:^[ \t]*|")(?:{names})(?:[ \t]*=|"\s*[:>])')
    for kind, names in {
        "jobs": "QDate|ClusterId|ProcId|RequestMemory",
        "machines": "Total(?:Slot)?(?:Cpus|Memory)|DetectedMemory|SlotType|Cpus",
    }.items()
}
_TOO_THIN = {
    r"Name +OpSys +Arch +State ": "the default table of condor_status shows no cores, and only the memory that is left",
    r"Name +(Cpu +Mem|OpSys +Arch) ": "this table of condor_status does not show the machines' cores and memory",
    r"ID +OWNER +SUBMITTED +RUN_TIME +ST +COMPLETED": "the default table of condor_history shows no requests or usage",
    r"(OWNER +BATCH_NAME|ID +OWNER) ": "this table of condor_q shows no requests or usage",
    r"The Requirements expression for job ": "this is an analysis by condor_q, not a list of jobs",
}
_ROW_WITHOUT_HEADER = re.compile(r"slot[\d_]+@\S+\s|\d+[ .]\d+ [A-Za-z]\S* \d")
_COLUMNS_NEEDED = {
    "machines": ["Name Machine", "TotalCpus TotalSlotCpus Cpus", "DetectedMemory TotalMemory TotalSlotMemory Memory"],
    "jobs": [
        *("QDate", "RequestCpus CpusProvisioned", "RequestMemory"),
        "RemoteWallClockTime CommittedTime LastRemoteWallClockTime CompletionDate",
    ],
}


def form_of(head: str, file: str, kind: Kind, *, has_own_headers: bool) -> Form | None:
    """None leaves the file to the spreadsheet reader."""
    start = body_start(head)
    body = head[start:].lstrip()
    place = Place(file, head.count("\n", 0, start) + 1)
    form = next((form for form, pattern in _STARTS.items() if pattern.match(body)), None)
    holds: Kind | None = None
    if form in (Form.LONG, Form.JSON, Form.XML):
        found = [other for other in (kind, "jobs", "machines") if _TELLTALES[other].search(body)]
        if not found and form is Form.LONG:  # A config, perhaps, or a table under a title such as `n = 40`.
            return None
        if not found or '"EventTypeNumber"' in body:
            raise OtherFormError(f"there are no ads of {kind} in it", run_instead(kind), place)
        holds = "jobs" if found[0] == "jobs" else "machines"
    elif form:
        holds = "machines" if form is Form.COMPACT else "jobs"
    elif swf.is_swf(body):
        form, holds = Form.SWF, "jobs"
    elif cause := next((cause for pattern, cause in _TOO_THIN.items() if re.match(pattern, body)), None):
        raise OtherFormError(cause, run_instead(kind), place)
    elif not has_own_headers and (holds := _autoformat_kind(header_of(head), body)):
        form = Form.AUTOFORMAT
    if holds not in (kind, None):
        cause = "this is a slot, not a job" if kind == "jobs" else "this is a job, not a slot"
        raise OtherFormError(cause, f"Give this file as the {holds}, and `{COMMANDS[kind]}` as the {kind}", place)
    if form is Form.AUTOFORMAT:
        _check_columns(header_of(head), kind, place)
    elif form is None and _ROW_WITHOUT_HEADER.match(body):
        raise OtherFormError("these columns have no names, as when -af lacks `:h`", run_instead(kind), place)
    return form


def run_instead(kind: Kind) -> str:
    return f"Run `{COMMANDS[kind]}` instead, and give what it prints"


def _autoformat_kind(header: str, body: str) -> Kind | None:
    """Plain CSV with ClassAd names is a spreadsheet, and so is LAPIS's form, unless the rows are slots to fold."""
    names = [name.lower() for name in cells_of(header, header)]
    if len(names) < 2 or not all(name.isidentifier() for name in names) or {"count", "ram_mib"} & set(names):
        return None
    is_csv = "," in header and ", " not in header
    if {"name", "machine"} & set(names):
        is_printed = not is_csv and {"totalcpus", "totalslotcpus", "totalmemory", "detectedmemory"} & set(names)
        if is_printed or re.search(r"\bslot\d+(_\d+)?@", body):
            return "machines"
    is_lapis = "requestwalltime" in names and "clusterid" not in names
    has_spelled_dates = re.search(r"\d[-/.]\d+[-/.]\d+[ T]\d+:\d\d", body)
    is_printed_jobs = {"qdate", "clusterid", "requestmemory"} & set(names) and not (is_csv or has_spelled_dates)
    return "jobs" if is_printed_jobs and not is_lapis and "submit_s" not in names else None


def _check_columns(header: str, kind: Kind, place: Place) -> None:
    names = {name.lower() for name in cells_of(header, header)}
    lacking = [choices.split()[0] for choices in _COLUMNS_NEEDED[kind] if names.isdisjoint(choices.lower().split())]
    if lacking:
        raise OtherFormError(f"these columns lack {' and '.join(lacking)}", run_instead(kind), place)
