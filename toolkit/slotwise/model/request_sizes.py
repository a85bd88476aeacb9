"""The requests that a pool can give to a job, and what the pool does to a job that outgrows its slot."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from slotwise.classad import vm
from slotwise.classad.ad import as_tree
from slotwise.classad.columns import Columns
from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import (
    UNDEFINED_LITERAL,
    Expr,
    Literal,
    Variable,
    all_of,
    apply,
    holds,
    if_then_else,
    substituted,
    variables,
)
from slotwise.classad.values import UNDEFINED
from slotwise.classad.vectorised import as_numbers, evaluate_rows
from slotwise.classad.vm import Array
from slotwise.model.empty_pool import EmptyPool, Pairing, Trial
from slotwise.model.job_life import JobRules, Known, follow
from slotwise.model.pool import Pool
from slotwise.policy.config import Config
from slotwise.rules import attributes as var
from slotwise.rules.ads import JobStatus
from slotwise.rules.carving import edited_job
from slotwise.rules.schedd.periodic import Periodic
from slotwise.rules.schedd.queueing import queued_ad

BY_COMMAND, BY_RELEASE, NO_RETRY = "retry_request_memory", "periodic_release", "none"
_GRID_MIB = np.unique([step << doubling for doubling in range(1, 27) for step in range(16, 32)]).astype(np.int64)
_GRID_MIB = _GRID_MIB[_GRID_MIB % 32 == 0]
"""Round sizes, at most 6% apart from 512 MiB on."""
_LEAST_STEP = 1.02
_MOST_STATIC_SIZES, _MOST_RETRIES = 12, 4
_PROBED_MIB, _PROBED_S, _OVERRUN = 2048, 60, 1.3
_USABLE_SHARES = (1, 0.95, 0.9, 0.8, 0.7, 0.5)


@dataclass(frozen=True)
class Enforcement:
    """What becomes of a job that needs more than its slot has."""

    retry: str
    """How a job can start again with more: BY_COMMAND, BY_RELEASE or NO_RETRY."""
    most_retries: int
    stops_jobs: bool
    hold_codes: tuple[int, ...]
    counts_holds: bool
    usable_share: float
    """Of its slot, which a job may use without being stopped."""


class Sizes(NamedTuple):
    """Rising requests, of which none could be larger and still get the same slot."""

    requests_mib: Array
    slots_mib: Array
    on_rungs: int
    """How many of them fit the pool's rounding. After those may come a whole machine, which is not rounded."""
    smallest_host_mib: int
    """The memory of the smallest partitionable or static slot that has the cores."""


