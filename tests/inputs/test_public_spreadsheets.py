"""Tables from real sites, which are not ours to ship. Set SLOTWISE_PUBLIC_DATA to a folder that holds them."""

import os
from pathlib import Path

import pandas as pd
import pytest

import slotwise as sw


def public(name):
    path = Path(os.environ.get("SLOTWISE_PUBLIC_DATA", "."), name)
    if not path.exists():
        pytest.skip(f"{name} is not in the folder SLOTWISE_PUBLIC_DATA")
    return path


def test_an_inventory_in_nominal_gb():
    path = public("usegalaxy_eu_baremetal.csv")
    machines = sw.read_machines(path)
    assert (len(machines), machines["cpus"].sum()) == (34, 5216)
    assert machines["ram_mib"].tolist() == (1024 * pd.read_csv(path)["memory_gb_nominal"]).tolist()


def test_attempts_fold_into_jobs():
    path = public("ospool_gpu_training_2025.csv")
    jobs = sw.read_jobs(path)
    assert len(jobs) == len(pd.read_csv(path).groupby(["cluster", "proc"]))
    assert jobs["recorded_starts"].sum() == 262
    assert jobs["peak_memory_mib"][jobs["peak_is_lower_bound"]].tolist() == [12_052]


def test_a_usage_of_zero_is_not_measured():
    jobs = sw.read_jobs(public("chtc_memory_sweep_1k_2026.csv.gz"))
    assert (len(jobs), jobs["request_memory_mib"].nunique(), jobs["peak_memory_mib"].count()) == (24_000, 8, 0)


def test_the_files_of_lapis():
    machines = sw.read_machines(public("lapis_htcondor_pools.txt"))
    assert machines["count"] @ machines["cpus"] == 20
    jobs = sw.read_jobs(public("lapis_htcondor_jobs.txt"))
    assert (len(jobs), jobs["runtime_s"][:3].tolist()) == (17, [0, 89, 88])
