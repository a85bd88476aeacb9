"""retry_request_memory, which condor_submit stores as a transform. Each retry overwrites RequestMemory."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import Literal
from slotwise.inputs.condor.ad_columns import expressions
from slotwise.inputs.condor.ads import Ads, Array, tree_of

RETRY_ATTRIBUTES = ("TransformBody_RequestMemory", "RetryRequestMemory", "NextRequestMemory", "MaxRequestMemory")
LOGGED_FIRST_REQUEST = "LoggedFirstRequestMemory"
"""Not HTCondor's: what an event log shows of a job that retried."""
_MOST_UNDONE = 100


class _Rule(NamedTuple):
    formula: str
    sizes: tuple[int, ...]
    """Empty where the next request is worked out."""
    increase: str
    maximum: str

    def steps_up_to(self, request_mib: float) -> float:
        if not self.sizes:
            return np.nan
        return self.sizes.index(int(request_mib)) + 1 if request_mib in self.sizes else 0

    def line_after(self, request_mib: float) -> str | None:
        if not self.sizes:
            return self.formula
        return ", ".join(str(size) for size in self.sizes if size > request_mib) or None

    def before(self, request_mib: float) -> float:
        """The request that one retry earlier led to this one. NaN for a list's first step, and at the maximum."""
        if self.sizes:
            steps = int(self.steps_up_to(request_mib))
            return self.sizes[steps - 2] if steps > 1 else np.nan
        if not self.increase or not 0 < request_mib < 2**40 or not request_mib < _number(self.maximum, 0):
            return np.nan
        earlier = bisect_left(range(int(request_mib)), request_mib, key=lambda mib: _number(self.increase, mib))
        return earlier if 0 < earlier < request_mib == _number(self.increase, earlier) else np.nan


def _number(text: str, request_mib: int) -> float:
    value = value_of(tree_of(text or "undefined"), {"requestmemory": Literal(request_mib)})
    return value if isinstance(value, int | float) else np.nan


class Retries:
    """`request_mib` is each ad's last request, or NaN for an expression."""

    def __init__(self, ads: Ads, request_mib: Array) -> None:
        self._request_mib = request_mib
        formulas = ads.string("TransformBody_RequestMemory").dropna()
        formulas = formulas.str.extract("SET RequestMemory ([^\x1e\n]+)", expand=False).dropna()
        rows = formulas.index.to_numpy()
        texts = {name: expressions(ads, name, rows).fillna("").to_numpy() for name in RETRY_ATTRIBUTES[1:]}
        self._cases = pd.DataFrame({"formula": formulas, **texts, "request_mib": np.nan_to_num(request_mib[rows])})
        self.steps_shown = np.zeros(len(ads))
        """How far along its list each request is. NaN where there is a formula, and no list."""
        for rule, (last_mib,), group in self._by_rule(self._cases):
            self.steps_shown[group] = rule.steps_up_to(last_mib)

    def undone(self, retries: Array, known_first_mib: Array) -> tuple[Array, pd.Series, Array]:
        """The earliest request that is known, the retries after it, and how many retries came before it."""
        first_mib, earlier, lines = self._request_mib.copy(), retries.copy(), np.full(len(retries), None)
        rows = self._cases.index
        cases = self._cases.assign(retries=retries[rows], known_mib=np.nan_to_num(known_first_mib[rows]))
        for rule, figures, group in self._by_rule(cases):
            request_mib, count, known_mib = figures
            for _ in range(min(int(count), _MOST_UNDONE)):
                if np.isnan(before_mib := rule.before(request_mib)):
                    break
                request_mib, count = before_mib, count - 1
            if count and 0 < known_mib < request_mib:
                request_mib, count = known_mib, 0
            first_mib[group] = np.where(np.isnan(first_mib[group]), np.nan, request_mib)
            earlier[group], lines[group] = count, rule.line_after(request_mib)
        return first_mib, pd.Series(lines, dtype="str"), earlier

    def of_siblings(self, clusters: Array, has_retried: Array) -> Array:
        """The request of a cluster's jobs that did not retry, if they all have the same."""
        found, rows = np.full(len(clusters), np.nan), self._cases.index
        requests = pd.Series(self._request_mib[rows]).mask(has_retried[rows]).groupby(clusters[rows])
        found[rows] = requests.transform("min").where(requests.transform("nunique") == 1)
        return found

    @staticmethod
    def _by_rule(cases: pd.DataFrame) -> Iterator[tuple[_Rule, list[float], Array]]:
        for (formula, listed, increase, maximum, *figures), group in cases.groupby(list(cases)).groups.items():
            # condor_adstash makes text of a list.
            sizes = formula if formula.isdecimal() else listed.strip('"') if "RetryRequestMemory" in formula else ""
            is_plain = re.fullmatch(r"[\[{]?[\d\s,]*[]}]?", sizes)
            numbers = tuple(map(int, re.findall("[0-9]{1,18}", sizes))) if is_plain else ()
            line = sizes.strip("{} ") if sizes.startswith("{") else formula
            yield _Rule(line, numbers, increase, maximum), figures, group.to_numpy()
