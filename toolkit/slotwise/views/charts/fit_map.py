"""Cores against memory requested: what a machine full of such jobs would strand, with the site's own jobs on top."""

import json
import textwrap
from functools import lru_cache
from typing import Any, NamedTuple

import altair as alt
import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.errors import InputError
from slotwise.figures import counted, listed, rough_percent
from slotwise.model.assumptions import Assumptions
from slotwise.model.full_machine import LIMITS, RESOURCES, Filling, FullMachine, class_row, pool_of_one
from slotwise.model.intake import queued
from slotwise.model.job_shapes import JobShapes, default_mib
from slotwise.model.pool import build_pool
from slotwise.policy.policy import Policy
from slotwise.rules.schedd.transforms import read_transforms
from slotwise.rules.vm_formulas import with_words_as_meant
from slotwise.views import wording
from slotwise.views.charts.panel import BY_PLACE, INK, MUTED, ROWS, Panel, finished, legend_of, standalone, tips

CELL, ASKED, DEFAULT, VM = "cell", "asked for", "the default", "a VM"
_SHAPES = {ASKED: "circle", DEFAULT: "diamond", VM: "triangle-up"}
_SIZES_MIB = np.array([step << doubling for doubling in range(5, 24) for step in (4, 5, 6, 7)])
"""Four round sizes to each doubling, from 128 MiB."""
_EDGES_MIB = np.sqrt(np.append(112, _SIZES_MIB[:-1]) * _SIZES_MIB.astype(float))
_MOST_OWN_DOTS, _MOST_DOTS, _MOST_ODD_CORES, _MOST_CLASSES = 40, 100, 4, 6
_NEVER = 1.8
"""Where a request that never starts stands on the scale of colours."""
_COLOURS = {-1: "#8E8BC2", 0: "white", 1: wording.LINE_COLOURS["stranded"], 1.01: "#A9B0B8", _NEVER: "#A9B0B8"}
_OUTLINE_COLOUR = "#15191D"
_LACKED = [wording.LACKED[name] for name in LIMITS]


class _Map(NamedTuple):
    rows: pd.DataFrame
    title: str
    machine: str
    notes: list[str]


class _Same:
    """A table as a key: equal to itself alone."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table

    def __hash__(self) -> int:
        return id(self.table)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.table is self.table


@lru_cache(maxsize=2)
def _dots_once(jobs: _Same, baseline: Policy | None) -> JobShapes:
    return _as_dots(JobShapes.of(jobs.table, baseline))


def _as_dots(shapes: JobShapes) -> JobShapes:
    """The requests with most core-hours have a dot each. The others that share a cell have one, at the largest's."""
    table = shapes.table
    cells = np.where(table["request_mib"].isna(), -1, _EDGES_MIB.searchsorted(table["request_mib"]))
    alike = table.groupby(
        [table["cpus"], table["is_vm"], np.where(table.index < _MOST_OWN_DOTS, -2 - table.index, cells)]
    )
    table = table.assign(
        least_mib=alike["request_mib"].transform("min"),
        most_mib=alike["request_mib"].transform("max"),
        **alike[["jobs", "core_hours"]].transform("sum"),
    )[alike.cumcount() == 0]
    cores = table.groupby("cpus")["core_hours"].sum().sort_values(ascending=False).index
    odd = [each for each in cores if each.bit_count() > 1]
    shown = table[~table["cpus"].isin(odd[_MOST_ODD_CORES:])].nlargest(_MOST_DOTS, "core_hours")
    left_out = shapes.left_out + int(table["jobs"].sum() - shown["jobs"].sum())
    return JobShapes(shown, shapes.examples.loc[shown.index], left_out, shapes.baseline)


def _recorded_under(policy: Policy, jobs: pd.DataFrame, baseline: Policy | None) -> Policy | None:
    """As in a replay, a history with no baseline is taken to be the policy's own."""
    return baseline or (policy if "recorded_start_s" in jobs else None)


