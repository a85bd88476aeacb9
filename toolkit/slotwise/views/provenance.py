"""What a report was made from, and how to make it again."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path, PurePath
from string import ascii_uppercase

from slotwise.bundled import DATA
from slotwise.errors import HIDDEN
from slotwise.figures import counted, first_few, listed
from slotwise.files import ReadFile
from slotwise.policy.policy import Policy
from slotwise.results import Inputs, Result
from slotwise.views import input_files
from slotwise.views.command_line import CommandLine, NoCommandError, OptionsCommand
from slotwise.views.document import Block, Code, Heading, Table, Text
from slotwise.views.input_files import Provenance
from slotwise.views.options import Options
from slotwise.views.privacy.inputs import Renaming

FileNamed = Callable[[str], str]
UPLOAD_FOLDER = re.compile(rf"{re.escape(str(Path(tempfile.gettempdir(), 'slotwise-')))}\w{{8}}[/\\]")
"""The explorer reads what is uploaded or pasted from a temporary folder, which means nothing to a reader."""


def provenance(result: Result, file_name: str, renaming: Renaming | None = None) -> list[Block]:
    """Given a renaming, it shows no name of the site's."""
    options = result.each if isinstance(result, Options) else []
    results: list[Result] = [each.result for each in options] or [result]
    with input_files.each_summed_once():
        founds = [_found(each.inputs, each.study) for each in results]
    named = _without_names(renaming.names.path) if renaming else str
    rows: dict[tuple[str, str], list[str]] = {}
    for letter, each, found in zip(ascii_uppercase, results, founds, strict=False):
        for name, origin in found.items():
            described = _described(origin, each.inputs.policies.get(name), named)
            rows.setdefault((name, _printable(described)), []).append(letter)
    labelled = [
        (name if len(letters) == len(results) else f"{name} of {listed(letters)}", text)
        for (name, text), letters in rows.items()
    ]
    origins = [each for found in founds for each in found.values()]
    files = dict.fromkeys(file for each in origins for file in each.files if file.path != os.devnull)
    blocks: list[Block] = [Heading("Inputs"), Table(["", "from"], labelled)]
    if files:
        listing = "\n".join(f"{file.sha256}  {_printable(named(file.path))}" for file in files)
        blocks += [Text("What `sha256sum` gave for these files when they were read:"), Code(listing)]
    commands = [
        CommandLine(each.study, each.inputs, found, renaming.inputs(each.inputs) if renaming else None, named)
        for each, found in zip(results, founds, strict=True)
    ]
    command: CommandLine | OptionsCommand = commands[0]
    if len(options) > 1:
        command = OptionsCommand(commands, [each.letter if renaming else each.name for each in options])
    is_uploaded = any(each.is_uploaded for each in origins)
    return [*blocks, *_how_to_make_it(command, file_name, renaming is None, is_uploaded)]


def _found(inputs: Inputs, study: str) -> dict[str, Provenance]:
    """By the option that gives each."""
    found = {"study": input_files.of_file(inputs.saved_study)} if inputs.saved_study else {}
    for name, policy in inputs.policies.items():
        read_as = policy if study == "verify" else inputs.policies.get("baseline", policy)
        found[name] = input_files.of_policy(policy, read_as.release)
    for name, table in inputs.tables.items():
        found[name] = input_files.of_table(table, inputs.tables.get("jobs") if name.endswith("machines") else None)
    if inputs.submit_file:
        found["submit file"] = input_files.of_file(inputs.submit_file)
    return {name: _as_uploaded(each) for name, each in found.items()}


def _as_uploaded(found: Provenance) -> Provenance:
    """The reader has such a file under its own name."""
    if not any(UPLOAD_FOLDER.match(path) for _, path in found.paths):
        return found
    plain = partial(UPLOAD_FOLDER.sub, "")
    return replace(
        found,
        paths=[(scope, plain(path)) for scope, path in found.paths],
        files=[ReadFile(plain(file.path), file.sha256) for file in found.files],
        site=found.site and plain(found.site),
        is_on_disk=True,
        is_uploaded=True,
    )


def _without_names(file_named: FileNamed | None) -> FileNamed:
    numbers: dict[str, int] = {}

    def named(path: str) -> str:
        if path == os.devnull:
            return path
        if PurePath(path).is_relative_to(DATA):
            return PurePath("data", PurePath(path).relative_to(DATA)).as_posix()
        return file_named(path) if file_named else f"file{numbers.setdefault(path, len(numbers) + 1)}"

    return named


def _described(found: Provenance, policy: Policy | None, named: FileNamed) -> str:
    paths = first_few([named(path) for _, path in found.paths if path != os.devnull], 6)
    if found.paths and not found.files and not found.as_read:
        return f"changed in Python after it was read from {paths}, so it has no checksum"
    text = f"the synthetic sample {found.sample}" if found.sample else paths
    if not (policy and found.as_read):
        return text or "no file, so it has no checksum"
    added = len(policy.statements) - len(found.as_read.statements)
    text = text or f"the defaults of {policy.release}"
    return f"{text}, and {counted(added, 'line')} set after that" if added else text


def _how_to_make_it(
    command: CommandLine | OptionsCommand, file_name: str, keeps_names: bool, is_uploaded: bool
) -> Iterator[Block]:
    made = f"Made with Slotwise {version('slotwise')}."
    try:
        text = command.text(file_name) + (" --keep-names" if keeps_names else "")
    except NoCommandError as error:
        yield Text(f"{made} No command gives these figures, since {error}. To make it again, run that Python again.")
        return
    has_relative_paths = keeps_names and not all(map(os.path.isabs, command.paths))
    again = f"To make it again, in `{_printable(str(Path.cwd()))}`" if has_relative_paths else "To make it again"
    if is_uploaded and command.paths:
        again = "To make it again, in a folder with what was uploaded or pasted, under the names above"
    if command.python_first:
        yield Text(f"{made} {again}, first save what came from no file, in the Python that made it:")
        yield Code("\n".join(command.python_first))
        yield Text(
            "In the explorer, Save study does that for the proposal on the screen. Then run:"
            if "--study" in text
            else "Then run:"
        )
    else:
        yield Text(f"{made} {again}:")
    yield Code(text, is_shell=True)
    if command.copies:
        yield Text(
            "A file whose name starts with `copy-of-` stands for one that has changed or gone since it was read. "
            "Only a copy with the checksum above gives these figures."
        )
    gaps = ["your own file names, which the checksums tell apart"] if command.paths and not keeps_names else []
    gaps += [f"your own text for each `{HIDDEN}`"] if HIDDEN in text else []
    if gaps:
        yield Text(
            f"Names are replaced in this command, so it does not run as it stands. Put in {', and '.join(gaps)}. "
            "A report that is made with `--keep-names` has the whole command."
        )


def _printable(name: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in name)
