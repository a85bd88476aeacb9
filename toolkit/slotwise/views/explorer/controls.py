"""The controls: a slider with its text and formula, or a list of choices. Each has a place for what is wrong."""

import math
import re
from collections.abc import Callable
from functools import partial
from html import escape
from typing import Any

import ipywidgets as widgets

from slotwise.classad.parser import parse
from slotwise.classad.tree import Literal
from slotwise.errors import InputError
from slotwise.policy.config import Config
from slotwise.policy.knobs import knob_named, unprefixed
from slotwise.policy.statements import POOL, Assignment, flattened
from slotwise.policy.table import HOST_FACTS
from slotwise.rules.submit.memory import DEFAULT_REQUEST, request_tree
from slotwise.symbolic.expressions import typeset
from slotwise.views.explorer.change import Mistake
from slotwise.views.explorer.config_text import typed_value
from slotwise.views.explorer.dials import Dial
from slotwise.views.explorer.presets import Preset
from slotwise.views.explorer.sliders import FactorSlider, WholeSlider
from slotwise.views.explorer.state import State, Where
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


def _heading(label: str, detail: str, tip: str) -> str:
    return f'<div class="slotwise-heading" title="{escape(tip)}"><b>{escaped(label)}</b><span>{detail}</span></div>'


class _WithError(widgets.VBox):
    def __init__(self, move: Mover) -> None:
        super().__init__()
        self._quietly, self.error = Quietly(move), styled(widgets.HTML(), "error")

    def _complain(self, error: str) -> None:
        self.error.value = with_code(f"{error} The charts show the last good value.") if error else ""


class ConfigBox(_WithError):
    def __init__(self, move: Mover) -> None:
        super().__init__(move)
        hint = "No change yet. You can type any config here."
        self.text = widgets.Textarea(continuous_update=False, placeholder=hint, rows=4, layout=WIDE)
        heading = _heading("Your change, as config", "Ctrl+Enter applies it", "So does a click outside the box.")
        self.children = [widgets.HTML(heading), self.text, self.error]
        styled(self, "config")
        self._quietly.on_edit(self.text, State.with_text)

    def draw(self, state: State) -> None:
        self._quietly(self.text, value=state.change.text)
        self._complain(state.change.error)


class Control(_WithError):
    """A knob's slider, its text and its formula. It writes for the machines that it was last drawn for."""

    def __init__(self, dial: Dial, move: Mover) -> None:
        super().__init__(move)
        self.dial, self._where, self._own_text = dial, Where(""), ""
        self._typeset: tuple[str, str] | None = None
        is_whole = dial.step >= 1
        self.slider = (WholeSlider if is_whole else FactorSlider)(
            value=dial.low,
            min=dial.low,
            max=dial.high,
            step=dial.step,
            continuous_update=False,
            readout_format="d" if is_whole else ".2f",
            layout=WIDE,
        )
        self.text = widgets.Text(continuous_update=False, placeholder="not set", layout=WIDE)
        self.heading, self.formula = widgets.HTML(), styled(widgets.HTMLMath(), "formula")
        self.reading = styled(widgets.HTML(), "reading")
        formula = [self.formula] if dial.quantity else []
        self.children = [self.heading, self.slider, self.text, self.error, *formula, self.reading]
        styled(self, "control", dial.knob.lower())
        self._quietly.on_edit(self.slider, self._slid)
        self._quietly.on_edit(self.text, lambda state, text: state.with_knob(self.dial.knob, text, self._where, True))
        self.slider.on_msg(lambda _, message, __: move(partial(self._number_typed, message["typed"]), self.text))

    def _slid(self, state: State, position: float) -> State:
        """Where the slider would stand with no line, it writes none."""
        unchanged = self.dial.position_in(state.config_without(self.dial.knob, self._where))
        is_back = unchanged is not None and math.isclose(position, unchanged)
        text = None if is_back else self.dial.write(position, self._own_text)
        return state.with_knob(self.dial.knob, text, self._where)

    def _number_typed(self, text: str, state: State) -> State:
        try:
            return self._slid(state, self.dial.typed_position(text))
        except InputError as error:
            return state.with_mistake(re.escape(self.dial.knob), Mistake(str(error)))

    def draw(self, state: State, dial: Dial, where: Where, configs: tuple[Config, Config], is_sliding: bool) -> None:
        """The configs are today's and the proposal's, on the class that is shown."""
        today, config = configs
        raw_text = (config.raw(dial.knob) or "").replace("\n", " ")
        # With the earlier value put in, a line that builds on it would give every class that of the one shown.
        own_text = typed_value(state.change.working_text, dial.knob, state.scopes(where)) or raw_text
        self.dial, self._where, self._own_text = dial, where, own_text
        mistake, position = state.change.mistakes.get(re.escape(dial.knob), Mistake("")), dial.position_in(config)
        self.slider.home = dial.position_in(today)
        if not (is_sliding and mistake.error):
            # Under the hand, the range stays as it is.
            low, high = (self.slider.min, self.slider.max) if is_sliding else (dial.low, dial.high)
            with self._quietly:
                self.slider.step = dial.step
                self.slider.show(dial.low if position is None else position, low, high)
        self.slider.readout = position is not None
        toggle(self.slider, "not-in-use", position is None)
        self._quietly(self.text, value=own_text if mistake.text is None else mistake.text)
        self._complain(mistake.error)
        is_changed = config.raw(dial.knob) != today.raw(dial.knob)
        self._draw_heading(today, is_changed)
        if dial.quantity and self._typeset != (shown := (raw_text, config.description(dial.knob) or "")):
            self.formula.value, self._typeset = _formula(config, dial), shown
        toggle(self, "changed", is_changed)

    def _draw_heading(self, today: Config, is_changed: bool) -> None:
        """Once it is changed, today's value and what the change takes stand in place of the knob's name."""
        dial, home, knob = self.dial, self.slider.home, knob_named(self.dial.knob.upper())
        assert knob
        effect = (
            "needs a restart"
            if knob.needs_restart
            else "for new jobs"
            if knob.daemon == "SUBMIT"
            else "needs a reconfig"
        )
        was = "a formula" if home is None else f"{home:,.0f}" if dial.step >= 1 else f"{home:.2f}"
        detail = f"today {was}; {effect}" if is_changed else escaped(dial.knob)
        tip = f"{dial.knob}: {knob.meaning}. Today: {today.raw(dial.knob) or 'not set'}"
        self.heading.value = _heading(dial.label, detail, tip)


