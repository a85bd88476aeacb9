"""Labelling what is free, and adding it up over time. What is in slots is booked later, from the attempts."""

import numpy as np

from slotwise.classad.vm import Array, compiled, inlined
from slotwise.engine import machine_ledger, queues
from slotwise.engine.accounts import Barrier
from slotwise.engine.state import (
    CPUS,
    DRAINING,
    FRAGMENT,
    FREE_LINES,
    IDLE,
    MEMORY,
    RESOURCES,
    SCHEDULING,
    SLOT_RESOURCES,
    STRANDED,
    TIME_BINS,
    WITHHELD,
    State,
)

_RESOURCE_COUNT = len(RESOURCES)
_NO_BARRIER = Barrier.NONE.value
_BLAMING_LINES = tuple(line for line in range(SCHEDULING, WITHHELD) if line != STRANDED + CPUS)


@inlined
def _needs_no_more(shape: Array, other: Array) -> bool:
    """Only a shape behind the same barrier can stand for another."""
    is_within = (shape.barrier == other.barrier) & (shape.is_capped == other.is_capped)
    for resource in range(_RESOURCE_COUNT):
        is_within &= shape.needs[resource] <= other.needs[resource]  # A branch would be slower.
    return is_within


@inlined
def _add_to_front(front: Array, count: int) -> int:
    """Weigh the shape that follows the first so many. Returns how many there are then."""
    shape, kept = front[count], 0
    for other in front[:count]:
        if _needs_no_more(other, shape):
            return count
    for other in front[:count]:
        if not _needs_no_more(shape, other):
            front[kept] = other
            kept += 1
    front[kept] = shape
    return kept + 1


@compiled
def _gather_front(state: State) -> int:
    """Fill `front` with the waiting shapes that no other undercuts in every resource. They decide all labels."""
    count = 0
    for user in state.users:
        state.tally[0].effort += user.waiting_lanes
        for lane_index in state.user_lanes[user.lanes : user.lanes + user.waiting_lanes]:
            lane, shape = state.lanes[lane_index], state.front[count]
            for resource in range(_RESOURCE_COUNT):
                shape.needs[resource] = lane.needs[resource]
            shape.needs[MEMORY] = queues.smallest_mib(state, lane)
            cohort = state.sharing.cohorts[lane.cohort]
            shape.barrier, shape.is_capped = cohort.barrier, cohort.is_capped
            count = _add_to_front(state.front, count)
    return count


@compiled
def _line_if_nothing_fits(front: Array) -> int:
    """For what is free beside a free core. If all that waits is capped, its size is not why it stays free."""
    barrier = _NO_BARRIER
    for shape in front:
        if not shape.is_capped:
            return FRAGMENT
        barrier = min(barrier, shape.barrier)
    return WITHHELD + barrier


@inlined
def _line(front: Array, free: Array, vm_free: Array, resource: int, if_nothing_fits: int) -> int:
    """Where several resources are lacking, the job that lacks fewest names the first of them.

    What a job behind a barrier would fit is withheld. A capped job would not start with more memory either, so it
    strands nothing beside a free core.
    """
    line, fewest = if_nothing_fits if free[CPUS] else FRAGMENT, _RESOURCE_COUNT
    for shape in front:
        if shape.needs[resource] > free[resource]:
            continue
        lacks, first = 0, 0
        for other in range(_RESOURCE_COUNT - 1, -1, -1):
            if shape.needs[other] > (free[other] if other < SLOT_RESOURCES else vm_free[other - SLOT_RESOURCES]):
                lacks, first = lacks + 1, other
        if lacks == 0 and shape.barrier == _NO_BARRIER:
            return SCHEDULING
        if lacks and shape.is_capped and free[CPUS]:
            continue
        own_line = STRANDED + first if lacks else WITHHELD + shape.barrier
        if lacks < fewest or (lacks == fewest and own_line < line):
            line, fewest = own_line, lacks
    return line


@compiled
def drop_labels(state: State) -> None:
    tally = state.tally[0]
    if tally.has_labels:
        tally.has_labels = False
        if len(state.machine_seconds):
            for slot in state.slots:
                machine_ledger.count_labels(state, slot)
        for resource in (CPUS, MEMORY):
            for line in range(SCHEDULING, FREE_LINES):
                tally.unlabelled[resource] += tally.labelled[resource, line]
                tally.labelled[resource, line] = 0


@compiled
def drop_labels_of(state: State, slot: Array) -> None:
    tally = state.tally[0]
    if tally.has_labels:
        machine_ledger.count_labels(state, slot)
        for resource in (CPUS, MEMORY):
            tally.labelled[resource, slot.lines[resource]] -= slot.labelled[resource]
            tally.unlabelled[resource] += slot.labelled[resource]
            slot.labelled[resource] = 0


@compiled
def count_as_draining(state: State, sizes: Array, sign: int) -> None:
    """If they had a label, `label` must follow."""
    tally = state.tally[0]
    for resource in (CPUS, MEMORY):
        tally.labelled[resource, DRAINING] += sign * sizes[resource]
        tally.unlabelled[resource] -= sign * sizes[resource]


