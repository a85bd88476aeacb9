"""The pool and the jobs as the engine's arrays."""

import numpy as np
import pandas as pd

from slotwise.classad import vm
from slotwise.classad.columns import Columns, groups
from slotwise.classad.vm import Array
from slotwise.engine import state
from slotwise.engine.driver import Problem
from slotwise.rules import attributes as var
from slotwise.rules.ads import JobForm, SlotForm
from slotwise.studies.forms import Side
from slotwise.studies.pool import Pool
from slotwise.studies.programs import Programs

_MAX_DISK_SIZES = 16


def encode(
    pool: Pool, jobs: pd.DataFrame, job_side: Side[JobForm], slot_side: Side[SlotForm], programs: Programs
) -> Problem:
    """The jobs are in the order of the table's rows."""
    job_records = _job_records(jobs)
    job_records["disk_kib"] = job_side.columns.columns[var.REQUEST_DISK]
    lanes, job_records["lane"] = _lanes(jobs, job_side, programs)
    slots, machines = _slot_records(pool, slot_side), _machine_records(pool)
    told_apart = frozenset().union(*(traits.matching_reads | traits.request_reads for traits in programs.traits))
    kinds = [slots["form"], slot_side.columns.keys(told_apart), *slots["size"].T]
    return Problem(programs.image, programs.table, job_records, lanes, slots, groups(len(slots), kinds)[1], machines)


def needed_peak_mib(jobs: pd.DataFrame) -> Array:
    """A job that was killed for memory needed more than its slot, even where its last reading was less."""
    peak = jobs["peak_memory_mib"].to_numpy()
    if "peak_is_lower_bound" not in jobs or "recorded_slot_mib" not in jobs:
        return peak
    return np.where(jobs["peak_is_lower_bound"], np.fmax(peak, jobs["recorded_slot_mib"].to_numpy() + 1), peak)


def _job_records(jobs: pd.DataFrame) -> Array:
    records = np.zeros(len(jobs), state.JOB)
    records["row"] = np.arange(len(jobs))
    records["submit_s"], records["runtime_s"] = jobs["submit_s"], jobs["runtime_s"]
    records["evicted_after_s"] = jobs["evicted_after_s"].fillna(np.inf) if "evicted_after_s" in jobs else np.inf
    if priority := next((name for name in jobs if name.lower() == "jobprio"), None):
        priorities = pd.to_numeric(jobs[priority], errors="coerce").fillna(0).to_numpy(np.float64)
        records["precedence"] = np.unique(-priorities, return_inverse=True)[1]
    records["peak_mib"] = needed_peak_mib(jobs)
    records["request_tag"] = np.where(jobs["request_memory_mib"].isna(), vm.UNDEFINED, vm.INTEGER)
    records["request_bits"] = np.ceil(jobs["request_memory_mib"].fillna(0))  # as condor_submit rounds
    return records


def _needs(columns: Columns) -> Array:
    needs = np.zeros((columns.length, len(state.RESOURCES)), np.int64)
    for resource, request in [
        (state.CPUS, var.REQUEST_CPUS),
        (state.DISK, var.REQUEST_DISK),
        (state.GPUS, var.REQUEST_GPUS),
        (state.VM_MEMORY, var.REQUEST_VM_MEMORY),
    ]:
        needs[:, resource] = columns.columns[request].to_numpy(np.int64, na_value=0)
    needs[:, state.VM_COUNT] = needs[:, state.VM_MEMORY] > 0
    return needs


def _lanes(jobs: pd.DataFrame, side: Side[JobForm], programs: Programs) -> tuple[Array, Array]:
    """Where matching reads a request, a lane holds one request only, and jobs that have run get a lane beside it."""
    traits, needs = programs.traits, _needs(side.columns)
    reads = frozenset().union(
        *(each.matching_reads | (frozenset() if each.alike else each.request_reads) for each in traits)
    )
    reads |= {var.REQUEST_CPUS, var.REQUEST_GPUS, var.REQUEST_VM_MEMORY}
    disk_kib = needs[:, state.DISK]
    # In real histories every job has a disk request of its own, and a lane for each would be slow.
    disk_band = disk_kib if len(pd.unique(disk_kib)) <= _MAX_DISK_SIZES else np.log2(np.maximum(disk_kib, 1)) // 1
    alike = np.array([each.alike for each in traits])[side.form_of_row]
    requests = np.where(alike, 0, jobs["request_memory_mib"])
    kind_of_job, _ = groups(len(jobs), [side.form_of_row, side.columns.keys(reads), requests, disk_band])
    user_of_job = pd.factorize(jobs["user"])[0]
    lane_of_job, first_jobs = groups(len(jobs), [kind_of_job, user_of_job])

    with_twin = np.flatnonzero(~alike[first_jobs])
    rows = np.concatenate([first_jobs, first_jobs[with_twin]])
    lanes = np.zeros(len(rows), state.LANE)
    lanes["needs"], lanes["user"], lanes["form"] = needs[rows], user_of_job[rows], side.form_of_row[rows]
    disk_of_kind = pd.Series(disk_kib).groupby(kind_of_job).agg(["min", "max"]).to_numpy()
    lanes["needs"][:, state.DISK], lanes["most_disk_kib"] = disk_of_kind[kind_of_job[rows]].T
    lanes["size_binds"] = np.array([each.size_binds for each in traits])[lanes["form"]]
    lanes["ranks_slots"] = np.array([each.ranks_slots for each in traits])[lanes["form"]]
    lanes["is_policed"] = np.array([each.is_policed for each in traits])[lanes["form"]]
    lanes["kind"] = lanes["requeue_lane"] = np.arange(len(lanes))
    fresh = slice(len(first_jobs))
    kind_of_lane, first_lanes = groups(len(first_jobs), [kind_of_job[first_jobs]])
    lanes["alike"][fresh], lanes["kind"][fresh] = True, first_lanes[kind_of_lane]
    lanes["requeue_lane"][with_twin] = len(first_jobs) + np.arange(len(with_twin))
    return lanes, lane_of_job


def _slot_records(pool: Pool, side: Side[SlotForm]) -> Array:
    slots, startd_of_slot = np.zeros(len(pool.slots), state.SLOT), pool.slots["startd"].to_numpy()
    slots["size"] = pool.slots[["cpus", "memory_mib", "disk_kib", "gpus"]]
    slots["machine"], slots["form"] = pool.slots["machine_row"], side.form_of_row
    slots["partitionable"] = pool.slots["partitionable"]
    slots["worklife_s"] = np.array([startd.claim_worklife_s for startd in pool.startds])[startd_of_slot]
    slots["has_consumption_policy"] = np.array([bool(startd.consumption) for startd in pool.startds])[startd_of_slot]
    slots["offers_leftovers"] = np.array([startd.offers_leftovers for startd in pool.startds])[startd_of_slot]
    slots["offers_leftovers"] &= ~slots["has_consumption_policy"]
    slots["hides_carved_size"] = slots["partitionable"] & (not pool.startds[0].release.schedd_knows_slot_size)
    return slots


def _machine_records(pool: Pool) -> Array:
    machines = np.zeros(len(pool.machines), state.MACHINE)
    budgets = np.array([(startd.vm_memory_mib, startd.vm_max_number) for startd in pool.startds])
    machines["vm_size"][pool.slots["machine_row"]] = budgets[pool.slots["startd"]]
    machines["ram_mib"] = pool.machines["ram_mib"]
    return machines
