"""condor_defrag's polls. A draining machine takes no new work until the jobs that ran on it have gone."""

import math

from slotwise.classad import vm
from slotwise.classad.vm import Array, compiled
from slotwise.engine import ledger, machine_ledger, schedd
from slotwise.engine.chance import descending, shuffle_in, sort_by
from slotwise.engine.rule_calls import ask_now, is_true, number, set_register
from slotwise.engine.state import CPUS, KEYS, ORDER, Rule, State
from slotwise.engine.timers import set_timer
from slotwise.rules import attributes

_FIRST_COST = attributes.CHANGING.index(attributes.DRAIN_COSTS[0])
_GRACEFUL_BADPUT, _QUICK_BADPUT, _GRACEFUL_END, _QUICK_END = range(4)
_IS_WHOLE, _CANCELS, _IS_CANDIDATE, _RANK = range(4)


@compiled
def wake_defrag(state: State) -> None:
    """Polls are skipped while they could do nothing. Call this when a machine has changed."""
    tally, settings = state.tally[0], state.settings[0]
    if settings.poll_s and tally.next_poll_s == math.inf:
        polls = math.floor((tally.now_s - settings.first_cycle_s) / settings.poll_s) + 1
        tally.next_poll_s = settings.first_cycle_s + polls * settings.poll_s


@compiled
def _machine_of(state: State, claim: Array) -> Array:
    return state.machines[state.slots[claim.slot].machine]


@compiled
def _estimate_costs(state: State) -> None:
    """As the startd does: it expects every job to use all of its retirement, and to be lost."""
    now_s = state.tally[0].now_s
    for machine in state.machines:
        costs = machine.drain_costs
        costs[_GRACEFUL_BADPUT], costs[_QUICK_BADPUT], costs[_GRACEFUL_END], costs[_QUICK_END] = 0, 0, now_s, now_s
        machine.is_spared = False
    for claim in state.claims:
        if claim.is_in_use:
            attempt, costs = state.attempts[claim.attempt], _machine_of(state, claim).drain_costs
            vacate = ask_now(state, Rule.VACATE.value, state.jobs[attempt.job], claim.slot, claim.size)
            age_s, vacate_s = max(now_s - attempt.start_s, 0.0), number(state, vacate, 0, 0.0)
            graceful_s = max(claim.retirement_s - age_s, 0.0) + vacate_s
            costs[_GRACEFUL_BADPUT] += claim.size[CPUS] * (age_s + graceful_s)
            costs[_QUICK_BADPUT] += claim.size[CPUS] * (age_s + vacate_s)
            costs[_GRACEFUL_END] = max(costs[_GRACEFUL_END], now_s + graceful_s)
            costs[_QUICK_END] = max(costs[_QUICK_END], now_s + vacate_s)


@compiled
def _appraise(state: State, slot_index: int) -> Array:
    slot = state.slots[slot_index]
    for index, cost in enumerate(state.machines[slot.machine].drain_costs):
        set_register(state.image.registers, _FIRST_COST + index, vm.INTEGER, math.floor(cost + 1e-6))
    return ask_now(state, Rule.DRAIN.value, state.jobs[0], slot_index, slot.free)


@compiled
def _set_draining(state: State, machine: Array, is_draining: bool) -> None:
    sign = 1 if is_draining else -1
    slots = state.slots[machine.first_slot : machine.first_slot + machine.slot_count]
    for slot in slots:
        machine_ledger.count_free(state, slot.machine, slot.free, -1)
    machine.is_draining = is_draining
    state.tally[0].draining += sign
    for slot in slots:
        machine_ledger.count_free(state, slot.machine, slot.free, 1)
        ledger.count_as_draining(state, slot.free, sign)
        slot.appraised = False


