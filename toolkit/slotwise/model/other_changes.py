"""What two scenarios differ in besides their configs: the machines, the jobs and the release."""

import pandas as pd

from slotwise.figures import amount, counted, first_few, listed
from slotwise.inputs.tables import checked_jobs, checked_machines
from slotwise.model.spans import dot
from slotwise.results import Scenario

_HARDWARE = ["cpus", "ram_mib", "gpus"]
_MOST_LISTED = 6


def other_changes(before: Scenario, after: Scenario) -> list[str]:
    found = []
    if not after.machines.equals(before.machines):
        found += _in_machines(checked_machines(before.machines), checked_machines(after.machines))
    if not after.jobs.equals(before.jobs):
        found += _in_jobs(checked_jobs(before.jobs), checked_jobs(after.jobs))
    if after.policy.release != before.policy.release:
        found.append(f"HTCondor goes from {before.policy.release} to {after.policy.release}.")
    return found


def _in_machines(old: pd.DataFrame, new: pd.DataFrame) -> list[str]:
    was, becomes = (table.reindex(columns=[*_HARDWARE, "count"]).fillna(0) for table in (old, new))
    growth = becomes.groupby(_HARDWARE)["count"].sum().sub(was.groupby(_HARDWARE)["count"].sum(), fill_value=0)
    if not growth.any():
        return _in_cells(old, new, "name", "The machines' hardware stays the same", "row")
    sentences = [f"The pool goes from {_pool(was)} to {_pool(becomes)}."]
    for lead, counts in (("Added", growth[growth > 0]), ("Taken out", -growth[growth < 0])):
        kinds = [_kind(int(count), *hardware) for hardware, count in counts.sort_values(ascending=False).items()]
        if len(kinds) > _MOST_LISTED:
            kinds[_MOST_LISTED:] = [counted(len(kinds) - _MOST_LISTED, "other kind")]
        if kinds:
            sentences.append(f"{lead}: {'; '.join(kinds)}.")
    return sentences


def _pool(machines: pd.DataFrame) -> str:
    cores, ram_mib = (int(dot(machines["count"], machines[name])) for name in ("cpus", "ram_mib"))
    count = int(machines["count"].sum())
    return f"{counted(count, 'machine')} with {counted(cores, 'core')} and {amount(ram_mib / 1024)} GiB of RAM"


def _kind(count: int, cpus: float, ram_mib: float, gpus: float) -> str:
    parts = [counted(int(cpus), "core"), f"{ram_mib:,.0f} MiB"]
    if gpus:
        parts.append(counted(int(gpus), "GPU"))
    return f"{counted(count, 'machine')} of {listed(parts)}"


def _in_jobs(old: pd.DataFrame, new: pd.DataFrame) -> list[str]:
    was, becomes = (
        f"{len(jobs):,} with {amount(dot(jobs['cpus'], jobs['runtime_s']) / 3600)} core-hours of work"
        for jobs in (old, new)
    )
    lead = f"The jobs are still {was}" if was == becomes else f"The jobs go from {was} to {becomes}"
    sentences = _in_cells(old, new, "job", lead, "job")
    was, becomes = (amount(jobs["request_memory_mib"].mean()) for jobs in (old, new))
    if was != becomes and "-" not in (was, becomes):
        sentences.append(f"The mean request goes from {was} to {becomes} MiB.")
    return sentences


def _in_cells(old: pd.DataFrame, new: pd.DataFrame, key: str, lead: str, noun: str) -> list[str]:
    """Rows are paired by their key."""
    was, becomes = (table.drop_duplicates(key).set_index(key) for table in (old, new))
    shared = was.index.intersection(becomes.index)
    was, becomes = (table.astype(object) for table in was.loc[shared].align(becomes.loc[shared], axis="columns"))
    counts = (was.fillna("") != becomes.fillna("")).sum()
    parts = [f"`{name}` differs in {counted(count, noun)}" for name, count in counts[counts > 0].items()]
    if not parts:
        is_same = len(shared) == len(old) == len(new)
        return [] if is_same else [f"{lead}; {counted(len(shared), noun)} are on both sides."]
    return [f"{lead}; {first_few(parts, _MOST_LISTED)}."]
