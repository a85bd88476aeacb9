"""The page, and what happens on it when something changes."""

import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import ipywidgets as widgets
import pandas as pd

from slotwise.errors import InputError
from slotwise.policy.policy import Policy
from slotwise.studies.checks.finding import ERROR, TYPOS, WARNING
from slotwise.studies.compare import Comparison
from slotwise.studies.pool import build_pool
from slotwise.studies.result import Scenario
from slotwise.studies.run import Run
from slotwise.studies.saved import Study
from slotwise.studies.simulation import prepare
from slotwise.views.explorer.actions import Actions
from slotwise.views.explorer.background import Background, described
from slotwise.views.explorer.controls import styled
from slotwise.views.explorer.knobs import Edits, Knobs
from slotwise.views.explorer.loader import Loader
from slotwise.views.explorer.picture import OVERVIEW, VMS, History, Picture
from slotwise.views.explorer.results import DETAILS, Results
from slotwise.views.html import escaped

_PAUSE_S = 0.5
"""After which a slider is taken to have come to rest."""


def explore(
    policy: Policy | Study | str | os.PathLike[str] | None = None,
    machines: pd.DataFrame | None = None,
    jobs: pd.DataFrame | None = None,
    seed: int = 0,
) -> "Explorer":
    """A widget in which to change the memory knobs of a policy, and see what that does to the jobs on the machines.

    What is not given is taken from the synthetic samples. In place of all three, give a Study or its file.
    `.proposal` is the edited Policy, `.run` its replay, and `.comparison` the full comparison with the baseline.
    """
    if policy is None or isinstance(policy, Policy):
        return Explorer(policy, machines, jobs, seed)
    study = policy if isinstance(policy, Study) else Study.open(policy)
    today, proposal = study.baseline, study.proposal
    if not (
        today.machines.equals(proposal.machines)
        and today.jobs.equals(proposal.jobs)
        and today.policy.release == proposal.policy.release
    ):
        raise InputError("the explorer changes only the config, and this study changes more", "Use its .compare()")
    explorer = Explorer(today.policy, today.machines, today.jobs, study.seed)
    explorer.propose(proposal.policy)
    return explorer


