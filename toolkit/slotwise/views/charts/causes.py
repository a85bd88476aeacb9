"""What each lever of a diagnosis would return."""

import textwrap
from typing import Any

import altair as alt
import numpy as np

from slotwise.figures import amount, rough_percent
from slotwise.metrics.standing import CONTRADICTED
from slotwise.studies.diagnose.diagnose import Diagnosis
from slotwise.views.charts.panel import (
    BASELINE_COLOUR,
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

_LINE_CHARACTERS = 95
_KINDS = {"a change of config": PROPOSAL_COLOUR, "a change by users, or a purchase": BASELINE_COLOUR}

_MEASURES = {"saturated": "More finished work with a full queue", "recorded": "Less waste with the jobs as they came"}


def causes_panel(result: Diagnosis) -> Panel:
    table = result.table
    rows = table[["cause", "lever", "share"]].assign(
        place=range(len(table)),
        kind=np.where(table["config"] != "", *_KINDS),
        label=[f"{rough_percent(row.share)}, {amount(row.core_hours)} core-hours" for row in table.itertuples()],
    )
    rows["lever"] = rows["lever"].astype(str).str.replace("`", "")
    rows["lines"] = [textwrap.wrap(lever, _LINE_CHARACTERS, max_lines=2) for lever in rows["lever"]]
    title = "No change that was tried gains anything"
    if result.standing == CONTRADICTED:
        title = "What each cure gains, in a replay that the history contradicts"
    elif len(table):
        title = f"The best cure gains {rough_percent(table['share'][0])} of the pool. The cause is {table['cause'][0]}"
    return Panel(rows, title, f"{_MEASURES[result.demand]}, for each cure alone.")


def causes_chart() -> Any:
    base = alt.Chart(ROWS).encode(
        y=alt.Y("place:O", axis=None), tooltip=tips(cause="Cause", lever="Cure", label="Gain")
    )
    colour = alt.Color("kind:N", scale=palette(_KINDS), legend=legend_of("kind", _KINDS))
    length = bar_length("share", 160)
    text: dict[str, Any] = {"x": 0, "align": "left", "fontSize": 11, "color": INK, "limit": alt.ExprRef("width")}
    layers = [
        base.mark_text(dy=alt.ExprRef("3 - 13 * length(datum.lines)"), fontWeight="bold", **text).encode(
            text="cause:N"
        ),
        base.mark_text(dy=alt.ExprRef("16 - 13 * length(datum.lines)"), lineHeight=13, **text).encode(text="lines:N"),
        base.mark_bar(height=12, yOffset=18).encode(x=length, color=colour),
        base.mark_text(align="left", dx=4, dy=18, fontSize=10, color=INK).encode(x=length, text="label:N"),
    ]
    return finished(alt.layer(*layers), alt.Step(60))
