"""Synthetic pools to try Slotwise on. Each name has an inventory, a job mix and a policy."""

from pathlib import Path

import pandas as pd

from slotwise.errors import InputError, excerpt
from slotwise.inputs.readers import read_jobs, read_machines
from slotwise.policy.policy import Policy

DESCRIPTIONS = {
    "campus": "campus pool",
    "library": "300 library PCs",
    "overcommit": "32-core nodes",
    "grid": "1,000-node grid",
    "gpu": "GPU pool",
}
DEFAULT = "campus"
RELEASE = "25.7"

_PACKAGE = Path(__file__).resolve().parents[1]
_DATA = _PACKAGE / "_bundled" / "data" if (_PACKAGE / "_bundled").exists() else _PACKAGE.parents[1] / "data"


def names() -> list[str]:
    return list(DESCRIPTIONS)


def machines(name: str = DEFAULT) -> pd.DataFrame:
    """A synthetic inventory."""
    return read_machines(_path("machines", name, ".csv"))


def jobs(name: str = DEFAULT) -> pd.DataFrame:
    """A synthetic job history that suits the inventory of the same name."""
    return read_jobs(_path("jobs", name, ".csv.gz"))


def policy(name: str = DEFAULT, release: str = RELEASE) -> Policy:
    """The policy that the sample pool runs today."""
    return Policy.read(_path("policies", name, ".conf"), release)


def _path(folder: str, name: str, ending: str) -> Path:
    if name not in DESCRIPTIONS:
        raise InputError(f"there is no sample called {excerpt(name)}", f"Choose from {', '.join(DESCRIPTIONS)}")
    return _DATA / folder / (name + ending)
