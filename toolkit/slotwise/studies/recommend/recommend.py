"""The best policy for a pool: tuned on one part of its history, and reported on another."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.figures import counted, listed, rough_percent
from slotwise.inputs.tables import checked_jobs
from slotwise.metrics.advice import advised
from slotwise.metrics.margins import FEW_CLUSTERS
from slotwise.metrics.measures import ABANDONED, KILLS, WAIT, WORK
from slotwise.metrics.noise import MORE, seeds_from
from slotwise.metrics.standing import CONTRADICTED, Footing, backtest_if_recorded, footing
from slotwise.metrics.testbed import RISK_HIGH, Testbed
from slotwise.metrics.unsettled import Unsettled, named
from slotwise.metrics.verdict import BETTER
from slotwise.model.assumptions import Assumptions
from slotwise.policy.policy import Policy
from slotwise.progress import progress, working
from slotwise.results import Inputs, Result, Scenario
from slotwise.studies.check.check import check
from slotwise.studies.check.finding import ERROR
from slotwise.studies.compare import Comparison, compare_scenarios
from slotwise.studies.diagnose.config_lines import ram_bands, scaled_memory
from slotwise.studies.diagnose.diagnose import Diagnosis, diagnosis_of
from slotwise.studies.diagnose.levers import LEAST_MEASURED, levers, usable_factors
from slotwise.studies.recommend.search import (
    LEAST_GAIN,
    MAX_EXHAUSTIVE,
    NO_REQUEST_MARGIN,
    PARTS,
    RISK_BOUND,
    Candidate,
    Choices,
    Limits,
    Search,
    edits_of,
    ranked,
)
from slotwise.studies.recommend.side_effects import SHOWN, losers, on_the_advice, with_advice

MOST_JOBS = 40_000
"""In each part. A longer history gives its latest jobs."""
_SEEDS, _MOST_VETOES, _MOST_COMPARED, _MOST_CAUTIONS = 3, 8, 3, 5


@dataclass(frozen=True, eq=False, repr=False)
class Recommendation(Result):
    study = "recommend"
    parts = (
        *("verdict", "standing", "cautions", "config", "contributions", "trade_off", "advice", "with_advice"),
        *("limits", "diagnosis", "comparison", "notes"),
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
    with_advice: pd.DataFrame
    """On the jobs held out, for each `policy` and for `users` as they are and following the advice: the figures, with
    `risk_with_margin`, which the next jobs are unlikely to pass."""
    limits: Limits
    diagnosis: Diagnosis
    """Of the whole history. The search starts from its causes."""
    notes: list[str]


@working("Recommending")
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
    """Search the levers of `diagnose`, alone and in pairs, for a policy whose limits hold on jobs it has not seen.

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
    whole = Testbed(policy, machines, jobs, seeds_from(seed, _SEEDS), assumptions)
    parts, today = _parts(jobs), whole.baseline
    inputs = Inputs.of(policy, machines, jobs, seed=seed).called_with(assumptions=assumptions)
    ground = footing(today, today, backtest_if_recorded(today, seed))
    diagnosis = diagnosis_of(inputs, today, ground, seed)
    advice = advised(policy, today.pool, checked_jobs(jobs), ["user"], today.assumptions)
    with progress("Searching") as report:
        search, held_out = (Search(replace(whole, jobs=part), limits, report) for part in parts)
        _explore(search, space, diagnosis)
        pick, comparison, refused = _confirmed(search, held_out, ground, seed)
        contributions, both = _contributions(pick, held_out), with_advice(held_out, pick.edits, advice)
    untried = list(dict.fromkeys(each for candidate in search.tried.values() for each in candidate.unsettled))
    verdict = [ground.stated(_no_pick(len(search.tried) - 1, ground, untried)), *_left_to_do(diagnosis)]
    if pick.edits:
        verdict = [comparison.verdict.replace("The proposal", "The pick", 1), *losers(comparison)]
    cautions = [*comparison.cautions, *(f"Not picked: {each}" for each in untried[:_MOST_CAUTIONS])]
    on_advice, is_warning = on_the_advice(both, limits.max_risk)
    if ground.standing != CONTRADICTED and (is_warning or pick.edits):
        verdict.append(on_advice)
    if pick.edits and (clusters := search.others.clusters.nunique()) < FEW_CLUSTERS:
        cautions.append(f"The margins rest on only {counted(clusters, 'cluster')} of like jobs. Give a longer history.")
    if pick.edits and not diagnosis.had_queue and diagnosis.table.empty:
        verdict.insert(1, "The queue was all but empty, so the pick finishes more work only once demand grows.")
    chosen = search.policy(pick.edits)
    return Recommendation(
        Inputs.of(policy, machines, jobs, max_risk=limits.max_risk, seed=seed).called_with(
            space=space, limits=limits, assumptions=assumptions
        ),
        " ".join(filter(None, verdict)),
        ground.standing,
        list(dict.fromkeys(cautions)),
        chosen,
        chosen.to_config(since=policy),
        comparison,
        contributions,
        _trade_off(search, pick),
        advice.table,
        both,
        limits,
        diagnosis,
        _notes(search, held_out, pick, comparison, refused),
    )


