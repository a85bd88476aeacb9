"""Job event logs, folded into the ads that the history would hold."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Any, NamedTuple

from slotwise.classad.values import literal_text
from slotwise.errors import InputError, Place, excerpt
from slotwise.files import MAX_RECORD_CHARACTERS, too_long
from slotwise.inputs.condor.ads import Ads
from slotwise.inputs.notes import Remarks
from slotwise.inputs.pasted import numbered_lines

EVENT = re.compile(
    r"(?P<kind>\d{3}) \((?P<cluster>-?\d{1,10})\.(?P<proc>-?\d{1,10})\.-?\d+\) "
    r"(?P<time>(?:\d{4}-\d\d-|(?P<month>\d\d)/)(?P<day>\d\d)[ T](?P<clock>\d\d:\d\d:\d\d)(?:\.\d+)?Z?) ",
    re.ASCII,
)
_SUBMIT, _EXECUTE, _EVICTED, _TERMINATED, _IMAGE_SIZE, _SHADOW_FAILED, _ABORTED = 0, 1, 4, 5, 6, 7, 9
_HELD, _RELEASED, _RECONNECT_FAILED, _INFORMATION = 12, 13, 24, 28
_STATUS_AFTER = {_EXECUTE: 2, _EVICTED: 1, _TERMINATED: 4, _SHADOW_FAILED: 1, _ABORTED: 3, _HELD: 5, _RELEASED: 1}
_STATUS_AFTER[_RECONNECT_FAILED] = 1

_NUMBERS = {
    name: re.compile(pattern.replace("N", r"(\d{1,18}(?:\.\d+)?)"), re.MULTILINE | re.ASCII)
    for name, pattern in {
        "rss_kib": r"^\s*N +- +ResidentSetSize",
        "busy_s": r"^\s*TimeSlotBusy \(s\) *: +N",
        "slot_mib": r"^\s*Memory = N$",
        "code": r"\bCode N Subcode",
        "subcode": r" Subcode N",
    }.items()
}
_RESOURCE = re.compile(
    r"^\s*(Cpus|Disk|Memory|Gpus)(?: \(\w+\))? *:((?: +\d{1,18}(?:\.\d+)?){2,3})\b", re.M | re.I | re.A
)
_HOST = re.compile(r"SlotName: (\S+)|alias=([\w.-]+)|host: <([\w.-]+)")
_OWNER = re.compile(r'^\s*Owner = "([^"\n]*)"', re.MULTILINE)


class _Event(NamedTuple):
    time_s: int
    kind: int
    facts: dict[str, Any]


@dataclass
class _Job:
    place: Place
    events: list[_Event] = field(default_factory=list)


class _Clock:
    """Seconds since 1970, taking local time for UTC. Older logs name no year, so one is counted from 2001 on."""

    def __init__(self) -> None:
        self.lacks_year = False
        self._year, self._month, self._leap_days = 2001, 1, 0

    def seconds(self, event: re.Match[str]) -> int:
        if event["month"] is None:
            return int(datetime.fromisoformat(event["time"]).replace(tzinfo=UTC).timestamp())
        month, day = int(event["month"]), int(event["day"])
        self._year += (month < self._month - 6) - (month > self._month + 6 and self.lacks_year)
        self._leap_days |= (month, day) == (2, 29)
        self._month, self.lacks_year = month, True
        first = datetime.fromisoformat(f"{self._year}-{month:02}-01T{event['clock']}Z")
        return int((first + timedelta(day - 1 + (self._leap_days if month > 2 else 0))).timestamp())


class EventLogs:
    """The events of any number of logs. A job can span files, as it does when a log rotates."""

    def __init__(self) -> None:
        self._jobs: dict[tuple[int, int], list[_Job]] = defaultdict(list)
        self._lacks_year = False

    def read(self, blocks: Iterable[str], file: str) -> None:
        clock, current = _Clock(), dict[tuple[int, int], _Job]()
        for line, header, text in _events(blocks, file):
            kind, key = int(header["kind"]), (int(header["cluster"]), int(header["proc"]))
            if min(key) < 0 or kind not in (_SUBMIT, _IMAGE_SIZE, _INFORMATION, *_STATUS_AFTER):
                continue
            try:
                event = _Event(clock.seconds(header), kind, _facts(kind, text))
            except ValueError:
                raise InputError(f"{excerpt(header['time'])} is no date", "Mend it", Place(file, line)) from None
            if kind == _SUBMIT or key not in current:
                current[key] = _Job(Place(file, line))
                self._jobs[key].append(current[key])
            current[key].events.append(event)
        self._lacks_year |= clock.lacks_year

    def add_to(self, ads: Ads, remarks: Remarks) -> None:
        jobs = sorted(self._whole_jobs(remarks), key=lambda each: each[1].place)
        for file, run in groupby(jobs, lambda each: each[1].place.file):
            ads.add_records(str(file), ((job.place.line or 0, _ad(key, job.events)) for key, job in run))
        if jobs:
            remarks.notes.append(
                "An event log holds no Requirements and no expressions, and seldom names the user. Its local times "
                f"are taken as UTC{', and where it gives no year, as from 2001' * self._lacks_year}."
            )

    def _whole_jobs(self, remarks: Remarks) -> Iterator[tuple[tuple[int, int], _Job]]:
        for key, pieces in self._jobs.items():
            whole: list[_Job] = []
            for piece in sorted(pieces, key=lambda piece: piece.events[0][:2]):
                if piece.events[0].kind == _SUBMIT:
                    whole.append(piece)
                elif whole:
                    whole[-1].events += (event for event in piece.events if event not in whole[-1].events)
                else:
                    remarks.leave_out("{}.{}".format(*key), "the log starts after it was submitted")
            for job in whole:
                last_run = _runs(job.events)[-1:]
                has_ended = _ad_status(job.events) > _STATUS_AFTER[_EXECUTE]
                if has_ended and last_run and not any("RequestMemory" in event.facts for event in job.events):
                    remarks.leave_out("{}.{}".format(*key), "the log does not say what it asked for")
                else:
                    yield key, job


def _events(blocks: Iterable[str], file: str) -> Iterator[tuple[int, re.Match[str], str]]:
    """Each event's line, header and text. The last one counts only if it is complete: the log may still be growing."""
    first_line, header, lines, size = 0, None, [], 0
    for number, line in numbered_lines(blocks):
        if found := EVENT.match(line):
            first_line, header, lines, size = number, found, [line], 0
        elif header and line.rstrip() == "...":
            yield first_line, header, "\n".join(lines)
            header = None
        elif header:
            lines.append(line)
            if (size := size + len(line)) > MAX_RECORD_CHARACTERS:
                raise too_long("an event", Place(file, first_line))
        elif line.rstrip() != "...":
            raise InputError(
                f"{excerpt(line)} starts no event", "Give the log as HTCondor wrote it", Place(file, number)
            )


