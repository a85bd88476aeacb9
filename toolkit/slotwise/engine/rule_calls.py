"""Putting a job and a slot to the compiled rules."""

import math

import numpy as np

from slotwise.classad import vm
from slotwise.classad.vm import Array, Tagged, compiled, execute, inlined, real_of
from slotwise.engine import queues
from slotwise.engine.job_records import disk_kib_of, job_ranked, submit_s_of
from slotwise.engine.state import (
    CPUS,
    DISK,
    ENDLESS,
    GPUS,
    MEMORY,
    NONE,
    SLOT_RESOURCES,
    VM_COUNT,
    VM_MEMORY,
    State,
)
from slotwise.rules import attributes

_REQUEST, _USAGE, _STARTS, _RETRIES = map(
    attributes.CHANGING.index, (attributes.REQUEST_MEMORY, attributes.USAGE_KIB, attributes.STARTS, attributes.RETRIES)
)


_NOW, _QUEUED, _ENTERED, _WALL, _LAST_SLOT, _HOLDS, _HOLD, _, _LAST_HOLD, _, _DRAINING, *_OF_ATTEMPTS = map(
    attributes.CHANGING.index, attributes.SELDOM_READ
)
_FIRST_START, _LATEST_START, _PREVIOUS_START, _STOPPED, _LAST_WALL, _CLAIMED, _EARLIER_USAGE = _OF_ATTEMPTS


@compiled
def set_register(registers: Array, register: int, tag: int, bits: int) -> None:
    registers[register].tag, registers[register].bits = tag, bits


@compiled
def _set_integer(registers: Array, register: int, is_defined: bool, value: int) -> None:
    set_register(registers, register, vm.INTEGER if is_defined else vm.UNDEFINED, value if is_defined else 0)


@compiled
def life_of(state: State, job: Array) -> Array:
    return state.lives[job.index if state.settings[0].tracks_lives else 0]


@compiled
def _set_seldom_read(state: State, job: Array, slot_index: int) -> None:
    registers, life, tally = state.image.registers, life_of(state, job), state.tally[0]
    # Dates are whole seconds. Counting from the last change of status keeps rounding out of the time since then.
    entered_s = math.floor(life.entered_s)
    since_s = math.floor(tally.now_s - life.entered_s + tally.ahead_s + 1e-6)
    set_register(registers, _NOW, vm.INTEGER, entered_s + since_s)
    set_register(registers, _QUEUED, vm.INTEGER, math.floor(submit_s_of(state, job.index)))
    set_register(registers, _ENTERED, vm.INTEGER, entered_s)
    set_register(registers, _WALL, vm.REAL, int(np.float64(life.earlier_wall_s).view(np.int64)))
    _set_integer(registers, _LAST_SLOT, life.last_slot_mib > 0, life.last_slot_mib)
    _set_integer(registers, _HOLDS, life.holds > 0, int(life.holds))
    for index in range(2):
        _set_integer(registers, _HOLD + index, life.hold[0] > 0, int(life.hold[index]))
        _set_integer(registers, _LAST_HOLD + index, life.last_hold[0] > 0, int(life.last_hold[index]))
    _set_integer(registers, _FIRST_START, job.starts > 0, math.floor(life.first_start_s))
    _set_integer(registers, _LATEST_START, job.starts > 0, math.floor(life.latest_start_s))
    _set_integer(registers, _PREVIOUS_START, job.starts > 1, math.floor(life.previous_start_s))
    _set_integer(registers, _STOPPED, life.stops > 0, math.floor(life.stopped_s))
    _set_integer(registers, _LAST_WALL, life.stops > 0, round(life.last_wall_s))
    _set_integer(registers, _CLAIMED, job.starts > 0, math.floor(life.claimed_s))
    _set_integer(registers, _EARLIER_USAGE, life.earlier_usage_kib > 0, life.earlier_usage_kib)
    is_draining = state.machines[state.slots[slot_index].machine].is_draining
    set_register(registers, _DRAINING, vm.BOOLEAN if is_draining else vm.UNDEFINED, int(is_draining))


@compiled
def program_for(state: State, rule: int, job: Array, slot_index: int) -> Array:
    return state.programs[state.lanes[job.lane].form, state.slots[slot_index].form, rule]


@inlined
def ask(state: State, rule: int, job: Array, slot_index: int, sizes: Array, vm_budget: Array) -> Array:
    """Run a rule for a job on a slot that shows these sizes. Returns the program, for reading its results."""
    program = program_for(state, rule, job, slot_index)
    state.tally[0].effort += 1
    if program.reads_changing:
        _set_changing(state, job, sizes, vm_budget)
    if program.reads_seldom_read:
        _set_seldom_read(state, job, slot_index)
    if program.start < program.stop:
        execute(state.image, program.start, program.stop, job.row, np.int64(slot_index))  # type: ignore[arg-type]
    return program


