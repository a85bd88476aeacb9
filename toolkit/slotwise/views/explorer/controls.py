"""The controls: a slider with its text and formula, or a list of choices. Each has a place for what is wrong."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import ipywidgets as widgets

from slotwise.classad.parser import parse
from slotwise.errors import InputError
from slotwise.policy.config import Config
from slotwise.policy.knobs import KNOBS, unprefixed
from slotwise.policy.statements import POOL, Assignment, flattened
from slotwise.policy.table import HOST_FACTS
from slotwise.rules.submit.memory import DEFAULT_REQUEST, request_tree
from slotwise.studies.check.finding import Finding
from slotwise.symbolic.expressions import typeset
from slotwise.views.explorer.config_text import typed_value
from slotwise.views.explorer.dials import Dial
from slotwise.views.explorer.presets import Preset
from slotwise.views.explorer.sliders import FactorSlider, WholeSlider
from slotwise.views.explorer.state import Mistake, State
from slotwise.views.html import escaped, with_code

Mover = Callable[[Callable[[State], State], Any], None]
"""Takes a move, and the widget on which it was made."""
WIDE = {"width": "auto"}
_AS_TODAY, _AS_TYPED = "As today", "As in the config text"


def styled(widget: Any, *classes: str) -> Any:
    for name in classes:
        widget.add_class(f"slotwise-{name}")
    return widget


class Quietly:
    """Sets a widget's traits as a state is drawn. Any other change of its value is a move of the user's."""

    def __init__(self, move: Mover) -> None:
        self._move, self._is_on = move, False

    def on_edit(self, widget: Any, moved: Callable[[State, Any], State]) -> None:
        def edited(change: Any) -> None:
            if not self._is_on:
                self._move(lambda state: moved(state, change.new), widget)

        widget.observe(edited, "value")

    def __enter__(self) -> None:
        self._is_on = True

    def __exit__(self, *_: object) -> None:
        self._is_on = False

    def __call__(self, widget: Any, **traits: Any) -> None:
        with self:
            for name, value in traits.items():
                setattr(widget, name, value)


def toggle(widget: Any, name: str, is_on: bool) -> None:
    (widget.add_class if is_on else widget.remove_class)(f"slotwise-{name}")


def _heading(label: str, effect: str, detail: str) -> Any:
    return widgets.HTML(
        f'<span class="slotwise-effect">{effect}</span><b>{label}</b><div class="slotwise-knob">{detail}</div>'
    )


class _Commented(widgets.VBox):
    def __init__(self, move: Mover) -> None:
        super().__init__()
        self._quietly = Quietly(move)
        self.error, self.findings = styled(widgets.HTML(), "error"), styled(widgets.HTML(), "findings")

    def _complain(self, error: str) -> None:
        self.error.value = with_code(f"{error} The charts show the last good value.") if error else ""

    def note(self, findings: Sequence[Finding] | None) -> None:
        """None until they are known. Earlier ones are then hidden but keep their room, so that no slider jumps."""
        if findings is not None:
            texts = ((each.severity, with_code(f"{each.message} {each.example} {each.fix}")) for each in findings)
            self.findings.value = "".join(
                f'<div class="{severity}"><b>{severity}:</b> {text}</div>' for severity, text in texts
            )
        toggle(self.findings, "blank", findings is None and bool(self.findings.value))


class ConfigBox(_Commented):
    def __init__(self, move: Mover) -> None:
        super().__init__(move)
        hint = "No change yet. You can type any config here."
        self.text = widgets.Textarea(continuous_update=False, placeholder=hint, rows=4, layout=WIDE)
        heading = widgets.HTML('<span class="slotwise-effect">Ctrl+Enter applies it</span><b>The change, as config</b>')
        self.children = [heading, self.text, self.error, self.findings]
        styled(self, "config")
        self._quietly.on_edit(self.text, State.with_text)

    def draw(self, state: State) -> None:
        self._quietly(self.text, value=state.change.text)
        self._complain(state.change.error)


class Control(_Commented):
    """A knob's slider, its text and its formula."""

    def __init__(self, dial: Dial, move: Mover) -> None:
        super().__init__(move)
        self.dial, self._raw_text, self._typeset = dial, "", ("", "")
        knob, is_whole = KNOBS[dial.knob], dial.step >= 1
        self.slider = (WholeSlider if is_whole else FactorSlider)(
            value=dial.low,
            min=dial.low,
            max=dial.high,
            step=dial.step,
            continuous_update=False,
            readout_format="d" if is_whole else ".2f",
            tooltip=dial.label,
            layout=WIDE,
        )
        self.text = widgets.Text(continuous_update=False, placeholder="not set", tooltip=dial.knob, layout=WIDE)
        self.formula = styled(widgets.HTMLMath(), "formula")
        self.reading = styled(widgets.HTML(), "reading")
        effect = "needs a restart" if knob.needs_restart else "for new jobs" if knob.daemon == "SUBMIT" else "reconfig"
        heading = _heading(dial.label, effect, f"{dial.knob}<br>{escaped(knob.meaning)}")
        self.children = [heading, self.slider, self.text, self.error, self.formula, self.reading, self.findings]
        styled(self, "control", dial.knob.lower())
        self._quietly.on_edit(self.slider, self._slid)
        self._quietly.on_edit(self.text, lambda state, text: state.with_knob(dial.knob, text, is_typed=True))
        self.slider.on_msg(lambda _, message, __: move(partial(self._number_typed, message["typed"]), self.text))

    def _slid(self, state: State, position: float) -> State:
        return state.with_knob(self.dial.knob, self.dial.write(position, self._raw_text), is_typed=False)

    def _number_typed(self, text: str, state: State) -> State:
        try:
            return self._slid(state, self.dial.typed_position(text))
        except InputError as error:
            return state.with_mistake(self.dial.knob, Mistake(str(error)))

    def draw(self, state: State, dial: Dial, config: Config, reading: str, is_sliding: bool) -> None:
        """`config` is the proposal on the chosen machine."""
        self.dial, self._raw_text = dial, (config.raw(dial.knob) or "").replace("\n", " ")
        mistake = state.change.mistakes.get(dial.knob, Mistake(""))
        try:
            position = dial.position(config)
        except InputError:
            position = None
        if not (is_sliding and mistake.error):
            # Under the hand, the range stays as it is.
            low, high = (self.slider.min, self.slider.max) if is_sliding else (dial.low, dial.high)
            with self._quietly:
                self.slider.step = dial.step
                self.slider.show(dial.low if position is None else position, low, high)
        self.slider.readout = position is not None
        toggle(self.slider, "not-in-use", position is None)
        texts = (mistake.text, typed_value(state.change.working_text, dial.knob), self._raw_text)
        self._quietly(self.text, value=next(text for text in texts if text is not None))
        self._complain(mistake.error)
        if self._typeset != (shown := (self._raw_text, config.description(dial.knob) or "")):
            self.formula.value, self._typeset = _formula(config, dial.knob), shown
        if position is None and self._raw_text:
            reading = f"Kept as typed: the slider replaces it. {reading}"
        self.reading.value = escaped(reading)


