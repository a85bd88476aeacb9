"""A fix never advises what the config does already."""

import pytest

import slotwise as sw
from recorded import SITE
from sharing_traps import POOL, quotas
from tables import jobs, policy

STATIC = "use FEATURE : StaticSlots"
TYPE = "NUM_SLOTS_TYPE_1 = 4\nSLOT_TYPE_1 = cpus=1,mem="
TOO_LARGE, IN_GB = jobs([1000], peak_memory_mib=20_000), jobs([2], peak_memory_mib=1900)
REFUSING = "GROUP_ACCEPT_SURPLUS = true\nGROUP_ACCEPT_SURPLUS_a = false\nGROUP_ACCEPT_SURPLUS_b = false"
NESTED = "GROUP_NAMES = a, a.x, b\nGROUP_QUOTA_b = 8\n"
GUARDED = "SYSTEM_PERIODIC_HOLD = MemoryUsage =!= UNDEFINED && MemoryUsage > Owner"

# A code and its advice, a config that needs the advice, one that follows it and is at fault all the same, and jobs.
CASES = [
    ("memory-not-there", "Derive it", "MEMORY = 24576", "MEMORY = $(DETECTED_MEMORY) + 8192", None),
    (
        "memory-not-there",
        "Derive it",
        "R = 16384\nMEMORY = $(R) + 1",
        "R = $(DETECTED_MEMORY)\nMEMORY = $(R) + 1",
        None,
    ),
    (
        "memory-not-there",
        "round down",
        "MEMORY = quantize($(DETECTED_MEMORY), 1000)",
        "MEMORY = $(DETECTED_MEMORY) / 1000 * 1000 + quantize(5000, 1000)",
        None,
    ),
    ("layout-does-not-fit", "use shares", TYPE + "5000", TYPE + "30%", None),
    ("outgrows-every-slot", "partitionable", STATIC, "", TOO_LARGE),
    ("wrong-units", "Set SUBMIT_REQUEST_MISSING_UNITS", "", "SUBMIT_REQUEST_MISSING_UNITS = warn", IN_GB),
    ("can-be-undefined", "Guard", "SYSTEM_PERIODIC_HOLD = MemoryUsage > RequestMemory", GUARDED, None),
    ("quotas-below-pool", "GROUP_ACCEPT_SURPLUS = true", quotas(4, 4), quotas(4, 4) + REFUSING, None),
    ("group-without-quota", "`a` accept", NESTED, NESTED + "GROUP_ACCEPT_SURPLUS_a = true", jobs([1], group="a.x")),
]


def fixes(code, config, history=None):
    return " ".join(each.fix for each in sw.check(policy(config), POOL, history) if each.code == code)


@pytest.mark.parametrize(("code", "advice", "needing", "following", "history"), CASES, ids=[each[0] for each in CASES])
def test_advice_is_given_only_to_a_config_that_does_not_follow_it(code, advice, needing, following, history):
    assert advice in fixes(code, needing, history)
    other_fixes = fixes(code, following, history)
    assert other_fixes and advice not in other_fixes


def test_a_new_line_that_loses_to_a_prefixed_one_is_told_to_set_that():
    today, machines, _ = sw.read_site(SITE)
    knob, text = "MODIFY_REQUEST_EXPR_REQUESTMEMORY", "quantize(RequestMemory, {1024})"

    def found(proposal):
        return [each for each in sw.check(proposal, machines, baseline=today) if each.code == "never-acts"]

    [losing] = found(today.updated(**{knob: text}))
    assert "node01" in losing.example and "{256}" in losing.example and f"STARTD.{knob}" in losing.fix
    assert not found(today.overridden({knob: text})) and not found(today)
    assert not found(today.updated(where="node02.example.org", **{knob: text}))


def test_a_formula_that_adds_to_the_ram_is_told_by_how_much():
    assert "adds 8,192 MiB to the RAM" in fixes("memory-not-there", "MEMORY = $(DETECTED_MEMORY) + 8192")
