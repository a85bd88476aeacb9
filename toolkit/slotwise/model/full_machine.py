"""One machine, filled with like jobs until it takes no more. The trees are a replay's, but nothing is compiled."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from slotwise.classad.elementwise import values_of
from slotwise.classad.simplify import reduced
from slotwise.classad.tree import (
    FALSE,
    TRUE,
    Attribute,
    Expr,
    Literal,
    Variable,
    all_of,
    apply,
    children,
    holds,
    if_then_else,
    nodes,
)
from slotwise.classad.vm import Array
from slotwise.errors import InputError, excerpt
from slotwise.figures import first_few, listed
from slotwise.model.empty_pool import SIZE_COLUMNS, EmptyPool, Trial
from slotwise.model.pool import Pool, build_pool
from slotwise.policy.policy import Policy
from slotwise.rules import attributes as var
from slotwise.rules.ads import SlotForm, slot_ad
from slotwise.rules.schedd.admission import read_submit_requirements
from slotwise.rules.schedd.queueing import queued_ad, reads
from slotwise.rules.schedd.transforms import SYMBOLS_TEXT, read_transforms
from slotwise.rules.submit.file import read_submit_file
from slotwise.rules.submit.submission import BUILT_IN, Submission
from slotwise.rules.vm_formulas import with_words_as_meant

RESOURCES = tuple(SIZE_COLUMNS)
LIMITS = ("cpus", "memory", "disk", "gpus", "vm_memory", "vm_count")
"""What can run out, as the ledger names it: RESOURCES, and then what only VMs take."""
_CPUS, _MEMORY = RESOURCES.index(var.CPUS), RESOURCES.index(var.MEMORY)
_VM_FILE = "universe = vm\nvm_type = kvm\nvm_disk = guest:vda:w\nvm_memory = 1\nqueue"
_SIZES = ("requestcpus", "requestmemory", "requestdisk", "requestgpus")
_MOST_NAMED = 4
_OF_THE_HOST = ("arch", "vm_type", "hasvm", "vm_memory", "filesystemdomain", "hasfiletransfer")


class Filling(NamedTuple):
    """Each array has a row for each kind of job."""

    jobs: Array
    idle_cpus: Array
    """Those that are free, and those that a static slot has beyond its job's request."""
    idle_mib: Array
    largest_slot_mib: Array
    """0 where no job starts."""
    smallest_slot_mib: Array
    lacks: Array
    """For each of LIMITS, whether there is too little of it left for one more job, in some slot."""


