"""Options in columns: the first page of their report."""

from collections.abc import Callable

from slotwise.figures import counted, in_unit, listed
from slotwise.metrics.measures import ABANDONED, FIGURES, KILLS, NEVER_STARTED, WAIT, WORK
from slotwise.metrics.standing import CONTRADICTED
from slotwise.metrics.verdict import MIXED
from slotwise.model.hardware_change import pool_size
from slotwise.policy.knobs import needs_restart
from slotwise.studies.compare import Comparison
from slotwise.views.change_words import Line, changed_lines
from slotwise.views.document import Block, Heading, Page, Table, Text
from slotwise.views.options import Option, Options
from slotwise.views.pages import compare, decision

_MOST_OF_A_NAME, _MOST_OF_A_CELL, _MOST_OF_A_SHORT_CELL = 70, 90, 44


def page(result: Options) -> Page:
    first, chosen = result.each[0].result, result.chosen
    verdict = (
        f"{chosen.decision} {decision.contradiction(first)}" if first.standing == CONTRADICTED else chosen.decision
    )
    table = side_by_side(result)
    letters: dict[Line, list[str]] = {}
    places: dict[Line, int] = {}
    for option in result.each:
        for place, line in enumerate(changed_lines(option.result)):
            letters.setdefault(line, []).append(option.letter)
            places[line] = min(places.get(line, place), place)

    def blocks(most: int) -> list[Block]:
        # Where lines must be left out, no option gets its second before each has its first.
        kept = sorted(letters, key=places.__getitem__)[:most]
        lines = [(f"{listed(letters[line])}: ", line) for line in sorted(letters, key=lambda line: line not in kept)]
        return [
            decision.subtitle(first),
            Text(decision.clipped(verdict), "decision"),
            *decision.some(chosen.reasons, max(most, 2), "the options' own pages"),
            table if most > 2 else _cut_short(table),
            *([Heading("The lines")] if lines else []),
            *decision.lines_table(lines, most),
            *decision.trust(first, result.cautions, most),
        ]

    return Page(f"{counted(len(result.each), 'option')} against today", decision.on_one_page(blocks))


def side_by_side(result: Options) -> Table:
    first = result.each[0].result

    def row(label: str, today: str, cell: Callable[[Option], str]) -> list[str]:
        return [label, today, *map(cell, result.each)]

    names = [WORK, WAIT, KILLS, ABANDONED]
    if any(each.result.figure(NEVER_STARTED)["difference"] > 0 for each in result.each):
        names.insert(0, NEVER_STARTED)
    rows = [
        row("Verdict", "", lambda each: "a trade-off" if each.result.judgement == MIXED else each.result.judgement),
        row("To buy", "", lambda each: each.to_buy or ("not known" if each.may_cost else "nothing")),
    ]
    if changed := next((each.result.hardware for each in result.each if each.result.hardware), None):
        rows.append(row("Hardware", pool_size(changed.before), _hardware))
    for name in names:
        figure = FIGURES[name]
        today = in_unit(first.figure(name)["baseline"], figure.unit)
        rows.append(row(figure.label, today, lambda each, name=name: _figure(each.result, name)))  # type: ignore[misc]
    rows += [
        row(
            "Time out of RAM",
            compare.out_of_ram(first.baseline_risk),
            lambda each: _risk(each.result),
        ),
        row("Who loses", "", lambda each: _losers(each.result)),
        row("It takes", "", lambda each: _effort(each.result)),
    ]
    if any(_losses(each.result) for each in result.each):
        rows.insert(1, row("Against it", "", lambda each: _losses(each.result)))
    headers = [f"{each.letter}. {decision.clipped(each.name, _MOST_OF_A_NAME)}" for each in result.each]
    return Table(["", "Today", *headers], rows, is_side_by_side=True)


def _cut_short(table: Table) -> Table:
    """Each option's own page has what this leaves out."""
    headers, *rows = (
        [decision.clipped(cell, _MOST_OF_A_CELL if row[0] == "To buy" else _MOST_OF_A_SHORT_CELL) for cell in row]
        for row in (table.headers, *table.rows)
        if row[0] not in ("Hardware", "Against it", "It takes")
    )
    return Table(headers, rows, is_side_by_side=True)


def _hardware(option: Option) -> str:
    return pool_size(option.result.hardware.after) if option.result.hardware else "as today"


def _figure(result: Comparison, name: str) -> str:
    row = result.figure(name)
    value = in_unit(row["proposal"], row["unit"])
    return f"{value}\n{compare.counted_change(row)}" if row["difference"] else value


def _risk(result: Comparison) -> str:
    return compare.out_of_ram(result.risk) + ("\nwith a full queue" if result.risk.needs_full_queue else "")


def _losses(result: Comparison) -> str:
    losses = [result.balance.never_started.partition(" (")[0], *result.balance.losses]
    if result.balance.risk_sign > 0:
        losses.append("machines run out of RAM more")
    return decision.clipped(listed([loss.partition(" (±")[0] for loss in losses if loss]), _MOST_OF_A_CELL)


def _effort(result: Comparison) -> str:
    parts = ["work on the hardware"] if result.hardware else []
    if knobs := list(result.touched["knob"]):
        parts.append("a restart of HTCondor" if any(map(needs_restart, knobs)) else "a change of config")
    return listed(parts)


def _losers(result: Comparison) -> str:
    counts = [counted(len(names), kind) for kind, names in decision.losing(result).items()]
    return listed(counts) or decision.nobody(result).partition(".")[0].partition(":")[0].lower()
