"""The left column: the controls, and the config text that they write and follow."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import ipywidgets as widgets

from slotwise.policy.policy import Policy
from slotwise.policy.statements import Assignment, Statement, config_lines
from slotwise.studies.checks.finding import Finding
from slotwise.views.explorer import presets
from slotwise.views.explorer.controls import Choice, ConfigBox, Control, Quietly, styled
from slotwise.views.explorer.dials import dials
from slotwise.views.explorer.picture import History, Picture

Edits = tuple[Statement, ...]
"""The statements that follow today's."""
OnEdit = Callable[[Callable[[], Edits], Any, bool], None]
"""Takes a way to the new edits, which may raise InputError; the widget that asks; and whether they were typed."""
_FOLDED = {
    "Reserve, slots and claims": ("RESERVED_MEMORY", presets.LAYOUT.label, "CLAIM_WORKLIFE"),
    "Limits and retries": (presets.LIMIT.label, presets.RETRIES.label),
    "Virtual machines": ("VM_MEMORY", "VM_MAX_NUMBER"),
}


class Knobs(widgets.VBox):
    def __init__(self, on_edit: OnEdit) -> None:
        self._on_edit, self._quietly = on_edit, Quietly()
        self._history: History
        self._edits: Edits = ()
        self.controls = {dial.knob: Control(dial, self._set_knob) for dial in dials(1, 1)}
        self.choices = {
            each.label: Choice(each, self._choose) for each in (presets.LAYOUT, presets.LIMIT, presets.RETRIES)
        }
        self.config = ConfigBox()
        self.config.text.observe(self._type, "value")
        every = {**self.controls, **self.choices}
        self.folded = widgets.Accordion(
            [widgets.VBox([every.pop(name) for name in names]) for names in _FOLDED.values()], titles=tuple(_FOLDED)
        )
        super().__init__([*every.values(), self.folded, self.config])
        styled(self, "controls")

    def start_over(self, history: History) -> None:
        self._history, largest = history, history.preview.classes.iloc[0]
        for dial in dials(int(largest["ram_mib"]), int(largest["cpus"])):
            self.controls[dial.knob].reset(dial)
        for choice in self.choices.values():
            choice.reset(history.scenario.policy)

    def follow(self, edits: Edits, picture: Picture, class_name: str, source: Any) -> None:
        self._edits, policy = edits, picture.proposal.policy
        config, readings = picture.config_on(class_name), picture.readings(class_name)
        for knob, control in self.controls.items():
            control.follow(policy, config, readings.get(knob, ""))
        assigned = {each.name.upper().rpartition(".")[2]: each.value for each in edits if isinstance(each, Assignment)}
        for choice in self.choices.values():
            choice.follow(assigned)
        if source is not self.config and not self.config.error.value:
            self._quietly(self.config.text, value="\n".join(config_lines(edits)))

    def forgive(self) -> None:
        for each in (*self.controls.values(), *self.choices.values(), self.config):
            each.complain(None)

    def note(self, findings: Iterable[Finding]) -> None:
        """Each finding goes beside its control, or else under the config."""
        left = list(findings)
        patterns = {
            **{control: knob for knob, control in self.controls.items()},
            **{each: each.preset.knobs for each in self.choices.values()},
        }
        for widget, pattern in {**patterns, self.config: ".*"}.items():
            own = [each for each in left if re.fullmatch(pattern, each.knob.upper(), re.DOTALL)]
            left = [each for each in left if each not in own]
            widget.note(own)
        flagged = {name for name, each in {**self.controls, **self.choices}.items() if each.findings.value}
        self.folded.titles = tuple(
            title + " (see findings)" * (not flagged.isdisjoint(names)) for title, names in _FOLDED.items()
        )

    def _with(self, pattern: str, lines: dict[str, str]) -> Edits:
        today = self._history.scenario.policy
        kept = (
            each
            for each in self._edits
            if not (
                isinstance(each, Assignment)
                and not each.scope.role
                and re.fullmatch(rf"(\w+\.)?({pattern})", each.name.upper())
            )
        )
        return (*kept, *today.overridden(lines).statements[len(today.statements) :])

    def _set_knob(self, control: Control, text: str, is_typed: bool) -> None:
        knob = control.dial.knob
        self._on_edit(
            lambda: self._with(knob, {} if text.strip() == self._history.text_of(knob) else {knob: text}),
            control,
            is_typed,
        )

    def _choose(self, choice: Choice, lines: dict[str, str]) -> None:
        self._on_edit(lambda: self._with(choice.preset.knobs, lines), choice, False)

    def _type(self, change: Any) -> None:
        if not self._quietly.is_on:
            self._on_edit(
                lambda: Policy.parse(change.new, self._history.scenario.policy.release).statements, self.config, True
            )
