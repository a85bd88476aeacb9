"""Settling what each name in an expression refers to, for one pair of ads."""

from slotwise.classad.ad import Ad
from slotwise.classad.functions import UNSUPPORTED_FUNCTIONS
from slotwise.classad.parser import MAX_DEPTH, parse
from slotwise.classad.tree import ERROR_LITERAL, Apply, Attribute, Expr, Literal, Record, Variable, depth
from slotwise.errors import InputError

ABSENT = "absent"
"""The owner of what neither ad can tell: a missing attribute, the clock, a function that we cannot evaluate."""

_MAX_CHAIN = 60


def bind(tree: Expr, my: Ad, target: Ad) -> Expr:
    """The tree with each attribute replaced by its definition, so that it means the same without the ads.

    Variables in the ads stay. Binding a bound tree changes nothing, so an ad may hold one.
    """
    bound = _Binder(my, target).bound(tree, 0, frozenset())
    if depth(bound) > 2 * MAX_DEPTH:
        raise _too_deep()
    return bound


def _too_deep() -> InputError:
    return InputError("the attributes that the expression reads nest too deeply", "Simplify them")


class _Binder:
    def __init__(self, my: Ad, target: Ad) -> None:
        self.ads = my, target
        self.done: dict[tuple[int, str], Expr] = {}
        self.open: set[tuple[int, str]] = set()

    def bound(self, tree: Expr, side: int, local_names: frozenset[str]) -> Expr:
        match tree:
            case Attribute(name, scope) if scope or name.lower() not in local_names:
                return self._definition(tree, side)
            case Apply("eval", (Literal(str(text)),)):
                return self.bound(parse(text), side, local_names)
            case Apply(name, _) if name in ("eval", "time") or name in UNSUPPORTED_FUNCTIONS:
                return Variable(ABSENT, f"{name}()")
            case Apply(name, operands):
                bound = tuple(self.bound(operand, side, local_names) for operand in operands)
                return tree if bound == operands else Apply(name, bound)
            case Record(fields):
                inner = local_names | {name.lower() for name, _ in fields}
                return Record(tuple((name, self.bound(value, side, inner)) for name, value in fields))
        return tree

    def _definition(self, attribute: Attribute, side: int) -> Expr:
        name = attribute.name.lower()
        searched = {"my": [side], "target": [1 - side], "": [side, 1 - side]}[attribute.scope]
        home = next((candidate for candidate in searched if name in self.ads[candidate]), None)
        if home is None:
            return Variable(ABSENT, attribute.name)
        key = home, name
        if key in self.open:
            return ERROR_LITERAL
        if key not in self.done:
            if len(self.open) > _MAX_CHAIN:
                raise _too_deep()
            self.open.add(key)
            self.done[key] = self.bound(self.ads[home][name], home, frozenset())
            self.open.remove(key)
        return self.done[key]
