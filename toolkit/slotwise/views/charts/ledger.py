"""Where one resource of the pool goes, and what a proposal moves.

Both sides are shares of today's pool. Against its own, a proposal that only advertises more would seem to cut waste.
"""

from typing import Any

import altair as alt
import pandas as pd

from slotwise.figures import amount, rough_percent
from slotwise.simulation.ledger import LINES, UNITS, WASTE_IN_SLOTS
from slotwise.simulation.run import Run
from slotwise.studies.compare import Comparison
from slotwise.views import wording
from slotwise.views.charts.panel import INK, MUTED, PROPOSAL, ROWS, TODAY, Panel, finished, sides_of, tips

_LOSSES = (*WASTE_IN_SLOTS, "stranded", "fragment", "withheld", "scheduling", "draining")
_LEAST_SHOWN, _LEAST_MOVE = 0.001, 0.005
_LEAST_OTHER_SIZE = 0.02
_SOLE_CAUSE = 0.99
_BETTER, _WORSE = "#12916A", "#D9541E"
_ROW_PX, _SIDE_PX, _WORDS_PX, _FIGURES_PX = 16, 56, 178, 90
_INDENT_PX, _NARROW_PX = 8, 340
_Amounts = dict[str, dict[str, float]]
"""By side and line."""


def amounts_of(run: Run) -> pd.Series:
    """By resource and line. Its `attrs` have the replay's span, and the amounts by what they were limited by."""
    table = run.ledger
    amounts = table.groupby(["resource", "line"], sort=False)["amount"].sum()
    keys = zip(table["resource"], table["line"], table["limited_by"], strict=True)
    by_cause = {key: each for key, each in zip(keys, table["amount"], strict=True) if key[2]}
    amounts.attrs = {"span_s": run.window[1] - run.window[0], "by_cause": by_cause}
    return amounts


def mean_amounts(result: Comparison) -> tuple[pd.Series, pd.Series]:
    """Today's and the proposal's, as `amounts_of` gives them, but as means over the seeds."""
    before, after = amounts_of(result.baseline), amounts_of(result.proposal)
    means = result.ledger.set_index(["demand", "resource", "line"]).loc["recorded"]
    before[:], after[:] = means["baseline"][before.index], means["proposal"][after.index]
    return before, after


def ledger_panel(baseline: pd.Series | None, proposal: pd.Series, resource: str) -> Panel:
    """Takes results of `amounts_of`."""
    given = sides_of(baseline, proposal)
    sides = {name: {key[1]: each for key, each in side.items() if key[0] == resource} for name, side in given.items()}
    before, *_ = sides.values()
    pool, unit = sum(before.values()), UNITS[resource]
    shares = {name: {line: each / pool for line, each in side.items()} for name, side in sides.items()}
    words = {line: wording.line_words(line, _sole_cause(list(given.values()), resource, line)) for line in LINES}
    rows = _strips(shares, words) + _lines(shares, words)
    for row in rows:
        row["amounts"] = " → ".join(amount(share * pool) for share in row.pop("shares"))
        row |= {side: amounts[row["line"]] for side, amounts in sides.items() if "length" in row}
    caption = f"Shares of the {amount(pool)} {unit} that the pool offers."
    if baseline is not None and len(sides) > 1:
        total, longer = sum(shares[PROPOSAL].values()), proposal.attrs["span_s"] / baseline.attrs["span_s"]
        caption = f"Shares of today's {amount(pool)} {unit}; | marks today.{_other_size(total, longer)}"
    finding = _finding(shares, words, "are" if resource == "cpus" else "is")
    return Panel(pd.DataFrame(rows), f"{wording.RESOURCE_NAMES[resource]}: {finding}", caption)


def _sole_cause(sides: list[pd.Series], resource: str, line: str) -> str:
    causes: dict[str, float] = {}
    for side in sides:
        for (*key, cause), each in side.attrs["by_cause"].items():
            if key == [resource, line]:
                causes[cause] = causes.get(cause, 0) + each
    return next((cause for cause, each in causes.items() if each >= _SOLE_CAUSE * sum(causes.values())), "")


def _has_moved(before: float, after: float) -> bool:
    return abs(after - before) >= _LEAST_MOVE and rough_percent(before) != rough_percent(after)


def _finding(shares: _Amounts, words: dict[str, str], verb: str) -> str:
    """The loss that moves most; or the largest, if no move is much beside it."""
    after = list(shares.values())[-1]
    before = shares.get(TODAY, after)
    largest = max(_LOSSES, key=after.__getitem__)
    moves = {line: abs(after[line] - before[line]) for line in _LOSSES if _has_moved(before[line], after[line])}
    line = max(moves, key=moves.__getitem__) if max(moves.values(), default=0) > after[largest] / 10 else largest
    if line not in moves and after[line] < _LEAST_SHOWN:
        return f"{'next to none' if after[line] else 'none'} {verb} wasted"
    # A proposal that takes far longer than today can lose more than today's pool offers in all.
    how_much = (
        f"{after[line]:.1f} times today's total is" if after[line] > 1 else f"{rough_percent(after[line])} {verb}"
    )
    finding = f"{how_much} {wording.in_a_sentence(words[line])}"
    if line not in moves:
        return finding
    return f"{finding}, {'up' if after[line] > before[line] else 'down'} from {rough_percent(before[line])}"


