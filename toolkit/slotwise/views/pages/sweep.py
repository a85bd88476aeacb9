"""A sweep."""

from slotwise.figures import amount, counted, duration, percent, whole
from slotwise.metrics.measures import ABANDONED, KILLS, NEVER_STARTED, WAIT, WORK
from slotwise.metrics.testbed import RISK_HIGH
from slotwise.studies.sweep import Sweep
from slotwise.views.document import Chart, Page, ShownColumn, section, table_of
from slotwise.views.pages.standing import standing


def page(result: Sweep) -> Page:
    columns: dict[str, ShownColumn] = {knob: knob for knob in result.knobs}
    if result.table[NEVER_STARTED].any():
        columns["never start"] = (NEVER_STARTED, whole)
    columns |= {
        "finished core-hours": (WORK, amount),
        "±": (f"{WORK}_noise", amount),
        "mean wait": (WAIT, duration),
        "kills": (KILLS, whole),
        "abandoned core-hours": (ABANDONED, amount),
        "out of RAM, at worst": (RISK_HIGH, percent),
    }
    if result.table["assumed"].count():
        columns["not replayed"] = "assumed"
    charts = [Chart("sweep", (result, figure)) for figure in (WORK, WAIT) if result.table[figure].notna().any()]
    refused = section("Points that HTCondor would refuse", result.table["error"].dropna().unique()[:10])
    notes = section("Notes", (note for note in result.notes if note not in result.cautions))
    blocks = [*standing(result), *charts, *table_of(result.table, columns, 60)]
    return Page(f"A sweep over {counted(len(result.table), 'point')}", [*blocks, *refused, *notes])
