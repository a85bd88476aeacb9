"""The table of machine classes, in which other hardware is proposed."""

from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from slotwise.views.explorer.change import Mistake
from slotwise.views.explorer.controls import Mover
from slotwise.views.explorer.hardware import FIELDS, MachineClass, gib_text
from slotwise.views.explorer.state import HARDWARE, State

MOST_CLASSES = 200


class HardwareTable(anywidget.AnyWidget):
    """`shown_class` gives the one that a new class is like."""

    _esm = (Path(__file__).parent / "hardware_table.js").read_text(encoding="utf-8")
    shown = traitlets.Dict().tag(sync=True)

    def __init__(self, move: Mover, shown_class: Callable[[], str]) -> None:
        super().__init__()
        self._move, self._shown_class, self._drawings = move, shown_class, count()
        self.on_msg(self._typed)

    def _typed(self, _: Any, message: dict[str, str], __: Any) -> None:
        name = message["name"]
        if "field" in message:
            self._move(lambda state: state.with_hardware(name, message["field"], message["text"]), self)
        else:
            self._move(lambda state: state.with_new_class(name.strip(), self._shown_class()), self)

    def draw(self, state: State) -> None:
        today = state.history.inventory.classes
        self.shown = {
            "classes": [_row(each, today.get(name)) for name, each in listed_classes(state).items()],
            "like": self._shown_class(),
            "mistake": state.change.mistakes.get(HARDWARE, Mistake("")).error.replace("`", ""),
            "drawing": next(self._drawings),  # So that a cell gets its figure back after `+0` too.
        }


def listed_classes(state: State) -> dict[str, MachineClass]:
    """The largest, and those that were edited."""
    largest = list(state.history.inventory.classes.items())[:MOST_CLASSES]
    return dict(largest) | {each.name: each for each in state.change.hardware}


def _row(new: MachineClass, old: MachineClass | None) -> dict[str, Any]:
    cells = {}
    for field in FIELDS:
        today = f"today {_text(old, field)}" if old and getattr(old, field) != getattr(new, field) else ""
        cells[field] = {"text": _text(new, field), "today": "new" if not old and field == "count" else today}
    return {"name": new.name, "per_core": f"{new.ram_mib / 1024 / new.cpus:.1f}", **cells}


def _text(each: MachineClass, field: str) -> str:
    return gib_text(each.ram_mib) if field == "ram_mib" else str(getattr(each, field))
