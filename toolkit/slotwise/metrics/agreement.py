"""How far a replay of today's policy agrees with what the history recorded."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from slotwise.errors import InputError
from slotwise.figures import counted, in_unit, listed
from slotwise.inputs.tables import WAITING
from slotwise.metrics.group_agreement import OTHER_SHARES, Groups, other_shares
from slotwise.metrics.mismatch import likely_causes
from slotwise.metrics.noise import seeds_from, side_by_side
from slotwise.model.history import FEW_JOBS, column_of, doubts, edited_count
from slotwise.model.spans import by_bin, high_level
from slotwise.results import Inputs, Result
from slotwise.simulation.run import Run
from slotwise.simulation.simulation import Simulation, run

SEEDS = 10
_FIGURES = {
    # A history is one run, and real runs of one policy differ by 5% in slots and by 19% in waits.
    "slot size": ("MiB", 0.08),
    "wait": ("s", 0.25),
    "busy cores": ("", 0.10),
    "kills": ("", 0.25),
}
_STEPS = 60
_MOST_SIZES = 10
Figures = dict[str, float]


@dataclass(frozen=True, eq=False, repr=False)
class Backtest(Result):
    study = "backtest"
    parts = ("agrees", "verdict", "causes", "table", "by_group", "busy_cores", "slot_sizes", "notes")

    inputs: Inputs
    agrees: bool | None
    """None if the history records nothing to hold the replay against."""
    verdict: str
    causes: dict[str, str]
    """The likely causes of a mismatch, likeliest first, each with its evidence."""
    table: pd.DataFrame
    """figure, unit, recorded, replayed (a mean over seeds), tolerance, agrees."""
    by_group: pd.DataFrame
    """With two accounting groups or more: group, jobs, recorded_wait_s, replayed_wait_s, wait_tolerance_s,
    recorded_share, replayed_share, share_tolerance, agrees. A share is of the busy cores while groups compete."""
    busy_cores: pd.DataFrame
    """time_s, recorded, replayed."""
    slot_sizes: pd.DataFrame
    """The commonest sizes: slot_memory_mib, and the number of jobs recorded and replayed."""
    notes: list[str]
    run: Run


class KnownReplays(NamedTuple):
    """What a study has run of today's policy already."""

    first: Run
    figures: Mapping[int, Figures]
    """`replayed_figures`, by seed."""


def backtest_of(today: Simulation, seed: int, seeds: int, known: KnownReplays | None = None) -> Backtest:
    history, numbers = today.intake.jobs, seeds_from(seed, seeds)
    if edited_count(history):
        raise InputError("these jobs are edited, so no history shows how they run", "Give the jobs as they ran")
    first, figures = known or KnownReplays(run(today, "recorded", None, numbers[0]), {})
    groups, cycle_s = Groups(history), float(today.settings["cycle_s"][0])
    recorded = _recorded(history, groups)

    def replayed_with(number: int) -> Figures:
        if number in figures:
            return figures[number]
        replay = first if number == numbers[0] else run(today, "recorded", None, number)
        return replayed_figures(replay, history, groups)

    replayed = pd.DataFrame(side_by_side(replayed_with, numbers))
    carried_kills = int(column_of(history, "recorded_earlier_kills").sum())
    table = _figures_table(recorded, replayed, cycle_s, carried_kills)
    by_group = groups.table(recorded, replayed, cycle_s)
    missed = table[~table["agrees"]]
    causes = likely_causes(
        first, history, dict(zip(missed["figure"], missed["replayed"] > missed["recorded"], strict=True))
    )
    if evidence := other_shares(by_group, counts_waits="wait" not in set(missed["figure"])):
        causes[OTHER_SHARES] = evidence
    agrees = False if causes or len(missed) else True if len(table) else None
    inputs = Inputs.of(today.policy, today.pool.classes, today.inputs.tables["jobs"], seed=seed, seeds=seeds)
    return Backtest(
        inputs.called_with(assumptions=today.assumptions),
        agrees,
        _verdict(agrees, table, causes, len(history)) + _on_carried_kills(carried_kills),
        causes,
        table,
        by_group,
        _busy_cores(first, history),
        _slot_sizes(first, history),
        [*doubts(history, today.pool), *first.notes],
        first,
    )


def _started(history: pd.DataFrame) -> pd.DataFrame:
    """Each job's last run, which is the one whose span a history has."""
    first_s = column_of(history, "recorded_start_s")
    end_s = column_of(history, "recorded_end_s").fillna(first_s + history["runtime_s"])
    runs = {"row": history.index, "cpus": history["cpus"], "start_s": end_s - history["runtime_s"], "end_s": end_s}
    return pd.DataFrame(runs)[_has_last_run(history)]


def _has_last_run(history: pd.DataFrame) -> pd.Series:
    return column_of(history, "recorded_start_s").notna() & (column_of(history, "recorded_outcome") != WAITING)


def _last_runs(replay: Run, history: pd.DataFrame) -> pd.DataFrame:
    attempts = replay.occupancy
    return attempts[_has_last_run(history).to_numpy()[attempts["row"]] & ~attempts["row"].duplicated(keep="last")]


def _recorded(history: pd.DataFrame, groups: Groups) -> Figures:
    started, outcomes = _started(history), column_of(history, "recorded_outcome")
    waits_s = column_of(history, "recorded_start_s") - history["submit_s"]
    kills = column_of(history, "recorded_kills").fillna((outcomes == "killed").astype(float).where(outcomes.notna()))
    return {
        "slot size": column_of(history, "recorded_slot_mib").mean(),
        "wait": waits_s.mean(),
        "busy cores": _busy_level(started) if len(started) else np.nan,
        "kills": kills.sum(min_count=1),
    } | groups.figures(waits_s, started)


