"""`slotwise recommend`."""

from typing import Annotated, Any

import typer

import slotwise as sw
from slotwise.cli.given import assumptions_of, grid_of
from slotwise.cli.options import AssumeOption, SeedOption, study


@study
def command(
    policy: Any,
    machines: Any,
    jobs: Any,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KNOB=A;B;...", help="Choose from these values, and try no others. Can be repeated."),
    ] = None,
    max_risk: Annotated[
        float, typer.Option(help="The share of its time for which a machine may be out of RAM.")
    ] = 0.01,
    more_kills: Annotated[float, typer.Option(help="The share by which kills may exceed today's.")] = 0,
    more_abandoned: Annotated[float, typer.Option(help="The share by which abandoned work may exceed today's.")] = 0,
    seed: SeedOption = 0,
    assume: AssumeOption = None,
) -> Any:
    """Search for the best policy within safe limits. The config is today's."""
    return sw.recommend(
        policy,
        machines,
        jobs,
        space=grid_of(vary) if vary else None,
        limits=sw.Limits(max_risk, more_kills, more_abandoned),
        seed=seed,
        assumptions=assumptions_of(assume, "recommend"),
    )
