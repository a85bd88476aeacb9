"""The buttons that run a whole study or make a download. What they give holds only for its own state."""

import io
import threading
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import ipywidgets as widgets

from slotwise.errors import InputError
from slotwise.results import Result
from slotwise.studies.backtest import backtest
from slotwise.studies.recommend.recommend import Recommendation, recommend
from slotwise.studies.rollout import Rollout, rollout_of
from slotwise.views.document import Text
from slotwise.views.explorer.background import Background
from slotwise.views.explorer.controls import WIDE, Mover, styled, toggle
from slotwise.views.explorer.state import State
from slotwise.views.explorer.transfer import Transfer
from slotwise.views.html import blocks_as_html, escaped
from slotwise.views.pages.by_type import page_of
from slotwise.views.report import report_bytes
from slotwise.views.terminal import as_plain_text

_NO_DETAILS = "The result of Backtest, Recommend or Rollout plan appears here."
_OUTDATED = "The result that stood here was for an earlier state of this page. Press {} for one that is current."


class Download(NamedTuple):
    name: str
    content: bytes
    remark: str = ""


class Action(NamedTuple):
    label: str
    tip: str
    work: Callable[[State], Result | Download]
    reads_proposal: bool = True

    def holds(self, made_of: State, now: State) -> bool:
        if made_of.history is not now.history:
            return False
        return not self.reads_proposal or (made_of.proposal == now.proposal and not now.change.error)


class Details(NamedTuple):
    action: Action
    made_of: State
    result: Result


