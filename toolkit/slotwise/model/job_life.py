"""One job that has a machine to itself, followed from start to start through the trees that a replay runs.

It needs no compiled engine, and ends as the job would in a replay.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from slotwise.classad.evaluator import value_of
from slotwise.classad.simplify import reduced
from slotwise.classad.tree import Attribute, Expr, Literal, Record, Variable, all_of, apply, variables
from slotwise.classad.values import UNDEFINED, Value, as_truth
from slotwise.model.assumptions import Assumptions
from slotwise.policy.config import Config
from slotwise.rules import attributes as var
from slotwise.rules.ads import JobForm, JobStatus, SlotForm
from slotwise.rules.attributes import Action
from slotwise.rules.carving import Carving
from slotwise.rules.limits import Verdict
from slotwise.rules.placement import Placement
from slotwise.rules.schedd.periodic import Periodic, Rule

_MOST_STARTS, _MOST_ANSWERS = 100, 16_384
_SUBMITTED_S, _WAIT_S, _LONGEST_HOLD_S = 10**9, 60, 366 * 86400
_AGE_S = apply("-", var.NOW_S, var.ENTERED_S)
_PAST = frozenset([var.USAGE_KIB, var.STARTS, var.HOLDS, var.LAST_HOLD_CODE, var.LAST_SLOT_MIB])
_REASONS = {
    var.JOB_POLICY_HOLD: "JobPolicy",
    var.STARTD_HOLD: "StartdHeldJob",
    var.SYSTEM_POLICY_HOLD: "SystemPolicy",
    var.OUT_OF_RESOURCES_HOLD: "JobOutOfResources",
    var.JOB_DURATION_HOLD: "JobDurationExceeded",
    var.EXECUTE_DURATION_HOLD: "JobExecuteExceeded",
}
_HOLDS_FOR = {code: Variable(var.JOB, f"NumHoldsByReason.{reason}") for code, reason in _REASONS.items()}
_BEYOND_A_REPLAY: dict[str, Expr] = {
    "numholdsbyreason": Record(tuple((_REASONS[code], count) for code, count in _HOLDS_FOR.items())),
    "cumulativeslottime": apply("*", apply("?:", var.EARLIER_WALL_S, Literal(0)), Attribute("RequestCpus", "my")),
}
"""What is counted here, and not by the engine. A slot is taken to weigh as many cores as the job asks for."""

Known = dict[Variable, Value]


class End(Enum):
    FINISHED = auto()
    HELD = auto()
    REMOVED = auto()
    NO_SLOT = auto()
    LOOPING = auto()


class JobRules(NamedTuple):
    """Bound trees, for one job on one kind of slot."""

    request: Expr
    may_start: Expr
    """The clauses of a match that change with the job's past. It is taken to be a job that the others accept."""
    carving: Carving
    verdict: Verdict
    periodic: Mapping[JobStatus, list[Rule]]
    """Each condition is true or false."""

    @classmethod
    def of(cls, config: Config, job: JobForm, slot: SlotForm) -> "JobRules":
        counted = dict(job.attributes) | _BEYOND_A_REPLAY
        if not config.release.counts_holds:
            del counted["numholdsbyreason"]
        job = replace(job, attributes=tuple(counted.items()))
        placement, periodic = Placement(config, job, slot), Periodic(config)
        rules = {status: periodic.bound_rules(placement.ad(status), status) for status in JobStatus}
        changing = (clause for clause in placement.conditions if not _PAST.isdisjoint(variables(clause)))
        may_start = all_of(*(clause for clause in changing if not placement.is_assumed(clause)))
        return cls(placement.request, may_start, placement.carving, placement.verdict, rules)


class Stop(NamedTuple):
    action: Action
    rule: str
    """PREEMPT, CGROUP_MEMORY_LIMIT_POLICY or a periodic rule."""
    hold_code: int = 0
    hold_subcode: Value = 0


@dataclass
class Life:
    requests_mib: list[int] = field(default_factory=list)
    """One for each start, and then the one that no slot takes."""
    stops: list[Stop] = field(default_factory=list)
    releases: list[Stop] = field(default_factory=list)
    """The holds from which it was released, each under the name of the rule that released it."""
    end: End = End.FINISHED


def follow(rules: JobRules, known: Known, peak_mib: float, runtime_s: int) -> Life:
    """`known` has the empty slot's sizes, and the job's other requests."""
    job = _Job(rules, known, math.ceil(peak_mib * 1024), runtime_s)
    job.life.end = job.followed()
    return job.life


