"""The Policy: a pool's config, and the HTCondor release that reads it."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from slotwise.errors import InputError, excerpt
from slotwise.policy import changes
from slotwise.policy.config import Cases, Config
from slotwise.policy.knobs import KNOBS, canonical, daemon_of, default_of
from slotwise.policy.reader import ConfigReader
from slotwise.policy.releases import Release, release_in
from slotwise.policy.role_change import RoleChange
from slotwise.policy.sources import Source
from slotwise.policy.statements import POOL, ROLES, Assignment, Scope, Statement, config_text
from slotwise.policy.syntax import logical_lines
from slotwise.policy.table import CPU_FACTS
from slotwise.saving import AnyPath

CLASS_FACT = "machine class"
"""Among a machine's facts, the name of its row in the inventory. No macro can have this name."""


@dataclass(frozen=True)
class Policy:
    """An immutable HTCondor config. `Policy(release="25.7")` is that release's stock policy.

    Statements keep their order and are resolved for each machine, because `if` and DETECTED_* differ between machines.
    Each has its `.place` (file and line) and its `.scope` (role and machine class).
    """

    release: str = None  # type: ignore[assignment]  # Leaving it out gets an InputError that says what to write.
    statements: tuple[Statement, ...] = field(default=(), repr=False)
    execute_classes: tuple[str, ...] = field(default=(), repr=False)
    """The machine classes for which `read` was given a config of their own."""
    sources: tuple[Source, ...] = field(default=(), repr=False, compare=False)
    """Each path that `read` was given, with its role and class, and the path and SHA-256 of each file that it read."""
    class_members: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """For a site's policy, each machine that has a config, with its class."""

    def __post_init__(self) -> None:
        Release.named(self.release)
        object.__setattr__(self, "release", release_in(self.release))

    def __reduce__(self) -> tuple[Any, ...]:
        return Policy, (self.release, self.statements, self.execute_classes, self.sources, self.class_members)

    @classmethod
    def parse(cls, text: str, release: str | None = None) -> "Policy":
        """A policy from config text.

        Args:
            text: lines as in a config file.
            release: an HTCondor version, such as "25.7".

        Returns:
            A Policy.

        >>> import slotwise as sw
        >>> sw.Policy.parse("STEP = 512\\nRESERVED_MEMORY = 2 * $(STEP)", "25.7").expand("RESERVED_MEMORY")
        '2 * 512'
        """
        reader = ConfigReader(Release.named(release))
        if not isinstance(text, str) or "\0" in text:
            raise InputError(f"{excerpt(text)} is not config text", "Give text, or give a path to Policy.read")
        reader.read_text(text)
        source = reader.source("", release_in(release))
        return cls(
            release_in(release), tuple(reader.statements), (), (source,) if source.files or source.is_dump else ()
        )

    @classmethod
    def read(
        cls,
        path: AnyPath | None = None,
        release: str | None = None,
        *,
        submit: AnyPath | None = None,
        execute: AnyPath | Mapping[str, AnyPath] | None = None,
        manager: AnyPath | None = None,
    ) -> "Policy":
        """A policy from a config file, a folder such as config.d, or the output of `condor_config_val -dump`.

        A knob counts only in the config of the role whose daemon reads it.

        Args:
            path: what the whole pool reads. Each role's own config is read after it.
            release: an HTCondor version, such as "25.7".
            submit: the config of the submit machines.
            execute: that of the execute machines, or a mapping from machine classes to such paths.
            manager: that of the central manager.

        Returns:
            A Policy.

        >>> from pathlib import Path
        >>> import slotwise as sw
        >>> _ = Path("node.conf").write_text("MEMORY = 8192")
        >>> sw.Policy.read(execute="node.conf", release="25.7").expand("MEMORY")
        '8192'
        """
        by_class = execute if isinstance(execute, Mapping) else {}
        paths = {POOL: path, Scope("submit"): submit, Scope("manager"): manager}
        paths |= {} if isinstance(execute, Mapping) else {Scope("execute"): execute}
        paths = {scope: each for scope, each in paths.items() if each is not None}
        paths |= {_class_scope(name): each for name, each in by_class.items()}
        if not paths:
            raise InputError("no config was given", "Give a path, or use Policy(release=...) for the defaults")
        statements: list[Statement] = []
        sources = []
        for scope, each in paths.items():
            if not isinstance(each, str | os.PathLike) or re.search(r"^$|[\0\n]", os.fspath(each)):
                raise InputError(f"{excerpt(each)} is not a path", "Give a file or folder, or text to Policy.parse")
            reader = ConfigReader(Release.named(release), scope, [done for done in statements if done.scope == POOL])
            reader.read_path(Path(os.path.expanduser(each)))  # noqa: PTH111 (Path raises for an unknown ~user)
            statements += reader.statements
            sources.append(reader.source(os.fspath(each), release_in(release)))
        return cls(release_in(release), tuple(statements), tuple(by_class), tuple(sources))

    @classmethod
    def of_parts(cls, parts: Iterable[tuple[Scope, str]], release: str, execute_classes: tuple[str, ...]) -> "Policy":
        """A policy from texts that stand alone. No file that they name is read."""
        statements: list[Statement] = []
        for scope, text in parts:
            reader = ConfigReader(Release.named(release), scope, [done for done in statements if done.scope == POOL])
            reader.read_text(text, reads_files=False)
            statements += reader.statements
        return cls(release, tuple(statements), execute_classes)

    def with_configs_of(self, other: "Policy") -> "Policy":
        """A copy in which each role and class for which the other policy was given a config has that one."""
        scopes = {source.scope for source in other.sources}
        if POOL in scopes:
            return other
        if Scope("execute") in scopes:
            scopes |= {Scope("execute", name) for name in self.execute_classes}
        classes = [name for name in self.execute_classes if Scope("execute", name) not in scopes]
        classes += other.execute_classes
        return Policy(
            self.release,
            (*(each for each in self.statements if each.scope not in scopes), *other.statements),
            tuple(classes),
            (*(each for each in self.sources if each.scope not in scopes), *other.sources),
            tuple(
                (machine, name)
                for machine, name in self.class_members
                if name in classes and other.classes_of([machine]) <= {name}
            ),
        )

    def under(self, release: str) -> "Policy":
        """The same config, read by another release.

        A dump also prints its release's defaults. Those become the other release's, unless the dump names a file for
        them, as with -verbose or -summary.

        Args:
            release: an HTCondor version, such as "25.7".

        Returns:
            A new Policy.

        >>> import slotwise as sw
        >>> stock = sw.Policy(release="25.7")
        >>> stock.under("10.0").expand("CGROUP_MEMORY_LIMIT_POLICY")
        'none'
        """
        old, new = Release.named(self.release), Release.named(release)
        statements = self.statements if old == new else tuple(_under(each, old, new) for each in self.statements)
        return replace(self, release=release, statements=statements)

    def updated(self, *, where: str | None = None, **knobs: str | float | bool | None) -> "Policy":
        """A copy with knobs assigned after everything else.

        Args:
            where: a machine class, in which `*` stands for any text. Without it the lines are for all machines.
            knobs: each one's new text or value. None empties a knob.

        Returns:
            A new Policy.

        >>> import slotwise as sw
        >>> stock = sw.Policy(release="25.7")
        >>> stock.updated(MEMORY="2 * $(DETECTED_MEMORY)").expand("MEMORY", {"cpus": 8, "ram_mib": 16384})
        '2 * 16384'
        """
        scope, added = POOL if where is None else _class_scope(where), []
        for name, value in knobs.items():
            if not re.fullmatch(r"[A-Za-z_][\w.]*", name, re.ASCII):
                raise InputError(f"{excerpt(name)} is not a knob's name", "Use letters, digits and underscores")
            # The value is what a file with these lines would give, so that `to_config` can write it.
            lines = (line for _, line in logical_lines(f"={'' if value is None else value}"))
            added.append(Assignment(canonical(name), "\n".join(lines)[1:].strip(), scope=scope))
        return replace(self, statements=(*self.statements, *added))

    def overridden(self, knobs: Mapping[str, str | None]) -> "Policy":
        """Like `updated`, but where a line such as STARTD.MEMORY would win over MEMORY, that is the one to be set.

        Args:
            knobs: each one's new text. None empties a knob.

        Returns:
            A new Policy.

        >>> import slotwise as sw
        >>> sw.Policy.parse("STARTD.MEMORY = 1000", "25.7").overridden({"MEMORY": "2000"}).expand("MEMORY")
        '2000'
        """
        edits: dict[str, Any] = {}
        for name, text in knobs.items():
            prefixed = f"{daemon_of(canonical(name))}.{canonical(name)}"
            edits[prefixed if prefixed in self.config.settings else name] = text
        return self.updated(**edits)

    def expand(
        self, knob: str, machine: Any = None, *, subsystem: str | None = None, local_name: str | None = None
    ) -> str | None:
        """A knob's text with its macros expanded, as the daemon that reads it sees it.

        Args:
            knob: its name.
            machine: a row of a machines table, or a mapping with `cpus`, `ram_mib` and perhaps `name`. Without it,
                $(DETECTED_MEMORY) and its kin stay as they are.
            subsystem: another daemon to ask, as for condor_config_val.
            local_name: that daemon's local name.

        Returns:
            The text, or None if the knob is not set.

        >>> import slotwise as sw
        >>> stock = sw.Policy(release="25.7")
        >>> stock.expand("CLAIM_WORKLIFE")
        '1200'
        """
        config = self.config if machine is None else self.resolved(host_facts(machine))
        return config.text(knob, subsystem and subsystem.upper(), local_name and local_name.upper())

    def diff(self, other: "Policy") -> dict[str, tuple[str | None, str | None]]:
        """The knobs whose text differs on some machine.

        Args:
            other: the policy to hold this one against.

        Returns:
            For each, its text here and in the other policy.

        >>> import slotwise as sw
        >>> stock = sw.Policy(release="25.7")
        >>> stock.diff(stock.updated(CLAIM_WORKLIFE=0))
        {'CLAIM_WORKLIFE': ('1200', '0')}
        """
        if other not in self._differences:
            names = sorted({*KNOBS, *self.config.settings, *other.config.settings})
            self._differences[other] = changes.changed_knobs(self._by_case(other), other._by_case(self), names)
        return dict(self._differences[other])

    @cached_property
    def _differences(self) -> "WeakKeyDictionary[Policy, dict[str, tuple[str | None, str | None]]]":
        """A study asks for one `diff` several times, and it takes as long as there are classes."""
        return WeakKeyDictionary()

    def differs_in(self, knob: str, other: "Policy") -> bool:
        """Whether `diff` would list the knob, without expanding all the others."""
        return bool(changes.changed_knobs(self._by_case(other), other._by_case(self), [canonical(knob)]))

    def fragments(self, since: "Policy | None" = None) -> dict[Scope, str]:
        """A fragment for config.d for each role and machine class that needs one. A machine gets one per role."""
        texts = {Scope(role): self.to_config(since, role=role) for role in ROLES}
        for name in _classes_of(self, since or self):
            if (text := self.to_config(since, where=name)) != texts[Scope("execute")]:
                texts[Scope("execute", name)] = text
        return {scope: text for scope, text in texts.items() if text or scope.machine_class}

    def to_config(self, since: "Policy | None" = None, *, role: str | None = None, where: str | None = None) -> str:
        """This policy as a fragment for config.d. To deploy a change, use `rollout`.

        Args:
            since: another policy. The text then holds only what this one changes in it.
            role: "execute", "submit" or "manager", for the lines of that role alone.
            where: a class of execute machines, for its lines alone.

        Returns:
            Config text. Without `role` or `where`, a policy that has roles or classes comes in sections.

        >>> import slotwise as sw
        >>> stock = sw.Policy(release="25.7")
        >>> stock.updated(CLAIM_WORKLIFE=0).to_config(since=stock)
        'CLAIM_WORKLIFE = 0\\n'
        """
        if role not in (None, *ROLES) or (where and role not in (None, "execute")):
            raise InputError(f"{excerpt(role)} is no role here", "Choose submit, manager or, with a class, execute")
        earlier = since.config if since else None
        if role or where:
            classes = self._matching([where] if where else [], since or self)
            if since is None:
                return changes.fragment(self.config, None, role or "execute", classes)
            own = self.change_on(since, role or "execute", classes)
            others = (self.change_on(since, other, classes) for other in ROLES if other != own.role)
            return config_text(own.lines({name for other in others for name in other.names}))
        if any(statement.scope.role for statement in (*self.statements, *(since or self).statements)):
            return changes.in_sections(self.fragments(since))
        return changes.fragment(self.config, earlier, None, frozenset())

    def change_on(self, since: "Policy", role: str, classes: frozenset[str]) -> RoleChange:
        """What this policy changes in another, on the machines of a role and of some classes."""
        earlier = since if since.release == self.release else since.under(self.release)
        return RoleChange(earlier.config, self.config, role, classes, self.dump_files)

    @property
    def dump_files(self) -> list[str | None]:
        """The files that are dumps. None stands for text that is one."""
        dumps = [source for source in self.sources if source.is_dump]
        return [*(file.path for each in dumps for file in each.files), *(None for each in dumps if not each.path)]

    def __str__(self) -> str:
        return f"# HTCondor {self.release}\n{self.to_config()}"

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))

    @cached_property
    def config(self) -> Config:
        """The policy on no machine in particular."""
        return Config(self.statements, Release.named(self.release), {}, self.cases(self))

    @cached_property
    def machine_classes(self) -> tuple[str, ...]:
        """The classes that have a config or an edit of their own."""
        named = (statement.scope.machine_class for statement in self.statements)
        return tuple(dict.fromkeys([*self.execute_classes, *filter(None, named)]))

    def classes_of(self, names: Iterable[str]) -> frozenset[str]:
        """Those of `machine_classes` to which a machine belongs, given its own name and that of its inventory row."""
        if not self.machine_classes:
            return frozenset()
        names = list(names)
        by_short_name = self._matching([name.partition(".")[0] for name in names], self)
        # A member's short name may also be that of a machine in another domain.
        return self._matching(names, self) | (by_short_name - self._classes_with_members)

    @cached_property
    def _classes_with_members(self) -> frozenset[str]:
        return frozenset(name for _, name in self.class_members)

    def resolved(self, facts: Mapping[str, str]) -> Config:
        """The policy on a machine, given its `host_facts`."""
        return self.config.on(
            facts, self.classes_of(facts[key] for key in (CLASS_FACT, "FULL_HOSTNAME") if key in facts)
        )

    def cases(self, other: "Policy") -> Cases:
        """The kinds of execute machines that the two policies tell apart."""
        cases = {f"on {name}": self._matching([name], other) for name in _classes_of(self, other)}
        return cases if self.execute_classes and other.execute_classes else cases | {"elsewhere": frozenset()}

    def _by_case(self, other: "Policy") -> dict[str, Config]:
        return {label: self.config.on({}, classes) for label, classes in self.cases(other).items()}

    def _matching(self, names: Iterable[str], other: "Policy") -> frozenset[str]:
        return frozenset(each for name in names for policy in (self, other) for each in policy._classes_named(name))

    def _classes_named(self, name: str) -> list[str]:
        """Only a class with a wildcard is tried as a pattern, since a site can have one for each machine."""
        by_name, patterns = self._class_index
        matched = [each for each in patterns if each == name or fnmatchcase(name.lower(), each.lower())]
        return [*filter(None, [self._class_of_member.get(name.lower())]), *by_name.get(name.lower(), ()), *matched]

    @cached_property
    def _class_index(self) -> tuple[dict[str, list[str]], list[str]]:
        by_name: dict[str, list[str]] = {}
        patterns = [name for name in self.machine_classes if not set(name).isdisjoint("*?[")]
        for name in set(self.machine_classes) - set(patterns):
            by_name.setdefault(name.lower(), []).append(name)
        return by_name, patterns

    @cached_property
    def _class_of_member(self) -> dict[str, str]:
        """By full name, and by short name where no other member has it."""
        full = {machine.lower(): name for machine, name in self.class_members}
        counts = Counter(machine.partition(".")[0] for machine in full)
        return {short: name for machine, name in full.items() if counts[short := machine.partition(".")[0]] == 1} | full


