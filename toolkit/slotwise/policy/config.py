"""A policy's statements, resolved for one machine: each knob's text, number or syntax tree."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from slotwise.classad.operators import COMPARISONS
from slotwise.classad.parser import parse
from slotwise.classad.tree import Expr
from slotwise.errors import NOWHERE, InputError, Place, excerpt
from slotwise.policy.knobs import KNOBS, canonical, daemon_of, default_of, spelling_in
from slotwise.policy.macros import KEPT_DOLLAR, Expansion, number_in, without_self_reference
from slotwise.policy.releases import Release
from slotwise.policy.statements import Assignment, Conditional, Failure, Omission, Statement, flattened

CPU_FACTS = ("DETECTED_CPUS", "DETECTED_CORES", "DETECTED_CPUS_LIMIT", "DETECTED_PHYSICAL_CPUS")
HOST_FACTS = ("DETECTED_MEMORY", *CPU_FACTS, "HOSTNAME", "FULL_HOSTNAME")
"""The macros that HTCondor fills in from the machine on which it runs."""

_TRUTHS = {"true": True, "yes": True, "false": False, "no": False, "": False}
_VERSION_TEST = re.compile(r"version\s*([<>]=?|[=!]=)\s*(\d+\.\d+(?:\.\d+)?)", re.IGNORECASE)
_MEANT_MACROS = {
    "DETECTED_MEMORY": r"DETECTED_?MEMORY|RAM|TOTALMEMORY",
    "DETECTED_CPUS": r"DETECTED_?CPUS|NUM_CPUS|NUMBER_OF_PROCESSORS|TOTALCPUS",
}


class Setting(NamedTuple):
    raw: str
    place: Place
    undecided: bool = False
    """Set under an `if` that reads hardware which is not known. `raw` then only describes the alternatives."""


class Config:
    """`facts` are the values of HOST_FACTS, and win over any line of the config. Without them those macros stay."""

    def __init__(self, statements: Iterable[Statement], release: Release, facts: Mapping[str, str]) -> None:
        self.release, self.facts = release, facts
        self.settings: dict[str, Setting] = {}
        self.omissions: list[Omission] = []
        self.run(statements)

    def with_facts(self, facts: Mapping[str, str]) -> "Config":
        """The same settings on another machine. Right only if no `if` reads the facts."""
        other = Config((), self.release, facts)
        other.settings, other.omissions = self.settings, self.omissions
        return other

    def raw(self, name: str, daemon: str | None = None) -> str | None:
        """A knob's text before expansion."""
        name = canonical(name)
        if name in self.facts:
            return self.facts[name]
        setting = self._setting(name, daemon_of(name) if daemon is None else daemon)
        if setting is None:
            return f"{KEPT_DOLLAR}({name})" if name in HOST_FACTS else default_of(name, self.release)
        if setting.undecided:
            raise InputError(f"{name} differs between machines", "Say which machine you mean", setting.place)
        return setting.raw

    def place(self, name: str) -> Place:
        setting = self._setting(canonical(name), daemon_of(canonical(name)))
        return setting.place if setting else NOWHERE

    def text(self, name: str, daemon: str | None = None) -> str | None:
        """A knob's expanded text, as its daemon sees it; None if it is unset or empty, or the release lacks it."""
        daemon, spelling = daemon or daemon_of(canonical(name)), spelling_in(canonical(name), self.release)
        if spelling is None:
            return None
        if spelling != canonical(name):
            return self.text(spelling, daemon) or default_of(canonical(name), self.release)
        try:
            text = self._expansion(daemon).of_name(name)
        except InputError as error:
            raise error.within(name, self.place(name)) from None
        return text.replace(KEPT_DOLLAR, "$") if text and text.strip() else None

    def expanded(self, text: str) -> str:
        """Any text with its macros expanded. What is still unknown is marked with KEPT_DOLLAR."""
        return self._expansion("STARTD").of_text(text)

    def number(self, name: str, if_unset: float) -> float:
        text = self.text(name) or self._if_empty(name)
        number = if_unset if text is None else number_in(self.expanded(text))
        if number is None:
            raise self.fault(name, "is not a number, so HTCondor would not start", _advice_on_number(text or ""))
        return number

    def integer(self, name: str, if_unset: int = 0) -> int:
        return int(self.number(name, if_unset))

    def boolean(self, name: str) -> bool:
        text = self.text(name) or self.expanded(self._if_empty(name) or "false")
        word = text.strip().lower()
        truth = _TRUTHS[word] if word in _TRUTHS else number_in(text)
        if truth is None:
            raise self.fault(name, "is neither true nor false", "Write true or false")
        return bool(truth)

    def tree(self, name: str, daemon: str | None = None) -> Expr | None:
        text = self.text(name, daemon)
        try:
            return None if text is None else parse(text, version=self.release.version)
        except InputError as error:
            raise error.within(name, self.place(name)) from None

    def fault(self, name: str, cause: str, next_step: str) -> InputError:
        return InputError(f"{name} = {excerpt(self.text(name))} {cause}", next_step, self.place(name))

    def run(self, statements: Iterable[Statement]) -> None:
        for statement in statements:
            try:
                match statement:
                    case Assignment():
                        self._assign(statement)
                    case Conditional():
                        self._branch(statement)
                    case Failure(cause, next_step):
                        raise InputError(cause, next_step)
                    case Omission():
                        self.omissions.append(statement)
            except InputError as error:
                raise InputError(error.cause, error.next_step, error.place if error.line else statement.place) from None

    def _if_empty(self, name: str) -> str | None:
        knob = KNOBS.get(canonical(name))
        return (knob.default(self.release) or knob.fallback) if knob else None

    def _setting(self, name: str, daemon: str) -> Setting | None:
        return self.settings.get(f"{daemon}.{name}") or self.settings.get(name)

    def _expansion(self, daemon: str) -> Expansion:
        return Expansion(lambda name: self.raw(name, daemon))

    def _assign(self, assignment: Assignment) -> None:
        name = canonical(assignment.name)
        if name == "DETECTED_CPUS":  # HTCondor lets no file override this one.
            return
        daemon, _, plain_name = name.rpartition(".")
        before = self._setting(plain_name, daemon)
        previous = before.raw if before else default_of(plain_name, self.release)
        raw = without_self_reference(assignment.value, {name, plain_name}, previous)
        self.settings[name] = Setting(
            raw, assignment.place, bool(before and before.undecided) and raw != assignment.value
        )

    def _branch(self, conditional: Conditional) -> None:
        truth = self._truth(conditional.condition)
        if truth is not None:
            self.run(conditional.then if truth else conditional.otherwise)
            return
        for statement in flattened([conditional]):
            if isinstance(statement, Assignment):
                name = canonical(statement.name)
                earlier = f"{self.settings[name].raw}; " if name in self.settings else ""
                alternatives = f"{earlier}by `if {conditional.condition}`: {statement.value}"
                self.settings[name] = Setting(alternatives, conditional.place, undecided=True)

    def _truth(self, condition: str) -> bool | None:
        """None if the answer depends on hardware that is not known."""
        if condition.startswith("!"):
            truth = self._truth(condition.lstrip("! \t"))
            return None if truth is None else not truth
        if any(
            self.settings[name].undecided for name in re.findall(r"\w+", condition.upper()) if name in self.settings
        ):
            return None
        text = self.expanded(condition).strip()
        if KEPT_DOLLAR in text:
            return None
        if defined := re.fullmatch(r"defined\b\s*(.*)", text, re.IGNORECASE):
            is_name = re.fullmatch(r"[A-Za-z_][\w.]*", defined[1]) and defined[1].lower() not in _TRUTHS
            return bool(self.raw(defined[1], "STARTD") if is_name else defined[1])
        if version_test := _VERSION_TEST.fullmatch(text):
            version = tuple(map(int, version_test[2].split(".")))
            return COMPARISONS[version_test[1]](self.release.version[: len(version)], version)
        if re.fullmatch(r"[-+]?\d*\.?\d+", text):
            return float(text) != 0
        if text.lower() not in _TRUTHS:
            raise InputError(
                f"HTCondor cannot test {excerpt('if ' + condition)}",
                "Put the comparison in a knob of its own, and write `if $INT(THAT_KNOB)`",
            )
        return _TRUTHS[text.lower()]


def _advice_on_number(text: str) -> str:
    for macro, spellings in _MEANT_MACROS.items():
        if found := re.search(rf"\b({spellings})\b", text, re.IGNORECASE):
            return f"{found[0]} means nothing to HTCondor here: write $({macro})"
    try:
        parse(text)
    except InputError as error:
        return error.next_step
    return "Write a number, or arithmetic on numbers and $(MACROS) that are set"
