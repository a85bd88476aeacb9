"""Jobs that a change keeps from ever starting. Their absence makes room, and must not pass for a gain."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.figures import counted
from slotwise.metrics.measures import KILLS, WAIT, WORK, figures_of
from slotwise.metrics.noise import side_by_side
from slotwise.simulation.encoding import column
from slotwise.simulation.run import Run
from slotwise.simulation.simulation import Simulation, run

COUNTED_AS_TODAY = (
    "Jobs that would no longer start leave room for others. The other figures do not count that as a gain."
)
_FLATTERED_COSTS = [WAIT, "p95_wait_s", KILLS, "jobs_held", "wasted_gib_hours", "stranded_core_hours"]


class ShutOut(NamedTuple):
    """The jobs that start today, and never under a proposal."""

    rows: Array
    """Marks them in today's jobs table."""
    has_strangers: bool
    """Whether more such jobs are in the proposal's table alone."""
    clause: str
    cautions: list[str]


def newly_shut_out(before: Run, after: Run) -> ShutOut:
    """Both are replays of all the jobs as they came. Two tables of jobs are paired by the jobs' names."""
    was_out, is_out = never_start(before), never_start(after)
    old_names, new_names = (each.jobs["job"].sort_index() for each in (before, after))
    if old_names.equals(new_names):
        rows = new_rows = is_out & ~was_out
    else:
        new_rows = is_out & ~new_names.isin(old_names[was_out]).to_numpy()
        rows = old_names.isin(new_names[new_rows]).to_numpy()
    clause, cautions = "", []
    if new_rows.any():
        clause = f"{new_rows.sum():,} of {counted(len(new_rows), 'job')} would never start {described(after, new_rows)}"
    if rows.any():
        cautions.append(COUNTED_AS_TODAY)
    if (shared := is_out & ~new_rows).any():
        cautions.append(
            f"Changed or not, the pool never starts {counted(shared.sum(), 'job')} {described(after, shared)}."
        )
    return ShutOut(rows, bool(new_rows.sum() > rows.sum()), clause, cautions)


def never_start(replay: Run) -> Array:
    """For each row of the jobs table, in a replay of all the jobs as they came."""
    return (replay.jobs["starts"] == 0).sort_index().to_numpy()


def described(replay: Run, rows: Array) -> str:
    """The commonest reason of the marked jobs, in brackets."""
    names = replay.jobs["job"].sort_index()[rows]
    reasons = replay.unfinished["reason"][replay.unfinished["job"].isin(names)].value_counts()
    return f"({'mostly: ' if len(reasons) > 1 else ''}{reasons.index[0]})"


def sentence_on(replay: Run, ending: str) -> str:
    """Empty if all jobs start."""
    rows = never_start(replay)
    return f"{rows.sum():,} of {counted(len(rows), 'job')} {ending} {described(replay, rows)}." if rows.any() else ""


def figures_without(today: Simulation, rows: Array, seeds: Sequence[int]) -> pd.DataFrame:
    """The marked jobs are turned away at the door, so that a seed still draws the same stream of the others."""
    jobs = today.problem.jobs._replace(is_rejected=column(today.problem.jobs.is_rejected | rows, np.bool_))
    rest = replace(today, problem=replace(today.problem, jobs=jobs))

    def figures(seed: int) -> dict[str, float]:
        return figures_of(run(rest, "recorded", None, seed)) | figures_of(run(rest, "saturated", None, seed))

    return pd.DataFrame(side_by_side(figures, seeds))


def unflattered(proposal: pd.DataFrame, today: pd.DataFrame, today_without: pd.DataFrame) -> pd.DataFrame:
    """The proposal's figures, less what today's policy gains by the mere absence of the same jobs.

    Each table has a row for each seed and a column for each figure.
    """
    figures = proposal.copy()
    relief = today[_FLATTERED_COSTS] - today_without[_FLATTERED_COSTS]
    for name in relief.columns[relief.mean() > 0]:
        figures[name] = (figures[name] + relief[name].fillna(0)).clip(lower=0)
    if today_without[WORK].mean() > today[WORK].mean():
        figures[WORK] *= (today[WORK] / today_without[WORK].where(today_without[WORK] > 0)).fillna(1)
    return figures
