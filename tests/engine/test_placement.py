"""Where a real negotiator and schedd put a queue that was complete before the first cycle."""

import re

import pandas as pd
import pytest

import slotwise as sw
from recorded import cases
from tables import policy


def leftovers(case, seed):
    machines = pd.DataFrame(case["machines"]).rename(columns={"memory_mb": "ram_mib"})
    rows = []
    for group in case["queue"]:
        rank = re.search(r"^rank = (.*)", group["submit"], re.MULTILINE)
        row = {"user": group["owner"], "cpus": group["request_cpus"], "request_memory_mib": group["request_memory"]}
        rows += [row | {"rank_expr": rank and rank[1]}] * group["count"]
    queue = pd.DataFrame(rows).assign(submit_s=0, runtime_s=3000)
    attempts = sw.replay(
        policy(case["pool_config"] + case["config"]), machines, queue, window=(0, 100), seed=seed
    ).attempts
    taken = attempts.groupby("machine")[["slot_cpus", "slot_memory_mib"]].sum().reindex(machines["name"], fill_value=0)
    return (machines[["cpus", "ram_mib"]].to_numpy() - taken.to_numpy()).tolist()


@pytest.mark.parametrize("case", cases("placement.jsonl", lambda case: case["observed"]["repeatable_leftovers"]))
def test_a_placement_that_repeated_is_reproduced(case):
    recorded = [[slot["Cpus"], slot["Memory"]] for slot in case["observed"]["runs"][0]["left"]]
    has_ties = len({group["owner"] for group in case["queue"]}) > 1
    assert (any if has_ties else all)(leftovers(case, seed) == recorded for seed in range(6))
