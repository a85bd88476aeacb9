"""A sweep."""

from slotwise.figures import amount, counted, duration, percent
from slotwise.studies.measures import ABANDONED, KILLS, WAIT, WORK
from slotwise.studies.sweep import Sweep
from slotwise.studies.testbed import RISK_HIGH
from slotwise.views.document import Chart, Page, ShownColumn, section, table_of


def page(result: Sweep) -> Page:
    columns: dict[str, ShownColumn] = {knob: knob for knob in result.knobs}
    columns |= {
        "finished core-hours": (WORK, amount),
        "±": (f"{WORK}_noise", amount),
        "mean wait": (WAIT, duration),
        "kills": (KILLS, amount),
        "abandoned core-hours": (ABANDONED, amount),
        "out of RAM, at worst": (RISK_HIGH, percent),
    }
    charts = [Chart("sweep", (result, figure)) for figure in (WORK, WAIT) if result.table[figure].notna().any()]
    refused = section("Points that HTCondor would refuse", result.table["error"].dropna().unique()[:10])
    blocks = [*charts, *table_of(result.table, columns, 60), *refused, *section("Notes", result.notes)]
    return Page(f"A sweep over {counted(len(result.table), 'point')}", blocks)
