"""Time the public call, from DataFrames to ledger: python benchmarks/replay_speed.py"""

import statistics
import sys
import time

import slotwise as sw
from workload import workload

MACHINES, JOBS, REPEATS, TARGET_S = 100, 100_000, 7, 1.0


def main() -> int:
    machines, jobs = workload(MACHINES, JOBS)
    sw.replay(sw.Policy(release="25.7"), machines, jobs[:10])  # Compile, or load from the cache.
    seconds = []
    for repeat in range(REPEATS):
        # A new policy each time, so that no cached work counts.
        formula = f"quantize(RequestMemory, {{{128 + repeat}}})"
        started = time.perf_counter()
        run = sw.replay(sw.Policy(release="25.7").updated(MODIFY_REQUEST_EXPR_REQUESTMEMORY=formula), machines, jobs)
        booked = run.ledger["share"].sum() / 2
        seconds.append(time.perf_counter() - started)
    median_s = statistics.median(seconds)
    print(f"{run.summary['jobs_started']:,} synthetic jobs on {MACHINES} machines; {booked:.1%} of capacity booked")
    print(f"median {median_s:.3f} s, from {min(seconds):.3f} to {max(seconds):.3f} s; the target is {TARGET_S:g} s")
    return int(median_s >= TARGET_S)


if __name__ == "__main__":
    sys.exit(main())
