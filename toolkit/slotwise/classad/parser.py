"""ClassAd text to syntax trees."""

import re
from contextlib import suppress
from functools import cache, lru_cache

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from slotwise.classad.times import read_absolute_time, read_seconds
from slotwise.classad.tree import (
    Apply,
    Attribute,
    Expr,
    Literal,
    Record,
    apply,
    chained,
    depth,
    nodes,
    rewritten,
    terms,
)
from slotwise.classad.values import (
    ERROR,
    ESCAPES,
    INT_MAX,
    INT_MIN,
    MAX_TEXT_LENGTH,
    UNDEFINED,
    Scalar,
    as_bytes,
    from_bytes,
)
from slotwise.errors import InputError, excerpt

MAX_DEPTH = 200
_MAX_OPEN_TOKENS = 6 * MAX_DEPTH
"""Brackets leave no trace in a tree, so the parser's own stack has a limit too."""

_RECORDED_VERSION = (25, 7, 2)
_SUFFIXES_SINCE, _SUFFIXES_UNTIL = (7, 5, 1), (23, 9)
_ELVIS_SINCE, _TIGHT_ELVIS_SINCE, _TIGHT_SPACED_ELVIS_SINCE = (8, 5, 7), (23, 10), (25, 13)

_SUFFIXES = "BKMGT"
_KEYWORDS: dict[str, Scalar] = {"true": True, "false": False, "undefined": UNDEFINED, "error": ERROR}
_SCOPES = {"my": "my", "self": "my", "target": "target", "other": "target"}
_OPERATOR_NAMES = {"is": "=?=", "isnt": "=!="}
_TIME_READERS = {"abstime": read_absolute_time, "reltime": read_seconds}
"""In HTCondor too, `relTime("1:30")` is a real, though `relTime(90)` is a time."""
_NO_UNIT = "Write the number without a unit: memory is in MiB"
_LANDMARK = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[(\[{]|[)\]}]|&&|\|\||=\?=|\?|/[/*]|"|'""", re.DOTALL)
"""What decides where a clause ends."""
_PLAIN_LITERAL = re.compile(r'("[^"]*"|(?<![\w.+-])[1-9][0-9]{0,17}(?![\w.]))')
_MORE_THAN_VALUES = re.compile(r"[^ -~]|[\\'\[]|/[/*]|(?i:abstime|reltime)")
"""Where a literal may be read as something else, or may not be one."""


class NestingError(InputError):
    def __init__(self, *_: object) -> None:
        super().__init__(f"the expression nests more than {MAX_DEPTH} levels deep", "Simplify it")


def from_long_form(text: str) -> str:
    """Text in the old syntax of `-long` and of configs, where a backslash escapes only a quote, in the new syntax."""
    return re.sub(r'\\(?!"(?!\s*$))', r"\\\\", text) if "\\" in text else text


def _unquoted(token: str) -> str:
    def character(escape: re.Match[bytes]) -> bytes:
        code = escape[1].decode("latin-1")
        if code[0] in "01234567":
            return bytes([int(code, 8)])
        return ESCAPES.get(code, code).encode() if code in ESCAPES or code in "'?" else escape[0]

    text = from_bytes(re.sub(rb"\\([0-3][0-7]{2}|[0-7]{1,2}|.)", character, as_bytes(token[1:-1]), flags=re.DOTALL))
    if "\0" in text:
        raise InputError(f"{excerpt(token)} holds a zero byte", "Remove it")
    return text


def _shallow(tree: Expr) -> Expr:
    if depth(tree) > MAX_DEPTH:
        raise NestingError
    return tree


def _chain(operator: str, operands: tuple[Expr, ...]) -> Expr:
    return _shallow(chained(operator, [term for operand in operands for term in terms(operator, operand)]))


@v_args(inline=True)
class _Builder(Transformer[Token, Expr]):
    def conditional(self, *operands: Expr) -> Expr:
        return _shallow(Apply("ifthenelse", operands))

    def any_of(self, *operands: Expr) -> Expr:
        return _chain("||", operands)

    def all_of(self, *operands: Expr) -> Expr:
        return _chain("&&", operands)

    def infix(self, left: Expr, operator: Token, right: Expr) -> Expr:
        return _shallow(apply(_OPERATOR_NAMES.get(operator.lower(), "".join(operator.split())), left, right))

    def prefix(self, operator: Token, operand: Expr) -> Expr:
        return _shallow(apply({"-": "neg", "+": "pos"}.get(operator, str(operator)), operand))

    def select(self, owner: Expr, name: str) -> Expr:
        return self.subscript(owner, Literal(name), ".")

    def from_root(self, name: str) -> Expr:
        return self.select(Attribute("toplevel"), name)

    def subscript(self, owner: Expr, index: Expr, operator: str = "[]") -> Expr:
        match owner, index:
            case Attribute(scope, ""), Literal(str(name)) if scope.lower() in _SCOPES:
                return Attribute(name, _SCOPES[scope.lower()])
        return _shallow(apply(operator, owner, index))

    def number(self, text: Token) -> Expr:
        if text[-1].upper() in _SUFFIXES:
            return Literal(float(text[:-1]) * 1024.0 ** _SUFFIXES.index(text[-1].upper()))
        if not text.lstrip("-").isdigit():
            return Literal(float(text))
        return Literal(int(text) if len(text) <= 20 and INT_MIN <= int(text) <= INT_MAX else 0)

    def string(self, *parts: Token) -> Expr:
        return Literal("".join(map(_unquoted, parts)))

    def word(self, name: Token) -> Expr:
        return Literal(_KEYWORDS[name.lower()]) if name.lower() in _KEYWORDS else Attribute(self.name(name))

    def quoted_word(self, name: Token) -> Expr:
        return Attribute(_unquoted(name))

    def call(self, token: Token, *operands: Expr) -> Expr:
        name = self.name(token)
        match operands:
            case [Literal(str(text))] if name.lower() in _TIME_READERS:
                if (time := _TIME_READERS[name.lower()](text)) is None:
                    raise InputError(f"{excerpt(text)} is not a time", "Write 2024-01-31T12:00:00Z, or 1+12:00:00")
                return Literal(time)
        # "neg" and "pos" name operators in our trees, and are not functions in HTCondor.
        return _shallow(Apply(name.upper() if name.lower() in ("neg", "pos") else name.lower(), operands))

    def list_of(self, *items: Expr) -> Expr:
        return _shallow(Apply("{}", items))

    def record(self, *fields: tuple[str, Expr]) -> Expr:
        return _shallow(Record(fields))

    def field(self, name: str, value: Expr) -> tuple[str, Expr]:
        return name, value

    def name(self, token: Token) -> str:
        if token.lower() in _KEYWORDS or token.lower() in _OPERATOR_NAMES:
            raise InputError(f"{excerpt(token)} is a reserved word", "Use another name, or put it in single quotes")
        return _unquoted(token) if token.type == "QUOTED_NAME" else str(token)


@cache
def _parser() -> Lark:
    return Lark.open("grammar.lark", rel_to=__file__, start="expression", parser="lalr", transformer=_Builder())


@lru_cache(maxsize=16384)
def parse(text: str, version: tuple[int, ...] | None = None) -> Expr:
    """The syntax tree of one expression.

    With a version, it is read as that HTCondor reads a config or a submit file, whose strings are in the old syntax.
    Without, it is read as 25.7 reads the new syntax.
    """
    if len(text) > MAX_TEXT_LENGTH:
        raise InputError(f"the expression is longer than {MAX_TEXT_LENGTH:,} characters", "Shorten it")
    source, version = from_long_form(text) if version else text, version or _RECORDED_VERSION
    try:
        # A site has thousands of Requirements, made of few distinct clauses. A fault is told of the whole text.
        if chain := _clauses(source):
            with suppress(InputError):
                return _chain(chain[0], tuple(_parsed(clause.strip(), version) for clause in chain[1]))
        return _parsed(source, version)
    except UnicodeError:
        raise InputError(f"{excerpt(text)} holds a broken character", "Type it again") from None


def _clauses(text: str) -> tuple[str, list[str]] | None:
    """The operator and its operands, if the text is plainly a chain of || or of &&."""
    cuts: dict[str, list[int]] = {"||": [], "&&": []}
    level = 0
    for found in _LANDMARK.finditer(text):
        mark = found[0]
        if mark in "([{":
            level += 1
        elif mark in ")]}":
            level -= 1
        elif mark in ("//", "/*", '"', "'") or (mark == "?" and not level):
            return None
        elif mark in cuts and not level:
            cuts[mark].append(found.end())
    for operator, starts in cuts.items():
        if starts:
            ends = [start - len(operator) for start in starts]
            return operator, [text[start:end] for start, end in zip([0, *starts], [*ends, len(text)], strict=True)]
    return None


@lru_cache(maxsize=16384)
def _parsed(source: str, version: tuple[int, ...]) -> Expr:
    """Clauses that differ only in plain texts and whole numbers are read once, with quoted names in their place."""
    pieces = [source] if _MORE_THAN_VALUES.search(source) else _PLAIN_LITERAL.split(source)
    literals = {
        Attribute(f"#{place}"): Literal(text[1:-1] if text[0] == '"' else int(text))
        for place, text in enumerate(pieces[1::2])
    }
    pieces[1::2] = [f"'{blank.name}'" for blank in literals]
    with suppress(InputError):
        if literals and literals.keys() <= set(nodes(outline := _read("".join(pieces), version))):
            return rewritten(outline, literals.get)  # type: ignore[arg-type]
    return _read(source, version)


@lru_cache(maxsize=4096)
def _read(source: str, version: tuple[int, ...]) -> Expr:
    try:
        reading = _parser().parse_interactive(source)
        for token in reading.iter_parse():
            _fit_to_release(token, version)
            if len(reading.parser_state.state_stack) > _MAX_OPEN_TOKENS:
                raise NestingError
        return reading.feed_eof()
    except UnexpectedInput as error:
        raise _syntax_error(source, error) from None


def _fit_to_release(token: Token, version: tuple[int, ...]) -> None:
    if token.type == "NUMBER" and token[-1].isalpha() and not _SUFFIXES_SINCE <= version < _SUFFIXES_UNTIL:
        raise InputError(f"{excerpt(token)} is not a ClassAd expression in this release", _NO_UNIT)
    if token.type == "ELVIS":
        if version < _ELVIS_SINCE:
            raise InputError("HTCondor has no `?:` before 8.5.7", "Write ifThenElse(isUndefined(a), b, a)")
        if version < (_TIGHT_ELVIS_SINCE if token == "?:" else _TIGHT_SPACED_ELVIS_SINCE):
            token.type = "LOOSE_ELVIS"


def _syntax_error(text: str, error: UnexpectedInput) -> InputError:
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        return InputError(f"{excerpt(text)} ends too early", "Look for a missing bracket or operand")
    position = error.pos_in_stream or 0
    rest = text[position:]
    if re.match(r".?\d\s*[KMGT]i?B?\b", text[:position].rstrip()[-2:] + rest, re.IGNORECASE):
        next_step = _NO_UNIT
    elif re.match(r"=(?![=?!<>])", rest) and not text[:position].endswith(("=", "<", ">", "!")):
        next_step = "To compare, write `==`"
    elif rest.startswith("#"):
        next_step = "Put the comment on a line of its own"
    else:
        next_step = "Check the brackets, commas and operators there"
    return InputError(f"{excerpt(text)} is not a ClassAd expression: it goes wrong at {excerpt(rest, 20)}", next_step)
