"""The knobs for groups and limits, whose names hold the site's own words and may have dots."""

import pytest

import slotwise as sw
from slotwise.policy.knobs import split_prefix
from tables import jobs, machine, policy

POOL = machine(4, 16384, count=6)
TREE = "GROUP_NAMES = a, a.x\nGROUP_QUOTA_a = 24\nGROUP_QUOTA_a.x = 24\nSW.X_LIMIT = 50\n"
QUEUE = jobs([1024] * 60, group="a.x", concurrency_limits="sw.x")


@pytest.mark.parametrize(
    "parts",
    [
        ("", "GROUP_QUOTA_a.x.y"),
        ("NEGOTIATOR", "GROUP_QUOTA_DYNAMIC_a.x"),
        ("", "SW.X_LIMIT"),
        ("NEGOTIATOR", "DB_LIMIT"),
        ("NEGOTIATOR", "SW.X_LIMIT"),
        ("STARTD", "MEMORY"),
    ],
)
def test_a_dot_in_a_groups_or_limits_name_is_no_prefix(parts):
    assert split_prefix(".".join(filter(None, parts))) == parts


@pytest.mark.parametrize("knob", ["GROUP_QUOTA_A.X", "SW.X_LIMIT"])
def test_a_change_is_replayed_and_planned_for_the_manager(knob):
    today, proposal = policy(TREE), policy(TREE, **{knob: 4})
    result = sw.compare(today, proposal, POOL, QUEUE, seeds=2)
    assert result.judgement == "worse" and "not replayed" not in f"{result.verdict} {result.cautions}"
    assert result.touched.set_index("knob")["jobs"].to_dict() == {knob: 60}
    plan = sw.rollout(today, proposal, POOL)
    assert plan.changes[["knob", "role", "takes_effect"]].to_numpy().tolist() == [[knob, "manager", "reconfig"]]
    assert list(plan.files["role"]) == ["manager"] and f"{knob} = 4" in plan.files["text"].iloc[0]


def test_a_slot_weight_is_planned_for_the_schedds_too_which_state_the_demand():
    plan = sw.rollout(policy(TREE), policy(TREE, SLOT_WEIGHT="Cpus + Memory / 4096"), POOL)
    assert set(plan.changes["role"]) == {"execute", "submit"}


def test_a_macro_that_ends_in_limit_is_no_concurrency_limit():
    today = policy("RAM_LIMIT = 0.9 * TotalMemory\nSTART = TARGET.RequestMemory < $(RAM_LIMIT)")
    assert not sw.check(today, POOL).of("error")
    assert set(sw.rollout(today, today.updated(RAM_LIMIT="0.8 * TotalMemory"), POOL).files["role"]) == {"execute"}


@pytest.mark.parametrize("line", ["GROUP_QUOTA_DYNAMIC_a.x = 50", "GROUP_QUOTA_a = half", "SW.X_LIMIT = ten"])
def test_a_value_that_would_stop_the_negotiator_is_an_error(line):
    site = policy(TREE.replace("GROUP_QUOTA_a.x = 24\n", "") + line)
    assert line.split()[0].upper() in [each.knob.upper() for each in sw.check(site, POOL).of("error")]
    with pytest.raises(sw.InputError, match="would not start"):
        sw.replay(site, POOL, QUEUE)


@pytest.mark.parametrize(
    ("config", "preempts"),
    [
        ("PREEMPTION_REQUIREMENTS = RemoteUserPrio > 1.2 * SubmitterUserPrio", True),
        ('RANK = Owner == "ann"', True),
        ("PREEMPTION_REQUIREMENTS = true\nNEGOTIATOR_CONSIDER_PREEMPTION = false", False),
        ("PREEMPTION_REQUIREMENTS = False\nRANK = 0", False),
    ],
)
def test_a_config_that_turns_preemption_on_gets_a_caution(config, preempts):
    result = sw.compare(policy(config), policy(config, CLAIM_WORKLIFE=0), POOL, QUEUE, seeds=2)
    assert any("Preemption is switched on" in each for each in result.cautions) == preempts


def test_switching_preemption_off_is_not_judged():
    today = policy("PREEMPTION_REQUIREMENTS = true")
    result = sw.compare(today, today.updated(NEGOTIATOR_CONSIDER_PREEMPTION="false"), POOL, QUEUE, seeds=2)
    assert "switches preemption by rank or priority, which is not replayed" in result.verdict


def test_a_new_factor_is_said_to_reach_only_new_submitters():
    result = sw.compare(policy(TREE), policy(TREE, GROUP_PRIO_FACTOR_a=10), POOL, QUEUE, seeds=2)
    assert any("condor_userprio -setfactor" in each for each in result.cautions)
