"""A few controls, and what a function makes of them."""

from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets as widgets
import pandas as pd

from slotwise.errors import InputError
from slotwise.figures import amount
from slotwise.results import Result
from slotwise.views.document import Block, Text, Tiles, table_of
from slotwise.views.html import STYLE, blocks_as_html
from slotwise.views.notebook import LiveBox
from slotwise.views.pages.by_type import page_of


def live(function: Callable[..., Any], **controls: Any) -> LiveBox:
    """Show what `function` returns for the controls' values, and show it anew after each move.

    The function returns one part, or a tuple of them: a mapping from labels to figures, a table, or a study's result.
    A figure that has changed says what it was at first. A mistake in the input gives its message in place of the parts.
    """
    view = widgets.HTML(layout={"margin": "8px 2px"})
    at_first: dict[str, float] = {}

    def draw(_change: object = None) -> None:
        try:
            parts = function(**{name: control.value for name, control in controls.items()})
            parts = parts if isinstance(parts, tuple) else (parts,)
            blocks = [block for part in parts for block in _blocks(part, at_first)]
        except InputError as error:
            blocks = [Text(str(error), "caution")]
        view.value = f"<style>{STYLE}</style>{blocks_as_html(blocks)}"

    for name, control in controls.items():
        control.description = control.description or name
        control.style.description_width = "initial"
        control.layout.width, control.layout.max_width = "auto", "65em"
        if control.has_trait("continuous_update"):
            control.continuous_update = False
        control.observe(draw, "value")
    draw()
    box = LiveBox([*controls.values(), view])
    box.add_class("slotwise-live")
    return box


def _blocks(part: Mapping[str, float] | pd.DataFrame | Result, at_first: dict[str, float]) -> list[Block]:
    if isinstance(part, Result):
        page = page_of(part)
        return [Text(page.title, "title"), *page.blocks]
    if isinstance(part, pd.DataFrame):
        numbers = part.select_dtypes("number")
        return table_of(part, {header: (header, amount) if header in numbers else header for header in part})
    tiles = []
    for label, figure in part.items():
        first = at_first.setdefault(label, figure)
        tiles.append((label, amount(figure), "" if figure == first else f"at first: {amount(first)}"))
    return [Tiles(tiles)]
