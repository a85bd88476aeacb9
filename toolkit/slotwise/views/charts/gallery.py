"""The charts, as `slotwise.charts`. Each is an Altair chart whose title states its finding."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.figures import first_few
from slotwise.inputs.tables import checked_jobs
from slotwise.metrics.agreement import Backtest
from slotwise.metrics.measures import WORK
from slotwise.model.pool import build_pool
from slotwise.policy.policy import Policy
from slotwise.simulation.ledger import UNITS
from slotwise.simulation.run import Run
from slotwise.studies.advise.advise import Advice
from slotwise.studies.compare import Comparison
from slotwise.studies.diagnose.diagnose import Diagnosis
from slotwise.studies.formula import Formula
from slotwise.studies.recommend.recommend import Recommendation
from slotwise.studies.sweep import Sweep, overcommit_sweep
from slotwise.studies.verify.verify import Verification
from slotwise.views.charts import advised_sizes as advised
from slotwise.views.charts import choices, leftovers, over_time, usage, vms, waits
from slotwise.views.charts import ledger as ledgers
from slotwise.views.charts import machine_map as maps
from slotwise.views.charts import staircase as stairs
from slotwise.views.charts.causes import causes_chart, causes_panel
from slotwise.views.charts.fit_map import fit_maps
from slotwise.views.charts.outcome import outcome_chart, outcome_panel
from slotwise.views.charts.panel import Panel, standalone
from slotwise.views.notebook import chart_output

__all__ = [
    "advised_sizes",
    "causes",
    "fit_map",
    "outcome",
    *("busy_cores", "free_resources", "ledger", "ledger_over_time", "machine_map", "request_against_use"),
    *("risk_against_overcommit", "slot_sizes", "staircase", "sweep", "trade_off", "vm_budgets", "waits_by_size"),
]
_MOMENTS, _MACHINES_A_MOMENT = 12, 300

if alt.renderers.active == "default":  # Altair's own choice fetches Vega from the internet.
    alt.renderers.register("slotwise", chart_output)
    alt.renderers.enable("slotwise")


def _sides(result: Run | Comparison) -> tuple[Run | None, Run]:
    if not isinstance(result, Run | Comparison):
        raise InputError(f"a {type(result).__name__} cannot be charted so", "Give a result of replay or compare")
    return (None, result) if isinstance(result, Run) else (result.baseline, result.proposal)


def _checked(resource: str) -> str:
    if resource not in UNITS:
        raise InputError(f"there is no resource {excerpt(resource)}", 'Choose "memory" or "cpus"')
    return resource


def ledger(result: Run | Comparison, resource: str = "memory") -> Any:
    """Where the memory, or the cores, went with the jobs as they came. For a comparison, what the proposal moves.

    Args:
        result: a replay, or a comparison.
        resource: "memory" or "cpus".

    Returns:
        An Altair chart.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> run = sw.replay(today, machines, jobs)
    >>> chart = sw.charts.ledger(run, "cpus")
    """
    today, proposal = _sides(result)
    before, after = today and ledgers.amounts_of(today), ledgers.amounts_of(proposal)
    if isinstance(result, Comparison):
        before, after = ledgers.mean_amounts(result)
    return standalone(ledgers.ledger_chart(_checked(resource)), ledgers.ledger_panel(before, after, resource))


def ledger_over_time(result: Run | Comparison, resource: str = "memory") -> Any:
    """The ledger's lines as shares of each stretch of time.

    Args:
        result: a replay, or a comparison.
        resource: "memory" or "cpus".

    Returns:
        An Altair chart.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> run = sw.replay(today, machines, jobs)
    >>> chart = sw.charts.ledger_over_time(run)
    """
    return standalone(over_time.timeline_chart(), over_time.timeline_panel(_sides(result)[1], _checked(resource)))


def machine_map(result: Run | Comparison, time_s: float | None = None, has_slider: bool = True) -> Any:
    """Each machine's slots and leftovers at one moment.

    Args:
        result: a replay, or a comparison.
        time_s: the moment. Without it, the one at which most jobs wait.
        has_slider: whether a slider offers other moments, where `time_s` is not given.

    Returns:
        An Altair chart.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> run = sw.replay(today, machines, jobs)
    >>> chart = sw.charts.machine_map(run, time_s=600)
    """
    run = _sides(result)[1]
    if time_s is not None or not has_slider:
        return standalone(maps.machine_memory_chart(), maps.machine_panels(run, time_s)[0])
    moments_s = np.sort([*np.linspace(*run.window, _MOMENTS + 1)[1:-1], run.busiest_moment_s])
    panels = [maps.machine_panels(run, moment_s, _MACHINES_A_MOMENT)[0] for moment_s in moments_s]
    rows = pd.concat([panel.rows.assign(moment=number) for number, panel in enumerate(panels)])
    first = int(np.searchsorted(moments_s, run.busiest_moment_s))
    moment = alt.param(
        name="moment", value=first, bind=alt.binding_range(min=0, max=_MOMENTS - 1, step=1, name="Moment ")
    )
    chart = maps.machine_memory_chart().add_params(moment).transform_filter(alt.datum.moment == moment)
    chart = standalone(chart, Panel(rows, "", panels[first].caption))
    chart.title.text = alt.ExprRef(f"{[panel.title for panel in panels]}[moment]")
    return chart


def free_resources(result: Run | Comparison, time_s: float | None = None) -> Any:
    """Free cores against free memory, with the waiting jobs' shapes over it.

    Args:
        result: a replay, or a comparison.
        time_s: the moment. Without it, the one at which most jobs wait.

    Returns:
        An Altair chart.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> run = sw.replay(today, machines, jobs)
    >>> chart = sw.charts.free_resources(run)
    """
    return standalone(leftovers.leftovers_chart(), leftovers.leftovers_panel(_sides(result)[1], time_s))


def staircase(
    result: Run | Comparison | Formula, up_to_mib: int | None = None, machine_class: str | None = None
) -> Any:
    """The slot that each request gets on an empty machine.

    Args:
        result: a replay, a comparison, or a Formula of a slot's size.
        up_to_mib: the largest request to show.
        machine_class: the class of that machine. Without it, the one with most cores.

    Returns:
        An Altair chart.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> run = sw.replay(today, machines, jobs)
    >>> chart = sw.charts.staircase(run, up_to_mib=8192)
    """
    if isinstance(result, Formula):
        panel = stairs.staircase_panel(
            None, result.sizes_mib(up_to_mib or 4096), str((result.machine or {}).get("name", "machine"))
        )
        return standalone(stairs.staircase_chart(False, False), panel)
    names = [name for run in reversed(_sides(result)) if run for name in run.pool.largest_classes]
    if (name := machine_class or names[0]) not in names:
        raise InputError(f"there is no machine class {excerpt(name)}", f"Choose from {first_few(names, 6)}")
    return labelled_staircase(result, name, name, up_to_mib)


def labelled_staircase(result: Run | Comparison, machine_class: str, label: str, up_to_mib: int | None = None) -> Any:
    """This chart runs the policy's rules, so a report gives it the real result, and the class's pseudonym."""
    before, after = _sides(result)
    top_mib = up_to_mib or max(stairs.shown_range_mib(run) for run in (before, after) if run)
    old, new = (run and stairs.staircase(run, machine_class, top_mib) for run in (before, after))
    return standalone(stairs.staircase_chart(False, before is not None), stairs.staircase_panel(old, new, label))


def fit_map(
    policy: Policy, machines: pd.DataFrame, jobs: pd.DataFrame | None = None, *, baseline: Policy | None = None
) -> Any:
    """Cores against memory requested, coloured by the share of a machine that such jobs would strand.

    There is a map for each of the six classes with most cores. It takes no replay, and needs no history.

    Args:
        policy: the config and its release.
        machines: the inventory, as `read_machines` gives it.
        jobs: a history, whose requests are marked on each map and sized by core-hours.
        baseline: the policy under which the jobs were recorded. Those that took its default move to the policy's.

    Returns:
        An Altair chart.

    >>> import slotwise as sw
    >>> chart = sw.charts.fit_map(sw.samples.policy("campus"), sw.samples.machines("campus"))
    """
    return fit_maps(policy, machines, jobs, baseline)


def request_against_use(jobs: pd.DataFrame | Run | Comparison) -> Any:
    """What jobs ask for against their peaks.

    Args:
        jobs: a jobs table; or a replay or comparison, which includes the jobs that took the default.

    Returns:
        An Altair chart.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> chart = sw.charts.request_against_use(jobs)
    """
    table = checked_jobs(jobs) if isinstance(jobs, pd.DataFrame) else _sides(jobs)[1].jobs
    return standalone(usage.usage_chart(), usage.usage_panel(table))


def waits_by_size(result: Run | Comparison) -> Any:
    """Mean waits by the cores and memory that jobs ask for.

    Args:
        result: a replay, or a comparison.

    Returns:
        An Altair chart.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> run = sw.replay(today, machines, jobs)
    >>> chart = sw.charts.waits_by_size(run)
    """
    table = result.by_size if isinstance(result, Comparison) else waits.waits_of(*_sides(result))
    return standalone(waits.waits_chart("baseline" in table), waits.waits_panel(table))


def risk_against_overcommit(
    policy: Policy, machines: pd.DataFrame, jobs: pd.DataFrame, factors: Sequence[float] | None = None
) -> Any:
    """The risk of running out of RAM, and the work gained, with MEMORY at each multiple of the RAM.

    Args:
        policy: the config and its release.
        machines: the inventory, as `read_machines` gives it.
        jobs: the history, as `read_jobs` or `mix` gives it.
        factors: the multiples. By default seven from 1 to 3, and the policy's own.

    Returns:
        An Altair chart.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> chart = sw.charts.risk_against_overcommit(today, machines, jobs, [1, 2])
    """
    table = overcommit_sweep(policy, machines, jobs, factors)
    return standalone(choices.risk_chart(), choices.risk_panel(table, proposal=build_pool(policy, machines)))


def causes(result: Diagnosis) -> Any:
    """What each lever of a diagnosis would return.

    Args:
        result: what `diagnose` gave.

    Returns:
        An Altair chart.

    >>> import slotwise as sw
    >>> chart = sw.charts.causes(sw.diagnose(*sw.samples.case("overcommit-restart")))
    """
    return standalone(causes_chart(), causes_panel(result))


def outcome(result: Verification) -> Any:
    """A later history beside its replays under the old policy and the new.

    Args:
        result: what `verify` gave.

    Returns:
        An Altair chart.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> history = jobs.assign(recorded_start_s=jobs["submit_s"] + 60)
    >>> after = sw.Scenario(today.updated(MEMORY=64_000), machines, history)
    >>> chart = sw.charts.outcome(sw.verify(sw.Scenario(today, machines, jobs), after))
    """
    return standalone(outcome_chart(), outcome_panel(result))


def trade_off(result: Recommendation) -> Any:
    """Finished work against waits, for each policy that a recommendation tried.

    Args:
        result: what `recommend` gave.

    Returns:
        An Altair chart.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> chart = sw.charts.trade_off(sw.recommend(today, machines, jobs, space={"CLAIM_WORKLIFE": [0]}))
    """
    return standalone(choices.trade_off_chart(), choices.trade_off_panel(result))


def advised_sizes(result: Advice) -> Any:
    """The peaks of the groups that save most, with today's requests and the advised sizes.

    Args:
        result: what `advise` gave.

    Returns:
        An Altair chart.

    >>> import slotwise as sw
    >>> chart = sw.charts.advised_sizes(sw.advise(*sw.samples.case("overcommit-restart")))
    """
    return users_sizes(result.table, result.by, result.outcomes)


def users_sizes(table: pd.DataFrame, by: tuple[str, ...], outcomes: pd.DataFrame) -> Any:
    """Likewise for some of an Advice's rows and jobs."""
    panel = advised.sizes_panel(table, by, outcomes)
    return standalone(advised.sizes_chart(), panel)


