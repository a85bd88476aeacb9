"""What the accountant holds against a submitter, and what the schedd and the negotiator make of groups."""

from slotwise.classad.binding import bind
from slotwise.classad.tree import UNDEFINED_LITERAL, Expr, Literal, Variable
from slotwise.policy.config import Config
from slotwise.rules import attributes as var
from slotwise.rules.negotiator.groups import Group

_NICE_USER = "nice-user"
_LEAST_FACTOR = 1.0

GROUP_FIGURES = tuple(
    Variable("group", name) for name in ("GroupQuota", "GroupResourcesInUse", "GroupResourcesAllocated")
)
REQUESTS = (var.REQUEST_CPUS, var.REQUEST_MEMORY, var.REQUEST_DISK, var.REQUEST_GPUS)


def is_nice(submitter: str) -> bool:
    return submitter.startswith(_NICE_USER)


def priority_factor(config: Config, submitter: str, group: Group) -> float:
    """For a submitter whom condor_userprio has given none. `group` is the one that they are charged to."""
    if is_nice(submitter):
        factor = config.number("NICE_USER_PRIO_FACTOR", 1e10)
    else:
        own = config.number(f"GROUP_PRIO_FACTOR_{group.name}", 0) if group.parent >= 0 else 0
        factor = own or config.number("DEFAULT_PRIO_FACTOR", 1)
    return max(float(factor), _LEAST_FACTOR)


def sort_key(config: Config, group: Group) -> Expr:
    """A tree over GROUP_FIGURES. The group with the lowest negotiates first, and one with no number last."""
    ad: dict[str, Expr] = {figure.name.lower(): figure for figure in GROUP_FIGURES}
    return bind(config.tree("GROUP_SORT_EXPR") or UNDEFINED_LITERAL, ad | {"accountinggroup": Literal(group.name)}, {})


def demand(config: Config) -> Expr:
    """What the schedd says an idle job would cost: a tree over REQUESTS. If it gives no number, the cores count."""
    if own := config.tree("SCHEDD_SLOT_WEIGHT"):
        return bind(own, {request.name.lower(): request for request in REQUESTS}, {})
    slot: dict[str, Expr] = {"cpus": var.REQUEST_CPUS, "memory": var.REQUEST_MEMORY, "disk": var.REQUEST_DISK}
    return bind(config.tree("SLOT_WEIGHT", "SCHEDD") or UNDEFINED_LITERAL, slot, {})
