"""Two policies, or two scenarios, on the same jobs: what differs, and whether it is more than noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from slotwise.errors import InputError
from slotwise.figures import counted, in_unit, listed
from slotwise.metrics.affected_jobs import alone, stopped_at, touched
from slotwise.metrics.agreement import Backtest, Figures, KnownReplays, replayed_figures
from slotwise.metrics.by_group import by_group, group_figures, group_labels
from slotwise.metrics.group_agreement import OTHER_SHARES, Groups
from slotwise.metrics.measures import FIGURES, KILLS, WAIT, WORK, figures_of, size_classes
from slotwise.metrics.never_started import ShutOut, figures_without, newly_shut_out, unflattered
from slotwise.metrics.noise import LESS, MORE, UNCLEAR, core_count, differences, seeds_from
from slotwise.metrics.ram_risk import RISK_SEEDS, Risk, overruns, risk_of
from slotwise.metrics.standing import Footing, backtest_if_recorded, footing
from slotwise.metrics.unsettled import unsettled
from slotwise.metrics.verdict import Balance, Evidence, judged, weighed
from slotwise.model.assumptions import Assumptions
from slotwise.model.default_users import find_default_users
from slotwise.model.hardware_change import HardwareChange, hardware_change
from slotwise.model.history import is_recorded
from slotwise.model.memo import checked_with_memo
from slotwise.model.other_changes import other_changes
from slotwise.model.pool import build_pool
from slotwise.policy.policy import Policy
from slotwise.progress import working
from slotwise.results import Inputs, Result, Scenario
from slotwise.rules.submit.memory import DEFAULT_REQUEST
from slotwise.simulation.class_ledger import booking_by_class, class_amounts, pool_amounts
from slotwise.simulation.demand import saturated_window
from slotwise.simulation.run import Run
from slotwise.simulation.simulation import Simulation, prepare, run
from slotwise.stopping import threads

_LEAST_SHARE = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Its tables give `baseline` and `proposal` as means over the seeds, their `difference`, its `noise` (half the
    width of a 99% interval), the `relative` difference, and the `change`: more, less or no clear change."""

    study = "compare"
    parts = (
        *("verdict", "judgement", "standing", "cautions", "table", "touched", "other_changes", "unknown_kills"),
        *("ledger", "by_size", "by_user", "by_group", "by_class", "risk", "baseline_risk", "notes"),
    )

    inputs: Inputs
    verdict: str
    judgement: str
    """better, worse, mixed, no clear change, or cannot tell."""
    footing: Footing
    table: pd.DataFrame
    """A row for each `figure`. One that the history contradicts has `counts` false, and decides nothing."""
    touched: pd.DataFrame
    """Each changed knob, and the number of jobs that it touches."""
    other_changes: list[str]
    """What differs in the machines, the jobs and the release."""
    unknown_kills: int
    """Jobs with no measured peak whose slot shrinks, and that a limit would stop if they filled their old one."""
    ledger: pd.DataFrame
    """By demand, resource and line."""
    by_class: pd.DataFrame
    """The ledger again, by demand, machine class, resource and line."""
    by_size: pd.DataFrame
    """Mean waits in seconds, by the size that jobs ask for under the baseline."""
    by_user: pd.DataFrame
    """Likewise by user, with the change in abandoned jobs, and the `effect`: gains, loses or nothing."""
    by_group: pd.DataFrame
    """Likewise by accounting group, with the same columns again after `work_`, for finished core-hours under a full
    queue, and after `abandoned_`, for jobs. The bands hold for all groups at once, and the `effect` can be mixed."""
    risk: Risk
    baseline_risk: Risk
    cautions: list[str]
    """Those of the notes that cast doubt on the verdict."""
    notes: list[str]
    balance: Balance
    """The gains and losses that the verdict counts."""
    hardware: HardwareChange | None
    """None if the machines are the same table."""
    figures_by_seed: pd.DataFrame
    """The proposal's, a column for each. With them two proposals can be set against each other."""
    presume_default: bool
    baseline: Run
    proposal: Run
    """The first seed's replays under recorded demand."""

    @property
    def standing(self) -> str:
        """checked, unchecked or contradicted: whether today's policy, replayed, reproduces the history."""
        return self.footing.standing

    @property
    def backtest(self) -> Backtest | None:
        """What the standing rests on. None if the jobs record nothing of how they ran."""
        return self.footing.backtest

    def figure(self, name: str) -> pd.Series:
        """One row of `table`.

        Args:
            name: a figure, such as "mean_wait_s".

        Returns:
            Its baseline, proposal, difference, noise, relative, change and counts.

        >>> import slotwise as sw
        >>> today, machines, jobs = sw.samples.case("overcommit-restart")
        >>> result = sw.compare(today, today.updated(MEMORY=64_000), machines, jobs, seeds=2)
        >>> float(result.figure("attempts_killed")["proposal"])
        0.0
        """
        return self.table.set_index("figure").loc[name]


