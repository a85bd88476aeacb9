"""How to get from today's policy to a proposal, and back. Commands are printed, and never run."""

import math
import re
import shlex
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.figures import amount, counted, duration
from slotwise.policy.knobs import ROLE_OF_DAEMON, daemon_of, knob_named, unmodelled_topic
from slotwise.policy.policy import Policy
from slotwise.policy.statements import Scope
from slotwise.studies.pool import Pool, build_pool, config_for
from slotwise.studies.replay import replay
from slotwise.studies.result import Inputs, Result
from slotwise.studies.run import Run

FILE_NAME = "zz-slotwise.conf"
"""config.d is read in the order of its names, and the last line wins."""
RESTART, RECONFIG, NEXT_SUBMIT = "restart", "reconfig", "the next condor_submit"
_MOMENTS, _MOST_CANARIES = 40, 5
_QUERY = "-constraint 'DynamicSlot =!= true' -af Name TotalSlotCpus TotalSlotMemory TotalMemory"


@dataclass(frozen=True, eq=False, repr=False)
class Rollout(Result):
    study = "rollout"
    parts = ("verdict", "needs_restart", "changes", "fragments", "steps", "batches", "costs", "notes")

    inputs: Inputs
    verdict: str
    needs_restart: bool
    changes: pd.DataFrame
    """knob, role, takes_effect (restart, reconfig, or the next condor_submit), baseline, proposal."""
    fragments: dict[str, str]
    """Config text, by the machines that get it."""
    steps: pd.DataFrame
    """step, what, commands. The last one is the way back."""
    batches: pd.DataFrame
    """The execute machines that change: machine, batch (0 is the canary), and the total_memory_mib to expect."""
    costs: dict[str, float] | None
    """Of restarting those machines at a typical moment: peaceful_idle_core_hours, peaceful_longest_s,
    plain_lost_core_hours and plain_lost_jobs. None without jobs, or without a restart."""
    notes: list[str]


def rollout(
    baseline: Policy,
    proposal: Policy,
    machines: pd.DataFrame,
    jobs: pd.DataFrame | None = None,
    *,
    batch_share: float = 0.25,
    seed: int = 0,
) -> Rollout:
    """Plan a change: the fragments, a canary and batches of `batch_share` of the machines, the checks, the way back."""
    if not isinstance(batch_share, int | float) or not 0.001 <= batch_share <= 1:
        raise InputError(f"{excerpt(batch_share)} is no share of the machines", "Give a number from 0.001 to 1")
    before, after = build_pool(baseline, machines), build_pool(proposal, machines, baseline)
    today = baseline.under(proposal.release)
    changes = _changes(today, proposal)
    on_execute = changes[changes["role"] == "execute"]
    batches = _batches(after, _changed_machines(today, proposal, after, on_execute["knob"]), batch_share)
    needs_restart = bool((on_execute["takes_effect"] == RESTART).any() and len(batches))
    costs = None
    if needs_restart and jobs is not None:
        costs = restart_costs(replay(baseline, machines, jobs, seed=seed), batches.index.to_numpy())
    fragments = {str(scope): text for scope, text in proposal.fragments(today).items() if text and len(changes)}
    notes = list(after.notes)
    if (before.classes["count"] > 1).any():
        notes.append("The inventory gives classes, so the machines' names here are made up. Put in your own.")
    if baseline.config.release != proposal.config.release:
        notes.append(f"The upgrade to {proposal.release} is not part of this plan. See `check` with upgrade_to.")
    return Rollout(
        Inputs.of(proposal, machines, jobs, baseline=baseline, batch_share=batch_share, seed=seed),
        _verdict(changes, batches, needs_restart, costs),
        needs_restart,
        changes,
        fragments,
        pd.DataFrame(_steps(changes, batches, needs_restart), columns=["step", "what", "commands"]),
        batches.reset_index(drop=True),
        costs,
        notes,
    )


