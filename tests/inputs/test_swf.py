import gzip

import pytest

import slotwise as sw

SYNTHETIC_LOG = """\
; Computer: synthetic
1 0 7 100 32 -1 1000 32 900 2048 1 3 1 1 1 -1 -1 -1
2 50 -1 20 -1 -1 -1 4 900 -1 0 4 1 1 1 -1 -1 -1
3 60 5 -1 8 -1 -1 8 900 -1 5 4 1 1 1 -1 -1 -1
4 70 5 10 -1 -1 -1 -1 900 -1 1 4 1 1 1 -1 -1 -1
"""


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_memory_is_per_processor_and_minus_one_is_missing(pack, tmp_path):
    (tmp_path / "log").write_bytes(pack(SYNTHETIC_LOG.encode()))
    jobs = sw.read_jobs(tmp_path / "log")
    columns = ["job", "user", "runtime_s", "cpus", "request_memory_mib", "peak_memory_mib", "recorded_start_s"]
    assert jobs[columns].fillna(-1).to_numpy().tolist() == [
        ["1", "3", 100, 32, 64, 32, 7],
        ["2", "4", 20, 4, -1, -1, -1],
    ]
    assert jobs.attrs["left_out"] == {"it never ran": "3", "its processors were not recorded": "4"}


@pytest.mark.parametrize(
    "line", ["5 80 5 10", "5 80 5 ten 8 -1 -1 8 900 -1 1 4 1 1 1 -1 -1 -1", "5 80 5 -10 8" + " 1" * 13]
)
def test_a_bad_line_is_named(line, tmp_path):
    (tmp_path / "log").write_text(SYNTHETIC_LOG + line)
    with pytest.raises(sw.InputError, match="line 6"):
        sw.read_jobs(tmp_path / "log")


def test_a_header_may_be_as_loose_as_the_archives_are(tmp_path):
    header = ";\n;Version: 2.2\n; Note: a note that\n  goes on, Caf\xe9 = 3\n\n;  MaxProcs: 32\n"
    rows = "".join(f"   {line.replace(' ', '   ')}  7\n" for line in SYNTHETIC_LOG.splitlines()[1:])
    (tmp_path / "loose").write_bytes((header + rows + "\x1a").encode("latin-1"))
    (tmp_path / "plain").write_text(SYNTHETIC_LOG)
    assert sw.read_jobs(tmp_path / "loose").equals(sw.read_jobs(tmp_path / "plain"))


def test_the_parts_of_a_log_share_one_clock(tmp_path):
    for name, start_s in {"a": 10**9, "b": 10**9 + 5000}.items():
        (tmp_path / name).write_text(f"; UnixStartTime: {start_s}\n{SYNTHETIC_LOG}")
    assert sw.read_jobs(tmp_path)["submit_s"].tolist() == [0, 50, 5000, 5050]
