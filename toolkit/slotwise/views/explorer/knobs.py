"""The left column: the four main controls, the findings, the config box, and the other controls folded away."""

import re
from collections.abc import Iterable
from typing import Any

import ipywidgets as widgets

from slotwise.policy.knobs import daemon_of
from slotwise.studies.check.finding import Finding
from slotwise.views.explorer import presets
from slotwise.views.explorer.controls import WIDE, Choice, ConfigBox, Control, Mover, Quietly, styled, toggle
from slotwise.views.explorer.dials import dials
from slotwise.views.explorer.hardware_table import listed_classes
from slotwise.views.explorer.links import with_links
from slotwise.views.explorer.quotas import Quotas
from slotwise.views.explorer.readings import readings, vms_reading
from slotwise.views.explorer.state import State, Where
from slotwise.views.html import escaped, with_code

_FOLDED = {
    "Reserve, slots and claims": ("RESERVED_MEMORY", presets.LAYOUT.label, "CLAIM_WORKLIFE"),
    "Limits and retries": (presets.LIMIT.label, presets.RETRIES.label, "VM_MAX_NUMBER"),
}
_QUOTAS, _ALONE = "Groups' quotas", "Change it alone"


class Knobs(widgets.VBox):
    def __init__(self, move: Mover) -> None:
        self._quietly = Quietly(move)
        self._history: object = None
        self.machine_class = widgets.Dropdown(description="Class", style={"description_width": "initial"}, layout=WIDE)
        self.is_alone = widgets.Checkbox(description=_ALONE, indent=False, layout=WIDE)
        self.is_alone.tooltip = "The controls then write lines for this class only, but for the default request"
        for each in (self.machine_class, self.is_alone):
            self._quietly.on_edit(each, lambda state, _: state)
        self.controls = {dial.knob: Control(dial, move) for dial in dials(1, 1)}
        self.choices = {each.label: Choice(each, move) for each in (presets.LAYOUT, presets.LIMIT, presets.RETRIES)}
        self.quotas, self.config, self.findings = Quotas(move), ConfigBox(move), styled(widgets.HTML(), "findings")
        every = {**self.controls, **self.choices}
        self._sections = {title: widgets.VBox([every.pop(name) for name in names]) for title, names in _FOLDED.items()}
        self.folded = widgets.Accordion([self.quotas, *self._sections.values()], titles=(_QUOTAS, *_FOLDED))
        chooser = styled(widgets.HBox([self.machine_class, self.is_alone]), "class")
        super().__init__([chooser, *every.values(), self.config, self.folded, self.findings])
        styled(self, "controls")

    @property
    def class_name(self) -> str:
        return self.machine_class.value

    @property
    def fields(self) -> list[Any]:
        controls = (*self.controls.values(), *self.quotas.controls.values())
        pickers = (self.machine_class, self.quotas.group, *(each.picker for each in self.choices.values()))
        boxes = (self.is_alone, self.quotas.takes_surplus, self.config.text)
        return [*(field for each in controls for field in (each.slider, each.text)), *pickers, *boxes]

    def choose_class(self, state: State) -> None:
        """Of those that have machines. Other inputs start with their largest."""
        names = tuple(name for name, each in listed_classes(state).items() if each.count)
        if state.history is not self._history or self.class_name not in names:
            self._history = state.history
            self._quietly(self.is_alone, value=False)
            self._quietly(self.machine_class, options=names, value=names[0])
        self._quietly(self.machine_class, options=names, value=self.class_name)
        self.is_alone.description = "Change it and its copies" if state.copies_of(self.class_name) else _ALONE
        toggle(self.is_alone, "hidden", len(names) == 1)
        if len(names) == 1:  # Nobody could untick it.
            self._quietly(self.is_alone, value=False)

    def draw(self, state: State, source: Any) -> None:
        history, name = state.history, self.class_name
        everywhere, chosen = Where(name), Where(name, self.is_alone.value)
        shown = history.inventory.classes_with(state.change.hardware)[name]
        configs = history.todays_config(shown.like or name), history.config_on(state.candidate, name)
        for dial in dials(shown.ram_mib, shown.cpus):
            where, control = everywhere if daemon_of(dial.knob) == "SUBMIT" else chosen, self.controls[dial.knob]
            control.draw(state, dial, where, configs, is_sliding=source is control.slider)
        for knob, reading in readings(state, name).items():
            is_formula = not self.controls[knob].slider.readout
            self.controls[knob].reading.value = escaped(
                f"A drag replaces this formula. {reading}" if is_formula else reading
            )
        for choice in self.choices.values():
            choice.draw(state, chosen if choice.preset.is_of_machines else everywhere)
        self.config.draw(state)
        toggle(self.folded, "without-groups", not self.quotas.draw(state, everywhere, source))

    def count_vms(self, state: State, vm_memory_mib: int) -> None:
        self.controls["VM_MEMORY"].reading.value = vms_reading(state, self.class_name, vm_memory_mib)

    def note(self, findings: Iterable[Finding] | None) -> None:
        """None until they are known; earlier ones then fade. A control with a finding or an error is marked."""
        toggle(self.findings, "provisional", findings is None)
        if findings is None:
            return
        findings = list(findings)
        self.findings.value = with_links("".join(map(_as_html, findings)))
        patterns = {
            **{control: knob for knob, control in self.controls.items()},
            **{each: each.preset.knobs for each in self.choices.values()},
        }
        flagged = {
            each for each, knobs in patterns.items() if any(re.fullmatch(knobs, f.knob.upper()) for f in findings)
        }
        for each in patterns:
            toggle(each, "flagged", each in flagged)
        titles = (
            f"{title} ⚠" if any(each in flagged or each.error.value for each in section.children) else title
            for title, section in self._sections.items()
        )
        self.folded.titles = (_QUOTAS, *titles)


def _as_html(finding: Finding) -> str:
    text = with_code(f"{finding.message} {finding.example} {finding.fix}")
    return f'<div class="{finding.severity}"><b>⚠ {escaped(finding.knob)}:</b> {text}</div>'
