"""The line syntax that submit files and job transforms share: macros, continuation, `@=` blocks and `if`."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from slotwise.errors import InputError, Place, excerpt
from slotwise.policy.config import Config
from slotwise.policy.macros import KEPT_DOLLAR, Expansion, Tally, without_self_reference
from slotwise.policy.releases import Release
from slotwise.policy.statements import Assignment, Conditional
from slotwise.policy.templates import with_arguments

_BLOCK = re.compile(r"(\S+)\s+@=\s*(\w+)")
_ASSIGNMENT = re.compile(r"([^\s=:]+)\s*=\s*(.*)", re.DOTALL)
_BRANCH = re.compile(r"(if|elif|else|endif)(?:\s+(.*))?", re.IGNORECASE | re.DOTALL)
_DIRECTIVE = re.compile(r"@?(include|use|error|warning)\b([^:=]*):\s*(.*)", re.IGNORECASE | re.DOTALL)


class Line(NamedTuple):
    text: str
    place: Place


def script_lines(text: str, file: str | None = None) -> list[Line]:
    """The statements of a text, without comments. A `@=` block becomes one assignment."""
    found = []
    lines = _continued(text, file)
    for line in lines:
        if block := _BLOCK.fullmatch(line.text):
            body = []
            while (inner := next(lines, None)) and inner.text != f"@{block[2]}":
                body.append(inner.text)
            if inner is None:
                raise InputError(f"the block never ends with @{block[2]}", "Add that line", line.place)
            line = Line(f"{block[1]} = " + "\n".join(body), line.place)
        found.append(line)
    return found


def _continued(text: str, file: str | None) -> Iterator[Line]:
    joined, first = "", 0
    for number, physical in enumerate(re.split(r"\r\n?|\n", text.removeprefix("\ufeff") + "\n"), 1):
        stripped = physical.strip(" \t")
        if stripped.startswith("#"):
            continue
        first = first or number
        joined += stripped.removesuffix("\\")
        if not stripped.endswith("\\"):
            yield from [Line(joined.strip(" \t"), Place(file, first))] if joined.strip() else []
            joined, first = "", 0


@dataclass
class _Branch:
    place: Place
    is_on: bool
    is_settled: bool
    """An earlier part was taken, or the whole `if` stands in a part that was not."""


class OnAnAd(Protocol):
    """What a transform can do, and a submit file cannot, because it runs on a job's ad."""

    def holds(self, condition: str) -> bool: ...

    def evaluated(self, text: str) -> str: ...

    def cannot_know(self, cause: str) -> None: ...


class Script:
    """Runs lines. `lookup` gives a macro's text, and `define` stores one. `templates` are by lower-case name."""

    def __init__(
        self,
        release: Release,
        lookup: Callable[[str], str | None],
        define: Callable[[str, str, Place], None],
        ad: OnAnAd | None = None,
        templates: Mapping[str, str] | None = None,
    ) -> None:
        self._templates = dict(templates or {})
        self._release, self._lookup, self._define, self._ad = release, lookup, define, ad

    def expanded(self, text: str) -> str:
        if "$" not in text:
            return text
        tally = Tally()
        expanded = Expansion(self._lookup, tally=tally, in_an_ad=self._ad.evaluated if self._ad else None).of_text(text)
        if tally.guesses and self._ad:
            self._ad.cannot_know("the environment or a random number")
        elif tally.guesses:
            raise InputError(f"Slotwise cannot know the value of {excerpt(text)}", "Write the value itself")
        return expanded.replace(KEPT_DOLLAR, "$")

    def commands(self, lines: Iterable[Line]) -> Iterator[Line]:
        """The lines that are reached and are not assignments, each once the macros before it are defined."""
        branches: list[_Branch] = []
        for line in lines:
            try:
                if branch := _BRANCH.fullmatch(line.text):
                    self._follow(branches, branch[1].lower(), branch[2] or "", line.place)
                    continue
                is_command = all(branch.is_on for branch in branches) and not self._carried_out(line)
            except InputError as error:
                raise InputError(error.cause, error.next_step, line.place) from None
            if is_command:
                yield line
        if branches:
            raise InputError("this `if` has no `endif`", "Add one", branches[-1].place)

    def _carried_out(self, line: Line) -> bool:
        if directive := _DIRECTIVE.fullmatch(line.text):
            if directive[1].lower() == "error":
                raise InputError(f"it stops with the error {excerpt(self.expanded(directive[3]))}", "Mend its cause")
            if f"{directive[1]} {directive[2].strip()}".lower() == "use template" and self._templates:
                for name, arguments in re.findall(r"(\w+)\s*(?:\(([^()]*)\))?", self.expanded(directive[3])):
                    self._use(name, arguments, line.place)
            elif directive[1].lower() == "include" and self._ad:
                self._ad.cannot_know("an included file")
            elif directive[1].lower() != "warning":
                cause = f"Slotwise neither reads nor runs what {excerpt(line.text)} names"
                raise InputError(cause, "Put the lines that it gives in its place")
            return True
        assignment = _ASSIGNMENT.fullmatch(line.text)
        if not assignment or assignment[1].lower() == "queue":
            return False
        name, value = self.expanded(assignment[1]), assignment[2]
        if name[:1] in ("+", "-"):
            self._define(f"MY.{name[1:]}", value if name[0] == "+" else "", line.place)
        elif re.fullmatch(r"[\w./]+", name, re.ASCII):
            is_recursive = f"$({name}".lower() in value.lower()
            value = without_self_reference(value, {name.upper()}, self._lookup(name)) if is_recursive else value
            self._define(name, value, line.place)
        else:
            raise InputError(f"{excerpt(name)} is not a name", "Use letters, digits and underscores")
        return True

    def _use(self, name: str, arguments: str, place: Place) -> None:
        """While a template is read it is out of reach, so that it cannot use itself."""
        text = self._templates.pop(name.lower(), None)
        if text is None:
            raise InputError(f"there is no template {excerpt(name)} here", "Choose one of SUBMIT_TEMPLATE_NAMES")
        lines = (Line(line.text, place) for line in script_lines(with_arguments(text, arguments)))
        if other := next(self.commands(lines), None):
            raise InputError(f"Slotwise cannot follow {excerpt(other.text)} in a template", "Put its lines in the text")
        self._templates[name.lower()] = text

    def _follow(self, branches: list[_Branch], word: str, condition: str, place: Place) -> None:
        if word == "if":
            branches.append(_Branch(place, False, not all(branch.is_on for branch in branches)))
        elif not branches:
            raise InputError(f"`{word}` has no `if`", "Remove it, or add the `if`")
        if word == "endif":
            branches.pop()
            return
        branch = branches[-1]
        branch.is_on = not branch.is_settled and (word == "else" or self._truth(condition))
        branch.is_settled |= branch.is_on

    def _truth(self, condition: str) -> bool:
        text = self.expanded(condition).strip()
        is_negated, text = text.startswith("!"), text.removeprefix("!").strip()
        if defined := re.fullmatch(r"defined\s+([A-Za-z_][\w.]*)", text, re.IGNORECASE):
            return bool(self._lookup(defined[1]) or defined[1].lower() in ("true", "false", "yes", "no")) != is_negated
        try:
            as_in_a_config = Config([Conditional(text, (Assignment("TAKEN", "true"),), ())], self._release, {})
        except InputError:
            if self._ad and self._ad.holds(text):
                return not is_negated
            raise
        return as_in_a_config.boolean("TAKEN") != is_negated
