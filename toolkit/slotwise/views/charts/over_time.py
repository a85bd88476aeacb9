"""The ledger over time, and a replay's busy cores beside a history's."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from slotwise import figures
from slotwise.metrics.agreement import Backtest
from slotwise.simulation.run import Run
from slotwise.views import wording
from slotwise.views.charts.panel import INK, ROWS, WHOLE_TICKS, Panel, aligned_axis, finished, legend_of, palette, tips

_STEPS = 64
_LEAST_SHOWN_SHARE = 0.002
_LINES = [line for lines in wording.LINE_GROUPS.values() for line in lines]
_COLOURS = {wording.LINE_WORDS[line]: wording.LINE_COLOURS[line] for line in _LINES}
_SOURCES = {"recorded": INK, "replayed": wording.LINE_COLOURS["over_request"]}


def time_unit(span_s: float) -> tuple[str, float]:
    """The unit in which to label a span, and its seconds."""
    return next((unit for unit in (("d", 86400), ("h", 3600), ("min", 60)) if span_s >= 5 * unit[1]), ("s", 1))


def _time_axis(field: str) -> alt.X:
    """For rows that name their `unit`."""
    axis = alt.Axis(
        grid=False, tickCount=8, labelFlush=True, labelExpr="datum.label + ' ' + pluck(data('rows'), 'unit')[0]"
    )
    return alt.X(f"{field}:Q", title="Time since the start", scale=alt.Scale(nice=False), axis=axis)


def timeline_panel(run: Run, resource: str) -> Panel:
    timeline = run.timeline[run.timeline["resource"] == resource]
    starts_s = np.unique(timeline["start_s"])
    edges_s = np.append(starts_s[:: -(-len(starts_s) // _STEPS)], run.window[1])
    steps = np.searchsorted(edges_s, timeline["start_s"], side="right") - 1
    amounts = timeline.groupby([steps, "line"])["amount"].sum().unstack(fill_value=0)
    rates = amounts.div(np.diff(edges_s), axis="index")[[line for line in _LINES if line in amounts]]
    pool_rates = rates.sum(axis="columns")
    shares = rates / pool_rates.max()
    unit, size_s = time_unit(run.window[1] - run.window[0])
    table = (
        pd.DataFrame({"share": shares.stack(), "top": shares.cumsum(axis="columns").stack()})
        .rename_axis(["step", "line"])
        .reset_index()
    )
    table = table[(table["share"] > 1e-4) & (table["line"].map(shares.max()) >= _LEAST_SHOWN_SHARE)]
    table = table.assign(line=table["line"].map(wording.LINE_WORDS), unit=unit)
    times = (edges_s - run.window[0]) / size_s
    table = table.assign(bottom=table["top"] - table["share"], start=times[table["step"]], end=times[table["step"] + 1])
    used, capacity = amounts.filter(["used", "unmeasured"]).sum(axis="columns"), amounts.sum(axis="columns")
    title = (
        f"{wording.RESOURCE_NAMES[resource]} over time: jobs use {figures.rough_percent(used.sum() / capacity.sum())} "
        f"on average, and {figures.rough_percent((used / capacity).max())} at most"
    )
    whole = "the pool offers" if np.allclose(pool_rates, pool_rates.max()) else "the pool offers at its largest"
    unmeasured = " A job whose use is not measured counts with its request." if "unmeasured" in amounts else ""
    return Panel(table.drop(columns="step").round(4), title, f"Shares of what {whole}.{unmeasured}")


def timeline_chart() -> Any:
    legend = legend_of("line", _COLOURS, columns=3, labelFontSize=10, direction="horizontal")
    return finished(
        alt.Chart(ROWS)
        .mark_rect(aria=False, strokeWidth=0.5)
        .encode(
            x=_time_axis("start"),
            x2="end:Q",
            y=alt.Y(
                "top:Q", axis=aligned_axis("Share", format="%", tickCount=4), scale=alt.Scale(domain=[0, 1], clamp=True)
            ),
            y2="bottom:Q",
            color=alt.Color("line:N", scale=palette(_COLOURS), legend=legend),
            stroke=alt.Stroke("line:N", scale=palette(_COLOURS), legend=None),
            tooltip=tips(line="title", share="Share|.1%"),
        ),
        180,
    )


def busy_cores_panel(result: Backtest) -> Panel:
    table = result.busy_cores
    unit, size_s = time_unit(float(np.ptp(table["time_s"].to_numpy())))
    rows = table.assign(time=(table["time_s"] - result.run.window[0]) / size_s).melt(
        "time", list(_SOURCES), "source", "cores"
    )
    gap = (table["recorded"] - table["replayed"]).abs().mean()
    title = (
        "The history has no start times"
        if pd.isna(gap)
        else f"On average the replay is {_cores(gap)} away from the history"
    )
    return Panel(rows.dropna().round(3).assign(unit=unit), title)


def _cores(mean: float) -> str:
    return "less than one busy core" if mean < 1 else figures.counted(round(mean), "busy core")


def busy_cores_chart() -> Any:
    return finished(
        alt.Chart(ROWS)
        .mark_line(interpolate="step", point=alt.OverlayMarkDef(opacity=0, size=150))
        .encode(
            x=_time_axis("time"),
            y=alt.Y("cores:Q", axis=aligned_axis("Busy cores", tickCount=4, labelExpr=WHOLE_TICKS)),
            color=alt.Color("source:N", scale=palette(_SOURCES), legend=alt.Legend(symbolOpacity=1)),
            strokeWidth=alt.condition(alt.datum.source == "recorded", alt.value(3.5), alt.value(1.5)),
            tooltip=tips(source="title", cores="Busy cores|,.0f"),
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
        rows,
        f"By the commonest slot sizes, the replay matches {figures.rough_percent(shared)} of the recorded jobs",
    )


def slot_sizes_chart() -> Any:
    return finished(
        alt.Chart(ROWS)
        .mark_bar()
        .encode(
            x=alt.X("size:N", sort=None, axis=alt.Axis(title="Slot, MiB", labelAngle=0)),
            xOffset="source:N",
            y=alt.Y("jobs:Q", axis=aligned_axis("Jobs", tickCount=4, labelExpr=WHOLE_TICKS)),
            color=alt.Color("source:N", scale=palette(_SOURCES)),
            tooltip=tips(source="title", size="Slot, MiB", jobs="Jobs|,.0f"),
        ),
        140,
    )
