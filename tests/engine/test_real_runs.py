import pandas as pd
import pytest

from agreement import POLICIES, TIMELINES, TOLERANCES, timeline_error, trial_errors


def test_the_trials_agree_each_and_on_average():
    errors = pd.DataFrame({name: trial_errors(name) for name in POLICIES}).T.abs()
    assert (errors <= pd.Series(TOLERANCES)).all(axis=None), errors
    assert (errors.mean() <= [0.03, 0.06, 0.03]).all(), errors


@pytest.mark.parametrize("path", TIMELINES, ids=lambda path: path.stem)
def test_a_timeline_agrees(path):
    assert abs(timeline_error(path)) <= 0.15
