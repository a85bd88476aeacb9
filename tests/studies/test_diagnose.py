import os
import re

import numpy as np
import pandas as pd
import pytest

import slotwise as sw
from planted_pools import POOL, between, planted, stream
from slotwise.studies.diagnose import levers
from tables import INSTANT, jobs, machine, policy

SEEDS = range(int(os.environ.get("SLOTWISE_DIAGNOSE_SEEDS", "1")))
CAUSES = {
    "default": levers.DEFAULT,
    "small default": levers.DEFAULT,
    "rounding": levers.ROUNDING,
    "users": levers.USERS,
    "reuse": levers.REUSE,
    "reuse after large jobs": levers.REUSE,
    "no reuse": levers.REUSE,
    "layout": levers.LAYOUT,
    "hardware": levers.HARDWARE,
    "kills": levers.RETRIES,
    "retries": levers.RETRIES,
    "quota": levers.QUOTAS,
    "limit": levers.QUOTAS,
    "ceiling": levers.QUOTAS,
}
IDLE = ["stranded", "fragment", "scheduling", "withheld"]
ROUNDED = {"MODIFY_REQUEST_EXPR_REQUESTMEMORY": "quantize(RequestMemory, {4096})"}


def gain_in(comparison, demand):
    if demand == "saturated":
        return comparison.figure("finished_core_hours")[["difference", "noise"]]
    idle = comparison.ledger.query("demand == 'recorded' and resource == 'cpus' and line in @IDLE")
    return -idle["difference"].sum(), idle["noise"].sum()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", CAUSES)
def test_a_planted_cause_is_first_and_its_lines_return_the_gain(name, seed):
    today, machines, history = planted(name, seed)
    result = sw.diagnose(today, machines, history)
    assert result.table["cause"][0] == CAUSES[name]
    assert result.table["core_hours"].is_monotonic_decreasing
    for row, proposal in zip(result.table.itertuples(), result.proposals, strict=True):
        assert (proposal is None) == (not row.config)
        if row.config:
            pasted = sw.Policy.parse(today.to_config() + row.config, today.release)
            assert not pasted.diff(proposal)
            gain, noise = gain_in(sw.compare(today, pasted, machines, history), result.demand)
            assert abs(gain - row.core_hours) <= noise + 1e-6


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("load", [1, 3])
def test_a_sound_pool_is_told_that_there_is_nothing_to_gain(load, seed):
    result = sw.diagnose(policy(), POOL, stream(seed, load=load * 1.1))
    assert result.table.empty and "nothing to gain" in result.verdict


def test_an_empty_queue_is_no_problem_of_memory_however_much_is_wasted():
    history = stream(0, 300, load=0.1, request_memory_mib=6144, peak_memory_mib=500)
    result = sw.diagnose(policy(), POOL, history)
    assert result.table.empty and "memory is not this pool's problem" in result.verdict


def test_the_figures_by_hand():
    """Two of eight jobs fit at once, so for three hours jobs wait, for 6, 4 and 2 cores. With the lever all fit."""
    today, node = policy(JOB_DEFAULT_REQUESTMEMORY=8192), machine(8, 16_384)
    history = jobs([np.nan] * 8, peak_memory_mib=1000)
    result = sw.diagnose(today.updated(NEGOTIATOR_INTERVAL=20), node, history, assumptions=INSTANT)
    assert result.idle_core_hours == pytest.approx(12, rel=0.02)
    assert result.table["share"][0] == pytest.approx(0.75, abs=0.01)


def test_the_user_who_asks_for_too_much_is_named_and_a_report_hides_the_name(tmp_path):
    today, machines, history = planted("users", 0)
    result = sw.diagnose(today, machines, history.replace({"user": {"ben": "memory"}}))
    assert "`memory`" in result.verdict and list(result.users["user"]) == ["memory"]
    for ending in ("html", "csv"):
        text = sw.report(result, tmp_path / f"report.{ending}").read_text(encoding="utf-8")
        assert re.search(r"have (`|<code>)user\d", text) and not re.search(r"(`|<code>)memory(`|</code>)", text)


