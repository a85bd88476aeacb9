"""Job event logs: their events, sorted into jobs."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Any

from slotwise.errors import InputError, Place, excerpt
from slotwise.figures import counted
from slotwise.files import MAX_RECORD_CHARACTERS, too_long
from slotwise.inputs.condor.ads import Ads
from slotwise.inputs.condor.logged_jobs import (
    ABORTED,
    EXECUTE,
    IMAGE_SIZE,
    INFORMATION,
    NODE_EXECUTE,
    STATUS_AFTER,
    SUBMIT,
    Event,
    LoggedJob,
)
from slotwise.inputs.notes import Remarks
from slotwise.inputs.pasted import numbered_lines

EVENT = re.compile(
    r"(?P<kind>\d{3}) \((?P<cluster>-?\d{1,10})\.(?P<proc>-?\d{1,10})\.-?\d+\) "
    r"(?P<time>(?:\d{4}-\d\d-|(?P<month>\d\d)/)(?P<day>\d\d)[ T](?P<clock>\d\d:\d\d:\d\d)(?:\.\d+)?Z?) ",
    re.ASCII,
)
_QUARTER_HOUR_S, _FARTHEST_ZONE_S, _LOGGED_WITHIN_S = 900, 14 * 3600, 60

_Key = tuple[int, int]
_NUMBERS = {
    name: re.compile(pattern.replace("N", r"(\d{1,18}(?:\.\d+)?)"), re.MULTILINE | re.ASCII)
    for name, pattern in {
        "rss_kib": r"^\s*N +- +ResidentSetSize",
        "busy_s": r"^\s*TimeSlotBusy \(s\) *: +N",
        "slot_mib": r"^\s*Memory = N$",
        "limit_mib": r"memory limit of N megabytes",
        "slot_cpus": r"^\s*Cpus = N$",
        "node": r"\A014 .* Node N executing",
        "code": r"\bCode N Subcode",
        "subcode": r" Subcode N",
    }.items()
}
_RESOURCE = re.compile(
    r"^\s*(Cpus|Disk|Memory|Gpus)(?: \(\w+\))? *:((?: +\d{1,18}(?:\.\d+)?){2,3})\b", re.M | re.I | re.A
)
_HOST = re.compile(r"SlotName: (\S+)|alias=([\w.-]+)|host: <([\w.-]+)")
_OWNER = re.compile(r'^\s*Owner = "([^"\n]*)"', re.MULTILINE)


@dataclass
class _Job:
    place: Place
    events: list[Event] = field(default_factory=list)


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
        self._jobs: dict[_Key, list[_Job]] = defaultdict(list)
        self._lacks_year = False

    def read(self, blocks: Iterable[str], file: str) -> None:
        clock, current = _Clock(), dict[_Key, _Job]()
        for line, header, text in _events(blocks, file):
            kind, key = int(header["kind"]), (int(header["cluster"]), int(header["proc"]))
            if min(key) < 0 or kind not in (SUBMIT, IMAGE_SIZE, INFORMATION, NODE_EXECUTE, *STATUS_AFTER):
                continue
            try:
                event = Event(clock.seconds(header), kind, _facts(kind, text))
            except ValueError:
                raise InputError(f"{excerpt(header['time'])} is no date", "Mend it", Place(file, line)) from None
            if kind == SUBMIT or key not in current:
                current[key] = _Job(Place(file, line))
                self._jobs[key].append(current[key])
            current[key].events.append(event)
        self._lacks_year |= clock.lacks_year

    def add_to(self, ads: Ads, remarks: Remarks) -> None:
        jobs = sorted(self._usable_jobs(remarks), key=lambda each: each[1])
        if not jobs:
            return
        shift_s, queued_s = _on_the_clock_of(ads, [(key, job.events[0].time_s) for key, _, job in jobs])
        records = (
            (place, job.ad(at_s, shift_s) | {"ClusterId": str(key[0]), "ProcId": str(key[1])})
            for (key, place, job), at_s in zip(jobs, queued_s, strict=True)
        )
        for file, run in groupby(records, lambda each: each[0].file):
            ads.add_records(str(file), ((place.line or 0, ad) for place, ad in run))
        clock = "are taken as UTC" + (", and where it gives no year, as from 2001" if self._lacks_year else "")
        remarks.notes.append(
            "An event log holds no Requirements and no expressions, and seldom names the user. Its local times "
            f"{'are set by the same jobs in the history' if shift_s else clock}."
        )

    def _usable_jobs(self, remarks: Remarks) -> Iterator[tuple[_Key, Place, LoggedJob]]:
        jobs = [(key, job.place, LoggedJob(job.events)) for key, job in self._whole_jobs(remarks)]
        of_cluster = {(key[0], place.file): job.requests for key, place, job in jobs if "RequestMemory" in job.requests}
        guessed = 0
        for key, place, job in jobs:
            name = "{}.{}".format(*key)
            if not job.has_run:
                remarks.leave_out(name, "it never ran")
            elif not job.has_stopped:
                remarks.leave_out(name, "it has not ended, so its run time is not known")
            elif "RequestMemory" in job.requests:
                yield key, place, job
            elif (requests := of_cluster.get((key[0], place.file), job.stand_in_requests())) is None:
                remarks.leave_out(name, "the log does not say what it asked for")
            else:
                job.requests, guessed = requests, guessed + 1
                yield key, place, job
        if guessed:
            remarks.warn(
                f"The log has no request for {counted(guessed, 'job')}. That of the same cluster stands in, or else "
                "the slot's size or the peak."
            )

    def _whole_jobs(self, remarks: Remarks) -> Iterator[tuple[_Key, _Job]]:
        for key, pieces in self._jobs.items():
            whole: list[_Job] = []
            for piece in sorted(pieces, key=lambda piece: piece.events[0][:2]):
                if piece.events[0].kind == SUBMIT:
                    whole.append(piece)
                elif whole:
                    whole[-1].events += (event for event in piece.events if event not in whole[-1].events)
                else:
                    remarks.leave_out("{}.{}".format(*key), "the log starts after it was submitted")
            yield from ((key, job) for job in whole)


def _on_the_clock_of(ads: Ads, submits: list[tuple[_Key, int]]) -> tuple[float, list[float]]:
    """The offset of the logs' zone, as jobs show it that the ads have too, and each logged job's QDate."""
    queued_s, entered_s = ads.number("QDate"), ads.number("JobMaterializeDate", "QDate")
    keys = zip(ads.number("ClusterId").tolist(), ads.number("ProcId").tolist(), strict=True)
    logged = {key for key, _ in submits}
    rows = {key: row for row, key in enumerate(keys) if key in logged}
    gaps_s = [entered_s[rows[key]] - time_s if key in rows else math.inf for key, time_s in submits]
    zones_s = [_zone_s(gap_s) for gap_s in gaps_s]
    commonest = Counter(zone_s for zone_s in zones_s if zone_s is not None).most_common(1)
    shift_s = commonest[0][0] if commonest else 0
    return shift_s, [
        time_s + shift_s if zone_s is None else float(queued_s[rows[key]])
        for (key, time_s), zone_s in zip(submits, zones_s, strict=True)
    ]


def _zone_s(gap_s: float) -> int | None:
    """None if no time zone explains the gap."""
    if not abs(gap_s) <= _FARTHEST_ZONE_S + _LOGGED_WITHIN_S:
        return None
    zone_s = round(gap_s / _QUARTER_HOUR_S) * _QUARTER_HOUR_S
    return zone_s if abs(gap_s - zone_s) <= _LOGGED_WITHIN_S else None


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
        facts["owner"] = owner[1]
    if kind in (SUBMIT, INFORMATION):
        return facts
    facts |= {name: float(found[1]) for name, pattern in _NUMBERS.items() if (found := pattern.search(text))}
    for resource, figures in _RESOURCE.findall(text):
        *usage, request, allocated = map(float, figures.split())
        facts[f"Request{resource.capitalize()}"] = request
        if resource.lower() == "memory":
            facts |= {"slot_mib": allocated, "usage_mib": usage[0] if usage else 0}
    if kind == EXECUTE and (hosts := _HOST.findall(text)):
        facts["host"] = "".join(hosts[-1])
    if kind == ABORTED:
        facts["removal"] = text.partition("\n")[2].partition("\n")[0].strip() or None
    return facts
