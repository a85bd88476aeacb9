"""A study in one file, which opens to the same figures. docs/formats.md describes the file."""

import hashlib
import io
import itertools
import json
import zipfile
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import pandas as pd

from slotwise.errors import InputError, Place
from slotwise.files import ReadFile
from slotwise.inputs.table_source import fingerprint
from slotwise.inputs.tables import CHECKS
from slotwise.model.assumptions import Assumptions
from slotwise.policy.policy import Policy
from slotwise.policy.sources import Source
from slotwise.policy.statements import (
    Anachronism,
    Assignment,
    Conditional,
    Failure,
    Include,
    Omission,
    Scope,
    Statement,
    Use,
    config_lines,
)
from slotwise.progress import working
from slotwise.results import Scenario, files_behind
from slotwise.saving import AnyPath, as_path, write_whole
from slotwise.studies.compare import Comparison, compare

FORMAT, VERSION = "slotwise-study", 1
MAX_UNPACKED_BYTES = 2**32
INDEX = "study.json"
_STATEMENTS = {kind.__name__: kind for kind in (Assignment, Conditional, Use, Include, Failure, Omission, Anachronism)}
_field_types = cache(get_type_hints)


@dataclass(frozen=True, eq=False)
class Study:
    """A baseline and a proposal with their inputs, and all else that decides their comparison."""

    baseline: Scenario
    proposal: Scenario
    seed: int = 0
    seeds: int = 10
    presume_default: bool = True
    assumptions: Assumptions = field(default_factory=Assumptions)
    _opened_from: tuple[str, ...] = field(default=(), kw_only=True, repr=False)
    """The file that it, or the study of which it is a changed copy, was opened from."""
    _file: ReadFile | None = field(default=None, init=False, repr=False)
    """The one that it was opened from. A changed copy has none."""
    _fingerprints: tuple[int, ...] = field(default=(), init=False, repr=False)
    """Of its tables at that time, since those can be changed in place."""

    @classmethod
    def of(cls, result: Comparison) -> "Study":
        """All that decided a comparison.

        Args:
            result: what `compare` gave.

        Returns:
            A Study.

        >>> import slotwise as sw
        >>> today, machines, jobs = sw.samples.case("overcommit-restart")
        >>> result = sw.compare(today, today.updated(MEMORY=64_000), machines, jobs, seeds=2)
        >>> sw.Study.of(result).seeds
        2
        """
        policies, tables, options = result.inputs.policies, result.inputs.tables, result.inputs.options
        baseline = Scenario(policies["baseline"], tables["machines"], tables["jobs"])
        proposal = Scenario(policies["config"], *(tables.get(f"new-{kind}", tables[kind]) for kind in CHECKS))
        return cls(
            baseline, proposal, options["seed"], options["seeds"], result.presume_default, result.baseline.assumptions
        )

    def compare(self) -> Comparison:
        """Make the comparison again.

        Returns:
            A Comparison, with the same figures each time.

        >>> import slotwise as sw
        >>> today, machines, jobs = sw.samples.case("overcommit-restart")
        >>> result = sw.compare(today, today.updated(MEMORY=64_000), machines, jobs, seeds=2)
        >>> sw.Study.of(result).compare().table.equals(result.table)
        True
        """
        result = compare(
            self.baseline,
            self.proposal,
            seed=self.seed,
            seeds=self.seeds,
            presume_default=self.presume_default,
            assumptions=self.assumptions,
        )
        if self._file and self._fingerprints == tuple(map(fingerprint, self._tables)):
            return replace(result, inputs=replace(result.inputs, saved_study=self._file))
        return result

    @property
    def _tables(self) -> list[pd.DataFrame]:
        found = self.baseline.machines, self.baseline.jobs, self.proposal.machines, self.proposal.jobs
        return list({id(table): table for table in found}.values())

    def save(self, path: AnyPath) -> None:
        """Write the study to one file. It holds the names and the whole configs, as they are.

        Args:
            path: where to. A file that the study was read from is refused.

        >>> import slotwise as sw
        >>> today, machines, jobs = sw.samples.case("overcommit-restart")
        >>> result = sw.compare(today, today.updated(MEMORY=64_000), machines, jobs, seeds=2)
        >>> sw.Study.of(result).save("march.slotwise")
        """
        files = files_behind([self.baseline.policy, self.proposal.policy], self._tables)
        write_whole(as_path(path), self.as_bytes(), [*files, *self._opened_from])

    @working("Saving")
    def as_bytes(self) -> bytes:
        index: dict[str, Any] = {"format": FORMAT, "version": VERSION, "seed": self.seed, "seeds": self.seeds}
        index |= {"presume_default": self.presume_default, "assumptions": asdict(self.assumptions)}
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for side, scenario in (("baseline", self.baseline), ("proposal", self.proposal)):
                index[side] = {"policy": _policy_entry(scenario.policy)}
                for kind, checked in CHECKS.items():
                    table = getattr(scenario, kind)
                    is_shared = side == "proposal" and table.equals(getattr(self.baseline, kind))
                    index[side][kind] = index["baseline"][kind] if is_shared else f"{side}-{kind}.parquet"
                    if not is_shared:
                        archive.writestr(index[side][kind], _as_parquet(checked(table), kind))
            archive.writestr(INDEX, json.dumps(index, indent=1, default=int))
        return content.getvalue()

    @classmethod
    @working("Opening")
    def open(cls, path: AnyPath) -> "Study":
        """Read a saved study, also one that an earlier Slotwise wrote.

        Args:
            path: a file that `save` wrote.

        Returns:
            A Study.

        >>> import slotwise as sw
        >>> today, machines, jobs = sw.samples.case("overcommit-restart")
        >>> result = sw.compare(today, today.updated(MEMORY=64_000), machines, jobs, seeds=2)
        >>> sw.Study.of(result).save("april.slotwise")
        >>> sw.Study.open("april.slotwise").proposal.policy.expand("MEMORY")
        '64000'
        """
        place = Place(str(file := as_path(path)))
        try:
            with file.open("rb") as stream, zipfile.ZipFile(stream) as archive:
                study = cls._read(archive, place)
                stream.seek(0)
                checksum = hashlib.file_digest(stream, "sha256").hexdigest()
            study = replace(study, _opened_from=(str(file.absolute()),))
            object.__setattr__(study, "_file", ReadFile(str(file.absolute()), checksum))
            object.__setattr__(study, "_fingerprints", tuple(map(fingerprint, study._tables)))
            return study
        except InputError as error:
            raise InputError(error.cause, error.next_step, place) from None
        except FileNotFoundError:
            raise InputError("cannot be read (No such file)", "Check the path", place) from None
        except (OSError, zipfile.BadZipFile, ValueError, KeyError, TypeError, RecursionError, NotImplementedError):
            raise InputError("is no saved study, or is damaged", "Give a file that Study.save wrote", place) from None

    @classmethod
    def _read(cls, archive: zipfile.ZipFile, place: Place) -> "Study":
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB", "Save a shorter history")
        index = json.loads(archive.read(INDEX))
        if index["format"] != FORMAT or index["version"] != VERSION:
            raise InputError("it was saved by a later Slotwise", "Upgrade Slotwise")
        sides = index["baseline"], index["proposal"]
        tables = {
            name: pd.read_parquet(io.BytesIO(archive.read(name)))
            for name in {side[kind] for side in sides for kind in CHECKS}
        }
        baseline, proposal = (
            Scenario(_policy_from(side["policy"]), tables[side["machines"]], tables[side["jobs"]]) for side in sides
        )
        return cls(
            baseline,
            proposal,
            index["seed"],
            index["seeds"],
            index["presume_default"],
            Assumptions(**index["assumptions"]),
        )


