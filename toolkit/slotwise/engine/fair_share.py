"""Submitters share a pool, or their group's part of it, by priority. HTCondor calls that spinning the pie."""

import math
from typing import Any

import numpy as np

from slotwise.classad.vm import Array, compiled, inlined
from slotwise.engine import offers, queues
from slotwise.engine.allocation import charge
from slotwise.engine.barriers import headroom, is_at_limit
from slotwise.engine.claims import claim_slot
from slotwise.engine.job_records import disk_kib_of, job_ranked
from slotwise.engine.state import CPUS, DISK, ENDLESS, MATCHED_LANES, MATCHED_SLOTS, MEMORY, NONE, State


@compiled
def _first_rank(state: State, lane: Array, from_place: int) -> int:
    """Of the lane's first job from there on that is not known to match nothing."""
    place = queues.first_place(state.trees, lane, from_place, lane.ceiling_mib)
    return ENDLESS if place == NONE else state.lane_jobs[lane.jobs + place]


@compiled
def _next_job(state: State, ranks: Array) -> int:
    first = ENDLESS
    for rank in ranks:
        first = min(first, rank)
    return NONE if first == ENDLESS else job_ranked(state, first)


@compiled
def _request_of(state: State, job: Array) -> tuple[Any, ...]:
    """Like jobs that follow each other in the queue reach the negotiator as one request with a count."""
    lane = np.int64(state.lanes[job.lane].requeue_lane)
    return lane, job.size_mib, disk_kib_of(state, job), job.usage_kib, np.int64(job.starts)


@compiled
def _jobs_in_slot(lane: Array, job: Array, slot: Array) -> int:
    return max(min(slot.shown[CPUS] // lane.needs[CPUS], slot.shown[MEMORY] // job.size_mib), 1)


@inlined
def _accept_match(state: State, job_index: int, slot_index: int, cost: float) -> None:
    """The submitter is charged for the whole slot, whatever the job takes of it."""
    tally, lane_index = state.tally[0], state.jobs[job_index].lane
    user = state.users[state.lanes[lane_index].user]
    user.charged += cost
    if len(state.sharing.groups) > 1:
        charge(state.sharing.groups, np.int64(user.group), cost)  # type: ignore[arg-type]
    tally.matches += 1
    if claim_slot(state, job_index, slot_index) and state.slots[slot_index].offers_leftovers:
        state.scratch[MATCHED_SLOTS, tally.opened], state.scratch[MATCHED_LANES, tally.opened] = slot_index, lane_index
        tally.opened += 1


@compiled
def _take_turn(state: State, user: Array, enough: float, limit: float) -> tuple[float, bool]:
    """Match a submitter's jobs until they cost `enough`. Only the first match may pass the limit.

    Returns the cost, and whether the submitter wants another turn.
    """
    tally, settings = state.tally[0], state.settings[0]
    if enough <= 0:
        return 0.0, True
    ranks = state.next_ranks[: user.waiting_lanes]
    for number in range(len(ranks)):
        lane = state.lanes[state.user_lanes[user.lanes + number]]
        kind = state.lanes[lane.kind]
        lane.ceiling_mib = kind.kind_ceiling_mib if kind.kind_cycle == tally.cycle else ENDLESS
        lane.cursor, ranks[number] = number, _first_rank(state, lane, 0)

    used, limited, to_skip = 0.0, False, 0
    previous, job_index = (NONE, NONE, NONE, NONE, NONE), _next_job(state, ranks)
    while job_index != NONE and tally.offers and used < enough:
        job = state.jobs[job_index]
        lane, request = state.lanes[job.lane], _request_of(state, job)
        repeats = request == previous
        if len(state.sharing.takes) and is_at_limit(state, state.sharing.cohorts[lane.cohort]):
            lane.ceiling_mib = 0
        elif repeats and to_skip:
            to_skip -= 1
        else:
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
                used += cost
                if settings.depth_first:  # The negotiator counts on the schedd to fill the slot with like jobs.
                    to_skip = _jobs_in_slot(lane, job, state.slots[slot_index]) - 1
                _accept_match(state, job_index, slot_index, cost)
        ranks[lane.cursor] = _first_rank(state, lane, job.place + 1)
        previous, job_index = request, _next_job(state, ranks)
    return used, limited or used >= enough


@compiled
def _spin(state: State, group: Array, pie: float, quota: float, is_first: bool) -> bool:
    """Give each submitter a turn, and drop those who want no other. Returns whether anything changed."""
    tally, turns = state.tally[0], state.sharing.turns[group.submitters : group.submitters + group.submitter_count]
    room, worst, shares, pie_left = max(quota - group.charged, 0.0), 0.0, 0.0, 0.0
    # A negotiator that may preempt counts on taking slots from others, so the group's room does not cut the slices.
    largest_slice = math.inf if state.sharing.terms[0].considers_preemption else room
    for user_index in turns:
        worst = max(worst, state.users[user_index].effective_priority)
    for user_index in turns:
        shares += worst / state.users[user_index].effective_priority
    for user_index in turns:
        user = state.users[user_index]
        user.slice = min(max(worst / (user.effective_priority * shares) * pie - user.charged, 0.0), largest_slice)
        pie_left += user.slice
    if pie_left <= 0 and not state.sharing.terms[0].considers_preemption:
        return False

    pie_before, group.submitter_count = pie_left, 0
    for user_index in turns:
        if not tally.offers:
            return False
        user, wants_more = state.users[user_index], False
        if not user.had_idle_jobs:
            continue
        enough, limit = min(user.slice, pie_left), min(user.slice, room)
        below_ceiling = headroom(state, user, user.charged)
        if not is_first and enough < tally.least_weight:
            wants_more = True
        elif below_ceiling > 0:
            # No turn goes on past the quota. In HTCondor one can, where a fellow member holds more than their share.
            used, wants_more = _take_turn(state, user, min(enough, below_ceiling, quota - group.charged), limit)
            pie_left -= used
        if wants_more:
            turns[group.submitter_count] = user_index
            group.submitter_count += 1
    return pie_left < pie_before or group.submitter_count < len(turns)


@compiled
def share_out(state: State, group: Array, pool_weight: float, quota: float) -> None:
    """Those who want less than their share leave it to the others, in further spins."""
    for spin in range(len(state.claims) + len(state.slots) + len(state.users)):  # Refused claims could go on for ever.
        if group.charged >= quota and (spin > 0 or not state.sharing.terms[0].considers_preemption):
            break
        if not group.submitter_count or not _spin(state, group, min(pool_weight, quota), quota, spin == 0):
            break
