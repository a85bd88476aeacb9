"""The compiled evaluator: straight-line code over registers that hold tagged values.

A register is two integers: a tag, and the value's bits. Every operation is total and free of side effects,
so both arms of a conditional can be computed and one chosen, and the code needs no jumps.
"""

import math
from collections.abc import Callable
from enum import IntEnum, auto
from functools import partial
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from slotwise.classad.linking import as_part
from slotwise.classad.values import INT_MAX, INT_MIN, SMALLEST_REAL_STEP

Array: TypeAlias = Any
Tagged: TypeAlias = tuple[int, int]
_Function = TypeVar("_Function", bound=Callable[..., Any])

# Numbers come first, so that one comparison finds them.
INTEGER, BOOLEAN, REAL, UNDEFINED, ERROR = range(5)


_compile = partial(as_part, error_model="numpy", _nrt=False)


def compiled(function: _Function) -> _Function:
    """Compile a function that allocates nothing. Counting references would cost more than the work itself."""
    return cast(_Function, _compile(function, forceinline=False))


def inlined(function: _Function) -> _Function:
    """As `compiled`, for a function whose arguments would cost more to pass than its body does to run."""
    return cast(_Function, _compile(function, forceinline=True))


class Op(IntEnum):
    LOAD = 0
    SELECT = auto()
    ELVIS = auto()
    AND = auto()
    OR = auto()
    IS = auto()
    HAS_TAG = auto()
    LESS = auto()
    LESS_OR_EQUAL = auto()
    EQUAL = auto()
    NOT_EQUAL = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    REMAINDER = auto()
    BIT_AND = auto()
    BIT_OR = auto()
    BIT_XOR = auto()
    SHIFT_LEFT = auto()
    SHIFT_RIGHT = auto()
    SHIFT_RIGHT_UNSIGNED = auto()
    NOT = auto()
    NEGATE = auto()
    BIT_NOT = auto()
    TO_INTEGER = auto()
    TO_REAL = auto()
    FLOOR = auto()
    CEILING = auto()
    ROUND = auto()
    POWER = auto()
    QUANTIZE = auto()
    RUNG = auto()
    LEAST = auto()
    GREATEST = auto()
    ACCUMULATE = auto()


UNTAGGED = len(Op)
"""Added to an operation whose operands are known to be whole numbers. Its result's register has its tag already."""
UNTAGGED_OPS = {
    *(Op.SELECT, Op.AND, Op.OR, Op.LESS, Op.LESS_OR_EQUAL, Op.EQUAL),
    *(Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.DIVIDE, Op.QUANTIZE, Op.RUNG, Op.LEAST, Op.GREATEST),
}

REGISTER = np.dtype([("tag", "i8"), ("bits", "i8")], align=True)
INSTRUCTION = np.dtype([("op", "i8"), *((name, "u4") for name in ("result", "a", "b", "c", "width"))], align=True)
"""The operands of LOAD are where its table starts, and the sets of keys for its rows and columns."""


@compiled
def real_of(tag: int, bits: int) -> float:
    return float(np.int64(bits).view(np.float64)) if tag == REAL else float(bits)


@compiled
def _real(number: float) -> Tagged:
    return REAL, int(np.float64(number).view(np.int64))


@compiled
def _truncated(number: float) -> int:
    return int(number) if -(2.0**63) <= number < 2.0**63 else INT_MIN


@compiled
def _truth(tag: int, bits: int) -> Tagged:
    if tag < REAL:
        return BOOLEAN, int(bits != 0)
    return (BOOLEAN, int(real_of(tag, bits) != 0)) if tag == REAL else (tag, 0)


@compiled
def _quotient(left: int, right: int) -> int:
    if right == -1:  # The processor traps on the one quotient that overflows.
        return -left
    floored = left // right
    return floored + 1 if floored < 0 and floored * right != left else floored


@compiled
def _logical(deciding: int, left: Tagged, right: Tagged) -> Tagged:
    first, second = _truth(*left), _truth(*right)
    if first[0] == ERROR or first == (BOOLEAN, deciding):
        return first
    return first if first[0] == UNDEFINED and second == (BOOLEAN, 1 - deciding) else second