@compiled
def label(state: State) -> None:
    """After a cycle, judge what each slot has free against the jobs that still wait."""
    tally = state.tally[0]
    drop_labels(state)
    if tally.waiting[CPUS] == 0:
        return
    front, tally.has_labels = state.front[: _gather_front(state)], True
    if_nothing_fits = _line_if_nothing_fits(front)
    tally.labelled_at_s[CPUS], tally.labelled_at_s[MEMORY] = tally.wanted_s[CPUS], tally.wanted_s[MEMORY]
    keeps_own_labels = len(state.moves) > 0 or len(state.machine_seconds) > 0
    for slot in state.slots:
        if keeps_own_labels:
            slot.labelled[CPUS] = slot.labelled[MEMORY] = 0
        for resource in (CPUS, MEMORY):
            if slot.free[resource] and not (tally.draining and state.machines[slot.machine].is_draining):
                vm_free = state.machines[slot.machine].vm_free
                line = _line(front, slot.free, vm_free, resource, if_nothing_fits)
                if keeps_own_labels:
                    slot.lines[resource], slot.labelled[resource] = line, slot.free[resource]
                tally.labelled[resource, line] += slot.free[resource]
                tally.unlabelled[resource] -= slot.free[resource]


@compiled
def _book_as_withheld(tally: Array, line_seconds: Array, resource: int, share: float, seconds: float) -> None:
    """No more is stranded, or awaits a cycle, than the jobs that are not capped ask for. The rest is withheld."""
    blamed = 0.0
    for line in _BLAMING_LINES:
        blamed += tally.labelled[resource, line] * share
    excess = blamed - (tally.waiting[resource] - tally.capped[resource])
    if excess > 0:
        line_seconds[WITHHELD + tally.main_barrier] += excess * seconds
        for line in _BLAMING_LINES:
            moved = tally.labelled[resource, line] * share * seconds * (excess / blamed)
            line_seconds[line] = max(line_seconds[line] - moved, 0.0)


@inlined
def _book(tally: Array, free_seconds: Array, seconds: float, lines: int) -> None:
    labelled_lines = range(SCHEDULING, lines if tally.has_labels else SCHEDULING)
    for resource in (CPUS, MEMORY):
        free = tally.unlabelled[resource]
        free_seconds[resource, DRAINING] += tally.labelled[resource, DRAINING] * seconds
        for line in labelled_lines:
            free += tally.labelled[resource, line]
        wanted = min(free, tally.waiting[resource])
        free_seconds[resource, IDLE] += (free - wanted) * seconds
        if wanted:
            share_s = seconds * wanted / free
            tally.wanted_s[resource] += share_s
            free_seconds[resource, SCHEDULING] += tally.unlabelled[resource] * share_s
            for line in labelled_lines:
                free_seconds[resource, line] += tally.labelled[resource, line] * share_s
            if tally.capped[resource]:
                _book_as_withheld(tally, free_seconds[resource], resource, wanted / free, seconds)


@compiled
def _double_the_bins(state: State) -> None:
    bins = state.free_seconds
    for index in range(TIME_BINS):
        for resource in (CPUS, MEMORY):
            for line in range(FREE_LINES):
                inside = 2 * index < TIME_BINS
                merged = bins[2 * index, resource, line] + bins[2 * index + 1, resource, line] if inside else 0.0
                bins[index, resource, line] = merged
    state.tally[0].bin_s *= 2


@compiled
def catch_up(state: State) -> None:
    """Book the time until now. Call it before anything changes what is free or what waits."""
    tally, settings = state.tally[0], state.settings[0]
    until_s = min(tally.now_s, settings.measure_until_s) - settings.measure_from_s
    while tally.measured_s < until_s:
        if tally.bin == TIME_BINS:
            _double_the_bins(state)
            tally.bin //= 2
        bin_end_s = (tally.bin + 1) * tally.bin_s
        seconds = min(until_s, bin_end_s) - tally.measured_s
        if state.sharing.terms[0].has_barriers:
            _book(tally, state.free_seconds[tally.bin], seconds, FREE_LINES)
        else:  # With a constant, its loops are unrolled.
            _book(tally, state.free_seconds[tally.bin], seconds, WITHHELD)
        tally.measured_s = min(until_s, bin_end_s)
        tally.bin += tally.measured_s == bin_end_s


@compiled
def close_machines(state: State) -> None:
    if len(state.machine_seconds):
        drop_labels(state)
        for slot in state.slots:
            machine_ledger.count_free(state, slot.machine, slot.free, -1)


@compiled
def _watch_ram(state: State, machine: Array, until_s: float) -> None:
    """Record how far and how long the running jobs' peaks have passed the machine's RAM."""
    settings = state.settings[0]
    seconds = min(until_s, settings.measure_until_s) - max(machine.since_s, settings.measure_from_s)
    above_mib = machine.peaks_mib - machine.ram_mib
    if seconds > 0 and above_mib > 0:
        machine.above_ram_s += seconds
        machine.above_ram_mib_s += above_mib * seconds
        machine.worst_above_ram_mib = max(machine.worst_above_ram_mib, above_mib)
    machine.since_s = until_s


@compiled
def add_to_peaks(state: State, machine: Array, change_mib: float, at_s: float) -> None:
    """Now, or when a job will have started. Jobs whose starts are under way together count from the first of them."""
    now_s = state.tally[0].now_s
    if machine.starting_mib and machine.starting_s <= now_s:
        _watch_ram(state, machine, machine.starting_s)
        machine.peaks_mib, machine.starting_mib = machine.peaks_mib + machine.starting_mib, 0.0
    _watch_ram(state, machine, now_s)
    change_mib = np.rint(change_mib * 1024) / 1024  # Whole KiB, so that the running sum is exact.
    if at_s <= now_s:
        machine.peaks_mib += change_mib
    else:
        machine.starting_s = min(machine.starting_s, at_s) if machine.starting_mib else at_s
        machine.starting_mib += change_mib
