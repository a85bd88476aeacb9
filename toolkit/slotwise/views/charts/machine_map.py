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
from slotwise.views.charts.panel import INK, ROWS, WHOLE_TICKS, Panel, aligned_axis, evenly_thinned, finished, palette

_MAX_MACHINES = 1000
_MAX_SLOTS = 1500
_CORES_PX = 55
_MAX_MACHINES_WITH_SLOTS = 150
_LEAST_LABELLED_SHARE = 0.08
_IN_SLOTS, _BESIDE_CORES, _NO_CORE = "slots", "leftover beside free cores", "leftover with no core"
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
    parts["outline"] = 0.4 * shows_each_slot

    title = (
        f"{when(run, time_s)}, {counted(everything['free_cpus'].sum(), 'core')} and "
        f"{figures.amount(everything['free_mib'].sum() / 1024)} GiB are left over"
    )
    if everything.empty:
        title = f"{when(run, time_s)}, no machine is in the pool"
    bars = (
        "each machine" if len(machines) == len(everything) else f"{len(machines):,} of the {len(everything):,} machines"
    )
    caption = (
        f"A bar for {bars}, by size, {'with a block for each slot' if shows_each_slot else 'with its slots merged'}."
    )
    return Panel(parts.round(4), title, caption), Panel(_with_size_labels(machines))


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


def when(run: Run, time_s: float | None) -> str:
    after = figures.duration((run.busiest_moment_s if time_s is None else time_s) - run.window[0])
    return f"After {after}, when a cycle leaves most jobs waiting" if time_s is None else f"After {after}"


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
    chart = alt.Chart(ROWS).mark_rect(stroke="white", aria=False)
    return finished(
        chart.encode(
            **_across(),
            y=alt.Y(
                "top:Q",
                axis=aligned_axis("Advertised memory", format="%", tickCount=4),
            ),
            y2="bottom:Q",
            color=alt.Color("part:N", scale=palette(_PARTS)),
            strokeWidth=alt.StrokeWidth("outline:Q", scale=None, legend=None),
            tooltip=["machine:N", "part:N", alt.Tooltip("mib:Q", title="MiB", format=","), "cores:Q"],
        ),
        190,
    )


def free_cores_chart() -> Any:
    axis = aligned_axis("Free cores", tickCount=2, labelExpr=WHOLE_TICKS)
    bars = (
        alt.Chart(ROWS)
        .mark_rect(color="#5B6570", aria=False)
        .encode(
            **_across(),
            y=alt.Y("free_cpus:Q", axis=axis),
            y2=alt.datum(0),
            tooltip=["machine:N", alt.Tooltip("free_cpus:Q", title="free cores")],
        )
    )
    sizes = (
        alt.Chart(ROWS)
        .transform_filter("isValid(datum.label)")
        .mark_text(baseline="top", dy=3, fontSize=10, color=INK)
        .encode(x="middle:Q", y=alt.value(_CORES_PX), text="label:N")
    )
    return finished(bars + sizes, _CORES_PX)
