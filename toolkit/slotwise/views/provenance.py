"""What a report was made from, and the command that makes it again."""

import re
import shlex
from importlib.metadata import version
from pathlib import PurePath

from slotwise.policy.policy import Policy
from slotwise.policy.statements import flattened
from slotwise.studies.result import Inputs, Result
from slotwise.views.document import Block, Code, Heading, Table, Text

_FILE_NAMES = {"baseline": "today.conf", "config": "proposal.conf"}


def provenance(result: Result, file_name: str) -> list[Block]:
    inputs = result.inputs
    sources = _sources(inputs)
    origins = {name: ", ".join(files) for name, files in sources.items()}
    if origins.get("baseline") and origins["baseline"] == origins.get("config"):
        origins["config"] = "the same, with the change"
    rows = [(name, origins[name], f"`{digest[:32]}`") for name, digest in inputs.checksums().items()]
    return [
        Heading("Inputs"),
        Table(["", "from", "SHA-256 of its content, first half"], rows),
        Text(f"Made with Slotwise {version('slotwise')}. To make it again:"),
        Code(_command(result, sources, file_name), True),
    ]


def _sources(inputs: Inputs) -> dict[str, list[str]]:
    found = {
        name: [PurePath(file).name for file in table.attrs.get("files", [])] for name, table in inputs.tables.items()
    }
    for name, policy in inputs.policies.items():
        files = [PurePath(file) for file in dict.fromkeys(each.place.file for each in policy.statements) if file]
        is_folder = len(files) > 1 and len({file.parent for file in files}) == 1
        found[name] = [files[0].parent.name if is_folder else files[0].name] if files else []
    return found


def _command(result: Result, sources: dict[str, list[str]], file_name: str) -> str:
    """Inputs that came from no file are named as files, with a line on how to save them."""
    inputs, hints = result.inputs, []
    words = [
        "slotwise",
        *(["report", file_name] if result.study == "compare" else [result.study, "--report", file_name]),
    ]
    samples = {table.attrs.get("sample") for table in inputs.tables.values()}
    sample = samples.pop() if len(samples) == 1 else None
    for name in inputs.tables if not sample else ():
        files = sources[name] or [f"{name}.csv"]
        hints += [] if sources[name] else [f"# Save the {name} with .to_csv('{name}.csv', index=False)."]
        words += [word for file in files for word in (f"--{name}", file)]
    words += ["--sample", sample] if sample else []
    today, policy = inputs.policies.get("baseline"), inputs.policies.get("config")
    edits = _edits(today, policy)
    for name, each in inputs.policies.items():
        if name == "config" and edits is not None:
            words += [word for edit in edits for word in ("--set", edit)]
        elif sources[name] and all(statement.place.file and not statement.scope.role for statement in each.statements):
            is_sample = sample and sources[name] == [f"{sample}.conf"]
            words += [] if is_sample and (edits or not today) else [f"--{name}", sources[name][0]]
        elif each.statements or (today and edits is None) or sample:
            hints.append(f"# Save that policy's .to_config() as {_FILE_NAMES[name]}.")
            words += [f"--{name}", _FILE_NAMES[name]]
    if policy:
        words += ["--release", (today or policy).release] + ["--new-release", policy.release] * (
            (today or policy).release != policy.release
        )
    for name, value in inputs.options.items():
        values = [] if value is None else value if isinstance(value, list) else [value]
        words += [word for each in values for word in (f"--{name.replace('_', '-')}", str(each))]
    return "\n".join([*hints, re.sub(r"[\r\n]", " ", shlex.join(words))])


def _edits(today: Policy | None, policy: Policy | None) -> list[str] | None:
    """The proposal as values of --set, if it is today's policy with plain lines after it."""
    if not (today and policy) or policy.statements[: len(today.statements)] != today.statements:
        return None
    added = list(flattened(policy.statements[len(today.statements) :]))
    lines = [f"{getattr(each, 'name', '')}={getattr(each, 'value', chr(10))}" for each in added]
    return None if any("\n" in line for line in lines) or any(each.scope.role for each in added) else lines