def _policy_entry(policy: Policy) -> dict[str, Any]:
    parts = [
        {"role": scope.role, "class": scope.machine_class, "text": "\n".join(config_lines(statements))}
        for scope, statements in itertools.groupby(policy.statements, lambda statement: statement.scope)
    ]
    as_read = {"statements": _as_json(policy.statements), "sources": _as_json(policy.sources)}
    as_read["class_members"] = _as_json(policy.class_members)
    return {"release": policy.release, "parts": parts, "classes": policy.execute_classes, **as_read}


def _policy_from(entry: dict[str, Any]) -> Policy:
    if "statements" in entry:
        statements = _from_json(entry["statements"], tuple[Statement, ...])
        sources = _from_json(entry["sources"], tuple[Source, ...])
        members = _from_json(entry.get("class_members", []), tuple[tuple[str, str], ...])
        return Policy(entry["release"], statements, _from_json(entry["classes"], tuple[str, ...]), sources, members)
    parts = [(Scope(part["role"], part["class"]), part["text"]) for part in entry["parts"]]
    return Policy.of_parts(parts, entry["release"], tuple(entry["classes"]))


def _as_json(value: Any) -> Any:
    if is_dataclass(value):
        entry = {each.name: _as_json(getattr(value, each.name)) for each in fields(value)}
        return {"kind": type(value).__name__, **entry} if isinstance(value, Statement) else entry
    return [_as_json(item) for item in value] if isinstance(value, tuple) else value


def _from_json(value: Any, kind: Any) -> Any:
    """The value as its annotation has it. What does not fit raises KeyError, TypeError or ValueError."""
    if get_origin(kind) is UnionType:
        return None if value is None else _from_json(value, get_args(kind)[0])
    if get_origin(kind) is tuple:
        kinds = [get_args(kind)[0]] * len(value) if ... in get_args(kind) else get_args(kind)
        return tuple(itertools.starmap(_from_json, zip(value, kinds, strict=True)))
    if kind is Statement:
        kind = _STATEMENTS[value["kind"]]
    if is_dataclass(kind) and isinstance(kind, type):
        # A field that came after the file was saved has a default.
        known = {name: each for name, each in _field_types(kind).items() if name in value}
        return kind(**{name: _from_json(value[name], each) for name, each in known.items()})
    if issubclass(kind, tuple):
        return kind(*itertools.starmap(_from_json, zip(value, _field_types(kind).values(), strict=True)))
    if not isinstance(value, kind):
        raise TypeError(kind)
    return value


def _as_parquet(table: pd.DataFrame, kind: str) -> bytes:
    try:
        return table.to_parquet(index=False, compression="zstd")
    except (ValueError, TypeError, NotImplementedError) as error:
        raise InputError(f"the {kind} table cannot be saved ({error.args[-1]})", "Give that column one type") from None
