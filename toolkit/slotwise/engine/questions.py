"""Putting a job and a slot to the compiled rules."""

import math

from slotwise.classad import vm
from slotwise.classad.vm import Array, Tagged, compiled, execute, real_of
from slotwise.engine import queues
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
    Rule,
    State,
)
from slotwise.rules import attributes

_REQUEST, _USAGE, _STARTS, _RETRIES = map(
    attributes.CHANGING.index, (attributes.REQUEST_MEMORY, attributes.USAGE_KIB, attributes.STARTS, attributes.RETRIES)
)


@compiled
def _set(registers: Array, register: int, tag: int, bits: int) -> None:
    registers[register, 0], registers[register, 1] = tag, bits


@compiled
def ask(state: State, rule: int, job: Array, slot_index: int, sizes: Array, vm_budget: Array) -> Array:
    """Run a rule for a job on a slot that shows these sizes. Returns the program, for reading its results."""
    program = state.programs[state.lanes[job.lane].form, state.slots[slot_index].form, rule + 0]
    registers = state.image.registers
    for resource in range(SLOT_RESOURCES):
        _set(registers, resource, vm.INTEGER, sizes[resource])
    _set(registers, VM_MEMORY, vm.INTEGER, vm_budget[0])
    _set(registers, VM_COUNT, vm.INTEGER, vm_budget[1])
    _set(registers, _REQUEST, job.request_tag, job.request_bits)
    _set(registers, _USAGE, vm.UNDEFINED if job.usage_kib == NONE else vm.INTEGER, max(job.usage_kib, 0))
    _set(registers, _STARTS, vm.INTEGER, job.starts)
    _set(registers, _RETRIES, vm.INTEGER, job.retries)
    if program.start < program.stop:
        execute(state.image, program.start, program.stop, job.row, slot_index)
    return program


@compiled
def ask_now(state: State, rule: int, job: Array, slot_index: int, sizes: Array) -> Array:
    return ask(state, rule, job, slot_index, sizes, state.machines[state.slots[slot_index].machine].vm_free)


@compiled
def ask_if_empty(state: State, rule: int, job: Array, slot_index: int) -> Array:
    slot = state.slots[slot_index]
    return ask(state, rule, job, slot_index, slot.size, state.machines[slot.machine].vm_size)


@compiled
def answer(state: State, program: Array, index: int) -> Tagged:
    register = program.results[index]
    return state.image.registers[register, 0], state.image.registers[register, 1]


@compiled
def number(state: State, program: Array, index: int, otherwise: float) -> float:
    tag, bits = answer(state, program, index)
    return real_of(tag, bits) if tag <= vm.REAL and not math.isnan(real_of(tag, bits)) else otherwise


@compiled
def is_true(state: State, program: Array, index: int) -> bool:
    return number(state, program, index, 0.0) != 0


@compiled
def has_room_but_for_memory(lane: Array, sizes: Array, vm_budget: Array) -> bool:
    needs = lane.needs
    return (
        needs[CPUS] <= sizes[CPUS]
        and needs[DISK] <= sizes[DISK]
        and needs[GPUS] <= sizes[GPUS]
        and needs[VM_MEMORY] <= vm_budget[0]
        and needs[VM_COUNT] <= vm_budget[1]
    )


@compiled
def room_mib(lane: Array, sizes: Array) -> int:
    """The largest job of the lane that these sizes could take."""
    return sizes[MEMORY] if lane.size_binds or sizes[MEMORY] == 0 else ENDLESS


@compiled
def first_job_for(state: State, rule: Rule, user_index: int, slot_index: int, sizes: Array) -> int:
    """The user's first waiting job that matches a slot of these sizes; NONE if there is none."""
    user, vm_budget = state.users[user_index], state.machines[state.slots[slot_index].machine].vm_free
    first = len(state.jobs)
    for position in range(user.lanes, user.lanes + user.waiting_lanes):
        lane = state.lanes[state.user_lanes[position]]
        if not has_room_but_for_memory(lane, sizes, vm_budget):
            continue
        place = queues.first_place(state.trees, lane, 0, room_mib(lane, sizes))
        while place != NONE and state.lane_jobs[lane.jobs + place] < first:
            candidate = state.lane_jobs[lane.jobs + place]
            has_disk = state.jobs[candidate].disk_kib <= sizes[DISK]
            if has_disk and is_true(state, ask(state, rule, state.jobs[candidate], slot_index, sizes, vm_budget), 0):
                first = candidate
            elif has_disk and lane.alike:
                break
            else:
                place = queues.first_place(state.trees, lane, place + 1, room_mib(lane, sizes))
    return first if first < len(state.jobs) else NONE
