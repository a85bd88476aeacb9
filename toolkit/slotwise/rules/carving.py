"""How large a dynamic slot a partitionable slot carves for a job."""

from dataclasses import replace
from typing import NamedTuple

from slotwise.classad.ad import Ad
from slotwise.classad.binding import bind
from slotwise.classad.tree import TRUE, Apply, Attribute, Expr, Literal, all_of, apply, holds, if_then_else, terms
from slotwise.policy.releases import Release
from slotwise.rules import attributes as var
from slotwise.rules.ads import SlotForm, claimed_ad, slot_ad
from slotwise.rules.consumption import asking_what_it_consumes, consumed, sufficiency
from slotwise.rules.matching import is_taken_as_true, requests_fit, slot_accepts
from slotwise.rules.startd import MODIFIED_REQUESTS, Startd


class Carving(NamedTuple):
    granted: Expr
    """False if the startd refuses the claim, or the slot that it carved refuses the job."""
    cpus: Expr
    memory_mib: Expr
    disk_kib: Expr


def carve(form: SlotForm, job: Ad) -> Carving:
    """What a job gets from a slot that it has matched. A static slot is handed over whole."""
    if not form.startd.partitionable:
        return Carving(TRUE, var.CPUS, var.MEMORY, var.DISK)
    startd, slot = form.startd, slot_ad(form)
    edited = edited_job(startd, job, slot)

    # If the edited job does not fit, all of the edits are dropped and the raw requests are carved.
    edits_stand = slot_accepts(startd, edited, slot)
    asked = {
        request.lower(): if_then_else(edits_stand, edited[request.lower()], bind(Attribute(request, "my"), job, slot))
        for request in MODIFIED_REQUESTS
    }
    conditions = [claim_is_accepted(startd, job, slot)]
    if startd.consumption:  # Applied on top of the edits. The negotiator has counted on the raw request alone.
        conditions.append(holds(all_of(*sufficiency(startd, {**job, **asked}, slot))))
    amounts = consumed(startd, {**job, **asked}, slot) if startd.consumption else asked.values()
    cpus, disk_kib, memory_mib = map(_at_least_one, amounts)
    carved = claimed_ad(form, (cpus, memory_mib, disk_kib, gpus_of(job, slot)))
    started = asking_what_it_consumes(startd, job, carved) if startd.consumption else job
    granted = all_of(*conditions, slot_accepts(replace(startd, consumption=()), started, carved))
    return Carving(granted, cpus, memory_mib, disk_kib)


def retested(form: SlotForm, job: Ad, requirements: Expr, carving: Carving) -> dict[Expr, Expr]:
    """The clauses of a job's Requirements that may fail on its new slot, each as written and as bound to that slot."""
    if not (form.startd.partitionable and form.startd.release.carved_slots_test_requirements):
        return {}
    slot = slot_ad(form)
    # Disk stays that of the parent, since these releases round it up to a share of a total that we lack.
    carved = claimed_ad(form, (carving.cpus, carving.memory_mib, var.DISK, gpus_of(job, slot)))
    settled, found = requests_fit(job, slot), {}
    for clause in terms("&&", requirements):
        on_parent, on_carved = bind(clause, job, slot), bind(clause, job, carved)
        if on_parent not in (on_carved, *settled) and not is_taken_as_true(on_parent, job, slot):
            found[clause] = on_carved
    return found


def with_requirements(form: SlotForm, job: Ad, requirements: Expr, carving: Carving) -> Carving:
    """Before 9.8 the startd also refuses a job whose own Requirements fail on the slot that it has carved."""
    clauses = retested(form, job, requirements, carving).values()
    return carving._replace(granted=all_of(carving.granted, *map(holds, clauses))) if clauses else carving


def claim_is_accepted(startd: Startd, job: Ad, slot: Ad) -> Expr:
    """MUST_MODIFY_REQUEST_EXPRS allows no fall-back."""
    is_strict = startd.partitionable and startd.must_modify
    return slot_accepts(startd, edited_job(startd, job, slot), slot) if is_strict else TRUE


def edited_job(startd: Startd, job: Ad, slot: Ad) -> Ad:
    """The job after the MODIFY_REQUEST_EXPRs, each of which sees the edits before it."""
    edited = dict(job)
    for request, modify in zip(MODIFIED_REQUESTS, startd.modify, strict=True):
        result, unchanged = bind(modify, edited, slot), bind(Attribute(request, "my"), edited, slot)
        edited[request.lower()] = edited_request(result, unchanged, startd.release)
    return edited


def gpus_of(job: Ad, slot: Ad) -> Expr:
    return apply("?:", bind(job["requestgpus"], job, slot), Literal(0))


def edited_request(result: Expr, unchanged: Expr, release: Release) -> Expr:
    """What a MODIFY_REQUEST_EXPR makes of a request. A result that is no number is ignored."""
    number = apply("int", apply("+", result, Literal(0))) if release.modified_request_may_be_real else result
    return if_then_else(apply("isinteger", number), apply("int", result), unchanged)


def _at_least_one(amount: Expr) -> Expr:
    return apply("max", Apply("{}", (apply("int", amount), Literal(1))))
