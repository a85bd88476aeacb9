"""`slotwise replay`."""

from typing import Annotated, Any

import typer

import slotwise as sw
from slotwise.cli.given import Given
from slotwise.cli.options import SeedOption, study


@study
def command(
    given: Given,
    demand: Annotated[str, typer.Option(help="recorded tells waits; saturated tells throughput.")] = "recorded",
    window: Annotated[
        tuple[float, float] | None, typer.Option(help="Start and end, on the clock of the submits.")
    ] = None,
    seed: SeedOption = 0,
) -> Any:
    """Replay jobs on machines under a policy, and show where the memory and the cores go."""
    return sw.replay(given.policy, given.machines, given.jobs, demand, window, seed, baseline=given.today)