class _Sample(NamedTuple):
    """What is kept of one seed's two replays."""

    figures: pd.Series
    ledger: pd.Series
    classes: pd.Series
    waits_by_size: pd.Series
    waits_by_user: pd.Series
    abandoned_by_user: pd.Series
    groups: pd.Series
    overruns: list[pd.DataFrame]
    for_backtest: Figures


def compare(
    baseline: Policy | Scenario,
    proposal: Policy | Scenario,
    machines: pd.DataFrame | None = None,
    jobs: pd.DataFrame | None = None,
    *,
    seed: int = 0,
    seeds: int = 10,
    presume_default: bool = True,
    assumptions: Assumptions | None = None,
) -> Comparison:
    """Replay both under recorded demand, for waits and kills, and under saturated demand, for finished work.

    Args:
        baseline: today's policy, under which the jobs ran. Or a Scenario, which has its own machines and jobs.
        proposal: the policy, or Scenario, to try against it.
        machines: the inventory. Two Scenarios need none.
        jobs: the history. Two Scenarios need none.
        seed: sets the phase of the negotiation cycle, and settles ties. Each value gives other replays.
        seeds: how many replays each figure is a mean of.
        presume_default: whether a request equal to the baseline's default number counts as the default.
        assumptions: what a history does not say; see `Assumptions`.

    Returns:
        A Comparison, with its `.verdict`, `.judgement` and `.standing`, and the figures in `.table`.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> result = sw.compare(today, today.updated(MEMORY=64_000), machines, jobs, seeds=2)
    >>> result.figure("mean_wait_s")["change"], result.standing
    ('more', 'unchecked')
    """
    scenarios = [_scenario(side, machines, jobs) for side in (baseline, proposal)]
    return compare_scenarios(scenarios, seed, seeds, presume_default, assumptions)


