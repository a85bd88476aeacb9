"""How often real use would pass a machine's RAM, and what that would cost.

A history holds peaks, not curves. So the answer is a range: at its high end the jobs on a machine are all at their
peaks, and at its low end each is there for part of its run, independently of the others. Which jobs share a machine
comes from replays, in which one user's like jobs land together as they do in a real pool.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.figures import amount_range, percent_range, rough_percent
from slotwise.metrics.measures import DEMAND_WORDS
from slotwise.metrics.never_started import sentence_on
from slotwise.metrics.standing import Footing
from slotwise.model.assumptions import Assumptions
from slotwise.results import Inputs, Result
from slotwise.simulation.run import Run

RISK_SEEDS = 3
_MOMENTS = 600
_GRID = 512
_ENDS = ["share_low", "share_high", "lost_low_core_hours", "lost_high_core_hours"]
_FIGURES = [*_ENDS, "worst_excess_mib"]


@dataclass(frozen=True, eq=False, repr=False)
class Risk(Result):
    study = "risk"
    parts = ("verdict", "standing", "cautions", "is_known", "low", "high", "table", "notes")

    inputs: Inputs
    verdict: str
    reading: str
    """The verdict without what it stands on."""
    standing: str
    """checked, unchecked or contradicted: whether today's policy, replayed, reproduces the history."""
    cautions: list[str]
    is_known: bool
    """False if no job has a measured peak. The figures are then NaN."""
    low: float
    high: float
    """The share of its time for which a machine of the worst class is out of RAM, under the worse demand."""
    table: pd.DataFrame
    """By class and demand: machines, ram_mib, advertised_mib, share_low, share_high, lost_low_core_hours,
    lost_high_core_hours and worst_excess_mib."""
    notes: list[str]

    @property
    def needs_full_queue(self) -> bool:
        """Whether machines run out of RAM, but never with the jobs as they came."""
        return self.high > 0 and not self.table.query("demand == 'recorded'")["share_high"].any()

    @property
    def how_often(self) -> str:
        when = ", but only with a full queue" if self.needs_full_queue else ""
        return f"{percent_range(self.low, self.high)} of the time{when}"


def risk_of(inputs: Inputs, tables: Sequence[pd.DataFrame], recorded: Run, ground: Footing) -> Risk:
    """`tables` are results of `overruns`, and `recorded` is one of their replays, of the jobs as they came."""
    assumptions = recorded.assumptions
    table = mean_overruns(tables)
    measured = float(recorded.jobs["peak_memory_mib"].notna().mean())
    notes = [
        "The risk is a range. At its high end, the jobs on a machine are all at their peaks. At its low end each job "
        f"is at its peak for {assumptions.time_at_peak:.0%} of its run, independently of the others. Otherwise it "
        f"uses {assumptions.use_off_peak:.0%} of its peak.",
        "When a job's start takes a machine past its RAM, the kernel is taken to kill that job. The high end counts "
        "its whole run as lost, and the low end half. The system's own use of memory is not counted.",
    ]
    if not measured:
        table[_FIGURES] = np.nan
        backed = "no more" if (table["advertised_mib"] <= table["ram_mib"]).all() else "more"
        reading = (
            f"The risk of running out of RAM cannot be known without usage figures; machines advertise {backed} "
            "memory than they have."
        )
        low, high, notes = np.nan, np.nan, []
    else:
        low, high = float(table["share_low"].max()), float(table["share_high"].max())
        reading = _reading(table, low, high)
    if 0 < measured < 1:
        notes.append(f"With no measured peak, {rough_percent(1 - measured)} of the jobs are taken to fill their slots.")
    reading = f"{sentence_on(recorded, 'never start, and so use no RAM')} {reading}".lstrip()
    verdict = ground.stated(f"{reading} {ground.left_open}".rstrip())
    return Risk(inputs, verdict, reading, ground.standing, ground.cautions, bool(measured), low, high, table, notes)


