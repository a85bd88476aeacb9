"""What is known so far about one state's proposal. One replay comes at once, and the rest is worked out behind it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from slotwise.metrics.standing import Footing
from slotwise.simulation.run import Run
from slotwise.studies.check.finding import ERROR, WARNING, Finding
from slotwise.studies.compare import Comparison
from slotwise.views.explorer.history import Candidate, Replays
from slotwise.views.explorer.state import State


@dataclass(frozen=True, eq=False)
class Picture:
    """One replay of each side."""

    today: Run
    proposal: Run
    job_count: int
    """Fewer than the history has, in a preview."""
    of_today: Callable[..., Any]

    @classmethod
    def of(cls, replays: Replays, state: State) -> "Picture":
        return cls(replays.today, replays.of(state.candidate), len(replays.jobs), replays.of_today)


@dataclass(frozen=True, eq=False)
class Outcome:
    picture: Picture | None
    """None while the engine is being compiled."""
    findings: Sequence[Finding] | None = None
    footing: Footing | None = None
    """Of today's policy. It is worked out while there is no change."""
    comparison: Comparison | None = None
    """With today, whatever is pinned. While there is no change, it has today's means."""
    options: Mapping[Candidate, Comparison] = field(default_factory=dict)
    """Of the pinned ones with today."""
    failure: str = ""
    """Why no more will follow."""


def first_outcome(state: State) -> Outcome:
    preview = state.history.preview
    return Outcome(Picture.of(preview, state) if preview else None, footing=state.history.known_footing)


def later_outcomes(state: State, outcome: Outcome, let_diagnosis_finish: Callable[[], None]) -> Iterator[Outcome]:
    """What takes too long for a drag: the findings, the whole of a large history, and the noise bands."""
    history = state.history
    if outcome.picture is None:
        yield (outcome := replace(outcome, picture=Picture.of(history.start_replays(), state)))
    yield (outcome := replace(outcome, findings=history.findings(state.candidate).of(ERROR, WARNING)))
    if history.is_previewed:
        yield (outcome := replace(outcome, picture=Picture.of(history.whole, state)))
    if state.is_today:
        yield (outcome := replace(outcome, footing=history.footing))
        let_diagnosis_finish()
    yield (outcome := replace(outcome, comparison=history.comparison(state.candidate)))
    if state.options:
        yield replace(outcome, options={each: history.comparison(each) for each in state.options})
