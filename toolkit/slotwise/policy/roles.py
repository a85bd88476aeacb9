"""The roles whose config a policy is known to lack."""

import re

from slotwise.policy.policy import Policy
from slotwise.policy.statements import POOL, ROLES, Assignment

_DAEMON_OF_ROLE = {"execute": "STARTD", "submit": "SCHEDD", "manager": "NEGOTIATOR"}


def missing_roles(policy: Policy) -> list[str]:
    """A config that names no role stands for all of them. A dump names those of its machine's DAEMON_LIST."""
    read = [statement for statement in policy.statements if statement.place.line]
    given = {each.scope.role for each in read} | {source.scope.role for source in policy.sources}
    if any(source.is_dump and source.scope == POOL for source in policy.sources):
        lists = (each for each in read if isinstance(each, Assignment) and each.name.upper() == "DAEMON_LIST")
        daemons = {name for each in lists if each.scope == POOL for name in re.findall(r"\w+", each.value.upper())}
        if own := {role for role, daemon in _DAEMON_OF_ROLE.items() if daemon in daemons}:
            given = (given - {None}) | own
    return [role for role in ROLES if given and given.isdisjoint([None, role])]
