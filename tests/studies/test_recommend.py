import itertools
import os

import numpy as np
import pandas as pd
import pytest

import slotwise as sw
from planted_pools import between, clustered, planted, stream
from slotwise.studies.recommend.best_sizes import best_ladder
from tables import machine, policy

POOL = machine(16, 32_768, count=4)


def history(used_share):
    """Memory holds 8 of these on 16 cores."""
    kind = {"count": 400, "request_memory_mib": 4096, "runtime_s": (1800, 5400)}
    return sw.mix([kind | ({"used_share": used_share} if used_share else {})] * 3, days=1.2)


def test_jobs_that_ask_for_too_much_get_overcommit():
    result = sw.recommend(policy(), POOL, history((0.35, 0.45)))
    assert result.comparison.figure("finished_core_hours")["relative"] >= 0.5
    assert result.comparison.risk.high <= result.limits.max_risk
    assert result.contributions["knob"].tolist() == ["MEMORY"]
    assert not sw.check(result.policy, POOL).of("error")
    assert result.advice["request_memory_mib"].between(1434, 1920).all() and len(result.advice) == 3
    assert result.advice.equals(sw.advise(policy(), POOL, history((0.35, 0.45))).table)
    assert "also keeps its limits" in result.verdict  # Sixteen jobs of at most 1,843 MiB fit the RAM.
    assert result.diagnosis.table.equals(sw.diagnose(policy(), POOL, history((0.35, 0.45))).table)
    assert result.trade_off["is_pick"].sum() == result.trade_off["is_today"].sum() == 1


@pytest.mark.parametrize("used_share", [(0.9, 1), None], ids=["honest", "unmeasured"])
def test_no_memory_is_advertised_that_could_not_be_backed(used_share):
    result = sw.recommend(policy(), POOL, history(used_share))
    assert sw.slots(result.policy, POOL)["memory_mib"].max() == 32_768
    assert result.policy == policy()
    assert "Keep today's" in repr(result)


def test_each_class_gets_its_own_factor():
    """Eight cores can never use up 20 GiB. On 64 cores, 1,640 MiB each pass 64 GiB from the fortieth job on."""
    machines = pd.DataFrame({"name": ["a", "b"], "cpus": [8, 64], "ram_mib": [13_200, 65_536], "count": [4, 1]})
    jobs = sw.mix([{"count": 1600, "request_memory_mib": 4096, "peak_memory_mib": 1640, "runtime_s": (1800, 5400)}])
    sizes = sw.slots(sw.recommend(policy(), machines, jobs).policy, machines)["memory_mib"] // 4096
    assert sizes.iloc[0] >= 7 and 32 <= sizes.iloc[-1] <= 39


def test_a_default_that_kills_is_raised():
    jobs = sw.mix([{"count": 600, "peak_memory_mib": (500, 1000), "runtime_s": 3600}])
    result = sw.recommend(policy(), POOL, jobs)
    assert result.policy.expand("JOB_DEFAULT_REQUESTMEMORY") == "1024"
    assert result.comparison.figure("attempts_killed")["proposal"] == 0


def test_a_small_space_gives_what_trying_all_of_it_does():
    """Twelve jobs of at most 2663 MiB always fit the RAM, and thirteen often enough do not."""
    jobs, space = history((0.55, 0.65)), {"MEMORY": [40_960, 49_152, 57_344, 65_536], "RESERVED_MEMORY": [0, 4096]}
    table = sw.sweep(policy(), POOL, jobs, space).table
    best = table[table["risk_high"] <= 0.01].nlargest(1, "finished_core_hours").iloc[0]
    pick = sw.recommend(policy(), POOL, jobs, space=space).policy
    assert sw.slots(pick, POOL)["memory_mib"][0] == best["MEMORY"] - best["RESERVED_MEMORY"] == 49_152


def test_the_limits_hold_on_fresh_clusters():
    """By seed, in turn: clusters that use anything from a little to most of their request, or about two fifths."""
    today, machines = policy(JOB_DEFAULT_REQUESTMEMORY=2048), machine(32, 65_536, count=8)
    seeds, misses = range(int(os.environ.get("SLOTWISE_RECOMMEND_SEEDS", "2"))), []
    for seed in seeds:
        kind = {"use": lambda random: random.uniform(0.3, 0.5)} if seed % 2 else {}
        pick = sw.recommend(today, machines, clustered(seed, **kind)).policy
        fresh = sw.compare(today, pick, machines, clustered(1000 + seed, **kind), seeds=3)
        if fresh.risk.high > 0.01 or fresh.figure("attempts_killed")["difference"] > 0:
            misses.append(seed)
        if kind:
            assert fresh.figure("finished_core_hours")["relative"] >= 0.5
    assert len(misses) <= len(seeds) // 30


def test_a_smaller_default_leaves_room_for_clusters_that_were_not_seen():
    jobs = clustered(0, 2000, lambda random: 0.2 * random.lognormal(0, 0.2), [np.nan], days=1)
    result = sw.recommend(policy(JOB_DEFAULT_REQUESTMEMORY=8192), POOL, jobs)
    assert 1.15 * jobs["peak_memory_mib"].max() < int(result.policy.expand("JOB_DEFAULT_REQUESTMEMORY")) <= 2048


