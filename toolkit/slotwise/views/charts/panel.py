"""What the charts have in common."""

import textwrap
from collections.abc import Mapping
from typing import Any, NamedTuple

import altair as alt
import numpy as np
import pandas as pd

from slotwise.results import as_plain

VEGA_LITE_VERSION = ".".join(alt.VEGALITE_VERSION.split(".")[:2])
ROWS = alt.NamedData("rows")
INK = "#2B3138"
BASELINE_COLOUR = "#8A939D"
POLICY_COLOURS = {"baseline": BASELINE_COLOUR, "proposal": "#0072B2"}
WHOLE_TICKS = "datum.value % 1 ? '' : format(datum.value, ',')"
_AXIS_PX = 48


class Panel(NamedTuple):
    """What one chart shows now."""

    rows: pd.DataFrame
    title: str = ""
    caption: str = ""


def aligned_axis(title: str, **options: Any) -> alt.Axis:
    """A vertical axis of fixed width, so that charts which stand on top of each other line up."""
    return alt.Axis(title=title, minExtent=_AXIS_PX, maxExtent=_AXIS_PX, **options)


def palette(colours: Mapping[str, str]) -> alt.Scale:
    return alt.Scale(domain=list(colours), range=list(colours.values()))


def evenly_thinned(rows: Any, limit: int) -> Any:
    """At most so many rows of a table or series, with the first and the last."""
    return rows.iloc[np.unique(np.linspace(0, len(rows) - 1, limit).astype(int))]


def standalone(chart: Any, panel: Panel, width: int = 680) -> Any:
    """The chart with its rows and its title in it."""
    title = alt.Title(
        textwrap.wrap(panel.title, width // 7),
        subtitle=textwrap.wrap(panel.caption, width // 6) or alt.Undefined,
        anchor="start",
        frame="bounds",
        fontSize=13,
        color=INK,
        subtitleColor="#5B6570",
        subtitleFontSize=11,
    )
    chart = chart.properties(width=width, title=title, background="white")
    chart.datasets = {"rows": as_plain(panel.rows)}  # `properties` would hold each row against the schema.
    return chart


def finished(chart: Any, height: int | alt.Step) -> Any:
    return (
        chart.properties(
            width="container", height=height, autosize=alt.AutoSizeParams(type="fit-x", contains="padding")
        )
        .configure_view(stroke=None)
        .configure_axis(labelColor=INK, titleColor=INK, titleFontWeight="normal", gridColor="#ECEFF2", labelFontSize=11)
        .configure_legend(orient="top", title=None, labelColor=INK, labelFontSize=11, offset=4, labelLimit=220)
    )
