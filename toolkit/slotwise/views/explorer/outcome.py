"""What is known so far about one state's proposal. One replay comes at once, and the rest is worked out behind it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from slotwise.metrics.standing import Footing
from slotwise.studies.check.finding import ERROR, WARNING, Finding
from slotwise.studies.compare import Comparison
from slotwise.views.explorer.state import State
from slotwise.views.explorer.view_model import Picture


@dataclass(frozen=True, eq=False)
class Outcome:
    picture: Picture
    findings: Sequence[Finding] | None = None
    comparison: Comparison | None = None
    """With today's policy, whatever is pinned."""
    pinned: Comparison | None = None
    """Of the pin with today's policy."""
    footing: Footing | None = None
    """Of today's policy, while there is no change."""
    failure: str = ""
    """Why no more will follow."""


def first_outcome(state: State) -> Outcome:
    return Outcome(state.history.preview.picture(state.proposal))


def later_outcomes(state: State, outcome: Outcome) -> Iterator[Outcome]:
    """What takes too long for a drag: the findings, the whole of a large history, and the noise bands."""
    history, pinned = state.history, state.pinned
    yield (outcome := replace(outcome, findings=history.findings(state.proposal).of(ERROR, WARNING)))
    if outcome.picture.is_preview:
        if pinned:
            history.whole.picture(pinned)  # So that drawing finds it done.
        yield (outcome := replace(outcome, picture=history.whole.picture(state.proposal)))
    if outcome.picture.is_today:
        yield replace(outcome, footing=history.footing)
    else:
        of_pin = history.comparison(pinned) if pinned else None
        yield replace(outcome, comparison=history.comparison(state.proposal), pinned=of_pin)
