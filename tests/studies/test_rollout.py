import shlex

import pandas as pd
import pytest

import slotwise as sw
from tables import jobs, machine, policy

POOL = pd.DataFrame({"name": ["small", "large"], "count": [10, 4], "cpus": [4, 32], "ram_mib": [8000, 64_000]})


def test_each_line_goes_to_its_role_with_what_it_needs():
    plan = sw.rollout(
        policy(), policy(MEMORY=9000, CLAIM_WORKLIFE=0, JOB_DEFAULT_REQUESTMEMORY=1, NEGOTIATOR_INTERVAL=30), POOL
    )
    assert plan.fragments == {
        "execute machines": "MEMORY = 9000\nCLAIM_WORKLIFE = 0\n",
        "submit machines": "JOB_DEFAULT_REQUESTMEMORY = 1\n",
        "the central manager": "NEGOTIATOR_INTERVAL = 30\n",
    }
    assert plan.changes.set_index("knob")["takes_effect"].to_dict() == {
        "CLAIM_WORKLIFE": "reconfig",
        "JOB_DEFAULT_REQUESTMEMORY": "the next condor_submit",
        "MEMORY": "restart",
        "NEGOTIATOR_INTERVAL": "reconfig",
    }
    assert plan.steps["commands"][0] == "condor_restart -peaceful -startd -name small-01 -name large-1"
    assert plan.batches["batch"].value_counts(sort=False).tolist() == [2, 4, 4, 4]
    assert plan.steps["step"].iloc[-2:].tolist() == ["The way back", "Verify"]
    assert plan.steps["commands"].iloc[-1].endswith("slotwise verify before after")


def test_a_reconfig_restarts_nothing():
    plan = sw.rollout(policy(), policy(CLAIM_WORKLIFE=0), POOL, jobs([100]))
    assert (plan.needs_restart, plan.costs) == (False, None)
    assert not plan.steps["commands"].str.contains("condor_restart").any()


@pytest.mark.parametrize(
    "proposal",
    [
        policy().updated(where="large", MEMORY=70_000),
        policy(MEMORY="$(DETECTED_MEMORY) * ($(DETECTED_CPUS) > 4 ? 2 : 1)"),
    ],
)
def test_only_machines_that_change_are_restarted(proposal):
    assert set(sw.rollout(policy(), proposal, POOL).batches["machine"]) == {f"large-{number}" for number in range(1, 5)}


def test_the_costs_of_a_restart_worked_by_hand():
    """One job of 100 hours on 4 cores is half done on average. Beside it, 3 cores idle."""
    costs = sw.rollout(policy(), policy(MEMORY=1), machine(4, 8000), jobs([100], runtime_s=360_000)).costs
    assert list(costs.values()) == pytest.approx([150, 180_000, 50, 1], rel=0.001)


def test_a_name_stays_one_word_in_a_command():
    name = "a'; rm -rf $HOME #"
    command = sw.rollout(policy(), policy(MEMORY=1), machine(4, 8000).assign(name=name)).steps["commands"][0]
    assert shlex.split(command)[-2:] == ["-name", name]


def test_a_vm_budget_is_checked_by_what_is_left_of_it():
    steps = sw.rollout(policy(), policy(VM_MEMORY=1024), machine(2, 2048)).steps.to_csv()
    assert "-af Name VM_Memory" in steps
    assert "DynamicSlot" not in steps


def test_a_macro_that_a_machine_picks_by_its_name_restarts_that_machine():
    today = policy("SPARE_a = 1\nRESERVED_MEMORY = $(SPARE_$(HOSTNAME):5)")
    plan = sw.rollout(today, today.updated(SPARE_a=100), POOL.assign(name=["a", "b"], count=1))
    assert (plan.needs_restart, plan.batches["machine"].tolist(), list(plan.files["role"])) == (
        True,
        ["a"],
        ["execute"],
    )


def test_a_class_that_no_machine_has_changes_nothing():
    assert "no value on any machine" in sw.rollout(policy(), policy().updated(where="lareg", MEMORY=1), POOL).verdict


def test_a_config_that_leaves_no_slot_can_be_mended():
    assert sw.rollout(policy("NUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1 = cpus=999"), policy(), POOL).needs_restart


def test_a_template_that_a_summary_names_is_no_file_to_edit(tmp_path):
    sections = {
        "/etc/condor/config.d/10-site": "CLAIM_WORKLIFE = 600",
        "AUTO_USE_FEATURE_PelicanRetryPolicy": "JOB_TRANSFORM_NAMES = PelicanRetry",
    }
    body = "".join(f"\n#\n# from {file}\n#\n{line}\n" for file, line in sections.items())
    (tmp_path / "summary").write_text(f"# condor_config_val $CondorVersion: 25.7.2 $\n{body}")
    today = sw.Policy.read(tmp_path / "summary", release="25.7")
    proposal = today.updated(
        JOB_TRANSFORM_NAMES="$(JOB_TRANSFORM_NAMES) Cap", JOB_TRANSFORM_Cap="SET RequestMemory 300"
    )
    plan = sw.rollout(today, proposal, machine(8, 16384))
    assert plan.edits.empty and "Cap" in plan.files["text"][0]


def test_a_machine_that_has_left_is_in_no_batch():
    pool = pd.DataFrame({"name": ["stays", "left", "leaves", "drained"], "cpus": 4, "ram_mib": 8000})
    pool = pool.assign(until_s=[None, 500, 5000, 500], recorded_memory_mib=[None, None, None, 8000])
    history = pd.DataFrame({"submit_s": [0, 1000], "runtime_s": 60, "cpus": 1})
    for given, planned in ((history, {"stays", "leaves", "drained"}), (None, {"stays", "drained"})):
        plan = sw.rollout(policy(), policy(MEMORY=9000), pool, given)
        assert set(plan.batches["machine"]) == planned
        assert "-name left" not in " ".join(plan.steps["commands"])


def test_a_few_machines_listed_by_name_get_one_canary_of_each_hardware():
    machines = pd.DataFrame({"name": list("abcdefgh"), "cpus": [32] * 4 + [16] * 4, "ram_mib": 64_000})
    batches = sw.rollout(policy(), policy(MEMORY=70_000), machines).batches
    assert batches.query("batch == 0")["machine"].tolist() == ["a", "e"]
