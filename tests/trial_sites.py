"""The recorded trials as sites. Most have only observed.csv, so their tables are made from that."""

import pandas as pd

import slotwise as sw
from recorded import TRIALS, trial_policy

_RECORDED = {
    "start_s": "recorded_start_s",
    "end_s": "recorded_end_s",
    "machine": "recorded_machine",
    "slot_memory_mib": "recorded_slot_mib",
}


def history(run, writes_default=True, without=()):
    """A real history has the default's number in the request."""
    planned = pd.read_csv(TRIALS / "jobs.csv", dtype={"job": str}).drop(columns="submit_s")
    observed = pd.read_csv(TRIALS / run / "observed.csv", dtype={"job": str})
    jobs = planned.merge(observed[["job", "submit_s", *_RECORDED]].rename(columns=_RECORDED), on="job")
    if writes_default:
        jobs = jobs.fillna({"request_memory_mib": 4096 if run.startswith("default-4096") else 128})
    return jobs.drop(columns=list(without))


def site(config, run=None, **form):
    return sw.Scenario(trial_policy(config), pd.read_csv(TRIALS / "machines.csv"), history(run or config, **form))