def fit_map_panel(
    policy: Policy, machines: pd.DataFrame, jobs: pd.DataFrame | None, class_name: str, baseline: Policy | None = None
) -> Panel:
    """The jobs are summed up once for each table, which must therefore not be edited in place."""
    dots = None if jobs is None else _dots_once(_Same(jobs), _recorded_under(policy, jobs, baseline))
    shown = _map_of(policy, machines, dots, class_name, baseline)
    return Panel(shown.rows, shown.title, " ".join([shown.machine, *shown.notes]))


def _map_of(
    policy: Policy, machines: pd.DataFrame, dots: JobShapes | None, class_name: str, baseline: Policy | None
) -> _Map:
    machine = FullMachine(policy, pool_of_one(policy, class_row(machines, class_name), baseline))
    if not machine.cpus:
        return _Map(pd.DataFrame(), f"The policy leaves {class_name} no slot", "", [])
    site = _site(policy, dots)
    cores = np.union1d([*2 ** np.arange(machine.cpus.bit_length()), machine.cpus], site["cpus"])
    # The axis ends at a power of two, so that it stands still through most of a drag.
    top_mib = max(machine.ram_mib, machine.memory_mib, 512, int(site["request_mib"].max(initial=0)) - 1)
    columns = min(_SIZES_MIB.searchsorted(2 ** top_mib.bit_length()) + 1, len(_SIZES_MIB) - 1)
    sizes_mib, edges_mib = _SIZES_MIB[:columns], _EDGES_MIB[: columns + 1].round()
    cells = len(cores) * columns
    cpus = np.concatenate([cores.repeat(columns), site["cpus"]])
    requests_mib = np.concatenate([np.tile(sizes_mib, len(cores)), site["request_mib"]])
    filling = machine.filled(cpus, requests_mib)
    if dots and len(site["cpus"]) and read_transforms(policy.config)[0]:
        _fill_as_queued(filling, cells, machine, dots, site)
    if len(vms := cells + np.flatnonzero(site["is_vm"])):
        _put(filling, vms, machine.filled_with_vms(cpus[vms], requests_mib[vms]))

    def column(of_cells: Any, of_dots: Any) -> Array:
        return np.concatenate([np.broadcast_to(of_cells, cells), np.broadcast_to(of_dots, len(cpus) - cells)])

    rows = pd.DataFrame(
        {
            "kind": column(CELL, np.select([site["is_default"], site["is_vm"] > 0], [DEFAULT, VM], ASKED)),
            "cpus": cpus,
            "request_mib": requests_mib,
            "left_mib": column(np.tile(edges_mib[:-1], len(cores)), site["request_mib"].clip(*sizes_mib[[0, -1]])),
            "right_mib": column(np.tile(edges_mib[1:], len(cores)), np.nan),
            **_outcomes(machine, filling),
            **{name: column(np.nan, site[name]) for name in ("jobs", "core_hours", "least_mib", "most_mib")},
        }
    )
    left_out = 0 if dots is None else dots.left_out + int(dots.table["jobs"].sum() - site["jobs"].sum())
    title = _title_of_site(rows, cells, site["share"]) if len(site["cpus"]) else _title_of_cells(rows)
    size = f"Its slots have {counted(machine.cpus, 'core')} and {machine.memory_mib:,} MiB."
    return _Map(rows, f"On {class_name}, {title}", size, _notes(machine, len(site["cpus"]), left_out))


