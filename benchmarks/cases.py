"""The work that the benchmarks replay, each with its target."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from workload import workload

Tables = tuple[pd.DataFrame, pd.DataFrame]
OWN_EXPRESSIONS = """
START = TARGET.RequestCpus <= 16 && TARGET.RequestMemory <= 16000 * TARGET.RequestCpus && TARGET.Owner != "guest"
NEGOTIATOR_PRE_JOB_RANK = -(Memory / max({Cpus, 1})) - 1000 * Cpus + 50 * TotalSlotCpus
"""


class Case(NamedTuple):
    label: str
    tables: Callable[[], Tables]
    config: str = ""
    most_s: float | None = None
    most_times_plain: float | None = None
    most_gb: float | None = None


def _plain() -> Tables:
    return workload(100, 100_000)


def _with_users(count: int) -> Tables:
    machines, jobs = _plain()
    activity = 1 / np.arange(1, count + 1) ** 0.5
    return machines, jobs.assign(user=np.random.default_rng(2).choice(count, len(jobs), p=activity / activity.sum()))


def _with_classes(count: int) -> Tables:
    machines, jobs = workload(count, 100_000)
    return machines.assign(ram_mib=machines["ram_mib"] + 64 * np.arange(count)), jobs


def _for_static_slots() -> Tables:
    machines, jobs = workload(100, 100_000, load=1.9)  # The arrivals of one-core jobs that fill the pool as much.
    return machines, jobs.assign(
        cpus=1, request_memory_mib=jobs["request_memory_mib"] // jobs["cpus"] // 2, peak_memory_mib=500
    )


def _all_distinct() -> Tables:
    machines, jobs = _plain()
    return machines, jobs.assign(
        request_memory_mib=jobs["request_memory_mib"] + np.random.default_rng(2).random(len(jobs)) * 100
    )


CASES = [
    Case("100 machines, 100,000 jobs", _plain, most_s=0.2),
    Case("1,000 machines, 1 million jobs", lambda: workload(1000, 10**6), most_s=1.5),
    Case("The same with a backlog and 5,000 sizes", lambda: workload(1000, 10**6, load=3, sizes=5000), most_s=3),
    Case("10,000 machines, 10 million jobs", lambda: workload(10_000, 10**7), most_s=25, most_gb=3),
    Case("A site's own rank and START", _plain, OWN_EXPRESSIONS, most_times_plain=3),
    Case(
        "A START that refuses jobs that fit, with a backlog and 5,000 sizes",
        lambda: workload(100, 100_000, load=3, sizes=5000),
        "START = DynamicSlot =?= true || RequestCpus >= 8 || Cpus >= 5",
        most_s=1,
    ),
    Case(
        "The same, with a START that reads the request",
        lambda: workload(100, 100_000, load=3, sizes=5000),
        "START = DynamicSlot =?= true || RequestCpus >= 8 || Memory - RequestMemory >= 8000",
        most_s=1,
    ),
    Case("2,000 users", lambda: _with_users(2000), most_times_plain=5),
    Case("500 machine classes", lambda: _with_classes(500), most_times_plain=5),
    Case("Static slots", _for_static_slots, "use FEATURE : StaticSlots", most_times_plain=5),
    Case("A distinct request for each job", _all_distinct, most_times_plain=5),
]
