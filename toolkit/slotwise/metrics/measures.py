"""The figures by which policies are compared."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from slotwise.simulation.ledger import WASTE_IN_SLOTS
from slotwise.simulation.run import Run


class Figure(NamedTuple):
    label: str
    unit: str
    demand: str
    least_share: float
    """A smaller change is within the model's own error, however steady it is."""
    good_sign: int = 0
    """1 if more is better, -1 if less is, and 0 if it only explains."""


DEMAND_WORDS = {"recorded": "the jobs as they came", "saturated": "a full queue"}
WORK, WAIT, KILLS, ABANDONED = "finished_core_hours", "mean_wait_s", "attempts_killed", "abandoned_core_hours"
NEVER_STARTED = "jobs_never_started"
FIGURES = {
    WORK: Figure("Finished work", "core-hours", "saturated", 0.01, 1),
    WAIT: Figure("Mean wait", "s", "recorded", 0.05, -1),
    KILLS: Figure("Attempts killed", "", "recorded", 0.01, -1),
    ABANDONED: Figure("Abandoned work", "core-hours", "recorded", 0, -1),
    "p95_wait_s": Figure("95th percentile wait", "s", "recorded", 0.05),
    "jobs_held": Figure("Jobs held", "", "recorded", 0.01),
    "jobs_abandoned": Figure("Jobs abandoned", "", "recorded", 0),
    NEVER_STARTED: Figure("Jobs that never start", "", "recorded", 0),
    "mean_slot_memory_mib": Figure("Mean slot", "MiB", "recorded", 0.02),
    "wasted_gib_hours": Figure("Wasted in slots", "GiB-hours", "recorded", 0.02),
    "stranded_core_hours": Figure("Stranded cores", "core-hours", "saturated", 0.05),
}
_CORE_BOUNDS = {1: "1 core", 7: "2-7 cores", np.inf: "8+ cores"}
_GIB_BOUNDS = (1, 2, 4, 8, 16, 32, 64)
SIZES = [
    f"{cores}, {memory} GiB"
    for cores in _CORE_BOUNDS.values()
    for memory in [*(f"up to {bound}" for bound in _GIB_BOUNDS), f"over {_GIB_BOUNDS[-1]}"]
]


def figures_of(replay: Run) -> dict[str, float]:
    """Those that its kind of demand can tell."""
    found = replay.summary | {
        NEVER_STARTED: replay.summary["jobs"] - replay.summary["jobs_started"],
        "wasted_gib_hours": replay.amount("memory", *WASTE_IN_SLOTS),
        "stranded_core_hours": replay.amount("cpus", "stranded"),
    }
    names = (name for name, figure in FIGURES.items() if figure.demand == replay.demand)
    return {name: np.nan if found[name] is None else float(found[name]) for name in names}


def size_classes(jobs: pd.DataFrame) -> pd.Series:
    """For each of a run's `.jobs`, one of SIZES."""
    cores = np.searchsorted(list(_CORE_BOUNDS), jobs["cpus"])
    memory = np.searchsorted(_GIB_BOUNDS, jobs["request_memory_mib"].fillna(0) / 1024)
    return pd.Series(pd.Categorical.from_codes(cores * (len(_GIB_BOUNDS) + 1) + memory, SIZES), jobs.index)
