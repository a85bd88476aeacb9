"""What the explorer shows for a baseline and a proposal, worked out apart from any widget."""

import threading
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import pandas as pd

from slotwise.figures import counted
from slotwise.inputs.tables import checked_jobs, is_vm
from slotwise.metrics.standing import Footing, footing_of
from slotwise.model.default_users import find_default_users
from slotwise.model.pool import config_for
from slotwise.policy.config import Config
from slotwise.policy.policy import Policy
from slotwise.results import Scenario
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.rules.submit.memory import DEFAULT_REQUEST
from slotwise.simulation.ledger import UNITS
from slotwise.simulation.run import Run
from slotwise.studies.check.check import check
from slotwise.studies.compare import Comparison
from slotwise.studies.replay import replay
from slotwise.studies.saved import Study
from slotwise.studies.vms import vms_in
from slotwise.views import wording
from slotwise.views.charts import choices, ledger, leftovers, machine_map, over_time, staircase, usage, vms, waits
from slotwise.views.charts.panel import Panel
from slotwise.views.document import Tiles
from slotwise.views.explorer.config_text import policy_of

PREVIEW_JOBS = 50_000
OVERVIEW, MACHINES, JOBS, RISK, VMS = VIEWS = ("Overview", "Machines", "Jobs", "Risk", "VMs")
_FIRST_VM_MIB = 1024
_KEPT_PREVIEWS, _KEPT_IN_FULL = 3, 2
"""Enough that the pin's result outlasts a drag."""


@cache
def chart_specs() -> dict[str, Any]:
    charts = {
        **{resource: ledger.ledger_chart(resource) for resource in UNITS},
        "staircase": staircase.staircase_chart(),
        "requests": staircase.requests_chart(),
        "machines": machine_map.machine_memory_chart(),
        "cores": machine_map.free_cores_chart(),
        "leftovers": leftovers.leftovers_chart(),
        "waits": waits.waits_chart(),
        "usage": usage.usage_chart(),
        "timeline": over_time.timeline_chart(),
        "risk": choices.risk_chart(),
        "vms": vms.vms_chart(),
    }
    return {name: chart.to_dict() for name, chart in charts.items()}


class Today:
    """A pool as it is today, with all of its jobs or the first of them, and what is worked out for it once."""

    def __init__(self, history: "History", jobs: pd.DataFrame, kept: int) -> None:
        self._history, self.jobs = history, jobs
        self.policy, self.machines = history.scenario.policy, history.scenario.machines
        self.run = self._replayed(self.policy)
        self.vms = cache(lambda vm_memory_mib: vms_in(self.policy, self.run.pool, vm_memory_mib))
        self.staircase = cache(lambda class_name, top_mib: staircase.staircase(self.run, class_name, top_mib))
        self.top_mib = staircase.shown_range_mib(self.run)
        self.amounts = ledger.amounts_of(self.run)
        self.figures = [figure.shown(figure.of(self.run)) for figure in wording.HEADLINE[1:]]
        self.picture = lru_cache(kept)(self._picture)

    def _picture(self, policy: Policy) -> "Picture":
        return Picture(self._history, self, self.run if policy == self.policy else self._replayed(policy))

    def _replayed(self, policy: Policy) -> Run:
        study = self._history.study
        return replay(
            policy,
            self.machines,
            self.jobs,
            seed=study.seed,
            baseline=self.policy,
            presume_default=study.presume_default,
            assumptions=study.assumptions,
        )

    @cached_property
    def classes(self) -> pd.DataFrame:
        """Those that have machines, by name, and with most cores first."""
        return self.run.pool.classes.set_index("name", drop=False).loc[self.run.pool.largest_classes]

    @property
    def typical_vm_mib(self) -> int:
        sizes = self.jobs["vm_memory_mib"].mode() if "vm_memory_mib" in self.jobs else []
        return int(sizes[0]) if len(sizes) else _FIRST_VM_MIB


