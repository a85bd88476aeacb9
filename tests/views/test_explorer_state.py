"""Only the user's moves change the explorer's state, and nothing of an earlier state is shown or sent."""

import io
import random
import threading
import zipfile
from dataclasses import replace

import pytest

import slotwise as sw
from random_moves import DEFAULT, MODIFY, as_text
from recorded import SAMPLES, TRIALS, trial_policy
from slotwise.figures import amount
from slotwise.policy.statements import Scope
from slotwise.views.explorer import downloads
from slotwise.views.explorer.config_text import policy_of, text_of, with_lines
from tables import jobs, machine, policy

TODAY = policy(JOB_DEFAULT_REQUESTMEMORY=2048)
NODES = machine(8, 16000, count=2)
JOBS = jobs([3000] * 20 + [None] * 20 + [2048] * 5, peak_memory_mib=900)
STOCK = TRIALS / "stock"
OVERCOMMIT = "MEMORY = 1.5 * $(DETECTED_MEMORY)"


def opened(*arguments):
    explorer = sw.explore(*arguments)
    explorer.sent = {}
    explorer.downloads.transfer.offer = explorer.sent.__setitem__
    return explorer


@pytest.fixture
def explorer():
    return opened(TODAY, NODES, JOBS)


def press(explorer, *labels):
    for label in labels:
        explorer.downloads.buttons[label].click()
    explorer.wait()


@pytest.mark.parametrize(
    ("text", "rewritten"),
    [
        ("", "MEMORY = 9"),
        ("# why\nmemory=1\n\nA  = 2", "# why\nMEMORY = 9\n\nA  = 2"),
        ("STARTD.MEMORY = 1 + \\\n 2\nA = 2\n", "MEMORY = 9\nA = 2\n"),
        ("MEMORY @=x\n1\n@x\nA @=y\nMEMORY = 3\n@y", "MEMORY = 9\nA @=y\nMEMORY = 3\n@y"),
        ("MEMORY = 1\nif true\nMEMORY = 2\nendif", "if true\nMEMORY = 2\nendif\nMEMORY = 9"),
        ("A = 1\nif true\nB = 2", "A = 1\nMEMORY = 9\nif true\nB = 2"),
        ("A = 1 \\", "A = 1 \\\n\nMEMORY = 9"),
        ("#@ for submit machines\nA = 1", "#@ for submit machines\nA = 1\n#@ for all machines\nMEMORY = 9"),
        (
            "#@ for execute machines of class a\nMEMORY = 1",
            "MEMORY = 9\n#@ for execute machines of class a\nMEMORY = 1",
        ),
    ],
)
def test_a_control_rewrites_only_its_own_lines(text, rewritten):
    assert with_lines(text, "MEMORY", ["MEMORY = 9"]) == rewritten


def test_in_any_text_a_controls_line_wins_and_changes_nothing_else():
    pieces = ["MEMORY = 1", "memory=2 + \\\n3", "# MEMORY = 4", "", "A = $(A) x", "B @=end\nMEMORY = 5\n@end"]
    pieces += ["if true\nMEMORY = 6\nA = y\nendif", "#@ for execute machines of class node", "#@ for all machines"]
    node, other, own = NODES.iloc[0], {**NODES.iloc[0], "name": "other"}, (Scope("execute", "node"),)
    for seed in range(200):
        text = "\n".join(random.Random(seed).choices(pieces, k=6))
        before = policy_of(TODAY, text)
        for_all = policy_of(TODAY, with_lines(with_lines(text, "MEMORY", [], own), "MEMORY", ["MEMORY = 9"]))
        alone = policy_of(TODAY, with_lines(text, "MEMORY", ["MEMORY = 9"], own))
        assert for_all.expand("MEMORY", node) == for_all.expand("MEMORY", other) == alone.expand("MEMORY", node) == "9"
        assert alone.expand("MEMORY", other) == before.expand("MEMORY", other), text
        assert set(before.diff(for_all)) == set(before.diff(alone)) == {"MEMORY"}, text
        assert policy_of(TODAY, text_of(TODAY, before)) == before, text