def require_policies(*policies: object) -> None:
    for given in policies:
        if not isinstance(given, Policy):
            raise InputError(f"{excerpt(given)} is not a Policy", "Make one with Policy.read or Policy.parse")


def _under(line: Statement, old: Release, new: Release) -> Statement:
    if not (isinstance(line, Assignment) and line.may_be_stock):
        return line
    printed, before, after = line.value, *(default_of(canonical(line.name), each) or "" for each in (old, new))
    if "".join(printed.lower().split()) != "".join(before.lower().split()):
        return replace(line, may_be_stock=False)
    return line if before == after else replace(line, value=after)


def _classes_of(policy: Policy, other: Policy) -> list[str]:
    return list(dict.fromkeys(policy.machine_classes + other.machine_classes))


def _class_scope(name: object) -> Scope:
    if not (isinstance(name, str) and name and name.isprintable()):
        raise InputError(f"{excerpt(name)} is not the name of a machine class", "Give a name from the machines table")
    return Scope("execute", name)


def class_name_of(row: Any) -> str:
    """The name under which a row of the inventory gets its config: that in `config_of`, or else its own."""
    return row["config_of"] if isinstance(row.get("config_of"), str) else str(row["name"])


def host_facts(machine: Any) -> dict[str, str]:
    """What HTCondor would detect on a machine."""
    row = machine.iloc[0] if getattr(machine, "ndim", 1) == 2 and len(machine) == 1 else machine
    try:
        facts = {"DETECTED_MEMORY": str(int(row["ram_mib"])), **dict.fromkeys(CPU_FACTS, str(int(row["cpus"])))}
    except (KeyError, TypeError, ValueError):
        raise InputError("this is not one machine", "Give a row or a mapping with `cpus` and `ram_mib`") from None
    if "name" in row:
        name = str(row["name"])
        facts |= {"FULL_HOSTNAME": name, "HOSTNAME": name.partition(".")[0]}
        facts[CLASS_FACT] = str(row.get(CLASS_FACT, class_name_of(row)))
    return facts
