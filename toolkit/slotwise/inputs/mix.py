"""A synthetic workload from a few lines, for an admin who has no history."""

import difflib
import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.figures import counted
from slotwise.inputs.sheets.times import duration_s
from slotwise.inputs.tables import JOB_COLUMNS, Origin, checked_jobs
from slotwise.rules.submit.memory import quantity

MAX_JOBS = 20_000_000
_USED_SHARE = "used_share"
_KEYS = ("count", _USED_SHARE, *(name for name in JOB_COLUMNS if not name.startswith("recorded_")))
_EXAMPLE = '{"count": 1000, "request_memory_mib": "2GB", "runtime_s": "1 h"}'


def mix(kinds: Sequence[Mapping[str, Any]], days: float = 1, seed: int = 0) -> pd.DataFrame:
    """A synthetic jobs table, for an admin who has no history.

    Args:
        kinds: each has a `count`, and columns of the jobs table. A value stands for every job, a tuple (low, high) for
            a draw between the two, and a list for a draw from it. Memory and times can be text, such as "2GB" or "90
            min". `used_share` gives the peak as a share of the request. A kind has one core and a user of its own,
            unless given.
        days: the span over which the jobs are submitted.
        seed: settles the draws.

    Returns:
        A jobs table, with the jobs submitted at random.

    >>> import slotwise as sw
    >>> jobs = sw.mix([{"count": 3, "request_memory_mib": "2GB", "used_share": 0.5, "runtime_s": "90 min"}])
    >>> jobs["peak_memory_mib"].tolist()
    [1024.0, 1024.0, 1024.0]
    """
    kinds = [kinds] if isinstance(kinds, Mapping) else kinds
    if not isinstance(kinds, list | tuple) or not kinds or not all(isinstance(kind, Mapping) for kind in kinds):
        raise InputError(f"{excerpt(kinds)} is not a list of kinds of job", f"Write [{_EXAMPLE}]")
    if not isinstance(days, Real) or not 0 <= float(days) <= 36_500 or not isinstance(seed, int) or seed < 0:
        raise InputError(f"{excerpt(days)} days with seed {excerpt(seed)} will not do", "Give numbers from 0")
    counts: list[Any] = [kind.get("count") for kind in kinds]
    if not all(isinstance(count, int | np.integer) and count > 0 for count in counts) or sum(counts) > MAX_JOBS:
        raise InputError("each kind needs a `count`", f"Give whole numbers from 1, and {MAX_JOBS:,} in all at most")
    tables = []
    for number, kind in enumerate(kinds, 1):
        try:
            defaults = {"user": f"user{number}", "cpus": 1, "submit_s": (0, days * 86400)}
            tables.append(_drawn(defaults | dict(kind), np.random.default_rng([seed, number])))
        except InputError as error:
            raise error.within(f"kind {number} of the mix") from None
    jobs = checked_jobs(pd.concat(tables).sort_values("submit_s", kind="stable"), Origin("the mix"))
    jobs.attrs["notes"] = [f"The jobs are synthetic, drawn from {counted(len(kinds), 'kind')}."]
    return jobs


def _drawn(kind: dict[str, Any], random: np.random.Generator) -> pd.DataFrame:
    count = kind.pop("count")
    for name in map(str, kind):
        if name not in _KEYS and name.islower() and (meant := difflib.get_close_matches(name, _KEYS, 1)):
            raise InputError(f"there is no key {excerpt(name)}", f"You may have meant `{meant[0]}`")
    table = pd.DataFrame({name: _values(str(name), value, count, random) for name, value in kind.items()})
    if _USED_SHARE in table:
        if "request_memory_mib" not in table or "peak_memory_mib" in table:
            raise InputError("`used_share` needs a request, and no peak", "Give `peak_memory_mib` instead")
        table["peak_memory_mib"] = np.ceil(table.pop(_USED_SHARE) * table["request_memory_mib"] - 1e-9)
    checked_jobs(table, Origin(None))
    return table


def _values(name: str, value: Any, count: int, random: np.random.Generator) -> Any:
    if isinstance(value, tuple):
        ends = [_value(name, end) for end in value]
        if len(ends) != 2 or not all(isinstance(end, Real) for end in ends) or not 0 <= ends[0] <= ends[1] < 2**40:
            raise InputError(f"{name} = {excerpt(value)} is not a range", "Write (low, high), or a [list] of choices")
        if name == _USED_SHARE:
            return random.uniform(ends[0], ends[1], count)
        return random.integers(round(ends[0]), round(ends[1]), count, endpoint=True)
    choices = pd.Series([_value(name, each) for each in (value if isinstance(value, list) and value else [value])])
    return choices.array.take(random.integers(len(choices), size=count))


def _value(name: str, value: Any) -> Any:
    is_number = name.endswith(("_mib", "_kib", "_s")) or name == _USED_SHARE
    if value is None or isinstance(value, Real) or (isinstance(value, str) and not is_number):
        return math.nan if value is None else value
    if isinstance(value, str) and name.endswith("_s") and not math.isnan(seconds := duration_s(value.lower())):
        return seconds
    text = value.replace("iB", "B") if isinstance(value, str) and name.endswith("ib") else ""
    if size := quantity(text, 1024 if name.endswith("_kib") else 2**20):
        return size.amount
    raise InputError(
        f"{name} = {excerpt(value)} is not understood", 'Write a number, or text such as "2GB" or "90 min"'
    )
