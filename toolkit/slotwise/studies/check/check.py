"""A linter for memory policy. It finds faults by what expressions come to, and replays nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import pandas as pd

from slotwise.errors import InputError
from slotwise.figures import counted
from slotwise.inputs.tables import checked_jobs
from slotwise.policy.policy import Policy, require_policies
from slotwise.progress import working
from slotwise.results import Inputs, Result
from slotwise.studies.check.arithmetic import arithmetic
from slotwise.studies.check.changes import overruled, restarts
from slotwise.studies.check.finding import ERROR, NOTE, SEVERITIES, Finding, Untried
from slotwise.studies.check.limits import limits
from slotwise.studies.check.machines import STARTS_NOTHING, faults, machines
from slotwise.studies.check.names import names
from slotwise.studies.check.requests import requests
from slotwise.studies.check.retries import retries
from slotwise.studies.check.routes import routes
from slotwise.studies.check.sharing import sharing
from slotwise.studies.check.site import Site
from slotwise.studies.check.upgrade import upgrade
from slotwise.studies.check.values import values

_TESTS = (values, names, arithmetic, machines, requests, routes, limits, retries, sharing, restarts, overruled)


@dataclass(frozen=True, eq=False, repr=False)
class Findings(Result, Sequence[Finding]):
    """A sequence of findings, worst first."""

    study = "check"
    parts = ("findings",)

    inputs: Inputs
    findings: tuple[Finding, ...]

    def __len__(self) -> int:
        return len(self.findings)

    def __getitem__(self, index: Any) -> Any:
        return self.findings[index]

    def of(self, *severities: str) -> list[Finding]:
        """The findings of some severities.

        Args:
            severities: any of "error", "warning" and "note".

        Returns:
            A list, worst first.

        >>> import slotwise as sw
        >>> today, machines, jobs = sw.samples.case("overcommit-restart")
        >>> sw.check(today, machines).of("error")
        []
        """
        return [each for each in self.findings if each.severity in severities]

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(map(asdict, self.findings), columns=[field.name for field in fields(Finding)])

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"findings": self.table}


@working("Checking")
def check(
    policy: Policy,
    machines: pd.DataFrame,
    jobs: pd.DataFrame | None = None,
    *,
    baseline: Policy | None = None,
    upgrade_to: str | None = None,
) -> Findings:
    """Look for faults in a policy, on each kind of machine.

    Args:
        policy: the config and its release.
        machines: the inventory, as `read_machines` gives it.
        jobs: adds what only a history shows, such as a default that is too small.
        baseline: the policy that runs now. Adds the changes that need a restart.
        upgrade_to: a later release. Adds what it would do differently with this config.

    Returns:
        A sequence of Findings, worst first. Each has its file and line, an example and a fix.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> [each.code for each in sw.check(today.updated(MEMORY=64), machines).of("error")][0]
    'wrong-units'
    """
    require_policies(policy, baseline or policy)
    history = None if jobs is None else checked_jobs(jobs)
    site = Site(policy, machines, history, baseline)
    found = _tried(site, list(_found(site)))
    if upgrade_to is not None:
        later = Site(policy.under(upgrade_to), machines, history, None)
        upgrade_to = later.policy.release
        known = {(each.code, each.knob) for each in found}
        changed = list(upgrade(site, later))
        under_later = _tried(later, [*changed, *_found(later)])
        new = (each for each in under_later[len(changed) :] if each.severity != NOTE)
        found += under_later[: len(changed)]
        found += [
            replace(each, message=f"Under {upgrade_to}: {each.message}")
            for each in new
            if (each.code, each.knob) not in known
        ]
    once: dict[tuple[Any, ...], Finding] = {}
    for each in sorted(found, key=lambda each: (SEVERITIES.index(each.severity), each.file or "", each.line or 0)):
        once.setdefault(_key(each), each)
    inputs = Inputs.of(policy, machines, jobs, baseline=baseline, upgrade_to=upgrade_to)
    return Findings(inputs, tuple(once.values()))


def _found(site: Site) -> Iterator[Finding | Untried]:
    for test in _TESTS:
        try:
            yield from test(site)
        except InputError as error:
            site.faults.append(error)
    yield from faults(site)


def _tried(site: Site, found: list[Finding | Untried]) -> list[Finding]:
    """A fix is offered as it stands only if the policy with it has no new error, and still starts jobs."""
    known = {(each.code, each.knob) for each in map(_plain, found)}
    tried: dict[tuple[Any, ...], Finding] = {}
    for each in (each for each in found if isinstance(each, Untried)):
        if (key := _key(each.finding)) not in tried:
            tried[key] = _with_harm(each, _harm(site, each, known))
    return [tried[_key(each.finding)] if isinstance(each, Untried) else each for each in found]


def _harm(site: Site, untried: Untried, known: set[tuple[str, str]]) -> str | None:
    try:
        mended = Site(untried.edit(site.policy), site.machines, None, site.baseline)
        left = list(map(_plain, _found(mended)))
    except InputError as error:
        return f"{error.cause}."
    if site.jobs is not None and mended.largest_slot_mib < site.largest_slot_mib:
        requests_mib = site.jobs["request_memory_mib"]
        if count := requests_mib.between(mended.largest_slot_mib, site.largest_slot_mib, inclusive="right").sum():
            return f"The largest slot has {mended.largest_slot_mib:,} MiB, too little for {counted(count, 'job')}."
    harmful = (each for each in left if each.severity == ERROR or each.code == STARTS_NOTHING)
    return next((each.example for each in harmful if (each.code, each.knob) not in known), None)


def _with_harm(untried: Untried, harm: str | None) -> Finding:
    if harm is None:
        return untried.finding
    return untried.instead or replace(untried.finding, fix=f"{untried.finding.fix} That alone will not do. {harm}")


def _plain(found: Finding | Untried) -> Finding:
    return found.finding if isinstance(found, Untried) else found


def _key(found: Finding) -> tuple[Any, ...]:
    """Equal for one fault on several kinds of machines."""
    return found.code, found.knob, found.file, found.line, found.code == "unknown-name" and found.message
