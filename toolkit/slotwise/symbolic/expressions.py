"""ClassAd syntax trees as SymPy expressions. They are built node by node: no text ever reaches sympify."""

import math
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any

import sympy
from sympy.printing.latex import LatexPrinter

from slotwise.classad.evaluator import value_of
from slotwise.classad.simplify import number_type
from slotwise.classad.tree import UNDEFINED_LITERAL, Apply, Attribute, Expr, Literal, Variable, apply, nodes
from slotwise.classad.unparser import unparse

MAX_NODES = 150
"""Past this, a formula is too large to read when typeset, and SymPy gets slow."""

_RELATIONS = {"<": sympy.Lt, "<=": sympy.Le, ">": sympy.Gt, ">=": sympy.Ge, "==": sympy.Eq, "!=": sympy.Ne}
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": sympy.Add,
    "*": sympy.Mul,
    "-": lambda left, right: left - right,
}
_MAX_SHOWN_RUNGS = 8
_IN_SYMPY = threading.Lock()
"""The explorer typesets on several threads, and SymPy is not safe on two at once."""
_TEX_SPELLINGS = {"<": r"\lt ", ">": r"\gt ", "^": r"\wedge ", "~": r"\sim "} | {sign: f"\\{sign}" for sign in "_%&{}"}


def to_sympy(tree: Expr) -> Any:
    """The tree as mathematics. Attributes are positive integers; what has no counterpart stays an opaque function."""
    match tree:
        case Attribute(name) | Variable(_, name):
            return sympy.Symbol(name, integer=True, positive=True)
        case Literal(int(number)):
            return sympy.Integer(int(number))
        case Literal(float(number)) if math.isfinite(number):
            return sympy.Float(number)
        case Apply():
            return _applied(tree)
    return sympy.Symbol(unparse(tree))


def typeset(tree: Expr, spelled: Mapping[str, str | int] | None = None) -> str:
    """LaTeX for the tree. `spelled` has words or numbers to print for its symbols, and nothing is then worked out."""
    if sum(1 for _ in nodes(tree)) > MAX_NODES:
        return r"\text{(too long to typeset)}"
    try:
        with _IN_SYMPY:
            return _latex(to_sympy(tree), spelled or {})
    except (ArithmeticError, AttributeError, NotImplementedError, RecursionError, TypeError, ValueError):
        return _upright(unparse(tree))  # SymPy cannot build or print some nested cases.


class _Printer(LatexPrinter):
    """SymPy brackets every term that has a remainder somewhere in it, and not the remainder's own operands."""

    def _print_Float(self, number: Any) -> str:
        return str(super()._print_Float(number)).removesuffix(".0")

    def _needs_add_brackets(self, term: Any) -> bool:
        return isinstance(term, sympy.Mod) or bool(term.is_Add or term.is_Relational)

    def _needs_mul_brackets(self, term: Any, first: bool = False, last: bool = False) -> bool:
        is_enclosed = isinstance(term, sympy.floor | sympy.ceiling | trunc | sympy.Min | sympy.Max | sympy.Piecewise)
        return not is_enclosed and bool(super()._needs_mul_brackets(term, first, last))

    def _print_Mod(self, remainder: Any) -> str:
        parts = (self._print(each) if each.is_Atom else self._add_parens(self._print(each)) for each in remainder.args)
        return r" \bmod ".join(parts)


class _PlainPrinter(_Printer):
    """For arithmetic in which nothing is below zero, so that rounding toward zero is rounding down."""

    def _as_ordered_terms(self, total: Any, order: Any = None) -> list[Any]:
        return sorted(super()._as_ordered_terms(total, order), key=lambda term: term.could_extract_minus_sign())

    def _print_trunc(self, rounded: Any, exp: str | None = None) -> str:
        return str(self._print_floor(rounded, exp))

    def _print_Integer(self, number: Any) -> str:
        return _spelling(int(number))


def _spelling(word: str | int) -> str:
    return _upright(word) if isinstance(word, str) else f"{word:,}".replace(",", "{,}")


def _latex(expression: Any, spelled: Mapping[str, str | int]) -> str:
    names = {symbol: _spelling(spelled.get(symbol.name, symbol.name)) for symbol in expression.free_symbols}
    settings = {"symbol_names": names, "mul_symbol": "dot", "full_prec": False, "max": 20}
    if spelled:
        printed: str = _PlainPrinter(settings | {"mul_symbol": "times"}).doprint(expression)
        printed = printed.replace(r" \wedge ", r" \text{ and } ").replace(r" \vee ", r" \text{ or } ")
        return printed.replace(", ", r",\;\; ")  # Or a list's comma would read as one of thousands.
    # Cases repeat their subject on every line, so it gets a letter.
    repeated = [symbol for symbol in names if expression.has(sympy.Piecewise) and expression.count(symbol) > 2]
    letters = dict(zip(sorted(repeated, key=str), "xyz", strict=False))
    lines = [_Printer(settings | {"symbol_names": names | letters}).doprint(expression)]
    lines += [f"{letter} = {names[symbol]}" for symbol, letter in letters.items()]
    return r"\begin{array}{l}" + r"\\".join(lines) + r"\end{array}" if letters else lines[0]


