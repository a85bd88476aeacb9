"""The later history beside its two replays, and what follows from that."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from slotwise.figures import counted, first_few, in_unit, listed, rough_percent
from slotwise.metrics.agreement import Backtest
from slotwise.metrics.mismatch import CANNOT_START
from slotwise.metrics.standing import CONTRADICTED, Footing
from slotwise.metrics.unsettled import named
from slotwise.studies.verify.effect import CANNOT_TELL, NEITHER, NO, UNCHANGED, YES, Effect
from slotwise.studies.verify.signs import NEW, OLD, UNTOLD

AS_PREDICTED, NOT_AS_PREDICTED, NOT_IN_EFFECT = "as predicted", "not as predicted", "not in effect"
FEWEST_JOBS = 30
_NAMED_MACHINES = 3
_WORDS = {
    "wait": "the mean wait",
    "kills": "the count of kills",
    "busy cores": "the count of busy cores",
    "slot size": "the mean slot",
}
_WRONG_INPUTS = {"other machines", CANNOT_START}


class Evidence(NamedTuple):
    has_change: bool
    effect: Effect
    table: pd.DataFrame
    job_count: int
    """Of those that count."""
    may_be_earlier: bool
    """Whether many of them come before the first sign of the change."""
    earlier: Footing
    later: Footing
    """Under the new policy."""
    under_old: Backtest


def figures_table(earlier: Backtest | None, old: Backtest, new: Backtest) -> pd.DataFrame:
    """A backtest's tolerance is wide enough to pass any real run. Two real runs of one policy differ by half of it."""
    before, after = (each.table.set_index("figure").astype({"replayed": float}) for each in (old, new))
    table = after[["unit"]].assign(
        earlier=earlier.table.set_index("figure")["recorded"].reindex(after.index) if earlier else np.nan,
        recorded=after["recorded"].astype(float),
        old_policy=before["replayed"],
        new_policy=after["replayed"],
        noise=np.fmax(before["tolerance"], after["tolerance"]).astype(float) / 2,
    )
    if "kills" in table.index:  # They are a count of rare events.
        most = table.loc[["kills"], ["old_policy", "new_policy"]].to_numpy().max()
        table.loc["kills", "noise"] = max(table["noise"]["kills"], 2 * np.sqrt(most))
    table["differs"] = (table["new_policy"] - table["old_policy"]).abs() > table["noise"]
    from_old, from_new = ((table["recorded"] - table[side]).abs() for side in ("old_policy", "new_policy"))
    cases = [
        ~(before["agrees"] | after["agrees"]),
        *(lead > table["noise"] for lead in (from_old - from_new, from_new - from_old)),
    ]
    table["nearer"] = np.select(cases, [NEITHER, NEW, OLD], UNTOLD)
    return table.reset_index()


def judged(evidence: Evidence) -> tuple[str, str]:
    """The judgement and the verdict."""
    effect, table = evidence.effect, evidence.table
    if not evidence.has_change:
        return CANNOT_TELL, "There is no change to verify: both sites have the same policy."
    where = _where(effect)
    if effect.shows_old:
        opening = "The change is only partly in effect" if effect.shows_new else "The change is not in effect"
        return NOT_IN_EFFECT, _joined(f"{opening}.", where, _figures(table, "would give"))
    judgement, opening = _by_figures(evidence)
    is_shown = evidence.job_count >= FEWEST_JOBS
    figures = _figures(table, "would give" if judgement == NOT_IN_EFFECT else "predicts") if is_shown else ""
    return judgement, _joined(opening, where, figures)