class _Job:
    def __init__(self, rules: JobRules, known: Known, peak_kib: int, runtime_s: int) -> None:
        self.rules, self.peak_kib, self.runtime_s, self.life = rules, peak_kib, runtime_s, Life()
        self.assumptions, self.starts, self.wall_s = Assumptions(), 0, 0.0
        self.now_s, self.recorded_kib = _SUBMITTED_S, 0
        self.holds: Counter[int] = Counter()
        self.state: Known = {**known, var.USAGE_KIB: UNDEFINED}
        self.state |= {var.QUEUED_S: self.now_s, var.STARTS: 0, var.RETRIES: 0}

    def followed(self) -> End:
        futile_restarts, last_mib, stop = 0, 0.0, None
        while self.starts < _MOST_STARTS:
            self.state |= {var.NOW_S: self.now_s, var.ENTERED_S: self.now_s}
            request_mib = self._value(self.rules.request)
            if not isinstance(request_mib, int | float) or not request_mib > -math.inf:
                return End.NO_SLOT
            futile_restarts += request_mib <= last_mib
            last_mib = request_mib
            if request_mib > self._number(var.MEMORY) or not self._holds(self.rules.may_start, {}):
                self.life.requests_mib.append(math.ceil(min(request_mib, 2**60)))
                return End.NO_SLOT
            # A job that is released is matched before the schedd's next pass.
            if stop and stop.action == Action.VACATE and (stop := self._first(JobStatus.IDLE, _WAIT_S, _WAIT_S)):
                futile_restarts, counts_as = futile_restarts + 1, 1
            else:
                self.life.requests_mib.append(math.ceil(request_mib))
                if not (stop := self._run()):
                    return End.FINISHED
                is_by_machine = stop.hold_code in (var.STARTD_HOLD, var.OUT_OF_RESOURCES_HOLD)
                counts_as = 1 if is_by_machine else var.HOLDS_COUNTED_BY_SHADOW
            self.life.stops.append(stop)
            if stop.action == Action.REMOVE:
                return End.REMOVED
            if stop.action == Action.HOLD and (end := self._held(stop, counts_as)):
                return end
            if futile_restarts >= self.assumptions.max_futile_restarts:
                break
        return End.LOOPING

    def _run(self) -> Stop | None:
        sizes = map(self._value, self.rules.carving[1:])
        slot = dict(zip((var.CPUS, var.MEMORY, var.DISK), sizes, strict=True))
        self.starts, self.now_s = self.starts + 1, self.now_s + _WAIT_S
        self.state |= {
            var.PREVIOUS_START_S: self.state.get(var.LATEST_START_S, UNDEFINED),
            var.FIRST_START_S: self.state.get(var.FIRST_START_S, self.now_s),
            var.EARLIER_USAGE_KIB: self.recorded_kib or UNDEFINED,
            var.LAST_SLOT_MIB: slot[var.MEMORY],
            var.STARTS: self.starts,
            **dict.fromkeys([var.NOW_S, var.ENTERED_S, var.LATEST_START_S, var.CLAIMED_S], self.now_s),
        }
        shown_kib = int(self._number(self.rules.verdict.usage_kib, slot | {var.USAGE_KIB: self.peak_kib}))
        ends = [self._end_on_the_machine(slot), self._end_by_the_shadow(max(shown_kib, self.recorded_kib))]
        lasted_s, stop = min(ends, key=lambda end: end[0])
        if stop:
            self.now_s, self.wall_s = self.now_s + int(lasted_s), self.wall_s + lasted_s
            self.recorded_kib = max(shown_kib, self.recorded_kib)
            self.state |= {var.USAGE_KIB: self.recorded_kib, var.EARLIER_WALL_S: self.wall_s}
            self.state |= {var.STOPPED_S: self.now_s, var.LAST_WALL_S: lasted_s}
        return stop

    def _end_on_the_machine(self, slot: Known) -> tuple[float, Stop | None]:
        verdict, usage = self.rules.verdict, (UNDEFINED, self.peak_kib)
        stop_s, shown = self._first_in_run(verdict.stopped, 0, usage, slot)
        if stop_s < math.inf:
            is_over = apply("||", verdict.killed_by_kernel, apply(">=", _AGE_S, verdict.retirement_s))
            preempted_s, (stop_s, shown) = stop_s, self._first_in_run(is_over, int(stop_s), usage, slot)
            if stop_s < self.runtime_s or stop_s == preempted_s:
                rule = "CGROUP_MEMORY_LIMIT_POLICY" if self._holds(verdict.killed_by_kernel, shown) else "PREEMPT"
                if not self._holds(verdict.held, shown):
                    return stop_s, Stop(Action.VACATE, rule)
                code, subcode = int(self._number(verdict.hold_code, shown)), self._number(verdict.hold_subcode, shown)
                return stop_s, Stop(Action.HOLD, rule, code, subcode)
        return math.inf, None

    def _end_by_the_shadow(self, peak_kib: int) -> tuple[float, Stop | None]:
        usage, rules = (self.recorded_kib or UNDEFINED, peak_kib), self.rules.periodic[JobStatus.RUNNING]
        ends = [(*self._first_in_run(rule.condition, 0, usage, {}), rule) for rule in rules]
        stop_s, shown, rule = min(ends, key=lambda end: end[0], default=(math.inf, {}, None))
        return stop_s, self._stop(rule, shown) if rule and stop_s < math.inf else None

    def _held(self, hold: Stop, counts_as: int) -> End | None:
        """None if it is released."""
        self.holds[hold.hold_code] += counts_as
        self.state |= {var.HOLDS: self.holds.total(), _HOLDS_FOR[hold.hold_code]: self.holds[hold.hold_code]}
        self.state |= {var.HOLD_CODE: hold.hold_code, var.HOLD_SUBCODE: hold.hold_subcode, var.ENTERED_S: self.now_s}
        if not (outcome := self._first(JobStatus.HELD, _WAIT_S, _LONGEST_HOLD_S)):
            return End.HELD
        if outcome.action == Action.REMOVE:
            return End.REMOVED
        self.life.releases.append(hold._replace(rule=outcome.rule))
        self.state |= {var.LAST_HOLD_CODE: hold.hold_code, var.LAST_HOLD_SUBCODE: hold.hold_subcode}
        return None

    def _first(self, status: JobStatus, from_s: int, until_s: int) -> Stop | None:
        """What the schedd first does to a job that does not run. The clock moves on to that."""
        ends = [(self._first_s(rule.condition, from_s, until_s, {}), rule) for rule in self.rules.periodic[status]]
        after_s, rule = min(ends, key=lambda end: end[0], default=(math.inf, None))
        if not rule or after_s == math.inf:
            return None
        self.now_s += int(after_s)
        return self._stop(rule, {var.NOW_S: self.now_s})

    def _stop(self, rule: Rule, shown: Known) -> Stop:
        return Stop(rule.action, rule.name, rule.hold_code, self._number(rule.hold_subcode, shown))

    def _first_in_run(self, test: Expr, from_s: int, usage: tuple[Value, Value], slot: Known) -> tuple[float, Known]:
        """The job shows one usage until it reaches its peak, and the other from then on."""
        peak_s = int(self.runtime_s * self.assumptions.limit_passed_at)
        for usage_kib, first_s, last_s in zip(
            usage, (from_s, max(from_s, peak_s)), (peak_s - 1, self.runtime_s), strict=True
        ):
            shown = slot | {var.USAGE_KIB: usage_kib}
            if first_s <= last_s and (age_s := self._first_s(test, first_s, last_s, shown)) < math.inf:
                return age_s, shown | {var.NOW_S: self.now_s + int(age_s)}
        return math.inf, {}

    def _first_s(self, test: Expr, from_s: int, until_s: int, shown: Known) -> float:
        return _ahead_s(_reduced(test, self._read(variables(test) - {var.NOW_S}, shown)), self.now_s, from_s, until_s)

    def _value(self, tree: Expr, shown: Known | None = None) -> Value:
        return _value_of(tree, self._read(variables(tree), shown or {}))

    def _read(self, names: frozenset[Variable], shown: Known) -> "_Read":
        return _Read({each: shown.get(each, self.state.get(each, UNDEFINED)) for each in names})

    def _holds(self, tree: Expr, shown: Known) -> bool:
        return as_truth(self._value(tree, shown)) is True

    def _number(self, tree: Expr, shown: Known | None = None) -> float:
        value = self._value(tree, shown)
        return value if isinstance(value, int | float) else 0


