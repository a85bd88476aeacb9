"""Config lines that could change a result, and that Slotwise does not model. unmodelled.toml lists the knobs."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from slotwise.errors import InputError, Place, excerpt
from slotwise.policy.config import Config
from slotwise.policy.knobs import ROLE_OF_DAEMON, daemon_of, default_of, knob_named, spelling_in, unmodelled_topic
from slotwise.policy.policy import Policy
from slotwise.policy.statements import Anachronism, Scope
from slotwise.policy.table import MacroTable, readable

_WITHOUT_EFFECT = ("", "false", "0", "0.0", "undefined")
_DAEMONS = ("STARTD", "STARTER", "SUBMIT", "SCHEDD", "NEGOTIATOR", "DEFRAG")
_OTHER_LIMITS = re.compile(r"(DETECTED|GRIDMANAGER|\w+_GAHP)_\w+")


OTHER_ROLE = "it is read only on "


class Omitted(NamedTuple):
    lead: str
    line: str
    place: Place
    reason: str

    def __str__(self) -> str:
        return f"{self.lead}: {excerpt(self.line)}{f' ({self.place})' if str(self.place) else ''}: {self.reason}."


def unmodelled_lines(policy: Policy) -> list[str]:
    return list(map(str, omissions(policy)))


def omissions(policy: Policy) -> list[Omitted]:
    """Over all roles and machine classes."""
    found: list[Omitted] = []
    for index, classes in enumerate(policy.cases(policy).values()):
        config = policy.config.on({}, classes)
        for daemon in _DAEMONS if index == 0 else _DAEMONS[:2]:
            found += [*_remarks(config.table(daemon), policy.release), *_of_daemon(config, daemon)]
    return list(dict.fromkeys(each._replace(line=readable(each.line)) for each in found))


def _remarks(table: MacroTable, release: str) -> Iterator[Omitted]:
    too_new = set()
    for remark in table.remarks:
        if not isinstance(remark, Anachronism):
            yield Omitted("Left out", remark.line.removeprefix("# "), remark.place, remark.reason)
        elif remark.place not in too_new:  # The rest is what the template itself uses.
            too_new.add(remark.place)
            reason = f"it came with {remark.since}, and HTCondor {release} would not accept it"
            yield Omitted("Applied, though too new", remark.what, remark.place, reason)


@lru_cache(maxsize=10_000)
def _reader_of(name: str) -> str:
    """The daemon to which a line may matter."""
    prefix, _, plain_name = name.rpartition(".")
    if prefix in ROLE_OF_DAEMON and daemon_of(plain_name) == "TOOL":
        return "TOOL"
    if daemon_of(name) == "TOOL" and name.endswith("_LIMIT") and not _OTHER_LIMITS.fullmatch(name):
        return "NEGOTIATOR"
    return daemon_of(name)


def _of_daemon(config: Config, daemon: str) -> Iterator[Omitted]:
    table = config.table(daemon)
    for name, setting in table.settings.items():
        if _reader_of(name) == daemon:
            reason = _why_unmodelled(config, daemon, name.removeprefix(f"{daemon}."))
        elif daemon in ("STARTD", "SCHEDD", "NEGOTIATOR") and (setting.scope.role or "." in name):
            reason = _why_unread(config, table, name)
        else:
            continue
        if reason:
            yield Omitted("Left out", f"{name} = {setting.raw}", setting.place, reason)


def _why_unmodelled(config: Config, daemon: str, name: str) -> str | None:
    table = config.table(daemon)
    guessed, text = len(table.tally.guesses), config.description(name, daemon)
    if text is None or spelling_in(name, config.release) is None:
        return None
    if topic := unmodelled_topic(name):
        return None if _is_stock(table, name, text) else f"Slotwise does not model {topic.what}"
    if daemon_of(name) == "TOOL":
        is_a_macro = any(f"({name}" in each.raw.upper() for each in table.settings.values())
        return None if is_a_macro else "Slotwise does not model concurrency limits"
    if re.fullmatch(r"SLOT_TYPE_\d+", name) and ":" in text:
        return "Slotwise counts a slot's devices, but does not choose them by a constraint"
    return table.tally.guesses[guessed] if len(table.tally.guesses) > guessed else None


def _why_unread(config: Config, table: MacroTable, name: str) -> str | None:
    """For a knob that is set where its daemon does not look, and that has another value where it does."""
    prefix, _, plain_name = name.rpartition(".")
    knob, setting = knob_named(plain_name), table.settings[name]
    if not knob or knob.daemon in ("TOOL", "MASTER") or knob.also_read_by:
        return None
    if prefix and prefix not in (*ROLE_OF_DAEMON, "TOOL"):
        return "Slotwise does not model daemons that have a local name"
    role, text = ROLE_OF_DAEMON[knob.daemon], _expanded(table, setting.raw)
    if prefix or role == setting.scope.role or _is_stock(table, name, text) or text == config.description(name):
        return None
    return f"{OTHER_ROLE}{Scope(role)}"


def _expanded(table: MacroTable, raw: str) -> str:
    try:
        return readable(table.expansion().of_text(raw)).strip()
    except InputError:
        return raw


def _is_stock(table: MacroTable, name: str, text: str) -> bool:
    default = default_of(re.sub(r"^SLOT_TYPE_\d+_", "", name), table.release)
    stock = (_expanded(table, default),) if default else _WITHOUT_EFFECT
    return "".join(text.lower().split()) in ("".join(each.lower().split()) for each in stock)
