"""Config text, files and folders to statements. Nothing that a config names is ever run."""

import re
from collections.abc import Iterator
from pathlib import Path

from slotwise.errors import InputError, Place, excerpt
from slotwise.files import read_text
from slotwise.policy.config import Config
from slotwise.policy.macros import KEPT_DOLLAR
from slotwise.policy.releases import Release
from slotwise.policy.statements import Assignment, Conditional, Failure, Omission, Statement
from slotwise.policy.templates import used

MAX_NESTING = 20
MAX_FILES = 2000
KNOB_NAME = r"[A-Za-z_][\w.]*"

_Lines = Iterator[tuple[Place, str]]
_ASSIGNMENT = re.compile(rf"({KNOB_NAME})\s*(@=|=|:)\s*(.*)")
_BRANCH = re.compile(r"(if|elif|else|endif)\b(?!\s*[=:.])\s*(.*)", re.IGNORECASE)
_USE = re.compile(r"use\s+(\w+)\s*:\s*(.*)", re.IGNORECASE)
_DIRECTIVE = re.compile(r"(include|error|warning)\b([^:=]*):\s*(.*)", re.IGNORECASE)
_DUMP_HEADER = re.compile(
    r"^# (Configuration from|condor_config_val \$|Parameters with names that match)", re.MULTILINE
)
_SKIPPED_FILE = re.compile(r"[.#].*|.*(~|\.rpmsave|\.rpmnew|\.dpkg-\w+)")
_GIVE_A_DUMP = "Slotwise never runs programs: give it the output of `condor_config_val -dump` instead"


class ConfigReader:
    """Collects statements in the order in which HTCondor reads them."""

    def __init__(self, release: Release) -> None:
        self.statements: list[Statement] = []
        self._so_far = Config((), release, {})
        self._files_read = 0

    def read_root(self, path: Path) -> None:
        """A folder of config files, or one file and then the local files and folders that it names."""
        if path.is_dir():
            self._read_folder(path)
            return
        text = self._text_of(path)
        self.add(text, path)
        if _DUMP_HEADER.search(text):  # A dump already holds what its local files set.
            return
        for knob in ("LOCAL_CONFIG_DIR", "LOCAL_CONFIG_FILE"):
            self._read_local(knob, path.parent)

    def add(self, text: str, path: Path | None = None) -> None:
        for statement in self._file(text, path, 0):
            self._so_far.run([statement])
            self.statements.append(statement)

    def _read_folder(self, folder: Path) -> None:
        for path in sorted(folder.iterdir(), key=lambda path: path.name):
            if path.is_file() and not _SKIPPED_FILE.fullmatch(path.name):
                self.add(self._text_of(path), path)

    def _read_local(self, knob: str, folder: Path) -> None:
        names, place = self._so_far.text(knob) or "", self._so_far.place(knob)
        if names.rstrip().endswith("|"):
            raise InputError(f"{knob} names a program", _GIVE_A_DUMP, place)
        for name in names.replace(",", " ").split():
            path = folder / name
            if path.is_dir():
                self._read_folder(path)
            elif path.is_file():
                self.add(self._text_of(path), path)
            else:
                self.statements.append(Omission(f"# {knob} names {name}", "it is not here, so it was not read", place))

    def _text_of(self, path: Path) -> str:
        self._files_read += 1
        if self._files_read > MAX_FILES:
            raise InputError(f"the config has more than {MAX_FILES:,} files", "Give a dump of it", Place(str(path)))
        return read_text(path)

    def _file(self, text: str, path: Path | None, depth: int) -> Iterator[Statement]:
        name = str(path) if path else None
        lines = (
            (Place(name, number), line.strip()) for number, line in enumerate(text.lstrip("\ufeff").splitlines(), 1)
        )
        for place, line in _logical_lines(lines):
            yield from self._statement(place, line, lines, depth)

    def _statement(self, place: Place, line: str, lines: _Lines, depth: int) -> Iterator[Statement]:
        if depth > MAX_NESTING:
            raise InputError(f"`if` and `include` nest more than {MAX_NESTING} deep", "Look for a loop", place)
        if branch := _BRANCH.fullmatch(line):
            if branch[1].lower() != "if":
                raise InputError(f"`{branch[1]}` has no `if`", "Add the `if`, or remove this line", place)
            yield self._conditional(place, branch[2], lines, depth)
        elif use := _USE.fullmatch(line):
            yield from used(use[1], use[2], place)
        elif directive := _DIRECTIVE.fullmatch(line):
            if directive[1].lower() == "include":
                yield from self._included(place, directive[2].lower(), directive[3], depth)
            elif directive[1].lower() == "error":
                yield Failure(f"the config stops with {excerpt(directive[3])}", "Remove what leads to this line", place)
        elif assignment := _ASSIGNMENT.fullmatch(line):
            name, sign, value = assignment.groups()
            yield Assignment(name, _block(value, lines, place) if sign == "@=" else value, place)
        else:
            raise InputError(f"{excerpt(line)} is not a config line", "Write `NAME = value`, or put # before it", place)

    def _conditional(self, place: Place, condition: str, lines: _Lines, depth: int) -> Conditional:
        arms: list[list[Statement]] = [[]]
        for inner_place, line in _logical_lines(lines):
            branch = _BRANCH.fullmatch(line)
            keyword = branch[1].lower() if branch else ""
            if keyword == "else" and len(arms) == 1:
                arms.append([])
            elif branch and keyword == "elif" and len(arms) == 1:
                return Conditional(
                    condition, tuple(arms[0]), (self._conditional(inner_place, branch[2], lines, depth),), place
                )
            elif keyword == "endif":
                return Conditional(condition, tuple(arms[0]), tuple(arms[1]) if arms[1:] else (), place)
            else:
                arms[-1].extend(self._statement(inner_place, line, lines, depth + 1))
        raise InputError("this `if` has no `endif`", "Add one", place)

    def _included(self, place: Place, options: str, source: str, depth: int) -> Iterator[Statement]:
        if "command" in options or source.endswith("|"):
            yield Failure("this `include` names a program", _GIVE_A_DUMP, place)
            return
        name = self._so_far.expanded(source)
        path = Path(place.file or ".").parent / name
        if KEPT_DOLLAR in name:
            yield Omission(f"include {options.strip()} : {source}", "the file differs between machines", place)
        elif path.is_file():
            yield from self._file(self._text_of(path), path, depth + 1)
        elif "ifexist" not in options:
            yield Failure(f"the included file {excerpt(name, 200)} is missing", "Copy it here, or give a dump", place)


def _logical_lines(lines: _Lines) -> _Lines:
    """Lines without comments, joined where they end in a backslash."""
    for place, line in lines:
        if line.startswith("#"):
            continue
        while line.endswith("\\"):
            line = line[:-1] + next((more for _, more in lines if not more.startswith("#")), "")
        if line.strip():
            yield place, line.strip()


def _block(tag: str, lines: _Lines, place: Place) -> str:
    body: list[str] = []
    for _, line in lines:
        if line == f"@{tag}":
            return "\n".join(body)
        if not line.startswith("#"):
            body.append(line)
    raise InputError(f"`@={tag}` is never closed", f"End the value with a line that reads `@{tag}`", place)
