"""Each line of the ledger, on pools small enough to work by hand. Figures are mean MiB or mean cores."""

import pandas as pd
import pytest

import slotwise as sw
from tables import jobs, lines, machine, policy

STEADY = (100, 3000)
BY_1024 = policy(MODIFY_REQUEST_EXPR_REQUESTMEMORY="quantize(RequestMemory, {1024})", JOB_DEFAULT_REQUESTMEMORY=700)


@pytest.mark.parametrize(
    ("request_mib", "peak_mib", "expected"),
    [
        (1500, 1000, {"used": 1000, "over_request": 500, "rounding": 548}),
        (1500, 1800, {"used": 1800, "rounding": 248}),
        (1500, None, {"unmeasured": 1500, "rounding": 548}),
        (1500, 0, {"unmeasured": 1500, "rounding": 548}),
        (None, 200, {"used": 200, "default": 500, "rounding": 324, "idle": 1024}),
    ],
)
def test_a_carved_slot(request_mib, peak_mib, expected):
    run = sw.replay(BY_1024, machine(2, 2048), jobs([request_mib], peak_memory_mib=peak_mib), window=STEADY)
    assert lines(run, "memory") == expected
    assert lines(run, "cpus") == {"used": 1, "idle": 1}


def test_a_static_slot():
    site = policy(SLOT_TYPE_1="100%", NUM_SLOTS_TYPE_1=1)
    run = sw.replay(site, machine(4, 4096), jobs([1000], peak_memory_mib=600), window=STEADY)
    assert lines(run, "memory") == {"used": 600, "over_request": 400, "oversized_slot": 3096}
    assert lines(run, "cpus") == {"used": 1, "oversized_slot": 3}


def test_a_reused_claim():
    queue = jobs([8192, 1500], runtime_s=[10, 3600], cpus=[4, 1], peak_memory_mib=1000)
    run = sw.replay(BY_1024, machine(4, 8192), queue, window=STEADY)
    assert list(run.attempts["reused"]) == [False, True]
    assert lines(run, "memory") == {"used": 1000, "over_request": 500, "rounding": 548, "oversized_slot": 6144}
    assert lines(run, "cpus") == {"used": 1, "oversized_slot": 3}


def test_a_killed_attempt_loses_its_whole_slot():
    run = sw.replay(BY_1024, machine(2, 4096), jobs([1500], peak_memory_mib=3000))
    assert run.amount("memory", "lost") == pytest.approx(2 * 0.5)
    assert run.amount("cpus", "lost") == pytest.approx(0.5)
    assert run.amount("memory", "used") == 0


def test_what_is_stranded_is_capped_at_what_the_waiting_jobs_ask_for():
    run = sw.replay(policy(), machine(16, 4096), jobs([3072] * 4), window=STEADY)
    assert lines(run, "cpus") == {"used": 1, "stranded memory": 3, "idle": 12}
    assert lines(run, "memory") == {"unmeasured": 3072, "fragment": 1024}


def test_stranding_names_the_resource_that_ran_out():
    run = sw.replay(policy(), machine(4, 8192, gpus=1), jobs([1024] * 3, request_gpus=1), window=STEADY)
    assert lines(run, "cpus") == {"used": 1, "stranded gpus": 2, "idle": 1}
    assert lines(run, "memory") == {"unmeasured": 1024, "stranded gpus": 2048, "idle": 5120}


def test_cores_too_few_for_any_waiting_job_are_a_fragment():
    run = sw.replay(policy(), machine(6, 8192), jobs([1024] * 2, cpus=4), window=STEADY)
    assert lines(run, "cpus") == {"used": 4, "fragment": 2}
    assert lines(run, "memory") == {"unmeasured": 1024, "stranded cpus": 1024, "idle": 6144}


def test_a_job_that_fits_no_empty_slot_strands_nothing():
    run = sw.replay(policy(), machine(4, 4096), jobs([1024, 9000]), window=STEADY)
    assert lines(run, "cpus") == {"used": 1, "idle": 3}


def test_the_wait_for_a_cycle_is_scheduling():
    run = sw.replay(policy(CLAIM_WORKLIFE=0), machine(1, 1024), jobs([1024] * 3, runtime_s=45))
    first_start_s = run.attempts["start_s"][0]
    assert run.amount("cpus", "starting") * 3600 == pytest.approx(3 * (0.05 + 0.1))
    assert run.amount("cpus", "scheduling", "starting") * 3600 == pytest.approx(first_start_s + 2 * 15)
    assert run.amount("cpus", "idle") == pytest.approx(0, abs=1e-12)


def test_reserved_and_overcommitted_memory_stand_beside_the_ledger():
    run = sw.replay(policy(MEMORY=8192, RESERVED_MEMORY=1024), machine(2, 4096), jobs([1]), window=(0, 3600))
    figures = pd.Series(run.summary)[
        ["capacity_gib_hours", "ram_gib_hours", "reserved_gib_hours", "overcommitted_gib_hours"]
    ]
    assert list(figures) == [7, 4, 1, 3]
