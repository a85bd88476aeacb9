"""The explorer's charts, and the rows that each view gives them."""

from functools import cache
from typing import Any

import pandas as pd

from slotwise.errors import InputError
from slotwise.simulation.ledger import UNITS
from slotwise.simulation.run import Run
from slotwise.studies.sweep import overcommit_sweep
from slotwise.studies.vms import vms_in
from slotwise.views.charts import (
    advised_sizes,
    choices,
    fit_map,
    ledger,
    leftovers,
    machine_map,
    over_time,
    staircase,
    usage,
    vms,
    waits,
)
from slotwise.views.charts.panel import Panel
from slotwise.views.explorer.outcome import Outcome, Picture
from slotwise.views.explorer.state import State

Panels = dict[str, Panel]


@cache
def chart_specs() -> dict[str, Any]:
    charts = {
        **{resource: ledger.ledger_chart(resource) for resource in ("cpus", "memory")},
        "staircase": staircase.staircase_chart(),
        "requests": staircase.requests_chart(),
        "fit": fit_map.fit_map_chart(),
        "machines": machine_map.machine_memory_chart(),
        "cores": machine_map.free_cores_chart(),
        "leftovers": leftovers.leftovers_chart(),
        "waits": waits.waits_chart(),
        "usage": usage.usage_chart(),
        "timeline": over_time.timeline_chart(),
        "risk": choices.risk_chart(),
        "vms": vms.vms_chart(),
        "advice": advised_sizes.sizes_chart(),
        "busy_cores": over_time.busy_cores_chart(),
        "slot_sizes": over_time.slot_sizes_chart(),
    }
    return {name: chart.to_dict(validate=False) for name, chart in charts.items()}


def waste_panels(state: State, outcome: Outcome, picture: Picture, class_name: str) -> Panels:
    """The ledger has the comparison's means, once there is one."""
    of_today, run, row_name = picture.of_today, picture.proposal, state.history.inventory.row_name(class_name)
    before, after = of_today(ledger.amounts_of), ledger.amounts_of(run)
    if outcome.comparison:
        before, after = ledger.mean_amounts(outcome.comparison)
    top_mib = max(of_today(staircase.shown_range_mib), staircase.shown_range_mib(run))
    is_there_today = not state.is_today and class_name in state.history.inventory.classes
    steps = of_today(staircase.staircase, row_name, top_mib) if is_there_today else None
    return {
        **{resource: ledger.ledger_panel(None if state.is_today else before, after, resource) for resource in UNITS},
        "staircase": staircase.staircase_panel(steps, staircase.staircase(run, row_name, top_mib), class_name),
        "requests": staircase.requests_panel(run, top_mib),
    }


def fit_panels(state: State, class_name: str) -> Panels:
    history = state.history
    machines, row_name = history.machines_of(state.change.hardware), history.inventory.row_name(class_name)
    return {"fit": fit_map.fit_map_panel(state.proposal, machines, history.jobs, row_name, state.baseline)}


def machine_panels(picture: Picture, moment: float | None) -> Panels:
    """`moment` is a share of the replay's span."""
    run = picture.proposal
    time_s = None if moment is None else run.window[0] + moment * (run.window[1] - run.window[0])
    memory, cores = machine_map.machine_panels(run, time_s)
    return {"machines": memory, "cores": cores, "leftovers": leftovers.leftovers_panel(run, time_s)}


def job_panels(state: State, outcome: Outcome, picture: Picture) -> Panels:
    """The waits are the comparison's means, once there is one."""
    run, today = picture.proposal, None if state.is_today else picture.today
    by_size = outcome.comparison.by_size if outcome.comparison else waits.waits_of(today, run)
    return {
        "waits": waits.waits_panel(by_size),
        "usage": usage.usage_panel(run.jobs),
        "timeline": over_time.timeline_panel(run, "memory"),
    }


def _vms_in(run: Run, vm_memory_mib: int) -> pd.DataFrame:
    return vms_in(run.policy, run.pool, vm_memory_mib)


def vm_panels(state: State, picture: Picture, vm_memory_mib: int) -> Panels:
    today = None if state.is_today else picture.of_today(_vms_in, vm_memory_mib)
    return {"vms": vms.vms_panel(today, _vms_in(picture.proposal, vm_memory_mib), vm_memory_mib)}


def risk_panel(state: State) -> Panel:
    """It takes many replays."""
    study, replays = state.history.study, state.history.start_replays()
    machines, jobs = state.history.machines_of(state.change.hardware), replays.jobs
    try:
        sweep = overcommit_sweep(
            state.proposal, machines, jobs, baseline=state.baseline, seed=study.seed, assumptions=study.assumptions
        )
    except InputError as error:
        return Panel(pd.DataFrame(), "Other overcommit factors cannot be tried", str(error))
    return choices.risk_panel(sweep, today=replays.today.pool, proposal=replays.of(state.candidate).pool)
