"""The ledger of one resource, baseline beside proposal."""

from typing import Any

import altair as alt
import pandas as pd

from slotwise import figures
from slotwise.simulation.ledger import LINES, UNITS
from slotwise.simulation.run import Run
from slotwise.views import wording
from slotwise.views.charts.panel import INK, ROWS, Panel, finished, palette

_NOT_OF_CORES = {"unmeasured", "over_request", "default"}
_NOT_WASTE = ("used", "unmeasured", "idle", "scheduling", "starting", "withheld")
_POLICIES = ["baseline", "proposal"]
_ROOM_FOR_LABELS = 1.6
_LEAST_SHOWN_SHARE = 0.001


def amounts_of(run: Run) -> pd.Series:
    """By resource and line."""
    return run.ledger.groupby(["resource", "line"], sort=False)["amount"].sum()


def ledger_panel(baseline: pd.Series | None, proposal: pd.Series, resource: str) -> Panel:
    """Takes results of `amounts_of`."""
    sides = {
        name: side[resource] for name, side in zip(_POLICIES, (baseline, proposal), strict=True) if side is not None
    }
    hidden = _NOT_OF_CORES if resource == "cpus" else set()
    hidden = hidden | {line for line in ("draining", "withheld") if not any(side.get(line) for side in sides.values())}
    if all(side["starting"] < _LEAST_SHOWN_SHARE * side.sum() for side in sides.values()):
        hidden = {*hidden, "starting"}
    rows = [
        (policy, line, side[line], figures.amount(side[line]), figures.percent(side[line] / side.sum()), meaning)
        for policy, side in sides.items()
        for line, meaning in LINES.items()
        if line not in hidden
    ]
    table = pd.DataFrame(rows, columns=["policy", "line", "amount", "label", "share", "meaning"])
    table["reach"] = _ROOM_FOR_LABELS * table["amount"].max()
    waste, name = sides["proposal"].drop(list(_NOT_WASTE), errors="ignore"), wording.RESOURCE_NAMES[resource]
    title = f"{name}: most waste is {waste.idxmax()}"
    if sides["proposal"]["scheduling"] > waste.max():
        title = f"{name}: scheduling apart, most waste is {waste.idxmax()}"
    if waste.sum() <= 0.002 * sides["proposal"].sum():
        title = f"{name}: {'next to none' if waste.any() else 'none'} is wasted"
    if (share := sides["proposal"].get("withheld", 0) / sides["proposal"].sum()) > max(
        waste.max() / sides["proposal"].sum(), 0.002
    ):
        title = f"{name}: a quota, ceiling or limit withholds {figures.rough_percent(share)}"
    return Panel(table, title, UNITS[resource] + (". Pale bars are the baseline." if baseline is not None else ""))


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
    return finished(bars + labels + room, 320)
