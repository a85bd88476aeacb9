import json
import re
import subprocess
import sys

import pypdf
import pytest
from typer.testing import CliRunner

from recorded import SAMPLES
from slotwise.cli import app

POOL = ["--machines", SAMPLES / "condor_status_long.txt", "--release", "25.7"]
HISTORY = ["--jobs", SAMPLES / "condor_history_long.txt"]


def slotwise(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.mark.parametrize(("command", "heading"), [("replay", "GiB-hours"), ("slots", "partitionable")])
def test_with_no_inputs_it_uses_the_samples_and_says_so(command, heading):
    result = slotwise(command)
    assert heading in result.stdout
    assert "synthetic" in result.stderr
    assert json.loads(slotwise(command, "--json").stdout)["sample"] == "campus"


def test_replay_on_a_real_pool():
    result = json.loads(slotwise("replay", *POOL, *HISTORY, "--json").stdout)
    assert result["summary"]["jobs_finished"] == 20
    assert sum(row["share"] for row in result["ledger"]) == pytest.approx(2)
    assert "never ran (7.0)" in slotwise("replay", *POOL, *HISTORY).stdout


def test_the_baseline_tells_who_used_the_default(tmp_path):
    (tmp_path / "today.conf").write_text("# The defaults")
    (tmp_path / "new.conf").write_text("JOB_DEFAULT_REQUESTMEMORY = 100GB")
    configs = ["--config", tmp_path / "new.conf", "--baseline", tmp_path / "today.conf"]
    result = json.loads(slotwise("replay", *POOL, *HISTORY, *configs, "--json").stdout)
    assert sorted(row["job"] for row in result["unfinished"]) == ["5.0", "5.1", "7.0"]


def test_slots_on_a_real_pool(tmp_path):
    (tmp_path / "site.conf").write_text("RESERVED_MEMORY = 1024\nuse FEATURE : StaticSlots")
    result = json.loads(slotwise("slots", *POOL, "--config", tmp_path / "site.conf", "--json").stdout)
    assert result["slots"][-1] == {
        "machine": "node03.example.org",
        "slot": 4,
        "kind": "static",
        "cpus": 1,
        "memory_mib": 1792,
        "disk_kib": 250_000_000,
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(POOL, "--jobs"), ([*POOL[:2], *HISTORY], "--release"), ([*POOL, "--jobs", "nowhere"], "nowhere: cannot be read")],
)
def test_a_mistake_gets_one_line_and_status_2(arguments, message):
    result = slotwise("replay", *arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def test_importing_loads_no_heavy_library():
    code = "import sys, slotwise.cli; print(*{'numba', 'pandas', 'sympy', 'altair'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


CHANGE = ["--set", "JOB_DEFAULT_REQUESTMEMORY=2048"]
STUDIES = {
    "replay": HISTORY,
    "slots": [],
    "vms": ["--set", "VM_MEMORY=4096"],
    "explain": [],
    "formula": [],
    "check": [*HISTORY, "--set", "MEMORY=2 * $(DETECTED_MEMORY)"],
    "profile": HISTORY,
    "backtest": HISTORY,
    "risk": [*HISTORY, "--set", "MEMORY=2 * $(DETECTED_MEMORY)"],
    "compare": [*HISTORY, *CHANGE, "--seeds", 3],
    "sweep": [*HISTORY, "--vary", "JOB_DEFAULT_REQUESTMEMORY=512;2048"],
    "recommend": HISTORY,
    "advise": HISTORY,
    "diagnose": HISTORY,
    "rollout": [*HISTORY, "--set", "RESERVED_MEMORY=512"],
}


@pytest.mark.parametrize("command", STUDIES)
def test_each_study_prints_text_and_json_and_is_reported_without_names(command, tmp_path):
    arguments = [command, *([] if command == "profile" else POOL), *STUDIES[command], "--report"]
    as_text, as_json = slotwise(*arguments, tmp_path / "a.html"), slotwise(*arguments, tmp_path / "a.pdf", "--json")
    assert (as_text.exception, as_json.exception) == (None, None)
    assert as_text.stdout.count("\n") > 2
    assert len(json.loads(as_json.stdout)) > 1
    printed = " ".join(page.extract_text() for page in pypdf.PdfReader(tmp_path / "a.pdf").pages)
    assert "Slotwise" in printed
    assert not re.search(r"\b(alice|bob|node0\d)\b", printed + (tmp_path / "a.html").read_text(encoding="utf-8"))


def test_check_fails_on_an_error_and_with_strict_on_a_warning():
    overcommit = ["check", *POOL, "--set", "MEMORY=2 * $(DETECTED_MEMORY)"]
    commands = [overcommit, [*overcommit, "--strict"], ["check", *POOL, "--set", "JOB_DEFAULT_REQUESTMEMORY=2000GB"]]
    assert [slotwise(*command).exit_code for command in commands] == [0, 1, 1]


def test_a_saved_study_gives_the_same_report(tmp_path):
    first = slotwise("report", tmp_path / "a.csv", *POOL, *HISTORY, *CHANGE, "--seeds", 3, "--save", tmp_path / "study")
    second = slotwise("report", tmp_path / "b.csv", "--study", tmp_path / "study")
    assert (first.exception, second.exception) == (None, None)
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()
