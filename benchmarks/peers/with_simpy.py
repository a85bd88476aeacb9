"""Replays the work in a bare SimPy model, first come and best fit, and prints its figures as JSON."""

import json
import sys
import time
from collections import deque
from pathlib import Path

import simpy
from peak_memory import peak_gb

CYCLE_S = 60


class Pool:
    def __init__(self, machines: list[dict[str, int]]) -> None:
        self.clock, self.started = simpy.Environment(), 0
        self.free = [(machine["cpus"], machine["ram_mib"]) for machine in machines]

    def start(self, job: dict[str, int]) -> bool:
        cpus, mib = job["cpus"], job["request_memory_mib"]
        fitting = [(free, index) for index, free in enumerate(self.free) if free[0] >= cpus and free[1] >= mib]
        if fitting:
            _, index = min(fitting)
            self.add(index, -cpus, -mib)
            self.clock.timeout(job["runtime_s"]).callbacks.append(lambda _: self.add(index, cpus, mib))
            self.started += 1
        return bool(fitting)

    def add(self, index: int, cpus: int, mib: int) -> None:
        self.free[index] = self.free[index][0] + cpus, self.free[index][1] + mib

    def cycles(self, coming: deque[dict[str, int]]):
        waiting = []
        while coming or waiting:
            while coming and coming[0]["submit_s"] <= self.clock.now:
                waiting.append(coming.popleft())
            tried, waiting, too_large = waiting, [], set()
            for job in tried:
                size = job["cpus"], job["request_memory_mib"]
                if size in too_large or not self.start(job):
                    too_large.add(size)
                    waiting.append(job)
            yield self.clock.timeout(CYCLE_S)


if __name__ == "__main__":
    work = json.loads(Path(sys.argv[1]).read_text())
    pool, before_s = Pool(work["machines"]), time.process_time()
    pool.clock.process(pool.cycles(deque(work["jobs"])))
    pool.clock.run()
    figures = {"cpu_s": time.process_time() - before_s, "jobs": pool.started}
    print(json.dumps(figures | {"gb": peak_gb()}))
