"""The Formulas view: one machine's arithmetic, today beside the proposal, and what holds for every request."""

from collections.abc import Callable, Iterator
from functools import partial
from html import escape
from itertools import chain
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
from slotwise.views.document import Block, Code, Text
from slotwise.views.explorer import formulas_sheet as sheet
from slotwise.views.explorer.background import Background
from slotwise.views.explorer.controls import styled, toggle
from slotwise.views.explorer.formulas_sheet import Cell, Claim, Job, Machine, Request
from slotwise.views.html import STYLE, blocks_as_html, escaped, with_code
from slotwise.views.pages.by_type import page_of

_STYLE = STYLE + (Path(__file__).parent / "formulas.css").read_text(encoding="utf-8")
_DELAY_S = 0.08
"""A drag gives a move more often than this, and its charts come first."""
_FIRST_REQUEST, _FIRST_MIB = Request(1, None), 2048
_TODAY, _PROPOSAL = _SIDES = ("Today", "Proposal")
_VERDICTS = {PROVED: "Proved", REFUTED: "Counterexample", UNKNOWN: "Unknown"}
_VERDICTS |= {sheet.WORST: "Worst case", sheet.CHANGED: "Differs"}
_KEY = (
    r"\(\lceil 2.1 \rceil = 3\) rounds up. &ensp; \(\lfloor 2.9 \rfloor = 2\) rounds down. &ensp; "
    r"\(7 \bmod 3 = 1\) is what a division leaves over. &ensp; \(\min(2, 5) = 2\) is the smaller."
)
_FOLLOWING = "Following the job..."
Change = Callable[[], None]


class _Drawn(NamedTuple):
    today: Scenario
    proposal: Scenario
    class_name: str
    vm_memory_mib: int

    def is_like(self, other: "_Drawn | None") -> bool:
        return (
            other is not None
            and self[2:] == other[2:]
            and all(
                ours.policy == theirs.policy and ours.machines is theirs.machines and ours.jobs is theirs.jobs
                for ours, theirs in zip(self[:2], other[:2], strict=True)
            )
        )


class _Followed(NamedTuple):
    job: Job
    sides: tuple[str, ...]


def _follow_button(on_click: Callable[[], None]) -> Any:
    button = widgets.Button(description="Follow it", tooltip="Show this job's way to its slot")
    button.on_click(lambda _: on_click())
    return button


class _ClaimLine(widgets.HBox):
    """A verdict, and the button that follows its job."""

    def __init__(self, follow: Callable[[Job], None]) -> None:
        self._text, self._job = widgets.HTML(), Job({})
        self.button = _follow_button(lambda: follow(self._job))
        super().__init__([self._text, self.button])
        styled(self, "claim")
        self.show(None)

    def show(self, claim: Claim | None) -> None:
        self.layout.display = None if claim else "none"
        if claim:
            label = f'<b class="slotwise-{claim.verdict}">{_VERDICTS[claim.verdict]}</b>'
            self._text.value, self._job = f"{label} {with_code(claim.sentence)}", claim.job or Job({})
            self.button.layout.display = None if claim.job else "none"


class _Claims(widgets.VBox):
    def __init__(self, count: int, follow: Callable[[Job], None]) -> None:
        super().__init__([_ClaimLine(follow) for _ in range(count)])
        styled(self, "claims")

    def show(self, claims: list[Claim]) -> None:
        for place, line in enumerate(self.children):
            line.show(claims[place] if place < len(claims) else None)


