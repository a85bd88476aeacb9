"""An explanation for a terminal and for a notebook. Both show the same sections."""

import io
import re
from typing import Any, NamedTuple

import pandas as pd
from rich.console import Console, Group, RenderableType
from rich.table import Table

from slotwise.errors import Place, counted, first_few
from slotwise.rules.submission import Source
from slotwise.studies.explanation import Explanation
from slotwise.views.notebook import as_text
from slotwise.views.text import plain
from slotwise.views.wording import LINE_COLOURS

_MAX_GROUPS, _MAX_NAMES, _BAR_PX = 12, 3, 180
_UNITS = {"request_memory": " MiB", "vm_memory": " MiB", "request_disk": " KiB"}
_SIZES = "slot MiB", "limit MiB", "slot cores"


class _Section(NamedTuple):
    heading: str
    headers: list[str]
    rows: list[list[str]]
    slots_mib: list[Any] | None = None
    """For each row, what to draw."""


def _headline(result: Explanation) -> list[str]:
    if result.is_clause_only:
        return [f"A clause under HTCondor {result.release}, for a job that asks for nothing"]
    table, request = result.table, result.request_memory_mib
    fitting, machines = table["machines_that_fit"].sum(), counted(table["count"].sum(), "machine")
    job = "This job" if request is None else f"A request of {request:,} MiB"
    lines = [f"{job} starts on {f'{fitting:,}' if fitting else 'none'} of {machines} under HTCondor {result.release}"]
    lines += [f"{result.fault}"] if result.fault else []
    if result.nearest_request:
        changes = (f"{name} of {amount:,}{_UNITS.get(name, '')}" for name, amount in result.nearest_request.items())
        lines.append(f"The nearest that would start: {' and '.join(changes)}.")
    elif not fitting:
        lines.append("No other request was found that would start.")
    return lines


def _sections(result: Explanation) -> list[_Section]:
    sections = [_Section(f"`{row['clause']}`", [], _about(row)) for row in result.clauses.to_dict("records")]
    if not result.is_clause_only:
        general = result.steps[result.steps["name"].isna()].to_dict("records")
        sections += [_Section("Into the queue", ["step", "what happens", "set by"], [_step(row) for row in general])]
        sections += _by_class(result)
    remarks = {"Warnings": result.warnings, "Notes": result.notes}
    sections += [_Section(heading, [], [["-", line] for line in lines]) for heading, lines in remarks.items()]
    return [section for section in sections if section.rows]


def _about(clause: dict[Any, Any]) -> list[list[str]]:
    matched, slots = clause["slots_matched"], counted(clause["slots"], "empty slot")
    if pd.isna(matched):
        verdict = "The inputs lack something that it reads, so they cannot tell."
    elif matched == clause["slots"]:
        verdict = f"{matched:,} of {slots}: it is not what keeps this job waiting."
    else:
        verdict = f"{matched:,} of {slots}."
    origin = (
        "It is none of the appended clauses that Slotwise knows." if pd.isna(clause["origin"]) else clause["origin"]
    )
    return [["reduces to", f"`{clause['reduces_to']}`"], ["matches", verdict], ["origin", origin]]


def _step(row: dict[Any, Any]) -> list[str]:
    place = Place(*(None if pd.isna(row[part]) else row[part] for part in ("file", "line")))
    return [row["step"], row["outcome"], str(Source(row["knob"], place))]


