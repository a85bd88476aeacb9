"""A later history between its replays under the old policy and the new."""

from typing import Any

import altair as alt
import pandas as pd

from slotwise.figures import in_unit, listed
from slotwise.studies.verify.signs import NEW, OLD
from slotwise.studies.verify.verify import Verification
from slotwise.views.charts.panel import BASELINE_COLOUR, INK, PROPOSAL_COLOUR, ROWS, Panel, finished, palette, tips
from slotwise.views.pages.backtest import LABELS

_SOURCES = {"old_policy": "old policy, replayed", "new_policy": "new policy, replayed", "recorded": "recorded"}
_COLOURS = dict(zip(_SOURCES.values(), (BASELINE_COLOUR, PROPOSAL_COLOUR, "#E69F00"), strict=True))


def outcome_panel(result: Verification) -> Panel:
    table, rows = result.table, []
    for row in table.to_dict("records"):
        longest = max(row["old_policy"], row["new_policy"], row["recorded"] + row["noise"]) or 1
        for column, source in _SOURCES.items():
            noise = row["noise"] if column == "recorded" else 0
            ends = [max(row[column] + each, 0) / longest for each in (0, -noise, noise)]
            rows.append((LABELS[row["figure"]], source, in_unit(row[column], row["unit"]), *ends))
    nearer = [
        f"to the {policy} policy in {listed(figures)}"
        for policy in (NEW, OLD)
        if (figures := table["figure"][table["nearer"] == policy].tolist())
    ]
    title = f"The history is nearer {', and '.join(nearer)}" if nearer else "No figure tells the two policies apart"
    if not nearer and table["differs"].any():
        title = "The history is not clearly nearer to either policy"
    return Panel(
        pd.DataFrame(rows, columns=["figure", "source", "label", "length", "low", "high"]),
        title,
        "Each figure has a scale of its own. The line is the noise between real runs.",
    )


def outcome_chart() -> Any:
    base = alt.Chart(ROWS).encode(
        y=alt.Y("figure:N", sort=None, title=None, axis=alt.Axis(ticks=False, labelPadding=5, labelLimit=240)),
        yOffset=alt.YOffset("source:N", sort=list(_COLOURS)),
        tooltip=tips(figure="title", source="From", label="Value"),
    )
    length = alt.X("length:Q", axis=None, scale=alt.Scale(domain=[0, 1], range=[0, alt.ExprRef("width - 70")]))
    bars = base.mark_bar().encode(x=length, color=alt.Color("source:N", scale=palette(_COLOURS)))
    noise = base.mark_rule(color=INK).encode(x="low:Q", x2="high:Q")
    labels = base.mark_text(align="left", dx=4, fontSize=10, color=INK).encode(x="high:Q", text="label:N")
    return finished(bars + noise + labels, alt.Step(14))
