"""`slotwise recommend`."""

from typing import Annotated, Any

import typer

import slotwise as sw
from slotwise.cli.given import Given
from slotwise.cli.options import SeedOption, study


@study
def command(
    given: Given,
    max_risk: Annotated[
        float, typer.Option(help="The share of its time for which a machine may be out of RAM.")
    ] = 0.01,
    seed: SeedOption = 0,
) -> Any:
    """Search for the best policy within safe limits. The config is today's."""
    return sw.recommend(given.policy, given.machines, given.jobs, limits=sw.Limits(max_risk), seed=seed)
