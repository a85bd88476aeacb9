"""Each of HTCondor's forms, against the same pool's `-long` output."""

import json
import re

import pandas as pd
import pytest

import slotwise as sw
from recorded import SAMPLES

STATUS, HISTORY = SAMPLES / "condor_status_long.txt", SAMPLES / "condor_history_long.txt"
LOGS = [SAMPLES / "job_event_log_alice.txt", SAMPLES / "job_event_log_bob.txt"]
HARDWARE = [["node01.example.org", 8, 16384], ["node02.example.org", 12, 16000], ["node03.example.org", 4, 8192]]


@pytest.fixture(scope="module")
def history():
    return sw.read_jobs(HISTORY).set_index("job")


@pytest.fixture
def saved(tmp_path):
    def save(text, name="input"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def hardware(path):
    return sw.read_machines(path)[["name", "cpus", "ram_mib"]].to_numpy().tolist()


@pytest.mark.parametrize("file", ["condor_status_json.json", "condor_status_xml.xml"])
def test_every_full_form_gives_the_same_machines(file):
    pd.testing.assert_frame_equal(sw.read_machines(SAMPLES / file), sw.read_machines(STATUS))


@pytest.mark.parametrize("file", ["condor_status_af_h.txt", "condor_status_af_comma.txt"])
def test_autoformat_gives_the_same_hardware(file):
    assert hardware(SAMPLES / file) == HARDWARE


def test_a_pasted_command_names_the_columns_of_af(saved):
    names = (SAMPLES / "condor_status_af_h.txt").read_text().partition("\n")[0]
    rows = (SAMPLES / "condor_status_af.txt").read_text()
    assert hardware(saved(f"admin@cm:~$ condor_status -af {names}\n{rows}admin@cm:~$ ")) == HARDWARE


@pytest.mark.parametrize("columns", [["Cpus", "Memory"], ["TotalSlotCpus", "TotalSlotMemory"]])
def test_without_totals_the_slots_add_up_to_what_is_advertised(columns, saved):
    slots = pd.read_csv(SAMPLES / "condor_status_af_h.txt", sep=r"\s+")[["Name", *columns]]
    assert [row[1:] for row in hardware(saved(slots.to_csv(sep="\t", index=False)))] == [
        [8, 16384],
        [12, 24000],
        [4, 7168],
    ]
    with pytest.raises(sw.InputError, match="not all of its slots"):
        sw.read_machines(saved(slots[1:].to_csv(sep="\t", index=False)))


def test_compact_counts_static_slots_and_says_that_memory_is_as_advertised():
    with pytest.warns(sw.InputWarning, match="already have changed|rounds memory"):
        rows = hardware(SAMPLES / "condor_status_compact.txt")
    assert [row[1:] for row in rows] == [[8, 16384], [12, round(23.44 * 1024)], [4, 4 * 1792]]


def test_an_older_compact_table_shows_whole_machines(saved):
    header = "Machine Platform Slots Cpus Gpus  TotalGb FreCpu  FreeGb  CpuLoad ST Jobs/Min MaxSlotGb\n\n"
    machines = sw.read_machines(saved(header + "a x64/SL7 4 16 2 62.50 1 1.75 1.27 ** 1.40 1.75\n"))
    assert machines[["cpus", "gpus", "ram_mib"]].to_numpy().tolist() == [[16, 2, 64000]]


@pytest.mark.parametrize(
    "name", ["status_default", "status_state", "status_af", "history_default", "q_default", "q_nobatch"]
)
def test_a_form_that_lacks_too_much_names_the_command_to_run(name):
    reader, tool = (sw.read_machines, "status") if "status" in name else (sw.read_jobs, "history")
    with pytest.raises(sw.InputError, match=f"Run `condor_{tool} -long`"):
        reader(SAMPLES / f"condor_{name}.txt")


def test_af_without_the_request_is_not_taken_for_jobs_that_asked_for_nothing(saved):
    with pytest.raises(sw.InputError, match="lack RequestMemory"):
        sw.read_jobs(saved("ClusterId QDate RequestCpus RemoteWallClockTime\n1 5 1 60.0\n"))


def test_af_gives_the_same_jobs_with_rounded_peaks(history):
    with pytest.warns(sw.InputWarning, match="after the run|rounded|never ran"):
        jobs = sw.read_jobs(SAMPLES / "condor_history_af_h.txt").set_index("job")
    same = ["user", "submit_s", "runtime_s", "cpus", "recorded_slot_mib", "recorded_machine"]
    pd.testing.assert_frame_equal(jobs[same], history[same])
    assert jobs.loc["3.10", "peak_memory_mib"] == 74  # 75000 KiB


def test_a_request_that_was_evaluated_after_the_run_is_undone_where_that_shows(saved):
    header = " ID QDate RequestCpus RemoteWallClockTime RequestMemory MemoryUsage MemoryProvisioned\n"
    jobs = sw.read_jobs(saved(header + "1.0 5 1 9 733 733 128\n1.1 5 1 9 1466 977 1024\n1.10 5 1 9 1000 733 1024\n"))
    assert jobs.set_index("job")["request_memory_mib"].fillna(-1).to_dict() == {"1.0": -1, "1.1": 1024, "1.10": 1000}


def test_event_logs_give_the_historys_jobs_and_peaks(history):
    jobs = sw.read_jobs(LOGS).set_index("job")
    times = ["runtime_s", "recorded_start_s"]
    assert (jobs[times] - history[times]).abs().max(axis=None) <= 1  # Another daemon reads the clock.
    same = ["submit_s", "cpus", "peak_memory_mib", "recorded_slot_mib", "recorded_machine", "recorded_starts"]
    pd.testing.assert_frame_equal(jobs.drop("1.0")[same], history[same])
    assert jobs.drop(["1.0", "2.0"])["request_memory_mib"].equals(history["request_memory_mib"][1:].fillna(1024))
    assert jobs.loc["2.0", ["request_memory_mib", "retry_request_memory", "recorded_kills"]].tolist() == [
        256,
        "1024",
        1,
    ]
    assert jobs.loc["1.0", ["peak_memory_mib", "peak_is_lower_bound"]].tolist() == [401, True]
    assert jobs.attrs["rows_read"] == 21 + 17  # the history and the queue


def test_a_job_can_span_rotated_logs_in_any_order(saved):
    first, mark, second = LOGS[1].read_text().partition("005 (004.003.000)")
    jobs = sw.read_jobs([saved(mark + second, "EventLog"), saved(first, "EventLog.old")])
    pd.testing.assert_frame_equal(jobs, sw.read_jobs(LOGS[1]))


@pytest.mark.parametrize(
    ("start", "end", "days"), [("12/31", "01/01", 1), ("02/28", "03/01", 1), ("02/29", "03/01", 1)]
)
def test_an_old_log_names_no_year(start, end, days, saved):
    log = (
        f"000 (7.0.0) {start} 23:00:00 Job submitted\n...\n001 (7.0.0) {start} 23:00:10 Job executing\n...\n"
        f"005 (7.0.0) {end} 23:00:10 Job terminated.\n\t   Memory (MB) :  0  100  128\n...\n"
    )
    job = sw.read_jobs(saved(log)).iloc[0]
    assert (job["runtime_s"], job["request_memory_mib"], pd.isna(job["peak_memory_mib"])) == (days * 86400, 100, True)


def adstash_records():
    """Synthetic: the recorded ads, changed as condor_adstash's convert.py changes them."""
    classad2 = pytest.importorskip("classad2")
    for ad in classad2.parseAds(HISTORY.read_text()):
        record = {"RecordTime": 1, "ScheddName": "submit", "Status": "Completed", "metadata": {}, "threads": "4"}
        for name in ad:
            value = ad.eval(name)
            if isinstance(value, classad2.Value):
                record[f"{name}_EXPR"] = str(ad.get(name))
            else:
                record[name] = value if isinstance(value, int | float) else str(value)
        yield record


@pytest.mark.parametrize(
    "written",
    [
        lambda records: "".join(json.dumps(record, indent=2) for record in records),
        lambda records: "".join(f'{{"index": {{"_id": 1}}}}\n{json.dumps(record)}\n' for record in records),
        lambda records: json.dumps({"took": 3, "hits": {"hits": [{"_source": record} for record in records]}}),
    ],
    ids=["file", "bulk", "search"],
)
def test_adstash_records_give_the_same_jobs_and_peaks(written, history, saved):
    jobs = sw.read_jobs(saved(written(adstash_records()))).set_index("job")
    same = ["user", "submit_s", "runtime_s", "cpus", "peak_memory_mib", "requirements_expr"]
    pd.testing.assert_frame_equal(jobs[same], history[same])
    assert set(jobs["threads"]) == {4}
    assert "Status" not in jobs


def test_strings_and_expressions_read_alike_in_every_syntax(saved):
    forms = [
        'QDate = 1\nCommittedTime = 2\nNote = "a \\"b\\" <c> d:\\e"\nSites = { "x",2 }\nPeriodicHold = A isnt 1\n',
        '{"QDate": 1, "CommittedTime": 2, "Note": "a \\"b\\" <c> d:\\\\e", "Sites": ["x", 2],'
        ' "PeriodicHold": "\\/Expr(A =!= 1)\\/"}',
        '<classads><c><a n="QDate"><i>1</i></a><a n="CommittedTime"><i>2</i></a>'
        '<a n="Note"><s>a "b" &lt;c&gt; d:\\\\e</s></a><a n="Sites"><l><s>x</s><i>2</i></l></a>'
        '<a n="PeriodicHold"><e>A isnt 1</e></a></c></classads>',
    ]
    for form in forms:
        job = sw.read_jobs(saved(form)).iloc[0]
        assert job[["Note", "Sites_expr", "PeriodicHold_expr"]].tolist() == ['a "b" <c> d:\\e', '{"x", 2}', "A =!= 1"]


@pytest.mark.parametrize("file", ["condor_status_long.txt", "condor_status_json.json", "condor_status_xml.xml"])
@pytest.mark.parametrize("prompt", ["[admin@cm ~]$ ", "(base) admin@cm:/tmp$ ", "PS C:\\> ", "$ ", "cm% "])
def test_output_can_be_pasted_between_prompts(file, prompt, saved):
    last = prompt if prompt != "cm% " else ""
    text = f"```\n{prompt}condor_status \\\n  -pool cm\n{(SAMPLES / file).read_text()}{last}\n```\n"
    assert hardware(saved(text)) == HARDWARE


def test_two_schedds_can_use_the_same_job_numbers(saved):
    text = HISTORY.read_text()
    jobs = sw.read_jobs(saved(text + re.sub('GlobalJobId = "condor@submit', 'GlobalJobId = "other', text)))
    assert len(jobs) == jobs["job"].nunique() == 40
    assert "other.example.org#3.10" in set(jobs["job"])
