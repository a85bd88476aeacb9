"""What each lever of a diagnosis would return."""

from typing import Any

import altair as alt
import numpy as np

from slotwise.figures import amount, rough_percent
from slotwise.metrics.standing import CONTRADICTED
from slotwise.studies.diagnose.diagnose import Diagnosis
from slotwise.views.charts.panel import (
    BASELINE_COLOUR,
    BY_PLACE,
    INK,
    PROPOSAL_COLOUR,
    ROWS,
    Panel,
    bar_length,
    finished,
    legend_of,
    palette,
    tips,
)

_KINDS = {"a change of config": PROPOSAL_COLOUR, "a change by users, or a purchase": BASELINE_COLOUR}

_MEASURES = {"saturated": "More finished work with a full queue", "recorded": "Less waste with the jobs as they came"}


def causes_panel(result: Diagnosis) -> Panel:
    table = result.table
    rows = table[["cause", "lever", "share"]].assign(
        place=range(len(table)),
        kind=np.where(table["config"] != "", *_KINDS),
        label=[f"{rough_percent(row.share)}, {amount(row.core_hours)} core-hours" for row in table.itertuples()],
    )
    rows["bar"] = rows["place"].astype(str) + " " + rows["cause"].astype(str)
    title = "No change that was tried gains anything"
    if result.standing == CONTRADICTED:
        title = "What each cure gains, in a replay that the history contradicts"
    elif len(table):
        title = f"The largest gain is from {table['cause'][0]}: {rough_percent(table['share'][0])} of the pool"
    return Panel(rows, title, f"{_MEASURES[result.demand]}, for each cure alone.")


def causes_chart() -> Any:
    axis = alt.Axis(
        ticks=False, labelPadding=5, labelLimit=260, labelExpr="slice(datum.label, indexof(datum.label, ' '))"
    )
    base = alt.Chart(ROWS).encode(
        x=bar_length("share", 150),
        y=alt.Y("bar:N", sort=BY_PLACE, title=None, axis=axis),
        tooltip=tips(cause="Cause", lever="Cure", label="Gain"),
    )
    bars = base.mark_bar().encode(color=alt.Color("kind:N", scale=palette(_KINDS), legend=legend_of("kind", _KINDS)))
    labels = base.mark_text(align="left", dx=4, fontSize=10, color=INK).encode(text="label:N")
    return finished(bars + labels, alt.Step(22))
