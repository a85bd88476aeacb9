"""From tables to the engine's inputs: admit, describe, compile, encode. That is done once for any number of seeds."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from slotwise.classad.tree import FALSE
from slotwise.classad.vm import Array
from slotwise.engine.driver import Problem
from slotwise.engine.state import SETTINGS, Fate
from slotwise.errors import InputError, excerpt
from slotwise.figures import counted
from slotwise.garbage import seldom_collecting
from slotwise.inputs.notes import notes_of
from slotwise.model.ad_templates import describe
from slotwise.model.assumptions import Assumptions
from slotwise.model.caveats import caveats
from slotwise.model.default_users import find_default_users, without_requests
from slotwise.model.intake import Intake, queued
from slotwise.model.memo import checked_with_memo
from slotwise.model.pool import Pool, build_pool
from slotwise.model.shapes import merged
from slotwise.model.stays import Stays
from slotwise.model.submitters import Submitters, submitters_of
from slotwise.policy.config import Config
from slotwise.policy.policy import Policy
from slotwise.policy.unmodelled import unmodelled_lines
from slotwise.results import Inputs
from slotwise.rules.attributes import JOB, SLOT
from slotwise.rules.matching import slot_checks_memory
from slotwise.simulation.demand import DEMANDS, Window
from slotwise.simulation.encoding import departures_s, encode, encode_jobs
from slotwise.simulation.lanes import lanes_of
from slotwise.simulation.programs import Programs, compile_rules
from slotwise.simulation.run import Run
from slotwise.simulation.sharing import encode_shares
from slotwise.stopping import raise_if_stopped

_FEW_DRAWS = 0.01


@dataclass(frozen=True)
class Simulation:
    """A policy, machines and jobs, ready to be replayed."""

    inputs: Inputs
    policy: Policy
    presume_default: bool
    assumptions: Assumptions
    pool: Pool
    intake: Intake
    submitters: Submitters
    problem: Problem
    settings: Array
    notes: tuple[str, ...]
    lacking: frozenset[str]
    """The attributes that some rule reads, and the inputs lack."""
    taken_as_true: frozenset[str]
    """Those of them for which a clause of a match was left out."""

    def under(self, policy: Policy, machines: pd.DataFrame | None = None) -> "Simulation":
        """The same jobs under another policy."""
        baseline = self.inputs.policies.get("baseline")
        pool = build_pool(policy, self.pool.classes if machines is None else machines, baseline)
        return prepare(policy, pool, self.inputs.tables["jobs"], baseline, self.presume_default, self.assumptions)


@seldom_collecting()
def prepare(
    policy: Policy,
    pool: Pool,
    jobs: pd.DataFrame,
    baseline: Policy | None = None,
    presume_default: bool = True,
    assumptions: Assumptions | None = None,
) -> Simulation:
    """The other arguments are those of `replay`."""
    if not isinstance(assumptions, Assumptions | None):
        raise InputError(f"{excerpt(assumptions)} is not a set of assumptions", "Make one with Assumptions(...)")
    raise_if_stopped()
    inputs = Inputs.of(policy, pool.classes, jobs if isinstance(jobs, pd.DataFrame) else None, baseline=baseline)
    inputs = inputs.called_with(presume_default=presume_default, assumptions=assumptions)
    assumptions, (jobs, memo) = assumptions or Assumptions(), checked_with_memo(jobs)
    if not pool.slots["cpus"].any():
        raise InputError(f"the policy leaves the pool no usable slot. {pool.notes[0][:-1]}", "Mend the slot layout")
    config, notes = (
        policy.config,
        [*notes_of(pool.classes), *notes_of(jobs), *unmodelled_lines(policy), *pool.notes],
    )
    baseline = baseline or (policy if "recorded_start_s" in jobs else None)
    if baseline:
        jobs, presumed = memo(_as_submitted, jobs, baseline, presume_default)
        notes += presumed

    intake = memo(queued, config, jobs, baseline.config if baseline else None, assumptions)
    job_side, slot_side = describe(config, pool, intake.jobs, assumptions, memo=memo)
    job_side, slot_side = memo(merged, job_side, JOB), merged(slot_side, SLOT)
    # An older static slot tests no request of its own accord.
    may_lack_cores = intake.gained_cores if not all(map(slot_checks_memory, pool.startds)) else None
    programs = compile_rules(config, job_side, slot_side, may_lack_cores is not None and bool(may_lack_cores.any()))
    submitters = memo(submitters_of, config, intake.jobs)
    shares = memo(encode_shares, config, submitters, intake.jobs)
    lanes = memo(lanes_of, intake.jobs, job_side, programs.traits, shares.members, may_lack_cores)
    job_columns = memo(encode_jobs, intake, job_side, lanes.of_job, departures_s(pool), assumptions)
    problem = encode(pool, slot_side, programs, shares, job_columns, lanes.records)
    notes += [*intake.notes, *programs.notes, *caveats(config, pool, intake.jobs), *submitters.notes]
    settings = _settings(config, assumptions, programs, problem)
    pa.default_memory_pool().release_unused()  # The engine could not use what Arrow keeps for itself.
    return Simulation(
        inputs,
        policy,
        presume_default,
        assumptions,
        pool,
        intake,
        submitters,
        problem,
        settings,
        tuple(dict.fromkeys(notes)),
        programs.lacking | intake.lacking | shares.lacking,
        programs.taken_as_true,
    )


def _as_submitted(jobs: pd.DataFrame, baseline: Policy, presume_default: bool) -> tuple[pd.DataFrame, list[str]]:
    """The jobs without the requests that the baseline's default gave them, and a note on those that are presumed."""
    users, notes = find_default_users(jobs, baseline), []
    if presume_default and users.presumed.any():
        notes.append(
            f"Slotwise assumes that the default set the request of {counted(users.presumed.sum(), 'job')} with "
            f"exactly {users.number_mib:,} MiB."
        )
    return without_requests(jobs, users.certain | (users.presumed & presume_default)), notes


