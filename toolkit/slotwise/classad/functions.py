"""The table of built-in functions that take evaluated arguments."""

import inspect
import random
from collections.abc import Callable, Mapping
from functools import cache, partial

from slotwise.classad.numeric_functions import NUMERIC_FUNCTIONS
from slotwise.classad.operators import BINARY_OPERATORS, COMPARISONS, UNARY_OPERATORS, binary
from slotwise.classad.patterns import PATTERN_FUNCTIONS
from slotwise.classad.string_lists import STRING_LIST_FUNCTIONS
from slotwise.classad.text_functions import TEXT_FUNCTIONS
from slotwise.classad.time_functions import TIME_FUNCTIONS
from slotwise.classad.times import AbsoluteTime, RelativeTime
from slotwise.classad.values import ERROR, UNDEFINED, Value, as_bytes

SCOPE_READERS = frozenset([".", "eval", "unparse", "unresolved", "evalineachcontext", "countmatches"])
"""What these give depends on the ads around them, and not only on their operands' values."""
_LAZY = frozenset(["&&", "||", "?:", "ifthenelse", "{}"])
_LIST_COMPARISONS = {symbol: symbol for symbol in COMPARISONS} | {"is": "=?=", "isnt": "=!="}


def _member(comparison: str, item: Value, items: Value) -> Value:
    if items is UNDEFINED or (comparison == "==" and item is UNDEFINED):
        return UNDEFINED
    if not isinstance(items, list) or isinstance(item, list | Mapping) or (comparison == "==" and item is ERROR):
        return ERROR
    return any(binary(comparison, candidate, item) is True for candidate in items)


def _compare_each(deciding: bool, comparison: Value, items: Value, other: Value) -> Value:
    if not isinstance(comparison, str) or comparison not in _LIST_COMPARISONS:
        return UNDEFINED if comparison is UNDEFINED else ERROR
    if not isinstance(items, list):
        return UNDEFINED if items is UNDEFINED else ERROR
    for item in items:
        result = binary(_LIST_COMPARISONS[comparison], item, other)
        if result is not (not deciding):
            return False if result is UNDEFINED else result
    return not deciding


def _size(value: Value) -> Value:
    if isinstance(value, str):
        return len(as_bytes(value))
    if isinstance(value, list | Mapping):
        return len(value)
    return UNDEFINED if value is UNDEFINED else ERROR


def _random(limit: Value = 1.0) -> Value:
    if type(limit) is int and limit > 0:
        return random.randrange(limit)
    return random.random() * limit if type(limit) is float and limit > 0 else ERROR


def _user_map(name: Value, user: Value, preferred: Value = UNDEFINED, default: Value = UNDEFINED) -> Value:
    """As in a daemon that has no map file."""
    return ERROR if ERROR in (name, user) else default


def _user_home(user: Value, default: Value = "") -> Value:
    """As in a daemon that does not know the user."""
    if isinstance(default, str) and default:
        return default
    return UNDEFINED if user is UNDEFINED or isinstance(user, str) else ERROR


FUNCTIONS: dict[str, Callable[..., Value]] = {
    **NUMERIC_FUNCTIONS,
    **TEXT_FUNCTIONS,
    **STRING_LIST_FUNCTIONS,
    **PATTERN_FUNCTIONS,
    **TIME_FUNCTIONS,
    "isundefined": lambda value: value is UNDEFINED,
    "iserror": lambda value: value is ERROR,
    "isboolean": lambda value: type(value) is bool,
    "isinteger": lambda value: type(value) is int,
    "isreal": lambda value: type(value) is float,
    "isstring": lambda value: type(value) is str,
    "isabstime": lambda value: type(value) is AbsoluteTime,
    "isreltime": lambda value: type(value) is RelativeTime,
    "islist": lambda value: isinstance(value, list),
    "isclassad": lambda value: isinstance(value, Mapping),
    "member": partial(_member, "=="),
    "identicalmember": partial(_member, "=?="),
    "anycompare": partial(_compare_each, True),
    "allcompare": partial(_compare_each, False),
    "size": _size,
    "debug": lambda value: value,
    "random": _random,
    "usermap": _user_map,
    "userhome": _user_home,
}


def is_known(name: str) -> bool:
    """Whether HTCondor has an operator or function of this name."""
    return any(name in names for names in (FUNCTIONS, UNARY_OPERATORS, BINARY_OPERATORS, _LAZY, SCOPE_READERS))


def reads_the_outside(name: str, count: int) -> bool:
    """Whether a call with so many arguments depends on the clock, on chance or on a site's files."""
    if name in ("time", "currenttime", "daytime", "abstime", "formattime"):
        return count == 0
    return name in ("random", "usermap", "userhome") and takes(name, count)


@cache
def takes(name: str, count: int) -> bool:
    """Whether the table has a function that takes so many arguments."""
    try:
        inspect.signature(FUNCTIONS[name]).bind(*range(count))
    except (KeyError, TypeError):
        return False
    return True


def call(name: str, arguments: list[Value]) -> Value:
    try:
        return FUNCTIONS[name](*arguments) if takes(name, len(arguments)) else ERROR
    except (OSError, OverflowError):  # A time that the calendar cannot hold.
        return ERROR