class RequestSizes:
    """For a plain job of some cores and GPUs. Where no slot takes one, as if only its sizes counted."""

    def __init__(self, config: Config, pool: Pool, cpus: int, gpus: int) -> None:
        self._config = config
        asked: dict[str, Expr] = {"requestmemory": var.REQUEST_MEMORY, "requestcpus": Literal(cpus)}
        job = queued_ad(config, asked | ({"requestgpus": Literal(gpus)} if gpus else {}))
        trials = EmptyPool(config, pool, merges_shapes=True).tried(job, in_full=False).distinct
        roomy = [each for each in trials if _has(each, var.CPUS) >= cpus and _has(each, var.GPUS) >= gpus]
        roomy.sort(key=lambda each: -_has(each, var.MEMORY))
        self._smallest_host_mib = _has(roomy[-1], var.MEMORY) if roomy else 0
        matching = [] if job.refusals else _representatives(roomy, must_start=True)
        self._ignores_clauses = not matching
        self._trials = matching or _representatives(roomy, must_start=False)

    def slots_mib(self, requests_mib: Array) -> Array:
        """The slot that each request gets, or NaN."""
        return self._evaluated(requests_mib)[0]

    def sizes(self) -> Sizes:
        whole_mib = [_has(each, var.MEMORY) for each in self._trials]
        tried_mib = np.union1d(_GRID_MIB[: _GRID_MIB.searchsorted(max(whole_mib, default=0))], whole_mib)
        rungs_mib = self.slots_mib(tried_mib)
        tried_mib = np.union1d(tried_mib, rungs_mib[rungs_mib > 0]).astype(np.int64)
        slots_mib, is_rounded = self._evaluated(tried_mib)
        fits = np.flatnonzero(slots_mib >= tried_mib)
        kept: list[int] = []
        for place in fits[is_rounded[fits]][::-1].tolist():
            if not kept or slots_mib[place] * _LEAST_STEP < slots_mib[kept[0]]:
                kept.insert(0, place)
        on_rungs = len(kept)
        if len(fits) and fits[-1] not in kept:
            kept.append(fits[-1])
        return Sizes(tried_mib[kept], slots_mib[kept], on_rungs or len(kept), self._smallest_host_mib)

    def _evaluated(self, requests_mib: Array) -> tuple[Array, Array]:
        """The coarsest dynamic slot counts, or else the smallest static one. Also whether its rounding stood."""
        if not self._trials or not len(requests_mib):
            return np.full(len(requests_mib), np.nan), np.zeros(len(requests_mib), bool)
        alike: dict[Pairing, list[Trial]] = defaultdict(list)
        for trial in self._trials:
            alike[trial.pairing].append(trial)
        tables = [_on_each(trials, self._slot_and_rung(pairing), requests_mib) for pairing, trials in alike.items()]
        slots, rungs = np.concatenate(tables).T
        is_dynamic = np.array([pairing.form.startd.partitionable for pairing, trials in alike.items() for _ in trials])
        dynamic_mib = np.fmax.reduce(np.where(is_dynamic, slots, np.nan), axis=1)
        static_mib = np.fmin.reduce(np.where(is_dynamic, np.nan, slots), axis=1)
        return np.where(np.isnan(dynamic_mib), static_mib, dynamic_mib), (slots >= rungs).any(axis=1)

    def _slot_and_rung(self, pairing: Pairing) -> list[Expr]:
        starts = all_of(pairing.job.admitted, pairing.starts)
        if self._ignores_clauses:
            starts = apply("<=", var.REQUEST_MEMORY, var.MEMORY)
        rung: Expr = var.MEMORY
        if pairing.form.startd.partitionable:
            rung = edited_job(pairing.form.startd, pairing.queued, pairing.slot)["requestmemory"]
        return [if_then_else(starts, pairing.carving.memory_mib, UNDEFINED_LITERAL), rung]

    def enforcement(self) -> Enforcement:
        """A retry needs every kind of machine to hold the job, or on the others it would run on in too small a slot."""
        release, stops, shares, retries = self._config.release, [], [1.0], [_MOST_RETRIES]
        pairings = {each.pairing for each in self._trials}
        rules_of = {each: JobRules.of(self._config, each.job_form, each.form) for each in pairings}
        for trial in {each.rules: each for each in self._trials[::-1]}.values():
            rules = rules_of[trial.pairing]
            request_mib = _slot_mib(trial, min(_PROBED_MIB, _has(trial, var.MEMORY)))
            known, too_much_mib = _asking(trial, request_mib).known, _OVERRUN * _slot_mib(trial, request_mib)
            stops.append(next(iter(follow(rules, known, too_much_mib, _PROBED_S).stops), None))
            lives = ((each, follow(rules, known, int(each * request_mib), _PROBED_S)) for each in _USABLE_SHARES)
            shares.append(next((share for share, life in lives if not life.stops), 1))
            retries.append(_restarts_allowed(rules, known))
        codes = {stop.hold_code if stop else 0 for stop in stops}
        retry = BY_RELEASE
        if release.has_memory_retries and all(stop and stop.hold_subcode == var.MEMORY_SUBCODE for stop in stops):
            retry = BY_COMMAND
        elif Periodic(self._config).interval_s <= 0:
            retries.append(0)
        elif (most_releases := self._config.integer("SYSTEM_MAX_RELEASES", -1)) >= 0:
            retries.append(max(most_releases - 1, 0))
        if not (codes and codes <= {var.STARTD_HOLD, var.OUT_OF_RESOURCES_HOLD} and min(retries)):
            retry, retries = NO_RETRY, [0]
        return Enforcement(retry, min(retries), any(stops), tuple(sorted(codes)), release.counts_holds, min(shares))


