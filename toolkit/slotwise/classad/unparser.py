"""Syntax trees back to ClassAd text, for messages."""

import re
from functools import lru_cache

from slotwise.classad.tree import CLOSURE, Attribute, Expr, Literal, Parameter, Record, Variable, terms
from slotwise.classad.values import literal_text

# How tightly ?: binds depends on the release, so it is bracketed both inside and out.
_LEVELS = ["?:", "||", "&&", "|", "^", "&", "== != =?= =!=", "< <= > >=", "<< >> >>>", "+ -", "* / %", ""]
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols.split()}
_PREFIX_LEVEL, _ATOM_LEVEL = _LEVELS.index(""), len(_LEVELS)
_PREFIXES = {"neg": "-", "pos": "+", "!": "!", "~": "~"}


def unparse(tree: Expr, outer_level: int = 0) -> str:
    """The tree as text, in brackets if it binds more loosely than its surroundings."""
    text, level = _text_and_level(tree)
    return f"({text})" if level < outer_level else text


def _name(name: str) -> str:
    if re.fullmatch(r"(?!(true|false|undefined|error|is|isnt)\Z)[a-z_]\w*", name, re.IGNORECASE | re.ASCII):
        return name
    return "'" + literal_text(name)[1:-1].replace("'", "\\'") + "'"


@lru_cache(maxsize=20_000)
def _text_and_level(tree: Expr) -> tuple[str, int]:
    match tree:
        case Literal(value):
            text = literal_text(value)
            return text, _PREFIX_LEVEL if text.startswith("-") else _ATOM_LEVEL
        case Attribute(name, scope):
            return (f"{scope.upper()}." if scope else "") + _name(name), _ATOM_LEVEL
        case Parameter():
            return "...", _ATOM_LEVEL
        case Variable(_, name):
            return name, _ATOM_LEVEL
        case Record(fields):
            return "[" + "; ".join(f"{_name(name)} = {unparse(value)}" for name, value in fields) + "]", _ATOM_LEVEL
    name, operands = tree.name, tree.operands
    match name, operands:
        case _, (inner, *_) if name == CLOSURE:
            return _text_and_level(inner)
        case ".", (Literal() as owner, Literal(str(field))):
            return f"({unparse(owner)}).{_name(field)}", _ATOM_LEVEL
        case ".", (owner, Literal(str(field))):
            return f"{unparse(owner, _ATOM_LEVEL)}.{_name(field)}", _ATOM_LEVEL
        case "?:", _:
            return " ?: ".join(unparse(operand, _ATOM_LEVEL) for operand in operands), _PRECEDENCE[name]
    if name in _PREFIXES:
        operand = unparse(operands[0], _ATOM_LEVEL)
        return (f"-({operand})" if name == "neg" and operand[0].isdigit() else _PREFIXES[name] + operand), _PREFIX_LEVEL
    if name in ("&&", "||"):
        return f" {name} ".join(unparse(term, _PRECEDENCE[name]) for term in terms(name, tree)), _PRECEDENCE[name]
    if name in _PRECEDENCE:
        level = _PRECEDENCE[name]
        return f"{unparse(operands[0], level)} {name} {unparse(operands[1], level + 1)}", level
    if name == "[]":
        return f"{unparse(operands[0], _ATOM_LEVEL)}[{unparse(operands[1])}]", _ATOM_LEVEL
    listed = ", ".join(unparse(operand) for operand in operands)
    return (f"{{{listed}}}" if name == "{}" else f"{name}({listed})"), _ATOM_LEVEL
