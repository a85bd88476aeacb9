"""The risk that machines run out of RAM under a policy."""

from dataclasses import replace

import pandas as pd

from slotwise.metrics.noise import seeds_from, side_by_side
from slotwise.metrics.ram_risk import RISK_SEEDS, Risk, overruns, risk_of
from slotwise.metrics.standing import CONTRADICTED, backtest_if_recorded, footing
from slotwise.metrics.testbed import Testbed
from slotwise.model.assumptions import Assumptions
from slotwise.model.pool import build_pool
from slotwise.policy.policy import Policy
from slotwise.progress import working
from slotwise.results import Inputs
from slotwise.simulation.demand import Window, saturated_window
from slotwise.simulation.run import Run
from slotwise.simulation.simulation import prepare, run

_OTHER_BASELINE = "The jobs are taken to have run under this policy. If they did not, give theirs as the baseline."


@working("Replaying")
def risk(
    policy: Policy,
    machines: pd.DataFrame,
    jobs: pd.DataFrame,
    *,
    baseline: Policy | None = None,
    seed: int = 0,
    assumptions: Assumptions | None = None,
) -> Risk:
    """The risk that machines run out of RAM under a policy, for the jobs as they came and for a full queue.

    Args:
        policy: the config and its release.
        machines: the inventory, as `read_machines` gives it.
        jobs: the history, as `read_jobs` or `mix` gives it.
        baseline: the policy under which the jobs ran, if that is not `policy`.
        seed: sets the phase of the negotiation cycle, and settles ties. Each value gives other replays.
        assumptions: what a history does not say; see `Assumptions`.

    Returns:
        A Risk, with the share of time out of RAM from `.low` to `.high`, and by class in `.table`.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> sw.risk(today.updated(MEMORY=64_000), machines, jobs).high
    0.0
    """
    simulation = prepare(policy, build_pool(policy, machines, baseline), jobs, baseline, True, assumptions)
    testbed = Testbed(baseline or policy, machines, jobs, seeds_from(seed, RISK_SEEDS), assumptions)
    today = testbed.baseline if baseline else simulation
    windows = {"recorded": None, "saturated": saturated_window(today.problem)}
    tasks = [(demand, window, number) for demand, window in windows.items() for number in testbed.seeds]
    slots_mib = testbed.slots_mib

    def judged(task: tuple[str, Window | None, int]) -> tuple[pd.DataFrame, Run | None]:
        replay = run(simulation, *task)
        return overruns(replay, slots_mib), replay if task is tasks[0] else None  # All of them could take gigabytes.

    tables, (first, *_) = zip(*side_by_side(judged, tasks), strict=True)
    inputs = Inputs.of(policy, machines, jobs, baseline=baseline, seed=seed).called_with(assumptions=assumptions)
    ground = footing(today, simulation, backtest_if_recorded(today, seed))
    if baseline is None and ground.standing == CONTRADICTED:
        ground = replace(ground, doubts=[_OTHER_BASELINE, *ground.doubts])
    return risk_of(inputs, tables, first, ground)
