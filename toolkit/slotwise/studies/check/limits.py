"""Limits on memory, judged by the usage at which they act."""

from bisect import bisect_left
from collections.abc import Callable, Iterator

from slotwise.classad.tree import Apply, Expr, Literal, apply, nodes, variables
from slotwise.classad.values import as_truth
from slotwise.rules import attributes as var
from slotwise.rules.ads import JobStatus
from slotwise.rules.clock import bind_with_clock
from slotwise.studies.check.finding import WARNING, Finding
from slotwise.studies.check.machines import TINY_MIB
from slotwise.studies.check.site import Expression, Site, found_in

USAGE_WORDS = r"MemoryUsage|SetSize|ImageSize"
_CGROUP_LIMIT = "CGROUP_HARD_MEMORY_LIMIT_EXPR"
_REQUEST_MIB, _MOST_KIB = 2000, 2**45
_DECIMAL_FACTORS = (1000, 0.001, 0.001024, 1_000_000)
_SIZES = {var.USAGE_KIB, var.REQUEST_MEMORY, var.MEMORY}


def limits(site: Site) -> Iterator[Finding]:
    for expression in site.expressions:
        if is_on_memory(expression):
            yield from _judged(site, expression)
    for config in site.configs.values():
        if (config.description("CGROUP_IGNORE_CACHE_MEMORY", "STARTER") or "").lower() == "false":
            example = "A job that uses 1,500 MiB and has read 5,000 MiB of files shows 6,500."
            yield found_in(
                config,
                "CGROUP_IGNORE_CACHE_MEMORY",
                "page-cache-counted",
                "Jobs that read files seem to use more than they need.",
                example,
                "Set it to true.",
            )
            break


def is_on_memory(expression: Expression) -> bool:
    return expression.is_limit and (expression.knob == _CGROUP_LIMIT or var.USAGE_KIB in variables(expression.bound))


def _acts(expression: Expression, request_mib: int, tree: Expr | None = None) -> Callable[[int], bool]:
    tree = tree or expression.bound
    if expression.knob == _CGROUP_LIMIT:
        tree = apply("&&", apply(">", tree, Literal(0)), apply(">", var.USAGE_KIB, apply("*", tree, Literal(1024))))
    return lambda usage_kib: as_truth(expression.value(request_mib, usage_kib, tree)) is True


def threshold_mib(expression: Expression, request_mib: int = _REQUEST_MIB, tree: Expr | None = None) -> float | None:
    """The least usage at which the limit acts; None if it does not act even on the largest."""
    acts = _acts(expression, request_mib, tree)
    return bisect_left(range(_MOST_KIB), True, lo=1, key=acts) / 1024 if acts(_MOST_KIB) else None


def _judged(site: Site, expression: Expression) -> Iterator[Finding]:
    def found(code: str, *texts: str, severity: str = "") -> Finding:
        return found_in(expression.config, expression.knob, code, *texts, about=USAGE_WORDS, severity=severity)

    acts, limit_mib = _acts(expression, _REQUEST_MIB), threshold_mib(expression)
    job = f"A job that asks for {_REQUEST_MIB:,} MiB"
    if limit_mib is None and (acts(1024) or acts(512 * _REQUEST_MIB)):
        example = f"{job} is stopped if it uses little, and left alone if it uses 1 TiB."
        yield found(
            "inverted-limit",
            "It is true for jobs that are within their memory.",
            example,
            "Turn the test round, as in `MemoryUsage > Memory`.",
        )
        return
    if limit_mib is not None:
        example = f"{job} is stopped at {limit_mib:,.0f} MiB."
        is_relative = threshold_mib(expression, 4 * _REQUEST_MIB) != limit_mib
        if not TINY_MIB / 2 < limit_mib < 100 * (_REQUEST_MIB if is_relative else max(site.largest_slot_mib, 8192)):
            fix = "MemoryUsage, RequestMemory and Memory are in MiB. ResidentSetSize and ImageSize are in KiB."
            yield found("wrong-units", "It compares figures in different units.", example, fix)
        elif _has_decimal_factor(expression.bound):
            yield found(
                "wrong-units",
                "It converts between KiB and MiB by 1000.",
                example,
                "A MiB is 1024 KiB.",
                severity=WARNING,
            )
    if "PERIODIC" not in expression.knob:
        return
    as_rounded = bind_with_clock(expression.written, site.job(JobStatus.RUNNING, True), {})
    rounded_mib = threshold_mib(expression, tree=as_rounded)
    if as_rounded != expression.bound and (expression.lacking or rounded_mib != limit_mib):
        example = "A job that uses 1,960 MiB shows 2,198."
        if rounded_mib and limit_mib:
            example = f"{job} is stopped at {rounded_mib:,.0f} MiB of real use, and not at {limit_mib:,.0f}."
        yield found(
            "rounded-usage",
            "The schedd rounds usage up, by as much as half, before this reads it.",
            example,
            "Test ResidentSetSize_RAW, which is in KiB.",
        )


def _has_decimal_factor(tree: Expr) -> bool:
    products = (node for node in nodes(tree) if isinstance(node, Apply) and node.name in ("*", "/"))
    return any(
        isinstance(operand, Literal) and operand.value in _DECIMAL_FACTORS
        for node in products
        if not _SIZES.isdisjoint(variables(node))
        for operand in node.operands
    )
