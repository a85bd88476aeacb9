"""What the explorer shows for a baseline and a proposal, worked out apart from any widget."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import pandas as pd

from slotwise.errors import InputError, counted
from slotwise.inputs.tables import checked_jobs, is_vm
from slotwise.policy.config import Config
from slotwise.policy.knobs import KNOBS
from slotwise.policy.policy import Policy
from slotwise.policy.statements import Assignment, config_lines
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.rules.submit import DEFAULT_REQUEST
from slotwise.studies.default_users import DefaultUsers, find_default_users
from slotwise.studies.ledger import UNITS
from slotwise.studies.pool import config_for
from slotwise.studies.replay import replay
from slotwise.studies.run import Run
from slotwise.studies.vms import vms_in
from slotwise.views import wording
from slotwise.views.charts import machine_map, staircase
from slotwise.views.charts.ledger import ledger_chart, ledger_panel
from slotwise.views.charts.panel import Panel
from slotwise.views.charts.vms import vms_chart, vms_panel
from slotwise.views.notebook import as_text

_FIRST_VM_MIB = 1024
_HOW_TO_READ = "With one seed, a change of a few percent may be noise. Pale bars are the baseline."


def charts() -> dict[str, Any]:
    return {
        **{resource: ledger_chart(resource) for resource in UNITS},
        "staircase": staircase.staircase_chart(),
        "requests": staircase.requests_chart(),
        "machines": machine_map.machine_memory_chart(),
        "cores": machine_map.free_cores_chart(),
        "vms": vms_chart(),
    }


class Today:
    """A pool as it is today, and what is worked out for it once."""

    def __init__(self, policy: Policy, machines: pd.DataFrame, jobs: pd.DataFrame, seed: int) -> None:
        self.policy, self.machines, self.jobs, self.seed = policy, machines.copy(), checked_jobs(jobs), seed
        self.run = self.replayed(policy)
        self.default_users: DefaultUsers = find_default_users(self.jobs, policy)
        self.vms = cache(lambda vm_memory_mib: vms_in(policy, self.run.pool, vm_memory_mib))
        self.staircase = cache(lambda class_name, top_mib: staircase.staircase(self.run, class_name, top_mib))
        self.top_mib = staircase.shown_range_mib(self.run)

    def replayed(self, policy: Policy, presume_default: bool = True) -> Run:
        return replay(
            policy, self.machines, self.jobs, seed=self.seed, baseline=self.policy, presume_default=presume_default
        )

    def text_of(self, knob: str) -> str | None:
        """A knob's text as its control shows it; None if an `if` makes it differ between machines."""
        try:
            return (self.policy.config.raw(knob) or "").replace("\n", " ")
        except InputError:
            return None

    @cached_property
    def classes(self) -> pd.DataFrame:
        """Those that have machines, by name, and with most cores first."""
        classes = self.run.pool.classes.set_index("name", drop=False)
        cores = classes["cpus"] * classes["count"]
        return classes.loc[cores[cores > 0].sort_values(ascending=False, kind="stable").index]

    @property
    def typical_vm_mib(self) -> int:
        sizes = self.jobs["vm_memory_mib"].mode() if "vm_memory_mib" in self.jobs else []
        return int(sizes[0]) if len(sizes) else _FIRST_VM_MIB


