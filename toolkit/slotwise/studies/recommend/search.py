"""Looking for the best policy among combinations of levers, within limits."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from slotwise.classad.tree import UNDEFINED_LITERAL
from slotwise.errors import InputError
from slotwise.inputs.tables import checked_jobs
from slotwise.metrics.affected_jobs import alone
from slotwise.metrics.margins import OtherHistories, likely_end, upper_bound
from slotwise.metrics.measures import ABANDONED, KILLS, WAIT, WORK
from slotwise.metrics.noise import side_by_side
from slotwise.metrics.testbed import RISK_HIGH, Testbed
from slotwise.metrics.unsettled import Unsettled, unsettled
from slotwise.metrics.verdict import SMALL_RISK
from slotwise.model.spans import dot
from slotwise.policy.policy import Policy
from slotwise.progress import Report
from slotwise.simulation.run import Run
from slotwise.simulation.simulation import Simulation, run

MAX_EXHAUSTIVE = 48
LEAST_GAIN = 0.01
PARTS = 2
"""Of a history: one to tune on, and one to report on. Margins are for a history as long as both."""
_NEXT_LINE = 0.025
RISK_BOUND = "risk_with_margin"
TOO_RISKY, NO_RISK_MARGIN, NO_KILL_MARGIN = "too much risk", "no margin on risk", "no margin on kills"
NO_REQUEST_MARGIN = "no margin for jobs that pass their own request"
_WITHIN_REQUEST = 1.02
_WEIGHT_OF_WAITS, _RESCUED = 0.05, 0.05

Lines = Mapping[str, str]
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
    """With the margin, unless it is past the limit without."""
    breach: str
    """The limit that it passes, if any."""
    score: float
    unsettled: tuple[Unsettled, ...] = ()
    unbacked_share: float = 0
    """How much more than today is advertised beyond the RAM, as a share of the RAM."""


class Choices(NamedTuple):
    """The settings of one lever."""

    settings: Sequence[Lines]
    is_ladder: bool = False
    """Whether each is riskier than the one before."""


def edits_of(lines: Lines) -> Edits:
    return tuple(sorted(lines.items()))


class Search:
    """Policies that were tried on one set of jobs."""

    def __init__(self, testbed: Testbed, limits: Limits, report: Report) -> None:
        self.testbed, self.limits, self._report = testbed, limits, report
        today = testbed.baseline
        self.history, self.today = checked_jobs(testbed.jobs), run(today, "recorded", None, testbed.seeds[0])
        self.others = OtherHistories(self.today, self.history)
        self._all_work = max(dot(self.history["cpus"], self.history["runtime_s"]) / 3600, 1e-9)
        self._samples_today, risks, _ = testbed.tried(today, with_low_end=False)
        risks = self._with_margin(today, risks)
        figures = pd.Series({**self._samples_today.mean(), RISK_BOUND: risks.max()})
        self.tried: dict[Edits, Candidate] = {(): Candidate((), figures, risks, "", 0.0)}

    def policy(self, edits: Edits) -> Policy:
        return self.testbed.today.overridden(dict(edits))

    def all_of(self, among: Iterable[Lines]) -> list[Candidate]:
        wanted = list(map(edits_of, among))
        new = [edits for edits in dict.fromkeys(wanted) if edits not in self.tried]
        self.tried |= dict(zip(new, side_by_side(self._tried, new), strict=True))
        self._report(len(self.tried) / (len(self.tried) + 20))
        return [self.tried[edits] for edits in wanted]

    def best(self, among: Iterable[Lines]) -> Candidate:
        """The best that is within the limits, today's included."""
        return ranked(self.all_of([{}, *among]))[0]

    def exhaustively(self, levers: Sequence[Choices]) -> None:
        combinations = itertools.product(*([{}, *lever.settings] for lever in levers))
        self.all_of({knob: text for lines in each for knob, text in lines.items()} for each in combinations)

    def through(self, levers: Sequence[Choices]) -> None:
        """Each lever alone, then each pair, and then each of the others on top of the best."""
        singles = [self._pulled({}, lever) for lever in levers]
        # A lever that passes a limit, or gains nothing, may be just what another needs.
        favourites = [dict(max(tried, key=lambda each: (not each.breach, each.score)).edits) for tried in singles]
        narrowed = [
            lever if lever.is_ladder else Choices([favourite])
            for lever, favourite in zip(levers, favourites, strict=True)
        ]
        pairs = list(itertools.combinations(sorted(narrowed, key=lambda lever: lever.is_ladder), 2))
        self.all_of({**first.settings[0], **second.settings[0]} for first, second in pairs if not second.is_ladder)
        for first, ladder in (pair for pair in pairs if pair[1].is_ladder):
            single = self.tried[edits_of(first.settings[0])]
            if single.score >= LEAST_GAIN and not single.breach:
                self._pulled(first.settings[0], ladder)
            else:
                self.all_of([{**first.settings[0], **favourites[narrowed.index(ladder)]}])
        for lever in levers:
            if best := ranked(self.tried.values())[0].edits:
                own = {knob for lines in lever.settings for knob in lines}
                others = {knob: text for knob, text in best if knob not in own}
                self.all_of([others])
                self._pulled(others, lever if len(others) < len(best) else narrowed[levers.index(lever)])

    def _pulled(self, base: Lines, lever: Choices) -> list[Candidate]:
        """A ladder is climbed two rungs at a time, until it is too risky or has stopped gaining."""
        settings = [{**base, **lines} for lines in lever.settings]
        if not lever.is_ladder:
            return self.all_of(settings)
        tried: list[Candidate] = []
        for first in range(0, len(settings), 2):
            tried += self.all_of(settings[first : first + 2])
            has_stalled = len(tried) > 2 and tried[-1].score < tried[-3].score + LEAST_GAIN / 2
            if tried[-1].breach in (TOO_RISKY, NO_RISK_MARGIN) or has_stalled:
                break
        return tried

    def _tried(self, edits: Edits) -> Candidate:
        try:
            simulation = self.testbed.prepared(self.policy(edits))
            samples, risks, _ = self.testbed.tried(simulation, with_low_end=False)
        except InputError as error:
            return Candidate(edits, pd.Series(dtype=np.float64), pd.Series(dtype=np.float64), str(error), -math.inf)
        open_lines = tuple(unsettled(self.testbed.baseline, simulation))
        risks = self._with_margin(simulation, risks)
        figures = pd.Series({**samples.mean(), RISK_BOUND: risks.max()})
        breach = "an assumption" if open_lines else self._breach(samples, figures[RISK_BOUND])
        if not breach and _may_shrink_slots(edits, simulation):
            breach = self._breach_by_smaller_slots(alone(simulation)["slot_memory_mib"], figures[KILLS])
        unbacked_share = max(_unbacked_share(simulation) - _unbacked_share(self.testbed.baseline), 0)
        return Candidate(edits, figures, risks, breach, self._score(figures), open_lines, unbacked_share)

    def _with_margin(self, simulation: Simulation, risks: pd.Series) -> pd.Series:
        pool = simulation.pool
        is_backed = (pool.advertised_mib <= pool.machines["ram_mib"]).all() and not risks.any()
        if is_backed or not risks.min() <= self.limits.max_risk:
            return risks
        runs = (run(simulation, demand, None, self.testbed.seeds[0]) for demand in ("recorded", "saturated"))
        return pd.concat([risks, *(self.others.risk(each, PARTS) for each in runs)], axis="columns").max(axis="columns")

    def _breach(self, samples: pd.DataFrame, risk_bound: float) -> str:
        today = self._samples_today
        for name, share, words in (
            (KILLS, self.limits.more_kills, "more kills"),
            (ABANDONED, self.limits.more_abandoned, "more abandoned work"),
        ):
            noise = min(today[name].std(), samples[name].std())
            if samples[name].mean() > (1 + share) * today[name].mean() + noise + 1e-9:
                return words
        if risk_bound > self.limits.max_risk:
            return TOO_RISKY if samples[RISK_HIGH].mean() > self.limits.max_risk else NO_RISK_MARGIN
        is_slower = samples[WAIT].mean() > 1.25 * today[WAIT].mean() + 3 * today[WAIT].std()
        return "longer waits" if is_slower and not self.rescues(samples[ABANDONED].mean()) else ""

    def rescues(self, abandoned_core_hours: float) -> bool:
        """Whether much finishes that is abandoned today. Today's waits are then short because jobs die early."""
        return bool(self._samples_today[ABANDONED].mean() - abandoned_core_hours >= _RESCUED * self._all_work)

    @cached_property
    def _slots_today_mib(self) -> pd.Series:
        return alone(self.testbed.baseline)["slot_memory_mib"]

    def _breach_by_smaller_slots(self, slots_mib: pd.Series, kills: float) -> str:
        """That no job of a history is killed in its new slot says little of the next ones."""
        jobs = self.today.jobs.assign(new_mib=slots_mib, old_mib=self._slots_today_mib)
        shrunk = jobs.query("new_mib < old_mib")
        if shrunk["peak_memory_mib"].isna().any():
            return "smaller slots for jobs with no measured peak"
        kills_allowed = (1 + self.limits.more_kills) * self._samples_today[KILLS].mean()
        if not _stops_jobs(self.today) or kills < kills_allowed / 2 or (self.limits.more_kills and kills_allowed):
            return ""
        shrunk = shrunk.query("peak_memory_mib <= old_mib")
        own, clusters = shrunk.query("not used_default"), self.others.clusters
        may_pass = likely_end(own["peak_memory_mib"] / own["request_memory_mib"], clusters) > _WITHIN_REQUEST
        if may_pass and upper_bound(own["peak_memory_mib"] / own["new_mib"], clusters) > 1:
            return NO_REQUEST_MARGIN
        # Otherwise users who have always kept within their own requests are taken to go on doing so.
        loose = jobs.query("not used_default and peak_memory_mib > request_memory_mib")["user"]
        is_kept = ~shrunk["used_default"] & ~shrunk["user"].isin(loose)
        exposed = shrunk[~(is_kept & (shrunk["new_mib"] >= shrunk["request_memory_mib"]))]
        if len(exposed) and upper_bound(exposed["peak_memory_mib"] / exposed["new_mib"], clusters) > 1:
            return NO_KILL_MARGIN
        return ""

    def _score(self, figures: Any) -> float:
        """Shares of work gained and no longer abandoned. Halving the wait counts like 2.5% more work."""
        today = self._samples_today.mean()
        work, saved = figures[WORK] / max(today[WORK], 1e-9) - 1, today[ABANDONED] - figures[ABANDONED]
        sooner = np.nan_to_num(1 - figures[WAIT] / max(today[WAIT], 1.0))
        return float(work + saved / self._all_work + _WEIGHT_OF_WAITS * sooner)