def test_gains_that_spend_the_same_memory_are_said_to_overlap():
    """A third of the jobs hold 4 GiB by default, and a third ask for it. Either cure alone fills the cores."""
    requests = lambda _, table: np.where(table["user"] == "ann", np.nan, np.where(table["user"] == "ben", 4000, 1024))  # noqa: E731
    history = stream(0, request_memory_mib=requests, peak_memory_mib=between(800, 1000))
    result = sw.diagnose(policy(JOB_DEFAULT_REQUESTMEMORY=4096), POOL, history)
    pair = result.overlaps.iloc[0]
    assert {pair["cause"], pair["other_cause"]} == {levers.DEFAULT, levers.USERS}
    assert pair["together_core_hours"] < 0.7 * pair["apart_core_hours"] and "overlap" in result.verdict


def test_overcommit_spends_only_what_users_leave_unused():
    """A third of the slots' memory is asked for and not used. Most of the rest goes to the default."""
    history = stream(0, peak_memory_mib=1000)
    history["request_memory_mib"] = np.where(history["user"] == "ann", 9216, np.nan)
    result = sw.diagnose(policy(JOB_DEFAULT_REQUESTMEMORY=8192), POOL, history)
    factors = result.table["config"].str.extract(r"^MEMORY = ([\d.]+)")[0].dropna().astype(float)
    assert result.table["cause"][0] == levers.DEFAULT and len(factors) == 1 and factors.max() <= 1.5


def test_two_causes_that_hide_each_other_are_found():
    history = stream(0, request_memory_mib=np.nan, peak_memory_mib=between(700, 1000))
    result = sw.diagnose(policy(JOB_DEFAULT_REQUESTMEMORY=4096, **ROUNDED), POOL, history)
    assert list(result.table["cause"]) == ["the default request and rounding"]
    assert result.table["share"][0] == pytest.approx(0.5, abs=0.02)


def test_a_gain_that_kills_jobs_is_not_proposed():
    history = stream(0, request_memory_mib=100, peak_memory_mib=between(3000, 4000))
    result = sw.diagnose(policy(**ROUNDED), POOL, history)
    assert levers.ROUNDING not in set(result.table["cause"])


def test_jobs_that_fit_no_static_slot_are_not_passed_over():
    history = stream(0, load=1.5, cpus=lambda random, table: random.choice([1, 1, 4], len(table)))
    result = sw.diagnose(policy("use FEATURE : StaticSlots"), POOL, history)
    assert "never start" in result.verdict and "slot layout" in result.verdict
    assert "SLOT_TYPE_1_PARTITIONABLE = true" in repr(result)


def test_groups_that_take_turns_lose_by_quotas_which_a_full_queue_would_hide():
    today = policy("GROUP_NAMES = a, b\nGROUP_QUOTA_a = 32\nGROUP_QUOTA_b = 32")
    history = stream(0, load=0.9, group=lambda _, table: np.where(table.index < 600, "a", "b"))
    result = sw.diagnose(today, POOL, history)
    assert levers.QUOTAS in result.verdict and "GROUP_ACCEPT_SURPLUS" in repr(result)


def test_a_small_gain_for_a_full_queue_does_not_displace_the_quota_that_idles_most_cores():
    """RAM holds 14 jobs on 16 cores, and the group that has nearly all of the jobs may take one machine of four."""
    today = policy("GROUP_NAMES = a, b\nGROUP_QUOTA_a = 14\nGROUP_QUOTA_b = 50")
    history = stream(0, request_memory_mib=2304, peak_memory_mib=2300)
    history["group"] = np.where(history.index % 20, "a", "b")
    result = sw.diagnose(today, machine(16, 32_768, count=4), history)
    assert levers.HARDWARE in set(result.tried.query("outcome == 'proposed'")["cause"])
    assert (result.table["cause"][0], result.demand) == (levers.QUOTAS, "recorded")
    assert "GROUP_ACCEPT_SURPLUS" in result.table["config"][0] and result.proposals[0] is not None


def test_a_budget_for_vms_is_a_limit():
    result = sw.diagnose(*sw.samples.case("vm-memory"))
    assert result.table["cause"][0] == levers.QUOTAS and "VM_M" in result.table["config"][0]


