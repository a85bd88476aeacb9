"""What the operators do to values. The lazy ones (&&, ||, ?: and the conditional) belong to the evaluator."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from slotwise.classad.times import AbsoluteTime, RelativeTime, int32
from slotwise.classad.values import ERROR, INT_MAX, INT_MIN, UNDEFINED, Special, Value, as_bytes, as_truth, wrapped

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_BITWISE: dict[str, Callable[[int, int], int]] = {
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    # The processor takes a shift count modulo 64, except where HTCondor shifts a negative number by hand.
    "<<": lambda left, right: left << (right & 63),
    ">>": lambda left, right: left >> (right & 63 if left >= 0 else min(max(right, 0), 63)),
    ">>>": lambda left, right: left >> (right & 63) if left >= 0 else ((left % 2**64) >> 1) >> ((right - 1) & 63),
}
UNARY_OPERATORS = frozenset(["neg", "pos", "!", "~"])
BINARY_OPERATORS = frozenset([*_ARITHMETIC, "/", "%", *COMPARISONS, *_BITWISE, "=?=", "=!=", "[]"])


def unary(name: str, value: Value) -> Value:
    if isinstance(value, Special):
        return value
    if name == "pos":
        return value if type(value) in (int, float, RelativeTime) else ERROR
    if name == "!":
        truth = as_truth(value)
        return truth if isinstance(truth, Special) else not truth
    if type(value) is int:
        return wrapped(-value) if name == "neg" else ~value
    if isinstance(value, RelativeTime) and name == "neg":
        return RelativeTime(-value.seconds)
    return -value if name == "neg" and isinstance(value, float) else ERROR


def binary(name: str, left: Value, right: Value) -> Value:
    if name in ("=?=", "=!="):
        if type(left) is type(right) and isinstance(left, list | Mapping):
            return ERROR
        return (type(left) is type(right) and left == right) == (name == "=?=")
    if left is ERROR or right is ERROR:
        return ERROR
    if left is UNDEFINED or right is UNDEFINED:
        return UNDEFINED
    if name == "[]":
        return _subscript(left, right)
    if name in _BITWISE:
        return wrapped(_BITWISE[name](left, right)) if type(left) is int and type(right) is int else ERROR
    if name in COMPARISONS and isinstance(left, str) and isinstance(right, str):
        return COMPARISONS[name](as_bytes(left).lower(), as_bytes(right).lower())
    if not (isinstance(left, int | float) and isinstance(right, int | float)):
        return _on_times(name, left, right)
    if isinstance(left, int) and isinstance(right, int):
        return COMPARISONS[name](left, right) if name in COMPARISONS else _on_integers(name, left, right)
    left, right = float(left), float(right)
    return COMPARISONS[name](left, right) if name in COMPARISONS else _on_reals(name, left, right)


def quotient(left: int, right: int) -> int:
    """Integer division toward zero."""
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _on_integers(name: str, left: int, right: int) -> Value:
    if name in _ARITHMETIC:
        return wrapped(_ARITHMETIC[name](left, right))
    if right == 0:
        return ERROR
    if name == "%":
        return left - quotient(left, right) * right
    return INT_MAX if (left, right) == (INT_MIN, -1) else quotient(left, right)


def _on_reals(name: str, left: float, right: float) -> Value:
    if name == "%":
        return ERROR
    result = _ARITHMETIC[name](left, right) if name in _ARITHMETIC else _divided(left, right)
    return ERROR if result == math.inf else result  # HTCondor lets minus infinity and NaN through.


def _divided(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _on_times(name: str, left: Value, right: Value) -> Value:
    match left, name, right:
        case (AbsoluteTime(first), _, AbsoluteTime(second)) | (RelativeTime(first), _, RelativeTime(second)) if (
            name in COMPARISONS
        ):
            return COMPARISONS[name](first, second)
        case (AbsoluteTime(first), "-", AbsoluteTime(second)) | (RelativeTime(first), "+" | "-", RelativeTime(second)):
            return RelativeTime(float(_ARITHMETIC[name](first, second)))
        case (AbsoluteTime(start, offset_s), "+" | "-", RelativeTime(span)) | (
            RelativeTime(span),
            "+",
            AbsoluteTime(start, offset_s),
        ):
            return AbsoluteTime(wrapped(_ARITHMETIC[name](start, int32(span))), offset_s)
        case (RelativeTime(span), "*" | "/", int(factor) | float(factor)) | (
            int(factor) | float(factor),
            "*",
            RelativeTime(span),
        ) if not isinstance(factor, bool):
            return RelativeTime(span * factor if name == "*" else _divided(span, factor))
    return ERROR


def _subscript(owner: Value, index: Value) -> Value:
    if isinstance(owner, Mapping) and isinstance(index, str):
        return owner.get(index, UNDEFINED)
    if isinstance(owner, list) and type(index) is int and 0 <= int32(index) < len(owner):
        return owner[int32(index)]
    return ERROR
