import pandas as pd
import pytest

from agreement import GROUP_POLICIES, POLICIES, TIMELINES, TOLERANCES, group_trial_errors, timeline_error, trial_errors


def test_the_trials_agree_each_and_on_average():
    errors = pd.DataFrame({name: trial_errors(name) for name in POLICIES}).T.abs()
    assert (errors <= pd.Series(TOLERANCES)).all(axis=None), errors
    assert (errors.mean() <= [0.03, 0.06, 0.03]).all(), errors


def test_the_trials_with_groups_are_predicted_from_the_baseline_alone():
    errors = pd.DataFrame({name: group_trial_errors(name) for name in GROUP_POLICIES}).T.abs().mean()
    assert (errors[list(TOLERANCES)] <= [0.03, 0.05, 0.03]).all(), errors
    assert (errors[["biology", "chemistry", "physics"]] <= 0.15).all(), errors


@pytest.mark.parametrize("path", TIMELINES, ids=lambda path: path.stem)
def test_a_timeline_agrees(path):
    assert abs(timeline_error(path)) <= 0.15