def _other_size(total: float, longer: float) -> str:
    if abs(total - 1) < _LEAST_OTHER_SIZE:
        return ""
    reasons = [
        more if ratio > 1 else less
        for ratio, more, less in [(total / longer, "offers more", "offers less"), (longer, "ends later", "ends sooner")]
        if abs(ratio - 1) >= _LEAST_OTHER_SIZE / 4
    ]
    return f" The proposal {' and '.join(reasons)}, so its shares sum to {total:.0%}."


def _strips(shares: _Amounts, words: dict[str, str]) -> list[dict[str, Any]]:
    """Each side's whole pool as one bar."""
    longest, rows = max(sum(side.values()) for side in shares.values()), []
    for place, (name, side) in enumerate(shares.items()):
        rows.append({"place": place, "words": name if len(shares) > 1 else "the pool", "ink": MUTED, "shares": []})
        left = 0.0
        for line in (line for lines in wording.LINE_GROUPS.values() for line in lines if side[line]):
            right = left + side[line] / longest
            piece = {"left": left, "right": right, "colour": wording.LINE_COLOURS[line], "shares": [side[line]]}
            rows.append({"place": place, "tip": words[line], "share": rough_percent(side[line]), **piece})
            left = right
    return rows


def _lines(shares: _Amounts, words: dict[str, str]) -> list[dict[str, Any]]:
    """A heading for each group, over a bar for each of its lines that is not empty."""
    by_line = {line: [side[line] for side in shares.values()] for line in LINES}
    longest, rows = max(map(max, by_line.values())), []
    for group, lines in wording.LINE_GROUPS.items():
        shown = [line for line in lines if max(by_line[line]) >= _LEAST_SHOWN]
        if shown:
            totals = [sum(side[line] for line in lines) for side in shares.values()]
            rows.append(_row(group, totals, lines[0] in _LOSSES) | {"weight": "bold"})
        for line in shown:
            bar = {"line": line, "length": by_line[line][-1] / longest, "colour": wording.LINE_COLOURS[line]}
            tick = {"tick": by_line[line][0] / longest} if _has_moved(by_line[line][0], by_line[line][-1]) else {}
            rows.append(_row(words[line], by_line[line], line in _LOSSES) | bar | tick | {"indent": _INDENT_PX})
    return [row | {"place": place} for place, row in enumerate(rows, len(shares))]


def _row(words: str, shares: list[float], is_a_loss: bool) -> dict[str, Any]:
    before, after = shares[0], shares[-1]
    share = " → ".join(map(rough_percent, shares))
    row = {"words": words, "tip": words, "ink": INK, "shares": shares, "share": share}
    if not _has_moved(before, after):
        return row | {"figure": rough_percent(after), "figure_ink": INK}
    return row | {"figure": share, "figure_ink": (_WORSE if after > before else _BETTER) if is_a_loss else INK}


def ledger_chart(resource: str) -> Any:
    """Positions are worked out in pixels, so that a repaint has no axis or legend to lay out."""

    def having(field: str) -> Any:
        return (
            alt.Chart(ROWS)
            .transform_filter(f"isValid(datum.{field})")
            .encode(y=alt.Y("place:O", axis=None), tooltip=tips(tip="title", share="Share", amounts=UNITS[resource]))
        )

    def by_width(wide: float, narrow: float) -> str:
        """On a narrow chart a bar runs under its words, and not beside them."""
        return f"(width < {_NARROW_PX} ? {narrow} : {wide})"

    def along(field: str, left_px: str | int, right_px: int) -> alt.ExprRef:
        return alt.ExprRef(f"{left_px} + datum.{field} * (width - {left_px} - {right_px})")

    colour, left_px = alt.ExprRef("datum.colour"), by_width(_WORDS_PX, _INDENT_PX)
    today_px, proposal_px = (along(field, left_px, _FIGURES_PX) for field in ("tick", "length"))
    text: dict[str, Any] = {"fontSize": 11, "fontWeight": alt.ExprRef("datum.weight || 'normal'")}
    on_line: dict[str, Any] = {"yOffset": alt.ExprRef(by_width(0, 7)), "aria": False}
    bar: dict[str, Any] = {
        "x": alt.ExprRef(left_px),
        "color": colour,
        "height": alt.ExprRef(by_width(10, 3)),
        **on_line,
    }
    layers = [
        having("left").mark_bar(
            x=along("left", _SIDE_PX, 0), x2=along("right", _SIDE_PX, 0), color=colour, height=11, aria=False
        ),
        having("tick").mark_bar(x2=today_px, opacity=0.25, **bar),
        having("length").mark_bar(x2=proposal_px, **bar),
        having("tick").mark_bar(
            x=today_px, width=1.5, height=alt.ExprRef(by_width(14, 5)), color=INK, opacity=0.7, **on_line
        ),
        having("words")
        .mark_text(x=alt.ExprRef("datum.indent || 0"), align="left", color=alt.ExprRef("datum.ink"), **text)
        .encode(text="words:N"),
        having("figure")
        .mark_text(x="width", align="right", color=alt.ExprRef("datum.figure_ink"), **text)
        .encode(text="figure:N"),
    ]
    return finished(alt.layer(*layers), alt.Step(_ROW_PX))
