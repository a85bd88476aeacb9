"""The main job on a real history: the LANL CM-5 log of the Parallel Workloads Archive (Curt Canada, Dror Feitelson).

The log is not ours to ship. Set SLOTWISE_PUBLIC_DATA to a folder that holds it.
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


def test_nearly_all_jobs_start_and_the_rest_are_listed(jobs):
    run = sw.replay(policy(), CM5, jobs)
    assert run.summary["jobs_started"] >= 0.99 * 122_060
    assert run.summary["jobs_started"] + (run.unfinished["starts"] == 0).sum() == 122_060


def test_the_default_request_control_has_an_effect(jobs):
    explorer = sw.explore(policy(), CM5, jobs)
    killed_before = explorer.run.summary["attempts_killed"]
    explorer.controls["JOB_DEFAULT_REQUESTMEMORY"].slider.value = 4096
    assert explorer.run.summary["attempts_killed"] < killed_before
