"""The slots on offer in a cycle, and the one that a job gets.

Offers are indexed best first by the negotiator's ranks, and a matched slot is withdrawn. A slot with a consumption
policy stays, so in a pool that has one each kind of request gets a *match list* of its own, as in the real negotiator.
"""

import math

import numpy as np

from slotwise.classad.vm import Array, compiled, inlined
from slotwise.engine import index
from slotwise.engine.chance import descending, sort_by
from slotwise.engine.job_records import disk_kib_of
from slotwise.engine.rule_calls import ask_now, has_room_but_for_memory, has_room_to_consume, is_true, number, room_mib
from slotwise.engine.state import (
    CPUS,
    DISK,
    ENDLESS,
    GPUS,
    KEYS,
    MEMORY,
    NONE,
    OFFERS,
    ORDER,
    SLOT_RESOURCES,
    Rule,
    State,
)

_LEAST_WEIGHT = 1e-3


@inlined
def weight_of(state: State, slot_index: int, sizes: Array) -> float:
    return max(number(state, ask_now(state, Rule.OFFER.value, state.jobs[0], slot_index, sizes), 0, 1.0), 0.0)


@compiled
def _ranks(state: State, job: Array, slot_index: int) -> tuple[float, float, float]:
    program = ask_now(state, Rule.RANK.value, job, slot_index, state.slots[slot_index].shown)
    before, after = number(state, program, 0, -math.inf), number(state, program, 2, -math.inf)
    return float(np.float32(before)), number(state, program, 1, 0.0), float(np.float32(after))


@inlined
def _appraise(state: State, slot_index: int) -> None:
    slot = state.slots[slot_index]
    slot.appraised = state.tally[0].now_s >= slot.ad_due_s
    for resource in range(SLOT_RESOURCES):
        slot.shown[resource] = max(slot.free[resource] - (0 if slot.appraised else slot.unseen[resource]), 0)
    offer = ask_now(state, Rule.OFFER.value, state.jobs[0], slot_index, slot.shown)
    slot.weight = max(number(state, offer, 0, 1.0), _LEAST_WEIGHT if slot.shown[CPUS] else 0.0)
    has_ad = state.machines[slot.machine].is_present if slot.partitionable else slot.shown[CPUS] > 0
    slot.is_seen = has_ad and is_true(state, offer, 1)
    slot.is_negotiable = slot.is_seen and slot.shown[CPUS] > 0
    # If the ranks read the job, offers stay in the seeded order, and each job ranks them.
    if slot.is_negotiable and not state.settings[0].ranks_read_job:
        slot.rank_before, _, slot.rank_after = _ranks(state, state.jobs[0], slot_index)


@compiled
def _high_half(rank: float) -> int:
    """An integer that sorts as the 32-bit real does, highest first."""
    bits = int(np.float32(np.float32(0) - rank).view(np.int32))
    return bits if bits >= 0 else -(bits & 0x7FFFFFFF)


@compiled
def _note_lightest_claim(state: State) -> None:
    tally = state.tally[0]
    for claim in state.claims[: tally.claims_made]:
        if tally.least_weight <= tally.lightest_claim:
            break
        if claim.is_in_use:
            tally.least_weight = min(tally.least_weight, claim.weight)


@compiled
def gather_offers(state: State) -> float:
    """List the slots that have something to offer, best first. Returns the weight of all that is unclaimed.

    That includes partitionable slots with no core left, whose memory may still weigh something.
    """
    keys, offers, tally = state.scratch[KEYS], state.scratch[OFFERS], state.tally[0]
    count, unclaimed_weight, least_weight = 0, 0.0, math.inf
    skips_draining = tally.draining and not state.settings[0].starts_while_draining
    for slot_index in state.slot_order:
        slot = state.slots[slot_index]
        if slot.free[CPUS] == 0 and not slot.partitionable:
            continue
        if not slot.appraised:
            _appraise(state, slot_index)
        if slot.is_seen:
            unclaimed_weight, least_weight = unclaimed_weight + slot.weight, min(least_weight, slot.weight)
        is_draining = skips_draining and state.machines[slot.machine].is_draining
        if slot.is_negotiable and slot.shown[MEMORY] and not is_draining:
            keys[count] = (_high_half(slot.rank_before) << 32) + _high_half(slot.rank_after)
            offers[count] = slot_index
            count += 1
    sort_by(offers, keys, count, state.sorting_room)
    index.build(state, count)
    tally.least_weight = least_weight
    _note_lightest_claim(state)
    return unclaimed_weight


@compiled
def take_best_offer(state: State, job: Array, allowance: float) -> tuple[int, float, bool]:
    """The job's best slot or NONE; what the match costs; whether one was passed over only for the submitter's limit."""
    lane, ranks_read_job = state.lanes[job.lane], state.settings[0].ranks_read_job
    cpus, least_mib = lane.least_cpus, job.size_mib if lane.size_binds else 1
    best, best_ranks, limited, was_refused = NONE, (0.0, 0.0, 0.0), False, False
    place = index.next_offer(state, 0, cpus, least_mib)
    while place != NONE:
        slot_index = state.scratch[OFFERS, place]
        slot = state.slots[slot_index]
        if best != NONE and not ranks_read_job and slot.rank_before != best_ranks[0]:
            break
        if (
            has_room_but_for_memory(lane, slot.shown, state.machines[slot.machine].vm_free)
            and disk_kib_of(state, job) <= slot.shown[DISK]
        ):
            if not is_true(state, ask_now(state, Rule.MATCH.value, job, slot_index, slot.shown), 0):
                was_refused = True
            elif slot.weight > allowance:
                limited = True
            elif not (ranks_read_job or lane.ranks_slots):
                best = place
                break
            else:
                ranks = _ranks(state, job, slot_index)
                if best == NONE or ranks > best_ranks:
                    best, best_ranks = place, ranks
        place = index.next_offer(state, place + 1, cpus, least_mib)
    if best != NONE:
        index.withdraw(state, best)
        return state.scratch[OFFERS, best], state.slots[state.scratch[OFFERS, best]].weight, False
    if lane.alike:
        lane.ceiling_mib = max(
            _largest_passed_over_mib(state, job), (job.size_mib - 1) * (was_refused and lane.reads_size)
        )
        if not limited:
            kind = state.lanes[lane.kind]
            kind.kind_ceiling_mib, kind.kind_cycle = lane.ceiling_mib, state.tally[0].cycle
    return NONE, 0.0, limited


