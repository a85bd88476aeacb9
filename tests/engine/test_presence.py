"""Machines that join and leave, on pools small enough to work by hand."""

import pandas as pd
import pytest

import slotwise as sw
from tables import INSTANT, jobs, lines, machine, policy

NOT_YET = "only a machine that has not yet joined the pool could take it"
GONE = "only a machine that has left the pool could take it"


def with_large(**stay):
    """A small machine that is always there, and a large one."""
    return pd.DataFrame(
        [{"name": "small", "cpus": 2, "ram_mib": 2048}, {"name": "large", "cpus": 4, "ram_mib": 8192, **stay}]
    )


def test_capacity_and_ram_count_only_the_stay():
    site = policy(MEMORY="2 * $(DETECTED_MEMORY)", RESERVED_MEMORY=1024)
    run = sw.replay(site, with_large(from_s=3600, until_s=7200), jobs([1]), window=(0, 3 * 3600))
    expected = {
        "capacity_core_hours": 3 * 2 + 4,
        "capacity_gib_hours": 3 * 3 + 15,
        "ram_gib_hours": 3 * 2 + 8,
        "reserved_gib_hours": 3 + 1,
        "overcommitted_gib_hours": 3 * 1 + 7,
    }
    assert {name: run.summary[name] for name in expected} == pytest.approx(expected)


def test_a_job_is_evicted_when_its_machine_leaves_and_starts_over_on_the_next():
    pilots = pd.concat([machine(1, 1024, name="first", until_s=1000), machine(1, 1024, name="next", from_s=2000)])
    run = sw.replay(policy(), pilots, jobs([1024], peak_memory_mib=500))
    first, second = run.attempts.itertuples()
    assert (first.machine, first.end_s, first.outcome) == ("first", 1000, "evicted")
    assert (second.machine, second.outcome) == ("next", "finished")
    assert 2000 < second.start_s < 2061 and second.end_s - second.start_s == pytest.approx(3600)
    assert (run.summary["attempts_killed"], run.summary["attempts_evicted"]) == (0, 1)
    assert run.amount("cpus", "lost") * 3600 == pytest.approx(1000 - first.start_s)


def test_departures_are_no_loop_and_use_up_no_retry():
    pilots = [machine(1, 4096, name=f"pilot{n}", from_s=200 * n, until_s=200 * (n + 1)) for n in range(15)]
    pool = pd.concat([*pilots, machine(1, 4096, from_s=3000)])
    run = sw.replay(policy(), pool, jobs([1024], retry_request_memory="2GB"))
    assert list(run.attempts["outcome"]) == ["evicted"] * 15 + ["finished"]
    assert set(run.attempts["request_memory_mib"]) == {1024}


def test_a_job_that_needs_a_machine_to_come_waits_for_it_and_strands_nothing():
    pool, queue = with_large(from_s=5000), jobs([2048, 4096])
    early = sw.replay(policy(), pool, queue, window=(100, 3000))
    assert lines(early, "cpus") == {"used": 1, "idle": 1}
    assert list(early.unfinished["reason"]) == ["still running", NOT_YET]
    assert early.summary["jobs_abandoned"] == 0
    assert 5000 < sw.replay(policy(), pool, queue).jobs["wait_s"][1] < 5061


def test_jobs_that_need_a_machine_that_has_left_are_told_from_those_that_fit_none():
    queue = jobs([8192, 8192, 8192, 9000, 1024], submit_s=[0, 0, 2000, 2000, 2000])
    run = sw.replay(policy(), with_large(until_s=1000), queue)
    assert list(run.unfinished["reason"]) == [GONE, GONE, GONE, "fits no slot, even an empty one"]
    assert list(run.unfinished["starts"]) == [1, 0, 0, 0]
    assert run.summary["jobs_abandoned"] == 4
    later = sw.replay(policy(), with_large(until_s=1000), queue, window=(2100, 3000))
    assert lines(later, "cpus") == {"used": 1, "idle": 1}