@pytest.mark.parametrize(("knob", "position", "text"), [(DEFAULT, 20000, "20000"), ("MEMORY", 0.2, "0.2 * ")])
def test_a_position_beyond_the_range_is_taken_as_it_is(explorer, knob, position, text):
    slider = explorer.knobs.controls[knob].slider
    ends = slider.min, slider.max
    slider.value = position
    assert explorer.knobs.config.text.value.startswith(f"{knob} = {text}")
    explorer.reset()
    assert (slider.min, slider.max) == ends


def test_the_nearest_stop_is_a_move_from_python_but_not_from_a_click(explorer):
    control = explorer.knobs.controls[DEFAULT]
    control.text.value = "1000"
    control.slider.set_state({"value": 1024})
    assert explorer.proposal.expand(DEFAULT) == "1000"
    control.slider.value = 1024
    assert explorer.proposal.expand(DEFAULT) == "1024"


@pytest.mark.parametrize("text", ["2 hours", "1,5", "lots", "1.5", "-3", ""])
def test_a_number_that_cannot_be_read_changes_nothing(explorer, text):
    control = explorer.knobs.controls[DEFAULT]
    control.slider._handle_custom_msg({"typed": text}, [])
    assert control.error.value
    assert explorer.proposal == TODAY


def test_a_text_that_builds_on_todays_stays_as_typed(explorer):
    explorer.knobs.controls[DEFAULT].text.value = f"$({DEFAULT}) / 2"
    assert explorer.knobs.controls[DEFAULT].text.value == f"$({DEFAULT}) / 2"
    assert explorer.proposal.expand(DEFAULT) == "2048 / 2"


def test_a_control_shows_the_line_that_wins(explorer):
    explorer.knobs.config.text.value = "STARTD.MEMORY = 9000\nMEMORY = 20000"
    assert explorer.knobs.controls["MEMORY"].text.value == "9000"


def test_todays_value_is_written_where_another_line_would_win(explorer):
    explorer.knobs.config.text.value = f"if true\n{DEFAULT} = 512\nendif"
    explorer.knobs.controls[DEFAULT].slider.value = 2048
    assert explorer.proposal.expand(DEFAULT) == "2048"


def test_a_drag_over_the_line_with_the_error_mends_the_box(explorer):
    explorer.knobs.config.text.value = "CLAIM_WORKLIFE = 600\nMEMORY = 1.5 * ("
    assert "has an error" in explorer.results.headline.value
    explorer.knobs.controls["MEMORY"].slider.value = 1.5
    assert explorer.knobs.config.error.value == ""
    assert explorer.proposal.to_config(since=TODAY) == f"CLAIM_WORKLIFE = 600\n{OVERCOMMIT}\n"


def test_a_pin_is_shown_and_is_never_today(explorer, tmp_path):
    explorer.knobs.config.text.value = OVERCOMMIT
    explorer.pin()
    explorer.knobs.controls[DEFAULT].slider.value = 1024
    explorer.results.view.value = "Export"
    press(explorer, "Report", "Save study", "Config")
    proposal = TODAY.updated(MEMORY="1.5 * $(DETECTED_MEMORY)", **{DEFAULT: 1024})
    (tmp_path / "study").write_bytes(explorer.sent["study.slotwise"])
    study = sw.Study.open(tmp_path / "study")
    assert (explorer.baseline, study.baseline.policy, study.proposal.policy) == (TODAY, TODAY, proposal)
    assert explorer.sent["proposal.conf"].decode() == f"{OVERCOMMIT}\n{DEFAULT} = 1024\n"
    plan, report = sw.rollout(TODAY, proposal, NODES, JOBS), as_text(explorer.sent["report.html"].decode())
    assert plan.needs_restart
    assert plan.verdict.replace("`", "") in as_text(explorer.results.text.value)
    assert "2 options against today" in report
    explorer.results.view.value = "Compare"
    for each in (TODAY.updated(MEMORY="1.5 * $(DETECTED_MEMORY)"), proposal):
        work = sw.compare(TODAY, each, NODES, JOBS).figure("finished_core_hours")["proposal"]
        assert f"{amount(work)} core-hours" in as_text(explorer.results.text.value)
        assert f"{amount(work)} core-hours" in report


