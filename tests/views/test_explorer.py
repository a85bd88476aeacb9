import json

import pytest

import slotwise as sw
from tables import PARTITIONABLE, jobs, machine, policy

DEFAULT, MODIFY = "JOB_DEFAULT_REQUESTMEMORY", "MODIFY_REQUEST_EXPR_REQUESTMEMORY"
TODAY = policy(MEMORY="1.5 * quantize($(DETECTED_MEMORY), 1000)")
NODES = machine(32, 64364, count=2)
JOBS = jobs([5200] * 60 + [None] * 5 + [128] * 3, peak_memory_mib=100, Group=[None] * 67 + [3])


@pytest.fixture(scope="module")
def shared():
    return sw.explore(TODAY, NODES, JOBS)


@pytest.fixture
def explorer(shared):
    yield shared
    shared.reset()


def rows(explorer, panel):
    return json.loads(explorer.board.panels[panel]["rows"])


@pytest.mark.parametrize(
    ("knob", "position", "text"),
    [
        (DEFAULT, 2048, "2048"),
        (MODIFY, 512, "quantize(RequestMemory, {512})"),
        (MODIFY, 0, "RequestMemory"),
        ("MEMORY", 2.6, "2.6 * quantize($(DETECTED_MEMORY), 1000)"),
        ("VM_MEMORY", 4096, "4096"),
    ],
)
def test_a_slider_writes_the_knobs_text(explorer, knob, position, text):
    before = explorer.board.panels
    explorer.controls[knob].slider.value = position
    assert explorer.proposal.to_config(since=TODAY) == f"{knob} = {text}\n"
    assert explorer.controls[knob].text.value == text
    assert explorer.controls[knob].slider.value == position
    assert explorer.board.panels != before


@pytest.mark.parametrize(
    ("knob", "text", "position"),
    [(DEFAULT, "20GB", 20480), (MODIFY, "quantize(RequestMemory, 100)", 100), ("MEMORY", "128728", 2)],
)
def test_typed_text_moves_the_slider(explorer, knob, text, position):
    explorer.controls[knob].text.value = text
    assert explorer.controls[knob].slider.value == position


@pytest.mark.parametrize("text", ["quantize(RequestMemory, {1024, 8192})", "RequestMemory * Group", "Missing ?: 6000"])
def test_a_formula_that_no_slider_can_express_is_kept(explorer, text):
    explorer.controls[MODIFY].text.value = text
    assert explorer.proposal.expand(MODIFY) == explorer.controls[MODIFY].text.value == text


@pytest.mark.parametrize(
    ("knob", "text", "message"),
    [
        (MODIFY, "quantize(RequestMemory, {128}", "ends too early"),
        (MODIFY, "quantise(RequestMemory, {128})", "no function"),
        (MODIFY, "max({RequestMemry, 1024})", "meant RequestMemory"),
        (MODIFY, "quantize(TARGET.RequestMemory, {128})", "wrong ad"),
        (MODIFY, "max(RequestMemory, 1024)", "no number"),
        (DEFAULT, "2GiB", "without a unit"),
        (DEFAULT, "<img src=x>", "&lt;img"),
        ("MEMORY", "2 * DETECTED_MEMORY", "means nothing"),
        ("MEMORY", "$(DETECTED_MEMROY) + 8192", "is not set"),
        ("MEMORY", "-5", "out of range"),
        ("VM_MEMORY", "RAM / 2", "means nothing"),
    ],
)
def test_a_mistyped_formula_shows_its_error_and_keeps_the_picture(explorer, knob, text, message):
    explorer.controls["VM_MEMORY"].slider.value = 2048
    picture, proposal = explorer.board.panels, explorer.proposal
    explorer.controls[knob].text.value = text
    assert message in explorer.controls[knob].error.value
    assert (explorer.board.panels, explorer.proposal, explorer.controls[knob].text.value) == (picture, proposal, text)


@pytest.mark.parametrize(
    ("typed", "position", "dragged"),
    [
        ("2 * ($(DETECTED_MEMORY) - 8192)", 2, "2.6 * ($(DETECTED_MEMORY) - 8192)"),
        ("quantize( 64364, 1000 ) * 1.5", 1.5, "2.6 * quantize( 64364, 1000 )"),
        ("3 * $(DETECTED_MEMORY) - 64364", 2, "2.6 * $(DETECTED_MEMORY)"),
        ("4000 * $(DETECTED_CPUS)", 128_000 / 64364, "2.6 * $(DETECTED_MEMORY)"),
    ],
)
def test_the_overcommit_slider_changes_the_factor_that_it_shows(explorer, typed, position, dragged):
    control = explorer.controls["MEMORY"]
    control.text.value = typed
    assert control.slider.value == pytest.approx(position)
    control.slider.value = 2.6
    assert control.text.value == dragged


def test_the_charts_hold_the_runs_figures(explorer):
    explorer.controls[MODIFY].slider.value = 2048
    ledger = {(row["policy"], row["line"]): row["amount"] for row in rows(explorer, "memory")}
    assert ledger["proposal", "over_request"] == pytest.approx(60 * (5200 - 100) / 1024)
    assert ledger["baseline", "default"] == pytest.approx(8 * (128 - 100) / 1024)
    assert {row["slot_mib"] for row in rows(explorer, "staircase") if row["series"] == "proposal"} == {2048, 4096, 6144}
    assert sum(row["jobs"] for row in rows(explorer, "requests")) == len(JOBS)
    assert sum(row["mib"] for row in rows(explorer, "machines")) == 2 * 97_500


def test_the_default_reaches_jobs_that_asked_for_its_number_and_the_other_reading_is_shown(explorer):
    explorer.controls[DEFAULT].slider.value = 1024
    assert (explorer.run.attempts["request_memory_mib"] == 1024).sum() == 8
    assert "typed it themselves" in explorer.figures.value


def test_a_sample_inventory_brings_its_jobs_but_keeps_the_users_policy():
    today = policy(PARTITIONABLE, "7.8")
    explorer = sw.explore(today)
    explorer.pickers["Machines"].value = "overcommit"
    assert explorer.run.summary["jobs"] == len(sw.samples.jobs("overcommit"))
    assert explorer.proposal == today


def test_a_knob_that_a_prefixed_line_overrides_still_takes_effect():
    explorer = sw.explore(policy("STARTD.MEMORY = 10000"), NODES, jobs([10**6]))
    explorer.controls["MEMORY"].slider.value = 2
    assert list(sw.slots(explorer.proposal, NODES)["memory_mib"]) == [128_728] * 2
