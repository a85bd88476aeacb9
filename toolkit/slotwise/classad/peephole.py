"""Instructions that need not be run, because the types or values of their operands are known."""

from typing import NamedTuple

from slotwise.classad.vm import BOOLEAN, INTEGER, REAL, UNDEFINED, Op, Tagged

_TRUE, _FALSE, _ZERO = (BOOLEAN, 1), (BOOLEAN, 0), (INTEGER, 0)
_CLOSED_ON_INTEGERS = (Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.NEGATE, Op.QUANTIZE, Op.RUNG, Op.LEAST, Op.GREATEST)
_COMPARISONS = (Op.LESS, Op.LESS_OR_EQUAL, Op.EQUAL, Op.NOT_EQUAL)


class Known(NamedTuple):
    """What holds for a register whenever it is read."""

    tag: int | None = None
    value: Tagged | None = None
    is_truth: bool = False
    """Whether it is true, false, UNDEFINED or ERROR."""


def shortcut(op: Op, operands: list[Known]) -> int | Tagged | None:
    """The place of the operand that is the result, or the result itself. None if the instruction has to be run."""
    first, second = operands[0], operands[min(1, len(operands) - 1)]
    if op == Op.SELECT and first.value in (_TRUE, _FALSE):
        return 1 if first.value == _TRUE else 2
    if op == Op.ELVIS and first.tag is not None:
        return int(first.tag == UNDEFINED)
    if op == Op.HAS_TAG and first.tag is not None and second.value:
        return _TRUE if first.tag == second.value[1] else _FALSE
    if op in (Op.LEAST, Op.GREATEST) and first.tag == UNDEFINED:
        return 1
    if first.tag == INTEGER and (op == Op.TO_INTEGER or (op == Op.ADD and second.value == _ZERO)):
        return 0
    if (op, first.value) in ((Op.AND, _FALSE), (Op.OR, _TRUE)):
        return 0
    if op == Op.IS and first.value and second.value and REAL not in (first.tag, second.tag):
        return _TRUE if first.value == second.value else _FALSE
    if first.tag == second.tag == BOOLEAN and op in (Op.AND, Op.OR, Op.IS):
        neutral = _FALSE if op == Op.OR else _TRUE
        return 0 if second.value == neutral else 1 if first.value == neutral else None
    if op == Op.AND and ((first.is_truth and second.value == _TRUE) or (first.value == _TRUE and second.is_truth)):
        return int(second.is_truth)
    return None


def known_result(op: Op, operands: list[Known]) -> Known:
    return Known(_result_tag(op, operands), is_truth=op in (*_COMPARISONS, Op.AND, Op.OR, Op.NOT))


def _result_tag(op: Op, operands: list[Known]) -> int | None:
    tags = [operand.tag for operand in operands]
    are_numbers = all(tag is not None and tag <= REAL for tag in tags)
    if op in (Op.IS, Op.HAS_TAG) or (are_numbers and op in (*_COMPARISONS, Op.AND, Op.OR, Op.NOT)):
        return BOOLEAN
    if op == Op.SELECT:
        return tags[1] if tags[0] == BOOLEAN and tags[1] == tags[2] else None
    is_safe_division = op == Op.DIVIDE and operands[1].value not in (None, _ZERO)
    if set(tags) == {INTEGER} and (op in _CLOSED_ON_INTEGERS or is_safe_division):
        return INTEGER
    return INTEGER if are_numbers and op in (Op.TO_INTEGER, Op.FLOOR, Op.CEILING, Op.ROUND) else None
