"""The machines table from a spreadsheet's columns."""

from dataclasses import replace

import pandas as pd

from slotwise.errors import InputError
from slotwise.inputs.notes import Remarks
from slotwise.inputs.sheets.columns import Sheet, folded
from slotwise.inputs.sheets.counts import with_counts
from slotwise.inputs.sheets.headers import NATIVE

_LAPIS_HEADERS = {"count", "totalslotcpus", "totalslotdisk", "totalslotmemory"}
_PLAUSIBLE_MIB_PER_CORE = (128, 2**19)


def machines_of(sheet: Sheet, remarks: Remarks) -> pd.DataFrame:
    if "cpus" not in sheet.fields:
        raise sheet.lacking("`cpus`", "cpus")
    if "ram_mib" not in sheet.fields:
        raise sheet.lacking("`ram_mib`, for a machine's memory", "ram (GB)")
    sheet = _with_believable_ram(sheet)
    table = pd.DataFrame({field: sheet.values(field) for field in sheet.fields})
    memory = sheet.fields["ram_mib"][0]
    if folded(memory.header) == "memory" and memory.meaning.is_attribute:
        is_plausible = (table["ram_mib"] / table["cpus"]).between(*_PLAUSIBLE_MIB_PER_CORE)
        memory.refuse_any(
            table["ram_mib"].notna() & (is_plausible.mean() <= 0.5),
            "is ambiguous: it has no unit, and HTCondor's MiB is hard to believe here",
            f"Put the unit in the header, or state it as in {memory.to_write(unit='GB')}",
        )
    if "name" not in table:
        table["name"] = [f"class{number}" for number in range(1, len(table) + 1)]
    elif memory.meaning.rank != NATIVE:
        sheet.fields["name"][0].refuse_any(
            table["name"].str.match(r"slot\d+(_\d+)?@"),
            "is a slot, not a machine",
            "Give a row for each machine, or the output of `condor_status -long`",
        )
    if {folded(header) for header in sheet.grid.headers if header} == _LAPIS_HEADERS and "disk_kib" in table:
        table["disk_kib"] *= 1024
        remarks.notes.append("This is LAPIS's pool format, so TotalSlotDisk is read as MiB.")
    if "disk_kib" in table and sheet.fields["disk_kib"][0].meaning.rank != NATIVE:
        table["disk_kib"] = table["disk_kib"].where(table["disk_kib"] != 0)
    attributes = sheet.attribute_table()
    attributes = attributes.loc[
        :, [folded(name) not in ("from", "until") for name in attributes]
    ]  # They hold no times.
    return with_counts(pd.concat([table, attributes], axis="columns"), sheet, remarks)


def _with_believable_ram(sheet: Sheet) -> Sheet:
    """1.536 GB could be thousands or a decimal, but beside 192 cores it is only one of them."""
    (memory, *others), (cores, *_) = sheet.fields["ram_mib"], sheet.fields["cpus"]
    if memory.meaning.decimal_mark or memory.decimal_marks or len(sheet.decimal_marks) == 1:
        return sheet
    if not (is_open := memory.written.str.contains("[.,]")).any():
        return sheet
    readings = [replace(memory, meaning=replace(memory.meaning, decimal_mark=mark)) for mark in ".,"]
    try:
        mib_per_core = [(each.amounts(set()) / cores.rough_amounts())[is_open.index[is_open]] for each in readings]
    except InputError:
        return sheet
    believable = [
        each for each, mib in zip(readings, mib_per_core, strict=True) if mib.between(*_PLAUSIBLE_MIB_PER_CORE).all()
    ]
    return replace(sheet, fields=sheet.fields | {"ram_mib": [*believable, *others]}) if len(believable) == 1 else sheet
