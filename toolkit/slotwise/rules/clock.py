"""Expressions that are judged while time passes, and so may read the clock."""

from slotwise.classad.ad import Ad
from slotwise.classad.binding import bind
from slotwise.classad.parser import parse
from slotwise.classad.tree import Expr, apply, substituted
from slotwise.rules import attributes as var

_TIME_CALL = bind(parse("time()"), {}, {})
_SINCE_ENTERED_S = apply("-", var.NOW_S, var.ENTERED_S)


def with_dates(job: Ad, is_running: bool) -> dict[str, Expr]:
    """A job's ad with the dates that the schedd keeps. Dates are on the clock of `submit_s`."""
    dates = dict.fromkeys(["currenttime", "servertime"], var.NOW_S)
    dated: dict[str, Expr] = {**job, **dates, "qdate": var.QUEUED_S, "enteredcurrentstatus": var.ENTERED_S}
    if is_running:
        dated |= dict.fromkeys(["jobcurrentstartdate", "jobcurrentstartexecutingdate", "shadowbday"], var.ENTERED_S)
        dated["remotewallclocktime"] = apply("+", job["remotewallclocktime"], _SINCE_ENTERED_S)
    return dated


def with_timers(slot: Ad) -> dict[str, Expr]:
    """A busy slot's ad with the dates of the job that runs in it."""
    started = dict.fromkeys(["jobstart", "enteredcurrentactivity"], var.ENTERED_S)
    return {**slot, **started, "totaljobruntime": _SINCE_ENTERED_S}


def bind_with_clock(tree: Expr, my: Ad, target: Ad) -> Expr:
    return substituted(bind(tree, my, target), lambda variable: var.NOW_S if variable == _TIME_CALL else variable)
