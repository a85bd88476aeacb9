"""Request against slot size, and under it how the jobs' requests are spread."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from slotwise.classad.tree import Literal
from slotwise.classad.vm import Array
from slotwise.figures import counted
from slotwise.model.empty_pool import EmptyPool
from slotwise.rules.attributes import REQUEST_MEMORY
from slotwise.rules.schedd.queueing import queued_ad
from slotwise.rules.submit.submission import Submission
from slotwise.simulation.run import Run
from slotwise.views import wording
from slotwise.views.charts.panel import (
    BASELINE_COLOUR,
    INK,
    ROWS,
    WHOLE_TICKS,
    Panel,
    aligned_axis,
    evenly_thinned,
    finished,
    palette,
)

_MAX_EVALUATIONS = 32_768
_MAX_POINTS = 700
_BINS = _MAX_SINGLE_JOBS = 64
_SERIES = {"proposal": wording.LINE_COLOURS["rounding"], "baseline": INK, "slot = request": BASELINE_COLOUR}
_SOURCES = {"asked by the user": wording.LINE_COLOURS["used"], "the default": wording.LINE_COLOURS["default"]}


def shown_range_mib(run: Run) -> int:
    """A round figure that takes in most requests, and the default."""
    sizes, used_default = run.jobs["request_memory_mib"], run.jobs["used_default"]
    top_mib = np.nanmax([1000.0, sizes.quantile(0.85), sizes[used_default].median()]) * 1.05
    unit_mib = 2 ** np.floor(np.log2(top_mib) - 1)
    return int(np.ceil(top_mib / unit_mib) * unit_mib)


def staircase(run: Run, class_name: str, top_mib: int) -> pd.Series:
    """The slot that a one-core job gets on an empty machine of the class, by its request."""
    pool, requests_mib = run.pool, np.unique(np.linspace(0, top_mib, _MAX_EVALUATIONS + 1).clip(1).astype(np.int64))
    slots = pool.slots_of(class_name)
    if slots.empty:
        return pd.Series(np.nan, requests_mib)
    largest = slots.sort_values(["partitionable", "memory_mib"]).index[-1]
    config, empty_pool = run.policy.config, EmptyPool(run.policy.config, pool)

    def sizes_mib(job: Submission, requests_mib: Array) -> Array:
        return empty_pool.tried_on(job, largest).slot_sizes_mib(requests_mib)

    if not (job := queued_ad(config, {"requestmemory": REQUEST_MEMORY})).refusals:
        return pd.Series(sizes_mib(job, requests_mib), requests_mib)
    # A transform that works on the request as text can only be tried on one number after another.
    few_mib = requests_mib[:: -(len(requests_mib) // _MAX_SINGLE_JOBS)][::-1]
    jobs = (queued_ad(config, {"requestmemory": Literal(int(each))}) for each in few_mib)
    return pd.Series([np.nan if job.refusals else sizes_mib(job, few_mib[:1])[0] for job in jobs], few_mib)


def staircase_panel(baseline: pd.Series | None, proposal: pd.Series, class_name: str) -> Panel:
    top_mib = proposal.index[-1]
    lines = {
        "slot = request": pd.Series([0, top_mib], [0, top_mib]),
        **({} if baseline is None else {"baseline": _corners(baseline)}),
        "proposal": _corners(proposal),
    }
    table = pd.concat(lines, names=["series", "request_mib"]).rename("slot_mib").reset_index()
    added_mib = (proposal - proposal.index).max()
    title = (
        "No one-core job starts here"
        if pd.isna(added_mib)
        else f"A slot is up to {added_mib:,.0f} MiB above the request"
    )
    return Panel(table, title, f"For a one-core job on an empty {class_name}.")


def _corners(sizes_mib: pd.Series) -> pd.Series:
    slopes: Array = np.diff(sizes_mib.fillna(-1).to_numpy()) / np.diff(sizes_mib.index)
    corners = sizes_mib[np.concatenate([[True], slopes[1:] != slopes[:-1], [True]])]
    return evenly_thinned(corners, _MAX_POINTS)


def requests_panel(run: Run, top_mib: int) -> Panel:
    requests, width_mib = run.jobs[["request_memory_mib", "used_default"]].dropna(), top_mib / _BINS
    bins = (np.ceil(requests["request_memory_mib"].clip(lower=1) / width_mib) - 1).to_numpy(np.int64)
    edges_mib = np.arange(_BINS + 1) * width_mib
    table = pd.concat(
        pd.DataFrame({"above_mib": edges_mib[:-1], "up_to_mib": edges_mib[1:], "source": source}).assign(
            jobs=np.bincount(bins[(requests["used_default"] == is_default) & (bins < _BINS)], minlength=_BINS)
        )
        for is_default, source in enumerate(_SOURCES)
    )
    beyond = int((bins >= _BINS).sum())
    return Panel(table, caption=f"Off the scale: {counted(beyond, 'job')} with a larger request." if beyond else "")


def staircase_chart(has_requests_below: bool = True, has_baseline: bool = True) -> Any:
    axis = alt.Axis(title=None if has_requests_below else "Request, MiB", labels=not has_requests_below, tickCount=8)
    series = {name: colour for name, colour in _SERIES.items() if has_baseline or name != "baseline"}
    chart = alt.Chart(ROWS).mark_line(invalid="break-paths-show-domains")
    return finished(
        chart.encode(
            x=alt.X("request_mib:Q", scale=alt.Scale(nice=False), axis=axis),
            y=alt.Y("slot_mib:Q", axis=aligned_axis("Slot, MiB", tickCount=4)),
            color=alt.Color("series:N", scale=palette(series), legend=alt.Undefined if has_baseline else None),
            strokeWidth=alt.condition(alt.datum.series == "proposal", alt.value(2.5), alt.value(1)),
            tooltip=["series:N", "request_mib:Q", "slot_mib:Q"],
        ),
        140 if has_requests_below else 220,
    )


def requests_chart() -> Any:
    stacked = alt.Chart(ROWS).transform_stack(stack="jobs", groupby=["above_mib"], as_=["below", "top"])
    return finished(
        stacked.mark_rect().encode(
            x=alt.X(
                "above_mib:Q",
                scale=alt.Scale(nice=False),
                axis=alt.Axis(title="Request, MiB", tickCount=8, labelFlush=True),
            ),
            x2="up_to_mib:Q",
            y=alt.Y("top:Q", axis=aligned_axis("Jobs", tickCount=2, labelExpr=WHOLE_TICKS)),
            y2="below:Q",
            color=alt.Color(
                "source:N",
                scale=palette(_SOURCES),
                legend=alt.Legend(orient="bottom"),
            ),
            tooltip=["source:N", "above_mib:Q", "up_to_mib:Q", alt.Tooltip("jobs:Q", format=",")],
        ),
        55,
    )
