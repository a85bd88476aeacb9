"""ipywidgets' sliders, made to hold any value and to report only what the user does.

A stock slider in the browser fits each value that it is given to its range and its stops, and reports the result as if
it were a drag. Without `continuous_update` it reports only a release; gestures.js adds the positions on the way.
"""

import math
from typing import Any

import ipywidgets as widgets
import traitlets


class _Unbounded(widgets.DOMWidget):
    value: float
    home: float | None = None
    """Today's value. It may lie between two stops, and a hand that comes to the nearer one is taken to be there."""

    @traitlets.validate("value")
    def _validate_value(self, proposal: Any) -> float:
        """In place of ipywidgets' own, which would replace a value that is out of range."""
        self._reach(proposal["value"], self.min, self.max)
        return proposal["value"]

    def show(self, value: float, low: float, high: float) -> None:
        """The range is at least from `low` to `high`. Each message to the browser leaves the value within it."""
        if not math.isclose(value, self.value):
            self.value = value
        self._reach(self.value, low, high)

    def set_state(self, sync_data: dict[str, Any]) -> None:
        """A click on a handle that stands between two stops reports the nearer one, though it was not moved."""
        if "value" in sync_data and self._is_beside(sync_data["value"], self.value):
            self.send_state("value")
            sync_data = {name: each for name, each in sync_data.items() if name != "value"}
        elif "value" in sync_data and self.home is not None and self._is_beside(sync_data["value"], self.home):
            self.value = self.home
            return
        super().set_state(sync_data)

    def _is_beside(self, stop: float, value: float) -> bool:
        return bool(abs(stop - value) <= 0.501 * self.step)

    def _reach(self, value: float, low: float, high: float) -> None:
        """The ends go out by whole steps, so that the stops stay where they are."""
        steps_below, steps_above = (max(math.ceil(gap / self.step - 1e-9), 0) for gap in (low - value, value - high))
        self.min = min(round(low - steps_below * self.step, 9), value)
        self.max = max(round(high + steps_above * self.step, 9), value)


class WholeSlider(_Unbounded, widgets.IntSlider):
    pass


class FactorSlider(_Unbounded, widgets.FloatSlider):
    pass
