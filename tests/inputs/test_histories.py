"""One history in several files and forms: exports, overlaps, older logs, and other files beside them."""

import json
import re

import pandas as pd
import pytest

import slotwise as sw
from recorded import SAMPLES

HISTORY, LOG = SAMPLES / "condor_history_long.txt", SAMPLES / "job_event_log_alice.txt"
SAME = ["job", "user", "submit_s", "runtime_s", "cpus", "peak_memory_mib", "recorded_kills", "evicted_after_s"]


@pytest.fixture(scope="module")
def history():
    return sw.read_jobs(HISTORY)


@pytest.fixture(scope="module")
def exported():
    return pd.json_normalize(json.loads((SAMPLES / "condor_history_json.json").read_text()))


def with_dates(table):
    dates = [name for name in table if name.endswith("Date")]
    return table.assign(**{name: pd.to_datetime(table[name], unit="s") for name in dates})


@pytest.mark.parametrize(
    "save",
    [
        lambda table, path: table.to_csv(path, index=False),
        lambda table, path: table.to_csv(path, sep="\t", index=False),
        lambda table, path: with_dates(table).to_csv(path, index=False, date_format="%b %d, %Y @ %H:%M:%S.000"),
        lambda table, path: with_dates(table).to_csv(path, sep=";", decimal=","),
        lambda table, path: with_dates(table.drop(columns="TransformBody_RequestMemory")).to_excel(path, index=False),
    ],
    ids=["csv", "tabs", "kibana", "dates", "xlsx"],
)
def test_a_spreadsheet_of_ads_gives_the_same_jobs(save, exported, history, tmp_path):
    save(exported, tmp_path / "export.xlsx")
    jobs = sw.read_jobs(tmp_path / "export.xlsx")
    same = [*SAME, "request_memory_mib", "request_memory_expr", "requirements_expr"]
    same.remove("recorded_kills")  # With no transform, nothing shows the startd's hold to have been for memory.
    pd.testing.assert_frame_equal(jobs[same], history[same])


@pytest.mark.parametrize("form", ["json", "csv"])
def test_what_adstash_evaluated_or_cut_off_is_not_taken_at_its_word(form, tmp_path):
    usual = {"RecordTime": 9, "ScheddName": "s", "QDate": 1, "JobStatus": 4, "CommittedTime": 60, "RequestCpus": 1}
    cut = "(TARGET.HasSomething == true) && " * 9
    records = [
        {"RequestMemory": 1000, "Requirements": False, "PeriodicRemove": True},
        {"RequestMemory": 1000, "Requirements_EXPR": cut[:253] + "..."},
        {"RequestMemory_EXPR": cut[:253] + "...", "MemoryProvisioned": 1024, "Requirements_EXPR": "TARGET.HasX"},
        {"RequestMemory": 1000, "NumJobStarts": 2, "numvacatesbyreason": "\n    [\n    JobOutOfResources = 1\n    ]"},
    ]
    records = [usual | record | {"ClusterId": number} for number, record in enumerate(records)]
    text = json.dumps(records) if form == "json" else pd.DataFrame(records).to_csv(index=False)
    (tmp_path / "export").write_text(text)
    jobs = sw.read_jobs(tmp_path / "export")
    assert jobs["request_memory_mib"].tolist() == [1000, 1000, 1024, 1000]
    assert jobs["requirements_expr"].fillna("").tolist() == ["", "", "TARGET.HasX", ""]
    assert "PeriodicRemove_expr" not in jobs
    assert jobs["recorded_kills"].sum() == 1


def test_overlapping_files_of_any_form_give_each_job_once(exported, history, tmp_path):
    exported[:15].to_csv(tmp_path / "export.csv", index=False)
    history[5:].to_csv(tmp_path / "table.csv", index=False)
    history[:9].to_parquet(tmp_path / "table.parquet")
    in_berlin = re.sub(r"(?<=2026-12-31 )07", "08", LOG.read_text())
    (tmp_path / "job.log").write_text(in_berlin)
    jobs = sw.read_jobs([*tmp_path.iterdir(), SAMPLES / "condor_history_af_h.txt", HISTORY])
    pd.testing.assert_frame_equal(
        jobs.sort_values("job", ignore_index=True)[SAME], history[SAME].sort_values("job", ignore_index=True)
    )


