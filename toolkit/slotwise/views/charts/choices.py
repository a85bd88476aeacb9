"""Many policies in one picture: a sweep, risk against overcommit, and the trade-off of a search."""

import re
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.figures import duration, in_unit, rough_percent, signed
from slotwise.metrics.measures import FIGURES, WAIT, WORK
from slotwise.metrics.testbed import RISK_HIGH, RISK_LOW
from slotwise.metrics.verdict import SMALL_RISK
from slotwise.model.pool import Pool
from slotwise.studies.recommend.recommend import Recommendation
from slotwise.studies.sweep import Sweep, overcommit_factor
from slotwise.views import wording
from slotwise.views.charts.over_time import time_unit
from slotwise.views.charts.panel import (
    ALONE,
    BASELINE_COLOUR,
    INK,
    MUTED,
    PROPOSAL,
    ROWS,
    TODAY,
    WHOLE_TICKS,
    Panel,
    aligned_axis,
    finished,
    legend_of,
    marks_at,
    palette,
    standalone,
    tips,
    value_marks,
)

_BLUE, _RED = wording.LINE_COLOURS["used"], wording.LINE_COLOURS["lost"]
_RISK_PX, _MOST_LABELS = 210, 9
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


def _is_today(result: Sweep, knob: str) -> pd.Series:
    policies = result.inputs.policies
    today = policies.get("baseline", policies["config"])
    texts = result.table[knob]
    return texts.map({text: not today.diff(today.overridden({knob: text})) for text in texts.unique().tolist()})


def sweep_chart(result: Sweep, figure: str) -> Any:
    """A line for one knob, and a heat map for two. With more, each cell shows the best over the others."""
    if figure not in FIGURES:
        raise InputError(f"there is no figure {excerpt(figure)}", f"Choose from {', '.join(FIGURES)}")
    (label, unit, *_), sign = FIGURES[figure], FIGURES[figure].good_sign or -1
    knobs = dict(zip("xy", sorted(result.knobs, key=lambda knob: result.table[knob].nunique() < 2), strict=False))
    table = pd.DataFrame({axis: _short(result.table[knob]) for axis, knob in knobs.items()})
    table = table.assign(value=result.table[figure], noise=result.table[f"{figure}_noise"].fillna(0)).dropna()
    table = table.loc[(sign * table["value"]).groupby([table[axis] for axis in knobs], sort=False).idxmax()]
    title, doubt = "No point has this figure", ""
    if len(table):
        best = table.loc[(sign * table["value"]).idxmax()]
        at = " and ".join(f"{knob} = {result.table[knob][best.name]}" for knob in result.knobs)
        title = f"{label}: the {'highest' if sign > 0 else 'lowest'} is {in_unit(best['value'], unit)}, with {at}"
        if 0 < np.ptp(table["value"].to_numpy()) <= best["noise"]:
            doubt = " No point differs from that one by more than its noise."
        if table["value"].nunique() == 1 < len(table):
            title = f"{label}: {in_unit(best['value'], unit)} at every point"
    for axis, knob in knobs.items():
        table[axis] = table[axis].mask(_is_today(result, knob), table[axis] + " (today)")
    table = table.assign(
        shown=[in_unit(each, unit) for each in table["value"]],
        band=[f"±{in_unit(each, unit)}" for each in table["noise"]],
    )
    base = alt.Chart(ROWS).encode(
        x=alt.X("x:N", sort=None, axis=alt.Axis(title=knobs["x"], labelAngle=0, labelOverlap=True)),
        tooltip=tips(**knobs, shown=label, band="Noise"),
    )
    value_title = ", ".join(filter(None, [label, unit]))
    if len(knobs) == 1:
        table = table.assign(low=(table["value"] - table["noise"]).clip(lower=0), high=table["value"] + table["noise"])
        if unit == "s":
            clock, size_s = time_unit(table["high"].max())
            table[["value", "low", "high"]] /= size_s
            value_title = f"{label}, {clock}"
        ticks = {"labelExpr": "format(datum.value, datum.value < 1000 ? '~r' : '~s')" if unit else WHOLE_TICKS}
        band = base.mark_area(opacity=0.15, color=_BLUE).encode(
            y=alt.Y("low:Q", axis=aligned_axis(value_title, tickCount=5, **ticks)), y2="high:Q"
        )
        line = base.mark_line(color=_BLUE, point=alt.OverlayMarkDef(color=_BLUE)).encode(y="value:Q")
        return standalone(finished(band + line, 200), Panel(table, title, f"The band is the noise.{doubt}"))
    base = base.encode(y=alt.Y("y:N", sort=None, axis=alt.Axis(title=knobs["y"], titleFontSize=9)))
    cells = base.mark_rect().encode(
        color=alt.Color("value:Q", scale=alt.Scale(range=["#F2F7FB", "#7DB8DC"], reverse=sign < 0), legend=None)
    )
    table["cell"] = table["shown"].str.removesuffix("" if unit == "s" else f" {unit}")
    labels = base.mark_text(fontSize=10, color=INK).encode(text="cell:N")
    is_readable = table["x"].nunique() <= 10 and table["y"].nunique() <= 20
    caption = f"{label if unit == 's' else value_title}; darker is {'more' if sign > 0 else 'less'}.{doubt}"
    if len(result.knobs) > 2:
        caption += " Each cell is the best over the other knobs."
    return standalone(finished(cells + labels if is_readable else cells, 260), Panel(table, title, caption))


