"""Today's config with a plan's text put in place, in the order in which HTCondor would read it all."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import PurePath

from slotwise.errors import NOWHERE, InputError, Place, excerpt
from slotwise.policy.config import Config
from slotwise.policy.knobs import KNOBS, ROLE_OF_DAEMON, knob_named, readers_of
from slotwise.policy.policy import host_facts
from slotwise.policy.role_change import DAEMON_LIST, LOCAL_CONFIG, RoleChange, daemons_in
from slotwise.policy.sources import ENVIRONMENT, Source
from slotwise.policy.statements import Assignment, Omission, Statement, flattened
from slotwise.policy.syntax import Parser
from slotwise.policy.table import MacroTable

_KEPT = Place("a later file")
_ANY_HOST = {"name": "host", "cpus": 8, "ram_mib": 16384}


class ConfigTree:
    """The files of one kind of machine. `source` is the last that it reads, and holds its config.d."""

    def __init__(self, change: RoleChange, source: Source) -> None:
        self.change, self.source, self.folder = change, source, source.folder
        statements, own_files = change.old, {file.path for file in source.files}
        read = [position for position, each in enumerate(statements) if each.place.file in own_files]
        end = start = read[-1] + 1 if read else 0
        while start and not source.is_dump and self._comes_later(statements[start - 1]):
            start -= 1
        self._later = statements[start:end]
        # Where the later files' own lines cannot be read again, what they set keeps today's text.
        self.reads_again = not source.is_dump and end == len(statements)
        self._earlier = statements[:start] if self.reads_again else statements

    @cached_property
    def set_later(self) -> dict[str, Place]:
        """The names that something sets after config.d, and where."""
        before = self.change.before
        if self.source.is_dump:
            files = dict(self.folder.later_lines)
            lines = {name: setting.place.line for name, setting in before.settings.items()}
            return {name: Place(files[line]) for name, line in lines.items() if line in files}
        places = {each.place for each in flattened(self._later)} - {NOWHERE}
        as_read = self.change.table_of(each for each in self.change.old if each.place != NOWHERE)
        return {name: setting.place for name, setting in as_read.settings.items() if setting.place in places}

    def laid(self, files: Mapping[str, str], appended: Mapping[str, str] | None = None) -> list[Statement]:
        """`files` are saved in config.d, by name. `appended` goes at the end of the last file, under its marker."""
        kept = [] if self.reads_again else list(self.set_later)
        from_environment = [name for name in kept if self.set_later[name].file == ENVIRONMENT]
        return [
            *(each for each in self._earlier if PurePath(each.place.file or "").name not in files),
            *self.parsed(files),
            *(self._later if self.reads_again else self._kept(kept)),
            *self.parsed(appended or {}),
            *self._kept(from_environment),
        ]

    def faults(
        self, files: Mapping[str, str], appended: Mapping[str, str], machines: Sequence[Mapping[str, str]]
    ) -> list[str]:
        """How the texts fail to give the proposal, or their removal today's config. `machines` are host facts."""
        change = self.change
        try:
            statements = self.laid(files, appended)
            table = change.table_of(statements)
            wrong = change.missing_in(table) or list(self._wrong_knobs(statements, table, machines))
        except InputError as error:
            return [f"HTCondor could not read its lines ({error.cause})"]
        found = [f"{excerpt(name)} would not be as proposed{self._because(name)}" for name in dict.fromkeys(wrong)]
        moved = [name for name in LOCAL_CONFIG if _expanded(table, name) != _expanded(change.before, name)]
        found += [f"{excerpt(name)} would change too" for name in [*change.disturbed_in(table), *moved]]
        if not change.has_daemons(table):
            found.append(self._daemon_fault(table))
        added = {*files, *appended}
        back = change.table_of(each for each in statements if PurePath(each.place.file or "").name not in added)
        names = {**change.before.settings, **back.settings}
        lost = (name for name in names if (back.written(name) or "") != (change.before.written(name) or ""))
        return found + [f"the way back would not restore {excerpt(name)}" for name in lost]

    def _comes_later(self, statement: Statement) -> bool:
        is_later = statement.place.file in self.folder.later_files or isinstance(statement, Omission)
        return is_later and statement.scope == self.source.scope

    def parsed(self, texts: Mapping[str, str]) -> Iterator[Statement]:
        for name in sorted(texts):
            yield from Parser(texts[name], self.change.today.release, name).statements()

    def _kept(self, names: Iterable[str]) -> list[Statement]:
        return [Assignment(name, self.change.before.written(name) or "", place=_KEPT) for name in names]

    def _wrong_knobs(
        self, statements: Sequence[Statement], table: MacroTable, machines: Sequence[Mapping[str, str]]
    ) -> Iterator[str]:
        """Each knob as its daemon expands it, on each machine that could read the config in a way of its own."""
        change = self.change
        laid = Config([replace(each, scope=each.scope._replace(role=None)) for each in statements], table.release, {})
        knobs = [name for name in {**KNOBS, **table.settings, **change.after.settings} if knob_named(name)]
        knobs = [name for name in knobs if not change.proposal.is_mere_macro(name)]
        asked = [
            (knob, daemon)
            for knob in knobs
            for daemon in readers_of(knob)
            if ROLE_OF_DAEMON.get(daemon) == change.role and knob != DAEMON_LIST
        ]
        tested = table.names_read | change.after.names_read
        kinds = {tuple(text for name, text in facts.items() if name in tested): facts for facts in machines}
        # What a dump prints of its own host is no part of a change.
        for facts in kinds.values() or [host_facts(_ANY_HOST)]:
            configs = [config.on(facts, change.classes) for config in (laid, change.proposal)]
            for knob, daemon in asked:
                got, wanted = ("".join((config.description(knob, daemon) or "").split()) for config in configs)
                if got != wanted:
                    yield knob

    def _because(self, name: str) -> str:
        if self.set_later.get(name, NOWHERE).file == ENVIRONMENT:
            return (
                f", since the variable `_CONDOR_{name}` wins over every file. Take it out of the daemons' environment"
            )
        place = self.change.before.settings[name].place if name in self.change.before.settings else NOWHERE
        return f". Change it where it is set ({place})" if place.file else ""

    def _daemon_fault(self, table: MacroTable) -> str:
        if "DEFRAG" in daemons_in(table) and "DEFRAG" not in self.change.daemons:
            return (
                "taking DEFRAG out means writing the whole `DAEMON_LIST`, and the central manager's own is not known. "
                "Give its config, as in `--config manager=PATH`, or edit that line there"
            )
        return f"`DAEMON_LIST` would be {excerpt(' '.join(daemons_in(table)))}{self._because(DAEMON_LIST)}"


def _expanded(table: MacroTable, name: str) -> str | None:
    return table.seen_by({}, ()).expansion().of_name(name)
