"""Advice for each group of jobs: sizes that are fitted to its earlier jobs, and judged on its later ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.errors import InputError, excerpt
from slotwise.figures import counted, rough_percent
from slotwise.inputs.tables import checked_jobs
from slotwise.metrics.job_groups import JobGroups
from slotwise.metrics.retry_steps import LEAST_GROWTH, Attempts, attempts, cheapest_steps, steps_from
from slotwise.model.advised_jobs import plain_retries_mib, steps_of, with_steps
from slotwise.model.assumptions import Assumptions
from slotwise.model.job_needs import is_advisable, job_needs
from slotwise.model.pool import Pool
from slotwise.model.request_sizes import NO_RETRY, Enforcement, RequestSizes, Sizes
from slotwise.policy.policy import Policy

COLUMNS = ("cpus", "jobs", "request_memory_mib", "retry_request_memory", "share_retried", "saved_gib_hours", "reason")
FEWEST_JOBS = 12
"""To fit to: a group's own earlier jobs, or else its parent's."""
_MOST_RETRIES = 3
_MOST_RETRIED = np.array([1 / 3, 1 / 2])
"""Of the earlier jobs, and of their run time."""
_MOST_RETRIED_LATER = 0.4
_SECOND_CHANCE = 1.5
"""Workloads creep. So a first request that kills too many later jobs is tried once more, this much larger."""
_LEAST_MEASURED, _LEAST_SAVING, _LEAST_RESCUED = 0.5, 0.05, 0.05
_PARENTS_WEIGHT = 3
"""A parent counts as this many of the group's own jobs."""
_AS_GOOD = 1.01
"""Of steps that hold this little more than the best, the fewest are taken, and then the largest first request."""
_LEAST_DRIFT, _MOST_DRIFT = 0.06, 0.2
"""Later peaks will not be just the earlier ones, so each is spread over a range, which is wider for fewer jobs."""
_HEADROOM = 1.15
"""Over the largest peak, where there is no retry."""


@dataclass(frozen=True, eq=False, repr=False)
class Advised:
    by: tuple[str, ...]
    table: pd.DataFrame
    """The `by` columns and COLUMNS, largest saving first."""
    outcomes: pd.DataFrame
    """For each job: row (of the table), user, today_mib, peak_mib, is_lower_bound, is_later, and on later jobs of an
    advised group is_retried, today_gib_hours, saved_gib_hours and killed_hours, which are beyond today's."""
    enforcement: Enforcement

    def followed(self, jobs: pd.DataFrame) -> pd.DataFrame:
        """Jobs as they would be if their users followed the advice.

        Args:
            jobs: these or other jobs. One whose group has no advice stays as it is.

        Returns:
            A jobs table of the same rows, with the advised requests and retries.

        >>> import slotwise as sw
        >>> today, machines = sw.Policy(release="25.7"), sw.samples.machines("campus")
        >>> jobs = sw.mix([{"count": 200, "runtime_s": 600, "request_memory_mib": 8192, "used_share": 0.11}])
        >>> set(sw.advise(today, machines, jobs).followed(jobs)["request_memory_mib"])
        {1024.0}
        """
        jobs, given, keys = checked_jobs(jobs), self.table[self.table["reason"] == ""], [*self.by, "cpus"]
        if lacking := [name for name in self.by if name not in jobs]:
            raise InputError(f"the advice is by {excerpt(lacking[0])}, and these jobs have no such column", "Add it")
        both = pd.concat([given[keys], jobs[keys]], ignore_index=True)
        numbers = both.groupby(keys, dropna=False, sort=False).ngroup().to_numpy()[len(given) :]
        choices = list(map(steps_of, given["request_memory_mib"], given["retry_request_memory"]))
        is_reached = (numbers < len(given)) & is_advisable(jobs)
        return with_steps(jobs, np.where(is_reached, numbers, -1), choices, self.enforcement)


class _Steps(NamedTuple):
    requests_mib: Array
    slots_mib: Array


class _WithheldError(Exception):
    """With the reason."""


