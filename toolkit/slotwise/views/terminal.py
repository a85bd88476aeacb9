"""Pages for a terminal. Users' text goes in as `rich.Text`, so that it is never read as markup."""

import io
import re

import rich.table
import rich.text
from rich.console import Console, RenderableType

from slotwise.results import Result
from slotwise.views.document import Block, Bullets, Code, Heading, Math, Table, Text, Tiles
from slotwise.views.pages.by_type import page_of


def _plain(text: object, style: str = "") -> rich.text.Text:
    return rich.text.Text(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", str(text)), style)


def _table(block: Table) -> rich.table.Table:
    table = rich.table.Table(box=None, pad_edge=False, show_header=any(block.headers))
    for position, header in enumerate(block.headers):
        is_number = position in block.numbers
        table.add_column(_plain(header), justify="right" if is_number else "left", overflow="fold")
    for row in block.rows:
        table.add_row(*map(_plain, row))
    return table


def _drawn(block: Block) -> RenderableType | None:
    match block:
        case Heading(text):
            return _plain(text, "bold")
        case Text(text, style):
            return _plain(text, "bold" if style in ("lead", "decision") else "")
        case Code(text) | Math(text=text):
            return _plain(text.rstrip())
        case Bullets(items):
            return _table(Table(["", ""], [("-", item) for item in items]))
        case Tiles(items):
            return _table(Table(["", "", ""], items, [1]))
        case Table():
            return _table(block)
    return None


def print_result(result: Result, console: Console | None = None) -> None:
    page, console = page_of(result), console or Console()
    console.print(_plain(page.title, "bold"))
    previous: Block | None = None
    for block in page.blocks:
        if (drawn := _drawn(block)) is not None:
            console.line(0 if isinstance(previous, Heading) else 1)
            # A command that is broken over lines could not be pasted.
            console.print(drawn, soft_wrap=isinstance(block, Code))
            previous = block


def as_plain_text(result: Result) -> str:
    output = io.StringIO()
    print_result(result, Console(file=output, width=120, force_jupyter=False, color_system=None))
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())
