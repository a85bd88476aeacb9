import json
import os

import numpy as np
import pytest

import slotwise as sw
from recorded import TRIALS, stock_run, trial_policy
from slotwise.metrics.ram_risk import chance_of_passing
from slotwise.views.pages.compare import change
from tables import jobs, machine, policy

MODIFY = "MODIFY_REQUEST_EXPR_REQUESTMEMORY"
TIMING_SEEDS = int(os.environ.get("SLOTWISE_TIMING_SEEDS", 10))
POOL = machine(16, 32_768, count=3)
BUSY = sw.mix(
    [
        {"count": 400, "request_memory_mib": [3000, 4096], "used_share": 0.4, "runtime_s": (600, 3600)},
        {"count": 200, "request_memory_mib": 1000, "used_share": 0.9, "runtime_s": (600, 3600)},
    ],
    days=0.4,
)


def real_change(name, figure):
    means = [
        np.mean([json.loads(path.read_text())[figure] for path in TRIALS.glob(f"{each}*/summary.json")])
        for each in ("stock", name)
    ]
    return means[1] / means[0] - 1


@pytest.mark.parametrize("name", ["quantize-2048", "default-4096", "overcommit", "worklife-0"])
def test_the_stock_run_predicts_the_others(name):
    result = sw.compare(trial_policy("stock"), trial_policy(name), *stock_run())
    for figure, real in {
        "mean_wait_s": real_change(name, "mean_wait_s"),
        "mean_slot_memory_mib": real_change(name, "mean_slot_memory_mib"),
        "finished_core_hours": -real_change(name, "makespan_s"),
    }.items():
        assert result.figure(figure)["change"] != ("less" if real > 0 else "more")
    if name in ("quantize-2048", "default-4096"):
        wait = result.figure("mean_wait_s")
        assert (result.judgement, wait["change"]) == ("worse", "more")
        assert wait["relative"] == pytest.approx(real_change(name, "mean_wait_s"), abs=0.25)


@pytest.mark.parametrize(
    "knobs",
    [
        {MODIFY: "(RequestMemory + 127) / 128 * 128"},
        {"MEMORY": "$(DETECTED_MEMORY)"},
        {"JOB_DEFAULT_REQUESTMEMORY": 9000},
        {"VM_MEMORY": 4096},
    ],
    ids=lambda knobs: next(iter(knobs)),
)
def test_a_rewording_or_a_knob_that_touches_no_job_changes_nothing(knobs):
    result = sw.compare(policy(), policy(**knobs), POOL, BUSY, seeds=3)
    for table in (result.table, result.ledger, result.by_size, result.by_user):
        assert set(table["change"]) == {"no clear change"}
    assert result.touched["reading"].tolist() == ["this history cannot tell"]
    assert result.judgement == "cannot tell"


def test_a_pair_that_differs_only_in_timing_seldom_claims_a_change():
    """A tenth of a second on some run times shifts every later match."""
    machines, history = stock_run()
    later = sw.Scenario(
        trial_policy("stock"), machines, history.assign(runtime_s=history["runtime_s"] + 0.1 * (np.arange(220) % 3 - 1))
    )
    today = sw.Scenario(trial_policy("stock"), machines, history)
    results = [sw.compare(today, later, seed=seed) for seed in range(TIMING_SEEDS)]
    assert any(result.figure("mean_wait_s")["difference"] for result in results)
    assert sum((result.table["change"] != "no clear change").any() for result in results) <= TIMING_SEEDS / 10


def test_each_knob_says_how_many_jobs_it_touches():
    history = jobs([None] * 3 + [1024] * 5 + [1100] * 7, peak_memory_mib=100)
    proposal = policy(JOB_DEFAULT_REQUESTMEMORY=2048, **{MODIFY: "quantize(RequestMemory, {512})"})
    assert sw.compare(policy(), proposal, POOL, history, seeds=2).touched["jobs"].tolist() == [3, 7]


def test_a_policy_that_abandons_more_work_is_never_better():
    result = sw.compare(policy(), policy(START="RequestMemory < 4000"), POOL, BUSY, seeds=4)
    assert (result.figure("finished_core_hours")["change"], result.judgement) == ("no clear change", "worse")
    assert result.by_user.set_index("user")["effect"]["user1"] == "loses"


def test_a_smaller_slot_for_a_job_with_no_peak_is_an_unknown_kill():
    result = sw.compare(policy(JOB_DEFAULT_REQUESTMEMORY=8192), policy(), POOL, jobs([None] * 60), seeds=3)
    assert (result.unknown_kills, result.judgement, result.risk.is_known) == (60, "mixed", False)
    assert "cannot be known" in result.verdict


