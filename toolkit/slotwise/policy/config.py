"""A policy on one machine, or on none in particular: each knob's text, number or syntax tree, as its daemon sees it."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from copy import copy
from functools import cached_property
from typing import Any, TypeVar

from slotwise.classad.parser import parse
from slotwise.classad.tree import Expr
from slotwise.errors import NOWHERE, InputError, Place, excerpt
from slotwise.policy.knobs import (
    KNOBS,
    ROLE_OF_DAEMON,
    canonical,
    daemon_of,
    default_of,
    knob_named,
    readers_of,
    spelling_in,
)
from slotwise.policy.macro_functions import number_in
from slotwise.policy.macros import Expansion
from slotwise.policy.reach import is_mere_macro, read_by, roles_of
from slotwise.policy.releases import Release
from slotwise.policy.statements import ROLES, Statement
from slotwise.policy.table import CPU_FACTS, NAME_FACTS, UNDECIDED, MacroTable, Setting, readable
from slotwise.policy.values import Flaw, advice_on_number, flaw_in

Cases = Mapping[str, frozenset[str]]
"""Kinds of execute machines: under a label such as "on big", the machine classes whose statements they read."""

_Reading = TypeVar("_Reading")
_ANY_MACHINE: Cases = {"": frozenset()}
HARDWARE_MACRO = re.compile(rf"\$\(({'|'.join(['DETECTED_MEMORY', *CPU_FACTS])})\)", re.IGNORECASE)
_HOSTS = {"submit": "the submit machine", "manager": "the central manager"}


def hardware_read(name: str, macro: str, daemon: str | None = None) -> str | None:
    """Whose RAM or cores a macro such as $(DETECTED_MEMORY) gives a knob. None for a knob of the execute machines."""
    host = _HOSTS.get(ROLE_OF_DAEMON.get(daemon or daemon_of(name), ""))
    hardware = "RAM" if "MEMORY" in macro.upper() else "cores"
    return host and f"{name} reads {macro} on {host}, so it gets that machine's {hardware}, not an execute machine's"


class Config:
    """Each knob is looked up in the config of the role whose daemon reads it.

    `facts` are the values of HOST_FACTS. Without them those macros stay, and asking for a knob that differs between
    machines, or between the `cases`, raises InputError.
    """

    def __init__(
        self,
        statements: Iterable[Statement],
        release: Release,
        facts: Mapping[str, str],
        cases: Cases = _ANY_MACHINE,
    ) -> None:
        self.release, self.facts = release, facts
        self._statements, self._cases = tuple(statements), cases
        self._has_roles = any(statement.scope.role for statement in self._statements)
        self._general: dict[tuple[str | None, frozenset[str]], tuple[MacroTable, bool]] = {}
        self._names_read: dict[tuple[str, tuple[frozenset[str], ...]], set[str]] = {}
        self._views: dict[tuple[str, tuple[str, ...]], tuple[MacroTable, Expansion]] = {}
        self._texts: dict[tuple[str, str | None, str | None], str | None] = {}
        self._readings: dict[Hashable, tuple[Config, Any]] = {}
        self._view("TOOL")

    def on(self, facts: Mapping[str, str], classes: frozenset[str]) -> "Config":
        """The same statements on a machine of these classes. What does not depend on it is not read again."""
        other = copy(self)
        other.facts, other._cases, other._views, other._texts = facts, {"": classes}, {}, {}
        other.__dict__.pop("settings", None)
        return other

    def read_once(self, reader: Callable[..., _Reading], *arguments: Hashable) -> _Reading:
        """`reader(config, ...)`. Machines share the first one's reading, unless it depends on how they differ."""
        ((_, classes),) = self._cases.items()
        if (key := (reader, classes, arguments)) not in self._readings:
            first = self.on(self.facts, classes)
            self._readings[key] = first, reader(first, *arguments)
        first, reading = self._readings[key]
        differing = {name for name, _ in self.facts.items() ^ first.facts.items()}
        return reader(self, *arguments) if first.has_read([*differing, *NAME_FACTS]) else reading

    def with_facts(self, facts: Mapping[str, str]) -> "Config":
        """On another machine of the same classes."""
        other = self.on(facts, frozenset())
        other._cases = self._cases
        return other

    @cached_property
    def settings(self) -> Mapping[str, Setting]:
        """Each name that is set where it counts, in upper case."""
        tables = [self.table(daemon).settings for daemon in ("STARTD", "SCHEDD", "NEGOTIATOR", "TOOL")]
        if all(table is tables[0] for table in tables):
            return tables[0]
        found = {name: self._view(daemon_of(name), name)[0].settings.get(name) for table in tables for name in table}
        return {name: setting for name, setting in found.items() if setting}

    def table(self, daemon: str) -> MacroTable:
        return self._view(daemon)[0]

    def has_read(self, names: Iterable[str]) -> bool:
        """Whether anything that was asked of this config so far depended on one of these macros."""
        return any(name in table.names_read for name in names for table, _ in self._views.values())

    def raw(self, name: str, daemon: str | None = None) -> str | None:
        """A knob's text before expansion."""
        name = canonical(name)
        return self._decided(name, self._view(daemon or daemon_of(name), name)[0].raw(name))

    def is_set(self, name: str, daemon: str) -> bool:
        """Whether some line sets it for that daemon."""
        table = self.table(daemon)
        return table.setting(name, table.prefixes) is not None

    def place(self, name: str, daemon: str | None = None) -> Place:
        name = canonical(name)
        table = self._view(daemon or daemon_of(name), name)[0]
        setting = table.setting(name, table.prefixes)
        return setting.place if setting else NOWHERE

    def text(self, name: str, daemon: str | None = None, local_name: str | None = None) -> str | None:
        """A knob's expanded text, as its daemon sees it; None if it is unset or empty, or the release lacks it."""
        if (key := (name, daemon, local_name)) not in self._texts:
            text = self._decided(name, self._expanded_name(*key))
            self._texts[key] = readable(text) if text and text.strip() else None
        return self._texts[key]

    def description(self, name: str, daemon: str | None = None) -> str | None:
        """Like `text`, but it spells out what differs between machines, and leaves alone what cannot be expanded."""
        if name == "MAX_JOBS_RUNNING" and self.is_stock_text(name):
            return default_of(name, self.release)  # A dump would put in the memory of whichever machine printed it.
        try:
            text = self._expanded_name(name, daemon)
        except InputError:
            text = self._view(daemon or daemon_of(name), name)[0].raw(name)
        return readable(text or "").strip() or None

    def is_stock_text(self, name: str) -> bool:
        """Whether a knob has the release's own text, as it stands or with some machine's memory filled in."""
        written, stock = self._view(daemon_of(name), name)[0].raw(name), default_of(name, self.release)
        memory = re.escape("$(DETECTED_MEMORY)")
        pattern = re.escape("".join((stock or "").split())).replace(memory, rf"({memory}|\d+)")
        return bool(re.fullmatch(pattern, "".join((written or "").split())))

    def flaw(self, name: str, daemon: str | None = None) -> Flaw | None:
        """Why a knob's value is outside its type or range, if it is."""
        text = self.text(name, daemon)
        flaw = None if text is None else flaw_in(canonical(name), text, self.release)
        return None if flaw and self.is_mere_macro(name) else flaw

    def is_mere_macro(self, name: str) -> bool:
        if not ((knob := knob_named(name := canonical(name))) and knob.may_be_macro):
            return False
        tables = (self.general_table(role, classes)[0] for role in ROLES for classes in self._cases.values())
        return any(is_mere_macro(name, table) for table in tables)

    def number(self, name: str, if_unset: float) -> float:
        text = self._valid_text(name)
        number = if_unset if text is None else self._number_in(name, text)
        if number is None:
            raise self.fault(name, "is not a number, so HTCondor would not start", advice_on_number(text or ""))
        return number

    def integer(self, name: str, if_unset: int = 0) -> int:
        return int(self.number(name, if_unset))

    def boolean(self, name: str) -> bool:
        """A knob that two daemons read is true if both find it so."""
        for daemon in readers_of(canonical(name)):
            truth = self._number_in(name, self._valid_text(name, daemon) or "false")
            if truth is None:
                raise self.fault(name, "is neither true nor false", "Write true or false")
            if not truth:
                return False
        return True

    def choice(self, name: str) -> str:
        """The choice that is in effect, in lower case. Empty if there is none."""
        return (self._valid_text(name) or "").strip().lower()

    def tree(self, name: str, daemon: str | None = None) -> Expr | None:
        text = self.text(name, daemon)
        try:
            return None if text is None else parse(text, version=self.release.version)
        except InputError as error:
            self.require_known_hardware(name, daemon)
            if (flaw := self.flaw(name, daemon)) and flaw.taken_as == "":
                return None
            raise error.within(name, self.place(name, daemon)) from None

    def require_known_hardware(self, name: str, daemon: str | None = None) -> None:
        """HTCondor fills in $(DETECTED_MEMORY) on any host, but an inventory lists only the execute machines."""
        macro = HARDWARE_MACRO.search(self.text(name, daemon) or "")
        if macro and (cause := hardware_read(name, macro[0], daemon)):
            raise InputError(cause, f"Write a number in place of {macro[0]}", self.place(name, daemon))

    def fault(self, name: str, cause: str, next_step: str) -> InputError:
        return InputError(f"{name} = {excerpt(self.text(name))} {cause}", next_step, self.place(name))

    def general_table(self, role: str, classes: frozenset[str]) -> tuple[MacroTable, bool]:
        """A role's settings for no daemon or hardware in particular, and whether they depend on those."""
        key = (role if self._has_roles else None, classes if role == "execute" else frozenset())
        if key not in self._general:
            table = MacroTable(self.release, {})
            table.run(self.statements_for(role, classes))
            self._general[key] = table, table.depends_on_reader
        return self._general[key]

    def statements_for(self, role: str, classes: frozenset[str]) -> list[Statement]:
        return [
            statement
            for statement in self._statements
            if statement.scope.role in (None, role) and statement.scope.machine_class in (None, *classes)
        ]

    def _decided(self, name: str, text: str | None) -> str | None:
        if text and UNDECIDED in text:
            raise InputError(f"{name} differs between machines", "Say which machine you mean", self.place(name))
        return text

    def _expanded_name(self, name: str, daemon: str | None, local_name: str | None = None) -> str | None:
        knob = canonical(name)
        daemon, spelling = daemon or daemon_of(knob), spelling_in(knob, self.release)
        try:
            text = spelling and self._view(daemon, spelling, local_name)[1].of_name(spelling)
        except InputError as error:
            raise error.within(name, self.place(name, daemon)) from None
        return default_of(knob, self.release) if spelling and spelling != knob and not text else text

    def _valid_text(self, name: str, daemon: str | None = None) -> str | None:
        """The text that a daemon acts on. Raises InputError where it would exit."""
        if (flaw := self.flaw(name, daemon)) is None:
            return self.text(name, daemon) or self._if_empty(name, daemon)
        if flaw.taken_as is None:
            self.require_known_hardware(name, daemon)
            raise self.fault(name, f"{flaw.cause}, so {flaw.effect}", flaw.next_step)
        return flaw.taken_as or None

    def _number_in(self, name: str, text: str) -> float | None:
        knob = knob_named(canonical(name))
        number = number_in(text, self.release.version, knob is not None and knob.type == "real")
        if number is None and knob and knob.reads_ads:  # Results list the line as left out.
            return number_in(self._if_empty(knob.name) or "-1")
        return number

    def _if_empty(self, name: str, daemon: str | None = None) -> str | None:
        knob = KNOBS.get(canonical(name))
        text = knob and (knob.default(self.release) or knob.fallback)
        return self._view(daemon or knob.daemon)[1].of_text(text) if knob and text else None

    def _view(self, daemon: str, name: str = "", local_name: str | None = None) -> tuple[MacroTable, Expansion]:
        prefixes = (local_name, daemon) if local_name else (daemon,)
        if daemon in ROLE_OF_DAEMON or not self._has_roles:
            return self._view_in(ROLE_OF_DAEMON.get(daemon, "execute"), prefixes)
        # A name that no daemon is known to read is taken from the first role that has a use for it, and sets it.
        roles = roles_of(name) or [role for role in ROLES if name in self._read_by(role)] or ROLES
        views = [self._view_in(role, prefixes) for role in roles]
        return next((view for view in views if (found := view[0].setting(name, prefixes)) and found.raw), views[0])

    def _read_by(self, role: str) -> set[str]:
        cases = tuple(self._cases.values()) if role == "execute" else (frozenset[str](),)
        if (role, cases) not in self._names_read:
            tables = (self.general_table(role, classes)[0] for classes in cases)
            self._names_read[role, cases] = {name for table in tables for name in read_by(role, table)}
        return self._names_read[role, cases]

    def _view_in(self, role: str, prefixes: tuple[str, ...]) -> tuple[MacroTable, Expansion]:
        if (role, prefixes) not in self._views:
            cases = self._cases if role == "execute" else _ANY_MACHINE
            tables = {label: self._table_in(role, classes, prefixes) for label, classes in cases.items()}
            table, *others = tables.values()
            if others:
                table = MacroTable(self.release, self.facts, prefixes)
                table.merge({label: each.settings for label, each in tables.items()})
            self._views[role, prefixes] = table, table.expansion()
        return self._views[role, prefixes]

    def _table_in(self, role: str, classes: frozenset[str], prefixes: tuple[str, ...]) -> MacroTable:
        general, depends_on_reader = self.general_table(role, classes)
        if not depends_on_reader and general.names_read.isdisjoint(self.facts):
            return general.seen_by(self.facts, prefixes)
        table = MacroTable(self.release, self.facts, prefixes)
        table.run(self.statements_for(role, classes))
        return table
