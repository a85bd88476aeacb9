import csv

import pytest

import slotwise as sw
from recorded import RECORDINGS
from slotwise.policy.knobs import KNOBS, daemon_of
from tables import machine

ROWS = list(csv.DictReader((RECORDINGS / "defaults.csv").read_text().splitlines()))


def rows(wanted):
    return [pytest.param(row, id=f"{row['release']}-{row['knob']}") for row in ROWS if wanted(row["knob"])]


@pytest.mark.parametrize("row", rows(lambda knob: not knob.startswith("(")))
def test_each_default_is_that_of_the_source(row):
    for release in (row["release"], row["source_tag"][1:].replace("_", ".")):
        stock, knob = sw.Policy(release), KNOBS[row["knob"].upper()]
        assert knob.exists_in(stock.config.release) == (row["status"] != "absent")
        assert (stock.config.raw(row["knob"]) or knob.fallback or "") == row["default"]
        if row["status"] == "absent":
            assert stock.updated(**{row["knob"]: 1}).expand(row["knob"]) is None


@pytest.mark.parametrize("row", rows(lambda knob: knob.startswith("(")))
def test_each_behaviour_is_that_of_the_source(row):
    stock = sw.Policy(row["release"])
    release = stock.config.release
    if row["knob"] == "(built-in RequestMemory)":
        assert release.built_in_request == (row["default"] or None)
    elif row["knob"] == "(default slot layout)":
        expected = ["static"] * 4 if row["default"] == "static" else ["partitionable"]
        assert list(sw.slots(stock, machine(4, 4096))["kind"]) == expected
    elif row["knob"] == "(appended memory clause)":
        assert release.memory_clause_reads_image_size == ("ImageSize" in row["default"])
    else:
        assert release.request_must_cover_image_size


def test_slot_weight_had_another_spelling():
    text = "SlotWeight = Memory\nSLOT_WEIGHT = Disk"
    weights = [sw.Policy.parse(text, release).expand("SLOT_WEIGHT") for release in ("6.8", "7.8", "8.2")]
    assert weights == [None, "Memory", "Disk"]


def test_a_default_that_is_compiled_in_counts_but_is_no_macro():
    config = sw.Policy.parse("A = [$(NEGOTIATOR_CYCLE_DELAY)]", "25.7").config
    assert (config.integer("NEGOTIATOR_CYCLE_DELAY"), config.text("A")) == (20, "[]")


@pytest.mark.parametrize(
    ("name", "daemon"),
    [
        ("JOB_TRANSFORM_CAP", "SCHEDD"),
        ("SUBMIT_REQUIREMENT_CAP_IS_WARNING", "SCHEDD"),
        ("SYSTEM_PERIODIC_HOLD_MEM_SUBCODE", "SCHEDD"),
        ("SLOT_TYPE_12_CONSUMPTION_MEMORY", "STARTD"),
        ("SLOT3_HASSCRATCH", "STARTD"),
        ("DEFRAG_RANK", "DEFRAG"),
    ],
)
def test_families_of_names_have_their_daemon(name, daemon):
    assert daemon_of(name) == daemon


@pytest.mark.parametrize(("release", "subcode"), [("23.10", 0), ("24.0.11", 0), ("24.0.12", 102), ("24.0", 102)])
def test_a_series_stands_for_the_release_whose_source_was_read(release, subcode):
    assert sw.Policy(release).config.release.oom_hold_subcode == subcode
