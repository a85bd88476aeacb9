import json
import zipfile

import pandas as pd
import pytest

import slotwise as sw
from recorded import SAMPLES
from tables import policy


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
