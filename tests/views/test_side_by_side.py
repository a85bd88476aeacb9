"""Several options in one report."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import slotwise as sw
import small_site
from reports import shown_text, squeezed
from slotwise.views.options import Options
from slotwise.views.pages.by_type import page_of
from slotwise.views.privacy.results import Naming
from slotwise.views.report_contents import report_contents
from small_site import answer, refusal
from tables import jobs, machine, policy

pytestmark = pytest.mark.xdist_group("side-by-side")
POOL = machine(16, 32_768, count=2)
CRAMPED = jobs([4096] * 300, submit_s=np.arange(300) * 200.0, runtime_s=5400, peak_memory_mib=2000)
TODAY = sw.Scenario(policy(), POOL, CRAMPED)
"""Eight jobs fit on a machine."""


def option(machines=POOL, today=TODAY, seeds=3, **knobs):
    return sw.compare(today, sw.Scenario(today.policy.updated(**knobs), machines, today.jobs), seeds=seeds)


@pytest.fixture(scope="module")
def options():
    return {
        "ten": option(MEMORY=40_960),
        "ten again": option(MEMORY=41_000),
        "twelve": option(MEMORY=49_152),
        "sixteen": option(POOL.assign(ram_mib=65_536)),
        "four": option(MEMORY=16_384),
        "not modelled": option(MEMORY=65_536, RANK="RequestMemory"),
    }


@pytest.mark.parametrize(
    ("names", "choice", "words"),
    [
        (["ten", "twelve", "four"], "twelve", "B gives more finished work and shorter waits than A"),
        (["ten", "ten again"], None, "does not separate A and B"),
        (["sixteen", "ten"], "ten", "A would need hardware, and give more finished work"),
        (["four", "sixteen"], None, "It comes down to price"),
        (["ten", "not modelled"], "ten", "cannot tell whether B is better"),
        (["four"], None, "Keep today's setup"),
    ],
)
def test_the_choice(options, names, choice, words):
    result = Options.of({name: options[name] for name in names})
    assert result.choice == choice and words in result.verdict


def test_noise_that_options_share_hides_no_lead(options):
    """A wide band against today says nothing of how two options differ."""
    ten, twelve = (replace(options[name], table=options[name].table.assign(noise=1e9)) for name in ("ten", "twelve"))
    assert Options.of({"ten": ten, "twelve": twelve}).choice == "twelve"


def test_nothing_is_chosen_against_the_history():
    today = sw.Scenario(policy(), POOL, CRAMPED.assign(recorded_start_s=CRAMPED["submit_s"] + 1))
    result = Options.of([option(today=today, MEMORY=size) for size in (16_384, 49_152)])
    assert result.choice is None and result.verdict.startswith("The history contradicts")


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda: option(seeds=2), "their seeds"),
        (lambda: option(today=sw.Scenario(policy(CLAIM_WORKLIFE=0), POOL, CRAMPED)), "today's policy"),
        (lambda: option(today=sw.Scenario(policy(), POOL.assign(count=3), CRAMPED)), "today's machines"),
        (lambda: option(today=sw.Scenario(policy(), POOL, CRAMPED[:9])), "their jobs"),
        (lambda: sw.compare(TODAY, sw.Scenario(policy(), POOL, CRAMPED[:9]), seeds=3), "their jobs"),
        (lambda: sw.compare(TODAY, TODAY, seeds=3, presume_default=False), "their assumptions"),
        (lambda: sw.replay(*TODAY), "a Run is no option"),
    ],
)
def test_options_on_other_ground_are_refused(options, other, cause, tmp_path):
    with pytest.raises(sw.InputError, match=cause):
        sw.report([options["ten"], other()], tmp_path / "r.csv")


@pytest.mark.parametrize("count", [0, 7])
def test_too_few_and_too_many_are_refused(options, count, tmp_path):
    with pytest.raises(sw.InputError, match="Give 1 to 6"):
        sw.report([options["ten"]] * count, tmp_path / "r.csv")


def test_every_format_has_each_option_and_its_name_stays_text(options, tmp_path):
    named = {"=<script>#panic(1) `x": options["ten"], "Wanda's RAM": options["sixteen"]}
    files = {
        end: sw.report(named, tmp_path / f"r.{end}", keep_names=True) for end in ("html", "pdf", "xlsx", "csv", "json")
    }
    for page in (shown_text(files["html"]), shown_text(files["pdf"])):
        first = squeezed(page.partition("Option A")[0])
        assert all(squeezed(part) in first for part in (*named, "64 GiB of RAM for 2", "MEMORY = 40960"))
    assert "<script" not in files["html"].read_text("utf-8")
    sheets, csv = pd.read_excel(files["xlsx"], sheet_name=None), pd.read_csv(files["csv"])
    for table in (sheets["options"], csv):
        work = table["proposal_finished_core_hours"] / table["baseline_finished_core_hours"]
        assert list(work) == pytest.approx([10 / 8, 16 / 8], abs=0.05) and list(table["is_chosen"]) == [True, False]
    assert csv["option_name"][0].startswith("'=") and set(sheets["ledger"]["option"]) == {"A", "B"}
    assert [each["option_name"] for each in json.loads(files["json"].read_text())["options"]] == list(named)
    hidden = json.loads(sw.report(named, tmp_path / "r.json").read_text())
    assert hidden["choice"] == "Overcommit memory 25%" and "Wanda" not in str(hidden)


def test_the_command_takes_options_and_studies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small_site.write_to(tmp_path)
    inputs = "--config today.conf --release 25.7 --machines machines.csv --jobs jobs.csv --seeds 2"
    both = answer(f"compare {inputs} --option 'Less: MEMORY = 9000' --option New:machines=machines2.csv")["options"]
    for number, change in enumerate(["--set MEMORY=9000", "--new-machines machines2.csv"]):
        assert answer(f"report r.csv {inputs} {change} --save {number}.slotwise")["table"] == both[number]["table"]
    saved = answer("compare --study 0.slotwise --study 1.slotwise")["options"]
    assert [each["table"] for each in saved] == [each["table"] for each in both]
    assert [each["option_name"] for each in both] == ["Less", "New"]
    assert "has no name" in refusal(f"compare {inputs} --option MEMORY=9000")
    assert "one proposal" in refusal("report r.csv --study 0.slotwise --study 1.slotwise --save s")
    assert "input" in refusal(f"report machines2.csv {inputs} --option New:machines=machines2.csv")


def test_what_options_share_is_said_once_and_each_keeps_its_own(options):
    both = Options.of([options["ten"], options["not modelled"]])
    first, _, second = str(report_contents(both, "r.html", Naming()).blocks).partition("The evidence for B")
    assumption = "A job with no ImageSize starts at"
    assert assumption in first and assumption not in second and "As for A." in second
    assert "RANK = RequestMemory" in second and "The figures" in second and "The way back" in second


def test_each_option_has_a_line_before_any_has_many(options):
    many = option(**{f"GROUP_QUOTA_g{number}": 1 for number in range(9)})
    assert "B: Machines advertise 25% more" in str(page_of(Options.of([many, options["ten"]])).blocks)
