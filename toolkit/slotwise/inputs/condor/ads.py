"""Many ClassAds, stored by attribute. Each distinct value is read once, and only if it is asked for."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from slotwise.classad.evaluator import value_of
from slotwise.classad.parser import parse
from slotwise.classad.tree import Attribute, Expr, Literal, apply, names_in_scope
from slotwise.errors import InputError, Place

MAX_ADS, MAX_NAMES = 50_000_000, 20_000
SAVE_AGAIN = "Save the command's output again, unchanged"

Array = NDArray[Any]
AdText = tuple[int, Mapping[str, str]]
"""An ad's line, and its attributes as ClassAd text."""

WHOLE, REAL, PLAIN_STRING = r"-?(0|[1-9][0-9]{0,17})", r"-?[0-9]+\.[0-9]+([eE][-+]?[0-9]+)?", r'"[^"\\]*"'
_RECORDS_A_BATCH = 2000


class Batch(NamedTuple):
    """Ads as entries, each of which points to a name and a text. Equal entries can share those."""

    ad_lines: Array
    rows: Array
    lines: Array
    codes: Array
    names: pa.Array
    texts: pa.Array


class _Part(NamedTuple):
    """One attribute in one batch. Its numbers count from the batch and from the ad, so most take one byte."""

    first_row: int
    rows: Array
    lines_down: Array
    codes: Array


@dataclass(frozen=True)
class Values:
    """One attribute: its distinct texts, and for each ad an index into them, or -1."""

    codes: Array
    texts: pa.Array

    @cached_property
    def numbers(self) -> Array:
        """By code. NaN for -1, and for a text that is no plain number."""
        is_plain, numbers = matches(self.texts, f"{WHOLE}|{REAL}"), np.full(len(self.texts) + 1, np.nan)
        numbers[:-1][is_plain] = self.texts.filter(is_plain).cast(pa.float64()).to_numpy()
        return numbers


def tree_of(text: str) -> Expr:
    if re.fullmatch(WHOLE, text):
        return Literal(int(text))
    if re.fullmatch(REAL, text):
        return Literal(float(text))
    return Literal(text[1:-1]) if re.fullmatch(PLAIN_STRING, text) else parse(text)


