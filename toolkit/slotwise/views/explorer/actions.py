"""The buttons that run a whole study, and the pane in which its result appears."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import ipywidgets as widgets

from slotwise.policy.policy import Policy
from slotwise.studies.backtest import backtest
from slotwise.studies.compare import Comparison
from slotwise.studies.recommend import recommend
from slotwise.studies.result import Result, Scenario
from slotwise.studies.rollout import FILE_NAME, rollout
from slotwise.studies.saved import Study
from slotwise.views.document import Text, page_of
from slotwise.views.explorer.background import Background
from slotwise.views.explorer.controls import styled
from slotwise.views.explorer.loader import Guard
from slotwise.views.explorer.transfer import Transfer
from slotwise.views.html import blocks_as_html, escaped
from slotwise.views.report import report_bytes

Changes = Iterator[Callable[[], None]]


class Host(Protocol):
    @property
    def loaded(self) -> Scenario:
        """What runs today, whatever has been pinned since."""

    @property
    def study(self) -> Study: ...

    @property
    def comparison_if_ready(self) -> Comparison | None: ...

    def propose(self, policy: Policy) -> None: ...

    def show_details(self) -> None: ...


class Actions:
    def __init__(self, host: Host, background: Background, guard: Guard) -> None:
        self._host, self._background = host, background
        self.status, self.details, self.transfer = styled(widgets.HTML(), "status"), widgets.HTML(), Transfer()
        self.keep_names = widgets.Checkbox(
            description="Keep names in reports", indent=False, layout=widgets.Layout(width="auto")
        )
        self.take = widgets.Button(
            description="Take the recommendation",
            button_style="primary",
            layout=widgets.Layout(width="auto", display="none"),
        )
        self.take.on_click(guard(self._take))
        self._pick: Policy | None = None
        work: dict[str, tuple[str, Callable[[Scenario, Study], Changes]]] = {
            "Backtest": ("Does the replay reproduce the history?", self._backtest),
            "Recommend": ("Search for the best policy within safe limits", self._recommend),
            "Rollout plan": ("The steps, their cost, and the way back", self._rollout),
            "Config": ("Download the lines to deploy", self._config),
            "Report": ("Download the report as a web page", partial(self._report, "report.html")),
            "PDF": ("Download the report as a PDF", partial(self._report, "report.pdf")),
            "Tables": ("Download the comparison as a workbook", partial(self._report, "report.xlsx")),
            "Save study": ("Download both policies and the inputs as one file", self._save),
        }
        self.buttons = {
            label: widgets.Button(description=label, tooltip=tip, layout=widgets.Layout(width="auto"))
            for label, (tip, _) in work.items()
        }
        for label, (_, action) in work.items():
            self.buttons[label].on_click(guard(partial(self._start, label, action)))

    def clear(self) -> None:
        self._background.stop()
        self.status.value, self.take.layout.display = "", "none"
        self.details.value = blocks_as_html(
            [Text("The result of Backtest, Recommend or Rollout plan appears here.", "aside")]
        )

    def _start(self, label: str, action: Callable[[Scenario, Study], Changes], _: Any) -> None:
        self.status.value = f"{label}: working…"
        self._background.start(partial(action, self._host.loaded, self._host.study))

    def _shown(self, result: Result, pick: Policy | None = None) -> Changes:
        page = page_of(result)
        html = blocks_as_html([Text(page.title, "title"), *page.blocks])

        def show() -> None:
            self.details.value, self.status.value, self._pick = html, "", pick
            self.take.layout.display = None if pick else "none"
            self._host.show_details()

        yield show

    def _offered(self, name: str, content: bytes) -> Changes:
        def offer() -> None:
            self.transfer.offer(name, content)
            self.status.value = f"Sent {escaped(name)} to your downloads."

        yield offer

    def _backtest(self, loaded: Scenario, study: Study) -> Changes:
        yield from self._shown(backtest(loaded.policy, loaded.machines, loaded.jobs, seed=study.seed))

    def _recommend(self, _: Scenario, study: Study) -> Changes:
        today = study.baseline
        result = recommend(today.policy, today.machines, today.jobs, seed=study.seed)
        yield from self._shown(result, result.policy if result.config else None)

    def _take(self, _: Any) -> None:
        if self._pick:
            self._host.propose(self._pick)

    def _rollout(self, loaded: Scenario, study: Study) -> Changes:
        yield from self._shown(
            rollout(loaded.policy, study.proposal.policy, loaded.machines, loaded.jobs, seed=study.seed)
        )

    def _config(self, loaded: Scenario, study: Study) -> Changes:
        yield from self._offered(FILE_NAME, study.proposal.policy.to_config(since=loaded.policy).encode())

    def _report(self, name: str, _: Scenario, study: Study) -> Changes:
        ready = self._host.comparison_if_ready
        is_current = ready is not None and (ready.baseline.policy, ready.proposal.policy) == (
            study.baseline.policy,
            study.proposal.policy,
        )
        result = ready if ready is not None and is_current else study.compare()
        yield from self._offered(name, report_bytes(result, Path(name), self.keep_names.value))

    def _save(self, _: Scenario, study: Study) -> Changes:
        yield from self._offered("study.slotwise", study.as_bytes())
