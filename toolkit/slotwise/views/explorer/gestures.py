"""What the browser has to tell and ipywidgets does not: that the page is up, a slider is held, a number is typed."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import anywidget
import traitlets


class Gestures(anywidget.AnyWidget):
    """It draws nothing. A slider among the `fields` gets `{"typed": text}` for what is typed over its number."""

    _esm = (Path(__file__).parent / "gestures.js").read_text(encoding="utf-8")
    fields = traitlets.List(traitlets.Unicode()).tag(sync=True)

    def __init__(self, fields: Sequence[Any], on_shown: Callable[[], None], on_hold: Callable[[bool], None]) -> None:
        super().__init__(fields=[each.model_id for each in fields])
        for each in fields:
            each.add_class(f"slotwise-field-{each.model_id}")
        self.on_msg(lambda _, message, __: on_hold(message["isHeld"]) if "isHeld" in message else on_shown())


def send_again(root: Any) -> None:
    """A page that is opening asks for the widgets' state once, and misses what changes while it builds them."""
    for widget in _within(root):
        if not isinstance(widget, anywidget.AnyWidget):
            widget.send_state()
        elif widget.has_trait("panels"):
            widget.send_state("panels")


def _within(widget: Any) -> Iterator[Any]:
    yield widget
    for child in getattr(widget, "children", ()):
        yield from _within(child)
