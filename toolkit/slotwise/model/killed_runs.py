"""The run times to replay for jobs that the history shows killed, so that they take the room that they took."""

import pandas as pd

from slotwise.model.assumptions import Assumptions
from slotwise.model.history import column_of


def with_replayed_runtimes(jobs: pd.DataFrame, assumptions: Assumptions) -> pd.DataFrame:
    """A job that ended killed records only the part of its run before the limit, which a replay would cut again.

    A kill at a request that the history has lost is not replayed, so its time is added to the runs that are.
    """
    share, is_cut = assumptions.limit_passed_at, column_of(jobs, "recorded_outcome") == "killed"
    lost = column_of(jobs, "recorded_earlier_kills").fillna(0)
    if not share or not (is_cut.any() or lost.any()):
        return jobs
    replayed = (column_of(jobs, "recorded_kills") - lost).clip(lower=is_cut.astype(int)).fillna(is_cut.astype(int))
    whole_s = jobs["runtime_s"].mask(is_cut, jobs["runtime_s"] / share)
    return jobs.assign(runtime_s=whole_s * (1 + lost * share / (replayed * share + ~is_cut)))
