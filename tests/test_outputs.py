"""An output is never an input, and a failure is one line."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import slotwise as sw
import small_site
from small_site import contents, refusal, slotwise

POOL = "--machines machines.csv --release 25.7"


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    small_site.write_to(tmp_path)
    for folder in ("logs", "config.d", "elsewhere"):
        Path(folder).mkdir()
    small_site.jobs().to_csv("logs/may.csv", index=False)
    Path("link.csv").symlink_to("jobs.csv")
    Path("hard.csv").hardlink_to("jobs.csv")
    Path("hard-may.csv").hardlink_to("logs/may.csv")
    Path("to-logs").symlink_to("logs")
    Path("dangling.csv").symlink_to("logs/june.csv")
    Path("root.conf").write_text("include : empty.csv\n")
    Path("local.conf").write_text("LOCAL_CONFIG_DIR = $(CONFIG_ROOT)/config.d\n")
    Path("empty.csv").touch()
    Path("job.csv").write_text("queue\n")
    Path("config.d/10-memory").write_text("MEMORY = 4096\n")


@pytest.fixture
def no_work(monkeypatch):
    """A refusal comes before the study."""
    for name in ("profile", "slots", "explain", "sweep", "rollout"):
        monkeypatch.setattr(sw, name, None, raising=False)
    monkeypatch.setattr(sw.Study, "compare", None)


SPELLINGS = ["jobs.csv", "./elsewhere/../jobs.csv", "~/jobs.csv", "link.csv", "hard.csv"]
COMPARE = f"{POOL} --jobs jobs.csv --set MEMORY=9000"


@pytest.mark.parametrize(
    "line",
    [
        *(f"profile --jobs jobs.csv --report {path}" for path in SPELLINGS),
        *(f"profile --jobs {path} --report jobs.csv" for path in SPELLINGS),
        *(f"profile --jobs {jobs} --report logs/may.csv" for jobs in ("logs", "to-logs", "'logs/*.csv'", "'l*/m*'")),
        "profile --jobs logs --report hard-may.csv",
        f"slots {POOL} --config root.conf --report empty.csv",
        f"slots {POOL} --baseline execute:big=root.conf --config today.conf --report empty.csv",
        f"explain job.csv {POOL} --report job.csv",
        f"report jobs.csv {COMPARE}",
        f"report r.csv {COMPARE} --save machines.csv",
        f"report link.csv {POOL} --jobs jobs2.csv --new-jobs jobs.csv",
        "report r.csv --study today.conf --save ~/today.conf",
        f"sweep {COMPARE} --config root.conf --vary CLAIM_WORKLIFE=0 --checkpoint empty.csv",
    ],
)
def test_an_input_is_refused_as_an_output(line, no_work):
    assert "is an input" in refusal(line)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("profile --jobs logs --report to-logs/june.csv", "would become a part"),
        ("profile --jobs logs --report dangling.csv", "would become a part"),
        ("profile --jobs 'logs/*.csv' --report logs/june.csv", "would become a part"),
        (f"slots {POOL} --config config.d --report config.d/slots.csv", "would become a part"),
        (f"slots {POOL} --config local.conf --report config.d/slots.csv", "would become a part"),
        (f"report r.csv {COMPARE} --save elsewhere/../r.csv", "two outputs"),
        ("sweep --checkpoint r.csv --report ~/r.csv", "two outputs"),
        (f"report r.csv {COMPARE} --save nowhere/study", "no such folder"),
        (f"report r.doc {COMPARE} --save study", "names no format"),
        ("rollout --files logs", "is not empty"),
        (f"rollout {COMPARE} --config config.d --files config.d/plan", "would become a part"),
        ("slots --report elsewhere", "not a plain file"),
        ("import --out jobs.csv/tables", "no such folder"),
    ],
)
def test_an_output_that_will_not_do_is_refused_first(line, message, no_work, monkeypatch):
    monkeypatch.setattr("slotwise.inputs.live.read_pool", None)
    assert message in refusal(line)


def test_an_output_beside_the_inputs_is_written_again_and_again():
    for _ in range(2):
        assert slotwise("profile --jobs 'logs/*.csv' --report logs/profile.xlsx").exit_code == 0
        assert slotwise("profile --jobs jobs.csv --report '~/profile.csv'").exit_code == 0
    assert {"logs/profile.xlsx", "profile.csv"} <= set(contents())


def test_a_plans_files_give_the_proposal_once_they_are_in_place():
    changes = "--set execute:big:RESERVED_MEMORY=512 --set JOB_DEFAULT_REQUESTMEMORY=700"
    assert slotwise(f"rollout {POOL} --config config.d {changes} --files new/plan").exit_code == 0
    assert sorted(folder.name for folder in Path("new/plan").iterdir()) == ["execute-big", "submit"]
    laid = sw.Policy.read("config.d", "25.7", submit="new/plan/submit", execute={"big": "new/plan/execute-big"})
    assert sw.slots(laid, small_site.machines())["memory_mib"].tolist() == [4096 - 512, 4096]
    assert laid.expand("JOB_DEFAULT_REQUESTMEMORY") == "700"


def test_python_refuses_too_after_a_table_forgot_its_files_or_the_folder_changed(monkeypatch):
    today, machines = sw.Policy.read("root.conf", "25.7"), sw.read_machines("machines.csv")
    jobs = pd.concat([sw.read_jobs("jobs.csv"), sw.read_jobs("jobs2.csv")]).drop(columns="job")
    assert not jobs.attrs
    study = sw.Study(*[sw.Scenario(today, machines, jobs)] * 2)
    study.save("study.csv")
    results = sw.profile(jobs), sw.profile(sw.read_jobs("logs")), sw.Study.open("study.csv")
    monkeypatch.chdir("elsewhere")
    os.utime("../machines.csv", (0, 0))
    before = contents()
    attempts = [
        lambda: sw.report(results[0], "../hard.csv"),
        lambda: sw.report(results[1], "../logs/june.csv"),
        lambda: sw.report(sw.slots(today, machines), "../machines.csv"),
        lambda: study.save("../empty.csv"),
        lambda: results[2].save("../study.csv"),
        lambda: sw.sweep(today, machines, jobs, MEMORY=[1], checkpoint="../empty.csv"),
    ]
    for attempt in attempts:
        with pytest.raises(sw.InputError, match="inputs are never changed"):
            attempt()
    assert contents() == before


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (MemoryError(), "not enough memory"),
        (OSError(28, "No space left on device"), "No space left"),
        (KeyError("two\nlines"), "Please report it"),
        (sw.InputError("it is\nodd", "Try\x1b this"), "it is; odd. Try? this."),
    ],
)
def test_any_failure_is_one_line_and_status_2(error, message, monkeypatch):
    def fail(table):
        raise error

    monkeypatch.setattr(sw, "profile", fail, raising=False)
    result = slotwise("profile")
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def under_a_limit(mib, line, first=""):
    program = (
        "import os, resource, slotwise\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        f"resource.setrlimit(resource.RLIMIT_AS, ({mib} << 20, {mib} << 20))\n"
        f"{first}\nfrom slotwise.cli import app\napp()"
    )
    return subprocess.run([sys.executable, "-c", program, *line.split()], capture_output=True, text=True)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
@pytest.mark.parametrize(
    ("mib", "first"),
    [
        (100, ""),
        (400, ""),
        (16384, "slotwise.replay = lambda *_, **__: (os.write(2, b'noise\\nbad_alloc'), os.abort())"),
    ],
)
def test_too_little_address_space_is_one_line_even_if_a_library_aborts(mib, first):
    result = under_a_limit(mib, "replay --report r.html", first)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert f"ulimit -v {mib * 1024}" in result.stderr
    assert not Path("r.html").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_under_a_limit_that_suffices_the_answer_and_the_status_are_the_same():
    line = f"check {POOL} --config today.conf --strict --json"
    result = under_a_limit(16384, line)
    assert (result.returncode, result.stdout, result.stderr) == (1, slotwise(line).stdout, "")
