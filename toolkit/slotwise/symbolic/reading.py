"""A closed form without the tests that always hold. It is for the reader: values and proofs use the whole tree."""

from functools import cache, lru_cache

from slotwise.classad.evaluator import value_of
from slotwise.classad.simplify import TESTS, for_reading, number_type, reduced
from slotwise.classad.tree import TRUE, Apply, Expr, Literal, all_of, apply, holds, rewritten, terms, variables
from slotwise.classad.unparser import unparse
from slotwise.symbolic.proofs import ranges_of
from slotwise.symbolic.solver import Solver, UndecidedError
from slotwise.symbolic.symbols import REQUEST, REQUEST_CPUS, SPELLINGS, symbol

_TIME_LIMIT_S = 0.5
_ONE = Literal(1)


def pruned(tree: Expr, most_cores: int | None = None) -> Expr:
    """With `most_cores`, for jobs that ask for no more."""

    def is_at_least(amount: Expr, least: Expr) -> bool:
        if isinstance(amount, Apply) and amount.name == "quantize" and is_at_least(amount.operands[0], least):
            return True
        is_same = amount == least and number_type(amount) is not None
        return is_same or _is_certain(apply(">=", amount, least), most_cores)

    @cache
    def visit(node: Expr) -> Expr:
        if not isinstance(node, Apply):
            return node
        match shorter := for_reading(reduced(Apply(node.name, tuple(map(visit, node.operands))), {})):
            case Apply("<=", (least, amount)) | Apply(">=", (amount, least)) if is_at_least(amount, least):
                return TRUE
            case Apply(">=", (Literal() as most, amount)):
                return apply("<=", amount, most)
            case Apply("quantize", (Apply("quantize", (_, step)) as rounded, same)) if step == same:
                return rounded
            case Apply("<", (Literal(0), amount)) if is_at_least(amount, _ONE):
                return TRUE
            case Apply("max", (Apply("{}", (amount, Literal() as least)),)) if is_at_least(amount, least):
                return amount
            case Apply("quantize", (amount, Apply("{}", (Literal(1),)))) if amount != REQUEST:
                return amount if number_type(amount) is int else shorter
            case Apply("?:", (amount, _)) if _is_certain(apply("isinteger", amount), None):
                return amount
            case Apply("&&"):
                return all_of(*dict.fromkeys(terms("&&", shorter)))
        return shorter

    return visit(tree)


@lru_cache(maxsize=1000)
def _is_certain(test: Expr, most_cores: int | None) -> bool:
    test = rewritten(test, _as_choice)
    ranges, fails = ranges_of(test), apply("!", holds(test))
    if most_cores and REQUEST_CPUS in ranges:
        ranges[REQUEST_CPUS] = ranges[REQUEST_CPUS]._replace(most=most_cores)
    ends = ({each: bounds[end] for each, bounds in ranges.items()} for end in (0, 1))
    if any(value_of(fails, variables=point) for point in ends):
        return False
    try:
        return Solver(ranges, _TIME_LIMIT_S).example(fails, is_smallest=False) is None
    except UndecidedError:
        return False


def _as_choice(part: Expr) -> Expr | None:
    """A test of the owner, or of a site's own attribute, may go either way."""
    is_unknown = variables(part) and all(each.name.lower() not in SPELLINGS for each in variables(part))
    is_test = isinstance(part, Apply) and part.name in TESTS
    return apply("=?=", symbol(unparse(part)), _ONE) if is_test and is_unknown else None