def mean_overruns(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """By class and demand. The worst class is chosen from these means: each seed's own worst would overstate it."""
    grouped = pd.concat(tables).groupby(["class", "demand"], sort=False)
    table = grouped.mean().assign(worst_excess_mib=grouped["worst_excess_mib"].max()).reset_index()
    return table.astype({"machines": np.int64})


def _reading(table: pd.DataFrame, low: float, high: float) -> str:
    if not high:
        return "No machine runs out of RAM, even if all peaks coincide."
    worst = table.loc[table["share_high"].idxmax()]
    lost = table[table["demand"] == worst["demand"]][_ENDS].sum()
    return (
        f"Machines would be out of RAM for {percent_range(low, high)} of the time "
        f"(class `{worst['class']}`, with {DEMAND_WORDS[worst['demand']]}), and the pool would lose "
        f"{amount_range(lost['lost_low_core_hours'], lost['lost_high_core_hours'])} core-hours to that."
    )


def overruns(replay: Run, baseline_slots_mib: pd.Series | None = None, with_low_end: bool = True) -> pd.DataFrame:
    """A row for each class. A job with no peak counts at its baseline slot, or else at the slot that it has."""
    pool = replay.pool
    # The replay has watched each machine's RAM, but knew of no baseline.
    may_pass = replay.passed_ram | (baseline_slots_mib is not None)
    if not may_pass.any():
        figures = dict.fromkeys(_FIGURES, 0.0)
        sizes = {name: column.to_numpy() for name, column in pool.class_sizes.items()}
        return pd.DataFrame({"class": pool.class_sizes.index, "demand": replay.demand, **sizes, **figures})
    attempts = replay.occupancy
    attempts = attempts[(attempts["end_s"] > attempts["start_s"]) & may_pass[attempts["machine_row"]]]
    stand_in = attempts["slot_memory_mib"]
    if baseline_slots_mib is not None:
        stand_in = attempts["row"].map(baseline_slots_mib).fillna(stand_in)
    attempts = attempts.assign(peak_memory_mib=attempts["peak_memory_mib"].fillna(stand_in))
    spells = _spells_over_ram(attempts, pool.machines["ram_mib"].to_numpy())
    spells["class"] = pool.class_labels[spells["machine_row"]]
    table, by_class = pool.class_sizes.copy(), spells.groupby("class")
    present_s = pd.Series(replay.present_s).groupby(pool.class_labels).sum()
    table["share_high"] = by_class["seconds"].sum() / present_s
    table["lost_high_core_hours"] = by_class["started_core_s"].sum() / 3600
    table["worst_excess_mib"] = spells[spells["seconds"] > 0].groupby("class")["excess_mib"].max()
    moments = max(_MOMENTS // max(by_class.ngroups, 1), 20)
    chances = {name: _mean_chance(own, attempts, replay, moments) for name, own in by_class if with_low_end}
    table["share_low"] = table["share_high"] * pd.Series(chances, dtype=np.float64)
    table["lost_low_core_hours"] = table["lost_high_core_hours"] * pd.Series(chances, dtype=np.float64) / 2
    table = table.fillna(0).assign(demand=replay.demand).reset_index()
    return table[["class", "demand", "machines", "ram_mib", "advertised_mib", *_FIGURES]]


def _spells_over_ram(attempts: pd.DataFrame, ram_mib: Array) -> pd.DataFrame:
    """Each start or end after which the peaks on a machine pass its RAM, and how long it stays as it is."""
    machine, peak_mib, start_s, end_s, cpus = (
        attempts[name].to_numpy() for name in ("machine_row", "peak_memory_mib", "start_s", "end_s", "cpus")
    )
    machines, times_s = np.tile(machine, 2), np.concatenate([end_s, start_s])
    order = np.lexsort((times_s, machines))
    machines, times_s = machines[order], times_s[order]
    # Whole KiB, so that the sum over all machines comes back to exactly nothing after each.
    peak_kib = np.round(peak_mib * 1024).astype(np.int64)
    excess_mib = np.cumsum(np.concatenate([-peak_kib, peak_kib])[order]) / 1024 - ram_mib[machines]
    over = np.flatnonzero(excess_mib > 0)
    return pd.DataFrame(
        {
            "machine_row": machines[over],
            "time_s": times_s[over],
            "seconds": times_s[over + 1] - times_s[over],
            "excess_mib": excess_mib[over],
            "started_core_s": np.concatenate([np.zeros(len(cpus)), cpus * (end_s - start_s)])[order][over],
        }
    )


def _mean_chance(spells: pd.DataFrame, attempts: pd.DataFrame, replay: Run, moments: int) -> float:
    """Over evenly spaced moments of the spells, the chance that independent jobs pass the RAM."""
    elapsed_s = spells["seconds"].cumsum().to_numpy()
    picks = np.searchsorted(elapsed_s, (np.arange(moments) + 0.5) / moments * elapsed_s[-1])
    chosen = spells.iloc[picks].value_counts(["machine_row", "time_s"])
    rows_of = attempts.groupby("machine_row").indices
    start_s, end_s, peak_mib = (attempts[name].to_numpy() for name in ("start_s", "end_s", "peak_memory_mib"))
    ram_mib, total = replay.pool.machines["ram_mib"].to_numpy(), 0.0
    for (machine, time_s), weight in chosen.items():
        rows = rows_of[machine]
        running = rows[(start_s[rows] <= time_s) & (time_s < end_s[rows])]
        total += weight * chance_of_passing(peak_mib[running], ram_mib[machine], replay.assumptions)
    return total / moments


def chance_of_passing(peaks_mib: Array, ram_mib: float, assumptions: Assumptions) -> float:
    """Rises are rounded down to a grid, so this is never above the exact chance."""
    rises_mib = peaks_mib * (1 - assumptions.use_off_peak)
    room_mib = ram_mib - (peaks_mib - rises_mib).sum()
    if room_mib <= 0:
        return float(room_mib < 0)
    within = np.zeros(_GRID + 1)
    within[0], passed = 1.0, 0.0
    for cells in np.minimum(rises_mib / room_mib * _GRID, _GRID + 1).astype(np.int64):
        risen = within * assumptions.time_at_peak
        within -= risen
        within[cells:] += risen[: _GRID + 1 - cells]
        passed += risen[_GRID + 1 - cells :].sum()
    return float(passed)
