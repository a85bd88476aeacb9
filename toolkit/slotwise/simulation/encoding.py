"""The pool and the jobs as the engine's arrays."""

from typing import Any

import numpy as np
import pandas as pd

from slotwise.classad.columns import groups
from slotwise.classad.vm import Array
from slotwise.engine import state
from slotwise.engine.driver import Problem
from slotwise.model.ad_templates import Side
from slotwise.model.assumptions import Assumptions
from slotwise.model.intake import Intake
from slotwise.model.killed_runs import with_replayed_runtimes
from slotwise.model.pool import Pool
from slotwise.model.stays import Stays
from slotwise.model.submitters import job_priorities
from slotwise.rules import attributes as var
from slotwise.rules.ads import JobForm, SlotForm
from slotwise.simulation.programs import Programs
from slotwise.simulation.sharing import Shares

_SAME_MOMENT_S = 2
"""HTCondor's dates are whole seconds."""


def encode(
    pool: Pool, slot_side: Side[SlotForm], programs: Programs, shares: Shares, jobs: state.JobColumns, lanes: Array
) -> Problem:
    slots, machines = _slot_records(pool, slot_side), _machine_records(pool)
    told_apart = frozenset().union(*(traits.matching_reads | traits.request_reads for traits in programs.traits))
    kinds = [slots["form"], slot_side.columns.keys(told_apart), *slots["size"].T]
    spells = _spells(machines[slots["machine"]], *groups(len(slots), kinds))
    return Problem(programs.image, programs.table, jobs, lanes, shares.users, shares.sharing, slots, spells, machines)


def _spells(hosts: Array, kind_of_slot: Array, first_slots: Array) -> Array:
    """Join the stays of like slots wherever they touch or overlap."""
    rows = np.flatnonzero(hosts["from_s"] < hosts["until_s"])
    rows = rows[np.lexsort((hosts["from_s"][rows], kind_of_slot[rows]))]
    kinds, from_s = kind_of_slot[rows], hosts["from_s"][rows]
    covered_s = pd.Series(hosts["until_s"][rows]).groupby(kinds).cummax().to_numpy()
    is_first = np.ones(len(rows), bool)
    is_first[1:] = (kinds[1:] != kinds[:-1]) | (from_s[1:] > covered_s[:-1])
    spells = np.zeros(is_first.sum(), state.SPELL)
    spells["slot"], spells["from_s"] = first_slots[kinds[is_first]], from_s[is_first]
    spells["until_s"] = covered_s[np.roll(is_first, -1)]
    return spells[np.argsort(-spells["until_s"], kind="stable")]


def departures_s(pool: Pool) -> list[float]:
    """The moments at which machines leave, in order."""
    return list(np.unique(Stays.of(pool).until_s))


def _evicted_after_s(jobs: pd.DataFrame, leaving_s: list[float]) -> Array:
    """A recorded eviction that came as a machine left is not repeated: that machine evicts what runs there instead."""
    if "evicted_after_s" not in jobs:
        return np.array([np.inf])
    after_s = jobs["evicted_after_s"].fillna(np.inf).to_numpy()
    if "recorded_start_s" not in jobs:
        return after_s
    evicted_s = jobs["recorded_start_s"].to_numpy() + after_s
    before, after = (np.searchsorted(leaving_s, evicted_s + slack_s) for slack_s in (-_SAME_MOMENT_S, _SAME_MOMENT_S))
    return np.where(before < after, np.inf, after_s)


def needed_peak_mib(jobs: pd.DataFrame) -> Array:
    """A job that was killed for memory needed more than its slot, even where its last reading was less."""
    peak = jobs["peak_memory_mib"].to_numpy()
    if "peak_is_lower_bound" not in jobs:
        return peak
    slot_mib = jobs.get("recorded_slot_mib", jobs["request_memory_mib"]).fillna(jobs["request_memory_mib"])
    return np.where(jobs["peak_is_lower_bound"], np.fmax(peak, slot_mib.to_numpy() + 1), peak)


def encode_jobs(
    intake: Intake, side: Side[JobForm], lane_of_job: Array, leaving_s: list[float], assumptions: Assumptions
) -> state.JobColumns:
    jobs, precedence = with_replayed_runtimes(intake.jobs, assumptions), np.zeros(1, np.int64)
    if (priorities := job_priorities(jobs)) is not None:
        precedence = np.unique(-priorities, return_inverse=True)[1] if np.ptp(priorities) else precedence
    disk_kib = side.columns.columns[var.REQUEST_DISK]
    return state.JobColumns(
        submit_s=column(jobs["submit_s"]),
        runtime_s=column(jobs["runtime_s"]),
        evicted_after_s=column(_evicted_after_s(jobs, leaving_s)),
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
    slots["offers_leftovers"] &= slots["partitionable"]
    slots["hides_carved_size"] = slots["partitionable"] & (not pool.startds[0].release.schedd_knows_slot_size)
    return slots


def _machine_records(pool: Pool) -> Array:
    machines = np.zeros(len(pool.machines), state.MACHINE)
    budgets = np.array([(startd.vm_memory_mib, startd.vm_max_number) for startd in pool.startds])
    machines["vm_size"][pool.slots["machine_row"]] = budgets[pool.slots["startd"]]
    stays = Stays.of(pool)
    machines["ram_mib"], machines["from_s"], machines["until_s"] = pool.machines["ram_mib"], stays.from_s, stays.until_s
    return machines
