"""Free cores against free memory, with the shapes of the waiting jobs over it."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from slotwise.figures import counted, duration
from slotwise.simulation.run import Run
from slotwise.views import wording
from slotwise.views.charts.machine_map import machines_at, waiting_at, when
from slotwise.views.charts.panel import ROWS, WHOLE_TICKS, Panel, aligned_axis, finished, palette, tips

_FREE, _WAITING = "what machines have free", "what waiting jobs ask for"
_COLOURS = {_FREE: wording.LINE_COLOURS["used"], _WAITING: wording.LINE_COLOURS["stranded"]}
_MOST_POINTS = 300
_WHY_FREE = (*wording.LINE_GROUPS["Free while jobs wait"], "draining")


def leftovers_panel(run: Run, time_s: float | None = None) -> Panel:
    moment_s = run.busiest_moment_s if time_s is None else time_s
    machines, waiting = machines_at(run, moment_s), waiting_at(run, moment_s)
    shapes = {_FREE: machines[["free_cpus", "free_mib"]], _WAITING: waiting[["cpus", "request_memory_mib"]].dropna()}
    table = pd.concat([_counted(shape).assign(kind=kind) for kind, shape in shapes.items()])
    free_cpus, jobs = int(machines["free_cpus"].sum()), run.jobs
    caption = "By cores and memory alone, a job fits the machines that lie above it and to its right."
    finding = f"{counted(len(waiting), 'job')} {'waits' if len(waiting) == 1 else 'wait'}"
    if hopeless := (jobs["abandoned"] & (jobs["starts"] == 0) & (jobs["submit_s"] <= moment_s)).sum():
        caption += f" Left out: {counted(hopeless, 'job')} that will never start."
    if waiting.empty:
        finding = "no job that will start waits" if hopeless else "no job waits"
    elif not free_cpus:
        finding += ", and no core is free"
    else:
        finding += f" beside {counted(free_cpus, 'free core')}"
        lines = run.timeline.query("resource == 'cpus' and start_s <= @moment_s < end_s and amount > 0")
        if len(lines := lines[lines["line"].isin(_WHY_FREE)]):
            main = lines.loc[lines["amount"].idxmax()]
            finding += f". Main cause: {wording.in_a_sentence(wording.line_words(main['line'], main['limited_by']))}"
            caption += f" The cause is the ledger's, for the {duration(main['end_s'] - main['start_s'])} around then."
    return Panel(table, f"{when(run, moment_s)}, {finding}", caption)


def _counted(shapes: pd.DataFrame) -> pd.DataFrame:
    """Memory to two digits, so that ten thousand machines are a few hundred points."""
    cores, mib = shapes.to_numpy(np.float64).T
    step = 10 ** np.floor(np.log10(np.maximum(mib / 1024, 0.1)) - 1)
    points = pd.DataFrame({"cores": cores, "gib": (np.round(mib / 1024 / step) * step).round(2)})
    return points.value_counts().head(_MOST_POINTS).rename("count").reset_index()


def leftovers_chart() -> Any:
    def scale() -> alt.Scale:
        return alt.Scale(type="sqrt", domain={"unionWith": [0, 1]}, padding=14, nice=False)

    chart = alt.Chart(ROWS).mark_point(filled=True, opacity=0.7)
    return finished(
        chart.encode(
            x=alt.X(
                "cores:Q",
                scale=scale(),
                axis=alt.Axis(
                    title="Cores",
                    labelExpr=WHOLE_TICKS,
                    values=[0, *(2**power for power in range(11))],
                    labelOverlap="greedy",
                ),
            ),
            y=alt.Y(
                "gib:Q",
                scale=scale(),
                axis=aligned_axis(
                    "Memory, GiB", values=[0, *(4**power for power in range(8))], format=",d", labelOverlap="greedy"
                ),
            ),
            size=alt.Size("count:Q", scale=alt.Scale(type="sqrt", range=[30, 400]), legend=None),
            color=alt.Color("kind:N", scale=palette(_COLOURS)),
            shape=alt.Shape("kind:N", scale=alt.Scale(domain=list(_COLOURS), range=["circle", "diamond"])),
            tooltip=tips(kind="title", cores="Cores|,", gib="About, GiB|,", count="How many|,"),
        ),
        220,
    )
