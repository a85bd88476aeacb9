"""`slotwise import`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from slotwise.cli.options import JsonOption
from slotwise.errors import InputError, Place
from slotwise.figures import counted

if TYPE_CHECKING:
    import pandas as pd

_REPLACED_NAMES = "Names were replaced. Patterns for names, and names in your policy, no longer match."


def command(
    out: Annotated[Path, typer.Option(help="The folder for machines.csv and jobs.csv.")] = Path(),
    pool: Annotated[str | None, typer.Option(help="The collector. Without it: the one in HTCondor's config.")] = None,
    schedd: Annotated[list[str] | None, typer.Option(help="Ask only this schedd. Can be repeated.")] = None,
    days: Annotated[float, typer.Option(min=0, max=36500, help="How far back to read the history.")] = 30,
    max_jobs: Annotated[int, typer.Option(min=1, max=10**7, help="The most jobs to take from one schedd.")] = 200_000,
    attribute: Annotated[
        list[str] | None, typer.Option(help="Also fetch this attribute, which your policy reads. Can be repeated.")
    ] = None,
    anonymize: Annotated[bool, typer.Option("--anonymize", help="Replace user, host and other names.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files that are there already.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Ask a running pool for its machines and its recent jobs, and write them as tables."""
    from slotwise.inputs.live import Query, read_pool
    from slotwise.inputs.notes import notes_of
    from slotwise.inputs.pseudonyms import with_pseudonyms
    from slotwise.saving import is_same_place, refuse_unwritable

    paths = {"machines": out.expanduser() / "machines.csv", "jobs": out.expanduser() / "jobs.csv"}
    for path in paths.values():
        refuse_unwritable(path, makes_folders=True)
        if path.exists() and not overwrite:
            raise InputError("is there already", "Choose another --out, or add --overwrite", Place(str(path)))
    if is_same_place(*paths.values()):
        raise InputError("machines.csv and jobs.csv are one file there", "Choose another --out", Place(str(out)))
    tables = read_pool(Query(pool, tuple(schedd or ()), days, max_jobs, tuple(attribute or ())))
    notes = [note for table in tables for note in notes_of(table)]
    if anonymize:
        tables, notes = with_pseudonyms(*tables), [*notes, _REPLACED_NAMES]
    for table, path in zip(tables, paths.values(), strict=True):
        _write(table, path)
    if as_json:
        written = {
            kind: {"file": str(paths[kind]), "rows": len(table)} for kind, table in zip(paths, tables, strict=True)
        }
        typer.echo(json.dumps(written | {"notes": notes}, indent=2))
    else:
        for (kind, path), table in zip(paths.items(), tables, strict=True):
            typer.echo(f"Wrote {counted(len(table), kind[:-1])} to {path}.")
        typer.echo("".join(f"{note}\n" for note in notes), nl=False)


def _write(table: "pd.DataFrame", path: Path) -> None:
    from slotwise.saving import write_whole

    # A space keeps a spreadsheet from running a user's text as a formula, and the reader drops it again.
    inert = table.replace(r"^([=+\-@\t\r])", r" \1", regex=True)
    write_whole(path, inert.to_csv(index=False).encode(), makes_folders=True)
