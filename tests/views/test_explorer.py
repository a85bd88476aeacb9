import json

import pytest

import slotwise as sw
from tables import jobs, machine, policy

DEFAULT, MODIFY = "JOB_DEFAULT_REQUESTMEMORY", "MODIFY_REQUEST_EXPR_REQUESTMEMORY"
TODAY = policy(MEMORY="1.5 * quantize($(DETECTED_MEMORY), 1000)")
NODES = machine(32, 64364, count=2)
JOBS = jobs([5200] * 60 + [None] * 5 + [128] * 3, peak_memory_mib=100, Group=[None] * 67 + [3])


@pytest.fixture(scope="module")
def shared():
    explorer = sw.explore(TODAY, NODES, JOBS)
    explorer.wait()
    return explorer


@pytest.fixture
def explorer(shared):
    yield shared
    shared.reset()


def rows(explorer, panel):
    explorer.results.view.value = "Machines" if panel == "machines" else "Waste"
    return json.loads(explorer.results.board.panels[panel]["rows"])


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
    explorer.results.view.value = "Diagnosis"
    before = explorer.results.board.panels
    explorer.knobs.controls[knob].slider.value = position
    assert explorer.proposal.to_config(since=TODAY) == f"{knob} = {text}\n"
    assert explorer.knobs.controls[knob].text.value == text
    assert explorer.knobs.controls[knob].slider.value == position
    assert explorer.results.board.panels != before


@pytest.mark.parametrize(
    ("knob", "text", "position"),
    [(DEFAULT, "20GB", 20480), (MODIFY, "quantize(RequestMemory, 100)", 100), ("MEMORY", "128728", 2)],
)
def test_typed_text_moves_the_slider(explorer, knob, text, position):
    explorer.knobs.controls[knob].text.value = text
    assert explorer.knobs.controls[knob].slider.value == position


@pytest.mark.parametrize("text", ["quantize(RequestMemory, {1024, 8192})", "RequestMemory * Group", "Missing ?: 6000"])
def test_a_formula_that_no_slider_can_express_is_kept(explorer, text):
    explorer.knobs.controls[MODIFY].text.value = text
    assert explorer.proposal.expand(MODIFY) == explorer.knobs.controls[MODIFY].text.value == text


@pytest.mark.parametrize(
    ("knob", "text", "message"),
    [
        (MODIFY, "quantize(RequestMemory, {128}", "does not parse"),
        (MODIFY, "quantise(RequestMemory, {128})", "no function"),
        (MODIFY, "max({RequestMemry, 1024})", "meant RequestMemory"),
        (MODIFY, "quantize(TARGET.RequestMemory, {128})", "MY.RequestMemory"),
        (MODIFY, "max(RequestMemory, 1024)", "no size"),
        (DEFAULT, "2GiB", "with no unit"),
        (DEFAULT, "<img src=x>", "&lt;img"),
        ("MEMORY", "2 * DETECTED_MEMORY", "means nothing"),
        ("MEMORY", "$(DETECTED_MEMROY) + 8192", "is not set"),
        ("MEMORY", "-5", "out of range"),
        ("VM_MEMORY", "RAM / 2", "means nothing"),
    ],
)
def test_a_mistyped_formula_shows_its_error_and_keeps_the_picture(explorer, knob, text, message):
    explorer.knobs.controls["VM_MEMORY"].slider.value = 2048
    picture, proposal = explorer.results.board.panels, explorer.proposal
    explorer.knobs.controls[knob].text.value = text
    assert message in explorer.knobs.controls[knob].error.value
    assert (explorer.results.board.panels, explorer.proposal, explorer.knobs.controls[knob].text.value) == (
        picture,
        proposal,
        text,
    )


@pytest.mark.parametrize(
    ("typed", "position", "dragged"),
    [
        ("2 * ($(DETECTED_MEMORY) - 8192)", 2, "2.6 * ($(DETECTED_MEMORY) - 8192)"),
        ("quantize( 64364, 1000 ) * 1.5", 1.5, "2.6 * quantize( 64364, 1000 )"),
        ("1.5 * (1.5 * quantize(64364, 1000))", 2.25, "2.6 * quantize(64364, 1000)"),
        ("2 * 1.2 * $(DETECTED_MEMORY)", 2.4, "2.6 * $(DETECTED_MEMORY)"),
        ("3 * $(DETECTED_MEMORY) - 64364", 2, "2.6 * $(DETECTED_MEMORY)"),
        ("4000 * $(DETECTED_CPUS)", 128_000 / 64364, "2.6 * $(DETECTED_MEMORY)"),
    ],
)
def test_the_overcommit_slider_changes_the_factor_that_it_shows(explorer, typed, position, dragged):
    control = explorer.knobs.controls["MEMORY"]
    control.text.value = typed
    assert control.slider.value == pytest.approx(position)
    control.slider.value = 2.6
    assert control.text.value == dragged