def _explore(search: Search, space: Mapping[str, Sequence[str]] | None, diagnosis: Diagnosis) -> None:
    if space is None:
        search.through(_choices(search, diagnosis))
        _by_class(search, ranked(search.tried.values())[0])
        return
    choices = [Choices([{knob: text} for text in texts if text]) for knob, texts in space.items() if any(texts)]
    if math.prod(len(each.settings) + 1 for each in choices) <= MAX_EXHAUSTIVE:
        search.exhaustively(choices)
    else:
        search.through(choices)


def _choices(search: Search, diagnosis: Diagnosis) -> list[Choices]:
    """The levers that are lines of config, with the largest causes first. Those get the longer search."""
    causes, today = list(diagnosis.table["cause"]), search.testbed.today
    trades_kills = search.tried[()].figures[KILLS] > 0 or search.limits != Limits()
    found = levers(search.today, search.history, search.others.clusters)
    choices = []
    for lever in sorted(found, key=lambda lever: [*causes, lever.cause].index(lever.cause)):
        changes = lever.changes
        if lever.is_ladder:
            changes = list(lever.further)
        elif lever.cause in causes or trades_kills:
            changes = [*changes, *lever.further]
        distinct = {edits_of(each.lines): each.lines for each in changes if each.lines}
        settings = [lines for lines in distinct.values() if today.diff(today.overridden(lines))]
        if settings and lever.may_be_picked:
            choices.append(Choices(settings, lever.is_ladder))
    return choices


def _notes(search: Search, held_out: Search, pick: Candidate, comparison: Comparison, refused: list[str]) -> list[str]:
    tuning, later = len(search.history), len(held_out.history)
    notes = [
        f"The search was tuned on {counted(tuning, 'job')}. The figures are for the {later:,} after them.",
        *refused,
    ]
    if pick.edits and comparison.risk.is_known:
        bound = max(each.tried[pick.edits].figures[RISK_BOUND] for each in (search, held_out))
        notes.append(f"With a margin for other clusters and days, the pick's risk is {rough_percent(bound)}.")
    better = (each.breach for each in search.tried.values() if each.score > pick.score)
    if margins := [breach for breach in dict.fromkeys(better) if breach.startswith("no margin")]:
        notes.append(f"Some policies gain more on these jobs, and leave {listed(margins, 'or')}.")
    if search.history["peak_memory_mib"].notna().mean() < LEAST_MEASURED:
        notes.append("Most jobs have no measured peak, so no overcommit was tried.")
    if search.tried[()].figures[RISK_HIGH] > search.limits.max_risk and comparison.baseline_risk.is_known:
        notes.append(f"Today's policy is above the limit on risk. {comparison.baseline_risk.reading}")
    return notes


def _no_pick(others: int, ground: Footing, untried: list[Unsettled]) -> str:
    if ground.standing == CONTRADICTED:
        return "So nothing is picked: keep today's policy until the replay reproduces the history."
    if not others:
        return "Keep today's policy: no config change that Slotwise tries would affect these jobs."
    rest = "the one other is not" if others == 1 else f"none of the {others:,} others is"
    verdict = f"Keep today's policy: {rest} clearly better within the limits."
    return f"{verdict} Some could not be judged: {named(untried)}." if untried else verdict


def _left_to_do(diagnosis: Diagnosis) -> list[str]:
    """No pick does not mean that nothing is wrong."""
    if diagnosis.table.empty or diagnosis.standing == CONTRADICTED:
        return []
    first = diagnosis.table.iloc[0]
    return [f"One cause is left for you to weigh: {first['cause']}. Its cure is to {first['lever']}."]


