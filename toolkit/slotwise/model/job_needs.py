"""What each job of a history asks for today, and what it needs."""

import numpy as np
import pandas as pd

from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import UNDEFINED_LITERAL
from slotwise.classad.vm import Array
from slotwise.inputs.tables import WAITING, is_vm
from slotwise.model.assumptions import Assumptions
from slotwise.model.history import column_of
from slotwise.model.intake import queued
from slotwise.model.queue_ads import REQUEST_KEY, QueueAds
from slotwise.model.submitted import column_named, submitted, whole_numbers_or
from slotwise.policy.policy import Policy
from slotwise.rules.attributes import UNIVERSES
from slotwise.rules.schedd.transforms import JobAd

_PAST_THE_BOUND = (1 - np.array([7, 15, 3, 11, 1, 9, 5, 13]) / 16) ** -0.5
"""Eight quantiles of a Pareto tail, from 1.03 to 4: a half of the jobs need 1.4 times their bound, a quarter twice."""


def is_advisable(jobs: pd.DataFrame) -> Array:
    """A VM's memory is its guest's, and the other universes have no retries."""
    vanilla = UNIVERSES["vanilla"]
    return ((whole_numbers_or(jobs, column_named(jobs, "JobUniverse"), vanilla) == vanilla) & ~is_vm(jobs)).to_numpy()


def job_needs(policy: Policy, jobs: pd.DataFrame, assumptions: Assumptions) -> pd.DataFrame:
    """For each row of a checked table. `need_mib` is the peak, or a guess above one that is only a lower bound."""
    in_queue = queued(policy.config, jobs, policy.config if "recorded_start_s" in jobs else None, assumptions).jobs
    ads = QueueAds(policy.config, in_queue, assumptions.image_size_kib)
    places, requests_mib = ads.each(np.ones(len(jobs), bool), _first_request_mib)
    kinds, written = submitted(policy.config, in_queue)
    advisable, peaks_mib = is_advisable(jobs), jobs["peak_memory_mib"].to_numpy(np.float64)
    is_bound = column_of(jobs, "peak_is_lower_bound").eq(True).to_numpy() & ~np.isnan(peaks_mib)
    factors = np.ones(len(jobs))
    bounded = np.flatnonzero(is_bound)
    factors[bounded[np.argsort(jobs["submit_s"].to_numpy()[bounded])]] = np.resize(_PAST_THE_BOUND, len(bounded))
    today_mib = pd.Series(np.array(requests_mib)[places], jobs.index)
    today_mib = today_mib.fillna(jobs["request_memory_mib"]).fillna(column_of(jobs, "recorded_slot_mib"))
    return pd.DataFrame(
        {
            "today_mib": today_mib,
            "retries": pd.Series(np.array([each.retries or "" for each in written], object)[kinds], jobs.index, object),
            "peak_mib": peaks_mib,
            "is_lower_bound": is_bound,
            "need_mib": np.where(advisable & today_mib.notna(), peaks_mib * factors, np.nan),
            "runtime_s": jobs["runtime_s"],
            "gpus": whole_numbers_or(jobs, "request_gpus", 0),
            "is_advisable": advisable,
            "has_run": column_of(jobs, "recorded_outcome") != WAITING,
            "may_have_been_killed": is_bound | column_of(jobs, "recorded_outcome").isna(),
        }
    )


def _first_request_mib(job: JobAd) -> float:
    value = value_of(job.get(REQUEST_KEY, UNDEFINED_LITERAL), job)
    return value if isinstance(value, int | float) and 0 <= value < 2**40 else np.nan
