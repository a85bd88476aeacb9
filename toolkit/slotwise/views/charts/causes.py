"""What each lever of a diagnosis would return."""

from typing import Any

import altair as alt
import numpy as np

from slotwise.figures import amount, rough_percent
from slotwise.metrics.standing import CONTRADICTED
from slotwise.studies.diagnose.diagnose import Diagnosis
from slotwise.views.charts.panel import BASELINE_COLOUR, INK, POLICY_COLOURS, ROWS, Panel, finished, palette

_KINDS = {"a change of config": POLICY_COLOURS["proposal"], "a change by users, or a purchase": BASELINE_COLOUR}

_MEASURES = {"saturated": "More finished work with a full queue", "recorded": "Less waste with the jobs as they came"}


def causes_panel(result: Diagnosis) -> Panel:
    table = result.table
    rows = table[["cause", "lever", "share"]].assign(
        place=range(len(table)),
        kind=np.where(table["config"] != "", *_KINDS),
        label=[f"{rough_percent(row.share)}, {amount(row.core_hours)} core-hours" for row in table.itertuples()],
        reach=1.4 * table["share"].max(),
    )
    rows["bar"] = rows["place"].astype(str) + " " + rows["cause"].astype(str)
    title = "No lever returns anything"
    if result.standing == CONTRADICTED:
        title = "What each lever returns, in a replay that the history contradicts"
    elif len(table):
        title = f"The largest gain is from {table['cause'][0]}: {rough_percent(table['share'][0])} of the pool"
    return Panel(rows, title, f"{_MEASURES[result.demand]}, for each lever alone.")


def causes_chart() -> Any:
    axis = alt.Axis(
        ticks=False, labelPadding=5, labelLimit=260, labelExpr="slice(datum.label, indexof(datum.label, ' '))"
    )
    base = alt.Chart(ROWS).encode(
        x=alt.X("share:Q", axis=None, scale=alt.Scale(nice=False)),
        y=alt.Y("bar:N", sort=None, title=None, axis=axis),
        tooltip=["cause:N", "lever:N", alt.Tooltip("label:N", title="gain")],
    )
    bars = base.mark_bar().encode(color=alt.Color("kind:N", scale=palette(_KINDS)))
    labels = base.mark_text(align="left", dx=4, fontSize=10, color=INK).encode(text="label:N")
    room = alt.Chart(ROWS).mark_point(opacity=0, aria=False).encode(x="max(reach):Q")
    return finished(bars + labels + room, alt.Step(22))
