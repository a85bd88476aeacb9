"""The most memory that a job can use in its slot, what stops it there, and what becomes of it."""

from bisect import bisect_left
from typing import NamedTuple

from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import FALSE, Expr, Literal, Variable
from slotwise.classad.values import Value, as_truth
from slotwise.model.empty_pool import Trial
from slotwise.rules import attributes as var
from slotwise.rules.attributes import Action
from slotwise.rules.clock import bind_with_clock, with_dates
from slotwise.rules.submit.memory import SCHEDD, names_in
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
    action = pairing.ruling.action if pairing.ruling else Literal(Action.NONE.value)

    def state(peak_mib: int, age_s: int) -> dict[Variable, Value]:
        dates: dict[Variable, Value] = {var.NOW_S: age_s, var.ENTERED_S: 0, var.QUEUED_S: 0, var.STARTS: 1}
        return trial.known | trial.carved | dates | {var.USAGE_KIB: peak_mib * 1024}

    def is_stopped(known: dict[Variable, Value]) -> bool:
        return _holds(verdict.stopped, known) or value_of(action, variables=known) in _FATES

    age_s = next((age_s for age_s in _AGES_S if not is_stopped(state(0, age_s))), 0)
    if not is_stopped(state(_MOST_MIB, age_s)):
        return Limit(None, "", Source("CGROUP_MEMORY_LIMIT_POLICY"), True)
    first_mib = bisect_left(range(_MOST_MIB), True, key=lambda peak_mib: is_stopped(state(peak_mib, age_s)))
    known, peak_mib = state(first_mib, age_s), max(first_mib - 1, 0)
    if not _holds(verdict.stopped, known):
        taken = Action(value_of(action, variables=known))  # type: ignore[arg-type]
        return Limit(peak_mib, _FATES[taken], _periodic_source(trial, taken, known), False)
    is_killed, is_held = _holds(verdict.killed_by_kernel, known), _holds(verdict.held, known)
    fate = "killed and held" if is_killed else "held" if is_held else "evicted"
    knob = "CGROUP_MEMORY_LIMIT_POLICY" if is_killed else "WANT_HOLD" if is_held else "PREEMPT"
    return Limit(peak_mib, fate, Source(knob), True, is_held and _holds(verdict.may_retry, known))


def _holds(tree: Expr, known: dict[Variable, Value]) -> bool:
    return as_truth(value_of(tree, variables=known)) is True


def _periodic_source(trial: Trial, action: Action, known: dict[Variable, Value]) -> Source:
    config, job, plain = trial.pairing.config, trial.pairing.job, f"SYSTEM_PERIODIC_{action.name}"
    own = f"periodic{action.name.lower()}"
    knobs = [*(f"{plain}_{name}" for name in names_in(config, f"{plain}_NAMES", SCHEDD)), plain]
    tests = [(job.sources[own], job.ad[own])] if own in job.ad else []
    tests += [(Source.knob(config, knob), config.tree(knob) or FALSE) for knob in knobs]
    ad = with_dates(trial.pairing.running, is_running=True)
    return next((source for source, test in tests if _holds(bind_with_clock(test, ad, {}), known)), tests[-1][0])
