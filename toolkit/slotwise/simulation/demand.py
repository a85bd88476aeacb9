"""The two kinds of demand: jobs as they arrived, and a stream of them that never lets the queue run dry."""

import math
from dataclasses import replace

import numpy as np

from slotwise.classad.vm import Array
from slotwise.engine.driver import Problem, simulate
from slotwise.engine.state import CPUS, State
from slotwise.errors import InputError
from slotwise.model.spans import dot
from slotwise.model.stays import Stays

MAX_STREAM_JOBS = 20_000_000
_FIRST_STREAM_JOBS = 500_000
_LEAST_WARM_UP_S = 600
_AFFORDABLE_SKIPS, _MOST_SKIPS_PER_ADMISSION, _FEW_SKIPS = 1_000_000, 100, 4
_YEAR_S = 366 * 86400

Window = tuple[float, float]


def run_recorded(problem: Problem, settings: Array, window: Window | None, seed: int) -> tuple[State, Window]:
    """Without a window, measure from the first submit until the last attempt ends."""
    rows = np.argsort(problem.jobs.submit_s, kind="stable").astype(np.int32)
    opens_s = float(_pool_cpus(problem)[0][0])
    first_s, last_s = map(float, problem.jobs.submit_s[rows[[0, -1]]])
    if window is not None:
        return _simulate(problem, rows, settings, first_s, window, window[1], seed), window
    state = _simulate(problem, rows, settings, first_s, (first_s, math.inf), math.inf, seed)
    end_s = float(state.attempts["end_s"].max(initial=first_s))
    if end_s == first_s:  # Nothing ran, and the ledger still needs a span.
        end_s = max(last_s, opens_s + float(settings["cycle_s"][0]))
    if not math.isclose(state.tally["measured_s"][0], end_s - first_s):  # Jobs waited in vain after the last one ended.
        state = _simulate(problem, rows, settings, first_s, (first_s, end_s), math.inf, seed)
    return state, (first_s, end_s)


def _pool_cpus(problem: Problem) -> tuple[Array, Array]:
    """The moments at which the pool changes, from the first with jobs and cores, and its cores after each."""
    machines, slots, first_s = problem.machines, problem.slots, float(problem.jobs.submit_s.min())
    cpus = np.bincount(slots["machine"], slots["size"][:, CPUS], len(machines))
    moments_s, levels = Stays(machines["from_s"], machines["until_s"]).levels(cpus, first_s)
    if not levels.any():
        cause = f"no machine is in the pool when the first job is submitted, at {first_s:,.0f} s, or later"
        raise InputError(cause, "Give from_s and until_s on the clock of submit_s")
    first = (levels > 0).argmax()
    if moments_s[first] > problem.jobs.submit_s.max() + _YEAR_S:
        cause = f"no machine is in the pool until {moments_s[first]:,.0f} s, over a year after the last job's submit"
        raise InputError(cause, "Give from_s and until_s on the clock of submit_s")
    return moments_s[first:], levels[first:]


def saturated_window(problem: Problem) -> Window:
    """The pool has filled and mixed after twice the run time of the job in which a typical busy core finds itself.

    It is then measured until it has offered as many core-seconds as the jobs hold, or its last machine has left.
    """
    cpus, runtime_s = problem.lanes["needs"][problem.jobs.lane, CPUS], problem.jobs.runtime_s
    work = max(dot(cpus, runtime_s), 1.0)
    warm_up_s = max(2 * dot(cpus, runtime_s**2) / work, _LEAST_WARM_UP_S)
    moments_s, levels = _pool_cpus(problem)
    closes_s = math.inf if levels[-1] else moments_s[np.flatnonzero(levels)[-1] + 1]
    start_s = moments_s[0] + min(warm_up_s, (closes_s - moments_s[0]) / 3)
    moments_s = moments_s.clip(start_s)
    offered = np.append(0, np.cumsum(levels[:-1] * np.diff(moments_s)))
    last = offered.searchsorted(work) - 1
    end_s = moments_s[last] + (work - offered[last]) / levels[last] if levels[last] else closes_s
    return float(start_s), float(min(max(end_s, start_s + 2 * warm_up_s), closes_s))


def run_saturated(problem: Problem, settings: Array, window: Window | None, seed: int) -> tuple[State, Window]:
    """Jobs are drawn at random, and admitted so that as many cores wait as the pool has at the time."""
    cpus, runtime_s = problem.lanes["needs"][problem.jobs.lane, CPUS], problem.jobs.runtime_s
    pool_cpus, start_s = _pool_cpus(problem)[1].max(), float(problem.jobs.submit_s.min())
    work = max(dot(cpus, runtime_s), 1.0)
    window = window or saturated_window(problem)
    settings = settings.copy()
    settings["is_saturated"] = True
    expected = len(cpus) * pool_cpus * max(window[1] - start_s, 0) / work + 2 * pool_cpus
    problem = _with_skips(problem, expected)
    # Far fewer may be drawn than expected. But a stream that proves too short is replayed again from its start.
    length = min(int(min(1.5 * expected, max(_FIRST_STREAM_JOBS, 2 * len(cpus)))) + 100, MAX_STREAM_JOBS)
    while True:
        # A longer stream starts with the shorter one, so its length does not change the result.
        rows = (np.random.default_rng([seed, 1]).random(length) * len(cpus)).astype(np.int32)
        state = _simulate(problem, rows, settings, start_s, window, window[1], seed)
        nothing_can_run = len(state.attempts) == 0 and length >= 10 * len(cpus)
        if state.tally["submitted"][0] < length or nothing_can_run:
            return _admitted(state), window
        if length >= MAX_STREAM_JOBS:
            raise InputError(f"this window takes more than {MAX_STREAM_JOBS:,} jobs", "Give a shorter one")
        length = min(4 * length, MAX_STREAM_JOBS)


def _with_skips(problem: Problem, expected_draws: float) -> Problem:
    """Each draw that is passed over lengthens the stream, so a long one may pass over fewer."""
    terms = problem.sharing.terms.copy()
    affordable = min(_AFFORDABLE_SKIPS / expected_draws, _MOST_SKIPS_PER_ADMISSION)
    terms["skips_per_admission"] = max(affordable, min(MAX_STREAM_JOBS / expected_draws / 2 - 1, _FEW_SKIPS), 0)
    return replace(problem, sharing=problem.sharing._replace(terms=terms))


def _admitted(state: State) -> State:
    """Without the draws that were passed over, or never reached."""
    drawn = {name: getattr(state, name)[: state.tally["submitted"][0]] for name in ("jobs", "rows", "admissions_s")}
    if state.tally["skipped"][0]:
        is_kept = ~np.isnan(drawn["admissions_s"])
        state.attempts["job"] = (np.cumsum(is_kept) - 1)[state.attempts["job"]]
        drawn = {name: each.compress(is_kept) for name, each in drawn.items()}
    return state._replace(**drawn)


DEMANDS = {"recorded": run_recorded, "saturated": run_saturated}


def _simulate(
    problem: Problem, rows: Array, settings: Array, start_s: float, measured: Window, stop_s: float, seed: int
) -> State:
    random, settings = np.random.default_rng(seed), settings.copy()
    settings["first_cycle_s"] = start_s + random.random() * settings["cycle_s"]
    settings["measure_from_s"], settings["measure_until_s"] = measured
    settings["stop_at_s"] = stop_s
    return simulate(problem, rows, settings, start_s, random)
