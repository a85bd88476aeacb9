"""From tables to the engine's last state: describe, compile, encode, run."""

import numpy as np
import pandas as pd

from slotwise.classad.tree import FALSE
from slotwise.classad.vm import Array
from slotwise.engine.state import SETTINGS, State
from slotwise.errors import InputError
from slotwise.policy.config import Config
from slotwise.studies.assumptions import Assumptions
from slotwise.studies.demand import Window, run_recorded, run_saturated
from slotwise.studies.encoding import encode
from slotwise.studies.forms import describe
from slotwise.studies.pool import Pool
from slotwise.studies.programs import Programs, compile_rules

DEMANDS = {"recorded": run_recorded, "saturated": run_saturated}


def simulate(
    config: Config,
    pool: Pool,
    jobs: pd.DataFrame,
    assumptions: Assumptions,
    demand: str,
    window: Window | None,
    seed: int,
) -> tuple[State, Window, list[str]]:
    """`jobs` is a checked table. Also returns the window that was measured, and what the rules had to take as given."""
    if not pool.slots["cpus"].any():
        raise InputError(f"the policy leaves the pool no usable slot. {pool.notes[0][:-1]}", "Mend the slot layout")
    job_side, slot_side = describe(config, pool, jobs, assumptions)
    programs = compile_rules(config, job_side, slot_side)
    problem = encode(pool, jobs, job_side, slot_side, programs)
    settings = _settings(config, assumptions, programs)
    settings["has_consumption_policies"] = problem.slots["has_consumption_policy"].any()
    return *DEMANDS[demand](problem, settings, window, seed), programs.notes


def _settings(config: Config, assumptions: Assumptions, programs: Programs) -> Array:
    settings = np.zeros(1, SETTINGS)
    settings["cycle_s"] = max(config.integer("NEGOTIATOR_INTERVAL"), config.integer("NEGOTIATOR_CYCLE_DELAY", 20), 1)
    settings["half_life_s"] = max(config.number("PRIORITY_HALFLIFE", 0), 1e-9)
    settings["stop_fraction"] = assumptions.limit_passed_at
    settings["max_futile_restarts"] = assumptions.max_futile_restarts
    settings["ranks_read_job"] = programs.ranks_read_job
    settings["depth_first"] = config.boolean("NEGOTIATOR_DEPTH_FIRST")
    settings["period_s"] = programs.periodic.interval_s
    is_policed = any(traits.is_policed for traits in programs.traits)
    settings["tracks_lives"] = is_policed or programs.table["reads_seldom_read"].any()
    if defrag := programs.defrag:
        settings["poll_s"], settings["drain_quotas"] = defrag.interval_s, defrag.quotas
        settings["max_draining"], settings["max_whole"] = defrag.max_draining, defrag.max_whole
        settings["drains_gracefully"] = defrag.is_graceful
        settings["starts_while_draining"] = defrag.start_while_draining != FALSE
    return settings
