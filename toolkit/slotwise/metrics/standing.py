"""What a verdict stands on: whether today's policy reproduces the history, and what the change leaves open."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from slotwise.figures import listed
from slotwise.metrics.agreement import SEEDS, Backtest, KnownReplays, backtest_of, disagreement
from slotwise.metrics.measures import ABANDONED, KILLS, WAIT, WORK
from slotwise.metrics.mismatch import CANNOT_START
from slotwise.metrics.unsettled import Unsettled, not_the_whole_change, preempting_knobs, unsettled
from slotwise.model.assumptions import Assumptions
from slotwise.model.history import doubts, is_recorded
from slotwise.model.pool import build_pool
from slotwise.policy.policy import Policy
from slotwise.policy.roles import assumed_configs
from slotwise.simulation.simulation import Simulation, prepare

CHECKED, UNCHECKED, CONTRADICTED = "checked", "unchecked", "contradicted"
_RESTS_ON = {
    "slot size": (WORK, "mean_slot_memory_mib", "wasted_gib_hours", "stranded_core_hours"),
    "wait": (WAIT, "p95_wait_s"),
    "busy cores": (WORK, "stranded_core_hours"),
    "kills": (KILLS, ABANDONED, "jobs_held", "jobs_abandoned"),
    CANNOT_START: (ABANDONED, "jobs_abandoned"),
}
"""For what a backtest can find wrong, the figures of a comparison that fall with it."""
_UNCHECKED = "Unchecked: the history has no start times to test the replay against."


@dataclass(frozen=True, eq=False)
class Footing:
    backtest: Backtest | None
    """None if the jobs record nothing of how they ran."""
    doubts: Sequence[str]
    unsettled: Sequence[Unsettled] = ()

    @property
    def standing(self) -> str:
        if self.backtest is None:
            return UNCHECKED
        if self.backtest.agrees is False:
            return CONTRADICTED
        return CHECKED if "wait" in set(self.backtest.table["figure"]) else UNCHECKED

    @property
    def contradicted_figures(self) -> frozenset[str]:
        if self.backtest is None:
            return frozenset()
        wrong = [*self.backtest.table.query("not agrees")["figure"], *self.backtest.causes]
        return frozenset(figure for each in wrong for figure in _RESTS_ON.get(each, ()))

    @property
    def cautions(self) -> list[str]:
        found = []
        if self.backtest and self.standing == CONTRADICTED:
            found = list(self.backtest.causes.values()) or [self.backtest.verdict]
        doubted = [doubt for doubt in self.doubts if not any(_same_evidence(doubt, cause) for cause in found)]
        return list(dict.fromkeys([*found, *map(str, self.unsettled), *doubted]))

    @property
    def left_open(self) -> str:
        """A sentence on the part of the change that no figure covers, or nothing."""
        return not_the_whole_change(self.unsettled) if self.unsettled else ""

    def stated(self, verdict: str) -> str:
        """A verdict, after a contradiction or before the words that it is unchecked."""
        if self.backtest and self.standing == CONTRADICTED:
            lead = "The history contradicts the replay of today's policy"
            opening = disagreement(lead, self.backtest.table, self.backtest.causes)
            return f"{opening} {verdict}".rstrip()
        return f"{verdict} {_UNCHECKED}".lstrip() if self.standing == UNCHECKED else verdict


def _same_evidence(doubt: str, cause: str) -> bool:
    return doubt.partition(": ")[2] == cause.partition(": ")[2] != ""


def backtest_if_recorded(today: Simulation, seed: int, known: KnownReplays | None = None) -> Backtest | None:
    """Always on the same seeds, so that every study finds what `backtest` does."""
    return backtest_of(today, seed, SEEDS, known) if is_recorded(today.intake.jobs).any() else None


def footing(today: Simulation, proposal: Simulation, backtest: Backtest | None) -> Footing:
    absent = assumed_configs(today.policy)
    open_lines = [] if proposal is today else unsettled(today, proposal)
    return Footing(
        backtest,
        [*doubts(today.intake.jobs, today.pool), *absent, *_on_sharing(today.policy, proposal.policy)],
        open_lines,
    )


def _on_sharing(today: Policy, proposal: Policy) -> Iterator[str]:
    if knobs := dict.fromkeys([*preempting_knobs(today), *([] if proposal is today else preempting_knobs(proposal))]):
        yield (
            f"Preemption is switched on by {listed([f'`{knob}`' for knob in knobs])}, but the replay preempts no job "
            "for another. On the real pool, favoured users and groups wait less, and the others lose work."
        )
    factors = (name for name in {**today.config.settings, **proposal.config.settings} if "PRIO_FACTOR" in name)
    if proposal is not today and any(today.differs_in(name, proposal) for name in factors):
        yield (
            "A new priority factor in the config reaches only new submitters, because the accountant keeps the "
            "factors of those that it has seen. Change those with `condor_userprio -setfactor`."
        )


def footing_of(
    baseline: Policy,
    proposal: Policy,
    machines: pd.DataFrame,
    jobs: pd.DataFrame | None,
    *,
    seed: int = 0,
    assumptions: Assumptions | None = None,
) -> Footing:
    """For a study that has prepared no replay. With no jobs, one plain job stands in to try the clauses on."""
    tried = (
        pd.DataFrame({"submit_s": [0], "runtime_s": 1, "cpus": 1, "request_memory_mib": 1}) if jobs is None else jobs
    )
    today = prepare(baseline, build_pool(baseline, machines, baseline), tried, baseline, True, assumptions)
    changed = today
    if proposal is not baseline:
        changed = prepare(proposal, build_pool(proposal, machines, baseline), tried, baseline, True, assumptions)
    if jobs is None:
        return Footing(None, list(_on_sharing(baseline, proposal)), unsettled(today, changed))
    return footing(today, changed, backtest_if_recorded(today, seed))