def test_a_contradicted_replay_names_no_cause():
    today, machines, history = planted("rounding", 0)
    result = sw.diagnose(today, machines, history.assign(recorded_start_s=history["submit_s"] + 5))
    assert result.standing == "contradicted" and result.verdict.startswith("The history contradicts")
    assert "not counted" in result.verdict and "cause is rounding" not in result.verdict


def test_without_peaks_a_large_default_is_no_reason_to_buy_ram_and_a_smaller_one_is_not_picked():
    """Four of sixteen cores are at work."""
    site = policy(JOB_DEFAULT_REQUESTMEMORY=8192), machine(16, 32_768), jobs([np.nan] * 200)
    result = sw.diagnose(*site)
    assert list(result.table["cause"]) == [levers.DEFAULT] and "peaks are not measured" in result.verdict
    assert result.table["share"][0] == pytest.approx(0.75, abs=0.02)
    assert sw.recommend(*site).config == ""


def test_without_peaks_ram_is_to_be_bought_only_if_requests_are_right():
    result = sw.diagnose(policy(), machine(16, 32_768), jobs([8192] * 200))
    assert list(result.table["cause"]) == [levers.HARDWARE] and "if jobs need what they ask for" in result.verdict


def test_one_job_that_needs_all_of_the_default_does_not_hide_it():
    history = jobs([np.nan] * 200, peak_memory_mib=[8100, *[1000] * 199], user=["ann", *["ben"] * 199])
    result = sw.diagnose(policy(JOB_DEFAULT_REQUESTMEMORY=8192), machine(16, 32_768), history)
    first = result.table.iloc[0]
    assert (first["cause"], first["config"]) == (levers.DEFAULT, "") and "1,024 MiB and have `ann`" in first["lever"]
    assert first["share"] == pytest.approx(0.75, abs=0.03)


def test_a_cause_that_shows_only_after_the_largest_is_named():
    """Of sixteen cores two work today, eight with a small default, and all once that is not rounded to 4 GiB."""
    today = policy(JOB_DEFAULT_REQUESTMEMORY=16_384, **ROUNDED)
    result = sw.diagnose(today, machine(16, 32_768), jobs([np.nan] * 200, peak_memory_mib=1000))
    pair = result.overlaps.iloc[0]
    assert (pair["cause"], pair["other_cause"]) == (levers.DEFAULT, levers.ROUNDING) and "rounding" in result.verdict
    assert pair["together_core_hours"] / pair["apart_core_hours"] == pytest.approx(14 / 6, rel=0.03)


@pytest.mark.parametrize(
    ("today", "ram_mib", "cause", "share"),
    [
        (policy(JOB_DEFAULT_REQUESTMEMORY=8192), 32_768, levers.DEFAULT, 0.75),
        (policy(**ROUNDED), 32_768, levers.ROUNDING, 0.5),
        (policy("SLOT_TYPE_1 = cpus=8\nNUM_SLOTS_TYPE_1 = 2"), 32_768, levers.LAYOUT, 0.875),
        (policy(JOB_DEFAULT_REQUESTMEMORY=2048), 8192, levers.HARDWARE, 0.75),
        (policy(MAX_JOBS_RUNNING=4), 32_768, levers.QUOTAS, 0.75),
        (policy(JOB_DEFAULT_REQUESTMEMORY=4096, **ROUNDED), 32_768, "the default request and rounding", 0.5),
    ],
)
def test_with_no_jobs_the_config_and_the_hardware_speak(today, ram_mib, cause, share):
    result = sw.diagnose(today, machine(16, ram_mib))
    assert result.table.set_index("cause")["share"][cause] == pytest.approx(share)
    assert result.table.set_index("cause")["core_hours"][cause] == pytest.approx(share * 16 * 24)
    assert result.standing == "unchecked" and "With no jobs" in repr(result)


def test_with_no_jobs_a_sound_config_has_no_rows():
    result = sw.diagnose(policy(), POOL)
    assert result.table.empty and pd.isna(result.idle_core_hours)
    assert list(result.table) == ["cause", "lever", "config", "core_hours", "share"]