def sweep(result: Sweep, figure: str = WORK) -> Any:
    """One figure of a sweep: a line for one knob, and a heat map for more.

    Args:
        result: what `sweep` gave.
        figure: a column of its table.

    Returns:
        An Altair chart.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> chart = sw.charts.sweep(sw.sweep(today, machines, jobs, CLAIM_WORKLIFE=[0, 1200]), "mean_wait_s")
    """
    return choices.sweep_chart(result, figure)


def vm_budgets(table: pd.DataFrame, baseline: pd.DataFrame | None = None) -> Any:
    """The VMs that fit on each class.

    Args:
        table: what `vms` gave.
        baseline: another such table, to show beside it.

    Returns:
        An Altair chart.

    >>> import slotwise as sw
    >>> chart = sw.charts.vm_budgets(sw.vms(sw.samples.policy("library"), sw.samples.machines("library"), 500))
    """
    return standalone(vms.vms_chart(baseline is not None), vms.vms_panel(baseline, table, table.attrs["vm_memory_mib"]))


def busy_cores(result: Backtest) -> Any:
    """A backtest's busy cores, recorded and replayed.

    Args:
        result: what `backtest` gave.

    Returns:
        An Altair chart.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> chart = sw.charts.busy_cores(sw.backtest(today, machines, jobs.assign(recorded_start_s=0)))
    """
    return standalone(over_time.busy_cores_chart(), over_time.busy_cores_panel(result))


def slot_sizes(result: Backtest) -> Any:
    """A backtest's slot sizes, recorded and replayed.

    Args:
        result: what `backtest` gave.

    Returns:
        An Altair chart.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> chart = sw.charts.slot_sizes(sw.backtest(today, machines, jobs.assign(recorded_slot_mib=5200)))
    """
    return standalone(over_time.slot_sizes_chart(), over_time.slot_sizes_panel(result))
