"""The time that a start takes."""

import numpy as np
import pytest

import slotwise as sw
from agreement import recorded_delays_s
from tables import INSTANT, jobs, machine, policy

SLOW = sw.Assumptions(claim_delay_s=3, start_delay_s=10)


def test_the_default_delays_are_those_of_the_recorded_timelines():
    defaults = sw.Assumptions()
    assert recorded_delays_s() == pytest.approx((defaults.claim_delay_s, defaults.start_delay_s), abs=0.01)


def test_a_new_claim_pays_both_delays_and_a_reused_one_only_the_second():
    scenario = policy(), machine(2, 2048), jobs([2048] * 3, runtime_s=100)
    cycle_s = sw.replay(*scenario, assumptions=INSTANT).attempts["start_s"][0]
    run = sw.replay(*scenario, assumptions=SLOW)
    assert list(run.attempts["start_s"] - cycle_s) == pytest.approx([13, 123, 233])
    assert list(run.attempts["end_s"] - cycle_s) == pytest.approx([113, 223, 333])
    assert run.amount("cpus", "starting") * 3600 == pytest.approx(33)
    assert run.amount("memory", "starting") * 3600 == pytest.approx(2 * 33)
    assert run.summary["finished_core_hours"] * 3600 == pytest.approx(300)


def test_a_limit_on_run_time_counts_from_the_start():
    site = policy(SYSTEM_PERIODIC_HOLD="JobStatus == 2 && time() - JobCurrentStartDate >= 500")
    attempts = sw.replay(site, machine(1, 1024), jobs([1024]), assumptions=SLOW).attempts
    assert list(attempts["end_s"] - attempts["start_s"]) == pytest.approx([500])


def test_a_job_that_is_starting_uses_no_ram():
    queue = jobs([1024] * 4, runtime_s=100, peak_memory_mib=1000)
    run = sw.replay(policy(MEMORY=2048), machine(2, 1024), queue, assumptions=SLOW)
    assert run.summary["peaks_above_ram_machine_hours"] * 3600 == pytest.approx(200)


def test_a_machine_that_leaves_during_a_start_loses_no_work():
    pool, assumptions = machine(1, 1024, until_s=100), sw.Assumptions(start_delay_s=200)
    run = sw.replay(policy(), pool, jobs([1024]), assumptions=assumptions)
    assert run.attempts[["start_s", "end_s", "outcome"]].to_numpy().tolist() == [[100, 100, "evicted"]]
    assert run.amount("cpus", "scheduling", "starting") * 3600 == pytest.approx(100)


@pytest.mark.parametrize("delay_s", [-1, np.nan, np.inf])
def test_a_delay_out_of_range_is_refused(delay_s):
    with pytest.raises(sw.InputError, match="a delay is out of range"):
        sw.Assumptions(claim_delay_s=delay_s)