def test_what_is_stranded_stays_so_when_another_machine_leaves():
    run = sw.replay(policy(), with_large(until_s=1000), jobs([2048] * 20), window=(1000, 1001))
    assert lines(run, "cpus") == {"used": 1, "stranded memory": 1}


def test_a_periodic_rule_reaches_a_job_that_waits_for_a_machine():
    site = policy(SYSTEM_PERIODIC_REMOVE="JobStatus == 1 && time() - QDate > 2000")
    run = sw.replay(site, with_large(from_s=5000), jobs([4096, 4096], submit_s=[0, 4000]))
    assert run.unfinished.to_numpy().tolist() == [[0, 0, "removed by a periodic expression"]]


def test_defrag_does_not_count_an_absent_machine_as_whole():
    site = policy(DEFRAG_DRAINING_MACHINES_PER_HOUR=6, DEFRAG_MAX_WHOLE_MACHINES=1)
    site = site.updated(DEFRAG_WHOLE_MACHINE_EXPR="Cpus >= 0 && TotalCpus == 4")
    evictions = [
        sw.replay(site, with_large(from_s=from_s), jobs([1024]), window=(0, 700)).summary["attempts_evicted"]
        for from_s in (0, 5000)
    ]
    assert evictions == [0, 1]


@pytest.mark.parametrize(("until_s", "evictions"), [(1030, 0), (2500, 1)])
def test_a_recorded_eviction_is_not_repeated_where_a_departure_explains_it(until_s, evictions):
    pool = pd.concat([machine(1, 4096), machine(1, 512, name="pilot", until_s=until_s)])
    queue = jobs([1024], recorded_start_s=30, evicted_after_s=1000)
    assert sw.replay(policy(), pool, queue).summary["attempts_evicted"] == evictions


class TestSaturatedDemand:
    def test_it_follows_the_pool_until_that_has_offered_the_jobs_work(self):
        run = sw.replay(policy(), with_large(from_s=4600), jobs([1024] * 140, runtime_s=100), demand="saturated")
        assert run.window == (600, 5600)  # 14,000 core-seconds: 4,000 s of 2 cores, and 1,000 s of 6
        assert run.summary["capacity_core_hours"] * 3600 == pytest.approx(14_000)
        assert run.amount("cpus", "idle") == pytest.approx(0, abs=1e-9)

    def test_it_starts_with_the_first_machine_and_ends_with_the_last(self):
        pool, queue = machine(2, 2048, from_s=5000, until_s=8000), jobs([1024] * 140, runtime_s=100)
        run = sw.replay(policy(CLAIM_WORKLIFE=-1), pool, queue, demand="saturated", assumptions=INSTANT)
        assert run.window == (5600, 8000)
        assert run.amount("cpus", "used", "lost") * 3600 == pytest.approx(2 * 2400)

    def test_it_outlasts_a_time_in_which_no_machine_takes_any_job(self):
        queue = jobs([4096], runtime_s=100)
        run = sw.replay(policy(), with_large(from_s=1000), queue, demand="saturated", window=(1100, 1500))
        assert run.amount("cpus", "used", "starting") * 3600 == pytest.approx(2 * 400)

    def test_it_names_the_machines_that_it_never_meets(self):
        run = sw.replay(policy(), with_large(from_s=1e6), jobs([1024]), demand="saturated")
        assert any("leaves out 1 machine" in note for note in run.notes)


@pytest.mark.parametrize(
    ("stay", "options"),
    [
        ({"until_s": -1}, {}),
        ({"until_s": 0}, {"demand": "saturated"}),
        ({"from_s": 1.7e9}, {}),
        ({"from_s": 10, "until_s": 10}, {}),
        ({"from_s": 5000}, {"window": (0, 100)}),
    ],
)
def test_a_pool_that_is_never_there_is_refused(stay, options):
    with pytest.raises(sw.InputError, match="no machine is in the pool"):
        sw.replay(policy(), machine(1, 1024, **stay), jobs([1024]), **options)
