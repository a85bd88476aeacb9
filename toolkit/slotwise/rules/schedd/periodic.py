"""Periodic hold, release, remove and vacate: the job's own expressions, and the admin's SYSTEM_PERIODIC_* ones."""

from typing import NamedTuple

from slotwise.classad.ad import Ad
from slotwise.classad.tree import FALSE, TRUE, Attribute, Expr, Literal, all_of, apply, holds, if_then_else
from slotwise.policy.config import Config
from slotwise.rules import attributes as var
from slotwise.rules.ads import JobStatus
from slotwise.rules.attributes import Action
from slotwise.rules.clock import bind_with_clock, with_dates
from slotwise.rules.submit.memory import SCHEDD, names_in

_ACTIONS = {
    JobStatus.IDLE: (Action.HOLD, Action.REMOVE),
    JobStatus.RUNNING: (Action.VACATE, Action.HOLD, Action.REMOVE),
    JobStatus.HELD: (Action.RELEASE, Action.REMOVE),
}
"""In the order in which they are tested. The first that is true is taken."""


class Ruling(NamedTuple):
    action: Expr
    hold_code: Expr
    hold_subcode: Expr


NO_RULING = Ruling(Literal(Action.NONE.value), Literal(0), Literal(0))


class _Test(NamedTuple):
    condition: Expr
    hold_code: int
    hold_subcode: Expr


class Periodic:
    """The periodic policy of a schedd."""

    def __init__(self, config: Config) -> None:
        self.interval_s = config.integer("PERIODIC_EXPR_INTERVAL", 60)
        self._max_releases = config.integer("SYSTEM_MAX_RELEASES", -1)
        self._system = {action: _system_tests(config, action) for action in list(Action)[1:]}

    def trees(self) -> list[Expr]:
        return [tree for tests in self._system.values() for test in tests for tree in (test[0], test[2])]

    def applies_to(self, job_attributes: Ad) -> bool:
        own = (job_attributes.get(f"periodic{action.name.lower()}", FALSE) for action in self._system)
        return self.interval_s > 0 and (any(self._system.values()) or any(tree != FALSE for tree in own))

    def ruling(self, job: Ad, status: JobStatus) -> Ruling:
        """What becomes of a job in this status. An expression that is UNDEFINED does nothing."""
        ad, ruling = with_dates(job, status == JobStatus.RUNNING), NO_RULING
        for action in reversed(_ACTIONS[status]):
            for test in reversed([*_own_test(job, action), *self._system[action]]):
                fires = holds(all_of(bind_with_clock(test.condition, ad, {}), self._permitted(action)))
                subcode = bind_with_clock(test.hold_subcode, ad, {})
                result = Literal(action.value), Literal(test.hold_code), subcode
                ruling = Ruling(*(if_then_else(fires, *arms) for arms in zip(result, ruling, strict=True)))
        return ruling

    def _permitted(self, action: Action) -> Expr:
        is_capped = action == Action.RELEASE and self._max_releases >= 0
        return apply("<", var.HOLDS, Literal(self._max_releases)) if is_capped else TRUE


def system_trees(config: Config) -> list[Expr]:
    return Periodic(config).trees()


def _own_test(job: Ad, action: Action) -> list[_Test]:
    name = f"periodic{action.name.lower()}"
    subcode = job.get(f"{name}subcode", Literal(0))
    return [_Test(Attribute(name, "my"), var.JOB_POLICY_HOLD, subcode)] if name in job else []


def _system_tests(config: Config, action: Action) -> list[_Test]:
    """The named expressions, in their list's order, and then the plain one."""
    plain = f"SYSTEM_PERIODIC_{action.name}"
    names = names_in(config, f"{plain}_NAMES", SCHEDD)
    conditions = {knob: config.tree(knob) or FALSE for knob in [*(f"{plain}_{name}" for name in names), plain]}
    return [
        _Test(condition, var.SYSTEM_POLICY_HOLD, config.tree(f"{knob}_SUBCODE") or Literal(0))
        for knob, condition in conditions.items()
        if condition != FALSE
    ]
