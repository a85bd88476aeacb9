"""Synthetic traces, in the three shapes that Nextflow writes: its default fields, more fields, and raw figures."""

import pytest

import slotwise as sw
from tables import machine, policy

DEFAULT = """\
task_id|hash|native_id|name|status|exit|submit|duration|realtime|%cpu|peak_rss|peak_vmem|rchar|wchar
1|aa/000001|71|ALIGN (s1)|COMPLETED|0|2026-03-02 10:00:00.250|1h 2m 3s|1h 2m|385.2%|1.5 GB|3 GB|1 MB|0
2|aa/000002|72|COUNT|CACHED|0|2026-03-02 10:00:10.000|5.8s|800ms|3.8%|4.1 MB|7.5 MB|241.9 KB|0
3|aa/000003|-|ALIGN (s2)|ABORTED|-|2026-03-02 10:00:20.000|-|-|-|-|-|-|-
""".replace("|", "\t")
RAW = f"""\
task_id,hash,name,status,exit,cpus,memory,attempt,submit,start,complete,realtime,peak_rss
1,bb/000001,SORT (s1),FAILED,137,2,{2**30},1,1772445600000,1772445610000,1772445640000,30000,-
2,bb/000002,SORT (s2),FAILED,1,2,{2**30},1,1772445601000,1772445611000,1772445631000,20000,-
3,bb/000003,SORT (s1),COMPLETED,0,2,{2**31},2,1772445641000,1772445650000,1772445750000,99000,{1500 * 2**20}
4,bb/000004,SORT (s2),COMPLETED,0,2,{2**31},2,1772445642000,1772445650000,1772445750000,99000,{500 * 2**20}
"""
MARCH_2_AT_TEN = 1772445600


def test_the_default_fields_give_times_peaks_and_the_cores_that_were_used(tmp_path):
    (tmp_path / "trace.txt").write_text(DEFAULT)
    with pytest.warns(sw.InputWarning, match="lacks the cores|never ran"):
        jobs = sw.read_jobs(tmp_path / "trace.txt")
    assert jobs[["Process", "runtime_s", "cpus", "peak_memory_mib"]].to_numpy().tolist() == [
        ["ALIGN", 3720, 4, 1536],
        ["COUNT", 0.8, 1, 4.1],
    ]
    assert (jobs["recorded_start_s"] - MARCH_2_AT_TEN).tolist() == [3.25, 15]
    assert jobs["request_memory_mib"].isna().all()
    assert jobs.attrs["left_out"] == {"it never ran": "aa/000003"}


def test_a_task_that_ran_out_of_memory_retries_in_a_replay_too(tmp_path):
    (tmp_path / "trace.csv").write_text(RAW)
    jobs = sw.read_jobs(tmp_path)
    columns = ["runtime_s", "request_memory_mib", "retry_request_memory", "peak_memory_mib", "evicted_after_s"]
    assert jobs[columns].astype(object).fillna("").to_numpy().tolist() == [
        [100, 1024, "2048", 1500, ""],
        [100, 2048, "", 500, 20],
    ]
    summary = sw.replay(policy(), machine(8, 16384), jobs).summary
    assert [summary[name] for name in ("jobs_finished", "attempts_killed", "attempts_evicted")] == [2, 1, 1]


def test_a_resumed_run_repeats_its_cached_tasks(tmp_path):
    (tmp_path / "first.txt").write_text(DEFAULT)
    (tmp_path / "resumed.txt").write_text(DEFAULT.replace("COMPLETED", "CACHED").replace("\n1\t", "\n9\t"))
    assert sw.read_jobs(tmp_path)["job"].tolist() == ["aa/000001", "aa/000002"]


def test_dates_that_a_spreadsheet_respelt_can_be_explained(tmp_path):
    (tmp_path / "trace.txt").write_text(DEFAULT.replace("2026-03-02", "02/03/2026"))
    with pytest.raises(sw.InputError, match="day first"):
        sw.read_jobs(tmp_path / "trace.txt")
    assert sw.read_jobs(tmp_path / "trace.txt", {"submit": "end (day first)"})["submit_s"][1] == MARCH_2_AT_TEN + 10