@compiled
def _retime_claims(state: State) -> None:
    """Start or call off the retirement of the claims on the machines that this poll has changed."""
    now_s, is_graceful = state.tally[0].now_s, state.settings[0].drains_gracefully
    for claim_index, claim in enumerate(state.claims):
        machine = _machine_of(state, claim)
        if claim.is_in_use and machine.is_spared and claim.is_retiring != machine.is_draining:
            attempt, claim.is_retiring = state.attempts[claim.attempt], machine.is_draining
            machine.retiring += 1 if claim.is_retiring else -1
            evicted_s = max(now_s, attempt.start_s + claim.retirement_s * is_graceful)
            set_timer(state, claim_index, min(attempt.end_s, evicted_s) if claim.is_retiring else attempt.end_s)


@compiled
def note_claim_gone(state: State, claim: Array) -> None:
    """When the last retiring claim has gone, jobs that started during the drain are evicted, and then it is over."""
    machine = _machine_of(state, claim)
    machine.retiring -= claim.is_retiring
    if machine.is_draining and not machine.claims:
        _set_draining(state, machine, False)
    elif claim.is_retiring and not machine.retiring:
        for claim_index, other in enumerate(state.claims):
            if other.is_in_use and state.slots[other.slot].machine == state.slots[claim.slot].machine:
                set_timer(state, claim_index, state.tally[0].now_s)
    claim.is_retiring = False


@compiled
def _quota(state: State) -> int:
    settings, now_s = state.settings[0], state.tally[0].now_s
    starts_hour, starts_day = now_s % 3600 < settings.poll_s, now_s % 86400 < settings.poll_s
    return settings.drain_quotas[0] + settings.drain_quotas[1] * starts_hour + settings.drain_quotas[2] * starts_day


@compiled
def _cancel_and_count_whole(state: State) -> int:
    """Machines that are whole, or whose drain is called off now, are spared in this poll."""
    whole, last_whole = 0, -1
    for slot_index, slot in enumerate(state.slots):
        if slot.partitionable and slot.size[CPUS] and state.machines[slot.machine].is_present:
            machine, appraisal = state.machines[slot.machine], _appraise(state, slot_index)
            if is_true(state, appraisal, _IS_WHOLE):
                whole, last_whole = whole + (slot.machine != last_whole), slot.machine
                machine.is_spared |= not machine.is_draining
            if machine.is_draining and is_true(state, appraisal, _CANCELS):
                _set_draining(state, machine, False)
                machine.is_spared = True
    return whole


@compiled
def _list_candidates(state: State) -> int:
    keys, order, count = state.scratch[KEYS], state.scratch[ORDER], 0
    for slot_index, slot in enumerate(state.slots):
        machine = state.machines[slot.machine]
        is_busy = slot.partitionable and machine.claims and not (machine.is_draining or machine.is_spared)
        if is_busy and is_true(state, _appraise(state, slot_index), _IS_CANDIDATE):
            shuffle_in(state, order, count, slot_index)
            count += 1
    for index in range(count):
        keys[index] = descending(number(state, _appraise(state, order[index]), _RANK, 0.0))
    sort_by(order, keys, count, state.sorting_room)
    return count


@compiled
def poll(state: State) -> None:
    """The two caps are tested once, on the counts from before the poll, so one poll can pass them."""
    tally, settings = state.tally[0], state.settings[0]
    ledger.catch_up(state)
    _estimate_costs(state)
    draining = tally.draining
    whole = _cancel_and_count_whole(state)
    has_changed = tally.draining != draining
    is_capped = 0 <= settings.max_draining <= draining or 0 <= settings.max_whole <= whole
    count, quota = 0 if is_capped else _list_candidates(state), _quota(state)
    for slot_index in state.scratch[ORDER, :count]:
        machine = state.machines[state.slots[slot_index].machine]
        if quota and not machine.is_draining:
            _set_draining(state, machine, True)
            machine.is_spared, has_changed, quota = True, True, quota - 1
    if has_changed:
        _retime_claims(state)
        ledger.label(state)
        schedd.wake_negotiator(state)
    tally.next_poll_s = tally.next_poll_s + settings.poll_s if count or has_changed else math.inf
