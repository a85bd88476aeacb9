"""Reports under `ulimit -v`, as on a login node."""

import os
import subprocess
import sys

import pytest

import slotwise as sw
from reports import all_content
from slotwise.views import drawing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
SCRIPT = """
import resource
import pandas as pd
import slotwise as sw

def cap(size_bytes):
    resource.setrlimit(resource.RLIMIT_AS, (size_bytes, 16 * 2**30))

cap(16 * 2**30)
machines = pd.DataFrame({"name": ["n"], "cpus": 8, "ram_mib": 16384})
jobs = pd.DataFrame({"submit_s": range(50), "runtime_s": 600, "cpus": 1, "request_memory_mib": 4096})
result = sw.replay(sw.Policy(release="25.7"), machines, jobs)
for ending in ("html", "pdf", "xlsx", "csv"):
    sw.report(result, f"report.{ending}")

with open("/proc/self/statm") as statm:
    cap(int(statm.read().split()[0]) * resource.getpagesize() + 2**24)
for ending in ("html", "pdf", "xlsx", "csv"):
    try:
        sw.report(result, f"report.{ending}")
    except sw.InputError as error:
        print(error)
"""


def test_reports_are_whole_under_16_gib_and_refused_in_one_line_with_no_room(tmp_path):
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert [line.startswith("`ulimit -v` allows") for line in done.stdout.splitlines()] == [True] * 4
    assert "</svg>" in all_content(tmp_path / "report.html")
    assert "Jobsstarted" in all_content(tmp_path / "report.pdf")
    assert all("unmeasured" in all_content(tmp_path / f"report.{ending}") for ending in ("xlsx", "csv"))


def test_an_abort_while_drawing_is_an_input_error(monkeypatch):
    monkeypatch.setattr(drawing, "_cap_bytes", lambda: 2**32)
    with pytest.raises(sw.InputError, match=r"allows 4\.0 GiB"):
        drawing._apart_if_capped(os.abort)
