"""Who gains and who loses: each accounting group's waits, its work under a full queue, and its abandoned jobs."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.metrics.measures import ABANDONED, FIGURES, WAIT, WORK
from slotwise.metrics.noise import LESS, MORE, UNCLEAR, differences
from slotwise.rules.negotiator.groups import NO_GROUP
from slotwise.simulation.run import Run

GAINS, LOSES, BOTH = "gains", "loses", "mixed"
PREFIXES = {WAIT: "", WORK: "work_", ABANDONED: "abandoned_"}
"""Of each figure's columns in the table. What is abandoned is counted in jobs here."""


def group_labels(tables: Sequence[pd.DataFrame]) -> list[pd.Series]:
    """Each job's group, for checked tables. HTCondor ignores case, so a group keeps the spelling that comes first."""
    spellings: dict[str, str] = {}
    labels = []
    for jobs in tables:
        if "group" in jobs:
            codes, names = pd.factorize(jobs["group"].fillna(NO_GROUP))
        else:
            codes, names = np.zeros(len(jobs), np.int8), pd.Index([NO_GROUP])
        numbers, spelt = pd.factorize(pd.Index([spellings.setdefault(name.lower(), name) for name in names]))
        labels.append(pd.Series(pd.Categorical.from_codes(numbers[codes], spelt)))
    return labels


def group_figures(recorded: Run, saturated: Run, labels: pd.Series) -> pd.Series:
    """By figure and group, for one seed."""
    codes, names = labels.cat.codes.to_numpy(), labels.cat.categories
    jobs = recorded.jobs.groupby(codes[recorded.jobs.index])
    figures = {
        WAIT: jobs["wait_s"].mean(),
        WORK: pd.Series(_finished_core_hours(saturated, codes, len(names))),
        ABANDONED: jobs["abandoned"].sum(),
    }
    return pd.DataFrame(figures).reindex(range(len(names))).set_axis(names).unstack()


def _finished_core_hours(replay: Run, codes: Array, count: int) -> Array:
    if count == 1:
        return np.array([replay.summary[WORK]])
    return np.bincount(codes, replay.finished_core_s, count) / 3600


def by_group(before: pd.DataFrame, after: pd.DataFrame, labels: pd.Series, uncounted: Collection[str]) -> pd.DataFrame:
    """The tables have a row of `group_figures` for each seed. The bands hold for all groups at once."""
    names = before[WAIT].columns.union(after[WAIT].columns)
    table = pd.DataFrame({"jobs": labels.value_counts().reindex(names, fill_value=0)}, names)
    for figure, prefix in PREFIXES.items():
        old, new = (side[figure].reindex(columns=names) for side in (before, after))
        compared = differences(old, new, FIGURES[figure].least_share, among=len(names))
        table = table.join(compared.assign(counts=figure not in uncounted).add_prefix(prefix))
    signs = good_signs(table)
    gains, loses = (signs > 0).any(axis="columns"), (signs < 0).any(axis="columns")
    # The jobs that no longer finish leave room for the group's others, and that is no gain.
    # Jobs that finish at last excuse longer waits, but not less finished work.
    cases = [signs[ABANDONED] < 0, (signs[ABANDONED] > 0) & (signs[WORK] >= 0), gains & loses, loses, gains]
    table["effect"] = np.select(cases, [LOSES, GAINS, BOTH, LOSES, GAINS], "")
    table = table.rename_axis("group").reset_index().astype({"group": "str"})
    return table.sort_values("jobs", ascending=False, kind="stable", ignore_index=True)


def good_signs(table: pd.DataFrame) -> pd.DataFrame:
    """For each group and figure: 1 for a clear gain that counts, -1 for such a loss, and else 0."""
    signs = {
        figure: table[f"{prefix}change"].where(table[f"{prefix}counts"], UNCLEAR).map({MORE: 1, LESS: -1, UNCLEAR: 0})
        for figure, prefix in PREFIXES.items()
    }
    return pd.DataFrame(signs) * [FIGURES[figure].good_sign for figure in PREFIXES]


def figure_of(row: pd.Series, figure: str) -> pd.Series:
    """One figure of a group, with the names that a comparison's `table` has."""
    names = ["baseline", "proposal", "difference", "noise", "relative", "change", "counts"]
    return row[[PREFIXES[figure] + name for name in names]].set_axis(names)


def worst_first(table: pd.DataFrame) -> pd.DataFrame:
    """The groups that lose anything: those with abandoned jobs, and then by how many times worse they fare."""
    signs = good_signs(table)
    waits = (table["proposal"] / table["baseline"]).where(signs[WAIT] < 0, 1)
    work = (table["work_baseline"] / table["work_proposal"]).where(signs[WORK] < 0, 1)
    harm = pd.DataFrame({"jobs": table["abandoned_difference"].where(signs[ABANDONED] < 0, 0), "times": waits * work})
    losers = harm[table["effect"].isin([LOSES, BOTH])]
    return table.loc[losers.sort_values(["jobs", "times"], ascending=False, kind="stable").index]