def _site(policy: Policy, dots: JobShapes | None) -> dict[str, Array]:
    """The dots as columns, with those that take the default where the policy puts it."""
    names = ("cpus", "is_vm", "request_mib", "jobs", "core_hours", "least_mib", "most_mib", "share")
    site: dict[str, Array] = {name: np.array([] if dots is None else dots.table[name], np.float64) for name in names}
    site |= {"is_default": np.isnan(site["request_mib"]), "row": np.arange(len(site["cpus"]))}
    defaults_mib = [default_mib(policy.config, each) for each in site["cpus"][site["is_default"]]]
    for name in ("request_mib", "least_mib", "most_mib"):
        site[name][site["is_default"]] = np.array(defaults_mib, np.float64)
    site = {name: cells[~np.isnan(site["request_mib"])] for name, cells in site.items()}
    return site | {name: site[name].astype(np.int64) for name in ("cpus", "request_mib")}


def _fill_as_queued(
    filling: Filling, cells: int, machine: FullMachine, dots: JobShapes, site: dict[str, Array]
) -> None:
    """A recorded request has been through today's transforms, which must not act on it twice."""
    examples = dots.examples.iloc[site["row"]].reset_index(drop=True)
    intake = queued(machine.config, examples, dots.baseline.config if dots.baseline else None, Assumptions())
    requests_mib = intake.jobs["request_memory_mib"].to_numpy(np.float64, na_value=np.nan)
    rows = np.flatnonzero(~np.isnan(requests_mib) & intake.rejections.isna())
    if len(rows):
        cpus = intake.jobs["cpus"].to_numpy(np.int64)[rows]
        own = machine.filled(cpus, np.ceil(requests_mib[rows]).astype(np.int64), are_queued=True)
        _put(filling, cells + rows, own)
    filling.jobs[cells + np.flatnonzero(intake.rejections.notna())] = 0


def _put(filling: Filling, rows: Array, others: Filling) -> None:
    for whole, part in zip(filling, others, strict=True):
        whole[rows] = part


def _outcomes(machine: FullMachine, filling: Filling) -> dict[str, Array]:
    """`stranded` is the larger of the two shares: above 0 if that is the cores', and below if it is the memory's.

    Where the budget for VMs strands both, it is the cores'.
    """
    starts = filling.jobs > 0
    of_cores, of_memory = filling.idle_cpus / machine.cpus, filling.idle_mib / machine.memory_mib
    is_of_cores = (of_cores >= of_memory) | (filling.lacks[:, len(RESOURCES) :].any(1) & (of_cores > 0))
    codes = filling.lacks @ 2 ** np.arange(len(LIMITS))
    lacked = [listed([name for bit, name in enumerate(_LACKED) if code >> bit & 1]) for code in range(codes.max() + 1)]
    otherwise = np.where(starts, "slots" if machine.has_static_slots else "what the policy allows", "")
    return {
        "fit": filling.jobs,
        "slot_mib": filling.largest_slot_mib,
        "last_slot_mib": filling.smallest_slot_mib,
        "runs_out": np.where(codes > 0, np.array(lacked)[codes], otherwise),
        "idle_cpus": filling.idle_cpus,
        "idle_mib": filling.idle_mib,
        "of_cores": of_cores.round(4),
        "of_memory": of_memory.round(4),
        "stranded": np.where(starts, np.where(is_of_cores, of_cores, -of_memory), np.nan).round(4),
    }


def _shape(row: Any) -> str:
    memory = f"the default {row['request_mib']:,} MiB" if row["kind"] == DEFAULT else f"{row['request_mib']:,} MiB"
    return f"{'VMs' if row['kind'] == VM else 'jobs'} of {counted(row['cpus'], 'core')} and {memory}"


def _title_of_site(rows: pd.DataFrame, cells: int, shares: Array) -> str:
    """The request that strands most cores, for its weight in the site's work."""
    starts, of_cores = rows["fit"].to_numpy()[cells:] > 0, rows["of_cores"].to_numpy()[cells:]
    if not starts.any():
        return "none of the requests shown can start"
    never = rough_percent(shares[~starts].sum())
    if not (losses := starts * of_cores * shares).any():
        if starts.all():
            return "none of the marked jobs strands a core"
        return f"no marked job strands a core, but those with {never} of the site's core-hours never start there"
    worst = int(losses.argmax())
    return (
        f"{_shape(rows.iloc[cells + worst])} strand {rough_percent(of_cores[worst])} of the cores. "
        f"They are {rough_percent(shares[worst])} of the site's core-hours"
        + ("" if starts.all() else f", and {never} more never start there")
    )