@compiled
def _compared(op: int, left: Any, right: Any) -> Tagged:
    if op == Op.LESS:
        return BOOLEAN, int(left < right)
    if op == Op.LESS_OR_EQUAL:
        return BOOLEAN, int(left <= right)
    return BOOLEAN, int((left == right) == (op == Op.EQUAL))


@inlined
def _on_integers(op: int, left: int, right: int) -> Tagged:
    if op == Op.ADD:
        return INTEGER, int(np.int64(np.uint64(left) + np.uint64(right)))  # Unsigned, so that overflow is defined.
    if op == Op.SUBTRACT:
        return INTEGER, int(np.int64(np.uint64(left) - np.uint64(right)))
    if op == Op.MULTIPLY:
        return INTEGER, int(np.int64(np.uint64(left) * np.uint64(right)))
    if right == 0:
        return ERROR, 0
    if op == Op.REMAINDER:
        return INTEGER, 0 if right == -1 else left - _quotient(left, right) * right
    return INTEGER, INT_MAX if left == INT_MIN and right == -1 else _quotient(left, right)


@compiled
def _on_reals(op: int, left: float, right: float) -> Tagged:
    if op == Op.ADD:
        result = left + right
    elif op == Op.SUBTRACT:
        result = left - right
    elif op == Op.MULTIPLY:
        result = left * right
    elif op == Op.DIVIDE:
        result = left / right
    else:
        return ERROR, 0
    return (ERROR, 0) if result == math.inf else _real(result)


@compiled
def _on_bits(op: int, left: int, right: int) -> int:
    if op == Op.BIT_AND:
        return left & right
    if op == Op.BIT_OR:
        return left | right
    if op == Op.BIT_XOR:
        return left ^ right
    if op == Op.SHIFT_LEFT:
        return left << (right & 63)
    if left >= 0:
        return left >> (right & 63)
    if op == Op.SHIFT_RIGHT:
        return left >> min(max(right, 0), 63)
    return ((left >> 1) & INT_MAX) >> ((right - 1) & 63)


@inlined
def _binary(op: int, left: Tagged, right: Tagged) -> Tagged:
    widest = max(left[0], right[0])
    if widest > REAL:
        return widest, 0
    if op >= Op.BIT_AND:
        return (INTEGER, _on_bits(op, left[1], right[1])) if widest == INTEGER else (ERROR, 0)
    if widest < REAL:
        return _compared(op, left[1], right[1]) if op < Op.ADD else _on_integers(op, left[1], right[1])
    first, second = real_of(*left), real_of(*right)
    return _compared(op, first, second) if op < Op.ADD else _on_reals(op, first, second)


@compiled
def _unary(op: int, tag: int, bits: int) -> Tagged:
    if tag > REAL:
        return (tag if op < Op.FLOOR else ERROR), 0
    number = real_of(tag, bits)
    if op == Op.NOT:
        return BOOLEAN, int(number == 0)
    if op == Op.TO_REAL:
        return _real(number)
    if op == Op.NEGATE and tag == REAL:
        return _real(-number)
    if op <= Op.BIT_NOT:
        return (INTEGER, -bits if op == Op.NEGATE else ~bits) if tag == INTEGER else (ERROR, 0)
    if tag != REAL:
        return INTEGER, bits
    if op == Op.FLOOR:
        number = np.floor(number)
    elif op == Op.CEILING:
        number = np.ceil(number)
    elif op == Op.ROUND:
        number = np.rint(number)
    return INTEGER, _truncated(number)


