"""A closed form without the tests that always hold. It is for the reader: values and proofs use the whole tree."""

from functools import cache

from slotwise.classad.simplify import for_reading, number_type, reduced
from slotwise.classad.tree import TRUE, Apply, Expr, Literal, all_of, apply, holds, terms
from slotwise.symbolic.proofs import ranges_of
from slotwise.symbolic.solver import Solver, UndecidedError
from slotwise.symbolic.symbols import REQUEST, REQUEST_CPUS

_TIME_LIMIT_S = 0.5
_ONE = Literal(1)


def pruned(tree: Expr, most_cores: int | None = None) -> Expr:
    """With `most_cores`, for jobs that ask for no more."""

    @cache
    def is_at_least(amount: Expr, least: Expr) -> bool:
        if isinstance(amount, Apply) and amount.name == "quantize" and is_at_least(amount.operands[0], least):
            return True
        return (amount == least and number_type(amount) is not None) or is_certain(apply(">=", amount, least))

    def is_certain(test: Expr) -> bool:
        ranges = ranges_of(test)
        if most_cores and REQUEST_CPUS in ranges:
            ranges[REQUEST_CPUS] = ranges[REQUEST_CPUS]._replace(most=most_cores)
        try:
            return Solver(ranges, _TIME_LIMIT_S).example(apply("!", holds(test)), is_smallest=False) is None
        except UndecidedError:
            return False

    @cache
    def visit(node: Expr) -> Expr:
        if not isinstance(node, Apply):
            return node
        match shorter := for_reading(reduced(Apply(node.name, tuple(map(visit, node.operands))), {})):
            case Apply("<=", (least, amount)) | Apply(">=", (amount, least)) if is_at_least(amount, least):
                return TRUE
            case Apply("<", (Literal(0), amount)) if is_at_least(amount, _ONE):
                return TRUE
            case Apply("max", (Apply("{}", (amount, Literal() as least)),)) if is_at_least(amount, least):
                return amount
            case Apply("quantize", (amount, Apply("{}", (Literal(1),)))) if amount != REQUEST:
                return amount if number_type(amount) is int else shorter
            case Apply("?:", (amount, _)) if is_certain(apply("isinteger", amount)):
                return amount
            case Apply("&&"):
                return all_of(*dict.fromkeys(terms("&&", shorter)))
        return shorter

    return visit(tree)
