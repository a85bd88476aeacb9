import io
import random
import zipfile
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest

import slotwise as sw
from slotwise.inputs.sheets import grids

MARCH_14_S = 1_773_479_150  # 2026-03-14 09:05:50 UTC
EVERYDAY = {
    **{"name": "Hostname", "count": "Quantity", "cpus": "Cores", "ram_mib": "RAM (GB)", "gpus": "GPUs"},
    **{"user": "Owner", "submit_s": "Submitted", "runtime_s": "Run time (min)"},
    **{"request_memory_mib": "Requested memory (GB)", "peak_memory_mib": "Peak memory (KB)"},
}
SCALES = {"ram_mib": 1 / 1024, "runtime_s": 1 / 60, "request_memory_mib": 1 / 1024, "peak_memory_mib": 1024}


@pytest.fixture
def read(tmp_path):
    def read(content, reader=sw.read_jobs, **options):
        path = tmp_path / "table.dat"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return reader(path, **options)

    return read


def workbook(**sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


def xlsx(table, above=()):
    return workbook(Sheet=[*above, list(table), *table.astype(object).where(table.notna(), None).to_numpy().tolist()])


def csv(table, **options):
    return table.to_csv(index=False, float_format="%.15g", **options)


def in_everyday_words(table, date_format=None):
    table = table.assign(**{name: table[name] * scale for name, scale in SCALES.items() if name in table})
    if "submit_s" in table:
        dates = pd.to_datetime(table["submit_s"], unit="s")
        table["submit_s"] = dates.dt.strftime(date_format) if date_format else dates
    return table.rename(columns=EVERYDAY)


def with_units_in_cells(table):
    memory = [name for name in table if name.endswith("_mib")]
    cells = {name: table[name].map(lambda mib: f"{mib / 1024} GB", na_action="ignore") for name in memory}
    return table.assign(**cells).rename(columns={name: name.removesuffix("_mib") for name in memory})


WAYS = {
    "tsv": lambda table: csv(table, sep="\t"),
    "bars": lambda table: csv(table, sep="|"),
    "utf-16": lambda table: csv(table, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "capitals": lambda table: csv(table.rename(columns=str.upper)),
    "title": lambda table: "Our pool, March\n\n" + csv(table).replace("\n", "\n\n", 3),
    "index": lambda table: table.to_csv(),
    "xlsx": lambda table: xlsx(table, [["Our pool"], []]),
    "parquet": lambda table: table.to_parquet(),
    "units-in-cells": lambda table: csv(with_units_in_cells(table)),
    "everyday-xlsx": lambda table: xlsx(in_everyday_words(table)),
    "everyday-parquet": lambda table: in_everyday_words(table).to_parquet(),
    "german": lambda table: csv(in_everyday_words(table, "%d.%m.%Y %H:%M:%S"), sep=";", decimal=",").encode("cp1252"),
    "american": lambda table: csv(in_everyday_words(table, "%m/%d/%Y %I:%M:%S %p")),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ["campus", "gpu"])
def test_a_sample_saved_again_gives_the_same_table(name, way, read):
    jobs = sw.samples.jobs(name).drop(columns="job")
    jobs = jobs.iloc[:: len(jobs) // 40].assign(submit_s=lambda table: table["submit_s"] + MARCH_14_S)
    for table, reader in [(sw.samples.machines(name), sw.read_machines), (jobs, sw.read_jobs)]:
        again = read(WAYS[way](table), reader)
        pd.testing.assert_frame_equal(again[list(table)], table.reset_index(drop=True), check_dtype=False)


@pytest.mark.parametrize(
    ("header", "cell", "mib"),
    [
        ("RAM (GB)", "62,5", 64_000),
        ("memory_gib", "2", 2048),
        ("Mem [kB]", "2097152", 2048),
        ("RAM", "1.5 TB", 1_572_864),
        ("RAM (GB)", "512M", 512),
        ("RAM (MB)", "128.000", 128_000),
        ("RAM (MB)", "128 000", 128_000),
        ("TotalMemory", "8000", 8000),
        ("Memory", "8000", 8000),
    ],
)
def test_memory_goes_by_powers_of_1024(header, cell, mib, read):
    assert read(f"Hostname;Cores;{header}\na;8;{cell}\n", sw.read_machines)["ram_mib"].tolist() == [mib]


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-03-14 09:05:50", "2026-03-14T10:05:50+01:00", "2026-03-14T09:05:50Z", "14.03.2026 09:05:50"),
        *("3/14/26 9:05:50 AM", "14/03/2026 09:05:50", "Sat Mar 14 04:05:50 EST 2026", "14-Mar-2026 09:05:50"),
        *(MARCH_14_S, 1000 * MARCH_14_S, "46095.379050926"),
    ],
)
def test_a_date_in_any_spelling(cell, read):
    assert read(f"Submitted;Run time (s);Cores\n{cell};1;1\n")["submit_s"].tolist() == [MARCH_14_S]


@pytest.mark.parametrize("cell", ["26:03:04", "1+02:03:04", "1-02:03:04", "1d 2h 3m 4s", "P1DT2H3M4S", "93784 s"])
def test_a_duration_in_any_spelling(cell, read):
    assert read(f"submit_s,Elapsed,cpus\n0,{cell},1\n")["runtime_s"].tolist() == [86_400 + 7200 + 180 + 4]


def test_a_workbook_keeps_its_dates_and_durations(read):
    rows = [["Submitted", "Run time", "Cores"], [datetime(2026, 3, 14, 9, 5, 50), timedelta(hours=30), 2]]
    assert read(workbook(Notes=[["by hand"]], Jobs=rows)).iloc[0, 2:5].tolist() == [MARCH_14_S, 108_000, 2]


def test_one_column_settles_the_thousands_of_another(read):
    table = read('submit_s,runtime_s,cpus,request_memory_mib\n"3,605","9,379",1,"4,096"\n')
    assert table.iloc[0, 2:6].tolist() == [3605, 9379, 1, 4096]


def test_a_run_across_a_change_of_clocks(read):
    content = "Submit,Start,End,Cores\n2026-03-29 01:00,2026-03-29 01:30,2026-03-29 03:30,1\n"
    assert read(content, columns={"Submit": "submit (Europe/Berlin)"})["runtime_s"].tolist() == [3600]


@pytest.mark.parametrize(
    ("content", "message", "columns", "expected"),
    [
        ("Host,Cores,RAM\na,8,64\n", "line 2.*no unit", {"RAM": "ram (GB)"}, {"ram_mib": 65_536}),
        ("Host,Cores,Memory\na,8,64\n", "line 2.*no unit", {"Memory": "ram (GB)"}, {"ram_mib": 65_536}),
        (
            "Host,Kerne,Speicher\na,8,64\n",
            "no column `cpus`",
            {"Kerne": "cpus", "Speicher": "ram_mib"},
            {"ram_mib": 64},
        ),
        ("Host,Cores,CPUs,RAM (GB)\na,8,2,64\n", "both `CPUs` and `Cores`", {"CPUs": None}, {"cpus": 8}),
        ("Host;Cores;RAM (GB)\na;8;1,024\n", "thousands", {"RAM (GB)": "ram (decimal point)"}, {"ram_mib": 2**20}),
        (
            "Submit,runtime_s,cpus\n01/02/1970,1,1\n",
            "day and month",
            {"Submit": "submit (day first)"},
            {"submit_s": 31 * 86400},
        ),
        ("submit_s,Elapsed,cpus\n0,12:30,1\n", "hours or minutes", {"Elapsed": "runtime (mm:ss)"}, {"runtime_s": 750}),
        ("submit_s,Elapsed,cpus\n0,12,1\n", "no unit", {"Elapsed": "runtime (h)"}, {"runtime_s": 43_200}),
        (
            "submit_s,runtime_s,cpus,Mem (GB)\n0,1,1,2\n",
            "could be",
            {"Mem (GB)": "peak_memory (GB)"},
            {"peak_memory_mib": 2048},
        ),
    ],
)
def test_what_is_ambiguous_is_refused_until_columns_settles_it(content, message, columns, expected, read):
    reader = sw.read_machines if content.startswith("Host") else sw.read_jobs
    with pytest.raises(sw.InputError, match=f"{message}.*columns="):
        read(content, reader)
    assert read(content, reader, columns=columns).iloc[0][list(expected)].to_dict() == expected


def test_two_sheets_of_machines_are_told_apart_by_columns(read):
    header = ["Host", "Cores", "RAM (GB)"]
    content = workbook(Old=[header, ["a", 4, 8]], New=[header, ["b", 8, 16]])
    with pytest.raises(sw.InputError, match="`Old`, `New`"):
        read(content, sw.read_machines)
    assert read(content, sw.read_machines, columns={"New!Host": "Host"})["name"].tolist() == ["b"]


def test_totals_and_a_row_of_units_are_no_machines(read):
    table = read("Host,Cores,RAM\n,,GB\na,4,8\nb,8,16\nTotal,12,24\n", sw.read_machines)
    assert table["ram_mib"].tolist() == [8192, 16_384]


def test_a_row_for_each_attempt_becomes_a_row_for_each_job(read):
    table = read(
        "cluster,proc,attempt,submit_s,start (s),end (s),outcome,hold_code,cpus,memory_usage_mb,machine\n"
        "1,0,1,0,10,40,evicted,,1,900,slot1@a\n1,0,2,0,50,150,terminated,,1,700,slot1@b\n"
        "2,0,1,5,10,20,evicted,34,1,2000,slot1@a\n"
    )
    first = table.iloc[0][["runtime_s", "evicted_after_s", "recorded_start_s", "peak_memory_mib", "recorded_machine"]]
    assert first.tolist() == [100, 30, 10, 900, "b"]
    assert table["recorded_outcome"].tolist() == ["finished", "killed"]
    assert table["peak_is_lower_bound"].tolist() == [False, True]


def test_the_two_formats_of_lapis(read):
    pool = "  Count TotalSlotCPUs TotalSlotDisk   TotalSlotMemory\n      3 4    1000.0     9000"
    assert read(pool, sw.read_machines).iloc[0, 1:].tolist() == [3, 4, 9000, 1_024_000]
    history = (
        "Owner QDate JobStartDate CompletionDate RequestCpus RequestMemory MemoryUsage RequestWalltime "
        "RemoteWallClockTime\nann 1500000000 1500000060 0 2 3000 None 7200 90.0\n"
    )
    job = read(history).iloc[0]
    assert job[["user", "runtime_s", "cpus", "request_memory_mib"]].tolist() == ["ann", 90, 2, 3000]
    assert np.isnan(job["peak_memory_mib"])
    with pytest.raises(sw.InputError, match="a table of jobs"):
        read(history, sw.read_machines)


def test_a_formula_without_its_value_is_refused(read):
    with pytest.raises(sw.InputError, match=r"line 2: RAM \(GB\) is a formula"):
        read(workbook(Pool=[["Host", "Cores", "RAM (GB)"], ["a", 4, "=B2*2"]]), sw.read_machines)


def repacked(content, change):
    data = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name.endswith("sheet1.xml") else old.read(name))
    return data.getvalue()


