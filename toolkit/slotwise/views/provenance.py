"""What a report was made from, and how to make it again."""

import os
import shlex
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path, PurePath

from slotwise.bundled import DATA
from slotwise.errors import HIDDEN
from slotwise.figures import counted, first_few
from slotwise.policy.policy import Policy
from slotwise.results import Inputs, Result
from slotwise.views import input_files
from slotwise.views.command_line import CommandLine, NoCommandError
from slotwise.views.document import Block, Code, Heading, Table, Text
from slotwise.views.input_files import Provenance

FileNamed = Callable[[str], str]
_PDF_COLUMNS = 90


def provenance(
    result: Result, file_name: str, disguised: Inputs | None = None, file_named: FileNamed | None = None
) -> list[Block]:
    """`disguised` is the result's inputs with their names replaced. Given those, it shows no name of the site's."""
    inputs, found = result.inputs, _found(result.inputs, result.study)
    named = _without_names(file_named) if disguised else str
    rows = [(name, _printable(_described(each, inputs.policies.get(name), named))) for name, each in found.items()]
    files = dict.fromkeys(file for each in found.values() for file in each.files if file.path != os.devnull)
    blocks: list[Block] = [Heading("Inputs"), Table(["", "from"], rows)]
    if files:
        listing = "\n".join(f"{file.sha256}  {_printable(named(file.path))}" for file in files)
        blocks += [Text("What `sha256sum` gave for these files when they were read:"), Code(listing)]
    command = CommandLine(result.study, inputs, found, disguised, named)
    return [*blocks, *_how_to_make_it(command, file_name, keeps_names=disguised is None)]


@input_files.each_summed_once()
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
    return found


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


def _how_to_make_it(command: CommandLine, file_name: str, keeps_names: bool) -> Iterator[Block]:
    made = f"Made with Slotwise {version('slotwise')}."
    try:
        text = command.text(file_name) + (" --keep-names" if keeps_names else "")
    except NoCommandError as error:
        yield Text(f"{made} No command gives these figures, since {error}. To make it again, run that Python again.")
        return
    has_relative_paths = keeps_names and not all(map(os.path.isabs, command.paths))
    again = f"To make it again, in `{_printable(str(Path.cwd()))}`" if has_relative_paths else "To make it again"
    if command.python_first:
        yield Text(f"{made} {again}, first save what came from no file, in the Python that made it:")
        yield Code("\n".join(command.python_first))
        yield Text("In the explorer, Save study does that. Then run:" if "--study" in text else "Then run:")
    else:
        yield Text(f"{made} {again}:")
    yield Code(_continued(text) if file_name.lower().endswith(".pdf") else text)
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


def _continued(command: str) -> str:
    """A PDF would break it anywhere, and the first line alone might run and give other figures."""
    lines = [""]
    for word in map(shlex.quote, shlex.split(command)):
        if len(lines[-1]) + len(word) > _PDF_COLUMNS:
            lines.append("")
        lines[-1] += f"{word} "
    return "\\\n".join(lines).rstrip()


def _printable(name: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in name)
