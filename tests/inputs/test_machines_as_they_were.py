"""Shared hosts, pilots, layouts and stays, from synthetic slot ads and histories."""

import json
import random

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import slotwise as sw
from slotwise import with_presence
from slotwise.cli import app
from slotwise.views.explorer.inputs import File, Inputs

pytestmark = pytest.mark.filterwarnings("ignore::slotwise.InputWarning")
STOCK = sw.Policy(release="25.7")
T0, HOUR = 1_800_000_000, 3600


@pytest.fixture
def read(tmp_path):
    def read(ads):
        (tmp_path / "status.json").write_text(json.dumps(ads))
        return sw.read_machines(tmp_path / "status.json")

    return read


@pytest.fixture
def submit_only(tmp_path):
    (tmp_path / "submit.conf").write_text("JOB_DEFAULT_REQUESTMEMORY = 512\n")
    return sw.Policy.read(submit=tmp_path / "submit.conf", release="25.7")


def startd(name, cpus=4, total_mib=16000, detected_mib=16000, slots=None, **more):
    """`slots` has each one's kind, type, cores and memory."""
    whole = {"MyType": "Machine", "Machine": name.rpartition("@")[2], "TotalCpus": cpus, "TotalMemory": total_mib}
    return [
        whole
        | {"Name": f"slot{number}@{name}", "SlotID": number, "SlotType": kind, "SlotTypeID": slot_type}
        | {"TotalSlotCpus": cores, "TotalSlotMemory": mib, "DetectedMemory": detected_mib, **more}
        for number, (kind, slot_type, cores, mib) in enumerate(slots or [("Partitionable", 0, cpus, total_mib)], 1)
    ]


def shapes(slots):
    return list(slots[["kind", "cpus", "memory_mib"]].itertuples(index=False, name=None))


@pytest.mark.parametrize(
    ("ads", "expected_mib"),
    [
        (startd("h", 3, 32000, DetectedCpus=32), [16000]),
        (startd("own@h", 3, 4000, DetectedCpus=32), [16000]),
        (startd("h", 3, 4000, GLIDEIN_Site="x"), [4000]),
        (startd("h", 3, 4000, IS_GLIDEIN=False), [16000]),
        (startd("glidein_7_1@h", 4, 4000, DetectedCpus=4), [4000]),
        (startd("a@h") + startd("b@h"), [8000, 8000]),
        (startd("h", 4, 9000) + startd("gpu@h", 1, 3000), [4000, 12000]),
        (startd("pilot1@h", 4, 12000) + startd("pilot2@h", 4, 12000), [8000, 8000]),
        (startd("pilot1@h", DetectedCpus=64) + startd("pilot2@h", DetectedCpus=64), [16000, 16000]),  # containers
    ],
)
def test_a_hosts_ram_is_counted_once(ads, expected_mib, read):
    assert read(ads)["ram_mib"].tolist() == expected_mib


def test_ads_copied_from_a_terminal_or_a_web_page(tmp_path):
    text = '\x1b[32mName\x1b[0m = "slot1@h"\nTotalCpus\u00a0=\u00a04\nDetectedMemory = \x1b[1;31m8000\x1b[m\x1b[K\n'
    (tmp_path / "status.txt").write_text(text, "utf-8")
    assert sw.read_machines(tmp_path / "status.txt")[["name", "cpus", "ram_mib"]].iloc[0].tolist() == ["h", 4, 8000]


def test_each_startd_of_a_host_detects_all_of_its_ram(read):
    machines = read(startd("a@h", 4, 8000) + startd("b@h", 4, 8000))
    halves = sw.slots(STOCK.updated(MEMORY="$(DETECTED_MEMORY) / 2"), machines)
    assert (halves["memory_mib"].tolist(), machines["ram_mib"].sum()) == ([8000, 8000], 16000)


MIXED = [("Static", 1, 1, 1024), ("Static", 1, 1, 1024), ("Partitionable", 2, 2, 3452)]
MIXED_TYPES = {"SLOT_TYPE_1": "cpus=1,mem=1024", "NUM_SLOTS_TYPE_1": 2, "SLOT_TYPE_2": "cpus=2,mem=auto"}
MIXED_TYPES |= {"NUM_SLOTS_TYPE_2": 1, "SLOT_TYPE_2_PARTITIONABLE": True}


