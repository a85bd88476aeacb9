"""How fast `read_jobs` reads a synthetic `condor_history -long`, beside HTCondor's own parser.

Usage: read_speed.py [MEGABYTES]. The files go to the temporary folder, and are removed. Exits with 1 if a target is
missed. Times are CPU time, so that other work on the machine counts for less.
"""

import random
import re
import resource
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

RECORDED = Path(__file__).parents[1] / "tests/recordings/samples/condor_history_long.txt"
OFFICIAL_MB = 20
TARGET_MB_PER_S, TARGET_RATIO, TARGET_PEAK_MB, TARGET_GROWTH = 100, 5, 1000, 13

# What differs from job to job in a real history differs here too, because repeated lines cost less.
FIELDS = {
    "cluster": "ClusterId",
    "proc": "ProcId",
    "submit": "QDate",
    "start": "JobStartDate JobCurrentStartDate JobCurrentStartExecutingDate FirstJobMatchDate LastMatchTime",
    "end": "CompletionDate EnteredCurrentStatus JobFinishedHookDone LastJobLeaseRenewal LastRejMatchTime",
    "run": "ActivationDuration ActivationExecutionDuration CommittedTime StatsLifetimeStarter",
    "real": "CommittedSlotTime CumulativeSlotTime LastRemoteWallClockTime RemoteWallClockTime",
    "noise": "BytesRecvd BytesSent CpusUsage RemoteUserCpu RemoteSysCpu CumulativeRemoteUserCpu DiskUsage_RAW",
    "peak": "ResidentSetSize_RAW ImageSize_RAW InitialWaitDuration",
    "request": "RequestMemory MemoryProvisioned",
    "user": "Owner User",
    "host": "LastRemoteHost",
    "unique": "Args Out Err LastPublicClaimId",
    "identity": "GlobalJobId",
}


def write_history(path: Path, megabytes: float) -> int:
    """Returns the number of jobs."""
    template = RECORDED.read_text().partition("\n\n")[0].replace("{", "{{").replace("}", "}}") + "\n\n"
    for field, names in FIELDS.items():
        template = re.sub(rf"(?m)^({names.replace(' ', '|')}) = .*", rf"\1 = {{{field}}}", template)
    draw, count, size = random.Random(0).randrange, 0, 0
    with path.open("w") as file:
        while size < megabytes * 1e6:
            cluster, proc = divmod(count, 20)
            submit, wait, run = 1_798_000_000 + 100 * cluster, draw(20_000), draw(1, 40_000)
            ad = template.format(
                cluster=cluster,
                proc=proc,
                submit=submit,
                start=submit + wait,
                end=submit + wait + run,
                run=run,
                real=float(run),
                noise=draw(10**9) / 100,
                peak=draw(1, 8_000_000),
                request=256 * draw(1, 64),
                user=f'"user{draw(200)}"',
                host=f'"slot1_{draw(1, 64)}@node{draw(1000)}.example.org"',
                unique=f'"/data/run/{count}/{draw(10**12)}"',
                identity=f'"submit.example.org#{cluster}.{proc}#{submit}"',
            )
            count, size = count + 1, size + file.write(ad)
    return count


def ours(path: Path) -> tuple[int, float, float, float]:
    """Jobs, CPU seconds, wall seconds, and the process's peak memory in MB."""
    from slotwise import read_jobs

    with warnings.catch_warnings(action="ignore"):
        read_jobs(RECORDED)  # Imports and the grammar are paid for once, whatever the size.
    cpu_s, wall_s = time.process_time(), time.perf_counter()
    jobs = read_jobs(path)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return len(jobs), time.process_time() - cpu_s, time.perf_counter() - wall_s, peak_mb


def official(path: Path) -> tuple[int, float]:
    """Jobs and CPU seconds, for parsing alone: no value is looked up and no table is made."""
    import classad2

    cpu_s = time.process_time()
    with path.open() as file:
        count = sum(1 for _ in classad2.parseAds(file))
    return count, time.process_time() - cpu_s


def measured(reader, megabytes: float) -> list[float]:
    """Each reader gets a fresh process, so that the memory is its own."""
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as process:
        written = write_history(Path(folder, "history"), megabytes)
        count, *figures = process.submit(reader, Path(folder, "history")).result()
    if count != written:
        sys.exit(f"{reader.__name__} read {count:,} of {written:,} jobs")
    print(f"{reader.__name__:9}{megabytes:6,.0f} MB, {count:7,} jobs: {megabytes / figures[0]:4.0f} MB/s of CPU time")
    return figures


def main(megabytes: float) -> bool:
    (official_s,) = measured(official, OFFICIAL_MB)
    tenth_s, _, _ = measured(ours, megabytes / 10)
    cpu_s, wall_s, peak_mb = measured(ours, megabytes)
    speed, growth = megabytes / cpu_s, cpu_s / tenth_s
    ratio = speed / (OFFICIAL_MB / official_s)
    results = {
        f"{speed:.0f} MB/s, and {megabytes / wall_s:.0f} by the clock (at least {TARGET_MB_PER_S})": speed
        >= TARGET_MB_PER_S,
        f"{ratio:.1f} times the official parser (at least {TARGET_RATIO})": ratio >= TARGET_RATIO,
        f"{peak_mb:.0f} MB of memory (under {TARGET_PEAK_MB})": peak_mb < TARGET_PEAK_MB,
        f"ten times the input takes {growth:.1f} times as long (at most {TARGET_GROWTH})": growth <= TARGET_GROWTH,
    }
    for result, is_met in results.items():
        print("met:   " if is_met else "MISSED:", result)
    return all(results.values())


if __name__ == "__main__":
    sys.exit(not main(float(sys.argv[1]) if sys.argv[1:] else 1000))