@inlined
def _stepped(op: int, left: Tagged, right: Tagged, otherwise: Tagged) -> Tagged:
    """pow, quantize by a step, and one rung of quantize by a list."""
    if max(left[0], right[0]) > REAL:
        return ERROR, 0
    first, second = real_of(*left), real_of(*right)
    integers = left[0] == INTEGER and right[0] == INTEGER
    if op == Op.RUNG:
        return right if second >= first else otherwise
    if op == Op.POWER:
        power = math.pow(first, second)
        return (INTEGER, _truncated(power + 0.5)) if integers and second >= 0 else _real(power)
    if abs(second) <= SMALLEST_REAL_STEP:
        return left
    if integers:
        return INTEGER, _quotient(_on_integers(Op.ADD, left[1], right[1] - 1)[1], right[1]) * right[1]
    return _real(np.ceil(first / second) * second)


@compiled
def _reduced(op: int, so_far: Tagged, item: Tagged) -> Tagged:
    """One element of min, max or sum, which skip what is UNDEFINED."""
    if item[0] == UNDEFINED or so_far[0] == ERROR:
        return so_far
    if so_far[0] == UNDEFINED or item[0] == ERROR:
        return item
    if op == Op.ACCUMULATE:
        return _binary(Op.ADD, so_far, item)
    better = _binary(Op.LESS, item, so_far) if op == Op.LEAST else _binary(Op.LESS, so_far, item)
    winner = item if better[1] else so_far
    return _real(real_of(*winner)) if max(so_far[0], item[0]) == REAL else (INTEGER, winner[1])


@inlined
def _on_untagged(op: int, first: int, second: int, third: int) -> int:
    if op == Op.SELECT:
        return second if first else third
    if op == Op.AND:
        return int((first != 0) & (second != 0))
    if op == Op.OR:
        return int((first | second) != 0)
    if op == Op.LESS:
        return int(first < second)
    if op == Op.LESS_OR_EQUAL:
        return int(first <= second)
    if op == Op.EQUAL:
        return int(first == second)
    if op == Op.RUNG:
        return second if float(second) >= float(first) else third
    if op == Op.QUANTIZE:
        return _stepped(op, (INTEGER, first), (INTEGER, second), (INTEGER, third))[1]
    if op == Op.LEAST:
        return min(first, second)
    return max(first, second) if op == Op.GREATEST else _on_integers(op, first, second)[1]


@inlined
def _on_tagged(op: int, first: Tagged, second: Tagged, third: Tagged) -> Tagged:
    if op == Op.SELECT:
        condition = _truth(*first)
        return condition if condition[0] != BOOLEAN else second if condition[1] else third
    if op == Op.ELVIS:
        return second if first[0] == UNDEFINED else first
    if op <= Op.OR:
        return _logical(int(op == Op.OR), first, second)
    if op == Op.IS:
        are_reals = first[0] == REAL and second[0] == REAL
        return BOOLEAN, int(real_of(*first) == real_of(*second) if are_reals else first == second)
    if op == Op.HAS_TAG:
        return BOOLEAN, int(first[0] == second[1])
    if op < Op.NOT:
        return _binary(op, first, second)
    if op < Op.POWER:
        return _unary(op, *first)
    return _stepped(op, first, second, third) if op < Op.LEAST else _reduced(op, first, second)


@compiled
def execute(image: Any, start: int, stop: int, row: int, column: int) -> None:
    """Run a stretch of an image's code, with its tables read at one row and one column."""
    registers, code = image.registers, image.code
    for counter in range(np.uint64(start), np.uint64(stop)):
        step = code[counter]  # All is unsigned, so that numba does not look out for indices that count from the end.
        op, place, a, b, c = step.op, step.result, step.a, step.b, step.c
        if op >= UNTAGGED:
            registers[place].bits = _on_untagged(op - UNTAGGED, registers[a].bits, registers[b].bits, registers[c].bits)
        elif op == Op.LOAD:
            row_key, column_key = image.row_keys[b, np.uint64(row)], image.column_keys[c, np.uint64(column)]
            cell = np.uint64(np.int64(a) + row_key * step.width + column_key)
            registers[place].tag, registers[place].bits = image.cells[cell, 0], image.cells[cell, 1]
        else:
            first, second, third = registers[a], registers[b], registers[c]
            registers[place].tag, registers[place].bits = _on_tagged(
                op, (first.tag, first.bits), (second.tag, second.bits), (third.tag, third.bits)
            )
