"""What earlier policies made of a jobs table, so that a changed knob redoes only the steps that read it."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np
import pandas as pd

from slotwise.errors import InputError
from slotwise.inputs.tables import checked_jobs
from slotwise.model.assumptions import Assumptions
from slotwise.policy.config import Config

MOST_TABLES, MOST_RESULTS_OF_A_STEP, MOST_CELLS = 4, 3, 50_000_000
_QUESTIONS = frozenset(
    "text raw place tree number integer boolean choice flaw description is_set is_stock_text".split()  # noqa: SIM905
)
_COMPARED_BY_VALUE = (frozenset, list, Assumptions)
_MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class _WatchedConfig:
    """Stands for a Config during one step, and keeps each question with its answer."""

    def __init__(self, config: Config) -> None:
        self.release, self._config = config.release, config
        self._answers: dict[tuple[str, tuple[Hashable, ...]], object] = {}
        self._is_fully_told = True

    def __getattr__(self, name: str) -> Any:
        asked = getattr(self._config, name)
        if name not in _QUESTIONS:
            self._is_fully_told = False
            return asked

        def answer(*arguments: Hashable) -> object:
            if (name, arguments) not in self._answers:
                try:
                    self._answers[name, arguments] = asked(*arguments)
                except InputError:  # The step may catch it.
                    self._is_fully_told = False
                    raise
            return self._answers[name, arguments]

        setattr(self, name, answer)
        return answer

    def would_agree(self, other: Config) -> bool:
        if other is self._config:
            return True
        # In the order of asking, so that the other config gets no question that the step would spare it.
        answers = (getattr(other, name)(*arguments) == was for (name, arguments), was in list(self._answers.items()))
        return self._is_fully_told and other.release == self.release and all(answers)


class _Call(NamedTuple):
    arguments: tuple[object, ...]
    result: Any


class Memo:
    """Calls a step, unless it was lately called with the same objects and with configs that told it the same.

    A step must be pure, and nobody may change its result. Threads need no lock: at worst two do the same work.
    """

    def __init__(self) -> None:
        self._calls: dict[Callable[..., Any], list[_Call]] = {}

    def __call__(self, step: Callable[_Arguments, _Result], *given: _Arguments.args, **_: _Arguments.kwargs) -> _Result:
        earlier = self._calls.get(step, [])
        call = next((each for each in earlier if all(map(_is_same, each.arguments, given))), None)
        if call is None:
            arguments = tuple(_WatchedConfig(each) if isinstance(each, Config) else each for each in given)
            call = _Call(arguments, step(*arguments))  # type: ignore[arg-type, call-arg]
        self._calls[step] = [call, *(each for each in earlier if each is not call)][:MOST_RESULTS_OF_A_STEP]
        return call.result


def _is_same(kept: object, given: object) -> bool:
    if isinstance(kept, _WatchedConfig) and isinstance(given, Config):
        try:
            return kept.would_agree(given)
        except InputError:  # The step itself knows what to make of that.
            return False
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
