"""A site before and after a change: the later jobs are replayed under both policies, beside their history."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.figures import counted, duration
from slotwise.inputs.tables import checked_jobs, checked_machines
from slotwise.metrics.agreement import SEEDS, Backtest, backtest_of, disagreement
from slotwise.metrics.noise import checked_seed
from slotwise.metrics.standing import CONTRADICTED, Footing, backtest_if_recorded, footing
from slotwise.metrics.unsettled import NO_CONFIG, Unsettled
from slotwise.model.assumptions import Assumptions
from slotwise.model.default_users import asked_for_nothing
from slotwise.model.other_changes import other_changes
from slotwise.model.pool import build_pool
from slotwise.policy.knobs import knob_named, needs_restart, unmodelled_topic, unprefixed
from slotwise.policy.policy import Policy, require_policies
from slotwise.progress import working
from slotwise.results import Inputs, Result, Scenario
from slotwise.simulation.simulation import Simulation, prepare
from slotwise.studies.verify.effect import CANNOT_TELL, FEW_CORES, NO, UNCHANGED, Effect, effect_of
from slotwise.studies.verify.later_jobs import as_submitted, earlier_end_s, from_moment
from slotwise.studies.verify.signs import OLD
from slotwise.studies.verify.verdict import FEWEST_JOBS, NOT_IN_EFFECT, Evidence, figures_table, judged

_UNDATED_SHARE = 0.2
_PARTLY = {"a change that is only partly in effect": "The replay has the change everywhere, and the real pool did not."}
_NONE_LATER = (
    "The later history has no job that was submitted after the earlier one ends, so all of it is used. "
    "Check that it is the later site, and that it was read after the change."
)


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Result):
    study = "verify"
    parts = (
        *("verdict", "judgement", "standing", "cautions", "table", "machines", "default_in_force", "changes"),
        *("other_changes", "next_steps", "since_s", "job_count", "notes"),
    )

    inputs: Inputs
    verdict: str
    judgement: str
    """as predicted, not as predicted, not in effect, or cannot tell."""
    standing: str
    """checked, unchecked or contradicted: whether each history is reproduced by the policy that it ran under. For a
    change that is in effect nowhere, that is the old policy both times."""
    cautions: list[str]
    table: pd.DataFrame
    """For each `figure` and its `unit`: what the `earlier` history and the later one (`recorded`) show; replays of the
    later jobs under the `old_policy` and the `new_policy`; the `noise` between real runs; whether the two replays
    lie further apart (`differs`); and which the history is clearly `nearer` to: old, new, neither, or empty."""
    machines: pd.DataFrame
    """machine, cpus, the policy that shows `by_slot_ads` and `by_jobs` (old, new, neither, or empty), `in_effect` (yes,
    no, cannot tell, or unchanged), and `since_s` if the moment is known."""
    default_in_force: str
    """Which default request the jobs got: old or new. Empty if it is the same, or if no job shows it."""
    changes: pd.DataFrame
    """knob, baseline, proposal."""
    other_changes: list[str]
    """What differs in the machines and the release."""
    next_steps: list[str]
    since_s: float | None
    """Jobs that were submitted earlier count in no figure. None if all count."""
    job_count: int
    """Of those that count."""
    notes: list[str]


class _Replays(NamedTuple):
    """The later jobs under the old policy and the new."""

    sides: list[Simulation]
    backtests: list[Backtest]
    effect: Effect


@working("Verifying")
def verify(
    before: Scenario,
    after: Scenario,
    *,
    since_s: float | None = None,
    seed: int = 0,
    presume_default: bool = True,
    assumptions: Assumptions | None = None,
) -> Verification:
    """Tell whether a change is in effect, on which machines, and whether it did what a replay predicts.

    The jobs differ between the two periods, so the later ones are replayed under both policies, on the later machines.

    Args:
        before: the site before the change, as `read_site` gives it.
        after: the site some time after it.
        since_s: when the change was complete, on the clock of `submit_s`. Without it, the histories and ads tell.
        seed: sets the phase of the negotiation cycle, and settles ties. Each value gives other replays.
        presume_default: whether a request equal to a policy's default number counts as the default.
        assumptions: what a history does not say; see `Assumptions`.

    Returns:
        A Verification, with its `.verdict`, `.judgement` and `.standing`, the figures in `.table`, and `.machines`.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> advertised = machines.assign(recorded_memory_mib=64_000)
    >>> before, after = (sw.Scenario(today.updated(MEMORY=mib), advertised, jobs) for mib in (64_000, 96_000))
    >>> sw.verify(before, after).judgement
    'not in effect'
    """
    inputs = _inputs(before, after, since_s=since_s, seed=checked_seed(seed))
    inputs = inputs.called_with(presume_default=presume_default, assumptions=assumptions)
    earlier_jobs, jobs = checked_jobs(before.jobs), checked_jobs(after.jobs)
    old, new = _old_policy(before.policy, after.policy), after.policy

    def replayed(from_s: float) -> _Replays:
        own = from_moment(jobs, from_s)
        submitted, signs = as_submitted(own, earlier_jobs, old, new, presume_default)
        pools = (build_pool(each, after.machines, new) for each in (old, new))
        sides = [prepare(*side, submitted, new, False, assumptions) for side in zip((old, new), pools, strict=True)]
        backtests = [backtest_of(side, seed, SEEDS) for side in sides]
        signs = signs[signs["time_s"] >= from_s]
        return _Replays(
            sides, backtests, effect_of(sides, [each.run for each in backtests], asked_for_nothing(own), signs)
        )

    def count_from(from_s: float) -> int:
        return int((jobs["submit_s"] >= from_s).sum())

    from_s, cautions = _first_moment(since_s, earlier_jobs, jobs)
    replays = replayed(from_s)
    effect = replays.effect
    if since_s is None and not effect.shows_old and count_from(effect.since_s) < count_from(from_s):
        from_s = effect.since_s
        replays = replayed(from_s) if count_from(from_s) >= FEWEST_JOBS else replays

    pool = build_pool(before.policy, before.machines, before.policy)
    then = prepare(before.policy, pool, earlier_jobs, before.policy, presume_default, assumptions)
    earlier = footing(then, then, backtest_if_recorded(then, seed))
    # The later site is today's, and the old policy is what is tried on it.
    later = footing(_with_old_slots_explained(*replays.sides), replays.sides[0], replays.backtests[1])
    later = replace(later, unsettled=[*later.unsettled, *_without_earlier_config(old, after.machines)])
    table, changes = figures_table(earlier.backtest, *replays.backtests), _changes(old, new)
    has_change = bool(len(changes) or later.unsettled or (effect.machines["in_effect"] != UNCHANGED).any())
    job_count = count_from(from_s)
    undated = jobs["submit_s"].between(from_s, effect.shown_from_s, "left").sum()
    may_be_earlier = since_s is None and undated > _UNDATED_SHARE * job_count
    evidence = Evidence(has_change, effect, table, job_count, may_be_earlier, earlier, later, replays.backtests[0])
    judgement, verdict = judged(evidence)
    if judgement == NOT_IN_EFFECT and not effect.shows_new:
        later = replace(later, backtest=replays.backtests[0])
    elif judgement == NOT_IN_EFFECT and later.standing == CONTRADICTED and job_count >= FEWEST_JOBS:
        later = replace(later, backtest=replace(replays.backtests[1], causes=_PARTLY | replays.backtests[1].causes))
    elif not job_count or (job_count < FEWEST_JOBS and from_s == effect.since_s):
        later, table = replace(later, backtest=None), table[:0]  # The replays are of jobs from before the change.
    standing, verdict, doubts = _stated(earlier, later, verdict)
    return Verification(
        inputs=inputs,
        verdict=verdict,
        judgement=judgement,
        standing=standing,
        cautions=[*cautions, *doubts],
        table=table,
        machines=effect.machines,
        default_in_force=effect.default.policy,
        changes=changes,
        other_changes=other_changes(*(Scenario(each.policy, _hardware(each), jobs) for each in (before, after))),
        next_steps=_next_steps(judgement, effect, changes, job_count),
        since_s=from_s if job_count < len(jobs) else None,
        job_count=job_count,
        notes=[*_on_the_replays(before, after, old, jobs, from_s), *replays.backtests[1].run.notes],
    )


def _inputs(before: Scenario, after: Scenario, **options: float | None) -> Inputs:
    for site in (before, after):
        if not isinstance(site, Scenario):
            raise InputError(f"{excerpt(site)} is not a site", "Give what read_site returns, or a Scenario")
    require_policies(before.policy, after.policy)
    inputs = Inputs.of(after.policy, before.machines, before.jobs, baseline=before.policy, **options)
    return replace(inputs, tables={**inputs.tables, "new-machines": after.machines, "new-jobs": after.jobs})


def _old_policy(before: Policy, after: Policy) -> Policy:
    """An upgrade is the change only if the config is the same. Otherwise it is not the config's to take the credit."""
    upgraded = before.under(after.release)
    return before if _changes(upgraded, after).empty else upgraded


