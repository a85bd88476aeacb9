"""What jobs ask for, against what they use."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from slotwise.figures import counted, rough_percent
from slotwise.views import wording
from slotwise.views.charts.panel import BASELINE_COLOUR, ROWS, Panel, aligned_axis, finished, palette, tips

_BINS_PER_DOUBLING = 4
_WITHIN, _ABOVE = "within the request", "above the request"
_COLOURS = {_WITHIN: wording.LINE_COLOURS["used"], _ABOVE: wording.LINE_COLOURS["lost"]}
_COLUMNS = ["request_mib", "peak_mib", "side", "jobs"]


def usage_panel(jobs: pd.DataFrame) -> Panel:
    """Takes a jobs table, or the `.jobs` of a run."""
    known = jobs[["request_memory_mib", "peak_memory_mib"]].dropna().clip(lower=1)
    if known.empty:
        return Panel(pd.DataFrame(columns=_COLUMNS), "No job has both a request and a measured peak")
    request, peak = known.to_numpy().T
    binned = (2 ** (np.round(np.log2(known) * _BINS_PER_DOUBLING) / _BINS_PER_DOUBLING)).round()
    table = (
        binned.assign(side=np.where(peak > request, _ABOVE, _WITHIN))
        .value_counts()
        .reset_index()
        .set_axis(_COLUMNS, axis="columns")
    )
    ends = np.array([binned.min(axis=None), binned.max(axis=None)])
    diagonal = pd.DataFrame({"request_mib": ends, "peak_mib": ends})
    above = np.mean(peak > request)
    title = f"The median job uses {rough_percent(np.median(peak / request))} of its request, " + (
        f"and {rough_percent(above)} of the jobs use more than theirs"
        if above
        else "and no job uses more than it asks for"
    )
    return Panel(
        pd.concat([table, diagonal]),
        title,
        f"{counted(len(known), 'job')}. On the line, use equals the request. A larger circle is more jobs.",
    )


def usage_chart() -> Any:
    ticks, scale = [2**power for power in range(25)], alt.Scale(type="log", base=2, nice=False, padding=12)
    base = alt.Chart(ROWS).encode(
        x=alt.X(
            "request_mib:Q",
            scale=scale,
            axis=alt.Axis(title="Request, MiB", values=ticks, format=",", labelOverlap=True),
        ),
        y=alt.Y("peak_mib:Q", scale=scale, axis=aligned_axis("Peak, MiB", values=ticks, format=",", labelOverlap=True)),
    )
    line = base.transform_filter("!isValid(datum.jobs)").mark_line(color=BASELINE_COLOUR, strokeWidth=1)
    points = base.transform_filter("isValid(datum.jobs)").mark_circle(opacity=0.65)
    return finished(
        line
        + points.encode(
            size=alt.Size("jobs:Q", scale=alt.Scale(range=[8, 320]), legend=None),
            color=alt.Color("side:N", scale=palette(_COLOURS)),
            tooltip=tips(request_mib="Request, about MiB|,", peak_mib="Peak, about MiB|,", jobs="Jobs|,"),
        ),
        240,
    )
