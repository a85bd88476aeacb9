"""Each knob's type and range. What HTCondor does with a bad value is from its source, as knobs.toml cites it."""

import re

import pytest

import slotwise as sw
from slotwise.policy.knobs import KNOBS, default_of
from slotwise.policy.releases import Release
from slotwise.policy.values import TYPES, flaw_in
from tables import jobs, machine, policy

NODE = machine(4, 8192)
OVER = jobs([1024], peak_memory_mib=2000)
CHECKED = [knob for knob in KNOBS.values() if knob.type not in ("text", "transform")]
SOUND = {"boolean": "true", "condition": "true", "list": "A", "slot type": "25%"}


def test_each_knob_is_described_in_known_words():
    for knob in KNOBS.values():
        assert knob.type in TYPES and bool(knob.choices) == (knob.type == "choice"), knob.name
        assert set(knob.bears_on) <= {"memory", "each job", "match"}, knob.name
        assert knob.taken_as is None or knob.if_invalid, knob.name


@pytest.mark.parametrize("release", ["6.8", "7.8", "8.2", "8.8", "10.0", "23.0", "24.0", "25.7", "25.14"])
def test_each_default_is_within_its_type(release):
    config = sw.Policy(release).resolved({"DETECTED_CPUS": "4", "DETECTED_CPUS_LIMIT": "4", "DETECTED_MEMORY": "8192"})
    assert not [name for name in KNOBS if default_of(name, config.release) and config.flaw(name)]


@pytest.mark.parametrize("knob", CHECKED, ids=lambda knob: knob.name)
def test_a_trailing_comment_is_a_flaw_in_any_knob(knob):
    name, release = re.sub(r"<\w+>", "A", knob.name.upper().replace("<N>", "1")), Release.named("25.14")
    sound = knob.choices[0] if knob.choices else SOUND.get(knob.type, "1")
    assert flaw_in(name, sound, release) is None
    assert "comment" in flaw_in(name, f"{sound} # why", release).next_step


@pytest.mark.parametrize("text", ["hard # enforce", '"hard"', "Hard", "hrad", "soft"])
def test_a_limit_policy_that_is_not_just_hard_sets_no_limit(text):
    bad = policy(CGROUP_MEMORY_LIMIT_POLICY=text)
    run = sw.replay(bad, NODE, OVER)
    assert run.summary["attempts_killed"] == 0 and "sets no memory limit" in str(run.notes)
    (found,) = sw.check(bad, NODE).of("error")
    assert found.code == "out-of-range" and "hard" in found.fix and "sets no memory limit" in found.example


def test_an_empty_limit_policy_is_the_default():
    assert sw.replay(policy("CGROUP_MEMORY_LIMIT_POLICY ="), NODE, OVER).summary["attempts_killed"] == 1


def test_soft_was_a_choice_once():
    assert not sw.check(policy("CGROUP_MEMORY_LIMIT_POLICY = soft", "10.0"), NODE).of("error")


@pytest.mark.parametrize(
    "line",
    [
        "PRIORITY_HALFLIFE = 0",
        "NEGOTIATOR_CYCLE_DELAY = -1",
        "NEGOTIATOR_INTERVAL = 3000000000",
        "NEGOTIATOR_DEPTH_FIRST = yes",
        "MEMORY = -5",
        "CLAIM_WORKLIFE = 600 # ten minutes",
    ],
)
def test_what_stops_a_daemon_stops_a_replay(line):
    knob = line.split()[0]
    with pytest.raises(sw.InputError, match=f"{knob}.*would not start"):
        sw.replay(policy(line), NODE, OVER)
    assert [(each.knob, each.line) for each in sw.check(policy(line), NODE).of("error")] == [(knob, 1)]


def test_a_periodic_rule_that_does_not_parse_is_ignored():
    rule = "SYSTEM_PERIODIC_REMOVE = JobStatus == 2"
    removed, ignored = (sw.replay(policy(each), NODE, jobs([1024])) for each in (rule, rule + " # all"))
    assert [each.jobs["finished"].iloc[0] for each in (removed, ignored)] == [False, True]
    assert "the schedd ignores it" in str(ignored.notes)


def test_a_worklife_that_gives_no_number_is_no_limit():
    assert policy('CLAIM_WORKLIFE = "600"').config.integer("CLAIM_WORKLIFE") == -1


def test_a_worklife_that_reads_the_slot_is_left_out():
    run = sw.replay(policy("CLAIM_WORKLIFE = ifThenElse(Cpus > 1, 0, 600)"), NODE, OVER)
    assert "Left out: `CLAIM_WORKLIFE" in str(run.notes)


def test_a_comment_is_found_in_the_macro_that_holds_it():
    (found,) = sw.check(policy("Spare = 1024 # for the OS\nRESERVED_MEMORY = $(Spare)"), NODE).of("error")
    assert (found.knob, found.line) == ("SPARE", 1) and found.fix.startswith("Write `SPARE = 1024`")


@pytest.mark.parametrize("text", ["1e400", "-1e400", 'real("NaN")'])
def test_a_default_request_beyond_all_numbers_is_an_error(text):
    assert sw.check(policy(JOB_DEFAULT_REQUESTMEMORY=text), NODE).of("error")
    with pytest.raises(sw.InputError, match="no finite number"):
        sw.replay(policy(JOB_DEFAULT_REQUESTMEMORY=text), NODE, jobs([None]))


def test_a_macro_that_a_host_picks_is_a_known_name():
    today = policy("SPARE_node = 1024\nRESERVED_MEMORY = $(SPARE_$(HOSTNAME))")
    result = sw.compare(today, today.updated(SPARE_node=2048), NODE, jobs([1024] * 8), seeds=2)
    assert "does not know this name" not in f"{result.verdict} {result.cautions}"


@pytest.mark.parametrize("line", ["DETECTED_CPUS_LIMIT = 1", "DETECTED_MEMORY = 1000"])
def test_a_typed_fact_is_named_and_planned_and_a_dumped_one_is_not(line):
    today, work = policy(), jobs([1024] * 8)
    assert line in sw.compare(today, policy(line), NODE, work, seeds=2).verdict
    assert line in "".join(sw.rollout(today, policy(line), NODE).files["text"])
    dump = policy(f"# Configuration from machine: node\n{line}")
    assert line not in str(sw.replay(dump, NODE, work).notes) and sw.rollout(today, dump, NODE).files.empty
