"""The words and figures over the views: what is wrong today, or the verdict on the change, and what it stands on."""

from typing import NamedTuple

from slotwise.figures import amount, in_unit, rough_percent
from slotwise.metrics.measures import ABANDONED, FIGURES, KILLS, WAIT, WORK, figures_of
from slotwise.simulation.run import Run
from slotwise.studies.compare import Comparison
from slotwise.studies.diagnose.gains import IDLE_WHILE_WAITING
from slotwise.views import wording
from slotwise.views.document import Block, Text, Tiles
from slotwise.views.explorer.outcome import Outcome, Picture
from slotwise.views.explorer.state import State
from slotwise.views.pages import compare as compare_page
from slotwise.views.pages.standing import standing

_OUT_OF_RAM = "Time out of RAM"
_IN_ERROR = "The config box has an error: {} What follows is for its last text that worked, and your moves since."
_BORROWED = (
    "Today's config is still the sample's. Under Inputs, enter your release, and load your config if you have one."
)
_COMPILING = (
    "Getting the replay ready. After an install that takes half a minute. The formulas and the fit map work already."
)
_TO_COME = "…"
_UNDER = {WORK: "core-hours, full queue", ABANDONED: "core-hours"}


class _Today(NamedTuple):
    verdict: str
    standing: str
    cautions: list[str]


def headline(state: State, outcome: Outcome) -> list[Block]:
    blocks: list[Block] = [Text(_IN_ERROR.format(state.change.error), "caution")] if state.change.error else []
    if state.inputs.borrows_config:
        blocks.append(Text(_BORROWED, "caution"))
    picture, comparison, footing = outcome.picture, outcome.comparison, outcome.footing
    if picture is None:
        return [*blocks, Text(outcome.failure or _COMPILING, "lead"), _provisional_tiles(None, state.is_today)]
    if comparison and not state.is_today:
        return [*blocks, *standing(comparison), compare_page.tiles(comparison), _method(comparison, has_bands=True)]
    lead = _idle_today(comparison.baseline) if comparison else _first_words(state, picture, outcome.failure)
    if footing:
        blocks += standing(_Today(footing.stated(lead), footing.standing, footing.cautions))
    else:
        blocks.append(Text(lead, "lead"))
    if comparison:
        return [*blocks, _todays_tiles(comparison), _method(comparison, has_bands=False)]
    jobs = f"{picture.job_count:,} jobs"
    if picture.job_count < len(state.history.jobs):
        jobs = f"the first {picture.job_count:,} of {len(state.history.jobs):,} jobs"
    method = Text(f"Provisional: from one replay of {jobs} on {wording.pool_of(picture.today)}.", "aside")
    return [*blocks, _provisional_tiles(picture, state.is_today), method]


def _method(comparison: Comparison, has_bands: bool) -> Text:
    bands = " ± is the 99% band of their noise." if has_bands else ""
    return Text(
        f"{compare_page.title(comparison)}. Means of {comparison.inputs.options['seeds']} replays.{bands}", "aside"
    )


def _idle_core_hours(run: Run) -> float:
    return run.amount("cpus", *IDLE_WHILE_WAITING)


def _idle_today(run: Run) -> str:
    core_hours = _idle_core_hours(run)
    share = rough_percent(core_hours / run.summary["capacity_core_hours"])
    return f"Today, {share} of the pool's core time stood idle while jobs waited: {amount(core_hours)} core-hours."


def _first_words(state: State, picture: Picture, failure: str) -> str:
    idle = _idle_today(picture.today)
    if not state.is_today:
        before, after = (amount(_idle_core_hours(run)) for run in (picture.today, picture.proposal))
        idle = f"With this change, about {after} core-hours stand idle while jobs wait. Today it is {before}."
    if failure:
        return f"{idle} There is no verdict: {failure}"
    return idle if state.is_today else f"{idle} The verdict follows…"


def _shown(name: str, value: float) -> str:
    return in_unit(value, FIGURES[name].unit).removesuffix(" core-hours")


def _provisional_tiles(picture: Picture | None, is_today: bool) -> Tiles:
    """Those that need a full queue, or many replays, are still to come."""
    before, after = (figures_of(picture.today), figures_of(picture.proposal)) if picture else ({}, {})
    items = []
    for name in (WORK, WAIT, KILLS, ABANDONED):
        today = _UNDER.get(name, "today")
        if name in before and not is_today:
            today = f"today ≈ {in_unit(before[name], FIGURES[name].unit)}"
        items.append(
            (FIGURES[name].label, *((f"≈ {_shown(name, after[name])}", today) if name in after else (_TO_COME, "")))
        )
    return Tiles([*items, (_OUT_OF_RAM, _TO_COME, "")])


def _todays_tiles(comparison: Comparison) -> Tiles:
    items = []
    for name in (WORK, WAIT, KILLS, ABANDONED):
        row = comparison.figure(name)
        label = row["label"] if row["counts"] else f"{row['label']}, not counted"
        items.append((label, _shown(name, row["baseline"]), _UNDER.get(name, "today")))
    risk = comparison.baseline_risk
    under = "today, with a full queue" if risk.needs_full_queue else "today" if risk.is_known else "no usage figures"
    return Tiles([*items, (_OUT_OF_RAM, compare_page.out_of_ram(risk), under)])
