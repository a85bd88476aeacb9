"""Sizes at the edges of the engine's number types."""

import pandas as pd

import slotwise as sw
from tables import policy


def one_machine(ram_mib):
    return pd.DataFrame({"name": ["node"], "cpus": 4, "ram_mib": ram_mib})


def hour_long(**columns):
    return pd.DataFrame(columns).assign(submit_s=0, runtime_s=3600, cpus=1)


def test_the_largest_machine_is_not_given_a_mib_too_many():
    unrounded = policy(MODIFY_REQUEST_EXPR_REQUESTMEMORY="RequestMemory")
    first, second = sw.replay(
        unrounded, one_machine(2**31 - 1), hour_long(request_memory_mib=[1, 2**31 - 1])
    ).attempts.itertuples()
    assert second.start_s >= first.end_s


def test_peaks_one_kib_above_the_ram_are_a_risk_and_those_that_just_fill_it_are_none():
    def share_high(extra_mib):
        jobs = hour_long(request_memory_mib=[5000, 5000], peak_memory_mib=[4096, 4096 + extra_mib])
        return sw.risk(policy(MEMORY=12000), one_machine(8192), jobs).table.set_index("demand")["share_high"]

    assert share_high(1 / 1024)["recorded"] > 3600 / 3661  # The hour, of a window that adds at most one cycle.
    assert not share_high(0).any()
