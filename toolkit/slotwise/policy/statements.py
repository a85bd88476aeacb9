"""What a config consists of, once read, and how it is written out again."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from slotwise.errors import NOWHERE, Place

ROLES = ("execute", "submit", "manager")
APPENDING_SINCE = "25.11"

_JOINERS = (
    {"+=": " "} | {f"+{mark}=": mark for mark in ",;|&*"} | {f"+{2 * mark}=": f" {2 * mark} " for mark in ",;|&*"}
)


class Scope(NamedTuple):
    """The machines that read a statement: the whole pool, a role, or a class of execute machines."""

    role: str | None = None
    machine_class: str | None = None
    """The name of a class or of a machine, in which `*` stands for any text."""

    def __str__(self) -> str:
        if self.role == "manager":
            return "the central manager"
        return f"{self.role or 'all'} machines" + (f" of class {self.machine_class}" if self.machine_class else "")


POOL = Scope()


@dataclass(frozen=True, kw_only=True)
class Statement:
    place: Place = field(default=NOWHERE, compare=False)
    scope: Scope = POOL


@dataclass(frozen=True)
class Assignment(Statement):
    name: str
    value: str
    may_be_stock: bool = field(default=False, compare=False, kw_only=True)
    """Whether it is from a dump that names no file for it. A dump prints the release's defaults too."""


@dataclass(frozen=True)
class Conditional(Statement):
    """An `if`. An `elif` is a Conditional in `otherwise`."""

    condition: str
    then: tuple[Statement, ...]
    otherwise: tuple[Statement, ...]


@dataclass(frozen=True)
class Use(Statement):
    """One template of a `use` line."""

    category: str
    name: str
    arguments: str

    def __str__(self) -> str:
        return f"use {self.category} : {self.name}" + (f"({self.arguments})" if self.arguments else "")


@dataclass(frozen=True)
class Include(Statement):
    options: str
    source: str
    statements: tuple[Statement, ...] | None = None
    """None until the file is read."""

    def __str__(self) -> str:
        return " ".join(filter(None, ["include", self.options, ":", self.source]))


@dataclass(frozen=True)
class Failure(Statement):
    """A line that is fatal only where it is reached, since it may stand under an `if`."""

    cause: str
    next_step: str


@dataclass(frozen=True)
class Omission(Statement):
    """A line whose effect Slotwise leaves out, and reports with each result."""

    line: str
    reason: str


@dataclass(frozen=True)
class Anachronism(Statement):
    """Syntax or a template that came after the policy's release. It is applied, and reported with each result."""

    what: str
    since: str


def appending(line: Assignment, sign: str) -> Conditional:
    """`NAME += value`, or with a sign such as `+&&=`, in the older statements that do the same under each release."""
    name, place, scope = line.name, line.place, line.scope
    extended = replace(line, value=f"$({name}){_JOINERS[sign]}{line.value}")
    if_set = Conditional(f"defined {name}", (extended,), (line,), place=place, scope=scope)
    # Before, HTCondor passed over whatever stood between the name and the `=`.
    return Conditional(f"version >= {APPENDING_SINCE}", (if_set,), (line,), place=place, scope=scope)


def as_appended(statement: Statement) -> tuple[Assignment, str] | None:
    """The line and the sign that `appending` made a statement from."""
    match statement:
        case Conditional(_, (Conditional(),), (Assignment() as line,)):
            return next(((line, sign) for sign in _JOINERS if appending(line, sign) == statement), None)
    return None


def flattened(statements: Iterable[Statement]) -> Iterator[Statement]:
    """Every statement, on both sides of every `if` and in every included file."""
    for statement in statements:
        yield statement
        if isinstance(statement, Conditional):
            yield from flattened(statement.then + statement.otherwise)
        elif isinstance(statement, Include):
            yield from flattened(statement.statements or ())


def config_lines(statements: Iterable[Statement]) -> Iterator[str]:
    for statement in statements:
        match statement:
            case Assignment(name, value) if "\n" in value:
                # Written plainly, the value would spill into the next line and could set another knob.
                tag = next(f"end{number}" for number in itertools.count() if f"@end{number}" not in value)
                yield from (f"{name} @={tag}", value, f"@{tag}")
            case Assignment(name, value):
                yield f"{name} = {value}".rstrip()
            case Conditional() if appended := as_appended(statement):
                yield f"{appended[0].name} {appended[1]} {appended[0].value}".rstrip()
            case Conditional(condition, then, otherwise):
                yield from (f"if {condition}", *config_lines(then))
                yield from ("else", *config_lines(otherwise)) if otherwise else ()
                yield "endif"
            case Include(statements=tuple() as included):
                yield from config_lines(included)
            case Use() | Include():
                yield str(statement)
            case Failure(cause):
                yield f"error : {cause}"
            case Omission(line):
                yield line


def config_text(statements: Iterable[Statement]) -> str:
    return "".join(f"{line}\n" for line in config_lines(statements))
