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
from synthetic_site import write_site

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "performance.md"
LEAST_TIMES_LAPIS, LEAST_SWEEP_SPEEDUP = 2000, 1.7
LEAST_READ_MB_PER_S, MOST_GROWTH, MOST_GB, MOST_TIMES_USUAL = 200, 12, 2, 3
USUAL_LAPIS_JOBS_PER_S = 515
"""The site's targets in seconds hold at this rate, and are scaled by that of the same run."""
SITE_MOST_S = {
    "first": ("The first replay, to its ledger", 0.39),
    "next": ("The next policy", 0.145),
    "next_default": ("The same, where it changes the jobs' default request", 0.145),
    "compare": ("`compare`, with its standing", 2.9),
    "report": ("Its HTML report", 2.9),
    "diagnose": ("`diagnose`", 5),
    "advise": ("`advise`", 2),
    "recommend": ("`recommend`", 19),
    "slider": ("A step of the overcommit slider, until painted in the app", 0.3),
    "default_slider": ("A step of the default request's slider", 0.3),
}
SHAPES = {
    "requirements": "Thousands of clusters, each with its own Requirements",
    "configs": "A config for each of 200 machines",
    "users": "2,000 users in 100 groups",
}
MOST_S = {
    "compile": ("The first replay after an install, which compiles", 30),
    "import": ("`import slotwise`", 0.3),
    "help": ("`slotwise --help`", 0.5),
    "first_replay": ("A new process's first replay of the campus sample, from the cache", 3),
    "check": ("`check` on 1,000 machines of 50 classes", 2),
    "recommend": ("`recommend` on 100,000 jobs", 60),
    "slider": ("A step of the overcommit slider on the campus sample, until painted in JupyterLab", 0.12),
    "default_slider": ("A step of the default request's slider there", 0.12),
}
RULE = "\n|---|---|---|---|"
PEERS = {
    "lapis": ("LAPIS 0.4.2", "configs, ClassAds, fair share, rounding, claim reuse, memory limits"),
    "simpy": ("A bare SimPy model", "the same, and it keeps no statistics"),
}


def figures_of(python: str, script: str, *arguments: object) -> Any:
    command = [python, str(HERE / script), *map(str, arguments)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def row(work: str, measured: str, target: str, is_met: bool) -> str:
    return f"| {work} | {measured} | {target} | {'met' if is_met else '**missed**'} |"


def peer_figures(python: str) -> dict[str, dict[str, float]]:
    with tempfile.TemporaryDirectory() as folder:
        machines, jobs = (table.to_dict("records") for table in CASES[0].tables())
        (work := Path(folder, "work.json")).write_text(json.dumps({"machines": machines, "jobs": jobs}))
        return {name: figures_of(python, f"peers/with_{name}.py", work) for name in PEERS}


def rate_of(figures: dict[str, float]) -> float:
    return figures["jobs"] / figures["cpu_s"]


def site_rows(lapis_rate: float) -> Iterator[str]:
    yield f"| Work on a site of 50 machines and 30,000 jobs | Measured | Target | |{RULE}"
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        write_site(Path(small), 50, 30_000)
        ours = figures_of(sys.executable, "site_speed.py", small, *SITE_MOST_S)
        ours |= figures_of(sys.executable, "slider_speed.py", small)
        write_site(Path(large), 500, 300_000)
        tenfold = figures_of(sys.executable, "site_speed.py", large)
    assert ours["standing"] == "checked"
    for name, (label, usual_s) in SITE_MOST_S.items():
        most_s, times = usual_s * USUAL_LAPIS_JOBS_PER_S / lapis_rate, ours["jobs"] / ours[name] / lapis_rate
        measured = f"{ours[name]:.2f} s" + (f", {times:,.0f}× LAPIS" if name in ("first", "next") else "")
        yield row(label, measured, f"{most_s:.2f} s", ours[name] <= most_s)
    speed = ours["read_mb_per_s"]
    yield row("Reading the history", f"{speed:.0f} MB/s", f"{LEAST_READ_MB_PER_S} MB/s", speed >= LEAST_READ_MB_PER_S)
    growth, gb = tenfold["next"] / ours["next"], tenfold["gb"]
    yield row(
        "The next policy, with ten times the jobs and machines",
        f"{growth:.1f}× the time, {gb:.1f} GB",
        f"{MOST_GROWTH}×, {MOST_GB} GB",
        growth <= MOST_GROWTH and gb < MOST_GB,
    )
    shapes = figures_of(sys.executable, "shape_speed.py")
    for name, label in SHAPES.items():
        times = shapes[name] / shapes["usual"]
        yield row(label, f"{times:.1f}× the time", f"{MOST_TIMES_USUAL}×", times <= MOST_TIMES_USUAL)


def peer_rows(peers: dict[str, dict[str, float]], ours: dict[str, float]) -> Iterator[str]:
    yield f"\n| On a tidy table | Jobs per CPU second | Peak memory | Slotwise is faster by | Leaves out |{RULE}---|"
    yield f"| Slotwise | {rate_of(ours):,.0f} | {ours['gb']:.2f} GB | | see [How far to trust it](trust.md) |"
    ratios = {name: rate_of(ours) / rate_of(peer) for name, peer in peers.items()}
    for name, (label, lacks) in PEERS.items():
        yield f"| {label} | {rate_of(peers[name]):,.0f} | {peers[name]['gb']:.2f} GB | {ratios[name]:,.0f}× | {lacks} |"
    yield f"\n| Work on tidy tables | Measured | Target | |{RULE}"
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
    peers = peer_figures(peers_python)
    yield from site_rows(rate_of(peers["lapis"]))
    yield from peer_rows(peers, plain)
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
