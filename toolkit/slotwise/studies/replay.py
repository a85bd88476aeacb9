"""Replaying jobs on machines under a policy."""

import math
from numbers import Integral

import pandas as pd

from slotwise.engine.state import Fate
from slotwise.errors import InputError, counted, excerpt
from slotwise.inputs.remarks import notes_of
from slotwise.inputs.tables import checked_jobs
from slotwise.policy.config import Config
from slotwise.policy.policy import Policy
from slotwise.policy.unmodelled import unmodelled_lines
from slotwise.studies.assumptions import Assumptions
from slotwise.studies.default_users import find_default_users, without_requests
from slotwise.studies.demand import Window
from slotwise.studies.pool import Pool, build_pool
from slotwise.studies.run import Run
from slotwise.studies.simulation import DEMANDS, simulate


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
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"{excerpt(seed)} is not a seed", "Give a whole number from 0")
    if not isinstance(assumptions, Assumptions | None):
        raise InputError(f"{excerpt(assumptions)} is not a set of assumptions", "Make one with Assumptions(...)")
    window, assumptions = _checked_window(window), assumptions or Assumptions()
    pool, jobs = build_pool(policy, machines, baseline), checked_jobs(jobs)
    notes = [*notes_of(machines), *notes_of(jobs), *unmodelled_lines(policy.config), *pool.notes]
    if baseline is not None or "recorded_start_s" in jobs:
        users = find_default_users(jobs, baseline or policy)
        jobs = without_requests(jobs, users.certain | (users.presumed & presume_default))
        if presume_default and users.presumed.any():
            notes.append(
                f"Taken to have used the default: {counted(users.presumed.sum(), 'job')} that asked for exactly "
                f"{users.number_mib:,} MiB."
            )

    state, window, assumed = simulate(policy.config, pool, jobs, assumptions, demand, window, int(seed))
    notes += [*assumed, *_caveats(policy.config, pool, jobs)]
    if demand == "saturated" and (state.jobs["fate"] == Fate.PASSED_OVER).any():
        notes.append(
            "The backlog filled up with jobs that never match, and the pool ran dry: its throughput is too low."
        )
    return Run(policy, demand, int(seed), window, assumptions, tuple(notes), pool, jobs, state)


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


def _caveats(config: Config, pool: Pool, jobs: pd.DataFrame) -> list[str]:
    def marked(column: str) -> int:
        return int(jobs[column].notna().sum()) if column in jobs else 0

    caveats = []
    if unmeasured := len(jobs) - marked("peak_memory_mib"):
        caveats.append(f"With no measured peak, {counted(unmeasured, 'job')} cannot be killed in this replay.")
    if bounded := int(jobs["peak_is_lower_bound"].sum()) if "peak_is_lower_bound" in jobs else 0:
        caveats.append(
            f"For {counted(bounded, 'job')} the peak is only a lower bound: a larger slot may not be enough."
        )
    if marked("retry_request_memory") and not config.release.has_memory_retries:
        caveats.append("This release has no retry_request_memory, so the jobs' retries are ignored.")
    if marked("vm_memory_mib") and not any(startd.vm_memory_mib for startd in pool.startds):
        caveats.append(f"VM_MEMORY is not set, so no machine takes the {counted(marked('vm_memory_mib'), 'VM job')}.")
    if config.release.swaps_at_the_limit and config.text("CGROUP_MEMORY_LIMIT_POLICY") == "hard":
        caveats.append("In this release a job at its limit may go on in swap. The replay kills it, as without swap.")
    return caveats
