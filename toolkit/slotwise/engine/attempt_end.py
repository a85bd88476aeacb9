"""Working out ahead when a rule will first act on a job, and so how an attempt will end."""

import math

from slotwise.classad.vm import Array, compiled
from slotwise.engine.job_records import cell
from slotwise.engine.rule_calls import ask_now, is_true, number, program_for
from slotwise.engine.state import MEMORY, NONE, Ending, Rule, State
from slotwise.rules.attributes import Action

# Results of Rule.JUDGE.
_HELD, _MAY_RETRY, _USAGE_KIB, _BY_KERNEL, _RETIREMENT_S, _HOLD_CODES = range(1, 7)
_FIRST_STRIDE_S = 32


@compiled
def _acts(
    state: State, rule: int, job: Array, slot_index: int, sizes: Array, ahead_s: float, is_retiring: bool
) -> bool:
    state.tally[0].ahead_s = ahead_s
    program = ask_now(state, rule, job, slot_index, sizes)
    state.tally[0].ahead_s = 0.0
    return ahead_s >= number(state, program, _RETIREMENT_S, 0.0) if is_retiring else is_true(state, program, 0)


@compiled
def first_action_s(
    state: State, rule: int, job: Array, slot_index: int, sizes: Array, from_s: float, until_s: float, is_retiring: bool
) -> float:
    """How far ahead, within this span, the rule's first result is first true; inf if never. Its results are then set.

    For a job that is retiring, it is when its retirement is over.
    Strides double, and the last is then halved down to the second. A rule that holds only within one stride is missed.
    """
    program = program_for(state, rule, job, slot_index)
    last_s = max(from_s, until_s)
    if program.stays_true and not is_retiring and not _acts(state, rule, job, slot_index, sizes, last_s, False):
        return math.inf
    if _acts(state, rule, job, slot_index, sizes, from_s, is_retiring):
        return from_s
    if not program.reads_clock:
        retirement_s = number(state, program, _RETIREMENT_S, 0.0) if is_retiring else math.inf
        return retirement_s if retirement_s <= until_s else math.inf
    quiet_s, stride_s = from_s, _FIRST_STRIDE_S
    while not _acts(state, rule, job, slot_index, sizes, min(quiet_s + stride_s, until_s), is_retiring):
        if quiet_s + stride_s >= until_s:
            return math.inf
        quiet_s, stride_s = quiet_s + stride_s, 2 * stride_s
    while stride_s > 1:
        stride_s //= 2
        later_s = quiet_s + stride_s
        if later_s < until_s and not _acts(state, rule, job, slot_index, sizes, later_s, is_retiring):
            quiet_s = later_s
    _acts(state, rule, job, slot_index, sizes, min(quiet_s + 1, until_s), is_retiring)
    return min(quiet_s + 1, until_s)


@compiled
def _first_stop_s(
    state: State, rule: int, job: Array, claim: Array, early_kib: int, peak_kib: int, from_s: float, is_retiring: bool
) -> float:
    """The job shows one usage until it reaches its peak, and the peak from then on."""
    runtime_s = state.columns.runtime_s[job.row]
    peak_s, recorded_kib = runtime_s * state.settings[0].stop_fraction, job.usage_kib
    stop_s = math.inf
    if from_s < peak_s or not is_retiring:
        job.usage_kib = early_kib
        stop_s = first_action_s(state, rule, job, claim.slot, claim.size, from_s, peak_s, is_retiring)
    if stop_s == math.inf:
        job.usage_kib = peak_kib
        stop_s = first_action_s(state, rule, job, claim.slot, claim.size, max(from_s, peak_s), runtime_s, is_retiring)
    job.usage_kib = recorded_kib
    return stop_s


@compiled
def _note_hold(state: State, claim: Array, program: Array, first_result: int) -> None:
    for index in range(2):
        claim.hold[index] = int(min(max(number(state, program, first_result + index, 0.0), -(2.0**31)), 2.0**31 - 1))


@compiled
def _end_on_the_machine_s(state: State, job: Array, claim: Array, peak_kib: int) -> float:
    """When the kernel or the startd stops the job, or else its run time."""
    recorded_kib, job.usage_kib = job.usage_kib, peak_kib
    verdict = ask_now(state, Rule.JUDGE.value, job, claim.slot, claim.size)
    job.usage_kib = recorded_kib
    claim.usage_kib = int(number(state, verdict, _USAGE_KIB, NONE))
    claim.retirement_s, claim.ending = number(state, verdict, _RETIREMENT_S, 0.0), Ending.FINISHED.value
    lasts_s = state.columns.runtime_s[job.row]
    if not (is_true(state, verdict, 0) or verdict.reads_clock):
        return lasts_s

    if is_true(state, verdict, _BY_KERNEL):
        lasts_s *= state.settings[0].stop_fraction
        claim.ending, claim.may_retry = Ending.HELD.value, is_true(state, verdict, _MAY_RETRY)
        _note_hold(state, claim, verdict, _HOLD_CODES)
    preempted_s = _first_stop_s(state, Rule.JUDGE.value, job, claim, NONE, peak_kib, 0.0, False)
    if preempted_s > lasts_s or is_true(state, verdict, _BY_KERNEL):
        return lasts_s
    # PREEMPT is not asked again. The retirement time is, and WANT_HOLD only once that is over.
    stop_s = _first_stop_s(state, Rule.JUDGE.value, job, claim, NONE, peak_kib, preempted_s, True)
    if (stop_s < lasts_s or stop_s == preempted_s) and not is_true(state, verdict, _BY_KERNEL):
        lasts_s = stop_s
        claim.ending = Ending.HELD.value if is_true(state, verdict, _HELD) else Ending.PREEMPTED.value
        claim.may_retry = is_true(state, verdict, _MAY_RETRY)
        _note_hold(state, claim, verdict, _HOLD_CODES)
    return lasts_s


@compiled
def foresee_end_s(state: State, job: Array, claim: Array) -> float:
    """How long a new attempt lasts. The claim is told why it ends. Of layers that act together, the machine wins."""
    peak_mib, evicted_after_s = state.columns.peak_mib[job.row], cell(state.columns.evicted_after_s, job.row)
    peak_kib = job.usage_kib if math.isnan(peak_mib) else math.ceil(peak_mib * 1024)
    lasts_s = _end_on_the_machine_s(state, job, claim, peak_kib)
    claim.is_held_by_shadow = False
    if state.lanes[job.lane].is_policed:
        rule = Rule.WHILE_RUNNING.value
        stop_s = _first_stop_s(state, rule, job, claim, job.usage_kib, max(claim.usage_kib, job.usage_kib), 0.0, False)
        if stop_s < lasts_s or (stop_s == lasts_s and claim.ending == Ending.FINISHED):
            ruling = program_for(state, rule, job, claim.slot)
            action = number(state, ruling, 0, 0.0)
            ending = Ending.HELD if action == Action.HOLD.value else Ending.REMOVED
            claim.ending = Ending.PREEMPTED.value if action == Action.VACATE.value else ending.value
            lasts_s, claim.may_retry, claim.is_held_by_shadow = stop_s, False, True
            _note_hold(state, claim, ruling, 1)
    if job.starts == 1 and evicted_after_s < lasts_s:
        lasts_s, claim.ending = evicted_after_s, Ending.EVICTED.value
    claim.peak_mib = claim.size[MEMORY] if math.isnan(peak_mib) else min(peak_mib, claim.usage_kib / 1024)
    return lasts_s
