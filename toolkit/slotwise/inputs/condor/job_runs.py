"""What job ads record of the run: when the job could first start, its times, its peak and how it ended."""

from typing import Any

import numpy as np
import pandas as pd

from slotwise.figures import counted
from slotwise.inputs.condor.ads import Ads, Array
from slotwise.inputs.condor.job_stops import COMPLETED, HELD, IDLE, REMOVED, RUNNING, Stops, status_of
from slotwise.inputs.notes import Remarks
from slotwise.inputs.tables import WAITING

RUN_ATTRIBUTES = (
    *("EnteredCurrentStatus", "ServerTime", "EpochWriteDate", "JobDuration", "LastRemoteHost", "RemoteHost"),
    *("JobMaterializeDate", "StageInFinish", "DeferralTime", "DeferralPrepTime", "ScheddInterval"),
    *("JobStartDate", "JobCurrentStartDate", "CompletionDate"),
    *("CommittedTime", "LastRemoteWallClockTime", "RemoteWallClockTime"),
    *("ResidentSetSize_RAW", "ResidentSetSize", "MemoryUsage", "MemoryProvisioned"),
)
SLOT_NAME = r"^(?:slot|vm)[\d_]*@"

_OUTCOMES = {IDLE: WAITING, RUNNING: "running", REMOVED: "removed", COMPLETED: "finished", HELD: "held"}
_DEFERRAL_DEFAULT_S = 300
"""Of both DeferralPrepTime and ScheddInterval."""


