"""What earlier policies made of a jobs table, so that a changed knob redoes only the steps that read it."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar, TypeVarTuple

import numpy as np
import pandas as pd

from slotwise.errors import InputError
from slotwise.inputs.tables import checked_jobs
from slotwise.model.assumptions import Assumptions
from slotwise.policy.config import Config

MOST_TABLES, MOST_RESULTS_OF_A_STEP, MOST_CELLS = 4, 3, 50_000_000
_COMPARED_BY_VALUE = (frozenset, list, Assumptions)
_MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)
_Question = tuple[str, tuple[Hashable, ...] | None, tuple[tuple[str, Hashable], ...]]
"""A method with its arguments, or a field."""
_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")


class _WatchedConfig:
    """Stands for a Config during one step, and keeps each question with its answer."""

    def __init__(self, config: Config) -> None:
        self._config, self._has_failed = config, False
        self._answers: dict[_Question, object] = {}

    def __getattr__(self, name: str) -> Any:
        def answer(*arguments: Hashable, **named: Hashable) -> object:
            return self._answer((name, arguments, tuple(named.items())))

        setattr(self, name, answer if callable(getattr(self._config, name)) else self._answer((name, None, ())))
        return getattr(self, name)

    def _answer(self, question: _Question) -> object:
        if question not in self._answers:
            try:
                self._answers[question] = _asked(self._config, question)
            except InputError:  # The step may catch it.
                self._has_failed = True
                raise
        return self._answers[question]

    def would_agree(self, other: Config) -> bool:
        """It is asked in the same order, and so gets no question that the step would spare it."""
        agreements = (_asked(other, question) == answer for question, answer in list(self._answers.items()))
        try:
            return other is self._config or (not self._has_failed and all(agreements))
        except InputError:  # The step knows what to make of that.
            return False


def _asked(config: Config, question: _Question) -> object:
    name, arguments, named = question
    return getattr(config, name) if arguments is None else getattr(config, name)(*arguments, **dict(named))


class _Call(NamedTuple):
    arguments: tuple[object, ...]
    result: Any


class Memo:
    """Calls a step, unless it was lately called with the same objects and with configs that told it the same.

    A step must be pure, and nobody may change its result. Threads need no lock: at worst two do the same work.
    """

    def __init__(self) -> None:
        self._calls: dict[Callable[..., Any], list[_Call]] = {}

    def __call__(self, step: Callable[[*_Arguments], _Result], *given: *_Arguments) -> _Result:
        earlier = self._calls.get(step, [])
        call = next((each for each in earlier if all(map(_is_same, each.arguments, given))), None)
        if call is None:
            arguments = tuple(_WatchedConfig(each) if isinstance(each, Config) else each for each in given)
            call = _Call(arguments, step(*arguments))  # type: ignore[arg-type]
        self._calls[step] = [call, *(each for each in earlier if each is not call)][:MOST_RESULTS_OF_A_STEP]
        return call.result


def _is_same(kept: object, given: object) -> bool:
    if isinstance(kept, _WatchedConfig) and isinstance(given, Config):
        return kept.would_agree(given)
    return kept is given or (isinstance(kept, _COMPARED_BY_VALUE) and kept == given)


class _KnownTable(NamedTuple):
    contents: tuple[object, ...]
    checked: pd.DataFrame
    memo: Memo


_known: dict[int, _KnownTable] = {}


def checked_with_memo(jobs: pd.DataFrame) -> tuple[pd.DataFrame, Memo]:
    """The checked table, and the memo of all tables with these contents. Both are dropped with the caller's table."""
    if not isinstance(jobs, pd.DataFrame) or jobs.size > MOST_CELLS:
        return checked_jobs(jobs), Memo()
    contents = repr(jobs.attrs), repr(list(jobs)), *(_cells_of(column) for _, column in pd.DataFrame(jobs).items())
    known = next((each for each in list(_known.values()) if each.contents == contents), None)
    if known is None:
        known = _known[id(jobs)] = _KnownTable(contents, checked_jobs(jobs.copy()), Memo())
        weakref.finalize(jobs, _known.pop, id(jobs), None)
        for key in list(_known)[:-MOST_TABLES]:
            _known.pop(key, None)
    return known.checked, known.memo


def _cells_of(column: pd.Series) -> tuple[object, ...]:
    """A copy that no later edit reaches, even one through the table's arrays."""
    cells = column.array
    if isinstance(cells, pd.arrays.ArrowExtensionArray):  # An edit replaces these.
        return str(column.dtype), cells.__arrow_array__()
    if isinstance(cells, _MASKED):
        return str(column.dtype), cells.isna().tobytes(), cells.to_numpy(cells.dtype.numpy_dtype, na_value=0).tobytes()
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return str(column.dtype), column.to_numpy().tobytes()
    return str(column.dtype), repr(column.tolist())
