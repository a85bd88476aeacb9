"""Which jobs of the later history came after the change, and which of them took the default request."""

import numpy as np
import pandas as pd

from slotwise.inputs.overlaps import SINCE_1970_S
from slotwise.model.default_users import asked_for_nothing, find_default_users, without_requests
from slotwise.model.history import column_of
from slotwise.policy.policy import Policy
from slotwise.rules.submit.memory import DEFAULT_REQUEST
from slotwise.studies.verify.signs import OLD, state_of

_SAME_STARTS = 0.95
_OF_A_CONVERT = 4
"""Many users type a round number that was the default. One who took the old default and now has the new says more."""


def earlier_end_s(earlier: pd.DataFrame, later: pd.DataFrame) -> float:
    """The last moment that the earlier history shows, if both have one clock. Each may count from its own start."""
    old, new = (
        jobs.reindex(columns=["job", "submit_s", "recorded_start_s"]).astype({"job": str, "submit_s": float})
        for jobs in (earlier, later)
    )
    shared = old.dropna().drop_duplicates(["job", "submit_s"]).merge(new.dropna(), on=["job", "submit_s"])
    are_same = shared["recorded_start_s_x"] == shared["recorded_start_s_y"]
    if are_same.mean() >= _SAME_STARTS or min(old["submit_s"].min(), new["submit_s"].min()) > SINCE_1970_S:
        return float(old[["submit_s", "recorded_start_s"]].max().max())
    return -np.inf


def from_moment(jobs: pd.DataFrame, since_s: float) -> pd.DataFrame:
    """Earlier jobs that still ran or waited then take their room in a replay, and count in no figure."""
    is_earlier = jobs["submit_s"] < since_s
    if not is_earlier.any():
        return jobs
    start_s = column_of(jobs, "recorded_start_s").fillna(jobs["submit_s"])
    left_s = column_of(jobs, "recorded_end_s").fillna(start_s + jobs["runtime_s"]) - since_s
    measured = [name for name in jobs if name.startswith("recorded_") or name == "peak_memory_mib"]
    carried = jobs.assign(
        submit_s=jobs["submit_s"].astype(float).mask(is_earlier, since_s - 1 - (start_s < since_s)),
        runtime_s=jobs["runtime_s"].astype(float).mask(is_earlier, np.minimum(jobs["runtime_s"], left_s)),
        **{name: jobs[name].mask(is_earlier) for name in measured},
    )
    return carried[~is_earlier | (left_s > 0)].reset_index(drop=True)


def as_submitted(
    jobs: pd.DataFrame, earlier: pd.DataFrame, old: Policy, new: Policy, presume_default: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The jobs with no request where they took a default, and the signs of which default that was.

    A request equal to the new default stays if its user mostly typed that number before the change.
    """

    def takes_default(table: pd.DataFrame, policy: Policy) -> pd.Series:
        users = find_default_users(table, policy)
        return users.certain | (users.presumed & presume_default)

    has_new = takes_default(jobs, new)
    if not old.differs_in(DEFAULT_REQUEST, new):
        return without_requests(jobs, has_new), pd.DataFrame({"time_s": [], "weight": []})
    has_old, took_old = takes_default(jobs, old), takes_default(earlier, old)
    typed = takes_default(earlier, new) & ~took_old
    typed_share = jobs["user"].map(typed[typed | took_old].groupby(earlier["user"]).mean()).astype(float)
    for_new = (1 - typed_share).mask(typed_share == 0, _OF_A_CONVERT).fillna(0.5)
    signs = pd.DataFrame({"time_s": jobs["submit_s"], "weight": for_new.where(has_new, -1.0)})
    signs = signs[(has_new != has_old) & ~asked_for_nothing(jobs)]
    is_default = has_old if state_of(signs).policy == OLD else has_new & ~(typed_share > 0.5)
    return without_requests(jobs, is_default), signs
