"""What an `if` can test."""

import re
from collections.abc import Callable

from slotwise.classad.operators import COMPARISONS
from slotwise.errors import InputError, excerpt
from slotwise.policy.releases import Release
from slotwise.policy.templates import is_template

_TRUTHS = {"true": True, "yes": True, "t": True, "false": False, "no": False, "f": False, "": False}
_NUMBER = re.compile(r"-?(?:\d+\.?|\.\d)\d*+(?:e[-+]?\d+)?", re.ASCII)
_VERSION_TEST = re.compile(r"version(?=.*\s)\s*+([<>]=?|[=!]?=)\s*v?(\d{1,9}\.\d{1,9}(?:\.\d{1,9})?)", re.ASCII)
_DEFINED_TEST = re.compile(r"defined(?:\s++(?:use\s++(?P<template>[\w:]+)|(?P<name>[\w./]+)))?", re.ASCII)


def is_met(condition: str, release: Release, is_defined: Callable[[str], bool]) -> bool:
    """The truth of a condition whose macros have been expanded."""
    text = condition.strip().lower()
    is_negated, text = text.startswith("!"), text.removeprefix("!").strip()
    if text in _TRUTHS:
        return _TRUTHS[text] != is_negated
    if _NUMBER.fullmatch(text):
        return (float(text) != 0) != is_negated
    if test := _VERSION_TEST.fullmatch(text):
        version = tuple(map(int, test[2].split(".")))
        compare = COMPARISONS["==" if test[1] == "=" else test[1]]
        return bool(compare(release.version[: len(version)], version)) != is_negated
    if test := _DEFINED_TEST.fullmatch(text):
        if test["template"]:
            return is_template(test["template"].upper(), release) != is_negated
        name = test["name"]
        return bool(name and (name in _TRUTHS or _NUMBER.fullmatch(name) or is_defined(name))) != is_negated
    advice = "Put the comparison in a knob of its own, and write `if $INT(THAT_KNOB)`"
    if re.match(r"version\b", text):
        advice = "Give two or three numbers, as in `if version >= 23.0`"
    raise InputError(f"HTCondor cannot test {excerpt('if ' + condition)}", advice)