def _title_of_cells(rows: pd.DataFrame) -> str:
    starting = rows[rows["fit"] > 0]
    if starting.empty:
        return "no plain job can start"
    narrowest = starting[starting["cpus"] == starting["cpus"].iloc[0]]
    jobs, stranding = f"{narrowest['cpus'].iloc[0]}-core jobs", narrowest[narrowest["idle_cpus"] > 0]
    if stranding.empty:
        return f"{jobs} fill every core at each size shown up to {narrowest['request_mib'].iloc[-1]:,} MiB"
    first = stranding.iloc[0]
    loss = f"strand {rough_percent(first['of_cores'])} of the cores at {first['request_mib']:,} MiB"
    smaller_mib = narrowest["request_mib"][narrowest["request_mib"] < first["request_mib"]]
    return f"{jobs} fill every core at {smaller_mib.max():,} MiB, and {loss}" if len(smaller_mib) else f"{jobs} {loss}"


def _notes(machine: FullMachine, dots: int, left_out: int) -> list[str]:
    notes = ["Each cell fills the machine with one kind of job; a mix can pack better."]
    if machine.has_static_slots:
        notes.append("What a static slot has beyond the request counts as stranded.")
    if not machine.config.release.has_request_memory:
        notes.append("This release has no request_memory, so a job starts whatever it needs.")
    if machine.caveat:
        notes.append(machine.caveat)
    if dots:
        notes.append("The marks are the site's jobs, sized by core-hours.")
    if left_out:
        notes.append(f"Not shown: {counted(left_out, 'job')} with a GPU or a rare request.")
    return notes


def fit_maps(policy: Policy, machines: pd.DataFrame, jobs: pd.DataFrame | None, baseline: Policy | None) -> Any:
    """One above the other, for the classes with most cores. Of listed machines of one size, the first is shown."""
    pool = build_pool(with_words_as_meant(policy), machines, baseline)
    if not pool.slots["cpus"].any():
        raise InputError("the policy leaves the pool no usable slot", "Mend the slot layout")
    hosts = pool.machines.assign(name=pool.classes["name"].to_numpy()[pool.machines["class_row"]])
    classes = hosts.groupby(pool.class_labels, sort=False).agg(name=("name", "first"), cores=("total_cpus", "sum"))
    shown = classes.nlargest(_MOST_CLASSES, "cores")
    dots = None if jobs is None else _as_dots(JobShapes.of(jobs, _recorded_under(policy, jobs, baseline)))
    maps = [_map_of(policy, machines, dots, name, baseline) for name in shown["name"]]
    rows = pd.concat(
        each.rows.assign(
            place=place, heading=textwrap.fill(f"{each.title}. {each.machine}", 105, break_on_hyphens=False)
        )
        for place, each in enumerate(maps)
    )
    title = "What a machine full of one kind of job would strand"
    if len(shown) < len(classes):
        share = rough_percent(shown["cores"].sum() / classes["cores"].sum())
        title += f", on the {len(shown)} largest of {len(classes):,} classes ({share} of the cores)"
    caption = " ".join(dict.fromkeys(note for each in maps for note in each.notes))
    alone = standalone(fit_map_chart(), Panel(rows, title, caption))
    header = alt.Header(
        title=None,
        labelExpr="split(datum.value, '\\n')",
        labelOrient="top",
        labelAnchor="start",
        labelFontSize=12,
        labelColor=INK,
        labelPadding=4,
    )
    layers = _layers(alt.Undefined).properties(width=640, height=min(40 + 15 * rows["cpus"].nunique(), 170))
    chart = layers.facet(row=alt.Row("heading:N", sort=BY_PLACE, header=header), data=ROWS, spacing=24)
    for part in ("config", "title", "background", "datasets"):
        chart[part] = alone[part]
    return chart.resolve_scale(y="independent").resolve_axis(x="independent")


