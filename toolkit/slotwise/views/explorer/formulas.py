"""The Formulas view: one machine's arithmetic, today beside the proposal, and what holds for every request."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import ipywidgets as widgets

from slotwise.errors import InputError
from slotwise.model.full_machine import class_row
from slotwise.model.job_shapes import JobShapes
from slotwise.results import Scenario
from slotwise.studies.explain.explain import explain
from slotwise.symbolic.proofs import PROVED, REFUTED, UNKNOWN
from slotwise.symbolic.worked import Worked
from slotwise.views.document import Text
from slotwise.views.explorer import formulas_sheet as sheet
from slotwise.views.explorer.background import Background
from slotwise.views.explorer.controls import styled, toggle
from slotwise.views.explorer.formulas_sheet import Cell, Claim, Job, Machine, Request
from slotwise.views.html import STYLE, blocks_as_html, escaped, with_code
from slotwise.views.pages.by_type import page_of

_STYLE = STYLE + (Path(__file__).parent / "formulas.css").read_text(encoding="utf-8")
_DELAY_S = 0.08
"""A drag gives a move more often than this, and its charts come first."""
_KEPT = 8
_FIRST_REQUEST, _FIRST_MIB = Request(1, None), 2048
_SIDES = ("Today", "Proposal")
_MEANINGS = {
    sheet.MEMORY: "that the slots have",
    sheet.SLOT: "that the job gets",
    sheet.JOBS: "if all are like it",
    sheet.STRANDED: "idle beside them",
    sheet.VMS: "VM_MEMORY",
}
_VERDICTS = {PROVED: "Proved", REFUTED: "Not so", UNKNOWN: "Unknown", sheet.WORST: "At worst"}
_KEY = "⌈ ⌉ rounds up, ⌊ ⌋ rounds down, <i>mod</i> is what a division leaves over, and <i>min</i> takes the smallest."
Change = Callable[[], None]


class _Drawn(NamedTuple):
    today: Scenario
    proposal: Scenario
    class_name: str
    vm_memory_mib: int


class _ClaimLine(widgets.HBox):
    """A verdict, and the button that follows its job."""

    def __init__(self, follow: Callable[[Job], None]) -> None:
        self._text, self._job = widgets.HTML(), Job(())
        self.button = widgets.Button(description="Follow it", tooltip="Show this job's way to its slot")
        self.button.on_click(lambda _: follow(self._job))
        super().__init__([self._text, self.button])
        styled(self, "claim")
        self.show(None)

    def show(self, claim: Claim | None) -> None:
        self.layout.display = None if claim else "none"
        if claim:
            label = f'<b class="slotwise-{claim.verdict}">{_VERDICTS[claim.verdict]}</b>'
            self._text.value, self._job = f"{label} {with_code(claim.sentence)}", claim.job or Job(())
            self.button.layout.display = None if claim.job else "none"


class _Claims(widgets.VBox):
    def __init__(self, count: int, follow: Callable[[Job], None]) -> None:
        super().__init__([_ClaimLine(follow) for _ in range(count)])
        styled(self, "claims")

    def show(self, claims: list[Claim]) -> None:
        for place, line in enumerate(self.children):
            line.show(claims[place] if place < len(claims) else None)
        toggle(self, "provisional", False)


class FormulasView(widgets.VBox):
    """`draw` only notes what is wanted. All of the work is done on `background`, which must be this view's alone."""

    def __init__(self, background: Background) -> None:
        self._background, self._is_setting = background, False
        self._drawn: _Drawn | None = None
        self._request_is_for: object = self
        """The history whose commonest request has been offered."""
        self._followed: tuple[Job, tuple[int, ...]] | None = None
        self._cells_of = lru_cache(_KEPT)(sheet.cells_of)
        self._claims_of, self._claims_between = (
            lru_cache(_KEPT)(each) for each in (sheet.claims_of, sheet.claims_between)
        )

        self.cpus = widgets.BoundedIntText(1, min=1, max=2**16, description="A job of", tooltip="Cores requested")
        self.memory = widgets.BoundedIntText(_FIRST_MIB, min=1, max=2**31 - 1, tooltip="Memory requested, MiB")
        self.takes_default = widgets.Checkbox(True, description="takes the default", indent=False)
        self.memory.disabled = True
        for box in (self.cpus, self.memory, self.takes_default):
            box.observe(self._on_request, "value")
        follow = widgets.Button(description="Follow it", tooltip="Show this job's way to its slot")
        follow.on_click(lambda _: self._follow(self._own_job(), (0, 1)))
        self._origin = styled(widgets.HTML(), "aside")
        request = [
            self.cpus,
            widgets.Label("cores and"),
            self.memory,
            widgets.Label("MiB, or that"),
            self.takes_default,
        ]

        self._heads = [styled(widgets.HTML(), "side") for _ in _SIDES]
        self.cells = {row: [styled(widgets.HTMLMath(), "cell") for _ in _SIDES] for row in sheet.ROWS}
        self.claims = [_Claims(3, partial(self._follow, sides=(side,))) for side in range(len(_SIDES))]
        self.between = styled(_Claims(2, partial(self._follow, sides=(0, 1))), "between")
        parts = [widgets.HTML(), *self._heads]
        for row, cells in self.cells.items():
            parts += [_label(row, _MEANINGS[row]), *cells]
        parts += [_label("Every request", "of any size"), *self.claims, self.between]
        self._sheet = widgets.VBox(
            [
                styled(widgets.HBox([*request, follow, self._origin]), "request"),
                styled(widgets.HTML(_KEY), "aside"),
                styled(widgets.GridBox(parts), "sheet"),
            ]
        )

        back = widgets.Button(description="Back to the formulas")
        back.on_click(lambda _: self._follow(None, ()))
        self.way = styled(widgets.HTML(), "way")
        self._way_page = widgets.VBox([styled(back, "back"), self.way], layout={"display": "none"})
        super().__init__(
            [widgets.HTML(f"<style>{_STYLE}</style>", layout={"display": "none"}), self._sheet, self._way_page]
        )
        styled(self, "formulas")

    def draw(self, today: Scenario, proposal: Scenario, class_name: str, vm_memory_mib: int) -> None:
        self._drawn = _Drawn(today, proposal, class_name, vm_memory_mib)
        self._start(_DELAY_S)

    @property
    def request(self) -> Request:
        return Request(self.cpus.value, None if self.takes_default.value else self.memory.value)

    def _own_job(self) -> Job:
        return Job.of(
            {"RequestCpus": self.request.cpus}
            | ({} if self.takes_default.value else {"RequestMemory": self.memory.value})
        )

    def _on_request(self, _: Any) -> None:
        self.memory.disabled = self.takes_default.value
        if self._drawn and not self._is_setting:
            self._request_is_for, self._origin.value = self._drawn.today.jobs, ""
            self._start(0)

    def _follow(self, job: Job | None, sides: tuple[int, ...]) -> None:
        self._followed = None if job is None else (job, sides)
        self._start(0)
        self.way.value = ""
        self._sheet.layout.display, self._way_page.layout.display = (None, "none") if job is None else ("none", None)

    def _start(self, delay_s: float) -> None:
        if self._drawn:
            with self._background._lock:
                for part in (
                    *self._heads,
                    *(cell for pair in self.cells.values() for cell in pair),
                    *self.claims,
                    self.between,
                    self.way,
                ):
                    toggle(part, "provisional", True)
                self._background.start(partial(self._work, self._drawn, self._followed), delay_s)

    def _work(self, drawn: _Drawn, followed: tuple[Job, tuple[int, ...]] | None) -> Iterator[Change]:
        machines = [_machine(side, drawn) for side in (drawn.today, drawn.proposal)]
        if followed:
            yield partial(self._show_way, _way_of(followed[0], {side: machines[side] for side in followed[1]}, drawn))
            return
        if drawn.today.jobs is not self._request_is_for:
            yield partial(self._offer, _commonest(drawn.today), drawn.today.jobs)
        columns = [self._column(machine, drawn) for machine in machines]
        yield partial(self._show_cells, columns, drawn)
        today, proposal = (
            machine if len(column) > 1 else None for machine, column in zip(machines, columns, strict=True)
        )
        for claims, machine in zip(self.claims, (today, proposal), strict=True):
            yield partial(claims.show, self._claims_of(machine) if machine else [])
        is_changed = today and proposal and today != proposal
        yield partial(self.between.show, self._claims_between(today, proposal) if is_changed else [])

    def _column(self, machine: Machine | None, drawn: _Drawn) -> dict[str, Cell]:
        if machine is None:
            return {sheet.MEMORY: Cell("none", f"The pool has no {drawn.class_name}.")}
        try:
            return self._cells_of(machine, self.request, drawn.vm_memory_mib)
        except InputError as error:
            return {sheet.MEMORY: Cell("none", str(error))}

    def _offer(self, request: Request | None, jobs: object) -> None:
        self._request_is_for, self._is_setting = jobs, True
        self.cpus.value, memory_mib = request or _FIRST_REQUEST
        self.memory.value, self.takes_default.value = memory_mib or _FIRST_MIB, memory_mib is None
        self._origin.value, self._is_setting = "The site's commonest." if request else "", False

    def _show_cells(self, columns: list[dict[str, Cell]], drawn: _Drawn) -> None:
        for head, side in zip(self._heads, _SIDES, strict=True):
            head.value = f"<b>{side}</b> on {escaped(drawn.class_name)}"
            toggle(head, "provisional", False)
        for row, (left, right) in self.cells.items():
            old, new = (column.get(row) for column in columns)
            left.value = _as_html(old)
            right.value = _as_html(Cell(new.figure, "As today.") if new and new == old else new)
            toggle(right, "differs", bool(new and new != old))
            toggle(right, "new-figure", bool(new and old and new.figure != old.figure))
            for cell in (left, right):
                toggle(cell, "provisional", False)

    def _show_way(self, html: str) -> None:
        self.way.value = html
        toggle(self.way, "provisional", False)


