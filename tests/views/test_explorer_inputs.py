"""What becomes of the user's work when the inputs change, and over a reload."""

import os
import random
import shutil
from dataclasses import replace

import pytest

import slotwise as sw
from recorded import SITE
from slotwise.views.explorer.draft import has_uploads, inputs_draft, restored
from slotwise.views.explorer.history import History
from slotwise.views.explorer.inputs import GIVEN, LOADED, File, Inputs
from slotwise.views.explorer.state import State, are_same
from slotwise.views.explorer.tab import BrowserTab
from tables import jobs, machine, policy

JOBS = jobs([3000] * 20)
FILES = {
    "small.csv": "name,count,cpus,ram_mib\nnode,2,8,16000\n",
    "large.csv": "name,count,cpus,ram_mib\nnode,2,8,64000\n",
    "other.csv": "name,count,cpus,ram_mib\nblade,2,8,16000\n",
    "jobs.csv": "submit_s,runtime_s,cpus,request_memory_mib\n0,60,1,2048\n",
    "site.conf": "RESERVED_MEMORY = 100\n",
}


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sw.samples, "jobs", lambda _: JOBS)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    today = sw.Scenario(policy(), machine(8, 16000), JOBS)
    sw.Study(today, replace(today, policy=policy(MEMORY=20000)), seed=7, seeds=3).save("study")
    inputs = Inputs.of("campus", {})
    return State(inputs, History(sw.Study(inputs.scenario, inputs.scenario)))


@pytest.fixture
def changed(fresh):
    state = fresh.with_release("25.7").with_file("machines", File.at("small.csv"))
    state = state.with_text("MEMORY = 20000").with_pin().with_text("JOB_DEFAULT_REQUESTMEMORY = 512")
    return state.with_hardware("node", "count", "5")


def reloaded(state, fresh):
    return restored(fresh, inputs_draft(state), state.change.as_json(), {})


@pytest.mark.parametrize(("part", "name"), [("jobs", "jobs.csv"), ("policy", "site.conf"), ("release", "24.0")])
def test_one_other_file_or_release_keeps_the_change(changed, part, name):
    state = changed.with_release(name) if part == "release" else changed.with_file(part, File.at(name))
    assert not are_same(state.inputs.scenario, changed.inputs.scenario)
    assert (state.change, "is kept" in state.change.notice) == (changed.change, True)
    assert state.with_text("").change.notice == ""


@pytest.mark.parametrize("name", ["large.csv", "other.csv"])
def test_hardware_of_other_machines_is_dropped_and_named(changed, name):
    state = changed.with_file("machines", File.at(name))
    assert (state.change.text, state.change.hardware) == ("JOB_DEFAULT_REQUESTMEMORY = 512", ())
    assert "dropped: node, 5 × 8 cores and 15.6 GiB" in state.change.notice


def test_lines_that_no_longer_work_stay_in_the_box_and_are_named(changed):
    assert "7.4 does not read `JOB_DEFAULT_REQUESTMEMORY`" in changed.with_release("7.4").change.notice
    text = "#@ for execute machines of class node\nMEMORY = 20000"
    state = changed.with_text(text).with_file("machines", File.at("other.csv"))
    assert "No machine is of class `node`" in state.change.notice
    text = "SLOT_TYPE_1 = cpus=4, memory=32000\nNUM_SLOTS_TYPE_1 = 1"
    state = changed.with_file("machines", File.at("large.csv")).with_release("23.0").with_text(text).with_pin()
    state = state.with_file("machines", File.at("small.csv"))
    assert (state.change.text, state.proposal) == (text, state.baseline)
    assert "do not work on these inputs" in state.change.notice
    assert "pinned option is no longer whole" in state.change.notice


@pytest.mark.parametrize("part", ["study", "site"])
def test_a_study_opens_from_either_box_and_its_seeds_stay_with_it(changed, part):
    state = changed.with_file(part, File.at("study"))
    assert (state.proposal, state.study.seed, state.study.seeds) == (policy(MEMORY=20000), 7, 3)
    sample = state.with_start("gpu", {})
    assert (sample.study.seeds, sample.with_start(LOADED, {}).study.seeds) == (10, 3)


def test_a_damaged_study_is_refused_and_the_change_stays(changed):
    state = changed.with_file("study", File.at("jobs.csv"))
    assert state.change == changed.change
    assert "Study not loaded" in state.inputs.complaints[0]