class Runs:
    def __init__(self, ads: Ads) -> None:
        self._ads, self.status = ads, status_of(ads)
        self.has_left = np.isin(self.status, (REMOVED, COMPLETED))
        self.slot_mib = ads.positive("MemoryProvisioned")
        self.has_raw_peak = ~np.isnan(ads.positive("ResidentSetSize_RAW"))
        self._starts = ads.number("NumJobStarts")
        self._start_s = ads.positive("JobStartDate", "JobCurrentStartDate")
        self.now_s = self._saved_at_s()
        self.runtime_s = self._last_run_s()
        peak_mib = np.ceil(ads.positive("ResidentSetSize_RAW", "ResidentSetSize") / 1024)
        self.peak_mib = np.fmax(peak_mib, ads.number("MemoryUsage", where=np.isnan(peak_mib), positive=True))

    def _saved_at_s(self) -> Array:
        """When the queue was read. Without ServerTime, that was after all that the ads tell of.

        An epoch's ad, and a startd's, is written as a run ends, and still says that the job runs.
        """
        dates = ("QDate", "EnteredCurrentStatus", "JobCurrentStartDate", "CompletionDate", "ServerTime")
        latest_s = max(np.fmax.reduce(self._ads.number(name), initial=0) for name in dates)
        saved_s = self._ads.positive("ServerTime", "EpochWriteDate", "CompletionDate")
        ended_s = self._ads.positive("JobCurrentStartDate", "JobStartDate") + self._ads.number("JobDuration")
        return np.nan_to_num(np.where(np.isnan(saved_s), ended_s, saved_s), nan=latest_s)

    def _last_run_s(self) -> Array:
        """The run that counted, without earlier attempts that were cut short."""
        ads = self._ads
        start_s = ads.positive("JobCurrentStartDate")
        until_end_s = ads.positive("CompletionDate") - start_s
        once_s = np.where(self._starts > 1, np.nan, ads.positive("CompletionDate") - ads.positive("JobStartDate"))
        seconds = ads.positive("CommittedTime", "LastRemoteWallClockTime")
        for other_s in (until_end_s, ads.number("LastRemoteWallClockTime"), ads.number("RemoteWallClockTime"), once_s):
            seconds = np.where(np.isnan(seconds) & (other_s >= 0), other_s, seconds)
        so_far_s = np.maximum(self.now_s - ads.positive("JobCurrentStartDate", "JobStartDate"), 0)
        return np.select([self.status == RUNNING, np.isin(self.status, list(_OUTCOMES))], [so_far_s, seconds], np.nan)

    def has_run(self) -> Array:
        signs = "JobStartDate", "JobCurrentStartDate", "NumJobStarts", "RemoteWallClockTime", "CommittedTime"
        return ~np.isnan(self._ads.positive(*signs, "LastRemoteWallClockTime"))

    def left_s(self) -> Array:
        """When a job left the queue, as far as its ad tells. NaN if it is still there."""
        ended_s = np.fmax(self._ads.positive("EnteredCurrentStatus", "CompletionDate"), self._start_s)
        return np.where(self.has_left, np.fmax(ended_s, self._ads.number("QDate")), np.nan)

    def entry_s(self, was_held: Array) -> Array:
        """When a job could first run. An ad loses the time of a release at the start, which then stands in."""
        ads = self._ads
        ahead_s = sum(
            np.nan_to_num(ads.number(name), nan=_DEFERRAL_DEFAULT_S) for name in ("DeferralPrepTime", "ScheddInterval")
        )
        released_s = np.where(np.isnan(self._start_s), ads.positive("EnteredCurrentStatus"), self._start_s)
        later_s = np.fmax(ads.positive("JobMaterializeDate"), ads.positive("StageInFinish"))
        later_s = np.fmax(later_s, np.fmax(ads.positive("DeferralTime") - ahead_s, np.where(was_held, released_s, 0)))
        return np.fmax(ads.number("QDate"), np.fmin(later_s, self._start_s))

    def columns(self, stops: Stops) -> dict[str, Any]:
        ads, is_waiting = self._ads, self.status == IDLE
        # RemoteWallClockTime grows as each run ends.
        is_open = is_waiting | (self.status == RUNNING)
        earlier_s = ads.number("RemoteWallClockTime") - np.where(is_open, 0, self.runtime_s)
        earlier_s /= np.fmax(self._starts - ~is_waiting, 1)
        last_start_s = ads.positive("JobCurrentStartDate")
        last_start_s = np.where(np.isnan(last_start_s) & ~(self._starts > 1), self._start_s, last_start_s)
        end_s = np.where(self.status == COMPLETED, ads.positive("CompletionDate"), np.nan)
        end_s = np.where(np.isnan(end_s), last_start_s + self.runtime_s, end_s)
        outcomes = pd.array([*_OUTCOMES.values(), "killed"], "str")
        places = np.where(stops.ends_killed & ~is_waiting, len(_OUTCOMES), np.clip(self.status, IDLE, HELD) - IDLE)
        machines = ads.string("RemoteHost", "LastRemoteHost").str.replace(SLOT_NAME, "", regex=True)
        return {
            "runtime_s": self.runtime_s,
            "peak_memory_mib": self.peak_mib,
            "peak_is_lower_bound": stops.ends_killed,
            "evicted_after_s": np.where(stops.was_evicted & (earlier_s > 0), earlier_s, np.nan),
            "recorded_start_s": self._start_s,
            "recorded_end_s": np.where(is_waiting, np.nan, end_s),
            "recorded_slot_mib": self.slot_mib,
            "recorded_outcome": outcomes.take(places.astype(np.int64)),
            "recorded_machine": machines.mask(is_waiting),
            "recorded_starts": self._starts,
            "recorded_kills": np.where(np.isnan(self._starts), np.nan, stops.kills),
            "recorded_hold_code": stops.hold_code,
            "recorded_hold_subcode": stops.hold_subcode,
        }

    def remark_on(self, rows: Array, remarks: Remarks) -> None:
        if count := int((~np.isnan(self.peak_mib) & ~self.has_raw_peak)[rows].sum()):
            remarks.warn(
                f"Without ResidentSetSize_RAW, the peaks of {counted(count, 'job')} may be too high: the schedd "
                "rounded them up by as much as half."
            )
        if count := int((self.status[rows] == RUNNING).sum()):
            remarks.warn(f"For {counted(count, 'job')} still running, Slotwise uses the run time and the peak so far.")
