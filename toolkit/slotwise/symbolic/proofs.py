"""Claims about a formula, each proved, refuted or left unknown."""

import time
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, islice, product

from slotwise.classad.ad import as_tree
from slotwise.classad.binding import bind
from slotwise.classad.evaluator import value_of
from slotwise.classad.parser import parse
from slotwise.classad.simplify import TESTS, reduced
from slotwise.classad.tree import Apply, Expr, Literal, Variable, apply, nodes, rewritten, variables
from slotwise.classad.unparser import unparse
from slotwise.classad.values import UNDEFINED, Value
from slotwise.figures import listed
from slotwise.symbolic.solver import LARGEST, Point, Range, Solver, UndecidedError
from slotwise.symbolic.symbols import REQUEST, SET_LATER, SPELLINGS, symbol

PROVED, REFUTED, UNKNOWN = "proved", "refuted", "unknown"
TIME_LIMIT_S = 10.0
_PLAIN = (symbol("RequestCpus"), symbol("RequestDisk"))
_MOST_GUESSES = 32
_ANY_TRUTH = parse("kind == 0 ? error : kind == 1")
_ANY_VALUE = parse("kind == 0 ? error : kind < 3 ? kind == 1 : kind == 3 ? plus - minus : (plus - minus) / 1024.0")
_MOST_CORES = 2**16
_TRIED_REQUESTS = (*range(1, 4098), *(2**power + step for power in range(13, 31) for step in (0, 1)))


@dataclass(frozen=True, repr=False)
class Proof:
    claim: str
    verdict: str
    """proved, refuted or unknown."""
    counterexample: dict[str, Value] | None = None
    """The smallest, by attribute. The real evaluator has confirmed it."""
    values: dict[str, Value] | None = None
    """What the formulas give there."""

    def __bool__(self) -> bool:
        return self.verdict == PROVED

    def __repr__(self) -> str:
        if self.verdict != REFUTED:
            return f"Proved: {self.claim}." if self else f"It is unknown whether {self.claim}."
        at = listed([f"{name} = {unparse(as_tree(value))}" for name, value in (self.counterexample or {}).items()])
        found = listed([f"{name} is {value}" for name, value in (self.values or {}).items()])
        return f"Refuted that {self.claim}: {f'at {at}, ' if at else ''}{found}."


def ranges_of(tree: Expr, largest_request_mib: int = LARGEST) -> dict[Variable, Range]:
    """The request first. An attribute that a job may lack, or that is a site's own, may be UNDEFINED."""
    ranges = {}
    for variable in sorted(variables(tree), key=lambda each: (each != REQUEST, each.name)):
        name = variable.name
        is_own = name.lower() not in SPELLINGS
        most = _MOST_CORES if "cpus" in name.lower() or "PROCESSORS" in name else LARGEST
        least = 0 if is_own or name == "NumJobStarts" else 1
        ranges[variable] = Range(
            least, largest_request_mib if variable == REQUEST else most, is_own or name in SET_LATER
        )
    return ranges


def prove(claim: str, test: Expr, shown: Mapping[str, Expr], time_limit_s: float, up_to_mib: int = LARGEST) -> Proof:
    """`test` is true or false, and true wherever the claim holds."""
    failure, deadline = apply("!", test), time.monotonic() + time_limit_s
    unknown = sorted((each for each in variables(test) if each.name.lower() not in SPELLINGS), key=str)
    if any(each.name.endswith("()") for each in unknown):  # One symbol stands for all calls, which may differ.
        return Proof(claim, UNKNOWN)

    def example(tree: Expr, is_smallest: bool = True) -> Point | None:
        return Solver(ranges_of(tree, up_to_mib), deadline - time.monotonic()).example(tree, is_smallest)

    point: Point | None = None
    with suppress(UndecidedError):
        if (point := example(_for_any_value(failure, unknown), is_smallest=not unknown)) is None:
            return Proof(claim, PROVED)
    for guess in _guesses(failure, unknown) if unknown or point is None else ():
        filled = reduced(failure, guess)
        try:
            point = example(filled)
        except UndecidedError:
            point = _by_trying(filled, up_to_mib)
        if point is not None:
            point = dict.fromkeys(ranges_of(failure), 1) | point | guess
            break
    if point is None:
        return Proof(claim, UNKNOWN)
    values, unsaid = {name: value_of(tree, variables=point) for name, tree in shown.items()}, set()
    # One core, or a little disk, goes without saying where twice as much makes no difference.
    for variable in (each for each in _PLAIN if point.get(each) == 1):
        if all(value_of(tree, variables=point | {variable: 2}) == values[name] for name, tree in shown.items()):
            unsaid.add(variable)
    # So does a guess at an attribute that the job could as well lack.
    guessed = (each for each in unknown if isinstance(point.get(each), str))
    for variable in (each for each in guessed if each.name.lower() not in ("owner", "user")):
        lacking = point | dict.fromkeys([*(unsaid & {*unknown}), variable], UNDEFINED)
        if all(value_of(tree, variables=lacking) == values[name] for name, tree in shown.items()):
            unsaid.add(variable)
    return Proof(claim, REFUTED, {each.name: value for each, value in point.items() if each not in unsaid}, values)


def _for_any_value(tree: Expr, unknown: list[Variable]) -> Expr:
    """The tree with each part that reads only unknown attributes free to be anything. Text acts as ERROR does."""
    numbers = count()

    def freed(part: Expr) -> Expr | None:
        if not variables(part) or not variables(part) <= {*unknown} or (isinstance(part, Apply) and part.name == "{}"):
            return None
        is_test = isinstance(part, Apply) and part.name in TESTS
        choices = {name: symbol(f"{name} {next(numbers)}") for name in ("kind", "plus", "minus")}
        return bind(_ANY_TRUTH if is_test else _ANY_VALUE, choices, {})

    return rewritten(tree, freed)


def _guesses(tree: Expr, unknown: list[Variable]) -> Iterator[Point]:
    """Unknown attributes are tried as numbers first, then as truths and as each text that the tree has."""
    texts = [node.value for node in nodes(tree) if isinstance(node, Literal) and isinstance(node.value, str)]
    tried: list[Value] = ["user", *texts, True, False]
    yield {}
    for values in islice(product(tried, repeat=len(unknown)), _MOST_GUESSES if unknown else 0):
        yield dict(zip(unknown, values, strict=True))


def _by_trying(failure: Expr, up_to_mib: int) -> dict[Variable, Value] | None:
    """For what z3 cannot take, such as pow. A smaller counterexample is sought by halving between tried requests."""
    if variables(failure) != {REQUEST}:
        return None

    def fails(request_mib: int) -> bool:
        return value_of(failure, variables={REQUEST: request_mib}) is True

    sound = 0
    for failing in (each for each in _TRIED_REQUESTS if each <= up_to_mib):
        if fails(failing):
            return {REQUEST: bisect_left(range(failing), True, lo=sound + 1, key=fails)}
        sound = failing
    return None
