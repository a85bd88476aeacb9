"""What happens to a job that uses more memory than its slot allows."""

from typing import NamedTuple

from slotwise.classad.ad import Ad
from slotwise.classad.binding import bind
from slotwise.classad.parser import parse
from slotwise.classad.tree import FALSE, UNDEFINED_LITERAL, Expr, Literal, apply, holds, if_then_else
from slotwise.rules.ads import SlotForm, claimed_ad
from slotwise.rules.attributes import USAGE_KIB

_MEMORY_SUBCODE = Literal(102)


class Verdict(NamedTuple):
    stopped: Expr
    held: Expr
    """If false, a stopped job goes back to the queue."""
    may_retry: Expr
    """Whether the hold is of the kind on which retry_request_memory acts."""
    usage_kib: Expr
    """What is recorded. A job that the kernel kills never shows more than its limit."""
    grace_s: Expr
    """How long after its start a job is safe from being stopped. The kernel gives none."""


def judge(form: SlotForm, job: Ad, is_vm: bool) -> Verdict:
    """The fate of a running job whose ad shows its peak usage."""
    startd, slot = form.startd, claimed_ad(form)
    preempted = holds(bind(startd.preempt, slot, job))
    held = holds(bind(startd.want_hold, slot, job))
    may_retry = apply("=?=", bind(startd.hold_subcode, slot, job), _MEMORY_SUBCODE)
    limit_mib = bind(startd.cgroup_limit_mib, slot, job)
    killed: Expr = FALSE
    if not is_vm and limit_mib != UNDEFINED_LITERAL:
        killed = holds(bind(parse("MY.Limit > 0 && TARGET.MemoryUsage > MY.Limit"), {"limit": limit_mib}, job))
    return Verdict(
        stopped=apply("||", killed, preempted),
        held=apply("||", killed, held),
        may_retry=apply("||", killed, may_retry),
        usage_kib=if_then_else(killed, apply("*", apply("int", limit_mib), Literal(1024)), USAGE_KIB),
        grace_s=if_then_else(killed, Literal(0), bind(startd.retirement_s, slot, job)),
    )
