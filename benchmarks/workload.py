"""A synthetic pool and history for benchmarks."""

import numpy as np
import pandas as pd

_CLASSES = np.array([(32, 65536), (64, 196608), (96, 262144), (128, 524288)])
_MIB_PER_CORE = {1000: 0.25, 2000: 0.45, 2500: 0.15, 4000: 0.12, 8000: 0.03}
_USERS = 50


def workload(
    machine_count: int, job_count: int, load: float = 0.95, sizes: int = 0, seed: int = 1
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Poisson arrivals that offer `load` of the cores. 15% of the jobs take 8 cores, and 3% exceed their request."""
    random = np.random.default_rng(seed)
    machines = pd.DataFrame(_CLASSES[np.arange(machine_count) % len(_CLASSES)], columns=["cpus", "ram_mib"])
    machines.insert(0, "name", [f"m{number}" for number in range(machine_count)])

    cpus = np.where(random.random(job_count) < 0.15, 8, 1)
    runtime_s = random.lognormal(np.log(3600), 1.0, job_count).clip(60, 48 * 3600).astype(np.int64)
    request_mib = cpus * random.choice(list(_MIB_PER_CORE), job_count, p=list(_MIB_PER_CORE.values()))
    if sizes:  # As many different requests.
        request_mib = cpus * random.integers(1000, 1000 + sizes // 2, job_count)
    exceeds = random.random(job_count) < 0.03
    share_used = np.where(exceeds, random.uniform(1.05, 1.8, job_count), random.beta(3, 3, job_count))
    mean_gap_s = (cpus * runtime_s).mean() / (load * machines["cpus"].sum())
    submit_s = random.exponential(mean_gap_s, job_count).cumsum().astype(np.int64)
    activity = 1 / np.arange(1, _USERS + 1)
    jobs = pd.DataFrame(
        {
            "submit_s": submit_s - submit_s[0],
            "runtime_s": runtime_s,
            "cpus": cpus,
            "request_memory_mib": request_mib,
            "peak_memory_mib": (request_mib * share_used).astype(np.int64) + 1,
            "user": random.choice(_USERS, job_count, p=activity / activity.sum()),
        }
    )
    return machines, jobs
