"""What happens to a job that uses more memory than its slot allows."""

from typing import NamedTuple

from slotwise.classad.ad import Ad
from slotwise.classad.tree import FALSE, UNDEFINED_LITERAL, Expr, Literal, all_of, apply, holds, if_then_else
from slotwise.rules.ads import SlotForm, claimed_ad
from slotwise.rules.attributes import MEMORY_SUBCODE, OUT_OF_RESOURCES_HOLD, STARTD_HOLD, USAGE_KIB
from slotwise.rules.clock import bind_with_clock, with_dates, with_timers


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
    """How long after its start the startd lets a job run that it wants to stop."""
    hold_code: Expr
    hold_subcode: Expr


def judge(form: SlotForm, job: Ad, is_vm: bool) -> Verdict:
    """The fate of a running job, from the usage that its ad shows."""
    startd, slot, job = form.startd, with_timers(claimed_ad(form)), with_dates(job, is_running=True)
    preempts, wants_hold, subcode, retirement_s, limit_mib = (
        bind_with_clock(tree, slot, job)
        for tree in (
            startd.preempt,
            startd.want_hold,
            startd.hold_subcode,
            startd.retirement_s,
            startd.cgroup_limit_mib,
        )
    )
    limit_kib = apply("*", apply("int", limit_mib), Literal(1024))
    killed: Expr = FALSE
    if not is_vm and limit_mib != UNDEFINED_LITERAL:
        killed = holds(all_of(apply(">", limit_kib, Literal(0)), apply(">", USAGE_KIB, limit_kib)))
    subcode = if_then_else(killed, Literal(startd.release.oom_hold_subcode), subcode)
    return Verdict(
        stopped=apply("||", killed, holds(preempts)),
        held=apply("||", killed, holds(wants_hold)),
        may_retry=apply("=?=", subcode, Literal(MEMORY_SUBCODE)),
        usage_kib=if_then_else(killed, limit_kib, USAGE_KIB),
        killed_by_kernel=killed,
        retirement_s=retirement_s,
        hold_code=if_then_else(killed, Literal(OUT_OF_RESOURCES_HOLD), Literal(STARTD_HOLD)),
        hold_subcode=subcode,
    )