def test_a_site_that_states_no_release_waits_for_one(fresh, tmp_path):
    (tmp_path / "pool").mkdir()
    for name in ("small.csv", "jobs.csv"):
        shutil.copy(name, "pool")
    state = fresh.with_file("site", File.at("pool")).with_release("24.0")
    assert (state.inputs.title, state.inputs.complaints) == ("pool; HTCondor 24.0", [])
    assert reloaded(state, fresh).inputs.title == state.inputs.title


def test_an_upload_is_named_after_each_reload_and_the_change_is_whole_once_it_is_back(changed, fresh):
    upload = File("small.csv", "small.csv")
    state = changed.with_file("machines", upload)
    after = reloaded(reloaded(state, fresh), fresh)
    assert (has_uploads(changed), has_uploads(state), after.change.text) == (False, True, state.change.text)
    assert "small.csv was uploaded" in after.inputs.complaints[0]
    assert after.with_file("machines", upload).change == state.change


def test_the_change_of_a_site_that_has_gone_lands_on_no_other(fresh, tmp_path):
    shutil.copytree(SITE, "pool")
    state = fresh.with_file("site", File.at("pool")).with_text("MEMORY = 20000")
    (tmp_path / "pool").rename("moved")
    after = reloaded(state, fresh)
    assert (after.is_today, "MEMORY = 20000" in after.change.notice) == (True, True)
    assert after.with_file("site", File.at("moved")).is_today


def test_a_draft_is_only_for_an_explorer_that_was_opened_in_the_same_way(fresh, monkeypatch):
    def key(**given):
        return BrowserTab(replace(fresh, inputs=Inputs.of(GIVEN, given)), given, print).key

    keys = [key(policy=policy()), key(policy=policy(MEMORY=1)), key(policy=policy(), jobs=JOBS.head(3))]
    keys += [BrowserTab(each, {}, print).key for each in (fresh, fresh.with_file("study", File.at("study")))]
    assert keys[0] == key(policy=policy())
    monkeypatch.setenv("JPY_SESSION_NAME", "another.ipynb")
    assert len({*keys, key(policy=policy())}) == 6


def test_undo_goes_on_through_a_load_that_kept_the_change(fresh):
    explorer = sw.explore(policy(), machine(8, 16000), JOBS)
    for memory_mib in (20000, 24000):
        explorer.propose(policy(MEMORY=memory_mib))
    explorer.loader.paths["jobs"].value = "jobs.csv"
    assert (explorer.proposal, len(explorer.loaded.jobs)) == (policy(MEMORY=24000), 1)
    explorer.undo()
    assert (explorer.proposal, explorer.notice.value) == (policy(MEMORY=20000), "")
    explorer.wait()


@pytest.mark.parametrize("seed", range(int(os.environ.get("SLOTWISE_MOVE_SEEDS", "4"))))
def test_a_reload_gives_the_same_study_after_any_moves(fresh, seed):
    moves = [
        lambda state: state.with_start("gpu", {}),
        lambda state: state.with_start("overcommit-restart", {}),
        lambda state: state.with_release("24.0"),
        lambda state: state.with_release("nonsense"),
        lambda state: state.with_file("site", File.at(str(SITE))),
        lambda state: state.with_file("study", File.at("study")),
        lambda state: state.with_file("policy", File.at("site.conf")),
        lambda state: state.with_file("policy", File.pasted_as("if true\n")),
        lambda state: state.with_file("machines", File.pasted_as(FILES["large.csv"])),
        lambda state: state.with_file("jobs", File.at("jobs.csv")),
        lambda state: state.with_file("jobs", File.at("absent.csv")),
        lambda state: state.with_text("MEMORY = 30000").with_pin(),
        lambda state: state.with_text("MEMORY = ("),
    ]
    state = fresh
    for move in random.Random(seed).sample(moves, 6):
        state = move(state)
    after = reloaded(state, fresh)
    assert are_same(after.study.baseline, state.study.baseline)
    assert are_same(after.study.proposal, state.study.proposal)
    assert (after.change.text, after.change.options) == (state.change.text, state.change.options)
    assert (after.inputs.title, after.study.seed) == (state.inputs.title, state.study.seed)
