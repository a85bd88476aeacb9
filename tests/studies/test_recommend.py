import itertools

import numpy as np
import pandas as pd
import pytest

import slotwise as sw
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
    assert any("not both" in caution for caution in result.cautions)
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
