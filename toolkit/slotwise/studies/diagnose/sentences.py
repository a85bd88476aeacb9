"""A diagnosis in words."""

from collections.abc import Iterator

import pandas as pd

from slotwise.figures import amount, counted, duration, listed, rough_percent
from slotwise.metrics.measures import ABANDONED, KILLS, WAIT, WORK
from slotwise.metrics.never_started import sentence_on
from slotwise.model.history import column_of
from slotwise.simulation.run import Run
from slotwise.studies.diagnose.gains import IDLE_WHILE_WAITING, LEAST_GAIN, Gains
from slotwise.studies.diagnose.levers import LEAST_MEASURED

_PROMPT_CYCLES, _PROMPT_SHARE = 3, 0.95
_WORTH_SAYING, _FEW_HARMED = 0.005, 0.01
_LACKED = {"memory": "memory", "disk": "disk", "gpus": "GPUs", "vm_memory": "VM memory", "vm_count": "room for a VM"}


def had_a_queue(today: Run, history: pd.DataFrame, cycle_s: float) -> bool:
    """Whether jobs waited for more than the negotiator, in the replay or in the record. Large jobs count for more."""
    if today.amount("cpus", "stranded", "fragment", "withheld") >= LEAST_GAIN * today.summary["capacity_core_hours"]:
        return True
    work, prompt_s = history["cpus"] * history["runtime_s"], _PROMPT_CYCLES * cycle_s
    recorded_s = column_of(history, "recorded_start_s") - history["submit_s"]
    waited = (today.jobs["wait_s"].reindex(history.index) > prompt_s) | (recorded_s > prompt_s)
    return bool(max(waited.mean(), work[waited].sum() / max(work.sum(), 1e-9)) > 1 - _PROMPT_SHARE)


def loses_jobs(today: Run) -> bool:
    """Whether more than the odd one is killed, or never starts."""
    harmed = today.jobs.query("kills > 0 or abandoned")
    work, all_work = (jobs["cpus"] @ jobs["runtime_s"] for jobs in (harmed, today.jobs))
    return bool(len(harmed) > _FEW_HARMED * len(today.jobs) or work > _FEW_HARMED * all_work)


def _of_the_pool(today: Run, core_hours: float) -> str:
    return f"{rough_percent(core_hours / today.summary['capacity_core_hours'])} of the pool's"


def idle(today: Run, core_hours: float, had_queue: bool) -> str:
    sentence = (
        f"{amount(core_hours)} core-hours stood idle while jobs waited, {_of_the_pool(today, core_hours)} capacity."
    )
    if had_queue or loses_jobs(today):
        return sentence
    return f"The queue was all but empty, so memory is not this pool's problem: only {sentence}"


def lost(today: Run) -> Iterator[str]:
    """Cores that were not free, and did no work either."""
    places = {
        "in slots larger than their jobs": today.amount("cpus", "oversized_slot", "rounding"),
        "in attempts that were killed or evicted": today.amount("cpus", "lost"),
        "on draining machines": today.amount("cpus", "draining"),
    }
    least = _WORTH_SAYING * today.summary["capacity_core_hours"]
    if parts := [f"{amount(core_hours)} {place}" for place, core_hours in places.items() if core_hours >= least]:
        yield f"Other core-hours did no work: {listed(parts)}."
    elif today.summary[KILLS]:
        yield f"Kills ended {counted(today.summary[KILLS], 'attempt')}."
    yield sentence_on(today, "never start")


def not_counted(table: pd.DataFrame) -> str:
    sentence = "So Slotwise cannot tell what the cause is."
    return f"{sentence} The gains are shown, but not counted." if len(table) else sentence


