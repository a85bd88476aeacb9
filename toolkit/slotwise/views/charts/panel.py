"""What the charts have in common."""

from typing import Any, NamedTuple

import altair as alt
import pandas as pd

ROWS = alt.NamedData("rows")
INK = "#2B3138"
BASELINE_COLOUR = "#8A939D"
WHOLE_TICKS = "datum.value % 1 ? '' : format(datum.value, ',')"
AXIS_PX = 48
"""Room for a vertical axis, the same in charts that stand on top of each other."""


class Panel(NamedTuple):
    """What one chart shows now."""

    rows: pd.DataFrame
    title: str = ""
    caption: str = ""


def finished(chart: Any, height: int | alt.Step) -> Any:
    return (
        chart.properties(
            width="container", height=height, autosize=alt.AutoSizeParams(type="fit-x", contains="padding")
        )
        .configure_view(stroke=None)
        .configure_axis(labelColor=INK, titleColor=INK, titleFontWeight="normal", gridColor="#ECEFF2", labelFontSize=11)
        .configure_legend(orient="top", title=None, labelColor=INK, labelFontSize=11, offset=4, labelLimit=220)
    )