def _changes(old: Policy, new: Policy) -> pd.DataFrame:
    """Two dumps of one pool differ in much that no replay reads."""
    rows = [
        (name, *texts)
        for name, texts in old.diff(new).items()
        if knob_named(unprefixed(name)) or unmodelled_topic(unprefixed(name))
    ]
    return pd.DataFrame(rows, columns=["knob", "baseline", "proposal"])


def _first_moment(since_s: float | None, earlier: pd.DataFrame, later: pd.DataFrame) -> tuple[float, list[str]]:
    """The change came after the earlier site was read. With any caution."""
    last_s = later["submit_s"].max()
    if since_s is None:
        end_s = earlier_end_s(earlier, later)
        return (end_s, []) if end_s < last_s else (-np.inf, [_NONE_LATER])
    if not isinstance(since_s, Real) or not since_s <= last_s:
        cause = f"no job of the later history was submitted from {excerpt(since_s)} on"
        raise InputError(cause, f"Give seconds on the clock of submit_s, up to {last_s:.0f}")
    return float(since_s), []


def _with_old_slots_explained(old: Simulation, new: Simulation) -> Simulation:
    """Slot ads that still show the old policy cast no doubt on the config: the change has not reached them."""
    hosts = new.pool.machines
    unexplained = hosts["unlike_ads"].where(old.pool.machines["unlike_ads"] != "", "")
    return replace(new, pool=replace(new.pool, machines=hosts.assign(unlike_ads=unexplained)))


