"""What the results of all studies have in common."""

import hashlib
import json
import math
import uuid
import weakref
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, is_dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from slotwise.errors import InputError
from slotwise.files import ReadFile
from slotwise.inputs.table_source import TableSource
from slotwise.policy.policy import Policy
from slotwise.saving import as_path


@dataclass(frozen=True, eq=False)
class Scenario:
    """A policy, the machines that run it, and the jobs that they get. It unpacks in that order."""

    policy: Policy
    machines: pd.DataFrame
    jobs: pd.DataFrame

    def __iter__(self) -> Iterator[Any]:
        return iter((self.policy, self.machines, self.jobs))


@dataclass(frozen=True, eq=False)
class Inputs:
    """What a result was made from. A report takes its checksums, and the names that it hides, from here."""

    policies: Mapping[str, Policy]
    tables: Mapping[str, pd.DataFrame]
    options: Mapping[str, Any]
    """The options of the study's subcommand, other than files."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """What else the study was called with, by keyword, such as `assumptions`."""
    submit_file: ReadFile | None = None
    saved_study: ReadFile | None = None
    """The file that all of it was opened from."""

    @classmethod
    def of(cls, policy: Policy | None, machines: Any, jobs: Any = None, **options: Any) -> "Inputs":
        tables = {name: table for name, table in {"machines": machines, "jobs": jobs}.items() if table is not None}
        baseline = options.pop("baseline", None)
        policies = {name: each for name, each in {"baseline": baseline, "config": policy}.items() if each is not None}
        return cls(policies, {name: table.copy(deep=False) for name, table in tables.items()}, options)

    def called_with(self, **arguments: Any) -> "Inputs":
        return replace(self, arguments=arguments)

    @property
    def files(self) -> list[str]:
        """The files, folders and patterns that were read."""
        others = [file.path for file in (self.submit_file, self.saved_study) if file]
        return [*files_behind(self.policies.values(), self.tables.values()), *others]

    def checksums(self) -> dict[str, str]:
        """Of each policy's text and each table's cells, whatever their files. A checkpoint is keyed on them."""
        texts = {name: str(policy) for name, policy in self.policies.items()}
        texts |= {
            name: table.to_csv(index=False, lineterminator="\n", float_format="%.15g")
            for name, table in self.tables.items()
        }
        return {name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()}


def files_behind(policies: Iterable[Policy], tables: Iterable[pd.DataFrame]) -> list[str]:
    """The files, folders and patterns that they were read from."""
    found: list[tuple[str, list[str], Iterable[Any]]]
    sources = [source for policy in policies for source in policy.sources]
    found = [(each.working_folder, [each.path, each.folder.path], each.files) for each in sources]
    found += [(each.folder, each.paths, each.files) for each in map(TableSource.kept_in, tables) if each]
    return [
        str(Path(folder, as_path(path)))
        for folder, paths, files in found
        for path in dict.fromkeys([*paths, *(file.path for file in files)])
        if path
    ]


_INPUTS_OF_TABLES: dict[str, Inputs] = {}


class Result:
    """Draws itself in a notebook and in a terminal, and hands out plain data."""

    study: ClassVar[str]
    """The name of its public call and subcommand."""
    parts: ClassVar[tuple[str, ...]]
    inputs: Inputs

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON would hold it."""
        return {name: as_plain(getattr(self, name)) for name in self.parts}

    def tables(self) -> dict[str, pd.DataFrame]:
        found = {}
        for name in self.parts:
            part = getattr(self, name)
            if isinstance(part, pd.DataFrame):
                found[name] = part
            elif isinstance(part, Result):
                found |= {f"{name}_{inner}": table for inner, table in part.tables().items()}
        return found

    def __repr__(self) -> str:
        return import_module("slotwise.views.terminal").as_plain_text(self)

    def _repr_html_(self) -> str:
        return import_module("slotwise.views.html").as_html(self)


@dataclass(frozen=True, eq=False, repr=False)
class Tabular(Result):
    """The result of a study that gives a plain DataFrame."""

    table: pd.DataFrame

    @property
    def study(self) -> str:  # type: ignore[override]
        return self.table.attrs["study"]

    @property
    def inputs(self) -> Inputs:  # type: ignore[override]
        return _INPUTS_OF_TABLES.get(self.table.attrs["token"]) or Inputs({}, {"machines": self.table}, {})

    def to_dict(self) -> dict[str, Any]:
        return {self.study: as_plain(self.table), "notes": self.table.attrs["notes"]}

    def tables(self) -> dict[str, pd.DataFrame]:
        return {self.study: self.table}


def as_result(value: object) -> Result:
    if isinstance(value, pd.DataFrame) and "study" in value.attrs:
        return Tabular(value)
    if not isinstance(value, Result):
        raise InputError(f"a {type(value).__name__} is not the result of a study", "Give one, such as that of compare")
    return value


def marked(table: pd.DataFrame, study: str, inputs: Inputs, notes: list[str]) -> pd.DataFrame:
    """A table that `as_result` can take. Its inputs stand apart, because pandas copies and stores `attrs`."""
    table.attrs |= {"study": study, "notes": notes, "token": (token := uuid.uuid4().hex)}
    _INPUTS_OF_TABLES[token] = inputs
    weakref.finalize(table, _INPUTS_OF_TABLES.pop, token)
    return table


def as_plain(value: Any) -> Any:
    """Lists, dicts, numbers and text."""
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, pd.DataFrame):
        return json.loads(value.to_json(orient="records", double_precision=15))
    if isinstance(value, Policy):
        return value.to_config()
    if is_dataclass(value) and not isinstance(value, type):
        return as_plain(asdict(value))
    if isinstance(value, Mapping):
        return {str(name): as_plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
