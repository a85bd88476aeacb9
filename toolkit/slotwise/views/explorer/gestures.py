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

    def __init__(
        self,
        fields: Sequence[Any],
        on_shown: Callable[[], None],
        on_hold: Callable[[bool], None],
        on_request: Callable[[str, Any], None],
    ) -> None:
        """`on_request` gets those of the buttons that links.py makes."""
        super().__init__(fields=[each.model_id for each in fields])
        for each in fields:
            each.add_class(f"slotwise-field-{each.model_id}")

        def heard(_: Any, message: dict[str, Any], __: Any) -> None:
            if "isHeld" in message:
                on_hold(message["isHeld"])
            elif "request" in message:
                on_request(*message["request"])
            else:
                on_shown()

        self.on_msg(heard)


def send_again(root: Any) -> None:
    """A page that is opening asks for the widgets' state once, and misses what changes while it builds them."""
    for widget in _within(root):
        if not isinstance(widget, anywidget.AnyWidget):
            widget.send_state()
        else:
            widget.send_state([name for name in ("panels", "shown") if widget.has_trait(name)])


def _within(widget: Any) -> Iterator[Any]:
    yield widget
    for child in getattr(widget, "children", ()):
        yield from _within(child)
