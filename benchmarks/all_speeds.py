"""Runs every benchmark, prints each row with its target, and writes docs/performance.md.

Usage: all_speeds.py PYTHON, where that Python has lapis-sim and simpy. Needs Linux, for peak memory.
"""

import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cases import CASES

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "performance.md"
LEAST_TIMES_LAPIS, LEAST_SWEEP_SPEEDUP = 1500, 1.7
MOST_S = {
    "import": ("`import slotwise`", 0.3),
    "help": ("`slotwise --help`", 0.5),
    "first_replay": ("A new process's first replay of the campus sample, from the cache", 3),
    "check": ("`check` on 1,000 machines of 50 classes", 2),
    "recommend": ("`recommend` on 100,000 jobs", 60),
    "slider": ("A slider's step on the campus sample, until painted in JupyterLab", 0.4),
}
PEERS = {
    "lapis": ("LAPIS 0.4.2", "configs, ClassAds, fair share, rounding, claim reuse, memory limits"),
    "simpy": ("A bare SimPy model", "the same, and it keeps no statistics"),
}


def figures_of(python: str, script: str, *arguments: object) -> Any:
    command = [python, str(HERE / script), *map(str, arguments)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def row(work: str, measured: str, target: str, is_met: bool) -> str:
    return f"| {work} | {measured} | {target} | {'met' if is_met else '**missed**'} |"


def peer_rows(python: str, ours: dict[str, float]) -> Iterator[str]:
    yield (
        "| Simulator | Jobs per CPU second | Peak memory | Slotwise is faster by | Does not model |\n"
        + "|---" * 5
        + "|"
    )
    rate, ratios = ours["jobs"] / ours["cpu_s"], {}
    yield f"| Slotwise | {rate:,.0f} | {ours['gb']:.2f} GB | | see [How far to trust it](trust.md) |"
    with tempfile.TemporaryDirectory() as folder:
        machines, jobs = (table.to_dict("records") for table in CASES[0].tables())
        (work := Path(folder, "work.json")).write_text(json.dumps({"machines": machines, "jobs": jobs}))
        for name, (label, lacks) in PEERS.items():
            peer = figures_of(python, f"peers/with_{name}.py", work)
            ratios[name] = rate / (peer_rate := peer["jobs"] / peer["cpu_s"])
            yield f"| {label} | {peer_rate:,.0f} | {peer['gb']:.2f} GB | {ratios[name]:,.0f}× | {lacks} |"
    yield "\n| Work | Measured | Target | |\n|---|---|---|---|"
    yield row(
        "Against LAPIS", f"{ratios['lapis']:,.0f}×", f"{LEAST_TIMES_LAPIS:,}×", ratios["lapis"] >= LEAST_TIMES_LAPIS
    )


def replay_rows(plain: dict[str, float]) -> Iterator[str]:
    for number, case in enumerate(CASES):
        ours = figures_of(sys.executable, "replay_speed.py", number) if number else plain
        measured = f"{ours['wall_s']:.2f} s, {ours['gb']:.1f} GB"
        if case.most_times_plain:
            times = ours["wall_s"] / ours["jobs"] / (plain["wall_s"] / plain["jobs"])
            target = f"{case.most_times_plain}× the plain case"
            yield row(case.label, f"{measured}, {times:.1f}×", target, times <= case.most_times_plain)
        else:
            is_met = ours["wall_s"] <= case.most_s and ours["gb"] <= (case.most_gb or ours["gb"])
            yield row(
                case.label, measured, f"{case.most_s} s" + (f", {case.most_gb} GB" if case.most_gb else ""), is_met
            )


def study_rows() -> Iterator[str]:
    figures = figures_of(sys.executable, "study_speed.py") | figures_of(sys.executable, "slider_speed.py")
    speedup = figures["sweep"]
    yield row(
        "A sweep on two cores", f"{speedup:.2f}×", f"{LEAST_SWEEP_SPEEDUP}× one core", speedup >= LEAST_SWEEP_SPEEDUP
    )
    for name, (label, most_s) in MOST_S.items():
        yield row(label, f"{figures[name]:.2f} s", f"{most_s} s", figures[name] <= most_s)


def lines(peers_python: str) -> Iterator[str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    yield f"Measured on {len(os.sched_getaffinity(0))} cores of {processor}, with Python {platform.python_version()}.\n"
    figures_of(sys.executable, "replay_speed.py", 0)  # A first compile would count in the peak memory.
    plain = figures_of(sys.executable, "replay_speed.py", 0)
    yield from peer_rows(peers_python, plain)
    yield from replay_rows(plain)
    yield from study_rows()


if __name__ == "__main__":
    written = []
    for line in lines(sys.argv[1]):
        print(line, flush=True)
        written.append(line)
    before, _, after = PAGE.read_text(encoding="utf-8").split("<!-- make bench -->")
    PAGE.write_text(
        "<!-- make bench -->".join([before, "\n".join(["", "", *written, "", ""]), after]), encoding="utf-8"
    )
