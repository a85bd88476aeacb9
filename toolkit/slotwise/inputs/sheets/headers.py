"""What a spreadsheet's header means: one of our names, a ClassAd attribute, or everyday words."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from slotwise.inputs.sheets.units import MIB_PER_UNIT, SECONDS_PER_UNIT, UNITS
from slotwise.inputs.tables import JOB_COLUMNS, MACHINE_COLUMNS, Column, Kind, native_name

NATIVE, EVERYDAY, LOOSE = 0, 100, 101
"""Ranks. ClassAd attributes lie between the first two, in the order in which they are preferred."""


class Field(NamedTuple):
    """Something that a column can hold."""

    measure: str
    """memory, disk, duration, moment, count or text"""
    attributes: str = ""
    everyday: str = ""
    """Sets of words, in any order."""
    loose: str = ""
    """Sets of words that mean this only if no other header does, and not in a native table."""


_MACHINE_FIELDS = {
    "name": Field(
        "text",
        "Machine",
        "host, host name, fqdn, host names, host list, host range",
        "class, type, model, host class, host type, hosts",
    ),
    "count": Field("count", "", "count, host count, hosts count, hosts", "units"),
    "cpus": Field("count", "TotalCpus TotalSlotCpus DetectedCpus", "cpus, cpus count"),
    "ram_mib": Field("memory", "DetectedMemory TotalMemory TotalSlotMemory Memory", "memory"),
    "from_s": Field("moment", "", "from, available from, joined"),
    "until_s": Field("moment", "", "until, available until, left"),
    "gpus": Field("count", "TotalGPUs TotalSlotGPUs", "gpus, gpus count"),
    "disk_kib": Field("disk", "TotalDisk TotalSlotDisk", "disk"),
}
_JOB_FIELDS = {
    "job": Field("text", "", "job, job id", "id, job name"),
    "user": Field("text", "Owner", "user, user name", "user id, submit by"),
    "group": Field("text", "AcctGroup", "accounting group, group name, accounting group name"),
    "priority": Field("count", "JobPrio", "priority, job priority"),
    "concurrency_limits": Field("text", "ConcurrencyLimits", "concurrency limit"),
    "priority_factor": Field("count", "PriorityFactor", "priority factor, user priority factor"),
    "submitter_priority": Field("count", "", "real priority, real user priority"),
    "submitter_ceiling": Field("count", "Ceiling", "ceiling, user ceiling"),
    "submit_s": Field("moment", "QDate", "submit, submit time"),
    "runtime_s": Field(
        "duration", "CommittedTime LastRemoteWallClockTime RemoteWallClockTime", "run, run time, wall time, wall"
    ),
    "cpus": Field("count", "RequestCpus CpusProvisioned", "cpus, cpus count, request cpus", "slot cpus"),
    "request_memory_mib": Field("memory", "RequestMemory", "request memory", "request"),
    "peak_memory_mib": Field(
        "memory",
        "ResidentSetSize_RAW ResidentSetSize MemoryUsage",
        "peak memory, used memory, peak used memory",
        "peak, used",
    ),
    "request_gpus": Field("count", "RequestGPUs", "gpus, gpus count, request gpus"),
    "request_disk_kib": Field("disk", "RequestDisk", "request disk"),
    "vm_memory_mib": Field("memory", "JobVMMemory", "vm memory"),
    "requirements_expr": Field("text", "Requirements"),
    "rank_expr": Field("text", "Rank"),
    "evicted_after_s": Field("duration", "", "evicted after"),
    "recorded_start_s": Field("moment", "JobStartDate JobCurrentStartDate", "recorded start", "start, start time"),
    "recorded_slot_mib": Field("memory", "MemoryProvisioned", "slot memory, recorded slot, slot"),
    "recorded_outcome": Field("text", "JobStatus", "", "outcome, job outcome"),
    "recorded_machine": Field("text", "LastRemoteHost", "", "host, host name"),
    "recorded_starts": Field("count", "NumJobStarts"),
    "recorded_hold_code": Field("count", "HoldReasonCode LastHoldReasonCode", "", "hold code"),
    "recorded_hold_subcode": Field("count", "HoldReasonSubCode LastHoldReasonSubCode"),
    # The rest are not columns of the table, but go into them.
    "accounting_user": Field("text", "AcctGroupUser", "accounting user, accounting group user"),
    "submitter": Field("text", "AccountingGroup"),
    "end": Field("moment", "CompletionDate", "", "end, end time"),
    "wait": Field("duration", "", "", "wait, wait time"),
    "memory": Field("memory", "", "", "memory"),
    "cluster": Field("text", "ClusterId", "", "cluster, cluster id"),
    "proc": Field("text", "ProcId", "", "proc, proc id"),
    "attempt": Field("count", "", "", "attempt"),
    "universe": Field("count", "JobUniverse"),
}


def _by_name_alone(columns: dict[str, Column]) -> dict[str, Field]:
    measures = {"mib": "memory", "kib": "disk", "s": "moment"}
    return {
        name: Field(measures.get(name.rpartition("_")[2], "count") if column.kind in ("whole", "real") else "text")
        for name, column in columns.items()
    }


FIELDS = {
    "machines": _by_name_alone(MACHINE_COLUMNS) | _MACHINE_FIELDS,
    "jobs": _by_name_alone(JOB_COLUMNS) | _JOB_FIELDS,
}
COLUMNS = {"machines": MACHINE_COLUMNS, "jobs": JOB_COLUMNS}
_IN_KIB = ("residentsetsize_raw", "residentsetsize")

_SYNONYMS = {
    "memory": "mem ram rss",
    "cpus": "cpu core cores ncpus ncpu ncores vcpu vcpus thread threads processors nprocs",
    "gpus": "gpu ngpus",
    "host": "node machine server computer worker",
    "hosts": "nodes machines servers computers workers",
    "count": "qty quantity number num no amount instances anzahl menge nombre cantidad",
    "accounting": "acct",
    "priority": "prio",
    "limit": "limits",
    "request": "requested req asked",
    "peak": "max maximum",
    "used": "usage use",
    "slot": "allocated alloc provisioned",
    "submit": "submitted submission queued",
    "start": "started begin",
    "end": "ended finish finished completed completion",
    "run": "duration elapsed running",
    "wait": "waiting waited",
    "user": "owner submitter login",
    "outcome": "status state result",
    "time": "date timestamp",
    "": "of per at on for in size total nominal installed physical logical clock space unix epoch",
}
_PLAIN_WORDS = """
    name names list range units fqdn class type model disk job id by wall vm evicted after recorded cluster proc attempt
    hold code from until available joined left group concurrency factor real ceiling
