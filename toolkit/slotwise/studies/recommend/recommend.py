"""The best policy for a pool: tuned on one part of its history, and reported on another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.figures import counted, rough_percent
from slotwise.inputs.tables import checked_jobs
from slotwise.metrics.advice import advised
from slotwise.metrics.measures import ABANDONED, KILLS, WAIT, WORK
from slotwise.metrics.noise import MORE, seeds_from, side_by_side
from slotwise.metrics.standing import Footing, footing_of
from slotwise.metrics.testbed import RISK_HIGH, Testbed
from slotwise.metrics.unsettled import Unsettled, named
from slotwise.metrics.verdict import BETTER
from slotwise.model.assumptions import Assumptions
from slotwise.policy.policy import Policy
from slotwise.progress import progress
from slotwise.results import Inputs, Result, Scenario
from slotwise.simulation.run import Run
from slotwise.simulation.simulation import run
from slotwise.studies.check.check import check
from slotwise.studies.check.finding import ERROR
from slotwise.studies.compare import Comparison, compare_scenarios
from slotwise.studies.recommend import options
from slotwise.studies.recommend.search import Candidate, Limits, Search

MOST_JOBS = 40_000
"""In each part. A longer history gives its latest jobs."""
_SEEDS, _CONFIRMATIONS, _MOST_CAUTIONS = 3, 3, 5
_SHOWN = [WORK, WAIT, KILLS, ABANDONED, RISK_HIGH]


@dataclass(frozen=True, eq=False, repr=False)
class Recommendation(Result):
    study = "recommend"
    parts = (
        *("verdict", "standing", "cautions", "config", "contributions", "trade_off", "advice", "limits"),
        *("comparison", "notes"),
    )

    inputs: Inputs
    verdict: str
    standing: str
    """checked, unchecked or contradicted: whether today's policy, replayed, reproduces the whole history."""
    cautions: list[str]
    policy: Policy
    """The pick. It is today's policy where nothing clearly beats that."""
    config: str
    """The lines that it changes."""
    comparison: Comparison
    """Today's policy and the pick, on the jobs that were held out."""
    contributions: pd.DataFrame
    """For each changed line, on those jobs: the pick's figures less those of the pick without that line."""
    trade_off: pd.DataFrame
    """Each policy that was tried, on the tuning jobs: changes, its figures, the limit that it passes as `breach`,
    is_on_front (no other has more work, shorter waits and less risk), is_today and is_pick."""
    advice: pd.DataFrame
    """The table of `advise` by user, for today's policy."""
    limits: Limits
    notes: list[str]


def recommend(
    policy: Policy,
    machines: pd.DataFrame,
    jobs: pd.DataFrame,
    *,
    space: Mapping[str, Sequence[Any]] | None = None,
    limits: Limits | None = None,
    seed: int = 0,
    assumptions: Assumptions | None = None,
) -> Recommendation:
    """Search the default request, the quantum or ladder, overcommit by machine class, and CLAIM_WORKLIFE.

    Args:
        policy: today's policy, under which the jobs ran.
        machines: the inventory, as `read_machines` gives it.
        jobs: the history, as `read_jobs` or `mix` gives it.
        space: values of your own to choose from instead, by knob. Up to 48 combinations are all tried.
        limits: what a pick may cost; see `Limits`.
        seed: sets the phase of the negotiation cycle, and settles ties. Each value gives other replays.
        assumptions: what a history does not say; see `Assumptions`.

    Returns:
        A Recommendation, with the pick as `.policy`, and its lines as `.config`. Those are empty if today's wins.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> sw.recommend(today, machines, jobs, space={"RESERVED_MEMORY": [50_000]}).config
    ''
    """
    limits, space = limits or Limits(), None if space is None else _checked(space)
    tuning, held_out = (Testbed(policy, machines, part, seeds_from(seed, _SEEDS), assumptions) for part in _parts(jobs))
    first = run(tuning.baseline, "recorded", None, tuning.seeds[0])
    ground = footing_of(policy, policy, machines, jobs, seed=seed, assumptions=assumptions)
    with progress("Searching") as report:
        search = Search(tuning, limits, ground.contradicted_figures, report)
        best = search.through(options.options(first) if space is None else space)
        if space is None:
            _by_class(search, best, first)
        pick, comparison, refused = _confirmed(search, held_out, ground, seed)
        contributions = _contributions(search, pick, held_out)
    notes = [
        f"It was tuned on {counted(len(tuning.jobs), 'job')}, "
        f"and is reported on the {len(held_out.jobs):,} after them.",
        *refused,
    ]
    if first.jobs["peak_memory_mib"].notna().mean() < options.LEAST_MEASURED:
        notes.append("Most jobs have no measured peak, so no overcommit was tried.")
    if search.tried[()].figures[RISK_HIGH] > limits.max_risk and comparison.baseline_risk.is_known:
        notes.append(f"Today's policy is above the limit on risk. {comparison.baseline_risk.reading}")
    chosen = search.policy(pick.edits)
    verdict = comparison.verdict.replace("The proposal", "The pick", 1)
    untried = list(dict.fromkeys(each for candidate in search.tried.values() for each in candidate.unsettled))
    if not pick.edits:
        verdict = ground.stated(_no_pick(len(search.tried) - 1, ground, untried))
    cautions = [*comparison.cautions, *(f"Not picked: {each}" for each in untried[:_MOST_CAUTIONS])]
    advice = advised(policy, first.pool, checked_jobs(jobs), ["user"], first.assumptions)
    if pick.edits and (advice.table["reason"] == "").any():
        cautions += _clash(chosen, replace(held_out, jobs=advice.followed(held_out.jobs)), limits)
    return Recommendation(
        Inputs.of(policy, machines, jobs, max_risk=limits.max_risk, seed=seed).called_with(
            space=space, limits=limits, assumptions=assumptions
        ),
        verdict,
        ground.standing,
        list(dict.fromkeys(cautions)),
        chosen,
        chosen.to_config(since=policy),
        comparison,
        contributions,
        _trade_off(search, pick),
        advice.table,
        limits,
        notes,
    )


