"""What `explain` gives."""

from dataclasses import dataclass

import pandas as pd

from slotwise.results import Inputs, Result


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Result):
    """One job's way from its submit text to its slot."""

    study = "explain"
    parts = (
        *("release", "request_memory_mib", "retry_requests_mib", "fault", "nearest_request"),
        *("warnings", "notes", "passed_over", "ad", "table", "steps", "clauses"),
    )

    inputs: Inputs
    release: str
    request_memory_mib: int | float | None
    """RequestMemory in the queue, after the transforms. None if it is no number before a match."""
    retry_requests_mib: list[int | float]
    """The whole ladder of requests after the first. Of a ladder without an end, the first eight."""
    warnings: list[str]
    """What condor_submit would warn of."""
    table: pd.DataFrame
    """A row for each machine class: name, count, fits, slot_memory_mib, reason, machines_that_fit, slot_cpus and
    memory_limit_mib, which is the largest peak that nothing stops. The slot's columns are empty if there is none."""
    steps: pd.DataFrame
    """A row for each step: name (the class; empty before the match), step, outcome, knob, file, line."""
    fault: str | None
    """For a job that fits nowhere, the reason on the class that comes closest. For one that fits, the quota,
    ceiling or limit that keeps it from ever starting."""
    nearest_request: dict[str, int]
    """For such a job, the submit commands with which it would fit: memory in MiB, disk in KiB."""
    clauses: pd.DataFrame
    """A row for each part of a pasted clause: clause, reduces_to, slots_matched, slots, slots_have, origin."""
    ad: dict[str, str]
    """The job's attributes in the queue as ClassAd text, by lower-case name."""
    notes: list[str]
    """They open with what `check` finds in the job's own expressions."""
    passed_over: dict[str, str]
    """Each command whose effect is not followed, with the reason. The notes list them too."""
    is_clause_only: bool = False
