"""One negotiation cycle: submitters in order of priority take the best slots, and then those slots' leftovers."""

import math
from typing import Any

import numpy as np

from slotwise.classad.vm import Array, compiled
from slotwise.engine import offers, queues
from slotwise.engine.chance import descending, random_below, shuffle_in, sort_by
from slotwise.engine.claims import claim_slot, update_priority
from slotwise.engine.job_records import disk_kib_of, job_ranked
from slotwise.engine.rule_calls import first_job_for
from slotwise.engine.state import (
    CPUS,
    DISK,
    ENDLESS,
    KEYS,
    MATCHED_SLOTS,
    MATCHED_USERS,
    MEMORY,
    NONE,
    SUBMITTERS,
    Rule,
    State,
)


@compiled
def _gather_submitters(state: State) -> tuple[int, float, float]:
    """List the users who wait, best priority first. Returns their number, all usage, and the others' shares."""
    keys, submitters = state.scratch[KEYS], state.scratch[SUBMITTERS]
    count, usage, other_shares = 0, 0.0, 0.0
    for user_index in range(len(state.users)):
        user = state.users[user_index]
        if user.waiting_lanes or user.usage:
            update_priority(state, user)
            user.charged = user.usage
            usage += user.usage
        if user.waiting_lanes:
            shuffle_in(state, submitters, count, user_index)
            count += 1
        elif user.usage:
            other_shares += 1 / user.priority
    for index in range(count):
        keys[index] = descending(-state.users[submitters[index]].priority)
    sort_by(submitters, keys, count)
    return count, usage, other_shares


@compiled
def _next_job(state: State, user: Array) -> int:
    """The user's first job that has not been tried in this turn, and that is not known to match nothing."""
    first = ENDLESS
    for position in range(user.lanes, user.lanes + user.waiting_lanes):
        lane = state.lanes[state.user_lanes[position]]
        if lane.cursor != NONE:
            first = min(first, state.lane_jobs[lane.jobs + lane.cursor])
    return NONE if first == ENDLESS else job_ranked(state, first)


@compiled
def _request_of(state: State, job: Array) -> tuple[Any, ...]:
    """Like jobs that follow each other in the queue reach the negotiator as one request with a count."""
    lane = np.int64(state.lanes[job.lane].requeue_lane)
    return lane, job.size_mib, disk_kib_of(state, job), job.usage_kib, np.int64(job.starts)


@compiled
def _jobs_in_slot(lane: Array, job: Array, slot: Array) -> int:
    return max(min(slot.shown[CPUS] // lane.needs[CPUS], slot.shown[MEMORY] // job.size_mib), 1)


@compiled
def _claim(state: State, job_index: int, slot_index: int, user_index: int, matched: int) -> int:
    """Returns the number of slots whose leftovers are still to be handed out."""
    if claim_slot(state, job_index, slot_index) and state.slots[slot_index].offers_leftovers:
        state.scratch[MATCHED_SLOTS, matched], state.scratch[MATCHED_USERS, matched] = slot_index, user_index
        return matched + 1
    return matched


@compiled
def _take_turn(state: State, user_index: int, limit: float, matched: int) -> tuple[int, int, bool]:
    """Match a submitter's jobs up to their limit. Returns `matched`, the turn's matches, and if the limit bound."""
    user, tally, settings = state.users[user_index], state.tally[0], state.settings[0]
    if limit <= 0:
        return matched, 0, user.waiting_lanes > 0
    for position in range(user.lanes, user.lanes + user.waiting_lanes):
        lane = state.lanes[state.user_lanes[position]]
        kind = state.lanes[lane.kind]
        lane.ceiling_mib = kind.kind_ceiling_mib if kind.kind_cycle == tally.cycle else ENDLESS
        lane.cursor = queues.first_place(state.trees, lane, 0, lane.ceiling_mib)

    used, limited, matches, to_skip = 0.0, False, 0, 0
    previous, job_index = (NONE, NONE, NONE, NONE, NONE), _next_job(state, user)
    while job_index != NONE and tally.offers and used < limit:
        job = state.jobs[job_index]
        lane, request = state.lanes[job.lane], _request_of(state, job)
        repeats = request == previous
        if repeats and to_skip:
            to_skip -= 1
        else:
            # A submitter's first match may pass the limit.
            allowance = limit - used if used > 0 else math.inf
            if settings.has_consumption_policies:
                if not (repeats and lane.alike):
                    offers.list_matches(state, job)
                slot_index, cost, passed_over = offers.take_listed_match(state, job, allowance)
                if slot_index == NONE and lane.alike and lane.most_disk_kib == lane.needs[DISK]:
                    lane.ceiling_mib = job.size_mib - 1
            else:
                slot_index, cost, passed_over = offers.take_best_offer(state, job, allowance)
            limited, to_skip = limited or passed_over, 0
            if slot_index != NONE:
                used, matches = used + cost, matches + 1
                user.charged += cost
                if settings.depth_first:  # The negotiator counts on the schedd to fill the slot with like jobs.
                    to_skip = _jobs_in_slot(lane, job, state.slots[slot_index]) - 1
                matched = _claim(state, job_index, slot_index, user_index, matched)
        lane.cursor = queues.first_place(state.trees, lane, job.place + 1, lane.ceiling_mib)
        previous, job_index = request, _next_job(state, user)
    return matched, matches, limited or (used >= limit and user.waiting_lanes > 0)


@compiled
def _hand_out_leftovers(state: State, count: int) -> None:
    """The schedd fills each matched slot with the same submitter's jobs. The slots race, a job at a time."""
    slots, users = state.scratch[MATCHED_SLOTS], state.scratch[MATCHED_USERS]
    while count:
        still_open = 0
        for index in range(count):
            other = index + random_below(state, count - index)
            slot_index, user_index = slots[other], users[other]
            slots[other], users[other] = slots[index], users[index]
            job_index = first_job_for(state, Rule.MATCH.value, user_index, slot_index, state.slots[slot_index].free)
            if job_index != NONE and claim_slot(state, job_index, slot_index):
                slots[still_open], users[still_open] = slot_index, user_index
                still_open += 1
        count = still_open


@compiled
def negotiate(state: State) -> int:
    """Run a cycle, and return the number of matches."""
    unclaimed_weight = offers.gather_offers(state)
    if not state.tally[0].offers:
        return 0
    count, usage, other_shares = _gather_submitters(state)
    submitters, matches, matched = state.scratch[SUBMITTERS], 0, 0
    # Those who want less than their share leave it to the others, in further rounds.
    for _ in range(len(state.claims) + len(state.slots) + len(state.users)):  # Refused claims could go round for ever.
        if count == 0 or not state.tally[0].offers:
            break
        shares, still_limited, matches_before = other_shares, 0, matches
        for index in range(count):
            shares += 1 / state.users[submitters[index]].priority
        for index in range(count):
            user = state.users[submitters[index]]
            limit = (unclaimed_weight + usage) / user.priority / shares - user.charged
            matched, new_matches, limited = _take_turn(state, submitters[index], limit, matched)
            matches += new_matches
            if limited:
                submitters[still_limited] = submitters[index]
                still_limited += 1
        if still_limited == count and matches == matches_before and other_shares == 0:
            break
        count, other_shares = still_limited, 0.0
    _hand_out_leftovers(state, matched)
    return matches
