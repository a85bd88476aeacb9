"""One plain job held against a pool's slots, outside any replay."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from slotwise.classad import vm
from slotwise.classad.ad import as_tree
from slotwise.classad.binding import bind
from slotwise.classad.columns import Columns
from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import UNDEFINED_LITERAL, Expr, Variable, all_of, if_then_else, substituted, variables
from slotwise.classad.values import UNDEFINED, Value
from slotwise.classad.vectorised import as_numbers, evaluate_rows
from slotwise.classad.vm import Array
from slotwise.inputs.tables import checked_jobs
from slotwise.policy.policy import Policy
from slotwise.rules import attributes as var
from slotwise.rules import matching
from slotwise.rules.ads import SlotForm, job_ad, slot_ad
from slotwise.rules.carving import carve
from slotwise.studies.assumptions import Assumptions
from slotwise.studies.forms import Side, describe
from slotwise.studies.pool import Pool

SIZE_COLUMNS = {var.CPUS: "cpus", var.MEMORY: "memory_mib", var.DISK: "disk_kib", var.GPUS: "gpus"}


class Probe:
    """`job` has cells of the jobs table. Unless they say otherwise, the job takes one core."""

    def __init__(self, policy: Policy, pool: Pool, job: Mapping[str, Any]) -> None:
        jobs = checked_jobs(pd.DataFrame([{"submit_s": 0, "runtime_s": 0, "cpus": 1, **job}]))
        self._jobs, self._slots = describe(policy.config, pool, jobs, Assumptions())
        self._pool, self._ad = pool, job_ad(self._jobs.forms[0], policy.config)
        self._request_mib = job.get("request_memory_mib") or UNDEFINED

    def evaluate(self, tree: Expr, slot_row: int) -> tuple[Value, list[str]]:
        """An expression with the job as MY and an empty slot as TARGET, and the attributes that it lacks."""
        bound = bind(tree, self._ad, slot_ad(self._form(slot_row)))
        value = value_of(self._filled_in(bound, slot_row), variables={var.REQUEST_MEMORY: self._request_mib})
        return value, matching.lacking(bound)

    def slot_sizes_mib(self, slot_row: int, requests_mib: Array) -> Array:
        """The memory that an empty slot gives for each request; NaN where the job does not start there."""
        form = self._form(slot_row)
        clauses = matching.all_clauses(self._jobs.forms[0], form.startd, self._ad, slot_ad(form))
        judged = [clause for clause in clauses if not matching.is_taken_as_true(clause, self._ad, slot_ad(form))]
        carving = carve(form, self._ad)
        starts = all_of(*judged, carving.granted)
        size = self._filled_in(if_then_else(starts, carving.memory_mib, UNDEFINED_LITERAL), slot_row)
        requests = {var.REQUEST_MEMORY: np.column_stack([np.full_like(requests_mib, vm.INTEGER), requests_mib])}
        return as_numbers(evaluate_rows([size], Columns(len(requests_mib), {}), requests))[:, 0]

    def _form(self, slot_row: int) -> SlotForm:
        return self._slots.forms[self._slots.form_of_row[slot_row]]

    def _filled_in(self, tree: Expr, slot_row: int) -> Expr:
        """The tree for a new job on an empty slot. Only the request stays open."""
        read = variables(tree)
        known = self._jobs.columns.distinct(read)[0] | empty_slots(self._pool, self._slots, [slot_row], read)[0]
        return substituted(tree, lambda variable: as_tree(known.get(variable, variable)))


def empty_slots(
    pool: Pool, side: Side[SlotForm], rows: Sequence[int], read: frozenset[Variable]
) -> list[dict[Variable, Value]]:
    """For each of the slots, what the variables hold when it is empty and the job has never run."""
    cells = {variable: column for variable, column in side.columns.columns.items() if variable in read}
    cells |= {variable: pool.slots[column] for variable, column in SIZE_COLUMNS.items()}
    chosen, names = Columns(len(rows), {name: cells[name].iloc[list(rows)] for name in cells}), frozenset(cells)
    distinct, startds = chosen.distinct(names), (side.forms[side.form_of_row[row]].startd for row in rows)
    return [
        distinct[key] | {var.VM_MEMORY: startd.vm_memory_mib, var.VM_COUNT: startd.vm_max_number, var.STARTS: 0}
        for key, startd in zip(chosen.keys(names), startds, strict=True)
    ]
