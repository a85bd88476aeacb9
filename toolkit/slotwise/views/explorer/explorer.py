"""The page. It holds one State, replaces it at each move, and draws everything from it."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import ipywidgets as widgets
import pandas as pd

from slotwise.errors import InputError
from slotwise.inputs import samples
from slotwise.policy.policy import Policy
from slotwise.results import Scenario
from slotwise.simulation.run import Run
from slotwise.studies.compare import Comparison
from slotwise.studies.saved import Study
from slotwise.views.explorer import links
from slotwise.views.explorer.background import Background, described
from slotwise.views.explorer.change import Change, Option
from slotwise.views.explorer.controls import WIDE, styled
from slotwise.views.explorer.downloads import Downloads
from slotwise.views.explorer.gestures import Gestures, send_again
from slotwise.views.explorer.history import History
from slotwise.views.explorer.inputs import GIVEN, STUDY, File, Inputs
from slotwise.views.explorer.knobs import Knobs
from slotwise.views.explorer.loader import Loader
from slotwise.views.explorer.outcome import Outcome, first_outcome, later_outcomes
from slotwise.views.explorer.results import Results
from slotwise.views.explorer.state import State
from slotwise.views.explorer.tab import BrowserTab
from slotwise.views.html import with_code
from slotwise.views.notebook import LiveBox

PIN = "Pin as an option"
_PAUSE_S = 0.5
"""After which a slider is taken to have come to rest."""
_VM_KNOBS = ("VM_MEMORY", "VM_MAX_NUMBER")
_SLIDERS = (widgets.IntSlider, widgets.FloatSlider)
_CARRIED = "These inputs start with no change. Undo brings your earlier change back, on these inputs."
_REPLACED = "That took the place of your change. Undo brings it back."


def explore(
    policy: Policy | Scenario | Study | str | os.PathLike[str] | None = None,
    machines: pd.DataFrame | None = None,
    jobs: pd.DataFrame | None = None,
    seed: int = 0,
) -> "Explorer":
    """A widget in which to change the memory knobs of a policy, and see what that does to the jobs on the machines.

    What is not given is taken from the synthetic samples.

    Args:
        policy: today's policy. Or in place of all three inputs: a site or its folder, or a Study or its file.
        machines: the inventory, as `read_machines` gives it.
        jobs: the history, as `read_jobs` or `mix` gives it.
        seed: sets the phase of the negotiation cycle, and settles ties. Each value gives other replays.

    Returns:
        The widget. `.proposal` is the edited Policy, `.run` its replay, and `.comparison` the full comparison.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> sw.explore(today, machines, jobs).proposal.diff(today)
    {}
    """
    if not (policy is None or isinstance(policy, Policy)) and not (machines is None and jobs is None):
        raise InputError(
            "a site or a study has its own machines and jobs", "Give its policy with them, or leave them out"
        )
    if isinstance(policy, str | os.PathLike):
        inputs = Inputs.of_whole(STUDY, replace(File.at(os.fspath(policy)), path=os.fspath(policy)))
        if inputs.study:
            return Explorer(State.of_study(inputs.study, inputs), {})
        return Explorer(State(inputs, History(Study(inputs.scenario, inputs.scenario, seed))), {})
    if isinstance(policy, Scenario):
        return explore(policy.policy, policy.machines, policy.jobs, seed)
    if policy is None or isinstance(policy, Policy):
        parts = {"policy": policy, "machines": machines, "jobs": jobs}
        given = {part: value for part, value in parts.items() if value is not None}
        inputs = Inputs.of(GIVEN if given else samples.DEFAULT, given)
        return Explorer(State(inputs, History(Study(inputs.scenario, inputs.scenario, seed))), given)
    state = State.of_study(policy)
    return Explorer(state, dict(zip(("policy", "machines", "jobs"), state.inputs.scenario, strict=True)))


class Explorer(LiveBox):
    """`given` has the parts that were passed to `explore`, to which the user can return."""

    def __init__(self, state: State, given: Mapping[str, Any]):
        self._lock = threading.RLock()
        self._state, self._outcome = state, first_outcome(state)
        self._undo = [] if state.change.is_empty else [Change()]
        self._sliding: Any = None
        self._is_held, self._failure, self._has_replaced = False, "", False
        self.error, self.notice = styled(widgets.HTML(), "error", "page-error"), styled(widgets.HTML(), "status")
        self._refining = Background(self._lock, lambda failure: self._settle(replace(self._outcome, failure=failure)))
        self.loader, self.knobs = Loader(given, self._guarded_move), Knobs(self._guarded_move)
        self.downloads = Downloads(self._guarded_move, self._lock, self._fail)
        self.results = Results(
            self.downloads, self._guarded_move, self._lock, self._redraw, self._fail, lambda: self.knobs.class_name
        )
        moves: dict[str, tuple[Callable[[State], State], str]] = {
            "Undo": (self._undone, "Take back the last move"),
            "Reset": (_reset, "Go back to today's policy and hardware"),
            PIN: (State.with_pin, "Keep this proposal, to set it beside others here and in the report"),
        }
        self.buttons = {
            label: widgets.Button(description=label, tooltip=moves[label][1], layout=WIDE) for label in moves
        }
        for label, button in self.buttons.items():
            button.on_click(partial(self._guarded_move, moves[label][0]))
        bar = styled(widgets.HBox([self.loader, *self.buttons.values()]), "bar")
        messages = styled(widgets.VBox([self.notice, self.error]), "messages")
        right = styled(widgets.VBox([messages, self.results, self.downloads.status]), "right")
        columns = styled(widgets.HBox([self.knobs, right]), "columns")
        fields = [*self.loader.fields, *self.knobs.fields, self.results.view]
        self.gestures = Gestures(fields, self._on_shown, self._on_hold, self._on_request)
        self.tab = BrowserTab(state, given, self._guarded_move)
        super().__init__([bar, columns, self.downloads.transfer, self.gestures, self.tab])
        self.add_class("slotwise")
        with self._lock:
            self._draw(state, self._outcome, None)
            self._refine(delay_s=0)

    @property
    def state(self) -> State:
        return self._state

    @property
    def baseline(self) -> Policy:
        """Today's policy, whatever is pinned."""
        return self._state.baseline

    @property
    def proposal(self) -> Policy:
        """The baseline with every edit that worked. `.study` also has the edited machines."""
        return self._state.proposal

    @property
    def run(self) -> Run:
        """The replay of the proposal, on all of the jobs."""
        state = self._state
        return state.history.whole.of(state.candidate)

    @property
    def study(self) -> Study:
        return self._state.study

    @property
    def comparison(self) -> Comparison:
        self.wait()
        state = self._state
        return state.history.comparison(state.candidate)

    @property
    def loaded(self) -> Scenario:
        return self._state.inputs.scenario

    def wait(self) -> None:
        """Until the page has nothing more to fill in."""
        for each in (self.downloads, self._refining, self.results):
            each.wait()

    def propose(self, policy: Policy) -> None:
        """Make this the proposal."""
        self._move(lambda state: state.with_proposal(policy), None)

    def reset(self) -> None:
        """Drop every edit."""
        self._move(_reset, None)

    def undo(self) -> None:
        self._move(self._undone, self.buttons["Undo"])

    def pin(self) -> None:
        """Keep the proposal as an option, to set beside others. The baseline stays today's policy."""
        self._move(State.with_pin, None)

    def _guarded_move(self, move: Callable[[State], State], source: Any) -> None:
        with self._lock:
            try:
                self._move(move, source)
            except Exception as error:  # Jupyter shows nothing of an exception in a widget's callback.
                self._fail(described(error))

    def _move(self, move: Callable[[State], State], source: Any) -> None:
        """The only place where the state is replaced. If the move or its drawing fails, all stays as it was."""
        with self._lock:
            before, self._failure, self._has_replaced = self._state, "", False
            try:
                state = move(before)
                outcome = self._outcome
                if state.history is not before.history or state.candidate != before.candidate:
                    outcome = first_outcome(state)
                elif state.options != before.options:
                    outcome = replace(outcome, options={})
                is_new = outcome is not self._outcome
                if state.change != before.change and (view := self._view_after(source)):
                    self.results.turn_to(view)
                self._draw(state, outcome, source)
            except Exception:
                self._has_replaced = False
                self._draw(before, self._outcome, None)
                raise
            self._state, self._outcome = state, outcome
            self._remember(before, source)
            self.downloads.draw(state)
            if is_new:
                self._refine(_PAUSE_S if self._sliding else 0)

    def _view_after(self, source: Any) -> str | None:
        """The view in which a move shows, where the one that is open would not show it."""
        view, vm_controls = self.results.view.value, [self.knobs.controls[knob] for knob in _VM_KNOBS]
        if source is self.buttons[PIN]:
            return links.COMPARE
        if any(source in (each.slider, each.text) for each in vm_controls):
            return links.VMS if view in (*links.ABOUT_TODAY, links.WASTE) else None
        if view in links.ABOUT_TODAY and source in self.knobs.fields:
            return links.WASTE if self._outcome.picture else links.FIT_MAP
        return None

    def _on_request(self, request: str, argument: Any) -> None:
        """From a button within a text."""

        def moved(state: State) -> State:
            if request == links.SHOW:
                self.results.turn_to(argument)
            elif request == links.SEARCH:
                self.results.search()
            elif request == links.UNPIN:
                return state.without_pin(argument)
            else:
                self._has_replaced = not state.is_today and state.candidate not in state.options
                return state.with_option(
                    Option(argument, ()) if request == links.TRY else state.change.options[argument]
                )
            return state

        self._guarded_move(moved, None)

    def _undone(self, state: State) -> State:
        if self._undo and self._undo[-1].is_untried:
            return state.with_carried(self._undo[-1], "")
        return state.with_change(self._undo[-1]) if self._undo else state

    def _remember(self, before: State, source: Any) -> None:
        """One drag is one step back."""
        state, is_same_drag = self._state, source is not None and source is self._sliding
        if state.history is not before.history:
            is_left = state.change != before.change and not before.change.is_empty
            self._has_replaced = is_left and not state.change.is_empty and not state.change.notice
            earlier = [*self._undo, before.change] if is_left else self._undo
            self._undo = [replace(each, is_untried=True) for each in earlier]  # Each is tried afresh on these inputs.
        elif source is self.buttons["Undo"]:
            self._undo = self._undo[:-1]
        elif state.change != before.change and not is_same_drag:
            self._undo.append(before.change)
        if state.change != before.change:
            self._sliding = source if isinstance(source, _SLIDERS) else None
        self._draw_undo()

    def _draw_undo(self) -> None:
        self.buttons["Undo"].disabled = not self._undo
        change, last = self._state.change, self._undo[-1] if self._undo else Change()
        is_left_behind = change.is_empty and last.is_untried and not last.is_empty
        notice = _CARRIED if is_left_behind else _REPLACED if self._has_replaced else ""
        self.notice.value = with_code(change.notice or notice)

    def _draw(self, state: State, outcome: Outcome, source: Any) -> None:
        self.knobs.choose_class(state)
        self.results.start_over(state.history)
        self.results.draw(state, outcome)
        self.knobs.draw(state, source)
        self.knobs.note(outcome.findings)
        # While another slider moves, the count waits until it rests.
        if not isinstance(source, _SLIDERS) or source in (self.knobs.controls[knob].slider for knob in _VM_KNOBS):
            self.knobs.count_vms(state, self.results.vm_size.value)
        self.loader.draw(state)
        self.tab.draw(state)
        self._draw_undo()
        self._draw_errors(state)

    def _redraw(self) -> None:
        self.results.draw(self._state, self._outcome)

    def _draw_errors(self, state: State) -> None:
        self.error.value = "<br>".join(map(with_code, filter(None, [*state.inputs.complaints, self._failure])))

    def _fail(self, message: str) -> None:
        self._failure = message
        self._draw_errors(self._state)

    def _refine(self, delay_s: float) -> None:
        self._refining.start(partial(self._refined, self._state, self._outcome), delay_s)

    def _refined(self, state: State, first: Outcome) -> Iterator[Callable[[], None]]:
        for outcome in later_outcomes(state, first, self.results.wait_for_diagnosis):
            yield partial(self._settle, outcome)

    def _settle(self, outcome: Outcome) -> None:
        earlier, self._outcome = self._outcome, outcome
        if not self._is_held:
            self._sliding = None
        self.knobs.note(outcome.findings)
        if earlier.findings is None:
            self.knobs.count_vms(self._state, self.results.vm_size.value)
        self._redraw()

    def _on_hold(self, is_held: bool) -> None:
        with self._lock:
            self._is_held, self._sliding = is_held, None

    def _on_shown(self) -> None:
        with self._lock:
            send_again(self)


def _reset(state: State) -> State:
    return state.with_option(Option("", ()))
