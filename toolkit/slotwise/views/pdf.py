"""A page as a PDF. Text reaches Typst as data, so that it is never read as markup."""

import json
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import typst
import vl_convert
import ziamath

from slotwise.views.document import Block, Bullets, Chart, Code, Heading, Math, Page, Table, Text, Tiles

_TEMPLATE = Path(__file__).parent / "report.typ"
_LONG_WORD = re.compile(r"[^\s\u200b]{24}(?=[^\s\u200b]{12})")


def math_svg(math: Math) -> str | None:
    """None for what is too intricate for the typesetter."""
    try:
        return ziamath.Latex(math.latex, size=16, color="#2B3138").svg()
    except Exception:  # It has no one kind of error.
        return None


def as_pdf(page: Page) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        blocks = [_as_data(block, Path(folder, str(number))) for number, block in enumerate(page.blocks)]
        template = shutil.copy(_TEMPLATE, folder)
        return typst.compile(template, sys_inputs={"page": json.dumps({"title": page.title, "blocks": blocks})})


def _runs(text: str) -> list[str]:
    """Plain text and code, by turns. A word that is too long for a column may be broken."""
    return re.split(r"`([^`]*)`", _LONG_WORD.sub("\\g<0>\u200b", text))


def _as_data(block: Block, file: Path) -> dict[str, Any]:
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
        case Chart():
            file.with_suffix(".pdf").write_bytes(vl_convert.vegalite_to_pdf(block.spec()))
            return {"kind": "chart", "file": f"{file.name}.pdf"}
        case Math() if svg := math_svg(block):
            file.with_suffix(".svg").write_text(svg, encoding="utf-8")
            return {"kind": "math", "file": f"{file.name}.svg"}
        case Code(text) | Math(text=text):
            return {"kind": "code", "text": text.rstrip()}
    return {"kind": "break"}
