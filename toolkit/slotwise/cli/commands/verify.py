"""`slotwise verify`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import slotwise as sw
from slotwise.cli.given import assumptions_of
from slotwise.cli.options import AssumeOption, NoPresumptionOption, SeedOption, study


@study
def command(
    before: Annotated[Path, typer.Argument(help="The site's folder or archive from before the change.")],
    after: Annotated[Path, typer.Argument(help="The same from some time after it.")],
    release: Annotated[str | None, typer.Option(help="The HTCondor version, in the place of the files' own.")] = None,
    new_release: Annotated[str | None, typer.Option(help="The later site's version, if it differs.")] = None,
    since_s: Annotated[
        float | None,
        typer.Option(help="When the change was complete, as `date +%s` gives it. Without it, the two sites tell."),
    ] = None,
    seed: SeedOption = 0,
    no_presumption: NoPresumptionOption = False,
    assume: AssumeOption = None,
) -> Any:
    """Show whether a change is in effect, on which machines, and whether it did as predicted."""
    from slotwise.studies.site.read import Site

    assumptions = assumptions_of(assume, "verify")
    sites = Site(before, release), Site(after, new_release or release)
    scenarios = [site.scenario for site in sites]
    result = sw.verify(
        *scenarios, since_s=since_s, seed=seed, presume_default=not no_presumption, assumptions=assumptions
    )
    for site in sites:
        typer.echo(site.summary, err=True)
    return result