ENTITIES = b'<!DOCTYPE w [<!ENTITY e0 "ha">%s]>' % b"".join(
    b'<!ENTITY e%d "%s">' % (level + 1, b"&e%d;" % level * 10) for level in range(10)
)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda xml: xml + b" " * 2**25, "unpacks to 32 MiB"),
        (lambda xml: ENTITIES + xml.replace(b"<v>4</v>", b"<v>&e10;</v>"), "damaged"),
        (lambda xml: xml.replace(b'<row r="2"', b'<row r="2000000000"'), "more rows"),
        (lambda xml: xml.replace(b'r="C2"', b'r="XFD2"'), "2,000 columns"),
    ],
    ids=["packing", "entities", "far-row", "far-column"],
)
def test_a_workbook_past_a_limit_is_refused(change, message, read, monkeypatch):
    monkeypatch.setattr(grids, "_WORKBOOK_ROWS", 1000)
    with pytest.raises(sw.InputError, match=message):
        read(repacked(workbook(Pool=[["Host", "Cores", "RAM (GB)"], ["a", 4, 8]]), change), sw.read_machines)


def test_a_small_parquet_file_of_huge_text_is_refused(read):
    users = pd.Categorical.from_codes(np.zeros(20_000, int), ["x" * 100_000])
    with pytest.raises(sw.InputError, match="unpacks to"):
        read(pd.DataFrame({"user": users, "submit_s": 0, "runtime_s": 1, "cpus": 1}).to_parquet())