def test_the_charts_hold_the_runs_figures(explorer):
    explorer.knobs.controls[MODIFY].slider.value = 2048
    ledger = {row["line"]: row for row in rows(explorer, "memory")}
    assert ledger["over_request"]["proposal"] == pytest.approx(60 * (5200 - 100) / 1024)
    assert ledger["over_request"]["today"] == pytest.approx(60 * (5200 - 100) / 1024)
    assert {row["slot_mib"] for row in rows(explorer, "staircase") if row["series"] == "proposal"} == {2048, 4096, 6144}
    assert sum(row["jobs"] for row in rows(explorer, "requests")) == len(JOBS)
    assert sum(row["mib"] for row in rows(explorer, "machines")) == 2 * 97_500


@pytest.mark.parametrize(
    ("view", "panel", "chart"), [("Waste", "memory", "ledger"), ("Jobs", "waits", "waits_by_size")]
)
def test_a_chart_settles_to_that_of_the_report(explorer, view, panel, chart):
    explorer.knobs.controls[MODIFY].slider.value = 2048
    explorer.results.view.value = view
    in_report = getattr(sw.charts, chart)(explorer.comparison).datasets["rows"]
    shown = json.loads(explorer.results.board.panels[panel]["rows"])
    assert shown == [pytest.approx(row) for row in in_report]


def test_the_default_reaches_jobs_that_asked_for_its_number_and_the_other_reading_is_shown(explorer):
    explorer.knobs.controls[DEFAULT].slider.value = 1024
    assert (explorer.run.attempts["request_memory_mib"] == 1024).sum() == 8
    explorer.wait()
    explorer.results.view.value = "Compare"
    assert "typed" in explorer.results.text.value


def test_a_knob_that_a_prefixed_line_overrides_still_takes_effect():
    explorer = sw.explore(policy("STARTD.MEMORY = 10000"), NODES, jobs([10**6]))
    explorer.knobs.controls["MEMORY"].slider.value = 2
    assert list(sw.slots(explorer.proposal, NODES)["memory_mib"]) == [128_728] * 2


def test_config_text_and_controls_follow_each_other(explorer):
    explorer.knobs.config.text.value = f"{DEFAULT} = 3GB"
    assert explorer.knobs.controls[DEFAULT].slider.value == 3072
    explorer.knobs.controls[MODIFY].slider.value = 512
    assert explorer.knobs.config.text.value == f"{DEFAULT} = 3GB\n{MODIFY} = quantize(RequestMemory, {{512}})"


def test_one_drag_is_one_step_back(explorer):
    explorer.knobs.controls[DEFAULT].text.value = "2000"
    for position in (256, 384, 512):
        explorer.knobs.controls[MODIFY].slider.value = position
    explorer.undo()
    assert explorer.proposal.to_config(since=TODAY) == f"{DEFAULT} = 2000\n"


def test_only_the_last_edit_gets_its_verdict(explorer):
    for position in (4096, 8192, 256):
        explorer.knobs.controls[MODIFY].slider.value = position
    assert explorer.comparison.proposal.policy.expand(MODIFY) == "quantize(RequestMemory, {256})"
    assert "99% band" in explorer.results.headline.value


def test_a_finding_marks_its_control_and_links_to_a_view(explorer):
    explorer.knobs.controls["MEMORY"].slider.value = 3
    explorer.wait()
    findings = explorer.knobs.findings.value
    assert "slotwise-flagged" in explorer.knobs.controls["MEMORY"]._dom_classes
    assert "the Risk view</button>" in findings and "slotwise risk" not in findings


@pytest.mark.parametrize("name", [*sw.samples.cases(), "gpu", "library"])
def test_every_view_of_a_sample_draws(name):
    explorer = sw.explore(TODAY, NODES, JOBS)
    explorer.loader.picker.value = name
    for view in explorer.results.view.options:
        explorer.results.view.value = view
        assert explorer.error.value == ""
    assert not explorer.loaded.machines.equals(NODES)


def test_a_file_that_cannot_be_read_leaves_the_inputs(explorer, tmp_path):
    explorer.loader.paths["jobs"].value = str(tmp_path / "absent.txt")
    assert "absent.txt" in explorer.error.value
    assert len(explorer.loaded.jobs) == len(JOBS)