def replayed_figures(replay: Run, history: pd.DataFrame, groups: Groups) -> Figures:
    """Over the jobs for which the history has the figure."""
    jobs, runs = replay.jobs, _last_runs(replay, history)
    has_slot, has_start = (column_of(history, f"recorded_{name}").notna() for name in ("slot_mib", "start_s"))
    return {
        "slot size": jobs["slot_memory_mib"][has_slot].mean(),
        "wait": jobs["wait_s"][has_start].mean(),
        "busy cores": _busy_level(runs),
        "kills": _kills_for_memory(jobs, history) + column_of(history, "recorded_earlier_kills").sum(),
    } | groups.figures(jobs["wait_s"], runs)


def _kills_for_memory(jobs: pd.DataFrame, history: pd.DataFrame) -> float:
    """As the history's are told: the job was above its request or its slot. With no counts, it shows the last only."""
    killed = jobs[jobs["kills"] > 0]
    killed = killed[killed["peak_memory_mib"] > np.fmin(killed["request_memory_mib"], killed["slot_memory_mib"])]
    is_counted = column_of(history, "recorded_kills").notna()[killed.index]
    return float(killed["kills"].where(is_counted, killed["abandoned"].astype(int)).sum())


def _busy_level(spans: pd.DataFrame) -> float:
    """The cores that are busy in the busiest quarter of the time."""
    cpus, start_s, end_s = (spans[name].to_numpy(np.float64) for name in ("cpus", "start_s", "end_s"))
    return high_level(cpus, start_s, end_s, 0.25)


def _figures_table(
    recorded: dict[str, float], replayed: pd.DataFrame, cycle_s: float, carried_kills: int
) -> pd.DataFrame:
    # A submit brings a real cycle forward, and a replay's cycles are evenly spaced.
    slack = {"slot size": 0, "wait": cycle_s, "busy cores": 1, "kills": 1}
    rows = []
    for figure, (unit, share) in _FIGURES.items():
        if not np.isnan(recorded[figure]):
            ours = replayed[figure]
            tested = recorded[figure] - (carried_kills if figure == "kills" else 0)
            tolerance = max(share * abs(tested), 3 * np.nan_to_num(ours.std()), slack[figure])
            agrees = bool(abs(ours.mean() - recorded[figure]) <= tolerance)
            rows.append((figure, unit, recorded[figure], ours.mean(), tolerance, agrees))
    columns = ["figure", "unit", "recorded", "replayed", "tolerance", "agrees"]
    return pd.DataFrame(rows, columns=columns).astype({"agrees": bool})


def _verdict(agrees: bool | None, table: pd.DataFrame, causes: dict[str, str], job_count: int) -> str:
    if agrees is None:
        return "This history cannot tell: it records no start times, slot sizes or outcomes."
    if agrees:
        loose = table["figure"][(table["tolerance"] >= table["recorded"]) & (table["recorded"] > 0)].tolist()
        weaknesses = [f"it has only {counted(job_count, 'job')}"] * (job_count < FEW_JOBS)
        weaknesses += [f"the replay's {listed(loose)} could be twice as large and still agree"] * bool(loose)
        weak = f" That is a weak test: {', and '.join(weaknesses)}." if weaknesses else ""
        return f"The replay agrees with the history, in {listed(table['figure'].tolist())}.{weak}"
    return disagreement("The replay does not agree with the history", table, causes)


def _on_carried_kills(count: int) -> str:
    if not count:
        return ""
    return (
        f" The replay copies {counted(count, 'kill')} from the history, because retries have overwritten the requests "
        "that led to them."
    )


def disagreement(lead: str, table: pd.DataFrame, causes: Mapping[str, str]) -> str:
    gaps = [
        f"{row.figure} {in_unit(row.replayed, row.unit)} against {in_unit(row.recorded, row.unit)} recorded"
        for row in table[~table["agrees"]].itertuples()
    ]
    cause = f"the likely cause: {next(iter(causes))}" if causes else "no one cause stands out"
    return f"{lead} ({cause}){': ' if gaps else ''}{listed(gaps)}."


def _busy_cores(replay: Run, history: pd.DataFrame) -> pd.DataFrame:
    started, first_s = _started(history), replay.window[0]
    step_s = (np.nanmax([replay.window[1], started["end_s"].max()]) - first_s) / _STEPS
    table = pd.DataFrame({"time_s": first_s + step_s * (np.arange(_STEPS) + 0.5)})
    for name, spans in {
        "recorded": started,
        "replayed": _last_runs(replay, history) if len(started) else replay.occupancy,
    }.items():
        starts_s, ends_s = (np.maximum(spans[edge].to_numpy(np.float64) - first_s, 0) for edge in ("start_s", "end_s"))
        cores = by_bin(spans["cpus"].to_numpy(np.float64), starts_s, ends_s, step_s, _STEPS) / step_s
        table[name] = cores if len(spans) else np.nan
    return table


def _slot_sizes(replay: Run, history: pd.DataFrame) -> pd.DataFrame:
    recorded = column_of(history, "recorded_slot_mib").dropna()
    replayed = replay.jobs["slot_memory_mib"].reindex(recorded.index)
    counts = pd.DataFrame({"recorded": recorded.value_counts(), "replayed": replayed.value_counts()}).fillna(0)
    commonest = counts.loc[counts.max(axis="columns").nlargest(_MOST_SIZES).index].sort_index()
    return commonest.astype(np.int64).rename_axis("slot_memory_mib").reset_index()
