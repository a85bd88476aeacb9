"""Traps in sharing a pool, each with a sound twin, on six machines of 4 cores and 16 GiB.

The counts are of running jobs, for each entry of the queue. They are worked by hand, and where the name of a case
follows, real daemons gave them too.
"""

from typing import NamedTuple

import pandas as pd

POOL = pd.DataFrame({"name": ["node"], "count": 6, "cpus": 4, "ram_mib": 16384})
AB = "GROUP_NAMES = a, b\n"
NESTED = (
    "GROUP_NAMES = a, a.x, a.y, b\nGROUP_QUOTA_a = 16\nGROUP_QUOTA_a.x = 8\nGROUP_QUOTA_a.y = 4\nGROUP_QUOTA_b = 8\n"
)
SCALED = "NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION = false\n"
NO_LEFTOVERS = "CLAIM_PARTITIONABLE_LEFTOVERS = false\n"


def quotas(a, b):
    return f"{AB}GROUP_QUOTA_a = {a}\nGROUP_QUOTA_b = {b}\n"


def queue(*entries):
    """30 long jobs for each entry: a group, or a dict of columns."""
    usual = {"submit_s": 0, "runtime_s": 3000, "cpus": 1, "request_memory_mib": 1024}
    rows = [
        usual | {"user": f"user{number}"} | (entry if isinstance(entry, dict) else {"group": entry})
        for number, entry in enumerate(entries)
    ]
    return pd.DataFrame(rows).loc[lambda table: table.index.repeat(30)].reset_index(drop=True)


class Side(NamedTuple):
    config: str
    jobs: pd.DataFrame
    running: list[int]


class Trap(NamedTuple):
    code: str
    faulty: Side
    sound: Side


_TWO, _FAMILY = queue("a", "b"), queue("a", "a.x", "a.y", "b")
_HEAVY_FIRST = queue({"group": "a", "request_memory_mib": 8192}, {"group": "b", "submit_s": 300})
_LICENSED = queue({"concurrency_limits": "db:2"})
_EVEN = Side(quotas(12, 12), _TWO, [12, 12])
TRAPS = [
    Trap(  # ceiling-alone
        "ceiling-below-slots",
        Side("", queue({"submitter_ceiling": 3}), [0]),
        Side("", queue({"submitter_ceiling": 4}), [4]),
    ),
    Trap(  # The weight counts, and not the cores.
        "ceiling-below-slots",
        Side("SLOT_WEIGHT = Memory / 1024", queue({"submitter_ceiling": 4}), [0]),
        Side("use FEATURE : StaticSlots", queue({"submitter_ceiling": 3}), [3]),
    ),
    Trap(  # groups-no-quota
        "group-without-quota",
        Side(AB + "GROUP_QUOTA_a = 8", _TWO, [8, 0]),
        Side(AB + "GROUP_QUOTA_a = 8\nGROUP_ACCEPT_SURPLUS_b = true", _TWO, [8, 16]),
    ),
    Trap(
        "group-without-quota",
        Side(AB + "GROUP_QUOTA_a = 24\nGROUP_QUOTA_DYNAMIC_b = 0.5", queue("b"), [0]),
        Side(AB + "GROUP_QUOTA_a = 8\nGROUP_QUOTA_DYNAMIC_b = 0.5", queue("b"), [8]),
    ),
    Trap(
        "group-without-quota",
        Side("GROUP_NAMES = a, a.x\nGROUP_QUOTA_a.x = 8", queue("a.x"), [0]),
        Side("GROUP_NAMES = a, a.x\nGROUP_QUOTA_a.x = 8\nGROUP_QUOTA_a = 8", queue("a.x"), [8]),
    ),
    Trap("quotas-above-pool", Side(quotas(40, 20), _TWO, [24, 0]), Side(quotas(40, 20) + SCALED, _TWO, [16, 8])),
    Trap("quotas-below-pool", Side(quotas(8, 4), _TWO, [8, 4]), _EVEN),
    Trap(  # groups-nested-jobs-in-parent
        "parent-starves-children", Side(NESTED, _FAMILY, [16, 0, 0, 8]), Side(NESTED + SCALED, _FAMILY, [4, 8, 4, 8])
    ),
    Trap(  # groups-memory-binds-owner-comes-later
        "quota-ignores-memory",
        Side(quotas(12, 12), _HEAVY_FIRST, [12, 0]),
        Side(quotas(12, 12) + "SLOT_WEIGHT = max({Cpus, Memory / 4096})", _HEAVY_FIRST, [6, 12]),
    ),
    Trap(  # count_a_job in the schedd's source keeps the weight in an int.
        "weight-rounds-to-zero",
        Side(quotas(12, 12) + "SLOT_WEIGHT = (Cpus + Memory / 4096.0) / 2", queue("a"), [0]),
        Side(quotas(12, 12) + "SLOT_WEIGHT = max({1, Cpus})", queue("a"), [12]),
    ),
    Trap("unknown-group", Side(quotas(12, 12), queue("aa"), [24]), Side(quotas(12, 12), queue("A"), [12])),
    Trap(
        "unknown-group",
        Side("GROUP_QUOTA_a = 8", queue("a"), [24]),
        Side("GROUP_NAMES = a\nGROUP_QUOTA_a = 8", queue("a"), [8]),
    ),
    Trap(
        "orphaned-group",
        Side("GROUP_NAMES = a.x\nGROUP_QUOTA_a.x = 8", queue("a.x"), [24]),
        Side("GROUP_NAMES = a, a.x\nGROUP_QUOTA_a = 8\nGROUP_QUOTA_a.x = 8", queue("a.x"), [8]),
    ),
    Trap(  # groups-ungrouped-no-rest
        "ungrouped-jobs-starve",
        Side(quotas(16, 8), queue("a", "b", None), [16, 8, 0]),
        Side(quotas(8, 8), queue("a", "b", None), [8, 8, 8]),
    ),
    Trap(
        "never-acts",
        Side(quotas(12, 12) + "GROUP_QUOTA_DYNAMIC_b = 0.5", queue("b"), [12]),
        Side(quotas(16, "") + "GROUP_QUOTA_DYNAMIC_b = 0.5", queue("b"), [4]),
    ),
    Trap(  # groups-static-alone
        "passed-by-leftovers", Side(quotas(3, 21), queue("a"), [4]), Side(quotas(3, 21) + NO_LEFTOVERS, queue("a"), [3])
    ),
    Trap("limit-too-small", Side("DB_LIMIT = 1", _LICENSED, [0]), Side("DB_LIMIT = 2", _LICENSED, [1])),
    Trap(
        "limit-too-small",
        Side("MAX_JOBS_RUNNING = 0", queue(None), [0]),
        Side("MAX_JOBS_RUNNING = 5", queue(None), [5]),
    ),
    Trap("undeclared-limit", Side("", _LICENSED, [24]), Side("CONCURRENCY_LIMIT_DEFAULT = 6", _LICENSED, [3])),
]
