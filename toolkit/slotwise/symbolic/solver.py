"""Looking for attribute values at which a tree is true. Whatever z3 finds, the real evaluator confirms."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import z3

from slotwise.classad.evaluator import value_of
from slotwise.classad.simplify import reduced
from slotwise.classad.tree import Expr, Literal, Variable, apply
from slotwise.classad.values import UNDEFINED, Value
from slotwise.stopping import raise_if_stopped
from slotwise.symbolic.cases import INT, UNDEF, Case, Encoder, UnsupportedError

LARGEST = 2**31 - 1
Point = dict[Variable, Value]
_IN_Z3 = threading.Lock()
"""z3 is not safe on two threads at once."""


class Range(NamedTuple):
    """The integers that a variable takes."""

    least: int = 1
    most: int = LARGEST
    may_be_undefined: bool = False


class UndecidedError(Exception):
    """The time ran out, or the tree has no terms in z3."""


class Solver:
    def __init__(self, ranges: Mapping[Variable, Range], time_limit_s: float) -> None:
        """The order of `ranges` is that in which variables are made small."""
        self._ranges, self._left_s = ranges, time_limit_s
        with self._alone():
            self._declare(ranges)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """The wait for another thread's search does not count against the time limit."""
        with _IN_Z3:
            self._deadline = time.monotonic() + self._left_s
            yield
            self._left_s = self._deadline - time.monotonic()

    def _declare(self, ranges: Mapping[Variable, Range]) -> None:
        context = z3.Context()
        z3.Z3_enable_concurrent_dec_ref(context.ref())  # Python's collector may free a term on any thread.
        self._solver = z3.Solver(ctx=context)
        self._terms = {variable: z3.FreshInt(ctx=context) for variable in ranges}
        inputs = {}
        for variable, (least, most, may_be_undefined) in ranges.items():
            term = self._terms[variable]  # The integer below the range stands for UNDEFINED.
            self._solver.add(term >= least - may_be_undefined, term <= most)
            defined = [Case(term >= least if may_be_undefined else z3.BoolVal(True, context), INT, term)]
            inputs[variable] = defined + [Case(term < least, UNDEF)] * may_be_undefined
        self._encoder = Encoder(context, inputs)

    def example(self, test: Expr, is_smallest: bool = True) -> Point | None:
        """None if it is proved that there is none."""
        with self._alone():
            return self._example(test, is_smallest)

    def _example(self, test: Expr, is_smallest: bool) -> Point | None:
        try:
            holds = self._encoder.is_true(reduced(test, {}))
        except (UnsupportedError, RecursionError):
            raise UndecidedError from None
        self._solver.add(self._encoder.facts)
        self._encoder.facts.clear()
        conditions = [z3.Or(holds, *self._encoder.unsure)]
        while (numbers := self._solved(conditions)) is not None:
            numbers = self._smallest(conditions, numbers) if is_smallest else numbers
            point: Point = {name: UNDEFINED if at < self._ranges[name].least else at for name, at in numbers.items()}
            if value_of(test, variables=point) is True:
                return point
            if not numbers:
                break
            conditions.append(z3.Or(*(self._terms[variable] != number for variable, number in numbers.items())))
        return None

    def largest(self, tree: Expr, at_least: int) -> int:
        """The largest value of a tree of integers, or `at_least` if it never passes that."""
        reached, stride, ceiling = at_least, 1, None
        while ceiling is None or reached < ceiling:
            aim = reached + stride if ceiling is None else (reached + ceiling + 1) // 2
            point = self.example(apply(">=", tree, Literal(aim)), is_smallest=False)
            if point is None:
                ceiling = aim - 1
            else:
                reached, stride = int(value_of(tree, variables=point)), 4 * stride  # type: ignore[arg-type]
        return reached

    def _smallest(self, conditions: list[Any], numbers: dict[Variable, int]) -> dict[Variable, int]:
        conditions = list(conditions)
        for variable, term in self._terms.items():
            low, stride = self._ranges[variable].least - self._ranges[variable].may_be_undefined, 1
            while low < numbers[variable]:
                middle = min(low + stride - 1, (low + numbers[variable]) // 2)
                if (smaller := self._solved([*conditions, term <= middle])) is None:
                    low, stride = middle + 1, 8 * stride
                else:
                    numbers = smaller
            conditions.append(term == numbers[variable])
        return numbers

    def _solved(self, conditions: list[Any]) -> dict[Variable, int] | None:
        raise_if_stopped()
        left_ms = int(1000 * (self._deadline - time.monotonic()))
        self._solver.set(timeout=max(left_ms, 1))
        answer = self._solver.check(*conditions) if left_ms > 0 else z3.unknown
        if answer == z3.unknown:
            raise UndecidedError
        if answer == z3.unsat:
            return None
        model = self._solver.model()
        return {variable: model.eval(term, True).as_long() for variable, term in self._terms.items()}
