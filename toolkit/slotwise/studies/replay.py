"""Replaying jobs on machines under a policy."""

import math
from dataclasses import replace

import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.metrics.noise import checked_seed
from slotwise.model.assumptions import Assumptions
from slotwise.model.history import other_config
from slotwise.model.pool import build_pool
from slotwise.policy.policy import Policy
from slotwise.progress import working
from slotwise.simulation.demand import DEMANDS, Window
from slotwise.simulation.run import Run
from slotwise.simulation.simulation import prepare, run


@working("Replaying")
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
        policy: the config and its release.
        machines: the inventory, as `read_machines` gives it.
        jobs: the history, as `read_jobs` or `mix` gives it.
        demand: "recorded" submits the jobs when they were submitted, and tells waits. "saturated" draws from them so
            that the queue never runs dry, and tells throughput.
        window: the span to measure, as (start, end) on the clock of `submit_s`. The replay stops at its end.
        seed: sets the phase of the negotiation cycle, and settles ties. Each value gives other replays.
        baseline: the policy under which the jobs were recorded. It tells which of them used the default request. For
            jobs from a history it is `policy` unless given.
        presume_default: whether a request equal to the baseline's default number counts as the default.
        assumptions: what a history does not say; see `Assumptions`.

    Returns:
        A Run, with its `.summary`, `.ledger` and `.attempts`.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> run = sw.replay(today, machines, jobs)
    >>> run.summary["jobs_finished"]
    121
    """
    if demand not in list(DEMANDS):
        raise InputError(f"there is no demand {excerpt(demand)}", 'Choose "recorded" or "saturated"')
    seed, window, pool = checked_seed(seed), _checked_window(window), build_pool(policy, machines, baseline)
    if baseline is None or baseline is policy:
        pool = replace(pool, notes=(*pool.notes, *other_config(pool, "This config")))
    return run(prepare(policy, pool, jobs, baseline, presume_default, assumptions), demand, window, seed)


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
