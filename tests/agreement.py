"""Whole replays beside real pools that ran the same jobs. `make trust` writes the errors into the manual."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import slotwise as sw
from recorded import RECORDINGS, TRIALS, trial_policy

POLICIES = ["stock", "quantize-2048", "overcommit", "default-4096", "worklife-0"]
TIMELINES = sorted((RECORDINGS / "timelines").iterdir())
GROUP_TRIALS = RECORDINGS / "trial-groups"
GROUP_POLICIES = ["baseline", "quantize-2048", "overcommit", "default-4096"]
SEEDS = range(20)
TOLERANCES = {"makespan_s": 0.06, "mean_wait_s": 0.15, "mean_slot_memory_mib": 0.06}
HEADINGS = {"makespan_s": "Makespan", "mean_wait_s": "Mean wait", "mean_slot_memory_mib": "Mean slot"}


def mean_figures(policy, machines, jobs, baseline=None):
    """Those of TOLERANCES, and each accounting group's mean wait."""

    def figures(run):
        waits_s = run.jobs["wait_s"].groupby(jobs["group"]).mean().to_dict() if "group" in jobs else {}
        return run.summary | {"makespan_s": run.window[1] - run.window[0]} | waits_s

    runs = pd.DataFrame([figures(sw.replay(policy, machines, jobs, seed=seed, baseline=baseline)) for seed in SEEDS])
    return runs[[*TOLERANCES, *sorted(set(jobs.get("group", [])))]].mean()


def errors_against(ours, folder, name):
    """Relative to the mean of the policy's real runs."""
    summaries = [json.loads(path.read_text()) for path in folder.glob(f"{name}*/summary.json")]
    real = pd.DataFrame([summary | summary.get("mean_wait_by_group_s", {}) for summary in summaries])
    return ours / real[ours.index].mean() - 1


def trial_errors(name):
    ours = mean_figures(
        trial_policy(name), sw.read_machines(TRIALS / "machines.csv"), sw.read_jobs(TRIALS / "jobs.csv")
    )
    return errors_against(ours, TRIALS, name)


def group_trial_errors(name):
    """Predicted from the tools' output for the baseline, and the lines that the policy adds to it."""
    folder = GROUP_TRIALS / "baseline"
    today = sw.Policy.read(folder / "config.txt", release="25.7.2")
    old, new = ((GROUP_TRIALS / each / "policy.conf").read_text().splitlines() for each in ("baseline", name))
    proposal = today.updated(**dict(line.split(" = ", 1) for line in new if line not in old))
    machines, jobs = sw.read_machines(folder / "status.txt.gz"), sw.read_jobs(folder / "history.txt.gz")
    return errors_against(mean_figures(proposal, machines, jobs, today), GROUP_TRIALS, name)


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


def table_of(errors_of, names):
    errors = pd.DataFrame({name: errors_of(name) for name in names}).T
    rows = [
        ["Policy", *(HEADINGS.get(figure, f"Wait, {figure}") for figure in errors)],
        *([name, *map("{:+.1%}".format, row)] for name, row in errors.iterrows()),
        ["mean size of the error", *map("{:.1%}".format, errors.abs().mean())],
    ]
    heading, *lines = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([heading, "|---" * len(rows[0]) + "|", *lines])


def sections():
    others = sorted(map(timeline_error, TIMELINES))
    smaller = f"On {len(others)} smaller runs, the makespan is off by {others[0]:+.1%} to {others[-1]:+.1%}."
    return f"{table_of(trial_errors, POLICIES)}\n\n{smaller}", table_of(group_trial_errors, GROUP_POLICIES)


if __name__ == "__main__":
    page, mark = Path(__file__).parents[1] / "docs" / "trust.md", "<!-- make trust -->"
    parts = page.read_text(encoding="utf-8").split(mark)
    parts[1::2] = [f"\n\n{section}\n\n" for section in sections()]
    print(*parts[1::2])
    page.write_text(mark.join(parts), encoding="utf-8")
