"""Syntax trees as z3 terms.

A value is a list of cases, each a condition, a type and a term, so that UNDEFINED and ERROR are exact. A real result
is any number within rounding of the exact one. What holds for all of those holds for doubles too.
"""

import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple

import z3

from slotwise.classad.tree import ERROR_LITERAL, Apply, Expr, Literal, Variable, apply, if_then_else, terms
from slotwise.classad.values import ERROR, INT_MAX, UNDEFINED

INT, BOOL, REAL, UNDEF, FAULT = "integer", "boolean", "real", "undefined", "error"
_COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_TYPE_TESTS = {"isundefined": UNDEF, "iserror": FAULT, "isinteger": INT, "isreal": REAL, "isboolean": BOOL}
_EXACT_PARTS = 1024


class UnsupportedError(Exception):
    """The tree has a part, such as text, that has no terms here."""


class Case(NamedTuple):
    when: Any
    kind: str
    term: Any = None


Alternatives = list[Case]


class Encoder:
    """`inputs` are the variables' values. `facts` must be asserted, and where `unsure` holds the terms may be wrong."""

    def __init__(self, context: Any, inputs: Mapping[Variable, Alternatives]) -> None:
        self._context, self._always, self._never = context, z3.BoolVal(True, context), z3.BoolVal(False, context)
        self._done: dict[Expr, Alternatives] = {**inputs}  # type: ignore[dict-item]
        self.facts: list[Any] = []
        self.unsure: list[Any] = []

    def cases(self, tree: Expr) -> Alternatives:
        if tree not in self._done:
            found = self._applied(tree) if isinstance(tree, Apply) else self._literal(tree)
            self._done[tree] = _merged(found)
        return self._done[tree]

    def is_true(self, tree: Expr) -> Any:
        if isinstance(tree, Apply) and tree.name == "&&":
            return z3.And(*map(self.is_true, terms("&&", tree)))
        return self._any([z3.And(when, term != 0) for when, _, term in self.cases(tree) if term is not None])

    def _any(self, conditions: list[Any]) -> Any:
        return self._never if not conditions else conditions[0] if len(conditions) == 1 else z3.Or(*conditions)

    def _has(self, tree: Expr, kind: str) -> Any:
        return self._any([case.when for case in self.cases(tree) if case.kind == kind])

    def _is_false(self, tree: Expr) -> Any:
        return self._any([z3.And(when, term == 0) for when, _, term in self.cases(tree) if term is not None])

    def _truth(self, condition: Any) -> Case:
        return Case(self._always, BOOL, z3.If(condition, 1, 0, self._context))

    def _literal(self, tree: Expr) -> Alternatives:
        value = tree.value if isinstance(tree, Literal) else None
        if value is UNDEFINED or value is ERROR:
            return [Case(self._always, UNDEF if value is UNDEFINED else FAULT)]
        if isinstance(value, int):
            return [Case(self._always, BOOL if isinstance(value, bool) else INT, z3.IntVal(int(value), self._context))]
        if isinstance(value, float) and abs(value) < 1e100:
            return [Case(self._always, REAL, z3.RealVal(Fraction(value), self._context))]
        raise UnsupportedError

    def _applied(self, tree: Apply) -> Alternatives:
        match tree.name, tree.operands:
            case "ifthenelse", (test, yes, no):
                faults = [case for case in self.cases(test) if case.term is None]
                return (
                    _under(self.is_true(test), self.cases(yes)) + _under(self._is_false(test), self.cases(no)) + faults
                )
            case "?:", (first, second):
                defined = [case for case in self.cases(first) if case.kind != UNDEF]
                return defined + _under(self._has(first, UNDEF), self.cases(second))
            case "=?=", (Apply("&&", (test, Literal(True))), Literal(True)):
                return [self._truth(self.is_true(test))]
            case (("&&" | "||"), (left, right)):
                return self._logical(tree.name == "||", left, right)
            case (("=?=" | "=!="), (left, right)):
                pairs = [(a, b) for a in self.cases(left) for b in self.cases(right) if a.kind == b.kind]
                same = self._any([z3.And(a.when, b.when, a.term is None or a.term == b.term) for a, b in pairs])
                return [self._truth(same if tree.name == "=?=" else z3.Not(same))]
            case name, (operand,) if name in _TYPE_TESTS:
                return [self._truth(self._has(operand, _TYPE_TESTS[name]))]
            case "quantize", (value, Apply("{}", rungs)) if rungs:
                ladder: Expr = apply("quantize", value, rungs[-1])
                for rung in reversed(rungs):
                    ladder = if_then_else(apply("?:", apply("<=", value, rung), ERROR_LITERAL), rung, ladder)
                return self.cases(ladder)
            case (("min" | "max"), (Apply("{}", (first, *others)),)):
                return reduce(
                    lambda best, item: self._extreme(tree.name, best, self.cases(item)), others, self._listed(first)
                )
            case name, (left, right) if name in (*_COMPARISONS, *_ARITHMETIC, "/", "%", "quantize"):
                return _strict(
                    lambda a, b: self._binary(name, a, b), name == "quantize", self.cases(left), self.cases(right)
                )
            case (("floor" | "ceil" | "ceiling"), (Apply("/", (top, Literal(float(step)))),)) if self._is_exact(
                top, step
            ):
                return _strict(lambda case: self._in_steps(tree.name, case, int(step)), True, self.cases(top))
            case name, (operand,) if name in ("!", "neg", "int", "real", "floor", "ceil", "ceiling", "round"):
                refuses_undefined = name in ("floor", "ceil", "ceiling", "round")
                return _strict(lambda case: self._unary(name, case), refuses_undefined, self.cases(operand))
        raise UnsupportedError

    def _is_exact(self, top: Expr, step: float) -> bool:
        """A quotient of two integers is never rounded onto or past an integer."""
        return step >= 1 and step.is_integer() and all(case.kind != REAL for case in self.cases(top))

    def _in_steps(self, name: str, case: Case, step: int) -> Alternatives:
        self.unsure.append(z3.And(case.when, z3.Abs(case.term) >= 2**52))
        return [Case(self._always, INT, case.term / step if name == "floor" else -(-case.term / step))]

    def _logical(self, is_or: bool, left: Expr, right: Expr) -> Alternatives:
        decides = self.is_true if is_or else self._is_false
        is_fault = z3.Or(self._has(left, FAULT), z3.And(z3.Not(decides(left)), self._has(right, FAULT)))
        is_decided = z3.Or(decides(left), decides(right))
        is_open = z3.And(z3.Not(is_decided), z3.Or(self._has(left, UNDEF), self._has(right, UNDEF)))
        truth = self._truth(is_decided if is_or else z3.Not(is_decided))
        sound = [Case(is_open, UNDEF), truth._replace(when=z3.Not(is_open))]
        return [Case(is_fault, FAULT), *_under(z3.Not(is_fault), sound)]

    def _listed(self, item: Expr) -> Alternatives:
        if any(case.kind == BOOL for case in self.cases(item)):
            raise UnsupportedError
        return self.cases(item)

    def _extreme(self, name: str, best: Alternatives, other: Alternatives) -> Alternatives:
        found = []
        for a, b in ((a, b) for a in best for b in other):
            if BOOL in (a.kind, b.kind):
                raise UnsupportedError
            if a.term is None or b.term is None:  # UNDEFINED is skipped.
                case = a if a.kind == FAULT or b.kind == UNDEF else b
            else:
                term = z3.If((a.term < b.term) == (name == "min"), a.term, b.term)
                case = Case(None, REAL if REAL in (a.kind, b.kind) else INT, term)
            found.append(case._replace(when=z3.And(a.when, b.when)))
        return _merged(found)

    def _binary(self, name: str, left: Case, right: Case) -> Alternatives:
        a, b, always = left.term, right.term, self._always
        if name in _COMPARISONS:
            return [self._truth(getattr(operator, _COMPARISONS[name])(a, b))]
        if REAL in (left.kind, right.kind):
            return self._on_reals(name, _as_real(a), _as_real(b), z3.And(left.when, right.when))
        if name in _ARITHMETIC:
            result = _ARITHMETIC[name](a, b)
            self.unsure.append(z3.And(left.when, right.when, z3.Abs(result) > INT_MAX))
            return [Case(always, INT, result)]
        if name == "quantize":
            if BOOL in (left.kind, right.kind):
                raise UnsupportedError
            return [Case(always, INT, z3.If(b == 0, a, _quotient(a + b - 1, b) * b))]
        return [Case(b == 0, FAULT), Case(b != 0, INT, _quotient(a, b) if name == "/" else a - _quotient(a, b) * b)]

    def _on_reals(self, name: str, a: Any, b: Any, when: Any) -> Alternatives:
        if name == "%":
            return [Case(self._always, FAULT)]
        if name in _ARITHMETIC:
            return [Case(self._always, REAL, self._rounded(_ARITHMETIC[name](a, b), when))]
        self.unsure.append(z3.And(when, z3.Abs(b) <= 1e-8))
        quotient = self._rounded(a / b, when)
        return [Case(self._always, REAL, quotient if name == "/" else self._rounded(_ceiling(quotient) * b, when))]

    def _rounded(self, exact: Any, when: Any) -> Any:
        """Rounding is slight, and never passes a multiple of 1/1024, since those are doubles themselves."""
        result, parts = z3.FreshReal(ctx=self._context), exact * _EXACT_PARTS
        is_small = z3.Abs(exact) < 2**42
        self.unsure.append(z3.And(when, z3.Not(is_small)))
        self.facts += [z3.Abs(result - exact) * 2**53 <= z3.Abs(exact)]
        self.facts += [z3.ToInt(parts) <= result * _EXACT_PARTS, result * _EXACT_PARTS <= _ceiling(parts)]
        return result

    def _unary(self, name: str, case: Case) -> Alternatives:
        term, always = case.term, self._always
        if name == "!":
            return [self._truth(term == 0)]
        if name == "neg":
            return [Case(always, FAULT) if case.kind == BOOL else Case(always, case.kind, -term)]
        if name == "real" or case.kind != REAL:
            return [Case(always, REAL, _as_real(term)) if name == "real" else Case(always, INT, term)]
        nearest = z3.ToInt(term + 0.5)
        wholes = {
            "floor": z3.ToInt(term),
            "int": z3.If(term >= 0, z3.ToInt(term), _ceiling(term)),
            "round": z3.If(nearest == term + 0.5, nearest - nearest % 2, nearest),
        }
        return [Case(always, INT, wholes.get(name, _ceiling(term)))]


