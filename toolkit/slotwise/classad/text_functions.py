"""Built-in functions on strings. HTCondor counts, cuts and orders them as bytes."""

import re
from collections.abc import Callable
from functools import partial
from itertools import dropwhile, takewhile
from operator import not_

from slotwise.classad.operators import COMPARISONS
from slotwise.classad.times import int32
from slotwise.classad.values import ERROR, UNDEFINED, Special, Value, as_bytes, as_text, from_bytes, joined

_NUMBER = re.compile(rb"(0*)([0-9]+)|")


def _concatenate(*values: Value) -> Value:
    fault = next((value for value in values if isinstance(value, Special)), None)
    return joined(str(as_text(value)) for value in values) if fault is None else fault


def _join(*values: Value) -> Value:
    if len(values) in (1, 2) and isinstance(values[-1], list):
        values = (values[0] if len(values) == 2 else "", *values[-1])
    if ERROR in values:
        return ERROR
    present = [value for value in values[1:] if value is not UNDEFINED]
    if not present:
        return UNDEFINED if UNDEFINED in values else ""
    glue = "" if values[0] is UNDEFINED else str(as_text(values[0]))
    return joined(dropwhile(not_, (str(as_text(value)) for value in present)), glue)


def _recased(change: Callable[[bytes], bytes], value: Value) -> Value:
    text = as_text(value)
    return from_bytes(change(as_bytes(text))) if isinstance(text, str) else text


def _substring(text: Value, offset: Value, length: Value | None = None) -> Value:
    if UNDEFINED in (text, offset, length):
        return UNDEFINED
    if not isinstance(text, str) or type(offset) is not int:
        return ERROR
    rest = as_bytes(text)[int32(offset) :]
    if length is None:
        return from_bytes(rest)
    return from_bytes(rest[: int32(length)]) if type(length) is int else ERROR


def _compared(compare: Callable[[bytes, bytes], Value], left: Value, right: Value) -> Value:
    first, second = as_text(left), as_text(right)
    if not (isinstance(first, str) and isinstance(second, str)):
        return UNDEFINED if UNDEFINED in (first, second) else ERROR
    return compare(as_bytes(first), as_bytes(second))


def _order(first: bytes, second: bytes) -> int:
    return (first > second) - (first < second)


def _version_order(first: bytes, second: bytes) -> int:
    """Below, at or above zero. Runs of digits compare as numbers, and more leading zeros come first."""
    shared = bytes(byte for byte, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))
    first_byte, second_byte = (int.from_bytes(text[len(shared) :][:1], signed=True) for text in (first, second))
    start = len(shared.rstrip(b"0123456789"))
    (zeros, digits), (other_zeros, other_digits) = (
        map(len, found.groups(b"")) for text in (first, second) if (found := _NUMBER.match(text, start))
    )
    if digits and other_digits and (by_length := other_zeros - zeros or (0 if zeros else digits - other_digits)):
        return by_length
    return first_byte - second_byte


def _version_test(comparison: str, left: Value, right: Value) -> Value:
    return _compared(lambda first, second: COMPARISONS[comparison](_version_order(first, second), 0), left, right)


def _version_in_range(version: Value, least: Value, most: Value) -> Value:
    if UNDEFINED in (least, most):
        return UNDEFINED
    if any(isinstance(value, Special) for value in (version, least, most)):
        return ERROR
    return _version_test("<=", least, version) and _version_test("<=", version, most)


TEXT_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "string": as_text,
    "strcat": _concatenate,
    "join": _join,
    "tolower": partial(_recased, bytes.lower),
    "toupper": partial(_recased, bytes.upper),
    "substr": _substring,
    "strcmp": partial(_compared, _order),
    "stricmp": partial(_compared, lambda first, second: _order(first.lower(), second.lower())),
    "versioncmp": partial(_compared, _version_order),
    "versionlt": partial(_version_test, "<"),
    "versionle": partial(_version_test, "<="),
    "versiongt": partial(_version_test, ">"),
    "versionge": partial(_version_test, ">="),
    "versioneq": partial(_version_test, "=="),
    "version_in_range": _version_in_range,
}
