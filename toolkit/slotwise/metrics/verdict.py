"""A comparison in a few sentences."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from slotwise.figures import amount, band, counted, in_unit, listed, relative_percent, rough_percent, whole
from slotwise.metrics.by_group import BOTH, GAINS, PREFIXES, figure_of, good_signs, worst_first
from slotwise.metrics.measures import ABANDONED, FIGURES, KILLS, WAIT, WORK
from slotwise.metrics.noise import MORE, UNCLEAR
from slotwise.metrics.ram_risk import Risk
from slotwise.metrics.unsettled import Unsettled, named, not_the_whole_change
from slotwise.rules.negotiator.groups import NO_GROUP

BETTER, WORSE, MIXED, UNTOLD = "better", "worse", "mixed", "cannot tell"
SMALL_RISK = 0.01
"""Of a machine's time, if all peaks coincide."""
_OPENINGS = {BETTER: "The proposal is better", WORSE: "The proposal is worse", MIXED: "The proposal is a trade-off"}
_WORDS = {
    WORK: ("{} more work finishes", "{} less work finishes"),
    WAIT: ("waits are {} longer", "waits are {} shorter"),
    KILLS: ("kills rise {}", "kills fall {}"),
    ABANDONED: ("abandoned work grows {} core-hours", "abandoned work falls {} core-hours"),
}
_NAMES = {WORK: "finished work", WAIT: "waits", KILLS: "kills"}
_WORDS_FOR_A_GROUP = {
    WAIT: ("its waits are {} longer", "its waits are {} shorter"),
    WORK: ("{} more of its work finishes", "{} less of its work finishes"),
    ABANDONED: ("{} more of its jobs are abandoned", "{} fewer of its jobs are abandoned"),
}
_MOST_NAMED_GROUPS = 3


class Evidence(NamedTuple):
    table: pd.DataFrame
    """Indexed by figure. A row whose `counts` is false is shown, and decides nothing."""
    risk_before: Risk
    risk_after: Risk
    never_started: str
    """A clause on the jobs that only the proposal never starts, or nothing."""
    unknown_kills: int
    unknown_overruns: int
    """Jobs with no measured peak and no limit, whose slots shrink so far that their machines could run out of RAM."""
    unsettled: Sequence[Unsettled]
    touches_no_job: bool
    by_group: pd.DataFrame


class _Changes(NamedTuple):
    gains: list[str]
    losses: list[str]


class Balance(NamedTuple):
    """What a verdict counts for the pool as a whole, in clauses."""

    gains: list[str]
    losses: list[str]
    never_started: str
    risk_sign: int
    """1 if the risk of running out of RAM counts as a loss, and -1 if as a gain."""


def weighed(evidence: Evidence) -> Balance:
    table = evidence.table
    gains, losses = _changes(table[table["counts"]])
    if table["proposal"][WORK] == 0 < table["baseline"][WORK]:  # Then short waits are no gain.
        gains.clear()
    if evidence.unknown_kills:
        losses.append(f"{counted(evidence.unknown_kills, 'job')} with no measured peak may be killed in a smaller slot")
    if evidence.unknown_overruns:
        jobs = counted(evidence.unknown_overruns, "job")
        losses.append(f"{jobs} with no measured peak and no limit may together need more RAM than a machine has")
    sign = risk_sign(evidence.risk_before, evidence.risk_after)
    # Machines that hold fewer jobs are safer, so that is a gain only where we know how much work they do.
    if sign < 0 and (evidence.never_started or not table["counts"][WORK]):
        sign = 0
    return Balance(gains, losses, evidence.never_started, sign)


def judged(evidence: Evidence) -> tuple[str, str]:
    """The judgement and the verdict. Groups decide the judgement only where the pool's figures do not."""
    judgement, verdict = _judged_as_a_whole(evidence)
    groups = evidence.by_group
    if len(groups) < 2:
        return judgement, verdict
    losers, gainers = worst_first(groups), list(groups["group"][groups["effect"] == GAINS])
    if evidence.never_started or judgement == UNTOLD:
        gainers = []
    if judgement == UNCLEAR and len(losers):
        judgement = MIXED if gainers or (losers["effect"] == BOTH).any() else WORSE
        whom = "among the groups" if judgement == MIXED else "for a part of the pool"
        verdict = f"{_OPENINGS[judgement]} {whom}. For the pool as a whole, {verdict[0].lower()}{verdict[1:]}"
    elif (judgement == BETTER and len(losers)) or (judgement == WORSE and gainers):
        verdict = verdict.replace(":", " for the pool as a whole:", 1)
    sentences = [_loss_of(losers.iloc[[place]]) for place in range(min(len(losers), _MOST_NAMED_GROUPS))]
    if others := len(losers) - len(sentences):
        sentences.append(f"It is also a loss for {counted(others, 'more group')}.")
    return judgement, " ".join([verdict, *sentences, *_gain_of(gainers)])


def _loss_of(group: pd.DataFrame) -> str:
    """For a table of one row."""
    row, signs, changes = group.iloc[0], good_signs(group).iloc[0], _Changes([], [])
    for name in (name for name in PREFIXES if signs[name]):
        figure, (more, less) = figure_of(row, name), _WORDS_FOR_A_GROUP[name]
        clause = _clause(more if figure["change"] == MORE else less, name, figure)
        if name == WORK and not figure["proposal"]:
            clause = "none of its work finishes"
        (changes.gains if signs[name] > 0 else changes.losses).append(clause)
    though = f", though {listed(changes.gains)}" if row["effect"] == BOTH else ""
    subject = "Work of no group" if row["group"] == NO_GROUP else f"Group `{row['group']}`"
    return f"{subject} loses: {listed(changes.losses)}{though}."


