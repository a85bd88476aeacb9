"""Files of ClassAds, as HTCondor's tools print them with -long and -json."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import pandas as pd

from slotwise.classad.ad import as_tree, from_long_form
from slotwise.classad.evaluator import value_of
from slotwise.classad.parser import parse
from slotwise.classad.tree import Attribute, Expr, Literal
from slotwise.classad.unparser import unparse
from slotwise.classad.values import Value
from slotwise.errors import InputError, Place, excerpt
from slotwise.inputs.tables import EXPRESSION_SUFFIX

_LONG_LINE = re.compile(r"\s*([A-Za-z_][\w.]*)\s*=(.*)")
_BANNER = re.compile(r"\*\*\*|--|#|```")
_PROMPT = re.compile(r".{0,80}[$#>%] *condor_\w+|condor_\w+ ")
_JSON_FILLER = re.compile(r"[\s,\[\]]*")


class FileAd(Mapping[str, Expr]):
    """An ad whose values are parsed only if they are read."""

    def __init__(self, place: Place, is_json: bool) -> None:
        self.place, self._is_json = place, is_json
        self.entries: dict[str, tuple[str, Any, int | None]] = {}
        """By lower-case name: the name as written, the unparsed value, and its line."""

    def __getitem__(self, key: str) -> Expr:
        name, raw, line = self.entries[key]
        try:
            return _json_tree(raw) if self._is_json else _long_tree(raw)
        except InputError as error:
            raise error.within(name, Place(self.place.file, line)) from None

    def __contains__(self, key: object) -> bool:
        return key in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def value(self, name: str) -> Value | None:
        if name.lower() not in self.entries:
            return None
        tree = self[name.lower()]
        return tree.value if isinstance(tree, Literal) else value_of(Attribute(name), self)

    def number(self, *names: str) -> float | None:
        """The first of these attributes that is a number."""
        for name in names:
            value = self.value(name)
            if isinstance(value, str):
                place = Place(self.place.file, self.entries[name.lower()][2])
                raise InputError(f"{name} is text, not a number", "Save the command's output again, unchanged", place)
            if isinstance(value, int | float):
                return value
        return None

    def positive(self, *names: str) -> float | None:
        """The first of these attributes that is above zero, which often stands for "not known"."""
        return next((value for value in map(self.number, names) if value and value > 0), None)

    def string(self, *names: str) -> str | None:
        return next((value for value in map(self.value, names) if isinstance(value, str)), None)

    def cell(self, key: str) -> tuple[str, Any]:
        """An attribute as a column's name and a cell."""
        name, tree = self.entries[key][0], self[key]
        if isinstance(tree, Literal):
            return name, tree.value if isinstance(tree.value, int | float | str) else None
        return name + EXPRESSION_SUFFIX, unparse(tree)


@lru_cache(maxsize=65536)
def _long_tree(raw: str) -> Expr:
    text = raw.strip()
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,17})", text):
        return Literal(int(text))
    if re.fullmatch(r"-?[0-9]+\.[0-9]+([eE][-+]?[0-9]+)?", text):
        return Literal(float(text))
    return Literal(text[1:-1]) if re.fullmatch(r'"[^"]*"', text) else parse(from_long_form(text))


def _json_tree(raw: Any) -> Expr:
    is_expression = isinstance(raw, str) and raw.startswith("/Expr(") and raw.endswith(")/")
    return parse(raw[len("/Expr(") : -len(")/")]) if is_expression else as_tree(raw)


def _body(text: str) -> tuple[int, int]:
    """The offset and line at which the ads start, below any pasted command or banner."""
    offset, number = 0, 1
    for line in text[:10_000].splitlines(keepends=True):
        if line.strip() and (_LONG_LINE.match(line) or not (_BANNER.match(line) or _PROMPT.match(line))):
            break
        offset, number = offset + len(line), number + 1
    return offset, number


def holds_ads(text: str) -> bool:
    offset, _ = _body(text)
    start = text[offset : offset + 1000]
    return bool(_LONG_LINE.match(start) or re.match(r"\s*(\[\s*[{\]]|\{)", start))


def read_ads(text: str, file: str) -> Iterator[FileAd]:
    offset, line = _body(text)
    body = text[offset:]
    return _json_ads(body, file, line) if re.match(r"\s*[\[{]", body) else _long_ads(body, file, line)


def _long_ads(text: str, file: str, first_line: int) -> Iterator[FileAd]:
    ad, last_names = None, set()
    # Not splitlines(): it also splits at control characters that HTCondor puts inside strings.
    for number, line in enumerate(re.split(r"\r\n?|\n", text.removesuffix("\n").removesuffix("\r")), first_line):
        if found := _LONG_LINE.match(line):
            name = found[1]
            ad = FileAd(Place(file, number), is_json=False) if ad is None else ad
            if name.lower() in ad.entries and name.lower() in ("procid", "name"):
                raise InputError(f"a second {name} in one ad", "Keep the blank line between ads", Place(file, number))
            ad.entries[name.lower()] = name, found[2], number
        elif line.strip() and not _BANNER.match(line):
            cause = f"{excerpt(line)} is not of the form `Name = value`"
            raise InputError(cause, "Save the command's output again, unchanged", Place(file, number))
        elif ad is not None:
            last_names.add(max(ad.entries))
            yield ad
            ad = None
    if ad is not None:
        if last_names and max(ad.entries) < min(last_names):  # The tools print names in order.
            raise InputError("the file ends in the middle of this ad", "Save it again, or remove the ad", ad.place)
        yield ad


def _json_ads(text: str, file: str, line: int) -> Iterator[FileAd]:
    """Objects one at a time, so that each has its line, whether in one list, several, or a line each."""
    decoder, position, first_line = json.JSONDecoder(), 0, line
    while (start := _JSON_FILLER.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", position, start)
        try:
            record, position = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            place = Place(file, first_line - 1 + error.lineno if isinstance(error, json.JSONDecodeError) else line)
            raise InputError("the JSON is damaged or cut short", "Save the command's output again", place) from None
        if not isinstance(record, dict):
            raise InputError("this JSON value is not an ad", "Give the output of -json, unchanged", Place(file, line))
        ad = FileAd(Place(file, line), is_json=True)
        ad.entries = {name.lower(): (name, value, line) for name, value in record.items()}
        yield ad
        line += text.count("\n", start, position)
    if text.lstrip().startswith("[") and not text.rstrip().endswith("]"):
        raise InputError("the JSON is cut short", "Save the command's output again", Place(file, line))


def table_of(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Rows as a table, with one column for all spellings of a name, and with integers kept apart from reals."""
    columns: dict[str, tuple[str, list[Any]]] = {}
    for index, row in enumerate(rows):
        for name, cell in row.items():
            if cell is not None:
                if name.lower() not in columns:
                    columns[name.lower()] = name, [None] * len(rows)
                columns[name.lower()][1][index] = cell
    return pd.DataFrame({name: _column(cells) for name, cells in columns.values()})


def _column(cells: list[Any]) -> pd.Series:
    kinds = {type(cell) for cell in cells if cell is not None}
    dtypes = {bool: "boolean", int: "Int64", float: "Float64", str: "str"}
    return pd.Series(cells, dtype=dtypes[kinds.pop()] if len(kinds) == 1 else object)