def causes(
    table: pd.DataFrame, reliefs: pd.DataFrame, withheld: pd.DataFrame, gains: Gains, had_queue: bool
) -> Iterator[str]:
    if len(table):
        first, (start_s, end_s) = table.iloc[0], gains.saturated.window
        others = [
            f"{row.cause} ({rough_percent(row.share)})" for row in table.drop_duplicates("cause")[1:].itertuples()
        ]
        yield (
            f"The {'largest ' if others else ''}cause is {first['cause']}. The cure is to {first['lever']}. With it, "
            f"a full queue finishes {amount(first['core_hours'])} more core-hours in {duration(end_s - start_s)}. "
            f"That is {rough_percent(first['share'])} of the pool's capacity."
        )
        if others:
            yield f"{'A smaller cause is' if len(others) == 1 else 'Smaller causes are'} {listed(others)}."
    elif had_queue and reliefs.empty:
        busy = rough_percent(gains.saturated.summary[WORK] / gains.pool_core_hours)
        opening = "No lever here is a safe cure" if gains.suffered or len(withheld) else "There is nothing to gain"
        yield f"{opening}: a full queue keeps {busy} of the cores at work, and no lever safely adds {LEAST_GAIN:.0%}."
        yield from _what_was_lacking(gains)
    for row in reliefs[~reliefs["cause"].isin(table["cause"])].head(1).to_dict("records"):
        gain = f"the mean wait falls by {duration(-row[WAIT])}"
        if -row[ABANDONED] > row["core_hours"] / 2:
            gain = f"abandoned work falls by {amount(-row[ABANDONED])} core-hours"
        opening = "Your recorded jobs also suffer from" if len(table) else "The cause is"
        yield f"{opening} {row['cause']}. If you {row['lever']}, {gain}. A full queue would gain little by that."
    if had_queue and len(withheld) and (table.empty or withheld["share"].iloc[0] > table["share"].iloc[0]):
        row = withheld.iloc[0]
        yield f"You could {row['lever']}. That would return {rough_percent(row['share'])}, but {row['outcome']}."


def _what_was_lacking(gains: Gains) -> Iterator[str]:
    ledger = gains.recorded.ledger
    lines = ledger[(ledger["resource"] == "cpus") & ledger["line"].isin(IDLE_WHILE_WAITING)]
    most = lines.loc[lines["amount"].idxmax()]
    if most["share"] >= LEAST_GAIN:
        reasons = {
            "stranded": f"lacked {_LACKED.get(most['limited_by'], 'another resource')}",
            "fragment": "were too few on one machine for a waiting job: see condor_defrag",
            "scheduling": "awaited the negotiator, or were refused by START or Requirements: see `explain`",
            "withheld": f"were withheld by a {most['limited_by']}",
        }
        yield f"Of the idle cores, most {reasons[most['line']]}."


def overlaps(table: pd.DataFrame, least_core_hours: float) -> Iterator[str]:
    for cause, other, apart, joint in table.head(1).itertuples(index=False):
        opening = f"The cures for {cause} and for {other}"
        if abs(joint - apart) < least_core_hours:
            yield f"{opening} return {amount(joint)} core-hours together, and {amount(apart)} apart."
        else:
            kind = "overlap" if joint < apart else "feed each other"
            yield f"{opening} {kind}: together they return {amount(joint)} core-hours, not {amount(apart)}."


def cautions(today: Run, history: pd.DataFrame) -> Iterator[str]:
    measured = history["peak_memory_mib"].notna().mean()
    if measured < LEAST_MEASURED:
        yield (
            f"{rough_percent(1 - measured)} of the jobs have no measured peak, and are taken to need what they ask "
            "for. If they need less, the pool is not as short of RAM as it looks. If they do need it, a smaller slot "
            "would kill them."
        )
    if bounded := int((column_of(history, "peak_is_lower_bound").eq(True) & (today.jobs["kills"] > 0)).sum()):
        yield (
            f"The peak of {counted(bounded, 'killed job')} is only a lower bound. A larger request may still be too "
            "small."
        )


def method(gains: Gains, demand: str) -> str:
    if demand == "recorded":
        return (
            "Each gain is from that cure alone, for the jobs as they came. It counts the core-hours that would no "
            "longer stand idle or be abandoned. A full queue is not used here, because it mixes the jobs and hides "
            "the main cause."
        )
    start_s, end_s = gains.saturated.window
    return (
        "Each gain is from that cure alone, with a full queue. Your jobs are submitted again and again for "
        f"{duration(end_s - start_s)}. In that time the pool offers {amount(gains.pool_core_hours)} core-hours. If "
        "your queue is not always full, the gain comes as shorter waits. Two cures that free the same memory share "
        "one gain."
    )
