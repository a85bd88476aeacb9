"""One plain job held against a pool's slots, outside any replay."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from slotwise.classad import vm
from slotwise.classad.ad import as_tree
from slotwise.classad.binding import bind
from slotwise.classad.columns import Columns
from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import Expr, Variable, all_of, holds, substituted, variables
from slotwise.classad.values import UNDEFINED, Value
from slotwise.classad.vectorised import as_numbers, evaluate_rows
from slotwise.classad.vm import Array
from slotwise.inputs.tables import checked_jobs
from slotwise.policy.policy import Policy
from slotwise.rules import attributes as var
from slotwise.rules import matching
from slotwise.rules.ads import job_ad, slot_ad
from slotwise.rules.carving import carve
from slotwise.rules.startd import Startd
from slotwise.studies.assumptions import Assumptions
from slotwise.studies.forms import describe
from slotwise.studies.pool import Pool

_SIZES = {var.CPUS: "cpus", var.MEMORY: "memory_mib", var.DISK: "disk_kib", var.GPUS: "gpus"}


class Probe:
    """`job` has cells of the jobs table. Unless they say otherwise, the job takes one core."""

    def __init__(self, policy: Policy, pool: Pool, job: Mapping[str, Any]) -> None:
        jobs = checked_jobs(pd.DataFrame([{"submit_s": 0, "runtime_s": 0, "cpus": 1, **job}]))
        self._jobs, self._slots = describe(policy.config, pool, jobs, Assumptions())
        self._config, self._request_mib = policy.config, job.get("request_memory_mib") or UNDEFINED
        self._sizes = pool.slots[list(_SIZES.values())].to_numpy()
        self._outcomes: dict[Any, list[Expr]] = {}

    def startd_of(self, slot_row: int) -> Startd:
        return self._slots.forms[self._slots.form_of_row[slot_row]].startd

    def kind_of(self, slot_row: int) -> tuple[int, ...]:
        """Equal for slots that the rules cannot tell apart."""
        return self._slots.form_of_row[slot_row], self._slot_keys[slot_row], *self._sizes[slot_row]

    def empty(self, slot_row: int) -> dict[Variable, int]:
        startd = self.startd_of(slot_row)
        budgets = {var.VM_MEMORY: startd.vm_memory_mib, var.VM_COUNT: startd.vm_max_number}
        return dict(zip(_SIZES, map(int, self._sizes[slot_row]), strict=True)) | budgets

    def carved(self, slot_row: int, free: Mapping[Variable, int]) -> dict[Variable, int] | None:
        """What the job takes from a slot that has this much free; None if it does not start there."""
        starts, *sizes = (value_of(tree, variables={var.STARTS: 0, **free}) for tree in self._outcome(slot_row))
        if starts is not True or not free[var.CPUS]:
            return None
        return {resource: size for resource, size in zip(_SIZES, sizes, strict=False) if isinstance(size, int)}

    def slot_sizes_mib(self, slot_row: int, requests_mib: Array) -> Array:
        """The memory that an empty slot gives for each request; NaN where the job does not start there."""
        inputs = {**self.empty(slot_row), var.STARTS: 0, var.REQUEST_MEMORY: requests_mib}
        changing = {
            variable: np.column_stack(np.broadcast_arrays(vm.INTEGER, value, requests_mib)[:2])
            for variable, value in inputs.items()
        }
        starts, _, memory_mib, _ = self._outcome(slot_row)
        values = as_numbers(evaluate_rows([starts, memory_mib], Columns(len(requests_mib), {}), changing))
        return np.where(values[:, 0] == 1, values[:, 1], np.nan)

    def evaluate(self, tree: Expr, slot_row: int) -> tuple[Value, list[str]]:
        """A policy's expression with the job as MY and an empty slot as TARGET, and the attributes that it lacks."""
        slot = slot_ad(self._slots.forms[self._slots.form_of_row[slot_row]])
        bound = bind(tree, job_ad(self._jobs.forms[0], self._config), slot)
        read = variables(bound)
        known = (
            self._jobs.columns.distinct(read)[0]
            | self._slots.columns.distinct(read)[self._slots.columns.keys(read)[slot_row]]
        )
        changing = {**self.empty(slot_row), var.STARTS: 0, var.REQUEST_MEMORY: self._request_mib}
        return value_of(bound, variables=known | changing), matching.lacking(bound)

    @cached_property
    def _read(self) -> frozenset[Variable]:
        trees = (tree for form in range(len(self._slots.forms)) for tree in self._rules(form))
        return frozenset().union(*map(variables, trees))

    @cached_property
    def _slot_keys(self) -> Array:
        return self._slots.columns.keys(self._read)

    @cached_property
    def _slot_values(self) -> list[dict[Variable, Value]]:
        return self._slots.columns.distinct(self._read)

    def _rules(self, slot_form: int) -> list[Expr]:
        """Whether the job starts, and its cores, memory and disk."""
        form, startd = self._jobs.forms[0], self._slots.forms[slot_form].startd
        job, slot = job_ad(form, self._config), slot_ad(self._slots.forms[slot_form])
        judged = [clause for clause in matching.all_clauses(form, startd, job, slot) if not matching.lacking(clause)]
        granted, *sizes = carve(self._slots.forms[slot_form], job)
        return [holds(all_of(*judged, granted)), *sizes]

    def _outcome(self, slot_row: int) -> list[Expr]:
        """The rules, with all that is fixed filled in."""
        key = self._slots.form_of_row[slot_row], self._slot_keys[slot_row]
        if key not in self._outcomes:
            known = self._jobs.columns.distinct(self._read)[0] | self._slot_values[key[1]]
            self._outcomes[key] = [
                substituted(tree, lambda variable: as_tree(known[variable]) if variable in known else variable)
                for tree in self._rules(key[0])
            ]
        return self._outcomes[key]
