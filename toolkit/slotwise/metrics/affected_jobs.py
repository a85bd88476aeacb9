"""What a policy does to each job when no other is in its way, and so how many jobs each changed knob touches."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from slotwise.errors import InputError
from slotwise.inputs.tables import is_vm
from slotwise.metrics.unsettled import NOT_MODELLED, Unsettled
from slotwise.model.stays import for_good
from slotwise.policy.knobs import bears_on, knob_named, unmodelled_topic, unprefixed
from slotwise.policy.policy import Policy
from slotwise.rules.submit.memory import DEFAULT_REQUEST
from slotwise.simulation.encoding import column
from slotwise.simulation.run import Run
from slotwise.simulation.simulation import Simulation, run

_MOST_CLASSES = 50
_STOPS = ["starts", "kills", "finished"]
_TREATMENT = ["request_memory_mib", "slot_memory_mib", *_STOPS]
CANNOT_TELL = "this history cannot tell"


def touched(
    today: Simulation,
    proposal: Simulation,
    before: Run,
    after: Run,
    by_itself: pd.DataFrame,
    unsettled: Sequence[Unsettled],
    changes_full_queue: bool,
) -> pd.DataFrame:
    """knob, baseline, proposal, jobs, reading. The runs share a seed, and `by_itself` is the proposal's `alone`."""
    rows, count = [], len(proposal.intake.jobs)
    is_any_different = not before.occupancy.equals(after.occupancy)
    assumed = {each.knob: each.kind for each in reversed(unsettled)}
    for name, (old, new) in today.policy.diff(proposal.policy).items():
        knob = unprefixed(name)
        if name in assumed or unmodelled_topic(knob):
            rows.append((name, old, new, np.nan, assumed.get(name, NOT_MODELLED)))
            continue
        if knob_named(knob) is None or knob != name or proposal.policy.config.is_mere_macro(name):
            continue  # A macro or a prefixed line shows in the knobs that read it.
        if knob == DEFAULT_REQUEST:
            jobs = int(proposal.intake.used_default.sum())
        elif knob.startswith("VM_"):
            jobs = int(is_vm(proposal.intake.jobs).sum())
        elif bears_on(knob, "each job") and is_any_different:
            jobs = _treated_otherwise(proposal, knob, old, by_itself, before, after)
        else:
            jobs = count * is_any_different
        reading = f"touches {jobs:,} of {count:,} jobs" if jobs else CANNOT_TELL
        if changes_full_queue and not is_any_different and knob != DEFAULT_REQUEST and not knob.startswith("VM_"):
            reading = "can matter only for a full queue"
        rows.append((name, old, new, jobs, reading))
    return pd.DataFrame(rows, columns=["knob", "baseline", "proposal", "jobs", "reading"]).astype({"jobs": "Int64"})


def _treated_otherwise(
    proposal: Simulation, knob: str, old: str | None, by_itself: pd.DataFrame, before: Run, after: Run
) -> int:
    """With the knob set back. A job alone tries only its best machine, so the replays have the last word."""
    try:
        undone = proposal.policy.overridden({knob: old})
        if jobs := differing_jobs(alone(proposal, undone), by_itself):
            return jobs
        before = run(proposal.under(undone), "recorded", None, after.seed)
    except InputError:  # Its old text differed between machines.
        pass
    return differing_jobs(before.jobs, after.jobs) if len(before.jobs) == len(after.jobs) else len(after.jobs)


def alone(
    simulation: Simulation,
    policy: Policy | None = None,
    machines: pd.DataFrame | None = None,
    peaks_mib: pd.Series | None = None,
) -> pd.DataFrame:
    """For each row of the jobs: its request, slot, starts, kills, and whether it finishes."""
    policy = policy or simulation.policy
    classes = for_good(simulation.pool.classes if machines is None else machines).query("count > 0").assign(count=1)
    if len(classes) > _MOST_CLASSES and not policy.machine_classes:
        classes = classes.groupby([classes["cpus"], classes["ram_mib"] // 1024]).head(1)
    is_prepared = policy is simulation.policy and classes.equals(simulation.pool.classes)
    spaced = simulation if is_prepared else simulation.under(policy, classes)
    settings = spaced.settings.copy()
    settings["poll_s"] = 0
    starting_s = spaced.assumptions.claim_delay_s + spaced.assumptions.start_delay_s
    gaps_s = 3 * spaced.problem.jobs.runtime_s + 3 * (spaced.settings["cycle_s"] + starting_s)
    jobs = spaced.problem.jobs._replace(submit_s=column(np.cumsum(gaps_s) - gaps_s))
    if peaks_mib is not None:
        jobs = jobs._replace(peak_mib=column(peaks_mib))
    spaced = replace(spaced, settings=settings, problem=replace(spaced.problem, jobs=jobs))
    return run(spaced, "recorded", None, 0).jobs[_TREATMENT]


def stopped_at(simulation: Simulation, peaks_mib: pd.Series, by_itself: pd.DataFrame) -> pd.Series:
    """For each job, whether a limit would stop it at this peak. `by_itself` is the simulation's `alone`."""
    jobs = simulation.intake.jobs
    peaks_mib = peaks_mib.reindex(range(len(jobs))).fillna(jobs["peak_memory_mib"].reset_index(drop=True))
    grown = alone(simulation, peaks_mib=peaks_mib)
    return (grown[_STOPS] != by_itself[_STOPS]).any(axis="columns")


def differing_jobs(first: pd.DataFrame, second: pd.DataFrame) -> int:
    """Both are the `.jobs` of a run, or results of `alone`."""
    return int((first[_TREATMENT].fillna(-1) != second[_TREATMENT].fillna(-1)).any(axis="columns").sum())
