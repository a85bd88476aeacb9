"""What a pick does besides its gain: to those who lose by it, and once users follow the advice."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from slotwise.figures import amount, duration, listed, rough_percent
from slotwise.metrics.advice import Advised
from slotwise.metrics.measures import ABANDONED, KILLS, WAIT, WORK
from slotwise.metrics.testbed import RISK_HIGH
from slotwise.studies.compare import Comparison
from slotwise.studies.recommend.search import LEAST_GAIN, RISK_BOUND, Edits, Search

SHOWN = [WORK, WAIT, KILLS, ABANDONED, RISK_HIGH, RISK_BOUND]
TODAY, PICK, AS_THEY_ARE, FOLLOWING = "today's", "the pick", "as they are", "following the advice"
_MOST_NAMED = 3


def with_advice(held_out: Search, edits: Edits, advice: Advised) -> pd.DataFrame:
    """A row for each policy and each kind of user."""
    searches = {AS_THEY_ARE: held_out}
    if (advice.table["reason"] == "").any():
        testbed = replace(held_out.testbed, jobs=advice.followed(held_out.history))
        searches[FOLLOWING] = Search(testbed, held_out.limits, lambda _: None)
    policies = {TODAY: {}, PICK: dict(edits)} if edits else {TODAY: {}}
    rows = [
        {"policy": policy, "users": users, **candidate.figures.reindex(SHOWN)}
        for users, search in searches.items()
        for policy, candidate in zip(policies, search.all_of(policies.values()), strict=True)
    ]
    return pd.DataFrame(rows)


def on_the_advice(table: pd.DataFrame, max_risk: float) -> tuple[str, bool]:
    """A sentence, and whether it is a warning."""
    rows = {(row["policy"], row["users"]): row for row in table.to_dict("records")}
    if (TODAY, FOLLOWING) not in rows:
        return "", False
    today, advice = rows[TODAY, AS_THEY_ARE], rows[TODAY, FOLLOWING]

    def gain(row: dict[str, float]) -> str:
        if not today[WORK]:
            return f"{amount(row[WORK])} core-hours"
        share = row[WORK] / today[WORK] - 1
        return f"{rough_percent(abs(share))} {'less' if share < 0 else 'more'} work"

    is_advice_safe = advice[RISK_BOUND] <= max(max_risk, today[RISK_BOUND])
    alone = f"today's policy finishes {gain(advice)}"
    if not is_advice_safe:
        alone = f"today's policy may be out of RAM {rough_percent(advice[RISK_BOUND])} of the time"
    if (both := rows.get((PICK, FOLLOWING))) is None:
        return f"If users follow the advice, {alone}.", not is_advice_safe
    if both[RISK_BOUND] > max_risk:
        harm = (
            f"they spend the same memory, and machines may be out of RAM {rough_percent(both[RISK_BOUND])} of the time"
        )
    elif both[ABANDONED] > 1.05 * advice[ABANDONED] + 1e-9:
        harm = f"together they abandon {amount(both[ABANDONED] - advice[ABANDONED])} more core-hours of work"
    elif both[WORK] < (1 - 2 * LEAST_GAIN) * advice[WORK]:
        harm = f"together they finish {gain(both)}"
    else:
        return f"The pick also keeps its limits if users follow the advice, and then finishes {gain(both)}.", False
    return f"Take the pick or the advice, not both: {harm}. If users follow the advice instead, {alone}.", True


def losers(comparison: Comparison) -> Iterator[str]:
    """The comparison's own verdict names the accounting groups."""
    sizes = comparison.by_size.query("change == 'more'").iloc[::-1]
    waits = [f"{row.size}, from {duration(row.baseline)} to {duration(row.proposal)}" for row in sizes.itertuples()]
    if waits:
        yield f"Waits grow for jobs of {'; and for those of '.join(waits)}."
    users = comparison.by_user.query("effect == 'loses'")["user"]
    if len(users):
        names = [f"`{name}`" for name in users[:_MOST_NAMED]]
        others = [f"{len(users) - len(names):,} more"] if len(users) > len(names) else []
        yield f"Of the users, it is clearly worse for {listed([*names, *others])}."
    classes = comparison.by_class.query("demand == 'saturated' and resource == 'cpus' and line == 'used'")
    for row in classes.query("change == 'less'").to_dict("records") if len(classes) > 1 else []:
        yield f"Machines of class `{row['class']}` do {rough_percent(-row['relative'])} less work."
