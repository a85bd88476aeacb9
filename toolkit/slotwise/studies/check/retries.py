"""What becomes of a job that is stopped and comes back, found by trying the rules on a few jobs."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from slotwise.classad.binding import bind
from slotwise.classad.evaluator import value_of
from slotwise.classad.parameters import outline_of
from slotwise.classad.tree import UNDEFINED_LITERAL, Literal
from slotwise.classad.values import Value
from slotwise.figures import counted, duration
from slotwise.model.job_life import End, JobRules, Life, follow
from slotwise.model.submitted import submitted
from slotwise.policy.policy import CLASS_FACT
from slotwise.rules import attributes as var
from slotwise.rules.ads import JobForm, JobStatus
from slotwise.rules.attributes import Action
from slotwise.rules.submit.memory import DEFAULT_REQUEST, default_request, retry_tree
from slotwise.studies.check import remedies
from slotwise.studies.check.finding import NOTE, Finding, Untried
from slotwise.studies.check.limits import USAGE_WORDS, is_on_memory, least_usage_mib, plain_job, threshold_mib
from slotwise.studies.check.site import Site, SlotKind, a_job, found_in

_ROUNDS, _TYPED_MIB, _MANY_STEPS = 20_000, 2048, 8
_RUNTIMES_S = (3600, 600, 6 * 3600, 3 * 86400, 60 * 86400)
_HOLD_TEMPLATE = "use POLICY : Hold_If_Memory_Exceeded"


class Trial(NamedTuple):
    kind: SlotKind
    peak_mib: int
    runtime_s: int
    life: Life
    is_for_memory: bool
    """Whether a job that runs as long, and uses next to nothing, is left alone."""

    @property
    def job(self) -> str:
        needs = f"needs {self.peak_mib:,}" if self.is_for_memory else f"runs for {duration(self.runtime_s)}"
        return f"A job that asks for {self.life.requests_mib[0]:,} MiB and {needs}"


def retries(site: Site) -> Iterator[Finding | Untried]:
    if not site.kinds:
        return
    found = trials(site)
    yield from _loops(site, found)
    yield from _futile_releases(site, found)
    yield from _grows_without_limit(site)
    if site.jobs is not None:
        yield from _of_the_jobs(site)


def trials(site: Site) -> list[Trial]:
    """A job with a typed request and one with the default, on the largest slot that has each set of rules."""
    by_rules = {kind.startd: kind for kind in sorted(site.kinds, key=lambda kind: kind.memory_mib)}
    kinds = {_likeness(site, kind): kind for kind in by_rules.values()}
    jobs = [plain_job(site, request) for request in (Literal(_TYPED_MIB), default_request(site.policy.config))]
    return [trial for job in jobs for kind in reversed(kinds.values()) for trial in _tried(site, job, kind)]


def _likeness(site: Site, kind: SlotKind) -> object:
    """A rule that reads DETECTED_MEMORY differs a little between like machines, and one of them will do."""
    shapes = tuple(map(outline_of, kind.startd.trees()))
    classes = site.policy.classes_of(kind.config.facts.get(name, "") for name in (CLASS_FACT, "FULL_HOSTNAME"))
    return classes, shapes, kind.startd.partitionable, kind.cpus, round(math.log2(max(kind.memory_mib, 1)) * 8)


def _tried(site: Site, job: JobForm, kind: SlotKind) -> Iterator[Trial]:
    """Its peak is just past each limit, and as large as the slot can be. Its run time goes from minutes to months."""
    rules, known = JobRules.of(site.policy.config, job, kind.form), a_job(0) | kind.when_empty
    periodic = [rule for each in rules.periodic.values() for rule in each]
    if not kind.startd.may_preempt and not any(rule.action in (Action.VACATE, Action.RELEASE) for rule in periodic):
        return
    verdict, slot_mib = rules.verdict, value_of(rules.carving.memory_mib, variables=known)
    running = known | {var.CPUS: 1, var.MEMORY: slot_mib, var.LAST_SLOT_MIB: slot_mib, var.STARTS: 1}
    tests = [verdict.stopped, verdict.held, *(rule.condition for rule in rules.periodic[JobStatus.RUNNING])]
    limits_mib = filter(None, (least_usage_mib(test, running) for test in tests))
    peaks_mib = sorted({int(mib) + 1 for mib in limits_mib} | {kind.memory_mib, kind.memory_mib + 1})
    for runtime_s in _RUNTIMES_S:
        modest = follow(rules, known, 1, runtime_s)
        yield Trial(kind, 1, runtime_s, modest, False)
        for peak_mib in peaks_mib:
            yield Trial(kind, peak_mib, runtime_s, follow(rules, known, peak_mib, runtime_s), not modest.stops)


def _loops(site: Site, found: list[Trial]) -> Iterator[Finding | Untried]:
    """One finding for each rule that puts a looping job back in the queue, with the first job that shows it."""
    first: dict[tuple[str, bool], Trial] = {}
    for trial in (trial for trial in found if trial.life.end == End.LOOPING):
        is_evicted = trial.life.stops[-1].action == Action.VACATE
        first.setdefault(((trial.life.stops if is_evicted else trial.life.releases)[-1].rule, is_evicted), trial)
    for (knob, is_evicted), trial in first.items():
        yield _eviction_loop(knob, trial) if is_evicted else _release_loop(site, knob, trial)


def _eviction_loop(knob: str, trial: Trial) -> Finding | Untried:
    config, runs = trial.kind.config, counted(len(trial.life.requests_mib), "run")
    example = f"{trial.job} is evicted, and still starts over after {runs}."
    if knob == "PREEMPT" and config.text("PREEMPT_VANILLA"):
        knob = "PREEMPT_VANILLA"
    if not knob.startswith("PREEMPT"):
        fix = "Put the rule in brackets, and add `&& NumJobStarts < 4`."
        return found_in(config, knob, "retry-never-ends", "A job is evicted again and again.", example, fix)
    if not trial.is_for_memory:
        message = "A job that saves no checkpoint is evicted again and again."
        fix = "Hold such a job, as `use POLICY : Hold_If_Runtime_Exceeds` does."
        return found_in(config, knob, "retry-never-ends", message, example, fix)
    message, fix = (
        "A job over its memory runs again and again.",
        f"To hold such a job, end the config with `{_HOLD_TEMPLATE}`.",
    )
    found = found_in(config, knob, "retry-never-ends", message, example, fix, about=USAGE_WORDS)
    return Untried(found, remedies.adding(_HOLD_TEMPLATE), replace(found, fix="Give WANT_HOLD the same test."))


def _release_loop(site: Site, knob: str, trial: Trial) -> Finding | Untried:
    config, life = site.policy.config, trial.life
    example = (
        f"{trial.job} is held with code {life.releases[-1].hold_code}, "
        f"and is still released after {counted(len(life.releases), 'hold')}."
    )
    bound = "NumJobStarts < 4" if len(life.requests_mib) >= len(life.stops) else "NumHolds < 10"
    fix = f"Put the rule in brackets, and add `&& {bound}`."
    found = found_in(config, knob, "retry-never-ends", "This rule releases a job again and again.", example, fix)
    return Untried(found, remedies.setting(knob, f"({text}) && {bound}")) if (text := config.raw(knob)) else found


def _futile_releases(site: Site, found: list[Trial]) -> Iterator[Finding]:
    config = site.policy.config
    by_hold: dict[tuple[str, int], list[Trial]] = {}
    for trial in found:
        if trial.is_for_memory and trial.life.releases and len(trial.life.requests_mib) > 1:
            by_hold.setdefault((trial.life.releases[0].rule, trial.life.releases[0].hold_code), []).append(trial)
    for (knob, code), released in by_hold.items():
        if all(max(each.life.requests_mib) == each.life.requests_mib[0] for each in released):
            example = f"{released[0].job} is held with code {code}, is released, and asks for the same."
            fix = f"Leave code {code} out, or let the request grow, as retry_request_memory does."
            yield found_in(config, knob, "retry-never-grows", "Releasing a job repeats its failure.", example, fix)
        for trial in released:
            if trial.peak_mib <= site.largest_slot_mib < trial.life.requests_mib[-1]:
                example = (
                    f"After {counted(len(trial.life.requests_mib) - 1, 'run')} it asks for "
                    f"{trial.life.requests_mib[-1]:,} MiB, and the largest slot has {site.largest_slot_mib:,}."
                )
                fix = f"Cap the request with `min({{..., {site.largest_slot_mib}}})`, and bound the releases."
                message = "A retried job can ask for more than any slot has."
                yield found_in(config, knob, "outgrows-every-slot", message, example, fix)
                break


def _grows_without_limit(site: Site) -> Iterator[Finding]:
    """Without a cgroup limit, a job can grow as far as the startd lets it."""
    config, kind = site.policy.config, site.kinds[0]
    on_memory = {each.knob: each for each in reversed(site.expressions) if is_on_memory(each)}
    stops = {knob: threshold_mib(each, _TYPED_MIB) for knob, each in on_memory.items() if knob != "MEMORY_EXCEEDED"}
    limits_mib = [mib for mib in stops.values() if mib]
    if kind.startd.cgroup_limit_mib != UNDEFINED_LITERAL and "CGROUP_HARD_MEMORY_LIMIT_EXPR" not in stops:
        limits_mib.append(_TYPED_MIB)
    limit_mib = min(limits_mib, default=None)
    follows_usage = config.release.memory_clause_reads_image_size or _default_follows_usage(site)
    if follows_usage and (limit_mib is None or limit_mib > site.largest_slot_mib):
        knob = next((knob for knob, mib in stops.items() if mib and mib == limit_mib), DEFAULT_REQUEST)
        is_stock = knob == DEFAULT_REQUEST and DEFAULT_REQUEST not in config.settings
        example = (
            f"A job that is evicted at {site.largest_slot_mib + 1:,} MiB needs a slot "
            f"of that size, and the largest has {site.largest_slot_mib:,}."
        )
        message = "A job's request grows with its usage, and no limit stops it from outgrowing every slot."
        if limit_mib is None or (knob in on_memory and threshold_mib(on_memory[knob], 2 * _TYPED_MIB) == limit_mib):
            yield found_in(
                kind.config,
                knob,
                "outgrows-every-slot",
                message,
                example,
                f"Set a limit at the slot's size.{_on_static_slots(site)}",
                severity=NOTE if is_stock or limit_mib is None else "",
            )


def _on_static_slots(site: Site) -> str:
    """A sentence to append to a fix, or nothing."""
    return "" if all(kind.startd.partitionable for kind in site.kinds) else " Or use partitionable slots."


def _default_follows_usage(site: Site) -> bool:
    request = plain_job(site, default_request(site.policy.config)).request
    bound = bind(request, site.job(JobStatus.IDLE, True, request), {})
    first, later = (
        value_of(bound, variables=known) for known in (a_job(0), a_job(0, 1024 * (site.largest_slot_mib + 1), 1))
    )
    return isinstance(first, int | float) and isinstance(later, int | float) and first <= site.largest_slot_mib < later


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
            f"Add a larger machine.{_on_static_slots(site)}",
        )
    kind_of_job, kinds = submitted(config, site.jobs)
    firsts_mib = site.jobs["request_memory_mib"].groupby(kind_of_job).min().dropna()
    counts = (
        _steps(kinds[kind].retries or "", int(mib), site.largest_slot_mib)
        for kind, mib in firsts_mib.items()
        if kinds[kind].retries
    )
    if (steps := max(counts, default=0)) > _MANY_STEPS:
        example = f"One job's retry_request_memory has {steps:,} steps, and each is a run that is lost."
        yield found_in(
            config,
            "retry_request_memory",
            "retry-steps-small",
            "Jobs retry in small steps.",
            example,
            "Start with a larger request, or take larger steps, so that three or four retries are enough.",
        )


def _steps(retries: str, first_mib: int, most_mib: int) -> int:
    """Those that a slot can take."""
    tree = bind(retry_tree(retries), {"requestmemory": var.REQUEST_MEMORY}, {})
    request: Value = first_mib
    for steps in range(_ROUNDS):
        previous, request = request, value_of(tree, variables={var.REQUEST_MEMORY: request, var.RETRIES: steps})
        if request == previous or not isinstance(request, int | float) or request > most_mib:
            return steps
    return _ROUNDS
