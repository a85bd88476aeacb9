"""Real runs of known policies, and synthetic histories in which it is known what was in force where and when."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import slotwise as sw
from recorded import TRIALS, stock_run, trial_policy
from reports import shown_text
from slotwise.studies.verify.signs import state_of
from small_site import answer, refusal
from tables import policy
from trial_sites import history, site

SLOT, MACHINE = "recorded_slot_mib", "recorded_machine"
FORMS = {
    "as a history": {},
    "no slot, no request": {"writes_default": False, "without": [SLOT]},
    "no slot": {"without": [SLOT]},
    "no request": {"writes_default": False},
    "starts alone": {"without": [SLOT, MACHINE, "recorded_end_s"]},
}
CLEAR = ("quantize-2048", "default-4096", "overcommit")
STOCK_RUNS = ("stock", "stock-repeat-1", "stock-repeat-2")
IS_LONG = bool(os.environ.get("SLOTWISE_VERIFY_ALL"))
QUANTUM = {"MODIFY_REQUEST_EXPR_REQUESTMEMORY": "quantize(RequestMemory, {4096})"}
MORE_MEMORY = {"MEMORY": "2 * $(DETECTED_MEMORY)"}
NODES = pd.DataFrame({"name": [f"node{number}" for number in range(4)], "cpus": 8, "ram_mib": 16384})
EPOCH_S, DAY_S = 1.7e9, 86400


def cases(configs, runs_of):
    """A few of each config, or all of them."""
    found = [(config, run, form) for config in configs for run in runs_of(config) for form in FORMS]
    return found if IS_LONG else found[:: 6 if len(found) <= 30 else 8]


@pytest.mark.parametrize(("config", "run", "form"), cases(CLEAR, lambda config: [config, f"{config}-repeat-1"]))
def test_a_real_change_is_as_predicted(config, run, form):
    result = sw.verify(site("stock", **FORMS[form]), site(config, run, **FORMS[form]))
    assert (result.judgement, result.standing, result.job_count) == ("as predicted", "checked", 220)
    # The three real stock runs of these jobs waited 71 to 85 s. So under the old policy the old default is back.
    assert 65 < result.table.set_index("figure")["old_policy"]["wait"] < 85


@pytest.mark.parametrize(("config", "run", "form"), cases(CLEAR, lambda _: STOCK_RUNS))
def test_a_new_config_with_a_stock_history_is_not_in_effect(config, run, form):
    result = sw.verify(site("stock", **FORMS[form]), site(config, run, **FORMS[form]))
    assert (result.judgement, result.standing) == ("not in effect", "checked")
    assert "yes" not in set(result.machines["in_effect"])


@pytest.mark.parametrize("run", ["worklife-0", "worklife-0-repeat-1"][: 1 + IS_LONG])
@pytest.mark.parametrize("form", list(FORMS)[: 5 if IS_LONG else 1])
def test_a_small_real_change_is_never_denied(run, form):
    result = sw.verify(site("stock", **FORMS[form]), site("worklife-0", run, **FORMS[form]))
    assert result.judgement in ("as predicted", "cannot tell")


def test_the_tools_own_output_shows_that_no_startd_has_restarted():
    before, after = (sw.Scenario(trial_policy(name), *stock_run()) for name in ("stock", "overcommit"))
    result = sw.verify(before, after)
    assert result.judgement == "not in effect"
    assert set(result.machines["by_slot_ads"]) == set(result.machines["by_jobs"]) == {"old"}
    assert "condor_restart -peaceful" in result.next_steps[0]
    assert len(result.cautions) == 1 and "no job that was submitted after" in result.cautions[0]


def test_with_no_change_there_is_nothing_to_confirm():
    result = sw.verify(site("stock"), site("stock", "stock-repeat-1"))
    assert result.judgement == "cannot tell" and "no change" in result.verdict


def test_a_history_of_a_third_policy_is_not_as_predicted():
    assert sw.verify(site("stock"), site("default-4096", "quantize-2048", **FORMS["starts alone"])).judgement != (
        "as predicted"
    )
    assert sw.verify(site("stock"), site("quantize-2048", "overcommit")).judgement == "not in effect"


def test_a_line_that_is_not_modelled_blocks_the_confirmation():
    after = site("quantize-2048")
    result = sw.verify(site("stock"), replace(after, policy=after.policy.updated(RANK="Memory")))
    assert result.judgement == "cannot tell" and "RANK" in result.verdict


def test_a_contradicted_earlier_history_opens_the_verdict():
    result = sw.verify(site("stock", "quantize-2048"), site("default-4096"))
    assert (result.judgement, result.standing) == ("cannot tell", "contradicted")
    assert result.verdict.startswith("The earlier history contradicts")


def test_jobs_that_record_nothing_are_unchecked():
    bare = {"without": [SLOT, MACHINE, "recorded_start_s", "recorded_end_s"]}
    result = sw.verify(site("stock", **bare), site("default-4096", **bare))
    assert (result.judgement, result.standing, result.default_in_force) == ("cannot tell", "unchecked", "new")
    assert "no recorded waits" in repr(result)


def lived(config, day, count=400, machines=NODES):
    """A synthetic day of jobs, with a replay of it as the history."""
    rng = np.random.default_rng(day)
    jobs = pd.DataFrame(
        {
            "job": [f"{day}.{number}" for number in range(count)],
            "user": rng.choice(["ada", "bo", "cy"], count),
            "submit_s": EPOCH_S + day * DAY_S + np.sort(rng.integers(0, 30 * count, count)),
            "runtime_s": rng.integers(600, 1800, count),
            "cpus": 1,
            "request_memory_mib": rng.choice([np.nan, 2500, 3000, 5000], count),
        }
    )
    runs = sw.replay(config, machines, jobs, seed=77).attempts.set_index("job").loc[jobs["job"]].reset_index()
    return jobs.assign(
        request_memory_mib=runs["request_memory_mib"],
        recorded_start_s=runs["start_s"],
        recorded_slot_mib=runs["slot_memory_mib"],
        recorded_machine=runs["machine"],
    )


def verified(new, later, old=None, machines=NODES, **options):
    old = old or policy()
    return sw.verify(sw.Scenario(old, NODES, lived(old, 0)), sw.Scenario(new, machines, later), **options)


@pytest.mark.parametrize("change", [QUANTUM, MORE_MEMORY, {"MEMORY": 9000}], ids=["quantum", "more", "less"])
def test_the_jobs_show_that_only_one_machine_has_the_change(change):
    result = verified(policy(**change), lived(policy().updated(where="node2", **change), 1))
    assert result.machines["in_effect"].tolist() == ["no", "no", "yes", "no"]
    assert result.judgement == "not in effect" and "only partly" in result.verdict


def test_a_config_for_the_canary_alone_leaves_the_others_unchanged():
    canary = policy().updated(where="node2", **QUANTUM)
    result = verified(canary, lived(canary, 1))
    assert result.machines["in_effect"].tolist() == ["unchanged", "unchanged", "yes", "unchanged"]
    assert result.judgement != "not in effect" and "changes 1 of 4 machines" in result.verdict


@pytest.mark.parametrize(
    "change", [QUANTUM, MORE_MEMORY, {"JOB_DEFAULT_REQUESTMEMORY": 6000}], ids=["quantum", "memory", "default"]
)
def test_the_days_before_the_change_are_left_out(change):
    new = policy(**change)
    result = verified(new, pd.concat([lived(policy(), 0), lived(policy(), 1), lived(new, 2)], ignore_index=True))
    assert result.judgement == "as predicted"
    assert 0 <= result.since_s - (EPOCH_S + 2 * DAY_S) < 3600 and 300 < result.job_count <= 400


def test_a_change_that_was_taken_back_is_not_in_effect():
    later = pd.concat([lived(policy(**QUANTUM), 1), lived(policy(), 2)], ignore_index=True)
    assert verified(policy(**QUANTUM), later).judgement == "not in effect"


def test_a_restart_after_the_last_job_is_too_recent_to_judge():
    restarted = NODES.assign(recorded_memory_mib=32768, startd_start_s=EPOCH_S + 2 * DAY_S)
    result = verified(policy(**MORE_MEMORY), lived(policy(), 1), machines=restarted)
    assert (result.judgement, result.job_count, set(result.machines["in_effect"])) == ("cannot tell", 0, {"yes"})


def test_a_gain_that_does_not_arrive_is_not_as_predicted():
    new = policy(**MORE_MEMORY)
    later = lived(new, 1)
    later = later.assign(recorded_start_s=later["recorded_start_s"] + 4000)
    result = verified(new, later, machines=NODES.assign(recorded_memory_mib=32768, startd_start_s=EPOCH_S + DAY_S / 2))
    assert (result.judgement, result.standing) == ("not as predicted", "contradicted")
    # With no slot ads, nothing shows that the first third of the jobs came after the change.
    assert "may begin before the change" in verified(new, later).verdict


def test_new_machines_get_no_credit_for_the_change():
    """The waits vanish with three times the machines, under either policy."""
    more = pd.DataFrame({"name": [f"node{number}" for number in range(12)], "cpus": 8, "ram_mib": 16384})
    new = policy(MEMORY="1.05 * $(DETECTED_MEMORY)")
    result = verified(new, lived(new, 1, machines=more), machines=more)
    wait = result.table.set_index("figure").loc["wait"]
    assert wait["recorded"] < wait["earlier"] / 5 and not wait["differs"]
    assert result.judgement == "cannot tell" and "to 12 machines" in result.other_changes[0]


def test_a_user_who_always_typed_the_new_default_keeps_it_under_the_old_policy():
    old, new = (policy(JOB_DEFAULT_REQUESTMEMORY=mib) for mib in (1024, 4096))

    def scenario(config, default_mib):
        requests = pd.DataFrame({"user": ["typist", "other"] * 20, "request_memory_mib": [4096, default_mib] * 20})
        times = {"submit_s": np.arange(40) * 5000, "recorded_start_s": np.arange(40) * 5000 + default_mib / 100}
        return sw.Scenario(
            config, NODES, requests.assign(**times, runtime_s=60, cpus=1).eval(f"{SLOT} = request_memory_mib")
        )

    slots = sw.verify(scenario(old, 1024), scenario(new, 4096)).table.set_index("figure").loc["slot size"]
    assert (slots["old_policy"], slots["new_policy"]) == ((4096 + 1024) / 2, 4096)
    assert sw.verify(scenario(old, 1024), scenario(new, 1024)).judgement == "not in effect"


@pytest.mark.parametrize("seed", range(20))
def test_a_few_stray_signs_neither_turn_a_state_nor_move_its_date(seed):
    rng = np.random.default_rng(seed)
    turn = int(rng.integers(50, 150))
    weights = np.where(np.arange(200) < turn, -1.0, 1.0) * rng.choice([1, -1], 200, p=[0.95, 0.05])
    signs = pd.DataFrame({"time_s": np.arange(200), "weight": weights}).sample(frac=1, random_state=seed)
    assert state_of(signs).policy == "new" and abs(state_of(signs).since_s - turn) <= 8
    assert state_of(signs.eval("weight = -weight")).policy == "old"
    assert state_of(signs.assign(weight=np.where(signs["time_s"] % 2, 1, -1))).policy == ""


@pytest.mark.parametrize("since_s", [1e12, float("nan"), "yesterday"])
def test_a_moment_after_all_jobs_is_refused(since_s):
    with pytest.raises(sw.InputError, match="no job of the later history"):
        sw.verify(site("stock"), site("overcommit"), since_s=since_s)


def test_two_folders_are_all_that_the_command_needs_and_the_report_has_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, name, release in (("before", "stock", "25.6.1"), ("after", "overcommit", "25.7.2")):
        Path(folder).mkdir()
        Path(folder, "version").write_text(f"$CondorVersion: {release} 2026-03-16 $")
        history(name).to_csv(Path(folder, "jobs.csv"), index=False)
        for file in ("machines.csv", f"{name}/policy.conf"):
            shutil.copy(TRIALS / file, folder)
    result = sw.verify(sw.read_site("before"), sw.read_site("after"), since_s=1, seed=2)
    text = shown_text(sw.report(result, "report.html", keep_names=True))
    command = re.search(r"slotwise (verify before after .*?) --report", text)[1]
    assert answer(command) == result.to_dict()
    assert result.judgement == answer("verify before after")["judgement"] == "as predicted"
    assert "25.6.1 to 25.7.2" in result.other_changes[0]
    assert "nowhere" in refusal("verify before nowhere")
