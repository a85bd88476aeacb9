"""One policy's figures over a few seeds: a point of a sweep, or a candidate in a search."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from slotwise.policy.policy import Policy
from slotwise.studies.assumptions import Assumptions
from slotwise.studies.demand import Window, saturated_window
from slotwise.studies.measures import figures_of
from slotwise.studies.pool import build_pool
from slotwise.studies.replay import run
from slotwise.studies.risk import overruns
from slotwise.studies.simulation import Simulation, prepare

RISK_LOW, RISK_HIGH = "risk_low", "risk_high"


@dataclass(frozen=True, eq=False)
class Testbed:
    """What all policies are tried on. It is plain data, so it can be sent to another process."""

    __test__ = False

    today: Policy
    machines: pd.DataFrame
    jobs: pd.DataFrame
    seeds: Sequence[int]
    window: Window
    """For saturated demand."""
    assumptions: Assumptions | None

    @classmethod
    def of(
        cls, today: Policy, machines: pd.DataFrame, jobs: pd.DataFrame, seeds: range, assumptions: Assumptions | None
    ) -> "Testbed":
        problem = prepare(today, build_pool(today, machines), jobs, today, True, assumptions).problem
        return cls(today, machines, jobs, seeds, saturated_window(problem), assumptions)

    def prepared(self, policy: Policy) -> Simulation:
        pool = build_pool(policy, self.machines, self.today)
        return prepare(policy, pool, self.jobs, self.today, True, self.assumptions)

    def tried(self, simulation: Simulation, with_low_end: bool = True) -> tuple[pd.DataFrame, pd.Series]:
        """The figures, with a row for each seed; and each machine's class's share of time out of RAM, at worst."""
        rows, shares = [], []
        for seed in self.seeds:
            runs = run(simulation, "recorded", None, seed), run(simulation, "saturated", self.window, seed)
            row = {name: value for each in runs for name, value in figures_of(each).items()}
            risks = pd.concat([overruns(each, None, with_low_end and seed == self.seeds[0]) for each in runs])
            low = risks["share_low"].max() if seed == self.seeds[0] else np.nan
            rows.append(row | {RISK_LOW: low, RISK_HIGH: risks["share_high"].max()})
            shares.append(risks.groupby("class")["share_high"].max())
        return pd.DataFrame(rows), pd.concat(shares, axis="columns").mean(axis="columns")
