"""The Policy: a pool's config, and the HTCondor release that reads it."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from slotwise.errors import InputError, excerpt
from slotwise.policy.config import CPU_FACTS, HOST_FACTS, Config
from slotwise.policy.knobs import KNOBS, canonical
from slotwise.policy.reader import KNOB_NAME, ConfigReader
from slotwise.policy.releases import Release
from slotwise.policy.statements import Assignment, Conditional, Statement, config_lines, flattened

_NOT_FOR_A_FRAGMENT = re.compile(r"DETECTED_\w+|(FULL_)?HOSTNAME|LOCAL_CONFIG_(FILE|DIR)")


@dataclass(frozen=True)
class Policy:
    """An immutable HTCondor config. `Policy(release="25.7")` is that release's stock policy.

    Statements keep their order and are resolved for each machine, because `if` and DETECTED_* differ between machines.
    """

    release: str = None  # type: ignore[assignment]  # Leaving it out gets an InputError that says what to write.
    statements: tuple[Statement, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        Release.named(self.release)

    @classmethod
    def parse(cls, text: str, release: str | None = None) -> "Policy":
        """A policy from config text."""
        reader = ConfigReader(Release.named(release))
        reader.add(text)
        return cls(str(release), tuple(reader.statements))

    @classmethod
    def read(cls, path: str | os.PathLike[str], release: str | None = None) -> "Policy":
        """A policy from a config file, a folder such as config.d, or the output of `condor_config_val -dump`."""
        reader = ConfigReader(Release.named(release))
        reader.read_root(Path(path).expanduser())
        return cls(str(release), tuple(reader.statements))

    def updated(self, **knobs: str | float | bool | None) -> "Policy":
        """A copy with the knobs assigned after everything else. None empties a knob."""
        added = []
        for name, value in knobs.items():
            if not re.fullmatch(KNOB_NAME, name):
                raise InputError(f"{excerpt(name)} is not a knob's name", "Use letters, digits and underscores")
            lines = (line.strip() for line in str("" if value is None else value).strip().splitlines())
            added.append(Assignment(canonical(name), "\n".join(lines)))
        return Policy(self.release, (*self.statements, *added))

    def expand(self, knob: str, machine: Any = None) -> str | None:
        """A knob's text with its macros expanded, as the daemon that reads it sees it; None if it is not set.

        `machine` is a row of a machines table, or a mapping with `cpus` and `ram_mib`. Without it,
        $(DETECTED_MEMORY) and its kin stay as they are.
        """
        return (self.config if machine is None else self.resolved(host_facts(machine))).text(knob)

    def diff(self, other: "Policy") -> dict[str, tuple[str | None, str | None]]:
        """Each knob whose text differs: its text here, and in the other policy."""
        names = sorted({*KNOBS, *self.config.settings, *other.config.settings})
        texts = {name: (self._comparable(name), other._comparable(name)) for name in names}
        return {name: pair for name, pair in texts.items() if pair[0] != pair[1]}

    def differs_in(self, knob: str, other: "Policy") -> bool:
        """Whether `diff` would list the knob, without expanding all the others."""
        return self._comparable(canonical(knob)) != other._comparable(canonical(knob))

    def to_config(self, since: "Policy | None" = None) -> str:
        """A fragment for config.d that holds this policy, or only what it changes in another."""
        statements: list[Statement]
        if since is not None and self.statements[: len(since.statements)] == since.statements:
            statements = list(self.statements[len(since.statements) :])
        elif self._branches_on_the_machine:
            statements = list(self.statements)
        else:
            # Self-references are resolved, so the fragment means the same on top of the files that it came from.
            names = [*self.config.settings, *(since.config.settings if since else ())]
            raws = {name: self.config.raw(name, "") for name in names if not _NOT_FOR_A_FRAGMENT.fullmatch(name)}
            statements = [
                Assignment(name, raw or "")
                for name, raw in raws.items()
                if since is None or raw != since.config.raw(name, "")
            ]
            statements += self.config.omissions if since is None else []
        return "".join(f"{line}\n" for line in config_lines(statements))

    def __str__(self) -> str:
        return f"# HTCondor {self.release}\n{self.to_config()}"

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))

    @cached_property
    def config(self) -> Config:
        """The policy on no machine in particular."""
        return Config(self.statements, Release.named(self.release), {})

    @cached_property
    def reads_host_name(self) -> bool:
        texts = (
            statement.condition if isinstance(statement, Conditional) else statement.value
            for statement in flattened(self.statements)
            if isinstance(statement, Conditional | Assignment)
        )
        return any("HOSTNAME" in text.upper() for text in texts)

    def resolved(self, facts: Mapping[str, str]) -> Config:
        """The policy on a machine with these values of DETECTED_MEMORY and its kin."""
        if self._branches_on_the_machine:
            return Config(self.statements, self.config.release, facts)
        return self.config.with_facts(facts)

    @cached_property
    def _branches_on_the_machine(self) -> bool:
        return any(isinstance(each, Conditional) and "$" in each.condition for each in flattened(self.statements))

    def _comparable(self, name: str) -> str | None:
        if name in HOST_FACTS:
            return None
        try:
            return self.config.text(name)
        except InputError:
            setting = self.config.settings.get(name)
            return setting.raw if setting else self.config.raw(name)


def host_facts(machine: Any) -> dict[str, str]:
    """What HTCondor would detect on a machine."""
    row = machine.iloc[0] if getattr(machine, "ndim", 1) == 2 and len(machine) == 1 else machine
    try:
        facts = {"DETECTED_MEMORY": str(int(row["ram_mib"])), **dict.fromkeys(CPU_FACTS, str(int(row["cpus"])))}
    except (KeyError, TypeError, ValueError):
        raise InputError("this is not one machine", "Give a row or a mapping with `cpus` and `ram_mib`") from None
    if "name" in row:
        facts |= {"FULL_HOSTNAME": str(row["name"]), "HOSTNAME": str(row["name"]).partition(".")[0]}
    return facts
