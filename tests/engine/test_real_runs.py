import pandas as pd
import pytest

from agreement import POLICIES, TIMELINES, TOLERANCES, timeline_error, trial_errors


@pytest.mark.parametrize("name", POLICIES)
def test_a_trial_agrees(name):
    assert (trial_errors(name).abs() <= pd.Series(TOLERANCES)).all()


@pytest.mark.parametrize("path", TIMELINES, ids=lambda path: path.stem)
def test_a_timeline_agrees(path):
    assert abs(timeline_error(path)) <= 0.15
