"""What a policy makes of an inventory before any job arrives: its slots, and room for VMs."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.inputs.remarks import notes_of
from slotwise.policy.policy import Policy
from slotwise.policy.unmodelled import unmodelled_lines
from slotwise.rules import attributes as var
from slotwise.studies.pool import Pool, build_pool
from slotwise.studies.probe import Probe


def slots(policy: Policy, machines: pd.DataFrame) -> pd.DataFrame:
    """The slots that the machines advertise when empty: machine, slot, kind, cpus, memory_mib.

    A slot that does not fit and that HTCondor advertises as broken has no cores and no memory.
    `.attrs["notes"]` says why, and lists the config lines that were left out.
    """
    pool = build_pool(policy, machines)
    table = pd.DataFrame(
        {
            "machine": pool.machines["machine"].array.take(pool.slots["machine_row"]),
            "slot": pool.slots["slot"],
            "kind": pd.array(["static", "partitionable"], dtype="str").take(pool.slots["partitionable"]),
            "cpus": pool.slots["cpus"],
            "memory_mib": pool.slots["memory_mib"],
        }
    )
    table.attrs["notes"] = [*notes_of(machines), *unmodelled_lines(policy.config), *pool.notes]
    return table


def vms(policy: Policy, machines: pd.DataFrame, vm_memory_mib: int) -> pd.DataFrame:
    """How many VMs of one size, with a core each, fit on an empty machine of each class.

    Columns: name, count, vms_that_fit, vm_memory_left_mib (of VM_MEMORY), host_memory_left_mib (of the RAM), and
    limited_by, which names all that stands in the way of one more VM.
    """
    if not isinstance(vm_memory_mib, Real) or not 1 <= vm_memory_mib <= 2**31:
        raise InputError(f"{excerpt(vm_memory_mib)} is not the size of a VM", "Give a positive number of MiB")
    return vms_in(policy, build_pool(policy, machines), math.ceil(vm_memory_mib))


def vms_in(policy: Policy, pool: Pool, vm_memory_mib: int) -> pd.DataFrame:
    probe = Probe(policy, pool, {"vm_memory_mib": vm_memory_mib})
    slots_of_machine = pool.slots.groupby("machine_row").indices
    hosts = pool.machines.drop_duplicates("class_row")
    filled: dict[Any, tuple[int, int, str]] = {}
    rows = []
    for machine_row in hosts.index:
        slot_rows = slots_of_machine.get(machine_row, [])
        key = tuple(map(probe.kind_of, slot_rows))
        if key not in filled:
            filled[key] = _fill(probe, slot_rows, vm_memory_mib) if key else (0, 0, "slots")
        rows.append(filled[key])
    table = pd.DataFrame(rows, columns=["vms_that_fit", "vm_memory_left_mib", "limited_by"])
    table.insert(2, "host_memory_left_mib", hosts["ram_mib"].to_numpy() - table["vms_that_fit"] * vm_memory_mib)
    return pd.concat([pool.classes[["name", "count"]].iloc[hosts["class_row"]].reset_index(drop=True), table], axis=1)


def _fill(probe: Probe, slot_rows: Sequence[int], vm_memory_mib: int) -> tuple[int, int, str]:
    """Start VMs on one machine until no slot takes another. Returns their number, the budget left, and the limits."""
    startd = probe.startd_of(slot_rows[0])
    count, budget_mib = 0, startd.vm_memory_mib
    slot_limits: list[str | None] = []
    for slot_row in slot_rows:
        free = probe.empty(slot_row)
        while True:
            free |= {var.VM_MEMORY: budget_mib, var.VM_COUNT: startd.vm_max_number - count}
            taken = probe.carved(slot_row, free)
            if taken is None or budget_mib < vm_memory_mib or count == startd.vm_max_number:
                break
            free |= {resource: free[resource] - amount for resource, amount in taken.items()}
            count, budget_mib = count + 1, budget_mib - vm_memory_mib
        if taken is not None:
            slot_limits.append(None)
        else:
            slot_limits.append(
                "cpus" if not free[var.CPUS] else "memory" if free[var.MEMORY] < vm_memory_mib else "START"
            )
    limits = ["VM_MEMORY"] * (budget_mib < vm_memory_mib) + ["VM_MAX_NUMBER"] * (count == startd.vm_max_number)
    limits += [] if None in slot_limits else dict.fromkeys(map(str, slot_limits))
    return count, budget_mib, ", ".join(limits)
