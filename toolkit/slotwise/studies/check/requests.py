"""A request's way to its slot: the default, the transforms and the quantization."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from slotwise.classad.binding import ABSENT
from slotwise.classad.evaluator import value_of
from slotwise.classad.simplify import reduced
from slotwise.classad.tree import UNDEFINED_LITERAL, Expr, Literal, all_of, apply, holds, substituted, variables
from slotwise.classad.values import UNDEFINED, Value
from slotwise.figures import counted
from slotwise.model.default_users import find_default_users
from slotwise.model.empty_pool import Trial, Trials
from slotwise.rules import attributes as var
from slotwise.rules.carving import edited_request
from slotwise.rules.schedd.transforms import read_transforms
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.rules.submit.memory import DEFAULT_REQUEST, MISSING_UNITS, SUBMIT, refusal_of_default
from slotwise.rules.submit.submission import Submission
from slotwise.studies.check import remedies
from slotwise.studies.check.finding import WARNING, Finding, Untried
from slotwise.studies.check.machines import TINY_MIB
from slotwise.studies.check.site import Expression, Site, a_job, found_in
from slotwise.symbolic.proofs import REFUTED, prove
from slotwise.symbolic.symbols import REQUEST

_TIME_LIMIT_S = 1.0
_TRIED_REQUESTS_MIB = (130, 700, 1100, 2010, 3333, 5200)


def requests(site: Site) -> Iterator[Finding | Untried]:
    yield from _default(site)
    for expression in site.expressions:
        if expression.knob in (MODIFY_MEMORY, "CONSUMPTION_MEMORY") and expression.knob in expression.config.settings:
            yield from _carving(site, expression)
    yield from _transforms(site)
    yield from _typed_sizes(site)


def _default(site: Site) -> Iterator[Finding | Untried]:
    config, own = site.policy.config, [each for each in site.expressions if each.knob == DEFAULT_REQUEST]
    if not own:
        return
    if refusal := refusal_of_default(config):
        yield found_in(
            config,
            DEFAULT_REQUEST,
            "default-fits-nowhere",
            "A job that asks for nothing is refused.",
            f"{refusal}.",
            "Give the default a unit, as in 2048MB.",
        )
    first, later = own[0].value(), own[0].value(usage_kib=1000 * 1024)
    if isinstance(first, int | float) and isinstance(later, int | float):
        fix = "Write MiB: 2 GB is 2048, and ImageSize and ResidentSetSize are in KiB."
        if (
            (first == later and 0 < first <= TINY_MIB)
            or max(first, later) > 16 * max(site.largest_slot_mib, 8192)
            or later > 100_000 > first
        ):
            example = f"A job that asks for nothing gets {first:,.0f} MiB" + (
                "." if first == later else f", and {later:,.0f} once it has used 1,000 MiB."
            )
            yield found_in(
                config,
                DEFAULT_REQUEST,
                "wrong-units",
                "The default is in MiB.",
                example,
                fix,
                severity=WARNING if first == 1 else "",
            )
    job = site.submitted(None)
    trials = site.empty_pool.tried(job, in_full=False)
    if job.refusals or not trials.any_starts:
        yield from () if refusal else _default_fits_nowhere(site, job, trials)
    elif site.jobs is not None:
        yield from _default_too_small(site, next(trial for trial in trials.distinct if trial.starts))


def _default_fits_nowhere(site: Site, job: Submission, trials: Trials) -> Iterator[Finding]:
    """The default is not to blame where no other request starts either, as on a pool kept for one user."""
    largest = max(trials.distinct, key=lambda trial: (-len(trial.failed), trial.value(var.MEMORY)))
    size, fix = largest.value(largest.pairing.request), "Give a size that most slots have."
    if not isinstance(size, int | float) or size > site.largest_slot_mib:
        cause = f"the largest slot has {site.largest_slot_mib:,}"
    elif starting := next(filter(partial(_slot_mib, site), (*_TRIED_REQUESTS_MIB[::-1], site.largest_slot_mib)), None):
        refuser = largest.failed[0].source.name if largest.failed else "the slot that is carved for it"
        cause = f"{'the schedd' if job.refusals else refuser} refuses it"
        fix = f"Give a size that is accepted, such as {starting}."
    else:
        return
    example = f"It asks for {size}{' MiB' if isinstance(size, int | float) else ''}, and {cause}."
    message = "A job that asks for nothing never starts."
    yield found_in(site.policy.config, DEFAULT_REQUEST, "default-fits-nowhere", message, example, fix)


def _default_too_small(site: Site, trial: Trial) -> Iterator[Finding | Untried]:
    assert site.jobs is not None
    if trial.pairing.form.startd.cgroup_limit_mib == UNDEFINED_LITERAL:
        return
    slot_mib = cast(int, trial.carved[var.MEMORY]) if trial.pairing.form.startd.partitionable else site.largest_slot_mib
    users = find_default_users(site.jobs, site.baseline or site.policy)
    peaks_mib = site.jobs["peak_memory_mib"][users.certain].dropna()
    if (killed := int((peaks_mib > slot_mib).sum())) > 0.05 * len(peaks_mib):
        example = (
            f"{killed:,} of the {counted(len(peaks_mib), 'job')} that asked for "
            f"nothing use more than their slot of {slot_mib:,} MiB."
        )
        enough_mib = int(np.ceil(peaks_mib.quantile(0.95) / 128) * 128)
        message, fix = (
            "Jobs that take the default are killed.",
            f"Set the default to {enough_mib}, which would hold 95% of those jobs.",
        )
        found = found_in(site.policy.config, DEFAULT_REQUEST, "default-too-small", message, example, fix)
        instead = replace(
            found, fix="No default that the machines can give holds 95% of those jobs. Have users set request_memory."
        )
        yield Untried(found, remedies.setting(DEFAULT_REQUEST, f"{enough_mib}"), instead)


def _slot_mib(site: Site, request_mib: int, is_transformed: bool = True) -> int:
    """The first slot that a plain job gets, or 0."""
    job = site.submitted(Literal(request_mib))
    if not is_transformed:
        job.ad["requestmemory"] = Literal(request_mib)
    trials = [] if job.refusals else site.empty_pool.tried(job, in_full=False).distinct
    return next((cast(int, trial.carved[var.MEMORY]) for trial in trials if trial.starts), 0)


def _carving(site: Site, expression: Expression) -> Iterator[Finding]:
    """For a new job of one core, and every request that fits the largest slot to which the formula applies."""
    knob, config, kind = expression.knob, expression.config, expression.kind
    known = (
        a_job(0) | kind.when_empty | {each: UNDEFINED for each in variables(expression.bound) if each.owner == ABSENT}
    )
    known = {each: known.get(each, UNDEFINED) for each in variables(expression.bound) - {var.REQUEST_MEMORY}}
    result = substituted(reduced(expression.bound, known), lambda _: REQUEST)
    size = edited_request(result, REQUEST, kind.startd.release) if knob == MODIFY_MEMORY else result
    typical = value_of(result, variables={REQUEST: 1000})
    if isinstance(typical, int | float) and typical > 16 * site.largest_slot_mib:
        example = f"A request of 1,000 MiB becomes {typical:,.0f}, which fits no machine."
        yield found_in(
            config,
            knob,
            "wrong-units",
            "HTCondor takes the formula's result as MiB.",
            example,
            "Write the step in MiB, with no unit.",
        )
    following = substituted(size, lambda _: apply("+", REQUEST, Literal(1)))
    is_ignored = apply("=?=", edited_request(result, UNDEFINED_LITERAL, kind.startd.release), UNDEFINED_LITERAL)
    faults: dict[str, Expr] = {
        "slot-below-request": holds(apply("<", size, REQUEST)),
        "slot-shrinks": holds(all_of(apply("<", following, size), apply("<", REQUEST, Literal(kind.memory_mib)))),
    }
    if not expression.lacking and knob == MODIFY_MEMORY:
        faults["can-be-undefined"] = is_ignored
    shown = {"size": size, "following": following, "result": result}

    def refuted(*tests: Expr) -> tuple[Value, dict[str, Value]] | None:
        proof = prove("", all_of(*(apply("!", test) for test in tests)), shown, _TIME_LIMIT_S, kind.memory_mib)
        return (
            ((proof.counterexample or {}).get(REQUEST.name, 1), proof.values or {})
            if proof.verdict == REFUTED
            else None
        )

    for code, test in faults.items() if refuted(*faults.values()) else ():
        if found := refuted(test):
            request, values = found
            yield found_in(config, knob, code, *_texts(code, request, values, kind.machine))


def _texts(code: str, request: Value, values: dict[str, Value], machine: str) -> tuple[str, str, str]:
    gets = f"On {machine}, a request of {request} MiB gets"
    if code == "slot-below-request":
        fix = "Never give less than the request: put the whole formula inside `max({RequestMemory, ...})`."
        return "A slot that is below the request refuses its own job.", f"{gets} {values['size']}.", fix
    if code == "slot-shrinks":
        example = f"{gets} {values['size']}, and one of 1 MiB more gets {values['following']}."
        return (
            "A larger request can get a smaller slot.",
            example,
            "Make the slot grow with the request: check the order of the steps, and the thresholds.",
        )
    fix = "Make it an integer for every request. Before 24.0 a real number is ignored too."
    return "For some requests HTCondor silently ignores this formula.", f"{gets} {values['result']}.", fix


def _transforms(site: Site) -> Iterator[Finding]:
    config = site.policy.config
    holders = [each.knob for each in read_transforms(config)[0] if "requestmemory" in " ".join(each.commands).lower()]
    if not holders or not site.kinds:
        return
    ads = {request: site.queued(Literal(request)) for request in _TRIED_REQUESTS_MIB}
    queued = {request: value_of(ad.get("requestmemory", UNDEFINED_LITERAL), ad) for request, ad in ads.items()}
    sizes = {request: int(size) for request, size in queued.items() if isinstance(size, int | float)}
    largest = max(sizes, default=0)
    if len(set(sizes.values())) == 1 and sizes[largest] < largest:
        example = f"A job that asks for {largest:,} MiB is queued with {sizes[largest]:,}."
        yield found_in(
            config,
            holders[-1],
            "request-overwritten",
            "Every job gets one request, whatever it asks for.",
            example,
            "Use DEFAULT, or `max({RequestMemory, ...})`.",
        )
        return
    step = int(np.gcd.reduce(list(sizes.values()) or [1]))
    for request, size in sizes.items():
        twice, once = _slot_mib(site, request), _slot_mib(site, request, is_transformed=False)
        if step >= 50 and 0 <= size - request < step and twice > max(size, once):
            example = (
                f"{request:,} MiB becomes {size:,} and then a slot of {twice:,}. The startd alone would give {once:,}."
            )
            yield found_in(
                config,
                holders[-1],
                "stacked-quanta",
                "Requests are rounded twice.",
                example,
                "Round in one place, or by steps that divide each other.",
            )
            return


def _typed_sizes(site: Site) -> Iterator[Finding]:
    if site.jobs is None:
        return
    request_mib, peak_mib = site.jobs["request_memory_mib"], site.jobs["peak_memory_mib"]
    if (is_tiny := (request_mib > 1) & (request_mib <= TINY_MIB) & (peak_mib > 16 * request_mib)).any():
        row = is_tiny.argmax()
        message = f"{counted(is_tiny.sum(), 'job')} seem to mean GB, where a bare number is MiB."
        example = f"One asks for {request_mib[row]:,.0f} MiB and uses {peak_mib[row]:,.0f}."
        fix = "Have their users write the unit, as in `request_memory = 2GB`."
        if not site.policy.config.text(MISSING_UNITS, SUBMIT):
            fix += f" Set {MISSING_UNITS} to warn or error."
        yield found_in(site.policy.config, MISSING_UNITS, "wrong-units", message, example, fix, severity=WARNING)