def advised(policy: Policy, pool: Pool, jobs: pd.DataFrame, by: Sequence[str], assumptions: Assumptions) -> Advised:
    """`jobs` is a checked table that ran under the policy."""
    needs = job_needs(policy, jobs, assumptions)
    groups = JobGroups(jobs, by, needs["need_mib"].notna().to_numpy())
    shapes = [(int(jobs["cpus"].iat[rows[0]]), int(needs["gpus"].to_numpy()[rows].max())) for rows in groups.rows]
    offers = {shape: RequestSizes(policy.config, pool, *shape) for shape in dict.fromkeys([(1, 0), *shapes])}
    adviser = _Adviser(needs, groups, offers[1, 0].enforcement(), assumptions.limit_passed_at)
    rows: list[Any] = [None] * len(shapes)
    for shape in dict.fromkeys(shapes):
        numbers, sizes = [number for number, each in enumerate(shapes) if each == shape], offers[shape].sizes()
        adviser.work_out_today(np.concatenate([groups.rows[number] for number in numbers]), offers[shape])
        for number in numbers:
            rows[number] = (len(groups.rows[number]), *adviser.row(number, sizes))
    table = groups.keys.join(pd.DataFrame(rows, columns=COLUMNS[1:]))
    if table["request_memory_mib"].notna().all():
        table = table.astype({"request_memory_mib": np.int64})
    order = np.lexsort((-table["jobs"], -table["saved_gib_hours"], table["reason"] != ""))
    outcomes = needs[["today_mib", "peak_mib", "is_lower_bound"]].assign(
        row=np.argsort(order)[groups.number_of_job], user=jobs["user"], is_later=groups.is_later, **adviser.outcomes
    )
    return Advised(tuple(by), table.iloc[order].reset_index(drop=True), outcomes, adviser.enforcement)


