"""`slotwise import`, against stand-ins for the tools and the bindings."""

import json
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import slotwise as sw
from fake_pool import RECORDED_AT_S, SCHEDD, Bindings, with_tools
from recorded import SITE
from slotwise.inputs.live import Query, script_for
from slotwise.inputs.tables import JOB_COLUMNS
from small_site import slotwise


@pytest.fixture(autouse=True)
def calls(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return with_tools(tmp_path / "bin", monkeypatch)


@pytest.fixture
def pool(monkeypatch):
    return Bindings(monkeypatch)


def imported(options=""):
    result = slotwise(f"import --out pool {options}")
    assert result.exit_code == 0, result.output
    return result.stdout


def assert_is_the_recorded_site(folder):
    (policy, machines, jobs), recorded = sw.read_site(folder), sw.read_site(SITE)
    assert policy.release == "25.7.2"
    assert sw.slots(policy, machines).equals(sw.slots(recorded.policy, recorded.machines))
    ours = [name for name in recorded.jobs if name in JOB_COLUMNS]
    pd.testing.assert_frame_equal(jobs[ours], recorded.jobs[ours])
    assert sw.replay(policy, machines, jobs).to_dict()["summary"] == sw.replay(*recorded).to_dict()["summary"]
    return policy


def test_the_tools_give_the_site(calls):
    output = imported("--pool cm.example.org")
    assert f"{SCHEDD} gave 22 jobs, from the last 0.0 days" in output
    assert "Missing" not in output and "--site pool" in output
    assert assert_is_the_recorded_site("pool") == sw.read_site(SITE).policy
    assert all("-pool cm.example.org" in call for call in calls.read_text().splitlines() if call != "condor_version ")
    assert len(sw.read_jobs("pool/jobs.csv")) == len(sw.read_site(SITE).jobs)


def test_the_bindings_give_the_site(pool):
    assert "macros expanded" in imported()
    policy = assert_is_the_recorded_site("pool")
    assert (policy.expand("JOB_DEFAULT_REQUESTMEMORY"), policy.expand("PRIORITY_HALFLIFE")) == ("1024", "43200")
    assert all({"Environment", "Args", "Iwd"}.isdisjoint(names) for names in pool.projections)


@pytest.mark.parametrize("options", [[], ["--pool", "cm.example.org"]])
def test_with_neither_it_prints_a_script_that_gives_the_site(monkeypatch, tmp_path, options):
    with monkeypatch.context() as bare:
        bare.setenv("PATH", "")
        result = slotwise(["import", "--out", "the pool; $(x)", *options])
    assert (result.exit_code, list(tmp_path.glob("work/*"))) == (2, [])
    subprocess.run(["sh"], input=result.stdout, text=True, check=True)
    assert assert_is_the_recorded_site("the pool; $(x)") == sw.read_site(SITE).policy


def test_the_script_tells_an_empty_queue_from_a_missing_one(monkeypatch, capsys):
    (shutil.copytree(SITE, Path("idle").absolute()) / "q_global_long.txt").write_text("")
    monkeypatch.setenv("SITE", str(Path("idle").absolute()))
    subprocess.run(["sh"], input=script_for(Query(None, (), 30, 100, ()), Path("pool")), text=True, check=True)
    assert len(sw.read_site("pool").jobs) == 22
    assert "Missing" not in capsys.readouterr().out


def test_a_daemon_that_gives_no_summary_is_asked_for_a_dump(monkeypatch):
    monkeypatch.setenv("SILENT", "-summary")
    imported()
    assert all(source.is_dump for source in assert_is_the_recorded_site("pool").sources[1:])


def test_a_silent_daemon_is_named_with_its_command(monkeypatch):
    monkeypatch.setenv("SILENT", "node02|userprio")
    output = imported()
    assert "1 daemon (node02.example.org) gave no config: `Failed to connect`" in output
    assert "condor_config_val -name node02.example.org -startd -summary" in output
    assert "condor_userprio -allusers -long" in output


def test_this_machines_history_is_read_from_its_files(calls, monkeypatch):
    monkeypatch.setenv("OWN_HOST", "submit.example.org")
    imported()
    asked = [call for call in calls.read_text().splitlines() if call.startswith("condor_history")]
    assert asked and not any(" -name " in call for call in asked)


def test_what_only_the_config_reads_is_fetched(tmp_path, monkeypatch):
    shutil.copytree(SITE, site := tmp_path / "site")
    with (site / "config_submit_summary.txt").open("a") as config:
        config.write('SYSTEM_PERIODIC_HOLD = $(TOO_BIG)\nTOO_BIG = MY.Budget < 3 && Tier == "low"\n')
    history = site / "history_long.txt"
    history.write_text(history.read_text().replace("\nProcId", '\nBudget = 7\nTier = "top"\nSecret = 1\nProcId'))
    monkeypatch.setenv("SITE", str(site))
    imported()
    jobs = sw.read_site("pool").jobs.set_index("job")
    assert jobs.loc["1.0", ["Budget", "Tier", "SiteName", "AcctGroup"]].tolist() == [
        7,
        "top",
        "example",
        "group_physics",
    ]
    assert "Secret" not in jobs


def test_attributes_that_expressions_read_are_fetched_too(pool, tmp_path):
    job, expression = pool.jobs[0], pool.classad2.ExprTree
    job.update({"RequestMemory": expression("2*Base"), "Base": expression("Step"), "Step": 300, "Project": "=1+1"})
    pool.slots[0]["Start"] = expression('TARGET.Project == "x"')
    imported()
    for jobs in (sw.read_site("pool").jobs, sw.read_jobs("pool/jobs.csv")):
        row = jobs.set_index("job").loc[f"{job['ClusterId']}.{job['ProcId']}"]
        assert row[["Step", "Project"]].tolist() == [300, "=1+1"]
    assert ",=1+1" not in (tmp_path / "work/pool/jobs.csv").read_text()


def test_what_a_replay_or_advice_reads_of_a_job_is_fetched(pool):
    own = {"AllowedJobDuration": 7, "AllowedExecuteDuration": 5, "JobMaxVacateTime": 3, "JobBatchName": "fit"}
    pool.jobs[0].update(own)
    imported()
    assert sw.read_site("pool").jobs[list(own)].dropna().to_dict("records") == [own]


def test_an_anonymous_import_keeps_the_users_factors(pool):
    for account in pool.accounts:
        account["PriorityFactor"] = 77.0
    imported("--anonymize")
    assert set(sw.read_jobs("pool/jobs.csv")["priority_factor"]) == {77}


def test_one_old_record_does_not_end_the_history(pool):
    pool.jobs[1]["EnteredCurrentStatus"] = RECORDED_AT_S - 10 * 86400
    pool.jobs[5]["EnteredCurrentStatus"] = RECORDED_AT_S - int(6.9 * 86400)
    assert f"{SCHEDD} gave 21 jobs, from the last 6.9 days.\n" in imported("--days 7")


def test_a_history_that_was_cut_short_is_called_so(pool):
    assert "gave 5 jobs, from the last 0.0 days. It reached --max-jobs" in imported("--max-jobs 5")
    assert "HISTORY_HELPER_MAX_HISTORY" in imported("--overwrite")


def test_a_silent_schedd_among_others_stays_known(pool):
    pool.schedds.append({"Name": "second.example.org"})
    pool.silent.add("second.example.org")
    assert any("second.example.org: gave no answer" in note for note in json.loads(imported("--json"))["notes"])
    assert "no jobs from 1 schedd" in " ".join(sw.read_site("pool").jobs.attrs["notes"])


def test_replaced_names_are_gone_and_still_match(tmp_path):
    imported("--anonymize")
    files = sorted((tmp_path / "work/pool").iterdir())
    assert [file.name for file in files] == ["jobs.csv", "machines.csv"]
    text = "".join(file.read_text() for file in files)
    assert not [name for name in ("alice", "bob", "example", "node0", "physics") if name in text]
    assert set(sw.read_jobs(files[0])["recorded_machine"].dropna()) == set(sw.read_machines(files[1])["name"])


def test_nothing_is_written_after_a_fault_or_over_a_file(pool, tmp_path):
    assert f"It lists {SCHEDD}" in slotwise("import --schedd other").output
    pool.silent.add(SCHEDD)
    result = slotwise("import --out pool")
    assert (result.exit_code, list((tmp_path / "work").iterdir())) == (2, [])
    assert f"{SCHEDD}: gave no answer" in result.output
    (tmp_path / "work/history.txt").write_text("mine")
    assert "--overwrite" in slotwise("import").output
