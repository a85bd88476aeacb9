"""What two scenarios differ in besides their configs: the machines, the jobs and the release."""

import pandas as pd

from slotwise.figures import amount, counted, first_few
from slotwise.inputs.tables import checked_jobs, checked_machines
from slotwise.model.hardware_change import hardware_change
from slotwise.model.spans import dot
from slotwise.results import Scenario

_MOST_LISTED = 6


def other_changes(before: Scenario, after: Scenario) -> list[str]:
    found = []
    if not after.machines.equals(before.machines):
        found += hardware_change(before, after).sentences or _in_cells(
            checked_machines(before.machines),
            checked_machines(after.machines),
            "name",
            "The machines' hardware stays the same",
            "row",
        )
    if not after.jobs.equals(before.jobs):
        found += _in_jobs(checked_jobs(before.jobs), checked_jobs(after.jobs))
    if after.policy.release != before.policy.release:
        found.append(f"HTCondor goes from {before.policy.release} to {after.policy.release}.")
    return found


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
