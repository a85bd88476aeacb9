"""The plan as a result: its files, its steps and its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.figures import counted
from slotwise.metrics.never_started import newly_shut_out
from slotwise.metrics.noise import checked_seed, seeds_from, side_by_side
from slotwise.metrics.standing import Footing, backtest_if_recorded, footing, footing_of
from slotwise.metrics.unsettled import named
from slotwise.model.assumptions import Assumptions
from slotwise.model.pool import build_pool
from slotwise.model.stays import are_gone
from slotwise.policy.policy import Policy
from slotwise.progress import working
from slotwise.results import Inputs, Result
from slotwise.simulation.simulation import prepare, run
from slotwise.studies.rollout.changes import RESTART, batches_table, changes_table
from slotwise.studies.rollout.deliveries import Delivery, deliveries
from slotwise.studies.rollout.hardware import hardware_steps, hardware_verdict
from slotwise.studies.rollout.remarks import cautions_of, notes_of
from slotwise.studies.rollout.running import Replayed, RunningJobs, running_jobs
from slotwise.studies.rollout.steps import steps_table

if TYPE_CHECKING:
    from slotwise.studies.compare import Comparison

BATCH_SHARE = 0.25
_MOST_NAMED_FAULTS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Rollout(Result):
    """A plan whose files have been laid over today's config and read back. If that failed, it has only `faults`."""

    study = "rollout"
    parts = (
        *("verdict", "standing", "cautions", "faults", "needs_restart", "changes", "files", "edits", "fragments"),
        *("steps", "batches", "costs", "running_jobs", "notes"),
    )

    inputs: Inputs
    verdict: str
    standing: str
    """checked, unchecked or contradicted: whether today's policy, replayed, reproduces the history."""
    cautions: list[str]
    faults: list[str]
    """Why no plan gives the proposal. With any, there are no files, edits, batches or steps."""
    needs_restart: bool
    changes: pd.DataFrame
    """knob, role, takes_effect (restart, reconfig, or the next condor_submit), baseline, proposal."""
    files: pd.DataFrame
    """role (execute, execute:CLASS, submit or manager), and the name and text of its file for config.d."""
    edits: pd.DataFrame
    """Where no file in config.d can win: role, the file to edit, and the text to add at its end."""
    fragments: dict[str, str]
    """The config text of `files` and `edits`, by the machines that get it."""
    steps: pd.DataFrame
    """step, what, commands. The last two are the way back, and `verify`."""
    batches: pd.DataFrame
    """The execute machines that change: machine, batch (0 is the canary), the total_memory_mib to expect, the role
    whose file it gets, and takes_effect."""
    costs: dict[str, float] | None
    """Of restarting those machines at a typical moment: peaceful_idle_core_hours, peaceful_longest_s,
    plain_lost_core_hours and plain_lost_jobs. None without jobs, or without a restart."""
    running_jobs: pd.DataFrame
    """For each cause (new rules, or waived retirement): the `jobs` that it can stop, and how many of them it finds
    `running` at a typical moment."""
    notes: list[str]


def rollout(
    baseline: Policy,
    proposal: Policy,
    machines: pd.DataFrame,
    jobs: pd.DataFrame | None = None,
    *,
    batch_share: float = BATCH_SHARE,
    seed: int = 0,
    presume_default: bool = True,
    assumptions: Assumptions | None = None,
) -> Rollout:
    """Plan a change: each role's file, a canary and batches, the checks, what becomes of running jobs, the way back.

    Args:
        baseline: today's policy. One from `Policy.read` also tells which files are there, and in which order.
        proposal: the policy to reach.
        machines: the inventory, as `read_machines` gives it.
        jobs: without them, the plan cannot tell what a restart costs or how many jobs a new rule stops.
        batch_share: the share of the changing machines in each batch.
        seed: sets the phase of the negotiation cycle, and settles ties. Each value gives other replays.
        presume_default: whether a request equal to the baseline's default number counts as the default.
        assumptions: what a history does not say; see `Assumptions`.

    Returns:
        A Rollout, with its `.files` and `.steps`. It runs no command.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> plan = sw.rollout(today, today.updated(MEMORY=150_000), machines)
    >>> plan.needs_restart, plan.files["role"].tolist()
    (True, ['execute'])
    """
    if not isinstance(batch_share, int | float) or not 0.001 <= batch_share <= 1:
        raise InputError(f"{excerpt(batch_share)} is no share of the machines", "Give a number from 0.001 to 1")
    inputs = Inputs.of(proposal, machines, jobs, baseline=baseline, batch_share=batch_share, seed=checked_seed(seed))
    inputs = inputs.called_with(presume_default=presume_default, assumptions=assumptions)
    return _planned(inputs)


def rollout_of(result: "Comparison") -> Rollout:
    """The plan for a comparison's proposal, with its hardware, under its seed and assumptions, and on its footing."""
    tables, seed = result.inputs.tables, result.inputs.options["seed"]
    machines, jobs = (tables.get(f"new-{kind}", tables[kind]) for kind in ("machines", "jobs"))
    baseline, proposal = result.baseline.policy, result.proposal.policy
    inputs = Inputs.of(proposal, machines, jobs, baseline=baseline, batch_share=BATCH_SHARE, seed=seed)
    inputs = inputs.called_with(presume_default=result.presume_default, assumptions=result.baseline.assumptions)
    return _planned(inputs, result)


