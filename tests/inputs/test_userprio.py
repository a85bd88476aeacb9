"""condor_userprio, as recorded and as worked by hand."""

import random

import pandas as pd
import pytest

import slotwise as sw
from recorded import SITE
from slotwise.inputs.condor.userprio import read_accounts, with_accounts

START_S, HOUR_S = 1_700_000_000, 3600


def accounts_of(at_s, **priorities):
    lines = [f"LastUpdate = {at_s}"]
    for number, (name, priority) in enumerate(priorities.items(), 1):
        lines += [f'Name{number} = "{name}@x"', f"Priority{number} = {10 * priority}", f"PriorityFactor{number} = 10.0"]
    return read_accounts(["\n".join(lines) + "\n"], "file")


def jobs_of(*runs):
    table = pd.DataFrame(runs, columns=["user", "recorded_start_s", "runtime_s", "cpus"])
    return table.assign(submit_s=START_S, recorded_start_s=table["recorded_start_s"] + START_S)


@pytest.mark.parametrize("name", ["userprio_long", "userprio_long_modular", "userprio_negotiator_long"])
def test_each_form_gives_the_same_submitters(name):
    accounts = read_accounts([(SITE / f"{name}.txt").read_text()], name).set_index("submitter")
    assert accounts["real_priority"].to_dict() == pytest.approx(
        {"group_bio.carol": 0.501188, "group_physics.alice": 0.501675, "group_physics.bob": 0.502468}
    )
    assert (set(accounts["priority_factor"]), set(accounts["at_s"])) == ({1000}, {1798850155})
    assert accounts["submitter_ceiling"].isna().all()


def test_it_can_be_given_beside_a_history(tmp_path):
    text = (SITE / "userprio_long.txt").read_text().replace("Ceiling5 = -1", "Ceiling5 = 3")
    (tmp_path / "prio").write_text(text.replace("PriorityFactor6 = 1000.0", "PriorityFactor6 = 20.0"))
    jobs = sw.read_jobs([SITE / "history_long.txt", tmp_path / "prio"])
    first = jobs.groupby("user")[["priority_factor", "submitter_ceiling"]].first().fillna(-1)
    assert first.to_numpy().tolist() == [[1000, 3], [20, -1], [1000, -1]]


def test_the_historys_own_usage_is_not_counted_twice():
    # In one half-life, 8 cores add 4, and what was there halves. So ada began at 20 and grace at the least.
    jobs = jobs_of(("ada", 0, HOUR_S, 8), ("grace", 0, HOUR_S, 8), ("new", 0, 1, 1))
    jobs = with_accounts(jobs, accounts_of(START_S + HOUR_S, ada=14, grace=4.25), HOUR_S)
    assert jobs["submitter_priority"].fillna(-1).tolist() == pytest.approx([20, 0.5, -1])
    assert "does not list 1 submitter" in jobs.attrs["notes"][0]


def test_an_earlier_run_of_the_tool_decays_to_the_start():
    accounts = pd.concat([accounts_of(START_S - HOUR_S, ada=12), accounts_of(START_S + 90 * HOUR_S, ada=1)])
    assert with_accounts(jobs_of(("ada", 0, 60, 1)), accounts, HOUR_S)["submitter_priority"].tolist() == [6]


def test_usage_from_long_after_the_start_is_not_taken_for_the_starts():
    jobs = with_accounts(jobs_of(("ada", 0, 60, 1)), accounts_of(START_S + 30 * HOUR_S, ada=500), HOUR_S)
    assert "submitter_priority" not in jobs and jobs["priority_factor"].tolist() == [10]
    assert "too far" in jobs.attrs["notes"][0]


@pytest.mark.parametrize("seed", range(20))
def test_the_accountants_steps_are_worked_back(seed):
    draw = random.Random(seed)
    runs = [("ada", 60 * draw.randrange(90), 60 * draw.randrange(1, 60), draw.randint(1, 8)) for _ in range(5)]
    first = priority = draw.choice([0.5, 5, 80])
    for now_s in range(0, 2 * HOUR_S, 60):
        cores = sum(cpus for _, start_s, runtime_s, cpus in runs if start_s <= now_s < start_s + runtime_s)
        priority = max(cores + (priority - cores) * 0.5 ** (60 / HOUR_S), 0.5)
    jobs = with_accounts(jobs_of(*runs), accounts_of(START_S + 2 * HOUR_S, ada=priority), HOUR_S)
    assert jobs["submitter_priority"][0] == pytest.approx(first, rel=0.01)


def test_a_damaged_number_is_named():
    with pytest.raises(sw.InputError, match="file, line 2: PriorityFactor is `1,000`"):
        read_accounts(['Name1 = "a@x"\nPriorityFactor1 = 1,000\n'], "file")
