"""Releases after 25.7, and what `check` says of an upgrade."""

import json
import os
import re
import subprocess
import sys

import pytest

import slotwise as sw
from recorded import SAMPLES
from slotwise.policy.knobs import KNOBS
from tables import jobs, machine, policy

NODE = machine(8, 16384)
DUMP = """# Configuration from machine: node
CGROUP_MEMORY_LIMIT_POLICY = none
CLAIM_WORKLIFE = 600
JOB_DEFAULT_REQUESTMEMORY = ifthenelse(MemoryUsage =!= UNDEFINED,MemoryUsage,(ImageSize+1023)/1024)
"""
APPENDED = """START +&&= RequestCpus <= 4
A +,= 1
A +,= 2
B = 1
B +*= $(A)
B +||= 3
C =
C += x
C += $(C)
PREEMPT = a
STARTD.PREEMPT += b
"""


def changed(text, old, new, severity=("error", "warning")):
    return {(each.code, each.knob) for each in sw.check(policy(text, old), NODE, upgrade_to=new).of(*severity)}


def test_appending_and_defaults_are_those_of_the_bindings(tmp_path):
    pytest.importorskip("htcondor2")
    names = [
        "START",
        "A",
        "B",
        "C",
        "STARTD.PREEMPT",
        *(name for name in KNOBS if name.startswith(("MODIFY", "JOB_D"))),
    ]
    (config := tmp_path / "condor_config").write_text(APPENDED)
    program = f"import htcondor2 as h, json; print(json.dumps([h.version(), *map(h.param.get, {names})]))"
    environment = os.environ | {"CONDOR_CONFIG": str(config)}
    printed = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, check=True).stdout
    version, *theirs = json.loads(printed)
    ours = map(policy(APPENDED, version.split()[1]).expand, names)
    assert [str(each).split() for each in ours] == [str(each).split() for each in theirs]


def test_appending_replaced_before_25_11():
    appended = policy("START = a\nSTART +&&= b", "25.14")
    assert (appended.expand("START"), appended.under("25.10").expand("START")) == ("a && b", "b")
    assert appended.to_config(since=policy("START = a", "25.14")) == "START +&&= b\n"
    assert [each.code for each in sw.check(policy("START +&&= true", "25.10"), NODE)] == ["not-in-release"]


def test_a_transform_as_a_classad_ends_with_25_8():
    text = "JOB_TRANSFORM_NAMES = A\nJOB_TRANSFORM_A = [ set_RequestMemory = max({2048, 1}); ]"
    asked = [
        sw.explain(policy(text, each), NODE, "request_memory = 1000").request_memory_mib for each in ("25.7", "25.8")
    ]
    assert asked == [2048, 1000]
    assert ("not-in-release", "JOB_TRANSFORM_A") in changed(text, "25.7", "25.8")


@pytest.mark.parametrize(
    ("line", "release", "starts"),
    [
        ("SLOT_REQUIREMENTS_CLAUSES = Small, Unset", "25.14", [1, 0]),
        ("SLOT_REQUIREMENTS_CLAUSES = Small", "25.8", [1, 1]),
        ("PSLOT_REQUIREMENTS_CLAUSES = Small", "25.10", [1, 0]),
        ("DSLOT_REQUIREMENTS_CLAUSES = Small", "25.10", [1, 0]),
        ("Whole = Memory > 10000\nPSLOT_REQUIREMENTS_CLAUSES = Whole", "25.10", [1, 1]),
        ("use FEATURE : StaticSlots\nDSLOT_REQUIREMENTS_CLAUSES = Small", "25.10", [1, 1]),
        ("STARTD_HEALTH_EXPRS = Cpus > 0, TotalMemory < 1000", "25.10", [0, 0]),
        ("STARTD_HEALTH_EXPRS = Cpus > 0, undefined", "25.10", [1, 1]),
    ],
)
def test_clauses_of_a_slot(line, release, starts):
    site = policy(f"Small = TARGET.RequestMemory <= 512\n{line}", release)
    assert sw.replay(site, NODE, jobs([512, 1024])).jobs["starts"].tolist() == starts
    assert [sw.explain(site, NODE, f"request_memory = {each}").table["fits"].sum() for each in (512, 1024)] == starts


def test_a_refusal_names_the_clauses_own_knob():
    site = policy("Small = TARGET.RequestMemory <= 512\nSLOT_REQUIREMENTS_CLAUSES = Small", "25.14")
    assert "Small (line 1): `TARGET.RequestMemory <= 512` is false" in str(
        sw.explain(site, NODE, "request_memory = 1024")
    )


def test_the_newest_stock_policy_replays_as_that_of_25_7():
    old, new = (sw.replay(policy(release=each), NODE, jobs([1000] * 20)) for each in ("25.7", "25.14"))
    assert new.jobs.equals(old.jobs) and new.notes == old.notes
    assert "up to 25.14" in str(sw.slots(policy(release="26.0"), NODE).attrs["notes"])


