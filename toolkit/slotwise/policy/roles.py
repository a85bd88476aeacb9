"""The roles whose config a policy is known to lack."""

from slotwise.policy.policy import Policy
from slotwise.policy.statements import ROLES


def missing_roles(policy: Policy) -> list[str]:
    """A config that names no role stands for all of them."""
    given = {statement.scope.role for statement in policy.statements if statement.place.line}
    return [role for role in ROLES if given and given.isdisjoint([None, role])]
