"""The tree-walking evaluator. It knows the whole language, and is the reference for the compiled VM."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from slotwise.classad.ad import Ad, make_ad
from slotwise.classad.functions import call
from slotwise.classad.operators import BINARY_OPERATORS, UNARY_OPERATORS, binary, unary
from slotwise.classad.parser import parse
from slotwise.classad.tree import Apply, Attribute, Expr, Literal, Record, Variable
from slotwise.classad.values import ERROR, UNDEFINED, Special, Value, as_text, as_truth
from slotwise.errors import InputError


def evaluate(
    expr: str, my: Mapping[str, Any] | str | None = None, target: Mapping[str, Any] | str | None = None
) -> Value:
    """Evaluate a ClassAd expression as the HTCondor daemons do.

    `my` and `target` are ads: mappings of Python values, or ClassAd text. The result is a Python value,
    `UNDEFINED` or `ERROR`. An expression that refers to itself gives `ERROR`.

    >>> evaluate("quantize(RequestMemory, {128})", {"RequestMemory": 2100})
    2176
    """
    return value_of(parse(expr), make_ad(my), make_ad(target))


def value_of(
    tree: Expr, my: Ad | None = None, target: Ad | None = None, variables: Mapping[Variable, Value] | None = None
) -> Value:
    """The value of a tree. A variable that is given no value is UNDEFINED."""
    scope = _Scope(my or {}, target or {})
    try:
        return _Walk(variables or {}, scope).value(tree, scope)
    except (_CycleError, RecursionError):  # HTCondor, too, fails the whole evaluation when it gets too deep.
        return ERROR


class _CycleError(Exception):
    pass


@dataclass(frozen=True)
class _Scope:
    my: Ad
    target: Ad
    nested: tuple[Ad, ...] = ()
    """Ads written inside the expression, innermost first."""

    def home_of(self, attribute: Attribute) -> "tuple[Ad, _Scope] | None":
        """The ad that holds the attribute, and the scope in which its expression is read."""
        name = attribute.name.lower()
        if not attribute.scope:
            for level, ad in enumerate(self.nested):
                if name in ad:
                    return ad, _Scope(self.my, self.target, self.nested[level:])
        if attribute.scope != "target" and name in self.my:
            return self.my, _Scope(self.my, self.target)
        if attribute.scope != "my" and name in self.target:
            return self.target, _Scope(self.target, self.my)
        return None


class _Walk:
    def __init__(self, variables: Mapping[Variable, Value], outermost: _Scope) -> None:
        self.variables, self.outermost = variables, outermost
        self.shared: dict[Apply, Value] = {}
        # None marks an attribute that is being evaluated. Keeping the ad alive keeps its id unique.
        self.attributes: dict[tuple[int, int, str], tuple[Ad, Value | None]] = {}

    def value(self, tree: Expr, scope: _Scope) -> Value:
        match tree:
            case Literal(value):
                return value
            case Variable():
                return self.variables.get(tree, UNDEFINED)
            case Attribute():
                return self._attribute(tree, scope)
            case Record(fields):
                inner = _inside(tree, scope)
                return {name: self._attribute(Attribute(name), inner) for name, _ in fields}
        if scope is not self.outermost:
            return self._applied(tree, scope)
        if tree not in self.shared:  # Bound trees use one subtree many times.
            self.shared[tree] = self._applied(tree, scope)
        return self.shared[tree]

    def _attribute(self, attribute: Attribute, scope: _Scope) -> Value:
        home = scope.home_of(attribute)
        if home is None:
            return UNDEFINED
        ad, its_scope = home
        key = id(ad), id(its_scope.target), attribute.name.lower()
        if key not in self.attributes:
            self.attributes[key] = ad, None
            self.attributes[key] = ad, self.value(ad[key[2]], its_scope)
        value = self.attributes[key][1]
        if value is None:
            raise _CycleError
        return value

    def _applied(self, tree: Apply, scope: _Scope) -> Value:
        match tree.name, tree.operands:
            case (("&&" | "||"), (left, right)):
                return self._logical(tree.name == "||", left, right, scope)
            case "ifthenelse", (condition, when_true, when_false):
                truth = as_truth(self.value(condition, scope))
                return truth if isinstance(truth, Special) else self.value(when_true if truth else when_false, scope)
            case "?:", (preferred, fallback):
                value = self.value(preferred, scope)
                return self.value(fallback, scope) if value is UNDEFINED else value
            case "eval", (source,):
                return self._evaluated_text(as_text(self.value(source, scope)), scope)
        values = [self.value(operand, scope) for operand in tree.operands]
        if tree.name in BINARY_OPERATORS:
            return binary(tree.name, *values)
        if tree.name in UNARY_OPERATORS:
            return unary(tree.name, *values)
        return values if tree.name == "{}" else call(tree.name, values)

    def _logical(self, deciding: bool, left: Expr, right: Expr, scope: _Scope) -> Value:
        first = as_truth(self.value(left, scope))
        if first is deciding or first is ERROR:
            return first
        second = as_truth(self.value(right, scope))
        return UNDEFINED if first is UNDEFINED and second is (not deciding) else second

    def _evaluated_text(self, text: str | Special, scope: _Scope) -> Value:
        if isinstance(text, Special):
            return text
        try:
            tree = parse(text)
        except InputError:
            return ERROR
        return self.value(tree, scope)


def _inside(record: Record, scope: _Scope) -> _Scope:
    return _Scope(scope.my, scope.target, ({name.lower(): value for name, value in record.fields}, *scope.nested))
