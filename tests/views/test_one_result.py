"""The screen, a web page, a PDF, tables, JSON and a saved study are views of one result."""

import json

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import slotwise as sw
from reports import shown_text, squeezed
from slotwise.figures import in_unit
from slotwise.views.document import Text
from slotwise.views.privacy.results import Naming
from slotwise.views.report_contents import report_contents
from tables import jobs, machine, policy

pytestmark = pytest.mark.xdist_group("one-result")
MACHINES = machine(8, 32768, count=8)
TODAY = policy()
LINES = ["MEMORY = 2 * $(DETECTED_MEMORY)", "CLAIM_WORKLIFE = 600"]
PROPOSAL = policy("\n".join(LINES))
HISTORY = jobs([8192] * 400, peak_memory_mib=np.linspace(1000, 2000, 400), submit_s=np.arange(400) * 30.0)
CONTRADICTING = HISTORY.assign(recorded_start_s=HISTORY["submit_s"] + 1, recorded_slot_mib=8192)
"""Jobs that started at once, four times as many as the machines have room for."""


def pages_of(result, folder):
    files = (sw.report(result, folder / f"report.{ending}") for ending in ("html", "pdf"))
    return [squeezed(shown_text(file)) for file in files]


@pytest.fixture(scope="module")
def comparison():
    return sw.compare(TODAY, PROPOSAL, MACHINES, HISTORY, seeds=3)


def test_every_view_has_the_same_figures_and_lines(comparison, tmp_path):
    sw.Study.of(comparison).save(tmp_path / "saved.slotwise")
    reopened = sw.Study.open(tmp_path / "saved.slotwise").compare()
    as_json = json.loads(json.dumps(comparison.to_dict()))
    sheets = pd.read_excel(sw.report(comparison, tmp_path / "r.xlsx"), sheet_name=None)
    as_csv = pd.read_csv(sw.report(comparison, tmp_path / "r.csv"))

    # Twice the memory lets 8 jobs run where 4 did.
    assert comparison.figure("finished_core_hours")["relative"] == pytest.approx(1, abs=0.05)
    figures = ["baseline", "proposal", "difference", "noise"]
    for table in (reopened.table, pd.DataFrame(as_json["table"]), sheets["table"], as_csv):
        np.testing.assert_allclose(table[figures].astype(float), comparison.table[figures], rtol=1e-9, atol=1e-12)
    for table in (reopened.touched, pd.DataFrame(as_json["touched"]), sheets["touched"]):
        assert {f"{row.knob} = {row.proposal}" for row in table.itertuples()} == set(LINES)
    summary = dict(sheets["summary"].to_numpy())
    assert reopened.verdict == as_json["verdict"] == summary["verdict"] == comparison.verdict

    notebook = squeezed(BeautifulSoup(comparison._repr_html_(), "html.parser").get_text(""))
    reports = pages_of(comparison, tmp_path)
    for text in (squeezed(repr(comparison)), notebook, *reports):
        assert squeezed(comparison.verdict) in text
        for row in comparison.table.itertuples():
            assert squeezed(in_unit(row.baseline, row.unit) + in_unit(row.proposal, row.unit)) in text
        assert all(squeezed(line.partition("=")[2]) in text for line in LINES)
    plan = sw.rollout(TODAY, PROPOSAL, MACHINES, HISTORY)
    for text in reports:
        assert all(squeezed(line) in text for line in LINES)
        assert all(squeezed(name + lines) in text for name, lines in plan.files[["name", "text"]].to_numpy())
        assert text.count("condor_restart-peaceful-startd-name") >= plan.batches["batch"].nunique() > 2


def test_a_knob_that_differs_between_machines_is_given_no_one_formula(tmp_path):
    today = TODAY.updated(where="node", MEMORY=30000)
    result = sw.compare(today, today.updated(MEMORY="2 * $(DETECTED_MEMORY)"), MACHINES, HISTORY[:40], seeds=2)
    page = report_contents(result, "report.html", Naming())
    labels = [block.text for block in page.blocks if isinstance(block, Text)]
    assert "`MEMORY`, proposed:" in labels and "`MEMORY`, today:" not in labels


def test_every_view_has_the_pick(tmp_path):
    result = sw.recommend(TODAY, MACHINES, HISTORY, space={"MEMORY": ["2 * $(DETECTED_MEMORY)"]})
    summary = dict(pd.read_excel(sw.report(result, tmp_path / "r.xlsx"), sheet_name="summary").to_numpy())
    assert summary["config"] == result.to_dict()["config"] == f"{LINES[0]}\n"
    for text in (squeezed(repr(result)), *pages_of(result, tmp_path)):
        assert squeezed(f"The pick {LINES[0]}") in text


@pytest.mark.parametrize(
    "study",
    [
        lambda: sw.compare(TODAY, PROPOSAL, MACHINES, CONTRADICTING, seeds=2),
        lambda: sw.risk(PROPOSAL, MACHINES, CONTRADICTING, baseline=TODAY),
        lambda: sw.sweep(TODAY, MACHINES, CONTRADICTING, CLAIM_WORKLIFE=[0, 600], seeds=2),
        lambda: sw.recommend(TODAY, MACHINES, CONTRADICTING, space={"CLAIM_WORKLIFE": [0]}),
        lambda: sw.rollout(TODAY, PROPOSAL, MACHINES, CONTRADICTING),
    ],
    ids=["compare", "risk", "sweep", "recommend", "rollout"],
)
def test_every_report_shows_the_standing_and_the_cautions(study, tmp_path):
    result = study()
    assert result.standing == "contradicted" and result.cautions
    summary = pd.read_excel(sw.report(result, tmp_path / "r.xlsx"), sheet_name="summary")
    page = shown_text(sw.report(result, tmp_path / "r.html"))
    filled = next(name for name, table in result.tables().items() if len(table))
    as_csv = pd.read_csv(sw.report(result, tmp_path / "r.csv", table=filled))
    for text in (" ".join(summary["text"]), page, " ".join(as_csv[["standing", "cautions"]].iloc[0])):
        assert all(squeezed(each) in squeezed(text) for each in ["contradicted", *result.cautions])
