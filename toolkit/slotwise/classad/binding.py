"""Settling what each name in an expression refers to, for one pair of ads."""

from collections import deque
from collections.abc import Iterator
from functools import lru_cache

from slotwise.classad.ad import Ad
from slotwise.classad.evaluator import value_of
from slotwise.classad.functions import SCOPE_READERS, reads_the_outside
from slotwise.classad.parser import MAX_DEPTH, parse
from slotwise.classad.scopes import AD_NAMES, CLOCK_NAME, too_deep
from slotwise.classad.tree import (
    CLOSURE,
    ERROR_LITERAL,
    Apply,
    Attribute,
    Expr,
    Literal,
    Record,
    Variable,
    depth,
    nodes,
    variables,
)
from slotwise.classad.values import as_text
from slotwise.errors import InputError

ABSENT = "absent"
"""The owner of what neither ad can tell: a missing attribute, the clock, chance, a site's map files."""

_MAX_BOUND_DEPTH = MAX_DEPTH + 40
_LookUps = dict[tuple[int, str], Expr | None]
"""By side and name, in the order of asking."""


def bind(tree: Expr, my: Ad, target: Ad) -> Expr:
    """The tree with each attribute replaced by its definition, so that it means the same without the ads.

    Variables in the ads stay. Binding a bound tree changes nothing, so an ad may hold one.
    """
    if isinstance(tree, Literal | Variable):
        return tree
    binder, earlier = _Binder(my, target), _latest_bindings(tree)
    for looked_up, bound in tuple(earlier):
        if binder.would_find(looked_up):
            return bound
    try:
        bound = binder.bound(tree, 0)
    except RecursionError:
        raise too_deep() from None
    if depth(bound) > _MAX_BOUND_DEPTH:
        raise too_deep()
    if not binder.read_whole_ads:
        earlier.appendleft((binder.looked_up, bound))
    return bound


@lru_cache(maxsize=20_000)
def _latest_bindings(_tree: Expr) -> deque[tuple[_LookUps, Expr]]:
    """Most pairs of ads agree on the few attributes that one tree reads."""
    return deque(maxlen=8)


@lru_cache(maxsize=50_000)
def _is_bound(tree: Expr) -> bool:
    if not isinstance(tree, Apply):
        return isinstance(tree, Literal | Variable)
    is_plain = tree.name not in SCOPE_READERS and not reads_the_outside(tree.name, len(tree.operands))
    return tree.name == CLOSURE or (is_plain and all(map(_is_bound, tree.operands)))


def _parsed(text: object) -> Expr:
    try:
        return parse(text) if isinstance(text, str) else ERROR_LITERAL
    except InputError:
        return ERROR_LITERAL


class _Binder:
    def __init__(self, my: Ad, target: Ad) -> None:
        self.ads = my, target
        self.done: dict[tuple[int, Expr], Expr] = {}
        self.open: set[tuple[int, str]] = set()
        self.looked_up: _LookUps = {}
        self.read_whole_ads = False

    def would_find(self, looked_up: _LookUps) -> bool:
        return all(self.ads[side].get(name) is found for (side, name), found in looked_up.items())

    def bound(self, tree: Expr, side: int) -> Expr:
        if _is_bound(tree):
            return tree
        if (side, tree) not in self.done:
            if isinstance(tree, Attribute):
                self.done[side, tree] = self._definition(tree, side)
            else:
                self.done[side, tree] = (
                    self._applied(tree, side) if isinstance(tree, Apply) else self._closed(tree, side)
                )
        return self.done[side, tree]

    def _applied(self, tree: Apply, side: int) -> Expr:
        if reads_the_outside(tree.name, len(tree.operands)):
            return Variable(ABSENT, f"{tree.name}()")
        if tree.name == "eval" and len(tree.operands) == 1:
            source = self.bound(tree.operands[0], side)
            if variables(source):
                return Variable(ABSENT, "eval()")
            return self.bound(_parsed(as_text(value_of(source))), side)
        if tree.name in SCOPE_READERS:
            return self._closed(tree, side)
        bound = []
        for operand in tree.operands:  # A comprehension would take a third of the stack.
            bound.append(self.bound(operand, side))
        return tree if tuple(bound) == tree.operands else Apply(tree.name, tuple(bound))

    def _definition(self, attribute: Attribute, side: int) -> Expr:
        name = attribute.name.lower()
        searched = {"my": [side], "target": [1 - side], "": [side, 1 - side]}[attribute.scope]
        for home in searched:
            found = self.looked_up[home, name] = self.ads[home].get(name)
            if found is not None:
                break
        else:
            return self._closed(attribute, side) if name in AD_NAMES else Variable(ABSENT, attribute.name)
        key = home, name
        if key in self.open:
            return ERROR_LITERAL
        self.open.add(key)
        definition = self.bound(found, home)
        self.open.remove(key)
        return definition

    def _closed(self, tree: Expr, side: int) -> Expr:
        """For a tree whose names are settled only as it runs: the tree, with as much of the ads as it may read."""
        ads, self.read_whole_ads = (self.ads[side], self.ads[1 - side]), True
        reached = list(self._reached(tree))
        names = {name.lower() for node in reached if (name := _name_read(node))}
        defined = {name.lower() for node in reached if isinstance(node, Record) for name, _ in node.fields}
        defined.update(*ads)
        absent = [
            Variable(ABSENT, node.name if isinstance(node, Attribute) else f"{node.name}()")
            for node in reached
            if (isinstance(node, Attribute) and node.name.lower() not in defined | AD_NAMES)
            or (isinstance(node, Apply) and reads_the_outside(node.name, len(node.operands)))
        ]
        if unknowable := [each for each in absent if each.name.endswith("()") or each.name.lower() == CLOCK_NAME]:
            return unknowable[0]
        if reader := _reader_of_any_name(reached, (names & AD_NAMES) - defined):
            if any(variables(value) for ad in ads for value in ad.values()):
                return Variable(ABSENT, reader)
            names = defined
        kept = (Record(tuple((name, value) for name, value in ad.items() if name in names)) for ad in ads)
        return Apply(CLOSURE, (tree, *kept, *absent))

    def _reached(self, tree: Expr) -> Iterator[Expr]:
        """Each part of the tree, and of any attribute of either ad that it may lead to."""
        seen: set[Expr] = set()
        pending = [tree]
        while pending:
            for node in nodes(pending.pop()):
                if node not in seen:
                    seen.add(node)
                    yield node
                    name = _name_read(node).lower()
                    pending.extend(ad[name] for ad in self.ads if name in ad)
                    match node:
                        case Apply("eval", (Literal(text),)):
                            pending.append(_parsed(text))


def _name_read(node: Expr) -> str:
    match node:
        case Attribute(name) | Apply(".", (_, Literal(str(name)))):
            return name
    return ""


def _reader_of_any_name(reached: list[Expr], whole_ads: set[str]) -> str | None:
    """A part that may read attributes which it does not name: a whole ad, or `eval` of computed text."""
    for node in reached:
        match node:
            case Apply("eval", (source,)) if not isinstance(source, Literal):
                return "eval()"
    return min(whole_ads, default=None)
