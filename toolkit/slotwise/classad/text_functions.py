"""Built-in functions on strings, string lists and regular expressions."""

import re
from collections.abc import Callable
from functools import partial

from slotwise.classad.values import ERROR, UNDEFINED, Special, Value, as_text

_REGEXP_FLAGS = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}


def _concatenate(*values: Value) -> Value:
    texts = [as_text(value) for value in values]
    return next((text for text in texts if isinstance(text, Special)), "".join(map(str, texts)))


def _join(separator: Value, *values: Value) -> Value:
    if not values and isinstance(separator, list):
        separator, values = "", tuple(separator)
    elif len(values) == 1 and isinstance(values[0], list):
        values = tuple(values[0])
    glue, *texts = (as_text(value) for value in (separator, *values))
    if ERROR in (glue, *texts):
        return ERROR
    present = [text for text in texts if isinstance(text, str)]
    if not present and UNDEFINED in (glue, *texts):
        return UNDEFINED
    joined = ""
    for text in present:
        joined += (glue if joined and isinstance(glue, str) else "") + text
    return joined


def _recased(change: Callable[[bytes], bytes], value: Value) -> Value:
    text = as_text(value)
    return change(text.encode()).decode() if isinstance(text, str) else text


def _substring(text: Value, offset: Value, length: Value | None = None) -> Value:
    if UNDEFINED in (text, offset, length):
        return UNDEFINED
    if not isinstance(text, str) or type(offset) is not int:
        return ERROR
    return text[offset:][:length] if length is None or type(length) is int else ERROR


def _order(fold: Callable[[bytes], bytes], left: Value, right: Value) -> Value:
    first, second = as_text(left), as_text(right)
    if not (isinstance(first, str) and isinstance(second, str)):
        return UNDEFINED if UNDEFINED in (first, second) else ERROR
    folded_first, folded_second = fold(first.encode()), fold(second.encode())
    return (folded_first > folded_second) - (folded_first < folded_second)


def _regexp(pattern: Value, text: Value, options: Value = "") -> Value:
    if ERROR in (pattern, text, options):
        return ERROR
    if UNDEFINED in (pattern, text, options):
        return UNDEFINED
    if not (isinstance(pattern, str) and isinstance(text, str) and isinstance(options, str)):
        return ERROR
    try:
        return bool(re.search(pattern, text, sum(_REGEXP_FLAGS.get(flag, 0) for flag in set(options.lower()))))
    except re.error:
        return ERROR


def _items(text: str, delimiters: str) -> list[str]:
    pieces = re.split(f"[{re.escape(delimiters)}]", text) if delimiters else [text]
    return [piece.strip() for piece in pieces if piece.strip()]


def _split(text: Value, delimiters: Value = ", \t") -> Value:
    return list(_items(text, delimiters)) if isinstance(text, str) and isinstance(delimiters, str) else ERROR


def _string_list_size(text: Value, delimiters: Value = ", ") -> Value:
    return len(_items(text, delimiters)) if isinstance(text, str) and isinstance(delimiters, str) else ERROR


def _string_list_member(fold: Callable[[str], str], item: Value, text: Value, delimiters: Value = ", ") -> Value:
    if item is UNDEFINED and text is UNDEFINED:
        return UNDEFINED
    item, text = ("" if value is UNDEFINED else value for value in (item, text))
    if not (isinstance(item, str) and isinstance(text, str) and isinstance(delimiters, str)):
        return ERROR
    return fold(item) in map(fold, _items(text, delimiters))


def _split_at_sign(lone_part_is_first: bool, text: Value) -> Value:
    if not isinstance(text, str):
        return ERROR
    first, sign, second = text.partition("@")
    return [first, second] if sign or lone_part_is_first else ["", first]


TEXT_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "string": as_text,
    "strcat": _concatenate,
    "join": _join,
    "tolower": partial(_recased, bytes.lower),
    "toupper": partial(_recased, bytes.upper),
    "substr": _substring,
    "strcmp": partial(_order, bytes),
    "stricmp": partial(_order, bytes.lower),
    "regexp": _regexp,
    "split": _split,
    "splitusername": partial(_split_at_sign, True),
    "splitslotname": partial(_split_at_sign, False),
    "stringlistsize": _string_list_size,
    "stringlistmember": partial(_string_list_member, str),
    "stringlistimember": partial(_string_list_member, str.lower),
}
