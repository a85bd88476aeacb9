"""Write the synthetic inventories and job mixes in this folder: python data/generate.py"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

SEED = 2026
HOUR_S = 3600
GIB = 1024


@dataclass(frozen=True)
class Kind:
    """One kind of work. It arrives in batches of like jobs, each from one user."""

    name: str
    share: float  # of the core-hours
    users: int
    batch: int  # mean jobs
    runtime_h: float  # median
    cpus: int
    requests_mib: tuple[int, ...]  # a batch takes one
    inflation: float  # median of request over peak
    spread: float = 0.5  # of its logarithm, between batches
    asks: bool = True  # if not, the request only scales the peak
    unmeasured: float = 0.0
    gpus: int = 0
    is_vm: bool = False
    group: str | None = None


@dataclass(frozen=True)
class Site:
    machines: list[tuple[str, int, int, int, int]]  # name, count, cpus, ram_mib, gpus
    hours: int
    load: float  # core-hours offered over core-hours there
    kinds: list[Kind]


SITES = {
    "campus": Site(
        [
            ("desktop", 12, 4, 7900, 0),
            ("old-16", 16, 16, 31900, 0),
            ("standard-32", 12, 32, 96300, 0),
            ("dense-64", 6, 64, 128500, 0),
            ("bigmem-48", 2, 48, 385000, 0),
        ],
        hours=72,
        load=0.74,
        kinds=[
            Kind("student", 0.27, 14, 50, 1.0, 1, (2 * GIB,), 3.2, asks=False),
            Kind("physics", 0.26, 5, 90, 2.0, 1, (2000, 2100, 2500, 3000), 1.45, 0.15),
            Kind("biology", 0.2, 8, 25, 1.6, 1, (4 * GIB, 5200, 8 * GIB, 10000), 4.0, 0.6, unmeasured=0.15),
            Kind("chemistry", 0.16, 4, 6, 2.5, 4, (6000, 8 * GIB, 12000, 16 * GIB), 2.0, 0.3),
            Kind("imaging", 0.1, 3, 3, 2.0, 8, (16 * GIB, 32 * GIB, 50000), 2.5, 0.4),
            Kind("teaching", 0.01, 2, 12, 1.0, 1, (1500, 2 * GIB), 1.0, is_vm=True),
        ],
    ),
    "library": Site(
        [("pc", 300, 2, 2048, 0)],
        hours=48,
        load=0.7,
        kinds=[
            Kind("vm", 0.85, 4, 60, 2.0, 1, (500,), 1.0, is_vm=True),
            Kind("native", 0.15, 3, 40, 1.0, 1, (512,), 2.0, 0.3, asks=False),
        ],
    ),
    "overcommit": Site(
        [("node", 20, 32, 64364, 0)],
        hours=72,
        load=0.8,
        kinds=[
            Kind("experiment", 0.8, 4, 60, 3.0, 1, (5200,), 2.55, 0.05),
            Kind("analysis", 0.15, 5, 30, 1.5, 1, (2100,), 1.6, 0.1),
            Kind("local", 0.05, 3, 15, 1.0, 1, (2 * GIB,), 2.5, 0.3, asks=False),
        ],
    ),
    "grid": Site(
        [
            ("wn-a", 350, 24, 48200, 0),
            ("wn-b", 400, 40, 96400, 0),
            ("wn-c", 200, 64, 192900, 0),
            ("wn-d", 50, 128, 515500, 0),
        ],
        hours=36,
        load=0.88,
        kinds=[
            Kind("production", 0.58, 4, 60, 5.0, 8, (16000, 20480, 24000), 1.4, 0.12),
            Kind("simulation", 0.24, 4, 250, 5.0, 1, (2000, 2560, 4096), 1.5, 0.15),
            Kind("neutrino", 0.12, 3, 150, 4.0, 1, (4096, 5500), 1.9, 0.25),
            Kind("local", 0.06, 12, 80, 3.0, 1, (2 * GIB,), 2.6, 0.4, asks=False),
        ],
    ),
    "gpu": Site(
        [("gpu-4", 14, 32, 192000, 4), ("gpu-8", 6, 64, 515000, 8), ("gpu-1", 10, 8, 31800, 1)],
        hours=120,
        load=0.6,
        kinds=[
            Kind("training", 0.42, 10, 4, 4.0, 4, (32 * GIB, 48 * GIB, 64 * GIB), 5.0, 0.7, gpus=1),
            Kind("large-model", 0.08, 2, 1, 6.0, 16, (128 * GIB, 180000), 2.5, 0.4, gpus=4),
            Kind("preprocessing", 0.35, 6, 25, 1.5, 2, (4 * GIB, 8 * GIB, 12000), 3.0, unmeasured=0.25),
            Kind("notebook", 0.15, 12, 15, 1.5, 1, (4 * GIB,), 3.0, asks=False),
        ],
    ),
    "groups": Site(
        [("standard-32", 16, 32, 128500, 0), ("dense-64", 4, 64, 257000, 0)],
        hours=72,
        load=0.75,
        kinds=[
            Kind("physics", 0.64, 5, 60, 1.2, 1, (1500, 2000, 2500), 1.6, 0.15, group="physics"),
            Kind("chemistry", 0.24, 3, 10, 2.0, 4, (6000, 8 * GIB), 2.0, 0.25, group="chemistry"),
            Kind("genomics", 0.12, 3, 40, 4.0, 2, (32 * GIB, 48 * GIB), 1.7, 0.2, group="genomics"),
        ],
    ),
}


def inventory(site: Site) -> pd.DataFrame:
    table = pd.DataFrame(site.machines, columns=["name", "count", "cpus", "ram_mib", "gpus"])
    return table if table["gpus"].any() else table.drop(columns="gpus")


def batch_of(kind: Kind, hours: int, random: np.random.RandomState) -> pd.DataFrame:
    count, request_mib = random.geometric(1 / kind.batch), random.choice(kind.requests_mib)
    runtime_h = kind.runtime_h * random.lognormal(0, 0.4) * random.lognormal(0, 0.3, count)
    peak_mib = request_mib / (kind.inflation * random.lognormal(0, kind.spread)) * random.lognormal(0, 0.12, count)
    is_measured = random.random_sample() >= kind.unmeasured
    return pd.DataFrame(
        {
            "user": f"{kind.name}{random.randint(kind.users) + 1}",
            "group": kind.group,
            "submit_s": random.randint(hours * HOUR_S),
            "runtime_s": (runtime_h.clip(0, 2.5 * kind.runtime_h) * HOUR_S).astype(int),
            "cpus": kind.cpus,
            "request_memory_mib": request_mib if kind.asks and not kind.is_vm else np.nan,
            "peak_memory_mib": request_mib if kind.is_vm else np.ceil(peak_mib) if is_measured else np.nan,
            "request_gpus": kind.gpus or np.nan,
            "vm_memory_mib": request_mib if kind.is_vm else np.nan,
        }
    )


def history(site: Site) -> pd.DataFrame:
    random = np.random.RandomState(SEED)  # Unlike Generator's, its streams are the same in every NumPy.
    offered_core_s = site.load * site.hours * HOUR_S * sum(count * cpus for _, count, cpus, _, _ in site.machines)
    batches = []
    for kind in site.kinds:
        core_s = 0
        while core_s < kind.share * offered_core_s:
            batches.append(batch_of(kind, site.hours, random))
            core_s += kind.cpus * batches[-1]["runtime_s"].sum()
    jobs = pd.concat(batches).sort_values("submit_s", kind="stable", ignore_index=True)
    return jobs.dropna(axis="columns", how="all")


if __name__ == "__main__":
    folder = Path(__file__).parent
    for name, site in SITES.items():
        inventory(site).to_csv(folder / "machines" / f"{name}.csv", index=False, lineterminator="\n")
        history(site).to_csv(
            folder / "jobs" / f"{name}.csv.gz",
            index=False,
            float_format="%d",
            lineterminator="\n",
            compression={"method": "gzip", "mtime": 0},
        )
