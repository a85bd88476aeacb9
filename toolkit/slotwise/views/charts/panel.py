"""What the charts have in common."""

import json
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import altair as alt
import numpy as np
import pandas as pd

from slotwise.results import as_plain

VEGA_LITE_VERSION = ".".join(alt.VEGALITE_VERSION.split(".")[:2])
ROWS = alt.NamedData("rows")
INK, MUTED, GRID, GROUND = "#2B3138", "#5B6570", "#ECEFF2", "#FFFFFF"
"""The explorer's board.css swaps these four for the theme's colours. Any other colour must read on dark too."""
BASELINE_COLOUR, PROPOSAL_COLOUR = "#8A939D", "#1479B8"
TODAY, PROPOSAL, BOTH, ALONE = "today", "proposal", "today and proposal", "this policy"
SIDE_COLOURS = {TODAY: BASELINE_COLOUR, **dict.fromkeys((PROPOSAL, BOTH, ALONE), PROPOSAL_COLOUR)}
WHOLE_TICKS = "datum.value % 1 ? '' : format(datum.value, ',')"
BY_PLACE = alt.EncodingSortField("place", op="min")
"""Bands follow the rows' `place`. Left to itself, Vega keeps the order of the rows that it had before."""
_AXIS_PX = 48
_Side = TypeVar("_Side", pd.Series, pd.DataFrame)


class Panel(NamedTuple):
    """What one chart shows now."""

    rows: pd.DataFrame
    title: str = ""
    caption: str = ""


def sides_of(today: _Side | None, proposal: _Side) -> dict[str, _Side]:
    """By the name that a chart gives it. Sides that are alike are drawn once."""
    if today is None:
        return {ALONE: proposal}
    return {BOTH: proposal} if today.equals(proposal) else {TODAY: today, PROPOSAL: proposal}


def aligned_axis(title: str, **options: Any) -> alt.Axis:
    """A vertical axis of fixed width, so that charts which stand on top of each other line up."""
    return alt.Axis(title=title, minExtent=_AXIS_PX, maxExtent=_AXIS_PX, **options)


def palette(colours: Mapping[str, str]) -> alt.Scale:
    return alt.Scale(domain=list(colours), range=list(colours.values()))


def legend_of(field: str, names: Iterable[str], **options: Any) -> alt.Legend:
    """It lists only those of the names that the rows have now."""
    present = (
        f"(indexof(pluck(data('rows'), '{field}'), {name}) < 0 ? '' : '|' + {name})" for name in map(json.dumps, names)
    )
    return alt.Legend(values=alt.ExprRef(f"split(slice({' + '.join(present)}, 1), '|')"), **options)


def tips(**titles: str) -> list[Any]:
    """Tooltips for columns of text, or of numbers if a format follows the title after a bar: 'Jobs|,'."""
    parts = {field: title.partition("|") for field, title in titles.items()}
    return [
        alt.Tooltip(f"{field}:{'Q' if form else 'N'}", title=title, format=form or alt.Undefined)
        for field, (title, _, form) in parts.items()
    ]


def bar_length(field: str, label_px: int) -> alt.X:
    """Bars from zero, which leave room for a label after the longest."""
    scale = alt.Scale(domain={"unionWith": [0, 1e-9]}, range=[0, alt.ExprRef(f"width - {label_px}")], nice=False)
    return alt.X(f"{field}:Q", axis=None, scale=scale, stack=None)


def bars_by_side(length: alt.X, tooltip: list[Any], has_legend: bool) -> Any:
    """For rows with a `name`, its `place`, a `side` and a `label`."""
    base = alt.Chart(ROWS).encode(
        x=length,
        y=alt.Y("name:N", sort=BY_PLACE, title=None, axis=alt.Axis(ticks=False, labelPadding=5, labelLimit=170)),
        yOffset=alt.YOffset("side:N", sort="descending"),
        tooltip=tooltip,
    )
    legend = legend_of("side", SIDE_COLOURS) if has_legend else None
    colour = alt.Color("side:N", scale=palette(SIDE_COLOURS), legend=legend)
    labels = base.mark_text(align="left", dx=4, fontSize=10, color=INK).encode(text="label:N")
    return finished(base.mark_bar().encode(color=colour) + labels, alt.Step(13))


def marks_at(values: Mapping[str, float], field: str, words: str) -> pd.DataFrame:
    """Rows for `value_marks`, from a value for each side. `words` has a place for the side and for the value."""
    if values.keys() == {TODAY, PROPOSAL} and values[TODAY] == values[PROPOSAL]:
        values = {BOTH: values[TODAY]}
    rows = [
        (value, words.format(side="" if side == ALONE else f", {side}", value=value), side == TODAY, 8 + 13 * place)
        for place, (side, value) in enumerate(sorted(values.items(), key=lambda each: each[1]))
    ]
    return pd.DataFrame(rows, columns=[field, "mark", "is_today", "mark_px"]).dropna()


def value_marks(field: str) -> Any:
    """An upright line where a knob stands now, with its label on the side that has more room."""
    base = alt.Chart(ROWS).transform_filter("isValid(datum.mark)").encode(x=f"{field}:Q", tooltip="mark:N")
    is_on_the_right = f"scale('x', datum.{field}) > width / 2"
    dash = alt.ExprRef("datum.is_today ? [3, 3] : [1, 0]")
    line = base.mark_rule(color=INK, strokeDash=dash, y=alt.ExprRef("datum.mark_px - 6"), y2="height")
    text: dict[str, Any] = {
        "align": alt.ExprRef(f"{is_on_the_right} ? 'right' : 'left'"),
        "dx": alt.ExprRef(f"{is_on_the_right} ? -5 : 5"),
        "y": alt.ExprRef("datum.mark_px"),
    }
    halo = base.mark_text(fontSize=11, stroke=GROUND, strokeWidth=4, strokeJoin="round", aria=False, **text)
    return line + halo.encode(text="mark:N") + base.mark_text(fontSize=11, color=INK, **text).encode(text="mark:N")


def evenly_thinned(rows: Any, limit: int) -> Any:
    """At most so many rows of a table or series, with the first and the last."""
    return rows.iloc[np.unique(np.linspace(0, len(rows) - 1, limit).astype(int))]


def standalone(chart: Any, panel: Panel, width: int = 680) -> Any:
    """The chart with its rows and its title in it."""
    title = alt.Title(
        textwrap.wrap(panel.title, width // 8),
        subtitle=textwrap.wrap(panel.caption, width // 6) or alt.Undefined,
        anchor="start",
        frame="bounds",
        fontSize=13,
        color=INK,
        subtitleColor=MUTED,
        subtitleFontSize=11,
    )
    chart = chart.properties(width=width, title=title, background=GROUND)
    chart.datasets = {"rows": as_plain(panel.rows)}  # `properties` would hold each row against the schema.
    return chart


def finished(chart: Any, height: int | alt.Step) -> Any:
    return (
        chart.properties(
            width="container", height=height, autosize=alt.AutoSizeParams(type="fit-x", contains="padding")
        )
        .configure_view(stroke=None)
        .configure_axis(labelColor=INK, titleColor=INK, titleFontWeight="normal", gridColor=GRID, labelFontSize=11)
        .configure_axisX(labelSeparation=6)
        .configure_legend(orient="top", title=None, labelColor=INK, labelFontSize=11, offset=4, labelLimit=220)
    )
