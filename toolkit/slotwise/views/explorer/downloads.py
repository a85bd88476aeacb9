"""The buttons that make a download. What they give holds only for its own state."""

import io
import shutil
import tempfile
import threading
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import ipywidgets as widgets

from slotwise.errors import InputError
from slotwise.studies.rollout import Rollout, rollout_of
from slotwise.views.explorer.background import Background
from slotwise.views.explorer.controls import WIDE, Mover, styled
from slotwise.views.explorer.state import State
from slotwise.views.explorer.todays_views import advice_of
from slotwise.views.explorer.transfer import Transfer
from slotwise.views.html import escaped
from slotwise.views.report import report_bytes
from slotwise.views.terminal import as_plain_text

USERS_PAGES = "Each user's page"


class Download(NamedTuple):
    name: str
    content: bytes
    remark: str = ""


class Action(NamedTuple):
    label: str
    tip: str
    work: Callable[[State], Download]
    reads_proposal: bool = True

    def holds(self, made_of: State, now: State) -> bool:
        if made_of.history is not now.history:
            return False
        is_same = (made_of.candidate, made_of.options) == (now.candidate, now.options)
        return not self.reads_proposal or (is_same and not now.change.error)


class Downloads(widgets.VBox):
    """`lock` is held by whoever changes the page."""

    def __init__(self, move: Mover, lock: "threading.RLock", on_error: Callable[[str], None]) -> None:
        self._on_error, self._one_at_a_time = on_error, threading.Lock()
        self._running: dict[Action, State] = {}
        self._sent: dict[Action, tuple[State, str]] = {}
        self._dropped: list[str] = []
        self._state: State | None = None
        self.status, self.transfer = styled(widgets.HTML(), "status"), Transfer()
        self.keep_names = widgets.Checkbox(description="Keep users' and machines' names", indent=False, layout=WIDE)
        groups = {
            "Download a report": [
                Action("Report", "A web page, with the decision on top", partial(self._report, "report.html")),
                Action("PDF", "The same report, to print", partial(self._report, "report.pdf")),
                Action("Tables", "Its figures as a workbook", partial(self._report, "report.xlsx")),
            ],
            "Download to deploy": [
                Action("The plan's files", "The plan below, and a folder of config files for each role", _plan_files),
                Action("Config", "Only the lines that change", _config),
            ],
            "Download to go on later": [
                Action("Save study", "Today, the proposal and the inputs in one file", _saved_study)
            ],
        }
        actions = [each for group in groups.values() for each in group]
        actions.append(Action(USERS_PAGES, "Download a page of advice for each user", _users_pages, False))
        self.buttons = {
            each.label: widgets.Button(description=each.label, tooltip=each.tip, layout=WIDE) for each in actions
        }
        self._backgrounds = {each: Background(lock, partial(self._failed, each)) for each in actions}
        for action in actions:
            self.buttons[action.label].on_click(partial(move, partial(self._start, action)))
        rows = [[widgets.Label(title), *(self.buttons[each.label] for each in own)] for title, own in groups.items()]
        rows[0].append(self.keep_names)
        rows[1].append(
            styled(widgets.HTML("The files come with the steps below. Config is the bare lines."), "reading")
        )
        super().__init__([widgets.HBox(row) for row in rows])
        styled(self, "downloads")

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
            self._sent, self._dropped = self._sent if self._running else {}, []
            self._running[action] = state
            self._backgrounds[action].start(partial(self._work, action, state))
        return state

    def _work(self, action: Action, state: State) -> Iterator[Callable[[], None]]:
        yield partial(self._hand_over, action, action.work(state))

    def _hand_over(self, action: Action, download: Download) -> None:
        self.transfer.offer(download.name, download.content)
        sentence = f"Sent {download.name} to your downloads. {download.remark}".rstrip()
        self._sent[action] = self._running[action], sentence
        self._finish(action)

    def _finish(self, action: Action) -> None:
        self._running.pop(action, None)
        self._draw_status()

    def _failed(self, action: Action, message: str) -> None:
        self._finish(action)
        self._on_error(f"{action.label}: {message}")

    def _report(self, name: str, state: State) -> Download:
        keep_names = self.keep_names.value
        options = list(map(state.history.comparison, state.compared or [state.candidate]))
        with self._one_at_a_time:
            content = report_bytes(options if len(options) > 1 else options[0], Path(name), keep_names)
        remark = f"It has {len(options)} options. " if len(options) > 1 else ""
        return Download(name, content, f"{remark}It has the real names." if keep_names else remark)


def rollout(state: State) -> Rollout:
    return rollout_of(state.history.comparison(state.candidate))


def _users_pages(state: State) -> Download:
    with tempfile.TemporaryDirectory(prefix="slotwise-") as folder:
        advice_of(state.history, "user").export(Path(folder, "advice"))
        archive = shutil.make_archive(str(Path(folder, "advice")), "zip", Path(folder, "advice"))
        return Download("advice.zip", Path(archive).read_bytes())


def _plan_files(state: State) -> Download:
    plan, content = rollout(state), io.BytesIO()
    if plan.faults:
        raise InputError(
            f"no plan gives this proposal: {plan.faults[0].rstrip('.')}", "The Export view has every fault"
        )
    additions = [(role, f"append-to-{Path(file).name}.txt", text) for role, file, text in plan.edits.to_numpy()]
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("plan.txt", as_plain_text(plan))
        for role, name, text in [*plan.files.to_numpy(), *additions]:
            archive.writestr(f"{quote(role.replace(':', '-'), safe='')}/{name}", text)
    return Download("rollout.zip", content.getvalue(), "It has the plan, and a folder for each role.")


def _config(state: State) -> Download:
    if not (text := state.proposal.to_config(since=state.baseline)):
        raise InputError("the proposal changes no line of config yet", "Move a slider, or type in the config box")
    return Download("proposal.conf", text.encode(), "The rollout plan says where on each machine these lines go.")


def _saved_study(state: State) -> Download:
    has_others = any(each != state.candidate for each in state.options)
    remark = "It has what is in the controls, and not the pinned options." if has_others else ""
    return Download("study.slotwise", state.study.as_bytes(), remark)