def _on_each(trials: list[Trial], trees: list[Expr], requests_mib: Array) -> Array:
    """The trees as numbers, by trial, request and tree. They are compiled once, with columns where trials differ."""
    same: dict[Variable, Expr] = {}
    columns: dict[Variable, pd.Series] = {}
    for variable in trials[0].known.keys() & frozenset().union(*map(variables, trees)):
        values = [each.known[variable] for each in trials]
        if len(set(map(repr, values))) == 1:
            same[variable] = as_tree(values[0])
        else:
            cells = pd.Series(values, dtype=None if len(set(map(type, values))) == 1 else object)
            columns[variable] = cells.repeat(len(requests_mib))
    requests_mib = np.tile(requests_mib, len(trials)).astype(np.int64)
    changing = {var.REQUEST_MEMORY: np.column_stack([np.full_like(requests_mib, vm.INTEGER), requests_mib])}
    trees = [substituted(tree, lambda each: same.get(each, each)) for tree in trees]
    found = evaluate_rows(trees, Columns(len(requests_mib), columns), changing)
    return as_numbers(found).reshape(len(trials), -1, len(trees))


def _restarts_allowed(rules: JobRules, known: Known) -> int:
    """Before a rule on the number of starts keeps the job from running."""

    def is_true(test: Expr, starts: int) -> bool:
        return (
            value_of(holds(test), variables=dict.fromkeys(variables(test), UNDEFINED) | known | {var.STARTS: starts})
            is True
        )

    for starts in range(1, _MOST_RETRIES + 1):
        tests = [(rule.condition, starts) for rule in rules.periodic[JobStatus.IDLE]]
        tests += [(rule.condition, starts + 1) for rule in rules.periodic[JobStatus.RUNNING]]
        is_refused = is_true(rules.may_start, 0) and not is_true(rules.may_start, starts)
        if is_refused or any(is_true(*each) for each in tests):
            return starts - 1
    return _MOST_RETRIES


def _slot_mib(trial: Trial, request_mib: int) -> int:
    slot_mib = _asking(trial, request_mib).carved[var.MEMORY]
    return slot_mib if isinstance(slot_mib, int) else request_mib


def _has(trial: Trial, resource: Variable) -> int:
    amount = trial.known[resource]
    return amount if isinstance(amount, int) else 0


def _asking(trial: Trial, request_mib: int) -> Trial:
    return Trial(trial.pairing, trial.slot_row, trial.known | {var.REQUEST_MEMORY: request_mib})


def _takes_the_job(trial: Trial) -> bool:
    """A machine may be kept for large jobs, or for small ones."""
    whole_mib = _has(trial, var.MEMORY)
    probes = (_asking(trial, max(whole_mib // part, 1)) for part in (2, 16, 1, 256))
    return any(each.starts and each.holds(each.pairing.job.admitted) for each in probes)


def _representatives(largest_first: list[Trial], must_start: bool) -> list[Trial]:
    """For each set of rules: its largest partitionable slot, or its static slots of clearly different sizes."""
    chosen: dict[object, list[Trial]] = defaultdict(list)
    for trial in largest_first:
        alike = chosen[trial.rules]
        if alike and (trial.pairing.form.startd.partitionable or len(alike) == _MOST_STATIC_SIZES):
            continue
        if must_start and not _takes_the_job(trial):
            continue
        if alike and _has(trial, var.MEMORY) * 1.1 > _has(alike[-1], var.MEMORY):
            alike.pop()  # The smaller of two near sizes matches both.
        alike.append(trial)
    return [trial for alike in chosen.values() for trial in alike]
