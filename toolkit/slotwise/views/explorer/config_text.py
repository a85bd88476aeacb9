"""The change as the text of the config box: the policy that it gives, and how a control rewrites its own lines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from slotwise.errors import InputError
from slotwise.figures import listed
from slotwise.policy.knobs import canonical
from slotwise.policy.policy import Policy
from slotwise.policy.statements import POOL, ROLES, Scope, Statement, config_lines
from slotwise.policy.syntax import logical_lines

_SECTION = re.compile(
    r"\s*#@ for (?:all machines|(?P<manager>the central manager)|(?P<submit>submit) machines"
    r"|(?P<execute>execute) machines(?: of class (?P<name>.+?))?)\s*"
)
"""HTCondor has no syntax for lines that only some machines get, so a comment starts each such section."""
_ASSIGNMENT = re.compile(r"(?P<name>[\w.]+)\s*(?P<sign>@?=)\s*(?P<value>.*)", re.DOTALL)
_BRANCH = re.compile(r":?(if|endif)(\s.*)?", re.IGNORECASE | re.DOTALL)


def policy_of(today: Policy, text: str) -> Policy:
    """Today's policy, and after it the text."""
    statements = list(today.statements)
    lines = _lines(text)
    for scope, start, end in _sections(lines):
        section = "\n" * start + "\n".join(lines[start:end])  # So that an error names the line of the box.
        if scope == POOL:
            statements += Policy.parse(section, today.release).statements
        else:
            statements += Policy.of_parts([(scope, section)], today.release, ()).statements
    return replace(today, statements=tuple(statements))


def text_of(today: Policy, proposal: Policy) -> str:
    """A text for which `policy_of` gives the proposal."""
    count = len(today.statements)
    if proposal.statements[:count] == today.statements:
        text = _written(proposal.statements[count:])
    elif not any(each.scope.role for each in (*today.statements, *proposal.statements)):
        text = proposal.to_config(since=today).rstrip()
    else:
        text, classes = "", dict.fromkeys(today.machine_classes + proposal.machine_classes)
        for scope in [*map(Scope, ROLES), *(Scope("execute", name) for name in classes)]:
            if lines := proposal.to_config(policy_of(today, text), role=scope.role, where=scope.machine_class):
                text += f"#@ for {scope}\n{lines}"
    if missed := policy_of(today, text).diff(proposal):
        raise InputError(f"no lines after today's config give this {listed(list(missed))}", "Use sw.compare for it")
    return text


def with_lines(text: str, knobs: str, new_lines: Sequence[str]) -> str:
    """The text with new lines for the knobs that match a pattern. All else stays as typed, even if it has errors."""
    lines = _lines(text) if text else []
    entries = list(_entries(lines))
    own = [each for each in entries if _sets(each, knobs)]
    if own and all(each.name for each in entries if each.start > own[-1].start):
        position = own[-1].start
    elif entries and entries[-1].is_open:
        position = entries[-1].start
    else:  # Last, since an `if`, a `use` or a section may set the knob too.
        position = len(lines) - 1 if lines and not lines[-1].strip() else len(lines)
    if new_lines and _sections(lines[:position])[-1][0] != POOL:
        new_lines = [f"#@ for {POOL}", *new_lines]
    dropped = {number for each in own for number in range(each.start, each.end)}
    before, after = (
        [lines[number] for number in numbers if number not in dropped]
        for numbers in (range(position), range(position, len(lines)))
    )
    if new_lines and before and before[-1].rstrip().endswith("\\"):
        before.append("")
    return "\n".join([*before, *new_lines, *after])


def typed_value(text: str, knob: str) -> str | None:
    """A knob's last text if it builds on the knob itself. The policy has that with the earlier value put in."""
    for entry in reversed(list(_entries(_lines(text)))):
        if not entry.name:
            return None
        if _sets(entry, knob):
            return entry.value if f"$({knob})" in entry.value.upper() else None
    return None


class _Entry(NamedTuple):
    """A statement with the lines that it takes up. Only an assignment for all machines has a name."""

    start: int
    end: int
    name: str = ""
    value: str = ""
    is_open: bool = False
    """An `if` or an `@=` that is never closed."""


def _lines(text: str) -> list[str]:
    return re.split(r"\r\n?|\n", text)


def _written(statements: Sequence[Statement]) -> str:
    lines: list[str] = []
    for scope, group in groupby(statements, lambda each: each.scope):
        if lines or scope != POOL:
            lines.append(f"#@ for {scope}")
        lines += config_lines(group)
    return "\n".join(lines)


def _sections(lines: Sequence[str]) -> list[tuple[Scope, int, int]]:
    starts = {-1: POOL}
    for number, line in enumerate(lines):
        if found := _SECTION.fullmatch(line):
            starts[number] = Scope(next((role for role in ROLES if found[role]), None), found["name"])
    ends = [*list(starts)[1:], len(lines)]
    return [(scope, start + 1, end) for (start, scope), end in zip(starts.items(), ends, strict=True)]


def _sets(entry: _Entry, knobs: str) -> bool:
    return bool(entry.name and re.fullmatch(knobs, canonical(entry.name.rpartition(".")[2])))


def _entries(lines: Sequence[str]) -> Iterator[_Entry]:
    """Unlike the parser, it gets through any text."""
    for scope, first, last in _sections(lines):
        rest = ((first + number - 1, line) for number, line in logical_lines("\n".join(lines[first:last])))
        for start, line in rest:
            end, value = _end_of(start, line, rest)
            if end is None:
                yield _Entry(start, last, is_open=True)
                continue
            while end + 1 < last and lines[end].rstrip().endswith("\\"):
                end += 1
            assignment = _ASSIGNMENT.fullmatch(line) if scope == POOL and not _BRANCH.fullmatch(line) else None
            yield _Entry(start, end + 1, assignment["name"] if assignment else "", value)


def _end_of(start: int, line: str, rest: Iterator[tuple[int, str]]) -> tuple[int | None, str]:
    """Where a statement's last logical line starts, and its value. Its further lines are taken from `rest`."""
    branch, assignment = _BRANCH.fullmatch(line), _ASSIGNMENT.fullmatch(line)
    if branch and branch[1].lower() == "if":
        depth = 1
        for number, inner in rest:
            if found := _BRANCH.fullmatch(inner):
                depth += 1 if found[1].lower() == "if" else -1
            if not depth:
                return number, ""
        return None, ""
    if assignment and assignment["sign"] == "@=":
        body: list[str] = []
        for number, inner in rest:
            if inner == f"@{assignment['value']}":
                return number, " ".join(body)
            body.append(inner)
        return None, ""
    return start, assignment["value"] if assignment else ""
