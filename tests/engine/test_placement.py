"""Where a real negotiator and schedd put a queue that was complete before the first cycle."""

import re

import pandas as pd
import pytest

import slotwise as sw
from recorded import cases
from tables import jobs, machine, policy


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


@pytest.mark.parametrize(
    ("release", "layout", "slots_cpus"),
    [
        ("24.0", "use FEATURE : StaticSlots", [1, 1, 1]),
        ("25.7", "use FEATURE : StaticSlots", []),
        ("24.0", "use FEATURE : PartitionableSlot(1, 75%)\nuse FEATURE : StaticSlots(2, 1, 25%)", [1, 2]),
    ],
)
def test_an_older_static_slot_takes_a_job_whose_cores_a_transform_raised(release, layout, slots_cpus):
    """condor_submit wrote no clause on cores for the jobs that asked for one. The last job has one."""
    transform = "JOB_TRANSFORM_NAMES = A\nJOB_TRANSFORM_A @=end\nEVALSET RequestCpus 2 * RequestCpus\n@end"
    site = policy(f"{layout}\n{transform}", release)
    run = sw.replay(site, machine(4, 8192), jobs([100] * 4, cpus=[1, 1, 1, 2]), window=(0, 1000))
    assert sorted(run.attempts["slot_cpus"]) == slots_cpus
    assert run.unfinished["reason"][3] == "fits no slot, even an empty one"
