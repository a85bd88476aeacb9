"""The jobs as the accountant sees them: whom each is charged to, and the limits that it counts against."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from slotwise.classad.columns import groups
from slotwise.classad.vm import Array
from slotwise.figures import counted
from slotwise.inputs.accounting import ASSIGNED_SUBMITTER, submitter_names
from slotwise.model.submitted import column_named
from slotwise.policy.config import Config
from slotwise.rules.negotiator import limits
from slotwise.rules.negotiator.accountant import is_nice, priority_factor
from slotwise.rules.negotiator.groups import GroupTree, read_groups
from slotwise.rules.negotiator.quotas import BEST_PRIORITY, ROOT


@dataclass(frozen=True)
class Submitters:
    tree: GroupTree
    table: pd.DataFrame
    """A row for each submitter: name, group (its place in the tree), factor, ceiling, and priority at the start."""
    of_job: Array
    """Each job's row in that table."""
    limit_texts: list[str]
    """The jobs' distinct concurrency limits. The first is empty."""
    limits_of_job: Array
    schedd_of_job: Array
    """A number from 0. It is 0 for all unless schedds have a limit."""
    notes: list[str]

    def quota_groups(self, rows: Array) -> Array:
        """The names of the groups to which these jobs are charged."""
        names = pd.array([group.name for group in self.tree.groups], "str")
        return names.take(self.table["group"].to_numpy()[self.of_job[rows]])


def submitters_of(config: Config, jobs: pd.DataFrame) -> Submitters:
    """`jobs` is a checked table as the schedd holds it."""
    tree, assigned = read_groups(config), jobs.get(ASSIGNED_SUBMITTER)
    kinds, firsts = groups(len(jobs), [jobs[name] for name in ("user", "group", ASSIGNED_SUBMITTER) if name in jobs])
    codes, names = pd.factorize(submitter_names(jobs.iloc[firsts]))
    of_job = codes.astype(np.int32)[kinds]
    names = names.tolist()
    group_of = np.array([tree.index_of(name) for name in names])

    def recorded(column: str, otherwise: Array | float) -> Array:
        """What condor_userprio said of a submitter does not hold for another whom a transform puts in their place."""
        if column not in jobs:
            return np.broadcast_to(otherwise, len(names))
        cells = (jobs[column] if assigned is None else jobs[column].where(assigned.isna())).groupby(of_job).last()
        return np.where(cells.isna(), otherwise, cells)

    alike, examples = groups(len(names), [group_of, np.array([is_nice(name) for name in names])])
    factors = np.array([priority_factor(config, names[row], tree.groups[group_of[row]]) for row in examples], float)
    table = pd.DataFrame(
        {
            "name": names,
            "group": group_of,
            "factor": recorded("priority_factor", factors[alike]),
            "ceiling": np.floor(recorded("submitter_ceiling", math.inf)),
            "priority": np.maximum(recorded("submitter_priority", 0.0), BEST_PRIORITY),
        }
    )
    texts, limits_of_job = _limits(jobs)
    schedd_of_job = _schedds(config, jobs)
    notes = _notes(config, tree, table, schedd_of_job)
    return Submitters(tree, table, of_job, texts, limits_of_job, schedd_of_job, notes)


def job_priorities(jobs: pd.DataFrame) -> Array | None:
    """JobPrio, which a transform may have set, or else `priority`. None if the table has neither."""
    columns = [jobs[name] for name in (column_named(jobs, "JobPrio"), "priority") if name in jobs]
    if not columns:
        return None
    own, plain = (pd.to_numeric(column, errors="coerce") for column in (columns[0], columns[-1]))
    return own.fillna(plain).fillna(0).to_numpy(np.float64)


def _limits(jobs: pd.DataFrame) -> tuple[list[str], Array]:
    given = jobs.get("concurrency_limits", jobs.get(column_named(jobs, "ConcurrencyLimits")))
    if given is None:
        return [""], _zeros(len(jobs))
    codes, texts = pd.factorize(given)
    numbers, forms = pd.factorize(pd.Series(["", *(limits.normal_form(str(text)) for text in texts)]))
    return list(forms), numbers[codes + 1]


def _schedds(config: Config, jobs: pd.DataFrame) -> Array:
    """A history of several schedds has job names such as ap1#12.0."""
    if limits.max_jobs_running(config) == math.inf or jobs["job"].dtype.kind in "iu":
        return _zeros(len(jobs))
    return pd.factorize(jobs["job"].str.replace(r"(?s)(^|#)[^#]*$", "", regex=True))[0]


def _zeros(length: int) -> Array:
    return np.broadcast_to(np.int64(0), length)


def _notes(config: Config, tree: GroupTree, table: pd.DataFrame, schedd_of_job: Array) -> list[str]:
    notes = []
    if len(tree.groups) > 1 and (table["group"] == ROOT).all():
        notes.append("No job is in a group of GROUP_NAMES, so all share what the groups' quotas leave unused.")
    if len(tree.groups) > 1 and not config.boolean("NEGOTIATOR_USE_SLOT_WEIGHTS"):
        notes.append("Without slot weights HTCondor hands out the fractions of quotas in turn. The replay drops them.")
    if limits.max_jobs_running(config) < math.inf:
        schedds = counted(int(schedd_of_job.max()) + 1, "schedd")
        notes.append(f"{limits.MAX_RUNNING} holds for each schedd, and the jobs are taken to come from {schedds}.")
    return notes
