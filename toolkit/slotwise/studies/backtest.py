"""Today's policy replayed, beside what the history recorded."""

from dataclasses import replace

import pandas as pd

from slotwise.metrics.agreement import SEEDS, Backtest, backtest_of
from slotwise.model.assumptions import Assumptions
from slotwise.model.pool import build_pool
from slotwise.policy.policy import Policy
from slotwise.results import Inputs
from slotwise.simulation.simulation import prepare


def backtest(
    policy: Policy,
    machines: pd.DataFrame,
    jobs: pd.DataFrame,
    *,
    seed: int = 0,
    seeds: int = SEEDS,
    assumptions: Assumptions | None = None,
) -> Backtest:
    """Replay a history under the policy that it ran under, and say whether the two agree, and if not, why."""
    simulation = prepare(policy, build_pool(policy, machines), jobs, policy, True, assumptions)
    inputs = Inputs.of(policy, machines, jobs, seed=seed, seeds=seeds).called_with(assumptions=assumptions)
    return replace(backtest_of(simulation, seed, seeds), inputs=inputs)
