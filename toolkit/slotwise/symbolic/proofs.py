"""Claims about a formula, each proved, refuted or left unknown."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass

from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import Expr, Variable, apply, variables
from slotwise.classad.values import Value
from slotwise.figures import listed
from slotwise.symbolic.solver import LARGEST, Range, Solver, UndecidedError
from slotwise.symbolic.symbols import REQUEST, SET_LATER, SPELLINGS

PROVED, REFUTED, UNKNOWN = "proved", "refuted", "unknown"
TIME_LIMIT_S = 10.0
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
        at = listed([f"{name} = {value}" for name, value in (self.counterexample or {}).items()])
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
    failure = apply("!", test)
    try:
        point = Solver(ranges_of(test, up_to_mib), time_limit_s).example(failure)
    except UndecidedError:
        point = _by_trying(failure, up_to_mib)
        if point is None:
            return Proof(claim, UNKNOWN)
    if point is None:
        return Proof(claim, PROVED)
    values = {name: value_of(tree, variables=point) for name, tree in shown.items()}
    return Proof(claim, REFUTED, {variable.name: value for variable, value in point.items()}, values)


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
