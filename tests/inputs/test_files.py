"""Several files, folders, archives, and the limits on each parser."""

import bz2
import gzip
import lzma
import random
import shutil

import pandas as pd
import pyarrow as pa
import pytest

import slotwise as sw
from recorded import SAMPLES, TRIALS
from slotwise import files
from slotwise.inputs.condor import ad_columns

HISTORY = SAMPLES / "history_file.txt"
ONE_JOB = '{"QDate": 1, "CommittedTime": 2, "Deep": '


@pytest.fixture(scope="module")
def history():
    return sw.read_jobs(HISTORY)


@pytest.fixture
def spool(tmp_path):
    """A history and two rotations, beside other files."""
    folder, lines = tmp_path / "spool", HISTORY.read_text().splitlines(keepends=True)
    first, second = [number + 1 for number, line in enumerate(lines) if line.startswith("***")][5:7]
    folder.mkdir()
    (folder / "history.20261230T010101.gz").write_bytes(gzip.compress("".join(lines[:first]).encode()))
    (folder / "history.20261231T010101").write_text("".join(lines[first:second]))
    (folder / "history").write_text("".join(lines[second:]))
    (folder / "job_queue.log").write_text("107 1 CreationTimestamp 1798702993\n")
    shutil.copy(TRIALS / "jobs.csv", folder)
    shutil.copy(SAMPLES / "condor_status_long.txt", folder)
    return folder


@pytest.mark.parametrize(
    "pack", [gzip.compress, bz2.compress, lzma.compress, lambda data: pa.compress(data, "zstd", asbytes=True)]
)
def test_any_usual_compression_is_read_and_a_cut_is_noticed(pack, history, tmp_path):
    packed = pack(HISTORY.read_bytes())
    (tmp_path / "input").write_bytes(packed)
    pd.testing.assert_frame_equal(sw.read_jobs(tmp_path / "input"), history)
    (tmp_path / "input").write_bytes(packed[:-100])
    with pytest.raises(sw.InputError, match="cut short"):
        sw.read_jobs(tmp_path / "input")


@pytest.mark.parametrize(
    "named",
    [
        lambda folder: folder,
        lambda folder: f"{folder}/history*",
        lambda folder: folder.glob("history*"),
        lambda folder: shutil.make_archive(folder, "gztar", folder),
        lambda folder: shutil.make_archive(folder, "zip", folder),
    ],
    ids=["folder", "pattern", "list", "tar", "zip"],
)
def test_rotations_join_into_one_history(named, spool, history):
    pd.testing.assert_frame_equal(sw.read_jobs(named(spool)), history)


def test_files_that_were_not_read_are_named(spool):
    assert "passed over 3 files" in sw.read_jobs(spool).attrs["notes"][-1]
    assert any("2 rotated files" in note for note in sw.read_jobs(spool / "history").attrs["notes"])
    assert sw.read_machines(spool)["cpus"].sum() == 24


def test_a_damaged_file_in_a_folder_is_never_passed_over(spool):
    (spool / "history.20261231T010101").write_text("QDate = 1\nClusterId\n")
    with pytest.raises(sw.InputError, match="20261231T010101, line 2"):
        sw.read_jobs(spool)


def test_tables_in_a_folder_are_joined(tmp_path):
    for month in "12":
        (tmp_path / f"{month}.csv").write_text(f"submit_s,runtime_s,cpus\n{month},60,1\n")
    assert sw.read_jobs(tmp_path)[["job", "submit_s"]].to_numpy().tolist() == [[0, 1], [1, 2]]


@pytest.mark.parametrize(
    "name", ["history_file.txt", "condor_history_json.json", "job_event_log_bob.txt", "condor_status_xml.xml"]
)
def test_the_size_of_a_block_changes_nothing(name, monkeypatch):
    reader = sw.read_machines if "status" in name else sw.read_jobs
    whole = reader(SAMPLES / name)
    monkeypatch.setattr(files, "BLOCK_CHARACTERS", 1500)
    pd.testing.assert_frame_equal(reader(SAMPLES / name), whole)


