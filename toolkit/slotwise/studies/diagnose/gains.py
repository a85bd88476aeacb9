"""What a change returns, on the replays that `compare` would make of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from slotwise.errors import InputError
from slotwise.figures import amount, counted, rough_percent
from slotwise.metrics.margins import OtherHistories
from slotwise.metrics.measures import ABANDONED, KILLS, WAIT, WORK, figures_of
from slotwise.metrics.never_started import never_start
from slotwise.metrics.noise import noise, side_by_side
from slotwise.metrics.ram_risk import overruns
from slotwise.metrics.unsettled import Unsettled, unsettled
from slotwise.metrics.verdict import SMALL_RISK
from slotwise.model.pool import build_pool
from slotwise.model.spans import dot
from slotwise.policy.policy import Policy
from slotwise.simulation.demand import saturated_window
from slotwise.simulation.run import Run
from slotwise.simulation.simulation import Simulation, prepare, run
from slotwise.studies.diagnose.levers import Change, Lever

SEEDS = 10
"""Those of a comparison. The mean of any five of them lies within its band."""
LEAST_GAIN = 0.02
"""Of the pool's core-hours."""
IDLE_WHILE_WAITING = ("stranded", "fragment", "scheduling", "withheld")


class Gain(NamedTuple):
    change: Change
    simulation: Simulation | None
    """None if HTCondor would refuse the change."""
    by_seed: tuple[float, ...]
    """More finished core-hours than today, with a full queue."""
    figures: dict[str, float]
    """For the jobs as they came. Empty if the change was not worth that replay."""
    rescued_core_hours: float = 0
    """Work that is abandoned today, and would finish."""
    idle_core_hours: float = np.inf
    objection: str = ""
    unsettled: Sequence[Unsettled] = ()

    @property
    def core_hours(self) -> float:
        return float(np.mean(self.by_seed))

    @property
    def proposal(self) -> Policy | None:
        return self.simulation.policy if self.simulation and self.change.is_config else None

    @property
    def noise(self) -> float:
        return float(noise(pd.DataFrame({WORK: self.by_seed})).iloc[0])


def changed(today: Simulation, history: pd.DataFrame, change: Change) -> Simulation:
    policy = today.policy.overridden(change.lines) if change.lines else today.policy
    machines = today.pool.classes
    for edit in change.machines:
        machines = edit(machines)
    for edit in change.jobs:
        history = edit(history)
    pool = build_pool(policy, machines, today.policy) if change.lines or change.machines else today.pool
    return prepare(policy, pool, history, today.policy, True, today.assumptions)


