"""Periodic hold, release and remove. The schedd tests them every 60 s; a job passes its limit half way through."""

import pytest

import slotwise as sw
from tables import jobs, machine, policy

NODE = machine(4, 32768)
NO_CGROUPS = "CGROUP_MEMORY_LIMIT_POLICY = none"


def story(run):
    return list(zip(run.attempts["request_memory_mib"], run.attempts["outcome"], strict=True))


def lengths_s(run):
    return list(run.attempts["end_s"] - run.attempts["start_s"])


def test_a_release_recipe_doubles_the_request_until_the_job_fits():
    queue = jobs(
        [None],
        request_memory_expr="min({2048 * pow(2, NumHolds ?: 0), 16384})",
        PeriodicRelease_expr="HoldReasonCode == 34 && NumHolds < 4",
        peak_memory_mib=5000,
    )
    assert story(sw.replay(policy(), NODE, queue)) == [(2048, "killed"), (4096, "killed"), (8192, "finished")]


def test_report_r04_a_request_that_follows_the_last_usage():
    """The kernel stops the job at 2048 MiB, which the schedd rounds up to 2198."""
    request = "ifThenElse(LastHoldReasonCode =!= 34, 2000, int(1.5 * NumJobStarts * MemoryUsage))"
    site = policy(SYSTEM_PERIODIC_RELEASE="HoldReasonCode == 34")
    run = sw.replay(site, NODE, jobs([None], request_memory_expr=request, peak_memory_mib=2200))
    assert story(run) == [(2000, "killed"), (int(1.5 * 2198), "finished")]


def test_report_r04_releasing_a_fixed_request_repeats_the_failure():
    site = policy(SYSTEM_PERIODIC_RELEASE="HoldReasonCode == 34")
    run = sw.replay(site, NODE, jobs([2000], peak_memory_mib=2200), assumptions=sw.Assumptions(max_futile_restarts=2))
    assert story(run) == [(2000, "killed")] * 3
    assert "loop" in run.unfinished["reason"][0]


def test_report_r06_a_killed_job_needs_more_than_its_last_reading():
    queue = jobs([4096], peak_memory_mib=4088, peak_is_lower_bound=True, recorded_slot_mib=4096)
    run = sw.replay(policy(SYSTEM_PERIODIC_RELEASE="HoldReasonCode =?= 34 && NumHolds < 3"), NODE, queue)
    assert story(run) == [(4096, "killed")] * 3
    assert list(run.unfinished["reason"]) == ["killed at the memory limit, and held"]


def test_report_r08_an_undefined_expression_does_nothing():
    site = policy(NO_CGROUPS, SYSTEM_PERIODIC_REMOVE="JobStatus == 2 && MemoryUsage > RequestMemory")
    run = sw.replay(site, NODE, jobs([2000] * 3, peak_memory_mib=[None, 1000, 2500]))
    assert run.unfinished.to_numpy().tolist() == [[2, 1, "removed by a periodic expression"]]
    assert lengths_s(run) == pytest.approx([3600, 3600, 1800])


@pytest.mark.parametrize(
    ("attribute", "evicted_after_s", "removed"),
    [("ResidentSetSize", None, [2]), ("ResidentSetSize", 2000, [1, 2]), ("ResidentSetSize_RAW", 2000, [2])],
)
def test_report_r25_the_strictest_layer_wins_and_an_evicted_job_shows_rounded_usage(
    attribute, evicted_after_s, removed
):
    site = policy(CGROUP_MEMORY_LIMIT_POLICY="soft", SYSTEM_PERIODIC_REMOVE=f"{attribute} > JobMemoryLimit")
    queue = jobs(
        [2000] * 3, peak_memory_mib=[1900, 1960, 2100], JobMemoryLimit=2_048_000, evicted_after_s=evicted_after_s
    )
    assert list(sw.replay(site, NODE, queue).unfinished["job"]) == removed


def test_a_limit_on_run_time_holds_the_longer_job():
    site = policy(SYSTEM_PERIODIC_HOLD="JobStatus == 2 && time() - JobCurrentStartDate > 1000")
    run = sw.replay(site, NODE, jobs([100, 100], runtime_s=[1000, 5000]))
    assert lengths_s(run) == pytest.approx([1000, 1001])
    assert run.unfinished.to_numpy().tolist() == [[1, 1, "held by a periodic expression"]]


def test_a_release_waits_for_its_time_and_the_next_pass():
    site = policy(SYSTEM_PERIODIC_RELEASE="NumHolds < 2 && time() - EnteredCurrentStatus > 600")
    attempts = sw.replay(site, NODE, jobs([100], peak_memory_mib=500)).attempts
    assert 600 < attempts["start_s"][1] - attempts["end_s"][0] <= 600 + 60 + 60


def test_a_job_that_waits_too_long_is_removed():
    site = policy(SYSTEM_PERIODIC_REMOVE="JobStatus == 1 && time() - QDate > 5000")
    run = sw.replay(site, machine(1, 1024), jobs([100] * 3))
    assert run.unfinished.to_numpy().tolist() == [[2, 0, "removed by a periodic expression"]]


def test_a_held_job_can_be_removed():
    run = sw.replay(policy(SYSTEM_PERIODIC_REMOVE="JobStatus == 5"), NODE, jobs([100], peak_memory_mib=500))
    assert list(run.unfinished["reason"]) == ["killed at the memory limit, held, and then removed"]


def test_named_expressions_and_their_subcodes():
    site = policy(
        NO_CGROUPS,
        SYSTEM_PERIODIC_HOLD_NAMES="Mem",
        SYSTEM_PERIODIC_HOLD_Mem="JobStatus == 2 && MemoryUsage > MemoryProvisioned",
        SYSTEM_PERIODIC_HOLD_Mem_SUBCODE=7,
        SYSTEM_PERIODIC_RELEASE="HoldReasonCode == 26 && HoldReasonSubCode == 7",
    )
    queue = jobs([None], request_memory_expr="MemoryUsage ?: 100", peak_memory_mib=1300)
    assert story(sw.replay(site, NODE, queue)) == [(100, "killed"), (1465, "finished")]


def test_a_job_that_is_held_and_released_without_running_ends_as_a_loop():
    site = policy(SYSTEM_PERIODIC_HOLD="JobStatus == 1", SYSTEM_PERIODIC_RELEASE=True)
    assert "loop" in sw.replay(site, machine(1, 1024), jobs([100, 100])).unfinished["reason"][0]


def test_a_higher_job_priority_goes_first():
    run = sw.replay(policy(), machine(1, 1024), jobs([100] * 3, JobPrio=[0, -1, 5]))
    assert list(run.attempts["job"]) == [2, 0, 1]


@pytest.mark.parametrize(
    ("condition", "held_after_s"),
    [
        ("AGE > 1000", 1001),
        ("AGE > 1000 && AGE < 3000", 1001),
        ("!(AGE < 1000 || AGE > 3000)", 1000),
        ("AGE % 4000 > 1000", 1001),
        ("AGE > 9000", None),
    ],
)
def test_a_rule_acts_also_if_it_would_be_false_again_at_the_end(condition, held_after_s):
    rule = "JobStatus == 2 && " + condition.replace("AGE", "(time() - JobCurrentStartDate)")
    run = sw.replay(policy(SYSTEM_PERIODIC_HOLD=rule), machine(1, 4000), jobs([100], runtime_s=8500))
    (attempt,) = run.attempts.itertuples()
    assert attempt.end_s - attempt.start_s == pytest.approx(held_after_s or 8500)