def test_ads_that_contradict_the_config_are_named_and_leave_a_change_of_slots_open(read):
    machines = read(startd("h", 4, 5500, 5500, MIXED))
    jobs = pd.DataFrame({"submit_s": np.arange(200.0), "runtime_s": 600, "cpus": 1, "request_memory_mib": 1000})
    evidence = "h advertises the slots `2 static cpus=1 mem=1024; 1 partitionable cpus=2 mem=3452`"
    assert evidence in " ".join(sw.slots(STOCK, machines).attrs["notes"])
    assert evidence in " ".join(sw.replay(STOCK, machines, jobs).notes)
    resized, shared, right = (
        sw.compare(today, today.updated(**change), machines, jobs, seeds=2)
        for today, change in [
            (STOCK, {"RESERVED_MEMORY": 100}),
            (STOCK, {"CLAIM_WORKLIFE": 1300}),
            (STOCK.updated(**MIXED_TYPES), {"RESERVED_MEMORY": 100}),
        ]
    )
    assert resized.judgement == "cannot tell"
    assert "contradict the config" in resized.verdict
    assert evidence in " ".join(shared.cautions)
    assert "contradict" not in shared.verdict + " ".join(right.cautions)


def test_some_of_a_machines_slots_are_not_its_layout(read):
    assert "recorded_slots" not in read(startd("h", 4, 5500, 5500, MIXED)[1:])
    assert "recorded_slots" not in read(startd("h", 4, 5500, 5500, MIXED, TotalSlots=3)[:2])


@pytest.mark.parametrize("seed", range(12))
def test_with_no_config_the_slots_are_those_of_the_ads(seed, read, submit_only):
    draw, ads, expected = random.Random(seed), [], []
    for host in range(5):
        slots = []
        for slot_type in range(1, draw.randint(2, 4)):
            kind = draw.choice(["Static", "Partitionable"])
            shape = kind, draw.choice([slot_type, None]), draw.randint(1, 7), draw.randint(200, 90000)
            slots += [shape] * draw.randint(1, 3)
        cpus, total_mib = (sum(slot[at] for slot in slots) + draw.choice([0, 3]) for at in (2, 3))
        ads += startd(f"h{host}", cpus, total_mib, int(total_mib * draw.choice([0.8, 1, 1.1])), slots)
        expected += [(kind.lower(), cores, mib) for kind, _, cores, mib in slots]
    assert shapes(sw.slots(submit_only.under(draw.choice(["10.0", "25.7"])), read(ads))) == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"RESERVED_MEMORY": 4000}, [("static", 1, 3000)] * 4),
        ({"MEMORY": "2 * $(DETECTED_MEMORY)"}, [("static", 1, 8000)] * 4),
        ({"NUM_SLOTS": 2}, [("static", 2, 8000)] * 2),
        (
            {"SLOT_TYPE_1": "100%", "NUM_SLOTS_TYPE_1": 1, "SLOT_TYPE_1_PARTITIONABLE": True},
            [("partitionable", 4, 16000)],
        ),
    ],
)
def test_a_proposal_acts_on_top_of_the_ads_and_says_what_they_leave_open(change, expected, read, submit_only):
    machines = read(startd("h", slots=[("Static", 0, 1, 4000)] * 4))
    slots = sw.slots(submit_only.updated(**change), machines, baseline=submit_only)
    assert shapes(slots) == expected
    assert "cannot tell" in " ".join(slots.attrs["notes"])


def test_only_the_machine_without_a_config_follows_its_ads(read, tmp_path):
    (tmp_path / "a.conf").write_text("MEMORY = 9000\n")
    today = sw.Policy.read(execute={"a": tmp_path / "a.conf"}, release="25.7")
    slots = sw.slots(today, read(startd("a", 4, 12000) + startd("b", 4, 20000)))
    assert slots["memory_mib"].tolist() == [9000, 20000]


def history(stays_h, wait_s=0, **more):
    """Each host starts a job of ten minutes every five, from one hour to another."""
    runs = [
        (host, T0 + start_s)
        for host, (since, until) in stays_h.items()
        for start_s in range(since * HOUR, until * HOUR - 599, 300)
    ]
    jobs = pd.DataFrame(runs, columns=["recorded_machine", "recorded_start_s"])
    return jobs.assign(
        submit_s=jobs["recorded_start_s"] - wait_s, runtime_s=600, cpus=1, request_memory_mib=900, **more
    )


