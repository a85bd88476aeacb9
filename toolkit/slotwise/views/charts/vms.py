"""VMs that fit on a machine of each class, baseline beside proposal."""

from typing import Any

import altair as alt
import pandas as pd

from slotwise.figures import counted
from slotwise.views.charts.panel import INK, POLICY_COLOURS, ROWS, Panel, finished, palette

_MAX_CLASSES = 12
_ROOM_FOR_LABELS = 3.2


def vms_panel(baseline: pd.DataFrame | None, proposal: pd.DataFrame, vm_memory_mib: int) -> Panel:
    """Takes two results of `vms` for one inventory."""
    shown = proposal["count"].nlargest(_MAX_CLASSES).index.sort_values()
    sides = {name: side for name, side in zip(POLICY_COLOURS, (baseline, proposal), strict=True) if side is not None}
    table = pd.concat([side.loc[shown].assign(policy=name) for name, side in sides.items()])
    table["label"] = [
        f"{row.vms_that_fit:,}, limited by {row.limited_by}; host keeps {row.host_memory_left_mib:,} MiB"
        for row in table.itertuples()
    ]
    table["reach"] = _ROOM_FOR_LABELS * max(table["vms_that_fit"].max(), 1)
    totals = {name: int(side["vms_that_fit"] @ side["count"]) for name, side in sides.items()}
    title = f"The pool has room for {counted(totals['proposal'], 'VM')} of {vm_memory_mib:,} MiB"
    title += f" (baseline: {totals['baseline']:,})" if "baseline" in totals else ""
    caption = "VMs on one machine. VM_MEMORY is the budget for all of them together."
    if len(shown) < len(proposal):
        caption += f" These are {len(shown)} of the {len(proposal):,} classes."
    return Panel(table, title, caption)


def vms_chart(has_baseline: bool = True) -> Any:
    base = alt.Chart(ROWS).encode(
        x=alt.X("vms_that_fit:Q", axis=None, scale=alt.Scale(nice=False)),
        y=alt.Y("name:N", sort=None, title=None, axis=alt.Axis(ticks=False, labelPadding=5, labelLimit=130)),
        yOffset=alt.YOffset("policy:N", sort=list(POLICY_COLOURS)),
        tooltip=[
            "name:N",
            "policy:N",
            "vms_that_fit:Q",
            "vm_memory_left_mib:Q",
            "host_memory_left_mib:Q",
            "limited_by:N",
        ],
    )
    bars = base.mark_bar().encode(
        color=alt.Color("policy:N", scale=palette(POLICY_COLOURS), legend=alt.Undefined if has_baseline else None)
    )
    labels = base.mark_text(align="left", dx=4, fontSize=10, color=INK).encode(text="label:N")
    room = alt.Chart(ROWS).mark_point(opacity=0, aria=False).encode(x="max(reach):Q")
    return finished(bars + labels + room, alt.Step(12 if has_baseline else 18))