@dataclass(frozen=True)
class Comparison:
    today: Today
    proposal: Run

    def panels(self, class_name: str, vm_memory_mib: int) -> dict[str, Panel]:
        today, proposal = self.today, self.proposal
        top_mib = max(today.top_mib, staircase.shown_range_mib(proposal))
        steps = today.staircase(class_name, top_mib), staircase.staircase(proposal, class_name, top_mib)
        memory, cores = machine_map.machine_panels(proposal)
        return {
            **{resource: ledger_panel(today.run, proposal, resource) for resource in UNITS},
            "staircase": staircase.staircase_panel(*steps, class_name),
            "requests": staircase.requests_panel(proposal, top_mib),
            "machines": memory,
            "cores": cores,
            "vms": vms_panel(
                today.vms(vm_memory_mib), vms_in(proposal.policy, proposal.pool, vm_memory_mib), vm_memory_mib
            ),
        }

    def config_on(self, class_name: str) -> Config:
        return config_for(self.proposal.policy, self.today.policy, self.today.classes.loc[class_name].to_dict())

    def readings(self, class_name: str) -> dict[str, str]:
        """For each of the explorer's knobs, whom it touches or what it comes to."""
        users, pool, jobs = self.today.default_users, self.proposal.pool, self.today.jobs
        touched = int((users.certain | users.presumed).sum())
        default = (
            f"Applies to {touched:,} of {counted(len(jobs), 'job')}."
            if touched
            else "No job used the default: this history cannot tell."
        )
        if users.presumed.any():
            default += f" Of these, {users.presumed.sum():,} asked for exactly {users.number_mib:,} MiB."
        config, ram_mib = self.config_on(class_name), self.today.classes.loc[class_name, "ram_mib"]
        advertised_mib = pool.slots_of(class_name)["memory_mib"].sum()
        vm_mib = config.integer("VM_MEMORY")
        vm_jobs = int(is_vm(jobs).sum())
        return {
            DEFAULT_REQUEST: default,
            MODIFY_MEMORY: "" if pool.slots["partitionable"].any() else "No effect: this pool has only static slots.",
            "MEMORY": f"{class_name} has {ram_mib:,} MiB of RAM, {advertised_mib:,} in slots.",
            "VM_MEMORY": f"{vm_mib:,} MiB on {class_name}. Applies to {counted(vm_jobs, 'VM job')}.",
        }

    def figures_html(self) -> str:
        tiles = []
        for figure in wording.HEADLINE:
            before, after = (as_text(figure.shown(figure.of(run))) for run in (self.today.run, self.proposal))
            change = f"<s>{before} → </s>" if before != after else ""
            tiles.append(f'<div class="slotwise-figure"><small>{figure.label}</small>{change}<b>{after}</b></div>')
        risk = wording.ram_overrun(self.proposal) if self.proposal.summary["peaks_above_ram_machine_hours"] else ""
        return (
            f'<div class="slotwise-figures">{"".join(tiles)}</div>'
            f'<div class="slotwise-reading">{as_text(wording.title(self.proposal))}. {_HOW_TO_READ}</div>'
            f'<div class="slotwise-risk">{as_text(risk)}</div>'
            f'<div class="slotwise-reading">{as_text(self._other_reading())}</div>'
        )

    def config_html(self) -> str:
        """Each line under the machines that read it."""
        lines = []
        for edit in self.proposal.policy.statements[len(self.today.policy.statements) :]:
            knob = KNOBS[edit.name.rpartition(".")[2]] if isinstance(edit, Assignment) else None
            if knob and knob.daemon == "SUBMIT":
                lines.append("# Submit machines, for new jobs")
            elif knob:
                lines.append(f"# Execute machines, then {'restart' if knob.needs_restart else 'reconfig'}")
            lines += config_lines([edit])
        text = "\n".join(lines) or "# No change yet"
        return f"<b>Config to paste</b><pre>{as_text(text)}</pre>"

    def _other_reading(self) -> str:
        users = self.today.default_users
        if not users.presumed.any() or not self.today.policy.differs_in(DEFAULT_REQUEST, self.proposal.policy):
            return ""
        run = self.today.replayed(self.proposal.policy, presume_default=False)
        figures = ", ".join(
            f"{figure.label[0].lower()}{figure.label[1:]} {figure.shown(figure.of(run))}"
            for figure in wording.HEADLINE[:4]
        )
        return f"If the users who asked for exactly {users.number_mib:,} MiB typed it themselves: {figures}."
