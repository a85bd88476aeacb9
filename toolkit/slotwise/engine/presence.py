"""Machines that join the pool, and leave it. One that is away has nothing free, so nothing of it is offered."""

import math

from slotwise.classad.vm import compiled
from slotwise.engine import defrag, ledger, machine_ledger, schedd
from slotwise.engine.state import CPUS, MEMORY, SLOT_RESOURCES, State


@compiled
def next_move_s(state: State) -> float:
    done = state.tally[0].moves
    return state.moves[done].at_s if done < len(state.moves) else math.inf


@compiled
def move_machine(state: State) -> None:
    """One that leaves is empty by now, since no attempt is foreseen to last longer than its machine."""
    tally = state.tally[0]
    machine = state.machines[state.moves[tally.moves].machine]
    ledger.catch_up(state)
    machine.is_present = not machine.is_present
    sign = 1 if machine.is_present else -1
    for slot in state.slots[machine.first_slot : machine.first_slot + machine.slot_count]:
        ledger.drop_labels_of(state, slot)
        machine_ledger.count_free(state, slot.machine, slot.size, sign)
        slot.appraised = False
        for resource in range(SLOT_RESOURCES):
            slot.free[resource] += sign * slot.size[resource]
        for resource in (CPUS, MEMORY):
            tally.unlabelled[resource] += sign * slot.size[resource]
        tally.pool_cpus += sign * slot.size[CPUS]
    tally.moves, tally.vain_draws = tally.moves + 1, 0
    defrag.wake_defrag(state)
    schedd.wake_negotiator(state)
