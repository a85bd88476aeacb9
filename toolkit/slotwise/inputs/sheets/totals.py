"""The rows of a spreadsheet that sum up others."""

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.errors import excerpt
from slotwise.figures import first_few
from slotwise.inputs.notes import Remarks
from slotwise.inputs.sheets.cells import SheetColumn, stripped
from slotwise.inputs.sheets.columns import Sheet
from slotwise.inputs.sheets.counts import listed_hosts
from slotwise.inputs.tables import TOTAL

_SUMMED = ("count", "cpus", "ram_mib", "gpus", "disk_kib")
_MARGINS = np.array([0, 0, 0.03, 0, 0.03])
"""A total of memory is often rounded, as to 2.3 TB."""
_HINTS_AT_TOTAL = (
    r"(?i).*(?:\b(?:sub|grand)?(?:totale?s?|totaal|totalt|sum|summe|summa|suma|somme|all|alle|overall|average|mean)\b"
    r"|gesamt).*|cluster|pool|site|everything|combined"
)
_MOST_CORES = 1024


def without_summary_rows(sheet: Sheet, remarks: Remarks) -> Sheet:
    """Leaves out totals, and the header where files were joined."""
    columns = [columns[0] for columns in sheet.fields.values()]
    if sheet.grid.cells.empty or not columns:
        return sheet
    is_header = pd.concat([stripped(each.cells) == each.header for each in columns], axis="columns").all(axis="columns")
    if is_header.any():
        return without_summary_rows(sheet.with_rows(~is_header), remarks)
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
    lines, is_labelled = sheet.grid.cells.index, _is_labelled(sheet, TOTAL)
    # Higher up in a history, a complete row is the job of a user who happens to be called so.
    is_total = is_labelled & (lines >= lines[-3:][0])
    for column in sheet.fields.get("submit_s", [])[:1]:
        is_undated = ~stripped(column.cells).str.contains(r"\d")
        is_total |= is_labelled & is_undated
        for summed in (sheet.fields[name][0] for name in ("cpus", "runtime_s") if name in sheet.fields):
            if is_undated.any() and (~is_undated).sum() > 1:
                amounts = summed.rough_amounts()
                is_total |= is_undated & np.isclose(amounts, amounts[~is_undated].sum())
    return is_total


def _totals_of_machines(sheet: Sheet, remarks: Remarks) -> pd.Series:
    """A total holds the sums of the rows above it, of those since the last total, or of all below it."""
    lines = sheet.grid.cells.index
    columns: dict[str, SheetColumn] = {name: sheet.fields[name][0] for name in _SUMMED if name in sheet.fields}
    table = pd.DataFrame({name: column.rough_amounts() for name, column in columns.items()}, lines, _SUMMED, float)
    counts = listed_hosts(sheet, table["count"]).map(len).reindex(lines).astype(float).fillna(table["count"]).fillna(1)
    # People add up a column as it stands, or each row times its count.
    plain = table.assign(count=counts).fillna(0)
    addends = np.stack([plain, plain.mul(counts, axis="index").assign(count=counts)], axis=1)
    above = np.cumsum(addends, axis=0) - addends
    figures, is_total = table.to_numpy(), np.zeros(len(lines), bool)

    names = sheet.values("name") if "name" in sheet.fields else pd.Series("class", lines)
    is_labelled = _is_labelled(sheet, _HINTS_AT_TOTAL) & ~names.str.fullmatch(r"\S*\d\S*")
    is_odd = (is_labelled | _is_unlike_the_rest(names) | table["cpus"].isna()).to_numpy()
    is_at_an_end = np.isin(np.arange(len(lines)), [0, len(lines) - 1])
    usual = table[~is_odd]
    most_cores, mean_cores = usual["cpus"].max(), usual["cpus"].mean()
    passed_over, at_last_total = np.zeros_like(addends[0]), np.zeros_like(addends[0])
    for row in np.flatnonzero(is_odd | is_at_an_end):
        so_far = above[row] - passed_over
        blocks = [so_far, so_far - at_last_total] if row else [addends[1:].sum(axis=0)]
        is_sum = any(_holds_sums(figures[row], sums, is_labelled.iloc[row]) for sums in blocks)
        cores = figures[row, 1]
        if is_labelled.iloc[row]:
            # A total that nobody kept up to date is still no machine. A host may be called `sum`.
            is_mean = str(names.iloc[row]).lower().startswith(("average", "mean")) and cores <= 2 * mean_cores
            is_total[row] = is_sum or is_mean or np.isnan(cores) or cores > most_cores
        elif is_sum and not is_odd[row]:
            others = table.drop(lines[row])[["cpus", "ram_mib"]].drop_duplicates()
            has_count_of_a_total = "count" in columns and not figures[row, 0] <= 2
            is_total[row] = has_count_of_a_total or cores > _MOST_CORES or len(others) > 2
            is_total[row] &= not any(map(str.isdigit, names.iloc[row])) or cores > _MOST_CORES
            if not is_total[row] and names.iloc[row].isalpha():
                remarks.notes.append(f"Line {lines[row]} is read as a machine, though it is the sum of the others.")
        else:
            is_total[row] = is_sum
        if is_total[row]:
            passed_over, at_last_total = passed_over + addends[row], so_far
    return pd.Series(is_total, lines)


def _is_unlike_the_rest(names: pd.Series) -> pd.Series:
    """No name at all, or words where most rows have the name of a host."""
    is_host = names.str.fullmatch(r"[a-z][a-z_.-]*|.*\d.*")
    return names.isna() | (~is_host & (is_host.sum() >= (~is_host).sum())) | ~names.str.contains(r"[A-Za-z\d]")


def _holds_sums(figures: Array, sums: Array, is_labelled: bool) -> bool:
    """`sums` has a row for each way to add. Without a label, it takes two machines to make a total."""
    is_given = ~np.isnan(figures)
    agrees = (np.abs(figures - sums) <= _MARGINS * sums).any(axis=0)
    return bool(is_given[:3].any() and agrees[is_given].all() and sums[0, 0] >= (1 if is_labelled else 2))
