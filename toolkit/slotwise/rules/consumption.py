"""Consumption policies: the slot, and not the job, says how much a match takes."""

from slotwise.classad.ad import Ad
from slotwise.classad.binding import bind
from slotwise.classad.parser import parse
from slotwise.classad.tree import TRUE, Expr, Literal, apply, chained
from slotwise.rules.startd import MODIFIED_REQUESTS, Startd


def is_consumed(startd: Startd, slot: Ad) -> bool:
    """Whether a match with this ad goes by consumption. The dynamic slots are matched like any other."""
    return bool(startd.consumption) and slot["partitionableslot"] == TRUE


def consumed(startd: Startd, job: Ad, slot: Ad) -> list[Expr]:
    """In the order of MODIFIED_REQUESTS. A request that the job does not make counts as 0."""
    job = {**job, "requestmemory": apply("?:", job["requestmemory"], Literal(0))}
    return [bind(tree, slot, job) for tree in startd.consumption]


def asking_what_it_consumes(startd: Startd, job: Ad, slot: Ad) -> Ad:
    """The job as it is shown to both sides' Requirements."""
    return {**job, **dict(zip(map(str.lower, MODIFIED_REQUESTS), consumed(startd, job, slot), strict=True))}


def sufficiency(startd: Startd, job: Ad, slot: Ad) -> list[Expr]:
    """Clauses that hold if the slot has all that the job would consume, and that is not nothing."""
    amounts = consumed(startd, job, slot)
    clauses: list[Expr] = [apply("<", Literal(0), chained("+", amounts))]
    for request, amount in zip(MODIFIED_REQUESTS, amounts, strict=True):
        available = bind(parse(f"MY.{request.removeprefix('Request')}"), slot, job)
        clauses += [apply("<=", Literal(0), amount), apply("<=", amount, available)]
    return clauses
