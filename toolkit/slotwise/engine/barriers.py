"""Quotas, ceilings and limits as they bear on single jobs: what each counts, and which of them holds a job back."""

import math

import numpy as np

from slotwise.classad import vm
from slotwise.classad.vm import Array, compiled, execute, inlined, real_of
from slotwise.engine.accounts import Barrier
from slotwise.engine.job_records import disk_kib_of
from slotwise.engine.state import CPUS, GPUS, MEMORY, NONE, State

_FIRST_REQUEST = 3


@compiled
def figure(state: State, program: Array, otherwise: float) -> float:
    """Run a program of the sharing image, whose registers have been filled in."""
    image = state.sharing.image
    execute(image, program[0], program[1], 0, 0)
    result = image.registers[program[2]]
    is_number = result.tag <= vm.REAL and math.isfinite(real_of(result.tag, result.bits))
    return real_of(result.tag, result.bits) if is_number else otherwise


@compiled
def _demand(state: State, job: Array, lane: Array) -> float:
    """What the schedd says that the job would cost. It drops the fraction."""
    requests = (lane.needs[CPUS], job.size_mib, disk_kib_of(state, job), lane.needs[GPUS])
    for place, request in enumerate(requests, _FIRST_REQUEST):
        state.sharing.image.registers[place].bits = request
    return np.floor(min(max(figure(state, state.sharing.terms[0].demand_program, lane.needs[CPUS]), 0.0), 2.0**31))


@compiled
def count_waiting(state: State, job: Array, lane: Array, sign: int) -> None:
    cohort, tally = state.sharing.cohorts[lane.cohort], state.tally[0]
    cohort.waiting[CPUS] += sign * lane.needs[CPUS]
    cohort.waiting[MEMORY] += sign * job.size_mib
    if cohort.is_capped:
        tally.capped[CPUS] += sign * lane.needs[CPUS]
        tally.capped[MEMORY] += sign * job.size_mib
    if len(state.sharing.groups) > 1:
        state.sharing.groups[cohort.group].idle_demand += sign * _demand(state, job, lane)


@compiled
def count_running(state: State, lane: Array, sign: int) -> None:
    span = state.sharing.cohorts[lane.cohort].takes
    for place in range(span[0], span[1]):
        take = state.sharing.takes[place]
        state.sharing.counters[take.counter].in_use += sign * take.amount


@inlined
def is_at_limit(state: State, cohort: Array) -> bool:
    for place in range(cohort.takes[0], cohort.takes[1]):
        take = state.sharing.takes[place]
        counter = state.sharing.counters[take.counter]
        if counter.in_use + take.amount > counter.size:
            return True
    return False


@inlined
def is_schedd_full(state: State, lane: Array) -> bool:
    return (
        lane.schedd != NONE and state.sharing.counters[lane.schedd].in_use >= state.sharing.counters[lane.schedd].size
    )


@inlined
def headroom(state: State, user: Array, usage: float) -> float:
    """What a submitter's ceiling leaves them. None of it counts unless some slot in the pool weighs no more."""
    left = user.ceiling - np.floor(usage)
    return left if left >= state.tally[0].least_weight else 0.0


@compiled
def _barrier(state: State, cohort: Array) -> Barrier:
    if is_at_limit(state, cohort):
        return Barrier.LIMIT
    if cohort.user != NONE and headroom(state, state.users[cohort.user], state.users[cohort.user].usage) == 0:
        return Barrier.CEILING
    group = state.sharing.groups[cohort.group]
    if len(state.sharing.groups) > 1 and not group.autoregroups and group.usage >= group.granted:
        return Barrier.QUOTA
    return Barrier.NONE


@compiled
def find_barriers(state: State) -> None:
    """After a cycle, tell what holds each cohort's waiting jobs back."""
    tally, most_cpus = state.tally[0], 0
    tally.capped[CPUS], tally.capped[MEMORY] = 0, 0
    for cohort in state.sharing.cohorts:
        cohort.barrier = _barrier(state, cohort).value if cohort.waiting[CPUS] else Barrier.NONE.value
        cohort.is_capped = cohort.barrier != Barrier.NONE
        if cohort.barrier == Barrier.QUOTA:
            cohort.is_capped = state.sharing.groups[cohort.group].is_capped
        if cohort.is_capped:
            tally.capped[CPUS] += cohort.waiting[CPUS]
            tally.capped[MEMORY] += cohort.waiting[MEMORY]
            if cohort.waiting[CPUS] > most_cpus:
                most_cpus, tally.main_barrier = cohort.waiting[CPUS], cohort.barrier
