"""How many machines each row of an inventory stands for."""

import itertools
import re

import numpy as np
import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.figures import counted, first_few
from slotwise.inputs.notes import Remarks
from slotwise.inputs.sheets.cells import SheetColumn, columns_argument, stripped
from slotwise.inputs.sheets.columns import Sheet
from slotwise.inputs.sheets.headers import LOOSE
from slotwise.inputs.sheets.host_ranges import MAY_BE_SEVERAL, hosts_in, possible_range
from slotwise.inputs.tables import MAX_MACHINES

_ROW_NUMBER = re.compile(r"(?i)(no|nr|num|number)\.?")


def listed_hosts(sheet: Sheet, counts: pd.Series) -> pd.Series:
    """For each row whose name is a range or a list, the hosts."""
    found: dict[int, list[str]] = {}
    if "name" not in sheet.fields:
        return pd.Series(found, dtype=object)
    names, total = sheet.values("name"), 0
    for line, name in names[names.str.contains(MAY_BE_SEVERAL)].items():
        try:
            hosts = hosts_in(name, counts[line])
        except ValueError as error:
            sheet.fields["name"][0].refuse_any(pd.Series([True], [line]), str(error), "Write as in node[01-20]")
        if hosts != [name]:
            found[line], total = hosts, total + len(hosts)
        if total > MAX_MACHINES:
            raise InputError(f"there are more than {MAX_MACHINES:,} machines", "Study a part of them", sheet.grid.place)
    return pd.Series(found, dtype=object)


def with_counts(table: pd.DataFrame, sheet: Sheet, remarks: Remarks) -> pd.DataFrame:
    """A range becomes a row for each host, so that a history finds them by name."""
    counts = table.get("count", pd.Series(np.nan, table.index))
    hosts = listed_hosts(sheet, counts)
    is_listed = pd.Series(table.index.isin(hosts.index), table.index)
    if "count" in table:
        _check_counts(sheet.fields["count"][0], counts, hosts.map(len).reindex(table.index), sheet, remarks)
    else:
        _check_for_other_counts(sheet, table["name"][~is_listed], remarks)
    if hosts.empty:
        return table
    table = table.assign(name=hosts.reindex(table.index).fillna(table["name"]), count=counts.mask(is_listed, 1))
    return table.explode("name")


def _names_hosts(sheet: Sheet) -> bool:
    """Unlike a column of models or classes."""
    return "name" in sheet.fields and sheet.fields["name"][0].meaning.rank != LOOSE


def _check_counts(column: SheetColumn, counts: pd.Series, listed: pd.Series, sheet: Sheet, remarks: Remarks) -> None:
    column.refuse_any((counts - listed).abs() > 0, "is not the number of hosts that the row names", "Mend one of them")
    is_numbering = _ROW_NUMBER.fullmatch(column.header) and counts.tolist() == list(range(1, len(counts) + 1))
    may_be_height = column.meaning.rank == LOOSE and _names_hosts(sheet)  # Units of a rack
    if (is_numbering or may_be_height) and not column.is_stated:
        as_count, as_nothing = (columns_argument(column.header, target) for target in ("count", None))
        advice = f"Write {as_count} if it does, or else {as_nothing}"
        column.refuse_any((counts != 1) & listed.isna(), "is ambiguous: it may not count machines", advice)
    is_open = counts.isna() & listed.isna()
    advice = "Write how many machines the row stands for, or 0"
    column.refuse_any(is_open & stripped(column.cells).notna(), "is no count", advice)
    if is_open.any() and not _names_hosts(sheet):
        column.refuse_any(is_open, "is empty", advice)
    if is_open.any():
        names = list(sheet.values("name")[is_open].dropna())
        remarks.warn(f"With an empty count, {counted(len(names), 'row')} ({first_few(names, 5)}) are one machine each.")


def _check_for_other_counts(sheet: Sheet, names: pd.Series, remarks: Remarks) -> None:
    """With no column of counts a row is one machine, unless something else in it says otherwise."""
    if "name" in sheet.fields:
        column, advice = sheet.fields["name"][0], "Add a column `count`, or write a range as in node[01-20]"
        has_count = names.str.contains(r"^\d+ ?[x\u00d7] | [x\u00d7] ?\d{1,3}$|\((?:[x\u00d7] ?\d+|\d+ ?[x\u00d7])\)$")
        column.refuse_any(has_count, "is ambiguous: it may be several machines", advice)
        column.refuse_any(_are_bare_ranges(names), "is ambiguous: it may be one host or a range", advice)
    for position, name in sheet.attributes.items():
        cells = stripped(sheet.grid.cells[position]).dropna()
        if name != sheet.grid.headers[position] or cells.empty or names.empty:
            continue
        if cells.str.contains(r"^[A-Za-z][\w-]*\[\d+-\d+").any():
            advice = f"Write {columns_argument(name, 'name')}, or add a column `count`"
            raise InputError(f"the column {excerpt(name)} seems to hold ranges of hosts", advice, sheet.grid.place)
        if not _names_hosts(sheet) and cells.str.fullmatch(r"\d{1,3}").all() and (cells != "1").any():
            advice = columns_argument(name, "count")
            remarks.warn(f"Each row is one machine. If {excerpt(name)} counts them, write {advice}.")


def _are_bare_ranges(names: pd.Series) -> pd.Series:
    """The hosts of a rack, such as r01-02 and r01-03, would overlap if they were ranges."""
    spans = names[names.str.contains(r"\d-\d")].map(possible_range).dropna()
    ordered = sorted(spans, key=lambda span: (span[0], span[1].start))
    overlap = any(one[0] == other[0] and other[1].start in one[1] for one, other in itertools.pairwise(ordered))
    are_all = len(spans) == names.str.contains(r"\d-\d").sum()
    return pd.Series(are_all and not overlap, spans.index, bool)
