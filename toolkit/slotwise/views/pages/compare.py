"""A comparison: the verdict first, and then what it rests on."""

from typing import Any

import pandas as pd

from slotwise.figures import (
    amount,
    band,
    counted,
    duration,
    in_unit,
    listed,
    percent,
    percent_range,
    relative_percent,
    signed,
    whole,
)
from slotwise.metrics.by_group import BOTH, GAINS, LOSES, figure_of, worst_first
from slotwise.metrics.measures import ABANDONED, KILLS, NEVER_STARTED, WAIT, WORK
from slotwise.metrics.noise import UNCLEAR
from slotwise.metrics.ram_risk import Risk
from slotwise.metrics.standing import CONTRADICTED
from slotwise.simulation.ledger import UNITS
from slotwise.studies.compare import Comparison
from slotwise.views import wording
from slotwise.views.document import Block, Chart, Heading, Page, Table, Text, Tiles, section, table_of
from slotwise.views.pages import risk
from slotwise.views.pages.standing import standing

_MOST_USERS, _MOST_GROUPS, _MOST_CLASSES = 5, 12, 6
_LEAST_SHOWN_SHARE = 0.01
_LARGEST_RELATIVE_CHANGE = 10
"""A larger one is of a baseline near zero, and says less than the amount."""
METHOD = (
    "Figures are means over {seeds} seeds, and ± is the 99% band of the scheduling noise. Waits and kills are for the "
    "jobs as they came. Finished work is for a full queue: the same jobs, drawn again and again."
)


def page(result: Comparison) -> Page:
    blocks = [*opening(result), *figures(result), Chart("ledger", (result,)), *affected(result), *at_risk(result)]
    return Page(title(result), [*blocks, *ledger(result), *fine_print(result)])


def title(result: Comparison) -> str:
    run = result.baseline
    return (
        f"{counted(run.summary['jobs'], 'job')} on {wording.pool_of(run)}, "
        f"under HTCondor {result.proposal.policy.release}"
    )


def change(row: Any, unit: str = "") -> str:
    """A difference with its band."""
    if row["change"] == UNCLEAR:
        return "-" if pd.isna(row["difference"]) else UNCLEAR if row["difference"] else "no change"
    sign = "+" if row["difference"] > 0 else "−"
    if row["baseline"] and unit and abs(row["relative"]) <= _LARGEST_RELATIVE_CHANGE:
        return f"{sign}{relative_percent(row['relative'])} {band(row['noise'] / row['baseline'])}"
    if unit == "s":
        return f"{sign}{duration(abs(row['difference']))} ±{duration(row['noise'])}"
    if row.get("unit") == "":  # A count.
        return f"{sign}{whole(abs(row['difference']))} ±{row['noise']:,.0f}"
    return f"{sign}{amount(abs(row['difference']))} ±{amount(row['noise'])} {unit}".rstrip()


def counted_change(row: Any, unit: str | None = None) -> str:
    shown = change(row, row["unit"] if unit is None else unit)
    return shown if row["counts"] else f"{shown}, not counted"


def out_of_ram(risk: Risk) -> str:
    return "unknown" if not risk.is_known else percent_range(risk.low, risk.high) if risk.high else "none"


def tiles(result: Comparison) -> Tiles:
    items = []
    if (row := result.figure(NEVER_STARTED))["difference"] > 0:
        counts = f"{whole(row['baseline'])} → {whole(row['proposal'])}"
        items.append((row["label"], signed(row["difference"]), counts))
    for name in (WORK, WAIT, KILLS, ABANDONED):
        row = result.figure(name)
        before = in_unit(row["baseline"], row["unit"]).removesuffix(" core-hours")
        items.append(
            (
                row["label"] if row["counts"] else f"{row['label']}, not counted",
                change(row, row["unit"]),
                f"{before} → {in_unit(row['proposal'], row['unit'])}",
            )
        )
    today = f"today: {out_of_ram(result.baseline_risk)}" if result.risk.is_known else "no usage figures"
    label = "Out of RAM, full queue" if result.risk.needs_full_queue else "Time out of RAM"
    return Tiles([*items, (label, out_of_ram(result.risk), today)])


def opening(result: Comparison) -> list[Block]:
    method = Text(METHOD.format(seeds=result.inputs.options["seeds"]), "aside")
    return [*standing(result), tiles(result), method, *changes(result)]


def changes(result: Comparison) -> list[Block]:
    rows = [
        [
            f"`{row.knob}`",
            *(f"`{text}`" if isinstance(text, str) else "not set" for text in (row.baseline, row.proposal)),
            row.reading,
        ]
        for row in result.touched.itertuples()
    ]
    found: list[Block] = [Table(["knob", "today", "proposal", ""], rows)] if rows else []
    if result.other_changes:
        found.append(Text(" ".join(result.other_changes)))
    return [Heading("The change"), *(found or [Text("Nothing that Slotwise reads differs.")])]


def figures(result: Comparison) -> list[Block]:
    rows = [
        (
            row["label"],
            wording.DEMAND_WORDS[row["demand"]],
            in_unit(row["baseline"], row["unit"]),
            in_unit(row["proposal"], row["unit"]),
            counted_change(row),
        )
        for row in result.table.to_dict("records")
    ]
    return [Heading("The figures"), Table(["", "for", "today", "proposal", "change"], rows, [2, 3, 4])]