@pytest.mark.parametrize(
    ("first", "second", "count"),
    [
        ("1.0,1700000000,9\n", "1.0,1700000000,60\n", 1),
        ("a#1.0,1700000000,9\n", "b#1.0,1700000000,9\n", 2),
        ("1,0,9\n", "1,0,60\n", 2),
        ("sim,0,9\nsim,0,9\n", "sim,0,9\n", 2),
        (",1700000000,9\n,1700000000,9\n", ",1700000000,9\n,1700000001,9\n", 3),
        (",0,9\n", ",0,9\n", 2),
        ("1.0,0,9\n1.0,0,9\n", "", 1),
    ],
)
def test_rows_are_one_job_only_where_a_name_or_a_date_shows_it(first, second, count, tmp_path):
    for name, rows in {"a.csv": first, "b.csv": second}.items():
        if rows:
            (tmp_path / name).write_text("job,submit_s,runtime_s,cpus\n" + rows.replace("\n", ",1\n"))
    assert len(sw.read_jobs(tmp_path)) == count


FOREIGN = {
    "info.json": '{"submit": {"6.0": {"ClusterId": 6, "QDate": 5}}}',
    "cut.json": '{"ClusterId": 6, "steps": [',
    "job.sub": "RequestMemory = 2048\nexecutable = a.out\nqueue\n",
    "results.csv": "sample,reads,score\na,1,2\nb,3\n",
    "nodes.csv": "name,cpus,ram_mib\na,8,16384\n",
    "setup.ini": "; settings\n",
    "notes.docx": "PK\x03\x04 and so on",
}


@pytest.mark.parametrize("form", ["ads", "table"])
def test_foreign_files_in_a_folder_are_passed_over(form, history, tmp_path):
    for name, text in FOREIGN.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "jobs").write_text(HISTORY.read_text() if form == "ads" else history.to_csv(index=False))
    jobs = sw.read_jobs(tmp_path)
    assert jobs["job"].equals(history["job"])
    assert f"passed over {len(FOREIGN)} files" in jobs.attrs["notes"][-1]


@pytest.mark.parametrize("text", ["submit_s,runtime_s,cpus\n0,9\n", "ClusterId = 1\nQDate = 5\nstray words\n"])
def test_a_damaged_history_in_a_folder_is_not_passed_over(text, tmp_path):
    (tmp_path / "sound.csv").write_text("submit_s,runtime_s,cpus\n0,9,1\n")
    (tmp_path / "damaged").write_text(text)
    with pytest.raises(sw.InputError, match="damaged"):
        sw.read_jobs(tmp_path)


def log_of(cluster, *events):
    lines = [("000", "Job submitted from host: <192.0.2.1:9618>"), *events]
    return "".join(
        f"{kind} ({cluster}.000) 03/02 10:00:{10 * place:02} {text}\n...\n" for place, (kind, text) in enumerate(lines)
    )


def test_held_and_removed_jobs_stay_in_an_older_log(tmp_path):
    starts, removed = ("001", "Job executing"), ("009", "Job was aborted.\n\tvia condor_rm (by user ann)")
    grows = ("006", "Image size of job updated: 9\n\t512000  -  ResidentSetSize of job (KB)")
    ends = ("005", "Job terminated.\n\t   Cpus :  2  2\n\t   Memory (MB) :  100  4096  4096")
    killed = [("007", "Shadow exception!"), ("012", "Job was held.\n\tOut of memory\n\tCode 34 Subcode 0")]
    log = log_of("1.000", starts, ends) + log_of("1.001", starts, *killed, removed)
    log += log_of("2.000", starts, grows, removed) + log_of("3.000", starts, removed)
    log += log_of("4.000", ("012", "Job was held.\n\tCode 15 Subcode 0"), ("013", "Job was released."), starts, ends)
    (tmp_path / "log").write_text(log)
    jobs = sw.read_jobs(tmp_path / "log").set_index("job")
    assert jobs[["cpus", "request_memory_mib", "recorded_outcome", "recorded_kills"]].to_numpy().tolist() == [
        [2, 4096, "finished", 0],
        [2, 4096, "killed", 1],
        [1, 500, "removed", 0],
        [2, 4096, "finished", 0],
    ]
    assert (jobs["recorded_start_s"] - jobs["submit_s"]).tolist() == [10] * 4
    assert jobs.attrs["left_out"] == {"the log does not say what it asked for": "3.0"}  # DAGMan's own job is like it.
