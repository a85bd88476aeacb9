"""Machines and jobs from a spreadsheet, as people save it: CSV and its kin, xlsx or Parquet."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from slotwise.errors import InputError, Place
from slotwise.files import decoded
from slotwise.inputs.notes import Remarks
from slotwise.inputs.sheets.cells import columns_argument, stripped
from slotwise.inputs.sheets.columns import Renames, quoted_list, sheet_of
from slotwise.inputs.sheets.grids import Grid, parquet_grid, text_grid, workbook_grids
from slotwise.inputs.sheets.headers import is_unit, meanings_of
from slotwise.inputs.sheets.jobs import jobs_of
from slotwise.inputs.sheets.machines import machines_of
from slotwise.inputs.sheets.totals import without_summary_rows
from slotwise.inputs.tables import OTHER_KIND, Kind, Origin

_ZIP_MAGIC, _PARQUET_MAGIC, _OLD_OFFICE_MAGIC = b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0"


def read_spreadsheet(
    data: bytes, file: str, kind: Kind, columns: Mapping[str, str | None] | None, remarks: Remarks
) -> tuple[pd.DataFrame, Origin] | None:
    """The table that a file's unpacked bytes hold, or None if they are no spreadsheet."""
    renames = Renames(columns, kind)
    grid = grid_in(data, file, renames)
    return table_in(grid, renames, remarks) if grid else None


def grid_in(data: bytes, file: str, renames: Renames) -> Grid | None:
    grid = _grid(data, file, renames)
    if grid is None and (other := _grid(data, file, Renames(None, OTHER_KIND[renames.kind]))):
        _check_kind(other, renames)
    return grid


def table_in(grid: Grid, renames: Renames, remarks: Remarks) -> tuple[pd.DataFrame, Origin]:
    _check_kind(grid, renames)
    sheet = without_summary_rows(sheet_of(_with_units_in_header(grid, renames), renames), remarks)
    table = machines_of(sheet, remarks) if renames.kind == "machines" else jobs_of(sheet, remarks)
    origin = Origin(grid.file, None if grid.header_line is None else table.index.tolist())
    return table.reset_index(drop=True), origin


def _grid(data: bytes, file: str, renames: Renames) -> Grid | None:
    if data.startswith(_OLD_OFFICE_MAGIC):
        raise InputError("this is an xls workbook, or one with a password", "Save it as xlsx or CSV", Place(file))
    if data.startswith(_PARQUET_MAGIC):
        return parquet_grid(data, file)
    if data.startswith(_ZIP_MAGIC):
        return _the_one_sheet(workbook_grids(data, file, renames.known_headers), file, renames)
    return text_grid(decoded(data), file, renames.known_headers)


def _fields(grid: Grid, kind: Kind) -> set[str]:
    return {meaning.field for header in grid.headers for meaning in meanings_of(header, kind)}


def _holds(grid: Grid, kind: Kind) -> bool:
    fields = _fields(grid, "jobs")
    if kind == "jobs":
        return {"cpus", "submit_s"} <= fields
    return {"cpus", "ram_mib"} <= _fields(grid, kind) and not {"submit_s", "runtime_s"} & fields


def _the_one_sheet(grids: list[Grid], file: str, renames: Renames) -> Grid:
    if not grids:
        raise InputError("the workbook is empty", f"Put the {renames.kind} on a sheet that is not hidden", Place(file))
    best = max(renames.known_headers(grid.headers) for grid in grids)
    first, *others = (
        [grid for grid in grids if renames.names_sheet(grid)]
        or [grid for grid in grids if _holds(grid, renames.kind) and len(grid.cells)]
        or [grid for grid in grids if renames.known_headers(grid.headers) == best][: None if best > 1 else 1]
    )
    if others:
        header = next(header for header in first.headers if header)
        sheets = quoted_list([str(grid.sheet) for grid in (first, *others)])
        cause = f"the sheets {sheets} could each hold the {renames.kind}"
        advice = f"Choose one by naming any of its columns, as in {columns_argument(f'{first.sheet}!{header}', header)}"
        raise InputError(f"{cause}, which is ambiguous", advice, Place(file))
    return first


def _check_kind(grid: Grid, renames: Renames) -> None:
    other = OTHER_KIND[renames.kind]
    if _holds(grid, other) and not renames.targets(grid):
        cause = f"with {quoted_list(grid.headers)}, this is a table of {other}"
        raise InputError(cause, f"Give it as the {other}, and another file as the {renames.kind}", grid.place)


def _with_units_in_header(grid: Grid, renames: Renames) -> Grid:
    """A row of units under the header becomes part of it."""
    if grid.cells.empty or grid.header_line is None:
        return grid
    below = stripped(grid.cells.iloc[0].astype(object)).fillna("").tolist()
    if any(character.isdigit() for cell in below for character in cell) or not any(map(is_unit, below)):
        return grid
    stated = renames.targets(grid)
    headers = [
        f"{header} ({unit.strip('()[] ')})" if is_unit(unit) and position not in stated else header
        for position, (header, unit) in enumerate(zip(grid.headers, below, strict=True))
    ]
    # A header that states its unit already has no meaning with a second one.
    kept = [new if meanings_of(new, renames.kind) else old for old, new in zip(grid.headers, headers, strict=True)]
    return replace(grid, headers=kept, cells=grid.cells.iloc[1:])
