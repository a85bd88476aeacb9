"""Limits on memory, judged by the usage at which they act."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import replace

from slotwise.classad.binding import ABSENT
from slotwise.classad.evaluator import value_of
from slotwise.classad.simplify import reduced
from slotwise.classad.tree import (
    UNDEFINED_LITERAL,
    Apply,
    Expr,
    Literal,
    Variable,
    apply,
    nodes,
    substituted,
    variables,
)
from slotwise.classad.values import UNDEFINED, Value, as_truth
from slotwise.model.job_life import JobRules
from slotwise.rules import attributes as var
from slotwise.rules.ads import JobForm, JobStatus
from slotwise.rules.clock import bind_with_clock
from slotwise.rules.limits import ENDLESS_RETIREMENT_S
from slotwise.rules.matching import lacking
from slotwise.rules.schedd.periodic import untested_knobs
from slotwise.studies.check.finding import WARNING, Finding
from slotwise.studies.check.machines import TINY_MIB
from slotwise.studies.check.site import Expression, Site, a_job, found_in

USAGE_WORDS = r"MemoryUsage|SetSize|ImageSize"
_CGROUP_LIMIT = "CGROUP_HARD_MEMORY_LIMIT_EXPR"
_IGNORE_CACHE = "CGROUP_IGNORE_CACHE_MEMORY"
_REQUEST_MIB, _MOST_KIB = 2000, 2**45
_OWN_WISH = re.compile(r"(?i)WantDocker|JobUniverse|MaxJobRetirementTime|JobMaxVacateTime|Allowed\w+|Periodic_?\w+")
_DECIMAL_FACTORS = (1000, 0.001, 0.001024, 1_000_000)
_SIZES = {var.USAGE_KIB, var.REQUEST_MEMORY, var.MEMORY}


def limits(site: Site) -> Iterator[Finding]:
    untested = untested_knobs(site.policy.config)
    for knob, reason in untested.items():
        fix = "Add the rule's name to that list." if "_NAMES" in reason else "Set the interval above 0."
        if "VACATE" in knob:
            fix = "Evict with the startd's PREEMPT, or let a job transform set PeriodicVacate."
        example = "A job that meets the rule is left alone."
        yield found_in(site.policy.config, knob, "never-acts", f"This rule is never tested: {reason}.", example, fix)
    on_memory = [each for each in site.expressions if is_on_memory(each) and each.knob not in untested]
    for expression in on_memory:
        yield from _judged(site, expression)
        yield from _rounded(site, expression) if "PERIODIC" in expression.knob.upper() else _gated(site, expression)
    yield from _page_cache(site, on_memory)


def is_on_memory(expression: Expression) -> bool:
    return expression.is_limit and (expression.knob == _CGROUP_LIMIT or var.USAGE_KIB in variables(expression.bound))


def plain_job(site: Site, request: Expr) -> JobForm:
    """As the site's transforms leave it, with none of the wishes that some job of the history had."""
    wishes = {name.lower() for name in (() if site.jobs is None else site.jobs) if _OWN_WISH.fullmatch(name)}
    ad = dict(site.job_form.attributes) | site.queued(request)
    return JobForm.of({name: tree for name, tree in ad.items() if name not in wishes}, is_vm=False)


def least_usage_mib(test: Expr, known: Mapping[Variable, Value]) -> float | None:
    """The least usage at which a bound test holds; None if it does not hold even for the largest."""
    test = reduced(test, {each: known.get(each, UNDEFINED) for each in variables(test) - {var.USAGE_KIB}})

    def holds(usage_kib: int) -> bool:
        return as_truth(value_of(test, variables={var.USAGE_KIB: usage_kib})) is True

    return bisect_left(range(_MOST_KIB), True, lo=1, key=holds) / 1024 if holds(_MOST_KIB) else None