def _by_class(result: Explanation) -> list[_Section]:
    """Classes on which the same happens are shown once."""
    steps: dict[str, list[tuple[str, ...]]] = {}
    for row in result.steps.dropna(subset="name").to_dict("records"):
        steps.setdefault(row["name"], []).append(tuple(_step(row)))
    alike: dict[tuple[tuple[str, ...], ...], list[dict[Any, Any]]] = {}
    for row in result.table.to_dict("records"):
        alike.setdefault(tuple(steps.get(row["name"], [("match", row["reason"], "")])), []).append(row)
    outcomes, details, slots_mib, told = [], [], [], set()
    for own, classes in list(alike.items())[:_MAX_GROUPS]:
        label, first = first_few([row["name"] for row in classes], _MAX_NAMES), classes[0]
        fitting, count = (sum(row[name] for row in classes) for name in ("machines_that_fit", "count"))
        sizes = [first[name] for name in ("slot_memory_mib", "memory_limit_mib", "slot_cpus")]
        outcomes.append(
            [label, f"{fitting:,} of {count:,}", *("-" if pd.isna(size) else f"{size:,}" for size in sizes)]
        )
        slots_mib.append(sizes[0])
        rows = [[*own[0]], ["", "The rest is as above.", ""]] if own[1:] and own[1:] in told else list(map(list, own))
        details += [[label if index == 0 else "", *row] for index, row in enumerate(rows)]
        told = {own[1:]}
    if more := sum(map(len, list(alike.values())[_MAX_GROUPS:])):
        details.append(["", "", f"{more:,} more classes are in `.table` and `.steps`, or with `--json`.", ""])
    return [
        _Section("On an empty machine", ["class", "starts on", *_SIZES], outcomes, slots_mib),
        _Section("Why", ["class", "step", "what happens", "set by"], details),
    ]


def explanation_view(result: Explanation) -> Group:
    title, *rest = _headline(result)
    parts: list[RenderableType] = [plain(title, "bold"), *map(plain, rest)]
    for heading, headers, rows, slots_mib in _sections(result):
        table = Table(box=None, pad_edge=False, show_header=bool(headers))
        for position, header in enumerate(headers or ["", ""]):
            table.add_column(header, justify="right" if slots_mib and position else "left", overflow="fold")
        for row in rows:
            table.add_row(*map(plain, row))
        parts += ["", plain(heading, "bold"), table]
    return Group(*parts)


def as_plain_text(result: Explanation) -> str:
    output = io.StringIO()
    Console(file=output, width=120, force_jupyter=False, color_system=None).print(explanation_view(result))
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())


def as_html(result: Explanation) -> str:
    title, *rest = _headline(result)
    parts = [f"<h4>{as_text(title)}</h4>", *(f"<p>{as_text(line)}</p>" for line in rest)]
    for heading, headers, rows, slots_mib in _sections(result):
        bars = _bars(slots_mib, result.request_memory_mib) if slots_mib else [""] * (len(rows) + 1)
        lines = [_html_row("th", headers, bars[0], bool(slots_mib))] if headers else []
        lines += [_html_row("td", row, bar, bool(slots_mib)) for row, bar in zip(rows, bars[1:], strict=True)]
        table = f'<table style="margin:4px 0 16px;table-layout:auto">{"".join(lines)}</table>'
        parts.append(f"<b>{_with_code(heading)}</b>{table}")
    return "".join(parts)


def _html_row(tag: str, cells: list[str], bar: str, has_numbers: bool) -> str:
    sides = ["right" if has_numbers and position else "left" for position in range(len(cells))]
    contents = zip([*map(_with_code, cells), *([bar] if has_numbers else [])], [*sides, "left"], strict=False)
    style = "vertical-align:top;max-width:60em;text-align"
    return f"<tr>{''.join(f'<{tag} style={style}:{side}>{content}</{tag}>' for content, side in contents)}</tr>"


def _with_code(text: str) -> str:
    return re.sub(r"`([^`]*)`", r"<code>\1</code>", as_text(text))


def _bars(slots_mib: list[Any], request_mib: float | None) -> list[str]:
    """A legend, and for each slot its part that was asked for and its part above that."""

    def block(width_px: float, line: str) -> str:
        style = f"display:inline-block;height:10px;width:{width_px:.1f}px;background:{LINE_COLOURS[line]}"
        return f'<span style="{style}"></span>'

    most_mib = max((size for size in slots_mib if pd.notna(size)), default=0)
    if not most_mib or request_mib is None:
        return [""] * (len(slots_mib) + 1)
    bars, scale = [f"{block(10, 'used')} requested &nbsp;{block(10, 'over_request')} added"], _BAR_PX / most_mib
    for size in slots_mib:
        asked = 0 if pd.isna(size) else min(max(request_mib, 0), size)
        bars.append(
            "" if pd.isna(size) else block(asked * scale, "used") + block((size - asked) * scale, "over_request")
        )
    return bars
