"""Syntax trees. Nodes are immutable and compare by structure, so equal subtrees can be shared and cached."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from slotwise.classad.values import ERROR, UNDEFINED, Scalar


@dataclass(frozen=True, eq=False)
class Literal:
    value: Scalar

    def __eq__(self, other: object) -> bool:
        # Python holds 1, 1.0 and True equal, and NaN unequal to itself. ClassAds need neither.
        return isinstance(other, Literal) and repr(self.value) == repr(other.value)

    def __hash__(self) -> int:
        return hash(repr(self.value))


@dataclass(frozen=True)
class Attribute:
    """A name as written, still to be looked up. `scope` is "my", "target", or empty for one and then the other."""

    name: str
    scope: str = ""


@dataclass(frozen=True)
class Variable:
    """An attribute whose owner is settled but whose value is supplied later: a column, or a replay's state."""

    owner: str
    name: str


@dataclass(frozen=True)
class Apply:
    """An operator or a function, by its symbol or its lower-case name, with its operands.

    Besides the infix symbols there are "neg", "pos", "{}" for a list, "[]" for a subscript and "." for an
    attribute of a nested ad. `c ? a : b` is "ifthenelse".
    """

    name: str
    operands: "tuple[Expr, ...]"
    depth: int = field(init=False, compare=False, repr=False)
    variables: frozenset[Variable] = field(init=False, compare=False, repr=False)
    _hash: int = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        # Worked out once: rules share subtrees, and walking each use again would take exponential time.
        object.__setattr__(self, "depth", 1 + max(map(depth, self.operands), default=0))
        object.__setattr__(self, "variables", frozenset().union(*map(variables, self.operands)))
        object.__setattr__(self, "_hash", hash((self.name, self.operands)))

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return Apply, (self.name, self.operands)  # String hashes differ between processes.


@dataclass(frozen=True)
class Record:
    """A nested ad."""

    fields: "tuple[tuple[str, Expr], ...]"


Expr: TypeAlias = Literal | Attribute | Variable | Apply | Record

CLOSURE = "in ads"
"""An operator that binding makes. Its operands: a tree, the MY and TARGET in which to read it, and what they lack."""

TRUE, FALSE = Literal(True), Literal(False)
UNDEFINED_LITERAL, ERROR_LITERAL = Literal(UNDEFINED), Literal(ERROR)


def apply(name: str, *operands: Expr) -> Apply:
    return Apply(name, operands)


def children(tree: Expr) -> tuple[Expr, ...]:
    if isinstance(tree, Record):
        return tuple(value for _, value in tree.fields)
    return tree.operands if isinstance(tree, Apply) else ()


def depth(tree: Expr) -> int:
    return tree.depth if isinstance(tree, Apply) else 1 + max(map(depth, children(tree)), default=0)


def variables(tree: Expr) -> frozenset[Variable]:
    if isinstance(tree, Apply):
        return tree.variables
    if isinstance(tree, Variable):
        return frozenset([tree])
    return frozenset().union(*map(variables, children(tree)))


def nodes(tree: Expr) -> Iterator[Expr]:
    """Each distinct subtree, once, in reading order."""
    seen, pending = set(), [tree]
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            yield node
            pending.extend(reversed(children(node)))


def names_in_scope(trees: Iterable[Expr], *scopes: str) -> set[str]:
    """In lower case, the attributes that the trees read with one of the scopes, or with any if none is given."""
    attributes = (node for tree in trees for node in nodes(tree) if isinstance(node, Attribute))
    return {node.name.lower() for node in attributes if not scopes or node.scope in scopes}


def substituted(tree: Expr, replacement: Callable[[Variable], Expr]) -> Expr:
    """The tree with each variable replaced."""
    return rewritten(
        tree, lambda node: replacement(node) if isinstance(node, Variable) else None if variables(node) else node
    )


def rewritten(tree: Expr, replacement: Callable[[Expr], Expr | None]) -> Expr:
    """The tree with each outermost part replaced for which `replacement` has something."""

    done: dict[Expr, Expr] = {}

    def visit(node: Expr) -> Expr:
        if node not in done:
            if (new := replacement(node)) is None and isinstance(node, Record):
                new = Record(tuple((name, visit(value)) for name, value in node.fields))
            elif new is None and isinstance(node, Apply):
                new = Apply(node.name, tuple(map(visit, node.operands)))
            done[node] = new or node
        return done[node]

    return visit(tree)


def terms(operator: str, tree: Expr) -> list[Expr]:
    """The operands of a chain such as `a && b && c`."""
    if isinstance(tree, Apply) and tree.name == operator:
        return [term for operand in tree.operands for term in terms(operator, operand)]
    return [tree]


def chained(operator: str, operands: list[Expr]) -> Expr:
    """A chain of && or ||. Both are associative, so it is built balanced: a list of 1,000 hosts stays shallow."""
    if len(operands) == 1:
        return operands[0]
    middle = (len(operands) + 1) // 2
    return apply(operator, chained(operator, operands[:middle]), chained(operator, operands[middle:]))


def all_of(*clauses: Expr) -> Expr:
    return chained("&&", [clause for clause in clauses if clause != TRUE] or [TRUE])


def if_then_else(condition: Expr, when_true: Expr, when_false: Expr) -> Expr:
    if condition in (TRUE, FALSE):
        return when_true if condition == TRUE else when_false
    return apply("ifthenelse", condition, when_true, when_false)


def holds(condition: Expr) -> Expr:
    """True where a daemon would act on the condition, and false where it is false, UNDEFINED or ERROR."""
    if condition in (TRUE, FALSE):
        return condition
    return apply("=?=", apply("&&", condition, TRUE), TRUE)
