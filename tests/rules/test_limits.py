"""A job asks for 256 MiB and uses 600. Without cgroups, the expected sizes are those that real daemons gave."""

import pytest

import slotwise as sw
from tables import PARTITIONABLE, jobs, lines, machine, policy

NODE = machine(4, 8192)
NO_CGROUPS = "CGROUP_MEMORY_LIMIT_POLICY = none\n"
HOLD = NO_CGROUPS + "use POLICY : Hold_If_Memory_Exceeded\n"


def story(site, peak_mib=600, **columns):
    attempts = sw.replay(site, NODE, jobs([256], peak_memory_mib=peak_mib, **columns)).attempts
    return list(zip(attempts["slot_memory_mib"], attempts["outcome"], strict=True))


@pytest.mark.parametrize("config", ["", HOLD], ids=["cgroup", "startd"])
@pytest.mark.parametrize(
    ("retries", "expected"),
    [
        (None, [(256, "killed")]),
        ("512, 1GB", [(256, "killed"), (512, "killed"), (1024, "finished")]),
        (512, [(256, "killed"), (512, "killed")]),
        ("min({RequestMemory + 256, 2048})", [(256, "killed"), (512, "killed"), (768, "finished")]),
    ],
)
def test_a_job_past_its_limit_is_held_unless_it_can_retry(config, retries, expected):
    assert story(policy(config), retry_request_memory=retries) == expected


def test_without_a_limit_the_job_finishes_above_its_slot():
    run = sw.replay(policy(NO_CGROUPS), NODE, jobs([256], peak_memory_mib=600), window=(100, 3000))
    assert lines(run, "memory") == {"used": 256, "idle": 8192 - 256}
    assert run.summary["used_above_slot_gib_hours"] == pytest.approx((600 - 256) / 1024 * 2900 / 3600)


def test_the_limit_is_the_slot_and_not_the_request():
    assert story(policy(MODIFY_REQUEST_EXPR_REQUESTMEMORY="quantize(RequestMemory, {1024})")) == [(1024, "finished")]
    assert story(policy(), peak_mib=256) == [(256, "finished")]


def test_a_custom_limit_runs_as_written():
    site = policy(CGROUP_MEMORY_LIMIT_POLICY="custom", CGROUP_HARD_MEMORY_LIMIT_EXPR="2.5 * Memory")
    assert [story(site, peak)[0][1] for peak in (640, 641)] == ["finished", "killed"]


def test_a_job_that_is_preempted_over_and_over_ends_as_a_loop():
    site = policy(NO_CGROUPS + "use POLICY : Preempt_If_Memory_Exceeded")
    run = sw.replay(site, NODE, jobs([256], peak_memory_mib=600), assumptions=sw.Assumptions(max_futile_restarts=3))
    assert list(run.attempts["outcome"]) == ["evicted"] * 4
    assert "loop" in run.unfinished["reason"][0]


def test_there_is_no_limit_without_a_base_cgroup():
    assert story(policy("BASE_CGROUP =")) == [(256, "finished")]


@pytest.mark.parametrize(
    ("retirement_s", "lasts_s", "outcome"), [(86400, 3600, "finished"), (3000, 2400, "evicted"), (60, 1800, "evicted")]
)
def test_preemption_waits_for_the_retirement_less_the_time_to_vacate(retirement_s, lasts_s, outcome):
    site = policy(NO_CGROUPS, PREEMPT="MemoryUsage > Memory", MAXJOBRETIREMENTTIME=retirement_s)
    first = sw.replay(site, NODE, jobs([256], peak_memory_mib=600)).attempts.iloc[0]
    assert (round(first["end_s"] - first["start_s"]), first["outcome"]) == (lasts_s, outcome)


def test_retries_need_a_release_that_has_them():
    assert story(policy(PARTITIONABLE, "24.0"), retry_request_memory="1024") == [(256, "killed")]


def test_the_default_request_can_be_retried_too():
    run = sw.replay(policy(), NODE, jobs([None], peak_memory_mib=600, retry_request_memory="1GB"))
    assert list(run.attempts["request_memory_mib"]) == [128, 1024]


def test_a_job_that_was_killed_is_killed_again_in_the_same_slot():
    assert story(policy(), 250, peak_is_lower_bound=True, recorded_slot_mib=256) == [(256, "killed")]