def test_a_dumps_defaults_follow_the_release_and_its_settings_stay():
    dump = policy(DUMP, "10.1.0")
    later = dump.under("25.7")
    assert not later.diff(policy("CLAIM_WORKLIFE = 600"))
    assert later.under("10.1.0") == dump
    own = policy(DUMP.replace("none", "hard"), "10.1.0")
    assert own.under("25.7").under("10.1.0") == own
    assert {"CGROUP_MEMORY_LIMIT_POLICY", "JOB_DEFAULT_REQUESTMEMORY"} <= {
        knob for _, knob in changed(DUMP, "10.1.0", "25.7")
    }


def test_a_line_of_a_file_stays_though_it_is_the_default():
    verbose = DUMP.replace("none\n", "none\n # at: /etc/condor/config.d/a, line 1\n") + " # at: <Default>\n"
    later = policy(verbose, "10.1.0").under("25.7")
    assert (later.expand("CGROUP_MEMORY_LIMIT_POLICY"), later.expand("JOB_DEFAULT_REQUESTMEMORY")) == ("none", "128")
    assert policy(DUMP.partition("\n")[2], "10.1.0").under("25.7").expand("CGROUP_MEMORY_LIMIT_POLICY") == "none"


def test_a_real_dump_and_its_summary_agree_under_another_release():
    dump, summary = (
        sw.Policy.read(SAMPLES / f"condor_config_val_{kind}.txt", release="25.7") for kind in ("dump", "summary")
    )
    for release in ("24.0", "25.14"):
        assert KNOBS.keys() & dump.under(release).diff(summary.under(release)) == KNOBS.keys() & dump.diff(summary)


def test_releases_are_compared_from_a_dump_also_in_a_saved_study(tmp_path):
    dump, over = policy(DUMP, "10.1.0"), jobs([1024] * 4, peak_memory_mib=2000)
    result = sw.compare(dump, dump.under("25.7"), NODE, over, seeds=2)
    assert [run.summary["attempts_killed"] for run in (result.baseline, result.proposal)] == [0, 4]
    assert "The dump shows the default" in str(result.proposal.notes)
    sw.Study.of(result).save(tmp_path / "study")
    assert sw.Study.open(tmp_path / "study").baseline.policy.under("25.7") == dump.under("25.7")


def test_a_reports_command_upgrades_the_dump_again(tmp_path):
    (path := tmp_path / "dump.txt").write_text(DUMP)
    dump = sw.Policy.read(path, release="10.1.0")
    NODE.to_csv(tmp_path / "machines.csv", index=False)
    jobs([1024] * 4).to_csv(tmp_path / "jobs.csv", index=False)
    tables = sw.read_machines(tmp_path / "machines.csv"), sw.read_jobs(tmp_path / "jobs.csv")
    result = sw.compare(dump, dump.under("25.7"), *tables, seeds=2)
    sw.report(result, tmp_path / "report.html", keep_names=True)
    assert "--new-release 25.7" in re.sub("<[^>]+>", "", (tmp_path / "report.html").read_text())


@pytest.mark.parametrize(
    ("text", "old", "new", "is_found"),
    [
        ("SYSTEM_PERIODIC_REMOVE = HoldReasonCode == 34 && HoldReasonSubCode == 0", "23.0", "24.0", True),
        ("SYSTEM_PERIODIC_REMOVE = HoldReasonCode == 34", "23.0", "24.0", False),
        ("SYSTEM_PERIODIC_REMOVE = HoldReasonCode == 12 && HoldReasonSubCode == 0", "23.0", "24.0", False),
        ("use POLICY : Hold_If_Memory_Exceeded\nSYSTEM_PERIODIC_REMOVE = HoldReasonCode == 21", "10.0", "23.0", True),
        ("SYSTEM_PERIODIC_REMOVE = NumHolds ?: 0 > 5", "23.0", "24.0", True),
        ("SYSTEM_PERIODIC_REMOVE = (NumHolds ?: 0) > 5", "23.0", "24.0", False),
    ],
)
def test_a_rule_that_an_upgrade_changes(text, old, new, is_found):
    assert (("upgrade-changes-behaviour", "SYSTEM_PERIODIC_REMOVE") in changed(text, old, new)) == is_found


def test_an_upgrade_that_measures_usage_otherwise():
    usage = ("upgrade-changes-behaviour", "CGROUP_IGNORE_CACHE_MEMORY")
    assert usage in changed("", "23.7", "24.0") and usage not in changed("", "24.0", "25.0")


def test_a_template_is_too_new_only_until_the_upgrade():
    early = policy("if true\nSTART = true\nendif", "8.0")
    assert "too new" in str(sw.check(early, NODE)) and "too new" not in str(sw.check(early.under("25.7"), NODE))
