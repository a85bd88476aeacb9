"""Under a control: whom its knob touches, or what it comes to on the class that is shown."""

from slotwise.errors import excerpt
from slotwise.figures import counted
from slotwise.model.full_machine import FullMachine, pool_of_one
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.rules.submit.memory import DEFAULT_REQUEST
from slotwise.views.explorer.hardware import FIELDS
from slotwise.views.explorer.state import State


def readings(state: State, class_name: str) -> dict[str, str]:
    """By knob."""
    history, pool = state.history, state.history.pool_of(state.candidate)
    row, users = history.row_of(state.change.hardware, class_name), history.default_users
    slots, touched = pool.slots_of(row["name"]), int((users.certain | users.presumed).sum())
    default = f"Applies to {touched:,} of {counted(len(history.jobs), 'job')}."
    if users.presumed.any():
        default = f"{default[:-1]}, unless they typed {users.number_mib}."
    rounding = "Each request is rounded up to a multiple of this, in MiB."
    return {
        DEFAULT_REQUEST: default if touched else "No job used the default, so this history cannot tell.",
        MODIFY_MEMORY: rounding if slots["partitionable"].any() else "No effect here: the slots are static.",
        "MEMORY": f"{slots['memory_mib'].sum():,} MiB in slots, on {row['ram_mib']:,} MiB of RAM.",
    }


def idle_hardware(state: State) -> list[str]:
    """On cores and RAM that are added to a class, and that its config does not offer to jobs."""
    history, sentences = state.history, []
    inventory, pools = history.inventory, (history.todays_pool, history.pool_of(state.candidate))
    for new in (each for each in state.change.hardware if each.count):
        old = inventory.classes[new.like or new.name]
        before, after = (
            pool.slots_of(inventory.row_name(each.name)) for pool, each in zip(pools, (old, new), strict=True)
        )
        for field, column, knob in (("cpus", "cpus", "NUM_CPUS"), ("ram_mib", "memory_mib", "MEMORY")):
            if getattr(new, field) > getattr(old, field) and after[column].sum() <= before[column].sum():
                cause = f"On {excerpt(new.name)} the config offers jobs none of the new {FIELDS[field]}"
                sentences.append(f"{cause}. See its `{knob}` and its slot types.")
    return sentences


def vms_reading(state: State, class_name: str, vm_memory_mib: int) -> str:
    row = state.history.row_of(state.change.hardware, class_name)
    room = FullMachine(state.proposal, pool_of_one(state.proposal, row, state.baseline)).room_for_vms(vm_memory_mib)
    if not room.budget_mib:
        return f"With a budget, up to {counted(room.in_slots, 'VM')} of {vm_memory_mib:,} MiB would fit."
    return f"{counted(room.vms, 'VM') if room.vms else 'No VM'} of {vm_memory_mib:,} MiB would fit on such a machine."
