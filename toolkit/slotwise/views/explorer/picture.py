"""What the explorer shows for a baseline and a proposal, worked out apart from any widget."""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any

import pandas as pd

from slotwise.errors import InputError
from slotwise.figures import counted
from slotwise.inputs.tables import checked_jobs, is_vm
from slotwise.policy.config import Config
from slotwise.policy.policy import Policy
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.rules.submit import DEFAULT_REQUEST
from slotwise.studies.check import check
from slotwise.studies.default_users import find_default_users
from slotwise.studies.ledger import UNITS
from slotwise.studies.pool import config_for
from slotwise.studies.replay import replay
from slotwise.studies.result import Scenario
from slotwise.studies.run import Run
from slotwise.studies.vms import vms_in
from slotwise.views import wording
from slotwise.views.charts import choices, ledger, leftovers, machine_map, over_time, staircase, usage, vms, waits
from slotwise.views.charts.panel import Panel
from slotwise.views.document import Tiles

PREVIEW_JOBS = 50_000
OVERVIEW, MACHINES, JOBS, RISK, VMS = VIEWS = ("Overview", "Machines", "Jobs", "Risk", "VMs")
_FIRST_VM_MIB = 1024


def charts() -> dict[str, Any]:
    return {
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


class Today:
    """A pool as it is today, and what is worked out for it once."""

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.policy, self.machines, self.jobs, self.seed = scenario.policy, scenario.machines, scenario.jobs, seed
        self.run = self.replayed(self.policy)
        self.vms = cache(lambda vm_memory_mib: vms_in(self.policy, self.run.pool, vm_memory_mib))
        self.staircase = cache(lambda class_name, top_mib: staircase.staircase(self.run, class_name, top_mib))
        self.top_mib = staircase.shown_range_mib(self.run)

    def replayed(self, policy: Policy) -> Run:
        return replay(policy, self.machines, self.jobs, seed=self.seed, baseline=self.policy)

    @cached_property
    def classes(self) -> pd.DataFrame:
        """Those that have machines, by name, and with most cores first."""
        return self.run.pool.classes.set_index("name", drop=False).loc[self.run.pool.largest_classes]

    @property
    def typical_vm_mib(self) -> int:
        sizes = self.jobs["vm_memory_mib"].mode() if "vm_memory_mib" in self.jobs else []
        return int(sizes[0]) if len(sizes) else _FIRST_VM_MIB


class History:
    """All of a pool's jobs, and the part of them that is replayed while a slider moves."""

    def __init__(self, scenario: Scenario, seed: int) -> None:
        jobs = checked_jobs(scenario.jobs)
        self.scenario, self._seed = Scenario(scenario.policy, scenario.machines, jobs), seed
        self.is_previewed = len(jobs) > PREVIEW_JOBS
        part = jobs.nsmallest(PREVIEW_JOBS, "submit_s").sort_index() if self.is_previewed else jobs
        self.preview = Today(Scenario(scenario.policy, scenario.machines, part), seed)
        self.default_users = find_default_users(jobs, scenario.policy)
        self.findings = lru_cache(4)(lambda policy: check(policy, scenario.machines, jobs))
        self._whole: Today | None = None

    @property
    def whole(self) -> Today:
        self._whole = self._whole or (Today(self.scenario, self._seed) if self.is_previewed else self.preview)
        return self._whole

    def text_of(self, knob: str) -> str | None:
        """A knob's text today, as its control shows it; None if an `if` makes it differ between machines."""
        try:
            return (self.scenario.policy.config.raw(knob) or "").replace("\n", " ")
        except InputError:
            return None


@dataclass(frozen=True)
class Picture:
    history: History
    today: Today
    proposal: Run

    @classmethod
    def of(cls, history: History, today: Today, policy: Policy) -> "Picture":
        return cls(history, today, today.run if policy == today.policy else today.replayed(policy))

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
        amounts = ledger.amounts_of(today.run), ledger.amounts_of(run)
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
        for figure in wording.HEADLINE[1:]:
            before, after = (figure.shown(figure.of(run)) for run in (self.today.run, self.proposal))
            items.append((figure.label, after, f"today: {before}" if self.proposal is not self.today.run else "today"))
        return Tiles(items)
