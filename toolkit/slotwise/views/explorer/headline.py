"""The words and figures over the charts: the verdict, what it stands on, and the pin."""

from typing import NamedTuple

from slotwise.figures import in_unit, percent_range
from slotwise.metrics.measures import ABANDONED, KILLS, NEVER_STARTED, WAIT, WORK
from slotwise.metrics.ram_risk import Risk
from slotwise.studies.compare import Comparison
from slotwise.views import wording
from slotwise.views.document import Block, Code, Table, Text
from slotwise.views.explorer.outcome import Outcome
from slotwise.views.explorer.state import State
from slotwise.views.pages import compare as compare_page
from slotwise.views.pages.standing import standing

_IN_ERROR = "The config box has an error: {} What follows is for its last text that worked, and your moves since."
_BORROWED = (
    "Today's config is still the sample's. Under Inputs, enter your release, and load your config if you have one."
)
_TODAY = "This is today's policy. Drag a slider, or ask for a recommendation."
_PINNED_FIGURES = (WORK, WAIT, KILLS, ABANDONED)


class _Today(NamedTuple):
    verdict: str
    standing: str
    cautions: list[str]


def headline(state: State, outcome: Outcome) -> list[Block]:
    blocks: list[Block] = [Text(_IN_ERROR.format(state.change.error), "caution")] if state.change.error else []
    if state.inputs.borrows_config:
        blocks.append(Text(_BORROWED, "caution"))
    picture, comparison, footing = outcome.picture, outcome.comparison, outcome.footing
    if comparison:
        method = f"{compare_page.title(comparison)}. ± is the 99% band of the scheduling noise."
        return [*blocks, *standing(comparison), compare_page.tiles(comparison), Text(method, "aside")]
    if footing:
        blocks += standing(_Today(footing.stated(_TODAY), footing.standing, footing.cautions))
    else:
        blocks.append(Text(_lead(outcome), "lead"))
    return [*blocks, picture.tiles(), Text(f"{wording.title(picture.proposal)}.", "aside")]


def _lead(outcome: Outcome) -> str:
    picture = outcome.picture
    if outcome.failure:
        return f"From one replay. There is no verdict: {outcome.failure}"
    if picture.is_preview:
        return (
            f"A preview on the first {len(picture.today.jobs):,} of "
            f"{len(picture.history.scenario.jobs):,} jobs. The full result follows…"
        )
    return _TODAY if picture.is_today else "From one replay. The verdict and its noise bands follow…"


def pin(state: State, outcome: Outcome) -> list[Block]:
    """The three policies side by side, each on the same jobs and seeds."""
    if state.pinned is None:
        return []
    if outcome.comparison and outcome.pinned:
        both, names = (outcome.pinned, outcome.comparison), list(_PINNED_FIGURES)
        if any(each.figure(NEVER_STARTED)["difference"] for each in both):
            names.insert(0, NEVER_STARTED)
        described = map(outcome.comparison.figure, names)
        headers = [row["label"] if row["counts"] else f"{row['label']}, not counted" for row in described]
        headers.append("Time out of RAM")
        rows = [
            _means(outcome.comparison, names, "baseline", outcome.comparison.baseline_risk),
            *(_means(each, names, "proposal", each.risk) for each in both),
        ]
    else:
        today, figures = outcome.picture.today, wording.HEADLINE[1:]
        runs = today.run, today.picture(state.pinned).proposal, outcome.picture.proposal
        headers = [figure.label for figure in figures]
        rows = [[figure.shown(figure.of(run)) for figure in figures] for run in runs]
    named = [[name, *row] for name, row in zip(("Today", "Pinned", "Proposal"), rows, strict=True)]
    return [
        Text("Pinned for comparison. The verdict and all downloads still start from today's policy.", "aside"),
        Code(state.change.pin or "", is_config=True),
        Table(["", *headers], named, range(1, len(headers) + 1)),
    ]


def _means(comparison: Comparison, names: list[str], side: str, risk: Risk) -> list[str]:
    figures = [comparison.figure(name) for name in names]
    out_of_ram = percent_range(risk.low, risk.high) if risk.high else "none"
    return [*(in_unit(row[side], row["unit"]) for row in figures), out_of_ram if risk.is_known else "unknown"]
