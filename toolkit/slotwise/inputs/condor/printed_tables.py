"""The tables that the tools print: `-af:h`, and `condor_status -compact`."""

import re
from collections.abc import Iterable, Iterator

from slotwise.classad.values import literal_text
from slotwise.errors import InputError, Place, excerpt
from slotwise.inputs.condor.ads import SAVE_AGAIN, AdText
from slotwise.inputs.pasted import body_start, numbered_lines

COMPACT_HEADER = re.compile(r"Machine +Platform +Slots +Cpus +Gpus +TotalGb ")
_COMPACT_ROW = re.compile(
    r"(?P<name>\S+) +\S+ +(?P<slots>\d{1,9}|_)?(?P<tag>[A-Za-z!*]?) +(?P<cpus>\d{1,9})(?: +(?P<gpus>\d{1,9}))?"
    r" +(?P<gib>\d{1,9}\.\d\d) .*?(?P<largest_gib>\d+\.\d\d|\*)? *"
)
_SUMMARY = re.compile(r" +(Total|Machines) +Owner ")
_AF_COMMAND = re.compile(
    r"condor_\w+ (?:.* )?-(?:af|autoformat)(?::([^\sh]*))?((?: +[A-Za-z_]\w*)+) *(?:$|-)", re.MULTILINE
)
_CONSTANT = re.compile(r'(?i)-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[-+]?[0-9]+)?|true|false|undefined|error|"[^"\\]*"')
HOLDS_TEXT = re.compile(r"(?i)name|machine|owner|user|acctgroup\w*|accountinggroup")
HOLDS_EXPRESSION = re.compile(r"(?i)request(memory|cpus|disk|gpus)|memoryusage|requirements|rank|periodic[a-z]+")


def header_of(head: str) -> str:
    """The names above the columns: the first line, or what a pasted `-af` command without `:h` asks for."""
    start = body_start(head)
    if command := _AF_COMMAND.search(head[:start].replace("\\\n", " ")):
        options = command[1] or ""
        separator = "\t" if "t" in options else ", " if "," in options else " "
        return separator.join(["ID"] * ("j" in options) + command[2].split())
    return head[start:].partition("\n")[0]


def cells_of(line: str, header: str) -> list[str]:
    if "\t" in header or "," in header:
        return [cell.strip() for cell in line.split("\t" if "\t" in header else ",")]
    return re.findall(r'"[^"]*"|\S+', line)


def autoformat_records(blocks: Iterable[str], file: str, header: str) -> Iterator[AdText]:
    names = cells_of(header, header)
    starts = [found.start() for found in re.finditer(r"\S+", header)]
    for number, line in numbered_lines(blocks):
        cells = cells_of(line, header)
        if cells == names or not any(cells):
            continue
        if len(cells) != len(names) and "," not in header and "\t" not in header:
            cells = _aligned_cells(line, starts)
        if len(cells) != len(names):
            cause = f"{excerpt(line)} does not have one value for each of the {len(names)} columns"
            raise InputError(cause, "If a value holds a space or is empty, use -af:ht or -long", Place(file, number))
        ad = {name: _classad_text(name, cell) for name, cell in zip(names, cells, strict=True)}
        if re.fullmatch(r"\d+\.\d+", job := dict(zip(names, cells, strict=True)).get("ID", "")):
            ad["ClusterId"], _, ad["ProcId"] = job.partition(".")
        ad.pop("ID", None)
        yield number, ad


def _aligned_cells(line: str, starts: list[int]) -> list[str]:
    """condor_status and condor_q pad their columns, so there a value can hold spaces."""
    if len(line) <= starts[-1] or any(line[start - 1] != " " for start in starts if start):
        return []
    return [line[start:end].strip() for start, end in zip(starts, [*starts[1:], None], strict=True)]


def _classad_text(name: str, cell: str) -> str:
    if not cell or cell == "None":
        return "undefined"
    if HOLDS_TEXT.fullmatch(name) and cell != "undefined":
        return literal_text(cell.strip('"'))
    return cell if _CONSTANT.fullmatch(cell) or HOLDS_EXPRESSION.fullmatch(name) else literal_text(cell)


def compact_records(blocks: Iterable[str], file: str) -> Iterator[AdText]:
    """Older releases print the machine's totals. Newer ones print the first slot's, and mark static slots with S."""
    is_in_summary = False
    for number, line in numbered_lines(blocks):
        if COMPACT_HEADER.match(line) or _SUMMARY.match(line) or is_in_summary:
            is_in_summary = not COMPACT_HEADER.match(line)
            continue
        row = _COMPACT_ROW.fullmatch(" ".join(line.split())[:1000])
        if row is None:
            raise InputError(f"{excerpt(line)} is not a row of -compact", SAVE_AGAIN, Place(file, number))
        count = int(row["slots"]) if row["tag"] == "S" and (row["slots"] or "").isdecimal() else 1
        if count > 1 and row["largest_gib"] not in (row["gib"], "*", None):
            cause = f"the static slots of {excerpt(row['name'])} differ in size, and -compact shows only the first"
            raise InputError(cause, "Run `condor_status -long` instead", Place(file, number))
        ad = {
            "Machine": literal_text(row["name"]),
            "TotalCpus": str(count * int(row["cpus"])),
            "TotalMemory": str(count * round(float(row["gib"]) * 1024)),
        }
        yield number, ad | ({"TotalGPUs": str(count * int(row["gpus"]))} if row["gpus"] else {})
