"""How many VMs a policy lets each machine run."""

import math
import warnings
from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.engine.state import CPUS, MEMORY
from slotwise.errors import InputError, InputWarning, excerpt
from slotwise.inputs.notes import notes_of
from slotwise.model.pool import Pool, build_pool
from slotwise.model.stays import for_good
from slotwise.policy.policy import Policy
from slotwise.policy.unmodelled import unmodelled_lines
from slotwise.results import Inputs, marked
from slotwise.rules.matching import slot_checks_memory
from slotwise.rules.vm_formulas import VM_KNOBS, as_typed, installers_words, mended, with_words_as_meant
from slotwise.simulation.demand import run_recorded
from slotwise.simulation.simulation import prepare

_FILLING_S = 10**8


def vms(policy: Policy, machines: pd.DataFrame, vm_memory_mib: int) -> pd.DataFrame:
    """How many VMs of one size, with a core each, fit on an empty machine of each class.

    A formula in the Windows installer's words, RAM and NUMBER_OF_PROCESSORS, is taken as it was meant. The columns
    as_typed and line_to_use then say what HTCondor does with it, and what to write.

    Args:
        policy: the config and its release.
        machines: the inventory, as `read_machines` gives it.
        vm_memory_mib: the size of each VM.

    Returns:
        A table: name, count, vms_that_fit, vm_memory_left_mib (of VM_MEMORY), host_memory_left_mib (of the RAM), and
        limited_by. That names all that stands in the way of one more VM: VM_MEMORY, VM_MAX_NUMBER, cpus, memory, or
        else policy, such as a START that refuses it.

    >>> import pandas as pd
    >>> import slotwise as sw
    >>> stock = sw.Policy(release="25.7")
    >>> node = pd.DataFrame({"name": ["node"], "cpus": 8, "ram_mib": 16384})
    >>> sw.vms(stock.updated(VM_MEMORY=5000), node, 2048)["vms_that_fit"].tolist()
    [2]
    """
    if not isinstance(vm_memory_mib, Real) or not 1 <= vm_memory_mib <= 2**31:
        raise InputError(f"{excerpt(vm_memory_mib)} is not the size of a VM", "Give a positive number of MiB")
    remarks = installers_words(policy, VM_KNOBS) if isinstance(policy, Policy) else {}
    meant = with_words_as_meant(policy) if remarks else policy
    pool = build_pool(meant, machines)
    table = vms_in(meant, pool, math.ceil(vm_memory_mib))
    if remarks:
        table["as_typed"] = "; ".join(as_typed(policy, knob) for knob in remarks)
        table["line_to_use"] = "\n".join(f"{knob} = {mended(policy, knob)}" for knob in remarks)
        warnings.warn(" ".join(remarks.values()), InputWarning, stacklevel=2)
    table.attrs["vm_memory_mib"] = math.ceil(vm_memory_mib)
    notes = [*remarks.values(), *notes_of(machines), *unmodelled_lines(policy), *pool.notes]
    return marked(table, "vms", Inputs.of(policy, machines, vm_memory=math.ceil(vm_memory_mib)), notes)


def vms_in(policy: Policy, pool: Pool, vm_memory_mib: int) -> pd.DataFrame:
    """More VMs than could fit are replayed, so they meet the same rules as in any replay."""
    most_per_machine = max((startd.vm_memory_mib for startd in pool.startds), default=0) // vm_memory_mib
    count = int(pool.machines["total_cpus"].clip(upper=most_per_machine).sum()) + 1
    guests = pd.DataFrame(
        {"submit_s": 0, "runtime_s": 2 * _FILLING_S, "cpus": 1, "vm_memory_mib": vm_memory_mib}, range(count)
    )
    simulation = prepare(policy, replace(pool, classes=for_good(pool.classes)), guests)
    simulation.settings["poll_s"] = 0  # Draining would evict the guests.
    state, _ = run_recorded(simulation.problem, simulation.settings, (0, _FILLING_S), 0)

    hosts, slots = pool.machines.drop_duplicates("class_row"), state.slots
    machines = state.machines[hosts.index]
    budget_left_mib, count_left = machines["vm_free"].T
    fitted = machines["vm_size"][:, 1] - count_left

    def has_a_slot(wanted: Array) -> Array:
        return np.isin(hosts.index, slots["machine"][wanted])

    has_core = slots["free"][:, CPUS] > 0
    may_be_smaller = ~np.array([slot_checks_memory(startd) for startd in pool.startds])[pool.slots["startd"]]
    has_memory = (slots["free"][:, MEMORY] >= vm_memory_mib) | may_be_smaller
    limits = pd.DataFrame(
        {
            "VM_MEMORY": budget_left_mib < vm_memory_mib,
            "VM_MAX_NUMBER": count_left == 0,
            "cpus": ~has_a_slot(has_core),
            "memory": has_a_slot(has_core) & ~has_a_slot(has_core & has_memory),
        }
    )
    return (
        pool.classes[["name", "count"]]
        .iloc[hosts["class_row"]]
        .reset_index(drop=True)
        .assign(
            vms_that_fit=fitted,
            vm_memory_left_mib=budget_left_mib,
            host_memory_left_mib=hosts["ram_mib"].to_numpy() - fitted * vm_memory_mib,
            limited_by=[", ".join(limits.columns[row]) or "policy" for row in limits.to_numpy()],
        )
    )