def _changes(today: Policy, proposal: Policy) -> pd.DataFrame:
    rows = []
    for name, (old, new) in today.diff(proposal).items():
        knob = knob_named(name)
        if "." not in name and (knob or unmodelled_topic(name)) and (daemon := daemon_of(name)) in ROLE_OF_DAEMON:
            effect = NEXT_SUBMIT if daemon == "SUBMIT" else RESTART if knob and knob.needs_restart else RECONFIG
            daemons = [daemon, *([knob.also_read_by] if knob and knob.also_read_by else [])]
            rows += [(name, role, effect, old, new) for role in dict.fromkeys(ROLE_OF_DAEMON[each] for each in daemons)]
    return pd.DataFrame(rows, columns=["knob", "role", "takes_effect", "baseline", "proposal"])


def _changed_machines(today: Policy, proposal: Policy, pool: Pool, knobs: pd.Series) -> Any:
    """A formula can change and still give some machines what they have."""
    differs = []
    for row in pool.classes.to_dict("records"):
        old, new = (config_for(policy, today, row) for policy in (today, proposal))
        differs.append(
            any(
                (old.integer(knob) or row["ram_mib"]) != (new.integer(knob) or row["ram_mib"])
                if knob == "MEMORY"
                else old.description(knob) != new.description(knob)
                for knob in knobs
            )
        )
    is_changed = np.array(differs)[pool.machines["class_row"]]
    if proposal.machine_classes:  # An edit may name one member of a class.
        is_changed |= [proposal.classes_of([name]) != today.classes_of([name]) for name in pool.machines["machine"]]
    return is_changed


