"""A page as a list of blocks. A terminal, a notebook and a report each draw the same page in their own way.

Text is always text. A part in backquotes is shown as code.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeAlias

import pandas as pd

from slotwise.views.drawing import svgs_ahead

_LONG_WORD = re.compile(r"\S{36,}")
_PIECE = re.compile(r"\S{1,34}?(?:[(,/@|&](?=\w)|$)|\S{1,33}[_.-]|\S{34}")


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Text:
    text: str
    style: str = ""
    """`decision` and `lead` for a verdict, `caution` for what casts doubt on it, `aside` for small print, and
    `part` for the title of a part of a report."""


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Code:
    text: str
    is_config: bool = False
    is_shell: bool = False


@dataclass(frozen=True)
class Math:
    latex: str
    text: str
    """For where nothing can be typeset."""


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    numbers: Sequence[int] = ()
    """The columns that are set flush right."""
    is_side_by_side: bool = False
    """Whether each row starts with its label, and the other columns are equally wide."""


@dataclass(frozen=True)
class Tiles:
    """A few figures, large: each a label, a value and a line under it."""

    items: Sequence[tuple[str, str, str]]


@dataclass(frozen=True)
class Chart:
    name: str
    """A function of `slotwise.charts`. It is called only where a chart can be shown."""
    arguments: tuple[Any, ...]

    def spec(self) -> Any:
        chart = getattr(import_module("slotwise.views.charts.gallery"), self.name)(*self.arguments)
        return chart.to_dict(validate=False)


@dataclass(frozen=True)
class Picture:
    """A chart that is being drawn."""

    title: str
    svg: Callable[[], str]


@dataclass(frozen=True)
class PageBreak:
    pass


Block: TypeAlias = Heading | Text | Bullets | Code | Math | Table | Tiles | Chart | Picture | PageBreak
ShownColumn: TypeAlias = str | tuple[str, Callable[[Any], str]]
"""A column of text by its name, or a column of numbers with the way to write them."""


@dataclass(frozen=True)
class Page:
    title: str
    blocks: Sequence[Block]


def in_pieces(text: str) -> list[str]:
    """Cut where a word that is too long for a column may be broken: at a sign, and within a name only if need be."""
    marked = _LONG_WORD.sub(lambda word: _PIECE.sub("\\g<0>\0", word[0]).rstrip("\0"), text.replace("\0", "?"))
    return marked.split("\0")


def as_pictures(charts: Sequence[Chart]) -> list[Picture]:
    """Their drawing starts now."""
    specs = [chart.spec() for chart in charts]
    svgs = svgs_ahead(specs)

    def picture(place: int) -> Picture:
        return Picture(" ".join(specs[place]["title"]["text"]), lambda: svgs()[place])

    return list(map(picture, range(len(specs))))


def section(heading: str, sentences: Iterable[str]) -> list[Block]:
    """Nothing, if there is nothing to say."""
    items = list(sentences)
    return [Heading(heading), Bullets(items)] if items else []


def cautions(sentences: Sequence[str]) -> list[Block]:
    return [Text(sentence, "caution") for sentence in sentences]


def table_of(frame: pd.DataFrame, columns: Mapping[str, ShownColumn], limit: int | None = None) -> list[Block]:
    """`columns` is by header."""
    shown = frame.head(limit) if limit else frame
    cells = [
        shown[column].astype(str).fillna("") if isinstance(column, str) else map(column[1], shown[column[0]])
        for column in columns.values()
    ]
    numbers = [position for position, column in enumerate(columns.values()) if not isinstance(column, str)]
    table = Table(list(columns), list(zip(*cells, strict=True)), numbers)
    rest = [Text(f"These are {len(shown):,} of {len(frame):,} rows.", "aside")] if len(shown) < len(frame) else []
    return [table, *rest] if len(frame) else []