def affected(result: Comparison) -> list[Block]:
    users = result.by_user
    counts = users["effect"].value_counts()
    gains, loses = (f"{counts[effect]:,}" if effect in counts else "none" for effect in ("gains", "loses"))
    summary = (
        f"Of {counted(len(users), 'user')}, the change is clearly better for {gains} and clearly worse for {loses}."
    )
    shown = pd.concat([users[users["effect"] == effect].head(_MOST_USERS) for effect in ("loses", "gains")])
    shown = shown.assign(wait=[change(row, "s") for row in shown.to_dict("records")])
    columns = {
        "user": "user",
        "": "effect",
        "jobs": ("jobs", amount),
        "wait today": ("baseline", duration),
        "proposal": ("proposal", duration),
        "change": ("wait", str),
        "abandoned jobs": ("abandoned_difference", signed),
    }
    by_user = [Text(summary), *table_of(shown, columns)]  # type: ignore[arg-type]
    blocks = [*_groups(result.by_group), *by_user, Chart("waits_by_size", (result,))]
    if result.standing == CONTRADICTED or result.footing.unsettled:
        blocks.insert(0, Text("None of this is established: it holds in the replay alone. See the verdict.", "caution"))
    return [Heading("Who is affected"), *blocks]


def _groups(groups: pd.DataFrame) -> list[Block]:
    if len(groups) < 2:
        return []
    gains, loses, both = ((groups["effect"] == effect).sum() for effect in (GAINS, LOSES, BOTH))
    counts = [f"clearly better for {gains or 'none'}", f"clearly worse for {loses or 'none'}"]
    if both:
        counts.append(f"a trade-off for {both}")
    gainers = groups[groups["effect"] == GAINS]
    losers = worst_first(groups).head(_MOST_GROUPS - min(len(gainers), _MOST_USERS))
    shown = pd.concat([losers, gainers, groups[groups["effect"] == ""]]).head(_MOST_GROUPS)
    headers, rows = ["group", "", "jobs", "mean wait", "change", "finished core-hours", "change"], []
    for _, row in shown.iterrows():
        rows.append([row["group"], row["effect"], amount(row["jobs"])])
        for name, write, unit in ((WAIT, duration, "s"), (WORK, amount, "core-hours")):
            figure = figure_of(row, name)
            rows[-1] += [f"{write(figure['baseline'])} → {write(figure['proposal'])}", counted_change(figure, unit)]
    if (shown["abandoned_change"] != UNCLEAR).any():
        headers.append("abandoned jobs")
        rows = [[*row, signed(jobs)] for row, jobs in zip(rows, shown["abandoned_difference"], strict=True)]
    aside = "Finished work is for a full queue. Each ± is wider here, to hold for all groups at once."
    if len(shown) < len(groups):
        aside += " `by_group` has the other groups."
    return [
        Text(f"Of {counted(len(groups), 'group')}, the change is {listed(counts)}."),
        Table(headers, rows, range(2, len(headers))),
        Text(aside, "aside"),
    ]


def at_risk(result: Comparison) -> list[Block]:
    return [Heading("Risk"), Text(result.risk.reading), *risk.by_class(result.risk)]


def ledger(result: Comparison) -> list[Block]:
    table = result.ledger[result.ledger["demand"] == "saturated"]
    rows = [
        (
            wording.RESOURCE_NAMES[row["resource"]],
            wording.line_words(row["line"]),
            amount(row["baseline"]),
            amount(row["proposal"]),
            change(row),
        )
        for row in table[(table["baseline"] > 0) | (table["proposal"] > 0)].to_dict("records")
    ]
    lead = Text("This table is for a full queue, in GiB-hours and core-hours.", "aside")
    return [
        Heading("The ledger, line by line"),
        lead,
        Table(["", "line", "today", "proposal", "change"], rows, [2, 3, 4]),
        *_classes(result.by_class),
    ]


def _classes(by_class: pd.DataFrame) -> list[Block]:
    """For the largest classes: the cores that are used, stranded or withheld, and the lines that change most."""
    table = by_class[by_class["demand"] == "saturated"]
    cores = table[table["resource"] == "cpus"].groupby("class")[["baseline", "proposal"]].sum().max(axis="columns")
    if len(cores) < 2:
        return []
    rows = []
    for name in cores.nlargest(_MOST_CLASSES).index:
        lines = table[table["class"] == name].sort_values("resource", kind="stable")
        shares = lines[["baseline", "proposal"]] / lines.groupby("resource")[["baseline", "proposal"]].transform("sum")
        is_of_cores = (lines["resource"] == "cpus") & lines["line"].isin(["used", "stranded", "withheld"])
        moves = (shares["proposal"] - shares["baseline"]).abs().where(~is_of_cores & (lines["change"] != UNCLEAR))
        is_shown = is_of_cores & (shares.max(axis="columns") >= _LEAST_SHOWN_SHARE)
        is_shown |= lines.index.isin(moves[moves >= _LEAST_SHOWN_SHARE].nlargest(2).index)
        for place, (row, line) in enumerate(lines[is_shown].iterrows()):
            label = f"{wording.RESOURCE_NAMES[line['resource']]}: {wording.line_words(line['line']).lower()}"
            moved = change(line) if line["change"] == UNCLEAR else f"{change(line)} {UNITS[line['resource']]}"
            rows.append(["" if place else name, label, *map(percent, shares.loc[row]), moved])
    aside = "For a full queue, as shares of what the class advertises."
    return [
        Heading("By machine class"),
        Text(f"{aside} `by_class` has every class and line.", "aside"),
        Table(["class", "line", "today", "proposal", "change"], rows, [2, 3, 4]),
    ]


def fine_print(result: Comparison) -> list[Block]:
    return [
        *section("Jobs that do not finish under the proposal", wording.unfinished_sentences(result.proposal, False)),
        *section("Notes", (note for note in result.notes if note not in result.cautions)),
        *section("Assumptions", [*result.proposal.assumptions.sentences(), *result.risk.notes]),
    ]
