"""The first request and retries that hold least memory for a set of jobs, killed attempts included."""

from typing import NamedTuple

import numpy as np

from slotwise.classad.vm import Array

LEAST_GROWTH = 1.25
"""From one attempt's slot to the next. The schedd rounds usage up by as much, and a smaller step rescues few jobs."""


class Attempts(NamedTuple):
    """For each job."""

    held_mib: Array
    """The slots of all of its attempts, each by the share of the run time for which it is held."""
    kills: Array
    is_lost: Array
    """No attempt was large enough."""


def attempts(needs_mib: Array, limits_mib: Array, slots_mib: Array, lost_share: float) -> Attempts:
    """What rising steps do to jobs. A killed attempt holds its slot for `lost_share` of the run time."""
    kills = limits_mib.searchsorted(needs_mib)
    held_mib = np.append(slots_mib, 0) + lost_share * np.append(0, np.cumsum(slots_mib))
    return Attempts(held_mib[kills], kills, kills == len(limits_mib))


def cheapest_steps(slots_mib: Array, time_shares: Array, lost_share: float, retries: int) -> tuple[Array, list[Array]]:
    """For each size as the first request: the least mean memory held, by dynamic programming, and the way on from it.

    `time_shares` has the run time of the jobs that need just each size. The last size is always the last step.
    The way on is a list of arrays, one for each retry, which give the next size after each.
    """
    beyond = time_shares.sum() - np.cumsum(time_shares)
    # step[i, j] is the cost of an attempt at size j by the jobs that size i killed.
    step = slots_mib * (beyond[:, None] - (1 - lost_share) * beyond)
    may_follow = slots_mib[:, None] * LEAST_GROWTH <= slots_mib
    may_follow[:, -1] = True
    step = np.where(may_follow, step, np.inf)
    onward = np.append(np.full(len(slots_mib) - 1, np.inf), 0)
    ways: list[Array] = []
    for _ in range(retries):
        costs = step + onward
        ways.insert(0, costs.argmin(axis=1))
        onward = costs.min(axis=1)
    return slots_mib * (time_shares.sum() - (1 - lost_share) * beyond) + onward, ways


def steps_from(first: int, ways: list[Array]) -> list[int]:
    places = [first]
    for way in ways:
        places.append(int(way[places[-1]]))
    return sorted(set(places))
