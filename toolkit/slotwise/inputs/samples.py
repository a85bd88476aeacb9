"""Synthetic pools to try Slotwise on. Each name has an inventory, a job mix and a policy."""

import tomllib
from dataclasses import replace
from pathlib import Path

import pandas as pd

from slotwise.bundled import DATA
from slotwise.errors import InputError, excerpt
from slotwise.inputs.readers import read_jobs, read_machines
from slotwise.policy.policy import Policy

DESCRIPTIONS = {
    "campus": "campus pool",
    "library": "300 library PCs",
    "overcommit": "32-core nodes",
    "grid": "1,000-node grid",
    "gpu": "GPU pool",
    "groups": "three groups with quotas",
}
DEFAULT = "campus"
RELEASE = "25.7"


def names() -> list[str]:
    """The synthetic pools.

    Returns:
        Their names.

    >>> import slotwise as sw
    >>> "campus" in sw.samples.names()
    True
    """
    return list(DESCRIPTIONS)


def machines(name: str = DEFAULT) -> pd.DataFrame:
    """A synthetic inventory.

    Args:
        name: one of `names()`.

    Returns:
        A machines table.

    >>> import slotwise as sw
    >>> sw.samples.machines("library")["count"].tolist()
    [300]
    """
    return _marked(read_machines(_path("machines", name, ".csv")), name)


def jobs(name: str = DEFAULT) -> pd.DataFrame:
    """A synthetic job history that suits the inventory of the same name.

    Args:
        name: one of `names()`.

    Returns:
        A jobs table.

    >>> import slotwise as sw
    >>> "vm_memory_mib" in sw.samples.jobs("library")
    True
    """
    return _marked(read_jobs(_path("jobs", name, ".csv.gz")), name)


def policy(name: str = DEFAULT, release: str = RELEASE) -> Policy:
    """The policy that a sample pool runs today.

    Args:
        name: one of `names()`.
        release: an HTCondor version, such as "25.7".

    Returns:
        A Policy.

    >>> import slotwise as sw
    >>> sw.samples.policy("library").expand("JOB_DEFAULT_REQUESTMEMORY")
    '512'
    """
    return Policy.read(_path("policies", name, ".conf"), release)


def proposal(name: str = DEFAULT, release: str = RELEASE) -> Policy:
    """That policy with a change that is worth trying on the sample.

    Args:
        name: one of `names()`.
        release: an HTCondor version, such as "25.7".

    Returns:
        A Policy.

    >>> import slotwise as sw
    >>> list(sw.samples.policy("library").diff(sw.samples.proposal("library")))
    ['VM_MEMORY']
    """
    change = Policy.read(_path("proposals", name, ".conf"), release)
    today = policy(name, release)
    return replace(today, statements=today.statements + change.statements)


def cases() -> dict[str, str]:
    """Questions that admins put to the HTCondor mailing lists.

    Returns:
        Each one's title, by name.

    >>> import slotwise as sw
    >>> len(sw.samples.cases())
    5
    """
    return {name: entry["title"] for name, entry in _case_entries().items()}


def case(name: str) -> tuple[Policy, pd.DataFrame, pd.DataFrame]:
    """The inputs of one of those questions.

    Args:
        name: a key of `cases()`.

    Returns:
        Its policy under its own release, its machines, and synthetic jobs like those that it tells of.

    >>> import slotwise as sw
    >>> today, machines, jobs = sw.samples.case("overcommit-restart")
    >>> today.release
    '8.2.6'
    """
    if name not in cases():
        raise InputError(f"there is no case called {excerpt(name)}", f"Choose from {', '.join(cases())}")
    folder = DATA / "cases" / name
    today = Policy.read(folder / "policy.conf", _case_entries()[name]["release"])
    return today, read_machines(folder / "machines.csv"), read_jobs(folder / "jobs.csv")


def _case_entries() -> dict[str, dict[str, str]]:
    return tomllib.loads((DATA / "cases" / "cases.toml").read_text(encoding="utf-8"))


def _marked(table: pd.DataFrame, name: str) -> pd.DataFrame:
    table.attrs |= {"sample": name, "notes": ["The sample's machines and jobs are synthetic."]}
    return table


def _path(folder: str, name: str, ending: str) -> Path:
    if name not in DESCRIPTIONS:
        raise InputError(f"there is no sample called {excerpt(name)}", f"Choose from {', '.join(DESCRIPTIONS)}")
    return DATA / folder / (name + ending)