def _by_figures(evidence: Evidence) -> tuple[str, str]:
    table, backtest = evidence.table, evidence.later.backtest
    if reason := _obstacle(evidence):
        return CANNOT_TELL, f"Slotwise cannot tell whether the change worked: {reason}."
    assert backtest
    nearer, is_seen = table.groupby("nearer")["figure"].agg(set), evidence.effect.shows_new
    off_new, off_old = (set(each.table.query("not agrees")["figure"]) for each in (backtest, evidence.under_old))
    # With no job and no slot ad to show the policy, a figure must also rule the other one out.
    if not is_seen and nearer.get(OLD, set()) & off_new and NEW not in nearer and evidence.under_old.agrees:
        return NOT_IN_EFFECT, "The change is not in effect: the history is that of the old policy."
    if is_seen and off_new and not evidence.may_be_earlier and _WRONG_INPUTS.isdisjoint(backtest.causes):
        return NOT_AS_PREDICTED, "The change is in effect, but the pool did not do as predicted."
    if not backtest.agrees:
        reason = "the history does not fit the new policy"
        if evidence.may_be_earlier:
            reason += ", and may begin before the change (`--since-s` gives its moment)"
    elif evidence.later.unsettled:
        reason = named(evidence.later.unsettled)
    elif not table["differs"].any():
        reason = "on these jobs the two policies differ by less than two real runs of one do"
    elif OLD in nearer or not (_bears_out(table) if is_seen else nearer.get(NEW, set()) & off_old):
        reason = "the history is not clearly nearer to the new policy than to the old"
    else:
        return AS_PREDICTED, "The change did as predicted."
    return CANNOT_TELL, f"Slotwise cannot tell whether the change worked: {reason}."


def _bears_out(table: pd.DataFrame) -> bool:
    """Whether a figure that the change moves is where the new policy puts it."""
    is_close = (table["recorded"] - table["new_policy"]).abs() <= table["noise"]
    return bool((table["differs"] & (is_close | (table["nearer"] == NEW))).any())


def _obstacle(evidence: Evidence) -> str:
    if evidence.job_count < FEWEST_JOBS:
        return f"the later history has only {counted(evidence.job_count, 'job')} from after it"
    if "wait" not in set(evidence.table["figure"]):
        return "there are no recorded waits to set beside the replays"
    if evidence.earlier.standing == CONTRADICTED:
        return "what the old policy would have done is in doubt"
    return ""


def _where(effect: Effect) -> str:
    hosts, sentences = effect.machines, []
    changed = hosts[hosts["in_effect"] != UNCHANGED]
    if 0 < len(changed) < len(hosts):
        sentences.append(f"The config changes {len(changed):,} of {counted(len(hosts), 'machine')}.")
    if having := effect.named(YES):
        some = f" ({first_few(having, _NAMED_MACHINES)})" if len(having) < len(hosts) / 2 else ""
        sentences.append(f"It shows on {len(having):,} of {counted(len(hosts), 'machine')}{some}.")
    if lagging := effect.named(NO):
        machines = f"{counted(len(lagging), 'machine')} ({first_few(lagging, _NAMED_MACHINES)})"
        sentences.append(f"The old policy still shows on {machines}.")
    if unknown := effect.named(CANNOT_TELL):
        sentences.append(f"On {counted(len(unknown), 'machine')}, neither slot ads nor jobs show whether it has come.")
    if effect.default.policy:
        sentences.append(f"Jobs that ask for no memory get the {effect.default.policy} default.")
    return " ".join(sentences)


def _figures(table: pd.DataFrame, verb: str) -> str:
    """The figure that matters most of those which the change moves, and kills whenever it moves them."""
    rows = table[table["differs"]].set_index("figure")
    moved = [figure for figure in _WORDS if figure in rows.index]
    sentences = []
    for figure in (each for each in moved if each in (moved[0], "kills")):
        row = rows.loc[figure]
        recorded, old, new = (in_unit(row[name], row["unit"]) for name in ("recorded", "old_policy", "new_policy"))
        gap = row["recorded"] - row["old_policy"]
        against = f"against {old} in"
        if row["old_policy"] and abs(gap) > row["noise"]:
            against = f"{rough_percent(abs(gap) / row['old_policy'])} {'above' if gap > 0 else 'below'} the {old} of"
        sentences.append(
            f"{_WORDS[figure].capitalize()} was {recorded}, {against} a replay of the same jobs under the old policy; "
            f"the new policy {verb} {new}."
        )
    if moved and "wait" not in moved and "wait" in set(table["figure"]):
        sentences.append(f"The change moves {listed([_WORDS[each] for each in moved])}, and not clearly the waits.")
    return " ".join(sentences)


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