def matches(texts: pa.Array, pattern: str) -> Array:
    return pc.match_substring_regex(texts, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


class Ads:
    """The ads of one or more files. Names match in any letter case, and only the wanted ones are stored."""

    def __init__(self, is_wanted: Callable[[str], bool]) -> None:
        self.is_wanted = cache(lambda name: is_wanted(name.lower()))
        self.names: dict[str, str] = {}
        """By lower-case name, the name as it was first written."""
        self._parts: dict[str, list[_Part]] = defaultdict(list)
        self._texts: dict[str, list[pa.Array]] = defaultdict(list)
        self._values: dict[str, Values] = {}
        self._files: list[tuple[str, bool, Array]] = []
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, file: str, batch: Batch, *, is_evaluated: bool = False) -> None:
        """`is_evaluated`: the form gives the value that an expression had after the run, not the expression."""
        names = batch.names.dictionary_encode()
        numbers: dict[str, int] = {}
        number_of_name = []
        for name in names.dictionary.to_pylist():
            if is_wanted := name is not None and self.is_wanted(name):
                self.names.setdefault(name.lower(), name)
            number_of_name.append(numbers.setdefault(name.lower(), len(numbers)) if is_wanted else -1)
            if len(self.names) > MAX_NAMES:
                cause = f"there are more than {MAX_NAMES:,} different attributes"
                raise InputError(cause, "Choose some with -attributes", Place(file))
        number_of_text = np.array([*number_of_name, -1], np.int16)[names.indices.fill_null(-1).to_numpy()]
        texts, text_ends = _sorted_by(number_of_text)
        entries, ends = _sorted_by(number_of_text[batch.codes])
        codes_within = np.zeros(len(number_of_text), np.int32)
        codes_within[texts] = np.arange(len(texts)) - text_ends[number_of_text[texts]]
        rows, all_rows = batch.rows[entries], np.arange(len(batch.ad_lines))
        fields = rows, batch.lines[entries] - batch.ad_lines[rows], codes_within[batch.codes[entries]]
        sorted_texts = batch.texts.take(texts).cast(pa.large_string())
        shared_rows, (own_rows, lines_down, codes) = None, (_narrowed(each, ends) for each in fields)
        for number, (key, *parts) in enumerate(zip(numbers, own_rows, lines_down, codes, strict=True)):
            if np.array_equal(parts[0], all_rows):  # Most attributes are in every ad.
                parts[0] = shared_rows = parts[0] if shared_rows is None else shared_rows
            self._parts[key].append(_Part(self._count, *parts))
            self._texts[key].append(sorted_texts[text_ends[number] : text_ends[number + 1]])
        self.forget_values()
        self._files.append((file, is_evaluated, batch.ad_lines))
        self._count += len(batch.ad_lines)
        if self._count > MAX_ADS:
            raise InputError(f"there are more than {MAX_ADS:,} ads", "Give a shorter period", Place(file))

    def add_records(self, file: str, records: Iterable[AdText], *, is_evaluated: bool = False) -> None:
        remaining = iter(records)
        while some := list(islice(remaining, _RECORDS_A_BATCH)):
            ad_lines = np.array([line for line, _ in some])
            rows = np.repeat(np.arange(len(some)), [len(ad) for _, ad in some])
            names = pa.array([name for _, ad in some for name in ad], pa.string())
            texts = pa.array([text for _, ad in some for text in ad.values()], pa.string())
            batch = Batch(ad_lines, rows, ad_lines[rows], np.arange(len(rows)), names, texts)
            self.add(file, batch, is_evaluated=is_evaluated)

    def forget_from(self, count: int) -> None:
        """Drops the ads that were added since there were this many."""
        for key, parts in self._parts.items():
            while parts and parts[-1].first_row >= count:
                del parts[-1], self._texts[key][-1]
        while self._count > count:
            self._count -= len(self._files.pop()[2])
        self.names = {key: name for key, name in self.names.items() if self._parts[key]}
        self.forget_values()

    def forget_values(self) -> None:
        """Frees what can be worked out again."""
        self._values.clear()

    def values(self, name: str) -> Values:
        """As in HTCondor, the last of two settings holds."""
        if (key := name.lower()) not in self.names:
            return Values(np.broadcast_to(np.int8(-1), len(self)), pa.array([], pa.string()))
        if key not in self._values:
            texts = pa.concat_arrays(self._texts[key]).dictionary_encode()
            codes = np.full(len(self), -1, np.min_scalar_type(-1 - len(texts.dictionary)))
            merged, start = texts.indices.to_numpy(), 0
            for part, own in zip(self._parts[key], self._texts[key], strict=True):
                codes[part.first_row :][part.rows] = merged[start:][part.codes]
                start += len(own)
            self._values[key] = Values(codes, texts.dictionary)
        return self._values[key]

    def codes(self, name: str) -> Array:
        return self.values(name).codes

    def count(self, name: str) -> int:
        """How often the attribute is set."""
        return sum(len(part.rows) for part in self._parts.get(name.lower(), ()))

    def has(self, name: str) -> Array:
        return self.codes(name) >= 0

    def is_evaluated(self) -> Array:
        return np.repeat([flag for _, flag, _ in self._files], [len(lines) for _, _, lines in self._files])

    def place(self, row: int, name: str | None = None) -> Place:
        parts = self._parts.get((name or "").lower(), ())
        down = [int(each) for part in parts for each in part.lines_down[part.rows == row - part.first_row]]
        for file, _, lines in self._files:
            if row < len(lines):
                return Place(file, int(lines[row]) + (down[-1] if down else 0))
            row -= len(lines)
        raise IndexError(row)

    def tree(self, name: str, values: Values, code: int) -> Expr:
        try:
            return tree_of(values.texts[code].as_py())
        except InputError as error:
            place = self.place(int(np.argmax(values.codes == code)), name)
            raise error.within(self.names[name.lower()], place) from None

    def number(
        self, *names: str, where: Array | None = None, positive: bool = False, given: Mapping[str, Expr] | None = None
    ) -> Array:
        """For each ad, the first of these attributes that is a number, or else NaN.

        `given` has attributes, by lower-case name, that expressions read in place of the ad's own.
        """
        found = np.full(len(self), np.nan)
        for name in names:
            if name.lower() not in self.names:
                continue
            values, codes = self.values(name), self.codes(name)
            is_open = np.isnan(found) if where is None else np.isnan(found) & where
            found[is_open] = values.numbers[codes[is_open]]
            for rows, value in self._evaluated(name, is_open & np.isnan(found) & (codes >= 0), given or {}):
                if isinstance(value, str):
                    cause = f"{self.names[name.lower()]} is text, not a number"
                    raise InputError(cause, SAVE_AGAIN, self.place(rows[0], name))
                found[rows] = value if isinstance(value, int | float) else math.nan
            found[~np.isfinite(found) | (positive & (found <= 0))] = np.nan
        return found

    def positive(self, *names: str) -> Array:
        """The first of these attributes that is above zero, which often stands for "not known"."""
        return self.number(*names, positive=True)

    def string(self, *names: str) -> pd.Series:
        """For each ad, the first of these attributes that is a string."""
        found = pd.Series(dtype="str")
        for position, name in enumerate(names):
            values, codes = self.values(name), self.codes(name)
            is_plain = matches(values.texts, PLAIN_STRING)
            plain = pc.if_else(is_plain, pc.utf8_slice_codeunits(values.texts, 1, -1), None)
            own = pd.Series(plain.take(pa.array(codes, mask=codes < 0)), dtype="str")
            found = found.fillna(own) if position else own
            if (is_open := found.isna().to_numpy() & np.append(~is_plain, False)[codes]).any():
                others = np.full(len(self), None)
                for rows, value in self._evaluated(name, is_open, {}):
                    others[rows] = value if isinstance(value, str) else None
                found = found.fillna(pd.Series(others, dtype="str"))
        return found

    def _evaluated(self, name: str, where: Array, given: Mapping[str, Expr]) -> Iterator[tuple[Array, Any]]:
        """The attribute's value in each group of ads that agree on all that it reads."""
        rows = np.flatnonzero(where)
        if not len(rows):
            return
        read: dict[str, tuple[Array, dict[int, Expr]]] = {}
        pending = [name.lower()]
        while pending:
            if (key := pending.pop()) not in read and key in self.names and key not in given:
                values, codes = self.values(key), self.codes(key)[rows]
                trees = {code: self.tree(key, values, code) for code in np.unique(codes[codes >= 0]).tolist()}
                read[key] = codes, trees
                pending += names_read_by(trees.values())
        table = pd.DataFrame({key: codes for key, (codes, _) in read.items()})
        positions, ends = _sorted_by(table.groupby(list(read), sort=False).ngroup().to_numpy())
        for group in np.split(positions, ends[1:-1]):
            ad = {key: trees[codes[group[0]]] for key, (codes, trees) in read.items() if codes[group[0]] >= 0}
            yield rows[group], value_of(Attribute(name), {**ad, **given})


def names_read_by(trees: Iterable[Expr]) -> set[str]:
    """They are walked as one list, so that what they share is seen once."""
    return names_in_scope([apply("{}", *trees)])


def _narrowed(numbers: Array, ends: Array) -> Iterator[Array]:
    """Each stretch in the least type that holds it. One number, repeated, takes no room."""
    leasts, mosts = (extreme.reduceat(numbers, ends[:-1]).tolist() for extreme in (np.minimum, np.maximum))
    for (start, end), least, most in zip(pairwise(ends.tolist()), leasts, mosts, strict=True):
        dtype = np.min_scalar_type(most)
        if least == most:
            yield np.ndarray((end - start,), dtype, dtype.type(most).tobytes(), strides=(0,))
        else:
            yield numbers[start:end].astype(dtype)


def _sorted_by(numbers: Array) -> tuple[Array, Array]:
    """The positions of 0, then of 1 and so on, and the edges between those. Negative numbers are passed over."""
    positions = np.flatnonzero(numbers >= 0)
    kept = numbers[positions]
    return positions[np.argsort(kept, kind="stable")], np.append(0, np.cumsum(np.bincount(kept)))
