"""Looking for the best policy among combinations of options, within limits."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from slotwise.errors import InputError
from slotwise.metrics.affected_jobs import alone
from slotwise.metrics.measures import ABANDONED, KILLS, WAIT, WORK
from slotwise.metrics.noise import side_by_side
from slotwise.metrics.testbed import RISK_HIGH, Testbed
from slotwise.metrics.unsettled import Unsettled, unsettled
from slotwise.metrics.verdict import SMALL_RISK
from slotwise.model.spans import dot
from slotwise.policy.policy import Policy
from slotwise.progress import Report

MAX_EXHAUSTIVE = 48
LEAST_GAIN = 0.01
_PASSES = 2
_WEIGHT_OF_WAITS = 0.05

Edits = tuple[tuple[str, str], ...]
"""Knobs and their texts, sorted."""


@dataclass(frozen=True)
class Limits:
    """What a recommendation may cost. Kills and abandoned work are shares above today's, beyond the noise."""

    max_risk: float = SMALL_RISK
    """The share of its time for which a machine of any class may be out of RAM, if all peaks coincide."""
    more_kills: float = 0
    more_abandoned: float = 0

    def __post_init__(self) -> None:
        if not all(isinstance(each, int | float) and each >= 0 for each in vars(self).values()):
            raise InputError("a limit is not a share", "Give numbers from 0, such as max_risk=0.01")


class Candidate(NamedTuple):
    edits: Edits
    figures: pd.Series
    """Means over the seeds."""
    risk_by_class: pd.Series
    breach: str
    """The limit that it passes, if any."""
    score: float
    unsettled: tuple[Unsettled, ...] = ()


class Search:
    def __init__(self, testbed: Testbed, limits: Limits, contradicted_figures: frozenset[str], report: Report) -> None:
        self._testbed, self.limits, self._contradicted, self._report = testbed, limits, contradicted_figures, report
        today = testbed.baseline
        self._unmeasured = today.intake.jobs["peak_memory_mib"].isna()
        self._slots_mib = alone(today)["slot_memory_mib"] if self._unmeasured.any() else None
        self._all_work = max(dot(today.intake.jobs["cpus"], today.intake.jobs["runtime_s"]) / 3600, 1e-9)
        self._today, risks, _ = testbed.tried(today, with_low_end=False)
        self.tried: dict[Edits, Candidate] = {(): Candidate((), self._today.mean(), risks, "", 0.0)}

    def policy(self, edits: Edits) -> Policy:
        return self._testbed.today.overridden(dict(edits))

    def best(self, among: Iterable[Mapping[str, str]]) -> Candidate:
        """The best that is within the limits, today's included. A line that adds next to nothing does not count."""
        wanted = list(dict.fromkeys([(), *(tuple(sorted(edits.items())) for edits in among)]))
        new = [edits for edits in wanted if edits not in self.tried]
        self.tried |= dict(zip(new, side_by_side(self._tried, new), strict=True))
        self._report(len(self.tried) / (len(self.tried) + 20))
        return self.ranked(wanted)[0]

    def ranked(self, among: Iterable[Edits] | None = None) -> list[Candidate]:
        allowed = (self.tried[edits] for edits in (self.tried if among is None else among))
        return sorted(
            (each for each in allowed if not each.breach), key=lambda each: LEAST_GAIN * len(each.edits) - each.score
        )

    def through(self, options: Mapping[str, Sequence[str]]) -> Candidate:
        """Every combination if they are few, and otherwise one knob at a time."""
        if math.prod(len(values) + 1 for values in options.values()) <= MAX_EXHAUSTIVE:
            choices = itertools.product(*([None, *values] for values in options.values()))
            return self.best(
                {knob: text for knob, text in zip(options, texts, strict=True) if text} for texts in choices
            )
        best = self.tried[()]
        for knob in [*options] * _PASSES:
            others = {name: text for name, text in best.edits if name != knob}
            best = self.best([dict(best.edits), others, *(others | {knob: text} for text in options[knob])])
        return best

    def _tried(self, edits: Edits) -> Candidate:
        try:
            simulation = self._testbed.prepared(self.policy(edits))
            samples, risks, _ = self._testbed.tried(simulation, with_low_end=False)
        except InputError as error:
            return Candidate(edits, pd.Series(dtype=np.float64), pd.Series(dtype=np.float64), str(error), -math.inf)
        figures, today = samples.mean(), self._today.mean()
        open_lines = tuple(unsettled(self._testbed.baseline, simulation))
        breach = "an assumption" if open_lines else self._breach(samples)
        if (
            not breach
            and self._slots_mib is not None
            and (self._unmeasured & (alone(simulation)["slot_memory_mib"] < self._slots_mib)).any()
        ):
            breach = "smaller slots for jobs with no measured peak"
        return Candidate(edits, figures, risks, breach, self._score(figures, today), open_lines)

    def _breach(self, samples: pd.DataFrame) -> str:
        today = self._today
        for name, share, words in (
            (KILLS, self.limits.more_kills, "more kills"),
            (ABANDONED, self.limits.more_abandoned, "more abandoned work"),
        ):
            if (
                samples[name].mean()
                > (1 + share) * today[name].mean() + min(today[name].std(), samples[name].std()) + 1e-9
            ):
                return words
        if samples[RISK_HIGH].mean() > self.limits.max_risk:
            return "too much risk"
        return "longer waits" if samples[WAIT].mean() > 1.25 * today[WAIT].mean() + 3 * today[WAIT].std() else ""

    def _score(self, figures: Any, today: Any) -> float:
        """Shares of work gained and no longer abandoned. Halving the wait counts like 2.5% more work."""
        gains = {
            WORK: figures[WORK] / max(today[WORK], 1e-9) - 1,
            ABANDONED: (today[ABANDONED] - figures[ABANDONED]) / self._all_work,
            WAIT: _WEIGHT_OF_WAITS * np.nan_to_num(1 - figures[WAIT] / max(today[WAIT], 1.0)),
        }
        return float(sum(gain for name, gain in gains.items() if name not in self._contradicted))
