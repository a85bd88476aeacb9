"""Pages as HTML, for a notebook, for the explorer and for a report."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from html import escape
from pathlib import Path

from slotwise.results import Result
from slotwise.views.document import Block, Bullets, Chart, Code, Heading, Math, Picture, Table, Text, Tiles, in_pieces
from slotwise.views.drawing import chart_svgs
from slotwise.views.pages.by_type import page_of

STYLE = (Path(__file__).parent / "page.css").read_text(encoding="utf-8")
_MOST_BOLD_CHARACTERS = 350


def escaped(text: object) -> str:
    """A user's text, safe from HTML and from MathJax, which takes what stands between two $ for a formula."""
    return escape(str(text)).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def with_code(text: str) -> str:
    return re.sub(r"`([^`]*)`", r"<code>\1</code>", "<wbr>".join(map(escaped, in_pieces(text))))


def as_image(svg: str, description: str, css_class: str) -> str:
    """Inside an image nothing can run, and nothing can be fetched."""
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
    return f'<img class="{css_class}" alt="{escape(description)}" src="{source}">'


def _for_mathjax(math: Math) -> str:
    return rf"\({escape(math.latex)}\)"


def _row(tag: str, cells: Sequence[str], numbers: Sequence[int]) -> str:
    classes = [' class="number"' if position in numbers else "" for position in range(len(cells))]
    tagged = (f"<{tag}{own}>{with_code(cell)}</{tag}>" for own, cell in zip(classes, cells, strict=True))
    return f"<tr>{''.join(tagged)}</tr>"


def _drawn(block: Block, typeset: Callable[[Math], str], charts: Iterator[str]) -> str:
    match block:
        case Heading(text):
            return f"<h4>{with_code(text)}</h4>"
        case Text(text, "lead") if len(text) > _MOST_BOLD_CHARACTERS:
            return f'<p class="lead"><span class="long">{with_code(text)}</span></p>'
        case Text(text, style):
            return f'<p class="{style}">{with_code(text)}</p>'
        case Bullets(items):
            return f"<ul>{''.join(f'<li>{with_code(item)}</li>' for item in items)}</ul>"
        case Code(text):
            return f"<pre>{escaped(text.rstrip())}</pre>"
        case Math():
            return f'<div class="math">{typeset(block)}</div>'
        case Table(headers, rows, numbers, is_side_by_side):
            head = f"<thead>{_row('th', headers, numbers)}</thead>" if any(headers) else ""
            start = '<table class="side-by-side">' if is_side_by_side else "<table>"
            return f"{start}{head}<tbody>{''.join(_row('td', row, numbers) for row in rows)}</tbody></table>"
        case Tiles(items):
            tiles = ("<div><small>{}</small><b>{}</b><small>{}</small></div>".format(*map(escaped, i)) for i in items)
            return f'<div class="tiles">{"".join(tiles)}</div>'
        case Picture(title, svg):
            return as_image(svg(), title, "chart")
        case Chart():
            return next(charts)
    return '<hr class="page-break">'


def chart_images(blocks: Sequence[Block]) -> Iterator[str]:
    specs = [block.spec() for block in blocks if isinstance(block, Chart)]
    for spec, svg in zip(specs, chart_svgs(specs), strict=True):
        yield as_image(svg, " ".join(spec["title"]["text"]), "chart")


def blocks_as_html(
    blocks: Iterable[Block], typeset: Callable[[Math], str] = _for_mathjax, charts: Iterator[str] | None = None
) -> str:
    """`charts` has the images, if they were drawn together with those of other pages."""
    blocks = list(blocks)
    charts = charts or chart_images(blocks)
    return f'<div class="slotwise-page">{"".join(_drawn(block, typeset, charts) for block in blocks)}</div>'


def as_html(result: Result) -> str:
    page = page_of(result)
    return f"<style>{STYLE}</style>{blocks_as_html([Text(page.title, 'title'), *page.blocks])}"