class Gains:
    """Each change is replayed once, and more often only if it seems to return something."""

    def __init__(self, today: Simulation, recorded: Run, history: pd.DataFrame, seeds: range) -> None:
        self._today, self._history, self._seeds, self.recorded = today, history, seeds, recorded
        self._window = saturated_window(today.problem)
        self.saturated = run(today, "saturated", self._window, seeds[0])
        self._work_today = [self.saturated.summary[WORK]]
        self._wasted_today: list[float] = []
        self.figures = figures_of(recorded)
        self._risk = max(overruns(each, None, False)["share_high"].max() for each in (recorded, self.saturated))
        self.others = OtherHistories(recorded, history)
        self.pool_core_hours = dot(today.pool.machines["total_cpus"].to_numpy(), self.saturated.present_s) / 3600
        self.least = LEAST_GAIN * self.pool_core_hours
        self._least_rescued = LEAST_GAIN * dot(history["cpus"], history["runtime_s"]) / 3600
        self.idle_core_hours = recorded.amount("cpus", *IDLE_WHILE_WAITING)
        self._least_idle = 2 * LEAST_GAIN * recorded.summary["capacity_core_hours"]
        # A full queue mixes the jobs, and so hides a cause that needs like jobs to come together.
        self.suffered = self.figures[ABANDONED] >= self._least_rescued > 0 or self.idle_core_hours >= self._least_idle

    @property
    def has_room(self) -> bool:
        """No change can return more than a full queue leaves unfinished."""
        unused = self.pool_core_hours - self._work_today[0]
        return bool(unused >= self.least or self.suffered)

    def rescues(self, gain: Gain) -> bool:
        return gain.rescued_core_hours >= self._least_rescued > 0

    def freed(self, gain: Gain) -> float:
        """Core-hours that no longer stand idle while jobs wait."""
        return max(self.idle_core_hours - gain.idle_core_hours, 0)

    def relieves(self, gain: Gain) -> bool:
        """Whether the jobs as they came gain much, whatever a full queue does."""
        is_sooner = gain.figures.get(WAIT, np.inf) < 0.75 * self.figures[WAIT]
        return self.rescues(gain) or (is_sooner and self.freed(gain) >= self._least_idle)

    def best_of(self, lever: Lever) -> Gain:
        """The best that has no objection, if one of those returns anything."""
        tried = self._up_to_the_limit(lever.changes) if lever.is_ladder else list(map(self.of, lever.changes))
        sound = [each for each in tried if not each.objection and (self.seems_to_pay(each) or self.relieves(each))]

        by_a_full_queue = any(each.core_hours >= self.least for each in sound)

        def worth(gain: Gain) -> float:
            return gain.rescued_core_hours + (gain.core_hours if by_a_full_queue or not sound else self.freed(gain))

        most = max(map(worth, sound or tried))
        # An earlier change is the safer one, and is worth a tenth of the gain.
        return next(each for each in sound or tried if worth(each) >= most - 0.1 * abs(most))

    def _up_to_the_limit(self, changes: list[Change]) -> list[Gain]:
        """By halving, from the top. If that returns nothing, no smaller step does."""
        tried, low, high = {len(changes) - 1: self.of(changes[-1])}, -1, len(changes) - 1
        top = tried[high]
        while high - low > 1 and (self.seems_to_pay(top) or self.relieves(top)):
            middle = (low + high) // 2
            tried[middle] = gain = self.of(changes[middle])
            is_too_far = gain.objection or (not top.objection and gain.core_hours >= 0.9 * top.core_hours)
            low, high = (low, middle) if is_too_far else (middle, high)
        return [tried[place] for place in sorted(tried)]

    def seems_to_pay(self, gain: Gain) -> bool:
        return gain.core_hours >= self.least / 2

    def of(self, change: Change, only_work: bool = False) -> Gain:
        try:
            simulation = changed(self._today, self._history, change)
            saturated = run(simulation, "saturated", self._window, self._seeds[0])
        except InputError as error:
            return Gain(change, None, (0,), {}, objection=f"cannot be used here ({error.cause})")
        gain = Gain(change, simulation, (saturated.summary[WORK] - self._work_today[0],), {})
        if only_work or not (self.seems_to_pay(gain) or self.suffered):
            return gain
        recorded = run(simulation, "recorded", None, self._seeds[0])
        figures = figures_of(recorded)
        return gain._replace(
            figures=figures,
            rescued_core_hours=self.figures[ABANDONED] - figures[ABANDONED],
            idle_core_hours=recorded.amount("cpus", *IDLE_WHILE_WAITING),
            objection=self._objection(change, recorded, saturated, figures),
            unsettled=unsettled(self._today, simulation) if change.lines else (),
        )

    def in_full(self, gain: Gain) -> Gain:
        """With half of the seeds, and with all if the noise still hides the gain."""
        gain = self._with_seeds(gain, SEEDS // 2)
        return self._with_seeds(gain, SEEDS) if self.least <= gain.core_hours <= gain.noise else gain

    def _with_seeds(self, gain: Gain, count: int) -> Gain:
        def work(simulation: Simulation, known: int) -> list[float]:
            seeds = self._seeds[known:count]
            return side_by_side(lambda seed: run(simulation, "saturated", self._window, seed).summary[WORK], seeds)

        if gain.simulation is None:
            return gain
        self._work_today += work(self._today, len(self._work_today))
        known = len(gain.by_seed)
        more = np.subtract(work(gain.simulation, known), self._work_today[known:count])
        return gain._replace(by_seed=(*gain.by_seed, *more))

    def as_they_came(self, gain: Gain) -> Gain:
        """With its gain in core-hours that no longer stand idle while jobs wait, or are no longer abandoned."""

        def wasted(simulation: Simulation) -> list[float]:
            runs = side_by_side(lambda seed: run(simulation, "recorded", None, seed), self._seeds[: SEEDS // 2])
            return [each.amount("cpus", *IDLE_WHILE_WAITING) + each.summary[ABANDONED] for each in runs]

        self._wasted_today = self._wasted_today or wasted(self._today)
        return gain._replace(by_seed=tuple(np.subtract(self._wasted_today, wasted(gain.simulation or self._today))))

    def _objection(self, change: Change, recorded: Run, saturated: Run, figures: dict[str, float]) -> str:
        """A gain that is bought with lost jobs, or with machines out of RAM, is none."""
        if shut_out := int((never_start(recorded) & ~never_start(self.recorded)).sum()):
            return f"would keep {counted(shut_out, 'job')} from ever starting"
        kills, abandoned = (figures[name] - self.figures[name] for name in (KILLS, ABANDONED))
        if kills > 0.05 * self.figures[KILLS] and abandoned >= 0:
            return f"would kill {counted(int(kills), 'more attempt')}"
        if abandoned > 0.05 * self.figures[ABANDONED]:
            return f"would abandon {amount(abandoned)} more core-hours of work"
        runs = recorded, saturated
        risk = max(overruns(each, None, False)["share_high"].max() for each in runs)
        if risk <= SMALL_RISK and recorded.pool.advertised_mib.sum() > self._today.pool.advertised_mib.sum():
            risk = risk if change.machines else max(risk, *(self.others.risk(each).max() for each in runs))
        if risk > max(SMALL_RISK, self._risk + SMALL_RISK / 2) and recorded.jobs["peak_memory_mib"].notna().any():
            return f"could leave machines out of RAM for {rough_percent(risk)} of the time"
        return ""
