"""Times one case's public call, from DataFrames to ledger, and prints JSON: python benchmarks/replay_speed.py 0"""

import json
import statistics
import sys
import time

import slotwise as sw
from cases import CASES, Case
from peers.peak_memory import peak_gb


def measure(case: Case) -> dict[str, float]:
    machines, jobs = case.tables()
    site = sw.Policy.parse(case.config, release="25.7")
    sw.replay(site, machines[:4], jobs[:10])  # Compile, or load from the cache.
    wall_s, cpu_s = [], []
    for repeat in range(7 if len(jobs) <= 10**5 else 3 if len(jobs) <= 10**6 else 1):
        # A new policy each time, as a slider gives. What only the jobs decide is kept from the first repeat.
        policy = site.updated(MODIFY_REQUEST_EXPR_REQUESTMEMORY=f"quantize(RequestMemory, {{{125 + repeat}}})")
        before = time.perf_counter(), time.process_time()
        ledger = sw.replay(policy, machines, jobs).ledger
        wall_s.append(time.perf_counter() - before[0])
        cpu_s.append(time.process_time() - before[1])
        assert abs(ledger["share"].sum() - 2) < 1e-6
    figures = {"wall_s": statistics.median(wall_s), "cpu_s": statistics.median(cpu_s), "jobs": len(jobs)}
    return figures | {"gb": peak_gb()}


if __name__ == "__main__":
    print(json.dumps(measure(CASES[int(sys.argv[1])])))
