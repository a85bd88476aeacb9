"""A first request and retries for every group of jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path

import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.figures import amount, counted, first_few, listed, rough_percent
from slotwise.inputs.tables import JOB_COLUMNS, checked_jobs, native_name
from slotwise.metrics.advice import COLUMNS, Advised, advised
from slotwise.metrics.testbed import Testbed
from slotwise.model.advised_jobs import steps_of, submit_lines
from slotwise.model.assumptions import Assumptions
from slotwise.model.history import doubts
from slotwise.model.pool import Pool, build_pool
from slotwise.model.request_sizes import BY_RELEASE, NO_RETRY
from slotwise.model.submitted import column_named
from slotwise.policy.config import Config
from slotwise.policy.policy import Policy
from slotwise.policy.roles import assumed_configs
from slotwise.progress import working
from slotwise.results import Inputs, Result
from slotwise.saving import AnyPath
from slotwise.studies.advise.transform import ATTRIBUTES, is_quotable, obstacle, transform_config

_KNOWN_AT_SUBMIT = (*ATTRIBUTES, "concurrency_limits", "requirements_expr", "rank_expr")
_MOST_GROUPS, _MOST_REPLAYED, _SLIGHT_RISK, _FEW_OUTGROWN = 50_000, 20_000, 0.01, 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Advice(Advised, Result):
    study = "advise"
    parts = ("verdict", "table", "transform", "notes")

    table: pd.DataFrame
    inputs: Inputs
    verdict: str
    clash: str
    """What the verdict opens with where the advice and the pool's overcommit spend the same memory."""
    notes: list[str]

    @property
    def _config(self) -> Config:
        return self.inputs.policies["config"].config

    @cached_property
    def transform(self) -> str:
        """Config lines with which the schedd applies the advice itself. Empty if there is none to apply."""
        lines = transform_config(self, self._config, self.inputs.tables["jobs"])
        return f"# {self.clash}\n{lines}" if self.clash and lines else lines

    def submit_lines(self, row: int) -> str:
        """What a group's users write in their submit files, in the syntax of the pool's release.

        Args:
            row: the group's place in `.table`.

        Returns:
            The lines, or nothing where advice is withheld.

        >>> import slotwise as sw
        >>> machines = sw.samples.machines("campus")
        >>> jobs = sw.mix([{"count": 200, "runtime_s": 600, "request_memory_mib": 8192, "used_share": 0.11}])
        >>> print(sw.advise(sw.Policy(release="25.7"), machines, jobs).submit_lines(0), end="")
        request_memory = 1GB
        retry_request_memory = 8GB
        """
        first_mib, retries, reason = (self.table[name].iat[row] for name in (*COLUMNS[2:4], "reason"))
        takes_units = self._config.release.built_in_request is None
        return "" if reason else submit_lines(steps_of(first_mib, retries), self.enforcement, takes_units)

    def export(self, folder: AnyPath) -> list[Path]:
        """Write a web page for each user, and the job transform. They hold real names.

        Args:
            folder: a new or empty one. It gets `users/NAME.html` and `memory-advice.conf`.

        Returns:
            The files' paths.

        >>> import slotwise as sw
        >>> machines = sw.samples.machines("campus")
        >>> jobs = sw.mix([{"count": 200, "runtime_s": 600, "request_memory_mib": 8192, "used_share": 0.11}])
        >>> [path.name for path in sw.advise(sw.Policy(release="25.7"), machines, jobs).export("advice")]
        ['user1.html', 'memory-advice.conf']
        """
        return import_module("slotwise.views.user_pages").export(self, folder)