@working("Planning")
def _planned(inputs: Inputs, compared: "Comparison | None" = None) -> Rollout:
    """What a comparison has worked out is not worked out again."""
    baseline, proposal = inputs.policies["baseline"], inputs.policies["config"]
    machines, jobs, seed = inputs.tables["machines"], inputs.tables.get("jobs"), inputs.options["seed"]
    is_on_same_tables = compared and compared.inputs.tables.keys() == {"machines", "jobs"}
    before = compared.baseline.pool if compared and is_on_same_tables else build_pool(baseline, machines, baseline)
    after = compared.proposal.pool if compared else build_pool(proposal, machines, baseline)
    replayed, opening = None, ""
    if jobs is None and not before.slots["cpus"].any():  # Today's config cannot be replayed, but it can be mended.
        stands_on = Footing(None, [])
    elif jobs is None:
        stands_on = footing_of(baseline, proposal, machines, None, assumptions=inputs.arguments["assumptions"])
    else:
        # On a comparison's first seed, so that both give the same figures.
        first_run = partial(run, demand="recorded", window=None, seed=seeds_from(seed, 2)[0])
        old = prepare(baseline, before, jobs, baseline, **inputs.arguments)
        if compared:
            stands_on, runs = compared.footing, [compared.baseline, compared.proposal]
        else:
            new = prepare(proposal, after, jobs, baseline, **inputs.arguments)
            stands_on, runs = footing(old, new, backtest_if_recorded(old, seed)), side_by_side(first_run, [old, new])
        replayed = Replayed(old, first_run(old) if compared and not is_on_same_tables else runs[0])
        if shut_out := newly_shut_out(*runs).clause:
            opening = f"Under the proposal, {shut_out}. "

    today = baseline.under(proposal.release)
    found = deliveries(today, proposal, after)
    changes = changes_table(today, proposal, found)
    cautions = [*stands_on.cautions, *cautions_of(found, changes)]
    if faults := _faults(found):
        found = []
    is_gone = are_gone(after.classes, replayed.simulation.intake.jobs if replayed else None)[
        after.machines["class_row"]
    ]
    batches = batches_table(today, proposal, after, is_gone, found, changes, inputs.options["batch_share"])
    running = running_jobs(proposal, after, found, changes[:0] if faults else changes, batches, stands_on, replayed)
    given = list({each.role: each for each in reversed(found) if not each.is_empty}.values())[::-1]
    verdict = _verdict(faults, given, len(batches), running)
    refits = []
    if compared and compared.hardware and not faults:
        refits = list(hardware_steps(compared.hardware, compared.baseline.pool, inputs.options["batch_share"]))
        of_config = f"Then the config changes. {verdict}" if given else "The config stays as it is."
        verdict = f"{hardware_verdict(compared.hardware)} {of_config}"
    if stands_on.unsettled and not (faults or (given and running.doubts)):
        verdict += f" The replay leaves a part open: {named(stands_on.unsettled)}."
    notes = [*notes_of(found), *after.notes]
    if len(batches) and is_gone.any():
        notes.append(f"The batches leave out {counted(is_gone.sum(), 'machine')} whose stay in the pool has ended.")
    if running.restarts:
        notes.append(
            "The jobs that run on the day may be others. `condor_q -global -allusers -run -constraint "
            "'MaxJobRetirementTime isnt undefined'` lists those that a peaceful restart may not wait for."
        )
    if (len(batches) or refits) and (before.classes["count"] > 1).any():
        notes.append("The inventory gives classes, so the machines' names here are made up. Put in your own.")
    if baseline.config.release != proposal.config.release:
        notes.append(f"The upgrade to {proposal.release} is not part of this plan. See `check` with upgrade_to.")
    return Rollout(
        inputs=inputs,
        verdict=stands_on.stated(opening + verdict),
        standing=stands_on.standing,
        cautions=cautions,
        faults=faults,
        needs_restart=bool(((changes if faults else batches)["takes_effect"] == RESTART).any()),
        changes=changes,
        files=pd.DataFrame(
            [(each.role, each.name, each.text) for each in given if each.text], columns=["role", "name", "text"]
        ),
        edits=pd.DataFrame(
            [(each.role, each.edited_file, each.marked) for each in given if each.appended],
            columns=["role", "file", "text"],
        ),
        fragments={str(each.scope): each.text + each.appended for each in given},
        steps=steps_table(found, changes, batches, bool(running.rules), refits),
        batches=batches.reset_index(drop=True),
        costs=running.costs,
        running_jobs=running.table,
        notes=notes,
    )


def _verdict(faults: Sequence[str], given: Sequence[Delivery], machine_count: int, running: RunningJobs) -> str:
    if faults:
        return f"No plan gives this proposal. {' '.join(faults[:_MOST_NAMED_FAULTS])}"
    if not given:
        return "There is nothing to roll out: no machine would read anything new."
    if not machine_count and all(each.scope.role == "execute" for each in given):
        return "The new lines change no value on any machine of the inventory."
    return running.verdict


def _faults(found: Sequence[Delivery]) -> list[str]:
    return list(dict.fromkeys(f"On {each.scope}, {fault}." for each in found for fault in each.faults))
