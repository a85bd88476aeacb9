"""The course's synthetic site. Its history is a replay, written out as HTCondor's tools would print it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.inputs.mix import mix
from slotwise.policy.policy import Policy
from slotwise.saving import write_if_absent
from slotwise.simulation.run import Run
from slotwise.studies.replay import replay
from slotwise.studies.slots import slots

RELEASE = "25.7.2"
MACHINES = pd.DataFrame(
    [(f"small{number}", 16, 32_000) for number in range(1, 5)]
    + [(f"large{number}", 32, 64_000) for number in range(1, 5)],
    columns=["name", "cpus", "ram_mib"],
)
CONFIG = """\
JOB_DEFAULT_REQUESTMEMORY = 4096
MODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(RequestMemory, {1024})
GROUP_NAMES = physics, genomics, teaching
GROUP_QUOTA_DYNAMIC_physics = 0.5
GROUP_QUOTA_DYNAMIC_genomics = 0.25
GROUP_QUOTA_DYNAMIC_teaching = 0.25
GROUP_ACCEPT_SURPLUS = true
"""
CHANGE = "JOB_DEFAULT_REQUESTMEMORY = 1536\nMEMORY = 1.25 * $(DETECTED_MEMORY)\n"
"""What the lessons roll out."""
OLD_STEP_MIB = 3072
_DAYS, _HOUR_S, _FIRST_S = 4, 3600, 1_767_600_000
_PHYSICS = {"group": "physics", "request_memory_mib": 2100, "runtime_s": ("1 h", "3 h")}
_GENOMICS = {"group": "genomics", "cpus": 2, "request_memory_mib": "16GB", "runtime_s": ("2 h", "4 h")}
_KINDS: list[dict[str, Any]] = [
    _PHYSICS | {"count": 1400, "user": ["physicist1", "physicist2"], "peak_memory_mib": (1500, 2000)},
    _GENOMICS | {"count": 260, "user": ["biologist1", "biologist2"], "peak_memory_mib": (3000, 5000)},
    _GENOMICS | {"count": 20, "user": ["biologist1", "biologist2"], "peak_memory_mib": (9000, 11000)},
    {"group": "teaching", "count": 1000, "user": ["student1", "student2", "student3"]}
    | {"peak_memory_mib": (600, 1400), "runtime_s": ("1 h", "2 h")},
]


@dataclass(frozen=True)
class Period:
    month: int
    saved_lines: str = ""
    """In the saved config, after CONFIG."""
    unsaved_lines: str = ""
    """In force while the jobs ran, and gone when the config was saved."""
    not_restarted: tuple[str, ...] = ()


PERIODS = {
    "today": Period(0),
    "last-year": Period(-12, "", f"MODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(RequestMemory, {{{OLD_STEP_MIB}}})"),
    "a-month-later": Period(1, CHANGE),
    "half-done": Period(1, CHANGE, not_restarted=("small2", "small4")),
}


def practice_folder(period: str = "today") -> Path:
    """The synthetic site at one time, as a folder under practice/. It is written on first use."""
    if period not in PERIODS:
        raise InputError(f"the practice site has no period {excerpt(period)}", f"Choose from {', '.join(PERIODS)}")
    folder = Path("practice", period)
    if not (folder / "history.txt").exists():
        for name, text in _files(PERIODS[period]):
            write_if_absent(folder / name, text.encode())
    return folder


def _files(period: Period) -> Iterator[tuple[str, str]]:
    """The history comes last, so a folder that has it is whole."""
    saved = CONFIG + period.saved_lines
    policy = Policy.parse(saved + period.unsaved_lines, RELEASE)
    for name in period.not_restarted:
        policy = policy.updated(where=name, MEMORY="$(DETECTED_MEMORY)")
    first_s = _FIRST_S + period.month * 30 * 24 * _HOUR_S
    # Jobs come in working hours, so a queue forms each day and clears each night.
    times_s = [first_s + hour * _HOUR_S for hour in range(24 * _DAYS) if hour % 24 < 10]
    jobs = mix([kind | {"submit_s": times_s} for kind in _KINDS], seed=period.month + 12)
    run = replay(policy, MACHINES, jobs, seed=1000)
    heading = f"$CondorVersion: {RELEASE} 2026-03-16 $"
    yield "config.txt", f"# Synthetic. One config serves all machines.\n{saved}"
    yield "version.txt", f"{heading}\n"
    yield "status.txt", _long(_slot_ads(policy, first_s, period))
    yield "history.txt", _long(_job_ads(run))


def _slot_ads(policy: Policy, first_s: int, period: Period) -> Iterator[dict[str, Any]]:
    memory_mib = slots(policy, MACHINES).set_index("machine")["memory_mib"]
    for name, cpus, ram_mib in MACHINES.itertuples(index=False):
        ad = {"MyType": "Machine", "Name": f"slot1@{name}", "Machine": name, "SlotType": "Partitionable"}
        ad |= {"PartitionableSlot": True, "DetectedCpus": cpus, "DetectedMemory": ram_mib}
        ad |= dict.fromkeys(["Cpus", "TotalCpus", "TotalSlotCpus"], cpus)
        ad |= dict.fromkeys(["Memory", "TotalMemory", "TotalSlotMemory"], memory_mib[name])
        yield ad | {"DaemonStartTime": (_FIRST_S if name in period.not_restarted else first_s) - _HOUR_S}


def _job_ads(run: Run) -> Iterator[dict[str, Any]]:
    """No job passes its slot, so each has one run."""
    jobs = run.attempts.merge(run.jobs[["job", "user", "group", "cpus", "submit_s", "peak_memory_mib"]], on="job")
    for number, job in enumerate(jobs.sort_values("submit_s", kind="stable").itertuples(), 1):
        start_s, end_s = round(job.start_s), round(job.end_s)
        ad = {"ClusterId": number, "ProcId": 0, "Owner": job.user, "AccountingGroup": f"{job.group}.{job.user}"}
        ad |= {"JobUniverse": 5, "JobStatus": 4, "NumJobStarts": 1, "QDate": int(job.submit_s)}
        ad |= {"RequestCpus": job.cpus, "RequestMemory": int(job.request_memory_mib)}
        ad |= {"MemoryProvisioned": job.slot_memory_mib, "ResidentSetSize_RAW": int(1024 * job.peak_memory_mib)}
        ad |= {"JobStartDate": start_s, "JobCurrentStartDate": start_s, "CompletionDate": end_s}
        yield ad | {"RemoteWallClockTime": end_s - start_s, "LastRemoteHost": f"slot1_1@{job.machine}"}


def _long(ads: Iterable[Mapping[str, Any]]) -> str:
    def line(name: str, value: Any) -> str:
        return f'{name} = "{value}"\n' if isinstance(value, str) else f"{name} = {str(value).lower()}\n"

    return "".join("".join(line(*item) for item in ad.items()) + "\n" for ad in ads)
