"""Periodic hold, release, remove and vacate: the job's own expressions, and the admin's SYSTEM_PERIODIC_* ones."""

import re
from functools import lru_cache
from typing import NamedTuple

from slotwise.classad.ad import Ad
from slotwise.classad.parser import parse
from slotwise.classad.tree import FALSE, TRUE, Attribute, Expr, Literal, all_of, apply, holds, if_then_else, substituted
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
_TESTED_FOR_THE_SYSTEM = (Action.HOLD, Action.RELEASE, Action.REMOVE)
SYSTEM_RULE = re.compile(r"SYSTEM_PERIODIC_(HOLD|REMOVE|VACATE|RELEASE)(?!\w*_(NAMES|REASON|SUBCODE)$)\w*")


class Ruling(NamedTuple):
    action: Expr
    hold_code: Expr
    hold_subcode: Expr


NO_RULING = Ruling(Literal(Action.NONE.value), Literal(0), Literal(0))


class Rule(NamedTuple):
    name: str
    """A knob, or an attribute of the job."""
    action: Action
    condition: Expr
    hold_code: int = 0
    hold_subcode: Expr = Literal(0)


_DURATIONS = (
    Rule("AllowedJobDuration", Action.HOLD, parse("time() - ShadowBday >= AllowedJobDuration"), var.JOB_DURATION_HOLD),
    Rule(
        "AllowedExecuteDuration",
        Action.HOLD,
        parse("time() - JobCurrentStartExecutingDate > AllowedExecuteDuration"),
        var.EXECUTE_DURATION_HOLD,
    ),
)


class Periodic:
    """The periodic policy of a schedd, and of its shadows."""

    def __init__(self, config: Config) -> None:
        self.interval_s = config.integer("PERIODIC_EXPR_INTERVAL", 60)
        self._max_releases = config.integer("SYSTEM_MAX_RELEASES", -1)
        self.system_rules = [rule for action in _TESTED_FOR_THE_SYSTEM for rule in _system_rules(config, action)]

    def applies_to(self, job_attributes: Ad) -> bool:
        return any(self.rules(job_attributes, status) for status in JobStatus)

    def rules(self, job: Ad, status: JobStatus) -> list[Rule]:
        """Those that are tested on a job in this status, in order. The first that is true is taken."""
        if self.interval_s <= 0:
            return []
        found = [rule for rule in _DURATIONS if status == JobStatus.RUNNING and rule.name.lower() in job]
        for action in _ACTIONS[status]:
            found += [*_own_rule(job, action), *(rule for rule in self.system_rules if rule.action == action)]
        return found

    def bound_rules(self, job: Ad, status: JobStatus) -> list[Rule]:
        """`job` is its ad in the queue. Each condition is true or false: one that is UNDEFINED does nothing."""
        ad = as_tested(job, status)
        return [
            rule._replace(
                condition=holds(all_of(bind_with_clock(rule.condition, ad, {}), self._permitted(rule.action))),
                hold_subcode=bind_with_clock(rule.hold_subcode, ad, {}),
            )
            for rule in self.rules(job, status)
        ]

    def ruling(self, job: Ad, status: JobStatus) -> Ruling:
        """What becomes of a job in this status."""
        ruling = NO_RULING
        for rule in reversed(self.bound_rules(job, status)):
            result = Literal(rule.action.value), Literal(rule.hold_code), rule.hold_subcode
            ruling = Ruling(*(if_then_else(rule.condition, *arms) for arms in zip(result, ruling, strict=True)))
        return ruling

    def _permitted(self, action: Action) -> Expr:
        is_capped = action == Action.RELEASE and self._max_releases >= 0
        return apply("<", var.HOLDS, Literal(self._max_releases)) if is_capped else TRUE


def as_tested(job: Ad, status: JobStatus) -> dict[str, Expr]:
    """The ad that the rules read. The schedd tests its own, in which usage is rounded up.

    A running job is tested by its shadow, which starts from that ad, and raises its usage to each exact reading.
    """
    ad = with_dates(job, status == JobStatus.RUNNING)
    for name in ("residentsetsize", "imagesize") if status == JobStatus.RUNNING else ():
        ad[name] = _raised(job[name], job[f"{name}_raw"])
    return ad


@lru_cache(maxsize=100)
def _raised(rounded: Expr, exact: Expr) -> Expr:
    at_start = substituted(rounded, lambda each: var.EARLIER_USAGE_KIB if each == var.USAGE_KIB else each)
    return if_then_else(holds(apply(">", at_start, exact)), at_start, exact)


def system_trees(config: Config) -> list[Expr]:
    """All that the schedd evaluates in a job's ad, but for the job's own periodic expressions."""
    rules = [*Periodic(config).system_rules, *_DURATIONS]
    return [tree for rule in rules for tree in (rule.condition, rule.hold_subcode)]


def untested_knobs(config: Config) -> dict[str, str]:
    """The periodic rules that are set and that no daemon ever tests, each with the reason."""
    periodic, found = Periodic(config), {}
    macros = " ".join(setting.raw for setting in config.table(SCHEDD).settings.values()).upper()
    for knob in (name.removeprefix(f"{SCHEDD}.") for name in config.table(SCHEDD).settings):
        parts = SYSTEM_RULE.fullmatch(knob)
        if not parts or f"({knob})" in macros or (config.description(knob) or "false").lower() == "false":
            continue
        if parts[1] == Action.VACATE.name:
            found[knob] = "the daemons load it, but test only a job's own periodic_vacate"
        elif periodic.interval_s <= 0:
            found[knob] = "PERIODIC_EXPR_INTERVAL is 0"
        elif knob not in map(str.upper, _knobs_tested(config, parts[1])):
            found[knob] = f"SYSTEM_PERIODIC_{parts[1]}_NAMES does not list it"
    return found


def _own_rule(job: Ad, action: Action) -> list[Rule]:
    name = f"Periodic{action.name.title()}"
    if job.get(name.lower(), FALSE) == FALSE:
        return []
    subcode = job.get(f"{name.lower()}subcode", Literal(0))
    return [Rule(name, action, Attribute(name, "my"), var.JOB_POLICY_HOLD, subcode)]


def _knobs_tested(config: Config, action_name: str) -> list[str]:
    """The named expressions, in their list's order, and then the plain one."""
    plain = f"SYSTEM_PERIODIC_{action_name}"
    return [*(f"{plain}_{name}" for name in names_in(config, f"{plain}_NAMES", SCHEDD)), plain]


def _system_rules(config: Config, action: Action) -> list[Rule]:
    conditions = {knob: config.tree(knob) or FALSE for knob in _knobs_tested(config, action.name)}
    return [
        Rule(knob, action, condition, var.SYSTEM_POLICY_HOLD, config.tree(f"{knob}_SUBCODE") or Literal(0))
        for knob, condition in conditions.items()
        if condition != FALSE
    ]
