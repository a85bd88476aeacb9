"""Machines and jobs from a running pool, through HTCondor's own Python bindings."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from itertools import islice
from typing import Any

import pandas as pd

from slotwise.classad.tree import Attribute, nodes
from slotwise.errors import InputError, Place, excerpt
from slotwise.figures import counted, first_few
from slotwise.inputs.condor import job_ads, slot_ads
from slotwise.inputs.condor.ads import PLAIN_STRING, REAL, WHOLE, Ads, matches
from slotwise.inputs.condor.long_form import read_long
from slotwise.inputs.readers import Reading
from slotwise.inputs.tables import OTHER_KIND, Kind

COMMANDS_INSTEAD = (
    "condor_status -long > status.txt",
    "condor_history -long > history.txt",
    "condor_config_val -summary > config.txt",
)

_DAY_S = 86400
_ADS_A_BLOCK = 2000
_MAX_ROUNDS = 4
_USUAL: dict[Kind, tuple[str, ...]] = {
    "machines": (
        *slot_ads.NEEDED,
        *("Arch", "OpSys", "OpSysAndVer", "OpSysMajorVer", "FileSystemDomain", "HasFileTransfer"),
        *("KFlops", "GLIDEIN_Site", "GLIDEIN_MaxMemMBs", "IS_GLIDEIN"),
    ),
    "jobs": (
        *job_ads.NEEDED,
        *("JobPrio", "MaxJobRetirementTime", "PeriodicHoldSubCode", "AcctGroup", "AccountingGroup", "NiceUser"),
        *("ExecutableSize", "ExecutableSize_RAW", "TransferInputSizeMB", "FileSystemDomain"),
    ),
}
_IS_WANTED = {"machines": slot_ads.is_wanted, "jobs": job_ads.is_wanted}


@dataclass(frozen=True)
class Query:
    pool: str | None
    """The collector. None is the one in this machine's HTCondor config."""
    schedds: tuple[str, ...]
    """Empty for all that the collector lists."""
    days: float
    max_jobs: int
    """From each schedd."""
    attributes: tuple[str, ...]


def read_pool(query: Query) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The machines and jobs tables. If their expressions read attributes that were not asked for, it asks again."""
    pool = _Pool(query)
    fetches: dict[Kind, Callable[[list[str]], Reading]] = {"machines": pool.slots, "jobs": pool.history}
    asked = {kind: {name.lower(): name for name in (*query.attributes, *_USUAL[kind])} for kind in fetches}
    readings: dict[Kind, Reading] = {}
    stale = set(fetches)
    for _ in range(_MAX_ROUNDS):
        for kind in (kind for kind in fetches if kind in stale):
            stale.remove(kind)
            readings[kind] = fetches[kind](sorted(asked[kind].values()))
            for side, name in _attributes_read(readings[kind].ads, kind):
                if name.lower() not in asked[side] and _IS_WANTED[side](name.lower()):
                    asked[side][name.lower()] = name
                    stale.add(side)
    return readings["machines"].table(), readings["jobs"].table()


def _attributes_read(ads: Ads, kind: Kind) -> Iterator[tuple[Kind, str]]:
    for key in ads.names:
        values = ads.values(key)
        for code in (~matches(values.texts, f"{WHOLE}|{REAL}|{PLAIN_STRING}")).nonzero()[0].tolist():
            for node in nodes(ads.tree(key, values, code)):
                if isinstance(node, Attribute):
                    yield from ((side, node.name) for side in _owners(node, kind))


def _owners(attribute: Attribute, kind: Kind) -> list[Kind]:
    """A bare name can be either ad's, unless we know it."""
    if attribute.scope:
        return [kind if attribute.scope == "my" else OTHER_KIND[kind]]
    knowing = [side for side, names in _USUAL.items() if attribute.name.lower() in map(str.lower, names)]
    return knowing or list(_USUAL)


class _Pool:
    def __init__(self, query: Query) -> None:
        try:
            self._htcondor = import_module("htcondor2")
        except ImportError:
            commands = "".join(f"\n    {command}" for command in COMMANDS_INSTEAD)
            advice = (
                "On Linux, `pip install 'slotwise[htcondor]'` adds them. Or run these on a submit machine:"
                f"\n{commands}\n\nand give the files as --machines, --jobs and --config"
            )
            raise InputError("HTCondor's Python bindings are not installed", advice) from None
        self._query, self._name = query, query.pool or "the collector"
        self._since_s = int(time.time() - query.days * _DAY_S)
        with self._answer_from(self._name, "Check --pool, and that `condor_status` works here"):
            self._collector = self._htcondor.Collector(query.pool)
            schedds = {ad["Name"]: ad for ad in self._collector.locateAll(self._htcondor.DaemonType.Schedd)}
        if unknown := [name for name in query.schedds if name not in schedds]:
            advice = f"It lists {first_few(sorted(schedds), 20) or 'none'}"
            raise InputError(f"lists no schedd {excerpt(unknown[0])}", advice, Place(self._name))
        self._schedds = {name: schedds[name] for name in query.schedds or sorted(schedds)}

    @contextmanager
    def _answer_from(self, daemon: str, advice: str) -> Iterator[None]:
        try:
            yield
        except (self._htcondor.HTCondorException, OSError, RuntimeError) as error:
            raise InputError(f"gave no answer: {excerpt(error, 200)}", advice, Place(daemon)) from None

    def slots(self, projection: list[str]) -> Reading:
        reading = Reading("machines", self._name)
        with self._answer_from(self._name, "Check that `condor_status` works here"):
            ads = self._collector.query(self._htcondor.AdType.Startd, projection=projection)
        read_long(_printed(ads), self._name, reading.ads)
        return reading

    def history(self, projection: list[str]) -> Reading:
        """The bindings do not page, and a schedd does not say when it stops short. So the span is checked."""
        reading = Reading("jobs", "the schedds' history")
        for name, location in self._schedds.items():
            with self._answer_from(name, "Check that `condor_history -name` works for it, or choose with --schedd"):
                ads = self._htcondor.Schedd(location).history(
                    projection=projection, match=self._query.max_jobs, since=f"EnteredCurrentStatus < {self._since_s}"
                )
            read_long(_printed(ads), name, reading.ads)
            oldest_s = min((ad.get("EnteredCurrentStatus", self._since_s) for ad in ads), default=time.time())
            days = (time.time() - oldest_s) / _DAY_S
            if len(ads) >= self._query.max_jobs:
                reading.remarks.warn(f"{name} reached --max-jobs, with the last {days:.1f} days.")
            elif days < 0.9 * self._query.days:
                reading.remarks.warn(
                    f"{name} gave {counted(len(ads), 'job')}, from the last {days:.1f} days. If it ran more, its "
                    "history has rotated away or HISTORY_HELPER_MAX_HISTORY cut the answer short."
                )
        return reading


def _printed(ads: Iterable[Any]) -> Iterator[str]:
    remaining = iter(ads)
    while some := list(islice(remaining, _ADS_A_BLOCK)):
        yield "".join(ad.printOld() + "\n\n" for ad in some)
