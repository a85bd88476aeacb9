"""What becomes of a job that needs more memory than it gets, each time that it comes back."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from slotwise.classad.binding import bind
from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import UNDEFINED_LITERAL, Expr, Literal, Variable
from slotwise.classad.values import Value, as_truth
from slotwise.figures import counted
from slotwise.model.submitted import submitted
from slotwise.rules import attributes as var
from slotwise.rules.ads import JobStatus
from slotwise.rules.schedd.periodic import Periodic
from slotwise.rules.submit.memory import DEFAULT_REQUEST, default_request, retry_tree
from slotwise.studies.check import remedies
from slotwise.studies.check.finding import NOTE, Finding, Untried
from slotwise.studies.check.limits import USAGE_WORDS, is_on_memory, threshold_mib
from slotwise.studies.check.site import Site, a_job, found_in

_ROUNDS, _TYPED_MIB, _MANY_STEPS = 100, 2048, 8
_RELEASE = "SYSTEM_PERIODIC_RELEASE"
_HOLD_TEMPLATE = "use POLICY : Hold_If_Memory_Exceeded"
_SUBCODE_OF_SCHEDD = 0


class _Life(NamedTuple):
    requests_mib: list[int]
    """One for each start."""
    outgrows: bool


def retries(site: Site) -> Iterator[Finding | Untried]:
    if not site.kinds:
        return
    requests = [
        site.queued(each).get("requestmemory", UNDEFINED_LITERAL)
        for each in (default_request(site.policy.config), Literal(_TYPED_MIB))
    ]
    yield from _released(site, requests)
    yield from _evicted(site, requests)
    if site.jobs is not None:
        yield from _of_the_jobs(site)


def _state(request_mib: Value, usage_mib: int | None, starts: int, hold: tuple[int, int]) -> dict[Variable, Value]:
    state = a_job(request_mib, usage_mib and 1024 * usage_mib, starts)
    if starts:
        state |= {var.HOLDS: starts, var.LAST_SLOT_MIB: usage_mib or 0, var.NOW_S: 10**9 + 86_400}
        state |= dict.fromkeys((var.HOLD_CODE, var.LAST_HOLD_CODE), hold[0])
        state |= dict.fromkeys((var.HOLD_SUBCODE, var.LAST_HOLD_SUBCODE), hold[1])
    return state


def _life(site: Site, request: Expr, hold: tuple[int, int] | None) -> _Life:
    """A job that passes every slot it gets by a little. With no hold it is evicted, and needs no release."""
    bound = bind(request, site.job(JobStatus.IDLE, True, request), {})
    ruling = Periodic(site.policy.config).ruling(site.job(JobStatus.HELD, True, request), JobStatus.HELD).action
    sizes: list[int] = []
    while len(sizes) < _ROUNDS:
        state = _state(0, sizes[-1] + (hold is None) if sizes else None, len(sizes), hold or (0, 0))
        if sizes and hold and value_of(ruling, variables=state) != var.Action.RELEASE:
            break
        if not isinstance(size := value_of(bound, variables=state), int | float):
            break
        if size > site.largest_slot_mib:
            return _Life([*sizes, int(min(size, 2**60))], bool(sizes))
        sizes.append(max(int(size), 128))
    return _Life(sizes, False)


def _holds(site: Site) -> list[tuple[int, int]]:
    """The codes with which this site holds a job for memory."""
    knobs = [each.knob for each in site.expressions if is_on_memory(each)]
    holds = [(var.OUT_OF_RESOURCES_HOLD, site.policy.config.release.oom_hold_subcode)]
    holds += [(var.STARTD_HOLD, var.MEMORY_SUBCODE)] * ("WANT_HOLD" in knobs)
    return holds + [(var.SYSTEM_POLICY_HOLD, _SUBCODE_OF_SCHEDD)] * any("PERIODIC_HOLD" in knob for knob in knobs)


def _released(site: Site, requests: list[Expr]) -> Iterator[Finding | Untried]:
    config = site.policy.config
    knob = next((each.knob for each in site.expressions if each.knob.startswith(_RELEASE)), None)
    for hold in _holds(site) if knob else ():
        lives = [life for life in (_life(site, request, hold) for request in requests) if len(life.requests_mib) > 1]
        if lives and all(max(life.requests_mib) == life.requests_mib[0] for life in lives):
            example = (
                f"A job of {lives[-1].requests_mib[0]:,} MiB that is held with "
                f"code {hold[0]} is released, and asks for the same."
            )
            fix = f"Leave code {hold[0]} out, or let the request grow, as retry_request_memory does."
            yield found_in(
                config, knob or _RELEASE, "retry-never-grows", "Releasing a job repeats its failure.", example, fix
            )
        if any(len(life.requests_mib) >= _ROUNDS for life in lives):
            example = f"A job that is held with code {hold[0]} is still released after {_ROUNDS} runs."
            bounded = f"({config.raw(knob or _RELEASE)}) && NumJobStarts < 4"
            fix = "Put it in brackets, and add `&& NumJobStarts < 4`."
            found = found_in(config, knob or _RELEASE, "retry-never-ends", "Nothing bounds the retries.", example, fix)
            yield Untried(found, remedies.setting(knob or _RELEASE, bounded))
        for life in (life for life in lives if life.outgrows):
            example = (
                f"After {counted(len(life.requests_mib) - 1, 'run')} it asks for {life.requests_mib[-1]:,} MiB, "
                f"and the largest slot has {site.largest_slot_mib:,}."
            )
            fix = f"Cap the request with `min({{..., {site.largest_slot_mib}}})`, and bound the releases."
            yield found_in(
                config,
                knob or _RELEASE,
                "outgrows-every-slot",
                "A retried job can ask for more than any slot has.",
                example,
                fix,
            )


def _evicted(site: Site, requests: list[Expr]) -> Iterator[Finding | Untried]:
    """Without a cgroup limit, a job can grow as far as the startd lets it."""
    config, kind = site.policy.config, site.kinds[0]
    on_memory = {each.knob: each for each in reversed(site.expressions) if is_on_memory(each)}
    stops = {knob: threshold_mib(each, _TYPED_MIB) for knob, each in on_memory.items() if knob != "MEMORY_EXCEEDED"}
    is_hard = kind.startd.cgroup_limit_mib != UNDEFINED_LITERAL and "CGROUP_HARD_MEMORY_LIMIT_EXPR" not in stops
    limit_mib = min([_TYPED_MIB] * is_hard + [mib for mib in stops.values() if mib], default=None)
    preempt, hold = on_memory.get("PREEMPT"), on_memory.get("WANT_HOLD")
    if preempt and stops["PREEMPT"] and stops["PREEMPT"] == limit_mib:
        is_held = as_truth((hold or preempt).value(_TYPED_MIB, 2**40, None if hold else dict(kind.startd.eviction_policy).get("want_hold"))) is True
        if (
            not is_held
            and len(_life(site, requests[1], None).requests_mib) >= _ROUNDS
            and not any("PERIODIC" in each.knob for each in site.expressions)
        ):
            example = (
                f"A job that asks for {_TYPED_MIB:,} MiB and needs more is evicted, and starts again with the same."
            )
            found = found_in(
                preempt.config,
                "PREEMPT",
                "retry-never-ends",
                "A job over its memory runs again and again.",
                example,
                f"Hold it: `{_HOLD_TEMPLATE}`.",
                about=USAGE_WORDS,
            )
            yield Untried(found, remedies.adding(_HOLD_TEMPLATE), replace(found, fix="Give WANT_HOLD the same test."))
    follows_usage = config.release.memory_clause_reads_image_size or _life(site, requests[0], None).outgrows
    if follows_usage and (limit_mib is None or limit_mib > site.largest_slot_mib):
        knob = next((knob for knob, mib in stops.items() if mib and mib == limit_mib), DEFAULT_REQUEST)
        is_stock = knob == DEFAULT_REQUEST and DEFAULT_REQUEST not in config.settings
        example = (
            f"A job that is evicted at {site.largest_slot_mib + 1:,} MiB needs a slot "
            f"of that size, and the largest has {site.largest_slot_mib:,}."
        )
        message = "What a job needs of a slot follows its usage, and no limit keeps that within the slots."
        if limit_mib is None or (knob in on_memory and threshold_mib(on_memory[knob], 2 * _TYPED_MIB) == limit_mib):
            yield found_in(
                kind.config,
                knob,
                "outgrows-every-slot",
                message,
                example,
                "Set a limit at the slot's size, or use partitionable slots.",
                severity=NOTE if is_stock or limit_mib is None else "",
            )


def _of_the_jobs(site: Site) -> Iterator[Finding]:
    assert site.jobs is not None
    config, peaks_mib = site.policy.config, site.jobs["peak_memory_mib"]
    if too_large := int((peaks_mib > site.largest_slot_mib).sum()):
        example = (
            f"{counted(too_large, 'job')} of the history used up to {peaks_mib.max():,.0f} MiB, "
            f"and the largest slot has {site.largest_slot_mib:,}."
        )
        yield found_in(
            site.kinds[0].config,
            "SLOT_TYPE_1",
            "outgrows-every-slot",
            "Some jobs need more than any slot has.",
            example,
            "Use partitionable slots, or add a larger machine.",
        )
    kind_of_job, kinds = submitted(config, site.jobs)
    firsts_mib = site.jobs["request_memory_mib"].groupby(kind_of_job).min().dropna()
    counts = (_steps(kinds[kind].retries or "", int(mib)) for kind, mib in firsts_mib.items() if kinds[kind].retries)
    if (steps := max(counts, default=0)) > _MANY_STEPS:
        example = f"One job's retry_request_memory has {steps:,} steps, and each is a run that is lost."
        yield found_in(
            config,
            "retry_request_memory",
            "retry-steps-small",
            "Jobs retry in small steps.",
            example,
            "Double the request each time.",
        )


def _steps(retries: str, first_mib: int) -> int:
    tree = bind(retry_tree(retries), {"requestmemory": var.REQUEST_MEMORY}, {})
    request: Value = first_mib
    for steps in range(_ROUNDS):
        previous, request = request, value_of(tree, variables={var.REQUEST_MEMORY: request, var.RETRIES: steps})
        if request == previous:
            return steps
    return _ROUNDS
