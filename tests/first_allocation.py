"""Advice against the best single first request with one retry at the maximum (Tovar et al., 2018).

Both learn from the earlier half of the jobs, and are charged here, apart from Slotwise's own sums, for the later half.
Run this file for the table in docs/advice.md.
"""

import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import slotwise as sw

STEP_MIB, LOST_SHARE = 128, 0.5
PUBLIC_DATA = os.environ.get("SLOTWISE_PUBLIC_DATA")
TRACES = {
    "LANL CM-5": ("lanl_cm5_1994.swf.gz", 1024, 32_768),
    "OSPool GPU training": ("ospool_gpu_training_2025.csv", 64, 262_144),
}


def workflow(seed, sigma, ram_mib=65_536, steps=6, count=1200):
    """Synthetic steps whose peaks are lognormal, and whose users ask for enough for the largest."""
    random, tables = np.random.default_rng(seed), []
    for step in range(steps):
        sizes = random.lognormal(0, sigma, count)
        peaks_mib = np.minimum(np.ceil(random.uniform(500, 3000) * sizes), ram_mib)
        columns = {"user": "ann", "step": f"step{step}", "cpus": 1, "submit_s": random.uniform(0, 864_000, count)}
        columns |= {"runtime_s": random.lognormal(8, 0.5, count) * sizes**0.3, "peak_memory_mib": peaks_mib}
        tables.append(pd.DataFrame(columns).assign(request_memory_mib=2 ** np.ceil(np.log2(peaks_mib.max()))))
    return pd.concat(tables, ignore_index=True)


def trace(name):
    file, cpus, ram_mib = TRACES[name]
    with warnings.catch_warnings(action="ignore"):
        return sw.read_jobs(Path(PUBLIC_DATA, file)), cpus, ram_mib


def waste(jobs, steps_mib, most_mib):
    """In GiB-hours. A job that outgrows the last step is run once more, at the maximum."""
    peaks_mib, held_mib, is_done = jobs["peak_memory_mib"].to_numpy(), 0, np.zeros(len(jobs), bool)
    for step_mib in [*steps_mib, most_mib]:
        slot_mib = np.ceil(step_mib / STEP_MIB) * STEP_MIB
        held_mib = held_mib + np.where(is_done, 0, np.where(peaks_mib <= slot_mib, slot_mib, LOST_SHARE * slot_mib))
        is_done = is_done | (peaks_mib <= slot_mib)
    return (held_mib - peaks_mib) @ jobs["runtime_s"].to_numpy() / 1024 / 3600


def wastes(jobs, by, cpus, ram_mib):
    """Of the groups that have jobs in both halves. Where advice is withheld, each job keeps its own request."""
    jobs = jobs.dropna(subset=["peak_memory_mib", "request_memory_mib"]).query("peak_memory_mib <= @ram_mib")
    jobs = jobs.sort_values("submit_s", kind="stable")
    earlier, later, keys = jobs.iloc[: len(jobs) // 2], jobs.iloc[len(jobs) // 2 :], [by, "cpus"]
    machines = pd.DataFrame({"name": ["node"], "cpus": cpus, "ram_mib": ram_mib, "gpus": 8})
    table = sw.advise(sw.Policy(release="25.7"), machines, earlier, by).table.set_index(keys)
    known, found = dict(iter(earlier.groupby(keys))), pd.Series(0.0, ["jobs", "today", "first allocation", "advice"])
    for key, group in later.groupby(keys):
        if key in known:
            sizes_mib = np.unique(np.ceil(known[key]["peak_memory_mib"] / STEP_MIB) * STEP_MIB)
            best_mib = min(sizes_mib, key=lambda size_mib, key=key: waste(known[key], [size_mib], ram_mib))
            row, today = table.loc[key], waste(group, [group["request_memory_mib"].to_numpy()], ram_mib)
            steps_mib = [row["request_memory_mib"], *map(int, filter(None, row["retry_request_memory"].split(",")))]
            advice = today if row["reason"] else waste(group, steps_mib, ram_mib)
            found += [len(group), today, waste(group, [best_mib], ram_mib), advice]
    return found


if __name__ == "__main__":
    rows = {
        f"synthetic, sigma {sigma}": sum(wastes(workflow(seed, sigma), "step", 32, 65_536) for seed in range(10))
        for sigma in (0.25, 0.5, 1, 1.5)
    }
    for name in TRACES if PUBLIC_DATA else ():
        history, *shape = trace(name)
        rows[name] = wastes(history, "user", *shape)
    table = pd.DataFrame(rows).T
    print(table.round().assign(change=(table["advice"] / table["first allocation"] - 1).round(3)).to_string())
