"""The tree-walking evaluator. It knows the whole language, and is the reference for the compiled VM."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from slotwise.classad.ad import Ad, as_tree, make_ad
from slotwise.classad.functions import SCOPE_READERS, call
from slotwise.classad.operators import BINARY_OPERATORS, UNARY_OPERATORS, binary, unary
from slotwise.classad.parser import NestingError, parse
from slotwise.classad.patterns import search
from slotwise.classad.scopes import AD_NAMES, CLOCK_NAME, CycleError, Scope, matched, too_deep
from slotwise.classad.times import RelativeTime
from slotwise.classad.tree import CLOSURE, Apply, Attribute, Expr, Literal, Record, Variable, nodes
from slotwise.classad.unparser import unparse
from slotwise.classad.values import ERROR, UNDEFINED, ComputedList, Special, Value, as_text, as_truth, truncated
from slotwise.errors import InputError

MAX_WORK = 10_000_000
"""For one evaluation. Each character that a function makes counts one."""
_STEP = 200
"""The work of an element of a list, a nested ad or an `eval`: these can multiply one another."""


def evaluate(
    expr: str, my: Mapping[str, Any] | str | None = None, target: Mapping[str, Any] | str | None = None
) -> Value:
    """Evaluate a ClassAd expression as the HTCondor daemons do.

    Args:
        expr: the expression's text.
        my: the ad that holds it: a mapping of Python values, or ClassAd text.
        target: the other ad, likewise.

    Returns:
        A Python value, `UNDEFINED` or `ERROR`. An expression that refers to itself gives `ERROR`.

    >>> import slotwise as sw
    >>> sw.evaluate("quantize(RequestMemory, {128})", {"RequestMemory": 2100})
    2176
    """
    return value_of(parse(expr), make_ad(my), make_ad(target))


def value_of(
    tree: Expr, my: Ad | None = None, target: Ad | None = None, variables: Mapping[Variable, Value] | None = None
) -> Value:
    """The value of a tree. A variable that is given no value is UNDEFINED."""
    if isinstance(tree, Literal):
        return tree.value
    walk = _Walk(variables or {}, my or {}, target or {})
    try:
        return walk.plain(walk.value(tree, walk.outermost))
    except CycleError:
        return ERROR
    except RecursionError:
        raise too_deep() from None


def _as_element(value: Value) -> Value:
    """HTCondor builds a list from literals, and the literal of a relative time is a real."""
    return float(truncated(value.seconds)) if isinstance(value, RelativeTime) else value


class _Walk:
    def __init__(self, variables: Mapping[Variable, Value], my: Ad, target: Ad) -> None:
        self.variables, self.outermost = variables, matched(my, target, self.value)
        self.work = 0
        self._levels_out_of_match = 0

    def value(self, tree: Expr, scope: Scope) -> Value:
        if isinstance(tree, Apply):
            if tree not in scope.worked_out:  # Bound trees use one subtree many times.
                scope.worked_out[tree] = self._applied(tree, scope)
            return scope.worked_out[tree]
        if isinstance(tree, Literal):
            return tree.value
        if isinstance(tree, Variable):
            return self._in_scope(self.variables.get(tree, UNDEFINED), scope)
        if isinstance(tree, Attribute):
            return scope.look_up(tree)
        self._spend(_STEP)
        return scope.nested(tree)

    def plain(self, value: Value) -> Value:
        """The value as Python's own lists and dicts."""
        if isinstance(value, list | Scope):
            self._spend(_STEP * len(value))
        if isinstance(value, list):
            return [self.plain(item) for item in value]
        return {name: self.plain(item) for name, item in value.items()} if isinstance(value, Scope) else value

    def _spend(self, work: int) -> None:
        self.work += work
        if self.work > MAX_WORK:
            raise InputError("the expression makes too much text or too many lists", "Look for a part that doubles")

    @contextmanager
    def _out_of_match(self) -> Iterator[None]:
        """HTCondor starts afresh for each ad of a list, and then no longer knows that it is in a match."""
        self._levels_out_of_match += 1
        yield
        self._levels_out_of_match -= 1

    def _in_scope(self, value: Value, scope: Scope) -> Value:
        """Python's dicts as nested ads."""
        return self.value(as_tree(value), scope.top) if type(value) in (list, dict) else value

    def _applied(self, tree: Apply, scope: Scope) -> Value:
        match tree.name, tree.operands:
            case (("&&" | "||"), (left, right)):
                deciding, first = tree.name == "||", as_truth(self.value(left, scope))
                if first is deciding or first is ERROR:
                    return first
                second = as_truth(self.value(right, scope))
                return UNDEFINED if first is UNDEFINED and second is (not deciding) else second
            case "ifthenelse", (condition, when_true, when_false):
                truth = as_truth(self.value(condition, scope))
                return truth if isinstance(truth, Special) else self.value(when_true if truth else when_false, scope)
            case "?:", (preferred, fallback):
                value = self.value(preferred, scope)
                return self.value(fallback, scope) if value is UNDEFINED else value
            case name, _ if name in SCOPE_READERS or name == CLOSURE:
                return self._read_scopes(tree, scope)
        values = []
        for operand in tree.operands:  # A comprehension would take a third of the stack.
            values.append(self.value(operand, scope))
        if tree.name in BINARY_OPERATORS:
            return binary(tree.name, *values)
        if tree.name in UNARY_OPERATORS:
            return unary(tree.name, *values)
        if tree.name == "{}":
            return values
        result = call(tree.name, values)
        if isinstance(result, str | ComputedList):
            self._spend(len(result) if isinstance(result, str) else sum(_STEP + len(str(item)) for item in result))
        return self._in_scope(result, scope) if isinstance(result, dict) else result

    def _read_scopes(self, tree: Apply, scope: Scope) -> Value:
        match tree.name, tree.operands:
            case name, (inner, Record(my), Record(target), *_) if name == CLOSURE:
                return self.value(inner, matched(dict(my), dict(target), self.value))
            case ".", (owner, Literal(str(name))):
                return self._selected(self.value(owner, scope), name)
            case "eval", (source,):
                return self._evaluated_text(as_text(self.value(source, scope)), scope)
            case "unparse", (Attribute(name, prefix),):
                return unparse(scope.fields[name.lower()]) if not prefix and name.lower() in scope.fields else ""
            case "unresolved", (Attribute() as attribute, *patterns) if len(patterns) < 2:
                return self._unresolved(attribute, [self.value(pattern, scope) for pattern in patterns], scope)
            case "evalineachcontext", (inner, ads):
                return self._in_each(inner, self.value(ads, scope), scope)
            case "countmatches", (inner, ads):
                results = self._in_each(inner, self.value(ads, scope), scope)
                if isinstance(results, list):
                    return sum(as_truth(result) is True for result in results)
                return 0 if results is UNDEFINED else ERROR
        return ERROR

    def _selected(self, owner: Value, name: str) -> Value:
        if isinstance(owner, list):
            self._spend(_STEP * len(owner))
            with self._out_of_match():
                return [_as_element(self._selected(item, name)) for item in owner]
        if isinstance(owner, Scope):
            return owner.look_up(Attribute(name, "my"))
        return UNDEFINED if owner is UNDEFINED else ERROR

    def _evaluated_text(self, text: str | Special, scope: Scope) -> Value:
        if isinstance(text, Special):
            return ERROR
        self._spend(_STEP + 10 * len(text))
        try:
            tree = parse(text)
        except NestingError:
            raise
        except InputError:
            return ERROR
        return self.value(tree, scope)

    def _in_each(self, tree: Expr, ads: Value, scope: Scope) -> Value:
        """An attribute stands for its expression, which is then read inside each ad."""
        if not isinstance(ads, list):
            return UNDEFINED if ads is UNDEFINED else ERROR
        if isinstance(tree, Attribute) and (home := scope.home_of(tree)) is not None:
            tree = home.fields[tree.name.lower()]
        self._spend(_STEP * len(ads))
        results = ComputedList()
        for ad in ads:
            if isinstance(ad, Scope):
                context = ad.as_context(sees_target=not self._levels_out_of_match)
                with self._out_of_match():
                    results.append(_as_element(self.value(tree, context)))
            else:
                results.append(UNDEFINED if ad is UNDEFINED else ERROR)
        return results

    def _unresolved(self, attribute: Attribute, patterns: list[Value], scope: Scope) -> Value:
        """The names that an attribute's expression reads and its own ad lacks; or whether one matches a pattern."""
        if (home := scope.home_of(attribute)) is None:
            return UNDEFINED
        missing: dict[str, str] = {}
        seen, pending = set(), [home.fields[attribute.name.lower()]]
        while pending:
            for node in nodes(pending.pop()):
                if isinstance(node, Apply) and node.name == ".":
                    owner = self.value(node.operands[0], home)
                    if owner is UNDEFINED:
                        missing.setdefault(unparse(node).lower(), unparse(node))
                    elif not isinstance(owner, Scope):
                        return False if patterns else ""
                if isinstance(node, Attribute) and node not in seen:
                    seen.add(node)
                    found = home.home_of(Attribute(node.name, node.scope or "my"))
                    if found is not None:
                        pending.append(found.fields[node.name.lower()])
                    elif node.name.lower() not in (*AD_NAMES, CLOCK_NAME):
                        missing.setdefault(node.name.lower(), node.name)
        names = [missing[name] for name in sorted(missing)]
        if not patterns:
            return ",".join(names)
        if not isinstance(pattern := patterns[0], str) or search(pattern, "", "i") is ERROR:
            return ERROR
        return any(search("(*NOTEMPTY)" + pattern, name, "i") for name in names)
