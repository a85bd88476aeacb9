"""The jobs' records for one replay, each job's place in its lane, and what it reads from the table's columns."""

import math

from slotwise.classad import vm
from slotwise.classad.vm import Array, compiled, inlined
from slotwise.engine.state import NONE, Fate, State


@inlined
def cell(column: Array, row: int) -> float:
    return column[row if len(column) > 1 else 0]


@inlined
def disk_kib_of(state: State, job: Array) -> int:
    return int(cell(state.columns.disk_kib, job.row))


@inlined
def submit_s_of(state: State, job_index: int) -> float:
    return state.admissions_s[job_index] if len(state.admissions_s) else state.columns.submit_s[state.rows[job_index]]


@inlined
def job_ranked(state: State, rank: int) -> int:
    return state.by_rank[rank] if len(state.by_rank) else rank


@compiled
def seat(state: State) -> None:
    columns = state.columns
    for index, row in enumerate(state.rows):
        job, request_mib = state.jobs[index], columns.request_mib[row]
        job.row, job.index, job.lane, job.usage_kib = row, index, columns.lane[row], NONE
        job.fate = Fate.REJECTED.value if cell(columns.is_rejected, row) else Fate.NOT_SUBMITTED.value
        job.request_tag = vm.UNDEFINED if math.isnan(request_mib) else vm.INTEGER
        job.request_bits = 0 if math.isnan(request_mib) else math.ceil(request_mib)  # as condor_submit rounds
        if not len(state.by_rank):
            _take_place(state, job, index)
    for rank, index in enumerate(state.by_rank):
        _take_place(state, state.jobs[index], rank)


@compiled
def _take_place(state: State, job: Array, rank: int) -> None:
    lane = state.lanes[job.lane]
    job.place, lane.cursor = lane.cursor, lane.cursor + 1
    state.lane_jobs[lane.jobs + job.place] = rank
