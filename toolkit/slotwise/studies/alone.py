"""What a policy does to each job when no other job is in its way. There is no noise in that."""

from dataclasses import replace

import numpy as np
import pandas as pd

from slotwise.policy.policy import Policy
from slotwise.studies.encoding import column
from slotwise.studies.replay import run
from slotwise.studies.simulation import Simulation

_MOST_CLASSES = 50
_TREATMENT = ["request_memory_mib", "slot_memory_mib", "starts", "kills", "finished"]


def alone(simulation: Simulation, policy: Policy | None = None) -> pd.DataFrame:
    """For each row of the jobs: its request, slot, starts, kills, and whether it finishes."""
    policy = policy or simulation.policy
    classes = simulation.pool.classes.query("count > 0").assign(count=1)
    if len(classes) > _MOST_CLASSES and not policy.machine_classes:
        classes = classes.groupby([classes["cpus"], classes["ram_mib"] // 1024]).head(1)
    spaced = simulation.under(policy, classes)
    spaced.settings["poll_s"] = 0
    gaps_s = 3 * spaced.problem.jobs.runtime_s + 3 * spaced.settings["cycle_s"]
    jobs = spaced.problem.jobs._replace(submit_s=column(np.cumsum(gaps_s) - gaps_s))
    spaced = replace(spaced, problem=replace(spaced.problem, jobs=jobs))
    return run(spaced, "recorded", None, 0).jobs[_TREATMENT]


def differing_jobs(first: pd.DataFrame, second: pd.DataFrame) -> int:
    """Both are the `.jobs` of a run, or results of `alone`."""
    return int((first[_TREATMENT].fillna(-1) != second[_TREATMENT].fillna(-1)).any(axis="columns").sum())