class VmRoom(NamedTuple):
    budget_mib: int
    most_vms: int
    in_slots: int
    """How many the slots would take if there were no budget."""
    vm_memory_mib: int

    @property
    def vms(self) -> int:
        return min(self.budget_mib // self.vm_memory_mib, self.most_vms, self.in_slots)


def class_row(machines: pd.DataFrame, class_name: str) -> dict[str, Any]:
    names = machines["name"].astype(str).tolist()
    if class_name not in names:
        raise InputError(f"there is no machine class {excerpt(class_name)}", "Give a name from the machines table")
    return {name: cell for name, cell in machines.iloc[names.index(class_name)].items() if pd.notna(cell)}


def pool_of_one(policy: Policy, row: Mapping[str, Any], baseline: Policy | None = None) -> Pool:
    """The installer's words in VM_MEMORY are taken as they are meant."""
    machines = pd.DataFrame([{**row, "count": 1}])
    try:
        return build_pool(with_words_as_meant(policy), machines, baseline)
    except InputError:  # A VM budget that gives no number leaves the slots as they are.
        return build_pool(policy.updated(VM_MEMORY=None, VM_MAX_NUMBER=None), machines, baseline)


class FullMachine:
    """`pool` has the one machine. Its jobs are plain ones, which ask for cores and memory and nothing else."""

    def __init__(self, policy: Policy, pool: Pool) -> None:
        self.config, self.pool = policy.config, pool
        self.cpus, self.memory_mib = (int(pool.slots[column].sum()) for column in ("cpus", "memory_mib"))
        self.ram_mib = int(pool.machines["ram_mib"].iloc[0])
        self.has_static_slots = not pool.slots["partitionable"].all()
        self._empty = EmptyPool(self.config, pool)

    @property
    def caveat(self) -> str:
        """If more than its sizes decides whether a job starts."""
        starts = [startd.start for startd in self.pool.startds]
        known = {*_SIZES, *map(str.lower, self.pool.slot_attributes)}
        known.update(*(slot_ad(SlotForm(startd)) for startd in self.pool.startds))
        read = {node.name for start in starts for node in nodes(start) if isinstance(node, Attribute)}
        others = sorted(name for name in read if name.lower() not in known)
        told = [f"START also reads {first_few(others, _MOST_NAMED)}"] if others else []
        if read_transforms(self.config)[0] or read_submit_requirements(self.config)[0]:
            told.append("the schedd may treat some jobs otherwise")
        return f"This is for a plain job of no particular user: {listed(told)}." if told else ""

    def asking(self, cpus: int, request_mib: int | None) -> Submission:
        """With no request, the job takes the default."""
        memory = {} if request_mib is None else {"requestmemory": Literal(request_mib)}
        return queued_ad(self.config, {"requestcpus": Literal(cpus), **memory})

    def filled(self, cpus: Array, requests_mib: Array, are_queued: bool = False) -> Filling:
        """With `are_queued`, the requests are as the schedd's transforms have left them."""
        columns = {var.REQUEST_CPUS: cpus, var.REQUEST_MEMORY: requests_mib}
        asked: dict[str, Expr] = {variable.name.lower(): variable for variable in columns}
        job = queued_ad(self.config, asked)
        if are_queued:
            job = replace(job, ad=job.ad | asked, admitted=TRUE, refusals=[])
        needs_numbers = (job.refusals and job.admitted != FALSE) or any(SYMBOLS_TEXT in note for note in job.notes)
        if are_queued or not needs_numbers:
            return self.filled_with(job, columns)
        # A transform that works on the request as text can only be tried on one number after another.
        each = [self.filled_with(self.asking(*shape)) for shape in np.column_stack([cpus, requests_mib]).tolist()]
        return Filling(*map(np.concatenate, zip(*each, strict=True)))

    def filled_with(self, job: Submission, columns: Mapping[Variable, Array] | None = None) -> Filling:
        """`columns` has the values of the job's variables. Like jobs fill each slot whatever the others hold."""
        columns = columns or {var.REQUEST_CPUS: np.ones(1, np.int64)}
        job = replace(job, admitted=FALSE) if job.refusals else job
        trials = self._empty.tried(job, in_full=False)
        numbers = np.bincount(trials.trial_of_slot, minlength=len(trials.distinct))
        slots = [_filled_slot(trial, columns) for trial in trials.distinct]
        if not slots:
            raise InputError("the policy leaves this machine no slot", "Mend the slot layout")
        jobs, idle_cpus, idle_mib, largest_mib, smallest_mib, lacks = map(np.array, zip(*slots, strict=True))
        least_mib = np.where(jobs > 0, smallest_mib, largest_mib.max(0)).min(0)
        return Filling(
            numbers @ jobs, numbers @ idle_cpus, numbers @ idle_mib, largest_mib.max(0), least_mib, lacks.any(0)
        )

    def room_for_vms(self, vm_memory_mib: int) -> VmRoom:
        """For VMs of one core."""
        startd, in_slots = self.pool.startds[0], self._vms_in_slots(np.array([1]), np.array([vm_memory_mib])).jobs[0]
        return VmRoom(startd.vm_memory_mib, startd.vm_max_number, int(in_slots), vm_memory_mib)

    def filled_with_vms(self, cpus: Array, sizes_mib: Array) -> Filling:
        """Of those that the slots would take, as many start as the machine's budget allows."""
        full, startd = self._vms_in_slots(cpus, sizes_mib), self.pool.startds[0]
        allowed = np.column_stack(np.broadcast_arrays(startd.vm_memory_mib // sizes_mib, startd.vm_max_number))
        vms, in_slots = np.minimum(full.jobs, allowed.min(1)), full.jobs.clip(1)
        is_cut = vms < full.jobs
        each_mib = (self.memory_mib - full.idle_mib) // in_slots if self.has_static_slots else full.largest_slot_mib
        return Filling(
            vms,
            self.cpus - vms * (self.cpus - full.idle_cpus) // in_slots,
            np.where(is_cut, self.memory_mib - vms * each_mib, full.idle_mib),
            full.largest_slot_mib,
            np.where(is_cut, full.largest_slot_mib, full.smallest_slot_mib),
            np.hstack([full.lacks[:, : len(RESOURCES)] & ~is_cut[:, None], allowed == vms[:, None]]),
        )

    def _vms_in_slots(self, cpus: Array, sizes_mib: Array) -> Filling:
        """They are built for this host, and ask for their own size."""
        asked: dict[str, Expr] = {"jobvmmemory": var.REQUEST_VM_MEMORY, "requestcpus": var.REQUEST_CPUS}
        job = queued_ad(self.config, asked, read_submit_file(_VM_FILE, self.config.release))
        clauses = job.clauses().items()
        kept = [clause for clause, source in clauses if source != BUILT_IN or not reads(clause, *_OF_THE_HOST)]
        job = replace(job, ad=job.ad | {"requirements": all_of(*kept)}, is_whole=False)
        return self.filled_with(job, {var.REQUEST_CPUS: cpus, var.REQUEST_VM_MEMORY: sizes_mib})


def _filled_slot(trial: Trial, columns: Mapping[Variable, Array]) -> Filling:
    pairing, length = trial.pairing, len(next(iter(columns.values())))
    fixed = {name: value for name, value in trial.known.items() if name not in RESOURCES}
    requests = [pairing.bound(pairing.queued[f"request{each.name.lower()}"]) for each in RESOURCES]
    starts = holds(all_of(pairing.job.admitted, pairing.starts))
    if pairing.config.release.memory_clause_reads_image_size:  # It tests no cores at a match. A replay does.
        starts = holds(all_of(starts, apply(">=", var.CPUS, apply("?:", requests[_CPUS], Literal(1)))))
    sizes = [if_then_else(starts, amount, Literal(0)) for amount in map(pairing.taken.__getitem__, RESOURCES)]
    filled_in = [*children(reduced(apply("{}", *sizes, *requests), fixed))]
    trees, requests = filled_in[: len(RESOURCES)], filled_in[len(RESOURCES) :]

    def at(trees: list[Expr], rows: Array, free: Array) -> Array:
        given = {name: column[rows] for name, column in columns.items()} | dict(zip(RESOURCES, free, strict=True))
        return np.array([_whole(each) for each in values_of(trees, given)])

    everything = rows = np.arange(length)
    whole = np.array([[trial.known[each]] for each in RESOURCES], np.int64).repeat(length, axis=1)
    free, jobs, sizes_mib = whole.copy(), np.zeros(length, np.int64), np.full((2, length), np.nan)
    while len(rows) and (goes_on := (taken := at(trees, rows, free[:, rows]))[_CPUS] > 0).any():
        rows, taken = rows[goes_on], taken[:, goes_on]
        # Most jobs get the slot of the one before. All such steps are tried at once, up to the first that differs.
        most = np.where(taken > 0, free[:, rows] // taken.clip(1), whole[_CPUS, 0]).min(0).clip(1)
        firsts, own = most.cumsum() - most, np.arange(len(rows)).repeat(most)
        steps = np.arange(len(own)) - firsts[own]
        differs = (at(trees, rows[own], free[:, rows[own]] - steps * taken[:, own]) != taken[:, own]).any(0)
        alike = np.minimum.reduceat(np.where(differs, steps, most[own]), firsts)
        jobs[rows] += alike
        free[:, rows] -= alike * taken
        sizes_mib[:, rows] = np.fmax(sizes_mib[0, rows], taken[_MEMORY]), np.fmin(sizes_mib[1, rows], taken[_MEMORY])

    asked = at(requests, everything, whole)
    if pairing.form.startd.partitionable:
        idle = free
        is_strict = pairing.form.startd.must_modify or pairing.form.startd.consumption
        needed = np.maximum(asked, at(trees, everything, whole)) if is_strict else asked
        lacks = free < needed
    else:
        idle, lacks = (whole - jobs * asked).clip(0), (whole < asked) & (jobs == 0)
    largest_mib, smallest_mib = np.nan_to_num(sizes_mib).astype(np.int64)
    return Filling(
        jobs,
        idle[_CPUS],
        idle[_MEMORY],
        largest_mib,
        smallest_mib,
        np.pad(lacks.T, [(0, 0), (0, len(LIMITS) - len(RESOURCES))]),
    )


def _whole(values: Array) -> Array:
    """0 for what is no number."""
    if values.dtype == object:
        values = np.array([each if isinstance(each, int | float) else 0 for each in values])
    return values if values.dtype == np.int64 else np.ceil(np.nan_to_num(values).clip(0, 2**62)).astype(np.int64)
