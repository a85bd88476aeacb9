"""The explorer: sliders and formulas on the left, and what they do to the pool on the right."""

from typing import Any

import ipywidgets as widgets
import pandas as pd

from slotwise.errors import InputError
from slotwise.inputs import samples
from slotwise.policy.knobs import KNOBS
from slotwise.policy.policy import Policy
from slotwise.studies.run import Run
from slotwise.studies.typos import refuse_typos
from slotwise.views.board import Board
from slotwise.views.comparison import Comparison, Today, charts
from slotwise.views.controls import Control, styled
from slotwise.views.dials import dials
from slotwise.views.notebook import as_text, fine_print

_YOURS = "yours"
_POLICY = "Baseline policy"
_STOCK_RELEASES = ("25.7", "7.8")
_SAMPLES = {"Machines": samples.machines, "Jobs": samples.jobs, _POLICY: samples.policy}
_MAX_LISTED_CLASSES = 200


def explore(
    policy: Policy | None = None, machines: pd.DataFrame | None = None, jobs: pd.DataFrame | None = None, seed: int = 0
) -> "Explorer":
    """A widget in which to change the memory knobs of a policy, and see what that does to the jobs on the machines.

    What is not given is taken from the synthetic samples. `.proposal` is the edited Policy, and `.run` its replay.
    """
    return Explorer(policy, machines, jobs, seed)


class Explorer(widgets.VBox):
    """The knobs' text is the only state: a slider writes it, and all else is worked out from the Policy."""

    def __init__(
        self, policy: Policy | None, machines: pd.DataFrame | None, jobs: pd.DataFrame | None, seed: int
    ) -> None:
        self._yours: dict[str, Any] = dict(zip(_SAMPLES, (machines, jobs, policy), strict=True))
        self._seed, self._is_updating = seed, False
        self._edits: dict[str, str] = {}
        self.pickers = {label: self._picker(label) for label in _SAMPLES}
        today = self._today()
        self._comparison = Comparison(today, today.run)

        wide = widgets.Layout(width="auto")
        self._class, self._vm_size = (
            widgets.Dropdown(layout=wide),
            widgets.BoundedIntText(min=1, max=2**22, step=128, layout=wide),
        )
        for view_option in (self._class, self._vm_size):
            view_option.observe(self._on_view_option, "value")
        self.controls = {dial.knob: Control(dial, self._on_edit) for dial in dials(1)}
        reset = widgets.Button(description="Back to the baseline", layout=wide)
        reset.on_click(lambda _: self.reset())
        self.board = Board(charts())
        self._error, self.figures = styled(widgets.HTML(), "error"), widgets.HTML()
        self._config, self._fine_print = styled(widgets.HTML(), "config"), styled(widgets.HTML(), "fine-print")

        options = {**self.pickers, "Class shown": self._class, "VM size, MiB": self._vm_size}
        top = widgets.HBox([widgets.VBox([widgets.Label(label), option]) for label, option in options.items()])
        left = widgets.VBox([*self.controls.values(), self._config, reset])
        right = widgets.VBox([self.figures, self.board])
        columns = widgets.HBox([styled(left, "controls"), styled(right, "results")])
        super().__init__([styled(top, "pickers"), self._error, styled(columns, "columns"), self._fine_print])
        self.add_class("slotwise")
        self._start_over(today)

    @property
    def baseline(self) -> Policy:
        return self._comparison.today.policy

    @property
    def proposal(self) -> Policy:
        """The baseline with every edit that worked."""
        return self.run.policy

    @property
    def run(self) -> Run:
        """The replay of the proposal."""
        return self._comparison.proposal

    def reset(self) -> None:
        """Drop every edit."""
        self._start_over(self._comparison.today)

    def _picker(self, label: str) -> Any:
        options: list[tuple[str, str | Policy]]
        options = [(f"Synthetic: {description}", name) for name, description in samples.DESCRIPTIONS.items()]
        if label == _POLICY:
            options += [(f"Stock HTCondor {release}", Policy(release)) for release in _STOCK_RELEASES]
        if self._yours[label] is not None:
            options.insert(0, ("As passed to explore()", _YOURS))
        picker = widgets.Dropdown(options=options, layout=widgets.Layout(width="auto"))
        picker.observe(self._on_pick, "value")
        return picker

    def _today(self) -> Today:
        machines, jobs, policy = map(self._picked, self.pickers)
        return Today(policy, machines, jobs, self._seed)

    def _picked(self, label: str) -> Any:
        choice = self.pickers[label].value
        if isinstance(choice, Policy):
            return choice
        return self._yours[label] if choice == _YOURS else _SAMPLES[label](choice)

    def _on_pick(self, change: Any) -> None:
        if self._is_updating:
            return
        before = {picker: change.old if picker is change.owner else picker.value for picker in self.pickers.values()}
        if change.owner is self.pickers["Machines"] and change.new != _YOURS:
            # A sample inventory brings its own jobs and policy, but never displaces the user's.
            self._quietly({picker: change.new for picker, value in before.items() if value in samples.names()})
        try:
            today = self._today()
        except InputError as error:
            self._quietly(before)
            self._error.value = as_text(error)
        else:
            self._start_over(today)

    def _quietly(self, values: dict[Any, Any]) -> None:
        self._is_updating = True
        for widget, value in values.items():
            widget.value = value
        self._is_updating = False

    def _start_over(self, today: Today) -> None:
        if today is not self._comparison.today or not self._class.options:
            self._is_updating = True
            self._class.options = list(today.classes["name"][:_MAX_LISTED_CLASSES])
            self._quietly({self._class: self._class.options[0], self._vm_size: today.typical_vm_mib})
        for dial in dials(int(today.classes["ram_mib"].iloc[0])):
            self.controls[dial.knob].reset(dial)
        self._edits, self._error.value = {}, ""
        self._show(Comparison(today, today.run))

    def _on_view_option(self, _: Any) -> None:
        if not self._is_updating:
            self._show(self._comparison)

    def _on_edit(self, control: Control, text: str) -> None:
        today, knob = self._comparison.today, control.dial.knob
        # A line such as STARTD.MEMORY wins over MEMORY wherever it stands, so that is the one to set.
        prefixed = f"{KNOBS[knob].daemon}.{knob}"
        name = prefixed if prefixed in today.policy.config.settings else knob
        edits = self._edits | {name: text}
        if text.strip() == today.text_of(knob):
            del edits[name]
        control.complain(None)
        try:
            run = today.replayed(today.policy.updated(**edits)) if edits else today.run
            if name in edits:
                refuse_typos(run.policy, run.pool, today.jobs, knob)
            self._show(Comparison(today, run))
        except InputError as error:
            control.complain(error)
        except Exception as error:  # Jupyter shows nothing of an exception in a widget's callback.
            control.complain(InputError(f"Slotwise failed on this ({error!r})", "Please report it"))
            raise
        else:
            self._edits = edits

    def _show(self, comparison: Comparison) -> None:
        """Everything is worked out before anything is drawn, so that a failure leaves the last good picture whole."""
        class_name = self._class.value
        panels, figures = comparison.panels(class_name, self._vm_size.value), comparison.figures_html()
        config, readings = comparison.config_on(class_name), comparison.readings(class_name)
        self._comparison = comparison
        self.board.show(panels)
        self.figures.value, self._config.value = figures, comparison.config_html()
        self._fine_print.value = fine_print(comparison.proposal)
        for knob, control in self.controls.items():
            control.follow(self.proposal, config, readings[knob])