class Choice(_Commented):
    def __init__(self, preset: Preset, move: Mover) -> None:
        super().__init__(move)
        self.preset = preset
        self.picker = widgets.Dropdown(layout=WIDE, tooltip=preset.label)
        heading = _heading(preset.label, "needs a restart" if preset.needs_restart else "reconfig", preset.meaning)
        self.children = [heading, self.picker, self.error, self.findings]
        styled(self, "control")
        self._quietly.on_edit(self.picker, self._picked)

    def _lines(self, state: State) -> dict[str, dict[str, str]]:
        return {_AS_TODAY: {}, **self.preset.choices(state.baseline)}

    def _picked(self, state: State, label: str) -> State:
        return state if label == _AS_TYPED else state.with_choice(self.preset.knobs, self._lines(state)[label])

    def draw(self, state: State) -> None:
        edits, choices = state.proposal.statements[len(state.baseline.statements) :], self._lines(state)
        assigned = {
            unprefixed(each.name.upper()): each.value if each in edits and each.scope == POOL else None
            for each in flattened(edits)
            if isinstance(each, Assignment)
        }
        own = {name: text for name, text in assigned.items() if re.fullmatch(self.preset.knobs, name)}
        matches = (label for label, lines in choices.items() if {name.upper(): lines[name] for name in lines} == own)
        label = next(matches, _AS_TYPED)
        self._quietly(self.picker, options=tuple(dict.fromkeys([*choices, label])), value=label)
        self._complain(state.change.mistakes.get(self.preset.knobs, Mistake("")).error)


def _formula(config: Config, knob: str) -> str:
    """With the hardware as symbols, unless an `if` or a $INT() needs its figures."""
    try:
        text = config.with_facts({name: name for name in HOST_FACTS}).text(knob)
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
