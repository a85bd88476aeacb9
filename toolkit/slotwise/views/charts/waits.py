"""Waits by the size of the job."""

from typing import Any

import pandas as pd

from slotwise.figures import duration
from slotwise.metrics.measures import size_classes
from slotwise.simulation.run import Run
from slotwise.views.charts.panel import TODAY, Panel, bar_length, bars_by_side, sides_of, tips

_MOST_SIZES = 12
_NONE_STARTS = "none starts"


def waits_of(baseline: Run | None, proposal: Run) -> pd.DataFrame:
    """As a comparison's `by_size`, from single replays."""
    sizes = size_classes((baseline or proposal).jobs)
    runs = {name: run for name, run in (("baseline", baseline), ("proposal", proposal)) if run}
    table = pd.DataFrame({name: run.jobs["wait_s"].groupby(sizes).mean() for name, run in runs.items()})
    return table.assign(jobs=sizes.value_counts()).rename_axis("size").reset_index()


def waits_panel(by_size: pd.DataFrame) -> Panel:
    waits_s = by_size["proposal"]
    sides = sides_of(by_size.get("baseline"), waits_s)
    is_longest = waits_s == waits_s.max()
    shown = by_size["jobs"].mask(is_longest, by_size["jobs"].sum()).nlargest(_MOST_SIZES).index.sort_values()
    sizes = by_size.loc[shown, ["jobs"]].assign(name=by_size["size"].astype(str), place=range(len(shown)))
    rows = pd.concat([sizes.assign(side=name, wait_s=side[shown]) for name, side in sides.items()])
    rows = rows.assign(label=rows["wait_s"].map(duration).mask(rows["wait_s"].isna(), _NONE_STARTS)).fillna(
        {"wait_s": 0}
    )
    caption = f"The mean wait for a first start, by what the job asks for{' today' if TODAY in sides else ''}."
    if len(shown) < len(by_size):
        caption += f" These are {len(shown)} of the {len(by_size)} sizes."
    if waits_s.isna().all():
        return Panel(rows, "No job starts", caption)
    longest = waits_s.idxmax()
    title = f"Jobs of {by_size['size'][longest]} wait longest: {duration(waits_s[longest])}"
    if TODAY in sides:
        today_s = sides[TODAY][longest]
        title += f" (today: {_NONE_STARTS if pd.isna(today_s) else duration(today_s)})"
    return Panel(rows, title, caption)


def waits_chart(has_baseline: bool = True) -> Any:
    tooltip = tips(name="Size", jobs="Jobs|,", **({"side": "Policy"} if has_baseline else {}), label="Mean wait")
    return bars_by_side(bar_length("wait_s", 70), tooltip, has_baseline)
