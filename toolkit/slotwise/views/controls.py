"""One knob's control: a slider, its text, the typeset formula, and a place for what is wrong with it."""

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from slotwise.classad.parser import parse
from slotwise.errors import InputError
from slotwise.policy.config import HOST_FACTS, Config
from slotwise.policy.knobs import KNOBS
from slotwise.policy.policy import Policy
from slotwise.rules.submit import DEFAULT_REQUEST, request_tree
from slotwise.symbolic.expressions import typeset
from slotwise.views.dials import Dial
from slotwise.views.notebook import as_text


def styled(widget: Any, *classes: str) -> Any:
    for name in classes:
        widget.add_class(f"slotwise-{name}")
    return widget


class Control(widgets.VBox):
    """Calls `on_edit` with the knob's new text when the user moves the slider or types."""

    def __init__(self, dial: Dial, on_edit: Callable[["Control", str], None]) -> None:
        self.dial, self._on_edit, self._following = dial, on_edit, False
        self._good_text = ""
        wide, is_whole = widgets.Layout(width="auto"), dial.step >= 1
        slider = widgets.IntSlider if is_whole else widgets.FloatSlider
        self.slider = slider(
            min=dial.low,
            max=dial.high,
            step=dial.step,
            readout_format="d" if is_whole else ".2f",
            tooltip=dial.label,
            layout=wide,
        )
        self.text = widgets.Text(continuous_update=False, placeholder="not set", tooltip=dial.knob, layout=wide)
        self.formula = styled(widgets.HTMLMath(), "formula")
        self.reading = styled(widgets.HTML(), "reading")
        self.error = styled(widgets.HTML(), "error")
        heading = widgets.HTML(
            f'<div title="{as_text(KNOBS[dial.knob].meaning)}"><b>{dial.label}</b>'
            f'<div class="slotwise-knob">{dial.knob}</div></div>'
        )
        super().__init__([heading, self.slider, self.text, self.error, self.formula, self.reading])
        styled(self, "control", dial.knob.lower())
        self.slider.observe(self._slid, "value")
        self.text.observe(lambda change: self._edited(change.new, False), "value")

    def _slid(self, change: Any) -> None:
        # The browser moves a value between two stops to the nearest one, and reports that as if it were a drag.
        is_snap = self._is_between_stops(change.old) and abs(change.new - change.old) <= 0.501 * self.slider.step
        if not is_snap:
            self._edited(self.dial.write(change.new, self._good_text), True)

    def _is_between_stops(self, position: float) -> bool:
        steps = (position - self.slider.min) / self.slider.step
        return abs(steps - round(steps)) > 1e-6

    def _edited(self, text: str, by_slider: bool) -> None:
        if self._following:
            return
        if by_slider:
            self._set(self.text, value=text)
        self._on_edit(self, text)

    def _set(self, widget: Any, **traits: Any) -> None:
        self._following = True
        try:
            with widget.hold_sync():  # Sent together, so that the browser never fits an old value to new stops.
                for name, value in traits.items():
                    setattr(widget, name, value)
        finally:
            self._following = False

    def follow(self, policy: Policy, config: Config, reading: str) -> None:
        """Show a policy that is known to work. `config` is that policy on the chosen machine."""
        self._good_text = (config.raw(self.dial.knob) or "").replace("\n", " ")
        try:
            position = self.dial.position(config)
        except InputError:
            position = None
        # A slider that is being dragged must not be sent back to where it was a moment ago.
        is_there = self.dial.write(self.slider.value, self._good_text) == self._good_text
        if position is not None and not is_there:
            self._set(self.slider, min=min(self.dial.low, position), max=max(self.dial.high, position), value=position)
        self.slider.readout = position is None or not self._is_between_stops(position)  # It would show the stop.
        (self.slider.remove_class if position is not None else self.slider.add_class)("slotwise-not-in-use")
        if not self.error.value:
            self._set(self.text, value=self._good_text)
        self.formula.value = _formula(policy, config, self.dial.knob)
        self.reading.value = as_text(
            reading if position is not None else f"A formula: the slider replaces it. {reading}"
        )

    def reset(self, dial: Dial) -> None:
        self.dial = dial
        self._set(self.slider, min=dial.low, max=dial.high, step=dial.step, value=dial.low)
        self.complain(None)

    def complain(self, error: InputError | None) -> None:
        self.error.value = as_text(f"{error} The charts show the last good value.") if error else ""


def _formula(policy: Policy, config: Config, knob: str) -> str:
    """With the hardware as symbols, unless an `if` or a $INT() needs its figures."""
    try:
        text = policy.resolved({name: name for name in HOST_FACTS}).text(knob)
    except InputError:
        text = config.text(knob)
    try:
        return rf"\({typeset(request_tree(text) if knob == DEFAULT_REQUEST else parse(text))}\)" if text else ""
    except InputError:
        return ""