def _clash(pick: Policy, following: Testbed, limits: Limits) -> list[str]:
    """Overcommit and smaller requests spend the same unused memory."""
    risk = following.risk_of(pick)
    if risk <= limits.max_risk:
        return []
    return [f"Take the pick or the advice, not both: if users follow the advice, its risk is {rough_percent(risk)}."]


def _no_pick(others: int, ground: Footing, untried: list[Unsettled]) -> str:
    counts = "on the figures that count, " if ground.contradicted_figures else ""
    rest = "the one other is not" if others == 1 else f"none of the {others:,} others is"
    verdict = f"Keep today's policy: {counts}{rest} clearly better within the limits."
    return f"{verdict} Some could not be judged: {named(untried)}." if untried else verdict


def _parts(jobs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """By time, since a policy is for the jobs that come next. Jobs of one moment are shuffled, to be fair to both."""
    table = checked_jobs(jobs)
    if len(table) < 2:
        raise InputError("one job cannot be both tuned on and reported on", "Give a longer history")
    order = np.lexsort((np.random.default_rng(0).random(len(table)), table["submit_s"]))[-2 * MOST_JOBS :]
    first, second = (table.iloc[np.sort(rows)] for rows in np.array_split(order, 2))
    return first, second


def _checked(space: Mapping[str, Sequence[Any]]) -> dict[str, list[str]]:
    if not isinstance(space, Mapping) or any(isinstance(each, str) or not np.iterable(each) for each in space.values()):
        raise InputError(f"{excerpt(space)} is no space to search", 'Write {"CLAIM_WORKLIFE": [0, 1200]}')
    return {knob: list(map(str, values)) for knob, values in space.items()}


def _by_class(search: Search, best: Candidate, today: Run) -> None:
    """Each band of RAM gets the largest factor that is safe on it, and then a smaller one if that does as well."""
    (bounds, band_of_machine), factors = options.ram_bands(today.pool), options.usable_factors(today)
    if not (bounds and factors):
        return
    others = {knob: text for knob, text in best.edits if knob != "MEMORY"}

    def with_factors(by_band: list[float]) -> dict[str, str]:
        return (
            others if set(by_band) == {1} else others | {"MEMORY": options.scaled_memory(today.policy, by_band, bounds)}
        )

    ladder, bands = sorted([1, *factors]), range(len(bounds) + 1)
    search.best(with_factors([factor]) for factor in ladder)
    safe = [ladder[0] for _ in bands]
    for factor in ladder:
        risks = search.tried[tuple(sorted(with_factors([factor]).items()))].risk_by_class
        by_band = pd.Series(today.pool.class_labels).map(risks).groupby(band_of_machine).max()
        safe = [factor if by_band.get(band, 1) <= search.limits.max_risk else safe[band] for band in bands]
    for _ in range(3):
        lowered = [
            [*safe[:band], ladder[ladder.index(safe[band]) - 1], *safe[band + 1 :]]
            for band in bands
            if safe[band] > ladder[0]
        ]
        found = search.best(map(with_factors, [safe, *lowered]))
        better = [each for each in lowered if dict(found.edits) == with_factors(each)]
        if found.edits and not better:
            break
        safe = better[0] if better else [ladder[max(ladder.index(factor) - 1, 0)] for factor in safe]


def _confirmed(
    search: Search, held_out: Testbed, ground: Footing, seed: int
) -> tuple[Candidate, Comparison, list[str]]:
    """The jobs that were held out can only veto a candidate."""

    def compared(policy: Policy, seeds: int) -> Comparison:
        sides = [Scenario(each, held_out.machines, held_out.jobs) for each in (held_out.today, policy)]
        return compare_scenarios(sides, seed, seeds, True, held_out.assumptions, ground)

    known = {(each.code, each.knob) for each in check(held_out.today, held_out.machines).of(ERROR)}
    ranked, least_risk = search.ranked(), np.inf
    refused: list[str] = []
    for candidate in ranked[: [each.edits for each in ranked].index(())]:
        if len(refused) == _CONFIRMATIONS or candidate.figures[RISK_HIGH] > least_risk / 2:
            continue
        policy = search.policy(candidate.edits)
        if any(
            (each.code, each.knob) not in known or each.knob in dict(candidate.edits)
            for each in check(policy, held_out.machines).of(ERROR)
        ):
            continue
        comparison = compared(policy, 8)
        if not (objection := _objection(comparison, search.limits)):
            return candidate, comparison, refused
        refused.append(f"On the jobs held out, {excerpt(_described(candidate), 160)} {objection}.")
        least_risk = candidate.figures[RISK_HIGH] if "risk" in objection else least_risk
    return search.tried[()], compared(held_out.today, 2), refused


def _objection(comparison: Comparison, limits: Limits) -> str:
    if comparison.risk.is_known and comparison.risk.high > limits.max_risk:
        return f"had a risk of up to {rough_percent(comparison.risk.high)}"
    for name, share, words in (
        (KILLS, limits.more_kills, "killed more"),
        (ABANDONED, limits.more_abandoned, "abandoned more work"),
    ):
        row = comparison.figure(name)
        if row["difference"] > row["noise"] + share * row["baseline"] + 1e-9:
            return words
    if comparison.unknown_kills:
        return "shrank the slots of jobs with no measured peak"
    work = comparison.figure(WORK)
    is_paid_for = limits != Limits() and work["change"] == MORE and work["counts"] and not comparison.footing.unsettled
    return "" if comparison.judgement == BETTER or is_paid_for else "was not clearly better"


def _contributions(search: Search, pick: Candidate, held_out: Testbed) -> pd.DataFrame:
    variants = [pick.edits, *(tuple(other for other in pick.edits if other != edit) for edit in pick.edits)]
    whole, *without = side_by_side(
        lambda edits: held_out.tried(held_out.prepared(search.policy(edits)), False).samples.mean(), variants
    )
    rows = [
        {"knob": knob, "value": text, **(whole - figures)[_SHOWN]}
        for (knob, text), figures in zip(pick.edits, without, strict=True)
    ]
    return pd.DataFrame(rows, columns=["knob", "value", *_SHOWN])


def _described(candidate: Candidate) -> str:
    return "; ".join(f"{knob} = {text}" for knob, text in candidate.edits) or "today"


def _trade_off(search: Search, pick: Candidate) -> pd.DataFrame:
    rows = [
        {
            "changes": _described(each),
            **each.figures[_SHOWN],
            "breach": each.breach,
            "is_today": not each.edits,
            "is_pick": each is pick,
        }
        for each in search.tried.values()
        if len(each.figures)
    ]
    table = pd.DataFrame(rows).sort_values(WORK, ascending=False, kind="stable", ignore_index=True)
    costs = table[[WORK, WAIT, RISK_HIGH]].fillna(np.inf).to_numpy() * [-1, 1, 1]
    is_beaten = ((costs[:, None] >= costs).all(axis=2) & (costs[:, None] > costs).any(axis=2)).any(axis=1)
    return table.assign(is_on_front=~is_beaten)
