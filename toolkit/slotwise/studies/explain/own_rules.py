"""A job's own expressions, put to the tests that `check` puts a site's to."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from slotwise.classad.tree import FALSE, Expr, Literal, all_of
from slotwise.classad.unparser import unparse
from slotwise.inputs.tables import checked_jobs
from slotwise.policy.policy import Policy
from slotwise.rules import attributes as var
from slotwise.rules.ads import JobForm, JobStatus, slot_ad
from slotwise.rules.submit.memory import DEFAULT_REQUEST
from slotwise.rules.submit.submission import Source, Step, Submission
from slotwise.studies.check.arithmetic import arithmetic
from slotwise.studies.check.finding import Finding, Untried
from slotwise.studies.check.limits import limits
from slotwise.studies.check.names import names
from slotwise.studies.check.retries import retries, trials
from slotwise.studies.check.site import Expression, Site
from slotwise.studies.explain.fate import Ladder

_RELEASE, _REQUIREMENTS, _RANK = "PeriodicRelease", "Requirements", "Rank"
_LIMITS = ("PeriodicHold", "PeriodicRemove", "PeriodicVacate")


class Checked(NamedTuple):
    findings: list[str]
    """A sentence for each fault, under the line of the submit text that has it."""
    steps: list[Step]


def checked(policy: Policy, machines: pd.DataFrame, baseline: Policy | None, job: Submission) -> Checked:
    own = _own_expressions(job)
    if not own and not job.retries:
        return Checked([], [])
    site = _OneJob(policy, machines, baseline, job, {knob: tree for knob, (tree, _) in own.items()})
    sources = {knob.lower(): source for knob, (_, source) in own.items()} | {"retry_request_memory": job.retry_source}
    sentences = []
    for test in (names, arithmetic, limits, retries):
        for each in test(site):
            found = each.finding if isinstance(each, Untried) else each
            source = sources.get(found.knob.lower())
            is_of_a_held_job = found.knob == _RELEASE and found.code == "can-be-undefined"
            if source and found.code != "not-modelled" and not is_of_a_held_job:
                sentences.append(_sentence(found, source, policy))
    return Checked(list(dict.fromkeys(sentences)), _releases(site, job))


def _sentence(found: Finding, source: Source, policy: Policy) -> str:
    example = found.example
    if found.code == "can-be-undefined" and found.knob in _LIMITS and policy.config.release.version < (9, 1, 3):
        example += " This release then holds the job, with code 5."
    text = f"{found.message} {example} Fix: {found.fix}".replace(found.knob, source.name)
    return f"{source} [{found.code}]: {text}"


def _releases(site: Site, job: Submission) -> list[Step]:
    """The ladder that a release rule and a growing request make between them."""
    if isinstance(job.ad.get("requestmemory", FALSE), Literal) or not site.kinds:
        return []
    lives = [trial.life for trial in trials(site) if trial.is_for_memory and trial.life.releases]
    requests = max((life.requests_mib for life in lives), key=lambda each: len(set(each)), default=[])
    if len(set(requests)) < 2:
        return []
    ladder = Ladder(tuple(dict.fromkeys(requests))[1:])
    outcome = f"If it is held for memory and released each time, it asks for {ladder}."
    return [Step("retry", outcome, job.sources["requestmemory"])]


def _own_expressions(job: Submission) -> dict[str, tuple[Expr, Source]]:
    """By the name under which `check` tests each. To it, the job's request is the default one."""
    attributes = {name: name.lower() for name in (*_LIMITS, _RELEASE, _RANK)} | {DEFAULT_REQUEST: "requestmemory"}
    own = {
        knob: (job.ad[name], job.sources[name])
        for knob, name in attributes.items()
        if name in job.ad and job.ad[name] != FALSE and job.is_written(job.sources[name])
    }
    if demands := {clause: source for clause, source in job.clauses().items() if job.is_written(source)}:
        own[_REQUIREMENTS] = all_of(*demands), next(iter(demands.values()))
    is_plain = all(isinstance(tree, Literal) and knob != _RELEASE for knob, (tree, _) in own.items())
    return {} if is_plain else own


def _as_a_table(job: Submission) -> pd.DataFrame | None:
    """`check` reads retries from a jobs table."""
    first_mib = job.value("RequestMemory")
    if not job.retries or not isinstance(first_mib, int | float) or not 0 < first_mib < 2**31:
        return None
    row = {"submit_s": 0, "runtime_s": 0, "cpus": 1, "request_memory_mib": first_mib, "peak_memory_mib": 1}
    return checked_jobs(pd.DataFrame([row | {"retry_request_memory": job.retries}]))


class _OneJob(Site):
    """A site whose every job is this one."""

    def __init__(
        self, policy: Policy, machines: pd.DataFrame, baseline: Policy | None, job: Submission, own: dict[str, Expr]
    ) -> None:
        lines = {knob: unparse(tree).replace("$", "$(DOLLAR)") for knob, tree in own.items() if knob != _RANK}
        super().__init__(policy.overridden(lines), machines, _as_a_table(job), baseline or policy)
        self._job, self._own = job, own

    @cached_property
    def job_form(self) -> JobForm:
        usage = dict.fromkeys(["proportionalsetsizekb", "proportionalsetsizekb_raw"], var.USAGE_KIB)
        return JobForm(tuple((usage | self._job.ad).items()), first_usage_mib=JobForm.of(self._job.ad).first_usage_mib)

    def queued(self, request: Expr, own: Mapping[str, Expr] | None = None) -> dict[str, Expr]:
        return dict(self._job.ad)

    def _every_expression(self) -> Iterator[Expression]:
        yield from (each for each in super()._every_expression() if each.knob not in self._own)
        config = self.policy.config
        for kind in sorted(self.kinds, key=lambda kind: -kind.memory_mib)[:1]:
            for knob, tree in self._own.items():
                if knob in (*_LIMITS, _RELEASE):
                    ad = self.job(JobStatus.HELD if knob == _RELEASE else JobStatus.RUNNING, False)
                    yield Expression(knob, kind, config, tree, ad, {}, knob != _RELEASE)
                else:
                    yield Expression(knob, kind, config, tree, self.job(JobStatus.IDLE, True), slot_ad(kind.form))
