"""Trees that differ only in their texts and numbers, as one tree with parameters and a value for each.

A site has thousands of expressions such as `Machine != "node07"`, in a few dozen shapes. Only shapes are compiled.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from slotwise.classad.functions import SCOPE_READERS
from slotwise.classad.tree import Apply, Expr, Literal, Parameter, Variable, substituted
from slotwise.classad.values import Scalar

_BLANK = "blank"


class Shaped(NamedTuple):
    shape: Expr
    values: dict[Variable, Scalar]


def shaped(trees: Iterable[Expr], owner: str, label: str) -> dict[Expr, Shaped]:
    """Each of some unbound trees. `label` keeps the names of their parameters apart from others of that owner."""
    by_outline: dict[Expr, dict[Expr, tuple[Literal, ...]]] = defaultdict(dict)
    for tree in trees:
        outline, literals = _outlined(tree)
        by_outline[outline][tree] = literals
    found = {}
    for outline, members in by_outline.items():
        fillers: list[Expr] = []
        parameters: dict[int, Parameter] = {}
        for place, literals in enumerate(zip(*members.values(), strict=True)):
            if len(set(literals)) > 1:
                # Shapes share their names, so that many of them need few columns.
                name = f"{label} {type(literals[0].value).__name__} {len(parameters)}"
                parameters[place] = Parameter(owner, name)
            fillers.append(parameters.get(place, literals[0]))
        shape = _filled(outline, fillers) if parameters else next(iter(members))
        for tree, literals in members.items():
            found[tree] = Shaped(shape, {each: literals[place].value for place, each in parameters.items()})
    return found


def outline_of(tree: Expr) -> Expr:
    """The same for trees that differ only in their texts and positive numbers."""
    return _outlined(tree)[0]


def _filled(outline: Expr, fillers: list[Expr]) -> Expr:
    return substituted(outline, lambda each: fillers[int(each.name.split()[0])] if each.owner == _BLANK else each)


@lru_cache(maxsize=50_000)
def _outlined(tree: Expr) -> tuple[Expr, tuple[Literal, ...]]:
    """The tree with a numbered blank for each literal that a parameter could stand for, and those literals."""
    literals: list[Literal] = []

    def visit(node: Expr) -> Expr:
        if isinstance(node, Apply) and node.name not in SCOPE_READERS:
            return Apply(node.name, tuple(map(visit, node.operands)))
        if not (isinstance(node, Literal) and _can_vary(node.value)):
            return node
        literals.append(node)
        return Variable(_BLANK, f"{len(literals) - 1} {type(node.value).__name__}")

    return visit(tree), tuple(literals)


def _can_vary(value: Scalar) -> bool:
    return type(value) is str or (isinstance(value, int | float) and type(value) is not bool and value > 0)
