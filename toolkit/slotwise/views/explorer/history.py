"""What is worked out from one set of inputs, and kept by the proposal that it is of. No widget is known here."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from typing import Any, NamedTuple

import pandas as pd

from slotwise.engine.loop import advance
from slotwise.inputs.tables import checked_jobs
from slotwise.metrics.standing import Footing, footing_of
from slotwise.metrics.unsettled import Unsettled, unsettled
from slotwise.model.default_users import find_default_users
from slotwise.model.pool import Pool, build_pool, config_for
from slotwise.policy.config import Config
from slotwise.policy.policy import Policy
from slotwise.results import Scenario
from slotwise.simulation.run import Run
from slotwise.simulation.simulation import Simulation, prepare
from slotwise.studies.check.check import check
from slotwise.studies.compare import Comparison
from slotwise.studies.replay import replay
from slotwise.studies.saved import Study
from slotwise.views.explorer.config_text import policy_of
from slotwise.views.explorer.hardware import Edits, Inventory

PREVIEW_JOBS = 50_000
_FIRST_VM_MIB = 1024
_KEPT_PREVIEWS, _KEPT_IN_FULL, _KEPT_COMPARISONS = 3, 2, 6
"""Enough that today's and the pinned options' comparisons outlast a drag."""


class Candidate(NamedTuple):
    """A proposal: its policy, and how its machines differ from today's."""

    policy: Policy
    hardware: Edits = ()


class Replays:
    """One replay for each proposal, of all of the jobs or the first of them."""

    def __init__(self, history: "History", jobs: pd.DataFrame, kept: int) -> None:
        self._history, self.jobs = history, jobs
        self.today = self._replayed(history.today)
        self.today.amount("cpus")  # The ledger is compiled code too.
        self._kept = lru_cache(kept)(self._replayed)
        self.of_today: Callable[..., Any] = lru_cache(32)(lambda work, *arguments: work(self.today, *arguments))
        """Calls a function with today's replay, but only once."""

    def of(self, candidate: Candidate) -> Run:
        return self.today if candidate == self._history.today else self._kept(candidate)

    def _replayed(self, candidate: Candidate) -> Run:
        history, study = self._history, self._history.study
        return replay(
            candidate.policy,
            history.machines_of(candidate.hardware),
            self.jobs,
            seed=study.seed,
            baseline=history.today.policy,
            presume_default=study.presume_default,
            assumptions=study.assumptions,
        )


class History:
    """Of the study it takes the baseline, the seeds and the assumptions."""

    def __init__(self, study: Study) -> None:
        self.study, today = study, study.baseline
        self.today, self.jobs = Candidate(today.policy), checked_jobs(today.jobs)
        self.is_previewed = len(self.jobs) > PREVIEW_JOBS
        self._first_jobs = (
            self.jobs.nsmallest(PREVIEW_JOBS, "submit_s").sort_index() if self.is_previewed else self.jobs
        )
        self.machines_of = lru_cache(4)(lambda edits: self.inventory.machines_with(edits) if edits else today.machines)
        self.policy_of = lru_cache(16)(partial(policy_of, today.policy))
        self.pool_of = lru_cache(2)(self._pool_of)
        self.findings = lru_cache(4)(lambda each: check(each.policy, self.machines_of(each.hardware), self.jobs))
        self.todays_config = cache(partial(self.config_on, self.today))
        self._compared: Callable[[Candidate], Comparison] = lru_cache(_KEPT_COMPARISONS)(self._comparison)
        self._comparing = threading.Lock()
        self._whole: Replays | None = None
        self.known_footing: Footing | None = None
        self.preview: Replays | None = None
        """What is replayed while a slider moves. None until the engine has been compiled or loaded."""
        if advance.signatures:
            self.start_replays()
        self.todays_pool = self.pool_of(self.today)
        self.inventory = Inventory(self.todays_pool, today.policy, self.jobs)
        self.default_users = find_default_users(self.jobs, today.policy)

    def start_replays(self) -> Replays:
        """The first call after an install takes as long as the compile."""
        self.preview = self.preview or Replays(self, self._first_jobs, _KEPT_PREVIEWS)
        return self.preview

    @property
    def whole(self) -> Replays:
        if not self.is_previewed:
            return self.start_replays()
        self._whole = self._whole or Replays(self, self.jobs, _KEPT_IN_FULL)
        return self._whole

    def _pool_of(self, candidate: Candidate) -> Pool:
        """Raises InputError unless the proposal can be replayed."""
        if self.preview:
            return self.preview.of(candidate).pool
        pool = build_pool(candidate.policy, self.machines_of(candidate.hardware), self.today.policy)
        return prepare(candidate.policy, pool, self._first_jobs, self.today.policy).pool

    @cached_property
    def opened(self) -> Candidate:
        """The study's own proposal."""
        today, proposal = self.study.baseline, self.study.proposal
        is_same = proposal.machines.equals(today.machines)
        return Candidate(proposal.policy, () if is_same else self.inventory.edits_to(proposal.machines))

    def scenario_of(self, candidate: Candidate) -> Scenario:
        return replace(self.study.baseline, policy=candidate.policy, machines=self.machines_of(candidate.hardware))

    def study_of(self, candidate: Candidate) -> Study:
        if candidate == self.opened:  # One that was opened from a file still knows that file.
            return self.study
        return replace(self.study, proposal=self.scenario_of(candidate))

    def row_of(self, edits: Edits, class_name: str) -> dict[str, Any]:
        """A typical machine of the class."""
        classes = self.machines_of(edits) if edits else self.inventory.table
        return dict(classes.iloc[(classes["name"] == self.inventory.row_name(class_name)).argmax()])

    def config_on(self, candidate: Candidate, class_name: str) -> Config:
        return config_for(candidate.policy, self.today.policy, self.row_of(candidate.hardware, class_name))

    @cached_property
    def typical_vm_mib(self) -> int:
        sizes = self.jobs["vm_memory_mib"].mode() if "vm_memory_mib" in self.jobs else []
        return int(sizes[0]) if len(sizes) else _FIRST_VM_MIB

    @property
    def footing(self) -> Footing:
        study, today = self.study, self.study.baseline
        self.known_footing = self.known_footing or footing_of(
            today.policy, today.policy, today.machines, today.jobs, seed=study.seed, assumptions=study.assumptions
        )
        return self.known_footing

    def unsettled_by(self, policies: Sequence[Policy]) -> list[list[Unsettled]]:
        """For each, the parts of the change to it whose effect a replay only assumes."""
        today, study = self.study.baseline, self.study

        def prepared(policy: Policy) -> Simulation:
            pool = build_pool(policy, today.machines, today.policy)
            return prepare(policy, pool, today.jobs, today.policy, study.presume_default, study.assumptions)

        before = prepared(today.policy)
        return [unsettled(before, prepared(each)) for each in policies]

    def comparison(self, candidate: Candidate) -> Comparison:
        """The screen and every report get the same one."""
        with self._comparing:
            return self._compared(candidate)

    def _comparison(self, candidate: Candidate) -> Comparison:
        return self.study_of(candidate).compare()