class FormulasView(widgets.VBox):
    """`draw` only notes what is wanted. All of the work is done on `background`, which must be this view's alone."""

    def __init__(self, background: Background) -> None:
        self._background, self._is_offering = background, False
        self._drawn: _Drawn | None = None
        self._settled: _Drawn | None = None
        self._request_is_for: object = self
        """The history for which the request was chosen. For another, its commonest is offered."""
        self._followed: _Followed | None = None

        self.cpus = widgets.BoundedIntText(1, min=1, max=2**16, description="Cores")
        self.memory = styled(widgets.BoundedIntText(_FIRST_MIB, min=1, max=2**31 - 1, description="MiB"), "hidden")
        self.takes_default = widgets.Checkbox(True, description="the default", indent=False)
        for box in (self.cpus, self.memory, self.takes_default):
            box.observe(self._on_request, "value")
        self.follow = _follow_button(lambda: self._follow(_Followed(Job.asking(self.request), _SIDES)))
        self._origin = styled(widgets.HTML(), "aside")
        request = [widgets.HTML("<b>A job asks for</b>"), self.cpus, self.memory, self.takes_default, self.follow]

        def follower(*sides: str) -> Callable[[Job], None]:
            return lambda job: self._follow(_Followed(job, sides))

        self._heads = [widgets.HTML() for _ in _SIDES]
        self.cells = {row: [styled(widgets.HTMLMath(), "cell") for _ in _SIDES] for row in sheet.ROWS}
        self.claims = [_Claims(3, follower(side)) for side in _SIDES]
        self.between = styled(_Claims(2, follower(*_SIDES)), "between")
        self.figures = styled(widgets.GridBox([*self._heads, *chain(*self.cells.values())]), "sheet")
        self.proofs = styled(widgets.GridBox([*self.claims, self.between]), "sheet")
        self._sheet = widgets.VBox(
            [
                styled(widgets.HBox([*request, self._origin]), "request"),
                styled(widgets.HTMLMath(_KEY), "aside", "key"),
                self.figures,
                styled(widgets.HTML("<b>For every request on this machine</b>, VMs apart"), "every"),
                self.proofs,
            ]
        )

        self.back = styled(widgets.Button(description="Back to the formulas"), "back")
        self.back.on_click(lambda _: self._follow(None))
        self.way = styled(widgets.HTML(), "way")
        self._way_page = widgets.VBox([self.back, self.way], layout={"display": "none"})
        style = widgets.HTML(f"<style>{_STYLE}</style>", layout={"display": "none"})
        super().__init__([style, self._sheet, self._way_page])
        styled(self, "formulas")

    def draw(self, today: Scenario, proposal: Scenario, class_name: str, vm_memory_mib: int) -> None:
        self._drawn = _Drawn(today, proposal, class_name, vm_memory_mib)
        if not self._drawn.is_like(self._settled):
            self._start(_DELAY_S)

    @property
    def request(self) -> Request:
        return Request(self.cpus.value, None if self.takes_default.value else self.memory.value)

    def _on_request(self, _: Any) -> None:
        with self._background.lock:
            toggle(self.memory, "hidden", self.takes_default.value)
            if self._drawn and not self._is_offering:
                self._request_is_for, self._origin.value = self._drawn.today.jobs, ""
                self._start(0)

    def _follow(self, followed: _Followed | None) -> None:
        with self._background.lock:
            self._followed, self.way.value = followed, _FOLLOWING
            self._sheet.layout.display, self._way_page.layout.display = ("none", None) if followed else (None, "none")
            self._start(0)

    def _start(self, delay_s: float) -> None:
        if self._drawn:
            self._settled = None
            for part in (self.figures, self.proofs, self.way):
                toggle(part, "provisional", True)
            self._background.start(partial(self._work, self._drawn, self._followed), delay_s)

    def _work(self, drawn: _Drawn, followed: _Followed | None) -> Iterator[Change]:
        machines = {side: _machine(each, drawn) for side, each in zip(_SIDES, drawn[:2], strict=True)}
        if followed:
            shown = {side: machines[side] for side in followed.sides}
            yield partial(self._show_way, _way_of(followed.job, shown, drawn.class_name), drawn)
            return
        if drawn.today.jobs is not self._request_is_for:
            yield partial(self._offer, _commonest(drawn.today), drawn.today.jobs)
        columns = {side: self._column(machine, drawn) for side, machine in machines.items()}
        yield partial(self._show_cells, columns[_TODAY], columns[_PROPOSAL], drawn.class_name)
        today, proposal = (machines[side] if sheet.SLOT in columns[side] else None for side in _SIDES)
        old, new = (sheet.claims_of(machine) if machine else [] for machine in (today, proposal))
        between = sheet.claims_between(today, proposal) if today and proposal and today != proposal else []
        yield partial(self._show_claims, old, new, between, drawn)

    def _column(self, machine: Machine | None, drawn: _Drawn) -> dict[str, Cell]:
        if machine is None:
            return {sheet.MEMORY: Cell("none", "The pool has no such machine.")}
        try:
            return sheet.cells_of(machine, self.request, drawn.vm_memory_mib)
        except InputError as error:
            return {sheet.MEMORY: Cell("none", str(error))}

    def _offer(self, request: Request | None, jobs: object) -> None:
        self._request_is_for, self._is_offering = jobs, True
        self.cpus.value, memory_mib = request or _FIRST_REQUEST
        self.memory.value, self.takes_default.value = memory_mib or _FIRST_MIB, memory_mib is None
        self._is_offering = False
        self._origin.value = "The site's commonest." if request else ""

    def _show_cells(self, today: dict[str, Cell], proposal: dict[str, Cell], class_name: str) -> None:
        for head, side in zip(self._heads, _SIDES, strict=True):
            head.value = f"<b>{side}</b>, on {escaped(class_name)}"
        for row, (left, right) in self.cells.items():
            old, new = today.get(row), proposal.get(row)
            left.value = _as_html(row, old)
            right.value = _as_html(row, Cell(new.figure, "As today.") if new and new == old else new)
            toggle(right, "differs", bool(new and new != old))
            toggle(right, "new-figure", bool(new and old and new.figure != old.figure))
        toggle(self.figures, "provisional", False)

    def _show_claims(self, today: list[Claim], proposal: list[Claim], between: list[Claim], drawn: _Drawn) -> None:
        for box, claims in zip((*self.claims, self.between), (today, proposal, between), strict=True):
            box.show(claims)
        toggle(self.claims[1], "differs", bool(proposal and proposal != today))
        toggle(self.proofs, "provisional", False)
        self._settled = drawn

    def _show_way(self, html: str, drawn: _Drawn) -> None:
        if self.way.value == _FOLLOWING:
            self.back.focus()  # The button that was clicked may have been a screen further down.
        self.way.value, self._settled = html, drawn
        toggle(self.way, "provisional", False)


