"""Every submit command: those that go into the ad as they are, those passed over, and lines that do nothing."""

import difflib
import re
import tomllib
from fnmatch import fnmatchcase
from importlib.resources import files
from typing import NamedTuple

from slotwise.classad.evaluator import value_of
from slotwise.classad.parser import parse
from slotwise.classad.tree import Expr, Literal
from slotwise.errors import InputError, excerpt
from slotwise.policy.config import Config
from slotwise.policy.releases import Release, version_of
from slotwise.rules.submit.file import SubmitFile
from slotwise.rules.submit.memory import SCHEDD
from slotwise.rules.submit.submission import Command, Submission

_FOLLOWED, _OWN = "followed", "own"
_SET_BY_DAGMAN = {"dag_status", "failed_count", "job", "retry"}
_NEEDS = {
    "retry_request_memory*": "It needs a request_memory that is one plain size.",
    "retry_request_disk": "It needs a request_disk that is one plain size.",
    "*gpus*": "It needs request_gpus.",
    "vm_networking_type": "It needs a VM job with `vm_networking = true`.",
    "*_to_transfer_output": "A VM job always transfers its files.",
    "should_transfer_files": "A VM job always transfers its files.",
    "vm_*": "It needs `universe = vm`.",
    "*_count": "It needs `universe = parallel`. For cores, write request_cpus.",
}


class Entry(NamedTuple):
    reason: str
    """Why it is passed over."""
    attribute: str = ""
    kind: str = ""
    since: str = "0"

    def is_in(self, release: Release) -> bool:
        return release.version >= version_of(self.since)


_TABLES = tomllib.loads(files(__package__).joinpath("catalogue.toml").read_text(encoding="utf-8"))
COMMANDS = {name.lower(): Entry(reason, *row) for reason, table in _TABLES.items() for name, row in table.items()}
_BY_ATTRIBUTE = {entry.attribute.lower(): entry for entry in COMMANDS.values() if entry.attribute}


def entry_of(name: str) -> Entry | None:
    like = (entry for pattern, entry in COMMANDS.items() if "*" in pattern and fnmatchcase(name.lower(), pattern))
    return COMMANDS.get(name.lower()) or _BY_ATTRIBUTE.get(name.lower()) or next(like, None)


def given(file: SubmitFile, name: str) -> Command | None:
    """A command of the catalogue in either spelling, if the release has it."""
    entry = COMMANDS[name]
    return file.command(name, entry.attribute) if entry.is_in(file.release) else None


def known(file: SubmitFile, job: Submission, name: str) -> Command | None:
    """A command that may read the user's environment, which only matters if a rule reads it in turn."""
    try:
        return given(file, name)
    except InputError:
        job.unknown.add(COMMANDS[name].attribute.lower())
        return None


def typed(file: SubmitFile, command: Command, kind: str) -> Expr:
    """A command's text as a value of one of the catalogue's kinds."""
    if kind == "text":
        return Literal(command.text.strip('"'))
    try:
        tree = parse(command.text, file.release.version)
    except InputError as error:
        raise error.within(command.name, command.place) from None
    if kind == "expression":
        return tree
    value = value_of(tree)
    if not isinstance(value, int | float) or not abs(value) < 2**63:
        advice = "Write true or false" if kind == "boolean" else "Write a whole number"
        raise InputError(f"condor_submit rejects {command.name} = {excerpt(command.text)}", advice, command.place)
    return Literal(bool(value) if kind == "boolean" else int(value))


def set_plain_commands(config: Config, file: SubmitFile, job: Submission) -> None:
    for name in sorted({*file.lines, *file.live}):
        entry = entry_of(name)
        if entry is None or entry.kind == _OWN or not entry.is_in(file.release):
            continue
        if name not in COMMANDS and entry.attribute and any(COMMANDS.get(other) == entry for other in file.lines):
            continue  # The command's own name wins over its attribute's.
        if name == "executable" and "shell" in file.lines and COMMANDS["shell"].is_in(file.release):
            continue
        file.used.add(name)
        try:
            command = file.command(name) if entry.kind else None
        except InputError:
            command = None
            if entry.reason == _FOLLOWED:
                job.passed_over[name] = "the value comes from outside the text"
        else:
            if entry.kind and command is None:
                continue
        if command:
            job.assign(entry.attribute, typed(file, command, entry.kind), command.source)
        else:
            job.unknown.add(entry.attribute.lower())
    for name, kind in _extended_commands(config).items():
        if (command := file.command(name)) and kind == "error":
            cause = f"EXTENDED_SUBMIT_COMMANDS forbids {command.name}"
            raise InputError(cause, "Take the line out", command.place)
        if command and kind != "undefined":
            job.assign(name, typed(file, command, kind), command.source)


def _extended_commands(config: Config) -> dict[str, str]:
    """The site's own commands. Each is declared by an example of its kind."""
    kinds = {'".*"': "text", "true|false": "boolean", r"-?\d+": "integer", "error": "error", "undefined": "undefined"}
    text = config.text("EXTENDED_SUBMIT_COMMANDS", SCHEDD) or ""
    return {
        name: next((kind for form, kind in kinds.items() if re.fullmatch(form, example.strip().lower())), "expression")
        for name, example in re.findall(r"(\w+)\s*=\s*([^;\n\]]+)", text)
    }


def account_for_lines(file: SubmitFile, job: Submission) -> None:
    """Each line that was not followed is passed over, or warned of as condor_submit does."""
    used = _with_macros_behind(file)
    for name, line in file.lines.items():
        entry = entry_of(name)
        if name not in used and "." not in name and name not in _SET_BY_DAGMAN:
            job.warnings.append(f"The line {_quoted(line)} is unused. {_why_unused(file, name)}".strip())
        elif entry and entry.reason != _FOLLOWED and name in file.used:
            job.passed_over[line.name] = entry.reason
    job.warnings += [f"The queue statement's {name} is unused." for name in file.items if name not in {*used, "item"}]
    job.warnings += [
        f"The line {_quoted(line)} is unused. It stands after the last queue statement."
        for line in file.late
        if entry_of(line.name) or line.name.lower() not in used
    ]


def _quoted(line: Command) -> str:
    return f"{excerpt(f'{line.name} = {line.text}')} ({line.place})"


def _with_macros_behind(file: SubmitFile) -> set[str]:
    """A command that is passed over is not expanded, and still uses the macros that it names."""
    used, waiting = set(file.used), list(file.used)
    while waiting:
        if line := file.lines.get(waiting.pop()):
            named = {word.lower() for word in re.findall(r"\$\w*\(\s*([\w.]+)", line.text)}
            if "$CHOICE(" in line.text:
                named |= {word.lower() for word in re.findall(r",\s*([\w.]+)", line.text)}
            waiting += named - used
            used |= named
    return used


def _why_unused(file: SubmitFile, name: str) -> str:
    entry = entry_of(name)
    if entry is None:
        names = [each for each in COMMANDS if "*" not in each]
        meant = difflib.get_close_matches(name[:60], names, 1, 0.8) or [f"request_{name}"]
        return f"You may have meant {meant[0]}." if meant[0] in COMMANDS else ""
    if not entry.is_in(file.release):
        return f"That command came with HTCondor {entry.since}."
    if entry.attribute.lower() == name and name not in COMMANDS:
        return ""
    return next((need for pattern, need in _NEEDS.items() if fnmatchcase(name, pattern)), "")
