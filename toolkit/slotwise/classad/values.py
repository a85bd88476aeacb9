"""ClassAd values as Python values, and the conversions between their types."""

import math
import re
from enum import Enum
from typing import TypeAlias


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

Scalar: TypeAlias = bool | int | float | str | Special
Value: TypeAlias = Scalar | list["Value"] | dict[str, "Value"]

INT_MIN, INT_MAX = -(2**63), 2**63 - 1
SMALLEST_REAL_STEP = 1e-8
"""quantize leaves a value as it is for a step this small."""
_LEADING_REAL = re.compile(r"\s*[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|nan)", re.IGNORECASE | re.ASCII)


def wrapped(number: int) -> int:
    """The number as a 64-bit integer."""
    return (number - INT_MIN) % 2**64 + INT_MIN


def truncated(number: float) -> int:
    """A real as an integer. What does not fit becomes the lowest integer, as it does in HTCondor on x86-64."""
    return int(number) if -(2.0**63) <= number < 2.0**63 else INT_MIN


def leading_real(text: str) -> float | None:
    """The number that a text starts with, as C's strtod reads it."""
    found = _LEADING_REAL.match(text)
    return float(found[0]) if found else None


def as_real(value: Value) -> float | None:
    """What the numeric functions make of an argument; None if it is no number."""
    if isinstance(value, str):
        return leading_real(value)
    return float(value) if isinstance(value, int | float) else None


def as_truth(value: Value) -> bool | Special:
    """What a condition makes of a value: numbers count as booleans, and text is an error."""
    if isinstance(value, int | float):
        return bool(value)
    return UNDEFINED if value is UNDEFINED else ERROR


def as_text(value: Value) -> str | Special:
    """What `string()` makes of a value."""
    return value if isinstance(value, str | Special) else _spelled(value)


def _spelled(value: Value) -> str:
    if isinstance(value, list):
        return "{ " + ",".join(map(_spelled, value)) + " }"
    if isinstance(value, dict):
        return "[ " + "; ".join(f"{name} = {_spelled(item)}" for name, item in value.items()) + " ]"
    if isinstance(value, float) and math.isfinite(value) and value != 0:
        return f"{value:.15E}"
    return literal_text(value)


def literal_text(value: Scalar) -> str:
    """ClassAd text that reads back as the value."""
    if isinstance(value, Special):
        return value.value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
    if isinstance(value, float) and not math.isfinite(value):
        return 'real("NaN")' if math.isnan(value) else f'real("{str(value).upper()}")'
    return repr(value)