def test_a_fault_in_a_later_block_has_its_line(monkeypatch, tmp_path):
    monkeypatch.setattr(files, "BLOCK_CHARACTERS", 5000)
    lines = HISTORY.read_text().split("\n")
    number = lines.index("RequestMemory = 5200", 1500)
    (tmp_path / "input").write_text("\n".join([*lines[:number], "RequestMemory = 2 +", *lines[number + 1 :]]))
    with pytest.raises(sw.InputError, match=f"line {number + 1}: RequestMemory"):
        sw.read_jobs(tmp_path / "input")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('<!DOCTYPE classads [<!ENTITY a "b">]><classads><c><a n="QDate"><s>&a;</s></a></c></classads>', "entity"),
        ('<classads><c><a n="QDate">' + "<l>" * 10**5, "nests"),
        (ONE_JOB + "[" * 10**5, "too deep"),
        (ONE_JOB + "[" * 300 + "]" * 300 + "}", "nests"),
        ("QDate = 1\nCommittedTime = 2\nRequirements = " + "!" * 1000 + "true\n", "nests"),
        ("QDate = 1\n" + "".join(f"A{number} = 1\n" for number in range(20_001)), "different attributes"),
    ],
    ids=["entity", "xml", "json-open", "json", "expression", "names"],
)
def test_past_a_limit_the_input_is_refused(text, cause, tmp_path):
    (tmp_path / "input").write_text(text)
    with pytest.raises(sw.InputError, match=cause):
        sw.read_jobs(tmp_path / "input")


def test_a_file_may_not_unpack_without_end(monkeypatch, tmp_path):
    monkeypatch.setattr(files, "FREE_BYTES", 2**20)
    (tmp_path / "input").write_bytes(gzip.compress(b"QDate = 1\n" + b" " * 2**22))
    with pytest.raises(sw.InputError, match="500 times its size"):
        sw.read_jobs(tmp_path / "input")


def test_a_table_too_wide_for_memory_keeps_what_its_expressions_read(monkeypatch, tmp_path):
    monkeypatch.setattr(ad_columns, "MAX_CELLS", 1)
    (tmp_path / "input").write_text("QDate = 1\nCommittedTime = 2\nA = 1\nB = 2\nRequestMemory = B\n")
    with pytest.warns(sw.InputWarning, match=r"dropped 1 attribute \(A\)"):
        assert list(sw.read_jobs(tmp_path / "input")["B"]) == [2]


SPLINTERS = [b"", b"\n", b"\0", b"\xff", b'"', b"\\", b"=", b"-", b"[", b"{", b"<", b" ", b"9" * 30, b"1e999", b"\n\n"]
FUZZED = [
    *("history_file.txt", "condor_history_jsonl.jsonl", "condor_history_af_h.txt", "job_event_log_bob.txt"),
    *("condor_status_xml.xml", "condor_status_long.txt", "condor_status_af_h.txt", "condor_status_compact.txt"),
]


def damaged(data, chance):
    for _ in range(chance.choice([1, 3, 10])):
        start = chance.randrange(len(data))
        data = data[:start] + chance.choice(SPLINTERS) + data[start + chance.choice([0, 0, 1, 5, 200]) :]
    return data


@pytest.mark.parametrize("name", FUZZED)
def test_damage_gives_a_table_or_an_error_that_names_the_file(name, tmp_path):
    chance, reader = random.Random(name), sw.read_machines if "status" in name else sw.read_jobs
    for _ in range(8):
        (tmp_path / "input").write_bytes(damaged((SAMPLES / name).read_bytes(), chance))
        try:
            assert reader(tmp_path / "input")["cpus"].min() >= 1
        except sw.InputError as error:
            assert error.file == str(tmp_path / "input")
