"""The ledger over time, and a replay's busy cores beside a history's."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from slotwise import figures
from slotwise.metrics.agreement import Backtest
from slotwise.simulation.ledger import LINES
from slotwise.simulation.run import Run
from slotwise.views import wording
from slotwise.views.charts.panel import INK, ROWS, Panel, aligned_axis, finished, palette

_STEPS = 64
_SOURCES = {"recorded": INK, "replayed": wording.LINE_COLOURS["over_request"]}


def _clock(span_s: float) -> tuple[str, float]:
    return ("days", 86400) if span_s >= 3 * 86400 else ("hours", 3600) if span_s >= 3 * 3600 else ("minutes", 60)


def timeline_panel(run: Run, resource: str) -> Panel:
    timeline = run.timeline[run.timeline["resource"] == resource]
    starts_s = np.unique(timeline["start_s"])
    edges_s = np.append(starts_s[:: -(-len(starts_s) // _STEPS)], run.window[1])
    steps = np.searchsorted(edges_s, timeline["start_s"], side="right") - 1
    amounts = timeline.groupby([steps, "line"])["amount"].sum().unstack(fill_value=0)
    rates = amounts.div(np.diff(edges_s), axis="index")[[line for line in LINES if line in amounts]]
    pool_rates = rates.sum(axis="columns")
    shares = rates / pool_rates.max()
    unit, size_s = _clock(run.window[1] - run.window[0])
    table = (
        pd.DataFrame({"share": shares.stack(), "top": shares.cumsum(axis="columns").stack()})
        .rename_axis(["step", "line"])
        .reset_index()
    )
    table = table[table["share"] > 1e-4]
    times = (edges_s - run.window[0]) / size_s
    table = table.assign(bottom=table["top"] - table["share"], start=times[table["step"]], end=times[table["step"] + 1])
    used, capacity = amounts.filter(["used", "unmeasured"]).sum(axis="columns"), amounts.sum(axis="columns")
    title = (
        f"{wording.RESOURCE_NAMES[resource]} over time: jobs use {figures.rough_percent(used.sum() / capacity.sum())} "
        f"on average, and {figures.rough_percent((used / capacity).max())} at most"
    )
    whole = "the pool advertises" if np.allclose(pool_rates, pool_rates.max()) else "the pool advertises at its largest"
    return Panel(table.drop(columns="step").round(4), title, f"Shares of what {whole}, by {unit} since the start.")


def timeline_chart() -> Any:
    return finished(
        alt.Chart(ROWS)
        .mark_rect(aria=False, strokeWidth=0.5)
        .encode(
            x=alt.X("start:Q", title=None, scale=alt.Scale(nice=False), axis=alt.Axis(grid=False, tickCount=8)),
            x2="end:Q",
            y=alt.Y(
                "top:Q", axis=aligned_axis("Share", format="%", tickCount=4), scale=alt.Scale(domain=[0, 1], clamp=True)
            ),
            y2="bottom:Q",
            color=alt.Color("line:N", scale=palette(wording.LINE_COLOURS), legend=alt.Legend(columns=7)),
            stroke=alt.Stroke("line:N", scale=palette(wording.LINE_COLOURS), legend=None),
            tooltip=["line:N", alt.Tooltip("share:Q", format=".1%"), "start:Q"],
        ),
        180,
    )


def busy_cores_panel(result: Backtest) -> Panel:
    table = result.busy_cores
    unit, size_s = _clock(float(np.ptp(table["time_s"].to_numpy())))
    rows = table.assign(time=(table["time_s"] - result.run.window[0]) / size_s).melt(
        "time", list(_SOURCES), "source", "cores"
    )
    gap = (table["recorded"] - table["replayed"]).abs().mean()
    title = (
        "The history has no start times"
        if pd.isna(gap)
        else f"On average the replay is {figures.amount(gap)} busy cores away from the history"
    )
    return Panel(rows.dropna().round(3), title, f"By {unit} since the first submit.")


def busy_cores_chart() -> Any:
    return finished(
        alt.Chart(ROWS)
        .mark_line(interpolate="step")
        .encode(
            x=alt.X("time:Q", title=None, scale=alt.Scale(nice=False), axis=alt.Axis(tickCount=8)),
            y=alt.Y("cores:Q", axis=aligned_axis("Busy cores", tickCount=4)),
            color=alt.Color("source:N", scale=palette(_SOURCES)),
            tooltip=["source:N", "time:Q", "cores:Q"],
        ),
        180,
    )


def slot_sizes_panel(result: Backtest) -> Panel:
    sizes = result.slot_sizes
    rows = sizes.assign(size=sizes["slot_memory_mib"].map("{:,.0f}".format)).melt(
        "size", list(_SOURCES), "source", "jobs"
    )
    shared = sizes[list(_SOURCES)].min(axis="columns").sum() / max(sizes["recorded"].sum(), 1)
    return Panel(
        rows, f"The replay gives {figures.rough_percent(shared)} of the commonest slot sizes that were recorded"
    )


def slot_sizes_chart() -> Any:
    return finished(
        alt.Chart(ROWS)
        .mark_bar()
        .encode(
            x=alt.X("size:N", sort=None, axis=alt.Axis(title="Slot, MiB", labelAngle=0)),
            xOffset="source:N",
            y=alt.Y("jobs:Q", axis=aligned_axis("Jobs", tickCount=4)),
            color=alt.Color("source:N", scale=palette(_SOURCES)),
            tooltip=["source:N", "size:N", "jobs:Q"],
        ),
        140,
    )
