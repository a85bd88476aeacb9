"""A page as a PDF. Text reaches Typst as data, so that it is never read as markup."""

import re
from typing import Any

import ziamath

from slotwise.views.document import Block, Bullets, Chart, Code, Heading, Math, Page, Table, Text, Tiles
from slotwise.views.drawing import typeset_pdf

_LONG_WORD = re.compile(r"[^\s\u200b]{24}(?=[^\s\u200b]{12})")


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


def _runs(text: str) -> list[str]:
    """Plain text and code, by turns. A word that is too long for a column may be broken."""
    return re.split(r"`([^`]*)`", _LONG_WORD.sub("\\g<0>\u200b", text))


def _as_data(block: Block) -> dict[str, Any]:
    match block:
        case Heading(text):
            return {"kind": "heading", "text": _runs(text)}
        case Text(text, style):
            return {"kind": style or "text", "text": _runs(text)}
        case Bullets(items):
            return {"kind": "bullets", "items": list(map(_runs, items))}
        case Table(headers, rows, numbers):
            cells = [_runs(cell) for row in rows for cell in row]
            return {"kind": "table", "headers": list(headers), "cells": cells, "numbers": list(numbers)}
        case Tiles(items):
            return {"kind": "tiles", "items": list(items)}
        case Code(text) | Math(text=text):
            return {"kind": "code", "text": text.rstrip()}
    return {"kind": "break"}