def _machine(side: Scenario, drawn: _Drawn) -> Machine | None:
    if drawn.class_name not in side.machines["name"].astype(str).tolist():
        return None
    row = class_row(side.machines, drawn.class_name)
    return Machine(side.policy, drawn.today.policy, tuple(row.items())) if row.pop("count", 1) else None


def _commonest(today: Scenario) -> Request | None:
    if today.jobs is None or (table := JobShapes.of(today.jobs, today.policy).table.query("not is_vm")).empty:
        return None
    cpus, request_mib = table.loc[table["jobs"].idxmax(), ["cpus", "request_mib"]]
    return Request(int(cpus), max(int(request_mib), 1) if request_mib >= 0 else None)


def _as_html(row: str, cell: Cell | None) -> str:
    if cell is None:
        return "&nbsp;"
    maths = "".join(_equation(each) for each in cell.maths if each)
    return f'<b>{row}: <span class="slotwise-figure">{escaped(cell.figure)}</span></b> {with_code(cell.words)}{maths}'


def _equation(worked: Worked) -> str:
    """Its two halves stand side by side where there is room."""
    spans = "".join(rf"<span>\(\displaystyle {escape(half)}\)</span>" for half in worked)
    return f'<div class="slotwise-equation">{spans}</div>'


def _way_of(job: Job, machines: dict[str, Machine | None], class_name: str) -> str:
    """`explain`'s page for each side: the proposal's first, and only today's if they are the same."""
    sides = {machine: side for side, machine in reversed(machines.items()) if machine}
    blocks: list[Block] = []
    for machine, side in sides.items():
        text = job.submit_text(machine.policy.config.release)
        blocks += [Text(f"{side}, on one {class_name}", "title"), Code(text)]
        try:
            way = explain(machine.policy, machine.table, text, user=job.user, baseline=machine.baseline)
            page = page_of(way)
            blocks += [Text(page.title, "lead"), *page.blocks]
        except InputError as error:
            blocks.append(Text(str(error), "lead"))
    return f'<div class="tex2jax_ignore mathjax_ignore">{blocks_as_html(blocks)}</div>'
