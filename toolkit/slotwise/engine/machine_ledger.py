"""What is free on each machine, added up over time, for a replay that asks for it.

The ledger counts the same share of all that is free as wanted by waiting jobs, and `tally.wanted_s` is that share
added up over time. So a machine needs an entry only when what it has free changes, or when that loses its label.
"""

from slotwise.classad.vm import Array, compiled, inlined
from slotwise.engine.state import CPUS, DRAINING, IDLE, MEMORY, State

WANTED = IDLE
"""The column for all that is wanted, whatever its label. What is idle follows from the rest."""


@inlined
def count_free(state: State, machine: int, sizes: Array, sign: int) -> None:
    """The clock's reading is taken off when something becomes free, and added when it ceases to be."""
    if len(state.machine_seconds):
        tally, seconds = state.tally[0], state.machine_seconds[machine]
        for resource in (CPUS, MEMORY):
            if state.machines[machine].is_draining:
                seconds[resource, DRAINING] -= sign * sizes[resource] * tally.measured_s
            else:
                seconds[resource, WANTED] -= sign * sizes[resource] * tally.wanted_s[resource]


@compiled
def count_labels(state: State, slot: Array) -> None:
    """When the slot's labels end."""
    if len(state.machine_seconds):
        tally, seconds = state.tally[0], state.machine_seconds[slot.machine]
        for resource in (CPUS, MEMORY):
            span_s = tally.wanted_s[resource] - tally.labelled_at_s[resource]
            seconds[resource, slot.lines[resource]] += slot.labelled[resource] * span_s
