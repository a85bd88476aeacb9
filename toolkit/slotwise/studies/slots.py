"""The slots that a policy makes of an inventory."""

import pandas as pd

from slotwise.inputs.remarks import notes_of
from slotwise.policy.policy import Policy
from slotwise.policy.unmodelled import unmodelled_lines
from slotwise.studies.pool import build_pool


def slots(policy: Policy, machines: pd.DataFrame, *, baseline: Policy | None = None) -> pd.DataFrame:
    """The slots that the machines advertise when empty: machine, slot, kind, cpus, memory_mib.

    A slot that does not fit and that HTCondor advertises as broken has no cores and no memory.
    `.attrs["notes"]` says why, and lists the config lines that were left out. `baseline` is the policy under which
    slot ads were saved, if that had another NUM_CPUS.
    """
    pool = build_pool(policy, machines, baseline)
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
