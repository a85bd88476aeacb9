"""Many policies in one picture: a sweep, risk against overcommit, and the trade-off of a search."""

import re
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.figures import in_unit, rough_percent
from slotwise.metrics.measures import FIGURES, WAIT, WORK
from slotwise.metrics.testbed import RISK_HIGH, RISK_LOW
from slotwise.metrics.verdict import SMALL_RISK
from slotwise.studies.recommend.recommend import Recommendation
from slotwise.studies.sweep import Sweep
from slotwise.views import wording
from slotwise.views.charts.panel import BASELINE_COLOUR, INK, ROWS, Panel, aligned_axis, finished, palette, standalone

_BLUE, _RED = wording.LINE_COLOURS["used"], wording.LINE_COLOURS["lost"]
_KINDS = {
    "the pick": wording.LINE_COLOURS["scheduling"],
    "today": INK,
    "within the limits": _BLUE,
    "past a limit": BASELINE_COLOUR,
}


def _short(values: pd.Series) -> pd.Series:
    """Formulas that differ only in one number are shown as that number."""
    texts = values.astype(str)
    parts = [re.split(r"(\d+\.?\d*)", text) for text in texts]
    varying = [set(column) for column in zip(*parts, strict=False)]
    places = [place for place, seen in enumerate(varying) if len(seen) > 1]
    is_one_number = len({len(each) for each in parts}) == 1 and len(places) == 1 and places[0] % 2
    return pd.Series([each[places[0]] for each in parts], texts.index) if is_one_number else texts


def sweep_chart(result: Sweep, figure: str) -> Any:
    """A line for one knob, and a heat map for two. With more, each cell shows the best over the others."""
    if figure not in FIGURES:
        raise InputError(f"there is no figure {excerpt(figure)}", f"Choose from {', '.join(FIGURES)}")
    (label, unit, *_), sign = FIGURES[figure], FIGURES[figure].good_sign or -1
    knobs = sorted(result.knobs, key=lambda knob: result.table[knob].nunique() < 2)[:2]
    table = pd.DataFrame({axis: _short(result.table[knob]) for axis, knob in zip("xy", knobs, strict=False)})
    axes = list(table)
    table = table.assign(value=result.table[figure], noise=result.table[f"{figure}_noise"].fillna(0)).dropna()
    table = table.loc[(sign * table["value"]).groupby([table[axis] for axis in axes], sort=False).idxmax()]
    title = "No point has this figure"
    if len(table):
        best = table.loc[(sign * table["value"]).idxmax()]
        at = " and ".join(f"{knob} at {best[axis]}" for axis, knob in zip(axes, knobs, strict=True))
        title = f"{label}: the {'highest' if sign > 0 else 'lowest'} is {in_unit(best['value'], unit)}, with {at}"
    value_title, x = (
        ", ".join(filter(None, [label, unit])),
        alt.X("x:N", sort=None, axis=alt.Axis(title=knobs[0], labelAngle=0, labelOverlap=True)),
    )
    tooltip: list[Any] = [
        *(f"{axis}:N" for axis in axes),
        alt.Tooltip("value:Q", format=",.0f"),
        alt.Tooltip("noise:Q", format=",.0f"),
    ]
    if len(axes) == 1:
        table = table.assign(low=(table["value"] - table["noise"]).clip(lower=0), high=table["value"] + table["noise"])
        base = alt.Chart(ROWS).encode(x=x, tooltip=tooltip)
        band = base.mark_area(opacity=0.15, color=_BLUE).encode(
            y=alt.Y("low:Q", axis=aligned_axis(value_title, tickCount=5, format="~s")), y2="high:Q"
        )
        line = base.mark_line(color=_BLUE, point=alt.OverlayMarkDef(color=_BLUE)).encode(y="value:Q")
        return standalone(finished(band + line, 200), Panel(table, title, "The band is the noise."))
    base = alt.Chart(ROWS).encode(
        x=x, y=alt.Y("y:N", sort=None, axis=alt.Axis(title=knobs[1], titleFontSize=9)), tooltip=tooltip
    )
    cells = base.mark_rect().encode(
        color=alt.Color("value:Q", scale=alt.Scale(range=["#F2F7FB", "#7DB8DC"]), legend=None)
    )
    labels = base.mark_text(fontSize=10, color=INK).encode(text=alt.Text("value:Q", format=",.3~s"))
    is_readable = table["x"].nunique() <= 14 and table["y"].nunique() <= 20
    caption = f"{value_title}." + " Each cell is the best over the other knobs." * (len(result.knobs) > 2)
    return standalone(finished(cells + labels if is_readable else cells, 260), Panel(table, title, caption))


