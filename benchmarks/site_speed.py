"""Times some work on a site's folder, and prints JSON: python benchmarks/site_speed.py FOLDER [WORK ...]

The work is any of compare, report, diagnose, advise and recommend. Reading and replaying are always timed.
"""

import json
import statistics
import sys
import tempfile
import warnings
from collections.abc import Iterable
from contextlib import redirect_stdout
from pathlib import Path

import slotwise as sw
from peers.peak_memory import peak_gb
from study_speed import seconds
from synthetic_site import RECORDED


def measure(folder: Path, work: list[str]) -> dict[str, float | str]:
    # Imports, the grammar and the compiled engine are loaded once, whatever the size.
    recorded = sw.read_machines(RECORDED / "condor_status_long.txt"), sw.read_jobs(RECORDED / "condor_history_long.txt")
    sw.replay(sw.Policy("25.7"), *recorded)
    history = folder / "history.txt"
    figures = {"read_mb_per_s": history.stat().st_size / 1e6 / seconds(lambda: sw.read_jobs(history))}
    today, machines, jobs = sw.read_site(folder)
    figures |= {"jobs": len(jobs), "first": seconds(lambda: sw.replay(today, machines, jobs).ledger)}

    def next_s(knob: str, texts: Iterable[object]) -> float:
        policies = (today.updated(**{knob: text}) for text in texts)
        return statistics.median(
            seconds(lambda each=each: sw.replay(each, machines, jobs, baseline=today).ledger) for each in policies
        )

    roundings = (f"quantize(RequestMemory, {{{mib}}})" for mib in range(250, 257))
    figures["next"] = next_s("MODIFY_REQUEST_EXPR_REQUESTMEMORY", roundings)
    figures |= {"next_default": next_s("JOB_DEFAULT_REQUESTMEMORY", range(2500, 2507)), "gb": peak_gb()}
    proposal, results = today.updated(JOB_DEFAULT_REQUESTMEMORY=1536), []
    if "compare" in work:
        figures["compare"] = seconds(lambda: results.append(sw.compare(today, proposal, machines, jobs)))
        figures["standing"] = results[0].standing
    if "report" in work:
        with tempfile.TemporaryDirectory() as reports:
            figures["report"] = seconds(lambda: sw.report(results[0], Path(reports, "report.html")))
    if figures.get("standing") == "contradicted":  # Nothing would be searched for.
        jobs = jobs.drop(columns=jobs.filter(regex="^recorded_").columns)
    for name in ("diagnose", "advise", "recommend"):
        if name in work:
            study = getattr(sw, name)
            figures[name] = seconds(lambda study=study: study(today, machines, jobs))
    return figures


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):
        measured = measure(Path(sys.argv[1]), sys.argv[2:])
    print(json.dumps(measured))
