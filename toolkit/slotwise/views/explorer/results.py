"""The right column: the verdict and the figures, and under them one view at a time."""

from collections.abc import Callable, Iterator
from functools import partial

import ipywidgets as widgets
import pandas as pd

from slotwise.studies.compare import Comparison
from slotwise.studies.sweep import overcommit_sweep
from slotwise.views import wording
from slotwise.views.charts.choices import risk_panel
from slotwise.views.charts.panel import Panel
from slotwise.views.document import Block, Text, cautions
from slotwise.views.explorer.actions import Actions
from slotwise.views.explorer.background import Background
from slotwise.views.explorer.board import Board
from slotwise.views.explorer.controls import Quietly, styled
from slotwise.views.explorer.picture import JOBS, MACHINES, OVERVIEW, RISK, VIEWS, VMS, History, Picture, charts
from slotwise.views.html import blocks_as_html
from slotwise.views.pages import compare as compare_page
from slotwise.views.pages import replay as replay_page

NOTES, DETAILS = "Notes", "Details"
_MAX_LISTED_CLASSES = 200
_WAITING = Panel(pd.DataFrame(), "Trying overcommit factors…")


class Results(widgets.VBox):
    """`redraw` is called when the user asks for another view."""

    def __init__(self, actions: Actions, background: Background, redraw: Callable[[], None]) -> None:
        self._background, self._quietly = background, Quietly()
        self._risk: tuple[Picture, Panel] | None = None
        self.headline, self.text, self.board = styled(widgets.HTML(), "headline"), widgets.HTML(), Board(charts())
        self.view = styled(
            widgets.ToggleButtons(options=[*VIEWS, NOTES, DETAILS], style={"button_width": "auto"}), "views"
        )
        style, fitted = {"description_width": "initial"}, widgets.Layout(width="auto")
        self.machine_class = widgets.Dropdown(description="Class shown", style=style, layout=fitted)
        self.vm_size = widgets.BoundedIntText(
            description="VM size, MiB", min=1, max=2**22, step=128, style=style, layout=widgets.Layout(width="190px")
        )
        self.is_busiest = widgets.Checkbox(True, description="When most jobs wait", indent=False, layout=fitted)
        self.moment = widgets.IntSlider(50, min=0, max=99, description="or at time, %", style=style)
        self._options = {
            OVERVIEW: [self.machine_class],
            MACHINES: [self.is_busiest, self.moment],
            VMS: [self.vm_size],
            DETAILS: [actions.take],
        }
        self._option_box, self._details = styled(widgets.HBox(), "options"), actions.details
        self.moment.observe(lambda _: self._quietly(self.is_busiest, value=False), "value")
        for each in (self.view, self.machine_class, self.vm_size, self.is_busiest, self.moment):
            each.observe(lambda _: None if self._quietly.is_on else redraw(), "value")
        super().__init__([self.headline, self.view, self._option_box, self.board, self.text, self._details])
        styled(self, "results")

    @property
    def class_name(self) -> str:
        return self.machine_class.value

    def start_over(self, history: History) -> None:
        names = history.preview.run.pool.largest_classes[:_MAX_LISTED_CLASSES]
        self._quietly(self.machine_class, options=names, value=names[0])
        self._quietly(self.vm_size, value=history.preview.typical_vm_mib)
        self._quietly(self.view, value=OVERVIEW if self.view.value == DETAILS else self.view.value)

    def show(self, picture: Picture, comparison: Comparison | None) -> None:
        view, moment = self.view.value, None if self.is_busiest.value else self.moment.value / 100
        panels = picture.panels(view, self.class_name, self.vm_size.value, moment) | self._risk_panels(picture, view)
        headline, text = (
            blocks_as_html(_headline(picture, comparison)),
            blocks_as_html(_text(view, picture, comparison)),
        )
        self.board.show(panels)
        self.headline.value, self.text.value = headline, text
        self._option_box.children = self._options.get(view, [])
        self._details.layout.display = None if view == DETAILS else "none"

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
        today = picture.today
        panel = risk_panel(overcommit_sweep(picture.proposal.policy, today.machines, today.jobs, baseline=today.policy))

        def show() -> None:
            self._risk = picture, panel
            self.board.show({"risk": panel})

        yield show


def _headline(picture: Picture, comparison: Comparison | None) -> list[Block]:
    if comparison:
        method = f"{compare_page.title(comparison)}. ± is the 99% band of the scheduling noise."
        verdict = [Text(comparison.verdict, "lead"), *cautions(comparison.cautions)]
        return [*verdict, compare_page.tiles(comparison), Text(method, "aside")]
    is_today = picture.proposal is picture.today.run
    lead = (
        "This is today's policy. Drag a slider, or ask for a recommendation."
        if is_today
        else "From one replay. The verdict and its noise bands follow…"
    )
    if picture.is_preview:
        lead = (
            f"A preview on the first {len(picture.today.jobs):,} of "
            f"{len(picture.history.scenario.jobs):,} jobs. The full result follows…"
        )
    return [Text(lead, "lead"), picture.tiles(), Text(f"{wording.title(picture.proposal)}.", "aside")]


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