def _upright(name: str) -> str:
    """A user's text as TeX text. Nothing in it can act as markup."""
    spelled = re.sub(r"[^A-Za-z0-9.,:@\"()*/+=?!|[\]-]", lambda other: _TEX_SPELLINGS.get(other[0], r"\ "), name)
    return rf"\mathrm{{{spelled}}}"


def _applied(tree: Apply) -> Any:
    match tree.name, tree.operands:
        case "ifthenelse", (condition, when_true, when_false):
            return _either(_condition(condition), to_sympy(when_true), to_sympy(when_false))
        case "quantize", (value, Apply("{}", rungs)) if 0 < len(rungs) <= _MAX_SHOWN_RUNGS:
            amount, sizes = to_sympy(value), [to_sympy(rung) for rung in rungs]
            beyond = _rounded_up(amount, sizes[-1], True)
            if len(sizes) == 1 and amount.is_positive:
                return beyond
            return sympy.Piecewise(*((size, _relation("<=", amount, size)) for size in sizes), (beyond, True))
        case "quantize", (value, step) if not (isinstance(step, Apply) and step.name == "{}"):
            return _rounded_up(to_sympy(value), to_sympy(step), number_type(tree) is float)
        case "?:", (preferred, fallback):
            is_set = _condition(apply("=!=", preferred, UNDEFINED_LITERAL))
            return _either(is_set, to_sympy(preferred), to_sympy(fallback))
        case (("min" | "max"), (Apply("{}", items),)) if items:
            return (sympy.Min if tree.name == "min" else sympy.Max)(*map(to_sympy, items), evaluate=False)
        case name, _ if name in _RELATIONS or name in ("&&", "||", "!", "=?=", "=!="):
            return sympy.Piecewise((1, _condition(tree)), (0, True))
    operands = [to_sympy(operand) for operand in tree.operands]
    match tree.name, operands:
        case name, [left, right] if name in _ARITHMETIC:
            return _ARITHMETIC[name](left, right)
        case "/", [left, right] if not right.is_zero and number_type(tree):
            return trunc(left / right) if number_type(tree) is int else left / right
        case "%", [left, right] if not right.is_zero:
            is_plain = left.is_nonnegative and right.is_nonnegative
            return sympy.Mod(left, right) if is_plain else left - right * trunc(left / right)
        case "neg", [operand]:
            return -operand
        case "int", [operand]:
            return trunc(operand)
        case "real", [operand]:
            return operand
        case "floor", [operand]:
            return sympy.floor(operand)
        case (("ceil" | "ceiling"), [operand]):
            return sympy.ceiling(operand)
        case "pow", [base, exponent] if not exponent.is_number or abs(exponent) <= 64:
            return sympy.Pow(base, exponent, evaluate=False)
    return sympy.Function(tree.name)(*operands) if tree.name.isidentifier() else sympy.Symbol(unparse(tree))


def _either(condition: Any, when_true: Any, when_false: Any) -> Any:
    """SymPy's merging of nested cases can take minutes, so they stay as they are written."""
    if condition in (sympy.true, sympy.false):
        return when_true if condition == sympy.true else when_false
    return sympy.Piecewise((when_true, condition), (when_false, True), evaluate=False)


class trunc(sympy.Function):  # SymPy prints a function under the name of its class.
    """Rounding toward zero, as in a ClassAd's division."""

    is_integer = True

    @classmethod
    def eval(cls, number: Any) -> Any:
        if number.is_nonnegative:
            return sympy.floor(number)
        return sympy.ceiling(number) if number.is_nonpositive else None


def _rounded_up(amount: Any, step: Any, is_ceiling: bool) -> Any:
    """Below zero, HTCondor's arithmetic on integers is no ceiling."""
    if step.is_zero:
        return amount
    if (step.is_nonnegative and (is_ceiling or amount.is_nonnegative)) or not (amount.is_integer and step.is_integer):
        return step * sympy.ceiling(amount / step)
    return step * trunc((amount + step - 1) / step)


def _relation(name: str, left: Any, right: Any) -> Any:
    return _RELATIONS[name](left, right, evaluate=bool(left.is_number and right.is_number))


def _condition(tree: Expr) -> Any:
    match tree:
        case Literal():
            return sympy.true if value_of(tree) else sympy.false
        case Apply("&&" | "||", operands):
            return (sympy.And if tree.name == "&&" else sympy.Or)(*map(_condition, operands))
        case Apply("!", (operand,)):
            return sympy.Not(_condition(operand))
        case Apply(name, (left, right)) if name in _RELATIONS or name in ("=?=", "=!="):
            return _relation({"=?=": "==", "=!=": "!="}.get(name, name), to_sympy(left), to_sympy(right))
        case Apply("isundefined", (operand,)):
            return _condition(apply("=?=", operand, UNDEFINED_LITERAL))
    return sympy.Symbol(unparse(tree))
