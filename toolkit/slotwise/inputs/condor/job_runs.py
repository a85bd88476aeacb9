"""What job ads record of the run: its times, its peak and how it ended."""

from typing import Any

import numpy as np
import pandas as pd

from slotwise.figures import counted
from slotwise.inputs.condor.ads import Ads, Array
from slotwise.inputs.notes import Remarks
from slotwise.rules import attributes as var

RUN_ATTRIBUTES = (
    *("JobStatus", "EnteredCurrentStatus", "ServerTime", "NumJobStarts", "LastRemoteHost", "RemoteHost"),
    *("JobStartDate", "JobCurrentStartDate", "CompletionDate"),
    *("CommittedTime", "LastRemoteWallClockTime", "RemoteWallClockTime"),
    *("ResidentSetSize_RAW", "ResidentSetSize", "MemoryUsage", "MemoryProvisioned"),
    *(f"{kind}Reason{part}" for kind in ("Hold", "LastHold", "Vacate") for part in ("", "Code", "SubCode")),
    "RemoveReason",
)

_RUNNING, _REMOVED, _COMPLETED, _HELD = 2, 3, 4, 5
_OUTCOMES = {_RUNNING: "running", _REMOVED: "removed", _COMPLETED: "finished", _HELD: "held"}
_NAMES_MEMORY = r"(?i)memory|\bRAM\b|\bRSS\b|ResidentSetSize|\bOOM\b"


class Runs:
    def __init__(self, ads: Ads) -> None:
        self._ads = ads
        self._status = np.nan_to_num(ads.number("JobStatus"), nan=_COMPLETED)
        self.has_left = np.isin(self._status, (_REMOVED, _COMPLETED))
        self.slot_mib = ads.positive("MemoryProvisioned")
        self.has_raw_peak = ~np.isnan(ads.positive("ResidentSetSize_RAW"))
        self._starts = ads.number("NumJobStarts")
        self._runtime_s = self._last_run_s()
        peak_mib = np.ceil(ads.positive("ResidentSetSize_RAW", "ResidentSetSize") / 1024)
        self._peak_mib = np.fmax(peak_mib, ads.number("MemoryUsage", where=np.isnan(peak_mib), positive=True))

    def _last_run_s(self) -> Array:
        """The run that counted, without earlier attempts that were cut short."""
        ads = self._ads
        start_s = ads.positive("JobCurrentStartDate")
        until_end_s = ads.positive("CompletionDate") - start_s
        once_s = np.where(self._starts > 1, np.nan, ads.positive("CompletionDate") - ads.positive("JobStartDate"))
        seconds = ads.positive("CommittedTime", "LastRemoteWallClockTime")
        for other_s in (until_end_s, ads.number("LastRemoteWallClockTime"), ads.number("RemoteWallClockTime"), once_s):
            seconds = np.where(np.isnan(seconds) & (other_s >= 0), other_s, seconds)
        so_far_s = np.maximum(ads.positive("ServerTime") - start_s, 0)
        return np.select(
            [self._status == _RUNNING, np.isin(self._status, list(_OUTCOMES))], [so_far_s, seconds], np.nan
        )

    def unusable(self) -> dict[str, Array]:
        signs = "JobStartDate", "JobCurrentStartDate", "NumJobStarts", "RemoteWallClockTime", "CommittedTime"
        is_untimed, has_stopped = np.isnan(self._runtime_s), self.has_left | (self._status == _HELD)
        return {
            "it never ran": np.isnan(self._ads.positive(*signs, "LastRemoteWallClockTime")),
            "it has not ended, so its run time is not known": is_untimed & ~has_stopped,
            "its run time was not recorded": is_untimed,
        }

    def columns(self) -> dict[str, Any]:
        ads = self._ads
        code, subcode = (ads.number(f"HoldReason{part}", f"LastHoldReason{part}") for part in ("Code", "SubCode"))
        was_over_memory = self._was_over_memory(code, subcode)
        is_killed = was_over_memory & np.isin(self._status, (_REMOVED, _HELD))
        # A second start after no hold and no memory limit: something outside the policy ended the first.
        earlier_s = (ads.number("RemoteWallClockTime") - self._runtime_s) / np.fmax(self._starts - 1, 1)
        was_evicted = (self._starts > 1) & (earlier_s > 0) & np.isnan(code) & ~was_over_memory & self.has_left
        return {
            "runtime_s": self._runtime_s,
            "peak_memory_mib": self._peak_mib,
            "peak_is_lower_bound": is_killed,
            "evicted_after_s": np.where(was_evicted, earlier_s, np.nan),
            "recorded_start_s": ads.positive("JobStartDate", "JobCurrentStartDate"),
            "recorded_slot_mib": self.slot_mib,
            "recorded_outcome": pd.Series(self._status).map(_OUTCOMES).astype("str").mask(is_killed, "killed"),
            "recorded_machine": ads.string("RemoteHost", "LastRemoteHost").str.replace(r"^[^@]*@", "", regex=True),
            "recorded_starts": self._starts,
            "recorded_hold_code": code,
            "recorded_hold_subcode": subcode,
        }

    def _was_over_memory(self, hold_code: Array, hold_subcode: Array) -> Array:
        """Only the stock limits have codes of their own. A site's policy is known by the reason that it gives."""
        ads, is_unheld = self._ads, np.isnan(hold_code)
        code = np.where(is_unheld, ads.number("VacateReasonCode"), hold_code)
        subcode = np.where(is_unheld, ads.number("VacateReasonSubCode"), hold_subcode)
        reason = ads.string("HoldReason", "LastHoldReason", "VacateReason")
        removal = ads.string("RemoveReason")
        return (
            ((code == var.OUT_OF_RESOURCES_HOLD) & (subcode != var.DISK_SUBCODE))
            | ((code == var.STARTD_HOLD) & (subcode == var.MEMORY_SUBCODE))
            | (np.isin(code, (var.JOB_POLICY_HOLD, var.STARTD_HOLD, var.SYSTEM_POLICY_HOLD)) & _blames_memory(reason))
            | (is_unheld & _blames_memory(removal))
        )

    def remark_on(self, rows: Array, remarks: Remarks) -> None:
        if count := int((~np.isnan(self._peak_mib) & ~self.has_raw_peak)[rows].sum()):
            remarks.warn(
                f"Without ResidentSetSize_RAW, the peaks of {counted(count, 'job')} are as the schedd rounded them: "
                "up, by as much as half."
            )
        if count := int((self._status[rows] == _RUNNING).sum()):
            remarks.warn(
                f"For {counted(count, 'job')} still running, the run time and the peak are those so far. "
                "`condor_history -long` gives jobs that have ended."
            )


def _blames_memory(reasons: pd.Series) -> Array:
    """A reason that quotes an expression with several alternatives does not say which of them held."""
    return (reasons.str.contains(_NAMES_MEMORY) & ~reasons.str.contains("||", regex=False)).to_numpy(bool)
