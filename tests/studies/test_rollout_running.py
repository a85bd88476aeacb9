"""What a plan says of running jobs. The cases follow runs of HTCondor 25.7.2."""

from dataclasses import replace

import pandas as pd
import pytest

import slotwise as sw
from slotwise.studies.rollout import rollout_of
from tables import jobs, machine, policy

NODE = machine(8, 16_384)
UNLIMITED = "CGROUP_MEMORY_LIMIT_POLICY = none\n"
HOLD = "use POLICY : Hold_If_Memory_Exceeded\n"
TWO_OVER = jobs([256] * 5, peak_memory_mib=[270, 270, 4, 4, 4])


def stopped(plan):
    return dict(zip(plan.running_jobs["cause"], plan.running_jobs["jobs"], strict=True))


def is_called_harmless(plan):
    return "loses no job" in plan.verdict or "no running job is lost" in plan.verdict


@pytest.mark.parametrize(
    "lines",
    [
        HOLD,
        "PREEMPT = MemoryUsage > Memory",
        "SYSTEM_PERIODIC_HOLD = MemoryUsage > RequestMemory",
        "SYSTEM_PERIODIC_REMOVE_NAMES = Big\nSYSTEM_PERIODIC_REMOVE_Big = MemoryUsage > RequestMemory",
        # Running jobs keep their slots and requests, however much room the proposal gives to new ones.
        f"{HOLD}MODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(RequestMemory, {{1024}})",
        f"{HOLD}MEMORY = 32000",
    ],
)
def test_a_new_rule_stops_the_running_jobs_that_break_it(lines):
    plan = sw.rollout(policy(UNLIMITED), policy(UNLIMITED + lines), NODE, TWO_OVER)
    assert stopped(plan)["new rules"] == 2
    assert "it stops 2 of 5 jobs" in plan.verdict
    assert not is_called_harmless(plan)
    assert "condor_release" in plan.steps["what"].iloc[-2]


@pytest.mark.parametrize(
    ("today", "lines", "count"),
    [
        ("", "SYSTEM_PERIODIC_HOLD = MemoryUsage > 280", 0),  # In the queue, 270 MiB would show as 293.
        ("", "SYSTEM_PERIODIC_REMOVE = JobStatus == 1 && time() - QDate > 100", 0),
        ("", "use POLICY : Hold_If_Runtime_Exceeds(600)", 5),
        ("", "PREEMPT = MemoryUsage > Memory\nMAXJOBRETIREMENTTIME = 4000", 2),
        ("", "PREEMPT = MemoryUsage > Memory\nWANT_SUSPEND = true", 0),
        ("PREEMPT = MemoryUsage > Memory\nWANT_SUSPEND = true\n", "WANT_SUSPEND = false", 2),
    ],
)
def test_the_count_follows_the_rules_of_a_replay(today, lines, count):
    plan = sw.rollout(policy(UNLIMITED + today), policy(UNLIMITED + today + lines), machine(2, 4096), TWO_OVER)
    assert stopped(plan).get("new rules", 0) == count
    assert "not modelled" not in plan.verdict


def test_the_stock_hold_raises_no_doubt_where_classes_have_configs_of_their_own():
    today = policy(UNLIMITED).updated(where="node", WANT_SUSPEND="false && true")
    proposal = replace(today, statements=today.statements + policy(HOLD).statements)
    assert "not modelled" not in sw.rollout(today, proposal, pd.concat([NODE, NODE.assign(name="b")]), TWO_OVER).verdict


@pytest.mark.parametrize("preemption", ['RANK = Owner == "ann"', "PREEMPTION_REQUIREMENTS = RemoteUserPrio > 10"])
def test_a_shorter_retirement_is_not_harmless_where_jobs_preempt_each_other(preemption):
    today = policy(preemption, MAXJOBRETIREMENTTIME=259_200)
    plan = sw.rollout(today, today.updated(MAXJOBRETIREMENTTIME=0), NODE, TWO_OVER)
    assert plan.verdict.count("preemption by rank or priority") == 1 and not is_called_harmless(plan)


def test_a_rule_can_change_through_an_attribute_that_it_reads():
    today = policy(f"{UNLIMITED}Slack = 100\nSTARTD_ATTRS = Slack\nPREEMPT = MemoryUsage > Memory + Slack")
    assert stopped(sw.rollout(today, today.updated(Slack=0), NODE, TWO_OVER)) == {"new rules": 2}


def test_a_rule_for_one_class_stops_nothing_on_another():
    pool = pd.concat([NODE, machine(1, 100).assign(name="tiny")])
    plans = (
        sw.rollout(
            policy(UNLIMITED), policy(UNLIMITED).updated(where=name, PREEMPT="MemoryUsage > Memory"), pool, TWO_OVER
        )
        for name in ("node", "tiny")
    )
    assert [stopped(plan)["new rules"] for plan in plans] == [2, 0]