ODD_CELLS = [
    *("", "0", "-1", "1e999", "9" * 400, "1,024", "1.024", "1.2.3", "2 GB", "GB", "1:30", "99:99", "1h", "٣", "²", '"'),
    *("2026-02-30", "0000-01-01", "9999-12-31 23:59:59+14:00", "13/13/26", "1/2/2026", "Total", "None", "true", "("),
    *(1e300, -0.5, True, datetime(1900, 1, 2), datetime(2026, 3, 29, 2, 30), timedelta(days=2)),
]
ODD_HEADERS = [
    *("Host", "Nodes", "Memory", "RAM (GB)", "End", "Start (CET)", "End (Europe/Berlin)", "Wait", "Status", "attempt"),
    *("RequestMemory", "MemoryUsage", "QDate", "cluster", "proc", "hold code", "x_expr", "X", "x", "", "job", "count"),
]
TABLES = {
    sw.read_machines: [["name", "Cores", "RAM (GB)"], ["a", 4, 8], ["b", 8, 16], ["c", 8, 16]],
    sw.read_jobs: [["Submitted", "Run time (s)", "cpus"], *[["2026-03-14 09:05", 60, 1]] * 3],
}


def garbled(seed):
    """A reader, and a sound table for it with odd columns and cells put in, in one of the three formats."""
    chance = random.Random(seed)
    reader = chance.choice(list(TABLES))
    header, *rows = [list(row) for row in TABLES[reader]]
    for name in chance.sample(ODD_HEADERS, chance.randrange(4)):
        header.append(name)
        usual = chance.choice([1, chance.choice(ODD_CELLS)])
        rows = [[*row, usual] for row in rows]
    for _ in range(chance.randrange(3)):
        chance.choice(rows)[chance.randrange(len(header))] = chance.choice(ODD_CELLS)
    texts = [list(map(str, row)) for row in [header, *rows]]
    content = chance.choice(
        [
            lambda: "\n".join(map(chance.choice([",", ";", "\t", "  "]).join, texts)).encode(),
            lambda: workbook(Sheet=[header, *rows]),
            lambda: pd.DataFrame([dict(zip(header, row, strict=True)) for row in texts[1:]]).to_parquet(),
        ]
    )()
    if chance.random() < 0.2:
        at = chance.randrange(len(content))
        content = content[:at] + chance.randbytes(2) + content[at + chance.randrange(4) :]
    return reader, content


def test_a_garbled_table_is_read_or_refused(read):
    outcomes = set()
    for reader, content in map(garbled, range(60)):
        try:
            outcomes.add(read(content, reader)["cpus"].min() >= 1)
        except sw.InputError as error:
            outcomes.add("refused" if "table.dat" in str(error) else error)
    assert outcomes == {True, "refused"}
