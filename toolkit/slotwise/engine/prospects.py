"""Whether any machine could take a job: one in the pool now, one that is still to join it, or one that has left."""

import math

from slotwise.classad import vm
from slotwise.classad.vm import Array, compiled, real_of
from slotwise.engine.rule_calls import answer, ask_if_empty, has_room_to_consume, is_true, number, room_mib
from slotwise.engine.state import DISK, Fate, Rule, State

_LARGEST_MIB = 2.0**40
# How far a job gets on an empty slot.
_TOO_LARGE, _OUTGROWN, _UNMATCHED, _REFUSED, _TAKEN = range(5)
_FATES = Fate.TOO_LARGE.value, Fate.OUTGROWN.value, Fate.UNMATCHED.value, Fate.REFUSED.value


@compiled
def _size_mib(request_mib: float) -> int:
    return math.ceil(min(max(request_mib, 1.0), _LARGEST_MIB))


@compiled
def _try_when_empty(state: State, job: Array, slot_index: int) -> int:
    slot = state.slots[slot_index]
    if not state.lanes[job.lane].size_binds:
        job.size_mib = _size_mib(number(state, ask_if_empty(state, Rule.REQUEST.value, job, slot_index), 0, 1.0))
    if not has_room_to_consume(state, job, slot, slot.size, state.machines[slot.machine].vm_size):
        return _TOO_LARGE
    could_match = ask_if_empty(state, Rule.COULD_MATCH.value, job, slot_index)
    if not is_true(state, could_match, 1):
        return _TOO_LARGE
    if not is_true(state, could_match, 2):
        return _OUTGROWN
    if not is_true(state, could_match, 0):
        return _UNMATCHED
    # In a real queue a refused job would stay. In a backlog of fixed size, such jobs would soon be all there is.
    if state.settings[0].is_saturated and not is_true(state, ask_if_empty(state, Rule.CARVE.value, job, slot_index), 0):
        return _REFUSED
    return _TAKEN


@compiled
def _remember(state: State, job: Array, spell_index: int) -> None:
    """The lane's next jobs try this kind of slot first, and some need not try."""
    lane, sizes = state.lanes[job.lane], state.slots[state.spells[spell_index].slot].size
    if lane.size_binds:
        lane.spell, lane.feasible_mib = spell_index, 0
        if lane.alike and lane.most_disk_kib <= sizes[DISK] and not state.settings[0].is_saturated:
            lane.feasible_mib = job.size_mib if lane.reads_size else room_mib(lane, sizes)


@compiled
def _on_absent_machines(state: State, job: Array, furthest: int) -> tuple[int, float]:
    now_s, joins_s = state.tally[0].now_s, math.inf
    for spell in state.spells:
        is_sooner = now_s < spell.from_s < joins_s
        if is_sooner or (spell.until_s <= now_s and furthest != _TAKEN):
            step = _try_when_empty(state, job, spell.slot)
            furthest = max(furthest, step)
            if is_sooner and step == _TAKEN:
                joins_s = spell.from_s
    if joins_s < math.inf:
        return Fate.AWAITS_MACHINE.value, joins_s
    return Fate.MACHINE_GONE.value if furthest == _TAKEN else _FATES[furthest], math.inf


@compiled
def prospects(state: State, job: Array) -> tuple[int, float]:
    """Work out the job's request. Returns its fate, and until when that is sure to hold."""
    lane, now_s = state.lanes[job.lane], state.tally[0].now_s
    if lane.size_binds:
        job.request_tag, job.request_bits = answer(state, ask_if_empty(state, Rule.REQUEST.value, job, 0), 0)
        if job.request_tag > vm.REAL or math.isnan(real_of(job.request_tag, job.request_bits)):
            return Fate.NO_REQUEST.value, math.inf
        job.size_mib = _size_mib(real_of(job.request_tag, job.request_bits))
        if job.size_mib <= lane.feasible_mib and now_s < state.spells[lane.spell].until_s:
            return Fate.WAITING.value, state.spells[lane.spell].until_s
    furthest = _TOO_LARGE
    for offset in range(len(state.spells)):
        spell_index = (lane.spell + offset) % len(state.spells)
        spell = state.spells[spell_index]
        if spell.from_s <= now_s < spell.until_s:
            furthest = max(furthest, _try_when_empty(state, job, spell.slot))
            if furthest == _TAKEN:
                _remember(state, job, spell_index)
                return Fate.WAITING.value, spell.until_s
    return _on_absent_machines(state, job, furthest)
