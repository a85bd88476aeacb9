"""ClassAd text to syntax trees."""

import re
from functools import cache, lru_cache

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from slotwise.classad.tree import Apply, Attribute, Expr, Literal, Record, apply, chained, depth, terms
from slotwise.classad.values import ERROR, INT_MAX, UNDEFINED, Scalar
from slotwise.errors import InputError, excerpt

MAX_DEPTH = 120

_KEYWORDS: dict[str, Scalar] = {"true": True, "false": False, "undefined": UNDEFINED, "error": ERROR}
_SCOPES = {"my": "my", "self": "my", "target": "target"}
_OPERATOR_NAMES = {"is": "=?=", "isnt": "=!="}
_ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}


def _unquoted(token: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        if code[0] in "01234567":
            return chr(int(code, 8))
        return code if code in "\\\"'?" else _ESCAPES.get(code, escape[0])

    return re.sub(r"\\([0-3][0-7]{2}|[0-7]{1,2}|.)", character, token[1:-1], flags=re.DOTALL)


def _shallow(tree: Expr) -> Expr:
    if depth(tree) > MAX_DEPTH:
        raise InputError(f"the expression nests more than {MAX_DEPTH} levels deep", "Simplify it")
    return tree


@v_args(inline=True)
class _Builder(Transformer[Token, Expr]):
    def conditional(self, *operands: Expr) -> Expr:
        return _shallow(Apply("ifthenelse", operands))

    def loose_elvis(self, *operands: Expr) -> Expr:
        return _shallow(Apply("?:", operands))

    def any_of(self, *operands: Expr) -> Expr:
        return _shallow(chained("||", terms("||", Apply("||", operands))))

    def all_of(self, *operands: Expr) -> Expr:
        return _shallow(chained("&&", terms("&&", Apply("&&", operands))))

    def infix(self, left: Expr, operator: Token, right: Expr) -> Expr:
        return _shallow(apply(_OPERATOR_NAMES.get(operator.lower(), str(operator)), left, right))

    def prefix(self, operator: Token, operand: Expr) -> Expr:
        return _shallow(apply({"-": "neg", "+": "pos"}.get(operator, str(operator)), operand))

    def select(self, owner: Expr, name: str) -> Expr:
        return self.subscript(owner, Literal(name))

    def subscript(self, owner: Expr, index: Expr) -> Expr:
        match owner, index:
            case Attribute(scope, ""), Literal(str(name)) if scope.lower() in _SCOPES:
                return Attribute(name, _SCOPES[scope.lower()])
        return _shallow(apply("[]", owner, index))

    def integer(self, digits: Token) -> Expr:
        return Literal(int(digits) if len(digits) <= 19 and int(digits) <= INT_MAX else 0)

    def real(self, digits: Token) -> Expr:
        return Literal(float(digits))

    def string(self, *parts: Token) -> Expr:
        return Literal("".join(map(_unquoted, parts)))

    def word(self, name: Token) -> Expr:
        return Literal(_KEYWORDS[name.lower()]) if name.lower() in _KEYWORDS else Attribute(str(name))

    def quoted_word(self, name: Token) -> Expr:
        return Attribute(_unquoted(name))

    def call(self, name: Token, *operands: Expr) -> Expr:
        # "neg" and "pos" name operators in our trees, and are not functions in HTCondor.
        return _shallow(Apply(name.upper() if name.lower() in ("neg", "pos") else name.lower(), operands))

    def list_of(self, *items: Expr) -> Expr:
        return _shallow(Apply("{}", items))

    def record(self, *fields: tuple[str, Expr]) -> Expr:
        return _shallow(Record(fields))

    def field(self, name: str, value: Expr) -> tuple[str, Expr]:
        return name, value

    def name(self, token: Token) -> str:
        return _unquoted(token) if token.type == "QUOTED_NAME" else str(token)


@cache
def _parser() -> Lark:
    return Lark.open("grammar.lark", rel_to=__file__, start="expression", parser="lalr", transformer=_Builder())


@lru_cache(maxsize=16384)
def parse(text: str, version: tuple[int, ...] | None = None) -> Expr:
    """The syntax tree of one expression, as the HTCondor of that version reads it. The default is today's."""
    try:
        return _parser().parse(text)  # type: ignore[return-value]
    except UnexpectedInput as error:
        raise _syntax_error(text, error) from None


def _syntax_error(text: str, error: UnexpectedInput) -> InputError:
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        return InputError(f"{excerpt(text)} ends too early", "Look for a missing bracket or operand")
    position = error.pos_in_stream or 0
    rest = text[position:]
    if re.match(r"\d\s*[KMGT]i?B?\b", text[:position].rstrip()[-1:] + rest, re.IGNORECASE):
        next_step = "Write the number without a unit: memory is in MiB"
    elif rest.startswith("#"):
        next_step = "Put the comment on a line of its own"
    else:
        next_step = "Check the brackets, commas and operators there"
    return InputError(f"{excerpt(text)} is not a ClassAd expression: it goes wrong at {excerpt(rest, 20)}", next_step)
