"""The roles whose config a policy is known to lack."""

import re

from slotwise.figures import counted
from slotwise.policy.policy import Policy
from slotwise.policy.statements import POOL, ROLES, Assignment, Scope

DAEMON_OF_ROLE = {"execute": "STARTD", "submit": "SCHEDD", "manager": "NEGOTIATOR"}
CONFIG_COMMANDS = {
    "execute": "condor_config_val -name NAME -startd -summary",
    "submit": "condor_config_val -name NAME -schedd -summary",
    "manager": "condor_config_val -negotiator -summary",
}


def missing_roles(policy: Policy) -> list[str]:
    """A config that names no role stands for all of them. A dump names those of its machine's DAEMON_LIST."""
    read = [statement for statement in policy.statements if statement.place.line]
    configs = [source for source in policy.sources if not source.site or source.statement_count]
    given = {each.scope.role for each in read} | {source.scope.role for source in configs}
    if any(source.is_dump and source.scope == POOL for source in policy.sources):
        lists = (each for each in read if isinstance(each, Assignment) and each.name.upper() == "DAEMON_LIST")
        daemons = {name for each in lists if each.scope == POOL for name in re.findall(r"\w+", each.value.upper())}
        if own := {role for role, daemon in DAEMON_OF_ROLE.items() if daemon in daemons}:
            given = (given - {None}) | own
    return [role for role in ROLES if (given or policy.sources) and given.isdisjoint([None, role])]


def assumed_configs(policy: Policy) -> list[str]:
    """Sentences for a result's cautions."""
    sentences = [
        f"The config of {Scope(role)} was not given, so its values are assumed." for role in missing_roles(policy)
    ]
    if count := sum(source.lookalikes for source in policy.sources):
        sentences.append(
            f"The config of {counted(count, 'machine')} was not given, and is assumed to be that of like machines."
        )
    return sentences


def how_to_add(role: str, policy: Policy) -> str:
    """The next step for a role that is missing."""
    if any(source.site for source in policy.sources):
        return f"Add what `{CONFIG_COMMANDS[role]}` prints to the site's folder"
    return f"Add one, as in `--config {role}=PATH`"
