"""Every exercise by name, with what a hint needs to know of it."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from slotwise.workshop import expressions, policies, pools, practice, questions


class Exercise(NamedTuple):
    hint_for: Callable[[str], str | None]
    attributes: tuple[str, ...] | None = None
    """Those that the answer may read, if it is an expression."""
    knob: str | None = None
    """The knob whose text the answer is."""
    machines: pd.DataFrame | None = None
    """The lesson's own, on which `check` looks for slips in that text."""


_ROUNDING = "MODIFY_REQUEST_EXPR_REQUESTMEMORY"
EXERCISES = {
    each.hint_for.__name__: each
    for each in (
        Exercise(questions.slot_size),
        Exercise(questions.jobs_per_machine),
        Exercise(questions.idle_cores),
        Exercise(expressions.half_again, ("RequestMemory",)),
        Exercise(expressions.follow_usage, ("MemoryUsage",)),
        Exercise(policies.vm_budget, (), "VM_MEMORY", pools.PCS),
        Exercise(policies.default_request, ("RequestCpus",), "JOB_DEFAULT_REQUESTMEMORY", pools.DEFAULTS_NODE),
        Exercise(expressions.ladder, ("RequestMemory",), _ROUNDING, pools.NODE),
        Exercise(policies.overcommit, (), "MEMORY", pools.OVERCOMMIT_NODE),
        Exercise(expressions.slot_weight, ("Cpus", "Memory"), "SLOT_WEIGHT"),
        Exercise(expressions.last_years_rounding, ("RequestMemory",), _ROUNDING, practice.MACHINES),
        Exercise(policies.retry_steps),
        Exercise(questions.restart_knobs),
        Exercise(questions.machines_to_restart),
        Exercise(policies.capstone),
    )
}
