"""Sizes that are best for a set of jobs, found exactly."""

import numpy as np

from slotwise.classad.vm import Array

_MOST_SIZES = 2000


def best_ladder(requests_mib: Array, weights: Array, rungs: int) -> list[int]:
    """The rungs that waste least when each request is rounded up to the next. The top one is the largest request.

    A best rung is always at some request, so dynamic programming over the distinct requests is exact.
    """
    sizes, places = np.unique(np.ceil(requests_mib).astype(np.int64), return_inverse=True)
    below = np.concatenate([[0], np.cumsum(np.bincount(places, weights))])
    # cost[j] is the least weighted sum of slot sizes for the requests up to sizes[j], with a rung there.
    cost, choices = sizes * below[1:], []
    for _ in range(min(rungs, len(sizes)) - 1):
        cost, previous = _with_one_more_rung(cost, sizes, below)
        choices.append(previous)
    ladder = [len(sizes) - 1]
    for previous in reversed(choices):
        ladder.append(previous[ladder[-1]])
    return sorted({int(sizes[place]) for place in ladder})


def _with_one_more_rung(cost: Array, sizes: Array, below: Array) -> tuple[Array, Array]:
    """The best rung before another never moves down as that one moves up, so halving the range finds them all."""
    better, previous = np.empty(len(sizes)), np.empty(len(sizes), np.int64)
    pending = [(0, len(sizes) - 1, 0, len(sizes) - 1)]
    while pending:
        first, last, low, high = pending.pop()
        if first <= last:
            top = (first + last) // 2
            options = slice(low, min(high, top) + 1)
            costs = cost[options] + sizes[top] * (below[top + 1] - below[1:][options])
            better[top], previous[top] = costs.min(), low + costs.argmin()
            pending += [(first, top - 1, low, previous[top]), (top + 1, last, previous[top], high)]
    return better, previous


def best_retries(
    peaks_mib: Array, runtimes_s: Array, tries: int, lost_share: float, step_mib: int = 128
) -> tuple[list[int], float]:
    """The first request and retries that hold least memory in all, failed runs included, and that in MiB-seconds.

    A run that is killed holds its slot for `lost_share` of its time. The last try holds every job.
    """
    needed = np.ceil(peaks_mib / step_mib).astype(np.int64) * step_mib
    while len(sizes := np.unique(needed)) > _MOST_SIZES:
        step_mib *= 2
        needed = np.ceil(peaks_mib / step_mib).astype(np.int64) * step_mib
    done_s = np.cumsum(np.bincount(np.searchsorted(sizes, needed), runtimes_s))
    with_failures_s = done_s + lost_share * (done_s[-1] - done_s)
    # step[i, j] is the cost of a try at sizes[j] after one at sizes[i].
    step = np.where(sizes[:, None] < sizes, sizes * (with_failures_s - done_s[:, None]), np.inf)
    np.fill_diagonal(step, 0)
    cost, choices = sizes * with_failures_s, []
    for _ in range(tries - 1):
        choices.append((cost[:, None] + step).argmin(axis=0))
        cost = (cost[:, None] + step).min(axis=0)
    ladder = [len(sizes) - 1]
    for previous in reversed(choices):
        ladder.append(previous[ladder[-1]])
    return sorted({int(sizes[place]) for place in ladder}), float(cost[-1])
