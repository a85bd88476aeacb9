"""Dividing each attempt's slot into the ledger's lines, and adding those up over time."""

import math
from typing import NamedTuple

from slotwise.classad.entry_points import entry_point
from slotwise.classad.vm import Array, compiled, inlined
from slotwise.engine.state import CPUS, MEMORY, Outcome

SLOT_LINES = ("used", "unmeasured", "over_request", "default", "rounding", "oversized_slot", "lost", "starting")
_USED, _UNMEASURED, _OVER_REQUEST, _DEFAULT, _ROUNDING, _OVERSIZED, _LOST, _STARTING = range(len(SLOT_LINES))


class Uses(NamedTuple):
    """Columns by row of the jobs table."""

    cpus: Array
    peak_mib: Array
    used_default: Array


@inlined
def _book(seconds: Array, attempt: Array, uses: Uses, row: int, is_lost: bool, length_s: float) -> None:
    size, fitted = float(attempt.slot_mib), float(attempt.fitted_mib)
    if is_lost:
        seconds[MEMORY, _LOST] += size * length_s
        seconds[CPUS, _LOST] += attempt.slot_cpus * length_s
        return
    requested = min(attempt.request_mib, fitted) if attempt.request_mib > 0 else 0.0
    is_measured = not math.isnan(uses.peak_mib[row])
    used = min(uses.peak_mib[row], size) if is_measured else requested
    seconds[MEMORY, _USED if is_measured else _UNMEASURED] += used * length_s
    seconds[MEMORY, _DEFAULT if uses.used_default[row] else _OVER_REQUEST] += max(requested - used, 0.0) * length_s
    seconds[MEMORY, _ROUNDING] += max(fitted - max(requested, used), 0.0) * length_s
    seconds[MEMORY, _OVERSIZED] += (size - max(fitted, used)) * length_s
    requested_cpus = min(uses.cpus[row], attempt.fitted_cpus)
    seconds[CPUS, _USED] += requested_cpus * length_s
    seconds[CPUS, _ROUNDING] += (attempt.fitted_cpus - requested_cpus) * length_s
    seconds[CPUS, _OVERSIZED] += (attempt.slot_cpus - attempt.fitted_cpus) * length_s


@compiled
def _book_all(seconds: Array, edges_s: Array, attempts: Array, rows: Array, uses: Uses) -> None:
    first_bin = 0
    for attempt in attempts:  # They are in the order of their matches.
        while first_bin < len(seconds) and edges_s[first_bin + 1] <= attempt.matched_s:
            first_bin += 1
        is_lost = attempt.outcome != Outcome.FINISHED and attempt.end_s <= edges_s[-1]
        for index in range(first_bin, len(seconds)):
            if attempt.end_s <= edges_s[index]:
                break
            from_s, until_s = max(attempt.matched_s, edges_s[index]), min(attempt.end_s, edges_s[index + 1])
            running_from_s = min(max(attempt.start_s, from_s), until_s)
            seconds[index, MEMORY, _STARTING] += attempt.slot_mib * (running_from_s - from_s)
            seconds[index, CPUS, _STARTING] += attempt.slot_cpus * (running_from_s - from_s)
            _book(seconds[index], attempt, uses, rows[attempt.job], is_lost, until_s - running_from_s)


@entry_point
def book_slots(seconds: Array, edges_s: Array, attempts: Array, rows: Array, uses: Uses) -> None:
    """Add to `seconds`, which is by time bin, resource and line. The last edge is the end of the window."""
    _book_all(seconds, edges_s, attempts, rows, uses)
