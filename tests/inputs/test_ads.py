"""Expected values are from the pool's config and submit files, and from the recorded attributes themselves."""

import gzip

import pandas as pd
import pytest

import slotwise as sw
from recorded import SAMPLES, TRIALS
from tables import policy

STATUS, HISTORY = SAMPLES / "condor_status_long.txt", SAMPLES / "condor_history_long.txt"


def saved(tmp_path, content):
    path = tmp_path / "input.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def by_job(table):
    return table.set_index("job").sort_index().sort_index(axis="columns")


@pytest.mark.parametrize("file", ["condor_status_long.txt", "condor_status_json.json"])
def test_slots_fold_into_the_hardware_behind_them(file):
    machines = sw.read_machines(SAMPLES / file)
    assert machines[["name", "cpus", "ram_mib"]].to_numpy().tolist() == [
        ["node01.example.org", 8, 16384],
        ["node02.example.org", 12, 16000],
        ["node03.example.org", 4, 8192],
    ]
    assert set(machines["Arch"]) == {"X86_64"}
    assert not {"State", "Memory", "RemoteOwner", "KeyboardIdle", "ImageSize", "JobUniverse"} & set(machines)


def test_memory_that_was_overcommitted_is_not_overcommitted_again():
    site = sw.Policy.read(SAMPLES / "condor_config_val_summary.txt", release="25.7")
    assert sw.slots(site, sw.read_machines(STATUS))[["cpus", "memory_mib"]].iloc[1].tolist() == [12, 24000]


def test_a_pilot_owns_only_its_part_of_a_host(tmp_path):
    ad = 'Name = "slot1@pilot{}@host"\nTotalCpus = 8.0\nTotalMemory = 20000\nDetectedMemory = 256000\n\n'
    machines = sw.read_machines(saved(tmp_path, ad.format(1) + ad.format(2)))
    assert list(machines["ram_mib"]) == [20000, 20000]
    assert "TotalMemory" in machines.attrs["notes"][0]


def test_a_history_gives_jobs_as_they_were_submitted():
    with pytest.warns(sw.InputWarning, match=r"1 job \(7.0\): it never ran"):
        jobs = by_job(sw.read_jobs(HISTORY))
    assert len(jobs) == 20
    columns = ["user", "submit_s", "runtime_s", "cpus", "request_memory_mib", "peak_memory_mib", "recorded_slot_mib"]
    assert jobs.loc["3.10", columns].tolist() == ["alice", 1798703020, 12, 1, 5200, 55, 5248]  # 56248 KiB raw
    assert jobs.loc["2.0", "runtime_s"] == 13  # its second run alone
    assert pd.isna(jobs.loc["6.0", "request_memory_mib"])
    assert not {"Args", "Cmd", "MemoryUsage", "ImageSize", "NumJobStarts"} & set(jobs)


@pytest.mark.parametrize("file", ["condor_history_json.json", "condor_history_jsonl.jsonl", "history_file.txt"])
def test_every_form_of_a_history_gives_the_same_table(file):
    pd.testing.assert_frame_equal(by_job(sw.read_jobs(SAMPLES / file)), by_job(sw.read_jobs(HISTORY)))


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: "[admin@submit ~]$ condor_history -long\n" + text.strip(),
    ],
    ids=["gzip", "powershell", "pasted"],
)
def test_a_history_saved_another_way_gives_the_same_table(resave, tmp_path):
    pd.testing.assert_frame_equal(sw.read_jobs(saved(tmp_path, resave(HISTORY.read_text()))), sw.read_jobs(HISTORY))


def test_a_job_held_for_memory_has_only_a_lower_bound_and_running_jobs_count_so_far():
    with pytest.warns(sw.InputWarning, match="10 jobs still running|never ran"):
        jobs = by_job(sw.read_jobs(SAMPLES / "condor_q_long.txt"))
    columns = ["runtime_s", "peak_is_lower_bound", "recorded_outcome"]
    assert jobs.loc[["1.0", "8.0"], columns].to_numpy().tolist() == [[6, True, "killed"], [32, False, "running"]]
    assert jobs.loc["1.0", ["recorded_hold_code", "recorded_hold_subcode"]].tolist() == [21, 102]
    assert (len(jobs), jobs.attrs["rows_read"]) == (16, 17)  # One was submitted on hold, and never released.


