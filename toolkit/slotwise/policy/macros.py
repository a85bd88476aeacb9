"""Expanding $(NAME) and the macro functions. Expansion is textual: it adds no brackets."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from slotwise.errors import InputError, excerpt
from slotwise.policy.knobs import canonical
from slotwise.policy.macro_functions import FUNCTION_NAME, UNKNOWABLE, Version, called, evaluated

MAX_EXPANDED_LENGTH = 100_000
MAX_MACRO_DEPTH = 50
MAX_WORK = 20_000_000
"""In characters handled, over all of a config."""

KEPT_DOLLAR = "\ue000"
"""Stands for a `$` that must not start a macro, until the expansion is complete."""

# A default with any other character, such as `$(X:1 + 2)`, makes HTCondor leave the whole macro as it is.
_REFERENCE = r"\((?P<name>[\w./]++)(?::(?P<default>(?:[\w./$ ,\\:]|\([^)]*+\))*+))?\)"
_MACRO = re.compile(rf"(?<!\$)\$(?:{_REFERENCE}|(?P<function>{FUNCTION_NAME})\((?P<body>[^)]*+)\))", re.ASCII)


@dataclass
class Tally:
    """What the expansions of one config have cost, and what they had to assume."""

    work: int = 0
    guesses: list[str] = field(default_factory=list)

    def guess(self, macro: str, taken: str) -> None:
        self.guesses.append(f"Slotwise cannot know {excerpt(macro)}, and takes {taken}")

    def charge(self, text: str) -> None:
        # Each `$` can send the search over the rest of the text once more.
        self.work += 50 + len(text) * (1 + text.count("$") // 20)
        if self.work > MAX_WORK:
            raise InputError(f"the config's macros take more than {MAX_WORK:,} steps to expand", "Simplify them")


def without_self_reference(value: str, names: set[str], previous: str | None) -> str:
    """A new value with its references to its own knob replaced by the previous text."""

    def replacement(macro: re.Match[str]) -> str:
        if macro["name"] and canonical(macro["name"]) in names:
            return previous or macro["default"] or ""
        if macro["default"] and "$" in macro["default"]:
            return f"$({macro['name']}:{_substituted(macro['default'], innermost)})"
        return macro[0]

    def innermost(macro: re.Match[str]) -> str:
        return replacement(macro) if macro["name"] and canonical(macro["name"]) in names else macro[0]

    return _substituted(value, replacement)


def names_without_default(text: str) -> list[str]:
    """The macros in a text that expand to nothing if they are not set."""
    return [macro["name"] for macro in _MACRO.finditer(text) if macro["name"] and macro["default"] is None]


def _substituted(text: str, replacement: Callable[[re.Match[str]], str]) -> str:
    pieces, end, length = [], 0, len(text)
    for macro in _MACRO.finditer(text) if length <= MAX_EXPANDED_LENGTH else ():
        pieces += [text[end : macro.start()], replacement(macro)]
        end, length = macro.end(), length + len(pieces[-1]) - len(macro[0])
        if length > MAX_EXPANDED_LENGTH:
            break
    if length > MAX_EXPANDED_LENGTH:
        raise InputError(f"a value grows to more than {MAX_EXPANDED_LENGTH:,} characters", "Simplify its macros")
    return "".join(pieces) + text[end:]


class Expansion:
    """Expands texts against definitions that do not change meanwhile. `in_an_ad` does $EVAL where there is an ad."""

    def __init__(
        self,
        definition: Callable[[str], str | None],
        version: Version = None,
        tally: Tally | None = None,
        in_an_ad: Callable[[str], str] | None = None,
    ) -> None:
        self._definition, self._version, self._tally, self._in_an_ad = definition, version, tally or Tally(), in_an_ad
        self._done: dict[str, str | None] = {}

    def of_text(self, text: str, within: tuple[str, ...] = ()) -> str:
        # An inner macro can complete an outer one, as in $(SIZE_$(N)), so passes repeat until nothing changes.
        for _ in range(MAX_MACRO_DEPTH):
            if "$" not in text:
                return text
            self._tally.charge(text)
            expanded = _substituted(text, lambda macro: self._replacement(macro, within))
            if expanded == text:
                return text
            self._tally.charge(expanded)
            text = expanded
        raise InputError("its macros never finish expanding", "Simplify them")

    def of_name(self, name: str, within: tuple[str, ...] = ()) -> str | None:
        """None if the macro is unset."""
        name = canonical(name)
        if name in within:
            cycle = " -> ".join([*within[within.index(name) :], name])
            raise InputError(f"macros refer to each other in a circle ({cycle})", "Give one of them a plain value")
        if len(within) >= MAX_MACRO_DEPTH:
            raise InputError(f"macros nest more than {MAX_MACRO_DEPTH} deep", "Simplify them")
        if name not in self._done:
            raw = self._definition(name)
            self._done[name] = self.of_text(raw, (*within, name)) if raw else raw
        return self._done[name]

    def _replacement(self, macro: re.Match[str], within: tuple[str, ...]) -> str:
        if macro["name"]:
            text = KEPT_DOLLAR if macro["name"].upper() == "DOLLAR" else self.of_name(macro["name"], within)
            return text or ("" if self._definition(canonical(macro["name"])) else macro["default"] or "")
        function, body = macro["function"], macro["body"]
        if function == "ENV" and not re.fullmatch(r"[\w./]*(:.*)?", body):
            return macro[0]
        if function in UNKNOWABLE:
            self._tally.guess(macro[0], UNKNOWABLE[function])
        arguments = [] if function == "ENV" else body.split(",")
        # The items of a list are plain text. Only a list of one item names a macro.
        first_item = {"CHOICE": 1, "RANDOM_CHOICE": 0}.get(function, len(arguments))
        names = arguments[:first_item] if len(arguments) > first_item + 1 else arguments
        texts = [*(self.of_name(name.strip(), within) or name for name in names), *arguments[len(names) :]]
        if any(KEPT_DOLLAR in text for text in texts):  # It reads hardware that is not known yet.
            return f"{KEPT_DOLLAR}{function}({','.join(texts)})"
        for text in texts:
            # Parsing costs far more than copying.
            self._tally.work += 20 * len(text)
            self._tally.charge(text)
        if function == "EVAL" and self._in_an_ad:
            return self._in_an_ad(self.of_name(body, within) or body)
        try:
            if function == "EVAL" and "$" not in (self._definition(canonical(body)) or body):
                return evaluated(
                    body if (own := self.of_name(body, within)) is None else own, self._version, if_unparsable=""
                )
            return called(function, body, lambda name: self.of_name(name, within), self._version)
        except ValueError:
            raise InputError(
                f"{excerpt(macro[0])} has no value", "Give it the name of a knob that holds a plain number or formula"
            ) from None
