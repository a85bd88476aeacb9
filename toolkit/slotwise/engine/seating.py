"""The jobs' records for one replay, and each job's place in its lane."""

import math
from typing import NamedTuple

from slotwise.classad import vm
from slotwise.classad.vm import Array, compiled
from slotwise.engine.state import INDEX_MASK, NONE, Fate, State


class Jobs(NamedTuple):
    """Columns by row of the jobs table. A column of one cell stands for every row."""

    submit_s: Array
    runtime_s: Array
    evicted_after_s: Array
    peak_mib: Array
    request_mib: Array
    disk_kib: Array
    lane: Array
    precedence: Array
    """0 for the highest JobPrio."""
    is_rejected: Array


@compiled
def _cell(column: Array, row: int) -> float:
    return column[row if len(column) > 1 else 0]


@compiled
def seat(state: State, columns: Jobs, rows: Array, order: Array) -> None:
    """`rows` has each job's row, in the order of submission. `order` lists the jobs by precedence, if they differ."""
    for index, row in enumerate(rows):
        job, request_mib = state.jobs[index], columns.request_mib[row]
        job.row, job.index, job.lane, job.usage_kib = row, index, columns.lane[row], NONE
        job.submit_s, job.runtime_s, job.peak_mib = columns.submit_s[row], columns.runtime_s[row], columns.peak_mib[row]
        job.evicted_after_s, job.disk_kib = _cell(columns.evicted_after_s, row), _cell(columns.disk_kib, row)
        job.fate = Fate.REJECTED.value if _cell(columns.is_rejected, row) else Fate.NOT_SUBMITTED.value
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
