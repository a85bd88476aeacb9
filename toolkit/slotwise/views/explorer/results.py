"""The right column: the verdict and the figures, and under them one view at a time."""

from collections.abc import Callable, Iterator
from functools import partial

import ipywidgets as widgets
import pandas as pd

from slotwise.errors import InputError
from slotwise.studies.compare import Comparison
from slotwise.studies.sweep import overcommit_sweep
from slotwise.views import wording
from slotwise.views.charts.choices import risk_panel
from slotwise.views.charts.panel import Panel
from slotwise.views.document import Block, Text
from slotwise.views.explorer.actions import Actions
from slotwise.views.explorer.background import Background
from slotwise.views.explorer.board import Board
from slotwise.views.explorer.controls import WIDE, Mover, Quietly, styled, toggle
from slotwise.views.explorer.headline import headline, pin
from slotwise.views.explorer.outcome import Outcome
from slotwise.views.explorer.state import State
from slotwise.views.explorer.view_model import JOBS, MACHINES, OVERVIEW, RISK, VIEWS, VMS, History, Picture, chart_specs
from slotwise.views.html import blocks_as_html
from slotwise.views.pages import compare as compare_page
from slotwise.views.pages import replay as replay_page

NOTES, DETAILS = "Notes", "Details"
_MAX_LISTED_CLASSES = 200
_PIN_MOVES = {"Back to the pin": State.back_at_pin, "Unpin": State.without_pin}
_WAITING = Panel(pd.DataFrame(), "Trying overcommit factors…")


class Results(widgets.VBox):
    """What is chosen here picks a view of the state, and changes nothing in it."""

    def __init__(self, actions: Actions, background: Background, move: Mover) -> None:
        self._background, self._quietly = background, Quietly(move)
        self._history: History | None = None
        self._risk: tuple[Picture, Panel] | None = None
        self.headline, self.text, self.board = styled(widgets.HTML(), "headline"), widgets.HTML(), Board(chart_specs())
        self.pinned = widgets.HTML()
        self.pin_buttons = {label: widgets.Button(description=label, layout=WIDE) for label in _PIN_MOVES}
        for label, button in self.pin_buttons.items():
            button.on_click(partial(move, _PIN_MOVES[label]))
        self._pin = styled(widgets.HBox([self.pinned, widgets.VBox(list(self.pin_buttons.values()))]), "pin")
        self.view = styled(
            widgets.ToggleButtons(options=[*VIEWS, NOTES, DETAILS], style={"button_width": "auto"}), "views"
        )
        style = {"description_width": "initial"}
        self.machine_class = widgets.Dropdown(description="Class shown", style=style, layout=WIDE)
        self.vm_size = widgets.BoundedIntText(
            description="VM size, MiB", min=1, max=2**22, step=128, style=style, layout=widgets.Layout(width="190px")
        )
        self.is_busiest = widgets.Checkbox(True, description="When most jobs wait", indent=False, layout=WIDE)
        self.moment = widgets.IntSlider(50, min=0, max=99, description="or at time, %", style=style)
        self._options = {
            OVERVIEW: [self.machine_class],
            MACHINES: [self.is_busiest, self.moment],
            VMS: [self.vm_size],
            DETAILS: [actions.take, actions.plan_files],
        }
        self._option_box, self._details = styled(widgets.HBox(), "options"), actions.details
        self.moment.observe(lambda _: self._quietly(self.is_busiest, value=False), "value")
        for each in (self.view, self.machine_class, self.vm_size, self.is_busiest, self.moment):
            self._quietly.on_edit(each, lambda state, _: state)
        super().__init__([self.headline, self._pin, self.view, self._option_box, self.board, self.text, self._details])
        styled(self, "results")

    @property
    def class_name(self) -> str:
        return self.machine_class.value

    def turn_to(self, view: str) -> None:
        """For the next drawing."""
        self._quietly(self.view, value=view)

    def draw(self, state: State, outcome: Outcome) -> None:
        if state.history is not self._history:
            self._start_over(state.history)
        picture, view = outcome.picture, self.view.value
        moment = None if self.is_busiest.value else self.moment.value / 100
        panels = picture.panels(view, self.class_name, self.vm_size.value, moment) | self._risk_panels(picture, view)
        self.board.show(panels)
        self.headline.value = blocks_as_html(headline(state, outcome))
        self.pinned.value = blocks_as_html(pin(state, outcome))
        toggle(self._pin, "hidden", state.change.pin is None)
        self.pin_buttons["Back to the pin"].disabled = state.change.text == state.change.pin
        self.text.value = blocks_as_html(_text(view, picture, outcome.comparison))
        self._option_box.children = self._options.get(view, [])
        toggle(self._details, "hidden", view != DETAILS)

    def _start_over(self, history: History) -> None:
        self._history, names = history, history.preview.run.pool.largest_classes[:_MAX_LISTED_CLASSES]
        self._quietly(self.machine_class, options=names, value=names[0])
        self._quietly(self.vm_size, value=history.preview.typical_vm_mib)
        self.turn_to(OVERVIEW if self.view.value == DETAILS else self.view.value)

    def _risk_panels(self, picture: Picture, view: str) -> dict[str, Panel]:
        if view != RISK:
            self._background.stop()
            self._risk = None if self._risk and self._risk[1] is _WAITING else self._risk
            return {}
        if self._risk is None or self._risk[0] is not picture:
            self._risk = picture, _WAITING
            self._background.start(partial(self._risk_in_full, picture), 0.5)
        return {"risk": self._risk[1]}

    def _risk_in_full(self, picture: Picture) -> Iterator[Callable[[], None]]:
        today, study = picture.today, picture.history.study
        try:
            sweep = overcommit_sweep(
                picture.proposal.policy,
                today.machines,
                today.jobs,
                baseline=today.policy,
                seed=study.seed,
                assumptions=study.assumptions,
            )
            panel = risk_panel(sweep)
        except InputError as error:
            panel = Panel(pd.DataFrame(), "Other overcommit factors cannot be tried", str(error))

        def show() -> None:
            self._risk = picture, panel
            self.board.show({"risk": panel})

        yield show


def _text(view: str, picture: Picture, comparison: Comparison | None) -> list[Block]:
    if view == NOTES and comparison:
        return [
            *compare_page.figures(comparison),
            *compare_page.ledger(comparison),
            *compare_page.fine_print(comparison),
        ]
    if view == NOTES:
        return [Text(wording.against_ram(picture.proposal)), *replay_page.fine_print(picture.proposal)]
    if view == RISK:
        return compare_page.at_risk(comparison) if comparison else [Text(wording.ram_overrun(picture.proposal))]
    return compare_page.affected(comparison)[:-1] if comparison and view == JOBS else []