class Actions:
    """`lock` is held by whoever changes the page."""

    def __init__(
        self, move: Mover, lock: "threading.RLock", on_error: Callable[[str], None], show_details: Callable[[], None]
    ) -> None:
        self._on_error, self._show_details = on_error, show_details
        self._one_at_a_time = threading.Lock()
        self._running: dict[Action, State] = {}
        self._sent: dict[Action, tuple[State, str]] = {}
        self._dropped: list[str] = []
        self._details: Details | None = None
        self._state: State | None = None
        self.status, self.transfer = styled(widgets.HTML(), "status"), Transfer()
        self.details = styled(widgets.HTML(blocks_as_html([Text(_NO_DETAILS, "aside")])), "details")
        self.keep_names = widgets.Checkbox(description="Keep names in reports", indent=False, layout=WIDE)
        self.take, self.plan_files = (
            styled(widgets.Button(description=label, button_style="primary", layout=WIDE), "hidden")
            for label in ("Take the recommendation", "Download the plan's files")
        )
        self.take.on_click(lambda button: move(self._with_pick, button))
        actions = [
            Action("Backtest", "Does the replay reproduce the history?", _backtest, reads_proposal=False),
            Action("Recommend", "Search for the best policy within safe limits", _recommend, reads_proposal=False),
            Action("Rollout plan", "The files to deploy, the steps, their cost, and the way back", _rollout),
            Action("Config", "Download the lines that change", _config),
            Action("Report", "Download the report as a web page", partial(self._report, "report.html")),
            Action("PDF", "Download the report as a PDF", partial(self._report, "report.pdf")),
            Action("Tables", "Download the comparison as a workbook", partial(self._report, "report.xlsx")),
            Action("Save study", "Download both policies and the inputs as one file", _saved_study),
        ]
        self.buttons = {
            each.label: widgets.Button(description=each.label, tooltip=each.tip, layout=WIDE) for each in actions
        }
        pressed = {each: self.buttons[each.label] for each in actions}
        pressed[Action("The plan's files", "", _plan_files)] = self.plan_files
        self._backgrounds = {each: Background(lock, partial(self._failed, each)) for each in pressed}
        for action, button in pressed.items():
            button.on_click(partial(move, partial(self._start, action)))

    def wait(self) -> None:
        for background in self._backgrounds.values():
            background.wait()

    def draw(self, state: State) -> None:
        """Whatever no longer holds is stopped or taken off the page, and the page says so."""
        if state is not self._state:
            self._state = state
            for action, made_of in list(self._running.items()):
                if not action.holds(made_of, state):
                    self._backgrounds[action].stop()
                    self._dropped.append(action.label)
                    del self._running[action]
            self._sent = {action: sent for action, sent in self._sent.items() if action.holds(sent[0], state)}
            if (shown := self._details) and not shown.action.holds(shown.made_of, state):
                self._show(None, blocks_as_html([Text(_OUTDATED.format(shown.action.label), "aside")]))
        self._draw_status()

    def _draw_status(self) -> None:
        sentences = [f"{label} was stopped, since the page changed meanwhile." for label in self._dropped]
        sentences += [sentence for _, sentence in self._sent.values()]
        sentences += [f"{action.label}: working…" for action in self._running]
        self.status.value = escaped(" ".join(sentences))

    def _start(self, action: Action, state: State) -> State:
        if action.reads_proposal:
            state.require_no_error("made")
        if action not in self._running:
            self._running[action], self._sent, self._dropped = state, {}, []
            self._backgrounds[action].start(partial(self._work, action, state))
        return state

    def _work(self, action: Action, state: State) -> Iterator[Callable[[], None]]:
        product = action.work(state)
        if isinstance(product, Download):
            yield partial(self._send, action, product)
        else:
            page = page_of(product)
            html = blocks_as_html([Text(page.title, "title"), *page.blocks])
            yield partial(self._present, Details(action, state, product), html)

    def _send(self, action: Action, download: Download) -> None:
        self.transfer.offer(download.name, download.content)
        sentence = f"Sent {download.name} to your downloads. {download.remark}".rstrip()
        self._sent[action] = self._running[action], sentence
        self._finish(action)

    def _present(self, details: Details, html: str) -> None:
        self._show(details, html)
        self._show_details()
        self._finish(details.action)

    def _show(self, details: Details | None, html: str) -> None:
        self._details, self.details.value = details, html
        result = details and details.result
        toggle(self.take, "hidden", not (isinstance(result, Recommendation) and result.config))
        toggle(self.plan_files, "hidden", not (isinstance(result, Rollout) and len(result.files) + len(result.edits)))

    def _finish(self, action: Action) -> None:
        self._running.pop(action, None)
        self._draw_status()

    def _failed(self, action: Action, message: str) -> None:
        self._finish(action)
        self._on_error(f"{action.label}: {message}")

    def _with_pick(self, state: State) -> State:
        result = self._details and self._details.result
        return state.with_proposal(result.policy) if isinstance(result, Recommendation) else state

    def _report(self, name: str, state: State) -> Download:
        keep_names, comparison = self.keep_names.value, state.history.comparison(state.proposal)
        with self._one_at_a_time:
            return Download(name, report_bytes(comparison, Path(name), keep_names))


def _backtest(state: State) -> Result:
    study, today = state.study, state.inputs.scenario
    return backtest(today.policy, today.machines, today.jobs, seed=study.seed, assumptions=study.assumptions)


def _recommend(state: State) -> Result:
    study, today = state.study, state.inputs.scenario
    return recommend(today.policy, today.machines, today.jobs, seed=study.seed, assumptions=study.assumptions)


def _rollout(state: State) -> Rollout:
    return rollout_of(state.history.comparison(state.proposal))


def _plan_files(state: State) -> Download:
    plan, content = _rollout(state), io.BytesIO()
    additions = [(role, f"append-to-{Path(file).name}.txt", text) for role, file, text in plan.edits.to_numpy()]
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("plan.txt", as_plain_text(plan))
        for role, name, text in [*plan.files.to_numpy(), *additions]:
            archive.writestr(f"{quote(role.replace(':', '-'), safe='')}/{name}", text)
    return Download("rollout.zip", content.getvalue(), "It has the plan, and a folder for each role.")


def _config(state: State) -> Download:
    if not (text := state.proposal.to_config(since=state.baseline)):
        raise InputError("the proposal changes nothing yet", "Move a slider, or type in the config box")
    return Download("proposal.conf", text.encode(), "The rollout plan says where on each machine these lines go.")


def _saved_study(state: State) -> Download:
    return Download("study.slotwise", state.study.as_bytes())
