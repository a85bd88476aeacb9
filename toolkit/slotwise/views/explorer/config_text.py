"""The change as the text of the config box: the policy that it gives, and how a control rewrites its own lines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from slotwise.errors import InputError
from slotwise.figures import listed
from slotwise.policy.knobs import canonical, unprefixed
from slotwise.policy.policy import Policy
from slotwise.policy.statements import POOL, ROLES, Scope, Statement, config_lines
from slotwise.policy.syntax import logical_lines

_SECTION = re.compile(
    r"\s*#@ for (?:all machines|(?P<manager>the central manager)|(?P<submit>submit) machines"
    r"|(?P<execute>execute) machines(?: of class (?P<name>.+?)| of classes (?P<names>.+?))?)\s*"
)
"""HTCondor has no syntax for lines that only some machines get, so a comment starts each such section."""
_BETWEEN_CLASSES = " | "
Scopes = tuple[Scope, ...]
"""Whom a section is for."""
ALL_MACHINES: Scopes = (POOL,)
_ASSIGNMENT = re.compile(r"(?P<name>[\w.]+)\s*(?P<sign>@?=)\s*(?P<value>.*)", re.DOTALL)
_BRANCH = re.compile(r":?(if|endif)(\s.*)?", re.IGNORECASE | re.DOTALL)


def policy_of(today: Policy, text: str) -> Policy:
    """Today's policy, and after it the text."""
    statements = list(today.statements)
    lines = _lines(text)
    for scopes, start, end in _sections(lines):
        section = "\n" * start + "\n".join(lines[start:end])  # So that an error names the line of the box.
        if scopes == ALL_MACHINES:
            statements += Policy.parse(section, today.release).statements
        else:
            statements += Policy.of_parts([(scope, section) for scope in scopes], today.release, ()).statements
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


def with_lines(
    text: str, knobs: str, new_lines: Sequence[str], scopes: Scopes = ALL_MACHINES, narrower: Sequence[Scopes] = ()
) -> str:
    """The text with new lines for the knobs that match a pattern. All else stays as typed, even if it has errors.

    The new lines win over all others, except that a class keeps its own against those for all machines, and so
    do the `narrower` sections.
    """
    lines = _lines(text) if text else []
    entries = list(_entries(lines))
    own = [each for each in entries if _are_among(each.scopes, scopes) and _sets(each, knobs)]
    if not own and not new_lines:
        return text
    if scopes == ALL_MACHINES:
        narrower = [each.scopes for each in entries if each.scopes[0].machine_class]
    exceptions = [each for each in entries if each.scopes in narrower and _sets(each, knobs)]
    rivals = [each for each in entries if (not each.name or _sets(each, knobs)) and each not in exceptions]
    if own and own[-1] == rivals[-1] and own[-1].scopes == scopes:
        position = own[-1].start
    elif entries and entries[-1].is_open:
        position = entries[-1].start
    else:  # Last, since an `if`, a `use` or a section may set the knob too.
        position = len(lines) - 1 if lines and not lines[-1].strip() else len(lines)
    if new_lines and _sections(lines[:position])[-1][0] != scopes:
        new_lines = [_heading(scopes), *new_lines]
    dropped = {number for each in own for number in range(each.start, each.end)}
    before, after = (
        [lines[number] for number in numbers if number not in dropped]
        for numbers in (range(position), range(position, len(lines)))
    )
    if new_lines and before and before[-1].rstrip().endswith("\\"):
        before.append("")
    text = "\n".join(_without_idle_headings([*before, *new_lines, *after]))
    for overridden in dict.fromkeys(each.scopes for each in exceptions if new_lines and each.start < position):
        kept = [line for each in exceptions if each.scopes == overridden for line in lines[each.start : each.end]]
        text = with_lines(text, knobs, kept, overridden)
    return text


def typed_value(text: str, knob: str, scopes: Scopes) -> str | None:
    """A knob's last text if it builds on the knob itself. The policy has that with the earlier value put in."""
    for entry in reversed(list(_entries(_lines(text)))):
        if not entry.name:
            return None
        if _sets(entry, re.escape(knob)):
            builds_on_itself = re.search(rf"\$\((\w+\.)?{re.escape(knob)}[:)]", entry.value, re.IGNORECASE)
            return entry.value if entry.scopes == scopes and builds_on_itself else None
    return None


class _Entry(NamedTuple):
    """A statement with the lines that it takes up. Only an assignment has a name."""

    scopes: Scopes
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


def _heading(scopes: Scopes) -> str:
    if len(scopes) == 1:
        return f"#@ for {scopes[0]}"
    return f"#@ for execute machines of classes {_BETWEEN_CLASSES.join(str(each.machine_class) for each in scopes)}"


def _without_idle_headings(lines: Sequence[str]) -> list[str]:
    """Those of empty sections, and those that say what holds already."""
    kept: list[str] = []
    current = ALL_MACHINES
    for scopes, start, end in _sections(lines):
        if scopes != current and any(line.strip() for line in lines[start:end]):
            kept.append(lines[start - 1])
            current = scopes
        kept += lines[start:end]
    return kept


def _sections(lines: Sequence[str]) -> list[tuple[Scopes, int, int]]:
    starts = {-1: ALL_MACHINES}
    for number, line in enumerate(lines):
        if found := _SECTION.fullmatch(line):
            names = found["names"].split(_BETWEEN_CLASSES) if found["names"] else [found["name"]]
            starts[number] = tuple(Scope(next((role for role in ROLES if found[role]), None), name) for name in names)
    ends = [*list(starts)[1:], len(lines)]
    return [(scopes, start + 1, end) for (start, scopes), end in zip(starts.items(), ends, strict=True)]


def _are_among(scopes: Scopes, others: Scopes) -> bool:
    """A saved study has a section for each name of a class that takes several."""
    return set(scopes) <= set(others)


def _sets(entry: _Entry, knobs: str) -> bool:
    return bool(entry.name and re.fullmatch(knobs, canonical(unprefixed(entry.name.upper())), re.IGNORECASE))


def _entries(lines: Sequence[str]) -> Iterator[_Entry]:
    """Unlike the parser, it gets through any text."""
    for scopes, first, last in _sections(lines):
        rest = ((first + number - 1, line) for number, line in logical_lines("\n".join(lines[first:last])))
        for start, line in rest:
            end, value = _end_of(start, line, rest)
            if end is None:
                yield _Entry(scopes, start, last, is_open=True)
                continue
            while end + 1 < last and lines[end].rstrip().endswith("\\"):
                end += 1
            assignment = None if _BRANCH.fullmatch(line) else _ASSIGNMENT.fullmatch(line)
            yield _Entry(scopes, start, end + 1, assignment["name"] if assignment else "", value)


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
