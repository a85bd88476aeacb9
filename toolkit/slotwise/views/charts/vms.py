"""VMs that fit on a machine of each class, today beside the proposal."""

from typing import Any

import pandas as pd

from slotwise.figures import counted, listed
from slotwise.views import wording
from slotwise.views.charts.panel import TODAY, Panel, bar_length, bars_by_side, sides_of, tips

_MAX_CLASSES = 12


def vms_panel(baseline: pd.DataFrame | None, proposal: pd.DataFrame, vm_memory_mib: int) -> Panel:
    """Takes results of `vms`. A class may be on one side only."""
    sides = sides_of(baseline, proposal)
    rows = pd.concat([pd.DataFrame(side).assign(side=name) for name, side in sides.items()], ignore_index=True)
    if rows["name"].nunique() > _MAX_CLASSES:
        rows = _alike_merged(rows)
    counts = rows.groupby("name", sort=False)["count"].max()
    shown = counts.index[counts.index.isin(counts.nlargest(_MAX_CLASSES).index)]
    rows = rows.assign(place=shown.get_indexer(rows["name"])).query("place >= 0")
    rows["limited_by"] = [
        listed([wording.LACKED.get(each, each) for each in limits.split(", ")]) for limits in rows["limited_by"]
    ]
    rows["label"] = [f"{row.vms_that_fit:,}, limited by {row.limited_by}" for row in rows.itertuples()]
    title = f"The pool has room for {counted(_in_all(proposal), 'VM')} of {vm_memory_mib:,} MiB"
    if TODAY in sides:
        title += f" (today: {_in_all(sides[TODAY]):,})"
    caption = "VMs on one machine. VM_MEMORY is the budget for all of them together."
    if "others" in rows:
        caption += " A name with + stands for that many more that fare alike."
    if len(shown) < len(counts):
        caption += f" These are {len(shown)} of the {len(counts):,} classes."
    return Panel(rows, title, caption)


def _alike_merged(rows: pd.DataFrame) -> pd.DataFrame:
    """A site lists its machines one by one. Of those that fare alike on each side, the first stands for all."""
    outcomes = rows["side"] + rows["vms_that_fit"].astype(str) + rows["limited_by"].astype(str)
    alike = rows.groupby([outcomes.groupby(rows["name"]).transform("sum"), "side"], sort=False)
    merged = alike.head(1).assign(count=alike["count"].transform("sum"), others=alike["name"].transform("size") - 1)
    names = [f"{row.name} +{row.others:,}" if row.others else row.name for row in merged.itertuples()]
    return merged.assign(name=names)


def _in_all(table: pd.DataFrame) -> int:
    return int(table["vms_that_fit"] @ table["count"])


def vms_chart(has_baseline: bool = True) -> Any:
    tooltip = tips(
        name="Class",
        **({"side": "Policy"} if has_baseline else {}),
        count="Machines|,",
        vms_that_fit="VMs on each|,",
        limited_by="Limited by",
        vm_memory_left_mib="Left of VM_MEMORY, MiB|,",
        host_memory_left_mib="RAM left for the host, MiB|,",
    )
    return bars_by_side(bar_length("vms_that_fit", 290), tooltip, has_baseline)
