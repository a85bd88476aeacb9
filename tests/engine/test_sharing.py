"""Quotas, ceilings and limits: what they promise, how they are booked, and what a backlog makes of them."""

import os

import numpy as np
import pandas as pd
import pytest

import slotwise as sw
from tables import INSTANT, jobs, lines, machine, policy

POOL = machine(4, 16384, count=6)
SEEDS = range(int(os.environ.get("SLOTWISE_SHARING_SEEDS", "25")))
HALVES = "GROUP_NAMES = a, b\nGROUP_QUOTA_a = 12\nGROUP_QUOTA_b = 12\n"
EXACT = "CLAIM_PARTITIONABLE_LEFTOVERS = false\n"


def running(site, queue, by="group", **options):
    """The jobs that have started after half an hour."""
    run = sw.replay(site, POOL, queue, window=(0, 1800), **options)
    return run.jobs["starts"].groupby(queue[by]).sum().to_dict()


def most_at_once(attempts, amounts):
    changes = pd.concat([pd.Series(amounts, attempts["start_s"]), pd.Series(-amounts, attempts["end_s"])])
    return changes.groupby(level=0).sum().cumsum().max() if len(attempts) else 0


def random_site(random):
    """Jobs that come and go, are killed and evicted, of several users in each group."""
    machines = machine(int(random.choice([2, 4, 12])), int(random.integers(6000, 30000)), count=random.integers(2, 8))
    queue = jobs(
        random.choice([500, 1000, 4000], 200),
        submit_s=random.integers(0, random.choice([1, 3000, 30000]), 200),
        runtime_s=random.integers(20, 4000, 200),
        peak_memory_mib=random.choice([300] * 9 + [2000], 200),
        evicted_after_s=random.choice([np.nan] * 9 + [10], 200),
        user=random.choice(["u1", "u2", "u3", "u4"], 200),
        group=random.choice(["a", "a.x", "a.y", "b", None], 200),
    )
    knobs = {"CLAIM_WORKLIFE": random.choice([0, 1200, -1]), "GROUP_NAMES": "a, a.x, a.y, b"}
    knobs |= {f"GROUP_QUOTA_{name}": random.integers(0, 24) / 2 for name in ("a", "a.x", "a.y", "b")}
    for knob in ("NEGOTIATOR_CONSIDER_PREEMPTION", "NEGOTIATOR_DEPTH_FIRST", "CONSUMPTION_POLICY"):
        knobs[knob] = random.choice(["true", "false"])
    return knobs, machines, queue


def assert_ledger_sums_to_the_pool(run):
    assert (run.ledger["amount"] >= 0).all()
    assert run.ledger.groupby("resource")["share"].sum().to_numpy() == pytest.approx(1)
    assert run.timeline["amount"].sum() == pytest.approx(run.ledger["amount"].sum())


@pytest.mark.parametrize("seed", SEEDS)
def test_no_limit_is_passed(seed):
    random = np.random.default_rng(seed)
    knobs, machines, queue = random_site(random)
    takes = {"": (0, 0), "db": (1, 0), "DB:0.5, sw.x": (0.5, 1), "sw.x:2": (0, 2)}
    queue = queue.assign(concurrency_limits=random.choice(list(takes), 200), cpus=random.choice([1, 1, 2], 200))
    sizes = random.integers(0, 9, 3)
    knobs |= {"DB_LIMIT": sizes[0], "CONCURRENCY_LIMIT_DEFAULT_SW": sizes[1], "MAX_JOBS_RUNNING": 3 + sizes[2]}
    knobs["GROUP_ACCEPT_SURPLUS"] = random.choice(["true", "false"])
    run = sw.replay(policy(**knobs), machines, queue, demand=random.choice(["recorded", "saturated"]), seed=seed)
    taken = np.array([takes[text] for text in queue["concurrency_limits"]])[run.occupancy["row"]]
    assert len(taken) and most_at_once(run.attempts, np.ones(len(taken))) <= 3 + sizes[2]
    assert most_at_once(run.attempts, taken[:, 0]) <= sizes[0] and most_at_once(run.attempts, taken[:, 1]) <= sizes[1]
    assert_ledger_sums_to_the_pool(run)


