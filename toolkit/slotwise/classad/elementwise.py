"""A bound tree's values for arrays of integers, with no compiled code, so that it can answer during the first compile.

NumPy does what means the same there as in a ClassAd. The tree-walker does the rest, once for each distinct input.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache, reduce

import numpy as np

from slotwise.classad.evaluator import value_of
from slotwise.classad.operators import COMPARISONS
from slotwise.classad.tree import Apply, Expr, Literal, Variable, apply, terms, variables
from slotwise.classad.values import Value, as_truth
from slotwise.classad.vm import Array

_DTYPES = {bool: np.bool_, int: np.int64, float: np.float64}
_SAME_IN_NUMPY: dict[tuple[str, str], Callable[..., Array]] = {
    **{(name, kinds): test for name, test in COMPARISONS.items() for kinds in ("ii", "if", "fi", "ff")},
    **{("ifthenelse", kinds): np.where for kinds in ("bii", "bbb", "bff")},
    ("&&", "bb"): np.logical_and,
    ("||", "bb"): np.logical_or,
    ("=?=", "bb"): np.equal,
    ("+", "ii"): np.add,
    ("-", "ii"): np.subtract,
    ("*", "ii"): np.multiply,
    ("int", "i"): np.asarray,
    ("isinteger", "i"): lambda numbers: np.ones_like(numbers, bool),
}
"""By operator and the kinds of its operands: boolean, integer or float."""
_OPERATORS = {name for name, _ in _SAME_IN_NUMPY}


def values_of(trees: list[Expr], columns: Mapping[Variable, Array]) -> list[Array]:
    """An array for each tree. One whose values are not all of one type of number holds them as objects."""
    done: dict[Expr, Array] = {**columns}  # type: ignore[dict-item]

    def visit(node: Expr) -> Array:
        if node not in done:
            found = in_numpy(node) if isinstance(node, Apply) and not variables(node).isdisjoint(columns) else None
            done[node] = _walked(node, columns) if found is None else found
        return done[node]

    def in_numpy(node: Apply) -> Array | None:
        match node:
            case Apply("min" | "max", (Apply("{}", items),)):
                parts = [*map(visit, items)]
                if all(part.dtype.kind == "i" for part in parts):
                    return reduce(np.minimum if node.name == "min" else np.maximum, parts)
            case Apply("int", (Apply("ifthenelse", (test, yes, no)),)) if visit(test).dtype == bool:
                return visit(apply("ifthenelse", test, apply("int", yes), apply("int", no)))  # One may be a real.
            case Apply("=?=", (Apply("&&") as clauses, Literal(True))):
                return reduce(np.logical_and, (_is_true(visit(clause)) for clause in terms("&&", clauses)))
            case Apply(name, operands) if name in _OPERATORS:
                parts = [*map(visit, operands)]
                if operation := _SAME_IN_NUMPY.get((name, "".join(part.dtype.kind for part in parts))):
                    return operation(*parts)
        return None

    length = len(next(iter(columns.values())))
    return [np.broadcast_to(visit(tree), length) for tree in trees]


def _is_true(values: Array) -> Array:
    return values if values.dtype == bool else np.array([as_truth(each) is True for each in values.tolist()], bool)


def _walked(tree: Expr, columns: Mapping[Variable, Array]) -> Array:
    read = tuple(variable for variable in columns if variable in variables(tree))
    if not read:
        return _as_array([_value(tree, (), ())])
    keys = np.zeros(1, np.int64)
    for variable in read:
        distinct, codes = np.unique(columns[variable], return_inverse=True)
        keys = keys * len(distinct) + codes
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    points = zip(*(columns[variable][firsts].tolist() for variable in read), strict=True)
    return _as_array([_value(tree, read, point) for point in points])[places]


@lru_cache(maxsize=20_000)
def _value(tree: Expr, read: tuple[Variable, ...], point: tuple[int, ...]) -> Value:
    return value_of(tree, variables=dict(zip(read, point, strict=True)))


def _as_array(values: list[Value]) -> Array:
    types = set(map(type, values))
    return np.fromiter(values, _DTYPES.get(types.pop(), object) if len(types) == 1 else object, len(values))