def test_two_levers_that_only_work_together_are_found():
    today = planted("layout", 0)[0]
    jobs = stream(0, 800, request_memory_mib=np.nan, peak_memory_mib=between(700, 1000))
    result = sw.recommend(today, POOL, jobs)
    assert {"JOB_DEFAULT_REQUESTMEMORY", "SLOT_TYPE_1_PARTITIONABLE"} <= set(result.contributions["knob"])
    assert result.comparison.figure("attempts_killed")["proposal"] == 0


def test_large_jobs_that_would_wait_longer_are_named():
    """On static slots, the large jobs have half of each machine to themselves."""
    sizes = "SLOT_TYPE_1 = cpus=8, mem=50%\nNUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1_START = TARGET.RequestCpus == 8\n"
    today = policy(f"{sizes}SLOT_TYPE_2 = cpus=8, mem=50%\nNUM_SLOTS_TYPE_2 = 1\nSLOT_TYPE_2_PARTITIONABLE = true")
    jobs = stream(0, 1500, 1.5, user="ann", cpus=lambda _, table: np.where(table.index % 100 == 50, 8, 1))
    space = {"SLOT_TYPE_1_START": ["true"], "SLOT_TYPE_1_PARTITIONABLE": ["true"]}
    result = sw.recommend(today, POOL, jobs, space=space)
    assert result.config and "Waits grow for jobs of 8+ cores" in result.verdict


def test_a_pick_and_advice_that_spend_the_same_memory_are_said_not_to_go_together():
    jobs = stream(0, 800, request_memory_mib=8192, peak_memory_mib=between(2500, 3500))
    result = sw.recommend(policy(), POOL, jobs, space={"MEMORY": ["2 * $(DETECTED_MEMORY)"]})
    risks = result.with_advice.set_index(["policy", "users"])["risk_high"]
    assert risks["the pick", "as they are"] == risks["today's", "following the advice"] == 0
    assert risks["the pick", "following the advice"] > 0.5 and "not both" in result.verdict


def test_a_quota_is_not_the_searchs_to_lift():
    result = sw.recommend(*planted("quota", 0))
    assert "GROUP" not in result.config and "quotas and limits" in repr(result)


def test_a_history_that_contradicts_only_the_waits_still_gets_no_pick():
    today, machines, jobs = planted("rounding", 0)
    space = {"MODIFY_REQUEST_EXPR_REQUESTMEMORY": ["RequestMemory"]}
    assert sw.recommend(today, machines, jobs, space=space).config
    starts_s = sw.replay(today, machines, jobs).jobs["wait_s"] + jobs["submit_s"] + 36_000
    result = sw.recommend(today, machines, jobs.assign(recorded_start_s=starts_s), space=space)
    assert (result.standing, result.config) == ("contradicted", "") and "nothing is picked" in result.verdict


@pytest.mark.parametrize("seed", range(20))
def test_ladders_are_the_best_of_all(seed):
    random = np.random.default_rng(seed)
    sizes, weights, rungs = random.integers(1, 12, 15) * 128, random.random(15), 1 + seed % 4
    ladders = [
        [*lower, sizes.max()]
        for count in range(rungs)
        for lower in itertools.combinations(np.unique(sizes)[:-1], count)
    ]

    def rounded(ladder):
        return np.array(ladder)[np.searchsorted(ladder, sizes)] @ weights

    assert rounded(best_ladder(sizes, weights, rungs)) == pytest.approx(min(map(rounded, ladders)))


def test_waits_that_are_short_because_jobs_die_early_do_not_block_the_cure():
    jobs = stream(0, load=1.5, request_memory_mib=np.nan, peak_memory_mib=between(1000, 1500))
    result = sw.recommend(policy(JOB_DEFAULT_REQUESTMEMORY=512), POOL, jobs)
    assert result.comparison.figure("attempts_killed")["proposal"] == 0
    assert "trade-off" in result.verdict and "longer" in result.verdict


def test_where_nothing_is_picked_the_cause_is_still_named():
    result = sw.recommend(policy(), POOL, history((0.9, 1)))
    assert result.config == "" and "too little RAM for the cores" in result.verdict


def test_no_more_is_overcommitted_than_fills_the_cores():
    """Sixteen jobs of 4 GiB fit in twice the RAM."""
    result = sw.recommend(policy(), POOL, history((0.1, 0.2)), space={"MEMORY": [131_072, 98_304, 65_536]})
    assert result.config == "MEMORY = 65536\n"


@pytest.mark.parametrize(("largest_shares", "is_picked"), [([0.99] * 4, True), ([0.99, 0.9, 0.8, 0.7], False)])
def test_rounding_is_kept_where_peaks_point_past_the_requests(largest_shares, is_picked):
    """No job passes its request. Peaks that crowd below it show a ceiling, and those that thin out do not."""
    jobs = stream(0, 800, request_memory_mib=2176, peak_memory_mib=1000).sort_values("submit_s", ignore_index=True)
    jobs["ClusterId"] = jobs.index
    jobs.loc[[500, 550, 600, 650], "peak_memory_mib"] = (2176 * np.array(largest_shares)).round()
    knob = "MODIFY_REQUEST_EXPR_REQUESTMEMORY"
    today = policy(**{knob: "quantize(RequestMemory, {4096})"})
    assert bool(sw.recommend(today, POOL, jobs, space={knob: ["quantize(RequestMemory, {128})"]}).config) == is_picked