def _strict(operation: Callable[..., Alternatives], refuses_undefined: bool, *operands: Alternatives) -> Alternatives:
    """ERROR beats UNDEFINED, which beats a value."""
    combinations = [[case] for case in operands[0]]
    for others in operands[1:]:
        combinations = [[*some, case] for some in combinations for case in others]
    found: Alternatives = []
    for cases in combinations:
        when, kinds = z3.And(*(case.when for case in cases)), {case.kind for case in cases}
        if kinds.isdisjoint((FAULT, UNDEF)):
            found += _under(when, operation(*cases))
        else:
            found.append(Case(when, FAULT if FAULT in kinds or refuses_undefined else UNDEF))
    return found


def _under(condition: Any, cases: Alternatives) -> Alternatives:
    return [case._replace(when=z3.And(condition, case.when)) for case in cases]


def _merged(cases: Alternatives) -> Alternatives:
    """One case of each type."""
    by_kind: dict[str, Case] = {}
    for case in cases:
        if z3.is_false(when := z3.simplify(case.when)):
            continue
        if (other := by_kind.get(case.kind)) is None:
            by_kind[case.kind] = case._replace(when=when)
        else:
            term = None if case.term is None else z3.If(when, case.term, other.term)
            by_kind[case.kind] = Case(z3.Or(when, other.when), case.kind, term)
    found = list(by_kind.values())
    return [found[0]._replace(when=z3.BoolVal(True, found[0].when.ctx))] if len(found) == 1 else found


def _as_real(term: Any) -> Any:
    return z3.ToReal(term) if z3.is_int(term) else term


def _ceiling(term: Any) -> Any:
    return -z3.ToInt(-term)


def _quotient(a: Any, b: Any) -> Any:
    """Toward zero. z3's own division leaves a remainder that is never negative."""
    return z3.If(a >= 0, a / b, -(-a / b))
