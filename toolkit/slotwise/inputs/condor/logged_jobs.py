"""One job's events, folded into the ad that the history would hold."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from slotwise.classad.values import literal_text
from slotwise.inputs.condor.job_retries import LOGGED_FIRST_REQUEST
from slotwise.inputs.condor.job_stops import COMPLETED, HELD, IDLE, REASON_NAMES, REMOVED, RUNNING

SUBMIT, EXECUTE, EVICTED, TERMINATED, IMAGE_SIZE, SHADOW_FAILED, ABORTED = 0, 1, 4, 5, 6, 7, 9
HOLD, RELEASE, NODE_EXECUTE, RECONNECT_FAILED, INFORMATION = 12, 13, 14, 24, 28
STATUS_AFTER = {EXECUTE: RUNNING, TERMINATED: COMPLETED, ABORTED: REMOVED, HOLD: HELD}
STATUS_AFTER |= dict.fromkeys((EVICTED, SHADOW_FAILED, RELEASE, RECONNECT_FAILED), IDLE)
_SAME_ENDING_S = 60
"""A hold or a removal is logged after the eviction, or the shadow's exception, that it causes."""


class Event(NamedTuple):
    time_s: int
    kind: int
    facts: dict[str, Any]


@dataclass
class _Run:
    start_s: int
    ending: Event | None = None


class LoggedJob:
    def __init__(self, events: list[Event]) -> None:
        self.events, self._runs = events, _runs(events)
        self.latest = {name: value for event in events for name, value in event.facts.items()}
        self._slot_mib = self.latest.get("slot_mib", self.latest.get("limit_mib"))
        self._statuses = [IDLE, *(STATUS_AFTER[event.kind] for event in events if event.kind in STATUS_AFTER)]
        self.has_run, self.has_stopped = bool(self._runs), self._statuses[-1] > RUNNING
        self.requests = {name: value for name, value in self.latest.items() if name.startswith("Request")}

    def stand_in_requests(self) -> dict[str, float] | None:
        """Older releases log no request at a hold or a removal. None for a job that shows no sign of a slot."""
        latest, peak_mib = self.latest, -(-self._peak_kib() // 1024)
        if not (self._slot_mib or peak_mib or self._holds()):
            return None
        sizes = {"RequestMemory": self._slot_mib or peak_mib, "RequestCpus": latest.get("slot_cpus", 0)}
        return {name: size for name, size in sizes.items() if size}

    def ad(self, queued_s: float, shift_s: float) -> dict[str, str]:
        runs, latest, first_s = self._runs, self.latest, self.events[0].time_s
        seconds = [run.ending.time_s - run.start_s for run in runs if run.ending]
        start_s = max(runs[0].start_s, first_s)
        releases_s = [event.time_s for event in self.events if event.kind == RELEASE and event.time_s <= start_s]
        ad = self.requests | {
            "Owner": latest.get("owner"),
            "QDate": queued_s,
            # The log knows when a job that was held at first entered the queue. In an ad, only this attribute says so.
            "JobMaterializeDate": releases_s[-1] + shift_s if releases_s else None,
            "JobStatus": self._statuses[-1],
            "NumJobStarts": len(runs),
            "NumJobCompletions": sum(event.kind == TERMINATED for event in self.events),
            "JobStartDate": start_s + shift_s,
            "JobCurrentStartDate": max(runs[-1].start_s, first_s) + shift_s,
            "RemoteWallClockTime": sum(seconds),
            "LastRemoteWallClockTime": seconds[-1],
            "ResidentSetSize_RAW": self._peak_kib(),
            "MemoryProvisioned": self._slot_mib,
            "LastRemoteHost": latest.get("host"),
        }
        if nodes := {event.facts["node"] for event in self.events if "node" in event.facts}:
            ad |= {"WantParallelScheduling": True, "MaxHosts": len(nodes)}
        texts = {name: literal_text(value) for name, value in (ad | self._ending()).items() if value is not None}
        return texts | self._counters() | self._retries()

    def _peak_kib(self) -> float:
        peak_kib = max(event.facts.get("rss_kib", 0) for event in self.events)
        # After the first run, an ending repeats the earlier peak as the schedd rounded it.
        usages_mib = [event.facts["usage_mib"] for event in self.events if "usage_mib" in event.facts]
        return max([peak_kib, *(1024 * usage for usage in usages_mib[: 1 if peak_kib else None])])

    def _holds(self) -> list[Event]:
        return [run.ending for run in self._runs if run.ending and run.ending.kind == HOLD]

    def _ending(self) -> dict[str, Any]:
        last, holds = self._runs[-1].ending, self._holds()
        assert last is not None
        return {
            "LastJobStatus": RUNNING if last.kind != HOLD else HELD,
            "VacateReasonCode": last.facts.get("code"),
            "VacateReasonSubCode": last.facts.get("subcode"),
            "LastHoldReasonCode": holds[-1].facts.get("code") if holds else None,
            "LastHoldReasonSubCode": holds[-1].facts.get("subcode") if holds else None,
            "RemoveReason": last.facts.get("removal"),
        }

    def _counters(self) -> dict[str, str]:
        endings = [run.ending for run in self._runs if run.ending and run.ending.kind != TERMINATED]
        if not endings:
            return {}
        return {
            "NumVacates": str(len(endings)),
            "NumVacatesByReason": _by_reason(endings),
            "NumHoldsByReason": _by_reason(self._holds()),
        }

    def _retries(self) -> dict[str, str]:
        """A request that is larger after an eviction, and with no hold, is a step of retry_request_memory."""
        endings = [run.ending for run in self._runs if run.ending and "RequestMemory" in run.ending.facts]
        steps = [
            (int(before.facts["RequestMemory"]), int(after.facts["RequestMemory"]))
            for before, after in pairwise(endings)
            if before.kind == EVICTED and "code" in before.facts
            if after.facts["RequestMemory"] > before.facts["RequestMemory"]
        ]
        if not steps:
            return {}
        return {
            LOGGED_FIRST_REQUEST: str(steps[0][0]),
            "TransformBody_RequestMemory": '"EVALSET RequestMemory RetryRequestMemory"',
            "RetryRequestMemory": "{" + ", ".join(str(after) for _, after in steps) + "}",
        }


def _by_reason(endings: list[Event]) -> str:
    counts = Counter(REASON_NAMES.get(each.facts.get("code", 0), "Unspecified") for each in endings)
    return "[" + "; ".join(f"{name} = {count}" for name, count in counts.items()) + "]"


def _runs(events: list[Event]) -> list[_Run]:
    """The slot's own count of seconds is preferred to the times of events, since clocks change."""
    runs: list[_Run] = []
    for event in events:
        if runs and event.kind in STATUS_AFTER:
            run, ending = runs[-1], runs[-1].ending
            if ending is None:
                start_s = event.time_s - int(event.facts["busy_s"]) if "busy_s" in event.facts else run.start_s
                run.start_s = min(start_s, event.time_s)
                run.ending = Event(event.time_s, EVICTED, {}) if event.kind == EXECUTE else event
            elif _explains(event, ending):
                run.ending = Event(ending.time_s, event.kind, ending.facts | event.facts)
        if event.kind == EXECUTE:
            runs.append(_Run(event.time_s))
    return runs


def _explains(event: Event, ending: Event) -> bool:
    is_prompt = event.time_s - ending.time_s <= _SAME_ENDING_S
    return event.kind in (HOLD, ABORTED) and ending.kind in (EVICTED, SHADOW_FAILED) and is_prompt