def _test_of(expression: Expression) -> Expr:
    tree = expression.bound
    if expression.knob != _CGROUP_LIMIT:
        return tree
    return apply("&&", apply(">", tree, Literal(0)), apply(">", var.USAGE_KIB, apply("*", tree, Literal(1024))))


def threshold_mib(expression: Expression, request_mib: int = _REQUEST_MIB, tree: Expr | None = None) -> float | None:
    """For a job in a slot of its request's size."""
    slot = expression.kind.when_empty | {var.CPUS: 1, var.MEMORY: request_mib, var.LAST_SLOT_MIB: request_mib}
    return least_usage_mib(tree or _test_of(expression), a_job(request_mib, starts=1) | slot)


def _judged(site: Site, expression: Expression) -> Iterator[Finding]:
    def found(code: str, *texts: str, severity: str = "") -> Finding:
        return found_in(expression.config, expression.knob, code, *texts, about=USAGE_WORDS, severity=severity)

    def acts(usage_kib: int) -> bool:
        return as_truth(expression.value(_REQUEST_MIB, usage_kib, _test_of(expression))) is True

    limit_mib = threshold_mib(expression)
    job = f"A job that asks for {_REQUEST_MIB:,} MiB"
    if limit_mib is None and (acts(1024) or acts(512 * _REQUEST_MIB)):
        example = f"{job} is stopped if it uses little, and left alone if it uses 1 TiB."
        yield found(
            "inverted-limit",
            "This rule stops the jobs that are within their memory.",
            example,
            "Turn the test round, as in `MemoryUsage > Memory`.",
        )
        return
    if limit_mib is not None:
        example = f"{job} is stopped at {limit_mib:,.0f} MiB."
        is_relative = threshold_mib(expression, 4 * _REQUEST_MIB) != limit_mib
        if not TINY_MIB / 2 < limit_mib < 100 * (_REQUEST_MIB if is_relative else max(site.largest_slot_mib, 8192)):
            fix = "MemoryUsage, RequestMemory and Memory are in MiB. ResidentSetSize and ImageSize are in KiB."
            yield found("wrong-units", "This rule compares figures in different units.", example, fix)
        elif _has_decimal_factor(expression.bound):
            yield found(
                "wrong-units",
                "This rule converts between KiB and MiB by 1000.",
                example,
                "A MiB is 1024 KiB.",
                severity=WARNING,
            )


def _gated(site: Site, expression: Expression) -> Iterator[Finding]:
    """A startd's rule that is true for a job, on which the startd still does not act."""
    knob, config, form = expression.knob, expression.config, expression.kind.form
    if knob not in ("PREEMPT", "PREEMPT_VANILLA", "WANT_HOLD") or not (limit_mib := threshold_mib(expression)):
        return
    form = replace(form, startd=replace(form.startd, cgroup_limit_mib=UNDEFINED_LITERAL))
    verdict = JobRules.of(site.policy.config, plain_job(site, Literal(_REQUEST_MIB)), form).verdict
    if lacking(verdict.stopped) or lacking(verdict.retirement_s):
        return
    if threshold_mib(expression, tree=verdict.stopped):
        if not threshold_mib(expression, tree=apply(">", verdict.retirement_s, Literal(ENDLESS_RETIREMENT_S))):
            return
        cause = "The startd first waits for MAXJOBRETIREMENTTIME, which is over a year."
        fix = "End the config with `use POLICY : Hold_If_Memory_Exceeded`, which waives the retirement of such a job."
    elif knob == "WANT_HOLD" and not form.startd.may_preempt:
        cause, fix = "WANT_HOLD is asked only once PREEMPT is true.", "Give PREEMPT the same test."
    elif knob == "WANT_HOLD":
        cause = "WANT_HOLD is asked only once PREEMPT has acted, and PREEMPT does not act on such a job."
        fix = "End the config with `use POLICY : Hold_If_Memory_Exceeded`, which sets all the knobs that a hold needs."
    elif knob == "PREEMPT" and config.text("PREEMPT_VANILLA"):
        cause, fix = "PREEMPT_VANILLA takes its place for vanilla jobs.", "Give PREEMPT_VANILLA the same test."
    else:
        cause = "While WANT_SUSPEND is true, PREEMPT is tested only on a suspended job."
        fix = "Make WANT_SUSPEND false for such a job, as `use POLICY : Hold_If_Memory_Exceeded` does."
    example = f"A job asks for {_REQUEST_MIB:,} MiB and uses over {limit_mib:,.0f}. The startd leaves it alone."
    yield found_in(config, knob, "never-acts", cause, example, fix)


