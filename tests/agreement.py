"""Whole replays beside real pools that ran the same jobs. To print the errors: python tests/agreement.py"""

import json

import pandas as pd

import slotwise as sw
from recorded import RECORDINGS, TRIALS

POLICIES = ["stock", "quantize-2048", "overcommit", "default-4096", "worklife-0"]
TIMELINES = sorted((RECORDINGS / "timelines").iterdir())
SEEDS = range(20)
TOLERANCES = {"makespan_s": 0.06, "mean_wait_s": 0.15, "mean_slot_memory_mib": 0.06}


def mean_figures(policy, machines, jobs):
    runs = pd.DataFrame([sw.replay(policy, machines, jobs, seed=seed).summary for seed in SEEDS])
    return runs.assign(makespan_s=runs["window_end_s"] - runs["window_start_s"])[list(TOLERANCES)].mean()


def trial_errors(name):
    """Relative to the mean of the policy's real runs."""
    real = pd.DataFrame([json.loads(path.read_text()) for path in TRIALS.glob(f"{name}*/summary.json")])
    policy = sw.Policy.read(TRIALS / name / "policy.conf", release="25.7.2")
    ours = mean_figures(policy, sw.read_machines(TRIALS / "machines.csv"), sw.read_jobs(TRIALS / "jobs.csv"))
    return ours / real[list(TOLERANCES)].mean() - 1


def timeline_error(path):
    case = json.loads(path.read_text())
    machines = pd.DataFrame(case["machines"]).rename(columns={"memory_mb": "ram_mib"})
    names = {"owner": "user", "submit": "submit_s", "sleep_seconds": "runtime_s", "request_cpus": "cpus"}
    names["request_memory"] = "request_memory_mib"
    jobs = pd.DataFrame(case["observed"]["jobs"])[list(names)].rename(columns=names)
    policy = sw.Policy.parse(case["pool_config"] + case["config"], release="25.7.2")
    return mean_figures(policy, machines, jobs)["makespan_s"] / case["observed"]["makespan"] - 1


if __name__ == "__main__":
    print(pd.DataFrame({name: trial_errors(name) for name in POLICIES}).T.map("{:+.1%}".format), end="\n\n")
    print(pd.Series({path.stem: f"{timeline_error(path):+.1%}" for path in TIMELINES}).to_string())
