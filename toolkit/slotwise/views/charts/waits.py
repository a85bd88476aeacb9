"""Waits by the size of the job."""

from typing import Any

import altair as alt
import pandas as pd

from slotwise.figures import duration
from slotwise.metrics.measures import size_classes
from slotwise.simulation.run import Run
from slotwise.views.charts.panel import INK, POLICY_COLOURS, ROWS, Panel, finished, palette

_MOST_SIZES = 12


def waits_of(baseline: Run | None, proposal: Run) -> pd.DataFrame:
    """As a comparison's `by_size`, from single replays."""
    sizes = size_classes((baseline or proposal).jobs)
    runs = {name: run for name, run in zip(POLICY_COLOURS, (baseline, proposal), strict=True) if run}
    table = pd.DataFrame({name: run.jobs["wait_s"].groupby(sizes).mean() for name, run in runs.items()})
    return table.assign(jobs=sizes.value_counts()).rename_axis("size").reset_index()


def waits_panel(by_size: pd.DataFrame) -> Panel:
    shown = by_size.loc[by_size["jobs"].nlargest(_MOST_SIZES).index.sort_values()].astype({"size": str})
    table = shown.melt(
        ["size", "jobs"], [name for name in POLICY_COLOURS if name in shown], "policy", "wait_s"
    ).dropna()
    if shown["proposal"].isna().all():
        return Panel(table.assign(label="", reach=1), "No job starts")
    table = table.assign(label=table["wait_s"].map(duration), reach=1.15 * table["wait_s"].max())
    longest = shown.loc[shown["proposal"].idxmax()]
    title = f"Jobs of {longest['size']} wait longest: {duration(longest['proposal'])}"
    return Panel(
        table,
        title,
        "The mean wait for a first start, by what the job asks for"
        + (" under the baseline." if "baseline" in shown else "."),
    )


def waits_chart(has_baseline: bool = True) -> Any:
    base = alt.Chart(ROWS).encode(
        x=alt.X("wait_s:Q", axis=None, scale=alt.Scale(nice=False)),
        y=alt.Y("size:N", sort=None, title=None, axis=alt.Axis(ticks=False, labelPadding=5)),
        yOffset=alt.YOffset("policy:N", sort=list(POLICY_COLOURS)),
        tooltip=["size:N", "policy:N", alt.Tooltip("label:N", title="wait"), alt.Tooltip("jobs:Q", format=",")],
    )
    legend = alt.Undefined if has_baseline else None
    bars = base.mark_bar().encode(color=alt.Color("policy:N", scale=palette(POLICY_COLOURS), legend=legend))
    labels = base.mark_text(align="left", dx=4, fontSize=10, color=INK).encode(text="label:N")
    room = alt.Chart(ROWS).mark_point(opacity=0, aria=False).encode(x="max(reach):Q")
    return finished(bars + labels + room, alt.Step(11 if has_baseline else 18))