def test_the_recorded_pool_replays():
    run = sw.replay(policy(), sw.read_machines(STATUS), sw.read_jobs(HISTORY))
    attempts = run.attempts.set_index("job")
    assert run.summary["jobs_finished"] == 20
    assert attempts.loc["6.0", "request_memory_mib"] == 1024  # It reads 147 after the run.
    assert attempts.loc["2.0", "machine"] == "node01.example.org"  # It retried, and was not evicted.
    assert run.unfinished[["job", "reason"]].to_numpy().tolist() == [["7.0", "left out by the reader: it never ran"]]
    assert run.amount("memory", "default") > 0


def test_a_users_own_attributes_survive_for_the_request_to_read(tmp_path):
    ad = "QDate = 1\nRemoteWallClockTime = 5\nOriginalMemory = 500\nNumThreads = 4\nMaxWallTime = 24\nRequestGPUs = 0\n"
    jobs = sw.read_jobs(
        saved(tmp_path, ad + "RequestMemory = OriginalMemory * NumThreads + MaxWallTime + RequestGPUs\n")
    )
    assert list(sw.replay(policy(), sw.read_machines(STATUS), jobs).attempts["request_memory_mib"]) == [2024]


@pytest.mark.parametrize(
    "content",
    [
        'AutoClusterAttrs = "Rank,User,Cpus,Machine"\nQDate = 1\nRemoteWallClockTime = 5\n',
        '[\n{\n  "AutoClusterAttrs": "Rank,User,Cpus,Machine",\n  "QDate": 1, "RemoteWallClockTime": 5\n}\n]',
        '{"AutoClusterAttrs": "Rank,User,Cpus,Machine", "QDate": 1, "RemoteWallClockTime": 5}',
    ],
    ids=["long", "json", "jsonl"],
)
def test_an_attribute_that_lists_our_columns_is_not_a_csv_header(content, tmp_path):
    assert list(sw.read_jobs(saved(tmp_path, content))["runtime_s"]) == [5]


def test_a_trials_own_output_gives_its_planned_tables():
    machines, jobs = sw.read_machines(TRIALS / "stock/status.txt.gz"), sw.read_jobs(TRIALS / "stock/history.txt.gz")
    planned = by_job(sw.read_jobs(TRIALS / "jobs.csv"))
    assert list(machines["ram_mib"]) == list(sw.read_machines(TRIALS / "machines.csv")["ram_mib"])
    assert by_job(jobs)["request_memory_mib"].equals(planned["request_memory_mib"].fillna(128))


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("QDate = 1\nnonsense\n", 2, "Name = value"),
        ("ClusterId = 1\nOwner = 3\n", 1, "no QDate"),
        ("QDate = 1\nRemoteWallClockTime = 5\nRequestMemory = 2 +\n", 3, "RequestMemory"),
        ('[\n{"QDate": 1},\n{"QDate":\n', 4, "cut short"),
        (STATUS.read_text(), 1, "a slot, not a job"),
        (HISTORY.read_text().partition("ClusterId = 7")[0], 1, "middle of this ad"),
    ],
    ids=["line", "attribute", "expression", "json", "swapped", "truncated"],
)
def test_a_bad_history_is_refused_with_its_line(content, line, cause, tmp_path):
    with pytest.raises(sw.InputError, match=cause) as refusal:
        sw.read_jobs(saved(tmp_path, content))
    assert refusal.value.file.endswith("input.txt")
    assert refusal.value.line >= line


def test_jobs_are_not_taken_for_machines():
    with pytest.raises(sw.InputError, match="a job, not a slot"):
        sw.read_machines(HISTORY)
