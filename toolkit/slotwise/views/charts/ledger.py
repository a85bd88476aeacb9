"""The ledger of one resource, baseline beside proposal."""

from typing import Any

import altair as alt
import pandas as pd

from slotwise.studies.ledger import LINES, UNITS
from slotwise.studies.run import Run
from slotwise.views import wording
from slotwise.views.charts.panel import INK, ROWS, Panel, finished, palette

_NEVER_SHOWN = {"memory": {"draining"}, "cpus": {"draining", "unmeasured", "over_request", "default"}}
_NOT_WASTE = ("used", "unmeasured", "idle", "scheduling")
_POLICIES = ["baseline", "proposal"]
_ROOM_FOR_LABELS = 1.6


def ledger_panel(baseline: Run, proposal: Run, resource: str) -> Panel:
    rows = []
    for policy, run in zip(_POLICIES, (baseline, proposal), strict=True):
        entries = wording.ledger_rows(run, resource)
        for line in (line for line in LINES if line not in _NEVER_SHOWN[resource]):
            own = [entry for entry in entries if entry[0] == line]
            amount, share = sum(entry[2] for entry in own), sum(entry[3] for entry in own)
            parts = "; ".join(f"{label}: {wording.amount(part)}" for _, label, part, _ in own if label != line)
            meaning = f"{LINES[line]}. {parts}".strip()
            rows.append((policy, line, amount, wording.amount(amount), wording.percent(share), meaning))
    table = pd.DataFrame(rows, columns=["policy", "line", "amount", "label", "share", "meaning"])
    table["reach"] = _ROOM_FOR_LABELS * table["amount"].max()
    waste = table[(table["policy"] == "proposal") & ~table["line"].isin(_NOT_WASTE) & (table["amount"] > 0)]
    finding = waste.loc[waste["amount"].idxmax(), "line"] if len(waste) else "none"
    caption = f"Most waste: {finding}"
    return Panel(table, f"{wording.RESOURCE_NAMES[resource]}, {UNITS[resource]}", caption)


def ledger_chart(resource: str) -> Any:
    base = alt.Chart(ROWS).encode(
        x=alt.X("amount:Q", axis=None, scale=alt.Scale(nice=False)),
        y=alt.Y(
            "line:N",
            sort=list(LINES),
            title=None,
            axis=alt.Axis(ticks=False, labelPadding=5),
            scale=alt.Scale(paddingInner=0.16),
        ),
        yOffset=alt.YOffset("policy:N", sort=_POLICIES),
        tooltip=["policy:N", "line:N", alt.Tooltip("label:N", title=UNITS[resource]), "share:N", "meaning:N"],
    )
    is_proposal = alt.datum.policy == "proposal"
    colours = palette(wording.LINE_COLOURS)
    bars = base.mark_bar().encode(
        color=alt.Color("line:N", scale=colours, legend=None),
        opacity=alt.condition(is_proposal, alt.value(1), alt.value(0.35)),
    )
    labels = base.mark_text(align="left", dx=4, fontSize=10).encode(
        text="label:N", color=alt.condition(is_proposal, alt.value(INK), alt.value("#737C86"))
    )
    room = alt.Chart(ROWS).mark_point(opacity=0, aria=False).encode(x="max(reach):Q")
    return finished(bars + labels + room, 255)
