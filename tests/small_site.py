"""A small synthetic site in files, on which every option of the command has something to change."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from slotwise.cli import app

CONFIG = """\
NUM_CPUS = 2 * $(DETECTED_CPUS)
MEMORY = 2 * $(DETECTED_MEMORY)
JOB_DEFAULT_REQUESTMEMORY = 1500
CGROUP_MEMORY_LIMIT_POLICY = hard
VM_TYPE = kvm
VM_MEMORY = 32768
START = TARGET.Owner =!= "mallory"
"""
TEXTS = {
    "today.conf": CONFIG,
    "other.conf": "RESERVED_MEMORY = 3000\nMODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(RequestMemory, {2048})\n",
    "two.sub": "request_memory = 1000\nqueue\nrequest_memory = 9000\nqueue\n",
}


def machines(ram_mib=8192):
    return pd.DataFrame({"name": ["big", "small"], "cpus": 8, "ram_mib": [ram_mib, 6000], "cpus_are_advertised": True})


def jobs(seed=0, count=40):
    random = np.random.default_rng(seed)
    submit_s = np.sort(random.integers(0, 3000, count))
    request_mib = random.choice([1500, 2500, 4000], count)
    return pd.DataFrame(
        {
            "user": random.choice(["ada", "grace"], count),
            "submit_s": submit_s,
            "runtime_s": random.integers(600, 2400, count),
            "cpus": 1,
            "request_memory_mib": request_mib,
            "peak_memory_mib": (request_mib * random.uniform(0.3, 1.15, count)).round(),
        }
    )


def write_to(folder):
    for name, text in TEXTS.items():
        Path(folder, name).write_text(text)
    machines().assign(Installed=[4096, 3000]).to_csv(folder / "machines.csv", index=False)
    machines(20000).assign(Installed=[4096, 3000]).to_csv(folder / "machines2.csv", index=False)
    for name, table in {"jobs.csv": jobs(), "jobs2.csv": jobs(1, 30).assign(peak_memory_mib=50000)}.items():
        table.assign(Wanted=8).to_csv(folder / name, index=False)
    jobs().assign(recorded_start_s=jobs()["submit_s"] + 30, Wanted=8).to_csv(folder / "history.csv", index=False)


def slotwise(line):
    return CliRunner().invoke(app, shlex.split(line) if isinstance(line, str) else list(map(str, line)))


def answer(line):
    """What the command prints as JSON, without what it adds to the result."""
    result = slotwise(f"{line} --json")
    assert result.exit_code in (0, 1), result.stderr
    return {name: part for name, part in json.loads(result.stdout).items() if name not in ("release", "sample", "file")}


def refusal(line):
    """Its one line. Nothing is written."""
    before = contents()
    result = slotwise(line)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1), result.output
    assert "fault in Slotwise" not in result.stderr
    assert contents() == before
    return result.stderr


def contents():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}
