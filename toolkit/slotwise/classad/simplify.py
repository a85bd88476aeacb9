"""Making a bound tree shorter."""

from collections.abc import Mapping
from functools import lru_cache

from slotwise.classad.ad import as_tree
from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import FALSE, TRUE, Apply, Attribute, Expr, Literal, Variable, variables
from slotwise.classad.values import Value

TESTS = ("<", "<=", ">", ">=", "==", "!=", "=?=", "=!=", "&&", "||", "!")
_WHOLE = ("int", "floor", "ceil", "ceiling", "round", "%", *TESTS)
_ZERO = Literal(0)


def reduced(tree: Expr, known: Mapping[Variable, Value]) -> Expr:
    """A bound tree with all that is known worked out. A variable that `known` lacks stays."""
    done: dict[Expr, Expr] = {}

    def visit(node: Expr) -> Expr:
        if node not in done:
            if variables(node) <= known.keys():
                done[node] = as_tree(value_of(node, variables=known))
            else:
                done[node] = _decided(node.name, tuple(map(visit, node.operands))) if isinstance(node, Apply) else node
        return done[node]

    return visit(tree)


def _decided(name: str, parts: tuple[Expr, ...]) -> Expr:
    if name == "ifthenelse" and len(parts) == 3 and parts[0] in (TRUE, FALSE):
        return parts[1 if parts[0] == TRUE else 2]
    if name in ("&&", "||") and parts[0] in (TRUE, FALSE):
        return parts[1] if (parts[0] == TRUE) == (name == "&&") else parts[0]
    return Apply(name, parts)


@lru_cache(maxsize=10_000)
def number_type(tree: Expr) -> type | None:
    """int or float, where every attribute is an integer. None if it can be either, or is no number."""
    match tree:
        case Literal(int() | float() as number):
            return float if isinstance(number, float) else int
        case Attribute() | Variable():
            return int
        case Apply(name) if name in _WHOLE or name == "real":
            return float if name == "real" else int
        case Apply("ifthenelse", (_, *parts)) | Apply("?:", parts):
            types = set(map(number_type, parts))
            return types.pop() if len(types) == 1 else None
        case Apply("quantize", (value, Apply("{}", rungs))):
            types = set(map(number_type, rungs))
            return float if types == {float} else int if types == {int} == {number_type(value)} else None
        case Apply("min" | "max", (Apply("{}", parts),)) | Apply("+" | "-" | "*" | "/" | "neg" | "quantize", parts):
            types = set(map(number_type, parts))
            return float if float in types else None if None in types else int
    return None


@lru_cache(maxsize=10_000)
def for_reading(tree: Expr) -> Expr:
    """The tree without what only guards against attributes that are no integers. Proofs need the whole of it."""
    if not isinstance(tree, Apply):
        return tree
    shorter = _decided(tree.name, tuple(map(for_reading, tree.operands)))
    match shorter:
        case Apply("+", (part, zero)) if zero == _ZERO:
            return part
        case Apply("int", (part,)) if number_type(part) is int:
            return part
        case Apply("isinteger", (part,)) if number_type(part):
            return Literal(number_type(part) is int)
        case Apply("&&" | "=?=", (Apply(name) as test, true)) if true == TRUE and name in TESTS:
            return test
        case Apply("ifthenelse", (_, first, second)) if first == second:
            return first
    return shorter
