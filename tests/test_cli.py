import json
import subprocess
import sys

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
    (tmp_path / "today.conf").write_text("")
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
