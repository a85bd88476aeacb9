"""`slotwise report`."""

import json
from pathlib import Path
from typing import Annotated

import typer

import slotwise as sw
from slotwise.cli.commands.compare import NewJobsOption, NewMachinesOption, NewReleaseOption, scenarios
from slotwise.cli.given import Given
from slotwise.cli.options import JsonOption, KeepNamesOption, SeedOption, SeedsOption, with_inputs


@with_inputs
def command(
    given: Given,
    file: Annotated[Path, typer.Argument(help="An .html, .pdf, .xlsx or .csv file.")] = Path("report.html"),
    saved: Annotated[Path | None, typer.Option("--study", help="Report on this saved study.")] = None,
    save: Annotated[Path | None, typer.Option(help="Also save the study, with its inputs, in this file.")] = None,
    new_machines: NewMachinesOption = None,
    new_jobs: NewJobsOption = None,
    new_release: NewReleaseOption = None,
    seed: SeedOption = 0,
    seeds: SeedsOption = 10,
    keep_names: KeepNamesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a report on a proposal. For any other study, add --report to its own subcommand."""
    from slotwise.views.report import format_of

    format_of(file)
    inputs = (
        sw.Study.open(saved) if saved else sw.Study(*scenarios(given, new_machines, new_jobs, new_release), seed, seeds)
    )
    if save:
        inputs.save(save)
    result = inputs.compare()
    sw.report(result, file, keep_names=keep_names)
    if as_json:
        typer.echo(json.dumps({"file": str(file), **result.to_dict()}, indent=2))
    else:
        hidden = "" if keep_names else " Names of hosts and users are replaced in it: --keep-names keeps them."
        typer.echo("\n".join([result.verdict, *result.cautions, f"Wrote {file}.{hidden}"]))
