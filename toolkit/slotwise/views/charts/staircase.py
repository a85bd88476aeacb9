"""Request against slot size, and under it how the jobs' requests are spread."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import Literal
from slotwise.classad.vm import Array
from slotwise.figures import counted
from slotwise.model.empty_pool import EmptyPool
from slotwise.rules.attributes import REQUEST_MEMORY
from slotwise.rules.schedd.queueing import queued_ad
from slotwise.rules.submit.memory import default_request
from slotwise.rules.submit.submission import Submission
from slotwise.simulation.run import Run
from slotwise.views import wording
from slotwise.views.charts.panel import (
    ALONE,
    BASELINE_COLOUR,
    BOTH,
    INK,
    PROPOSAL,
    ROWS,
    TODAY,
    WHOLE_TICKS,
    Panel,
    aligned_axis,
    evenly_thinned,
    finished,
    legend_of,
    marks_at,
    palette,
    sides_of,
    tips,
    value_marks,
)

_MAX_EVALUATIONS = 32_768
_MAX_POINTS = 400
_BINS = _MAX_SINGLE_JOBS = 64
_EXACT = "slot = request"
_SERIES = {
    TODAY: INK,
    **dict.fromkeys((PROPOSAL, BOTH, ALONE), wording.LINE_COLOURS["rounding"]),
    _EXACT: BASELINE_COLOUR,
}
_SOURCES = {"asked by the user": wording.LINE_COLOURS["used"], "the default": wording.LINE_COLOURS["default"]}


def default_mib(run: Run) -> float:
    """The default request. If it depends on the job, the median of the jobs that took it; with none, NaN."""
    default = default_request(run.policy.config)
    value = default and value_of(default)
    if isinstance(value, int | float) and value > 0:
        return value
    return run.jobs["request_memory_mib"][run.jobs["used_default"]].median()


def shown_range_mib(run: Run) -> int:
    """A round figure that takes in most requests, and the default."""
    top_mib = np.nanmax([1000.0, run.jobs["request_memory_mib"].quantile(0.85), default_mib(run)]) * 1.05
    unit_mib = 2 ** np.floor(np.log2(top_mib) - 1)
    return int(np.ceil(top_mib / unit_mib) * unit_mib)


def staircase(run: Run, class_name: str, top_mib: int) -> pd.Series:
    """The slot that a one-core job gets on an empty machine of the class, by its request. `attrs` have the default."""
    # A wide range is sampled at 1 MiB past round sizes, which is where rounding adds most.
    stride_mib = 2 ** ((int(top_mib) - 1) // _MAX_EVALUATIONS).bit_length()
    requests_mib = np.append(np.arange(1, top_mib, stride_mib), top_mib)
    has_class = class_name in run.pool.largest_classes
    sizes_mib = _slot_sizes(run, class_name, requests_mib) if has_class else pd.Series(np.nan, requests_mib)
    sizes_mib.attrs = {"default_mib": default_mib(run), "has_class": has_class}
    return sizes_mib


def _slot_sizes(run: Run, class_name: str, requests_mib: Array) -> pd.Series:
    pool, slots = run.pool, run.pool.slots_of(class_name)
    if slots.empty:
        return pd.Series(np.nan, requests_mib)
    largest = slots.sort_values(["partitionable", "memory_mib"]).index[-1]
    config, empty_pool = run.policy.config, EmptyPool(run.policy.config, pool)

    def sizes_mib(job: Submission, requests_mib: Array) -> Array:
        return empty_pool.tried_on(job, largest).slot_sizes_mib(requests_mib)

    if not (job := queued_ad(config, {"requestmemory": REQUEST_MEMORY})).refusals:
        return pd.Series(sizes_mib(job, requests_mib), requests_mib)
    # A transform that works on the request as text can only be tried on one number after another.
    few_mib = requests_mib[:: -max(len(requests_mib) // _MAX_SINGLE_JOBS, 1)][::-1]
    jobs = (queued_ad(config, {"requestmemory": Literal(int(each))}) for each in few_mib)
    return pd.Series([np.nan if job.refusals else sizes_mib(job, few_mib[:1])[0] for job in jobs], few_mib)


def staircase_panel(baseline: pd.Series | None, proposal: pd.Series, class_name: str) -> Panel:
    top_mib, sides = proposal.index[-1], sides_of(baseline, proposal)
    lines = {_EXACT: pd.Series([0, top_mib], [0, top_mib])}
    lines |= {name: _corners(side) for name, side in sides.items() if side.notna().any()}
    table = pd.concat(lines, names=["series", "request_mib"]).rename("slot_mib").reset_index()
    both = {ALONE: proposal} if baseline is None else {TODAY: baseline, PROPOSAL: proposal}
    defaults_mib = {name: side.attrs.get("default_mib", np.nan) for name, side in both.items()}
    marks = marks_at(defaults_mib, "request_mib", "default{side}: {value:,.0f}")
    rows = pd.concat([table, marks[marks["request_mib"] <= top_mib]])
    caption = f"For a one-core job that asks for up to {top_mib:,} MiB, on an empty {class_name}."
    if baseline is not None and not baseline.attrs["has_class"]:
        caption += " Today there is no such machine."
    return Panel(rows, _finding(sides.get(TODAY), proposal), caption)


def _finding(today: pd.Series | None, proposal: pd.Series) -> str:
    if not proposal.attrs.get("has_class", True):
        return "The proposal has no machine of this class"
    added_mib = (proposal - proposal.index).max()
    if pd.isna(added_mib):
        return "A one-core job that asks only for memory cannot start here"
    finding = f"A slot is {f'up to {added_mib:,.0f} MiB' if added_mib > 0 else 'never'} above the request"
    if today is None or today.isna().all():
        return finding
    return f"{finding} (today: {max((today - today.index).max(), 0):,.0f} MiB)"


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
    takers = int(requests["used_default"].sum())
    title = f"The default request applies to {takers:,} of {counted(len(run.jobs), 'job')}"
    caption = f"Off the scale: {counted(beyond, 'job')} with a larger request." if beyond else ""
    return Panel(table, title if takers else "No job takes the default request", caption)


def staircase_chart(has_requests_below: bool = True, has_baseline: bool = True) -> Any:
    axis = alt.Axis(title=None if has_requests_below else "Request, MiB", tickCount=8, labelFlush=True)
    steps = (
        alt.Chart(ROWS)
        .transform_filter("isValid(datum.series)")
        .encode(
            x=alt.X("request_mib:Q", scale=alt.Scale(nice=False), axis=axis),
            y=alt.Y("slot_mib:Q", axis=aligned_axis("Slot, MiB", tickCount=4)),
        )
    )
    lines = steps.mark_line(invalid="break-paths-show-domains").encode(
        color=alt.Color(
            "series:N", scale=palette(_SERIES), legend=legend_of("series", _SERIES) if has_baseline else None
        ),
        strokeWidth=alt.condition(
            alt.FieldOneOfPredicate(field="series", oneOf=[TODAY, _EXACT]), alt.value(1), alt.value(2.5)
        ),
    )
    # A line has one tooltip for all of its length, so its corners carry them.
    corners = steps.mark_circle(size=150, opacity=0, aria=False).encode(
        tooltip=tips(series="Policy", request_mib="Request, MiB|,", slot_mib="Slot, MiB|,")
    )
    return finished(lines + corners + value_marks("request_mib"), 140 if has_requests_below else 220)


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
            ),
            tooltip=tips(source="Request", above_mib="Above, MiB|,.0f", up_to_mib="Up to, MiB|,.0f", jobs="Jobs|,"),
        ),
        55,
    )
