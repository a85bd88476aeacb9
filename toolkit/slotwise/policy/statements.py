"""What a config consists of, once read, and how it is written out again."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from slotwise.errors import NOWHERE, Place


@dataclass(frozen=True)
class Assignment:
    name: str
    value: str
    place: Place = field(default=NOWHERE, compare=False)


@dataclass(frozen=True)
class Conditional:
    """An `if`. An `elif` is a Conditional in `otherwise`."""

    condition: str
    then: "tuple[Statement, ...]"
    otherwise: "tuple[Statement, ...]"
    place: Place = field(default=NOWHERE, compare=False)


@dataclass(frozen=True)
class Failure:
    """A line that is fatal only where it is reached, since it may stand under an `if`."""

    cause: str
    next_step: str
    place: Place = field(default=NOWHERE, compare=False)


@dataclass(frozen=True)
class Omission:
    """A line whose effect Slotwise leaves out, and reports with each result."""

    line: str
    reason: str
    place: Place = field(default=NOWHERE, compare=False)


Statement: TypeAlias = Assignment | Conditional | Failure | Omission


def flattened(statements: Iterable[Statement]) -> Iterator[Statement]:
    """Every statement, on both sides of every `if`."""
    for statement in statements:
        yield statement
        if isinstance(statement, Conditional):
            yield from flattened(statement.then + statement.otherwise)


def config_lines(statements: Iterable[Statement]) -> Iterator[str]:
    for statement in statements:
        match statement:
            case Assignment(name, value) if "\n" in value or value.endswith("\\"):
                # Written plainly, the value would spill into the next line and could set another knob.
                tag = next(f"end{number}" for number in itertools.count() if f"@end{number}" not in value)
                yield from (f"{name} @={tag}", value, f"@{tag}")
            case Assignment(name, value):
                yield f"{name} = {value}".rstrip()
            case Conditional(condition, then, otherwise):
                yield from (f"if {condition}", *config_lines(then))
                yield from ("else", *config_lines(otherwise)) if otherwise else ()
                yield "endif"
            case Failure(cause):
                yield f"error : {cause}"
            case Omission(line):
                yield line
