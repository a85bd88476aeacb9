"""Where a policy was read from, and where a new file would stand among those that HTCondor reads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import NamedTuple

from slotwise.classad.evaluator import evaluate
from slotwise.policy.statements import POOL, Scope

BUILT_IN = "<Default>"
"""What a dump names in place of a file for one of HTCondor's own defaults."""
ENVIRONMENT = "<Environment>"
"""What a dump names in place of a file for a knob that a _CONDOR_ variable sets."""

_CONTRIBUTING = re.compile(r"^# Contributing configuration file\(s\):\s*?\n((?:#[ \t]+.*\n?)*)", re.MULTILINE)
_FROM_A_DAEMON = re.compile(r"^# Configuration from \w+ on ", re.MULTILINE)
_SECTION = re.compile(r"# from (.+)")
_SET_AT = re.compile(r"\s*# at: (.+?)(?:, line \d+.*)?")


class ConfigFile(NamedTuple):
    path: str
    """As the `place` of its statements has it."""
    sha256: str


@dataclass(frozen=True)
class ConfigFolder:
    """The last folder that HTCondor reads, which is config.d at most sites, and what it reads after that."""

    path: str = ""
    """On the machines. Empty if the config does not say."""
    exists: bool = True
    """False for a condor_config that names no folder. Then every file is among `later_files`."""
    names: tuple[str, ...] = ()
    """Of the files in it, as far as they are known."""
    is_listed: bool = False
    """Whether those are all that HTCondor reads there."""
    excluded: str = ""
    """LOCAL_CONFIG_DIR_EXCLUDE_REGEXP, as it was when the folder was read."""
    later_files: tuple[str, ...] = ()
    unread_files: tuple[str, ...] = ()
    """Those that come later too, and whose lines are not known."""
    later_lines: tuple[tuple[int, str], ...] = ()
    """Each line of a dump that shows what a later file set, with that file."""


@dataclass(frozen=True)
class Source:
    """One path that `Policy.read` was given."""

    path: str
    """Empty for text that was given to `Policy.parse`, and that names files."""
    scope: Scope = POOL
    files: tuple[ConfigFile, ...] = ()
    """Each file that was read from it, included ones too, in order."""
    is_dump: bool = False
    folder: ConfigFolder = ConfigFolder()
    release: str = ""
    """Under which it was read."""
    statement_count: int = 0
    """How many of the policy's statements it gave. Those of all sources come first, and then any edits."""
    working_folder: str = ""
    """From which relative paths start."""
    site: str = ""
    """The folder or archive in which `read_site` found it. The first source is that itself, with all of its files."""
    lookalikes: int = 0
    """How many machines with no config of their own are taken to have this one, on the evidence of their slot ads."""


def is_excluded(name: str, pattern: str) -> bool:
    return bool(pattern) and evaluate("regexp(P, N)", {"P": pattern, "N": name}) is True


def folder_in_dump(text: str, folders: Sequence[str] | None, local_files: Sequence[str], excluded: str) -> ConfigFolder:
    """`folders` is the dump's LOCAL_CONFIG_DIR, or None without such a line. `local_files` is LOCAL_CONFIG_FILE."""
    origins = origins_in(text)
    listing = _CONTRIBUTING.search(text)
    named = [line[1:].strip() for line in listing[1].splitlines()] if listing else origins.values()
    # A template is no file, and no daemon reads the user_config of whoever took the dump.
    files = [file for file in dict.fromkeys(named) if not re.match(r"<|AUTO_USE_|.*/user_config$", file)]
    is_whole = "# Parameters with names that match" not in text
    is_listed = bool(listing) and not _FROM_A_DAEMON.search(text)  # A daemon lists by name, and only what counts.
    is_in_order = is_listed or (is_whole and not listing and not any(map(_SET_AT.fullmatch, text.splitlines())))
    if not is_in_order:  # -verbose names the files in the order of their knobs.
        files.sort(key=lambda file: (local_files.index(file) if file in local_files else -1, not _is_root(file)))
    parents = [PurePosixPath(file).parent for file in files]
    known = list(map(PurePosixPath, folders)) if folders else [each for each in parents if each.name == "config.d"]
    if not known and files and (is_whole or folders is not None):
        return ConfigFolder(exists=False, later_files=tuple(files), later_lines=_in(origins, [ENVIRONMENT]))

    if is_in_order:
        later = files[max((position for position, parent in enumerate(parents) if parent in known), default=0) + 1 :]
    else:  # Any other file may be one that a local file includes.
        later = [file for file in files if PurePosixPath(file).parent not in known and not _is_root(file)]
    if not listing:
        later += [file for file in local_files if file not in files and not (origins and is_whole)]
    folder = ConfigFolder(
        str(known[-1]) if known else "",
        names=tuple(PurePosixPath(file).name for file in files if [PurePosixPath(file).parent] == known[-1:]),
        is_listed=is_listed,
        excluded=excluded,
        later_files=tuple(later),
        later_lines=_in(origins, [*later, ENVIRONMENT]),
    )
    return folder if origins else replace(folder, unread_files=tuple(later))


def _is_root(file: str) -> bool:
    return PurePosixPath(file).name == "condor_config"


def origins_in(text: str) -> dict[int, str]:
    """By line, the file that set the knob on it. -summary has a heading for each file, and -verbose an `at`."""
    origins, section, last_knob = {}, None, 0
    for number, line in enumerate(text.splitlines(), 1):
        if heading := _SECTION.fullmatch(line):
            section = heading[1].strip()
        elif set_at := _SET_AT.fullmatch(line):
            origins[last_knob] = set_at[1]
        elif re.match(r"[\w.]+\s*@?=", line):
            last_knob = number
            if section:
                origins[number] = section
    return origins


def _in(origins: dict[int, str], files: Sequence[str]) -> tuple[tuple[int, str], ...]:
    return tuple((line, file) for line, file in origins.items() if file in files)