def _rounded(site: Site, expression: Expression) -> Iterator[Finding]:
    """A running job's rules see its exact usage. The schedd tests the others, on usage that it has rounded up."""

    def limit_mib(status: JobStatus, is_rounded: bool) -> float | None:
        bound = bind_with_clock(expression.written, site.job(status, is_rounded), {})
        # What the inputs lack is taken to be a limit in KiB.
        supposed = substituted(bound, lambda each: Literal(1024 * _REQUEST_MIB) if each.owner == ABSENT else each)
        return threshold_mib(expression, tree=supposed)

    for status in (JobStatus.IDLE, JobStatus.HELD) if "REMOVE" in expression.knob.upper() else (JobStatus.IDLE,):
        rounded_mib, exact_mib = limit_mib(status, True), limit_mib(status, False)
        if "VACATE" in expression.knob.upper() or not (rounded_mib and exact_mib and rounded_mib < exact_mib):
            continue
        state = status.name.lower()
        example = f"A job that has used 1,960 MiB shows 2,198 while it is {state}."
        if not expression.lacking:
            example = (
                f"A job that asks for {_REQUEST_MIB:,} MiB should be caught above {exact_mib:,.0f}. While {state}, it "
                f"is caught above {rounded_mib:,.0f} MiB."
            )
        fix = "Test ResidentSetSize_RAW, which is in KiB."
        if limit_mib(JobStatus.RUNNING, False):
            fix = "Put the rule in brackets, and add `&& JobStatus == 2`. A running job is tested on its exact usage."
        message = f"This rule also tests {state} jobs, whose usage the schedd has rounded up by as much as half."
        yield found_in(expression.config, expression.knob, "rounded-usage", message, example, fix, about=USAGE_WORDS)
        return


def _page_cache(site: Site, on_memory: list[Expression]) -> Iterator[Finding]:
    """The kernel drops the cache before it kills, so only a rule that reads the usage is misled."""
    example = "A job that uses 1,500 MiB and has read 5,000 MiB of files shows 6,500."
    for config in site.configs.values():
        setting = (config.description(_IGNORE_CACHE, "STARTER") or "").lower()
        rule = next((each for each in on_memory if each.knob not in (_CGROUP_LIMIT, "MEMORY_EXCEEDED")), None)
        is_mended = setting == "true" and config.release.version[:2] == (23, 9)
        if setting == "false":
            message = "Jobs that read files seem to use more than they need."
            yield found_in(config, _IGNORE_CACHE, "page-cache-counted", message, example, "Set it to true.")
        elif rule and config.release.counts_page_cache and config.text("BASE_CGROUP") and not is_mended:
            message = "Under cgroup v2, this release counts page cache as the usage that this rule tests."
            fix = "Upgrade to 23.0.16, or to 23.10 or later. Until then, leave the limit to the cgroup."
            yield found_in(rule.config, rule.knob, "page-cache-counted", message, example, fix, about=USAGE_WORDS)


def _has_decimal_factor(tree: Expr) -> bool:
    products = (node for node in nodes(tree) if isinstance(node, Apply) and node.name in ("*", "/"))
    return any(
        isinstance(operand, Literal) and operand.value in _DECIMAL_FACTORS
        for node in products
        if not _SIZES.isdisjoint(variables(node))
        for operand in node.operands
    )
