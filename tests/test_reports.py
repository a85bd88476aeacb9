"""Problems that sites have reported, each with its right answer. The recording has each report's address."""

import json

import pytest

import slotwise as sw
from recorded import RECORDINGS
from tables import jobs, lines, machine, policy

REPORTS = {
    each["id"]: each["input"] for each in map(json.loads, (RECORDINGS / "reports.jsonl").read_text().splitlines())
}
NODE = machine(8, 16384)
FULL = (1000, 3000)
"""A window in which every job that can start is running."""


def file_of(report, name):
    return REPORTS[report]["files"][name]


def transform(text):
    return f"JOB_TRANSFORM_NAMES = Site\nJOB_TRANSFORM_Site @=end\n{text}\n@end\n"


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ("R01", [128]),
        ("R03", [23]),
        ("R05", [2000, 3000]),
        ("R09", [pytest.approx(2048), 1953.125, True]),
        ("R10", [7_500_000, 7325, 4981]),
        ("R11", [2250, 2304, 2048, 27, 31]),
        ("R13", [14, 1664]),
        ("R14", [3, 3488]),
        ("R15", [True, False]),
        ("R18", [10, 1638]),
        ("R21", [True, False]),
        ("R22", [16, 8092]),
    ],
)
def test_the_reports_arithmetic(report, expected):
    assert [sw.evaluate(text, REPORTS[report]["classad"]) for text in REPORTS[report]["expressions"]] == expected


def test_r01_a_request_with_no_unit_is_mib():
    text, warning = file_of("R01", "job.sub"), file_of("R01", "condor_config")
    result = sw.explain(policy(warning), NODE, text)
    assert (result.request_memory_mib, result.table["slot_memory_mib"][0], len(result.warnings)) == (8, 128, 1)
    mended = sw.explain(policy(warning), NODE, text.replace("= 8", "= 8G"))
    assert (mended.request_memory_mib, mended.warnings) == (8192, [])
    with pytest.raises(sw.InputError, match="has no unit"):
        sw.explain(policy(warning.replace("warn", "error")), NODE, text)


def test_r02_the_default_no_longer_follows_usage():
    assert sw.explain(policy(), NODE, file_of("R02", "job.sub")).request_memory_mib == 128
    evicting = "CGROUP_MEMORY_LIMIT_POLICY = none\nuse POLICY : Preempt_If_Memory_Exceeded"
    before, today = (
        sw.replay(policy(evicting, each), NODE, jobs([None], peak_memory_mib=900)) for each in ("25.0", "25.7")
    )
    assert before.attempts["outcome"].iloc[-1] == "finished"
    assert len(today.attempts) > 1
    assert (set(today.attempts["slot_memory_mib"]), len(today.unfinished)) == ({128}, 1)


def test_r03_one_large_retry_costs_one_run_and_small_steps_23():
    result = sw.explain(policy(), NODE, file_of("R03", "job.sub"))
    assert (result.ad["requestmemory"], result.retry_requests_mib) == ("1024", [4096])
    stepwise = {"retry_request_memory_increase": "128MB", "retry_request_memory_max": "8GB"}
    for retry, failed in (({"retry_request_memory": "4GB"}, 1), (stepwise, 23)):
        attempts = sw.replay(policy(), NODE, jobs([1024], peak_memory_mib=3900, **retry)).attempts
        assert list(attempts["outcome"]) == ["killed"] * failed + ["finished"]


def test_r05_a_dag_retry_is_a_new_job_with_no_hold_behind_it():
    texts = [f"+First = 2000\n+DAGNodeRetry = 1\nrequest_memory = {text}" for text in REPORTS["R05"]["expressions"]]
    assert [sw.explain(policy(), NODE, text).request_memory_mib for text in texts] == [2000, 3000]


def test_r09_a_wrong_factor_and_a_wrong_direction_remove_good_jobs():
    def finished(rule):
        run = sw.replay(policy(SYSTEM_PERIODIC_REMOVE=rule), NODE, jobs([2000], peak_memory_mib=2_000_000 / 1024))
        return list(run.attempts["outcome"]) == ["finished"]

    assert finished("ResidentSetSize_RAW / 1024.0 > RequestMemory")
    assert not finished("ResidentSetSize_RAW * 0.001024 > RequestMemory")
    assert not finished("RequestMemory > ResidentSetSize_RAW / 1024.0")


