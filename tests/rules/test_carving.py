import re

import pandas as pd
import pytest

import slotwise as sw
from recorded import cases, machine_of
from tables import PARTITIONABLE, jobs, machine, policy

STEP_GAP_S = 1000


def jobs_of(case):
    rows = []
    for number, step in enumerate(case["steps"]):
        row = {"submit_s": number * STEP_GAP_S, "runtime_s": 10**7, "cpus": step["request_cpus"] or 1}
        row["request_memory_expr"] = None if step["request_memory"] is None else str(step["request_memory"])
        row["requirements_expr"] = re.search(r"requirements = (.*)", step["submit"])[1]
        rows += [row] * step["count"]
    return pd.DataFrame(rows)


@pytest.mark.parametrize("case", cases("carving.jsonl"))
def test_agrees_with_real_daemons(case):
    name = case["observed"]["final_slots"][0]["Name"].partition("@")[2]
    site, queue = policy(case["config"] + case["submit_config"]), jobs_of(case)
    attempts = sw.replay(site, machine_of(case).assign(name=name), queue, window=(0, 10**6)).attempts.set_index("job")
    sizes = attempts[["slot_cpus", "slot_memory_mib"]].reindex(queue.index, fill_value=0)
    recorded = [[job.get("slot_cpus") or 0, job.get("slot_memory") or 0] for job in case["observed"]["jobs"]]
    assert sizes.to_numpy().tolist() == recorded


@pytest.mark.parametrize(("release", "slot_mib"), [("7.8", 1000), ("23.0", 1000), ("24.0", 1500)])
def test_older_startds_ignore_a_result_that_is_not_an_integer(release, slot_mib):
    site = policy(PARTITIONABLE, release, MODIFY_REQUEST_EXPR_REQUESTMEMORY="RequestMemory * 1.5")
    assert list(sw.replay(site, machine(4, 8192), jobs([1000])).attempts["slot_memory_mib"]) == [slot_mib]


def test_a_formula_that_htcondor_would_ignore_is_reported():
    run = sw.replay(policy(MODIFY_REQUEST_EXPR_REQUESTMEMORY="quantize(RequestMemory"), machine(4, 8192), jobs([1000]))
    assert "silently ignores MODIFY_REQUEST_EXPR_REQUESTMEMORY" in run.notes[0]


def test_a_formula_can_read_any_column_of_either_table():
    formula = 'quantize(RequestMemory, ifThenElse(Group == "cms", {Step}, {Step / 4}))'
    queue = jobs([100, 100], Group=["cms", "lhcb"])
    run = sw.replay(policy(MODIFY_REQUEST_EXPR_REQUESTMEMORY=formula), machine(4, 8192, Step_expr="Cpus * 250"), queue)
    assert list(run.attempts["slot_memory_mib"]) == [4 * 250, 3 * 250 // 4]
