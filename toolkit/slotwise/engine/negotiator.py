"""One negotiation cycle: submitters in order of priority take the best slots, and then those slots' leftovers."""

import math

import numba
import numpy as np

from slotwise.classad.vm import Array, compiled
from slotwise.engine import queues
from slotwise.engine.claims import claim_slot, update_priority, weight_of
from slotwise.engine.questions import ask_now, first_job_for, has_room_but_for_memory, is_true, number, room_mib
from slotwise.engine.state import CPUS, DISK, ENDLESS, MEMORY, NONE, Rule, State

# Rows of `scratch`.
_KEYS, _OFFERS, _SUBMITTERS, _MATCHED_SLOTS, _MATCHED_USERS = range(5)
SCRATCH_ROWS = 5

_LEAST_WEIGHT = 1e-3


@numba.njit(_nrt=True, no_cpython_wrapper=True)  # type: ignore[untyped-decorator]
def _sort(items: Array, keys: Array, count: int) -> None:
    """Stable, so that the seeded order settles ties."""
    order = np.argsort(keys[:count], kind="mergesort")
    for index in range(count):
        order[index] = items[order[index]]
    for index in range(count):
        items[index] = order[index]


@compiled
def _random_below(state: State, limit: int) -> int:
    """A linear congruential step. The state is the replay's own, so that replays can run side by side."""
    tally = state.tally[0]
    tally.random = tally.random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return int(np.int64(tally.random >> np.uint64(33))) % limit


@compiled
def _descending(rank: float) -> int:
    """An integer that sorts as the 32-bit real does, highest first."""
    bits = int(np.float32(np.float32(0) - rank).view(np.int32))
    return bits if bits >= 0 else -(bits & 0x7FFFFFFF)


@compiled
def _ranks(state: State, job: Array, slot_index: int) -> tuple[float, float, float]:
    program = ask_now(state, Rule.RANK, job, slot_index, state.slots[slot_index].free)
    before, after = number(state, program, 0, -math.inf), number(state, program, 2, -math.inf)
    return float(np.float32(before)), number(state, program, 1, 0.0), float(np.float32(after))


@compiled
def _gather_offers(state: State) -> float:
    """Link the slots that have something to offer, best first. Returns the weight of all that is unclaimed."""
    keys, offers, count, total_weight = state.scratch[_KEYS], state.scratch[_OFFERS], 0, 0.0
    for slot_index in state.slot_order:
        slot = state.slots[slot_index]
        if slot.free[CPUS] == 0:
            continue
        if not slot.appraised:
            slot.weight = max(weight_of(state, slot_index, slot.free), _LEAST_WEIGHT)
            slot.rank_before, _, slot.rank_after = _ranks(state, state.jobs[0], slot_index)
            slot.appraised = True
        total_weight += slot.weight
        if slot.free[MEMORY]:
            keys[count] = (_descending(slot.rank_before) << 32) + _descending(slot.rank_after)
            offers[count] = slot_index
            count += 1
    _sort(offers, keys, count)
    state.tally[0].first_offer = offers[0] if count else NONE
    for index in range(count):
        state.slots[offers[index]].next_offer = offers[index + 1] if index + 1 < count else NONE
    return total_weight


@compiled
def _gather_submitters(state: State) -> tuple[int, float, float]:
    """List the users who wait, best priority first. Returns their number, all usage, and the others' shares."""
    keys, submitters = state.scratch[_KEYS], state.scratch[_SUBMITTERS]
    count, usage, other_shares = 0, 0.0, 0.0
    for user_index in range(len(state.users)):
        user = state.users[user_index]
        if user.waiting_lanes or user.usage:
            update_priority(state, user)
            user.charged = user.usage
            usage += user.usage
        if user.waiting_lanes:
            other = _random_below(state, count + 1)
            submitters[count] = submitters[other]
            submitters[other] = user_index
            count += 1
        elif user.usage:
            other_shares += 1 / user.priority
    for index in range(count):
        keys[index] = np.float64(state.users[submitters[index]].priority).view(np.int64)
    _sort(submitters, keys, count)
    return count, usage, other_shares


