"""Ads as JSON: `-json`, JSON lines, and condor_adstash's records, also as Elasticsearch returns them."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from slotwise.classad.ad import as_tree
from slotwise.classad.parser import MAX_DEPTH
from slotwise.classad.unparser import unparse
from slotwise.errors import InputError, Place
from slotwise.files import MAX_RECORD_CHARACTERS
from slotwise.inputs.condor.ads import SAVE_AGAIN, Ads
from slotwise.inputs.pasted import NOISE

_FILLER = re.compile(rf"(?:(?<![^\n]){NOISE.pattern}|[\s,]|\[\s*\])*+", re.MULTILINE)
_SURROGATE = re.compile("[\ud800-\udfff]")
_ADDED_BY_ADSTASH = {"recordtime", "scheddname", "startdslot", "startdname", "status", "universe", "metadata", "_id"}
_ADSTASH_TEXT_LIMIT = 256


def read_json(blocks: Iterable[str], file: str, ads: Ads) -> None:
    found = ((line, ad) for line, value in _objects(blocks, file) for ad in _unwrapped(value))
    for is_adstash, run in groupby(found, lambda each: "RecordTime" in each[1] and "ScheddName" in each[1]):
        if is_adstash:
            add_evaluated(run, file, ads)
        else:
            ads.add_records(file, ((line, _texts(ad, ads, Place(file, line))) for line, ad in run))


def add_evaluated(records: Iterable[tuple[int, dict[str, Any]]], file: str, ads: Ads) -> None:
    """Records in the manner of condor_adstash, each with its line."""
    texts = ((line, _texts(_as_in_the_ad(record), ads, Place(file, line))) for line, record in records)
    ads.add_records(file, texts, is_evaluated=True)


def _objects(blocks: Iterable[str], file: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Objects one at a time, each with its line, whether in one list, in several, or in none."""
    decoder, remaining = json.JSONDecoder(strict=False), iter(blocks)
    text, position, line, is_in_list = "", 0, 1, False
    while True:
        filler = _FILLER.match(text, position)
        assert filler is not None
        line, position = line + filler[0].count("\n"), filler.end()
        if text.startswith("]" if is_in_list else "[", position):
            position, is_in_list = position + 1, not is_in_list
            continue
        try:
            value, end = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            # Blocks end with a line, so a value that goes on in the next one fails at the very end.
            fault = getattr(error, "pos", position)
            is_unfinished = not text[fault:].strip() and len(text) - position < MAX_RECORD_CHARACTERS
            if is_unfinished and (block := next(remaining, "")):
                text, position = text[position:] + block, 0
                continue
            if position == len(text) and not is_in_list:
                return
            place = Place(file, line + text.count("\n", position, fault))
            raise InputError("the JSON is damaged, cut short, or too deep or large", SAVE_AGAIN, place) from None
        if not isinstance(value, dict):
            raise InputError("this JSON value is not an ad", SAVE_AGAIN, Place(file, line))
        yield line, value
        line, position = line + text.count("\n", position, end), end


def _unwrapped(value: dict[str, Any]) -> list[dict[str, Any]]:
    match value:
        case {"hits": {"hits": list(hits)}}:
            return [hit["_source"] for hit in hits if isinstance(hit, dict) and isinstance(hit.get("_source"), dict)]
        case {"_source": dict(source)}:
            return [source]
        case {"index": dict()} if len(value) == 1:  # The bulk format puts one before each record.
            return []
    return [value]


def _as_in_the_ad(record: dict[str, Any]) -> dict[str, Any]:
    """adstash evaluates what it can, keeps the rest as NAME_EXPR, makes text of unknown attributes and cuts it."""
    ad = {}
    for name, value in record.items():
        is_text = isinstance(value, str)
        if name.lower() in _ADDED_BY_ADSTASH:
            continue
        if is_text and len(value) == _ADSTASH_TEXT_LIMIT and value.endswith("..."):
            if name == "RequestMemory_EXPR":  # With no request at all, the job would get the default.
                ad["RequestMemory"] = record.get("MemoryProvisioned")
        elif name.endswith("_EXPR") and is_text:
            ad[name.removesuffix("_EXPR")] = f"/Expr({value})/"
        elif name.islower() and is_text and re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?|True|False", value):
            ad[name] = f"/Expr({value})/"
        elif not re.fullmatch(r"Requirements|Periodic[A-Z][a-z]+|.*_STRING", name):  # Their last value says nothing.
            ad[name] = value
    return ad


def _texts(ad: dict[str, Any], ads: Ads, place: Place) -> dict[str, str]:
    return {
        name: _text(value, place, 0) for name, value in ad.items() if name.isascii() and name and ads.is_wanted(name)
    }


def _text(value: Any, place: Place, depth: int) -> str:
    if depth > MAX_DEPTH:
        raise InputError(f"a value nests more than {MAX_DEPTH} levels deep", SAVE_AGAIN, place)
    if type(value) is int:
        return str(value)
    if isinstance(value, list):
        return "{" + ", ".join(_text(item, place, depth + 1) for item in value) + "}"
    if isinstance(value, dict):
        fields = (f"'{name}' = {_text(item, place, depth + 1)}" for name, item in value.items() if name.isidentifier())
        return "[" + "; ".join(fields) + "]"
    if isinstance(value, str):
        value = _SURROGATE.sub("\ufffd", value)
        if value.startswith("/Expr(") and value.endswith(")/"):
            return value[len("/Expr(") : -len(")/")]
    return unparse(as_tree(value))
