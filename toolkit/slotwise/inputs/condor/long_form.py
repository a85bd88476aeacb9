"""Ads as `-long` prints them and as the schedd's history holds them: `Name = value`, one a line.

Most lines of a history are the same from job to job. So lines are hashed first, and only the distinct ones are split.
"""

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slotwise.classad.ad import from_long_form
from slotwise.errors import InputError, Place, excerpt
from slotwise.files import MAX_RECORD_CHARACTERS, too_long
from slotwise.inputs.condor.ads import SAVE_AGAIN, Ads, Array, Batch, matches
from slotwise.inputs.pasted import NOISE, body_start

NAME = r"[A-Za-z_][\w.]*"
_END_OF_AD = re.compile(r"(?s:.*)\n(?:[ \t]*|\*\*\*.*)\n")
_ONCE_IN_AN_AD = r"(?i)procid|name"
_PIECES_AHEAD = 2


def read_long(blocks: Iterable[str], file: str, ads: Ads) -> None:
    """While one piece is split on a second thread, the one before is stored and the next is read."""
    line, ending = 1, _Ending()

    def split(text: str, *, is_last: bool) -> Batch:
        nonlocal line
        start = body_start(text) if line == 1 else 0
        line += text.count("\n", 0, start)
        batch, line_count = _batch(text[start:], file, line)
        ending.check(batch, file, is_open=is_last)
        line += line_count
        return batch

    with ThreadPoolExecutor(1) as splitter:
        pending = []
        for text, is_last in _whole_ads(blocks, file):
            pending.append(splitter.submit(split, text, is_last=is_last))
            if len(pending) > _PIECES_AHEAD:
                ads.add(file, pending.pop(0).result())
        for each in pending:
            ads.add(file, each.result())


def _whole_ads(blocks: Iterable[str], file: str) -> Iterator[tuple[str, bool]]:
    """Pieces that end with an ad, and then what no blank line or banner closes."""
    rest = ""
    for block in blocks:
        rest += block
        if found := _END_OF_AD.match(rest):
            yield found[0], False
            rest = rest[found.end() :]
        elif len(rest) > MAX_RECORD_CHARACTERS:
            raise too_long("an ad", Place(file))
    if rest:
        yield rest + "\n", True


def _batch(text: str, file: str, first_line: int) -> tuple[Batch, int]:
    data = text.encode()
    offsets = np.append(0, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1).astype(np.int32)
    lines = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data)).dictionary_encode()
    codes, distinct = lines.indices.to_numpy(), lines.dictionary
    halves = pc.split_pattern(distinct, "=", max_splits=1)
    starts, pieces = halves.offsets.to_numpy(), pc.ascii_trim_whitespace(halves.values)
    names, texts = pieces.take(starts[:-1]), pieces.take(starts[1:] - 1)
    distinct_names = names.dictionary_encode()
    name_codes = distinct_names.indices.to_numpy()
    is_entry = (np.diff(starts) == 2) & matches(distinct_names.dictionary, NAME)[name_codes]
    is_comment = np.zeros(len(distinct), bool)
    others = np.flatnonzero(~is_entry)
    for code, other in zip(others, distinct.take(others).to_pylist(), strict=True):
        if other.strip() and not NOISE.match(other):
            place = Place(file, first_line + int(np.argmax(codes == code)))
            raise InputError(f"{excerpt(other)} is not of the form `Name = value`", SAVE_AGAIN, place)
        is_comment[code] = other.startswith("#")
    positions = np.flatnonzero(is_entry[codes])
    ends_before = np.cumsum((~is_entry & ~is_comment)[codes], dtype=np.int32)[positions]
    is_first = np.diff(ends_before, prepend=-1) > 0
    batch = Batch(
        ad_lines=first_line + positions[is_first],
        rows=np.cumsum(is_first, dtype=np.int32) - 1,
        lines=first_line + positions,
        codes=codes[positions],
        names=pc.if_else(is_entry, names, None),
        texts=_in_todays_syntax(texts) if "\\" in text else texts,
    )
    _check_ads_are_apart(batch, matches(distinct_names.dictionary, _ONCE_IN_AN_AD)[name_codes], file)
    return batch, len(codes)


def _in_todays_syntax(texts: pa.Array) -> pa.Array:
    has_backslash = pc.match_substring(texts, "\\")
    changed = pa.array(map(from_long_form, texts.filter(has_backslash).to_pylist()), pa.string())
    return pc.replace_with_mask(texts, has_backslash, changed)


def _check_ads_are_apart(batch: Batch, is_once: Array, file: str) -> None:
    entries = np.flatnonzero(is_once[batch.codes])
    keys = pc.ascii_lower(batch.names.take(batch.codes[entries])).to_numpy(zero_copy_only=False)
    for key in set(keys):
        own = entries[keys == key]
        if len(repeats := own[1:][np.diff(batch.rows[own]) == 0]):
            cause = f"a second {batch.names[batch.codes[repeats[0]]]} in one ad"
            raise InputError(cause, "Keep the blank line between ads", Place(file, int(batch.lines[repeats[0]])))


class _Ending:
    """Tells a file that was cut from one that only lacks its last blank line, by the ad before."""

    def __init__(self) -> None:
        self._previous: list[str] = []

    def check(self, batch: Batch, file: str, *, is_open: bool) -> None:
        if not len(batch.rows):
            return
        names = pc.ascii_lower(batch.names.take(batch.codes[batch.rows == batch.rows[-1]])).to_pylist()
        # Whatever the order of names, a cut ad lacks all that ends the others, and that is more than a stray name.
        if is_open and self._previous and set(self._previous[-3:]).isdisjoint(names):
            place = Place(file, int(batch.ad_lines[-1]))
            raise InputError("the file ends in the middle of this ad", "Save it again, or remove the ad", place)
        self._previous = names