@compiled
def _take_best_offer(state: State, job: Array, allowance: float) -> tuple[int, bool]:
    """Unlink the job's best slot. Also says whether a slot was passed over only for the submitter's limit."""
    tally, lane, ranks_read_job = state.tally[0], state.lanes[job.lane], state.settings[0].ranks_read_job
    best, before_best, best_ranks = NONE, NONE, (0.0, 0.0, 0.0)
    previous, slot_index, limited, next_largest_mib = NONE, tally.first_offer, False, 0
    while slot_index != NONE:
        slot = state.slots[slot_index]
        if best != NONE and not ranks_read_job and not (lane.ranks_slots and slot.rank_before == best_ranks[0]):
            break
        if has_room_but_for_memory(lane, slot.free, state.machines[slot.machine].vm_free):
            if job.size_mib > room_mib(lane, slot.free) or job.disk_kib > slot.free[DISK]:
                next_largest_mib = max(next_largest_mib, room_mib(lane, slot.free))
            elif is_true(state, ask_now(state, Rule.MATCH, job, slot_index, slot.free), 0):
                if slot.weight > allowance:
                    limited = True
                else:
                    ranks = _ranks(state, job, slot_index) if ranks_read_job or lane.ranks_slots else best_ranks
                    if best == NONE or ranks > best_ranks:
                        best, before_best, best_ranks = slot_index, previous, ranks
        previous, slot_index = slot_index, slot.next_offer

    if best == NONE:
        if lane.alike:  # Only a job that fits one of the slots that were too small for this one can still match.
            lane.ceiling_mib = next_largest_mib
            if not limited:
                state.lanes[lane.kind].kind_ceiling_mib, state.lanes[lane.kind].kind_cycle = (
                    next_largest_mib,
                    tally.cycle,
                )
    elif before_best == NONE:
        tally.first_offer = state.slots[best].next_offer
    else:
        state.slots[before_best].next_offer = state.slots[best].next_offer
    return best, limited and best == NONE


@compiled
def _next_job(state: State, user: Array) -> int:
    """The user's first job that has not been tried in this turn, and that is not known to match nothing."""
    first = len(state.jobs)
    for position in range(user.lanes, user.lanes + user.waiting_lanes):
        lane = state.lanes[state.user_lanes[position]]
        if lane.cursor != NONE:
            first = min(first, state.lane_jobs[lane.jobs + lane.cursor])
    return first if first < len(state.jobs) else NONE


@compiled
def _take_turn(state: State, user_index: int, limit: float, matches: int) -> tuple[int, bool]:
    """Match a submitter's jobs up to their limit. Returns the cycle's matches so far, and whether the limit bound."""
    user, tally = state.users[user_index], state.tally[0]
    for position in range(user.lanes, user.lanes + user.waiting_lanes):
        lane = state.lanes[state.user_lanes[position]]
        kind = state.lanes[lane.kind]
        lane.ceiling_mib = kind.kind_ceiling_mib if kind.kind_cycle == tally.cycle else ENDLESS
        lane.cursor = queues.first_place(state.trees, lane, 0, lane.ceiling_mib)

    used, limited, job_index = 0.0, False, _next_job(state, user)
    while job_index != NONE and tally.first_offer != NONE:
        if used >= limit:
            return matches, True
        job = state.jobs[job_index]
        # A match costs all that the slot has free. A submitter's first match may pass the limit.
        slot_index, passed_over = _take_best_offer(state, job, limit - used if used else math.inf)
        limited |= passed_over
        if slot_index != NONE:
            slot = state.slots[slot_index]
            used += slot.weight
            user.charged += slot.weight
            granted = claim_slot(state, job_index, slot_index)
            state.scratch[_MATCHED_SLOTS, matches] = slot_index if granted and slot.offers_leftovers else NONE
            state.scratch[_MATCHED_USERS, matches] = user_index
            matches += 1
        lane = state.lanes[job.lane]
        lane.cursor = queues.first_place(state.trees, lane, job.place + 1, lane.ceiling_mib)
        job_index = _next_job(state, user)
    return matches, limited


@compiled
def _hand_out_leftovers(state: State, count: int) -> None:
    """The schedd fills each matched slot with the same submitter's jobs. The slots race, a job at a time."""
    slots, users = state.scratch[_MATCHED_SLOTS], state.scratch[_MATCHED_USERS]
    while count:
        still_open = 0
        for index in range(count):
            other = index + _random_below(state, count - index)
            slot_index, user_index = slots[other], users[other]
            slots[other], users[other] = slots[index], users[index]
            if slot_index == NONE:
                continue
            job_index = first_job_for(state, Rule.MATCH, user_index, slot_index, state.slots[slot_index].free)
            if job_index != NONE and claim_slot(state, job_index, slot_index):
                slots[still_open], users[still_open] = slot_index, user_index
                still_open += 1
        count = still_open


@compiled
def negotiate(state: State) -> int:
    """Run a cycle, and return the number of matches. A slot is matched at most once."""
    unclaimed_weight = _gather_offers(state)
    if state.tally[0].first_offer == NONE:
        return 0
    count, usage, other_shares = _gather_submitters(state)
    submitters, matches = state.scratch[_SUBMITTERS], 0
    # Those who want less than their share leave it to the others, in further rounds.
    while count and state.tally[0].first_offer != NONE:
        shares, still_limited, matches_before = other_shares, 0, matches
        for index in range(count):
            shares += 1 / state.users[submitters[index]].priority
        for index in range(count):
            user = state.users[submitters[index]]
            limit = (unclaimed_weight + usage) / user.priority / shares - user.charged
            matches, limited = _take_turn(state, submitters[index], limit, matches)
            if limited:
                submitters[still_limited] = submitters[index]
                still_limited += 1
        if still_limited == count and matches == matches_before and other_shares == 0:
            break
        count, other_shares = still_limited, 0.0
    _hand_out_leftovers(state, matches)
    return matches
