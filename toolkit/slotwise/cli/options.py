"""The options that the subcommands share, and reading the inputs that they name."""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import slotwise as sw
from slotwise.errors import InputError, InputWarning, excerpt

if TYPE_CHECKING:
    import pandas as pd

ConfigOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[ROLE=]PATH",
        help="A config file, folder or dump. Repeat it with submit=, manager=, execute= or execute:CLASS= before the "
        "path to take the roles apart. Without it: the release's defaults.",
    ),
]
BaselineOption = Annotated[
    list[str] | None,
    typer.Option(metavar="[ROLE=]PATH", help="The config under which the inputs were recorded, if it is not --config."),
]
MachinesOption = Annotated[Path | None, typer.Option(help="condor_status -long or -json output, or a CSV file.")]
JobsOption = Annotated[Path | None, typer.Option(help="condor_history -long or -json output, SWF, or a CSV file.")]
ReleaseOption = Annotated[
    str | None, typer.Option(help="Your HTCondor version, such as 25.7. Needed with your own inputs.")
]
SampleOption = Annotated[
    str | None, typer.Option(help="Take what is not given from this synthetic sample, such as campus.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore", category=InputWarning):  # The result's notes say the same.
            yield
    except InputError as error:
        typer.echo(f"slotwise: {error}", err=True)
        raise typer.Exit(2) from None


def sample_to_use(chosen: str | None, *paths: Path | list[str] | None) -> str | None:
    """Samples never mix with a user's own inputs unasked."""
    sample = chosen or (None if any(paths) else sw.samples.DEFAULT)
    if sample in sw.samples.DESCRIPTIONS:
        typer.echo(f"Using the synthetic sample '{sample}' for each input that was not given.", err=True)
    return sample


def read_policy(config: list[str] | None, release: str | None, sample: str | None) -> "sw.Policy":
    if sample and not config:
        return sw.samples.policy(sample, release or sw.samples.RELEASE)
    if release is None:
        raise InputError("the defaults differ between HTCondor releases", "Add --release, such as --release 25.7")
    return read_config(config, release) or sw.Policy(release)


def read_config(values: list[str] | None, release: str) -> "sw.Policy | None":
    """The policy that the values of --config or --baseline name; None if there are none."""
    paths: dict[str, Any] = {}
    by_class: dict[str, str] = {}
    for value in values or []:
        role = re.match(r"(?:(submit|manager|execute)|execute:([^=]+))=", value)
        holder, key = (by_class, role[2]) if role and role[2] else (paths, role[1] if role else "path")
        if key in holder:
            raise InputError(f"{excerpt(value)} is a second config for the same machines", "Put both in one folder")
        holder[key] = value[role.end() :] if role else value
    if by_class:
        paths["execute"] = ({"*": paths["execute"]} if "execute" in paths else {}) | by_class
    return sw.Policy.read(release=release, **paths) if paths else None


def read_table(kind: str, path: Path | None, sample: str | None) -> "pd.DataFrame":
    if path:
        return sw.read_machines(path) if kind == "machines" else sw.read_jobs(path)
    if sample is None:
        raise InputError(f"no {kind} were given", f"Add --{kind} FILE, or --sample {sw.samples.DEFAULT}")
    return sw.samples.machines(sample) if kind == "machines" else sw.samples.jobs(sample)


def as_records(table: "pd.DataFrame") -> Any:
    return json.loads(table.to_json(orient="records", double_precision=15))
