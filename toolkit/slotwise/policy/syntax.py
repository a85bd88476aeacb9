"""The text of one config file to statements. No file is opened here, and no macro expanded."""

import re
from collections.abc import Iterator
from typing import Any

from slotwise.errors import InputError, Place, excerpt
from slotwise.policy.releases import Release, version_of
from slotwise.policy.statements import (
    POOL,
    Anachronism,
    Assignment,
    Conditional,
    Failure,
    Include,
    Scope,
    Statement,
    Use,
    appending,
)

MAX_NESTING = 60

_SINCE = {"if": "8.1.5", "include": "8.1.6", "@=": "8.5.6"}
_BRANCH = re.compile(r":?(if|elif|else|endif)(?:\s+(.*))?", re.IGNORECASE | re.DOTALL)
# HTCondor passes over any words between the first one and the sign.
_LINE = re.compile(r"(?P<word>[^\s=:]++)(?P<more_words>[^=:@]*+)(?P<sign>@=|=|:)(?P<rest>.*)", re.DOTALL)
_PLUS = re.compile(r"\+(?:([,;|&*])\1?)?$")
_TEMPLATE_NAME = re.compile(r"[\s,]*+([^\s,(]++)\s*+")


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Numbered lines without blanks and comments, joined where they end in a backslash."""
    lines = enumerate(map(str.strip, re.split(r"\r\n?|\n", text.lstrip("\ufeff"))), 1)
    for number, line in lines:
        parts = ["" if line.startswith("#") else line]
        while parts[-1].endswith("\\"):
            _, more = next(lines, (0, ""))
            # Of a comment within a value, HTCondor keeps the last character, which had better be a backslash.
            parts[-1:] = [parts[-1][:-1], more[-1] if more.startswith("#") else more]
        # A backslash that is still at the end would swallow a line once the value is written out again.
        if joined := "".join(parts).rstrip("\\ \t").strip():
            yield number, joined


def too_deep(place: Place) -> InputError:
    return InputError(f"`if`, `elif` and `include` nest more than {MAX_NESTING} deep", "Look for a loop", place)


class Parser:
    def __init__(self, text: str, release: Release, file: str | None = None, scope: Scope = POOL) -> None:
        self._lines = ((Place(file, number), line) for number, line in logical_lines(text))
        self._release, self._scope = release, scope

    def statements(self) -> tuple[Statement, ...]:
        return tuple(statement for place, line in self._lines for statement in self._statement(place, line, 0))

    def _statement(self, place: Place, line: str, depth: int) -> list[Statement]:
        where: dict[str, Any] = {"place": place, "scope": self._scope}
        if branch := _BRANCH.fullmatch(line):
            if branch[1].lower() != "if":
                raise InputError(f"`{branch[1]}` has no `if`", "Add the `if`, or remove this line", place)
            return [*self._if_too_new("if", place), self._conditional(place, branch[2] or "", depth + 1)]
        parts = _LINE.fullmatch(line)
        if not parts:
            if re.fullmatch(r"\[\S*", line):  # The heading of an .ini section.
                return []
            return [
                Failure(f"{excerpt(line)} is not a config line", "Write `NAME = value`, or put # before it", **where)
            ]
        word, more_words, sign, rest = (part.strip() for part in parts.groups())
        match word.lower().removeprefix("@"), sign:
            case "use", ":":
                return [Use(more_words, name, arguments, **where) for name, arguments in _calls(rest)]
            case "include", ":":
                return [*self._if_too_new("include", place), Include(more_words, rest, **where)]
            case "error", ":":
                return [Failure(f"the config stops with {excerpt(rest)}", "Remove what leads to this line", **where)]
            case "warning", ":":
                return []
            case _, "@=":
                return [*self._if_too_new("@=", place), Assignment(word, self._block(rest, place), **where)]
            case _, "=" if plus := _PLUS.search(parts["more_words"]):
                return [appending(Assignment(word, rest, **where), f"{plus[0]}=")]
        return [Assignment(word, rest, **where)]

    def _if_too_new(self, keyword: str, place: Place) -> list[Statement]:
        if self._release.version >= version_of(_SINCE[keyword]):
            return []
        return [Anachronism(keyword, _SINCE[keyword], place=place, scope=self._scope)]

    def _conditional(self, place: Place, condition: str, depth: int) -> Conditional:
        if depth > MAX_NESTING:
            raise too_deep(place)
        then: list[Statement] = []
        otherwise: list[Statement] = []
        arm = then
        for inner_place, line in self._lines:
            branch = _BRANCH.fullmatch(line)
            keyword = branch[1].lower() if branch else ""
            if keyword in ("else", "elif") and arm is otherwise:
                raise InputError(f"`{keyword}` follows an `else`", "Remove one of them", inner_place)
            if keyword == "else":
                arm = otherwise
            elif branch and keyword in ("elif", "endif"):
                if keyword == "elif":
                    otherwise.append(self._conditional(inner_place, branch[2] or "", depth + 1))
                return Conditional(condition, tuple(then), tuple(otherwise), place=place, scope=self._scope)
            else:
                arm += self._statement(inner_place, line, depth)
        raise InputError("this `if` has no `endif`", "Add one", place)

    def _block(self, tag: str, place: Place) -> str:
        body: list[str] = []
        for _, line in self._lines:
            if line == f"@{tag}":
                return "\n".join(body)
            body.append(line)
        raise InputError(f"{excerpt('@=' + tag)} is never closed", f"End the value with {excerpt('@' + tag)}", place)


def _calls(text: str) -> Iterator[tuple[str, str]]:
    """The templates that a `use` line names, each with the text between its brackets."""
    position = 0
    while name := _TEMPLATE_NAME.match(text, position):
        position, depth = name.end(), 0
        while text.startswith("(", position) or (depth and position < len(text)):
            depth += (text[position] == "(") - (text[position] == ")")
            position += 1
            if not depth:
                break
        call = text[name.end() : position]
        # With a bracket left open, the name is one that no template has.
        yield (name[1] + call, "") if depth else (name[1], call[1:-1].strip())
