"""The jobs' records for one replay, and each job's place in its lane."""

import math

from slotwise.classad import vm
from slotwise.classad.vm import Array, compiled
from slotwise.engine.state import INDEX_MASK, NONE, Fate, State


@compiled
def cell(column: Array, row: int) -> float:
    return column[row if len(column) > 1 else 0]


@compiled
def seat(state: State, order: Array) -> None:
    """`order` lists the jobs by precedence, if they differ."""
    columns, rows = state.columns, state.rows
    for index, row in enumerate(rows):
        job, request_mib = state.jobs[index], columns.request_mib[row]
        job.row, job.index, job.lane, job.usage_kib = row, index, columns.lane[row], NONE
        state.submits_s[index], job.disk_kib = columns.submit_s[row], cell(columns.disk_kib, row)
        job.fate = Fate.REJECTED.value if cell(columns.is_rejected, row) else Fate.NOT_SUBMITTED.value
        job.request_tag = vm.UNDEFINED if math.isnan(request_mib) else vm.INTEGER
        job.request_bits = 0 if math.isnan(request_mib) else math.ceil(request_mib)  # as condor_submit rounds
        if not len(order):
            _take_place(state, job, 0)
    for index in order:
        _take_place(state, state.jobs[index], columns.precedence[rows[index]])


@compiled
def _take_place(state: State, job: Array, precedence: int) -> None:
    lane = state.lanes[job.lane]
    job.place, lane.cursor = lane.cursor, lane.cursor + 1
    state.lane_jobs[lane.jobs + job.place] = job.index + precedence * (INDEX_MASK + 1)