def _gain_of(groups: list[str]) -> list[str]:
    names = ["work of no group" if name == NO_GROUP else f"`{name}`" for name in groups]
    if len(names) > _MOST_NAMED_GROUPS:
        names[_MOST_NAMED_GROUPS:] = [counted(len(names) - _MOST_NAMED_GROUPS, "more group")]
    return [f"It is a gain for {listed(names)}."] if names else []


def _judged_as_a_whole(evidence: Evidence) -> tuple[str, str]:
    table, before, after = evidence.table, evidence.risk_before, evidence.risk_after
    (gains, losses, never_started, sign), set_aside = weighed(evidence), _changes(table[~table["counts"]])
    has_gain, has_loss = bool(gains) or sign < 0, bool(losses or never_started) or sign > 0
    judgement = MIXED if has_gain and has_loss else BETTER if has_gain else WORSE if has_loss else UNCLEAR
    figures = f"{_clauses(evidence, gains, losses)}; {_risk_clause(before, after)}"
    lines = named(evidence.unsettled)

    if has_loss:
        verdict = f"{_OPENINGS[judgement]}: {figures}."
        if lines:
            verdict += f" {not_the_whole_change(evidence.unsettled)}"
    elif lines:
        judgement, verdict = UNTOLD, f"Slotwise cannot tell what this change does: {lines}. Apart from that, {figures}."
    elif has_gain and not set_aside.losses:
        verdict = f"{_OPENINGS[judgement]}: {figures}."
    elif evidence.touches_no_job:
        risk = _risk_clause(before, after)
        judgement, verdict = UNTOLD, f"This history cannot tell: the change touches none of its jobs; {risk}."
    elif not table["counts"][list(_WORDS)].all():
        judgement, verdict = UNTOLD, f"So Slotwise cannot tell whether the proposal is better: {figures}."
    else:
        verdict = f"{figures[0].upper()}{figures[1:]}."
    if uncounted := listed([*set_aside.gains, *set_aside.losses]):
        verdict += f" Shown, but not counted: {uncounted}."
    return judgement, verdict


def _changes(table: pd.DataFrame) -> _Changes:
    changes = _Changes([], [])
    for name in (name for name in _WORDS if name in table.index and table["change"][name] != UNCLEAR):
        row, (more, less) = table.loc[name], _WORDS[name]
        is_more = row["change"] == MORE
        words = more if is_more else less
        if name == WORK and not row["proposal"]:
            clause = "no work finishes"
        elif name == WORK and not row["baseline"]:
            clause = f"{amount(row['proposal'])} core-hours of work finish where none do today"
        elif name == ABANDONED and (jobs := table.loc["jobs_abandoned"])["change"] == row["change"]:
            clause = f"abandoned jobs {'rise' if is_more else 'fall'} {_from_to(jobs, whole)}"
        elif name in (KILLS, ABANDONED):
            clause = words.format(_from_to(row, whole if name == KILLS else amount))
        else:
            clause = _clause(words, name, row)
        (changes.gains if is_more == (FIGURES[name].good_sign > 0) else changes.losses).append(clause)
    return changes


def _clauses(evidence: Evidence, gains: list[str], losses: list[str]) -> str:
    sides = [[evidence.never_started, *losses], gains] if evidence.never_started else [gains, losses]
    if changes := ", but ".join(filter(None, map(listed, sides))):
        return changes
    names = [words for name, words in _NAMES.items() if evidence.table["counts"][name]]
    return f"there is no clear change in {listed(names, 'or')}" if names else "no figure of work, waits or kills counts"


def _clause(words: str, name: str, row: Any) -> str:
    """The band comes last, so that the clause reads at one go."""
    if name != ABANDONED and row["baseline"]:
        return f"{words.format(relative_percent(row['relative']))} ({band(row['noise'] / row['baseline'])})"
    return words.format(in_unit(abs(row["difference"]), {WAIT: "s", WORK: "core-hours"}.get(name, "")))


def _from_to(row: Any, written: Callable[[float], str]) -> str:
    return f"from {written(row['baseline'])} to {written(row['proposal'])}"


def risk_sign(before: Risk, after: Risk) -> int:
    """1 if the risk grows to a size that matters, and -1 if it falls from one."""
    if not (before.is_known and after.is_known):
        old, new = (_unbacked_mib(each) for each in (before, after))
        return int(new > old)
    margin = max(SMALL_RISK, 0.25 * max(before.high, after.high))
    grows = after.high > SMALL_RISK >= 2 * before.high or after.high - before.high > margin
    return 1 if grows else -int(before.high - after.high > margin)


def _unbacked_mib(risk: Risk) -> float:
    return float((risk.table["advertised_mib"] - risk.table["ram_mib"]).clip(lower=0) @ risk.table["machines"])


def _risk_clause(before: Risk, after: Risk) -> str:
    if not after.is_known:
        overcommit = ", and machines advertise more than they have" if _unbacked_mib(after) else ""
        return f"without usage figures the risk of running out of RAM cannot be known{overcommit}"
    today = f" (today up to {rough_percent(before.high)})" if before.is_known and before.high else ""
    if not after.high:
        return f"no machine runs out of RAM{today}"
    return f"the worst machines are out of RAM {after.how_often}{today}"
