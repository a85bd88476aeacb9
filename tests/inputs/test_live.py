"""`slotwise import` against a stand-in for the bindings, which serves the recorded ads. Nothing opens a connection."""

import sys
from types import SimpleNamespace

import pandas as pd
import pytest
from typer.testing import CliRunner

import slotwise as sw
from recorded import SAMPLES
from slotwise.cli import app
from slotwise.inputs import live

htcondor2 = pytest.importorskip("htcondor2")
classad2 = pytest.importorskip("classad2")

STATUS, HISTORY = SAMPLES / "condor_status_long.txt", SAMPLES / "condor_history_long.txt"
RECORDED_AT_S = 1798703085


class Pool:
    """Stands in for the module, its Collector and its Schedd, with the bindings' own parameter names."""

    def __init__(self):
        self.slots, self.jobs = (list(classad2.parseAds(path.read_text())) for path in (STATUS, HISTORY))
        self.projections, self.is_down = [], False
        kept = {name: getattr(htcondor2, name) for name in ("AdType", "DaemonType", "HTCondorException")}
        self.module = SimpleNamespace(Collector=lambda pool: self, Schedd=lambda location: self, **kept)

    def locateAll(self, daemon_type):
        return [classad2.ClassAd({"Name": "submit.example.org"})]

    def query(self, ad_type, constraint=None, projection=None):
        return self._projected(self.slots, projection)

    def history(self, constraint=None, projection=(), match=-1, since=None):
        if self.is_down:
            raise htcondor2.HTCondorException("Failed to connect")
        return self._projected([ad for ad in self.jobs if not classad2.ExprTree(since).eval(ad)][:match], projection)

    def _projected(self, ads, projection):
        self.projections.append(projection)
        return [classad2.ClassAd({name: ad.lookup(name) for name in projection if name in ad}) for ad in ads]


@pytest.fixture(autouse=True)
def pool(monkeypatch):
    pool = Pool()
    monkeypatch.setitem(sys.modules, "htcondor2", pool.module)
    monkeypatch.setattr(live, "time", SimpleNamespace(time=lambda: RECORDED_AT_S))
    return pool


def imported(folder, *options):
    return CliRunner().invoke(app, ["import", "--out", str(folder), *options])


def test_the_tables_are_those_that_the_files_give(pool, tmp_path):
    assert "Wrote 20 jobs" in imported(tmp_path).output
    for reader, name, recorded in [(sw.read_machines, "machines", STATUS), (sw.read_jobs, "jobs", HISTORY)]:
        expected = reader(recorded)
        ours = [column for column in expected if column.islower() and not column.startswith("has_")]
        pd.testing.assert_frame_equal(reader(tmp_path / f"{name}.csv")[ours], expected[ours], check_dtype=False)
    assert len(pool.projections) == 2
    assert all(0 < len(names) < 70 and "Environment" not in names for names in pool.projections)


def test_attributes_that_expressions_read_are_fetched_too(pool, tmp_path):
    pool.jobs[0].update({"RequestMemory": classad2.ExprTree("2 * Base"), "Base": 300, "Project": "=1+1"})
    pool.jobs[0]["Requirements"] = classad2.ExprTree("TARGET.has_avx")
    pool.slots[0]["Start"] = classad2.ExprTree('TARGET.Project == "x"')
    imported(tmp_path)
    assert sw.read_jobs(tmp_path / "jobs.csv").set_index("job").loc["3.10", ["Base", "Project"]].tolist() == [
        300,
        "=1+1",
    ]
    assert ",=1+1" not in (tmp_path / "jobs.csv").read_text()
    assert sw.read_machines(tmp_path / "machines.csv")["has_avx"].all()


def test_replaced_names_are_gone_and_still_match(tmp_path):
    imported(tmp_path, "--anonymize")
    text = (tmp_path / "machines.csv").read_text() + (tmp_path / "jobs.csv").read_text()
    assert not [name for name in ("alice", "bob", "example", "node0") if name in text]
    job = sw.read_jobs(tmp_path / "jobs.csv").set_index("job").loc["2.0"]
    assert 'Machine == "node1"' in job["requirements_expr"] and 'Arch == "X86_64"' in job["requirements_expr"]
    assert job["recorded_machine"] == sw.read_machines(tmp_path / "machines.csv")["name"][0] == "node1"


def test_a_history_that_was_cut_short_is_called_so(tmp_path):
    assert "reached --max-jobs" in imported(tmp_path / "a", "--max-jobs", "5").output
    assert "HISTORY_HELPER_MAX_HISTORY" in imported(tmp_path / "b").output
    assert "Wrote 2 jobs" in imported(tmp_path / "c", "--days", str(42.5 / 86400)).output


def test_nothing_is_written_after_a_fault_or_over_a_file(pool, tmp_path):
    assert "It lists submit.example.org" in imported(tmp_path, "--schedd", "other").output
    pool.is_down = True
    result = imported(tmp_path)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert "submit.example.org: gave no answer" in result.output
    (tmp_path / "jobs.csv").write_text("mine")
    assert "--overwrite" in imported(tmp_path).output


def test_without_the_bindings_it_prints_the_three_commands(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "htcondor2", None)
    output = imported(tmp_path).output
    assert all(command in output for command in ("condor_status -long", "condor_history -long", "condor_config_val"))
