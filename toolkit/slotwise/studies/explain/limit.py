"""The most memory that a job can use in its slot, what stops it there, and what becomes of it."""

from bisect import bisect_left
from typing import NamedTuple

from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import Expr, Literal, Variable, all_of, apply
from slotwise.classad.values import Value, as_truth
from slotwise.figures import duration
from slotwise.model.empty_pool import Trial
from slotwise.rules import attributes as var
from slotwise.rules.ads import JobStatus
from slotwise.rules.attributes import Action
from slotwise.rules.limits import ENDLESS_RETIREMENT_S
from slotwise.rules.schedd.periodic import Periodic
from slotwise.rules.submit.submission import Source

_MOST_MIB = 2**31
_AGES_S = (3600, 0)
"""A rule may allow a time of grace, so the job is an hour old. If its age alone stops it then, it is new."""
_FATES: dict[Value, str] = {Action.VACATE: "evicted", Action.HOLD: "held", Action.REMOVE: "removed"}


class Limit(NamedTuple):
    peak_mib: int | None
    """The largest peak that passes. None if nothing stops the job."""
    fate: str
    source: Source
    is_slots: bool
    may_retry: bool = False


def limit_in(trial: Trial) -> Limit:
    """Of several limits the strictest wins. A larger peak is taken never to save a job."""
    pairing, verdict = trial.pairing, trial.pairing.verdict
    rules = Periodic(pairing.config).bound_rules(pairing.ad(JobStatus.RUNNING), JobStatus.RUNNING)
    is_retired = apply("<=", verdict.retirement_s, Literal(ENDLESS_RETIREMENT_S))
    by_machine = apply("||", verdict.killed_by_kernel, all_of(verdict.stopped, is_retired))

    def state(peak_mib: int, age_s: int) -> dict[Variable, Value]:
        dates: dict[Variable, Value] = {var.NOW_S: age_s, var.ENTERED_S: 0, var.QUEUED_S: 0, var.STARTS: 1}
        sizes = {var.USAGE_KIB: peak_mib * 1024, var.LAST_SLOT_MIB: trial.carved[var.MEMORY]}
        return trial.known | trial.carved | dates | sizes

    def is_stopped(known: dict[Variable, Value]) -> bool:
        return _holds(by_machine, known) or any(_holds(rule.condition, known) for rule in rules)

    age_s = next((age_s for age_s in _AGES_S if not is_stopped(state(0, age_s))), 0)
    if not is_stopped(state(_MOST_MIB, age_s)):
        return Limit(None, "", Source("CGROUP_MEMORY_LIMIT_POLICY"), True)
    first_mib = bisect_left(range(_MOST_MIB), True, key=lambda peak_mib: is_stopped(state(peak_mib, age_s)))
    known, peak_mib = state(first_mib, age_s), max(first_mib - 1, 0)
    if not _holds(by_machine, known):
        rule = next(rule for rule in rules if _holds(rule.condition, known))
        source = pairing.job.sources.get(rule.name.lower()) or Source.knob(pairing.config, rule.name)
        return Limit(peak_mib, _FATES[rule.action], source, False)
    is_held = _holds(verdict.held, known)
    may_retry = is_held and _holds(verdict.may_retry, known)
    if _holds(verdict.killed_by_kernel, known):
        if as_truth(pairing.job.value("WantDocker")) is True:
            return Limit(peak_mib, "killed by docker, and held", pairing.job.sources["wantdocker"], False, may_retry)
        return Limit(peak_mib, "killed and held", Source("CGROUP_MEMORY_LIMIT_POLICY"), True, may_retry)
    fate, retirement_s = "held" if is_held else "evicted", value_of(verdict.retirement_s, variables=known)
    if isinstance(retirement_s, int) and retirement_s > 0:
        fate += f" once it has run for {duration(retirement_s)}"
    return Limit(peak_mib, fate, Source("WANT_HOLD" if is_held else "PREEMPT"), True, may_retry)


def _holds(tree: Expr, known: dict[Variable, Value]) -> bool:
    return as_truth(value_of(tree, variables=known)) is True
