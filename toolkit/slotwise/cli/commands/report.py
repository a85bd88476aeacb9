"""`slotwise report`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import slotwise as sw
from slotwise.cli.commands.compare import compared, studies_of
from slotwise.cli.options import (
    REPORTED,
    WRITTEN,
    AssumeOption,
    JsonOption,
    KeepNamesOption,
    NoPresumptionOption,
    SavedOption,
    SeedOption,
    SeedsOption,
    print_json,
    tell_of,
    with_inputs,
)


@with_inputs
def command(
    proposals: Any,
    sample: str | None,
    file: Annotated[Path, typer.Argument(help="An .html, .pdf, .xlsx, .csv or .json file."), REPORTED] = Path(
        "report.html"
    ),
    saved: SavedOption = None,
    save: Annotated[
        Path | None, typer.Option(help="Also save the study, with its inputs, in this file."), WRITTEN
    ] = None,
    seed: SeedOption = 0,
    seeds: SeedsOption = 10,
    no_presumption: NoPresumptionOption = False,
    assume: AssumeOption = None,
    keep_names: KeepNamesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a report on a proposal, or on several options. For any other study, add --report to its own subcommand."""
    studies = studies_of(proposals, saved, seed, seeds, no_presumption, assume)
    if save and len(studies) > 1:
        raise sw.InputError("--save has room for one proposal, and there are several", "Save each by itself")
    result = compared(studies)
    sw.report(result, file, keep_names=keep_names)
    if save:
        studies[0][1].save(save)
    tell_of(sample)
    if as_json:
        print_json(result, sample, file=str(file))
    else:
        from slotwise.views.document import Text
        from slotwise.views.pages.standing import standing

        lines = [block.text for block in standing(result) if isinstance(block, Text)]
        hidden = "" if keep_names else " The site's own names are replaced in it: --keep-names keeps them."
        typer.echo("\n".join([*lines, f"Wrote {file}.{hidden}"]))