@pytest.mark.parametrize("seed", SEEDS)
def test_without_leftovers_or_surplus_single_core_jobs_never_pass_a_quota(seed):
    knobs, machines, queue = random_site(np.random.default_rng(seed))
    run = sw.replay(policy(EXACT, **knobs), machines, queue, seed=seed)
    for name in ("a", "a.x", "a.y", "b"):
        own = run.attempts[run.attempts["job"].isin(queue.index[queue["group"].str.startswith(name, na=False)])]
        assert most_at_once(own, np.ones(len(own))) <= knobs[f"GROUP_QUOTA_{name}"]
    assert len(run.attempts)
    assert_ledger_sums_to_the_pool(run)


@pytest.mark.parametrize(
    ("config", "columns", "cause"),
    [
        ("GROUP_NAMES = a\nGROUP_QUOTA_a = 8", {"group": "a"}, "quota"),
        ("", {"submitter_ceiling": 8}, "ceiling"),
        ("DB_LIMIT = 8", {"concurrency_limits": "db"}, "limit"),
        ("MAX_JOBS_RUNNING = 8", {}, "limit"),
    ],
)
@pytest.mark.parametrize("request_mib", [1024, 8192])
def test_what_a_barrier_keeps_free_is_withheld_even_where_memory_is_short_too(config, columns, cause, request_mib):
    queue = jobs([request_mib] * 100, **columns)
    run = sw.replay(policy(config), POOL, queue, window=(600, 1800), assumptions=INSTANT)
    assert lines(run, "cpus") == {"used": 8, f"withheld {cause}": 16}
    assert lines(run, "memory")[f"withheld {cause}"] > 0 and "stranded memory" not in lines(run, "memory")
    assert run.unfinished["reason"].str.startswith("still waiting: ").sum() == 92


def test_no_more_is_withheld_than_the_waiting_jobs_ask_for():
    run = sw.replay(policy("DB_LIMIT = 2"), POOL, jobs([1024] * 5, concurrency_limits="db"), window=(600, 1800))
    assert lines(run, "cpus") == {"used": 2, "withheld limit": 3, "idle": 19}


@pytest.mark.parametrize("surplus", ["true", "false"])
def test_memory_is_still_blamed_where_a_group_is_inside_its_quota(surplus):
    queue = jobs([8192] * 60, group=["a", "b"] * 30)
    run = sw.replay(policy(HALVES, GROUP_ACCEPT_SURPLUS=surplus), POOL, queue, window=(600, 1800))
    assert lines(run, "cpus") == {"used": 12, "stranded memory": 12}


def test_one_job_that_lacks_memory_strands_one_core_beside_a_group_at_its_quota():
    queue = jobs([8192] * 61, group=["a"] * 60 + ["b"], submit_s=[0] * 60 + [300])
    run = sw.replay(policy(HALVES), POOL, queue, window=(600, 1800))
    assert lines(run, "cpus") == {"used": 12, "stranded memory": 1, "withheld quota": 11}


@pytest.mark.parametrize(
    ("config", "columns", "cause"),
    [
        ("GROUP_NAMES = a", {"group": "a"}, "quota"),
        ("GROUP_NAMES = a\nGROUP_QUOTA_DYNAMIC_a = 0.04", {"group": "a"}, "quota"),
        ("GROUP_NAMES = a, a.x\nGROUP_QUOTA_a.x = 4\nGROUP_ACCEPT_SURPLUS_a.x = true", {"group": "a.x"}, "quota"),
        ("", {"submitter_ceiling": 3}, "ceiling"),
        ("", {"submitter_ceiling": 0}, "ceiling"),
        ("DB_LIMIT = 1", {"concurrency_limits": "db:2"}, "concurrency limit"),
        ("MAX_JOBS_RUNNING = 0", {}, "MAX_JOBS_RUNNING"),
    ],
)
def test_a_job_that_a_barrier_never_lets_start_has_that_reason(config, columns, cause):
    run = sw.replay(policy(config), POOL, jobs([1024] * 3, **columns))
    (reason,) = set(run.unfinished["reason"])
    assert run.summary["jobs_abandoned"] == 3 and reason.startswith("never matched: ") and cause in reason
    assert run.amount("cpus", "stranded", "fragment") == 0


def saturated_cores(site, queue, by="group"):
    run = sw.replay(site, POOL, queue, demand="saturated", window=(20_000, 120_000))
    assert not [note for note in run.notes if "backlog" in note]
    assert_ledger_sums_to_the_pool(run)
    spans = run.occupancy
    return ((spans["end_s"] - spans["start_s"]) / 100_000).groupby(queue[by].to_numpy()[spans["row"]]).sum().to_dict()