@inlined
def _set_changing(state: State, job: Array, sizes: Array, vm_budget: Array) -> None:
    registers = state.image.registers
    for resource in range(SLOT_RESOURCES):
        registers[resource].bits = sizes[resource]
    registers[VM_MEMORY].bits, registers[VM_COUNT].bits = vm_budget[0], vm_budget[1]
    registers[_STARTS].bits, registers[_RETRIES].bits = job.starts, job.retries
    set_register(registers, _REQUEST, job.request_tag, job.request_bits)
    _set_integer(registers, _USAGE, job.usage_kib != NONE, job.usage_kib)


@inlined
def ask_now(state: State, rule: int, job: Array, slot_index: int, sizes: Array) -> Array:
    return ask(state, rule, job, slot_index, sizes, state.machines[state.slots[slot_index].machine].vm_free)


@inlined
def ask_if_empty(state: State, rule: int, job: Array, slot_index: int) -> Array:
    slot = state.slots[slot_index]
    return ask(state, rule, job, slot_index, slot.size, state.machines[slot.machine].vm_size)


@compiled
def answer(state: State, program: Array, index: int) -> Tagged:
    register = state.image.registers[program.results[index]]
    return register.tag, register.bits


@compiled
def number(state: State, program: Array, index: int, otherwise: float) -> float:
    tag, bits = answer(state, program, index)
    return real_of(tag, bits) if tag <= vm.REAL and not math.isnan(real_of(tag, bits)) else otherwise


@compiled
def is_true(state: State, program: Array, index: int) -> bool:
    tag, bits = answer(state, program, index)
    return bits != 0 if tag < vm.REAL else number(state, program, index, 0.0) != 0


@inlined
def has_room_but_for_memory(lane: Array, sizes: Array, vm_budget: Array) -> bool:
    needs = lane.needs
    return (
        lane.least_cpus <= sizes[CPUS]
        and needs[DISK] <= sizes[DISK]
        and needs[GPUS] <= sizes[GPUS]
        and needs[VM_MEMORY] <= vm_budget[0]
        and needs[VM_COUNT] <= vm_budget[1]
    )


@inlined
def room_mib(lane: Array, sizes: Array) -> int:
    """The largest job of the lane that these sizes could take."""
    return sizes[MEMORY] if lane.size_binds or sizes[MEMORY] == 0 else ENDLESS


@compiled
def has_room_to_consume(state: State, job: Array, slot: Array, sizes: Array, vm_budget: Array) -> bool:
    """Whether the job fits. Under a consumption policy it is for MATCH to compare cores, memory and disk."""
    lane = state.lanes[job.lane]
    if slot.has_consumption_policy:
        needs = lane.needs
        return needs[GPUS] <= sizes[GPUS] and needs[VM_MEMORY] <= vm_budget[0] and needs[VM_COUNT] <= vm_budget[1]
    has_room = has_room_but_for_memory(lane, sizes, vm_budget)
    return has_room and disk_kib_of(state, job) <= sizes[DISK] and job.size_mib <= room_mib(lane, sizes)


@compiled
def first_job_for(state: State, rule: int, holder: Array, limit_text: int, slot_index: int, sizes: Array) -> int:
    """The first waiting job with these limits that matches a slot of these sizes; NONE if there is none.

    It must have the submitter and the schedd of `holder`, the lane for which the slot was matched.
    """
    user, vm_budget = state.users[holder.user], state.machines[state.slots[slot_index].machine].vm_free
    first = ENDLESS
    for position in range(user.lanes, user.lanes + user.waiting_lanes):
        lane = state.lanes[state.user_lanes[position]]
        is_barred = lane.limit_text != limit_text or lane.schedd != holder.schedd
        if is_barred or not has_room_but_for_memory(lane, sizes, vm_budget):
            continue
        most_mib = room_mib(lane, sizes)
        place = queues.first_place(state.trees, lane, 0, most_mib)
        while place != NONE and state.lane_jobs[lane.jobs + place] < first:
            candidate = state.lane_jobs[lane.jobs + place]
            job = state.jobs[job_ranked(state, candidate)]
            has_disk = disk_kib_of(state, job) <= sizes[DISK]
            if has_disk and is_true(state, ask(state, rule, job, slot_index, sizes, vm_budget), 0):
                first = candidate
            elif has_disk and lane.alike and not lane.reads_size:
                break
            else:
                most_mib = job.size_mib - 1 if has_disk and lane.alike else most_mib
                place = queues.first_place(state.trees, lane, place + 1, most_mib)
    return NONE if first == ENDLESS else job_ranked(state, first)