def stays_h(machines):
    hours = (machines.set_index("name").reindex(columns=["from_s", "until_s"]).dropna(how="all") - T0) / HOUR
    return {name: tuple(None if pd.isna(hour) else round(hour, 2) for hour in row) for name, row in hours.iterrows()}


THREE = {"a": (0, 24), "late": (10, 24), "early": (0, 12)}


def test_a_machine_that_stood_idle_has_not_left(read):
    machines = read([ad for name in [*THREE, "unused"] for ad in startd(name)])
    assert with_presence(machines, history(THREE)) is machines
    assert with_presence(machines, history(THREE, 2 * HOUR, concurrency_limits="db")) is machines
    others_waited = history(THREE).assign(user=lambda jobs: jobs["recorded_machine"])
    others_waited.loc[others_waited["user"] == "a", "submit_s"] -= 2 * HOUR
    assert with_presence(machines, others_waited) is machines


def test_a_machine_that_was_silent_while_its_jobs_waited_was_away(read):
    machines, jobs = read([ad for name in THREE for ad in startd(f"{name}.example.org")]), history(THREE, 2 * HOUR)
    found = with_presence(machines, jobs)
    assert stays_h(found) == {"late.example.org": (10, None), "early.example.org": (None, 12)}
    assert with_presence(found, jobs) is found


def test_a_machine_that_the_ads_show_busy_has_not_left(read):
    machines = read(startd("a") + startd("early", State="Claimed"))
    assert with_presence(machines, history({"a": (0, 24), "early": (0, 12)}, 2 * HOUR)) is machines


def test_a_startds_start_is_a_join_only_if_it_ran_nothing_before(read):
    ads = [ad for name in ("a", "late", "unused") for ad in startd(name, DaemonStartTime=T0 + 9.5 * HOUR)]
    assert stays_h(with_presence(read(ads), history({"a": (0, 24), "late": (10, 24)}))) == {"late": (9.5, None)}


def test_a_machine_that_the_ads_lack_has_left_if_it_fell_silent(read):
    machines = read(startd("a", 8) + startd("tiny", 1) + startd("small", 2))
    jobs = history({"a": (0, 24), "early": (0, 12), "overlooked": (0, 24)})
    found = with_presence(machines, jobs)
    assert stays_h(found) == {"early": (None, 12)}
    assert found["cpus"].iloc[-1] == 2  # It ran two jobs at once.
    assert with_presence(read(startd("elsewhere")), jobs)["name"].tolist() == ["elsewhere"]


def test_pilots_come_and_go(read):
    alive = startd("glidein_2@h", DaemonStartTime=T0 + 10 * HOUR, GLIDEIN_ToDie=T0 + 30 * HOUR)
    jobs = history({"glidein_1@h": (1, 9), "glidein_2@h": (11, 24)})
    found = with_presence(read(alive), jobs)
    assert stays_h(found) == {"glidein_2@h": (10, 30), "glidein_1@h": (0.92, 9.08)}
    assert sw.backtest(STOCK, found, jobs).agrees


@pytest.mark.parametrize("visitor", ["glidein_1@w.far.example", "w.far.example"])
def test_a_borrowed_machine_adds_only_what_ran_on_it(read, visitor):
    slots = [("Static", 1, 8, 8000)] * 2
    jobs = history({"a.example.org": (0, 24), visitor: (1, 9)})
    found = with_presence(read(startd("a.example.org", 16, slots=slots)), jobs)
    assert stays_h(found) == {visitor: (0.92, 9.08)}
    assert found[["cpus", "ram_mib"]].to_numpy().tolist() == [[16, 16000], [2, 1800]]  # Two jobs of 900 MiB at once.
    site = STOCK.updated(SLOT_TYPE_1="cpus=8,mem=8000", NUM_SLOTS_TYPE_1=2)  # That would not fit on it.
    assert visitor in set(sw.replay(site, found, jobs.assign(request_memory_mib=896)).attempts["machine"])


def test_a_host_of_another_pool_that_seldom_ran_a_job_is_not_added(read):
    machines, seldom = read(startd("a.example.org")), history({"w.far.example": (1, 9)})[::12]
    assert with_presence(machines, pd.concat([history({"a.example.org": (0, 24)}), seldom])) is machines


