"""Jobs in groups, each split into earlier and later jobs, and the larger groups from which small ones borrow."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.model.history import column_of

EARLIER_SHARE = 2 / 3
_DOTTED = ("group", "acctgroup", "accountinggroup")
_ANY_CORES = 0
_Key = tuple[Any, ...]


class JobGroups:
    """The jobs of a checked table that agree on the `by` columns and on their cores. An empty cell is a value too."""

    def __init__(self, jobs: pd.DataFrame, by: Sequence[str], is_measured: Array) -> None:
        self._by, names = by, [*by, "cpus"]
        self.number_of_job = jobs.groupby(names, dropna=False, sort=False).ngroup().to_numpy()
        submits_s = jobs["submit_s"].to_numpy()
        # Jobs of one moment are shuffled, since a cluster's are often in order of size.
        order = np.lexsort((np.random.default_rng(0).random(len(jobs)), submits_s, self.number_of_job))
        self.rows: list[Array] = np.split(order, np.cumsum(np.bincount(self.number_of_job))[:-1])
        """Of each group, in order of time."""
        self.keys = jobs[names].iloc[[rows[0] for rows in self.rows]].reset_index(drop=True)
        self._clusters = pd.factorize(column_of(jobs, "ClusterId").fillna(jobs["submit_s"]))[0]
        self.is_later = np.zeros(len(jobs), bool)
        self._keys = [tuple(None if pd.isna(cell) else cell for cell in key) for key in self.keys.to_numpy(object)]
        families: dict[_Key, list[Array]] = {}
        for key, rows in zip(self._keys, self.rows, strict=True):
            measured = rows[is_measured[rows]]
            earlier, later = np.split(measured, [self._first_later(measured)])
            self.is_later[later] = True
            for ancestor in self._ancestors(key):
                families.setdefault(ancestor, []).append(earlier)
        self._families = {key: np.concatenate(members) for key, members in families.items()}

    def _first_later(self, rows: Array) -> int:
        """Between two clusters where that is near, since a cluster's own jobs are too easy a test."""
        edges = np.flatnonzero(np.diff(self._clusters[rows])) + 1
        edges = edges[(len(rows) / 3 <= edges) & (edges <= 0.9 * len(rows))]
        aim = int(EARLIER_SHARE * len(rows))
        return int(edges[np.abs(edges - aim).argmin()]) if len(edges) else aim

    def _ancestors(self, key: _Key) -> Iterator[_Key]:
        """Nearest first: `physics.higgs` has `physics`, and then the last column is dropped.

        It starts with the group itself. Those of the same cores come before those of any.
        """
        for cpus in (key[-1], _ANY_CORES):
            cells = list(key[:-1])
            yield (*cells, cpus)
            while cells:
                last = cells.pop()
                if self._by[len(cells)].lower() in _DOTTED and isinstance(last, str) and "." in last:
                    cells.append(last.rpartition(".")[0])
                yield (*cells, cpus)

    def parent(self, number: int, fewest_jobs: int) -> Array | None:
        """The earlier, measured jobs of the nearest ancestor that has so many, and some that the group lacks."""
        own, *families = (self._families[key] for key in self._ancestors(self._keys[number]))
        return next((rows for rows in families if len(rows) >= max(fewest_jobs, len(own) + 1)), None)

    def independent_jobs(self, rows: Array) -> float:
        """Like jobs come together, so they count for something between their number and that of their clusters."""
        return float(np.sqrt(len(rows) * len(np.unique(self._clusters[rows]))))
