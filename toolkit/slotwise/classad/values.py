"""ClassAd values as Python values, and the conversions between their types."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from typing import TypeAlias

from slotwise.classad.times import AbsoluteTime, RelativeTime, int32
from slotwise.errors import InputError


class Special(Enum):
    """The two values that are neither data nor a Python exception."""

    UNDEFINED = "undefined"
    ERROR = "error"

    def __repr__(self) -> str:
        return self.name

    __str__ = __repr__

    def __bool__(self) -> bool:
        return False  # As in matching, where only true is a match.


UNDEFINED = Special.UNDEFINED
ERROR = Special.ERROR

Scalar: TypeAlias = bool | int | float | str | Special | AbsoluteTime | RelativeTime
Value: TypeAlias = Scalar | list["Value"] | Mapping[str, "Value"]


class ComputedList(list[Value]):
    """A list that a function made. To `=?=`, it is of another type than one that was written."""


INT_MIN, INT_MAX = -(2**63), 2**63 - 1
MAX_TEXT_LENGTH = 1_000_000
SMALLEST_REAL_STEP = 1e-8
"""quantize leaves a value as it is for a step this small."""
ESCAPES = dict(zip('abfnrtv"\\', '\a\b\f\n\r\t\v"\\', strict=True))
"""What a character stands for after a backslash."""
_ESCAPED = str.maketrans({character: "\\" + letter for letter, character in ESCAPES.items()})
_LEADING_REAL = re.compile(
    r"\s*+[-+]?(?:(0x(?:[\da-f]+\.?[\da-f]*|\.[\da-f]+)(?:p[-+]?\d+)?)|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|nan)",
    re.IGNORECASE | re.ASCII,
)


def wrapped(number: int) -> int:
    """The number as a 64-bit integer."""
    return (number - INT_MIN) % 2**64 + INT_MIN


def truncated(number: float) -> int:
    """A real as an integer. What does not fit becomes the lowest integer, as it does in HTCondor on x86-64."""
    return int(number) if -(2.0**63) <= number < 2.0**63 else INT_MIN


def leading_real(text: str) -> float | None:
    """The number that a text starts with, as C's strtod reads it."""
    if not (found := _LEADING_REAL.match(text)):
        return None
    try:
        return float.fromhex(found[0]) if found[1] else float(found[0])
    except OverflowError:
        return -math.inf if found[0].lstrip().startswith("-") else math.inf


def as_real(value: Value) -> float | None:
    """What the numeric functions make of an argument; None if it is no number."""
    if isinstance(value, str):
        return leading_real(value)
    if isinstance(value, AbsoluteTime | RelativeTime):
        return float(int32(value.seconds) if isinstance(value, RelativeTime) else value.seconds)
    return float(value) if isinstance(value, int | float) else None


def as_integer(value: Value) -> int | Special:
    """What `int()` makes of a value."""
    if isinstance(value, int | Special):
        return int(value) if isinstance(value, int) else value
    real = as_real(value)
    return ERROR if real is None else truncated(real)


def as_truth(value: Value) -> bool | Special:
    """What a condition makes of a value: numbers count as booleans, and text is an error."""
    if isinstance(value, int | float):
        return bool(value)
    return UNDEFINED if value is UNDEFINED else ERROR


def as_text(value: Value) -> str | Special:
    """What `string()` makes of a value."""
    if isinstance(value, str | Special):
        return value
    return str(value) if isinstance(value, AbsoluteTime | RelativeTime) else joined(_spelled(value))


def _spelled(value: Value) -> Iterator[str]:
    if isinstance(value, list):
        yield "{ "
        for index, item in enumerate(value):
            yield "," if index else ""
            yield from _spelled(item)
        yield " }"
    elif isinstance(value, Mapping):
        yield "[ "
        for index, name in enumerate(sorted(value, key=lambda name: (len(name), name.lower()))):
            yield f"{'; ' if index else ''}{name} = "
            yield from _spelled(value[name])
        yield " ]"
    elif isinstance(value, float) and math.isfinite(value) and value != 0:
        yield f"{value:.15E}"
    elif isinstance(value, str):
        yield re.sub("[^ -~]+", lambda run: "".join(f"\\{byte:03o}" for byte in as_bytes(run[0])), literal_text(value))
    else:
        yield literal_text(value)


def joined(pieces: Iterable[str], glue: str = "") -> str:
    """The pieces as one text, refused as soon as it is too long."""
    kept, length = [], 0
    for piece in pieces:
        kept.append(piece)
        length += len(piece) + len(glue)
        if length - len(glue) > MAX_TEXT_LENGTH:
            raise InputError(
                f"the expression makes a string of more than {MAX_TEXT_LENGTH:,} characters",
                "Look for a part that doubles",
            )
    return glue.join(kept)


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def from_bytes(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def not_all_text(*values: Value) -> Special | None:
    """What most functions that want text give for anything else; None if all are text."""
    if all(isinstance(value, str) for value in values):
        return None
    return UNDEFINED if UNDEFINED in values and ERROR not in values else ERROR


def literal_text(value: Scalar) -> str:
    """ClassAd text that reads back as the value."""
    if isinstance(value, Special):
        return value.value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return f'"{value.translate(_ESCAPED)}"'
    if isinstance(value, AbsoluteTime):
        return f'absTime("{value}")'
    if isinstance(value, RelativeTime):
        return f"relTime({literal_text(value.seconds)})"
    if isinstance(value, float) and not math.isfinite(value):
        return 'real("NaN")' if math.isnan(value) else f'real("{str(value).upper()}")'
    return repr(value)
