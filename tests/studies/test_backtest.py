import pandas as pd
import pytest

import slotwise as sw
from recorded import RECORDINGS, stock_run, trial_policy
from slotwise.metrics.group_agreement import Groups
from tables import jobs, machine, policy


def test_the_stock_run_agrees():
    result = sw.backtest(trial_policy("stock"), *stock_run())
    assert (result.agrees, result.causes) == (True, {})
    assert result.table.set_index("figure")["recorded"]["slot size"] == pytest.approx(3394, abs=1)
    assert "agrees" in repr(result)


@pytest.mark.parametrize(
    ("name", "rows", "cause", "evidence"),
    [
        ("quantize-2048", slice(None), "a quantum that the recorded slots contradict", "a step of 128 MiB"),
        ("stock", slice(2), "other machines", "2 machines that the inventory lacks"),
        ("stock", slice(2, 4), "other machines", "2 machines that the inventory lacks"),
        ("overcommit", slice(None), "less memory than this policy advertises", "restarts"),
    ],
)
def test_a_mismatch_is_found_and_its_cause_named(name, rows, cause, evidence):
    machines, history = stock_run()
    result = sw.backtest(trial_policy(name), machines[rows], history)
    assert result.agrees is False
    assert next(iter(result.causes)) == cause
    assert cause in result.verdict
    assert evidence in result.causes[cause]


def test_half_of_the_machines_under_other_names_is_found_too():
    machines, history = stock_run()
    result = sw.backtest(
        trial_policy("stock"), machines[:2].assign(name=["a", "b"]), history.drop(columns="recorded_machine")
    )
    assert "cores were busy at once" in result.causes["other machines"]


def test_a_history_that_lacks_two_users_has_missing_jobs():
    machines, history = stock_run()
    result = sw.backtest(trial_policy("stock"), machines, history[history["user"] == history["user"][0]])
    assert "missing jobs" in result.causes


def test_jobs_that_ran_over_their_slots_point_at_the_limit():
    history = jobs([1024] * 8, peak_memory_mib=2000, recorded_start_s=20, recorded_outcome="finished")
    assert list(sw.backtest(policy(), machine(8, 16384), history).causes) == ["another memory limit"]
    assert sw.backtest(policy(CGROUP_MEMORY_LIMIT_POLICY="none"), machine(8, 16384), history).agrees


def test_a_history_that_records_nothing_cannot_tell():
    result = sw.backtest(policy(), machine(8, 16384), jobs([1024]))
    assert result.agrees is None
    assert "cannot tell" in repr(result)


@pytest.mark.parametrize(
    ("columns", "doubt"),
    [
        ({"submit_s": 0}, "one burst"),
        ({"submit_s": pd.Series(range(200)) * 10**5}, "sparse"),
        (
            {"submit_s": range(0, 200_000, 1000), "recorded_machine": [f"m{number}" for number in range(200)]},
            "other machines",
        ),
    ],
)
def test_a_poor_history_is_called_so(columns, doubt):
    notes = sw.backtest(policy(), machine(8, 16384), jobs([1024] * 200, **columns), seeds=2).notes
    assert [note for note in notes if note.startswith("The history")] == [notes[0]]
    assert doubt in notes[0]


def test_every_kill_counts_and_those_at_a_lost_request_are_carried():
    history = jobs([1024] * 40, peak_memory_mib=[2000] * 10 + [500] * 30, retry_request_memory="2048")
    history = history.assign(recorded_start_s=30, recorded_outcome="finished", recorded_kills=[1] * 18 + [0] * 22)
    pool = machine(40, 10**6)
    missed = sw.backtest(policy(), pool, history)
    assert missed.table.set_index("figure").loc["kills", ["recorded", "replayed", "agrees"]].tolist() == [18, 10, False]
    carried = sw.backtest(policy(), pool, history.assign(recorded_earlier_kills=[0] * 10 + [1] * 8 + [0] * 22))
    assert carried.table.set_index("figure").loc["kills", ["replayed", "tolerance"]].tolist() == [18, 2.5]
    assert "The replay copies 8 kills from the history" in carried.verdict


