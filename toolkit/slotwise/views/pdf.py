"""A page as a PDF. Text reaches Typst as data, so that it is never read as markup."""

import re
from typing import Any

import ziamath

from slotwise.views.document import Block, Bullets, Chart, Code, Heading, Math, Page, Table, Text, Tiles
from slotwise.views.drawing import typeset_pdf

_TOO_LONG_FOR_A_LINE = re.compile(r"\S{70}(?=\S)")
_TOO_LONG_FOR_A_COLUMN = re.compile(r"\S{24}(?=\S{12})")
_LONG_KNOB = 20


def math_svg(math: Math) -> str | None:
    """None for what is too intricate for the typesetter."""
    if not math.latex:
        return None
    try:
        return ziamath.Latex(math.latex, size=16, color="#2B3138").svg()
    except Exception:  # It has no one kind of error.
        return None


def as_pdf(page: Page) -> bytes:
    blocks, charts, pictures = [], {}, {}
    for number, block in enumerate(page.blocks):
        if isinstance(block, Chart):
            charts[f"{number}.pdf"] = block.spec()
            blocks.append({"kind": "chart", "file": f"{number}.pdf"})
        elif isinstance(block, Math) and (svg := math_svg(block)):
            pictures[f"{number}.svg"] = svg
            blocks.append({"kind": "math", "file": f"{number}.svg"})
        else:
            blocks.append(_as_data(block))
    return typeset_pdf({"title": page.title, "blocks": blocks}, charts, pictures)


def _runs(text: str, too_long: re.Pattern[str] = _TOO_LONG_FOR_A_LINE) -> list[str]:
    """Plain text and code, by turns. A word that is too long may be broken."""
    return re.split(r"`([^`]*)`", too_long.sub("\\g<0>\u200b", text))


def _starts_with_knobs(table: Table) -> bool:
    """Typst would share the width evenly, and let a long knob run into the next column."""
    names = [row[0].strip("`") for row in table.rows]
    return not any(" " in name for name in names) and max(map(len, names), default=0) >= _LONG_KNOB


def _as_data(block: Block) -> dict[str, Any]:
    match block:
        case Heading(text):
            return {"kind": "heading", "text": _runs(text)}
        case Text(text, style):
            return {"kind": style or "text", "text": _runs(text)}
        case Bullets(items):
            return {"kind": "bullets", "items": list(map(_runs, items))}
        case Table(headers, rows, numbers):
            cells = [_runs(cell, _TOO_LONG_FOR_A_COLUMN) for row in rows for cell in row]
            layout = {"numbers": list(numbers), "starts_with_knobs": _starts_with_knobs(block)}
            return {"kind": "table", "headers": list(headers), "cells": cells, **layout}
        case Tiles(items):
            return {"kind": "tiles", "items": list(items)}
        case Code(text) | Math(text=text):
            return {"kind": "code", "text": text.rstrip()}
    return {"kind": "break"}