@working("Comparing")
def compare_scenarios(
    scenarios: Sequence[Scenario],
    seed: int,
    seeds: int,
    presume_default: bool,
    assumptions: Assumptions | None,
    whole_history: Footing | None = None,
) -> Comparison:
    """A part of a history lacks the jobs that it queued behind, so it stands on the `whole_history`."""
    today, numbers = scenarios[0].policy, seeds_from(seed, seeds)
    sides = [
        prepare(
            each.policy, build_pool(each.policy, each.machines, today), each.jobs, today, presume_default, assumptions
        )
        for each in scenarios
    ]
    are_same_jobs = sides[0].intake.jobs["job"].equals(sides[1].intake.jobs["job"])
    unmeasured = sides[1].intake.jobs["peak_memory_mib"].isna()
    with threads(core_count()) as start:
        started = [start(run, booking_by_class(side), "recorded", None, numbers[0]) for side in sides]
        by_itself = start(alone, sides[1])
        slots_mib = alone(sides[0])["slot_memory_mib"] if are_same_jobs and unmeasured.any() else None
        firsts = [each.result() for each in started]
        other_reading = start(_other_reading, sides[1], firsts[1])
        sizes = [size_classes(each.jobs) for each in (firsts[0], firsts[0 if are_same_jobs else 1])]
        labels = group_labels([side.intake.jobs for side in sides])
        samplers = [_sampler(*each, sides[0], slots_mib) for each in zip(sides, firsts, sizes, labels, strict=True)]
        of_today, of_proposal = ([start(sampler, number) for number in numbers] for sampler in samplers)
        before = [each.result() for each in of_today]
        if whole_history:
            ground = replace(whole_history, unsettled=unsettled(*sides))
        else:
            known = KnownReplays(firsts[0], dict(zip(numbers, (each.for_backtest for each in before), strict=True)))
            ground = footing(sides[0], sides[1], backtest_if_recorded(sides[0], seed, known))
        after, after_alone = [each.result() for each in of_proposal], by_itself.result()
        on_typed_defaults = other_reading.result()

    def compared(part: str, least_share: float = _LEAST_SHARE) -> pd.DataFrame:
        return differences(_by_seed(before, part), _by_seed(after, part), least_share)

    old_risk, new_risk = (
        risk_of(side.inputs, [table for each in samples for table in each.overruns], first, its_ground)
        for side, samples, first, its_ground in zip(
            sides, (before, after), firsts, (replace(ground, unsettled=()), ground), strict=True
        )
    )
    shut_out = newly_shut_out(*firsts)
    table = _figures_table(sides[0], numbers, _by_seed(before, "figures"), _by_seed(after, "figures"), shut_out)
    table["counts"] &= ~table.index.isin(ground.contradicted_figures)
    changes_work = table["change"][WORK] != UNCLEAR
    knobs = touched(sides[0], sides[1], firsts[0], firsts[1], after_alone, ground.unsettled, changes_work)
    unknown_kills, unknown_overruns = 0, 0
    if slots_mib is not None and (shrinks := unmeasured & (after_alone["slot_memory_mib"] < slots_mib)).any():
        unknown_kills = int((shrinks & stopped_at(sides[1], slots_mib.where(shrinks), after_alone)).sum())
        if not new_risk.is_known and _core_hours_lost_to_ram(after) > _core_hours_lost_to_ram(before):
            unknown_overruns = int(shrinks.sum()) - unknown_kills
    others = other_changes(*scenarios)
    touches_no_job = not others and bool(today.diff(scenarios[1].policy)) and not (knobs["jobs"].any() or changes_work)
    groups = by_group(_by_seed(before, "groups"), _by_seed(after, "groups"), labels[0], _uncounted_by_group(ground))
    unknown = unknown_kills, unknown_overruns
    evidence = Evidence(table, old_risk, new_risk, shut_out.clause, *unknown, ground.unsettled, touches_no_job, groups)
    judgement, verdict = judged(evidence)
    cautions = [*ground.cautions, *shut_out.cautions]
    notes = [*cautions, *on_typed_defaults]
    inputs = _inputs(*scenarios, seed=seed, seeds=seeds)
    return Comparison(
        inputs.called_with(presume_default=presume_default, assumptions=assumptions),
        ground.stated(verdict),
        judgement,
        ground,
        table.rename_axis("figure").reset_index(),
        knobs,
        others,
        unknown_kills,
        compared("ledger").rename_axis(["demand", "resource", "line"]).reset_index(),
        _by_class(_by_seed(before, "classes"), _by_seed(after, "classes")),
        _with_counts(compared("waits_by_size"), sizes[0], "size"),
        _by_user(compared("waits_by_user"), compared("abandoned_by_user", 0), firsts[0].jobs["user"]),
        groups,
        new_risk,
        old_risk,
        cautions,
        list(dict.fromkeys([*notes, *firsts[0].notes, *firsts[1].notes])),
        weighed(evidence),
        hardware_change(*scenarios) if "new-machines" in inputs.tables else None,
        _by_seed(after, "figures"),
        presume_default,
        *firsts,
    )


def _by_seed(samples: list[_Sample], part: str) -> pd.DataFrame:
    return pd.DataFrame([getattr(sample, part) for sample in samples]).reset_index(drop=True)


def _core_hours_lost_to_ram(samples: list[_Sample]) -> float:
    """If each job with no measured peak fills the slot that it has today."""
    return float(sum(table["lost_high_core_hours"].sum() for each in samples for table in each.overruns))


def _by_class(before: pd.DataFrame, after: pd.DataFrame) -> pd.DataFrame:
    """A class that only one side has counts as empty on the other."""
    rows = before.columns.append(after.columns).unique()
    table = differences(
        before.reindex(columns=rows, fill_value=0.0), after.reindex(columns=rows, fill_value=0.0), _LEAST_SHARE
    )
    return table.rename_axis(["demand", "class", "resource", "line"]).reset_index()


def _uncounted_by_group(ground: Footing) -> frozenset[str]:
    if ground.backtest and ground.backtest.agrees is False and OTHER_SHARES in ground.backtest.causes:
        return ground.contradicted_figures | {WAIT, WORK}
    return ground.contradicted_figures


def _figures_table(
    today: Simulation, numbers: range, before: pd.DataFrame, after: pd.DataFrame, shut_out: ShutOut
) -> pd.DataFrame:
    if shut_out.rows.any():
        after = unflattered(after, before, figures_without(today, shut_out.rows, numbers))
    described = pd.DataFrame(list(FIGURES.values()), list(FIGURES))
    table = described[["label", "unit", "demand"]].join(differences(before, after, described["least_share"]))
    table["counts"] = True
    if shut_out.has_strangers:  # Today's side lacks those jobs, so what their absence gains cannot be measured.
        is_gain = table["difference"] * described["good_sign"] > 0
        table["counts"] = ~is_gain
    return table