def test_a_plan_leaves_the_page_when_the_proposal_changes(explorer):
    explorer.knobs.config.text.value = OVERCOMMIT
    explorer.results.view.value = "Export"
    explorer.wait()
    assert OVERCOMMIT in as_text(explorer.results.text.value)
    explorer.knobs.controls["MEMORY"].slider.value = 2
    assert OVERCOMMIT not in as_text(explorer.results.text.value)


def test_a_download_of_an_earlier_state_is_not_sent(explorer, monkeypatch):
    has_moved = threading.Event()
    monkeypatch.setattr(downloads, "report_bytes", lambda *_: has_moved.wait() and b"")
    explorer.knobs.controls[DEFAULT].slider.value = 1024
    explorer.downloads.buttons["Report"].click()
    explorer.knobs.controls[DEFAULT].slider.value = 512
    has_moved.set()
    explorer.wait()
    assert explorer.sent == {}
    assert "Report was stopped" in explorer.downloads.status.value


def test_a_verdict_that_fails_is_not_awaited(explorer, monkeypatch):
    monkeypatch.setattr(sw.Study, "compare", lambda _: 1 / 0)
    explorer.knobs.controls[DEFAULT].slider.value = 1024
    explorer.wait()
    assert "There is no verdict" in explorer.results.headline.value


def test_a_plan_with_lines_for_a_later_file_hands_those_out(tmp_path):
    (tmp_path / "condor_config").write_text("LOCAL_CONFIG_DIR = config.d\nLOCAL_CONFIG_FILE = local.conf\n")
    (tmp_path / "local.conf").write_text("MEMORY = 9000\n")
    (tmp_path / "config.d").mkdir()
    explorer = opened(sw.Policy.read(tmp_path, "25.7"), NODES, JOBS)
    explorer.knobs.config.text.value = OVERCOMMIT
    press(explorer, "The plan's files")
    with zipfile.ZipFile(io.BytesIO(explorer.sent["rollout.zip"])) as archive:
        assert OVERCOMMIT in archive.read("execute/append-to-local.conf.txt").decode()


def test_a_study_opens_with_its_own_seeds_assumptions_and_classes(tmp_path):
    nodes = NODES.loc[[0, 0]].assign(name=["big", "other"]).reset_index(drop=True)
    today = sw.Scenario(TODAY, nodes, JOBS)
    proposal = replace(today, policy=TODAY.updated(**{DEFAULT: 800}).updated(where="big", MEMORY=24000))
    study = sw.Study(today, proposal, 7, 4, False, sw.Assumptions(limit_passed_at=0.2))
    study.save(tmp_path / "study")
    explorer = sw.explore(tmp_path / "study")
    assert explorer.comparison.table.equals(study.compare().table)
    explorer.knobs.config.text.value += "\n# a remark"
    explorer.knobs.controls[MODIFY].slider.value = 512
    assert list(sw.slots(explorer.proposal, nodes)["memory_mib"]) == [24000, 24000, 16000, 16000]
    with pytest.raises(sw.InputError, match="is an input"):
        explorer.study.save(tmp_path / "study")


