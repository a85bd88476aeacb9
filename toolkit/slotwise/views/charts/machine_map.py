"""Each machine's memory as a bar of slots and leftovers, at one moment."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from slotwise import figures
from slotwise.figures import counted
from slotwise.model.stays import Stays
from slotwise.simulation.run import Run
from slotwise.views import wording
from slotwise.views.charts.panel import (
    GROUND,
    INK,
    MUTED,
    ROWS,
    WHOLE_TICKS,
    Panel,
    aligned_axis,
    evenly_thinned,
    finished,
    palette,
    tips,
)

_MAX_MACHINES = 1000
_MAX_SLOTS, _MAX_BOLD_BLOCKS = 1500, 16
_CORES_PX = 55
_MAX_MACHINES_WITH_SLOTS = 150
_LEAST_LABELLED_SHARE = 0.09
_CLOCK_ERROR_S = 1e-5
_IN_SLOTS, _BESIDE_CORES, _NO_CORE = "in jobs' slots", "free, beside free cores", "free, with no core left"
_PARTS = {
    _IN_SLOTS: wording.LINE_COLOURS["used"],
    _BESIDE_CORES: wording.LINE_COLOURS["over_request"],
    _NO_CORE: wording.LINE_COLOURS["idle"],
}


def machine_panels(run: Run, time_s: float | None = None, most_machines: int = _MAX_MACHINES) -> tuple[Panel, Panel]:
    """The memory, and the free cores under it. Without a time, when most jobs wait."""
    moment_s = run.busiest_moment_s if time_s is None else time_s
    slots = run.slots_at(moment_s)
    everything = machines_at(run, moment_s)
    machines = evenly_thinned(everything, min(most_machines, len(everything)))
    # A gap between bars needs a few pixels.
    gap = 0.08 if len(machines) <= _MAX_MACHINES_WITH_SLOTS else -0.15
    machines = machines.assign(left=np.arange(len(machines)) + gap, right=np.arange(len(machines)) + 1 - gap)

    shows_each_slot = len(slots) <= _MAX_SLOTS and gap > 0
    if shows_each_slot:
        pieces = slots.sort_values("slot_memory_mib", ascending=False).rename(
            columns={"slot_memory_mib": "mib", "slot_cpus": "cores"}
        )
    else:
        pieces = machines.rename(columns={"in_slots_mib": "mib", "in_slots_cpus": "cores"})
    leftovers = machines.rename(columns={"free_mib": "mib", "free_cpus": "cores"})
    if shows_each_slot:
        leftovers = _slot_by_slot(leftovers, run, slots)
    kinds = np.where(leftovers["cores"], _BESIDE_CORES, _NO_CORE)
    parts = pd.concat([pieces.assign(part=_IN_SLOTS), leftovers.assign(part=kinds)])
    parts = parts[["machine", "part", "mib", "cores"]].merge(machines[["machine", "left", "right", "memory_mib"]])
    whole_mib = parts.pop("memory_mib").clip(lower=1)
    parts["top"] = parts.groupby("machine")["mib"].cumsum() / whole_mib
    parts["bottom"] = parts["top"] - parts["mib"] / whole_mib
    parts["outline"] = (2 if len(parts) <= _MAX_BOLD_BLOCKS else 0.4) if shows_each_slot else 0

    queue = waiting_at(run, moment_s)
    waiting, free_cpus = len(queue), everything["free_cpus"].sum()
    title = (
        f"{when(run, moment_s)}, with {counted(waiting, 'job') if waiting else 'no job'} waiting, "
        f"{counted(free_cpus, 'core')} and {figures.amount(everything['free_mib'].sum() / 1024)} GiB are free"
    )
    if everything.empty:
        title = f"{when(run, moment_s)}, no machine is in the pool"
    bars = (
        "each machine" if len(machines) == len(everything) else f"{len(machines):,} of the {len(everything):,} machines"
    )
    caption = (
        f"A bar for {bars}, by size, {'with a block for each slot' if shows_each_slot else 'with its slots merged'}."
    )
    if time_s is None:
        most = "the longest queue" if (queue["attempt"] == 1).any() else "the most memory in slots"
        caption += f" This is the job start with {most}."
    cores_title = "No core is free"
    if free_cpus:
        cores_title = (
            f"The free cores are on {counted((everything['free_cpus'] > 0).sum(), 'machine')} of {len(everything):,}"
        )
    return Panel(parts.round(4), title, caption), Panel(_with_size_labels(machines), cores_title)


def _slot_by_slot(leftovers: pd.DataFrame, run: Run, busy: pd.DataFrame) -> pd.DataFrame:
    """Each idle static slot is a block of its own. What is left after those is in partitionable slots."""
    shape, static = ["machine", "cores", "mib"], run.pool.slots.query("partitionable == 0")
    names = run.pool.machines["machine"].to_numpy()[static["machine_row"]]
    counts = static.assign(machine=names, cores=static["cpus"], mib=static["memory_mib"]).value_counts(shape)
    taken = busy.assign(cores=busy["slot_cpus"], mib=busy["slot_memory_mib"]).value_counts(shape)
    idle = counts.index.repeat((counts - taken.reindex(counts.index, fill_value=0)).clip(lower=0)).to_frame(index=False)
    idle = idle[idle["machine"].isin(leftovers["machine"])]
    if len(idle) > _MAX_SLOTS:
        return leftovers
    rest = leftovers.set_index("machine")[shape[1:]].sub(idle.groupby("machine").sum(), fill_value=0)
    return pd.concat([idle, rest[rest["mib"] > 0].astype(int).reset_index()])


def when(run: Run, moment_s: float) -> str:
    return f"After {figures.duration(moment_s - run.window[0])}"


def waiting_at(run: Run, moment_s: float) -> pd.DataFrame:
    """The jobs that wait for a start, their first or a later one: cpus, request_memory_mib, attempt.

    Those that are abandoned without a start are left out, as they are in the ledger."""
    jobs, attempts = run.jobs, run.attempts
    start_s = (jobs["submit_s"] + jobs["wait_s"]).fillna(pd.Series(np.inf, jobs.index).mask(jobs["abandoned"]))
    first = jobs[(jobs["submit_s"] <= moment_s) & (moment_s + _CLOCK_ERROR_S < start_s)].assign(attempt=1)
    again = attempts[(attempts["attempt"] > 1) & (attempts["start_s"] > moment_s)]
    ended = attempts.loc[(attempts["end_s"] <= moment_s) & (attempts["outcome"] != "finished"), ["job", "attempt"]]
    again = again.assign(cpus=run.occupancy["cpus"]).merge(ended.assign(attempt=ended["attempt"] + 1))
    return pd.concat([each[["cpus", "request_memory_mib", "attempt"]] for each in (first, again)])


def _with_size_labels(machines: pd.DataFrame) -> pd.DataFrame:
    """Machines of about one size get one label, where it has room."""
    size_gib = machines["size_gib"]
    alike = machines.groupby(size_gib)["left"]
    is_labelled = ~size_gib.duplicated() & (alike.transform("size") >= _LEAST_LABELLED_SHARE * len(machines))
    labels = {"label": (size_gib.astype(str) + " GiB").where(is_labelled), "middle": alike.transform("mean") + 0.5}
    return machines[["machine", "left", "right", "free_cpus", "free_mib"]].assign(**labels)


def machines_at(run: Run, moment_s: float) -> pd.DataFrame:
    """Those that are in the pool then: smallest first, and among equals the busiest."""
    hosts, slots = run.pool.machines[Stays.of(run.pool).at(moment_s)], run.slots_at(moment_s)
    sizes = run.pool.slots.groupby("machine_row")[["cpus", "memory_mib"]].sum().reindex(hosts.index, fill_value=0)
    taken = slots.groupby("machine")[["slot_cpus", "slot_memory_mib"]].sum().reindex(hosts["machine"], fill_value=0)
    table = sizes.assign(
        machine=hosts["machine"],
        in_slots_cpus=taken["slot_cpus"].to_numpy(),
        in_slots_mib=taken["slot_memory_mib"].to_numpy(),
    )
    table["free_cpus"], table["free_mib"] = (
        table["cpus"] - table["in_slots_cpus"],
        table["memory_mib"] - table["in_slots_mib"],
    )
    return table.assign(size_gib=(table["memory_mib"] / 1024).round().astype(int)).sort_values(
        ["size_gib", "cpus", "free_cpus", "free_mib"]
    )


def _across() -> dict[str, Any]:
    return {"x": alt.X("left:Q", axis=None, scale=alt.Scale(nice=False, zero=False)), "x2": "right:Q"}


def machine_memory_chart() -> Any:
    chart = alt.Chart(ROWS).mark_rect(stroke=GROUND, aria=False)
    return finished(
        chart.encode(
            **_across(),
            y=alt.Y(
                "top:Q",
                axis=aligned_axis("Its memory", format="%", tickCount=4),
            ),
            y2="bottom:Q",
            color=alt.Color("part:N", scale=palette(_PARTS)),
            strokeWidth=alt.StrokeWidth("outline:Q", scale=None, legend=None),
            tooltip=tips(machine="Machine", part="Memory", mib="MiB|,", cores="Cores|,"),
        ),
        190,
    )


def free_cores_chart() -> Any:
    axis = aligned_axis("Free cores", tickCount=2, labelExpr=WHOLE_TICKS)
    bars = (
        alt.Chart(ROWS)
        .mark_rect(color=MUTED, aria=False)
        .encode(
            **_across(),
            y=alt.Y("free_cpus:Q", axis=axis, scale=alt.Scale(domain={"unionWith": [0, 1]})),
            y2=alt.datum(0),
            tooltip=tips(machine="Machine", free_cpus="Free cores|,", free_mib="Free MiB|,"),
        )
    )
    sizes = (
        alt.Chart(ROWS)
        .transform_filter("isValid(datum.label)")
        .mark_text(baseline="top", dy=3, fontSize=10, color=INK)
        .encode(x="middle:Q", y=alt.value(_CORES_PX), text="label:N")
    )
    return finished(bars + sizes, _CORES_PX)
