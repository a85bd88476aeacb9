"""Free cores against free memory, with the shapes of the waiting jobs over it."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from slotwise.figures import counted
from slotwise.simulation.run import Run
from slotwise.views import wording
from slotwise.views.charts.machine_map import machines_at, when
from slotwise.views.charts.panel import ROWS, WHOLE_TICKS, Panel, aligned_axis, finished, palette

_FREE, _WAITING = "what machines have free", "what waiting jobs ask for"
_COLOURS = {_FREE: wording.LINE_COLOURS["used"], _WAITING: wording.LINE_COLOURS["stranded"]}
_MOST_POINTS = 300


def leftovers_panel(run: Run, time_s: float | None = None) -> Panel:
    moment_s = run.busiest_moment_s if time_s is None else time_s
    machines, jobs = machines_at(run, moment_s), run.jobs
    waiting = jobs[(jobs["submit_s"] <= moment_s) & (moment_s < jobs["submit_s"] + jobs["wait_s"])]
    shapes = {_FREE: machines[["free_cpus", "free_mib"]], _WAITING: waiting[["cpus", "request_memory_mib"]].dropna()}
    table = pd.concat([_counted(shape).assign(kind=kind) for kind, shape in shapes.items()])
    least_mib = shapes[_WAITING].groupby("cpus")["request_memory_mib"].min()
    fits = (machines["free_cpus"].to_numpy()[:, None] >= least_mib.index.to_numpy()) & (
        machines["free_mib"].to_numpy()[:, None] >= least_mib.to_numpy()
    )
    useless = int(machines["free_cpus"][~fits.any(axis=1)].sum())
    queue = counted(len(waiting), "waiting job")
    if waiting.empty:
        finding = "no job waits"
    elif cause := _withheld_by(run, moment_s):
        finding = f"a {cause} withholds free cores, with {queue}"
    elif useless:
        finding = f"{counted(useless, 'free core')} fit none of {queue}"
    else:
        finding = f"{'no free core is stranded' if machines['free_cpus'].any() else 'no core is free'}, with {queue}"
    return Panel(
        table, f"{when(run, time_s)}, {finding}", "A job fits the machines that lie above it and to its right."
    )


def _withheld_by(run: Run, moment_s: float) -> str:
    """The cause, if at that time more cores are withheld than fit no job."""
    lines = run.timeline.query("resource == 'cpus' and start_s <= @moment_s < end_s")
    withheld = lines[lines["line"] == "withheld"].set_index("limited_by")["amount"]
    unfit = lines["amount"][lines["line"].isin(["stranded", "fragment"])].sum()
    return str(withheld.idxmax()) if withheld.sum() > unfit else ""


def _counted(shapes: pd.DataFrame) -> pd.DataFrame:
    """Memory to two digits, so that ten thousand machines are a few hundred points."""
    cores, mib = shapes.to_numpy(np.float64).T
    step = 10 ** np.floor(np.log10(np.maximum(mib / 1024, 0.1)) - 1)
    points = pd.DataFrame({"cores": cores, "gib": (np.round(mib / 1024 / step) * step).round(2)})
    return points.value_counts().head(_MOST_POINTS).rename("count").reset_index()


def leftovers_chart() -> Any:
    def scale() -> alt.Scale:
        return alt.Scale(type="sqrt", zero=True, padding=12, nice=False)

    chart = alt.Chart(ROWS).mark_point(filled=True, opacity=0.7)
    return finished(
        chart.encode(
            x=alt.X(
                "cores:Q",
                scale=scale(),
                axis=alt.Axis(title="Cores", labelExpr=WHOLE_TICKS, values=[0, *(2**power for power in range(11))]),
            ),
            y=alt.Y(
                "gib:Q",
                scale=scale(),
                axis=aligned_axis("Memory, GiB", values=[0, *(4**power for power in range(8))], labelOverlap=True),
            ),
            size=alt.Size("count:Q", scale=alt.Scale(type="sqrt", range=[30, 400]), legend=None),
            color=alt.Color("kind:N", scale=palette(_COLOURS)),
            shape=alt.Shape("kind:N", scale=alt.Scale(domain=list(_COLOURS), range=["circle", "diamond"])),
            tooltip=["kind:N", "cores:Q", alt.Tooltip("gib:Q", title="GiB"), alt.Tooltip("count:Q", format=",")],
        ),
        220,
    )
