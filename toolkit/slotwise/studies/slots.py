"""The slots that a policy makes of an inventory."""

import pandas as pd

from slotwise.inputs.notes import notes_of
from slotwise.model.history import other_config
from slotwise.model.pool import build_pool
from slotwise.policy.policy import Policy
from slotwise.policy.unmodelled import unmodelled_lines
from slotwise.progress import working
from slotwise.results import Inputs, marked


@working("Laying out the slots")
def slots(policy: Policy, machines: pd.DataFrame, *, baseline: Policy | None = None) -> pd.DataFrame:
    """The slots that the machines advertise when empty.

    A slot that does not fit and that HTCondor advertises as broken has no cores and no memory.

    Args:
        policy: the config and its release.
        machines: the inventory, as `read_machines` gives it.
        baseline: the policy under which slot ads were saved, if that is another. It matters for NUM_CPUS, and for
            machines whose config it lacks.

    Returns:
        A table: machine, slot, kind, cpus and memory_mib, with gpus and disk_kib where the machines have those.
        `.attrs["notes"]` says why a slot is broken, where slot ads show other slots, and which config lines were
        left out.

    >>> import pandas as pd
    >>> import slotwise as sw
    >>> stock = sw.Policy(release="25.7")
    >>> node = pd.DataFrame({"name": ["node"], "cpus": 8, "ram_mib": 16384})
    >>> sw.slots(stock.updated(RESERVED_MEMORY=384), node)["memory_mib"].tolist()
    [16000]
    """
    pool = build_pool(policy, machines, baseline)
    every = pd.concat([pool.slots, pool.backfill_slots])
    every = every[~pool.has_left[every["machine_row"]]].sort_values(["machine_row", "slot"], ignore_index=True)
    table = pd.DataFrame(
        {
            "machine": pool.machines["machine"].array.take(every["machine_row"]),
            "slot": every["slot"],
            "kind": pd.array(["static", "partitionable"], dtype="str").take(every["partitionable"]),
            "cpus": every["cpus"],
            "memory_mib": every["memory_mib"],
        }
    )
    if every["gpus"].any():
        table["gpus"] = every["gpus"]
    if (is_known := pool.machines["knows_disk"].to_numpy()[every["machine_row"]]).any():
        table["disk_kib"] = every["disk_kib"].astype("Int64").where(is_known)
    notes = [*notes_of(machines), *unmodelled_lines(policy), *pool.notes]
    notes += other_config(build_pool(baseline, machines)) if baseline else other_config(pool, "This config")
    return marked(table, "slots", Inputs.of(policy, machines, baseline=baseline), notes)