def _parts(jobs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """By time, since a policy is for the jobs that come next. Jobs of one moment are shuffled, to be fair to both."""
    table = checked_jobs(jobs)
    if len(table) < 2:
        raise InputError("one job cannot be both tuned on and reported on", "Give a longer history")
    order = np.lexsort((np.random.default_rng(0).random(len(table)), table["submit_s"]))[-PARTS * MOST_JOBS :]
    first, second = (table.iloc[np.sort(rows)] for rows in np.array_split(order, PARTS))
    return first, second


def _checked(space: Mapping[str, Sequence[Any]]) -> dict[str, list[str]]:
    if not isinstance(space, Mapping) or any(isinstance(each, str) or not np.iterable(each) for each in space.values()):
        raise InputError(f"{excerpt(space)} is no space to search", 'Write {"CLAIM_WORKLIFE": [0, 1200]}')
    return {knob: list(map(str, values)) for knob, values in space.items()}


def _by_class(search: Search, best: Candidate) -> None:
    """Each band of RAM gets the largest factor that is safe on it, and then a smaller one if that does as well."""
    today = search.today
    (bounds, band_of_machine), factors = ram_bands(today.pool), usable_factors(today)
    if not (bounds and factors):
        return
    others = {knob: text for knob, text in best.edits if knob != "MEMORY"}
    gains = [each.score for each in search.tried.values() if "MEMORY" in dict(each.edits)]
    if max(gains, default=0) < search.all_of([others])[0].score + LEAST_GAIN and min(factors) > 1:
        return

    def with_factors(by_band: list[float]) -> dict[str, str]:
        return others if set(by_band) == {1} else others | scaled_memory(today.policy, by_band, bounds)

    ladder, bands = sorted([1, *factors]), range(len(bounds) + 1)
    safe = [ladder[0] for _ in bands]
    for factor in ladder:
        risks = search.all_of([with_factors([factor])])[0].risk_by_class
        by_band = pd.Series(today.pool.class_labels).map(risks).groupby(band_of_machine).max()
        safe = [factor if by_band.get(band, 1) <= search.limits.max_risk else safe[band] for band in bands]
        if factor > max(*safe, 1):
            break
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


def _confirmed(search: Search, held_out: Search, ground: Footing, seed: int) -> tuple[Candidate, Comparison, list[str]]:
    """The jobs that were held out can only veto a candidate."""
    testbed = held_out.testbed

    def compared(policy: Policy, seeds: int) -> Comparison:
        sides = [Scenario(each, testbed.machines, testbed.jobs) for each in (testbed.today, policy)]
        return compare_scenarios(sides, seed, seeds, True, testbed.assumptions, ground)

    known = {(each.code, each.knob) for each in check(testbed.today, testbed.machines).of(ERROR)}
    order, least_risk, comparisons = ranked(search.tried.values()), np.inf, 0
    refused: list[str] = []
    for candidate in order[: [each.edits for each in order].index(())] if ground.standing != CONTRADICTED else []:
        if len(refused) == _MOST_VETOES or comparisons == _MOST_COMPARED or candidate.figures[RISK_BOUND] > least_risk:
            continue
        policy = search.policy(candidate.edits)
        if any(
            (each.code, each.knob) not in known or each.knob in dict(candidate.edits)
            for each in check(policy, testbed.machines).of(ERROR)
        ):
            continue
        later = held_out.all_of([dict(candidate.edits)])[0]
        if later.figures.get(RISK_BOUND, 0) > search.limits.max_risk:
            objection = f"had a risk of up to {rough_percent(later.figures[RISK_BOUND])}, with the margin"
            least_risk = 0.9 * candidate.figures[RISK_BOUND]
        elif later.breach == NO_REQUEST_MARGIN:
            objection = f"left {NO_REQUEST_MARGIN}"
        else:
            comparison, comparisons = compared(policy, 8), comparisons + 1
            if not (objection := _objection(comparison, held_out)):
                return candidate, comparison, refused[:_MOST_COMPARED]
        refused.append(f"On the later jobs, {excerpt(_described(candidate), 160)} {objection}.")
    return search.tried[()], compared(testbed.today, 2), refused[:_MOST_COMPARED]


def _objection(comparison: Comparison, held_out: Search) -> str:
    limits = held_out.limits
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
    may_trade = limits != Limits() or held_out.rescues(comparison.figure(ABANDONED)["proposal"])
    is_paid_for = may_trade and work["change"] == MORE and work["counts"] and not comparison.footing.unsettled
    return "" if comparison.judgement == BETTER or is_paid_for else "was not clearly better"


def _contributions(pick: Candidate, held_out: Search) -> pd.DataFrame:
    variants = [pick.edits, *(tuple(other for other in pick.edits if other != edit) for edit in pick.edits)]
    whole, *without = (each.figures.reindex(SHOWN) for each in held_out.all_of(map(dict, variants)))
    rows = [
        {"knob": knob, "value": text, **(whole - figures)}
        for (knob, text), figures in zip(pick.edits, without, strict=True)
    ]
    return pd.DataFrame(rows, columns=["knob", "value", *SHOWN])


def _described(candidate: Candidate) -> str:
    return "; ".join(f"{knob} = {text}" for knob, text in candidate.edits) or "today"


def _trade_off(search: Search, pick: Candidate) -> pd.DataFrame:
    rows = [
        {
            "changes": _described(each),
            **each.figures[SHOWN],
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
