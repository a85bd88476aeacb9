"""Replays the work in unpatched LAPIS, with its statistics off, and prints its figures as JSON."""

import json
import sys
import time
from collections import Counter
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

from lapis.job import Job
from lapis.pool import StaticPool
from lapis.scheduler import CondorJobScheduler
from lapis.simulator import Simulator
from peak_memory import peak_gb


def job_of(row: dict[str, int]) -> Job:
    asked = {"cores": row["cpus"], "memory": row["request_memory_mib"], "walltime": row["runtime_s"]}
    used = asked | {"memory": min(row["peak_memory_mib"], row["request_memory_mib"])}  # LAPIS has no limit.
    return Job(asked, used, queue_date=row["submit_s"])


def pools_of(iterable, pool_type, make_drone):
    classes = Counter((machine["cpus"], machine["ram_mib"]) for machine in iterable)
    return [
        pool_type(capacity=count, make_drone=partial(make_drone, {"cores": cpus, "memory": ram_mib}))
        for (cpus, ram_mib), count in classes.items()
    ]


if __name__ == "__main__":
    work = json.loads(Path(sys.argv[1]).read_text())
    jobs, simulator = list(map(job_of, work["jobs"])), Simulator()
    simulator.monitoring = type(simulator.monitoring)()
    simulator.create_job_generator(jobs, iter)
    simulator.create_scheduler(CondorJobScheduler)
    simulator.create_pools(work["machines"], pools_of, StaticPool)
    before_s = time.process_time()
    with redirect_stdout(sys.stderr):
        simulator.run()
    figures = {"cpu_s": time.process_time() - before_s, "jobs": sum(bool(job.successful) for job in jobs)}
    print(json.dumps(figures | {"gb": peak_gb()}))
