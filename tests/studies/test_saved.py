import io
import json
import random
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import slotwise as sw
from config_trees import Site
from recorded import SAMPLES
from tables import jobs, machine, policy


@pytest.fixture(scope="module")
def study():
    today = policy("if version >= 23.0\nRESERVED_MEMORY = 512\nendif\nuse POLICY : Hold_If_Memory_Exceeded")
    machines = sw.read_machines(SAMPLES / "condor_status_long.txt")
    history = sw.read_jobs(SAMPLES / "condor_history_long.txt")
    proposal = today.updated(JOB_DEFAULT_REQUESTMEMORY=4096).updated(where=machines["name"][0], MEMORY=40_000)
    return sw.Study(sw.Scenario(today, machines, history), sw.Scenario(proposal, machines[:2], history), 7, 3)


def test_it_reopens_to_the_same_figures(study, tmp_path):
    study.save(tmp_path / "a.slotwise")
    before, after = study.compare(), sw.Study.open(tmp_path / "a.slotwise").compare()
    assert (after.verdict, after.notes) == (before.verdict, before.notes)
    for name, table in before.tables().items():
        pd.testing.assert_frame_equal(after.tables()[name], table)


def test_it_holds_only_json_and_parquet(study, tmp_path):
    study.save(tmp_path / "a.slotwise")
    assert sorted(zipfile.ZipFile(tmp_path / "a.slotwise").namelist()) == [
        "baseline-jobs.parquet",
        "baseline-machines.parquet",
        "proposal-machines.parquet",
        "study.json",
    ]


def test_a_later_version_and_a_cut_file_are_refused(study, tmp_path):
    with zipfile.ZipFile(tmp_path / "later", "w") as archive:
        archive.writestr("study.json", json.dumps({"format": "slotwise-study", "version": 2}))
    (tmp_path / "cut").write_bytes(study.as_bytes()[:2000])
    for name, cause in (("later", "later Slotwise"), ("cut", "damaged")):
        with pytest.raises(sw.InputError, match=cause):
            sw.Study.open(tmp_path / name)


@pytest.mark.parametrize("name", ["without_sources", "with_sources"])
def test_a_file_of_each_release_opens_whole(name):
    """Both hold the same synthetic study. The first release wrote no sources."""
    opened = sw.Study.open(Path(__file__).parents[1] / "saved_studies" / f"{name}.slotwise")
    today, proposal = opened.baseline.policy, opened.proposal.policy
    assert (opened.seed, opened.seeds, opened.baseline.jobs["peak_memory_mib"].tolist()) == (7, 3, [900, 500, 2000])
    assert sw.slots(today, opened.baseline.machines)["memory_mib"].tolist() == [7680, 7680, 59_488]
    assert "MemoryUsage > Memory" in today.expand("WANT_HOLD")
    assert sw.rollout(today, proposal, opened.baseline.machines).fragments == {
        "execute machines of class big": "MEMORY = 70000\n",
        "submit machines": "JOB_DEFAULT_REQUESTMEMORY = 2048\n",
    }


@pytest.mark.parametrize("seed", range(8))
def test_a_reopened_study_gives_the_same_plan_without_the_files(seed, tmp_path):
    dice = random.Random(seed)
    (tmp_path / "site").mkdir()
    site, machines = Site(dice, tmp_path / "site"), machine(4, 16_000).assign(name="big")
    proposal = site.proposal(dice, today := site.read())
    before = sw.rollout(today, proposal, machines)
    sw.Study(*(sw.Scenario(each, machines, jobs([100])) for each in (today, proposal))).save(tmp_path / "a.slotwise")
    shutil.rmtree(tmp_path / "site")
    opened = sw.Study.open(tmp_path / "a.slotwise")
    assert opened.baseline.policy.sources == today.sources
    assert sw.rollout(opened.baseline.policy, opened.proposal.policy, machines).to_dict() == before.to_dict()


def test_it_is_never_saved_over_an_input(tmp_path):
    (tmp_path / "empty.conf").write_text("# Nothing yet\n")
    scenario = sw.Scenario(sw.Policy.read(tmp_path / "empty.conf", "25.7"), machine(1, 1000), jobs([100]))
    sw.Study(scenario, scenario).save(tmp_path / "a.slotwise")
    changed = replace(sw.Study.open(tmp_path / "a.slotwise"), seed=1)
    for name in ("empty.conf", "a.slotwise"):
        with pytest.raises(sw.InputError, match="is an input"):
            changed.save(tmp_path / "." / name)


def test_a_statement_of_the_wrong_type_counts_as_damage(study, tmp_path):
    with zipfile.ZipFile(io.BytesIO(study.as_bytes())) as whole, zipfile.ZipFile(tmp_path / "a", "w") as damaged:
        for name in whole.namelist():
            damaged.writestr(name, whole.read(name).replace(b'"value": "4096"', b'"value": 4096'))
    with pytest.raises(sw.InputError, match="damaged"):
        sw.Study.open(tmp_path / "a")