class _Adviser:
    def __init__(self, needs: pd.DataFrame, groups: JobGroups, enforcement: Enforcement, lost_share: float) -> None:
        self.enforcement, self._groups, self._lost_share = enforcement, groups, lost_share
        self._needs_mib = needs["need_mib"].to_numpy() / enforcement.usable_share
        self._today_mib, self._retries = needs["today_mib"].to_numpy(), needs["retries"].to_numpy()
        self._hours = needs["runtime_s"].clip(lower=1).to_numpy() / 3600
        self._gib_hours_per_mib = self._hours / 1024
        self._has_run, self._is_advisable = needs["has_run"].to_numpy(), needs["is_advisable"].to_numpy()
        self._may_have_been_killed, count = needs["may_have_been_killed"].to_numpy(), len(needs)
        self._today = Attempts(np.zeros(count), np.zeros(count, np.int64), np.zeros(count, bool))
        self._today_slot_mib = np.zeros(count)
        self._shares: dict[tuple[int, int], Array] = {}
        self.outcomes = {"is_retried": np.zeros(count, bool)}
        self.outcomes |= {name: np.zeros(count) for name in ("today_gib_hours", "saved_gib_hours", "killed_hours")}

    def work_out_today(self, rows: Array, offer: RequestSizes) -> None:
        """What today's requests, and any retries of their own, do to these jobs."""
        asked = pd.DataFrame({"first": np.ceil(self._today_mib[rows]), "retries": self._retries[rows]}).fillna(0)
        kinds = asked.groupby(["first", "retries"]).indices
        ladders = [np.unique([int(first), *plain_retries_mib(retries)]) for first, retries in kinds]
        slots = np.split(offer.slots_mib(np.concatenate(ladders)), np.cumsum(list(map(len, ladders))))
        for places, requests_mib, slots_mib in zip(kinds.values(), ladders, slots, strict=False):
            slots_mib = np.maximum.accumulate(np.where(np.isnan(slots_mib), requests_mib, slots_mib))
            found = self._tried(rows[places], _Steps(slots_mib, slots_mib))
            self._today_slot_mib[rows[places]] = slots_mib[-1]
            for whole, part in zip(self._today, found, strict=True):
                whole[rows[places]] = part

    def _tried(self, rows: Array, steps: _Steps) -> Attempts:
        """A job that no step holds takes what it needs. If it is stopped, its user asks again for twice as much."""
        needs_mib, stops_jobs = self._needs_mib[rows], self.enforcement.stops_jobs
        found = attempts(needs_mib, *steps, self._lost_share if stops_jobs else 0)
        again_mib = np.maximum(needs_mib, 2 * steps.slots_mib[-1]) if stops_jobs else needs_mib
        return found._replace(held_mib=found.held_mib + np.where(found.is_lost, again_mib, 0))

    def row(self, number: int, sizes: Sizes) -> tuple[float, str, float, float, str]:
        rows = self._groups.rows[number]
        measured = rows[~np.isnan(self._needs_mib[rows])]
        later = measured[self._groups.is_later[measured]]
        try:
            self._require_evidence(rows, measured, sizes)
            steps = self._fitted(number, measured, sizes, 0)
            if self._retried(later, steps).mean() >= _MOST_RETRIED_LATER:
                steps = self._fitted(number, measured, sizes, _SECOND_CHANCE * steps.requests_mib[0])
            is_retried, saved_gib_hours = self._judged(later, steps)
        except _WithheldError as reason:
            return *self._as_today(rows), 0.0, 0.0, str(reason)
        self.outcomes["is_retried"][later], self.outcomes["saved_gib_hours"][later] = is_retried, saved_gib_hours
        self.outcomes["today_gib_hours"][later] = self._today.held_mib[later] * self._gib_hours_per_mib[later]
        more_kills = steps.requests_mib.searchsorted(self._needs_mib[later]) - self._today.kills[later]
        self.outcomes["killed_hours"][later] = more_kills * self._lost_share * self._hours[later]
        first_mib, *retries_mib = steps.requests_mib.tolist()
        return first_mib, ", ".join(map(str, retries_mib)), float(is_retried.mean()), float(saved_gib_hours.sum()), ""

    def _as_today(self, rows: Array) -> tuple[float, str]:
        """The commonest request, or the largest of those, with its retries."""
        sizes_mib, firsts, counts = np.unique(self._today_mib[rows], return_index=True, return_counts=True)
        place = np.lexsort((counts, ~np.isnan(sizes_mib)))[-1]
        retries_mib = plain_retries_mib(self._retries[rows[firsts[place]]])
        return float(np.ceil(sizes_mib[place])), ", ".join(map(str, retries_mib))

    def _require_evidence(self, rows: Array, measured: Array, sizes: Sizes) -> None:
        if not self._is_advisable[rows].any():
            raise _WithheldError("Only jobs of the vanilla universe are advised.")
        if np.isnan(self._today_mib[rows]).all():
            raise _WithheldError("Today's request is no number before a match, and no slot size is recorded.")
        if not len(measured):
            raise _WithheldError("No job has a measured peak.")
        if len(measured) < _LEAST_MEASURED * (self._has_run & self._is_advisable)[rows].sum():
            raise _WithheldError("Most jobs have no measured peak.")
        if not len(sizes.requests_mib):
            raise _WithheldError("No slot has the cores or GPUs for these jobs.")

    def _fitted(self, number: int, measured: Array, sizes: Sizes, least_first_mib: float) -> _Steps:
        earlier, parent = measured[~self._groups.is_later[measured]], self._groups.parent(number, FEWEST_JOBS)
        if len(earlier) < FEWEST_JOBS and parent is None:
            raise _WithheldError("There are too few jobs to learn from.")
        shares, evidence = self._shares_by_size(earlier, sizes), self._groups.independent_jobs(earlier)
        if parent is not None:
            if (id(parent), id(sizes)) not in self._shares:
                self._shares[id(parent), id(sizes)] = self._shares_by_size(parent, sizes)
            borrowed = _PARENTS_WEIGHT / (_PARENTS_WEIGHT + evidence)
            if len(earlier) < FEWEST_JOBS or self.enforcement.retry != NO_RETRY:
                shares = (1 - borrowed) * shares + borrowed * self._shares[id(parent), id(sizes)]
        likely_mib = sizes.requests_mib[np.cumsum(shares[0]).searchsorted(0.99 * shares[0].sum())]
        if self.enforcement.retry == NO_RETRY:
            largest_mib = self._needs_mib[earlier].max(initial=0)
            places = [_place_of(max(_HEADROOM * largest_mib, likely_mib), largest_mib, sizes)]
        else:
            last = _place_of(max(self._reach_mib(measured), likely_mib), self._needs_mib[measured].max(), sizes)
            shares = np.column_stack([shares[:, :last], shares[:, last:].sum(axis=1)])
            retries = min(self.enforcement.most_retries, _MOST_RETRIES)
            is_too_small = _kills_too_many(shares, max(evidence, FEWEST_JOBS))
            is_too_small[:last] |= sizes.requests_mib[:last] < least_first_mib
            places = _best_places(sizes.slots_mib[: last + 1], shares[1], is_too_small, self._lost_share, retries)
            if sizes.requests_mib[last] > sizes.smallest_host_mib and len(places) <= self.enforcement.most_retries:
                places = _with_todays_slot(places, self._today_slot_mib[measured].max(), sizes.slots_mib)
        return _Steps(sizes.requests_mib[places], sizes.slots_mib[places])

    def _shares_by_size(self, rows: Array, sizes: Sizes) -> Array:
        """Of the jobs, and of their run time: the share that needs just each size."""
        count = len(sizes.requests_mib)
        drift = np.clip(1 / np.sqrt(max(self._groups.independent_jobs(rows), 1)), _LEAST_DRIFT, _MOST_DRIFT)
        factors = np.linspace(1 - drift, 1 + drift, 5)
        places = sizes.requests_mib[:-1].searchsorted(np.outer(self._needs_mib[rows], factors).ravel())
        times = np.repeat(self._gib_hours_per_mib[rows], len(factors))
        amounts = np.array([np.bincount(places, weights, count) for weights in (None, times)], np.float64)
        return amounts / amounts.sum(axis=1, keepdims=True) if len(rows) else amounts

    def _reach_mib(self, measured: Array) -> float:
        """The last retry holds all that today's do, and reaches further past the peaks where they vary more."""
        needs_mib = self._needs_mib[measured]
        beyond = np.clip(needs_mib.max() / np.median(needs_mib), 2, 16)
        own_retries_mib = [size for line in set(self._retries[measured]) for size in plain_retries_mib(line)]
        return max(beyond * needs_mib.max(), np.nan_to_num(self._today_mib[measured]).max(), *own_retries_mib)

    def _retried(self, rows: Array, steps: _Steps) -> Array:
        return (self._needs_mib[rows] > steps.requests_mib[0]) & (len(steps.requests_mib) > 1)

    def _judged(self, later: Array, steps: _Steps) -> tuple[Array, Array]:
        """For each later job: whether it retries, and the GiB-hours saved."""
        found, those = self._tried(later, steps), f"On {counted(len(later), 'later job')}"
        lost_today, today_mib = self._today.is_lost[later], self._today.held_mib[later]
        if harmed := int((found.is_lost & ~lost_today).sum()):
            raise _WithheldError(f"{those}, new sizes were too small for {harmed:,} that fit today.")
        is_retried = self._retried(later, steps)
        if is_retried.mean() >= _MOST_RETRIED_LATER:
            raise _WithheldError(f"{those}, the first request would have killed {rough_percent(is_retried.mean())}.")
        saved = (today_mib - found.held_mib) * self._gib_hours_per_mib[later]
        share = saved.sum() / (today_mib @ self._gib_hours_per_mib[later])
        rescued = lost_today & ~found.is_lost & self._may_have_been_killed[later]
        if share < _LEAST_SAVING and rescued.mean() < _LEAST_RESCUED:
            outcome = f"reserved {rough_percent(-share)} more memory" if share < -0.01 else "saved next to nothing"
            raise _WithheldError(f"{those}, new sizes {outcome}.")
        return is_retried, saved


