"""Jobs that were still in the queue when it was read. They take their room beside those of the history."""

import numpy as np
import pandas as pd

from slotwise.figures import counted
from slotwise.inputs.condor.ads import Array
from slotwise.inputs.notes import Remarks
from slotwise.inputs.tables import WAITING

_TELLING_JOBS, _LONG_BEFORE_S = 100, 86400


def with_usual_runtimes(jobs: pd.DataFrame, clusters: Array, remarks: Remarks) -> pd.DataFrame:
    """A job that waits gets the median run time of its cluster, or else of its user, or else of all."""
    is_waiting = jobs["recorded_outcome"] == WAITING
    if not is_waiting.any():
        return jobs
    known_s = jobs["runtime_s"].mask(is_waiting)
    usual_s = known_s.groupby(clusters).transform("median").fillna(known_s.groupby(jobs["user"]).transform("median"))
    # One that was stopped needs more than it has had.
    usual_s = np.fmax(usual_s.fillna(known_s.median()), jobs["runtime_s"] + 1)
    remarks.warn(
        f"For {counted(is_waiting.sum(), 'job')} still waiting, the run time is the median of the same cluster or user."
    )
    return jobs.assign(runtime_s=jobs["runtime_s"].mask(is_waiting, usual_s))


def within_history(jobs: pd.DataFrame, has_left: Array, remarks: Remarks) -> pd.DataFrame:
    """A queue can hold jobs from months before a history begins. A replay from then on would find the pool empty."""
    if has_left.sum() < _TELLING_JOBS:
        return jobs
    begins_s = jobs["submit_s"][has_left].min()
    is_old = jobs["submit_s"] < begins_s - _LONG_BEFORE_S
    if not is_old.any():
        return jobs
    is_over = is_old & (jobs["recorded_end_s"] < begins_s)
    remarks.leave_out_where(jobs["job"], {"it last ran before the history begins": is_over.to_numpy()})
    runs_across = is_old & (jobs["recorded_end_s"] - jobs["runtime_s"] < begins_s)
    if count := int((is_old & ~is_over).sum()):
        remarks.notes.append(f"The queue has {counted(count, 'job')} from before the history, moved to its start.")
    jobs = jobs.assign(
        submit_s=jobs["submit_s"].mask(is_old, begins_s),
        recorded_start_s=jobs["recorded_start_s"].mask(is_old & (jobs["recorded_start_s"] < begins_s), begins_s),
        runtime_s=jobs["runtime_s"].mask(runs_across, jobs["recorded_end_s"] - begins_s),
    )
    return jobs[~is_over]
