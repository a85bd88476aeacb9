"""The steps that change the hardware. They come first, so that the config's steps are for the new pool."""

import math
from collections.abc import Iterator

import pandas as pd

from slotwise.figures import counted, listed
from slotwise.model.hardware_change import HardwareChange
from slotwise.model.pool import Pool
from slotwise.studies.rollout.steps import Step, for_hosts

_DRAIN = "condor_off -peaceful -startd"
_DRAINED = "Wait until `condor_status` no longer lists them, since running jobs finish first."
_SIZES = "condor_status -constraint 'DynamicSlot =!= true' -af Machine DetectedCpus DetectedMemory TotalMemory"


def hardware_verdict(change: HardwareChange) -> str:
    tables = {"added": change.added, "drained and refitted": change.refitted, "drained and taken out": change.removed}
    parts = [f"{counted(table['count'].sum(), 'machine')} {done}" for done, table in tables.items() if len(table)]
    return f"The hardware changes, with {listed(parts)}."


def hardware_steps(change: HardwareChange, before: Pool, batch_share: float) -> Iterator[Step]:
    """New machines come before old ones go, so that the pool is never smaller than it need be."""
    if len(change.added):
        what = (
            f"Install HTCondor on the {counted(change.added['count'].sum(), 'new machine')}, with today's config for "
            "machines of their kind. This must then list them, with their cores and RAM."
        )
        yield Step("Add machines", what, _SIZES)
    names = _members(change.refitted, before, "head")
    size = max(math.ceil(batch_share * len(names)), 1)
    what = (
        f"Stop the machines of this batch with the first command. {_DRAINED} Switch them off, refit them, and "
        "start them again. The second command must then show their new cores and RAM, and in TotalMemory what "
        "they offer to jobs."
    )
    for number, start in enumerate(range(0, len(names), size), 1):
        yield Step(f"Refit batch {number}", what, f"{for_hosts(_DRAIN, names[start : start + size])}\n{_SIZES}")
        what = "Once the last batch runs jobs again, do the same with these machines."
    if len(names := _members(change.removed, before, "tail")):
        yield Step(
            "Take machines out", f"Stop these machines. {_DRAINED} Then switch them off.", for_hosts(_DRAIN, names)
        )


def _members(rows: pd.DataFrame, pool: Pool, end: str) -> list[str]:
    """So many machines of each row's class, from its `head` or its `tail`. The classes are mixed, so that none is
    away all at once."""
    classes = pool.classes["name"].to_numpy()[pool.machines["class_row"]]
    place = pool.machines.groupby("class_row").cumcount(ascending=end == "head")
    wanted = pd.Series(classes).map(dict(zip(rows["name"], rows["count"], strict=True)))
    order = (place / wanted)[place < wanted].sort_values(kind="stable").index
    return list(pool.machines["machine"][order])
