"""The macros that one daemon has after it has read its config."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from slotwise.errors import InputError, Place, excerpt
from slotwise.policy.conditions import is_met
from slotwise.policy.knobs import ROLE_OF_DAEMON, canonical, default_of, split_prefix, unprefixed
from slotwise.policy.macros import KEPT_DOLLAR, Expansion, Tally, without_self_reference
from slotwise.policy.releases import Release, version_of
from slotwise.policy.statements import (
    Anachronism,
    Assignment,
    Conditional,
    Failure,
    Include,
    Omission,
    Scope,
    Statement,
    Use,
)
from slotwise.policy.syntax import MAX_NESTING, too_deep
from slotwise.policy.templates import statements_of

CPU_FACTS = ("DETECTED_CPUS", "DETECTED_CORES", "DETECTED_CPUS_LIMIT", "DETECTED_PHYSICAL_CPUS")
NAME_FACTS = ("HOSTNAME", "FULL_HOSTNAME")
HOST_FACTS = ("DETECTED_MEMORY", *CPU_FACTS, *NAME_FACTS)
"""The macros that HTCondor fills in from the machine on which it runs."""
DAEMON_FACTS = ("SUBSYSTEM", "LOCALNAME", *(f"IS{daemon}" for daemon in ROLE_OF_DAEMON if daemon != "DEFRAG"))

UNDECIDED = KEPT_DOLLAR + "\ue001"
"""Starts a text that only describes the values which different machines have."""
_MAY_BE_UNSET = "(unset)"

_NOT_IN_AN_INVENTORY = {"OPSYS": "LINUX", "ARCH": "X86_64", "ISWINDOWS": "false"} | dict.fromkeys(
    ["OPSYSVER", "OPSYSANDVER", "OPSYSMAJORVER", "OPSYSNAME", "OPSYSSHORTNAME", "IP_ADDRESS", "IPV4_ADDRESS"], ""
)


class Setting(NamedTuple):
    """The last value that a name was given, and where."""

    raw: str
    place: Place
    scope: Scope


class MacroTable:
    """`prefixes` are the daemon's local name and its subsystem. Without them, or without `facts`, an `if` that reads
    them is undecided: both of its arms are run, and what they set is marked with UNDECIDED.
    """

    def __init__(self, release: Release, facts: Mapping[str, str], prefixes: tuple[str, ...] = ()) -> None:
        self.release, self.facts, self.prefixes = release, facts, prefixes
        self.settings: dict[str, Setting] = {}
        self.remarks: list[Omission | Anachronism] = []
        self.names_read: set[str] = set()
        self.tally = Tally()
        self.open_include: Callable[[Include], Include] | None = None
        self._overwritten: dict[str, Setting | None] | None = None

    def seen_by(self, facts: Mapping[str, str], prefixes: tuple[str, ...]) -> "MacroTable":
        """The same settings for another daemon or machine. Right only if reading them did not depend on either."""
        other = MacroTable(self.release, facts, prefixes)
        other.settings, other.remarks = self.settings, self.remarks
        return other

    @property
    def depends_on_reader(self) -> bool:
        """Whether another machine or daemon could get other settings from the same statements."""
        prefixed = (name.partition(".")[2] for name in self.settings if "." in name)
        return bool(self.names_read) and not self.names_read.isdisjoint([*HOST_FACTS, *DAEMON_FACTS, *prefixed])

    def setting(self, name: str, prefixes: Iterable[str]) -> Setting | None:
        for prefix in prefixes:
            if setting := self.settings.get(f"{prefix}.{name}"):
                return setting
        return self.settings.get(name)

    def raw(self, name: str) -> str | None:
        """The unexpanded text of a canonical name. The facts win over any line of the config."""
        self.names_read.add(name)
        if name in self.facts:
            return self.facts[name]
        if name in DAEMON_FACTS and self.prefixes:
            own = {"SUBSYSTEM": self.prefixes[-1], "LOCALNAME": self.prefixes[0], f"IS{self.prefixes[-1]}": "true"}
            return own.get(name, "false")
        if setting := self.setting(name, self.prefixes):
            return setting.raw
        if name in HOST_FACTS or name in DAEMON_FACTS:
            return f"{KEPT_DOLLAR}({name})"
        if name in _NOT_IN_AN_INVENTORY:
            self.tally.guess(f"$({name})", _NOT_IN_AN_INVENTORY[name] or "it as empty")
            return _NOT_IN_AN_INVENTORY[name]
        return default_of(name, self.release)

    def overridden_facts(self, dumps: Collection[str | None]) -> list[str]:
        """The HOST_FACTS that a site's own line sets. `dumps` are the files that only print them."""
        printed = {*dumps, *([self.settings["PID"].place.file] if "PID" in self.settings else [])}  # With no heading.
        places = {name: self.settings[name].place for name in HOST_FACTS if name in self.settings}
        return [name for name, place in places.items() if place.line is None or place.file not in printed]

    def written(self, name: str) -> str | None:
        """What a line `NAME = $(NAME)` would keep. The name may have a prefix."""
        prefix, plain_name = split_prefix(name)
        setting = self.setting(plain_name, [prefix])
        return setting.raw if setting else default_of(plain_name, self.release)

    def expansion(self) -> Expansion:
        return Expansion(self.raw, self.release.version, self.tally)

    def run(self, statements: Iterable[Statement], depth: int = 0, use: Use | None = None) -> tuple[Statement, ...]:
        """Carry the statements out, and give them back with the files that `open_include` read for them."""
        done = []
        for statement in statements:
            if use:
                statement = replace(statement, place=use.place, scope=use.scope)
            try:
                if depth > MAX_NESTING:
                    raise too_deep(statement.place)
                self.tally.charge("")
                done.append(self._carry_out(statement, depth + 1, use))
            except InputError as error:
                raise InputError(error.cause, error.next_step, error.place if error.line else statement.place) from None
        return tuple(done)

    def merge(self, alternatives: Mapping[str, Mapping[str, Setting]]) -> None:
        """Take on the settings of several cases, each under a label that says when it holds."""
        for name, setting in {name: each[name] for each in alternatives.values() for name in each}.items():
            before = self.written(name) or ""
            texts = {label: each[name].raw if name in each else before for label, each in alternatives.items()}
            if len(set(texts.values())) > 1:
                self.tally.charge(before)
                if UNDECIDED in before and all(before in text for text in texts.values()):
                    # Spelling it out in every case would double the text at each `if`.
                    first = next(iter(texts))
                    texts[first] = texts[first].replace(before, "...")
                setting = setting._replace(raw=undecided(texts))
            self._set(name, setting)

    def _carry_out(self, statement: Statement, depth: int, use: Use | None) -> Statement:
        match statement:
            case Assignment():
                self._assign(statement)
            case Conditional():
                return self._branch(statement, depth, use)
            case Use():
                category = self.expansion().of_text(statement.category)
                self.run(statements_of(replace(statement, category=category), self.release), depth, statement)
            case Include(statements=None) if self.open_include:
                return self._carry_out(self.open_include(statement), depth, use)
            case Include(statements=None):
                self._leave_out(statement, str(statement), "it was not read")
            case Include(statements=tuple() as included):
                return replace(statement, statements=self.run(included, depth))
            case Failure(cause, next_step):
                if self._overwritten is None:
                    raise InputError(cause, next_step)
                self._leave_out(statement, f"error : {cause}", "it stops the machines that reach it")
            case Anachronism(since=since) if self.release.version >= version_of(since):
                pass  # The config was first read under an older release.
            case Omission() | Anachronism():
                self.remarks.append(statement)
        return statement

    def _leave_out(self, statement: Statement, line: str, reason: str) -> None:
        self.remarks.append(Omission(line, reason, place=statement.place, scope=statement.scope))

    def _set(self, name: str, setting: Setting) -> None:
        self.tally.charge(setting.raw)
        if self._overwritten is not None:
            self._overwritten.setdefault(name, self.settings.get(name))
        self.settings[name] = setting

    def _assign(self, assignment: Assignment) -> None:
        name = canonical(self.expansion().of_text(assignment.name) if "$" in assignment.name else assignment.name)
        if KEPT_DOLLAR in name or name == "DETECTED_CPUS":  # HTCondor lets no file override that one.
            return
        if not re.fullmatch(r"[A-Z0-9_./]+", name):
            raise InputError(f"{excerpt(assignment.name)} is not a knob's name", "Use letters, digits and underscores")
        raw = assignment.value
        if "$" in raw:
            self.tally.charge(raw)
            raw = without_self_reference(raw, {name, unprefixed(name)}, self.written(name))
        self._set(name, Setting(raw, assignment.place, assignment.scope))

    def _branch(self, conditional: Conditional, depth: int, use: Use | None) -> Conditional:
        guessed = len(self.tally.guesses)
        condition = self.expansion().of_text(conditional.condition)
        if len(self.tally.guesses) > guessed:
            self._leave_out(conditional, f"if {conditional.condition}", self.tally.guesses[guessed])
        run = partial(self.run, depth=depth, use=use)
        read: list[str] = []

        def is_defined(name: str) -> bool:
            read.append(self.raw(canonical(name)) or "")
            return bool(read[0])

        truth = KEPT_DOLLAR not in condition and is_met(condition, self.release, is_defined)
        if KEPT_DOLLAR not in condition and not any(_MAY_BE_UNSET in raw for raw in read):
            if truth:
                return replace(conditional, then=run(conditional.then))
            return replace(conditional, otherwise=run(conditional.otherwise))
        then, if_true = self._tried(partial(run, conditional.then))
        otherwise, if_false = self._tried(partial(run, conditional.otherwise))
        self.merge({f"if {condition}": if_true, "otherwise": if_false})
        return replace(conditional, then=then, otherwise=otherwise)

    def _tried(self, arm: Callable[[], tuple[Statement, ...]]) -> tuple[tuple[Statement, ...], dict[str, Setting]]:
        """Run an arm, and take back what it set."""
        outer, self._overwritten = self._overwritten, {}
        statements = arm()
        changes = {name: self.settings[name] for name in self._overwritten}
        for name, setting in self._overwritten.items():
            if setting:
                self.settings[name] = setting
            else:
                del self.settings[name]
        self._overwritten = outer
        return statements, changes


def undecided(texts: Mapping[str, str | None]) -> str:
    """Texts, each under a label that says when it holds, as one."""
    return f"{UNDECIDED}[{'; '.join(f'{text or _MAY_BE_UNSET} {label}' for label, text in texts.items())}]"


def readable(text: str) -> str:
    return text.replace(UNDECIDED, "").replace(KEPT_DOLLAR, "$")