"""
_WORDS = {word: meant for meant, words in _SYNONYMS.items() for word in [meant, *words.split()] if word}
_WORDS |= {word: word for word in _PLAIN_WORDS.split()}
_ALL_UNITS = {*MIB_PER_UNIT, *SECONDS_PER_UNIT}
# A letter alone is a unit only as a word of its own, or `Starts` would be a start in seconds.
_PIECE = re.compile("|".join(sorted([*_WORDS, *(unit for unit in _ALL_UNITS if len(unit) > 1)], key=len, reverse=True)))
_HINTS = re.compile(
    r"(?P<order>day|month)[ -]first|(?P<pattern>dd?[-/.]mm?|mm?[-/.]dd?)[-/.]y+( hh?:mm(:ss)?)?"
    r"|decimal[ -](?P<decimal>comma|point)|(?P<clock>\bh+:mm(:ss)?|\bm+:ss)"
    r"|(?P<zone>(?<![a-z])(utc|gmt)([+-]\d\d?(:?\d\d)?)?|(?<![a-z])[cemp][sd]t\b|\b[ce]es?t\b"
    r"|(africa|america|asia|atlantic|australia|europe|pacific)/[\w/-]+)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Meaning:
    field: str
    rank: int
    unit: str | None = None
    """As stated, or as the name implies."""
    day_first: bool | None = None
    decimal_mark: str | None = None
    clock: str | None = None
    """h or m: what the first part of 12:30 counts."""
    zone: str | None = None

    @property
    def is_attribute(self) -> bool:
        return NATIVE < self.rank < EVERYDAY


@lru_cache(maxsize=4096)
def meanings_of(header: str, kind: Kind) -> tuple[Meaning, ...]:
    """What a header can mean, the likeliest first."""
    header = unicodedata.normalize("NFKC", header[:200])
    hints = {key: text for match in _HINTS.finditer(header) for key, text in match.groupdict().items() if text}
    header = _HINTS.sub("", header)
    words, unit = _words_and_unit(header)
    bare = re.sub(r"[(\[].*", "", header).strip()
    order = hints.get("order") or hints.get("pattern")
    stated = {
        "day_first": order[0] in "dD" if order else None,
        "decimal_mark": {"comma": ",", "point": "."}.get(hints.get("decimal", "").lower()),
        "clock": hints.get("clock", "")[:1].lower() or None,
        "zone": hints.get("zone"),
    }
    words_in_brackets, unit_in_brackets = _words_and_unit(header[len(bare) :] if bare != header.strip() else "")
    found = []
    for name, field in FIELDS[kind].items():
        attributes = field.attributes.lower().split()
        own_unit = {"memory": "mib", "disk": "kib", "duration": "s", "moment": "s"}.get(field.measure)
        if words_in_brackets == frozenset() and native_name(bare) == name and name in COLUMNS[kind]:
            rank, given = NATIVE, unit_in_brackets or own_unit
        elif words_in_brackets == frozenset() and bare.lower() in attributes:
            rank = 1 + attributes.index(bare.lower())
            given = unit_in_brackets or ("kib" if bare.lower() in _IN_KIB else own_unit)
        elif words and (_says(field.everyday, words) or _says(field.loose, words)):
            rank, given = EVERYDAY if _says(field.everyday, words) else LOOSE, unit
        else:
            continue
        if given is None or given in UNITS.get(field.measure, ()):
            found.append(Meaning(name, rank, given, **stated))  # type: ignore[arg-type]
    return tuple(sorted(found, key=lambda meaning: meaning.rank))


def _says(phrases: str, words: frozenset[str]) -> bool:
    return any(words == frozenset(phrase.split()) for phrase in phrases.split(","))


def _words_and_unit(header: str) -> tuple[frozenset[str] | None, str | None]:
    """None for the words if one of them is unknown."""
    pieces = []
    for word in re.findall(r"[^\W_]+", re.sub(r"per[ _](node|host|machine|server|job)|/ ?node", "", header.lower())):
        parts = [word] if word in _ALL_UNITS else _PIECE.findall(word)
        if "".join(parts) != word or word == "per":  # Memory per core is not the memory.
            return None, None
        pieces += parts
    units = [piece for piece in pieces if piece not in _WORDS]
    if len(units) > 1 or "%" in header:
        return None, None
    return frozenset(_WORDS[piece] for piece in pieces if _WORDS.get(piece)), units[0] if units else None


def is_unit(cell: str) -> bool:
    return cell.strip("()[] ").lower() in _ALL_UNITS


def speaks_of_memory(header: str) -> bool:
    """Whether a header that we do not know is about memory, and not the name of a ClassAd attribute."""
    words = re.findall(r"[a-z]+", header.lower())
    has_unit = any(len(word) > 1 and word in MIB_PER_UNIT for word in words)
    is_other = re.search(r"(?i)disk|swap|gpu|vram|cache|image|transfer|input|output|scratch|file|virtual|vmem", header)
    is_memory = any(_WORDS.get(word) == "memory" for word in words)
    return not is_other and ((has_unit and not header.isidentifier()) or (is_memory and len(words) > 1))
