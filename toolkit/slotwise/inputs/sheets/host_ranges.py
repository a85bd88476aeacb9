"""Many hosts in one cell, as in node[01-20]."""

import itertools
import math
import re
from collections.abc import Sequence

from slotwise.inputs.tables import MAX_MACHINES

MAY_BE_SEVERAL = r"[\[{,;\u2013\u2014]|\.\.|\d ?-|\d +[A-Za-z]"
_TO = r" ?(?:-|\u2013|\u2014|\.\.\.?|\u2026| to | bis ) ?"
_NUMBERS = rf"\d{{1,9}}(?:(?:{_TO}|:)\d{{1,9}})?"
_BRACKET = re.compile(rf"[\[{{] ?({_NUMBERS}(?: ?[,;] ?{_NUMBERS})*) ?[\]}}]")
_FIRST_TO_LAST = re.compile(rf"([A-Za-z][\w.-]*?)(\d{{1,9}})((?:\.[A-Za-z][\w.-]*?)?){_TO}(\1)?(\d{{1,9}})\3")
_BETWEEN_HOSTS = re.compile(r"[,; ]+(?![^\[{]*[\]}])")
_LISTED_HOST = re.compile(r"[a-z][a-z_.-]*[\d\[{][^A-Z]*")
_LONGEST_CELL = 5000

_Pattern = list[Sequence[str]]
"""For each part of a name, what it can be."""


def hosts_in(cell: str, count: float = math.nan) -> list[str]:
    """node01-20 is as often one host as twenty, so it is a range only beside a `count` that agrees.

    Raises ValueError, with the reason, for a range that cannot be counted.
    """
    if len(cell) > _LONGEST_CELL:
        return [cell]
    items = _BETWEEN_HOSTS.split(cell)
    is_list = all(map(_LISTED_HOST.fullmatch, items)) and not _FIRST_TO_LAST.fullmatch(cell)
    patterns = [_pattern(item, count) for item in (items if is_list else [cell])]
    _check_size(sum(math.prod(map(len, pattern)) for pattern in patterns))
    return ["".join(parts) for pattern in patterns for parts in itertools.product(*pattern)]


def possible_range(cell: str) -> tuple[str, range] | None:
    """The stem and the numbers that a name such as node01-20 would stand for, if it were a range."""
    ends = _FIRST_TO_LAST.fullmatch(cell[:_LONGEST_CELL])
    if not ends or len(ends[2]) != len(ends[5]) or int(ends[2]) >= int(ends[5]):
        return None
    return ends[1], range(int(ends[2]), int(ends[5]) + 1)


def _pattern(text: str, count: float) -> _Pattern:
    if ends := _FIRST_TO_LAST.fullmatch(text):
        stem, first, domain, stem_again, last = ends.groups()
        is_bare = text == f"{stem}{first}{domain}-{last}{domain}"
        if stem_again or not is_bare or int(last) - int(first) + 1 == count > 1:
            return [[stem], _numbers(first, last), [domain]]
    parts = _BRACKET.split(text)
    if any(re.search(r"[\[{]\w+(-|:|\.\.)\w+([\]}]|$)", part) for part in parts[::2]):
        raise ValueError("is a range of hosts that Slotwise cannot count")
    return [_listed(part) if position % 2 else [part] for position, part in enumerate(parts)]


def _listed(text: str) -> list[str]:
    numbers: list[str] = []
    for item in re.split("[,;]", text):
        ends = re.findall(r"\d+", item)
        numbers += _numbers(ends[0], ends[-1])
        _check_size(len(numbers))
    return numbers


def _numbers(first: str, last: str) -> list[str]:
    if int(last) < int(first):
        raise ValueError("is a range of hosts that runs backwards")
    _check_size(int(last) - int(first) + 1)
    return [str(number).zfill(len(first)) for number in range(int(first), int(last) + 1)]


def _check_size(hosts: int) -> None:
    if hosts > MAX_MACHINES:
        raise ValueError(f"is a range of more than {MAX_MACHINES:,} hosts")
