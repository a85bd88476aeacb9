"""Syntax trees. Each distinct node exists once, so that comparing two, or finding one in a cache, takes no walk."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from threading import Lock
from typing import Any, Self, TypeAlias
from weakref import WeakValueDictionary

from slotwise.classad.values import ERROR, UNDEFINED, Scalar

_NODES: "WeakValueDictionary[object, Any]" = WeakValueDictionary()
_MAKING = Lock()
_NO_VARIABLES: "frozenset[Variable]" = frozenset()


class _Node:
    __match_args__: tuple[str, ...]

    @classmethod
    def _made(cls, key: object, **parts: object) -> Self:
        node = object.__new__(cls)
        for name, part in parts.items():
            object.__setattr__(node, name, part)
        with _MAKING:
            return _NODES.setdefault(key, node)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, name) for name in self.__match_args__)


@dataclass(frozen=True, eq=False, init=False)
class Literal(_Node):
    value: Scalar

    def __new__(cls, value: Scalar) -> Self:
        # Python holds 1, 1.0 and True equal, and NaN unequal to itself. ClassAds need neither.
        return _NODES.get(key := repr(value)) or cls._made(key, value=value)


@dataclass(frozen=True, eq=False, init=False)
class Attribute(_Node):
    """A name as written, still to be looked up. `scope` is "my", "target", or empty for one and then the other."""

    name: str
    scope: str

    def __new__(cls, name: str, scope: str = "") -> Self:
        return _NODES.get(key := (cls, name, scope)) or cls._made(key, name=name, scope=scope)


@dataclass(frozen=True, eq=False, init=False)
class Variable(_Node):
    """An attribute whose owner is settled but whose value is supplied later: a column, or a replay's state."""

    owner: str
    name: str

    def __new__(cls, owner: str, name: str) -> Self:
        return _NODES.get(key := (cls, owner, name)) or cls._made(key, owner=owner, name=name)


class Parameter(Variable):
    """Stands for a text or a positive number in which trees that are otherwise alike differ."""


@dataclass(frozen=True, eq=False, init=False)
class Apply(_Node):
    """An operator or a function, by its symbol or its lower-case name, with its operands.

    Besides the infix symbols there are "neg", "pos", "{}" for a list, "[]" for a subscript and "." for an
    attribute of a nested ad. `c ? a : b` is "ifthenelse".
    """

    name: str
    operands: "tuple[Expr, ...]"
    depth: int = field(init=False, repr=False)
    variables: frozenset[Variable] = field(init=False, repr=False)

    def __new__(cls, name: str, operands: "tuple[Expr, ...]") -> Self:
        if node := _NODES.get(key := (name, operands)):
            return node
        # Worked out once: rules share subtrees, and walking each use again would take exponential time.
        deepest, read = max(map(depth, operands), default=0), _NO_VARIABLES.union(*map(variables, operands))
        return cls._made(key, name=name, operands=operands, depth=deepest + 1, variables=read or _NO_VARIABLES)


@dataclass(frozen=True, eq=False, init=False)
class Record(_Node):
    """A nested ad."""

    fields: "tuple[tuple[str, Expr], ...]"

    def __new__(cls, fields: "tuple[tuple[str, Expr], ...]") -> Self:
        return _NODES.get(key := (cls, fields)) or cls._made(key, fields=fields)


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
    if isinstance(tree, Apply):
        return tree.depth
    return 1 + max(map(depth, children(tree)), default=0) if isinstance(tree, Record) else 1


def variables(tree: Expr) -> frozenset[Variable]:
    if isinstance(tree, Apply):
        return tree.variables
    if isinstance(tree, Variable):
        return frozenset([tree])
    return _NO_VARIABLES.union(*map(variables, children(tree))) if isinstance(tree, Record) else _NO_VARIABLES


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
    attributes = frozenset[Attribute]().union(*map(_attributes_in, trees))
    return {node.name.lower() for node in attributes if not scopes or node.scope in scopes}


@lru_cache(maxsize=20_000)
def _attributes_in(tree: Expr) -> frozenset[Attribute]:
    return frozenset(node for node in nodes(tree) if isinstance(node, Attribute))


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
