"""Who gets the pool in a replay, beside who got it from real daemons."""

import numpy as np
import pandas as pd
import pytest

import slotwise as sw
from recorded import cases

SETTLED_S, SEEDS = 200, 12
MISSES = {
    "groups-memory-binds-consumption": "under a consumption policy real leftovers race with the negotiator's other "
    "matches for the same machine, and in a replay they come after them. The real runs differ among themselves too",
}


def replayed_counts(case, seeds):
    """For each seed, the running jobs of each queue entry."""
    machines = pd.DataFrame(case["machines"]).rename(columns={"memory_mb": "ram_mib"})
    queue = pd.DataFrame(case["queue"]).rename(columns={"accounting_group": "group"})
    names = [".".join(filter(None, [entry["accounting_group"], entry["user"]])) for entry in case["queue"]]
    queue["priority_factor"] = [case["priority_factors"].get(name, np.nan) for name in names]
    queue["submitter_ceiling"] = [case["ceilings"].get(name, np.nan) for name in names]
    entries = queue.index.repeat(queue.pop("count")).to_numpy()
    jobs = queue.loc[entries].assign(runtime_s=3000).reset_index(drop=True)
    policy = sw.Policy.parse(case["pool_config"] + case["config"], release=case["htcondor"])
    for seed in range(seeds):
        started = sw.replay(policy, machines, jobs, window=(0, SETTLED_S), seed=seed).attempts["job"]
        yield np.bincount(entries[started], minlength=len(queue)).tolist()


def recorded_counts(case):
    return [[entry["running"] for entry in run["queue"]] for run in case["observed"]["runs"]]


@pytest.mark.parametrize("case", cases("sharing.jsonl", lambda case: case["id"] not in MISSES))
def test_a_case_gives_the_counts_of_a_real_run(case):
    """The seed settles ties between the users of one group, so some seed must then do. Otherwise any must."""
    submitters = {(entry["accounting_group"], entry["user"]) for entry in case["queue"]}
    has_ties = len(submitters) > len({group for group, _ in submitters})
    agrees = (counts in recorded_counts(case) for counts in replayed_counts(case, SEEDS if has_ties else 2))
    assert any(agrees) if has_ties else all(agrees)


@pytest.mark.parametrize("case", cases("sharing.jsonl", lambda case: case["id"] in MISSES))
def test_a_known_miss_is_still_one_and_did_not_repeat(case):
    assert not case["observed"]["repeatable"] and next(replayed_counts(case, 1)) not in recorded_counts(case)