class Explorer(widgets.VBox):
    """The config's text is the only state: a control writes it, and all else is worked out from the Policy."""

    def __init__(self, policy: Policy | None, machines: pd.DataFrame | None, jobs: pd.DataFrame | None, seed: int):
        self._seed, self._lock = seed, threading.RLock()
        self._picture: Picture
        self._edits: Edits = ()
        self._undo: list[Edits] = []
        self._dragged: Any = None
        self.comparison_if_ready: Comparison | None = None
        self.error = styled(widgets.HTML(), "error")
        self._refining, self._acting, self._charting = (Background(self._lock, self._fail) for _ in range(3))
        self.loader = Loader({"policy": policy, "machines": machines, "jobs": jobs}, self._load, self._guarded)
        self.actions = Actions(self, self._acting, self._guarded)
        self.knobs = Knobs(self._guarded(self._edit))
        self.results = Results(self.actions, self._charting, self._guarded(self._redraw))
        self.buttons = {}
        for label, action in {"Undo": self.undo, "Reset": self.reset, "Pin as baseline": self.pin}.items():
            self.buttons[label] = widgets.Button(description=label, layout=widgets.Layout(width="auto"))
            self.buttons[label].on_click(self._guarded(partial(lambda act, _: act(), action)))
        bar = [
            *self.buttons.values(),
            styled(widgets.Box(), "gap"),
            *self.actions.buttons.values(),
            self.actions.keep_names,
        ]
        columns = styled(widgets.HBox([self.knobs, self.results]), "columns")
        super().__init__(
            [
                self.loader,
                styled(widgets.HBox(bar), "bar"),
                self.actions.status,
                self.error,
                columns,
                self.actions.transfer,
            ]
        )
        self.add_class("slotwise")
        self._load(self.loader.scenario)

    @property
    def baseline(self) -> Policy:
        return self._picture.today.policy

    @property
    def proposal(self) -> Policy:
        """The baseline with every edit that worked."""
        return self._picture.proposal.policy

    @property
    def run(self) -> Run:
        """The replay of the proposal, on all of the jobs."""
        picture = self._picture
        return picture.history.whole.replayed(self.proposal) if picture.is_preview else picture.proposal

    @property
    def study(self) -> Study:
        today = self._picture.history.scenario
        return Study(today, replace(today, policy=self.proposal), self._seed)

    @property
    def comparison(self) -> Comparison:
        self.wait()
        return self.comparison_if_ready or self.study.compare()

    @property
    def loaded(self) -> Scenario:
        return self.loader.scenario

    def wait(self) -> None:
        """Until the page has nothing more to fill in."""
        for background in (self._acting, self._refining, self._charting):
            background.wait()

    def propose(self, policy: Policy) -> None:
        """Make this the proposal."""
        today = self.baseline
        edits = policy.statements[len(today.statements) :]
        if policy.statements[: len(today.statements)] != today.statements:
            edits = Policy.parse(policy.to_config(since=today), today.release).statements
        with self._lock:
            self.knobs.forgive()
            self.results.view.value = OVERVIEW
            self._change_to(edits, None)

    def reset(self) -> None:
        """Drop every edit."""
        self.propose(self.baseline)

    def undo(self) -> None:
        with self._lock:
            if self._undo:
                self.knobs.forgive()
                self._show(self._picture.history, self._undo[-1], None)
                self._undo.pop()
                self._dragged, self.buttons["Undo"].disabled = None, not self._undo

    def pin(self) -> None:
        """Compare further changes with the proposal. The jobs are from now on as it would have queued them."""
        today, policy = self._picture.history.scenario, self.proposal
        jobs = prepare(policy, build_pool(policy, today.machines, today.policy), today.jobs, today.policy).intake.jobs
        self._load(Scenario(policy, today.machines, jobs))
        self.actions.status.value = (
            "The baseline is pinned. Config and Rollout plan still start from the loaded config."
        )

    def show_details(self) -> None:
        self.results.view.value = DETAILS

    def _guarded(self, callback: Callable[..., None]) -> Callable[..., None]:
        def guarded(*arguments: Any) -> None:
            with self._lock:
                self.error.value = ""
                try:
                    callback(*arguments)
                except Exception as error:  # Jupyter shows nothing of an exception in a widget's callback.
                    self._fail(described(error))

        return guarded

    def _fail(self, message: str) -> None:
        self.error.value, self.actions.status.value = escaped(message), ""

    def _load(self, scenario: Scenario) -> None:
        with self._lock:
            history = History(scenario, self._seed)
            self._undo, self._dragged, self.buttons["Undo"].disabled = [], None, True
            self.actions.clear()
            self.knobs.start_over(history)
            self.knobs.forgive()
            self.results.start_over(history)
            self._show(history, (), None)

    def _edit(self, new_edits: Callable[[], Edits], source: Any, is_typed: bool) -> None:
        source.complain(None)
        try:
            edits = new_edits()
            if is_typed:
                self._refuse_typos(edits)
            if getattr(getattr(source, "dial", None), "knob", "").startswith("VM_"):
                self.results.view.value = VMS
            self._change_to(edits, source, is_drag=not is_typed)
        except InputError as error:
            source.complain(error)

    def _refuse_typos(self, edits: Edits) -> None:
        """HTCondor passes over these in silence, and the charts would show a policy that nobody meant."""
        before, after = (self._picture.history.findings(self._with(each)) for each in (self._edits, edits))
        known = {(each.code, each.knob, each.message) for each in before}
        for each in after.of(ERROR):
            if each.code in TYPOS and (each.code, each.knob, each.message) not in known:
                raise InputError(f"{each.message} {each.example}".rstrip("."), each.fix.rstrip("."))

    def _with(self, edits: Edits, today: Policy | None = None) -> Policy:
        today = today or self.baseline
        return replace(today, statements=(*today.statements, *edits))

    def _change_to(self, edits: Edits, source: Any, is_drag: bool = False) -> None:
        before = self._edits
        self._show(self._picture.history, edits, source)
        if edits != before and not (is_drag and source is self._dragged):  # One drag is one step back.
            self._undo.append(before)
        self._dragged, self.buttons["Undo"].disabled = source if is_drag else None, not self._undo

    def _show(self, history: History, edits: Edits, source: Any) -> None:
        """All is worked out before anything is drawn, so that a failure leaves the last good picture whole."""
        self._refining.stop()
        try:
            picture = Picture.of(history, history.preview, self._with(edits, history.scenario.policy))
            self.results.show(picture, None)
        except InputError:
            if self.comparison_if_ready is None and self._edits:
                self._refining.start(partial(self._refined, self._picture, self.study))
            raise
        self._picture, self._edits, self.comparison_if_ready = picture, edits, None
        self.knobs.follow(edits, picture, self.results.class_name, source)
        self._refining.start(partial(self._refined, picture, self.study), _PAUSE_S)

    def _redraw(self) -> None:
        self.results.show(self._picture, self.comparison_if_ready)
        self.knobs.follow(self._edits, self._picture, self.results.class_name, self.knobs.config)

    def _refined(self, picture: Picture, study: Study) -> Iterator[Callable[[], None]]:
        """What takes too long for a drag: the findings, the whole of a large history, and the noise bands."""
        proposal = study.proposal
        self._dragged = None
        yield partial(self.knobs.note, picture.history.findings(proposal.policy).of(ERROR, WARNING))
        if picture.is_preview:
            picture = Picture.of(picture.history, picture.history.whole, proposal.policy)
            yield partial(self._settle, picture, None)
        if picture.proposal is not picture.today.run:
            yield partial(self._settle, picture, study.compare())

    def _settle(self, picture: Picture, comparison: Comparison | None) -> None:
        self._picture, self.comparison_if_ready = picture, comparison
        self.results.show(picture, comparison)
