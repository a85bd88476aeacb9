"""The grammar of SLOT_TYPE_<n>. It is a small one of its own, with no arithmetic."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from slotwise.classad.values import leading_real
from slotwise.errors import excerpt
from slotwise.policy.releases import Release

Amounts = dict[str, float | None]
"""By resource. None is `auto`: an equal part of what the other slots leave."""

_SPELLINGS = {"cpus": ["cpus"], "memory": ["ram", "memory"], "swap": ["swap", "virtualmemory"], "disk": ["disk"]}
_OWN_UNITS = {"memory": "m", "disk": "k", "swap": "k"}
_UNITS = "kmgtp"
_LEAST_IF_NAMED = {"cpus": 1, "memory": 1, "disk": 1024}
_MINIMAL = ("min", "minimal")


class _Share(NamedTuple):
    size: float
    """As in HTCondor, a negative size is a fraction of the machine: `mem=-1` is all of it."""
    unit: str = ""


def requested(text: str, totals: Mapping[str, float], release: Release, is_strict: bool) -> Amounts:
    """What one slot of a type asks for. Raises ValueError, with the reason, where HTCondor rejects the text."""
    amounts: Amounts = {}
    default, is_minimal = None, False
    for item in _items(text.lower(), release):
        name, equals, value = (part.strip() for part in item.partition("="))
        if not equals:
            default, is_minimal = _share(item, is_strict), is_minimal or item in _MINIMAL
            if default and not -1 <= default.size <= 0:
                raise ValueError(f"{excerpt(item)} names no resource, and is no share of the machine")
            continue
        if not value:
            hint = "" if release.slot_types_allow_spaces else " (this release allows no spaces around `=`)"
            raise ValueError(f"{excerpt(item)} has no amount{hint}")
        share, resource = _share(value.partition(":")[0].strip(), is_strict), _resource(name, totals, release)
        is_absolute = share is not None and share.size > 0
        if resource is None and is_absolute:
            raise ValueError(f"there is no resource {excerpt(name)}")
        if resource in ("disk", "swap") and is_absolute and not release.slot_types_take_units:
            raise ValueError(f"this release takes {resource} only as a share, such as 25%")
        if resource:
            least = 0 if is_minimal and resource == "cpus" else _LEAST_IF_NAMED.get(resource, 0)
            amounts[resource] = _amount(resource, share, totals[resource], least, release)
    for resource in totals.keys() - amounts.keys():
        least = int(resource in ("cpus", "memory") and not is_minimal)
        amounts[resource] = _amount(resource, default, totals[resource], least, release)
    return {resource: amounts[resource] for resource in totals}


def arithmetic_in(text: str) -> str | None:
    """The first item that holds a calculation. A fraction of at most one is none."""
    for item in re.split(r"[,\n]", text):
        value = item.partition(":")[0]
        fractions = re.findall(r"([\d.]+)\s*/\s*([\d.]+)", value)
        is_improper = any((leading_real(top) or 0) > (leading_real(bottom) or 0) for top, bottom in fractions)
        if is_improper or len(fractions) < value.count("/") or re.search(r"[*(]|[\d%]\s*[-+]", value):
            return item.strip()
    return None


def run_together(text: str, release: Release) -> str | None:
    """The first item that was meant as several, because its parts stand between another kind of separator."""
    for item in _items(text.partition("#")[0], release):
        amounts = re.sub(r"\s*([=/])\s*|(?<=\d)\s+(?=%|[kmgtp]i?b?\b)", r"\1", item.partition(":")[0], flags=re.I)
        if len(amounts.replace(",", " ").split()) > 1 and not re.search(r"[-+*(]", amounts):
            return item
    return None


def _items(text: str, release: Release) -> list[str]:
    separator = r"[,\s]"
    if "\n" in text and release.slot_types_split_at_lines:
        separator = "\n"
    elif "," in text and release.slot_types_allow_spaces:
        separator = ","
    return [item.strip() for item in re.split(separator, text) if item.strip()]


def _resource(name: str, totals: Mapping[str, float], release: Release) -> str | None:
    if name in totals:
        return name
    start = name if release.slot_types_read_whole_names else name[:1]
    return next((key for key, names in _SPELLINGS.items() if any(full.startswith(start) for full in names)), None)


def _share(text: str, is_strict: bool) -> _Share | None:
    if text in ("auto", "automatic"):
        return None
    if text in _MINIMAL:
        return _Share(-1 / 128)
    number = leading_real(text) or 0
    if "%" in text or "/" in text:
        denominator = 100 if "%" in text else leading_real(text.partition("/")[2]) or 0
        if denominator <= 0 and is_strict:
            raise ValueError(f"{excerpt(text)} is not a fraction")
        share = _Share(-number / denominator if denominator > 0 else 0)
    else:
        unit = re.match(rf"[-+\d.e]++\s*+([{_UNITS}])", text)
        share = _Share(number, unit[1] if unit else "")
    if not math.isfinite(share.size) or abs(share.size) >= 2**63:
        raise ValueError(f"{excerpt(text)} is out of range")
    return share


def _amount(resource: str, share: _Share | None, total: float, least: int, release: Release) -> float | None:
    if share is None:
        return None if resource != "cpus" or release.auto_shares_out_cores else 1
    amount = -share.size * total if share.size < 0 else share.size
    if resource in _OWN_UNITS or (resource == "cpus" and not release.auto_shares_out_cores):
        amount = int(amount)
    if share.size > 0 and share.unit and resource in _OWN_UNITS and release.slot_types_take_units:
        # A unit below the resource's own is ignored: mem=500000K is 500,000 MiB.
        amount *= 1024 ** max(_UNITS.index(share.unit) - _UNITS.index(_OWN_UNITS[resource]), 0)
    return max(amount, least)
