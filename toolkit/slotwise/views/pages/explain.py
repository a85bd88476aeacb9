"""One job's way to its slot."""

from typing import Any

import pandas as pd

from slotwise.errors import Place
from slotwise.figures import counted, first_few
from slotwise.rules.submit.submission import Source
from slotwise.studies.explain.explanation import Explanation
from slotwise.views.document import Block, Heading, Page, Table, Text, section

_MAX_GROUPS, _MAX_NAMES = 12, 3
_UNITS = {"request_memory": " MiB", "vm_memory": " MiB", "request_disk": " KiB"}
_NOT_APPENDED = "It is none of the clauses that Slotwise knows HTCondor to add. Look in the submit file."
_SIZES = "slot MiB", "limit MiB", "slot cores"


def page(result: Explanation) -> Page:
    title, *rest = _headline(result)
    blocks: list[Block] = [Text(line) for line in rest]
    for row in result.clauses.to_dict("records"):
        blocks += [Heading(f"`{row['clause']}`"), Table(["", ""], _about(row))]
    if not result.is_clause_only:
        general = [_step(row) for row in result.steps[result.steps["name"].isna()].to_dict("records")]
        blocks += [Heading("Into the queue"), Table(["step", "what happens", "set by"], general), *_by_class(result)]
    return Page(title, [*blocks, *section("Warnings", result.warnings), *section("Notes", result.notes)])


def _headline(result: Explanation) -> list[str]:
    if result.is_clause_only:
        return [f"A clause under HTCondor {result.release}, for a job that asks for nothing"]
    table, request = result.table, result.request_memory_mib
    fitting, machines = table["machines_that_fit"].sum(), counted(table["count"].sum(), "machine")
    job = "This job" if request is None else f"A request of {request:,} MiB"
    lines = [f"{job} starts on {f'{fitting:,}' if fitting else 'none'} of {machines} under HTCondor {result.release}"]
    if fitting and result.fault:
        lines = [
            f"{job} fits {fitting:,} of {machines} under HTCondor {result.release}, but the negotiator holds it back"
        ]
    lines += [f"{result.fault}"] if result.fault else []
    if result.nearest_request:
        changes = (f"{name} of {amount:,}{_UNITS.get(name, '')}" for name, amount in result.nearest_request.items())
        lines.append(f"The nearest that would start: {' and '.join(changes)}.")
    elif not fitting:
        lines.append("No other request was found that would start.")
    return lines


def _about(clause: dict[Any, Any]) -> list[list[str]]:
    matched, slots = clause["slots_matched"], counted(clause["slots"], "empty slot")
    if pd.isna(matched):
        verdict = "The inputs lack something that it reads, so they cannot tell."
    elif matched == clause["slots"]:
        verdict = f"{matched:,} of {slots}: it is not what keeps this job waiting."
    else:
        verdict = f"{matched:,} of {slots}."
    rows = [["reduces to", f"`{clause['reduces_to']}`"], ["matches", verdict]]
    if clause["slots_have"]:
        rows.append(["slots have", f"{clause['slots_have']}."])
    return [*rows, ["origin", _NOT_APPENDED if pd.isna(clause["origin"]) else clause["origin"]]]


def _step(row: dict[Any, Any]) -> list[str]:
    place = Place(*(None if pd.isna(row[part]) else row[part] for part in ("file", "line")))
    return [row["step"], row["outcome"], str(Source(row["knob"], place))]


def _by_class(result: Explanation) -> list[Block]:
    """Classes on which the same happens are shown once."""
    steps: dict[str, list[tuple[str, ...]]] = {}
    for row in result.steps.dropna(subset="name").to_dict("records"):
        steps.setdefault(row["name"], []).append(tuple(_step(row)))
    alike: dict[tuple[tuple[str, ...], ...], list[dict[Any, Any]]] = {}
    for row in result.table.to_dict("records"):
        alike.setdefault(tuple(steps.get(row["name"], [("match", row["reason"], "")])), []).append(row)
    outcomes, details, told = [], [], set()
    for own, classes in list(alike.items())[:_MAX_GROUPS]:
        label, first = first_few([row["name"] for row in classes], _MAX_NAMES), classes[0]
        fitting, count = (sum(row[name] for row in classes) for name in ("machines_that_fit", "count"))
        sizes = [first[name] for name in ("slot_memory_mib", "memory_limit_mib", "slot_cpus")]
        outcomes.append(
            [label, f"{fitting:,} of {count:,}", *("-" if pd.isna(size) else f"{size:,}" for size in sizes)]
        )
        rows = [[*own[0]], ["", "The rest is as above.", ""]] if own[1:] and own[1:] in told else list(map(list, own))
        details += [[label if index == 0 else "", *row] for index, row in enumerate(rows)]
        told = {own[1:]}
    if more := sum(map(len, list(alike.values())[_MAX_GROUPS:])):
        details.append(["", "", f"{more:,} more classes are in `.table` and `.steps`, or with `--json`.", ""])
    return [
        Heading("On an empty machine"),
        Table(["class", "fits" if result.fault else "starts on", *_SIZES], outcomes, [1, 2, 3, 4]),
        Heading("Why"),
        Table(["class", "step", "what happens", "set by"], details),
    ]
