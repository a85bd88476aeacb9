"""An ad: named expressions, looked up in any letter case."""

import math
import re
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, TypeAlias

from slotwise.classad.parser import NestingError, parse
from slotwise.classad.parser import from_long_form as from_long_form
from slotwise.classad.times import AbsoluteTime, RelativeTime
from slotwise.classad.tree import UNDEFINED_LITERAL, Apply, Expr, Literal, Record
from slotwise.classad.values import Special, wrapped
from slotwise.errors import InputError, Place, excerpt

Ad: TypeAlias = Mapping[str, Expr]
"""Keys are lower case."""

_ASSIGNMENT = re.compile(r"\s*([A-Za-z_]\w*)\s*=(.*)")


def make_ad(source: Mapping[str, Any] | str | None) -> dict[str, Expr]:
    """An ad from a mapping of Python values, from `[a = 1; b = 2]`, or from one `name = value` a line."""
    if not isinstance(source, str):
        try:
            return {str(name).lower(): as_tree(value) for name, value in dict(() if source is None else source).items()}
        except RecursionError:
            raise NestingError from None
    if source.lstrip().startswith("[") and isinstance(record := parse(source), Record):
        return {name.lower(): value for name, value in record.fields}
    ad = {}
    for number, line in enumerate(source.splitlines(), 1):
        if found := _ASSIGNMENT.match(line):
            ad[found[1].lower()] = parse(from_long_form(found[2]))
        elif line.strip() and not line.lstrip().startswith("#"):
            raise InputError(f"{excerpt(line)} is not an attribute", "Write `Name = value`", Place(None, number))
    return ad


def as_tree(value: Any) -> Expr:
    """A Python value as a tree. Text is a string, never an expression."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, bool | str | Special | AbsoluteTime | RelativeTime):
        return Literal(str(value) if isinstance(value, str) else value)
    if isinstance(value, Integral):
        return Literal(wrapped(int(value)))
    if isinstance(value, Real):
        return UNDEFINED_LITERAL if math.isnan(value) else Literal(float(value))
    if value is None:
        return UNDEFINED_LITERAL
    if isinstance(value, Mapping):
        return Record(tuple((str(name), as_tree(item)) for name, item in value.items()))
    if isinstance(value, list | tuple):
        return Apply("{}", tuple(map(as_tree, value)))
    if hasattr(value, "tolist"):  # NumPy's booleans and arrays
        return as_tree(value.tolist())
    raise InputError(f"a {type(value).__name__} is not a ClassAd value", "Use a number, a boolean, text or a list")
