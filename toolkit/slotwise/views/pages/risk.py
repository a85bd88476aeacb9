"""The risk of running out of RAM."""

from slotwise.figures import amount, amount_range, percent_range
from slotwise.metrics.measures import DEMAND_WORDS
from slotwise.metrics.ram_risk import Risk
from slotwise.views.document import Block, Page, Table, section
from slotwise.views.pages.standing import standing

_MOST_ROWS = 12


def page(result: Risk) -> Page:
    return Page(
        "Risk of running out of RAM",
        [
            *standing(result),
            *by_class(result),
            *section("Assumptions", result.notes),
        ],
    )


def by_class(result: Risk) -> list[Block]:
    at_risk = result.table[result.table["share_high"] > 0].nlargest(_MOST_ROWS, "share_high")
    rows = [
        (
            *(row["class"], DEMAND_WORDS[row["demand"]], amount(row["ram_mib"]), amount(row["advertised_mib"])),
            percent_range(row["share_low"], row["share_high"]),
            amount_range(row["lost_low_core_hours"], row["lost_high_core_hours"]),
            amount(row["worst_excess_mib"]),
        )
        for row in at_risk.to_dict("records")
    ]
    headers = ["class", "with", "RAM, MiB", "advertised", "time out of RAM", "core-hours lost", "worst excess, MiB"]
    return [Table(headers, rows, range(2, 7))] if rows else []
