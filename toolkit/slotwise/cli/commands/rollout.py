"""`slotwise rollout`."""

from typing import Annotated, Any

import typer

import slotwise as sw
from slotwise.cli.given import Given
from slotwise.cli.options import SeedOption, study


@study
def command(
    given: Given,
    batch_share: Annotated[float, typer.Option(help="The share of the machines in each batch.")] = 0.25,
    seed: SeedOption = 0,
) -> Any:
    """Plan the way from today's policy to a proposal, and back. It prints commands, and runs none."""
    return sw.rollout(*given.both_policies(), given.machines, given.jobs_if_any, batch_share=batch_share, seed=seed)