def _batches(pool: Pool, is_changed: Any, share: float) -> pd.DataFrame:
    """A canary of each class. Then the classes are mixed, so that no kind of machine is away all at once."""
    hosts = pool.machines.assign(label=pool.class_labels)[is_changed]
    by_class = hosts.groupby("label", sort=False)
    rank, size = by_class.cumcount(), by_class["label"].transform("size")
    canaries = size[rank == 0].nlargest(min(_MOST_CANARIES, max(len(hosts) // 2, 1))).index
    rest = (rank / size).drop(canaries).sort_values(kind="stable").index
    batch = pd.Series(0, hosts.index)
    batch[rest] = 1 + np.arange(len(rest)) // max(math.ceil(share * len(hosts)), 1)
    return hosts.assign(batch=batch).sort_values("batch", kind="stable")[["machine", "batch", "total_memory_mib"]]


def restart_costs(today: Run, machine_rows: Any) -> dict[str, float]:
    """Means over evenly spaced moments of the middle of the replay."""
    attempts = today.occupancy[today.occupancy["machine_row"].isin(machine_rows)]
    cores = np.bincount(today.pool.slots["machine_row"], today.pool.slots["cpus"])
    start_s, end_s = today.window
    last_s = today.jobs["submit_s"].max()
    end_s = last_s if last_s - start_s > (end_s - start_s) / 2 else end_s  # The pool's emptying is not typical.
    costs = []
    for moment_s in start_s + (end_s - start_s) * (np.arange(_MOMENTS) + 0.5) / _MOMENTS:
        running = attempts[(attempts["start_s"] <= moment_s) & (moment_s < attempts["end_s"])]
        left_s = running["end_s"] - moment_s
        longest_s = left_s.groupby(running["machine_row"]).max()
        idle_core_s = cores[longest_s.index] @ longest_s.to_numpy() - running["cpus"] @ left_s
        lost_core_s = running["cpus"] @ (moment_s - running["start_s"])
        costs.append((idle_core_s / 3600, longest_s.to_numpy().max(initial=0), lost_core_s / 3600, len(running)))
    names = "peaceful_idle_core_hours", "peaceful_longest_s", "plain_lost_core_hours", "plain_lost_jobs"
    return dict(zip(names, map(float, np.mean(costs, axis=0)), strict=True))


def _verdict(changes: pd.DataFrame, batches: pd.DataFrame, needs_restart: bool, costs: dict[str, float] | None) -> str:
    if changes.empty:
        return "There is nothing to roll out: no knob that Slotwise knows differs."
    if not needs_restart:
        return "No restart is needed, so no running job is lost."
    verdict = f"The startd must restart on {counted(len(batches), 'machine')}."
    if costs is None:
        return f"{verdict} A peaceful restart loses no job. Give the jobs to see what it costs."
    return (
        f"{verdict} A peaceful restart loses no job, idles {amount(costs['peaceful_idle_core_hours'])} core-hours, and "
        f"takes up to {duration(costs['peaceful_longest_s'])}. A plain one evicts {amount(costs['plain_lost_jobs'])} "
        f"jobs, and loses {amount(costs['plain_lost_core_hours'])} core-hours of their work."
    )


def _steps(changes: pd.DataFrame, batches: pd.DataFrame, needs_restart: bool) -> list[tuple[str, str, str]]:
    steps = []
    apply = "condor_restart -peaceful -startd" if needs_restart else "condor_reconfig -startd"
    on_execute = changes[changes["role"] == "execute"]
    for batch, hosts in batches.groupby("batch"):
        what = f"Save the fragment as {FILE_NAME} in config.d on {counted(len(hosts), 'machine')}, and then run:"
        names = " \\\n  ".join(
            " ".join(f"-name {_quoted(name)}" for name in hosts["machine"][at : at + 4])
            for at in range(0, len(hosts), 4)
        )
        steps.append((f"Batch {batch}" if batch else "Canary", what, f"{apply} {names}"))
        if batch == 0:
            steps.append(("Check the canary", *_check(on_execute, hosts, needs_restart)))
    for role, own in changes[changes["role"] != "execute"].groupby("role", sort=False):
        lines = [f"condor_config_val {_quoted(knob)}" for knob in own["knob"]]
        lines = ["condor_reconfig", *lines] if (own["takes_effect"] != NEXT_SUBMIT).any() else lines
        what = f"Save the fragment as {FILE_NAME} in config.d on {Scope(str(role))}, and run this there."
        steps.append(
            (
                str(role).capitalize(),
                what + " Jobs that are queued keep their requests." * (role == "submit"),
                "\n".join(lines),
            )
        )
    if steps:
        what = f"Remove {FILE_NAME} wherever it was saved, and run the same commands again, the last step first."
        steps.append(("The way back", what, f"rm /etc/condor/config.d/{FILE_NAME}"))
    return steps


def _check(changes: pd.DataFrame, canaries: pd.DataFrame, needs_restart: bool) -> tuple[str, str]:
    names = " ".join(map(_quoted, canaries["machine"]))
    holds = "condor_q -global -allusers -constraint 'HoldReasonCode == 34 || HoldReasonSubCode == 102' -totals"
    if needs_restart:
        totals = ", ".join(f"{row.total_memory_mib} on {row.machine}" for row in canaries.itertuples())
        what = (
            "Wait until its jobs have ended and it is back. condor_config_val shows the new text even before that, so "
            f"ask the slots: TotalMemory should be {totals}. Watch the holds for a day before you go on."
        )
        return what, f"condor_status {names} {_QUERY}\n{holds}"
    texts = (
        f"condor_config_val -startd -name {_quoted(canaries['machine'].iloc[0])} "
        f"{' '.join(map(_quoted, changes['knob']))}"
    )
    is_for_vms = changes["knob"].str.startswith("VM_")
    sentences, commands = [], [texts]
    if not is_for_vms.all():
        sentences.append("Jobs that start from now on follow the change.")
        commands.append(f"condor_status {names} -constraint DynamicSlot -af Name Memory")
    if is_for_vms.any():
        sentences.append("VM_Memory and VM_AvailNum show what is left for VMs.")
        commands.append(f"condor_status {names} -af Name VM_Memory VM_AvailNum")
    return " ".join([*sentences, "Watch the holds for a day before you go on."]), "\n".join([*commands, holds])


def _quoted(name: str) -> str:
    """A name never reads as an option, and stays on its line."""
    return shlex.quote(re.sub(r"^-|[\x00-\x1f]", "?", name))
