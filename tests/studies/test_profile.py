import math

import slotwise as sw
from recorded import SAMPLES
from tables import jobs


def test_what_the_reader_found():
    result = sw.profile(sw.read_jobs(SAMPLES / "condor_history_long.txt"))
    assert [result.summary[name] for name in ("rows_read", "rows_left_out", "jobs")] == [21, 1, 20]
    assert result.left_out.to_numpy().tolist() == [["it never ran", 1]]
    assert sw.profile(sw.read_machines(SAMPLES / "condor_status_long.txt")).summary["cores"] == 24


def test_the_advice_is_from_the_largest_peak():
    """As in report R13: peaks of up to 1400 under a request of 10,000 need 1664."""
    history = jobs([10_000] * 3 + [2048, 2048], peak_memory_mib=[900, 1100, 1400, 1024, 0], user=[*"aaabb"])
    result = sw.profile(history)
    assert result.summary["share_with_usage"] == 0.8
    assert result.users.iloc[0].tolist() == ["a", 3, 26_600 / 1024, 10_000, 1400, 1664, 3 * (10_000 - 1664) / 1024]
    assert result.users["unused_gib_hours"][1] == 1


def test_a_killed_jobs_peak_is_no_ground_for_a_smaller_request():
    history = jobs([4096] * 2, peak_memory_mib=[500, 600], peak_is_lower_bound=[False, True])
    assert math.isnan(sw.profile(history).users["should_request_mib"][0])
