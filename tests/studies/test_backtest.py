import pandas as pd
import pytest

import slotwise as sw
from recorded import stock_run, trial_policy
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
