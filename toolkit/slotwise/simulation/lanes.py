"""Sorting jobs into lanes: one user's jobs that matching tells apart only by their size."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from slotwise.classad import vm
from slotwise.classad.columns import Columns, groups
from slotwise.classad.simplify import TESTS
from slotwise.classad.tree import Apply, Expr, Variable, variables
from slotwise.classad.trend import never_falls
from slotwise.classad.vectorised import evaluate_rows
from slotwise.classad.vm import Array
from slotwise.engine import state
from slotwise.model.ad_templates import Side
from slotwise.rules import attributes as var
from slotwise.rules.ads import JobForm
from slotwise.simulation.programs import FormTraits
from slotwise.simulation.sharing import Membership

_MAX_DISK_SIZES = 16
_NEEDS = {
    state.CPUS: var.REQUEST_CPUS,
    state.DISK: var.REQUEST_DISK,
    state.GPUS: var.REQUEST_GPUS,
    state.VM_MEMORY: var.REQUEST_VM_MEMORY,
}
_REQUEST = frozenset([var.REQUEST_MEMORY])
_SETTLED = Variable(var.JOB, "a test that the lane settles")


class Lanes(NamedTuple):
    records: Array
    of_job: Array


def lanes_of(
    jobs: pd.DataFrame, side: Side[JobForm], traits: list[FormTraits], members: Membership, may_lack_cores: Array | None
) -> Lanes:
    """Where matching reads what a job has been through, those that have run get another lane."""
    reads = frozenset().union(
        *(each.matching_reads | (frozenset() if each.alike else each.request_reads) for each in traits)
    )
    keys = [
        side.columns.keys(frozenset([each]))
        for each in {*reads, *_NEEDS.values()} - {var.REQUEST_DISK}
        if each in side.columns.columns
    ]
    disk_kib = side.columns.columns[var.REQUEST_DISK].to_numpy(np.int64)
    disk_keys = side.columns.keys(frozenset([var.REQUEST_DISK]))
    # In real histories every job has a disk request of its own, and a lane for each would be slow.
    is_banded = disk_keys.max() >= _MAX_DISK_SIZES and var.REQUEST_DISK not in reads
    keys += [np.log2(np.maximum(disk_kib, 1)).astype(np.int64) if is_banded else disk_keys, side.form_of_row]
    if may_lack_cores is not None:
        keys.append(may_lack_cores.astype(np.int64))
    request_keys, reads_size = _request_keys(jobs, side, traits)
    keys += request_keys
    lane_of_job, first_jobs = groups(len(jobs), [*keys, members.user, members.cohort])
    kind_of_lane, first_lanes = groups(len(first_jobs), [each[first_jobs] for each in keys])

    with_twin = np.flatnonzero(~np.array([each.alike for each in traits])[side.form_of_row[first_jobs]])
    rows = np.concatenate([first_jobs, first_jobs[with_twin]])
    lanes = np.zeros(len(rows), state.LANE)
    lanes["user"], lanes["cohort"], lanes["form"] = members.user[rows], members.cohort[rows], side.form_of_row[rows]
    lanes["limit_text"], lanes["schedd"] = members.limit_text[lanes["cohort"]], members.schedd[lanes["cohort"]]
    for resource, request in _NEEDS.items():
        lanes["needs"][:, resource] = side.columns.columns[request].array.take(rows).to_numpy(np.int64, na_value=0)
    lanes["least_cpus"] = lanes["needs"][:, state.CPUS]
    if may_lack_cores is not None:
        lanes["least_cpus"][may_lack_cores[rows]] = 1
    lanes["needs"][:, state.VM_COUNT] = lanes["needs"][:, state.VM_MEMORY] > 0
    least_kib, most_kib = disk_kib[first_jobs[first_lanes]], disk_kib[first_jobs[first_lanes]]
    if is_banded:
        np.minimum.at(least_kib, kind_of_lane[lane_of_job], disk_kib)
        np.maximum.at(most_kib, kind_of_lane[lane_of_job], disk_kib)
    kinds = kind_of_lane[lane_of_job[rows]]
    lanes["needs"][:, state.DISK], lanes["most_disk_kib"] = least_kib[kinds], most_kib[kinds]
    for name in ("size_binds", "ranks_slots", "is_policed"):
        lanes[name] = np.array([getattr(each, name) for each in traits])[lanes["form"]]
    lanes["reads_size"] = reads_size[lanes["form"]]
    lanes["kind"] = lanes["requeue_lane"] = np.arange(len(lanes))
    fresh = slice(len(first_jobs))
    lanes["alike"][fresh], lanes["kind"][fresh] = True, first_lanes[kind_of_lane]
    lanes["requeue_lane"][with_twin] = len(first_jobs) + np.arange(len(with_twin))
    return Lanes(lanes, lane_of_job)


def _request_keys(jobs: pd.DataFrame, side: Side[JobForm], traits: list[FormTraits]) -> tuple[list[Array], Array]:
    """What keeps a lane's jobs alike where matching reads the request; and by form, if a smaller one may fare better.

    A test such as `RequestMemory > 4096` is settled for each job, and its answer is a key. If what is left of the
    trees never favours a larger request, that is enough. Otherwise the request itself is the key.
    """
    tests: dict[Expr, None] = {}
    fixed = _REQUEST | side.columns.columns.keys()

    @cache
    def settled(tree: Expr) -> Expr:
        if not isinstance(tree, Apply) or var.REQUEST_MEMORY not in variables(tree):
            return tree
        if tree.name in TESTS and variables(tree) <= fixed:
            tests[tree] = None
            return _SETTLED
        return Apply(tree.name, tuple(map(settled, tree.operands)))

    is_keyed, reads_size = np.zeros((2, len(traits)), bool)
    for number, (form, own) in enumerate(zip(side.forms, traits, strict=True)):
        if own.size_binds and form.request == var.REQUEST_MEMORY:
            trees = list(map(settled, own.matching))
            is_keyed[number] = not all(never_falls(tree, _REQUEST, -1) for tree in trees)
            reads_size[number] = not is_keyed[number] and any(var.REQUEST_MEMORY in variables(tree) for tree in trees)
        else:
            is_keyed[number] = not own.alike
    if not (tests or is_keyed.any()):
        return [], reads_size
    requests = np.ceil(jobs["request_memory_mib"].fillna(0).to_numpy()).astype(np.int64)
    keys = [np.where(is_keyed[side.form_of_row], requests, 0)]
    if tests:
        tagged = {var.REQUEST_MEMORY: np.column_stack([np.full_like(requests, vm.INTEGER), requests])}
        answers = evaluate_rows(list(tests), Columns(len(jobs), side.columns.columns), tagged)
        keys += list((2 * answers[:, :, 0] + answers[:, :, 1]).T)
    return keys, reads_size
