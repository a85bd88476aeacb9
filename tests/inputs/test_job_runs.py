"""What the reader makes of a job's ending. The ads are synthetic, with the codes of condor_holdcodes.h."""

import pandas as pd
import pytest

import slotwise as sw


@pytest.fixture
def read(tmp_path):
    def jobs(*ads):
        usual = {"QDate": 100, "ClusterId": 1, "RemoteWallClockTime": 60.0, "RequestMemory": 1000}
        lines = ("".join(f"{name} = {value}\n" for name, value in (usual | ad).items()) + "\n" for ad in ads)
        (tmp_path / "history").write_text("".join(lines))
        return sw.read_jobs(tmp_path / "history")

    return jobs


def test_only_an_ending_for_memory_makes_the_peak_a_lower_bound(read):
    endings = [
        ("killed", {"JobStatus": 5, "HoldReasonCode": 34, "HoldReasonSubCode": 0}),
        ("killed", {"JobStatus": 3, "LastHoldReasonCode": 21, "LastHoldReasonSubCode": 102}),
        ("killed", {"JobStatus": 3, "VacateReasonCode": 34, "VacateReasonSubCode": 102}),
        ("killed", {"JobStatus": 5, "HoldReasonCode": 26, "HoldReason": '"Memory limit passed"'}),
        ("killed", {"JobStatus": 3, "RemoveReason": "\"expression 'MemoryUsage > 2000' evaluated to TRUE\""}),
        ("removed", {"JobStatus": 3, "RemoveReason": "\"expression 'MemoryUsage > 2000 || Old' evaluated to TRUE\""}),
        ("held", {"JobStatus": 5, "HoldReasonCode": 34, "HoldReasonSubCode": 104}),
        ("held", {"JobStatus": 5, "HoldReasonCode": 13, "HoldReason": '"no file memory.dat"'}),
        ("finished", {"JobStatus": 4, "LastHoldReasonCode": 34}),
    ]
    jobs = read(*(ad | {"ProcId": proc} for proc, (_, ad) in enumerate(endings)))
    assert list(jobs["recorded_outcome"]) == [outcome for outcome, _ in endings]
    assert list(jobs["peak_is_lower_bound"]) == [outcome == "killed" for outcome, _ in endings]


def test_the_peak_is_the_best_figure_there_is_and_zero_is_none(read):
    usages = [
        {"ResidentSetSize_RAW": 500001, "ResidentSetSize": 750000},
        {"ResidentSetSize": 750000},
        {"MemoryUsage": 12},
        {"ResidentSetSize_RAW": 0, "ResidentSetSize": 0, "MemoryUsage": "((ResidentSetSize + 1023) / 1024)"},
    ]
    jobs = read(*(ad | {"ProcId": proc} for proc, ad in enumerate(usages)))
    assert list(jobs["peak_memory_mib"].fillna(-1)) == [489, 733, 12, -1]
    assert "peaks of 2 jobs" in jobs.attrs["notes"][0]


def test_a_second_start_without_a_hold_is_an_outside_eviction(read):
    twice = {"NumJobStarts": 2, "CommittedTime": 45}
    jobs = read(twice, twice | {"ProcId": 1, "LastHoldReasonCode": 34})
    assert jobs[["runtime_s", "evicted_after_s"]].fillna(-1).to_numpy().tolist() == [[45, 15], [45, -1]]


def test_what_policies_read_is_kept(read):
    own = {"PeriodicRelease": "HoldReasonCode == 34", "PeriodicHold": "false", "JobPrio": 5, "MaxJobRetirementTime": 0}
    job = read(own | {"VMMemory": 3, "Runtime": 7, "RequestCpus": "JobPrio - 1"}).iloc[0]
    kept = ["PeriodicRelease_expr", "priority", "MaxJobRetirementTime", "VMMemory", "Runtime", "cpus"]
    assert job[kept].tolist() == ["HoldReasonCode == 34", 5, 0, 3, 7, 4]
    assert pd.isna(job.get("PeriodicHold_expr"))


def test_a_job_in_both_queue_and_history_counts_as_it_ended(read):
    jobs = read({"JobStatus": 2, "JobCurrentStartDate": 110, "ServerTime": 120}, {"JobStatus": 4})
    assert (list(jobs["runtime_s"]), jobs.attrs["left_out"]) == ([60], {"it is in the input twice": "1.0"})


def test_only_the_retries_that_are_left_are_kept(read):
    step = '"REQUIREMENTS true\x1eSET RequestMemory {}"'
    listed = {
        "TransformBody_RequestMemory": step.format("RetryRequestMemory[0]"),
        "RetryRequestMemory": "{ 512,2048,4096 }",
    }
    jobs = read({"TransformBody_RequestMemory": step.format(1024)}, listed | {"ProcId": 1})
    assert list(jobs["retry_request_memory"]) == ["1024", "2048, 4096"]
