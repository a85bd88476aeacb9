"""Expanding $(NAME), $INT(...) and their kin. Expansion is textual: it adds no brackets."""

import re
from collections.abc import Callable

from slotwise.classad.evaluator import evaluate
from slotwise.classad.values import truncated
from slotwise.errors import InputError, excerpt
from slotwise.policy.knobs import canonical

MAX_EXPANDED_LENGTH = 1_000_000
MAX_MACRO_DEPTH = 100

KEPT_DOLLAR = "\ue000"
"""Stands for a `$` that must not start a macro, until the expansion is complete."""

# A default with any other character, such as `$(X:1 + 2)`, makes HTCondor leave the whole macro as it is.
_REFERENCE = r"\((?P<name>[\w./]+)(?::(?P<default>(?:[\w./$ ,\\:]|\([^)]*\))*))?\)"
_MACRO = re.compile(rf"(?<!\$)\$(?:{_REFERENCE}|(?P<function>[A-Z][A-Z_]+|F[a-z]+)\((?P<arguments>[^)]*)\))")
_FUNCTIONS_OF_THE_HOST = re.compile(r"ENV|RANDOM_CHOICE|RANDOM_INTEGER|STRING|EVAL|BASENAME|DIRNAME|F[a-z]+")


def without_self_reference(value: str, names: set[str], previous: str | None) -> str:
    """A new value with its references to its own knob replaced by the previous text."""

    def replacement(macro: re.Match[str]) -> str:
        if macro["name"] and canonical(macro["name"]) in names:
            return previous or macro["default"] or ""
        if macro["default"]:
            return f"$({macro['name']}:{without_self_reference(macro['default'], names, previous)})"
        return macro[0]

    return _within_limit(_MACRO.sub(replacement, value))


def names_without_default(text: str) -> list[str]:
    """The macros in a text that expand to nothing if they are not set."""
    return [macro["name"] for macro in _MACRO.finditer(text) if macro["name"] and macro["default"] is None]


def number_in(text: str) -> int | float | None:
    """The value of a numeric knob's text, which is a ClassAd expression."""
    if re.fullmatch(r"\s*[-+]?[0-9]{1,18}\s*", text):
        return int(text)
    try:
        value = evaluate(text)
    except InputError:
        return None
    return value if isinstance(value, int | float) and abs(value) < 2.0**63 else None


def _within_limit(text: str) -> str:
    if len(text) > MAX_EXPANDED_LENGTH:
        raise InputError(f"it expands to more than {MAX_EXPANDED_LENGTH:,} characters", "Simplify its macros")
    return text


class Expansion:
    """Expands texts against one set of definitions."""

    def __init__(self, definition: Callable[[str], str | None]) -> None:
        self._definition = definition
        self._open: list[str] = []
        self._done: dict[str, str | None] = {}

    def of_text(self, text: str) -> str:
        # An inner macro can complete an outer one, as in $(SIZE_$(N)), so passes repeat until nothing changes.
        for _ in range(MAX_MACRO_DEPTH):
            pieces, end, length = [], 0, 0
            for macro in _MACRO.finditer(text):
                pieces += [text[end : macro.start()], self._replacement(macro)]
                end, length = macro.end(), length + len(pieces[-1])
                if length > MAX_EXPANDED_LENGTH:
                    break
            expanded = _within_limit("".join(pieces) + text[end:])
            if expanded == text:
                return text
            text = expanded
        raise InputError("its macros never finish expanding", "Simplify them")

    def of_name(self, name: str) -> str | None:
        name = canonical(name)
        if name in self._open:
            cycle = " -> ".join([*self._open[self._open.index(name) :], name])
            raise InputError(f"macros refer to each other in a circle ({cycle})", "Give one of them a plain value")
        if len(self._open) >= MAX_MACRO_DEPTH:
            raise InputError(f"macros nest more than {MAX_MACRO_DEPTH} deep", "Simplify them")
        if name not in self._done:
            raw = self._definition(name)
            self._open.append(name)
            self._done[name] = self.of_text(raw) if raw else None
            self._open.pop()
        return self._done[name]

    def _replacement(self, macro: re.Match[str]) -> str:
        if macro["name"]:
            is_dollar = macro["name"].upper() == "DOLLAR"
            return KEPT_DOLLAR if is_dollar else self.of_name(macro["name"]) or macro["default"] or ""
        function, (subject, *rest) = macro["function"], [part.strip() for part in macro["arguments"].split(",")]
        if _FUNCTIONS_OF_THE_HOST.fullmatch(function):
            raise InputError(
                f"Slotwise cannot know what {excerpt(macro[0])} gives on your pool", "Write its value in its place"
            )
        if function not in ("INT", "REAL", "CHOICE", "SUBSTR"):
            return macro[0]
        text = self._named_or_literal(subject)
        if KEPT_DOLLAR in text:  # It reads hardware that is not known yet.
            return KEPT_DOLLAR + macro[0][1:]
        try:
            return self._computed(function, text, rest)
        except (TypeError, ValueError, IndexError):
            raise InputError(
                f"{excerpt(macro[0])} has no value", "Give it the name of a knob that holds a plain number or formula"
            ) from None

    def _named_or_literal(self, text: str) -> str:
        return (self.of_name(text) if re.fullmatch(r"[\w./]+", text) else None) or text

    def _computed(self, function: str, text: str, rest: list[str]) -> str:
        if function == "SUBSTR":
            return text[int(rest[0]) :][: int(rest[1]) if len(rest) > 1 else None]
        number = number_in(text)
        if number is None:
            raise ValueError(text)
        if function == "CHOICE":
            choices = self._named_or_literal(rest[0]).split(",") if len(rest) == 1 else rest
            return choices[range(len(choices)).index(int(number))].strip()
        layout = rest[0] if rest else {"INT": "%d", "REAL": "%.16G"}[function]
        if re.search(r"\d{4}", layout):
            raise ValueError(layout)
        return layout % (float(number) if function == "REAL" else number if type(number) is int else truncated(number))