@working("Sizing the requests")
def advise(
    policy: Policy,
    machines: pd.DataFrame,
    jobs: pd.DataFrame,
    by: str | Sequence[str] = "user",
    *,
    assumptions: Assumptions | None = None,
) -> Advice:
    """Choose the first request and retries that waste least memory, for every group of jobs and number of cores.

    Sizes are fitted to a group's earlier jobs and judged on its later ones. Advice that fails there is withheld.

    Args:
        policy: today's policy, under which the jobs ran.
        machines: the inventory, as `read_machines` gives it.
        jobs: the history, as `read_jobs` or `mix` gives it.
        by: the column that makes the groups, such as "user", "group" or "JobBatchName", or several, widest first.
        assumptions: what a history does not say; see `Assumptions`.

    Returns:
        An Advice, with a row for each group in `.table`. `.followed(jobs)` gives jobs that take the advice.

    >>> import slotwise as sw
    >>> machines = sw.samples.machines("campus")
    >>> jobs = sw.mix([{"count": 200, "runtime_s": 600, "request_memory_mib": 8192, "used_share": 0.11}])
    >>> sw.advise(sw.Policy(release="25.7"), machines, jobs).table["request_memory_mib"].tolist()
    [1024]
    """
    if not isinstance(assumptions, Assumptions | None):
        raise InputError(f"{excerpt(assumptions)} is not a set of assumptions", "Make one with Assumptions(...)")
    pool, table, assumed = build_pool(policy, machines, policy), checked_jobs(jobs), assumptions or Assumptions()
    if not policy.config.release.has_request_memory:
        raise InputError(f"HTCondor {policy.release} has no request_memory to advise on", "Give 7.2 or a later release")
    columns = _checked_columns(by, table)
    found = advised(policy, pool, table, columns, assumed)
    clash = _clash(found, Testbed(policy, machines, table, [0], assumptions), pool)
    return Advice(
        **vars(found),
        inputs=Inputs.of(policy, machines, jobs).called_with(by=columns, assumptions=assumptions),
        verdict=f"{clash} {_verdict(found)}".lstrip(),
        clash=clash,
        notes=[*_notes(found, policy.config, assumed), *assumed_configs(policy), *doubts(table, pool)],
    )


def _checked_columns(by: str | Sequence[str], jobs: pd.DataFrame) -> list[str]:
    """As the table spells them. The cores always make groups."""
    usable = [name for name in jobs if name in _KNOWN_AT_SUBMIT or name not in (*JOB_COLUMNS, *COLUMNS)]
    choices = f"Choose from {first_few([name for name in usable if name != 'cpus'], 20)}"
    columns = []
    for given in by if isinstance(by, list | tuple) else [by]:
        name = native_name(given) if native_name(given) in jobs else column_named(jobs, str(given).strip())
        if name not in jobs:
            raise InputError(f"the jobs have no column {excerpt(given)} to group them by", choices)
        if name not in usable:
            raise InputError(f"jobs cannot be grouped by {excerpt(name)}, which does not name a kind of job", choices)
        if jobs[name].dtype == object and not jobs[name].map(pd.api.types.is_scalar).all():
            raise InputError(f"jobs cannot be grouped by {excerpt(name)}, which holds lists", choices)
        columns.append(name)
    columns = [name for name in dict.fromkeys(columns) if name != "cpus"]
    if (count := jobs.groupby([*columns, "cpus"], dropna=False).ngroups) > _MOST_GROUPS:
        raise InputError(f"that makes {count:,} groups, and the limit is {_MOST_GROUPS:,}", "Group by fewer columns")
    return columns


def _clash(advice: Advised, today: Testbed, pool: Pool) -> str:
    """Jobs that stay within their slots can fill only an overcommitted pool past its RAM."""
    if (
        not (advice.table["reason"] == "").any()
        or (pool.machines["total_memory_mib"] <= pool.machines["ram_mib"]).all()
    ):
        return ""
    today = replace(today, jobs=today.jobs.nlargest(_MOST_REPLAYED, "submit_s").sort_index())
    before, after = (each.risk_of(today.today) for each in (today, replace(today, jobs=advice.followed(today.jobs))))
    if after <= before + _SLIGHT_RISK:
        return ""
    return (
        f"Lower the overcommit first: if users follow the advice, machines may be out of RAM for "
        f"{rough_percent(after)} of the time, against {rough_percent(before)} today."
    )


