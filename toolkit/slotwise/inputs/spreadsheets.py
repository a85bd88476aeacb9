"""Machines and jobs from a spreadsheet."""

from collections.abc import Mapping
from typing import Literal

import pandas as pd
from bs4.dammit import UnicodeDammit

from slotwise.inputs import native
from slotwise.inputs.remarks import Remarks
from slotwise.inputs.tables import JOB_COLUMNS, MACHINE_COLUMNS, Origin


def read_spreadsheet(
    data: bytes, file: str, kind: Literal["machines", "jobs"], columns: Mapping[str, str] | None, remarks: Remarks
) -> tuple[pd.DataFrame, Origin] | None:
    """The table that a file's unpacked bytes hold, or None if they are no spreadsheet."""
    ours = MACHINE_COLUMNS if kind == "machines" else JOB_COLUMNS
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    header = native.find_header(text, ours)
    return native.read_table(text, file, header, ours) if header else None
