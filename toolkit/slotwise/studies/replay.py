"""Replaying jobs on machines under a policy."""

import math
from dataclasses import replace

import pandas as pd

from slotwise.engine.state import Fate
from slotwise.errors import InputError, excerpt
from slotwise.policy.policy import Policy
from slotwise.studies.assumptions import Assumptions
from slotwise.studies.demand import DEMANDS, Window
from slotwise.studies.noise import checked_seed
from slotwise.studies.pool import build_pool
from slotwise.studies.run import Run
from slotwise.studies.simulation import Simulation, prepare


def replay(
    policy: Policy,
    machines: pd.DataFrame,
    jobs: pd.DataFrame,
    demand: str = "recorded",
    window: Window | None = None,
    seed: int = 0,
    *,
    baseline: Policy | None = None,
    presume_default: bool = True,
    assumptions: Assumptions | None = None,
) -> Run:
    """Replay the jobs on the machines under the policy.

    Args:
        demand: "recorded" submits the jobs when they were submitted, and tells waits. "saturated" draws from them
            so that the queue never runs dry, and tells throughput.
        window: the span to measure, as (start, end) on the clock of `submit_s`. The replay stops at its end.
        seed: sets the phase of the negotiation cycle, and settles ties and races.
        baseline: the policy under which the jobs were recorded. It tells which of them used the default request.
            For jobs from a history it is `policy` unless given.
        presume_default: whether a request equal to the baseline's default number counts as the default.
    """
    if demand not in list(DEMANDS):
        raise InputError(f"there is no demand {excerpt(demand)}", 'Choose "recorded" or "saturated"')
    seed, window, pool = checked_seed(seed), _checked_window(window), build_pool(policy, machines, baseline)
    return run(prepare(policy, pool, jobs, baseline, presume_default, assumptions), demand, window, seed)


def run(simulation: Simulation, demand: str, window: Window | None, seed: int) -> Run:
    arguments = {**simulation.inputs.arguments, "window": window}
    state, window = DEMANDS[demand](simulation.problem, simulation.settings, window, seed)
    notes = simulation.notes
    if demand == "saturated" and (state.jobs["fate"] == Fate.PASSED_OVER).any():
        notes += ("The backlog filled up with jobs that never match, and the pool ran dry: its throughput is too low.",)
    return Run(
        replace(simulation.inputs, options={"demand": demand, "seed": seed}, arguments=arguments),
        simulation.policy,
        demand,
        seed,
        window,
        simulation.assumptions,
        notes,
        simulation.pool,
        simulation.intake,
        state,
    )


def _checked_window(window: Window | None) -> Window | None:
    if window is None:
        return None
    try:
        start_s, end_s = map(float, window)
    except (TypeError, ValueError):
        start_s = end_s = math.nan
    if not -(2**41) < start_s < end_s < 2**41:
        raise InputError(f"{excerpt(window)} is not a window", "Give (start, end) in seconds, with the start first")
    return start_s, end_s
