"""The ledger by machine class."""

import numpy as np
import pandas as pd
import pytest

import slotwise as sw
from tables import INSTANT, jobs, policy

CLASSES = pd.DataFrame({"name": ["lean", "rich"], "count": [2, 1], "cpus": 4, "ram_mib": [4096, 16384]})
DRAINING = "DEFRAG_DRAINING_MACHINES_PER_HOUR = 6\nMAXJOBRETIREMENTTIME = 86400\n"
CAPPED = "GROUP_NAMES = a, b\nGROUP_QUOTA_a = 2\nGROUP_QUOTA_b = 5\nCLAIM_PARTITIONABLE_LEFTOVERS = false\n"


def shares(result, side, name, resource="cpus"):
    lines = result.by_class.query("demand == 'saturated' and resource == @resource and `class` == @name")
    return (lines[side] / lines[side].sum()).set_axis(lines["line"])


def test_cores_are_stranded_on_the_class_that_lacks_memory():
    more = policy(MEMORY="1.5 * $(DETECTED_MEMORY)")
    result = sw.compare(policy(), more, CLASSES, jobs([2048] * 600), seeds=2, assumptions=INSTANT)
    assert shares(result, "baseline", "lean")[["used", "stranded"]].tolist() == pytest.approx([0.5, 0.5], abs=0.02)
    assert shares(result, "proposal", "lean")[["used", "stranded"]].tolist() == pytest.approx([0.75, 0.25], abs=0.02)
    assert shares(result, "baseline", "rich")["stranded"] == 0
    assert shares(result, "baseline", "rich", "memory")["stranded"] == pytest.approx(0.5, abs=0.02)
    assert "By machine class" in str(result)


@pytest.mark.parametrize("config", ["", DRAINING, CAPPED, CAPPED + DRAINING], ids=range(4))
@pytest.mark.parametrize("stays", [{}, {"from_s": [0, 5000], "until_s": [60_000, None]}], ids=["fixed", "changing"])
def test_the_classes_add_up_to_the_ledger_and_each_to_its_capacity(config, stays):
    random = np.random.default_rng(1)
    times = {"submit_s": random.integers(0, 40_000, 300), "runtime_s": random.integers(60, 3000, 300)}
    drawn = jobs(random.choice([500, 1500, 3000], 300), group=random.choice(["a", "b"], 300), **times)
    result = sw.compare(policy(), policy(config), CLASSES.assign(**stays), drawn, seeds=2)
    keys, sides = ["demand", "resource", "line"], ["baseline", "proposal"]
    summed, ledger = (table.groupby(keys)[sides].sum() for table in (result.by_class, result.ledger))
    pd.testing.assert_frame_equal(summed, ledger, atol=1e-5, rtol=1e-7)
    assert (ledger["proposal"]["saturated", "cpus", "draining"] > 0) == (DRAINING in config)
    assert (ledger["proposal"]["saturated", "cpus", "withheld"] > 0) == (CAPPED in config)
    if not stays:
        cores = result.by_class.query("resource == 'cpus'").groupby("class")["proposal"].sum()
        assert cores["lean"] == pytest.approx(2 * cores["rich"])


def test_a_class_that_only_the_proposal_has_is_empty_today():
    today, later = (sw.Scenario(policy(), each, jobs([2048] * 60)) for each in (CLASSES[:1], CLASSES))
    rich = sw.compare(today, later, seeds=2).by_class.query("`class` == 'rich'")
    assert rich["baseline"].eq(0).all() and rich["proposal"].sum() > 0