@pytest.mark.parametrize(("test", "limit_mib"), [(">= 7325", 4882), ("> 7325", 7324), ("> 9766", 9765)])
def test_r10_repeated_usage_figures_are_rounding_steps(test, limit_mib):
    """In the queue, 7325 stands for all from 5,000,001 to 7,500,000 KiB, and 9766 for all up to 10,000,000."""
    site = policy(CGROUP_MEMORY_LIMIT_POLICY="none", SYSTEM_PERIODIC_HOLD=f"JobStatus == 1 && MemoryUsage {test}")
    evicted = jobs([2000] * 2, peak_memory_mib=[limit_mib, limit_mib + 1], evicted_after_s=2000)
    assert list(sw.replay(site, NODE, evicted).jobs["finished"]) == [True, False]


@pytest.mark.parametrize(
    ("config", "slot_mib", "running"),
    [(transform("EVALSET RequestMemory quantize(RequestMemory, {250})"), 2304, 27), ("", 2048, 31)],
)
def test_r11_quanta_stack(config, slot_mib, running):
    node = machine(32, 64000)
    assert sw.explain(policy(config), node, "request_memory = 2010").table["slot_memory_mib"][0] == slot_mib
    attempts = sw.replay(policy(config), node, jobs([2010] * 40), window=FULL).attempts
    assert list(attempts["slot_memory_mib"]) == [slot_mib] * running


def test_r13_the_largest_peak_sizes_the_request():
    before, after = (
        sw.replay(policy(), NODE, jobs([mib] * 3, peak_memory_mib=[900, 1100, 1400])) for mib in (10000, 1664)
    )
    ledger = before.ledger.set_index(["resource", "line"])["amount"]["memory"]
    assert ledger["over_request"].sum() == pytest.approx((30000 - 3400) / 1024)
    assert (set(after.attempts["outcome"]), set(after.attempts["slot_memory_mib"])) == ({"finished"}, {1664})


def test_r14_what_is_left_is_judged_against_the_queue():
    run = sw.replay(policy(), machine(8, 20000), jobs([5500] * 20), window=FULL)
    assert lines(run, "cpus") == {"used": 3, "stranded memory": 5}
    assert lines(run, "memory")["fragment"] == 3488


def test_r15_stranding_is_put_down_to_the_gpu():
    run = sw.replay(policy(), machine(4, 4096, gpus=1), jobs([1024] * 9, request_gpus=1), window=FULL)
    assert (lines(run, "cpus")["stranded gpus"], lines(run, "memory")["stranded gpus"]) == (3, 3072)


@pytest.mark.parametrize(("peak_mib", "above_ram_mib"), [(1638, 0), (1639, 6)])
def test_r18_overcommit_by_a_factor(peak_mib, above_ram_mib):
    site = policy(file_of("R18", "condor_config"), NUM_CPUS="$(DETECTED_CPUS) * 1.25")
    assert list(sw.slots(site, NODE).iloc[0][["cpus", "memory_mib"]]) == [10, 20480]
    run = sw.replay(site, NODE, jobs([2000] * 12, peak_memory_mib=peak_mib), window=FULL)
    assert (len(run.attempts), run.summary["peaks_above_ram_worst_mib"]) == (10, above_ram_mib)


def test_r19_a_transform_overwrites_the_request():
    site = policy(transform(file_of("R19", "rule")))
    assert sw.explain(site, NODE, "request_memory = 8000").request_memory_mib == 2000
    assert sw.explain(site, NODE, "request_memory = 8000\n+maxMemory = 3000").request_memory_mib == 3000
    assert list(sw.replay(site, NODE, jobs([8000])).attempts["request_memory_mib"]) == [2000]


def test_r21_usage_that_counts_the_page_cache_trips_a_generous_rule():
    site = policy(CGROUP_MEMORY_LIMIT_POLICY="none", PREEMPT="MemoryUsage > 3 * Memory", WANT_HOLD="true")
    attempts = sw.replay(site, NODE, jobs([2048] * 2, peak_memory_mib=[1500 + 5000, 1500])).attempts
    assert list(attempts.sort_values("job")["outcome"]) == ["killed", "finished"]


def test_r22_a_startd_in_a_container_needs_memory_set():
    host = machine(64, 131072)
    assert [sw.slots(site, host)["memory_mib"].sum() for site in (policy(), policy(MEMORY="8192 - 100"))] == [
        131072,
        8092,
    ]
    assert sw.explain(policy(MEMORY="8192 - 100"), host, "request_memory = 8G").nearest_request == {
        "request_memory": 8092
    }
