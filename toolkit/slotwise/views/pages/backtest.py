"""A replay beside its history."""

from slotwise.figures import in_unit
from slotwise.metrics.agreement import Backtest
from slotwise.views.document import Block, Chart, Page, Table, Text, section

_LABELS = {
    "slot size": "Mean slot",
    "wait": "Mean wait",
    "busy cores": "Cores busy for a quarter of the time",
    "kills": "Jobs that ended killed",
}


def agreement(result: Backtest, style: str = "") -> list[Block]:
    blocks: list[Block] = [Text(result.verdict, style)]
    rows = [
        (
            _LABELS[row.figure],
            *(in_unit(value, row.unit) for value in (row.recorded, row.replayed, row.tolerance)),
            "yes" if row.agrees else "no",
        )
        for row in result.table.itertuples()
    ]
    blocks += [Table(["", "recorded", "replayed", "may differ by", "agrees"], rows, [1, 2, 3])] * bool(rows)
    blocks += section(
        "Likely causes", (f"{cause.capitalize()}. {evidence}" for cause, evidence in result.causes.items())
    )
    return blocks


def page(result: Backtest) -> Page:
    blocks = agreement(result, "lead")
    blocks += [Chart("busy_cores", (result,))] * bool(result.busy_cores["recorded"].notna().any())
    blocks += [Chart("slot_sizes", (result,))] * bool(len(result.slot_sizes))
    blocks += [*section("Notes", result.notes), *section("Assumptions", result.run.assumptions.sentences())]
    return Page(f"Backtest under HTCondor {result.run.policy.release}", blocks)