def _settings(config: Config, assumptions: Assumptions, programs: Programs, problem: Problem) -> Array:
    settings = np.zeros(1, SETTINGS)
    settings["cycle_s"] = max(config.integer("NEGOTIATOR_INTERVAL"), config.integer("NEGOTIATOR_CYCLE_DELAY", 20), 1)
    settings["claim_delay_s"], settings["start_delay_s"] = assumptions.claim_delay_s, assumptions.start_delay_s
    settings["half_life_s"] = max(config.number("PRIORITY_HALFLIFE", 0), 1e-9)
    settings["stop_fraction"] = assumptions.limit_passed_at
    settings["max_futile_restarts"] = assumptions.max_futile_restarts
    settings["ranks_read_job"] = programs.ranks_read_job
    settings["depth_first"] = config.boolean("NEGOTIATOR_DEPTH_FIRST")
    settings["has_consumption_policies"] = problem.slots["has_consumption_policy"].any()
    settings["period_s"] = programs.periodic.interval_s
    is_policed = any(traits.is_policed for traits in programs.traits)
    settings["tracks_lives"] = is_policed or programs.table["reads_seldom_read"].any()
    if defrag := programs.defrag:
        settings["poll_s"], settings["drain_quotas"] = defrag.interval_s, defrag.quotas
        settings["max_draining"], settings["max_whole"] = defrag.max_draining, defrag.max_whole
        settings["drains_gracefully"] = defrag.is_graceful
        settings["starts_while_draining"] = defrag.start_while_draining != FALSE
    return settings


def run(simulation: Simulation, demand: str, window: Window | None, seed: int) -> Run:
    arguments = {**simulation.inputs.arguments, "window": window}
    state, window = DEMANDS[demand](simulation.problem, simulation.settings, window, seed)
    notes, stays_s = simulation.notes, Stays.of(simulation.pool).seconds(*window)
    if not stays_s[simulation.pool.advertised_mib > 0].any():
        cause = f"no machine is in the pool between {window[0]:,.0f} s and {window[1]:,.0f} s"
        raise InputError(cause, "Give from_s, until_s and any window on the clock of submit_s")
    if absent := int((stays_s == 0).sum()):
        notes += (f"The {demand} run leaves out {counted(absent, 'machine')} not in the pool while it is measured.",)
    if demand == "saturated" and (state.jobs["fate"] == Fate.PASSED_OVER).any():
        notes += ("The backlog filled up with jobs that never match, and the pool ran dry: its throughput is too low.",)
    if state.tally["unskipped"][0] > _FEW_DRAWS * len(state.jobs):
        notes += (
            "The backlog is crowded with jobs that a quota, ceiling or limit holds back, so the throughput may be "
            "too low.",
        )
    return Run(
        replace(simulation.inputs, options={"demand": demand, "seed": seed}, arguments=arguments),
        simulation.policy,
        demand,
        seed,
        window,
        simulation.assumptions,
        notes,
        simulation.pool,
        simulation.intake,
        simulation.submitters,
        state,
    )
