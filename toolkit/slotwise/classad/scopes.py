"""Ads during an evaluation: where a name is looked for, and each attribute's value, worked out when first asked for."""

from collections.abc import Callable, Iterator, Mapping

from slotwise.classad.ad import Ad
from slotwise.classad.tree import Attribute, Expr, Record, apply
from slotwise.classad.values import UNDEFINED, Value
from slotwise.errors import InputError

AD_NAMES = frozenset(["my", "self", "parent", "root", "toplevel", "target", "other"])
"""Names that stand for a whole ad, unless an attribute has them."""
CLOCK_NAME = "currenttime"


class CycleError(Exception):
    """An attribute needs its own value. HTCondor fails the whole evaluation."""


def too_deep() -> InputError:
    return InputError("the attributes that the expression reads nest too deeply", "Simplify them")


class Scope(Mapping[str, Value]):
    """An ad, with its place among the others."""

    def __init__(self, fields: Ad, evaluate: "Callable[[Expr, Scope], Value]", parent: "Scope | None" = None) -> None:
        self.fields, self.parent, self._evaluate = fields, parent, evaluate
        self.top: Scope = self if parent is None else parent.top
        self.fallback: Scope | None = None
        """Where a bare name is looked for last. For an outermost ad, this is its TARGET."""
        self.worked_out: dict[Expr, Value] = {}
        self._spellings: Mapping[str, str] = {}
        self._values: dict[str, Value | None] = {}

    def nested(self, record: Record) -> "Scope":
        inner = Scope({name.lower(): value for name, value in record.fields}, self._evaluate, self)
        inner._spellings = {name.lower(): name for name, _ in reversed(record.fields)}
        return inner

    def as_context(self, sees_target: bool) -> "Scope":
        """The same nested ad, able to see TARGET's attributes by their bare names."""
        context = Scope(self.fields, self._evaluate, self.parent)
        context.fallback = self.top.fallback if sees_target else None
        return context

    def __len__(self) -> int:
        return len(self.fields)

    def __iter__(self) -> Iterator[str]:
        return (self._spellings.get(name, name) for name in self.fields)

    def __getitem__(self, name: str) -> Value:
        name = name.lower()
        if name not in self._values:
            tree = self.fields[name]
            self._values[name] = None
            self._values[name] = self._evaluate(tree, self)
        if (value := self._values[name]) is None:
            raise CycleError
        return value

    def home_of(self, attribute: Attribute) -> "Scope | None":
        """The ad that holds the attribute."""
        name = attribute.name.lower()
        home = self.top.fallback if attribute.scope == "target" else self
        while home is not None and name not in home.fields:
            home = home.parent
        if home is None and not attribute.scope and self.fallback is not None and name in self.fallback.fields:
            return None if name in AD_NAMES else self.fallback
        return home

    def look_up(self, attribute: Attribute) -> Value:
        if (home := self.home_of(attribute)) is not None:
            return home[attribute.name]
        if attribute.name.lower() == CLOCK_NAME:
            return self._evaluate(apply("time"), self)
        start = self.top.fallback if attribute.scope == "target" else self
        named = None if start is None else start._named_ad(attribute.name.lower())
        return UNDEFINED if named is None else named

    def _named_ad(self, name: str) -> "Scope | None":
        target = self.top.fallback or None
        # In a match, the root is an ad of HTCondor's own, around both.
        root = Scope({}, self._evaluate) if target else self.top
        ads = {"my": self, "self": self, "parent": self.parent, "target": target, "other": target}
        return (ads | {"root": root, "toplevel": root}).get(name)


def matched(my: Ad, target: Ad, evaluate: Callable[[Expr, Scope], Value]) -> Scope:
    """MY, in a match with TARGET."""
    own, other = Scope(my, evaluate), Scope(target, evaluate)
    own.fallback, other.fallback = other, own
    return own