MIXED = jobs([1024] * 200, group=["a", "b"] * 100, runtime_s=np.arange(200) * 10 + 3000)


@pytest.mark.parametrize("surplus", ["true", "false"])
def test_a_full_queue_fills_each_quota_whatever_the_groups_parts_of_the_history(surplus):
    site = policy(HALVES + EXACT, GROUP_QUOTA_a=20, GROUP_QUOTA_b=4, GROUP_ACCEPT_SURPLUS=surplus)
    assert saturated_cores(site, MIXED) == pytest.approx({"a": 20, "b": 4}, rel=0.05)


def test_jobs_that_never_start_do_not_drain_a_backlog():
    site = policy(HALVES, GROUP_QUOTA_a=24, GROUP_QUOTA_b=0)
    assert saturated_cores(site, MIXED) == pytest.approx({"a": 24}, rel=0.05)


def test_nor_do_jobs_at_a_concurrency_limit():
    queue = MIXED.assign(user=MIXED["group"], concurrency_limits=["db", ""] * 100)
    cores = saturated_cores(policy("DB_LIMIT = 2"), queue)
    assert cores["a"] <= 2 and sum(cores.values()) == pytest.approx(24, rel=0.05)


def test_a_backlog_ends_where_one_group_is_capped_and_the_other_fits_nowhere():
    queue = MIXED.assign(request_memory_mib=[1024, 10**6] * 100)
    assert saturated_cores(policy(HALVES + EXACT), queue) == pytest.approx({"a": 12}, rel=0.05)


def test_a_site_starts_with_the_usage_that_its_submitters_have():
    queue = jobs([1024] * 60, user=["ann", "bob"] * 30, submitter_priority=[300, 100] * 30)
    site = policy("use FEATURE : StaticSlots\nPRIORITY_HALFLIFE = 1e15")
    counts = running(site, queue, "user")
    assert counts["ann"] == pytest.approx(6, abs=1) and counts["ann"] + counts["bob"] == 24


def test_each_schedd_has_its_own_limit():
    queue = jobs([1024] * 40, job=[f"ap{number % 2}#{number}.0" for number in range(40)], schedd=[0, 1] * 20)
    assert running(policy("MAX_JOBS_RUNNING = 5"), queue, "schedd") == {0: 5, 1: 5}


@pytest.mark.parametrize("text", ["MIN({$(DETECTED_MEMORY), 10000})", "MIN({4, 10000})"])
def test_the_stock_limit_on_running_jobs_is_not_taken_from_a_dump(text):
    site = policy(f"# Configuration from machine: node\nMAX_JOBS_RUNNING = {text}")
    assert running(site, jobs([1024] * 30, user="ann"), "user") == {"ann": 24} and not policy().diff(site)


def test_a_transform_can_put_jobs_in_a_group():
    transform = 'JOB_TRANSFORM_NAMES = T\nJOB_TRANSFORM_T @=end\nEVALSET AccountingGroup strcat("b.", Owner)\n@end\n'
    site = policy(HALVES + transform, GROUP_QUOTA_b=4)
    run = sw.replay(site, POOL, jobs([1024] * 30, user="ann", group="a"), window=(0, 1800))
    assert len(run.attempts) == 4 and set(run.jobs["quota_group"]) == {"b"} and set(run.jobs["group"]) == {"a"}


def test_without_slot_weights_a_quota_divides_the_cores():
    site = policy("GROUP_NAMES = a\nGROUP_QUOTA_DYNAMIC_a = 0.5\nNEGOTIATOR_USE_SLOT_WEIGHTS = false")
    assert running(site, jobs([1024] * 30, group="a")) == {"a": 12}


def test_a_dynamic_quota_follows_the_machines_that_are_there():
    machines = pd.concat([POOL, machine(4, 16384, count=6, from_s=1000).assign(name="late")])
    site = policy(EXACT + "GROUP_NAMES = a\nGROUP_QUOTA_DYNAMIC_a = 0.25")
    starts_s = sw.replay(site, machines, jobs([1024] * 30, group="a"), window=(0, 3000)).attempts["start_s"]
    assert (starts_s < 1000).sum() == 6 and len(starts_s) == 12
