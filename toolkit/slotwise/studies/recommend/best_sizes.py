"""The ladder of slot sizes that is best for a set of requests, found exactly."""

import numpy as np

from slotwise.classad.vm import Array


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