def fit_map_chart() -> Any:
    return finished(_layers(ROWS), 290)


def _layers(rows: Any) -> Any:
    number = "format(datum.{}, ',')".format
    share = "format(datum.{}, '.0%')".format
    told = alt.Chart(rows).transform_calculate(
        colour=f"datum.fit ? datum.stranded : {_NEVER}",
        request=f"datum.cpus + (datum.cpus == 1 ? ' core, ' : ' cores, ') + {number('request_mib')} + ' MiB'",
        count=f"datum.fit ? {number('fit')} : 'none: it never starts here'",
        slot=f"!datum.fit ? '-' : {number('slot_mib')} + ' MiB' + "
        f"(datum.last_slot_mib < datum.slot_mib ? ', down to ' + {number('last_slot_mib')} : '')",
        limit="datum.runs_out || 'nothing: the policy refuses it'",
        cores=f"datum.fit ? datum.idle_cpus + ' (' + {share('of_cores')} + ')' : '-'",
        memory=f"datum.fit ? {number('idle_mib')} + ' MiB (' + {share('of_memory')} + ')' : '-'",
        span=f"{number('jobs')} + (datum.least_mib < datum.most_mib ? "
        f"', asking for ' + {number('least_mib')} + ' to ' + {number('most_mib')} + ' MiB' : '')",
    )
    tooltip = tips(request="Request", count="Jobs that fit", slot="Slot of each", limit="Runs out")
    tooltip += tips(cores="Cores stranded", memory="Memory stranded")
    axis = alt.Axis(
        title="Memory requested",
        values=[2**power for power in range(7, 27)],
        labelExpr="datum.value < 1024 ? datum.value + ' MiB' : format(datum.value / 1024, ',') + ' GiB'",
        labelOverlap=True,
        grid=False,
    )
    x = alt.X("left_mib:Q", scale=alt.Scale(type="log", base=2, nice=False), axis=axis)
    y = alt.Y("cpus:O", sort="descending", axis=alt.Axis(title="Cores requested", ticks=False, labelPadding=5))
    labels = {-1: "all memory stranded", 0: "a full fit", 1: "all cores stranded", _NEVER: "never starts"}
    legend = alt.Legend(
        values=list(labels),
        labelExpr=f"{json.dumps(labels)}[datum.value]",
        labelOverlap=False,
        gradientLength=430,
        gradientThickness=10,
        title=None,
    )
    scale = alt.Scale(domain=list(_COLOURS), range=list(_COLOURS.values()), interpolate="rgb")
    fill = alt.Fill("colour:Q", scale=scale, legend=legend)
    cells = (
        told.transform_filter(alt.datum.kind == CELL)
        .mark_rect(stroke="#EEF0F3", strokeWidth=0.5, aria=False)
        .encode(x=x, x2="right_mib:Q", y=y, fill=fill, tooltip=tooltip)
    )
    of_site = tips(kind="The request is", span="The site's jobs", core_hours="Their core-hours|,.0f")
    dots = (
        told.transform_filter(alt.datum.kind != CELL)
        .mark_point(stroke=_OUTLINE_COLOUR, strokeWidth=1.3, opacity=1, aria=False)
        .encode(
            x=x,
            y=y,
            fill=fill,
            size=alt.Size("core_hours:Q", scale=alt.Scale(range=[14, 520]), legend=None),
            shape=alt.Shape(
                "kind:N",
                scale=alt.Scale(domain=list(_SHAPES), range=list(_SHAPES.values())),
                legend=legend_of("kind", _SHAPES, title=None, symbolFillColor=MUTED),
            ),
            tooltip=[*tooltip, *of_site],
        )
    )
    return cells + dots
