"""What differs between two policies, and the config text that makes one of the other."""

import re
from collections.abc import Iterable, Mapping

from slotwise.policy.config import Config
from slotwise.policy.knobs import KNOBS, ROLE_OF_DAEMON, readers_of
from slotwise.policy.statements import ROLES, Assignment, Omission, Scope, Statement, config_lines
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
            if texts[0] != texts[1]:
                found[name] = _as_one(texts[0]), _as_one(texts[1])
                break
    return found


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
    if role:
        others = [config.general_table(other, classes)[0] for other in ROLES if other != role]
        statements = _for_role(statements, role, table, others)
    return "".join(f"{line}\n" for line in config_lines(statements))


def _differs(name: str, table: MacroTable, before: MacroTable) -> bool:
    # A prefixed line stays in force, so it must follow what its plain name becomes.
    return (table.written(name) or "") != (before.written(name) or "") or ("." in name and name not in before.settings)


def _assignments(table: MacroTable, names: Iterable[str]) -> list[Statement]:
    return [Assignment(name, table.written(name) or "") for name in names if name not in _NOT_FOR_A_FRAGMENT]


def _for_role(statements: list[Statement], role: str, table: MacroTable, others: list[MacroTable]) -> list[Statement]:
    """Without the assignments that only the other roles have a use for."""
    needed = _needed_by(role, table)
    foreign = set().union(*map(_needed_by, [other for other in ROLES if other != role], others)) - needed
    return [each for each in statements if not (isinstance(each, Assignment) and each.name.upper() in foreign)]


def _needed_by(role: str, table: MacroTable) -> set[str]:
    """The knobs that a role's daemons read, and every word that those lead to."""
    pending = [name for name in (*KNOBS, *table.settings) if role in map(ROLE_OF_DAEMON.get, readers_of(name))]
    pending += table.names_read
    needed = set(pending)
    while pending:
        text = (table.written(pending.pop()) or "").upper()
        # A bare word may name a macro, as in STARTD_ATTRS. One that is a knob's name, such as Memory, is an attribute.
        words = {
            word for word in re.findall(r"[\w.]+", text) if word not in KNOBS or re.search(rf"\$\w*\({word}\b", text)
        }
        words -= needed
        needed |= words
        pending += words
    return needed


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
