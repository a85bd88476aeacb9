"""Expressions that are judged while time passes, and the dates and timers that they can read."""

from functools import cache, lru_cache

from slotwise.classad.ad import Ad
from slotwise.classad.binding import bind
from slotwise.classad.parser import parse
from slotwise.classad.tree import UNDEFINED_LITERAL, Expr, Literal, apply, if_then_else, substituted
from slotwise.rules import attributes as var

_TIME_CALL = bind(parse("time()"), {}, {})
_SINCE_ENTERED_S = apply("-", var.NOW_S, var.ENTERED_S)
_CLAIMED_S = apply("?:", var.CLAIMED_S, var.ENTERED_S)
_ZERO_IN_A_REPLAY = (
    *("committedtime", "committedslottime", "committedsuspensiontime"),
    *("cumulativesuspensiontime", "lastsuspensiontime", "totalsuspensions"),
)
"""No job is suspended, and one that is stopped starts over."""


def with_dates(job: Ad, is_running: bool) -> dict[str, Expr]:
    """A job's ad with the dates that the schedd keeps. Dates are on the clock of `submit_s`."""
    dated = {**job, **_dates(is_running)}
    if is_running:
        dated["remotewallclocktime"] = apply("+", job["remotewallclocktime"], _SINCE_ENTERED_S)
        stops = apply("-", job["numvacates"], Literal(1))  # This start has not ended yet.
        dated["numvacates"] = if_then_else(apply(">", stops, Literal(0)), stops, UNDEFINED_LITERAL)
    return dated


@cache
def _dates(is_running: bool) -> Ad:
    started_s = var.ENTERED_S if is_running else var.LATEST_START_S
    return {
        **dict.fromkeys(["currenttime", "servertime"], var.NOW_S),
        **dict.fromkeys(["jobcurrentstartdate", "jobcurrentstartexecutingdate", "lastmatchtime"], started_s),
        **dict.fromkeys(_ZERO_IN_A_REPLAY, Literal(0)),
        "qdate": var.QUEUED_S,
        "enteredcurrentstatus": var.ENTERED_S,
        "jobstartdate": apply("?:", var.FIRST_START_S, started_s),
        "joblaststartdate": var.PREVIOUS_START_S,
        "lastvacatetime": var.STOPPED_S,
        "lastremotewallclocktime": apply("real", var.LAST_WALL_S),
        "shadowbday": started_s if is_running else UNDEFINED_LITERAL,
    }


def as_activated(job: Ad) -> dict[str, Expr]:
    """The startd's copy of a running job's ad. It was made before this start was counted."""
    return with_dates(job, is_running=True) | {
        "jobstate": Literal("Running"),
        "numjobstarts": apply("-", var.STARTS, Literal(1)),
        "remotewallclocktime": job["remotewallclocktime"],
    }


def with_timers(slot: Ad) -> dict[str, Expr]:
    """A busy slot's ad with its state, and the dates of its claim and of the job that runs in it."""
    return {
        **slot,
        **dict.fromkeys(["jobstart", "enteredcurrentactivity"], var.ENTERED_S),
        **dict.fromkeys(["totaljobsuspendtime", "totalclaimsuspendtime"], UNDEFINED_LITERAL),
        "state": Literal("Claimed"),
        "activity": Literal("Busy"),
        "mycurrenttime": var.NOW_S,
        "enteredcurrentstate": _CLAIMED_S,
        "totaljobruntime": _SINCE_ENTERED_S,
        "totalclaimruntime": apply("-", var.NOW_S, _CLAIMED_S),
    }


def retiring(slot: Ad) -> dict[str, Expr]:
    """A busy slot's ad at the moment after PREEMPT has come true."""
    return {**slot, "activity": Literal("Retiring"), "enteredcurrentactivity": var.NOW_S}


def bind_with_clock(tree: Expr, my: Ad, target: Ad) -> Expr:
    return tree if isinstance(tree, Literal) else _reading_the_clock(bind(tree, my, target))


@lru_cache(maxsize=1000)
def _reading_the_clock(bound: Expr) -> Expr:
    return substituted(bound, lambda variable: var.NOW_S if variable == _TIME_CALL else variable)
