"""The controls: a slider with its text and formula, or a list of choices. Each has a place for what is wrong."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ipywidgets as widgets

from slotwise.classad.parser import parse
from slotwise.errors import InputError
from slotwise.policy.config import Config
from slotwise.policy.knobs import KNOBS
from slotwise.policy.policy import Policy
from slotwise.policy.table import HOST_FACTS
from slotwise.rules.submit import DEFAULT_REQUEST, request_tree
from slotwise.studies.checks.finding import Finding
from slotwise.symbolic.expressions import typeset
from slotwise.views.explorer.dials import Dial
from slotwise.views.explorer.presets import Preset
from slotwise.views.html import escaped, with_code

WIDE = {"width": "auto"}
_AS_TODAY, _AS_TYPED = "As today", "As in the config text"


def styled(widget: Any, *classes: str) -> Any:
    for name in classes:
        widget.add_class(f"slotwise-{name}")
    return widget


class Quietly:
    """Sets a widget's traits. Its observers ask `is_on`, to tell that from what the user does."""

    is_on = False

    def __call__(self, widget: Any, **traits: Any) -> None:
        self.is_on = True
        try:
            for name, value in traits.items():
                setattr(widget, name, value)
        finally:
            self.is_on = False


def _heading(label: str, effect: str, detail: str) -> Any:
    return widgets.HTML(
        f'<span class="slotwise-effect">{effect}</span><b>{label}</b><div class="slotwise-knob">{detail}</div>'
    )


class _Commented(widgets.VBox):
    def __init__(self) -> None:
        super().__init__()
        self.error, self.findings = styled(widgets.HTML(), "error"), styled(widgets.HTML(), "findings")

    def complain(self, error: InputError | None) -> None:
        self.error.value = with_code(f"{error} The charts show the last good value.") if error else ""

    def note(self, findings: Sequence[Finding]) -> None:
        texts = ((each.severity, with_code(f"{each.message} {each.example} {each.fix}")) for each in findings)
        self.findings.value = "".join(
            f'<div class="{severity}"><b>{severity}:</b> {text}</div>' for severity, text in texts
        )


class ConfigBox(_Commented):
    def __init__(self) -> None:
        super().__init__()
        hint = "No change yet. You can type any config here."
        self.text = widgets.Textarea(continuous_update=False, placeholder=hint, rows=4, layout=WIDE)
        self.children = [widgets.HTML("<b>The change, as config</b>"), self.text, self.error, self.findings]
        styled(self, "config")


class Control(_Commented):
    """Calls `on_edit` with the knob's new text when the user moves the slider or types, and says which."""

    def __init__(self, dial: Dial, on_edit: Callable[["Control", str, bool], None]) -> None:
        self.dial, self._on_edit, self._quietly = dial, on_edit, Quietly()
        self._good_text, self._shown = "", ("", "")
        knob, is_whole = KNOBS[dial.knob], dial.step >= 1
        slider = widgets.IntSlider if is_whole else widgets.FloatSlider
        self.slider = slider(
            min=dial.low,
            max=dial.high,
            step=dial.step,
            readout_format="d" if is_whole else ".2f",
            tooltip=dial.label,
            layout=WIDE,
        )
        self.text = widgets.Text(continuous_update=False, placeholder="not set", tooltip=dial.knob, layout=WIDE)
        self.formula = styled(widgets.HTMLMath(), "formula")
        self.reading = styled(widgets.HTML(), "reading")
        super().__init__()
        effect = "needs a restart" if knob.needs_restart else "for new jobs" if knob.daemon == "SUBMIT" else "reconfig"
        heading = _heading(dial.label, effect, f"{dial.knob}<br>{escaped(knob.meaning)}")
        self.children = [heading, self.slider, self.text, self.error, self.formula, self.reading, self.findings]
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
        if self._quietly.is_on:
            return
        if by_slider:
            self._set(self.text, value=text)
        self._on_edit(self, text, not by_slider)

    def _set(self, widget: Any, **traits: Any) -> None:
        with widget.hold_sync():  # Sent together, so that the browser never fits an old value to new stops.
            self._quietly(widget, **traits)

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
        if self._shown != (shown := (self._good_text, config.description(self.dial.knob) or "")):
            self.formula.value, self._shown = _formula(policy, config, self.dial.knob), shown
        self.reading.value = escaped(
            reading
            if position is not None or not self._good_text
            else f"Kept as typed: the slider replaces it. {reading}"
        )

    def reset(self, dial: Dial) -> None:
        self.dial = dial
        self._set(self.slider, min=dial.low, max=dial.high, step=dial.step, value=dial.low)
        self.complain(None)


class Choice(_Commented):
    """Calls `on_choice` with the lines of what the user picks."""

    def __init__(self, preset: Preset, on_choice: Callable[["Choice", dict[str, str]], None]) -> None:
        self.preset, self._on_choice, self._quietly = preset, on_choice, Quietly()
        self._lines: dict[str, dict[str, str]] = {}
        self.picker = widgets.Dropdown(layout=WIDE, tooltip=preset.label)
        super().__init__()
        heading = _heading(preset.label, "needs a restart" if preset.needs_restart else "reconfig", preset.meaning)
        self.children = [heading, self.picker, self.error, self.findings]
        styled(self, "control")
        self.picker.observe(self._picked, "value")

    def _picked(self, change: Any) -> None:
        if not self._quietly.is_on and change.new != _AS_TYPED:
            self._on_choice(self, self._lines[change.new])

    def reset(self, today: Policy) -> None:
        self._lines = {_AS_TODAY: {}, **self.preset.choices(today)}

    def follow(self, edits: Mapping[str, str]) -> None:
        own = {name: text for name, text in edits.items() if re.fullmatch(self.preset.knobs, name)}
        matches = (
            label for label, lines in self._lines.items() if {name.upper(): lines[name] for name in lines} == own
        )
        label = next(matches, _AS_TYPED)
        self._quietly(self.picker, options=tuple(dict.fromkeys([*self._lines, label])), value=label)


def _formula(policy: Policy, config: Config, knob: str) -> str:
    """With the hardware as symbols, unless an `if` or a $INT() needs its figures."""
    try:
        text = policy.resolved({name: name for name in HOST_FACTS}).text(knob)
    except InputError:
        text = config.text(knob)
    try:
        is_formula = text and not text.strip().isdecimal()
        return (
            rf"\({typeset(request_tree(text) if knob == DEFAULT_REQUEST else parse(text))}\)"
            if text and is_formula
            else ""
        )
    except InputError:
        return ""
