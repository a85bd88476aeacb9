"""Who gets the pool in a replay, beside who got it from real daemons."""

import numpy as np
import pandas as pd

import slotwise as sw

SETTLED_S, SEEDS = 200, range(12)


def inputs_of(case):
    machines = pd.DataFrame(case["machines"]).rename(columns={"memory_mb": "ram_mib"})
    queue = pd.DataFrame(case["queue"]).rename(columns={"accounting_group": "group"})
    names = [".".join(filter(None, [entry["accounting_group"], entry["user"]])) for entry in case["queue"]]
    queue["priority_factor"] = [case["priority_factors"].get(name, np.nan) for name in names]
    queue["submitter_ceiling"] = [case["ceilings"].get(name, np.nan) for name in names]
    jobs = queue.loc[queue.index.repeat(queue["count"])].drop(columns=["count", "owner"], errors="ignore")
    policy = sw.Policy.parse(case["pool_config"] + case["config"], release=case["htcondor"])
    return policy, machines, jobs.assign(runtime_s=3000).reset_index(drop=True), jobs.index.to_numpy()


def replayed_counts(case):
    """For each seed, the running jobs of each queue entry. The seed settles ties between users."""
    policy, machines, jobs, entries = inputs_of(case)
    for seed in SEEDS:
        started = sw.replay(policy, machines, jobs, window=(0, SETTLED_S), seed=seed).attempts["job"]
        yield np.bincount(entries[started], minlength=len(case["queue"])).tolist()


def recorded_counts(case):
    return [entry["running"] for entry in case["observed"]["runs"][0]["queue"]]