def test_with_no_limit_a_smaller_slot_kills_nothing_but_may_crowd_the_machine():
    old, pc = policy(release="7.4"), machine(2, 2048)
    reserve = sw.compare(old, old.updated(RESERVED_MEMORY=512), pc, jobs([None] * 8), seeds=2)
    assert (reserve.unknown_kills, reserve.judgement) == (0, "no clear change")

    unlimited = policy(CGROUP_MEMORY_LIMIT_POLICY="none")
    roomy, node = unlimited.updated(JOB_DEFAULT_REQUESTMEMORY=8192), machine(8, 16384)
    crowded = sw.compare(roomy, unlimited, node, jobs([None] * 60), seeds=2)
    assert (crowded.unknown_kills, crowded.judgement) == (0, "mixed")
    assert "60 jobs with no measured peak and no limit may together need more RAM" in crowded.verdict

    evicting = policy("use POLICY : Hold_If_Memory_Exceeded", "9.0")
    assert sw.compare(evicting, evicting.updated(RESERVED_MEMORY=512), pc, jobs([None] * 8), seeds=2).unknown_kills == 8


def test_the_other_reading_of_the_default_is_given():
    result = sw.compare(policy(), policy(JOB_DEFAULT_REQUESTMEMORY=8192), POOL, jobs([128] * 60), seeds=2)
    assert any("typed" in note for note in result.notes)


def test_scenarios_can_buy_ram_or_teach_users():
    today = sw.Scenario(policy(), POOL, BUSY)
    honest = BUSY.assign(request_memory_mib=BUSY["peak_memory_mib"])
    for proposal in (sw.Scenario(policy(), POOL.assign(ram_mib=65_536), BUSY), sw.Scenario(policy(), POOL, honest)):
        result = sw.compare(today, proposal, seeds=3)
        assert result.judgement == "better"
        # Once memory no longer binds, only the cycle keeps the 48 cores from being busy all the time.
        hours = result.ledger.query("demand == 'saturated' and resource == 'cpus'")["proposal"].sum() / 48
        assert 0.95 < result.figure("finished_core_hours")["proposal"] / hours / 48 <= 1


class TestRisk:
    NODE = machine(32, 64_364)
    CURE = policy(MEMORY="2.6 * quantize(64364, 1000)")

    def test_32_jobs_of_2048_are_flagged(self):
        result = sw.compare(policy(), self.CURE, self.NODE, jobs([5200] * 32, peak_memory_mib=2048), seeds=2)
        recorded = result.risk.table.set_index("demand").loc["recorded"]
        assert recorded["worst_excess_mib"] == 1172
        # By hand: 31 or more of the 32 are at their peak.
        assert recorded["share_low"] <= 0.25**32 + 32 * 0.25**31 * 0.75 + 1e-25 < 0.98 < recorded["share_high"]
        assert recorded["lost_high_core_hours"] == 1
        assert result.judgement == "mixed"
        assert "out of RAM" in result.verdict

    def test_31_are_not(self):
        assert sw.risk(self.CURE, machine(31, 64_364), jobs([5200] * 99, peak_memory_mib=2048)).high == 0

    @pytest.mark.parametrize(
        ("ram_mib", "chance"), [(1400, 1), (1700, 1 - 0.75**3), (2200, 3 * 0.25**2 * 0.75 + 0.25**3), (2900, 0.25**3)]
    )
    def test_three_jobs_worked_by_hand(self, ram_mib, chance):
        """Each uses 500 MiB, and 1000 for a quarter of its time."""
        history = jobs([1024] * 3, peak_memory_mib=1000, runtime_s=10**6)
        row = sw.risk(policy(MEMORY=4096), machine(3, ram_mib), history).table.iloc[0]
        assert (row["share_low"], row["share_high"]) == pytest.approx((chance, 1), rel=1e-3)

    @pytest.mark.parametrize("seed", range(10))
    def test_the_low_end_is_never_above_the_exact_chance(self, seed):
        peaks = np.random.default_rng(seed).uniform(100, 4000, 9)
        at_peak = (np.arange(2**9)[:, None] >> np.arange(9)) & 1
        passes = (0.5 + 0.5 * at_peak) @ peaks > 0.7 * peaks.sum()
        exact = np.where(at_peak, 0.25, 0.75).prod(axis=1) @ passes
        assert 0.9 * exact <= chance_of_passing(peaks, 0.7 * peaks.sum(), sw.Assumptions()) <= exact + 1e-12

    def test_one_users_like_jobs_land_together(self):
        """Mixed, the two users' peaks would fit: 4 × 1900 + 4 × 100 of 10,000."""
        history = jobs([2000] * 16, peak_memory_mib=[1900] * 8 + [100] * 8, user=[*"a" * 8, *"b" * 8])
        table = sw.risk(policy(MEMORY=16_384), machine(8, 10_000, count=2), history).table
        assert table["share_high"][0] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(("baseline", "shown"), [(2.0, "+150% ±50%"), (0.001, "+3 ±1 core-hours")])
def test_a_change_from_next_to_nothing_is_shown_as_an_amount(baseline, shown):
    row = {"baseline": baseline, "difference": 3.0, "noise": 1.0, "relative": 3.0 / baseline, "change": "more"}
    assert change(row, "core-hours") == shown
