"""Today's policy replayed, beside what the history recorded."""

from dataclasses import replace

import pandas as pd

from slotwise.metrics.agreement import SEEDS, Backtest, backtest_of
from slotwise.model.assumptions import Assumptions
from slotwise.model.pool import build_pool
from slotwise.policy.policy import Policy
from slotwise.progress import working
from slotwise.results import Inputs
from slotwise.simulation.simulation import prepare


@working("Replaying the history")
def backtest(
    policy: Policy,
    machines: pd.DataFrame,
    jobs: pd.DataFrame,
    *,
    seed: int = 0,
    seeds: int = SEEDS,
    assumptions: Assumptions | None = None,
) -> Backtest:
    """Replay a history under the policy that it ran under, and say whether the two agree, and if not, why.

    Args:
        policy: the config under which the jobs ran.
        machines: the inventory, as `read_machines` gives it.
        jobs: a history that records when its jobs started.
        seed: sets the phase of the negotiation cycle, and settles ties. Each value gives other replays.
        seeds: how many replays each figure is a mean of.
        assumptions: what a history does not say; see `Assumptions`.

    Returns:
        A Backtest, with `.agrees`, the likely `.causes` of a mismatch, and the figures in `.table`.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> sw.backtest(today, machines, jobs.assign(recorded_start_s=86_400)).agrees
    False
    """
    simulation = prepare(policy, build_pool(policy, machines), jobs, policy, True, assumptions)
    inputs = Inputs.of(policy, machines, jobs, seed=seed, seeds=seeds).called_with(assumptions=assumptions)
    return replace(backtest_of(simulation, seed, seeds), inputs=inputs)
