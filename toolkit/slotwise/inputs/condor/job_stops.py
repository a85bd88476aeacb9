"""Why a job's runs were cut short, from HTCondor's codes and counters. A reason's words are the site's own.

The schedd deletes VacateReasonCode at the next start, and keeps the codes of the last hold only. NumVacatesByReason and
NumHoldsByReason remember the rest, without subcodes.
"""

import numpy as np
import pandas as pd

from slotwise.inputs.condor.ads import Ads, Array
from slotwise.rules import attributes as var

STOP_ATTRIBUTES = (
    *("JobStatus", "LastJobStatus", "NumJobStarts", "NumShadowStarts", "NumJobCompletions", "RemoveReason"),
    *("NumHolds", "NumHoldsByReason", "NumVacates", "NumVacatesPreExecution", "NumVacatesByReason"),
    *(f"{kind}Reason{part}" for kind in ("Hold", "LastHold", "Vacate") for part in ("Code", "SubCode")),
    "TransformBody_RequestDisk",
)
IDLE, RUNNING, REMOVED, COMPLETED, HELD = range(1, 6)
_TRANSFERRING, _SUSPENDED = 6, 7

_USER_HOLD, _SUBMITTED_ON_HOLD, _PREEMPT = 1, 15, 1011
REASON_NAMES = {
    _USER_HOLD: "UserRequest",
    var.JOB_POLICY_HOLD: "JobPolicy",
    _SUBMITTED_ON_HOLD: "SubmittedOnHold",
    var.STARTD_HOLD: "StartdHeldJob",
    var.SYSTEM_POLICY_HOLD: "SystemPolicy",
    var.OUT_OF_RESOURCES_HOLD: "JobOutOfResources",
    var.JOB_DURATION_HOLD: "JobDurationExceeded",
    var.EXECUTE_DURATION_HOLD: "JobExecuteExceeded",
    1000: "JobPolicyVacate",
    1001: "SystemPolicyVacate",
    _PREEMPT: "StartdPreemptExpression",
}
"""As in condor_holdcodes.h."""
_BY_THE_MACHINE = (var.OUT_OF_RESOURCES_HOLD, var.STARTD_HOLD)
_MAY_BE_FOR_MEMORY = (*_BY_THE_MACHINE, var.SYSTEM_POLICY_HOLD, var.JOB_POLICY_HOLD)
_BY_POLICY = (*_MAY_BE_FOR_MEMORY, var.JOB_DURATION_HOLD, var.EXECUTE_DURATION_HOLD, 1000, 1001)
_COUNTS_OF_A_SHADOWS_HOLD = 3


def status_of(ads: Ads) -> Array:
    """A job that is suspended, or sends its output, has its slot like one that runs."""
    status = np.nan_to_num(ads.number("JobStatus"), nan=COMPLETED)
    return np.where(np.isin(status, (_TRANSFERRING, _SUSPENDED)), RUNNING, status)


