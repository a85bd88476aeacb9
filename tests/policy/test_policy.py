import pickle

import pytest

import slotwise as sw
from slotwise.policy.unmodelled import unmodelled_lines

STOCK = sw.Policy(release="25.7")
BY_SIZE = "BIG = $(DETECTED_MEMORY) > 32000\nif $INT(BIG)\nRESERVED_MEMORY = 4096\nelse\nRESERVED_MEMORY = 512\nendif\n"


@pytest.mark.parametrize(
    ("release", "knob", "expected"),
    [
        ("25.7.2", "JOB_DEFAULT_REQUESTMEMORY", "128"),
        ("25.10", "JOB_DEFAULT_REQUESTMEMORY", "128"),
        (
            "25.1",
            "JOB_DEFAULT_REQUESTMEMORY",
            "ifthenelse(MemoryUsage =!= UNDEFINED,MemoryUsage,(ImageSize+1023)/1024)",
        ),
        ("7.8", "MODIFY_REQUEST_EXPR_REQUESTMEMORY", "quantize(RequestMemory,{TotalSlotMemory / TotalSlotCpus / 4})"),
        ("7.9.2", "MODIFY_REQUEST_EXPR_REQUESTMEMORY", "quantize(RequestMemory,{128})"),
        ("7.8", "CLAIM_WORKLIFE", None),
        ("10.0", "CGROUP_MEMORY_LIMIT_POLICY", "none"),
        ("23.0", "CGROUP_MEMORY_LIMIT_POLICY", "hard"),
    ],
)
def test_defaults_follow_the_release(release, knob, expected):
    assert sw.Policy(release=release).expand(knob) == expected


@pytest.mark.parametrize("release", [None, "latest", "25", 25.10, "6.6"])
def test_the_release_is_never_guessed(release):
    with pytest.raises(sw.InputError, match="release"):
        sw.Policy.parse("", release=release)


def test_updating_leaves_the_original_alone():
    proposal = STOCK.updated(claim_worklife="$(CLAIM_WORKLIFE) / 2")
    assert STOCK.expand("CLAIM_WORKLIFE") == "1200"
    assert STOCK.diff(proposal) == {"CLAIM_WORKLIFE": ("1200", "1200 / 2")}
    assert pickle.loads(pickle.dumps(proposal)) == proposal


def test_the_installers_names_are_the_same_knobs():
    policy = sw.Policy.parse("VMMEMORY = 512\nVM_MEMORY = $(VMMEMORY) * 2", release="7.8").updated(VMMAXNUMBER=2)
    assert policy.expand("vmmemory") == "512 * 2"
    assert policy.to_config() == "VM_MEMORY = 512 * 2\nVM_MAX_NUMBER = 2\n"


def test_hardware_stays_symbolic_without_a_machine():
    assert STOCK.updated(MEMORY="2 * $(DETECTED_MEMORY)").expand("MEMORY") == "2 * $(DETECTED_MEMORY)"


def test_an_if_is_decided_for_each_machine():
    policy = sw.Policy.parse(BY_SIZE, release="25.7")
    for copy in (policy, sw.Policy.parse(policy.to_config(), release="25.7")):
        assert [copy.expand("RESERVED_MEMORY", {"cpus": 4, "ram_mib": ram}) for ram in (8000, 64000)] == ["512", "4096"]
    with pytest.raises(sw.InputError, match="differs between machines"):
        policy.expand("RESERVED_MEMORY")
    assert list(policy.diff(sw.Policy.parse(BY_SIZE.replace("512", "256"), release="25.7"))) == ["RESERVED_MEMORY"]


def test_a_fragment_means_the_same_on_top_of_its_own_source():
    source = "CLAIM_WORKLIFE = $(CLAIM_WORKLIFE) * 2\nuse POLICY : Hold_If_Memory_Exceeded\n"
    policy = sw.Policy.parse(source, release="25.7")
    assert policy.diff(sw.Policy.parse(source + policy.to_config(), release="25.7")) == {}


def test_a_fragment_can_hold_only_the_changes():
    today = sw.Policy.parse("RESERVED_MEMORY = 1024\nSTART = false", release="25.7")
    assert today.updated(MEMORY=5000).to_config(since=today) == "MEMORY = 5000\n"
    assert STOCK.updated(RESERVED_MEMORY=1024).updated(MEMORY=1).to_config(since=today) == "MEMORY = 1\nSTART = True\n"


@pytest.mark.parametrize("value", ["1\nSTART = false", "1 \\", "1\n@end0\nSTART = false"])
def test_a_value_cannot_set_another_knob(value):
    written = STOCK.updated(MEMORY=value, RESERVED_MEMORY=7).to_config()
    again = sw.Policy.parse(written, release="25.7")
    assert STOCK.diff(again) == {"MEMORY": (None, value.removesuffix(" \\")), "RESERVED_MEMORY": ("0", "7")}


def test_lines_that_are_not_modelled_are_listed():
    text = "CONSUMPTION_POLICY = false\nFLOCK_TO = physics\nuse POLICY : Desktop\nuse ROLE : Execute\nLOG = /tmp"
    desktop, flocking = unmodelled_lines(sw.Policy.parse(text, release="25.7"))
    assert "Desktop` (line 3)" in desktop
    assert "FLOCK_TO = physics` (line 2)" in flocking
