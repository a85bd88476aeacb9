"""How much worse the next jobs may be than those of a history.

Like jobs come together, so a history of thousands of jobs may hold only a few dozen independent ones. Every margin
here therefore comes from the variation between clusters, and between days.
"""

from functools import cached_property

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.model.history import column_of
from slotwise.simulation.run import Run

FEW_CLUSTERS = 8
_CHANCE, _SHARE_OF_DRAWS = 0.01, 0.98
"""That another history passes a bound. Draws vary more than histories do, so fewer of them need to keep it."""
_TAIL, _DRAWS = 10, 200
_GAP_S, _HOUR_S, _DAY_S = 120, 3600, 86400


def clusters_of(today: Run, history: pd.DataFrame) -> pd.Series:
    """A number for each row of a checked table. Without ClusterId, one user's like jobs in quick succession."""
    jobs = today.jobs.sort_index()
    kinds = jobs.groupby(["user", "cpus", "request_memory_mib"], dropna=False).ngroup()
    times_s = jobs["submit_s"].sort_values(kind="stable")
    bursts = (times_s.groupby(kinds).diff() > _GAP_S).groupby(kinds).cumsum()
    given = column_of(history, "ClusterId")
    keys = [kinds, given.astype(str), bursts.where(given.isna(), 0), (times_s // _HOUR_S).where(given.isna(), 0)]
    return jobs.groupby(keys, dropna=False).ngroup()


def upper_bound(values: pd.Series, clusters: pd.Series) -> float:
    """What no value of the next history is likely to pass. The roots of clusters' maxima get an exponential tail."""
    maxima = values.groupby(clusters).max().dropna()
    largest = np.sqrt((maxima if len(maxima) >= FEW_CLUSTERS else values).nlargest(_TAIL + 1).to_numpy())
    count = len(largest) - 1
    if count < 1:
        return np.inf
    excess = (largest[:-1] - largest[-1]).mean()
    return float((largest[0] + excess * count * (_CHANCE ** (-1 / count) - 1)) ** 2)


def likely_end(values: pd.Series, clusters: pd.Series) -> float:
    """Where values that have a ceiling end. Clusters' maxima crowd below a ceiling, and thin out in a tail."""
    maxima = values.groupby(clusters).max().dropna()
    largest = (maxima if len(maxima) >= FEW_CLUSTERS else values).nlargest(4)
    return float(2 * largest.max() - largest.min())


class OtherHistories:
    """The same jobs, in which each cluster uses as much of its request as another like it might have."""

    def __init__(self, today: Run, history: pd.DataFrame) -> None:
        self._jobs, self._seed = today.jobs.sort_index(), today.seed
        self.clusters = clusters_of(today, history)

    def risk(self, replay: Run, times_as_long: int = 1) -> pd.Series:
        """By class, a bound on the share of time out of RAM, over a history that is so many times as long."""
        shares = self._drawn_risks(replay)
        means = sum(np.roll(shares, shift, axis=0) for shift in range(times_as_long)) / times_as_long
        return pd.Series(np.quantile(means, _SHARE_OF_DRAWS, axis=0), replay.pool.class_sizes.index)

    def _drawn_risks(self, replay: Run) -> Array:
        """For each draw and class. Jobs stay where the replay put them."""
        pool, attempts = replay.pool, replay.occupancy
        ram_mib, classes = pool.machines["ram_mib"].to_numpy(), pool.class_sizes.index
        may_pass = (pool.advertised_mib > ram_mib) | replay.passed_ram
        attempts = attempts[(attempts["end_s"] > attempts["start_s"]) & may_pass[attempts["machine_row"]]]
        if attempts.empty:
            return np.zeros((_DRAWS, len(classes)))
        slots_mib = attempts["slot_memory_mib"].to_numpy(np.float64)
        peaks_mib = attempts["peak_memory_mib"].fillna(attempts["slot_memory_mib"]).to_numpy()
        clusters = self.clusters.to_numpy()[attempts["row"]]
        is_measured, ceilings_mib = attempts["peak_memory_mib"].notna().to_numpy(), np.maximum(peaks_mib, slots_mib)

        machines, times_s = (
            np.tile(attempts["machine_row"], 2),
            np.concatenate([attempts["end_s"], attempts["start_s"]]),
        )
        order = np.lexsort((times_s, machines))
        attempt_of, signs = order % len(attempts), np.where(order < len(attempts), -1, 1)
        machines, lasts_s = machines[order], np.append(np.diff(times_s[order]), 0)
        labels = classes.get_indexer(pool.class_labels)
        class_of, limits_mib = labels[machines], ram_mib[machines]

        def seconds_over(factors: Array) -> Array:
            drawn_mib = np.where(is_measured, np.minimum(peaks_mib * factors[clusters], ceilings_mib), peaks_mib)
            over = np.flatnonzero(np.cumsum(drawn_mib.astype(np.int64)[attempt_of] * signs) > limits_mib)
            return np.bincount(class_of[over], lasts_s[over], len(classes))

        present_s = np.bincount(labels, replay.present_s, len(classes)).clip(1e-9)
        return np.array([seconds_over(each) for each in self._factors]) / present_s

    @cached_property
    def _factors(self) -> Array:
        """For each draw and cluster, what its peaks are multiplied by."""
        table, random = self._measured_clusters(), np.random.default_rng(self._seed)
        factors = np.ones((_DRAWS, self.clusters.max() + 1), np.float32)
        if table.empty:
            return factors
        use, work = table["use"].to_numpy(), table["work"].to_numpy()
        drawn, deviations = np.empty((_DRAWS, len(table))), np.empty(len(table))
        for rows in _like_clusters(table):
            weights = work[rows] / work[rows].sum()
            deviations[rows] = use[rows] - weights @ use[rows]
            # Silverman's bandwidth: it lets a cluster use more than any that was seen.
            bandwidth = np.sqrt(weights @ deviations[rows] ** 2) * (weights @ weights) ** 0.2
            shape = _DRAWS, len(rows)
            drawn[:, rows] = random.choice(use[rows], shape, p=weights) + random.normal(0, bandwidth, shape)
        days = pd.factorize(table["day"])[0]
        daily_work = np.bincount(days, work)
        # Days differ by the chance of their clusters too, which the draws have already.
        excess = np.bincount(days, work * deviations) ** 2 - np.bincount(days, (work * deviations) ** 2)
        between_days = np.sqrt(max(np.average(excess / daily_work**2, weights=daily_work), 0))
        drawn += random.normal(0, between_days, (_DRAWS, len(daily_work)))[:, days]
        factors[:, table.index] = drawn.clip(0) / use
        return factors

    def _measured_clusters(self) -> pd.DataFrame:
        """`use` is the share of the request, and `work` the MiB-seconds that were asked for."""
        jobs = self._jobs.query("peak_memory_mib > 0 and request_memory_mib > 0 and runtime_s > 0")
        jobs = jobs.assign(
            work=jobs["request_memory_mib"] * jobs["runtime_s"],
            used=jobs["peak_memory_mib"] * jobs["runtime_s"],
            day=(jobs["submit_s"] - self._jobs["submit_s"].min()) // _DAY_S,
        )
        by_cluster = jobs.groupby(self.clusters)
        table = (
            by_cluster[["user", "cpus", "request_memory_mib", "day"]].first().join(by_cluster[["work", "used"]].sum())
        )
        return table.assign(use=table["used"] / table["work"])


def _like_clusters(table: pd.DataFrame) -> list[Array]:
    """The narrowest kinds that still have enough clusters to learn from, as positions in the table."""
    left, kinds = table.reset_index(drop=True), []
    for keys in (["user", "cpus", "request_memory_mib"], ["cpus", "request_memory_mib"]):
        is_enough = left.groupby(keys)["work"].transform("size") >= 4 * FEW_CLUSTERS
        kinds += [own.index.to_numpy() for _, own in left[is_enough].groupby(keys)]
        left = left[~is_enough]
    return [*kinds, left.index.to_numpy()] if len(left) else kinds
