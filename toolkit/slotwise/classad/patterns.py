"""Built-in functions on regular expressions. They run on PCRE2, as in HTCondor, and so on bytes."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import pcre2

from slotwise.classad.values import ERROR, UNDEFINED, Special, Value, as_bytes, from_bytes, joined, not_all_text
from slotwise.errors import InputError, excerpt

_FLAGS = {"i": pcre2.IGNORECASE, "m": pcre2.MULTILINE, "s": pcre2.DOTALL, "x": pcre2.VERBOSE}
_LIMITS = b"(*LIMIT_MATCH=10000000)(*LIMIT_HEAP=65536)"
"""Steps, and KiB."""


@lru_cache(maxsize=1024)
def _compiled(pattern: str, options: str) -> Any:
    """None for a pattern that is malformed."""
    try:
        flags = sum(flag for letter, flag in _FLAGS.items() if letter in options)
        # Before PCRE2 10.43, as in HTCondor's builds, braces with spaces in them are text and no repeat.
        plain = pattern if "x" in options else re.sub(r"(?<!\\)\{(?=[\d,]* [\d, ]*\})", r"\\{", pattern)
        return pcre2.compile(_LIMITS + as_bytes(plain), flags, jit=False)
    except pcre2.PatternError:
        return None


def _matches(pattern: str, text: str, options: str) -> Iterator[Any]:
    try:
        yield from _compiled(pattern, options).finditer(as_bytes(text))
    except pcre2.LibraryError:
        raise InputError(
            f"the regular expression {excerpt(pattern)} takes too many steps on {excerpt(text, 40)}",
            "Remove a repeat that is inside another repeat",
        ) from None


def search(pattern: str, text: str, options: str) -> bool | Special:
    return ERROR if _compiled(pattern, options) is None else next(_matches(pattern, text, options), None) is not None


def _regexp(pattern: Any, text: Any, options: Any = "") -> Value:
    fault = not_all_text(pattern, text, options)
    return search(pattern, text, options) if fault is None else fault


def _regexp_member(pattern: Any, texts: Value, options: Any = "") -> Value:
    fault = not_all_text(pattern, texts if isinstance(texts, Special) else "", options)
    if fault is not None or not isinstance(texts, list):
        return ERROR if fault is None else fault
    for text in texts:
        if isinstance(text, str):
            if search(pattern, text, options) is True:
                return True
        elif text is not UNDEFINED:
            return ERROR
    return UNDEFINED if UNDEFINED in texts else False


def _substituted(own_options: str, pattern: Any, text: Any, template: Any, options: Any = "") -> Value:
    """Option f keeps the text around each match, and g goes on after the first."""
    if (fault := not_all_text(pattern, text, template, options)) is not None:
        return fault
    options += own_options
    if _compiled(pattern, options) is None:
        return ERROR
    source, parts = as_bytes(text), re.split(r"\\([0-9])", template)

    def pieces() -> Iterator[str]:
        position = 0
        for match in islice(_matches(pattern, text, options), None if "g" in options else 1):
            groups = [match[0], *match.groups()]
            while groups[-1] is None:
                groups.pop()
            yield from_bytes(source[position : match.start()]) if "f" in options else ""
            for index, part in enumerate(parts):
                yield from_bytes(groups[int(part)] or b"") if index % 2 else part
            position = match.end()
            if "g" in options and match.start() == len(source):
                raise IndexError  # HTCondor goes on to look past the end of the text.
        yield from_bytes(source[position:]) if "f" in options else ""

    try:
        return joined(pieces())
    except IndexError:  # Also where the template names a group past the last one that matched.
        return ERROR


PATTERN_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "regexp": _regexp,
    "regexpmember": _regexp_member,
    "regexps": partial(_substituted, ""),
    "replace": partial(_substituted, "f"),
    "replaceall": partial(_substituted, "fg"),
}
