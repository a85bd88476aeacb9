"""Times the studies and the start of a process, and prints each figure as JSON."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np

import slotwise as sw
from workload import workload

STOCK = sw.Policy(release="25.7")
FIRST_REPLAY = "import slotwise as sw; s = sw.samples; sw.replay(s.policy(), s.machines(), s.jobs()).ledger"


def seconds(call: Callable[[], object]) -> float:
    before_s = time.perf_counter()
    call()
    return time.perf_counter() - before_s


def process_s(code: str) -> float:
    command = [sys.executable, "-c", code]
    return statistics.median(
        seconds(lambda: subprocess.run(command, capture_output=True, check=True)) for _ in range(3)
    )


def compile_s() -> float:
    with tempfile.TemporaryDirectory() as empty_cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": empty_cache}
        command = [sys.executable, "-c", FIRST_REPLAY]
        return seconds(lambda: subprocess.run(command, capture_output=True, check=True, env=environment))


def check_s() -> float:
    machines, _ = workload(1000, 10)
    machines = machines.assign(cpus=32, ram_mib=65536 + 4096 * (np.arange(1000) % 50))
    sw.check(STOCK, machines[:1])
    return seconds(lambda: sw.check(STOCK.updated(MEMORY="1.2 * $(DETECTED_MEMORY)"), machines))


def sweep_speedup() -> float:
    machines, jobs = workload(100, 100_000)
    grid = {"CLAIM_WORKLIFE": [0, 600, 1200, 3600], "RESERVED_MEMORY": [0, 1024]}
    sw.sweep(STOCK, machines, jobs[:1000], grid, seeds=2)  # Neither side pays for a first call.

    def sweep_s(workers: int) -> float:
        return seconds(lambda: sw.sweep(STOCK, machines, jobs, grid, seeds=2, workers=workers))

    return statistics.median(sweep_s(1) / sweep_s(2) for _ in range(3))


if __name__ == "__main__":
    tables = workload(100, 100_000)
    figures = {
        "compile": compile_s(),
        "import": process_s("import slotwise"),
        "help": process_s("from slotwise.cli import app; app(['--help'])"),
        "first_replay": process_s(FIRST_REPLAY),
        "check": check_s(),
        "sweep": sweep_speedup(),
        "recommend": seconds(lambda: sw.recommend(STOCK, *tables)),
    }
    print(json.dumps(figures))
