"""Real data: the LANL CM-5 log of the Parallel Workloads Archive (Curt Canada, Dror Feitelson), and OSPool slot ads.

The files are not ours to ship. Set SLOTWISE_PUBLIC_DATA to a folder that holds them.
"""

import os
from pathlib import Path

import pytest

import slotwise as sw
from tables import machine, policy

LOG = Path(os.environ.get("SLOTWISE_PUBLIC_DATA", "."), "lanl_cm5_1994.swf.gz")
CM5 = machine(1024, 32768)

pytestmark = pytest.mark.skipif(not LOG.exists(), reason=f"{LOG.name} is not in the folder SLOTWISE_PUBLIC_DATA")


@pytest.fixture(scope="module")
def jobs():
    return sw.read_jobs(LOG)


def test_the_logs_memory_is_per_processor(jobs):
    first = jobs.iloc[0]  # 128 processors, each with 6,676 KB used and 5,904 KB requested
    assert first[["cpus", "peak_memory_mib", "request_memory_mib"]].tolist() == [128, 835, 738]
    assert jobs.attrs["rows_read"] == 122_060


def test_a_sample_of_slots_gives_whole_machines_and_pilots_their_share():
    machines = sw.read_machines(LOG.with_name("ospool_slots_2026.ads")).set_index("name")[["cpus", "ram_mib"]]
    assert len(machines) == 141
    # It has 0 cores and 9,216 MiB left. Nothing in its ad marks a pilot, so it has its DetectedMemory.
    assert machines.loc["node001.example.org"].tolist() == [8, 18432]
    assert machines.loc["node004.example.org"].tolist() == [64, 115187]  # Only one dynamic slot is in the file.
    assert machines.loc["node082.example.org"].tolist() == [2, 6144]  # a pilot on a host with 1 TB


def test_nearly_all_jobs_start_and_the_rest_are_listed(jobs):
    run = sw.replay(policy(), CM5, jobs)
    assert run.summary["jobs_started"] >= 0.99 * 122_060
    assert run.summary["jobs_started"] + (run.unfinished["starts"] == 0).sum() == 122_060


def test_the_default_request_control_has_an_effect(jobs):
    explorer = sw.explore(policy(), CM5, jobs)
    killed_before = explorer.run.summary["attempts_killed"]
    explorer.knobs.controls["JOB_DEFAULT_REQUESTMEMORY"].slider.value = 4096
    assert explorer.run.summary["attempts_killed"] < killed_before
