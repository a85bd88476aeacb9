import gzip

import pandas as pd
import pytest

import slotwise as sw
from tables import jobs, machine, policy

CLEAN = "job,user,submit_s,runtime_s,cpus,request_memory_mib\n3.10,Zoë,0,61.5,1,16384\n3.1,bob,5,59,2,\n"


def read(tmp_path, content, reader=sw.read_jobs):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return reader(path)


def test_a_job_keeps_its_name_and_an_empty_request_stays_empty(tmp_path):
    table = read(tmp_path, CLEAN)
    assert list(table["job"]) == ["3.10", "3.1"]
    assert table["request_memory_mib"].isna().tolist() == [False, True]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("windows-1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace("61.5", "61,5"),
        CLEAN.replace("16384", '"16,384"'),
        CLEAN.replace(",", " , ").replace("cpus", "CPUs"),
        "March jobs,,,,,\n\n" + CLEAN + ",,,,,\n",
        CLEAN.replace("\n", ",,\n"),
        gzip.compress(CLEAN.encode(), mtime=0),
        "sep=,\n" + CLEAN.replace("2,\n", "2,NA\n"),
    ],
    ids=["excel", "ansi", "unicode", "semicolons", "thousands", "typed", "title", "unused-columns", "gzip", "sep-line"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(content, tmp_path):
    pd.testing.assert_frame_equal(read(tmp_path, content), read(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace(",59,", ",-59,"), "line 3: runtime_s = `-59` is impossible"),
        (CLEAN.replace(",59,", ",,"), "line 3: runtime_s is empty"),
        (CLEAN.replace("16384", "lots"), "line 2: request_memory_mib = `lots` is not a number"),
        (CLEAN.replace("16384", "16,384"), "line 2: this row has 7 cells"),
        (CLEAN.replace(",", ";").replace("16384", "16.384").replace("61.5", "61"), "line 2: .* thousands or a decimal"),
        (CLEAN.replace("request_memory_mib", "reqest_memory_mib"), "could be `request_memory_mib`"),
        (CLEAN.replace("cpus", "width"), "no column `cpus`"),
        (CLEAN.replace("user", "requirements_expr"), "line 2: requirements_expr"),
        (CLEAN.partition("\n")[0], "no jobs"),
        ("", "empty"),
        (b"PK\x03\x04\0\0", "not an xlsx workbook"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(content, message, tmp_path):
    with pytest.raises(sw.InputError, match=rf"table\.csv.*{message}"):
        read(tmp_path, content)


def test_other_columns_are_attributes_of_their_own_types(tmp_path):
    content = "name,cpus,ram_mib,Rack,Fast,Ratio,Serial\na,4,8192,7,TRUE,0.5,007\nb,4,8192,,false,2,1\n"
    row = read(tmp_path, content, sw.read_machines).iloc[0]
    assert [repr(sw.evaluate(name, row.to_dict())) for name in ("Rack / 2", "Fast", "Ratio", "Serial")] == [
        "3",
        "True",
        "0.5",
        "'007'",
    ]


def test_na_is_an_empty_expression(tmp_path):
    assert read(tmp_path, "submit_s,runtime_s,cpus,request_memory_expr\n0,1,1,NA\n")["request_memory_expr"].isna().all()


def test_a_missing_file_is_an_input_error(tmp_path):
    with pytest.raises(sw.InputError, match="Check the path"):
        sw.read_machines(tmp_path / "nowhere.csv")


@pytest.mark.parametrize(
    ("machines", "queue", "message"),
    [
        (machine(4, 8192), jobs([1, 1], runtime_s=[5, -5]), "row 1: runtime_s"),
        (machine(4, 8192), jobs([1], cpus=0.5), "cpus"),
        (machine(4, 8192), jobs([float("inf")]), "too large"),
        (machine(4, 8192), jobs([1], submit_s=pd.Timestamp("2026-01-01")), "date"),
        (machine(4, 8192), jobs([1], retry_request_memory="4GB, 2GB"), "increase"),
        (machine(4, 8192), jobs([]), "no rows"),
        (machine(4, 8192), jobs([1], Requirements="true"), "looks like `requirements_expr`"),
        (machine(4, 8192), jobs([1], peak_memory_gb=1), "looks like `peak_memory_mib`"),
        (machine(4, 0), jobs([1]), "ram_mib"),
        (pd.concat([machine(4, 8192)] * 2), jobs([1]), "twice"),
        (pd.concat([machine(4, 8192), machine(4, 8192, name="Total")]), jobs([1]), "a total"),
        ("status.txt", jobs([1]), "read_machines"),
    ],
)
def test_an_impossible_value_in_a_dataframe_is_refused(machines, queue, message):
    with pytest.raises(sw.InputError, match=message):
        sw.replay(policy(), machines, queue)
