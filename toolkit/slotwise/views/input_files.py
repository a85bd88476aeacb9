"""What each input of a result has to do with the files that it was read from."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from slotwise.errors import InputError
from slotwise.files import ReadFile, checksummed, is_hidden
from slotwise.inputs import samples
from slotwise.inputs.presence import with_presence
from slotwise.inputs.site_files import files_under
from slotwise.inputs.table_source import TableSource, fingerprint
from slotwise.policy.policy import Policy
from slotwise.policy.statements import POOL, Scope
from slotwise.saving import as_path, files_named
from slotwise.studies.site.read import policy_again

_unchanged: ContextVar[dict[ReadFile, bool]] = ContextVar("unchanged")


@contextmanager
def each_summed_once() -> Iterator[None]:
    """The config, the machines and the jobs of a site all ask after its history, which can hold gigabytes."""
    token = _unchanged.set({})
    try:
        yield
    finally:
        _unchanged.reset(token)


@dataclass(frozen=True)
class Provenance:
    paths: list[tuple[Scope, str]] = field(default_factory=list)
    """What the reader was given. Empty for an input that came from no file."""
    files: list[ReadFile] = field(default_factory=list)
    """Empty too if the input is no longer what they hold."""
    is_on_disk: bool = True
    """Whether the paths still lead to just those files, with those checksums."""
    sample: str | None = None
    columns: dict[str, str | None] = field(default_factory=dict)
    as_read: Policy | None = None
    """A policy without the lines that were set after it was read."""
    site: str | None = None
    """The path of the site that it is from. That is the first of `paths`, and any others are configs laid over it."""
    is_uploaded: bool = False


def of_file(file: ReadFile) -> Provenance:
    path = Path(file.path)
    here = ReadFile(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path), file.sha256)
    return Provenance([(POOL, here.path)], [here], _is_unchanged(here))


def of_table(table: pd.DataFrame, jobs: pd.DataFrame | None = None) -> Provenance:
    """For machines, `jobs` are those from which the command would work out their stays."""
    if not (source := TableSource.kept_in(table)):
        return Provenance()
    paths = [(POOL, _from_here(source.folder, path)) for path in source.paths]
    if not (source.describes(table) and _has_the_commands_stays(table, source, jobs)):
        return Provenance(paths)
    files = [ReadFile(_from_here(source.folder, file.path), file.sha256) for file in source.files]
    if source.is_site:
        return Provenance(paths, files, _is_site_unchanged(paths[0][1], files), site=paths[0][1])
    there = {str(file) for _, path in paths for file in files_named(Path(path)) if file.is_file()}
    are_more = any(not is_hidden(file) for file in there - {file.path for file in files})
    is_on_disk = not are_more and all(map(_is_unchanged, files))
    return Provenance(paths, files, is_on_disk, table.attrs.get("sample"), source.columns)


def _has_the_commands_stays(table: pd.DataFrame, source: TableSource, jobs: pd.DataFrame | None) -> bool:
    if source.is_site:
        return True
    if source.stays_from is not None:
        return jobs is not None and fingerprint(jobs) == source.stays_from
    return jobs is None or with_presence(table, jobs) is table


def of_policy(policy: Policy, release: str) -> Provenance:
    """`release` is the one under which the command would read it."""
    sources = policy.sources
    if not sources or not all(source.path for source in sources):
        return Provenance(as_read=Policy(release))
    count, site = sum(source.statement_count for source in sources), sources[0] if sources[0].site else None
    sources = tuple(source for source in sources if source is site or not source.site)
    paths = [(source.scope, _from_here(source.working_folder, source.path)) for source in sources]
    files = [
        ReadFile(_from_here(source.working_folder, path), sha256) for source in sources for path, sha256 in source.files
    ]
    as_read = replace(policy, statements=policy.statements[:count])
    in_site, site_path = (len(site.files), paths[0][1]) if site else (0, None)
    again = _read_again(paths[1:] if site else paths, release, files[in_site:])
    if again and site and _is_site_unchanged(paths[0][1], files[:in_site]):
        again = policy_again(site, paths[0][1], release).with_configs_of(again)
    elif site or not again:
        return Provenance(paths, files, is_on_disk=False, as_read=as_read, site=site_path)
    again = again.under(policy.release)
    if (as_read.statements, as_read.class_members) != (again.statements, again.class_members):
        return Provenance(paths)
    sample = next((name for name in samples.names() if paths == [(POOL, _sample_config(name))]), None)
    return Provenance(paths, files, sample=sample, as_read=again, site=site_path)


def _from_here(working_folder: str, path: str) -> str:
    return str(as_path(path) if Path(working_folder) == Path.cwd() else Path(working_folder, as_path(path)))


def _sample_config(name: str) -> str:
    return samples.policy(name).sources[0].path


def _is_unchanged(file: ReadFile) -> bool:
    """A pipe is never opened again."""
    known, path = _unchanged.get({}), Path(file.path)
    if file not in known:
        try:
            known[file] = file.path == os.devnull or (path.is_file() and checksummed(path) == file)
        except OSError:
            known[file] = False
    return known[file]


def _is_site_unchanged(path: str, files: list[ReadFile]) -> bool:
    return set(map(str, files_under(Path(path)))) == {file.path for file in files} and all(map(_is_unchanged, files))


def _read_again(paths: list[tuple[Scope, str]], release: str, files: list[ReadFile]) -> Policy | None:
    """None unless the paths still lead to just these files."""
    if not paths:
        return Policy(release)
    if not all(map(_is_unchanged, files)):
        return None
    keywords: dict[str, Any] = {}
    for scope, path in paths:
        if scope.machine_class:
            keywords.setdefault("execute", {})[scope.machine_class] = path
        else:
            keywords[scope.role or "path"] = path
    try:
        again = Policy.read(release=release, **keywords)
    except InputError:
        return None
    is_same = [file.sha256 for each in again.sources for file in each.files] == [file.sha256 for file in files]
    return again if is_same else None
