"""Built-in functions on lists that are kept in one string: with commas, or as a job's arguments or environment."""

import re
import string
from collections.abc import Callable
from functools import partial, reduce
from operator import add
from typing import Any

from slotwise.classad.patterns import search
from slotwise.classad.times import int32
from slotwise.classad.values import (
    ERROR,
    UNDEFINED,
    ComputedList,
    Value,
    as_bytes,
    joined,
    leading_real,
    not_all_text,
    truncated,
)

_FLT_MIN, _FLT_MAX = 2.0**-126, (2 - 2.0**-23) * 2.0**127
_BLANKS = " \t\r\n"
_ARGUMENT = re.compile(r"(?:[^ \t\r\n']++|'[^']*+')++")


def _pieces(text: str, delimiters: str) -> list[str]:
    return re.split(f"[{re.escape(delimiters)}]", text) if delimiters else [text]


def _items(text: str, delimiters: str) -> list[str]:
    return [item for piece in _pieces(text, delimiters) if (item := piece.strip(string.whitespace))]


def _folded(text: str) -> bytes:
    return as_bytes(text).lower()


def _size(text: Value, delimiters: Value = ", ") -> Value:
    return len(_items(text, delimiters)) if isinstance(text, str) and isinstance(delimiters, str) else ERROR


def _summary(
    summarise: Callable[[list[float]], float], if_empty: Value, text: Value, delimiters: Value = ", "
) -> Value:
    if not (isinstance(text, str) and isinstance(delimiters, str)):
        return ERROR
    if not (items := _items(text, delimiters)):
        return if_empty
    numbers = [number for item in items if (number := leading_real(item)) is not None]
    if len(numbers) < len(items):
        return ERROR
    return summarise(numbers) if "".join(items).strip("+-0123456789") else truncated(summarise(numbers))


def _contains(
    fold: Callable[[str], bytes], is_subset: bool, wanted: Any, text: Any, delimiters: Any = UNDEFINED
) -> Value:
    if not all(value is UNDEFINED or isinstance(value, str) for value in (wanted, text, delimiters)):
        return ERROR
    if wanted is UNDEFINED and text is UNDEFINED:
        return UNDEFINED
    delimiters = "," + _BLANKS if delimiters is UNDEFINED else delimiters
    present = set(map(fold, _items(text or "", delimiters)))
    if not is_subset:
        return fold(wanted or "") in present
    subset = set(map(fold, _items(wanted or "", delimiters)))
    return subset <= present if subset else not wanted


def _intersect(first: Any, second: Any, delimiters: Any = "") -> Value:
    if (fault := not_all_text(first, second, delimiters)) is not None:
        return fault
    return any(set(_pieces(first, delimiters or ", ")) & set(_pieces(second, delimiters or ", ")))


def _matching_member(pattern: Any, text: Any, delimiters: Any = ", ", options: Any = "") -> Value:
    if not_all_text(pattern, text, delimiters, options) is not None or search(pattern, "", options.lower()) is ERROR:
        return ERROR
    items = _items(text, delimiters)
    return any(search(pattern, item, options.lower()) for item in items) if items else UNDEFINED


def _split(text: Value, delimiters: Value = ", \t") -> Value:
    """Only a repeat of one delimiter that is not blank makes an empty item."""
    if not (isinstance(text, str) and isinstance(delimiters, str)):
        return ERROR
    items, position, last_delimiter = ComputedList(), 0, None
    for piece in _pieces(text, delimiters):
        position += len(piece) + 1
        delimiter = text[position - 1 : position]
        if piece or delimiter == last_delimiter:
            items.append(piece)
        if delimiter not in string.whitespace:
            last_delimiter = delimiter
    return items


def _split_at_sign(lone_part_is_first: bool, text: Value) -> Value:
    if not isinstance(text, str):
        return ERROR
    first, sign, second = text.partition("@")
    return ComputedList([first, second] if sign or lone_part_is_first else ["", first])


def _arguments(text: Value, syntax: Value = 2) -> Value:
    """In syntax 2, single quotes protect blanks, and two of them inside quotes stand for one."""
    if not isinstance(text, str) or type(syntax) is not int or int32(syntax) not in (1, 2):
        return ERROR
    if int32(syntax) == 1:
        return ComputedList(filter(None, _pieces(text, _BLANKS)))
    if text.count("'") % 2:
        return ERROR
    unquoted = partial(re.sub, r"'((?:[^']|'')*+)'", lambda quoted: quoted[1].replace("''", "'"))
    return ComputedList(map(unquoted, _ARGUMENT.findall(text)))


def _command_line(arguments: Any, syntax: Value = 2) -> Value:
    if not isinstance(arguments, list) or not_all_text(*arguments) is not None or type(syntax) is not int:
        return ERROR
    if int32(syntax) == 2:
        quoted = partial(re.sub, r"[ \t\r\n']+|\A\Z", lambda run: "'" + run[0].replace("'", "''") + "'")
        return joined(map(quoted, arguments), " ")
    is_plain = int32(syntax) == 1 and all(len(_pieces(argument, _BLANKS)) == 1 for argument in arguments)
    return joined(arguments, " ").lstrip(" ") if is_plain else ERROR


def _environment(settings: list[Any]) -> Value:
    """`NAME=value` settings as one string, in order of name. The last setting of a name wins."""
    if any(setting.startswith("=") or not ("=" in setting or "$$" in setting) for setting in settings):
        return ERROR
    by_name = {as_bytes(setting.partition("=")[0]): setting for setting in settings}
    return _command_line([by_name[name] for name in sorted(by_name)])


def _new_style_environment(text: Value) -> Value:
    if not isinstance(text, str):
        return UNDEFINED if text is UNDEFINED else ERROR
    delimiter = ";"
    if text.startswith(tuple("!#$%&*+,-/:;<>?@^`|~\x1f")):
        delimiter, text = text[0], text[1:]
    return _environment([setting for piece in _pieces(text, delimiter + "\n") if (setting := piece.lstrip(_BLANKS))])


def _merged_environment(*texts: Value) -> Value:
    settings: list[Value] = []
    for text in texts:
        if not isinstance(more := [] if text is UNDEFINED else _arguments(text), list):
            return ERROR
        settings += more
    return _environment(settings)


STRING_LIST_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "split": _split,
    "splitusername": partial(_split_at_sign, True),
    "splitslotname": partial(_split_at_sign, False),
    "stringlistsize": _size,
    "stringlistsum": partial(_summary, lambda numbers: reduce(add, numbers, 0.0), 0.0),
    "stringlistavg": partial(_summary, lambda numbers: reduce(add, numbers, 0.0) / len(numbers), 0.0),
    # HTCondor starts from these bounds, so the greatest of negative numbers comes out as zero.
    "stringlistmin": partial(_summary, lambda numbers: min(_FLT_MAX, *numbers), UNDEFINED),
    "stringlistmax": partial(_summary, lambda numbers: max(_FLT_MIN, *numbers), UNDEFINED),
    "stringlistmember": partial(_contains, as_bytes, False),
    "stringlistimember": partial(_contains, _folded, False),
    "stringlistsubsetmatch": partial(_contains, as_bytes, True),
    "stringlistisubsetmatch": partial(_contains, _folded, True),
    "stringlistsintersect": _intersect,
    "stringlist_regexpmember": _matching_member,
    "argstolist": _arguments,
    "listtoargs": _command_line,
    "envv1tov2": _new_style_environment,
    "mergeenvironment": _merged_environment,
}
