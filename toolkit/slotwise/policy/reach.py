"""Which role's machines have a use for which names of a config."""

import re
from collections.abc import Iterable
from functools import lru_cache

from slotwise.policy.knobs import KNOBS, ROLE_OF_DAEMON, knob_named, readers_of, unprefixed
from slotwise.policy.statements import Assignment, Conditional, Statement, Use, flattened
from slotwise.policy.table import MacroTable

_ROLE_BY_NAME = {
    "execute": re.compile(r"(STARTD|STARTER|CGROUP|VM)_\w+|WANT_(HOLD|SUSPEND|VACATE)\w*"),
    "submit": re.compile(r"(SCHEDD|SHADOW|SUBMIT)_\w+"),
    "manager": re.compile(r"(NEGOTIATOR|DEFRAG)_\w+"),
}


@lru_cache(maxsize=10_000)
def roles_of(name: str) -> tuple[str, ...]:
    """The roles whose daemons read a knob. For one that Slotwise does not know, its name may tell."""
    if name.startswith("MASTER."):
        return ()
    known = [ROLE_OF_DAEMON[daemon] for daemon in readers_of(name) if daemon in ROLE_OF_DAEMON]
    if known or name.endswith("_HOST"):
        return tuple(dict.fromkeys(known))
    return tuple(role for role, pattern in _ROLE_BY_NAME.items() if pattern.fullmatch(name))


def needed_by(role: str, table: MacroTable) -> set[str]:
    """What a role's knobs read, and what an `if` does."""
    return read_by(role, table) | led_to(table.names_read, table)


def tested_for(role: str, statements: Iterable[Statement], table: MacroTable) -> set[str]:
    """What an `if` reads, unless all the lines under it are for other roles."""
    words = []
    for conditional in (each for each in flattened(statements) if isinstance(each, Conditional)):
        lines = (each for each in flattened([conditional]) if isinstance(each, Assignment | Use))
        roles = (roles_of(each.name.upper()) if isinstance(each, Assignment) else () for each in lines)
        if any(not own or role in own for own in roles):
            words += re.findall(r"[\w.]+", conditional.condition.upper())
    return led_to(words, table)


def read_by(role: str, table: MacroTable) -> set[str]:
    """The knobs that a role's daemons read, and every word that those lead to."""
    knobs = (name for name in (*KNOBS, *table.settings) if role in roles_of(name))
    return led_to([name for name in knobs if not is_mere_macro(name, table)], table)


def is_mere_macro(name: str, table: MacroTable) -> bool:
    """Whether a name such as RAM_LIMIT, which could be a knob's, is there for other lines to read."""
    knob = knob_named(name)
    if not (knob and knob.may_be_macro):
        return False
    word = re.compile(rf"(?<![\w.]){re.escape(name)}(?![\w.])", re.IGNORECASE)
    return name in table.names_read or any(word.search(setting.raw) for setting in table.settings.values())


def modelled_names(table: MacroTable) -> set[str]:
    """The knobs that Slotwise models, what an `if` reads, and every word that those lead to."""
    knobs = (name for name in (*KNOBS, *table.settings) if knob_named(unprefixed(name)))
    return led_to([*knobs, *table.names_read], table)


def led_to(names: Iterable[str], table: MacroTable) -> set[str]:
    pending = list(names)
    found = set(pending)
    while pending:
        text = (table.written(name := pending.pop()) or "").upper()
        if name == "DAEMON_LIST":  # Its bare words lead only to the paths of programs.
            text = " ".join(f"$({macro})" for macro in macros_in([text]))
        # A bare word may name a macro, as in STARTD_ATTRS. One that is a knob's name, such as Memory, is an attribute.
        words = {
            word for word in re.findall(r"[\w.]+", text) if word not in KNOBS or re.search(rf"\$\w*\({word}\b", text)
        }
        words |= chosen_in([text], table.settings)
        words -= found
        found |= words
        pending += words
    return found


def chosen_in(texts: Iterable[str], names: Iterable[str]) -> set[str]:
    """Those of the names that a macro such as $(SIZE_$(HOSTNAME)) may come to."""
    starts = tuple(start for text in texts for start in re.findall(r"\$\(([\w.]+)\$\(", text.upper()))
    return {name for name in names if name.startswith(starts)} if starts else set()


def macros_in(texts: Iterable[str]) -> set[str]:
    """The names that stand in $(...) or in a macro function."""
    return {name for text in texts for name in re.findall(r"\$\w*\(([\w.]+)", text.upper())}