def _label(name: str, meaning: str) -> Any:
    return styled(widgets.HTML(f"<b>{name}</b><small>{meaning}</small>"), "row")


def _machine(side: Scenario, drawn: _Drawn) -> Machine | None:
    if drawn.class_name not in side.machines["name"].astype(str).tolist():
        return None
    row = class_row(side.machines, drawn.class_name)
    return Machine(side.policy, drawn.today.policy, tuple(row.items())) if row.pop("count", 1) else None


def _commonest(today: Scenario) -> Request | None:
    if today.jobs is None or (table := JobShapes.of(today.jobs, today.policy).table).empty:
        return None
    cpus, request_mib = table.loc[table["jobs"].idxmax(), ["cpus", "request_mib"]]
    return Request(int(cpus), max(int(request_mib), 1) if request_mib >= 0 else None)


def _as_html(cell: Cell | None) -> str:
    if cell is None:
        return "&nbsp;"
    maths = "".join(_equation(each) for each in cell.maths if each)
    return f'<b class="slotwise-figure">{escaped(cell.figure)}</b> {with_code(cell.words)}{maths}'


def _equation(worked: Worked) -> str:
    """Its two halves stand side by side where there is room."""
    spans = "".join(rf"<span>\(\displaystyle {escape(half)}\)</span>" for half in worked)
    return f'<div class="slotwise-equation">{spans}</div>'


def _way_of(job: Job, machines: dict[int, Machine | None], drawn: _Drawn) -> str:
    """`explain`'s page for each side, the proposal first, and once if they are the same."""
    sides = {machine: side for side, machine in reversed(machines.items()) if machine}
    pages = [f"<pre>{escaped(job.submit_text)}</pre>"]
    for machine, side in sides.items():
        try:
            page = page_of(
                explain(machine.policy, machine.table, job.submit_text, user=job.user, baseline=machine.baseline)
            )
            blocks = [Text(page.title, "lead"), *page.blocks]
        except InputError as error:
            blocks = [Text(str(error), "lead")]
        pages.append(blocks_as_html([Text(f"{_SIDES[side]}, on one {drawn.class_name}", "title"), *blocks]))
    return f'<div class="slotwise-page tex2jax_ignore mathjax_ignore">{"<hr>".join(pages)}</div>'