def risk_panel(table: pd.DataFrame) -> Panel:
    """Takes a row for each `factor`, with a sweep's figures."""
    rows = table[["factor", RISK_LOW, RISK_HIGH]].assign(gain=table[WORK] / table[WORK].iloc[0] - 1).dropna()
    if rows.empty:
        return Panel(rows.assign(label=""), "Without usage figures, the risk cannot be known")
    safe = rows[rows[RISK_HIGH].cummax() <= SMALL_RISK]
    title = f"Even at a factor of {rows['factor'].iloc[0]:g}, machines may run out of RAM"
    if len(safe):
        title = (
            f"Up to a factor of {safe['factor'].iloc[-1]:g} the risk stays under {SMALL_RISK:.0%}, "
            f"with {rough_percent(max(safe['gain'].iloc[-1], 0))} more work than at {rows['factor'].iloc[0]:g}"
        )
    caption = (
        "From peaks that are independent (lower edge) to peaks that coincide. Labels: the change in finished work."
    )
    return Panel(rows.assign(label=rows["gain"].map("{:+.0%}".format)), title, caption)


def risk_chart() -> Any:
    base = alt.Chart(ROWS).encode(
        x=alt.X(
            "factor:Q",
            scale=alt.Scale(zero=False, nice=False, padding=40),
            axis=alt.Axis(title="MEMORY over RAM", tickCount=8),
        ),
        tooltip=["factor:Q", *(alt.Tooltip(f"{name}:Q", format=".1%") for name in (RISK_LOW, RISK_HIGH, "gain"))],
    )
    y = alt.Y(
        f"{RISK_HIGH}:Q",
        scale=alt.Scale(domain={"unionWith": [0, 0.02]}, padding=16, nice=False),
        axis=aligned_axis("Time out of RAM", format=".1~%", tickCount=5),
    )
    band = base.mark_area(color=_RED, opacity=0.2).encode(y=y, y2=f"{RISK_LOW}:Q")
    line = base.mark_line(color=_RED, point=alt.OverlayMarkDef(color=_RED)).encode(y=y)
    return finished(
        band + line + base.mark_text(dx=-6, dy=-11, align="right", fontSize=10, color=INK).encode(y=y, text="label:N"),
        190,
    )


def trade_off_panel(result: Recommendation) -> Panel:
    table = result.trade_off
    today = table[table["is_today"]].iloc[0]
    kinds = np.select(
        [table["is_today"], table["is_pick"], table["breach"] == ""],
        ["today", "the pick", "within the limits"],
        "past a limit",
    )
    rows = table[["changes", "breach", RISK_HIGH]].assign(
        gain=table[WORK] / max(today[WORK], 1e-9) - 1, wait_min=(table[WAIT] / 60).clip(lower=0.01), kind=kinds
    )
    gain = rows["gain"][table["is_pick"]].iloc[0]
    title = f"Of {len(table):,} policies, " + (
        "none clearly beats today's" if today["is_pick"] else f"the pick changes finished work by {gain:+.0%}"
    )
    order = rows["kind"].map(list(_KINDS).index)
    return Panel(
        rows.loc[order.sort_values(ascending=False).index],
        title,
        "On the tuning jobs. Up and to the left is better. The limits are on risk, kills and abandoned work.",
    )


def trade_off_chart() -> Any:
    return finished(
        alt.Chart(ROWS)
        .mark_point(filled=True, opacity=0.85)
        .encode(
            x=alt.X(
                "wait_min:Q",
                scale=alt.Scale(type="log", nice=False, padding=16),
                axis=alt.Axis(title="Mean wait, minutes", tickCount=5, labelOverlap=True),
            ),
            y=alt.Y(
                "gain:Q", scale=alt.Scale(padding=12), axis=aligned_axis("Finished work", format="+.1~%", tickCount=5)
            ),
            color=alt.Color("kind:N", scale=palette(_KINDS)),
            shape=alt.Shape(
                "kind:N", scale=alt.Scale(domain=list(_KINDS), range=["diamond", "square", "circle", "cross"])
            ),
            size=alt.Size("kind:N", scale=alt.Scale(domain=list(_KINDS), range=[200, 110, 45, 45])),
            tooltip=[
                "changes:N",
                "breach:N",
                alt.Tooltip("gain:Q", format="+.1%"),
                alt.Tooltip("wait_min:Q", format=".3~r"),
                alt.Tooltip(f"{RISK_HIGH}:Q", format=".1%"),
            ],
        ),
        230,
    )
