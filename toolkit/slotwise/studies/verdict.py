"""A comparison in one sentence."""

from typing import Any

import pandas as pd

from slotwise.figures import amount, band, counted, in_unit, listed, percent_range, rough_percent
from slotwise.studies.measures import ABANDONED, FIGURES, KILLS, WAIT, WORK
from slotwise.studies.noise import MORE, UNCLEAR
from slotwise.studies.risk import Risk

BETTER, WORSE, MIXED, UNTOLD = "better", "worse", "mixed", "cannot tell"
SMALL_RISK = 0.01
"""Of a machine's time, if all peaks coincide."""
_OPENINGS = {BETTER: "The proposal is better", WORSE: "The proposal is worse", MIXED: "The proposal is a trade-off"}
_WORDS = {
    WORK: ("{} more work finishes", "{} less work finishes"),
    WAIT: ("waits are {} longer", "waits are {} shorter"),
    KILLS: ("{} more attempts are killed", "{} fewer attempts are killed"),
    ABANDONED: ("{} more core-hours of work are abandoned", "{} fewer core-hours of work are abandoned"),
}


def judged(table: pd.DataFrame, knobs: pd.DataFrame, unknown_kills: int, before: Risk, after: Risk) -> tuple[str, str]:
    """The judgement and the verdict. `table` is indexed by figure."""
    gains: list[str] = []
    losses: list[str] = []
    for name, (more, less) in _WORDS.items():
        row = table.loc[name]
        if row["change"] != UNCLEAR:
            is_more = row["change"] == MORE
            clause = (more if is_more else less).format(_size(name, row))
            if name == WORK and not row["proposal"]:
                clause = "no work finishes"
            elif name == ABANDONED and (jobs := table.loc["jobs_abandoned"])["change"] == row["change"]:
                clause += f" (in jobs: from {amount(jobs['baseline'])} to {amount(jobs['proposal'])})"
            (gains if is_more == (FIGURES[name].good_sign > 0) else losses).append(clause)
    if unknown_kills:
        losses.append(f"{counted(unknown_kills, 'job')} with no measured peak may be killed in a smaller slot")
    risk_sign, risk = _risk_sign(before, after), _risk_clause(before, after)
    has_gain, has_loss = bool(gains) or risk_sign < 0, bool(losses) or risk_sign > 0
    if not (has_gain or has_loss):
        if len(knobs) and (knobs["jobs"].fillna(0) == 0).all():
            return UNTOLD, f"This history cannot tell: the change touches none of its jobs; {risk}."
        return UNCLEAR, f"There is no clear change in finished work, waits or kills; {risk}."
    judgement = MIXED if has_gain and has_loss else BETTER if has_gain else WORSE
    changes = ", but ".join(filter(None, [listed(gains), listed(losses)])) or "work, waits and kills stay as they are"
    return judgement, f"{_OPENINGS[judgement]}: {changes}; {risk}."


def _size(name: str, row: Any) -> str:
    if name in (WORK, WAIT) and row["baseline"]:
        return f"{rough_percent(abs(row['relative']))} ({band(row['noise'] / row['baseline'])})"
    size = in_unit(abs(row["difference"]), "s") if name == WAIT else amount(abs(row["difference"]))
    return f"{size} (±{amount(row['noise'])})" if row["noise"] >= 1e-3 else size


def _risk_sign(before: Risk, after: Risk) -> int:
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
    return f"the worst machines are out of RAM {percent_range(after.low, after.high)} of the time{today}"
