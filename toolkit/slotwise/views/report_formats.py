"""The bytes of a report in each format."""

import io
import json
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from slotwise.errors import InputError, Place, excerpt
from slotwise.results import Result, as_plain
from slotwise.studies.compare import Comparison
from slotwise.studies.recommend.recommend import Recommendation
from slotwise.views.document import Math, Page
from slotwise.views.drawing import expect_charts
from slotwise.views.html import STYLE, as_image, blocks_as_html
from slotwise.views.options import Options
from slotwise.views.pdf import as_pdf, math_svg
from slotwise.views.privacy.results import Naming, Pseudonyms
from slotwise.views.report_contents import RENAMED, report_contents

_SUMMED_UP = ("verdict", "choice", "judgement", "standing", "cautions", "config", "text", "warnings", "notes")
_MOST_SHEET_ROWS = 1_048_575
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_BODY = (
    "body { font: 15px system-ui, sans-serif; color: #2b3138; background: white; margin: "
    "32px auto; max-width: 920px; padding: 0 16px; } h1 { font-size: 1.4em; margin: 0; } @page { margin: 15mm; } "
    '@media print { body { font: 9.5pt "Liberation Sans", Arial, sans-serif; margin: 0; padding: 0; } }'
)


def in_format(kind: str, result: Result, file: Path, keep_names: bool, table: str | None) -> bytes:
    if kind in ("html", "pdf") and isinstance(result, Comparison | Recommendation | Options):
        expect_charts()
    naming = Naming() if keep_names else Pseudonyms(result.inputs)
    if kind in ("html", "pdf"):
        page = report_contents(result, file.name if keep_names else f"report{file.suffix}", naming)
        return as_pdf(page) if kind == "pdf" else as_web_page(page).encode()
    shown = naming.result(result)
    tables = {name: each for name, each in shown.tables().items() if len(each.columns)}
    tables["summary"] = _summary(shown, keep_names)
    if table and table not in tables:
        raise InputError(f"this result has no table {excerpt(table)}", f"Choose from {', '.join(tables)}")
    if kind == "json":
        return json.dumps({table: as_plain(tables[table])} if table else shown.to_dict(), indent=2).encode()
    if kind == "csv":
        return _as_csv(_with_footing(tables[table or next(iter(tables))], shown))
    return _as_workbook({name: tables[name] for name in (table, "summary")} if table else tables, file)


def _with_footing(table: pd.DataFrame, result: Any) -> pd.DataFrame:
    """A lone table has no other place for what its figures stand on."""
    if not hasattr(result, "standing"):
        return table
    return table.assign(standing=result.standing, cautions=" ".join(result.cautions))


def _summary(result: Result, keep_names: bool) -> pd.DataFrame:
    """What the result says beside its tables."""
    rows = []
    for part in _SUMMED_UP:
        value = getattr(result, part, None) or []
        rows += [(part, text) for text in ([value] if isinstance(value, str) else value)]
    if not keep_names:
        rows.append(("names", RENAMED))
    return pd.DataFrame(rows, columns=["part", "text"])


def as_web_page(page: Page, charts: Iterator[str] | None = None) -> str:
    def typeset(math: Math) -> str:
        svg = math_svg(math)
        return as_image(svg, math.text, "formula") if svg else f"<code>{escape(math.text)}</code>"

    title = escape(page.title)
    return (
        f'<!DOCTYPE html><html lang="en"><head><meta charset="utf-8"><title>{title}</title>'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width">'
        f"<style>{_BODY}{STYLE}</style></head>"
        f"<body><h1>{title}</h1>{blocks_as_html(page.blocks, typeset, charts)}</body></html>"
    )


def _with_text_as(table: pd.DataFrame, pattern: str, replacement: str) -> pd.DataFrame:
    texts = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    return table.assign(
        **{name: table[name].astype("str").str.replace(pattern, replacement, regex=True) for name in texts}
    )


def _as_csv(table: pd.DataFrame) -> bytes:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    return _with_text_as(table, r"^(\s*[=+\-@]|[\t\r])", r"'\1").to_csv(index=False).encode()


def _as_workbook(tables: dict[str, pd.DataFrame], file: Path) -> bytes:
    if long := [name for name, table in tables.items() if len(table) > _MOST_SHEET_ROWS]:
        raise InputError(f"`{long[0]}` has more rows than a sheet", "Choose one table, or write .csv", Place(str(file)))
    content: Any = io.BytesIO()
    with pd.ExcelWriter(content, engine="openpyxl") as workbook:
        for name, table in tables.items():
            _with_text_as(table, r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "?").to_excel(
                workbook, sheet_name=name[:31], index=False
            )
            for column in workbook.sheets[name[:31]].columns:
                column[0].parent.column_dimensions[column[0].column_letter].width = max(
                    len(str(column[0].value)) + 2, 12
                )
                for cell in (cell for cell in column if cell.data_type in "fe"):
                    cell.data_type = "s"  # openpyxl takes text that starts with `=` for a formula.
    return content.getvalue()
