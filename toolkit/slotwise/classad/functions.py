"""The table of built-in functions that take evaluated arguments."""

import inspect
import time
from collections.abc import Callable
from functools import cache, partial

from slotwise.classad.numeric_functions import NUMERIC_FUNCTIONS
from slotwise.classad.operators import BINARY_OPERATORS, UNARY_OPERATORS, binary
from slotwise.classad.text_functions import TEXT_FUNCTIONS
from slotwise.classad.values import ERROR, UNDEFINED, Value
from slotwise.errors import InputError

# HTCondor has these. To answer ERROR, as for a name that it does not know, would be a wrong result.
UNSUPPORTED_FUNCTIONS = frozenset(
    name
    for group in [
        "abstime reltime isabstime isreltime currenttime timezoneoffset daytime splittime formattime interval",
        "getyear getmonth getdayofyear getdayofmonth getdayofweek getdays gethours getminutes getseconds",
        "anycompare allcompare countmatches evalineachcontext log random unparse unresolved",
        "regexpmember regexps replace replaceall userhome usermap",
        "versioncmp versionle versionlt versionge versiongt versioneq version_in_range",
        "stringlistsum stringlistavg stringlistmin stringlistmax stringlistsintersect stringlist_regexpmember",
        "stringlistsubsetmatch stringlistisubsetmatch envv1tov2 mergeenvironment listtoargs argstolist",
    ]
    for name in group.split()
)
_EVALUATORS_OWN = frozenset(["&&", "||", "?:", "ifthenelse", "{}", "eval"])


def _member(comparison: str, item: Value, items: Value) -> Value:
    if items is UNDEFINED or (comparison == "==" and item is UNDEFINED):
        return UNDEFINED
    if not isinstance(items, list) or isinstance(item, list | dict) or (comparison == "==" and item is ERROR):
        return ERROR
    return any(binary(comparison, candidate, item) is True for candidate in items)


def _size(value: Value) -> Value:
    if isinstance(value, str):
        return len(value.encode())
    if isinstance(value, list | dict):
        return len(value)
    return UNDEFINED if value is UNDEFINED else ERROR


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    **NUMERIC_FUNCTIONS,
    **TEXT_FUNCTIONS,
    "isundefined": lambda value: value is UNDEFINED,
    "iserror": lambda value: value is ERROR,
    "isboolean": lambda value: type(value) is bool,
    "isinteger": lambda value: type(value) is int,
    "isreal": lambda value: type(value) is float,
    "isstring": lambda value: type(value) is str,
    "islist": lambda value: type(value) is list,
    "isclassad": lambda value: type(value) is dict,
    "member": partial(_member, "=="),
    "identicalmember": partial(_member, "=?="),
    "size": _size,
    "debug": lambda value: value,
    "time": lambda: int(time.time()),
}


def is_known(name: str) -> bool:
    """Whether HTCondor has an operator or function of this name."""
    return any(
        name in names
        for names in (_FUNCTIONS, UNARY_OPERATORS, BINARY_OPERATORS, _EVALUATORS_OWN, UNSUPPORTED_FUNCTIONS)
    )


@cache
def takes(name: str, count: int) -> bool:
    """Whether the table has a function that takes so many arguments."""
    try:
        inspect.signature(_FUNCTIONS[name]).bind(*range(count))
    except (KeyError, TypeError):
        return False
    return True


def call(name: str, arguments: list[Value]) -> Value:
    if name in UNSUPPORTED_FUNCTIONS:
        raise InputError(f"Slotwise cannot evaluate the function {name}()", "Write the expression without it")
    return _FUNCTIONS[name](*arguments) if takes(name, len(arguments)) else ERROR
