"""The counts that the schedd keeps of a job's past, from qmgmt.cpp and schedd.cpp of each release."""

import pytest

import slotwise as sw
from tables import PARTITIONABLE, jobs, machine, policy

NODE = machine(8, 16384)
HOLDS = PARTITIONABLE + "use POLICY : Hold_If_Memory_Exceeded\nCGROUP_MEMORY_LIMIT_POLICY = none\n"
RELEASES = "SYSTEM_PERIODIC_RELEASE = true\n"


def codes(config):
    return [each.code for each in sw.check(policy(config), NODE).of("error", "warning")]


@pytest.mark.parametrize(
    ("config", "loops"),
    [
        ("SYSTEM_PERIODIC_RELEASE = (NumHoldsByReason.JobOutOfResources ?: 0) < 3", False),
        ("SYSTEM_PERIODIC_RELEASE = (NumHoldsByReason.SystemPolicy ?: 0) < 3", True),
        (RELEASES + 'SYSTEM_PERIODIC_REMOVE = NumHoldsByReason["JobOutOfResources"] > 3', False),
        (RELEASES + "SYSTEM_PERIODIC_REMOVE = NumJobMatches > 5", False),
        (RELEASES + "SYSTEM_PERIODIC_REMOVE = CumulativeSlotTime > 1000", False),
    ],
)
def test_a_count_can_end_a_loop(config, loops):
    assert ("retry-never-ends" in codes(config)) == loops


@pytest.mark.parametrize(
    ("count", "release", "starts"),
    [("NumHolds", "9.0", 1), ("NumHolds", "10.0", 3), ("NumVacates", "24.0", 1), ("NumVacates", "25.0", 3)],
)
def test_a_release_without_the_count_never_releases_by_it(count, release, starts):
    site = policy(f"{HOLDS}SYSTEM_PERIODIC_RELEASE = {count} < 3", release)
    assert len(sw.replay(site, NODE, jobs([1000], peak_memory_mib=3000)).attempts) == starts


def test_a_request_can_grow_with_the_holds_for_memory():
    held = "(NumHoldsByReason.JobOutOfResources ?: 0)"
    told = sw.explain(policy(), NODE, f"request_memory = 2048 * (1 + {held})\nperiodic_release = {held} < 3\nqueue")
    assert any(outcome.endswith("asks for 4,096 MiB, then 6,144 MiB.") for outcome in told.steps["outcome"])


def test_a_usage_given_in_the_text_stands_until_a_run_reports_one():
    text = "+MemoryUsage = 800\nrequest_memory = MemoryUsage * 3 / 2\nperiodic_release = NumJobStarts < 2\nqueue"
    told = sw.explain(policy(), NODE, text)
    assert not any("can-be-undefined" in note for note in told.notes)
    assert any("If it is held for memory and released" in outcome for outcome in told.steps["outcome"])


@pytest.mark.parametrize("rule", ["(false)", "NumJobStarts > 3 &&"])
def test_the_plain_rule_needs_no_place_in_a_list(rule):
    assert "never-acts" not in codes(f"SYSTEM_PERIODIC_HOLD = {rule}")


def test_a_rule_with_a_stray_dollar_is_found():
    """condor_config_val leaves `$(JobStatus != 3)` as it is, and that does not parse."""
    assert codes("SYSTEM_PERIODIC_HOLD = $(JobStatus != 3) && NumJobStarts > 3") == ["unreadable"]
