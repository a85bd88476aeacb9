"""The event loop: submissions, timers, machines that come and go, cycles and defrag's polls, in order of time."""

import math

from slotwise.classad.entry_points import entry_point
from slotwise.classad.vm import compiled
from slotwise.engine import backlog, defrag, ledger, schedd, timers
from slotwise.engine.accounts import Barrier
from slotwise.engine.claims import end_attempt
from slotwise.engine.job_records import seat, submit_s_of
from slotwise.engine.negotiator import negotiate
from slotwise.engine.presence import move_machine, next_move_s
from slotwise.engine.state import CPUS, NONE, Fate, State
from slotwise.engine.state_pointer import by_reference

# Matches that the startds refuse would repeat for ever. Submitters who tie take turns at random, so try a while.
_FRUITLESS_CYCLES = 20


@compiled
def _run_cycle(state: State) -> None:
    tally = state.tally[0]
    tally.cycle, tally.next_cycle = tally.next_cycle, NONE
    if tally.waiting[CPUS] == 0:
        return
    ledger.catch_up(state)
    attempts_before = tally.attempts
    tally.effort += len(state.slots) + len(state.users)
    matches = negotiate(state)
    tally.fruitless_cycles = 0 if tally.attempts > attempts_before else tally.fruitless_cycles + 1
    backlog.divide(state)
    backlog.keep_up(state)
    ledger.label(state)
    may_match_more = (matches and tally.fruitless_cycles < _FRUITLESS_CYCLES) or tally.now_s < tally.last_ad_due_s
    if may_match_more and tally.waiting[CPUS]:
        tally.next_cycle = tally.cycle + 1


@compiled
def _fire_timer(state: State) -> None:
    owner = int(state.heap[1].owner)
    timers.cancel_timer(state, owner)
    if owner < len(state.claims):
        end_attempt(state, owner)
    elif state.settings[0].tracks_lives and owner < len(state.claims) + len(state.jobs):
        schedd.act_periodically(state, state.jobs[owner - len(state.claims)])
    else:
        schedd.look_for_machines(state, state.jobs[owner + len(state.jobs) - len(state.timers)])


@compiled
def _give_up_on_the_waiting(state: State) -> None:
    for job in state.jobs:
        if job.fate == Fate.WAITING:
            job.fate = Fate.REFUSED.value if job.was_refused else Fate.PASSED_OVER.value
            if state.sharing.cohorts[state.lanes[job.lane].cohort].barrier != Barrier.NONE:
                job.fate = Fate.WITHHELD.value


@compiled
def _close_the_books(state: State) -> None:
    tally, until_s = state.tally[0], state.settings[0].measure_until_s
    if until_s < math.inf:
        tally.now_s = until_s
        ledger.catch_up(state)
    ledger.close_machines(state)
    for claim in state.claims[: tally.claims_made]:
        if claim.is_in_use:
            state.jobs[state.attempts[claim.attempt].job].fate = Fate.RUNNING.value
    for machine in state.machines:
        ledger.add_to_peaks(state, machine, 0.0, tally.now_s)


@compiled
def _advance(state: State, effort: int) -> bool:
    tally, settings = state.tally[0], state.settings[0]
    tally.effort = 0
    while tally.effort < effort:
        tally.effort += 1
        if len(state.attempts) - tally.attempts <= len(state.claims):  # A cycle could fill every claim.
            break
        backlog.keep_up(state)
        has_submission = tally.submitted < len(state.jobs) and not settings.is_saturated
        submit_s = submit_s_of(state, tally.submitted) if has_submission else math.inf
        timer_s = timers.next_due_s(state)
        cycle_s = math.inf if tally.next_cycle == NONE else settings.first_cycle_s + tally.next_cycle * settings.cycle_s
        next_s, move_s = min(submit_s, timer_s, cycle_s, tally.next_poll_s), next_move_s(state)
        if next_s < math.inf or tally.waiting[CPUS] or settings.measure_until_s < math.inf:
            next_s = min(next_s, move_s)  # Otherwise the last job has ended, and so has the window.
        if next_s == math.inf:
            _give_up_on_the_waiting(state)
        if next_s == math.inf or next_s > settings.stop_at_s:
            _close_the_books(state)
            return True
        tally.now_s = max(tally.now_s, next_s)
        if next_s == submit_s:
            schedd.submit_next(state)
        elif next_s == timer_s:
            _fire_timer(state)
        elif next_s == move_s:
            move_machine(state)
        elif next_s == cycle_s:
            _run_cycle(state)
        else:
            tally.effort += len(state.claims)
            defrag.poll(state)
    return False


@entry_point
def seat_jobs(state: State) -> None:
    seat(by_reference(state))


@entry_point
def advance(state: State, effort: int) -> bool:
    """Run until about so much effort is spent, or `attempts` needs room. Returns whether the replay is over."""
    return _advance(by_reference(state), effort)
