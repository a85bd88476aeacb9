"""What differs between two policies, and the config text that makes one of the other."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from slotwise.policy.config import Config
from slotwise.policy.knobs import ROLE_OF_DAEMON, readers_of, unprefixed
from slotwise.policy.reach import needed_by
from slotwise.policy.role_change import extended, is_list
from slotwise.policy.statements import ROLES, Assignment, Omission, Scope, Statement, config_text
from slotwise.policy.table import DAEMON_FACTS, HOST_FACTS, MacroTable, readable, undecided

_NOT_FOR_A_FRAGMENT = {*HOST_FACTS, *DAEMON_FACTS, "LOCAL_CONFIG_FILE", "LOCAL_CONFIG_DIR"}


def changed_knobs(
    first: Mapping[str, Config], second: Mapping[str, Config], names: Iterable[str]
) -> dict[str, tuple[str | None, str | None]]:
    """Both arguments hold a policy on the same kinds of machines, by label."""
    found = {}
    for name in (name for name in names if name not in HOST_FACTS):
        for daemon in readers_of(name):
            texts = [
                {label: config.description(name, daemon) for label, config in each.items()} for each in (first, second)
            ]
            if _compared(name, texts[0]) != _compared(name, texts[1]) and not _is_same_without_prefix(
                name, first, second
            ):
                found[name] = _as_one(texts[0]), _as_one(texts[1])
                break
    return found


def _compared(name: str, texts: Mapping[str, str | None]) -> list[object]:
    """How many blanks stand between the items of a list does not count."""
    return [text.split() if text and is_list(name) else text for text in texts.values()]


def _is_same_without_prefix(name: str, first: Mapping[str, Config], second: Mapping[str, Config]) -> bool:
    """A line such as STARTD.START that repeats START changes nothing."""
    daemon, _, plain_name = name.partition(".")
    return daemon in ROLE_OF_DAEMON and all(
        first[label].description(plain_name, daemon) == second[label].description(plain_name, daemon) for label in first
    )


def _as_one(texts: Mapping[str, str | None]) -> str | None:
    distinct = set(texts.values())
    return distinct.pop() if len(distinct) == 1 else readable(undecided(texts))


def fragment(config: Config, since: Config | None, role: str | None, classes: frozenset[str]) -> str:
    """The text for the machines of a role, or for all where the policies have no roles."""
    reader = role or "execute"
    statements, (table, depends_on_reader) = (
        config.statements_for(reader, classes),
        config.general_table(reader, classes),
    )
    earlier = since.statements_for(reader, classes) if since else []
    before = since.general_table(reader, classes)[0] if since else MacroTable(config.release, {})
    if since and statements[: len(earlier)] == earlier:
        statements = statements[len(earlier) :]
    elif depends_on_reader:
        # An `if` has to stay, and with it all that it may read. Those lines expect to start from the defaults.
        statements = [*_assignments(MacroTable(config.release, {}), before.settings), *statements]
    else:
        # Self-references are resolved, so the fragment means the same on top of the files that it came from.
        names = [name for name in {**table.settings, **before.settings} if not since or _differs(name, table, before)]
        left_out = [each for each in table.remarks if isinstance(each, Omission) and each not in before.remarks]
        statements = [*left_out, *_assignments(table, names)]
    if since:
        statements = _with_lists_extended(statements, before)
    if role:
        others = [config.general_table(other, classes)[0] for other in ROLES if other != role]
        statements = _for_role(statements, role, table, others)
    return config_text(statements)


def _with_lists_extended(statements: list[Statement], before: MacroTable) -> list[Statement]:
    """Other machines have lists of their own, such as DAEMON_LIST, which a copy of this one would replace."""
    table = MacroTable(before.release, {})
    table.settings = dict(before.settings)
    found: list[Statement] = []
    for each in statements:
        line = each
        if isinstance(each, Assignment) and "$" not in each.value:
            old = table.written(each.name.upper()) or ""
            line = replace(each, value=extended(each.name.upper(), old, each.value))
        found += table.run([line])
    return found


def _differs(name: str, table: MacroTable, before: MacroTable) -> bool:
    # A prefixed line stays in force, so it must follow what its plain name becomes.
    return (table.written(name) or "") != (before.written(name) or "") or (
        name != unprefixed(name) and name not in before.settings
    )


def _assignments(table: MacroTable, names: Iterable[str]) -> list[Statement]:
    return [Assignment(name, table.written(name) or "") for name in names if name not in _NOT_FOR_A_FRAGMENT]


def _for_role(statements: list[Statement], role: str, table: MacroTable, others: list[MacroTable]) -> list[Statement]:
    """Without the assignments that only the other roles have a use for."""
    foreign = set().union(*map(needed_by, [other for other in ROLES if other != role], others)) - needed_by(role, table)
    return [each for each in statements if not (isinstance(each, Assignment) and each.name.upper() in foreign)]


def in_sections(fragments: Mapping[Scope, str]) -> str:
    """One text with a section for each role. A machine picks its class by a macro, so no class gets another's lines."""
    sections = []
    for role in ROLES:
        by_class = {scope.machine_class: text for scope, text in fragments.items() if scope.role == role}
        general = by_class.pop(None, "")
        lines: list[str] = []
        # The narrowest class goes first, since the first test that holds wins.
        for name in sorted(filter(None, by_class), key=lambda name: ("*" in name, -len(name))):
            macro = "MACHINE_CLASS_" + re.sub(r"\W", "_", name, flags=re.ASCII)
            lines += [f"{'elif' if lines else 'if'} defined {macro}\n# Set {macro} = true earlier on {name}.\n"]
            lines += [by_class[name]]
        text = "".join([*lines, f"else\n{general}" if general else "", "endif\n"]) if lines else general
        sections += [f"# For {Scope(role)}\n{text}"] if text else []
    return "\n".join(sections)
