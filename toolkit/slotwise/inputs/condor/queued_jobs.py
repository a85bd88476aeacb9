"""A history's two ends: jobs that were in the queue when it begins, and those that still were when it was read."""

import numpy as np
import pandas as pd

from slotwise.figures import counted, duration
from slotwise.inputs.condor.ads import Array
from slotwise.inputs.notes import Remarks
from slotwise.inputs.tables import WAITING

_TELLING_JOBS, _LONG_BEFORE_S = 100, 86400
_STRAGGLERS = 0.01
_TELLING_SHARE_OF_WORK, _TELLING_SHARE_OF_SPAN = 0.25, 0.2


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


def within_history(jobs: pd.DataFrame, left_s: Array, remarks: Remarks) -> pd.DataFrame:
    """A job can stay in the queue from months before a history begins. A replay from then on would find the pool empty.

    `left_s` is when each job left the queue, or NaN.
    """
    if (has_left := ~np.isnan(left_s)).sum() < _TELLING_JOBS:
        return jobs
    starts_s = (jobs["recorded_end_s"] - jobs["runtime_s"])[jobs["recorded_outcome"] == "finished"]
    opens_s = np.fmin(np.nanmin(left_s), starts_s.quantile(_STRAGGLERS))
    submits_s = jobs["submit_s"][has_left]
    begins_s = np.fmin(submits_s[submits_s >= opens_s - _LONG_BEFORE_S].min(), opens_s)
    is_old = jobs["submit_s"] < begins_s - _LONG_BEFORE_S
    if not is_old.any():
        return jobs
    is_over = is_old & (jobs["recorded_end_s"] < begins_s)
    remarks.leave_out_where(jobs["job"], {"it last ran before the history begins": is_over.to_numpy()})
    runs_across = is_old & (jobs["recorded_end_s"] - jobs["runtime_s"] < begins_s)
    if count := int((is_old & ~is_over).sum()):
        remarks.notes.append(f"The input has {counted(count, 'job')} from before the history, moved to its start.")
    jobs = jobs.assign(
        submit_s=jobs["submit_s"].mask(is_old, begins_s),
        recorded_start_s=jobs["recorded_start_s"].mask(is_old & (jobs["recorded_start_s"] < begins_s), begins_s),
        runtime_s=jobs["runtime_s"].mask(runs_across, jobs["recorded_end_s"] - begins_s),
    )
    return jobs[~is_over]


def remark_on_short_histories(jobs: pd.DataFrame, schedds: pd.Series, remarks: Remarks) -> None:
    """Each schedd rotates its history by size, so the busiest one's reaches back the least far."""
    if schedds.nunique() < 2 or len(jobs) < _TELLING_JOBS:
        return
    first_s, last_s = jobs["submit_s"].min(), jobs["submit_s"].max()
    begins_s = jobs["submit_s"].groupby(schedds).quantile(_STRAGGLERS)
    late_s = begins_s[begins_s > first_s + max(_LONG_BEFORE_S, _TELLING_SHARE_OF_SPAN * (last_s - first_s))]
    work = jobs["runtime_s"].groupby(schedds).sum()
    if work[late_s.index].sum() > _TELLING_SHARE_OF_WORK * work.sum():
        remarks.warn(
            f"The jobs of {counted(len(late_s), 'schedd')} with much of the work begin "
            f"{duration(late_s.min() - first_s)} or more after the others'. If older ones have rotated away, the pool "
            "looks idler than it was: keep only the days that all histories cover, as `slotwise import --days` does."
        )