def risk_panel(table: pd.DataFrame, today: Pool | None = None, proposal: Pool | None = None) -> Panel:
    """Takes a row for each `factor`, with a sweep's figures. The pools' own factors are marked."""
    rows = table[["factor", RISK_LOW, RISK_HIGH, WORK]].dropna()
    if rows.empty:
        return Panel(rows.assign(label=""), "Without usage figures, the risk cannot be known")
    rows["gain"] = (rows[WORK] / rows[WORK].iloc[0] - 1).replace(np.inf, np.nan)
    first, worst = rows.iloc[0], rows.loc[rows[RISK_HIGH].idxmax()]
    safe = rows[rows[RISK_HIGH].cummax() <= SMALL_RISK]
    title = f"Even at a factor of {first['factor']:g} the risk is {rough_percent(first[RISK_HIGH])}"
    if len(safe):
        title = f"Up to a factor of {safe['factor'].iloc[-1]:g} the risk stays within {SMALL_RISK:.0%}"
    if worst[RISK_HIGH] > max(SMALL_RISK, first[RISK_HIGH]):
        title += f"; at {worst['factor']:g} it reaches {rough_percent(worst[RISK_HIGH])}"
    caption = (
        "For the worst class of machines. The lower edge is for jobs that peak apart, and the upper for peaks that "
        f"coincide. The labels give the work that finishes, compared with a factor of {first['factor']:g}."
    )
    pools = {TODAY: today, PROPOSAL: proposal} if today else {ALONE: proposal}
    factors = {name: overcommit_factor(pool) for name, pool in pools.items() if pool}
    has_room = (rows["factor"].diff() >= np.ptp(rows["factor"].to_numpy()) / _MOST_LABELS) & rows["gain"].notna()
    rows["label"] = (
        rows["gain"]
        .map(lambda gain: f"{signed(100 * gain)}% work" if abs(gain) > 0.005 else "same work")
        .where(has_room, "")
    )
    marks = marks_at(factors, "factor", "factor{side}: {value:g}")
    return Panel(pd.concat([rows, marks]), title, caption)


def risk_chart() -> Any:
    titles = {RISK_LOW: "If peaks are independent|.1%", RISK_HIGH: "If peaks coincide|.1%"}
    base = (
        alt.Chart(ROWS)
        .transform_filter("!isValid(datum.mark)")
        .encode(
            x=alt.X(
                "factor:Q",
                scale=alt.Scale(zero=False, nice=False, padding=30),
                axis=alt.Axis(title="Overcommit factor: MEMORY over RAM", tickCount=8, grid=False),
            ),
            y=alt.Y(
                f"{RISK_HIGH}:Q",
                scale=alt.Scale(domain={"unionWith": [0, 0.02]}, range=[_RISK_PX, 44], nice=False),
                axis=aligned_axis("Time out of RAM", format=".1~%", tickCount=4),
            ),
            tooltip=tips(factor="Factor|~g", **titles, gain="Finished work|+.1%"),
        )
    )
    band = base.mark_area(color=_RED, opacity=0.2).encode(y2=f"{RISK_LOW}:Q")
    line = base.mark_line(color=_RED, point=alt.OverlayMarkDef(color=_RED))
    labels = base.mark_text(dx=-3, dy=-9, align="right", fontSize=10, color=MUTED).encode(text="label:N")
    return finished(band + line + labels + value_marks("factor"), _RISK_PX)


def trade_off_panel(result: Recommendation) -> Panel:
    table = result.trade_off
    today = table[table["is_today"]].iloc[0]
    kinds = np.select(
        [table["is_today"], table["is_pick"], table["breach"] == ""],
        ["today", "the pick", "within the limits"],
        "past a limit",
    )
    rows = table[["changes", "breach", RISK_HIGH]].assign(
        gain=table[WORK] / max(today[WORK], 1e-9) - 1,
        wait_min=(table[WAIT] / 60).clip(lower=0.01),
        kind=kinds,
        wait=table[WAIT].map(duration),
    )
    gain = rows["gain"][table["is_pick"]].iloc[0]
    title = f"Of {len(table):,} {'policy' if len(table) == 1 else 'policies'}, " + (
        "none within the limits clearly beats today's"
        if today["is_pick"]
        else f"the pick changes finished work by {signed(100 * gain)}%"
    )
    order = rows["kind"].map(list(_KINDS).index)
    return Panel(
        rows.loc[order.sort_values(ascending=False).index],
        title,
        "On the jobs that the search tuned on. Up and to the left is better. "
        "The limits are on risk, kills and abandoned work.",
    )


def trade_off_chart() -> Any:
    return finished(
        alt.Chart(ROWS)
        .mark_point(filled=True, opacity=0.85)
        .encode(
            x=alt.X(
                "wait_min:Q",
                scale=alt.Scale(type="log", nice=False, padding=16),
                axis=alt.Axis(title="Mean wait, minutes", tickCount=5, format=",.3~r", labelOverlap=True),
            ),
            y=alt.Y(
                "gain:Q", scale=alt.Scale(padding=12), axis=aligned_axis("Finished work", format="+.1~%", tickCount=5)
            ),
            color=alt.Color("kind:N", scale=palette(_KINDS), legend=legend_of("kind", _KINDS)),
            shape=alt.Shape(
                "kind:N", scale=alt.Scale(domain=list(_KINDS), range=["diamond", "square", "circle", "cross"])
            ),
            size=alt.Size("kind:N", scale=alt.Scale(domain=list(_KINDS), range=[200, 110, 45, 45])),
            tooltip=tips(
                changes="Changes",
                breach="Ruled out by",
                gain="Finished work|+.1%",
                wait="Mean wait",
                **{RISK_HIGH: "Risk|.1%"},
            ),
        ),
        230,
    )
