"""A replay beside its history."""

import pandas as pd

from slotwise.figures import in_unit, rough_percent
from slotwise.metrics.agreement import Backtest
from slotwise.views.document import Block, Chart, Heading, Page, Table, Text, section

LABELS = {
    "slot size": "Mean slot",
    "wait": "Mean wait",
    "busy cores": "Cores busy for a quarter of the time",
    "kills": "Kills for memory",
}
_MOST_GROUPS = 8


def agreement(result: Backtest, style: str = "") -> list[Block]:
    blocks: list[Block] = [Text(result.verdict, style)]
    rows = [
        (
            LABELS[row.figure],
            *(in_unit(value, row.unit) for value in (row.recorded, row.replayed, row.tolerance)),
            "yes" if row.agrees else "no",
        )
        for row in result.table.itertuples()
    ]
    if rows:
        blocks.append(Table(["", "recorded", "replayed", "may differ by", "agrees"], rows, [1, 2, 3]))
    if len(result.by_group):
        blocks += _groups(result.by_group)
    blocks += section(
        "Likely causes", (f"{cause.capitalize()}. {evidence}" for cause, evidence in result.causes.items())
    )
    return blocks


def _groups(by_group: pd.DataFrame) -> list[Block]:
    shown, rows = by_group.nlargest(_MOST_GROUPS, "jobs"), []
    for row in shown.itertuples():
        waits_s = row.recorded_wait_s, row.replayed_wait_s, row.wait_tolerance_s
        agrees = abs(row.recorded_wait_s - row.replayed_wait_s) <= row.wait_tolerance_s
        rows.append((row.group, "Mean wait", *(in_unit(each, "s") for each in waits_s), "yes" if agrees else "no"))
        if pd.notna(row.recorded_share) and pd.notna(row.replayed_share):
            shares = row.recorded_share, row.replayed_share, row.share_tolerance
            agrees = abs(row.recorded_share - row.replayed_share) <= row.share_tolerance
            rows.append(("", "Share of cores", *map(rough_percent, shares), "yes" if agrees else "no"))
    about = []
    if len(rows) > len(shown):
        about.append("A share is of the cores that were busy while two groups or more had jobs waiting.")
    if len(shown) < len(by_group):
        about.append(f"These are the {len(shown)} largest of {len(by_group):,} groups.")
    return [
        Heading("By group"),
        Table(["group", "", "recorded", "replayed", "may differ by", "agrees"], rows, [2, 3, 4]),
        *map(Text, about),
    ]


def page(result: Backtest) -> Page:
    blocks = agreement(result, "lead")
    if result.busy_cores["recorded"].notna().any():
        blocks.append(Chart("busy_cores", (result,)))
    if len(result.slot_sizes):
        blocks.append(Chart("slot_sizes", (result,)))
    blocks += [*section("Notes", result.notes), *section("Assumptions", result.run.assumptions.sentences())]
    return Page(f"Backtest under HTCondor {result.run.policy.release}", blocks)