class History:
    """All of a pool's jobs, and the part of them that is replayed while a slider moves.

    Of the study it takes the baseline, the seeds and the assumptions. Results are kept by the policy that they are of.
    """

    def __init__(self, study: Study) -> None:
        self.study, today = study, study.baseline
        jobs = checked_jobs(today.jobs)
        self.scenario = replace(today, jobs=jobs)
        self.is_previewed = len(jobs) > PREVIEW_JOBS
        part = jobs.nsmallest(PREVIEW_JOBS, "submit_s").sort_index() if self.is_previewed else jobs
        self.preview = Today(self, part, _KEPT_PREVIEWS)
        self.default_users = find_default_users(jobs, today.policy)
        self.policy_of = lru_cache(8)(partial(policy_of, today.policy))
        self.findings = lru_cache(4)(lambda policy: check(policy, today.machines, jobs))
        self._compared = lru_cache(_KEPT_IN_FULL)(lambda policy: self.study_of(policy).compare())
        self._comparing = threading.Lock()
        self._whole: Today | None = None

    def of(self, scenario: Scenario) -> "History":
        return History(replace(self.study, baseline=scenario, proposal=scenario))

    def study_of(self, policy: Policy) -> Study:
        if policy == self.study.proposal.policy:  # One that was opened from a file still knows that file.
            return self.study
        return replace(self.study, proposal=replace(self.study.baseline, policy=policy))

    @cached_property
    def footing(self) -> Footing:
        study, today = self.study, self.study.baseline
        return footing_of(
            today.policy, today.policy, today.machines, today.jobs, seed=study.seed, assumptions=study.assumptions
        )

    def comparison(self, policy: Policy) -> Comparison:
        """The screen and every report get the same one."""
        with self._comparing:
            return self._compared(policy)

    @property
    def whole(self) -> Today:
        if self._whole is None:
            self._whole = Today(self, self.scenario.jobs, _KEPT_IN_FULL) if self.is_previewed else self.preview
        return self._whole


@dataclass(frozen=True)
class Picture:
    history: History
    today: Today
    proposal: Run

    @property
    def is_today(self) -> bool:
        return self.proposal is self.today.run

    @property
    def is_preview(self) -> bool:
        return len(self.today.jobs) < len(self.history.scenario.jobs)

    def panels(self, view: str, class_name: str, vm_memory_mib: int, moment: float | None) -> dict[str, Panel]:
        """`moment` is a share of the replay's span."""
        today, run = self.today, self.proposal
        if view == MACHINES:
            time_s = None if moment is None else run.window[0] + moment * (run.window[1] - run.window[0])
            memory, cores = machine_map.machine_panels(run, time_s)
            return {"machines": memory, "cores": cores, "leftovers": leftovers.leftovers_panel(run, time_s)}
        if view == JOBS:
            return {
                "waits": waits.waits_panel(waits.waits_of(today.run, run)),
                "usage": usage.usage_panel(run.jobs),
                "timeline": over_time.timeline_panel(run, "memory"),
            }
        if view == VMS:
            return {
                "vms": vms.vms_panel(
                    today.vms(vm_memory_mib), vms_in(run.policy, run.pool, vm_memory_mib), vm_memory_mib
                )
            }
        if view != OVERVIEW:
            return {}
        top_mib = max(today.top_mib, staircase.shown_range_mib(run))
        steps = today.staircase(class_name, top_mib), staircase.staircase(run, class_name, top_mib)
        amounts = today.amounts, ledger.amounts_of(run)
        return {
            **{resource: ledger.ledger_panel(*amounts, resource) for resource in UNITS},
            "staircase": staircase.staircase_panel(*steps, class_name),
            "requests": staircase.requests_panel(run, top_mib),
        }

    def config_on(self, class_name: str) -> Config:
        return config_for(self.proposal.policy, self.today.policy, self.today.classes.loc[class_name].to_dict())

    def readings(self, class_name: str) -> dict[str, str]:
        """For some of the explorer's knobs, whom it touches or what it comes to."""
        users, pool, jobs = self.history.default_users, self.proposal.pool, self.history.scenario.jobs
        touched = int((users.certain | users.presumed).sum())
        default = (
            f"Applies to {touched:,} of {counted(len(jobs), 'job')}."
            if touched
            else "No job used the default: this history cannot tell."
        )
        if users.presumed.any():
            default += f" Of these, {users.presumed.sum():,} asked for exactly {users.number_mib:,} MiB."
        ram_mib, advertised_mib = (
            self.today.classes.loc[class_name, "ram_mib"],
            pool.slots_of(class_name)["memory_mib"].sum(),
        )
        vm_mib = self.config_on(class_name).integer("VM_MEMORY")
        return {
            DEFAULT_REQUEST: default,
            MODIFY_MEMORY: "" if pool.slots["partitionable"].any() else "No effect: this pool has only static slots.",
            "MEMORY": f"{class_name} has {ram_mib:,} MiB of RAM, {advertised_mib:,} in slots.",
            "VM_MEMORY": f"{vm_mib:,} MiB on {class_name}. Applies to {counted(int(is_vm(jobs).sum()), 'VM job')}.",
        }

    def tiles(self) -> Tiles:
        items = []
        for figure, before in zip(wording.HEADLINE[1:], self.today.figures, strict=True):
            after = figure.shown(figure.of(self.proposal))
            items.append((figure.label, after, "today" if self.is_today else f"today: {before}"))
        return Tiles(items)