def replayed_history(machines, seed, load):
    draw, count = np.random.default_rng(seed), int(load * machines["cpus"].sum() * 24 * HOUR / 2400)
    jobs = pd.DataFrame({"submit_s": T0 + np.sort(draw.integers(0, 24 * HOUR, count)), "cpus": 1})
    jobs = jobs.assign(user=draw.choice(["ann", "bob"], count), runtime_s=draw.lognormal(7.45, 0.8, count).round())
    jobs["request_memory_mib"] = draw.choice([1024, 3000], count)
    attempts = sw.replay(STOCK, machines, jobs).attempts.sort_values("start_s").groupby("job")
    recorded = {"start_s": attempts["start_s"].first(), "end_s": attempts["end_s"].last(), "starts": attempts.size()}
    return jobs.join(pd.DataFrame(recorded | {"machine": attempts["machine"].last()}).add_prefix("recorded_"))


@pytest.mark.parametrize("seed", range(6))
def test_no_machine_of_a_steady_pool_comes_or_goes(seed, read):
    machines = read([ad for host in range(6) for ad in startd(f"n{host}")])
    assert with_presence(machines, replayed_history(machines, seed, [0.2, 0.8, 1.3][seed % 3])) is machines


@pytest.fixture
def changing_pool(read, tmp_path):
    """A folder. Of its machines `newcomer` joined at 8 hours, and `wornout` left at 14, so the ads lack it."""
    ads = [ad for name in ("first", "newcomer", "second", "wornout") for ad in startd(f"{name}.hidden.example")]
    truth = read(ads).assign(from_s=[None, T0 + 8 * HOUR, None, None], until_s=[None, None, None, T0 + 14 * HOUR])
    (folder := tmp_path / "pool").mkdir()
    (folder / "status.json").write_text(json.dumps(ads[:3]))
    replayed_history(truth, 1, 1.1).to_csv(folder / "jobs.csv", index=False)
    return folder


def test_a_site_and_its_loose_files_give_the_stays_that_made_the_history(changing_pool):
    site = sw.read_site(changing_pool, "25.7")
    stays = stays_h(site.machines)
    assert stays.keys() == {"newcomer.hidden.example", "wornout.hidden.example"}
    assert stays["newcomer.hidden.example"][0] == pytest.approx(8, abs=0.05)
    assert stays["wornout.hidden.example"][1] == pytest.approx(14, abs=0.5)
    assert sw.backtest(*site).agrees
    assert len(sw.slots(site.policy, site.machines)) == sw.profile(site.machines).summary["machines"] == 3
    loose = ["--machines", changing_pool / "status.json", "--jobs", changing_pool / "jobs.csv"]
    printed = [
        CliRunner().invoke(app, ["backtest", "--release", "25.7", *map(str, words)]).stdout
        for words in (["--site", changing_pool], loose)
    ]
    verdict = sw.backtest(*site).verdict
    assert all(verdict in " ".join(each.split()) for each in printed)
    assert not sw.backtest(STOCK, sw.read_machines(loose[1]), site.jobs).agrees


@pytest.mark.parametrize("infers", [True, False])
def test_a_report_names_no_machine_that_left_and_its_command_has_the_same_stays(infers, changing_pool, tmp_path):
    machines, jobs = sw.read_machines(changing_pool / "status.json"), sw.read_jobs(changing_pool / "jobs.csv")
    machines = with_presence(machines, jobs) if infers else machines
    sw.report(sw.backtest(STOCK, machines, jobs), tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert not any(name in page for name in ("wornout", "newcomer", "hidden.example"))
    assert ("studied-machines.parquet" in page) == ("assign(from_s" in page) != infers


@pytest.mark.parametrize("order", [1, -1])
def test_the_explorer_infers_the_stays_of_loose_files_in_either_order(order, changing_pool):
    inputs = Inputs.of(sw.samples.DEFAULT, {})
    for part, name in [("machines", "status.json"), ("jobs", "jobs.csv")][::order]:
        inputs = inputs.with_file(part, File(name, str(changing_pool / name)))
    assert stays_h(inputs.scenario.machines).keys() == {"newcomer.hidden.example", "wornout.hidden.example"}