@compiled
def _largest_passed_over_mib(state: State, job: Array) -> int:
    """Of the offers that were too small for this job. Only a job of the lane that fits one of those can still match."""
    lane, largest_mib = state.lanes[job.lane], 0
    place = index.next_offer(state, 0, lane.least_cpus, 1)
    while place != NONE and largest_mib < ENDLESS:
        slot = state.slots[state.scratch[OFFERS, place]]
        is_too_small = job.size_mib > room_mib(lane, slot.shown) or disk_kib_of(state, job) > slot.shown[DISK]
        if is_too_small and has_room_but_for_memory(lane, slot.shown, state.machines[slot.machine].vm_free):
            largest_mib = room_mib(lane, slot.shown)
        place = index.next_offer(state, place + 1, lane.least_cpus, largest_mib + 1)
    return largest_mib


@compiled
def _matches(state: State, job: Array, slot_index: int) -> bool:
    slot = state.slots[slot_index]
    has_room = has_room_to_consume(state, job, slot, slot.shown, state.machines[slot.machine].vm_free)
    is_offered = slot.is_negotiable and has_room
    return is_offered and is_true(state, ask_now(state, Rule.MATCH.value, job, slot_index, slot.shown), 0)


@compiled
def _ranks_of(candidate: Array) -> tuple[float, float, float]:
    return candidate.before, candidate.own, candidate.after


@compiled
def list_matches(state: State, job: Array) -> None:
    """Make the match list for this job and those like it that follow. `candidates` is by slot."""
    keys, order, count = state.scratch[KEYS], state.scratch[ORDER], 0
    for slot_index in state.scratch[OFFERS, : state.tally[0].offers]:
        if _matches(state, job, slot_index):
            candidate = state.candidates[slot_index]
            candidate.before, candidate.own, candidate.after = _ranks(state, job, slot_index)
            order[count] = slot_index
            count += 1
    for rank in range(2, -1, -1):
        for place in range(count):
            keys[place] = descending(_ranks_of(state.candidates[order[place]])[rank])
        sort_by(order, keys, count, state.sorting_room)
    state.tally[0].candidates[0], state.tally[0].candidates[1] = 0, count


@compiled
def _consume(state: State, job: Array, slot_index: int, allowance: float) -> float:
    """Returns by how much the job lowers the slot's weight. Its share is taken off the ad if that is allowed."""
    slot, left = state.slots[slot_index], state.tally[0].trial_sizes
    amounts = ask_now(state, Rule.CONSUME.value, job, slot_index, slot.shown)
    for resource in (CPUS, MEMORY, DISK):
        left[resource] = slot.shown[resource] - math.ceil(number(state, amounts, resource, 0.0))
    left[GPUS] = slot.shown[GPUS] - state.lanes[job.lane].needs[GPUS]
    cost = weight_of(state, slot_index, slot.shown) - weight_of(state, slot_index, left)
    if cost <= allowance:
        for resource in range(SLOT_RESOURCES):
            slot.shown[resource] = left[resource]
        slot.appraised, slot.is_negotiable = False, left[CPUS] > 0
    return cost


@compiled
def _return_to_list(state: State, job: Array, slot_index: int) -> None:
    """HTCondor moves the slot down the list for as long as it is *better* than the next. A burst is spread by that."""
    span, order, candidate = state.tally[0].candidates, state.scratch[ORDER], state.candidates[slot_index]
    candidate.before, candidate.own, candidate.after = _ranks(state, job, slot_index)
    span[0] -= 1
    place = span[0]
    while place + 1 < span[1] and _ranks_of(candidate) > _ranks_of(state.candidates[order[place + 1]]):
        order[place] = order[place + 1]
        place += 1
    order[place] = slot_index


@compiled
def take_listed_match(state: State, job: Array, allowance: float) -> tuple[int, float, bool]:
    """As `take_best_offer`, from the match list."""
    span, limited = state.tally[0].candidates, False
    while span[0] < span[1]:
        slot_index = state.scratch[ORDER, span[0]]
        span[0] += 1
        slot = state.slots[slot_index]
        if not _matches(state, job, slot_index):  # A VM on another of the machine's slots may have used up its budget.
            continue
        cost = _consume(state, job, slot_index, allowance) if slot.has_consumption_policy else slot.weight
        if cost > allowance:
            limited = True
            continue
        slot.is_negotiable &= slot.has_consumption_policy
        if _matches(state, job, slot_index):
            _return_to_list(state, job, slot_index)
        return slot_index, cost, False
    return NONE, 0.0, limited