class _Read:
    """The values that a tree reads, as a key. Jobs on a site's many kinds of slots ask mostly the same questions."""

    def __init__(self, values: Known) -> None:
        self.values = values
        self._key = repr([*values.values()]), *values  # Python holds 1, 1.0 and True equal.

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Read) and self._key == other._key


@lru_cache(maxsize=_MOST_ANSWERS)
def _value_of(tree: Expr, read: _Read) -> Value:
    return value_of(tree, variables=read.values)


@lru_cache(maxsize=_MOST_ANSWERS)
def _reduced(tree: Expr, read: _Read) -> Expr:
    return reduced(tree, read.values)


@lru_cache(maxsize=_MOST_ANSWERS)
def _ahead_s(test: Expr, now_s: int, from_s: int, until_s: int) -> float:
    """How far ahead the test first holds. Strides grow, so one that holds only within a stride is missed."""

    def holds(ahead_s: int) -> bool:
        return as_truth(value_of(test, variables={var.NOW_S: now_s + ahead_s})) is True

    if holds(from_s):
        return from_s
    quiet_s, stride_s = from_s, 32
    while quiet_s < until_s and not isinstance(test, Literal):
        if holds(later_s := min(quiet_s + stride_s, until_s)):
            return quiet_s + bisect_left(range(quiet_s, later_s), True, key=holds)
        quiet_s, stride_s = later_s, 2 * stride_s
    return math.inf
