"""How many machines a spreadsheet holds, when they are there, and who is charged for a job."""

import random

import openpyxl
import pytest

import slotwise as sw

pytestmark = pytest.mark.filterwarnings("ignore::slotwise.InputWarning")
COUNTED = "Model,Count,Cores,RAM (GB)\n"
LISTED = "Hostname,Cores,RAM (GB)\n"
TWO_CLASSES = "a,10,32,128\nb,4,64,256\n"


@pytest.fixture
def read(tmp_path):
    def read(text, reader=sw.read_machines, **options):
        (tmp_path / "sheet.csv").write_text(text, "utf-8")
        return reader(tmp_path / "sheet.csv", **options)

    return read


def cores(machines):
    return machines["count"] @ machines["cpus"]


@pytest.mark.parametrize("label", ["Total nodes", "All", "Totale", "Σ", "", "Whole farm", "yhteensä", "razem", "合计"])
@pytest.mark.parametrize("sums", ["14,576,2304", "14,96,384", ',576,"2,304"', "14,576,2.3 TB", "14,,"])
def test_a_total_is_known_by_its_sums(label, sums, read):
    assert cores(read(f"{COUNTED}{TWO_CLASSES}{label},{sums}\n")) == 576


@pytest.mark.parametrize(
    "rows",
    [
        "Everything we own,14,576,2304\n" + TWO_CLASSES,
        "a,6,32,128\nb,4,32,128\nHall A,10,320,1280\nc,4,64,256\nHall B,4,256,1024\nBoth halls,14,576,2304\n",
        TWO_CLASSES + "Total,12,512,2048\n",  # not kept up to date
        TWO_CLASSES + "All,12,512,2048\n",
        TWO_CLASSES + "Total,14,48,192\n",
        TWO_CLASSES + "Total,14,576,2304\nAverage,7,48,192\n",
    ],
)
def test_totals_above_between_and_stale(rows, read):
    assert cores(read(COUNTED + rows)) == 576


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("n1,32,128\nn2,32,128\nn3,64,256\n", 128),
        ("n1,16,64\nn2,16,64\nbigmem,32,128\n", 64),
        ("Small,16,64\nMedium,32,128\nLarge,48,192\n", 96),
        ("login,8,32\ncluster,64,256\nAll-flash,96,512\n", 168),
        ("sum,8,32\nn1,32,128\nn2,32,128\n", 72),
        ("n1,32,128\nn2,32,128\ntotal-01,64,256\n", 128),
        ("n1,32,128\nn2,32,128\nWhole farm,64,256\n", 64),
        ("n[1-4],32,128\nWhole farm,128,512\n", 128),
    ],
)
def test_a_machine_is_no_total_by_chance(rows, expected, read):
    assert cores(read(LISTED + rows)) == expected


def test_totals_among_model_names_and_with_no_names(read):
    assert cores(read(COUNTED + "Dell R640,10,32,128\nHP Apollo,4,64,256\nOur farm,14,576,2304\n")) == 576
    assert cores(read(COUNTED + "Small,10,32,128\nLarge,4,64,256\nFarm,14,96,384\n")) == 576
    assert cores(read("Count,Cores,RAM (GB)\n10,32,128\n4,64,256\n14,576,2304\n")) == 576
    assert cores(read("Count,Cores,RAM (GB)\n10,32,128\n4,64,256\nTotal,576,2304\n")) == 576


def test_a_total_whose_formulas_were_never_worked_out(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Host", "Cores", "RAM (GB)"], ["a", 4, 8], ["b", 8, 16], ["All", "=SUM(B2:B3)", "=SUM(C2:C3)"]]:
        book.active.append(row)
    book.save(tmp_path / "nodes.xlsx")
    assert cores(sw.read_machines(tmp_path / "nodes.xlsx")) == 12


@pytest.mark.parametrize("seed", range(15))
def test_a_total_changes_no_inventory(seed, read):
    draw = random.Random(seed)
    rows = [(draw.randint(2, 40), draw.choice([8, 32, 64]), draw.choice([64, 128, 512])) for _ in range(seed % 5 + 2)]
    text = COUNTED + "".join(f"type{at},{count},{cpus},{gib}\n" for at, (count, cpus, gib) in enumerate(rows))
    sums = [sum(row[0] for row in rows), *(sum(row[0] * row[at] for row in rows) for at in (1, 2))]
    label = "".join(draw.choices("abcXYZ ", k=6))
    assert cores(read(text)) == cores(read(f"{text}{label},{','.join(map(str, sums))}\n")) == sums[1]


@pytest.mark.parametrize(
    ("cell", "count", "first", "last"),
    [
        ("node[01-20]", 20, "node01", "node20"),
        ("node[8-11].example.org", 4, "node8.example.org", "node11.example.org"),
        ("n[01-03,07,10-11]", 6, "n01", "n11"),
        ("r[1-2]-n[01-04]", 8, "r1-n01", "r2-n04"),
        ("node{01..20}", 20, "node01", "node20"),
        ("node[01:20]", 20, "node01", "node20"),
        ("node01-node20", 20, "node01", "node20"),
        ("node01 \u2013 node20", 20, "node01", "node20"),
        ("node01 to node20", 20, "node01", "node20"),
        ("node01..20", 20, "node01", "node20"),
        ("cpu[1-3],gpu1, gpu2", 5, "cpu1", "gpu2"),
        ("Dell R640, 2019", 1, "Dell R640, 2019", "Dell R640, 2019"),
        ("ip-10-0-3-17", 1, "ip-10-0-3-17", "ip-10-0-3-17"),
    ],
)
def test_a_range_counts_in_full(cell, count, first, last, read):
    machines = read(f'{LISTED}"{cell}",32,128\n')
    assert (cores(machines), *machines["name"].iloc[[0, -1]]) == (32 * count, first, last)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (COUNTED + "node[01-20],20,32,128\ngpu[1-2],,32,128\n", 22),
        (COUNTED + "node01-20,20,32,128\n", 20),
        (LISTED + "r01-02,32,128\nr01-03,32,128\n", 2),
        ("Model,Nodes,Cores,RAM (GB)\nR640,node[01-20],32,128\n", 20),
        ("Model,Units,Cores,RAM (GB)\n" + TWO_CLASSES, 14),
        ("Model,Anzahl,Cores,RAM (GB)\n" + TWO_CLASSES, 14),
    ],
)
def test_counts(text, expected, read):
    assert read(text)["count"].sum() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (COUNTED + "a,10,32,128\nb,n/a,64,256\n", "line 3: Count = `n/a` is no count"),
        (COUNTED + "a,10,32,128\nb,,64,256\n", "line 3: Count is empty"),
        ("Model,Qty,Cores,RAM (GB)\na,ten,32,128\n", "`ten` is not a number"),
        (COUNTED + "node[01-20],18,32,128\n", "not the number of hosts"),
        (LISTED + "node01-20,32,128\n", "one host or a range"),
        (LISTED + "node[20-01],32,128\n", "backwards"),
        (LISTED + "node[a-f],32,128\n", "cannot count"),
        (LISTED + "n[1-99999]x[1-99999],32,128\n", "more than 200,000"),
        (LISTED + "10 x R640,32,128\n", "several machines"),
        ("Hostname,Units,Cores,RAM (GB)\nn1,2,32,128\n", "may not count machines"),
        ("No.,Hostname,Cores,RAM (GB)\n1,n1,32,128\n2,n2,32,128\n", "may not count machines"),
        ("Model,Members,Cores,RAM (GB)\nR640,n[1-4],32,128\n", "ranges of hosts"),
    ],
)
def test_a_count_in_doubt_is_refused(text, message, read):
    with pytest.raises(sw.InputError, match=message):
        read(text)


