import pandas as pd
import pytest

import slotwise as sw
from tables import jobs, machine, policy

NODES = pd.DataFrame({"name": ["four", "eight", "sixteen"], "cpus": [4, 8, 16], "ram_mib": [8192, 32768, 16384]})


def machines_of(site, queue):
    return list(sw.replay(site, NODES, queue).attempts.sort_values("job")["machine"])


def test_the_default_rank_takes_the_fewest_cores_that_fit_whatever_the_job_prefers():
    assert machines_of(policy(), jobs([2048], rank_expr="Memory")) == ["four"]
    assert machines_of(policy(), jobs([9000])) == ["eight"]


def test_the_jobs_rank_decides_where_the_negotiators_does_not():
    assert machines_of(policy(NEGOTIATOR_PRE_JOB_RANK=0), jobs([2048], rank_expr="Memory")) == ["eight"]


def test_the_negotiators_rank_can_read_the_job():
    site = policy(NEGOTIATOR_PRE_JOB_RANK="ifThenElse(RequestMemory > 1000, Cpus, -Cpus)")
    assert machines_of(site, jobs([2048, 100])) == ["sixteen", "four"]


def test_a_slot_is_matched_once_a_cycle_so_a_burst_is_spread():
    assert machines_of(policy(), jobs([1024] * 3)) == ["four", "eight", "sixteen"]


@pytest.mark.parametrize(("leftovers", "offsets_s"), [(True, [0, 0, 0]), (False, [0, 60, 120])])
def test_leftovers_fill_a_machine_in_one_cycle(leftovers, offsets_s):
    starts_s = sw.replay(policy(CLAIM_PARTITIONABLE_LEFTOVERS=leftovers), NODES[:1], jobs([1024] * 3)).attempts[
        "start_s"
    ]
    assert list(starts_s - starts_s[0]) == pytest.approx(offsets_s)


def test_leftovers_go_only_to_the_same_submitter():
    starts_s = sw.replay(policy(), NODES[:1], jobs([1024] * 2, user=["ann", "bob"])).attempts["start_s"]
    assert starts_s[1] - starts_s[0] == pytest.approx(60)


@pytest.mark.parametrize(
    ("worklife_s", "reused"), [(0, [0, 0, 0, 0]), (150, [0, 1, 0, 1]), (250, [0, 1, 1, 0]), (-1, [0, 1, 1, 1])]
)
def test_a_claim_is_reused_until_its_work_life_is_over(worklife_s, reused):
    run = sw.replay(policy(CLAIM_WORKLIFE=worklife_s), machine(1, 1024), jobs([100] * 4, runtime_s=100))
    assert list(run.attempts["reused"]) == reused


@pytest.mark.parametrize("seed", range(5))
def test_the_user_who_has_used_less_goes_first(seed):
    queue = jobs([100] * 3, user=["heavy", "heavy", "light"], cpus=64, submit_s=[0, 100, 200])
    assert list(sw.replay(policy(), machine(64, 8192), queue, seed=seed).attempts["job"]) == [0, 2, 1]


def test_two_new_users_share_the_pool_equally():
    queue = jobs([100] * 40, user=["ann"] * 20 + ["bob"] * 20)
    started = sw.replay(policy(), machine(1, 1024, count=10), queue, window=(0, 100)).attempts["job"]
    assert sorted(started) == [0, 1, 2, 3, 4, 20, 21, 22, 23, 24]


def test_a_job_that_does_not_fit_blocks_no_later_one():
    assert list(sw.replay(policy(), NODES[:1], jobs([6000, 6000, 1000]), window=(0, 100)).attempts["job"]) == [0, 2]


def test_a_job_that_start_refuses_blocks_no_larger_one():
    site = policy(START="!(Memory < 8192 && PartitionableSlot =?= true && RequestMemory < 2000)")
    assert list(sw.replay(site, NODES[:1], jobs([100, 100, 3000]), window=(0, 100)).attempts["job"]) == [0, 2]
