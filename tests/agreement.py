"""Whole replays beside real pools that ran the same jobs. `make trust` writes the errors into the manual."""

import json
from pathlib import Path

import numpy as np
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


def recorded_delays_s():
    """The timelines' means: from a cycle to a new claim's first job, and what a job takes beyond its sleep.

    Their times are whole seconds, but the mean of many differences still gives the fraction.
    """
    claims_s, starts_s = [], []
    for path in TIMELINES:
        observed = json.loads(path.read_text())["observed"]
        cycles_s = [cycle["t"] for cycle in observed["negotiation_cycles"] if cycle["matches"]]
        for job in observed["jobs"]:
            starts_s.append(job["end"] - job["start"] - job["sleep_seconds"])
            if not job["reused_claim"]:
                claims_s.append(job["start"] - max(cycle_s for cycle_s in cycles_s if cycle_s <= job["start"]))
    return np.mean(claims_s), np.mean(starts_s)


def as_markdown():
    trials = pd.DataFrame({name: trial_errors(name) for name in POLICIES}).T
    lines = ["| Policy | Makespan | Mean wait | Mean slot |", "|---|---|---|---|"]
    lines += [f"| {name} | {' | '.join(map('{:+.1%}'.format, errors))} |" for name, errors in trials.iterrows()]
    lines += [f"| mean size of the error | {' | '.join(map('{:.1%}'.format, trials.abs().mean()))} |", ""]
    others = sorted(map(timeline_error, TIMELINES))
    lines += [f"On {len(others)} smaller runs, the makespan is off by {others[0]:+.1%} to {others[-1]:+.1%}."]
    return "\n".join(lines)


if __name__ == "__main__":
    page, mark = Path(__file__).parents[1] / "docs" / "trust.md", "<!-- make trust -->"
    before, _, after = page.read_text(encoding="utf-8").split(mark)
    print(figures := as_markdown())
    page.write_text(mark.join([before, f"\n\n{figures}\n\n", after]), encoding="utf-8")