def test_a_study_of_two_unrelated_configs_opens_as_their_difference(tmp_path):
    for name, text in {"old": "MEMORY = 9000\nRESERVED_MEMORY = 100", "new": "MEMORY = 12000", "submit": "A=1"}.items():
        (tmp_path / name).write_text(text)
    old, new = (
        sw.Policy.read(release="25.7", submit=tmp_path / "submit", execute={"node": tmp_path / name})
        for name in ("old", "new")
    )
    explorer = sw.explore(sw.Study(sw.Scenario(old, NODES, JOBS), sw.Scenario(new, NODES, JOBS)))
    assert list(sw.slots(explorer.proposal, NODES)["memory_mib"]) == [12000] * 2


@pytest.mark.parametrize(("machine_count", "words"), [(4, "Checked:"), (2, "The history contradicts")])
def test_the_standing_is_shown_before_and_after_a_change(machine_count, words):
    machines, history = (
        sw.read_machines(STOCK / "status.txt.gz").head(machine_count),
        sw.read_jobs(STOCK / "history.txt.gz"),
    )
    explorer = sw.explore(trial_policy("stock"), machines, history)
    explorer.wait()
    assert words in explorer.results.headline.value
    explorer.knobs.config.text.value = "STARTD_CRON_JOBLIST = probe\nMEMORY = 30000"
    shown = [explorer.comparison.verdict, *explorer.comparison.cautions, words]
    assert explorer.comparison.cautions
    assert all(each.replace("`", "") in as_text(explorer.results.headline.value) for each in shown)


@pytest.fixture
def on_sample(monkeypatch):
    monkeypatch.setattr(sw.samples, "jobs", lambda _: JOBS)
    return sw.explore()


@pytest.mark.parametrize("order", ["rmc", "cmr", "mcr", "mrc", "crm", "mr", "rm"])
def test_the_inputs_are_the_same_in_any_order(on_sample, tmp_path, order):
    (tmp_path / "site.conf").write_text("MEMORY = 9000\n")
    boxes = {
        "r": (on_sample.loader.release, "24.0"),
        "m": (on_sample.loader.paths["machines"], SAMPLES / "condor_status_long.txt"),
        "c": (on_sample.loader.paths["policy"], tmp_path / "site.conf"),
    }
    for box, text in map(boxes.get, order):
        box.value = str(text)
    assert on_sample.baseline == on_sample.proposal == policy("MEMORY = 9000" if "c" in order else "", "24.0")
    assert (on_sample.error.value, on_sample.knobs.config.text.value) == ("", "")


def test_a_refused_config_stays_refused_in_sight(on_sample, tmp_path):
    (tmp_path / "site.conf").write_text("if true\n")
    on_sample.loader.paths["machines"].value = str(SAMPLES / "condor_status_long.txt")
    assert "still the sample" in on_sample.results.headline.value
    on_sample.loader.paths["policy"].value = str(tmp_path / "site.conf")
    on_sample.loader.release.value = "25.7"
    on_sample.knobs.controls[DEFAULT].slider.value = 1024
    assert "has no endif" in as_text(on_sample.error.value)
    assert "In use instead: stock" in on_sample.error.value
    on_sample.loader.picker.value = "gpu"
    assert (on_sample.error.value, on_sample.loader.paths["policy"].value) == ("", "")


def test_a_pasted_config_waits_for_its_release(on_sample):
    on_sample.loader.pastes["policy"].value = "MEMORY = 9000"
    assert "Enter your release" in on_sample.error.value
    on_sample.loader.release.value = "25.7"
    assert on_sample.baseline == policy("MEMORY = 9000")


def test_a_file_that_is_read_again_unchanged_keeps_the_change(explorer, tmp_path):
    (tmp_path / "site.conf").write_text("MEMORY = 9000\n")
    explorer.loader.paths["policy"].value = str(tmp_path / "site.conf")
    explorer.knobs.controls[DEFAULT].slider.value = 1024
    explorer.loader.paths["policy"]._handle_custom_msg({"event": "submit"}, [])
    assert explorer.proposal == policy(f"MEMORY = 9000\n{DEFAULT} = 1024")
