"""Each knob that Slotwise reads, as knobs.toml describes it."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.resources import files
from typing import Any, NamedTuple

from slotwise.policy.releases import Release, version_of


@dataclass(frozen=True)
class Knob:
    name: str
    daemon: str
    meaning: str
    source: str
    type: str
    unit: str = ""
    least: float | None = None
    most: float | None = None
    choices: Sequence[str] = ()
    former_choices: Mapping[str, str] = field(default_factory=dict)
    case_matters: bool = False
    reads_ads: bool = False
    if_invalid: str = ""
    taken_as: str | None = None
    bears_on: Sequence[str] = ()
    needs_restart: bool = False
    since: str = "6.7"
    until: str | None = None
    defaults: Mapping[str, str] = field(default_factory=dict)
    fallback: str | None = None
    also_read_by: str | None = None
    may_be_macro: bool = False
    earlier_name: tuple[str, str] | None = None
    """Another spelling, and the release that replaced it."""

    def exists_in(self, release: Release) -> bool:
        return release.version >= version_of(self.since) and not (
            self.until and release.version >= version_of(self.until)
        )

    def default(self, release: Release) -> str | None:
        return text_in(release, self.defaults)

    def choices_in(self, release: Release) -> list[str]:
        former = (name for name, until in self.former_choices.items() if release.version < version_of(until))
        return [*self.choices, *former]


class Topic(NamedTuple):
    """Something that Slotwise does not model."""

    daemon: str
    what: str


def data_file(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(name).read_text(encoding="utf-8"))


def text_in(release: Release, texts_since: Mapping[str, str]) -> str | None:
    texts = [text for since, text in texts_since.items() if release.version >= version_of(since)]
    return (texts[-1] or None) if texts else None


KNOBS = {name.upper(): Knob(name, **description) for name, description in data_file("knobs.toml").items()}
ROLE_OF_DAEMON = {
    **dict.fromkeys(["STARTD", "STARTER"], "execute"),
    **dict.fromkeys(["SUBMIT", "SCHEDD", "SHADOW"], "submit"),
    **dict.fromkeys(["NEGOTIATOR", "COLLECTOR", "DEFRAG", "MASTER"], "manager"),
}
"""Every machine has a master. The one that matters here starts condor_defrag."""
LISTS_OF_MACROS = ("_ATTRS", "_EXPRS", "_CLAUSES")
"""How the knobs end whose bare words name other knobs, which become attributes of slots or jobs."""

_OTHER_DEFAULTS = data_file("defaults.toml")
_TOPICS = data_file("unmodelled.toml")
_UNMODELLED_RESTARTS = re.compile("|".join(_TOPICS.pop("needs_restart")))
_UNMODELLED = {
    re.compile("|".join(patterns)): Topic(daemon, what)
    for daemon, topics in _TOPICS.items()
    for what, patterns in topics.items()
}
_DAEMON_WORDS = "|".join([*ROLE_OF_DAEMON, "TOOL"])
_PLACEHOLDERS = {
    "<N>": r"\d+",
    "<NAME>": r"\w+",
    "<GROUP>": r"[\w.-]+",
    # HTCondor has knobs of its own that end in _LIMIT.
    "<LIMIT>": rf"(?!(?:{_DAEMON_WORDS}|CGROUP|DETECTED|GRIDMANAGER|\w+_GAHP)[_.])\w+(?:\.\w+)?",
}
_FAMILIES = {
    re.compile(re.sub(r"<\w+>", lambda found: _PLACEHOLDERS[found[0]], name)): knob
    for name, knob in KNOBS.items()
    if "<" in name
}
_DOTTED_FAMILIES = [pattern for pattern, knob in _FAMILIES.items() if re.search("<group>|<limit>", knob.name)]
_INSTALLER_NAMES = {"VMMEMORY": "VM_MEMORY", "VMMAXNUMBER": "VM_MAX_NUMBER"}
_FOR_SOME_SLOTS = re.compile(r"(?:SLOT_TYPE_\d+|SLOT\d+)_(\w+)")


def canonical(name: str) -> str:
    """A knob's name in upper case, and under HTCondor's name where the Windows installer has another."""
    return _INSTALLER_NAMES.get(name.upper(), name.upper())


def split_prefix(name: str) -> tuple[str, str]:
    """The daemon or local name before a knob's, and the knob's. The dot in GROUP_QUOTA_a.b is the knob's own."""
    parts = name.split(".")
    for start in range(len(parts) - 1):
        if any(pattern.fullmatch(".".join(parts[start:]).upper()) for pattern in _DOTTED_FAMILIES):
            return ".".join(parts[:start]), ".".join(parts[start:])
    return ".".join(parts[:-1]), parts[-1]


def unprefixed(name: str) -> str:
    return split_prefix(name)[1]


@lru_cache(maxsize=10_000)
def knob_named(name: str) -> Knob | None:
    """The description of a canonical name, which may be one of a family, or carry a slot's prefix."""
    if name in KNOBS:
        return KNOBS[name]
    if member := next((knob for pattern, knob in _FAMILIES.items() if pattern.fullmatch(name)), None):
        return member
    prefixed = _FOR_SOME_SLOTS.fullmatch(name)
    return KNOBS.get(prefixed[1]) if prefixed else None


def bears_on(name: str, what: str) -> bool:
    knob = knob_named(name)
    return knob is not None and what in knob.bears_on


def is_of_type(name: str, *types: str) -> bool:
    knob = knob_named(name)
    return knob is not None and knob.type in types


def needs_restart(name: str) -> bool:
    knob = knob_named(name)
    return knob.needs_restart if knob else bool(_UNMODELLED_RESTARTS.fullmatch(name))


def memory_knobs() -> list[str]:
    """A family stands as its first member."""
    return [name.replace("<N>", "1") for name, knob in KNOBS.items() if "memory" in knob.bears_on]


@lru_cache(maxsize=10_000)
def unmodelled_topic(name: str) -> Topic | None:
    plain = re.sub(r"^SLOT_TYPE_\d+_", "", name)
    return next((topic for pattern, topic in _UNMODELLED.items() if pattern.fullmatch(plain)), None)


@lru_cache(maxsize=10_000)
def daemon_of(name: str) -> str:
    """The subsystem that reads a knob; TOOL, as for condor_config_val, if we do not know it."""
    prefix, dot, _ = name.partition(".")
    if dot and prefix in ROLE_OF_DAEMON:
        return prefix
    if _FOR_SOME_SLOTS.fullmatch(name):
        return "STARTD"
    described = knob_named(name) or unmodelled_topic(name)
    return described.daemon if described else "TOOL"


def readers_of(name: str) -> list[str]:
    """Every subsystem that reads a knob."""
    knob = knob_named(name)
    return [daemon_of(name), *([knob.also_read_by] if knob and knob.also_read_by else [])]


def default_of(name: str, release: Release) -> str | None:
    return text_in(release, KNOBS[name].defaults if name in KNOBS else _OTHER_DEFAULTS.get(name, {}))


def spelling_in(name: str, release: Release) -> str | None:
    """The name under which a release reads a knob; None if it has no such knob."""
    knob = knob_named(name)
    if knob and not knob.exists_in(release):
        return None
    if knob and knob.earlier_name and release.version < version_of(knob.earlier_name[1]):
        return knob.earlier_name[0].upper()
    return name
