"""One policy's figures over a few seeds: a point of a sweep, or a candidate in a search."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.metrics.affected_jobs import alone
from slotwise.metrics.measures import NEVER_STARTED, figures_of
from slotwise.metrics.never_started import figures_without, never_start, unflattered
from slotwise.metrics.ram_risk import RISK_SEEDS, mean_overruns, overruns
from slotwise.model.assumptions import Assumptions
from slotwise.model.pool import build_pool
from slotwise.policy.policy import Policy
from slotwise.simulation.demand import Window, saturated_window
from slotwise.simulation.simulation import Simulation, prepare, run

RISK_LOW, RISK_HIGH = "risk_low", "risk_high"


class Trial(NamedTuple):
    samples: pd.DataFrame
    """The figures, with a row for each seed. The risk is the same in all rows, and is what `risk` gives."""
    risk_by_class: pd.Series
    """The share of time out of RAM, at worst."""
    jobs_shut_out: int
    """Those that start today, and never under this policy."""


@dataclass(frozen=True, eq=False)
class Testbed:
    """What all policies are tried on. It is plain data, so it can be sent to another process."""

    __test__ = False

    today: Policy
    machines: pd.DataFrame
    jobs: pd.DataFrame
    seeds: Sequence[int]
    assumptions: Assumptions | None

    def __reduce__(self) -> tuple[Any, ...]:
        return Testbed, (self.today, self.machines, self.jobs, self.seeds, self.assumptions)

    @cached_property
    def baseline(self) -> Simulation:
        return self.prepared(self.today)

    def prepared(self, policy: Policy) -> Simulation:
        pool = build_pool(policy, self.machines, self.today)
        return prepare(policy, pool, self.jobs, self.today, True, self.assumptions)

    def tried(self, simulation: Simulation, with_low_end: bool = True, slots_mib: pd.Series | None = None) -> Trial:
        """`slots_mib` stand in for the peaks that were not measured."""
        rows, shut_out = [], np.zeros(0, bool)
        tables: list[pd.DataFrame] = []
        for seed in self.seeds:
            runs = run(simulation, "recorded", None, seed), run(simulation, "saturated", self._window, seed)
            row = {name: value for each in runs for name, value in figures_of(each).items()}
            rows.append(row)
            if len(tables) < RISK_SEEDS:
                tables.append(pd.concat([overruns(each, slots_mib, with_low_end) for each in runs]))
            if seed == self.seeds[0] and row[NEVER_STARTED]:
                shut_out = never_start(runs[0]) & ~self._never_started_today
        risks = mean_overruns(tables)
        ends = {RISK_LOW: risks["share_low"].max(), RISK_HIGH: risks["share_high"].max()}
        samples = pd.DataFrame(rows).assign(**ends)
        if shut_out.any():
            samples = unflattered(samples, self._figures_today, figures_without(self.baseline, shut_out, self.seeds))
        shares = pd.concat([each.groupby("class")["share_high"].max() for each in tables], axis="columns")
        return Trial(samples, shares.mean(axis="columns"), int(shut_out.sum()))

    def risk_of(self, policy: Policy) -> float:
        """The share of its time for which the worst class of machine is out of RAM, if all peaks coincide."""
        return float(self.tried(self.prepared(policy), with_low_end=False).samples[RISK_HIGH].mean())

    @cached_property
    def slots_mib(self) -> pd.Series | None:
        """Each job's slot today, if any job has no measured peak."""
        is_needed = self.baseline.intake.jobs["peak_memory_mib"].isna().any()
        return alone(self.baseline)["slot_memory_mib"] if is_needed else None

    @cached_property
    def _window(self) -> Window:
        return saturated_window(self.baseline.problem)

    @cached_property
    def _never_started_today(self) -> Array:
        return never_start(run(self.baseline, "recorded", None, self.seeds[0]))

    @cached_property
    def _figures_today(self) -> pd.DataFrame:
        return self.tried(self.baseline, with_low_end=False).samples
