"""The pool and the jobs as the engine's arrays."""

from typing import Any

import numpy as np
import pandas as pd

from slotwise.classad.columns import groups
from slotwise.classad.vm import Array
from slotwise.engine import state
from slotwise.engine.driver import Problem
from slotwise.model.ad_templates import Side
from slotwise.model.intake import Intake
from slotwise.model.pool import Pool
from slotwise.rules import attributes as var
from slotwise.rules.ads import JobForm, SlotForm
from slotwise.simulation.lanes import lanes_of
from slotwise.simulation.programs import Programs


def encode(
    pool: Pool, intake: Intake, job_side: Side[JobForm], slot_side: Side[SlotForm], programs: Programs
) -> Problem:
    lanes, lane_of_job = lanes_of(intake.jobs, job_side, programs.traits)
    slots, machines = _slot_records(pool, slot_side), _machine_records(pool)
    told_apart = frozenset().union(*(traits.matching_reads | traits.request_reads for traits in programs.traits))
    kinds = [slots["form"], slot_side.columns.keys(told_apart), *slots["size"].T]
    jobs = _job_columns(intake, job_side, lane_of_job)
    return Problem(programs.image, programs.table, jobs, lanes, slots, groups(len(slots), kinds)[1], machines)


def needed_peak_mib(jobs: pd.DataFrame) -> Array:
    """A job that was killed for memory needed more than its slot, even where its last reading was less."""
    peak = jobs["peak_memory_mib"].to_numpy()
    if "peak_is_lower_bound" not in jobs or "recorded_slot_mib" not in jobs:
        return peak
    return np.where(jobs["peak_is_lower_bound"], np.fmax(peak, jobs["recorded_slot_mib"].to_numpy() + 1), peak)


def _job_columns(intake: Intake, side: Side[JobForm], lane_of_job: Array) -> state.JobColumns:
    jobs, precedence = intake.jobs, np.zeros(1, np.int64)
    if priority := next((name for name in jobs if name.lower() == "jobprio"), None):
        priorities = pd.to_numeric(jobs[priority], errors="coerce").fillna(0).to_numpy(np.float64)
        precedence = np.unique(-priorities, return_inverse=True)[1] if np.ptp(priorities) else precedence
    disk_kib = side.columns.columns[var.REQUEST_DISK]
    return state.JobColumns(
        submit_s=column(jobs["submit_s"]),
        runtime_s=column(jobs["runtime_s"]),
        evicted_after_s=column(jobs["evicted_after_s"].fillna(np.inf) if "evicted_after_s" in jobs else [np.inf]),
        peak_mib=column(needed_peak_mib(jobs)),
        request_mib=column(jobs["request_memory_mib"]),
        disk_kib=column(disk_kib if "request_disk_kib" in jobs else disk_kib[:1], np.int64),
        lane=column(lane_of_job, np.int32),
        precedence=column(precedence, np.int64),
        is_rejected=column(intake.rejections.notna(), np.bool_),
    )


def column(cells: Any, dtype: type = np.float64) -> Array:
    """Always of one kind of array, since numba would compile again for another."""
    array: Array = np.ascontiguousarray(cells, dtype).view()
    array.flags.writeable = False
    return array


def _slot_records(pool: Pool, side: Side[SlotForm]) -> Array:
    slots, startd_of_slot = np.zeros(len(pool.slots), state.SLOT), pool.slots["startd"].to_numpy()
    slots["size"] = np.column_stack([pool.slots[name] for name in ("cpus", "memory_mib", "disk_kib", "gpus")])
    slots["machine"], slots["form"] = pool.slots["machine_row"], side.form_of_row
    slots["partitionable"] = pool.slots["partitionable"]
    slots["worklife_s"] = np.array([startd.claim_worklife_s for startd in pool.startds])[startd_of_slot]
    slots["has_consumption_policy"] = np.array([bool(startd.consumption) for startd in pool.startds])[startd_of_slot]
    slots["offers_leftovers"] = np.array([startd.offers_leftovers for startd in pool.startds])[startd_of_slot]
    slots["offers_leftovers"] &= slots["partitionable"] & ~slots["has_consumption_policy"]
    slots["hides_carved_size"] = slots["partitionable"] & (not pool.startds[0].release.schedd_knows_slot_size)
    return slots


def _machine_records(pool: Pool) -> Array:
    machines = np.zeros(len(pool.machines), state.MACHINE)
    budgets = np.array([(startd.vm_memory_mib, startd.vm_max_number) for startd in pool.startds])
    machines["vm_size"][pool.slots["machine_row"]] = budgets[pool.slots["startd"]]
    machines["ram_mib"] = pool.machines["ram_mib"]
    return machines
