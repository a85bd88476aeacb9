import pandas as pd
import pytest

import slotwise as sw
from recorded import cases, machine_of
from tables import machine, policy


@pytest.mark.parametrize("case", cases("layouts.jsonl"))
def test_agrees_with_a_real_startd(case):
    site, observed = policy(case["config"]), case["observed"]
    if observed["outcome"] == "exited":
        with pytest.raises(sw.InputError, match=r"line \d"):
            sw.slots(site, machine_of(case))
        return
    if observed["outcome"] == "unresponsive":
        with pytest.raises(sw.InputError, match="would hang"):
            sw.slots(site, machine_of(case))
        return
    table = sw.slots(site, machine_of(case))
    expected = [(slot["SlotType"].lower(), slot["Cpus"], slot["Memory"]) for slot in observed["slots"]]
    if case["id"] == "backfill":  # It is advertised, but takes no jobs in a replay.
        assert "backfill" in table.attrs["notes"][0]
    assert list(zip(table["kind"], table["cpus"], table["memory_mib"], strict=True)) == expected


def test_7_8_has_a_static_slot_for_each_core():
    table = sw.slots(policy(release="7.8"), machine(4, 3070))
    assert list(table["memory_mib"]) == [767] * 4
    assert set(table["kind"]) == {"static"}


def test_each_machine_of_a_class_has_a_name_of_its_own():
    assert list(sw.slots(policy(), machine(2, 2048, count=10))["machine"][[0, 9]]) == ["node-01", "node-10"]


def test_formulas_are_worked_out_for_each_class():
    classes = pd.DataFrame({"name": ["small", "large"], "cpus": [4, 8], "ram_mib": [10_000, 100_000]})
    site = policy(RESERVED_MEMORY="max({2048, $(DETECTED_MEMORY) / 20})")
    assert list(sw.slots(site, classes)["memory_mib"]) == [7952, 95_000]


def test_slots_that_do_not_fit_are_reported():
    table = sw.slots(policy(SLOT_TYPE_1="cpus=1, mem=4096", NUM_SLOTS_TYPE_1=8), machine(8, 16384))
    assert "only 4 of 8 slots" in table.attrs["notes"][0]


def test_num_cpus_is_not_applied_again_to_advertised_cores():
    doubled = policy(NUM_CPUS="2 * $(DETECTED_CPUS)")
    assert list(sw.slots(doubled, machine(16, 16384))["cpus"]) == [32]
    advertised = machine(16, 16384, cpus_are_advertised=True, DetectedCpus=8)
    assert list(sw.slots(doubled, advertised)["cpus"]) == [16]
    assert "NUM_CPUS is not applied" in sw.slots(doubled, advertised).attrs["notes"][0]
    assert list(sw.slots(policy(NUM_CPUS="3 * $(DETECTED_CPUS)"), advertised, baseline=doubled)["cpus"]) == [24]


def test_machines_of_one_size_can_differ_by_name():
    site = policy(PREFIX="$SUBSTR(HOSTNAME,0,3)", MEMORY='("$(PREFIX)" == "big" ? 2 : 1) * $(DETECTED_MEMORY)')
    hosts = pd.DataFrame({"name": ["big01", "std01"], "cpus": 8, "ram_mib": 1000})
    assert list(sw.slots(site, hosts)["memory_mib"]) == [2000, 1000]
