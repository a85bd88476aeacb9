"""A linter for memory policy. It finds faults by what expressions come to, and replays nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import pandas as pd

from slotwise.errors import InputError
from slotwise.inputs.tables import checked_jobs
from slotwise.policy.policy import Policy, require_policies
from slotwise.studies.checks import changes
from slotwise.studies.checks.arithmetic import arithmetic
from slotwise.studies.checks.finding import NOTE, SEVERITIES, Finding
from slotwise.studies.checks.limits import limits
from slotwise.studies.checks.machines import faults, machines
from slotwise.studies.checks.names import names
from slotwise.studies.checks.requests import requests
from slotwise.studies.checks.retries import retries
from slotwise.studies.checks.site import Site
from slotwise.studies.result import Inputs, Result

_TESTS = (names, arithmetic, machines, requests, limits, retries, changes.restarts)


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
        return [each for each in self.findings if each.severity in severities]

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(map(asdict, self.findings), columns=[field.name for field in fields(Finding)])

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"findings": self.table}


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
        jobs: adds what only a history shows, such as a default that is too small.
        baseline: the policy that runs now. Adds the changes that need a restart.
        upgrade_to: a later release. Adds what it would do differently with this config.
    """
    require_policies(policy, baseline or policy)
    history = None if jobs is None else checked_jobs(jobs)
    site = Site(policy, machines, history, baseline)
    found = list(_found(site))
    if upgrade_to is not None:
        later = Site(policy.under(upgrade_to), machines, history, None)
        known = {(each.code, each.knob) for each in found}
        new = (each for each in _found(later) if each.severity != NOTE and (each.code, each.knob) not in known)
        found += [
            *changes.upgrade(site, later),
            *(replace(each, message=f"Under {upgrade_to}: {each.message}") for each in new),
        ]
    once: dict[tuple[Any, ...], Finding] = {}
    for each in sorted(found, key=lambda each: (SEVERITIES.index(each.severity), each.file or "", each.line or 0)):
        once.setdefault(
            (each.code, each.knob, each.file, each.line, each.code == "unknown-name" and each.message), each
        )
    inputs = Inputs.of(policy, machines, jobs, baseline=baseline, upgrade_to=upgrade_to)
    return Findings(inputs, tuple(once.values()))


def _found(site: Site) -> Iterator[Finding]:
    for test in _TESTS:
        try:
            yield from test(site)
        except InputError as error:
            site.faults.append(error)
    yield from faults(site)
