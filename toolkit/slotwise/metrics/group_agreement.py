"""Each accounting group's wait and share of the pool, in a history and in its replay."""

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.figures import first_few, in_unit, rough_percent
from slotwise.model.history import column_of

OTHER_SHARES = "other shares between groups"
NO_GROUP = "<none>"
COLUMNS = ["group", "jobs", "recorded_wait_s", "replayed_wait_s", "wait_tolerance_s"]
COLUMNS += ["recorded_share", "replayed_share", "share_tolerance", "agrees"]

# In three real runs of one policy, a group's mean wait went from 51 s to 82 s, while the pool's stayed within 4%.
_OF_ITS_WAIT, _OF_THE_POOLS_WAIT, _OF_THE_CORES = 0.5, 0.25, 0.1
_TELLING_CYCLES = 10
_WEIGHTY_SHARE = 0.1


class Groups:
    """The groups of the jobs that record a start. There is nothing to compare in a history of one.

    Over a whole history each group gets all that it asks for. So a share is of the cores that were busy while jobs of
    two groups or more were waiting.
    """

    def __init__(self, history: pd.DataFrame) -> None:
        self._waits_s = (column_of(history, "recorded_start_s") - history["submit_s"]).to_numpy()
        self.names: list[str] = []
        if "group" not in history:
            return
        self._codes, names = pd.factorize(history["group"].fillna(NO_GROUP).mask(np.isnan(self._waits_s)), sort=True)
        if len(names) > 1:
            self.names = list(names)
            self._clock = self._contested_clock(history["submit_s"].to_numpy())

    def _contested_clock(self, submits_s: Array) -> tuple[Array, Array]:
        """Moments, and for how long groups have competed until each."""
        rows = np.flatnonzero(self._waits_s > 0)
        times_s = np.concatenate([submits_s[rows], submits_s[rows] + self._waits_s[rows]])
        steps = np.repeat([1, -1], len(rows))
        by_group = np.lexsort((times_s, np.tile(self._codes[rows], 2)))
        changes = np.diff(np.cumsum(steps[by_group]).clip(max=1), prepend=0)
        times_s, changes = times_s[by_group][changes != 0], changes[changes != 0]
        order = np.argsort(times_s, kind="stable")
        is_contested = np.cumsum(changes[order])[:-1] > 1
        seconds = np.append(0, np.cumsum(np.diff(times_s[order]) * is_contested))
        return (times_s[order] if len(order) else np.zeros(1)), seconds

    def figures(self, waits_s: pd.Series, runs: pd.DataFrame) -> dict[str, float]:
        """`waits_s` is by row of the history, and `runs` has row, cpus, start_s and end_s."""
        if not self.names:
            return {}
        means_s = waits_s.groupby(self._codes[waits_s.index]).mean()
        seconds = np.interp(runs["end_s"], *self._clock) - np.interp(runs["start_s"], *self._clock)
        held = np.bincount(self._codes[runs["row"]], seconds * runs["cpus"], len(self.names))
        figures = {f"wait of {name}": means_s.get(code, np.nan) for code, name in enumerate(self.names)}
        shares = held / held.sum() if held.any() else np.full(len(held), np.nan)
        return figures | {f"share of {name}": share for name, share in zip(self.names, shares, strict=True)}

    def table(self, recorded: dict[str, float], replayed: pd.DataFrame, cycle_s: float) -> pd.DataFrame:
        """`replayed` has a row of figures for each seed."""
        rows, waits_s = [], pd.Series(self._waits_s)
        mean_s, spread_s = waits_s.mean(), waits_s.std()
        for code, name in enumerate(self.names):
            wait, share, count = f"wait of {name}", f"share of {name}", int((self._codes == code).sum())
            by_chance_s = np.fmax(3 * replayed[wait].std(), 2 * spread_s / np.sqrt(count))
            longer_s = max(recorded[wait], replayed[wait].mean())
            slack_s = max(_OF_ITS_WAIT * longer_s, _OF_THE_POOLS_WAIT * mean_s, by_chance_s, cycle_s)
            waits = recorded[wait], replayed[wait].mean(), slack_s
            shares = recorded[share], replayed[share].mean(), np.fmax(_OF_THE_CORES, 3 * replayed[share].std())
            if self._clock[1][-1] < _TELLING_CYCLES * cycle_s:
                shares = np.nan, np.nan, np.nan
            agrees = abs(waits[0] - waits[1]) <= waits[2] and not abs(shares[0] - shares[1]) > shares[2]
            rows.append((name, count, *waits, *shares, agrees))
        return pd.DataFrame(rows, columns=COLUMNS).astype({"group": "str", "agrees": bool})


def other_shares(by_group: pd.DataFrame, *, counts_waits: bool) -> str | None:
    """Among many groups a small one is off by chance, so those that are off must have a tenth of the jobs.

    Where the whole pool's wait is off, so are the groups', and only their shares say more.
    """
    is_share_off = (by_group["recorded_share"] - by_group["replayed_share"]).abs() > by_group["share_tolerance"]
    off = by_group[~by_group["agrees"] if counts_waits else is_share_off].sort_values("jobs", ascending=False)
    if off.empty or off["jobs"].sum() < _WEIGHTY_SHARE * by_group["jobs"].sum():
        return None
    first = off.iloc[0]
    if is_share_off[first.name]:
        ours, theirs = (rough_percent(first[f"{side}_share"]) for side in ("replayed", "recorded"))
        gap = f"holds {ours} of the busy cores while groups compete"
    else:
        ours, theirs = (in_unit(first[f"{side}_wait_s"], "s") for side in ("replayed", "recorded"))
        gap = f"waits {ours}"
    return (
        f"The replay differs for {first_few(list(off['group']), 3)}. In the replay {first['group']} {gap}, against "
        f"{theirs} recorded. Give the manager's config and `condor_userprio -long`, for the quotas, limits and "
        "priorities."
    )