def _facts(kind: int, text: str) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    if owner := _OWNER.search(text):
        facts["Owner"] = owner[1]
    if kind in (_SUBMIT, _INFORMATION):
        return facts
    facts |= {name: float(found[1]) for name, pattern in _NUMBERS.items() if (found := pattern.search(text))}
    for resource, figures in _RESOURCE.findall(text):
        *usage, request, allocated = map(float, figures.split())
        facts[f"Request{resource.capitalize()}"] = request
        if resource.lower() == "memory":
            facts |= {"slot_mib": allocated, "usage_mib": usage[0] if usage else 0}
    if kind == _EXECUTE and (hosts := _HOST.findall(text)):
        facts["host"] = "".join(hosts[-1])
    if kind == _HELD:
        facts["reason"] = text.partition("\n")[2].partition("\n")[0].strip()
    return facts


def _runs(events: list[_Event]) -> list[tuple[int, int | None]]:
    """The start and end of each run. The slot's own count of seconds is preferred, since clocks change."""
    runs: list[tuple[int, int | None]] = []
    for event in events:
        if runs and runs[-1][1] is None and event.kind in _STATUS_AFTER:
            start_s = event.time_s - int(event.facts["busy_s"]) if "busy_s" in event.facts else runs[-1][0]
            runs[-1] = min(start_s, event.time_s), event.time_s
        if event.kind == _EXECUTE:
            runs.append((event.time_s, None))
    return runs


def _ad_status(events: list[_Event]) -> int:
    return next((_STATUS_AFTER[event.kind] for event in reversed(events) if event.kind in _STATUS_AFTER), 1)


def _ad(key: tuple[int, int], events: list[_Event]) -> dict[str, str]:
    latest = {name: value for event in events for name, value in event.facts.items()}
    runs, holds = _runs(events), [event.facts for event in events if event.kind == _HELD]
    seconds = [end_s - start_s for start_s, end_s in runs if end_s is not None]
    peak_kib = max(event.facts.get("rss_kib", 0) for event in events)
    # After the first run, an ending repeats the earlier peak as the schedd rounded it.
    usages_mib = [event.facts["usage_mib"] for event in events if "usage_mib" in event.facts][: 1 if peak_kib else None]
    ad = {name: value for name, value in latest.items() if name[0].isupper()} | {
        "ClusterId": key[0],
        "ProcId": key[1],
        "QDate": events[0].time_s,
        "JobStatus": _ad_status(events),
        "NumJobStarts": len(runs),
        "JobStartDate": max(runs[0][0], events[0].time_s) if runs else None,
        "RemoteWallClockTime": sum(seconds),
        "LastRemoteWallClockTime": seconds[-1] if seconds else None,
        "ResidentSetSize_RAW": max([peak_kib, *(1024 * usage for usage in usages_mib)]),
        "MemoryProvisioned": latest.get("slot_mib"),
        "LastRemoteHost": latest.get("host"),
        "VacateReasonCode": latest.get("code"),
        "VacateReasonSubCode": latest.get("subcode"),
        "LastHoldReasonCode": holds[-1].get("code") if holds else None,
        "LastHoldReasonSubCode": holds[-1].get("subcode") if holds else None,
        "LastHoldReason": latest.get("reason"),
    }
    return {name: literal_text(value) for name, value in ad.items() if value is not None}
