"""The left column: the controls and the config box."""

import re
from collections.abc import Iterable
from typing import Any

import ipywidgets as widgets

from slotwise.studies.check.finding import Finding
from slotwise.views.explorer import presets
from slotwise.views.explorer.controls import Choice, ConfigBox, Control, Mover, styled
from slotwise.views.explorer.dials import dials
from slotwise.views.explorer.state import State

_FOLDED = {
    "Reserve, slots and claims": ("RESERVED_MEMORY", presets.LAYOUT.label, "CLAIM_WORKLIFE"),
    "Limits and retries": (presets.LIMIT.label, presets.RETRIES.label),
    "Virtual machines": ("VM_MEMORY", "VM_MAX_NUMBER"),
}


class Knobs(widgets.VBox):
    def __init__(self, move: Mover) -> None:
        self.controls = {dial.knob: Control(dial, move) for dial in dials(1, 1)}
        self.choices = {each.label: Choice(each, move) for each in (presets.LAYOUT, presets.LIMIT, presets.RETRIES)}
        self.config = ConfigBox(move)
        every = {**self.controls, **self.choices}
        self.folded = widgets.Accordion(
            [widgets.VBox([every.pop(name) for name in names]) for names in _FOLDED.values()], titles=tuple(_FOLDED)
        )
        super().__init__([*every.values(), self.folded, self.config])
        styled(self, "controls")

    @property
    def fields(self) -> list[Any]:
        controls = [field for each in self.controls.values() for field in (each.slider, each.text)]
        return [*controls, *(each.picker for each in self.choices.values()), self.config.text]

    def draw(self, state: State, class_name: str, source: Any) -> None:
        picture = state.history.preview.picture(state.proposal)
        config, readings = picture.config_on(class_name), picture.readings(class_name)
        largest = picture.today.classes.iloc[0]
        for dial in dials(int(largest["ram_mib"]), int(largest["cpus"])):
            control = self.controls[dial.knob]
            control.draw(state, dial, config, readings.get(dial.knob, ""), is_sliding=source is control.slider)
        for each in (*self.choices.values(), self.config):
            each.draw(state)

    def note(self, findings: Iterable[Finding] | None) -> None:
        """Each finding goes beside its control, or else under the config. None until they are known."""
        left, flagged = list(findings or ()), set()
        patterns = {
            **{control: knob for knob, control in self.controls.items()},
            **{each: each.preset.knobs for each in self.choices.values()},
        }
        for widget, pattern in {**patterns, self.config: ".*"}.items():
            own = [each for each in left if re.fullmatch(pattern, each.knob.upper(), re.DOTALL)]
            left = [each for each in left if each not in own]
            widget.note(None if findings is None else own)
            if own or widget.error.value:
                flagged.add(widget)
        every = {**self.controls, **self.choices}
        self.folded.titles = tuple(
            f"{title} (see findings)" if any(every[name] in flagged for name in names) else title
            for title, names in _FOLDED.items()
        )