def _place_of(wanted_mib: float, needed_mib: float, sizes: Sizes) -> int:
    """The first size that holds what is wanted. A whole machine is for jobs that are known to need it."""
    is_needed = needed_mib > sizes.requests_mib[sizes.on_rungs - 1]
    return min(
        int(sizes.requests_mib.searchsorted(wanted_mib)), (len(sizes.requests_mib) if is_needed else sizes.on_rungs) - 1
    )


def _with_todays_slot(places: list[int], today_mib: float, slots_mib: Array) -> list[int]:
    """Jobs may be tied to machines on which the last step would never start. Today's slot is known to."""
    place = int(slots_mib.searchsorted(today_mib, "right")) - 1
    if len(places) < 2 or not places[-2] < place < places[-1]:
        return places
    is_near = len(places) > 2 and slots_mib[places[-2]] * LEAST_GROWTH > slots_mib[place]
    return [*places[: -2 if is_near else -1], place, places[-1]]


def _kills_too_many(shares: Array, evidence: float) -> Array:
    """A first request stays a standard error inside its limits on the jobs that it kills, and on their run time."""
    most_killed = _MOST_RETRIED - np.sqrt(_MOST_RETRIED * (1 - _MOST_RETRIED) / evidence)
    return np.any(1 - np.cumsum(shares, axis=1) > most_killed[:, None], axis=0)


def _best_places(
    slots_mib: Array, time_shares: Array, is_too_small: Array, lost_share: float, retries: int
) -> list[int]:
    options = [cheapest_steps(slots_mib, time_shares, lost_share, count) for count in range(1, retries + 1)]
    costs = np.where(is_too_small, np.inf, [cost for cost, _ in options])
    is_good = costs <= _AS_GOOD * costs.min()
    fewest = int(is_good.any(axis=1).argmax())
    return steps_from(int(np.flatnonzero(is_good[fewest])[-1]), options[fewest][1])
