"""One negotiation cycle: groups and their submitters take the best slots in turn, and then those slots' leftovers."""

import math

from slotwise.classad.vm import Array, compiled, inlined
from slotwise.engine import allocation, offers
from slotwise.engine.barriers import find_barriers, is_schedd_full
from slotwise.engine.chance import descending, random_below, shuffle_in, sort_by
from slotwise.engine.claims import claim_slot, kept_since, update_priority
from slotwise.engine.fair_share import share_out
from slotwise.engine.rule_calls import first_job_for
from slotwise.engine.state import CPUS, KEYS, MATCHED_LANES, MATCHED_SLOTS, NONE, SUBMITTERS, Rule, State
from slotwise.rules.negotiator.quotas import ROOT


@inlined
def _line_up(state: State, group: Array, user_index: int) -> None:
    state.sharing.turns[group.submitters + group.submitter_count] = user_index
    group.submitter_count += 1


@compiled
def _gather_submitters(state: State) -> None:
    """Line each group's submitters up, best priority first. Those who only run jobs come last, if they count."""
    keys, submitters, groups = state.scratch[KEYS], state.scratch[SUBMITTERS], state.sharing.groups
    tally, waiting, first_running = state.tally[0], 0, len(state.users)
    last_s, tally.priorities_at_s = tally.priorities_at_s, tally.now_s
    kept = kept_since(state, last_s)
    for user_index in range(len(state.users)):
        user = state.users[user_index]
        if user.waiting_lanes or user.usage:
            # Most were last updated together, and a power takes longer than all the rest of this loop.
            is_in_step = user.priority_at_s == last_s
            update_priority(state, user, kept if is_in_step else kept_since(state, user.priority_at_s))
            user.charged, user.had_idle_jobs = user.usage, user.waiting_lanes > 0
            user.effective_priority = user.priority * user.factor
        if user.waiting_lanes:
            shuffle_in(state, submitters, waiting, user_index)
            waiting += 1
        elif user.usage and state.sharing.terms[0].considers_preemption:
            first_running -= 1
            submitters[first_running] = user_index
    for index in range(waiting):
        keys[index] = descending(-state.users[submitters[index]].effective_priority)
    sort_by(submitters, keys, waiting, state.sorting_room)
    for listed in (submitters[:waiting], submitters[first_running : len(state.users)]):
        for user_index in listed:
            group = groups[state.users[user_index].group]
            _line_up(state, group, user_index)
            if group.autoregroups and group.parent != NONE:
                _line_up(state, groups[ROOT], user_index)


@compiled
def _effective_slots(state: State) -> float:
    """What quotas divide where slots have no weights: a partitionable slot counts for each free core."""
    count = state.tally[0].claims_in_use
    for slot in state.slots:
        count += slot.free[CPUS] if slot.partitionable else min(slot.free[CPUS], 1)
    return float(count)


@compiled
def _serve_group(state: State, index: int, pool_weight: float, progress: float) -> None:
    group = state.sharing.groups[index]
    if group.charged_before >= group.allocated and not state.sharing.terms[0].considers_preemption:
        return
    quota = allocation.allowance(state, index, progress)
    group.granted = max(group.granted, quota)
    if index == ROOT and group.autoregroups:  # Everybody competes here, and only the pie is limited.
        share_out(state, group, min(pool_weight, quota), math.inf)
    else:
        share_out(state, group, pool_weight, quota)


@compiled
def _serve_groups(state: State, pool_weight: float) -> None:
    """What a group cannot use in one round is offered to the others in the next."""
    sharing, terms = state.sharing, state.sharing.terms[0]
    divided = pool_weight if terms.weighs_slots else _effective_slots(state)
    allocation.open_accounts(state, divided)
    for _ in range(terms.rounds):
        largest_gain, gain = allocation.allocate(state, divided), 0.0
        order = sharing.group_order[: allocation.put_in_order(state)]
        while True:
            gain = min(gain + terms.round_robin_rate, largest_gain) if state.tally[0].offers else largest_gain
            state.tally[0].effort += len(order)
            for index in order:
                _serve_group(state, index, pool_weight, gain / largest_gain if largest_gain > 0 else 0.0)
            if gain >= largest_gain:
                break
        if allocation.close_round(sharing.groups):
            break


@compiled
def _hand_out_leftovers(state: State) -> None:
    """The schedd fills each matched slot with the same submitter's jobs. The slots race, a job at a time."""
    slots, lanes, count = state.scratch[MATCHED_SLOTS], state.scratch[MATCHED_LANES], state.tally[0].opened
    while count:
        still_open = 0
        for index in range(count):
            other = index + random_below(state, count - index)
            slot_index, lane_index = slots[other], lanes[other]
            slots[other], lanes[other] = slots[index], lanes[index]
            lane = state.lanes[lane_index]
            if is_schedd_full(state, lane):
                continue
            # Leftovers were matched for no concurrency limit.
            job_index = first_job_for(state, Rule.MATCH.value, lane, 0, slot_index, state.slots[slot_index].free)
            if job_index != NONE and claim_slot(state, job_index, slot_index):
                slots[still_open], lanes[still_open] = slot_index, lane_index
                still_open += 1
        count = still_open


@compiled
def negotiate(state: State) -> int:
    """Run a cycle, and return the number of matches."""
    tally, groups = state.tally[0], state.sharing.groups
    tally.matches, tally.opened = 0, 0
    pool_weight = offers.gather_offers(state)
    for group in groups:
        group.submitter_count, pool_weight = 0, pool_weight + group.usage
    if tally.offers:
        _gather_submitters(state)
    if len(groups) > 1:
        _serve_groups(state, pool_weight)
    else:
        share_out(state, groups[ROOT], pool_weight, math.inf)
    _hand_out_leftovers(state)
    if state.sharing.terms[0].has_barriers:
        find_barriers(state)
    return tally.matches