def _without_earlier_config(old: Policy, machines: pd.DataFrame) -> list[Unsettled]:
    """Machines that have joined belong to no class of the earlier site."""
    if not old.class_members:
        return []
    hosts = build_pool(old, machines, old).machines
    lacking = hosts[~hosts["has_config"]]
    if lacking["total_cpus"].sum() <= FEW_CORES * hosts["total_cpus"].sum():
        return []
    clause = (
        f"the earlier config of {counted(len(lacking), 'machine')}, such as {lacking['machine'].iloc[0]}, is assumed"
    )
    return [Unsettled("", NO_CONFIG, clause, "Add the config that they would have had to the earlier site")]


def _stated(earlier: Footing, later: Footing, verdict: str) -> tuple[str, str, list[str]]:
    """The standing, the verdict with it, and the cautions."""
    verdict = verdict if later.backtest is None else later.stated(verdict)
    if not (earlier.backtest and earlier.standing == CONTRADICTED):
        return later.standing, verdict, later.cautions
    lead = "The earlier history contradicts the replay of its policy"
    opening = disagreement(lead, earlier.backtest.table, earlier.backtest.causes)
    doubts = [f"Before the change: {evidence}" for evidence in earlier.backtest.causes.values()] or [opening]
    return CONTRADICTED, f"{opening} {verdict}", [*doubts, *later.cautions]


def _hardware(site: Scenario) -> pd.DataFrame:
    """Without what slot ads say of the policy and of the moment."""
    machines = checked_machines(site.machines)
    return machines[~machines.get("has_left", pd.Series(False, machines.index))].filter(
        ["name", "count", "cpus", "ram_mib", "gpus"]
    )


def _next_steps(judgement: str, effect: Effect, changes: pd.DataFrame, job_count: int) -> list[str]:
    steps = []
    if effect.named(NO) or (judgement == NOT_IN_EFFECT and effect.named(CANNOT_TELL)):
        restarts = [knob for knob in changes["knob"] if needs_restart(unprefixed(knob))]
        command = "condor_restart -peaceful -startd" if restarts else "condor_reconfig"
        why = f" `{restarts[0]}` is read only when the startd starts." if restarts else ""
        steps.append(f"Check that each machine which lacks the change has the new file, and run `{command}`.{why}")
    if effect.default.policy == OLD:
        steps.append("Check the default on each submit machine, with `condor_config_val -verbose`.")
    if judgement == CANNOT_TELL and job_count < FEWEST_JOBS:
        steps.append("Read the site again when more jobs have run.")
    return steps


def _on_the_replays(before: Scenario, after: Scenario, old: Policy, jobs: pd.DataFrame, from_s: float) -> list[str]:
    notes = []
    if left_out := int((jobs["submit_s"] < from_s).sum()):
        notes.append(
            f"The first {duration(min(from_s, jobs['submit_s'].max()) - jobs['submit_s'].min())} of the later history, "
            f"with {counted(left_out, 'job')}, came before the change was complete and count in no figure."
        )
    if old.release != before.policy.release:
        notes.append(f"Both policies are replayed under HTCondor {after.policy.release}, so the upgrade is left aside.")
    return notes