def _scenario(side: Policy | Scenario, machines: pd.DataFrame | None, jobs: pd.DataFrame | None) -> Scenario:
    if isinstance(side, Scenario):
        return side
    if machines is None or jobs is None:
        raise InputError("a policy needs machines and jobs", "Give both, or two Scenario(policy, machines, jobs)")
    return Scenario(side, machines, jobs)


def _inputs(before: Scenario, after: Scenario, **options: int) -> Inputs:
    inputs = Inputs.of(after.policy, before.machines, before.jobs, baseline=before.policy, **options)
    pairs = {"new-machines": (before.machines, after.machines), "new-jobs": (before.jobs, after.jobs)}
    return replace(
        inputs, tables={**inputs.tables, **{name: new for name, (old, new) in pairs.items() if not new.equals(old)}}
    )


def _sampler(
    side: Simulation, first: Run, sizes: pd.Series, groups: pd.Series, today: Simulation, slots_mib: pd.Series | None
) -> Callable[[int], _Sample]:
    """`first` is the first seed's replay under recorded demand."""
    # Both sides are measured for the same span after their first submit.
    shift_s = side.problem.jobs.submit_s.min() - today.problem.jobs.submit_s.min()
    start_s, end_s = saturated_window(today.problem)
    booked, window = booking_by_class(side), (start_s + shift_s, end_s + shift_s)
    backtested = Groups(side.intake.jobs) if side is today and is_recorded(side.intake.jobs).any() else None

    def sample(number: int) -> _Sample:
        recorded = first if number == first.seed else run(booked, "recorded", None, number)
        runs = {"recorded": recorded, "saturated": run(booked, "saturated", window, number)}
        jobs = recorded.jobs
        by_user = jobs.groupby("user")
        return _Sample(
            pd.Series({name: value for each in runs.values() for name, value in figures_of(each).items()}),
            pd.concat({demand: pool_amounts(each) for demand, each in runs.items()}),
            pd.concat({demand: class_amounts(each) for demand, each in runs.items()}),
            jobs["wait_s"].groupby(sizes).mean(),
            by_user["wait_s"].mean(),
            by_user["abandoned"].sum(),
            group_figures(recorded, runs["saturated"], groups),
            [overruns(each, slots_mib) for each in runs.values() if number < first.seed + RISK_SEEDS],
            replayed_figures(recorded, side.intake.jobs, backtested) if backtested else {},
        )

    return sample


def _with_counts(table: pd.DataFrame, groups: pd.Series, name: str) -> pd.DataFrame:
    table.insert(0, "jobs", groups.value_counts().reindex(table.index, fill_value=0))
    return table.rename_axis(name).reset_index().astype({name: str})


def _by_user(waits: pd.DataFrame, abandoned: pd.DataFrame, users: pd.Series) -> pd.DataFrame:
    """A user whose jobs no longer finish loses, whatever becomes of the waits."""
    changes = [(table["change"] == change) for table in (abandoned, waits) for change in (MORE, LESS)]
    waits["abandoned_difference"] = abandoned["difference"]
    waits["effect"] = np.select(changes, ["loses", "gains"] * 2, "")
    return _with_counts(waits, users, "user").sort_values("jobs", ascending=False, kind="stable", ignore_index=True)


def _other_reading(proposal: Simulation, first: Run) -> list[str]:
    today = proposal.inputs.policies["baseline"]
    if not (proposal.presume_default and today.differs_in(DEFAULT_REQUEST, proposal.policy)):
        return []
    jobs = proposal.inputs.tables["jobs"]
    users = find_default_users(checked_with_memo(jobs)[0], today)
    if not users.presumed.any():
        return []
    as_typed = prepare(proposal.policy, proposal.pool, jobs, today, False, proposal.assumptions)
    typed = figures_of(run(as_typed, "recorded", None, first.seed))
    presumed = figures_of(first)
    (wait, kills), (presumed_wait, presumed_kills) = (
        (in_unit(figures[WAIT], "s"), f"{figures[KILLS]:,.0f}") for figures in (typed, presumed)
    )
    changes = [f"the mean wait from {presumed_wait} to {wait}"] * (wait != presumed_wait)
    changes += [f"the kills from {presumed_kills} to {kills}"] * (kills != presumed_kills)
    return [
        f"Users may have typed today's default, {users.number_mib:,} MiB, for {counted(users.presumed.sum(), 'job')}. "
        "Such jobs would not get the new default. In one replay that changes "
        f"{listed(changes) or 'no wait and no kill'}."
    ]
