"""Scheduling is chaotic, so a figure is taken over several seeds, and a difference has a band."""

import os
from collections.abc import Callable, Iterable
from functools import cache
from numbers import Integral
from typing import TypeVar

import numpy as np
import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.stopping import threads

MORE, LESS, UNCLEAR = "more", "less", "no clear change"
_BY_CHANCE = 0.01
_MAX_SEEDS = 1000
_Task = TypeVar("_Task")
_Value = TypeVar("_Value")


def checked_seed(seed: int) -> int:
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"{excerpt(seed)} is not a seed", "Give a whole number from 0")
    return int(seed)


def seeds_from(seed: int, count: int, least: int = 2) -> range:
    """Two values of `seed` share none of their seeds."""
    seed = checked_seed(seed)
    if not isinstance(count, Integral) or not least <= count <= _MAX_SEEDS:
        raise InputError(f"{excerpt(count)} is no number of seeds", f"Give {least} to {_MAX_SEEDS:,}")
    return range(seed * _MAX_SEEDS, seed * _MAX_SEEDS + count)


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def side_by_side(function: Callable[[_Task], _Value], tasks: Iterable[_Task]) -> list[_Value]:
    """Threads will do, since the engine lets go of the interpreter."""
    with threads(core_count()) as start:
        return [future.result() for future in [start(function, task) for task in tasks]]


@cache
def students_t(freedom: int, chance: float) -> float:
    """The value that is passed, on one side or the other, with that chance.

    Written as sqrt(freedom) / tan(angle), it has an angle whose density is a power of the sine.
    """
    angles = np.pi / 2 * np.linspace(0, 1, 10_001) ** 2
    masses = np.cumsum(np.sin((angles[1:] + angles[:-1]) / 2) ** (freedom - 1) * np.diff(angles))
    return float(np.sqrt(freedom) / np.tan(np.interp(chance * masses[-1], masses, angles[1:])))


def noise(samples: pd.DataFrame, among: int = 1) -> pd.Series:
    """For each column, half the width of the 99% interval of its mean. It holds `among` so many figures at once."""
    counts = samples.count()
    factors = np.array([students_t(max(count - 1, 1), _BY_CHANCE / among) for count in counts])
    return factors * samples.std() / np.sqrt(counts)


def differences(
    before: pd.DataFrame, after: pd.DataFrame, least_share: float | pd.Series, among: int = 1
) -> pd.DataFrame:
    """The arguments have a row for each seed and a column for each figure; the result has a row for each figure.

    A change is clear if it is outside the noise, and more than `least_share` of the larger figure.
    """
    before, after = before.align(after)
    table = pd.DataFrame({"baseline": before.mean(), "proposal": after.mean()})
    table["difference"], table["noise"] = table["proposal"] - table["baseline"], noise(after - before, among)
    table["relative"] = table["difference"] / table["baseline"].where(table["baseline"] != 0)
    floor = pd.Series(least_share, table.index).clip(lower=1e-9) * table[["baseline", "proposal"]].abs().max(
        axis="columns"
    )
    is_clear = (table["difference"].abs() > table["noise"]) & (table["difference"].abs() > floor)
    table["change"] = np.where(is_clear, np.where(table["difference"] > 0, MORE, LESS), UNCLEAR)
    return table
