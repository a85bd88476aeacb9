"""A newcomer's way from a real pool's output to a report, and the slips that they make on it."""

import pytest
from typer.testing import CliRunner

import slotwise as sw
from recorded import SAMPLES
from slotwise.cli import app

STATUS, HISTORY, DUMP = (SAMPLES / f"condor_{name}.txt" for name in ("status_long", "history_long", "config_val_dump"))


@pytest.fixture(scope="module")
def pool():
    return sw.read_machines(STATUS), sw.read_jobs(HISTORY)


@pytest.mark.parametrize("ads", [STATUS, HISTORY])
def test_ads_are_not_taken_for_a_config(ads):
    with pytest.raises(sw.InputError, match="not a config"):
        sw.Policy.read(ads, "25.7")


def test_a_misspelt_knob_gets_no_reassuring_verdict(pool):
    today = sw.Policy("25.7")
    result = sw.compare(today, today.updated(JOB_DEFAULT_REQUESTMEMROY=2048), *pool, seeds=2)
    assert result.judgement == "cannot tell"
    assert "meant `JOB_DEFAULT_REQUESTMEMORY`" in " ".join([result.verdict, *result.cautions])


def test_one_machines_config_is_not_passed_off_as_the_pools(pool):
    # The slot ads advertise 16,384, 24,000 and 7,168 MiB, and the dump is the second machine's.
    assert list(pool[0]["recorded_memory_mib"]) == [16384, 24000, 7168]
    one, each = sw.Policy.read(DUMP, "25.7"), sw.Policy("25.7")
    for name, mib in zip(pool[0]["name"], pool[0]["recorded_memory_mib"], strict=True):
        each = each.updated(MEMORY=int(mib), where=name)
    each = each.updated(SLOT_TYPE_0_PARTITIONABLE=False, where="node03")
    wrong, right = (" ".join(sw.compare(today, today, *pool, seeds=2).cautions) for today in (one, each))
    assert "not the one that 2 of 3 machines run: node01.example.org advertises 16,384 MiB" in wrong
    assert "not the one" not in right


def test_the_report_says_what_it_rests_on_and_that_its_names_are_replaced(tmp_path):
    inputs = ["--machines", STATUS, "--jobs", HISTORY, "--config", DUMP, "--release", "25.7", "--seeds", "2"]
    for options in ([], ["--keep-names"]):
        words = ["report", tmp_path / "r.html", *inputs, "--set", "CLAIM_WORKLIFE=0", *options]
        assert "Today's config is not the one" in CliRunner().invoke(app, list(map(str, words))).stdout
        page = (tmp_path / "r.html").read_text("utf-8")
        assert "a weak test: it has only 20 jobs" in page
        assert ("cannot be used as it stands" in page) == ("node01" not in page) == (not options)