def two_groups(starts_s):
    """Forty jobs of 1,000 s for each, on four cores. Equal users take turns, whether or not quotas are replayed."""
    history = jobs([1024] * 80, runtime_s=1000, user=["ann", "bo"] * 40, group=["cms", "lhcb"] * 40)
    static = policy("use FEATURE : StaticSlots\nCLAIM_WORKLIFE = 0")
    return sw.backtest(static, machine(4, 16384), history.assign(recorded_start_s=starts_s))


def test_groups_that_took_turns_agree():
    result = two_groups([30 + row // 4 * 1030 for row in range(80)])
    assert result.by_group["recorded_wait_s"].tolist() == [30 + 9.5 * 1030] * 2
    assert result.by_group["recorded_share"].tolist() == [0.5, 0.5]
    assert result.agrees
    assert "Share of cores" in repr(result)


def test_a_group_that_went_first_is_found_though_the_pools_wait_agrees():
    result = two_groups([30 + (row // 8 + row % 2 * 10) * 1030 for row in range(80)])
    assert result.table["agrees"].all()
    assert result.by_group[["group", "recorded_share", "agrees"]].to_numpy().tolist() == [
        ["cms", 1, False],
        ["lhcb", 0, False],
    ]
    assert (result.agrees, list(result.causes)) == (False, ["other shares between groups"])


@pytest.mark.parametrize("name", ["baseline", "quantize-2048", "overcommit", "default-4096"])
def test_the_tolerances_let_one_real_run_agree_with_the_mean_of_the_others(name):
    folder = RECORDINGS / "trial-groups"
    workload = pd.read_csv(folder / "jobs.csv", dtype={"job": str}).drop(columns="submit_s")
    runs = [pd.read_csv(path, dtype={"job": str}) for path in sorted(folder.glob(f"{name}*/observed.csv"))]
    runs = [workload.merge(run, on="job").eval("recorded_start_s = start_s").reset_index(names="row") for run in runs]
    assert len(runs) == 3
    for history in runs:
        groups = Groups(history)
        figures = [groups.figures(run["start_s"] - run["submit_s"], run) for run in runs]
        own = figures.pop(next(place for place, run in enumerate(runs) if run is history))
        assert groups.table(own, pd.DataFrame(figures).mean().to_frame().T, 5)["agrees"].all()


@pytest.mark.parametrize("name", ["default-4096", "default-4096-repeat-1", "default-4096-repeat-2"])
def test_each_real_run_of_the_noisiest_policy_agrees_with_its_replay(name):
    """Physics waited 51, 82 and 53 s."""
    folder = RECORDINGS / "trial-groups"
    workload = pd.read_csv(folder / "jobs.csv", dtype={"job": str}).drop(columns="submit_s")
    observed = pd.read_csv(folder / name / "observed.csv", dtype={"job": str})[["job", "submit_s", "start_s"]]
    history = workload.merge(observed.rename(columns={"start_s": "recorded_start_s"}), on="job")
    today = sw.Policy.parse((folder / name / "policy.conf").read_text(encoding="utf-8"), "25.7")
    assert sw.backtest(today, pd.read_csv(folder / "machines.csv"), history).agrees


def test_a_killed_job_takes_the_room_in_a_replay_that_it_took():
    history = jobs([1024, 2048], runtime_s=600, peak_memory_mib=1500, recorded_outcome=["killed", "finished"])
    attempts = sw.replay(
        policy(), machine(2, 4096), history.assign(recorded_kills=1, recorded_earlier_kills=[0, 1])
    ).attempts
    # The first was killed after 600 s. The second was, by assumption, halfway through an earlier run.
    assert sorted((attempts["end_s"] - attempts["start_s"]).round(-1)) == [600, 900]
