"""Sums of amounts that are each held from a start to an end."""

import numpy as np

from slotwise.classad.vm import Array


def dot(amounts: Array, seconds: Array) -> float:
    """Not with `@`, after which BLAS's threads keep spinning on the cores that other replays need."""
    return float((amounts * seconds).sum())


def _levels(amounts: Array, start_s: Array, end_s: Array) -> tuple[Array, Array]:
    """Each level that a sum of amounts reaches over time, and how long it stays there."""
    times_s, steps = np.concatenate([end_s, start_s]), np.concatenate([-amounts, amounts])
    order = np.argsort(times_s, kind="stable")
    return np.cumsum(steps[order])[:-1], np.diff(times_s[order])


def high_level(amounts: Array, start_s: Array, end_s: Array, share_above: float = 0.02) -> float:
    """The level that is passed for only this share of the busy time. Whole seconds make the very top uncertain."""
    heights, seconds = _levels(amounts, start_s, end_s)
    seconds = seconds * (heights > 1e-6)
    return float(np.quantile(heights, 1 - share_above, weights=seconds, method="inverted_cdf")) if seconds.any() else 0


def level_at(moments_s: Array, amounts: Array, start_s: Array, end_s: Array) -> Array:
    """At each of the sorted moments, the sum of the amounts that have started and not ended."""
    added, removed = (
        np.bincount(moments_s.searchsorted(times), amounts, len(moments_s) + 1) for times in (start_s, end_s)
    )
    return np.cumsum(added - removed)[:-1]


def by_bin(amounts: Array, start_s: Array, end_s: Array, bin_s: float, bins: int) -> Array:
    """Amounts that are held from start to end, integrated over each bin. Times count from the first bin."""
    totals = np.zeros(bins)
    for sign, times_s in ((1, start_s), (-1, end_s)):
        index = np.minimum(times_s // bin_s, bins - 1).astype(np.int64)
        steps = np.bincount(index, amounts, bins)
        within_own_bin = np.bincount(index, amounts * ((index + 1) * bin_s - times_s), bins)
        totals += sign * (within_own_bin + (np.cumsum(steps) - steps) * bin_s)
    return np.maximum(totals, 0)
