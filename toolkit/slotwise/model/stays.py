"""When each machine is in the pool, and so what the pool has at a moment or over a span."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.model.pool import Pool


@dataclass(frozen=True)
class Stays:
    """By machine. One is there at its `from_s`, and gone at its `until_s`."""

    from_s: Array
    until_s: Array

    @classmethod
    def of(cls, pool: Pool) -> "Stays":
        def times_s(name: str, otherwise: float) -> Array:
            if name not in pool.classes:
                return np.full(len(pool.machines), otherwise)
            return pool.classes[name].fillna(otherwise).to_numpy(np.float64)[pool.machines["class_row"]]

        return cls(times_s("from_s", -np.inf), times_s("until_s", np.inf))

    def at(self, time_s: float) -> Array:
        return (self.from_s <= time_s) & (time_s < self.until_s)

    def seconds(self, start_s: float, end_s: float) -> Array:
        """For how much of a span each machine is there."""
        return np.clip(self.until_s, start_s, end_s) - np.clip(self.from_s, start_s, end_s)

    def levels(self, amounts: Array, start_s: float) -> tuple[Array, Array]:
        """The moments from `start_s` on at which the pool may change, and its machines' total amount after each."""
        times_s, steps = np.concatenate([self.from_s, self.until_s]).clip(start_s), np.concatenate([amounts, -amounts])
        moments_s, places = np.unique(np.append(times_s, start_s), return_inverse=True)
        is_finite = moments_s < np.inf
        return moments_s[is_finite], np.cumsum(np.bincount(places[:-1], steps, len(moments_s)))[is_finite]


def for_good(machines: pd.DataFrame) -> pd.DataFrame:
    """The inventory with every machine always there, for a question that has no clock."""
    return machines.drop(columns=["from_s", "until_s"], errors="ignore")


def are_gone(machines: pd.DataFrame, jobs: pd.DataFrame | None) -> Array:
    """By row of a checked inventory, after the last job. One with slot ads is still there, however idle."""
    now_s = np.inf if jobs is None else (jobs["submit_s"] + jobs["runtime_s"]).max()
    known = machines.reindex(columns=["has_left", "until_s", "recorded_memory_mib"]).astype(np.float64)
    return ((known["has_left"] == 1) | ((known["until_s"] < now_s) & known["recorded_memory_mib"].isna())).to_numpy()
