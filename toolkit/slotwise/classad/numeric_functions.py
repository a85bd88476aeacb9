"""Built-in functions on numbers and on lists of numbers."""

import math
from collections.abc import Callable
from functools import partial, reduce

from slotwise.classad.operators import binary, quotient
from slotwise.classad.times import RelativeTime
from slotwise.classad.values import (
    ERROR,
    SMALLEST_REAL_STEP,
    UNDEFINED,
    Value,
    as_integer,
    as_real,
    as_truth,
    truncated,
    wrapped,
)


def _real(value: Value) -> Value:
    real = as_real(value)
    if real is None:
        return UNDEFINED if value is UNDEFINED else ERROR
    return real


def _boolean(value: Value) -> Value:
    if isinstance(value, str):
        return value.lower() == "true" if value.lower() in ("true", "false") else UNDEFINED
    return truncated(value.seconds) != 0 if isinstance(value, RelativeTime) else as_truth(value)


def _rounded(direction: Callable[[float], int], value: Value) -> Value:
    if type(value) is int:
        return value
    real = as_real(value)
    if real is None:
        return ERROR
    return truncated(direction(real) if math.isfinite(real) else real)


def _power(base: Value, exponent: Value) -> Value:
    real_base, real_exponent = as_real(base), as_real(exponent)
    if real_base is None or real_exponent is None:
        return ERROR
    try:
        result = math.pow(real_base, real_exponent)
    except (OverflowError, ValueError):  # C returns these as values.
        if -math.inf < real_base < 0 and real_exponent % 1:
            return math.nan
        result = math.copysign(math.inf, real_base) if real_exponent % 2 == 1 else math.inf
    return truncated(result + 0.5) if type(base) is int and type(exponent) is int and exponent >= 0 else result


def _quantize(value: Value, step: Value) -> Value:
    real = as_real(value)
    if real is None:
        return ERROR
    if isinstance(step, list):
        for rung in step:
            real_rung = as_real(rung)
            if real_rung is None:
                return ERROR
            if real_rung >= real:
                return rung
        step = step[-1] if step else 0
    real_step = as_real(step)
    if real_step is None:
        return ERROR
    if abs(real_step) <= SMALLEST_REAL_STEP:
        return value
    if type(value) is int and type(step) is int:
        return wrapped(quotient(wrapped(value + step - 1), step) * step)
    steps = real / real_step
    return (math.copysign(math.ceil(steps), steps) if math.isfinite(steps) else steps) * real_step


def _over_numbers(summarise: Callable[[list[Value]], Value], items: Value) -> Value:
    """UNDEFINED elements are skipped; any other that is no number spoils the result."""
    if not isinstance(items, list):
        return UNDEFINED if items is UNDEFINED else ERROR
    present = [item for item in items if item is not UNDEFINED]
    return summarise(present) if all(isinstance(item, int | float) for item in present) else ERROR


def _extreme(comparison: str, numbers: list[Value]) -> Value:
    def better(best: Value, number: Value) -> Value:
        winner = number if binary(comparison, number, best) else best
        return _real(winner) if float in (type(best), type(number)) else as_integer(winner)

    return reduce(better, numbers) if numbers else UNDEFINED


def _total(numbers: list[Value]) -> Value:
    return reduce(partial(binary, "+"), numbers) if numbers else 0


def _mean(numbers: list[Value]) -> Value:
    return binary("/", _total(numbers), float(len(numbers))) if numbers else 0


NUMERIC_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "int": as_integer,
    "real": _real,
    "bool": _boolean,
    "floor": partial(_rounded, math.floor),
    "ceil": partial(_rounded, math.ceil),
    "ceiling": partial(_rounded, math.ceil),
    "round": partial(_rounded, round),
    "pow": _power,
    "quantize": _quantize,
    "min": partial(_over_numbers, partial(_extreme, "<")),
    "max": partial(_over_numbers, partial(_extreme, ">")),
    "sum": partial(_over_numbers, _total),
    "avg": partial(_over_numbers, _mean),
}