def ranked(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Those within the limits, best first. Each changed line has to earn its place."""
    allowed = (each for each in candidates if not each.breach)
    return sorted(allowed, key=lambda each: -_worth(each))


def _worth(candidate: Candidate) -> float:
    if not candidate.edits:
        return 1
    worth = (1 + candidate.score - LEAST_GAIN) / (1 + _NEXT_LINE) ** (len(candidate.edits) - 1)
    # Of two that gain as much, the one that overcommits less is safer.
    return worth / (1 + LEAST_GAIN * candidate.unbacked_share)


def _unbacked_share(simulation: Simulation) -> float:
    ram_mib = simulation.pool.machines["ram_mib"]
    return float(np.maximum(simulation.pool.advertised_mib - ram_mib, 0).sum() / ram_mib.sum())


def _may_shrink_slots(edits: Edits, simulation: Simulation) -> bool:
    knobs = {knob for knob, _ in edits} - {"CLAIM_WORKLIFE"}
    return bool(knobs - {"MEMORY"} or (knobs and not simulation.pool.slots["partitionable"].all()))


def _stops_jobs(today: Run) -> bool:
    """Whether anything acts on a job that outgrows its slot."""
    periodic = (name for name in today.policy.config.settings if "SYSTEM_PERIODIC_" in name)
    return any(periodic) or any(
        startd.cgroup_limit_mib != UNDEFINED_LITERAL or startd.may_preempt for startd in today.pool.startds
    )
