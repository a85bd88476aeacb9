"""Synthetic pools that each have one thing wrong with them, and clustered workloads."""

import numpy as np
import pandas as pd

from tables import machine, policy

POOL = machine(16, 32_768, count=4)


def stream(seed, count=1200, load=1.0, runtime_s=3600, **columns):
    """Honest one-core jobs that offer this load to POOL. A column may be a function of the generator and the table."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "user": random.choice(["ann", "ben", "cy"], count),
            "submit_s": np.sort(random.uniform(0, count * runtime_s / 64 / load, count)),
            "runtime_s": runtime_s * random.uniform(0.5, 1.5, count),
            "cpus": 1,
            "request_memory_mib": random.choice([1024.0, 1536, 2048], count),
        }
    )
    use = {"peak_memory_mib": lambda random, jobs: jobs["request_memory_mib"] * random.uniform(0.8, 0.95, count)}
    for name, cells in (columns | {name: columns.get(name, cells) for name, cells in use.items()}).items():
        table[name] = cells(random, table) if callable(cells) else cells
    return table


def between(low, high):
    return lambda random, jobs: random.uniform(low, high, len(jobs))


def planted(name, seed):
    """A policy, machines and jobs."""
    plain, small = policy(), between(700, 1000)
    static = "SLOT_TYPE_1 = cpus=4, mem=25%\nNUM_SLOTS_TYPE_1 = 4\nSLOT_TYPE_1_PARTITIONABLE = false"
    quotas = "GROUP_NAMES = a, b\nGROUP_QUOTA_a = 20\nGROUP_QUOTA_b = 44"

    def some_wide(random, jobs):
        return np.where(random.random(len(jobs)) < 0.3, 4, 1)

    def large_first(_, jobs):
        return np.where(jobs.index < 30, 8192, 1024)

    def greedy(_, jobs):
        return np.where(jobs["user"] == "ben", 8192, 1024)

    def some_over(random, jobs):
        return np.where(random.random(len(jobs)) < 0.5, 1500, 900)

    today, machines, columns = {
        "sound": (plain, POOL, {}),
        "default": (
            policy(JOB_DEFAULT_REQUESTMEMORY=6144),
            POOL,
            {"request_memory_mib": np.nan, "peak_memory_mib": small},
        ),
        "small default": (plain, POOL, {"request_memory_mib": np.nan, "peak_memory_mib": small}),
        "rounding": (policy(MODIFY_REQUEST_EXPR_REQUESTMEMORY="quantize(RequestMemory, {4096})"), POOL, {}),
        "users": (plain, POOL, {"request_memory_mib": greedy, "peak_memory_mib": small}),
        "reuse": (policy(CLAIM_WORKLIFE=-1), POOL, {"cpus": some_wide, "runtime_s": 1800, "count": 2000}),
        "reuse after large jobs": (policy(CLAIM_WORKLIFE=-1), POOL, {"request_memory_mib": large_first, "load": 4}),
        "no reuse": (policy(CLAIM_WORKLIFE=0), POOL, {"runtime_s": 90}),
        "layout": (policy(static), POOL, {}),
        "hardware": (plain, machine(16, 12_288, count=4), {}),
        "kills": (plain, POOL, {"request_memory_mib": 1024, "peak_memory_mib": some_over}),
        "retries": (
            plain,
            POOL,
            {"request_memory_mib": 512, "peak_memory_mib": 1500, "retry_request_memory": "1024, 2048"},
        ),
        "quota": (policy(quotas), POOL, {"group": "a"}),
        "limit": (policy(MATLAB_LIMIT=20), POOL, {"concurrency_limits": "matlab"}),
        "ceiling": (plain, POOL, {"submitter_ceiling": 8}),
    }[name]
    return today, machines, stream(seed, **columns)


def clustered(seed, count=4000, use=lambda random: random.beta(2, 4), requests_mib=(np.nan, 4096, 8192), days=2):
    """Clusters of up to 100 like jobs. One that asks for nothing uses a share of 2,048 MiB."""
    random, clusters = np.random.default_rng(seed), []
    while sum(map(len, clusters)) < count:
        size, request_mib = random.choice([1, 5, 20, 100]), random.choice(requests_mib)
        shares = np.minimum(use(random) * random.lognormal(0, 0.1, size), 0.99)
        columns = {
            "user": f"u{random.integers(10)}",
            "submit_s": random.uniform(0, days * 86400),
            "runtime_s": random.lognormal(8.3, 0.6) * random.lognormal(0, 0.2, size),
            "cpus": 1,
            "request_memory_mib": request_mib,
            "peak_memory_mib": shares * np.nan_to_num(request_mib, nan=2048),
        }
        clusters.append(pd.DataFrame(columns))
    return pd.concat(clusters, ignore_index=True)[:count]