@pytest.mark.parametrize(
    ("today", "proposal"),
    [
        (HOLD, ""),
        ("", "CLAIM_WORKLIFE = 0"),
        ("", "SYSTEM_PERIODIC_VACATE = true"),
        (HOLD, f"{HOLD}START = RequestCpus > 0"),
        (UNLIMITED, ""),
    ],
)
def test_a_change_that_adds_no_such_rule_loses_no_job(today, proposal):
    assert is_called_harmless(sw.rollout(policy(today), policy(proposal), NODE, TWO_OVER))


@pytest.mark.parametrize(
    ("lines", "history", "reason"),
    [
        (HOLD, None, "Give the jobs"),
        ("MEMORY = 32000", None, "Give the jobs"),
        (HOLD, jobs([256]), "the memory use of 1 job is not known"),
        ("SUSPEND = true", TWO_OVER, "`SUSPEND` is not modelled"),
        ("MEMORY = 32000\nKILL = true", TWO_OVER, "`KILL` is not modelled"),
        ("use POLICY : Desktop", TWO_OVER, "`use POLICY : Desktop` is not modelled"),
        ("MEMORY = 32000\ninclude ifexist : absent.conf", TWO_OVER, "absent.conf"),
        ("PREEMPT = KeyboardIdle < 60", TWO_OVER, "KeyboardIdle"),
    ],
)
def test_what_was_not_shown_is_not_said(lines, history, reason):
    plan = sw.rollout(policy(UNLIMITED), policy(UNLIMITED + lines), NODE, history)
    assert reason in plan.verdict
    assert not is_called_harmless(plan)


@pytest.mark.parametrize(
    ("columns", "waiving"),
    [
        ({}, 0),
        ({"MaxJobRetirementTime": [0, 0, None]}, 2),
        ({"MaxJobRetirementTime": [1800, 86_400, None]}, 1),
        ({"NiceUser": [True, False, False]}, 1),
        ({"MaxJobRetirementTime_expr": ["RequestCpus - 1", None, None]}, 1),
    ],
)
def test_a_peaceful_restart_does_not_wait_for_a_job_that_waives_retirement(columns, waiving):
    plan = sw.rollout(policy(), policy(MEMORY=32_000), NODE, jobs([256] * 3, **columns))
    assert stopped(plan) == {"waived retirement": waiving}
    assert plan.running_jobs["running"][0] == pytest.approx(waiving, abs=0.1)
    assert is_called_harmless(plan) == (waiving == 0)


@pytest.mark.parametrize(
    "lines",
    [
        "JOB_TRANSFORM_NAMES = Nice\nJOB_TRANSFORM_Nice = SET MaxJobRetirementTime 0",
        "MaxJobRetirementTime = 0\nSUBMIT_ATTRS = MaxJobRetirementTime",
        "MAXJOBRETIREMENTTIME = -1",
    ],
)
def test_the_site_can_waive_it_for_them(lines):
    plan = sw.rollout(policy(lines), policy(lines, MEMORY=32_000), NODE, jobs([256] * 3))
    assert stopped(plan) == {"waived retirement": 3}


@pytest.mark.parametrize("edit", [{"VM_MEMORY": 4096}, {"VM_MAX_NUMBER": 4}, {"VM_TYPE": "xen"}])
def test_the_startd_reads_its_vm_knobs_only_when_it_starts(edit):
    today = policy("VM_TYPE = kvm\nVM_MEMORY = 512\nVM_MAX_NUMBER = 1")
    assert sw.rollout(today, today.updated(**edit), NODE).needs_restart


def test_jobs_that_would_never_start_come_first():
    assert sw.rollout(policy(), policy(MEMORY=100), NODE, TWO_OVER).verdict.startswith(
        "Under the proposal, 5 of 5 jobs would never start"
    )


def test_a_comparison_gives_the_plan_of_its_own_inputs():
    arguments = policy(UNLIMITED), policy(UNLIMITED + HOLD, MEMORY=32_000), NODE, TWO_OVER
    options = {"seed": 3, "assumptions": sw.Assumptions(limit_passed_at=0.9)}
    plan = rollout_of(sw.compare(*arguments, seeds=2, **options))
    assert plan.to_dict() == sw.rollout(*arguments, **options).to_dict()
    assert plan.standing == "unchecked"


def test_a_replay_that_the_history_contradicts_shows_no_restart_to_be_harmless():
    history = jobs([256] * 3, recorded_start_s=10)
    plan = sw.rollout(policy(MEMORY=100), policy(MEMORY=32_000), NODE, history)
    assert plan.standing == "contradicted"
    assert not is_called_harmless(plan)