def test_one_machine_is_never_assumed_in_silence(read):
    assert "empty count" in read("Host,Count,Cores,RAM (GB)\na,10,32,128\nb,,64,256\n").attrs["notes"][0]
    assert '{"Boxes": "count"}' in read("Model,Boxes,Cores,RAM (GB)\n" + TWO_CLASSES).attrs["notes"][0]
    assert read("Host,Units,Cores,RAM (GB)\n" + TWO_CLASSES, columns={"Units": "count"})["count"].sum() == 14


@pytest.mark.parametrize(
    ("headers", "cells", "expected"),
    [
        ("from_s,until_s", "0,3600", [0, 3600]),
        ("From,Until", "14.03.2026,15.03.26", [1_773_446_400, 1_773_532_800]),
        ("From (h),Until (h)", "1,2", [3600, 7200]),
        ("Available from,Available until", "2026-03-14 09:05:50,15.03.2026 09:05:50", [1_773_479_150, 1_773_565_550]),
    ],
)
def test_a_stay(headers, cells, expected, read):
    stays = read(f"Host,Cores,RAM (GB),{headers}\na,4,8,{cells}\nb,4,8,,\n")[["from_s", "until_s"]]
    assert stays.iloc[0].tolist() == expected
    assert stays.iloc[1].isna().all()


def test_a_vendor_is_no_time(read):
    assert read("Host,Cores,RAM (GB),From\na,4,8,Dell\n").columns.tolist() == ["name", "count", "cpus", "ram_mib"]


@pytest.mark.parametrize(
    ("headers", "cells"),
    [
        ("Owner,Accounting group,Accounting user,Job priority,Concurrency limits,Priority factor,Ceiling", "phys,ann"),
        ("Owner,AcctGroup,AcctGroupUser,JobPrio,ConcurrencyLimits,PriorityFactor,Ceiling", "phys,ann"),
        ("Owner,AccountingGroup,Note,Prio,concurrency_limits,priority_factor,User ceiling", "phys.ann,"),
        ("User,Accounting group,Acct user,Priority,Concurrency limit,Prio factor,submitter_ceiling", "phys.ann,ann"),
    ],
)
def test_who_is_charged_for_a_job(headers, cells, read):
    jobs = read(
        f"submit (s),runtime (s),cores,{headers}\n0,60,1,pilot,{cells},-5,db:2,500,40\n0,60,1,bob,,,,,,-1\n",
        sw.read_jobs,
    )
    columns = ["Owner", "user", "group", "priority", "concurrency_limits", "priority_factor", "submitter_ceiling"]
    assert jobs[columns].iloc[0].tolist() == ["pilot", "ann", "phys", -5, "db:2", 500, 40]
    assert jobs[columns].iloc[1].dropna().tolist() == ["bob", "bob"]


def test_a_total_of_jobs(read):
    text = "user,submit (s),runtime (s),cores\nann,0,60,1\nbob,5,60,2\nEverybody,,120,3\n"
    assert read(text, sw.read_jobs)["user"].tolist() == ["ann", "bob"]


@pytest.mark.parametrize(("cell", "mib"), [("1.536", 1536 * 1024), ("1,536", 1536 * 1024), ("250,125", 256_128)])
def test_the_cores_tell_thousands_from_a_decimal(cell, mib, read):
    assert read(f"Host;Cores;RAM (GB)\na;192;{cell}\nb;64;512\n")["ram_mib"].tolist() == [mib, 512 * 1024]