class Choice(_WithError):
    def __init__(self, preset: Preset, move: Mover) -> None:
        super().__init__(move)
        self.preset, self._where = preset, Where("")
        self.picker = widgets.Dropdown(layout=WIDE, tooltip=preset.label)
        heading = _heading(
            preset.label, "needs a restart" if preset.needs_restart else "needs a reconfig", preset.meaning
        )
        self.children = [
            widgets.HTML(heading),
            self.picker,
            self.error,
            styled(widgets.HTML(preset.meaning), "reading"),
        ]
        styled(self, "control")
        self._quietly.on_edit(self.picker, self._picked)

    def _lines(self, state: State) -> dict[str, dict[str, str]]:
        return {_AS_TODAY: {}, **self.preset.choices(state.baseline)}

    def _picked(self, state: State, label: str) -> State:
        if label == _AS_TYPED:
            return state
        return state.with_choice(self.preset.knobs, self._lines(state)[label], self._where)

    def draw(self, state: State, where: Where) -> None:
        edits, choices = state.proposal.statements[len(state.baseline.statements) :], self._lines(state)
        self._where, scope = where, state.scopes(where)[0]
        assigned = {
            unprefixed(each.name.upper()): each.value if each in edits and each.scope == scope else None
            for each in flattened(edits)
            if isinstance(each, Assignment) and (scope == POOL or each.scope == scope)
        }
        own = {name: text for name, text in assigned.items() if re.fullmatch(self.preset.knobs, name)}
        matches = (label for label, lines in choices.items() if {name.upper(): lines[name] for name in lines} == own)
        label = next(matches, _AS_TYPED)
        self._quietly(self.picker, options=tuple(dict.fromkeys([*choices, label])), value=label)
        self._complain(state.change.mistakes.get(self.preset.knobs, Mistake("")).error)


def _formula(config: Config, dial: Dial) -> str:
    """With the hardware as symbols, unless an `if` or a $INT() needs its figures."""
    try:
        text = config.with_facts({name: name for name in HOST_FACTS}).text(dial.knob)
    except InputError:
        text = config.text(dial.knob)
    if not (text := text or dial.if_unset):
        return ""
    try:
        tree = request_tree(text) if dial.knob == DEFAULT_REQUEST else parse(text)
    except InputError:
        return ""
    unit = r"\text{ MiB}" if isinstance(tree, Literal) else ""
    return rf"\(\text{{{dial.quantity}}} = {typeset(tree)}{unit}\)"
