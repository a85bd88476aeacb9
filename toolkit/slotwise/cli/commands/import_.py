"""`slotwise import`."""

import itertools
import json
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from slotwise.cli.options import JsonOption
from slotwise.errors import InputError, Place
from slotwise.figures import counted

if TYPE_CHECKING:
    import pandas as pd

    from slotwise.inputs.live import Query

_REPLACED_NAMES = "Names were replaced. Patterns for names, and names in your policy, no longer match."


def command(
    out: Annotated[Path, typer.Option(help="The folder to write.")] = Path(),
    pool: Annotated[str | None, typer.Option(help="The collector. Without it: the one in HTCondor's config.")] = None,
    schedd: Annotated[list[str] | None, typer.Option(help="Ask only this schedd. Can be repeated.")] = None,
    days: Annotated[float, typer.Option(min=0, max=36500, help="How far back to read the history.")] = 30,
    max_jobs: Annotated[int, typer.Option(min=1, max=10**7, help="The most jobs to take from one schedd.")] = 200_000,
    attribute: Annotated[
        list[str] | None,
        typer.Option(help="Also fetch this attribute of jobs, which a proposal will read. Can be repeated."),
    ] = None,
    anonymize: Annotated[
        bool, typer.Option("--anonymize", help="Write only machines.csv and jobs.csv, with names replaced.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files that are there already.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Ask a running pool for its slots, jobs, configs and priorities, and write them as a folder for --site.

    It needs READ access alone, and HTCondor's tools or its Python bindings. With neither, it prints a script.
    """
    from slotwise.inputs import live
    from slotwise.inputs.pool_clients import NoClientError

    folder, query = out.expanduser(), live.Query(pool, tuple(schedd or ()), days, max_jobs, tuple(attribute or ()))
    paths = {"machines": folder / "machines.csv", "jobs": folder / "jobs.csv"}
    _check_outputs([*paths.values(), *([] if anonymize else map(folder.joinpath, live.FILES))], overwrite)
    try:
        tables, notes = _anonymized(query) if anonymize else _site_saved(query, folder)
    except NoClientError:
        if anonymize:
            raise InputError("--anonymize needs HTCondor's tools or bindings", "Run it where they are") from None
        typer.echo(live.script_for(query, folder), nl=False)
        raise
    for table, path in zip(tables, paths.values(), strict=True):
        _write(table, path)
    if as_json:
        written = {
            kind: {"file": str(paths[kind]), "rows": len(table)} for kind, table in zip(paths, tables, strict=True)
        }
        typer.echo(json.dumps({"site": None if anonymize else str(folder), **written, "notes": notes}, indent=2))
        return
    typer.echo("".join(f"{note}\n" for note in notes), nl=False)
    for (kind, path), table in zip(paths.items(), tables, strict=True):
        typer.echo(f"Wrote {counted(len(table), kind[:-1])} to {path}.")
    if not anonymize:
        typer.echo(f"Give the folder to any study, as in: slotwise backtest --site {shlex.quote(str(folder))}")


def _check_outputs(paths: list[Path], overwrite: bool) -> None:
    from slotwise.saving import is_same_place, refuse_unwritable

    for path in paths:
        refuse_unwritable(path, makes_folders=True)
        if path.exists() and not overwrite:
            raise InputError("is there already", "Choose another --out, or add --overwrite", Place(str(path)))
    for first, second in itertools.combinations(paths, 2):
        if is_same_place(first, second):
            cause = f"{first.name} and {second.name} are one file there"
            raise InputError(cause, "Choose another --out", Place(str(first.parent)))


def _site_saved(query: "Query", folder: Path) -> "tuple[Sequence[pd.DataFrame], list[str]]":
    """Nothing is put in the folder until all of it has been fetched and read."""
    from slotwise.inputs import live
    from slotwise.studies.site.read import Site

    beside = next(each for each in (folder.absolute(), *folder.absolute().parents) if each.is_dir())
    with tempfile.TemporaryDirectory(prefix=".slotwise-", dir=beside) as draft:
        notes = live.fetch_site(query, Path(draft))
        try:
            site = Site(draft)
            tables = site.machines, site.jobs
        except InputError as error:
            cause = " ".join([*notes, f"What came back cannot be used: {error.cause}"])
            raise InputError(cause, "Check --pool, --schedd and --days") from None
        folder.mkdir(parents=True, exist_ok=True)
        for name in live.FILES:
            Path(draft, name).replace(folder / name)
    return tables, [*notes, *site.summary.replace(draft, str(folder)).splitlines()]


def _anonymized(query: "Query") -> "tuple[Sequence[pd.DataFrame], list[str]]":
    from slotwise.inputs import live
    from slotwise.inputs.notes import notes_of
    from slotwise.inputs.pseudonyms import with_pseudonyms

    tables = live.read_pool(query)
    return with_pseudonyms(*tables), [*(note for table in tables for note in notes_of(table)), _REPLACED_NAMES]


def _write(table: "pd.DataFrame", path: Path) -> None:
    from slotwise.saving import write_whole

    # A space keeps a spreadsheet from running a user's text as a formula, and the reader drops it again.
    inert = table.replace(r"^([=+\-@\t\r])", r" \1", regex=True)
    write_whole(path, inert.to_csv(index=False).encode(), makes_folders=True)
