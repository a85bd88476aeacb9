"""Each group's peaks, with today's request and the advised sizes on the same scale."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from slotwise.figures import counted, rough_percent
from slotwise.model.advised_jobs import steps_of
from slotwise.views import wording
from slotwise.views.charts.panel import INK, ROWS, Panel, finished, legend_of, palette, tips
from slotwise.views.pages.advise import group_labels

_MOST_GROUPS = 12
_BINS_PER_DOUBLING = 8
_PEAK, _BOUND, _TODAY, _FIRST, _RETRY = "jobs' peaks", "peak is a lower bound", "asked today", "advised", "retry"
_MARKS = {
    _PEAK: (wording.LINE_COLOURS["used"], "circle"),
    _BOUND: (wording.LINE_COLOURS["lost"], "circle"),
    _TODAY: (INK, "triangle-down"),
    _FIRST: (wording.LINE_COLOURS["stranded"], "triangle-up"),
    _RETRY: (wording.LINE_COLOURS["over_request"], "triangle-up"),
}
_LONGEST_LABEL = 40


def sizes_panel(table: pd.DataFrame, by: tuple[str, ...], outcomes: pd.DataFrame) -> Panel:
    """`table` has rows of an Advice's, and `outcomes` the jobs to show of them."""
    measured = outcomes.dropna(subset="peak_mib")
    shown = table[table.index.isin(measured["row"])].head(_MOST_GROUPS)
    measured = measured[measured["row"].isin(shown.index)]
    rows: list[tuple[Any, ...]] = []
    for (row, group), label in zip(shown.iterrows(), group_labels(shown, by), strict=True):
        own = measured[measured["row"] == row]
        bins = np.ceil(
            2 ** (np.round(np.log2(own["peak_mib"].clip(lower=1)) * _BINS_PER_DOUBLING) / _BINS_PER_DOUBLING)
        )
        counts = own.groupby([bins, "is_lower_bound"]).size()
        marks = [
            (_BOUND if is_bound else _PEAK, mib, count / counts.max(), count)
            for (mib, is_bound), count in counts.items()
        ]
        marks += [(_TODAY, mib, None, None) for mib in own["today_mib"].clip(lower=1).value_counts().index[:3]]
        if not group["reason"]:
            first_mib, *retries_mib = steps_of(group["request_memory_mib"], group["retry_request_memory"])
            marks += [(_FIRST, first_mib, None, None), *((_RETRY, mib, None, None) for mib in retries_mib)]
        # The number keeps two groups apart whose labels are cut to the same text.
        rows += [(f"{len(rows):06} {label[:_LONGEST_LABEL]}", label, *mark) for mark in marks]
    used = (measured["peak_mib"] / measured["today_mib"].clip(lower=1)).median()
    title = f"The median job here uses {rough_percent(used)} of today's request"
    if measured.empty:
        title = "No job has a measured peak"
    groups = counted(len(shown), "group") if len(shown) == len(table) else f"{len(shown)} of the {len(table):,} groups"
    caption = f"{counted(len(measured), 'job')} in {groups}. A larger circle is more of a group's jobs."
    return Panel(pd.DataFrame(rows, columns=["group", "label", "mark", "mib", "share", "jobs"]), title, caption)


def sizes_chart() -> Any:
    ticks = alt.Axis(title="Memory, MiB", values=[2**power for power in range(25)], format=",", labelOverlap=True)
    key = legend_of("mark", _MARKS, symbolOpacity=1, columns=5, gridAlign="none")
    base = alt.Chart(ROWS).encode(
        x=alt.X("mib:Q", scale=alt.Scale(type="log", base=2, nice=False, padding=16), axis=ticks),
        y=alt.Y(
            "group:N",
            axis=alt.Axis(title=None, labelExpr="slice(datum.value, 7)", labelLimit=170, labelPadding=5, ticks=False),
        ),
        color=alt.Color("mark:N", scale=palette({name: colour for name, (colour, _) in _MARKS.items()}), legend=key),
        shape=alt.Shape("mark:N", scale=palette({name: shape for name, (_, shape) in _MARKS.items()}), legend=key),
        tooltip=tips(label="title", mark="Request", mib="MiB|,"),
    )
    peaks = base.transform_filter("isValid(datum.share)").mark_point(filled=True, opacity=0.55)
    sizes = [
        base.transform_filter(alt.FieldOneOfPredicate(field="mark", oneOf=names)).mark_point(
            filled=True, opacity=1, size=90, yOffset=offset
        )
        for names, offset in (([_TODAY], -11), ([_FIRST, _RETRY], 11))
    ]
    area = alt.Size("share:Q", scale=alt.Scale(domain=[0, 1], range=[10, 200]), legend=None)
    peaks = peaks.encode(size=area, tooltip=tips(label="title", mib="Peak, about MiB|,", jobs="Jobs|,"))
    return finished(alt.layer(peaks, *sizes), alt.Step(46))
