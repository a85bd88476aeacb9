"""A page as a PDF. Text reaches Typst as data, so that it is never read as markup."""

import re
from collections.abc import Iterable
from typing import Any

import ziamath

from slotwise.views.document import (
    Block,
    Bullets,
    Chart,
    Code,
    Heading,
    Math,
    Page,
    Picture,
    Table,
    Text,
    Tiles,
    in_pieces,
)
from slotwise.views.drawing import chart_svgs, typeset_pdf

_CODE_COLUMNS = 96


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
    svgs = iter(chart_svgs([block.spec() for block in page.blocks if isinstance(block, Chart)]))
    for number, block in enumerate(page.blocks):
        if isinstance(block, Chart | Picture):
            charts[f"{number}.pdf"] = block.svg() if isinstance(block, Picture) else next(svgs)
            blocks.append({"kind": "chart", "file": f"{number}.pdf"})
        elif isinstance(block, Math) and (svg := math_svg(block)):
            pictures[f"{number}.svg"] = svg
            blocks.append({"kind": "math", "file": f"{number}.svg"})
        else:
            blocks.append(_as_data(block))
    return typeset_pdf({"title": page.title, "blocks": blocks}, charts, pictures)


def _runs(text: str) -> list[str]:
    """Plain text and code, by turns. A word that is too long may be broken."""
    return re.split(r"`([^`]*)`", "\u200b".join(in_pieces(text)))


def _longest_word(cells: Iterable[list[str]]) -> list[str]:
    """Of a column, which is never made narrower. Code is the wider."""
    runs = ((place % 2, run) for cell in cells for place, run in enumerate(cell))
    words = [(is_code, word) for is_code, run in runs for word in re.split(r"[\s\u200b]", run)]
    is_code, word = max(words, key=lambda each: len(each[1]) * (1.1 if each[0] else 1))
    return ["", word] if is_code else [word]


def _continued(code: Code) -> str:
    """Long lines go on after a backslash, so that they can be pasted. Any others are set smaller."""
    lines, is_in_block = [], False
    text = code.text.replace(" \\\n  ", " ") if code.is_shell else code.text
    for line in text.rstrip().split("\n"):
        is_in_block = not line.startswith("@") if is_in_block else code.is_config and "@=" in line
        is_breakable = (code.is_shell or code.is_config) and not is_in_block and not line.lstrip().startswith("#")
        while is_breakable and len(line) > _CODE_COLUMNS:
            start, line = (_cut_command if code.is_shell else _cut_setting)(line)
            lines.append(f"{start}\\" if line else start)
            if not line:
                break
        else:
            lines.append(line)
    return "\n".join(lines)


def _cut_command(line: str) -> tuple[str, str]:
    """Before an option, or else between words. A backslash means nothing in quotes, so those are closed first."""
    quote, blanks = "", []
    for place, character in enumerate(line[: _CODE_COLUMNS - 2], 1):
        if character in "'\"" and quote in ("", character):
            quote = "" if quote else character
        elif character == " " and not quote and line[:place].strip():
            blanks.append(place)
    if blanks:
        cut = max(blanks, key=lambda place: (line[place] == "-", place))
        return line[:cut], line[cut:]
    return line[: _CODE_COLUMNS - 2] + quote, quote + line[_CODE_COLUMNS - 2 :]


def _cut_setting(line: str) -> tuple[str, str]:
    """HTCondor drops the blanks that a continued line starts with, and takes one with a # there for a comment."""
    found = re.fullmatch(rf"(.{{1,{_CODE_COLUMNS - 2}}} )([^\s#].*)", line)
    return (found[1], found[2]) if found else (line, "")


def _as_data(block: Block) -> dict[str, Any]:
    match block:
        case Heading(text):
            return {"kind": "heading", "text": _runs(text)}
        case Text(text, style):
            return {"kind": style or "text", "text": _runs(text)}
        case Bullets(items):
            return {"kind": "bullets", "items": list(map(_runs, items))}
        case Table(headers, rows, numbers, is_side_by_side):
            cells = [list(map(_runs, row)) for row in (headers, *rows)]
            layout = {"numbers": list(numbers), "is_side_by_side": is_side_by_side, "has_header": any(headers)}
            return {
                "kind": "table",
                "rows": cells,
                "longest": list(map(_longest_word, zip(*cells, strict=True))),
                **layout,
            }
        case Tiles(items):
            return {"kind": "tiles", "items": list(items)}
        case Code():
            return {"kind": "code", "text": _continued(block)}
        case Math(text=text):
            return {"kind": "text", "text": _runs(f"`{text}`")}
    return {"kind": "break"}
