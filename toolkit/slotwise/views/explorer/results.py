"""The right column: the headline, and under it one view at a time."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as widgets

from slotwise.views import wording
from slotwise.views.document import Chart, Heading, Text, cautions
from slotwise.views.explorer import links, panels, todays_views
from slotwise.views.explorer.background import Awaited, Background, Failure
from slotwise.views.explorer.board import Board
from slotwise.views.explorer.controls import WIDE, Mover, Quietly, styled, toggle
from slotwise.views.explorer.downloads import USERS_PAGES, Downloads, rollout
from slotwise.views.explorer.formulas import FormulasView
from slotwise.views.explorer.hardware_table import HardwareTable
from slotwise.views.explorer.headline import headline
from slotwise.views.explorer.history import PREVIEW_JOBS, History
from slotwise.views.explorer.links import as_linked_html, button
from slotwise.views.explorer.options import compare_view
from slotwise.views.explorer.outcome import Outcome, Picture
from slotwise.views.explorer.readings import idle_hardware
from slotwise.views.explorer.state import State
from slotwise.views.explorer.todays_views import Illustrated
from slotwise.views.html import escaped
from slotwise.views.pages import compare as compare_page
from slotwise.views.pages.by_type import page_of

_PAUSE_S = 0.5
_SEARCH = (
    '<div class="slotwise-page slotwise-search"><h4>The best mix of changes</h4><p>{} <span class="aside">'
    "It searches for the policy that finishes most work, and all but never runs out of RAM.</span></p></div>"
)
_ABOUT_HARDWARE = (
    "Type over a figure: `24`, `+10`, `x2` or `512 GB`. An empty cell gets today's figure back. Added machines have "
    "the config and the attributes of their class."
)
_NO_PLAN = "There is no change yet, and so no plan."
_NO_PLAN_IN_ERROR = "There is no plan while the config box has an error."


class Results(widgets.VBox):
    """What is chosen here picks a view of the state, and changes nothing in it.

    `redraw` is called, with the lock held, when something that a view waited for is there.
    """

    def __init__(
        self,
        downloads: Downloads,
        move: Mover,
        lock: "threading.RLock",
        redraw: Callable[[], None],
        on_error: Callable[[str], None],
        shown_class: Callable[[], str],
    ) -> None:
        self._quietly, self._shown_class = Quietly(move), shown_class
        self._history: History | None = None
        self._is_searching = False
        slow_views = (links.DIAGNOSIS, links.ADVICE, links.BACKTEST, links.RISK, links.EXPORT)
        self._awaited: dict[str, Awaited[Any]] = {view: Awaited(lock, redraw) for view in slow_views}
        self._pick: Awaited[todays_views.Pick] = Awaited(lock, redraw)
        self._proving = Background(lock, on_error)
        self.headline, self.text = styled(widgets.HTML(), "headline"), styled(widgets.HTML(), "text")
        self.board, self.formulas = Board(panels.chart_specs()), FormulasView(self._proving)
        self.hardware = HardwareTable(move, shown_class)
        views = [*links.ABOUT_TODAY, *links.ABOUT_THE_CHANGE, *links.DECIDING]
        self.view = styled(widgets.ToggleButtons(options=views, style={"button_width": "auto"}), "views")
        style = {"description_width": "initial"}
        self.vm_size = widgets.BoundedIntText(
            description="VM size, MiB", min=1, max=2**22, step=128, style=style, layout=widgets.Layout(width="190px")
        )
        self.is_busiest = widgets.Checkbox(True, description="When most jobs wait", indent=False, layout=WIDE)
        self.moment = widgets.IntSlider(50, min=0, max=99, description="or at time, %", style=style)
        self.advise_by = widgets.Dropdown(options=["user"], description="Advice for each", style=style, layout=WIDE)
        self.moment.observe(lambda _: self._quietly(self.is_busiest, value=False), "value")
        for each in (self.view, self.vm_size, self.is_busiest, self.moment, self.advise_by):
            self._quietly.on_edit(each, lambda state, _: state)
        self._parts = {
            links.ADVICE: widgets.HBox([self.advise_by, downloads.buttons[USERS_PAGES]]),
            links.FORMULAS: self.formulas,
            links.MACHINES: widgets.HBox([self.is_busiest, self.moment]),
            links.VMS: widgets.HBox([self.vm_size]),
            links.HARDWARE: widgets.VBox([self.hardware]),
            links.EXPORT: downloads,
        }
        super().__init__([self.headline, self.view, *self._parts.values(), self.board, self.text])
        styled(self, "results")

    def turn_to(self, view: str) -> None:
        """For the next drawing."""
        self._quietly(self.view, value=view)

    def search(self) -> None:
        """From the next drawing on."""
        self._is_searching = True

    def wait(self) -> None:
        for each in (*self._awaited.values(), self._pick):
            each.wait()
        self._proving.wait()

    def wait_for_diagnosis(self) -> None:
        self._awaited[links.DIAGNOSIS].wait()

    def start_over(self, history: History) -> None:
        """Other inputs open with their diagnosis."""
        if history is not self._history:
            self._history, self._is_searching = history, False
            self._pick.stop()
            self._quietly(self.vm_size, value=history.typical_vm_mib)
            has_groups = "group" in history.jobs and history.jobs["group"].notna().any()
            self._quietly(self.advise_by, options=("user", "group") if has_groups else ("user",), value="user")
            self.turn_to(links.DIAGNOSIS)

    def draw(self, state: State, outcome: Outcome) -> None:
        view = self.view.value
        for other in self._awaited.keys() - {view}:
            self._awaited[other].stop()
        text, shown_panels = self._contents(view, state, outcome)
        self.board.show(shown_panels)
        self.headline.value, self.text.value = as_linked_html(headline(state, outcome)), text
        toggle(self.headline, "provisional", outcome.comparison is None)
        toggle(self, "text-first", view in links.ABOUT_TODAY)
        if view == links.FORMULAS:
            today, name = state.history.study.baseline, state.history.inventory.row_name(self._shown_class())
            self.formulas.draw(today, state.history.scenario_of(state.candidate), name, self.vm_size.value)
        elif view == links.HARDWARE:
            self.hardware.draw(state)
        for own_view, part in self._parts.items():
            toggle(part, "hidden", own_view != view)

    def _contents(self, view: str, state: State, outcome: Outcome) -> Illustrated:
        if view == links.FIT_MAP:
            return Illustrated("", panels.fit_panels(state, self._shown_class()))
        if view == links.FORMULAS:
            return Illustrated("", {})
        if view == links.HARDWARE:
            return Illustrated(as_linked_html([*cautions(idle_hardware(state)), Text(_ABOUT_HARDWARE, "aside")]), {})
        if outcome.picture is None:
            return Illustrated(_waiting(None, "Waiting for the replay"), {})
        if view in links.ABOUT_THE_CHANGE:
            return self._replayed(view, state, outcome, outcome.picture)
        history, by = state.history, self.advise_by.value
        match view:
            case links.DIAGNOSIS:
                return Illustrated(self._diagnosis(state), {})
            case links.ADVICE:
                advice = self._awaited[view].get((history, by), partial(todays_views.advice_view, history, by))
                return _or_waiting(advice, "Fitting each request")
            case links.BACKTEST:
                backtest = self._awaited[view].get(history, partial(todays_views.backtest_view, history))
                return _or_waiting(backtest, "Replaying the history")
            case links.COMPARE:
                return Illustrated(compare_view(state, outcome), {})
        if state.change.error:
            return Illustrated(as_linked_html([Text(_NO_PLAN_IN_ERROR, "aside")]), {})
        plan = self._awaited[view].get((history, state.candidate), partial(_plan, state), _PAUSE_S)
        return _or_waiting(plan, "Planning the rollout")

    def _replayed(self, view: str, state: State, outcome: Outcome, picture: Picture) -> Illustrated:
        comparison = outcome.comparison
        match view:
            case links.WASTE:
                return Illustrated("", panels.waste_panels(state, outcome, picture, self._shown_class()))
            case links.MACHINES:
                moment = None if self.is_busiest.value else self.moment.value / 100
                return Illustrated("", panels.machine_panels(picture, moment))
            case links.JOBS:
                blocks = compare_page.affected(comparison) if comparison and not state.is_today else []
                affected = as_linked_html(block for block in blocks if not isinstance(block, Chart))
                return Illustrated(affected, panels.job_panels(state, outcome, picture))
            case links.VMS:
                return Illustrated("", panels.vm_panels(state, picture, self.vm_size.value))
        curve = self._awaited[view].get((state.history, state.candidate), partial(_risk_curve, state), _PAUSE_S)
        waiting, shown_panels = _or_waiting(curve, "Trying overcommit factors")
        risk = compare_page.at_risk(comparison)[1:] if comparison else [Text(wording.ram_overrun(picture.proposal))]
        heading = Heading("At today's factor" if state.is_today else "At the proposal's factor")
        return Illustrated(waiting + as_linked_html([heading, *risk]), shown_panels)

    def _diagnosis(self, state: State) -> str:
        history = state.history
        causes = self._awaited[links.DIAGNOSIS].get(history, partial(todays_views.causes_of, history))
        if not isinstance(causes, todays_views.Causes):
            return _waiting(causes, "Trying each lever, to find the causes")
        search = _SEARCH.format(button("Recommend", links.SEARCH))
        if self._is_searching:
            pick = self._pick.get(history, partial(todays_views.pick_of, history))
            found = (
                todays_views.pick_view(pick, state)
                if isinstance(pick, todays_views.Pick)
                else _waiting(pick, "Searching, which takes from ten seconds to a minute")
            )
            search = _SEARCH.format("") + found
        return todays_views.causes_view(causes, state) + search + causes.after


def _risk_curve(state: State) -> Illustrated:
    basis = [Text(f"The curve is from the first {PREVIEW_JOBS:,} jobs.", "aside")] if state.history.is_previewed else []
    return Illustrated(as_linked_html(basis) if basis else "", {"risk": panels.risk_panel(state)})


def _plan(state: State) -> Illustrated:
    if state.is_today:
        return Illustrated(as_linked_html([Text(_NO_PLAN, "aside")]), {})
    page = page_of(rollout(state))
    return Illustrated(f'<div class="slotwise-plan">{as_linked_html([Heading(page.title), *page.blocks])}</div>', {})


def _or_waiting(product: Illustrated | Failure | None, doing: str) -> Illustrated:
    return product if isinstance(product, Illustrated) else Illustrated(_waiting(product, doing), {})


def _waiting(failure: Failure | None, doing: str) -> str:
    if failure:
        return f'<p class="slotwise-error">{escaped(failure.message)}</p>'
    return f'<p class="slotwise-waiting">{doing}…</p>'