class Stops:
    """`is_over`: the peak is above the last request or slot. `was_over`: or above the first request.

    `retries` is how many steps of retry_request_memory the request shows, or NaN if it cannot show that.
    """

    def __init__(self, ads: Ads, is_over: Array, was_over: Array, retries: Array) -> None:
        self._ads, self._status, self._starts = ads, status_of(ads), ads.number("NumJobStarts")
        self.hold_code, self.hold_subcode = (
            ads.number(f"HoldReason{part}", f"LastHoldReason{part}") for part in ("Code", "SubCode")
        )
        self._vacate_code, self._vacate_subcode = ads.number("VacateReasonCode"), ads.number("VacateReasonSubCode")
        self._is_cut = ~np.isin(self._status, (RUNNING, COMPLETED))
        whole_runs = np.fmax(ads.number("NumJobCompletions"), self._status == COMPLETED) + (self._status == RUNNING)
        self._cut_runs = np.maximum(self._starts - whole_runs, 0)
        # A job that was released, and then removed as it ran, still shows the codes of its hold.
        self._hold_is_last = self._is_cut & ((self._status == HELD) | (ads.number("LastJobStatus") != RUNNING))
        self.ends_killed = self._is_cut & self._last_run_was_killed(is_over)
        """Whether the job's last run was ended for its memory."""
        ends_held = self.ends_killed & self._hold_is_last & np.isin(self.hold_code, _BY_THE_MACHINE)
        by_machine, by_rule, by_policy = self._counted(was_over, retries)
        by_machine = np.fmax(by_machine, np.minimum(retries + (ends_held & (retries > 0)), self._cut_runs))
        self.kills = np.maximum(np.fmin(by_machine + by_rule, self._cut_runs), self.ends_killed)
        self.retries = np.maximum(np.fmin(retries, np.minimum(by_machine, self.kills) - ends_held), 0)
        """The kills that led to a larger request, and to no hold."""
        ends_by_policy = self.ends_killed | (self._hold_is_last & np.isin(self.hold_code, _BY_POLICY))
        ends_outside = self._is_cut & ~ends_by_policy & (self._status != IDLE)
        self.was_evicted = self._cut_runs - np.maximum(by_policy, self.kills) - ends_outside > 0
        """Whether something outside the policy ended a run, after which the job was queued again."""

    def was_held_at_first(self) -> Array:
        """A user's hold of a job that started only once, and was not stopped, came before that start."""
        starts = np.fmax(self._starts, self._ads.number("NumShadowStarts"))
        is_unbroken = np.where(self._status == IDLE, ~(starts > 0), (starts == 1) & ~self._is_cut)
        return self._has_hold(_SUBMITTED_ON_HOLD) | (self._has_hold(_USER_HOLD) & is_unbroken)

    def _has_hold(self, code: int) -> Array:
        return (self._counter("NumHoldsByReason", code) > 0) | (self.hold_code == code)

    def _last_run_was_killed(self, is_over: Array) -> Array:
        # A removal has no code. The schedd adds `(by user NAME)` to every one that a person asks for.
        removal = self._ads.string("RemoveReason")
        is_removed_by_rule = removal.notna() & ~removal.str.contains(r"\(by user |^via condor_rm|OtherJobRemoveReq")
        was_running = ~np.isin(self._ads.number("LastJobStatus"), (IDLE, HELD))
        return (
            _is_for_memory(self._vacate_code, self._vacate_subcode, is_over)
            | (_is_for_memory(self.hold_code, self.hold_subcode, is_over) & self._hold_is_last)
            | (is_removed_by_rule.to_numpy(bool) & is_over & was_running)
        )

    def _counted(self, was_over: Array, retries: Array) -> tuple[Array, Array, Array]:
        """The runs ended for memory by the machine, and by a periodic rule; and all that a policy ended."""
        ads = self._ads
        vacates = {code: self._counter("NumVacatesByReason", code) for code in _BY_POLICY}
        others = ads.number("NumVacates") - np.nan_to_num(ads.number("NumVacatesPreExecution")) - sum(vacates.values())
        room = np.maximum(self._cut_runs - np.fmax(others, 0), np.minimum(self._cut_runs, 1))
        by_machine, by_rule = np.zeros((2, len(ads)))
        by_policy = self._counter("NumVacatesByReason", _PREEMPT) * was_over
        for code in _BY_POLICY:
            runs = np.where(vacates[code] > 0, vacates[code], self._held_runs(code, room))
            runs = np.maximum(runs, self._vacate_code == code)
            by_policy = by_policy + runs
            subcode = np.select(
                [self.hold_code == code, self._vacate_code == code], [self.hold_subcode, self._vacate_subcode], np.nan
            )
            is_memory = _is_for_memory(np.full(len(ads), code), subcode, was_over)
            if code in _BY_THE_MACHINE:
                is_retry = ~self._has_hold(code) & np.isnan(subcode)
                may_be_disk = is_retry & ads.has("TransformBody_RequestDisk") & ~np.isnan(retries)
                by_machine += runs * ((is_memory | (is_retry & (retries != 0))) & ~may_be_disk)
            else:
                by_rule += runs * is_memory
        return by_machine, by_rule, by_policy

    def _held_runs(self, code: int, room: Array) -> Array:
        """A hold by the shadow is counted three times, and one of an idle job ends no run."""
        holds = self._counter("NumHoldsByReason", code)
        is_uncounted = (holds == 0) & (self.hold_code == code)
        all_holds = self._ads.number("NumHolds")
        holds = np.where(is_uncounted, np.fmax(np.where(np.isnan(all_holds), room, all_holds), 1), holds)
        return np.fmin(np.where(holds <= room, holds, np.ceil(holds / _COUNTS_OF_A_SHADOWS_HOLD)), room)

    def _counter(self, name: str, code: int) -> Array:
        """One entry of a nested ad, which condor_adstash may have turned into text."""
        values = self._ads.values(name)
        pattern = rf"""(?i)\b{REASON_NAMES[code]}\\?['"]?\s*[=:]\s*(\d{{1,9}})"""
        counts = pd.Series(values.texts, dtype="str").str.extract(pattern, expand=False).astype(np.float32).fillna(0)
        return np.append(counts.to_numpy(), np.float32(0))[values.codes]


def _is_for_memory(code: Array, subcode: Array, is_over: Array) -> Array:
    """Only the stock limits have codes of their own. A site's rule is known by a job that was above its memory."""
    is_likely = (code == var.OUT_OF_RESOURCES_HOLD) | (subcode == var.MEMORY_SUBCODE) | is_over
    return np.isin(code, _MAY_BE_FOR_MEMORY) & (subcode != var.DISK_SUBCODE) & is_likely
