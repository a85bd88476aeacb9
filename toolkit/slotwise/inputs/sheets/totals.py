"""The rows of a spreadsheet that sum up others."""

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.errors import excerpt
from slotwise.figures import first_few
from slotwise.inputs.notes import Remarks
from slotwise.inputs.sheets.cells import stripped
from slotwise.inputs.sheets.columns import Sheet
from slotwise.inputs.sheets.counts import listed_hosts
from slotwise.inputs.tables import TOTAL

_SUMMED = ("count", "cpus", "ram_mib", "gpus", "disk_kib")
_MARGINS = np.array([0, 0, 0.03, 0, 0.03])
"""A total of memory is often rounded, as to 2.3 TB."""
_SAYS_TOTAL = r"(?i).*(?:\b(?:sub|grand)?(?:totale?s?|totaal|totalt|sum|summe|summa|suma|somme|average)\b|gesamt).*"
_HINTS_AT_TOTAL = r"(?i)(?:all|alle|overall|whole|everything|combined)\b.*|cluster|pool|site"
_HOST = r"[a-z][a-z_.-]*|.*\d.*"
_MOST_CORES = 500


def without_summary_rows(sheet: Sheet, remarks: Remarks) -> Sheet:
    """Leaves out totals, and the header where files were joined."""
    columns = [columns[0] for columns in sheet.fields.values()]
    if sheet.grid.cells.empty or not columns:
        return sheet
    headers = sheet.grid.cells.index
    for column in columns:
        headers = headers[stripped(column.cells.loc[headers]) == column.header]
    if len(headers):
        return without_summary_rows(sheet.with_rows(~sheet.grid.cells.index.to_series().isin(headers)), remarks)
    is_total = _totals_of_jobs(sheet) if sheet.kind == "jobs" else _totals_of_machines(sheet, remarks)
    if not is_total.any():
        return sheet
    lines = first_few(list(is_total.index[is_total]), 5)
    remarks.notes.append(f"Totals in {excerpt(sheet.grid.file)} were passed over (line {lines}).")
    return sheet.with_rows(~is_total)


def _is_labelled(sheet: Sheet, pattern: str) -> pd.Series:
    positions = {0, *(columns[0].position for columns in sheet.fields.values())}
    labels = [stripped(sheet.grid.cells[position]).str.fullmatch(pattern) for position in positions]
    return pd.concat(labels, axis="columns").any(axis="columns")


def _totals_of_jobs(sheet: Sheet) -> pd.Series:
    lines = sheet.grid.cells.index
    is_undated = pd.Series(False, lines)
    for column in sheet.fields.get("submit_s", [])[:1]:
        is_undated = ~(np.isfinite(column.stored) | column.written.str.contains(r"\d").reindex(lines, fill_value=False))
    # Higher up in a history, a complete row is the job of a user who happens to be called so.
    doubtful = sheet.with_rows(is_undated | (lines >= lines[-3:][0]))
    is_total = _is_labelled(doubtful, TOTAL).reindex(lines, fill_value=False)
    if is_undated.any() and (~is_undated).sum() > 1:
        for summed in (sheet.fields[name][0] for name in ("cpus", "runtime_s") if name in sheet.fields):
            amounts = summed.rough_amounts()
            is_total |= is_undated & np.isclose(amounts, amounts[~is_undated].sum())
    return is_total


def _totals_of_machines(sheet: Sheet, remarks: Remarks) -> pd.Series:
    """A total holds the sums of the rows above it, of those since the last total, or of all below it."""
    lines = sheet.grid.cells.index
    amounts = {name: sheet.fields[name][0].rough_amounts() for name in _SUMMED if name in sheet.fields}
    table = pd.DataFrame(amounts, lines, _SUMMED, float)
    counts = listed_hosts(sheet, table["count"]).map(len).reindex(lines).astype(float).fillna(table["count"]).fillna(1)
    # People add up a column as it stands, or each row times its count.
    plain = table.assign(count=counts).fillna(0)
    addends = np.stack([plain, plain.mul(counts, axis="index").assign(count=counts)], axis=1)
    above, figures = np.cumsum(addends, axis=0) - addends, table.to_numpy()

    names = sheet.values("name") if "name" in sheet.fields else pd.Series("", lines)
    is_numbered = names.str.fullmatch(r"\S*\d\S*")
    says_so, hints = (_is_labelled(sheet, pattern) & ~is_numbered for pattern in (_SAYS_TOTAL, _HINTS_AT_TOTAL))
    is_odd = says_so | hints | _is_unlike_the_rest(names) | table["cpus"].isna()
    most_cores = table["cpus"][~is_odd].max()
    # A total that nobody kept up to date is still no machine. But a host may be called `sum`, and a class `cluster`.
    is_sure = says_so & ~(names.str.fullmatch("[a-z.-]+") & ~(table["cpus"] > most_cores) & ~(counts > 1))
    is_sure |= (says_so | hints) & ~(table["cpus"] <= np.fmax(most_cores, _MOST_CORES))
    # A real machine can be as large as two others together.
    is_past_chance = is_odd | (table["cpus"] > _MOST_CORES)
    is_past_chance |= ~is_numbered & (("count" in amounts) & ~(table["count"] <= 2) | (table["cpus"].nunique() > 3))

    is_total = np.zeros(len(lines), bool)
    passed_over = at_last_total = np.zeros_like(addends[0])
    for row in sorted({0, *np.flatnonzero(is_odd), len(lines) - 1}):
        so_far = above[row] - passed_over
        blocks = [so_far, so_far - at_last_total] if row else [addends[1:].sum(axis=0)]
        is_sum = any(_holds_sums(figures[row], sums, says_so.iloc[row]) for sums in blocks)
        if is_sure.iloc[row] or (is_sum and is_past_chance.iloc[row]):
            is_total[row], passed_over, at_last_total = True, passed_over + addends[row], so_far
        elif is_sum and not is_numbered.iloc[row]:
            remarks.notes.append(f"Line {lines[row]} is read as a machine, though it is the sum of the others.")
    return pd.Series(is_total, lines)


def _is_unlike_the_rest(names: pd.Series) -> pd.Series:
    """No name at all, or words where most rows have the name of a host."""
    is_host = names.str.fullmatch(_HOST)
    is_wordless = (names != "") & ~names.str.contains(r"[A-Za-z\d]")
    return names.isna() | is_wordless | (~is_host & (is_host.sum() >= (~is_host).sum()))


def _holds_sums(figures: Array, sums: Array, is_labelled: bool) -> bool:
    """`sums` has a row for each way to add. Without a label, it takes two machines to make a total."""
    is_given = ~np.isnan(figures)
    agrees = (np.abs(figures - sums) <= _MARGINS * sums).any(axis=0)
    return bool(is_given[:3].any() and agrees[is_given].all() and sums[0, 0] >= (1 if is_labelled else 2))