def _verdict(advice: Advised) -> str:
    given, groups = advice.table[advice.table["reason"] == ""], counted(len(advice.table), "group")
    if given.empty:
        return "Keep today's requests: advice is withheld for every group."
    judged = advice.outcomes[advice.outcomes["is_later"] & (advice.outcomes["row"] < len(given))]
    saved, today = judged["saved_gib_hours"].sum(), judged["today_gib_hours"].sum()
    retried = f"{rough_percent(judged['is_retried'].mean())} of them" if judged["is_retried"].any() else "none of them"
    return (
        f"There is advice for {len(given):,} of {groups} of like jobs. It was tested on "
        f"{counted(len(judged), 'later job')}. They would reserve {rough_percent(abs(saved) / today)} "
        f"{'less' if saved >= 0 else 'more'} memory than today ({amount(abs(saved))} GiB-hours), and {retried} would "
        f"retry.{outgrown(judged)}"
    )


def outgrown(outcomes: pd.DataFrame) -> str:
    """Why advice may be to ask for more. A sentence to append, or nothing."""
    is_outgrown = outcomes.eval("peak_mib > today_mib or (is_lower_bound and peak_mib == today_mib)")
    if is_outgrown.mean() < _FEW_OUTGROWN:
        return ""
    return f" Today {rough_percent(is_outgrown.mean())} of them need more than they ask for."


def _notes(advice: Advised, config: Config, assumptions: Assumptions) -> list[str]:
    enforcement, notes = advice.enforcement, []
    if enforcement.retry == NO_RETRY:
        notes.append(
            "One request must fit all of a group's jobs. Retries would allow a smaller one. For those, every machine "
            "must put a job on hold when it outgrows its slot, as `CGROUP_MEMORY_LIMIT_POLICY` does. And no rule may "
            "forbid a new start."
        )
    else:
        notes.append(f"A killed attempt is counted as {assumptions.limit_passed_at:.0%} of the job's run time.")
        cores = advice.table["cpus"].to_numpy()[advice.outcomes["row"]]
        if (core_hours := advice.outcomes["killed_hours"] @ cores) > 0:
            notes.append(f"On the later jobs, killed attempts would take {amount(core_hours)} more core-hours.")
    if enforcement.retry == BY_RELEASE:
        cause = "does not act on this pool's holds" if config.release.has_memory_retries else "needs HTCondor 25.2"
        notes.append(f"`retry_request_memory` {cause}, so a retry is written with `periodic_release`.")
    if enforcement.usable_share < 1:
        notes.append(f"The pool can stop a job above {enforcement.usable_share:.0%} of its slot. Sizes allow for that.")
    if bounds := int(advice.outcomes["is_lower_bound"].sum()):
        notes.append(
            f"The peak is only a lower bound for {counted(bounds, 'job')}. Such a job is taken to need 1 to 4 times "
            "its peak."
        )
    if reason := obstacle(advice, config):
        notes.append(reason)
    elif unquotable := int(((advice.table["reason"] == "") & ~is_quotable(advice)).sum()):
        notes.append(f"The job transform leaves out {counted(unquotable, 'group')} whose name a config cannot quote.")
    is_given = advice.table["reason"] == ""
    if is_given.any() and not reason and (read := [f"`{name}`" for name in advice.by if name not in ATTRIBUTES]):
        notes.append(f"The job transform acts only on jobs that have {listed(read)} when they are submitted.")
    requests = advice.outcomes[advice.outcomes["is_later"]].groupby("row")["today_mib"].nunique()
    if mixed := int((~is_given[requests.index[requests > 1]]).sum()):
        notes.append(
            f"In {counted(mixed, 'group')} with no advice, jobs ask for several sizes today, and so may be of several "
            "kinds. Group them by another column too, such as `JobBatchName`."
        )
    return notes
