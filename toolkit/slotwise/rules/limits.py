"""What the machine does to a running job: the kernel's limit on its memory, and the startd's eviction policy."""

from typing import NamedTuple

from slotwise.classad.ad import Ad
from slotwise.classad.tree import (
    FALSE,
    TRUE,
    UNDEFINED_LITERAL,
    Apply,
    Attribute,
    Expr,
    Literal,
    all_of,
    apply,
    holds,
    if_then_else,
)
from slotwise.rules.ads import SlotForm, claimed_ad
from slotwise.rules.attributes import MEMORY, MEMORY_SUBCODE, OUT_OF_RESOURCES_HOLD, STARTD_HOLD, UNIVERSES, USAGE_KIB
from slotwise.rules.clock import as_activated, bind_with_clock, retiring, with_timers

ENDLESS_RETIREMENT_S = 366 * 86400
"""No job is taken to outlast a retirement that is longer."""
_PREEMPTION = ("PREEMPT", "WANT_SUSPEND", "SUSPEND")


class Verdict(NamedTuple):
    stopped: Expr
    held: Expr
    """If false, a stopped job goes back to the queue."""
    may_retry: Expr
    """Whether the hold is of the kind on which retry_request_memory acts."""
    usage_kib: Expr
    """What is recorded. A job that the kernel kills never shows more than its limit."""
    killed_by_kernel: Expr
    """Then the job gets no retirement."""
    retirement_s: Expr
    """How long after its start the startd lets a job run that it wants to stop: retirement less time to vacate."""
    hold_code: Expr
    hold_subcode: Expr


def busy_ad(form: SlotForm) -> dict[str, Expr]:
    """The slot in which a job runs, as the startd's own rules see it."""
    return with_timers(dict(form.startd.eviction_policy) | dict(claimed_ad(form)))


def judge(form: SlotForm, job: Ad, is_vm: bool) -> Verdict:
    """The fate of a running job, from the usage that its ad shows."""
    startd, slot, job = form.startd, busy_ad(form), as_activated(job)
    limit_mib = _kernel_limit_mib(form, slot, job)
    limit_kib = apply("*", apply("int", limit_mib), Literal(1024))
    killed: Expr = FALSE
    if not is_vm and limit_mib != UNDEFINED_LITERAL:
        killed = holds(all_of(apply(">", limit_kib, Literal(0)), apply(">", USAGE_KIB, limit_kib)))
    wants_hold, subcode = (_own(name, retiring(slot), job) for name in ("WANT_HOLD", "WANT_HOLD_SUBCODE"))
    subcode = if_then_else(killed, Literal(startd.release.oom_hold_subcode), subcode)
    return Verdict(
        stopped=apply("||", killed, _preempts(slot, job)),
        held=apply("||", killed, holds(wants_hold)),
        may_retry=apply("=?=", subcode, Literal(MEMORY_SUBCODE)),
        usage_kib=if_then_else(killed, limit_kib, USAGE_KIB),
        killed_by_kernel=killed,
        retirement_s=_retirement_s(retiring(slot), job),
        hold_code=if_then_else(killed, Literal(OUT_OF_RESOURCES_HOLD), Literal(STARTD_HOLD)),
        hold_subcode=subcode,
    )


def _own(name: str, my: Ad, target: Ad) -> Expr:
    """An attribute for which a daemon looks of its own accord. It is no gap in the inputs if the ad has none."""
    return bind_with_clock(Attribute(name, "my"), my, target) if name.lower() in my else UNDEFINED_LITERAL


def _kernel_limit_mib(form: SlotForm, slot: Ad, job: Ad) -> Expr:
    """Docker is always given the slot's memory as its limit, and its containers are outside the job's cgroup."""
    cgroup_mib, wants_docker = bind_with_clock(form.startd.cgroup_limit_mib, slot, job), _own("WantDocker", job, slot)
    return cgroup_mib if wants_docker == UNDEFINED_LITERAL else if_then_else(holds(wants_docker), MEMORY, cgroup_mib)


def _for_universe(knob: str, slot: Ad, job: Ad) -> Expr:
    """The rule for the job's universe, such as PREEMPT_VANILLA, goes first unless it is neither true nor false."""
    rule = _own(knob, slot, job)
    for universe in ("vanilla", "vm"):
        if (special := _own(f"{knob}_{universe}", slot, job)) != UNDEFINED_LITERAL:
            is_its_own = apply("=?=", _own("JobUniverse", job, slot), Literal(UNIVERSES[universe]))
            is_decided = apply("isboolean", apply("&&", special, TRUE))
            rule = if_then_else(all_of(is_its_own, is_decided), special, rule)
    return FALSE if rule == UNDEFINED_LITERAL else holds(rule)


def _preempts(slot: Ad, job: Ad) -> Expr:
    """While WANT_SUSPEND is true, PREEMPT is asked only of a job that SUSPEND has suspended."""
    preempts, wants_suspend, suspends = (_for_universe(knob, slot, job) for knob in _PREEMPTION)
    if FALSE in (preempts, wants_suspend):
        return preempts
    return all_of(preempts, apply("||", apply("!", wants_suspend), suspends))


def _retirement_s(slot: Ad, job: Ad) -> Expr:
    """Eviction begins early, so that a job which takes all of its time to vacate is gone when its retirement ends."""
    retirement_s = _seconds(_own("MaxJobRetirementTime", slot, job), Literal(0))
    if "maxjobretirementtime" in job:  # It may ask for less than the machine offers.
        asked_s = _seconds(_own("MaxJobRetirementTime", job, slot), retirement_s)
        retirement_s = apply("min", Apply("{}", (retirement_s, asked_s)))
    vacate_s: Expr = Literal(0)
    if "machinemaxvacatetime" in slot:  # A job that wants longer takes it out of its retirement.
        vacate_s = _seconds(_own("MachineMaxVacateTime", slot, job), vacate_s)
        for name in ("KillSigTimeout", "JobMaxVacateTime"):
            vacate_s = _seconds(_own(name, job, slot), vacate_s)
    return apply("-", retirement_s, vacate_s)


def _seconds(tree: Expr, otherwise: Expr) -> Expr:
    if tree == UNDEFINED_LITERAL:
        return otherwise
    if isinstance(tree, Literal) and type(tree.value) is int:
        return tree
    whole = apply("int", apply("+", tree, Literal(0)))
    return if_then_else(apply("isinteger", whole), whole, otherwise)
