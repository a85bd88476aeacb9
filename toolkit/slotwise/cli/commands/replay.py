"""`slotwise replay`."""

from typing import Annotated, Any

import typer

import slotwise as sw
from slotwise.cli.given import assumptions_of
from slotwise.cli.options import AssumeOption, NoPresumptionOption, SeedOption, study


@study
def command(
    policy: Any,
    baseline: Any,
    machines: Any,
    jobs: Any,
    demand: Annotated[str, typer.Option(help="recorded tells waits; saturated tells throughput.")] = "recorded",
    window: Annotated[
        tuple[float, float] | None, typer.Option(help="Start and end, on the clock of the submits.")
    ] = None,
    seed: SeedOption = 0,
    no_presumption: NoPresumptionOption = False,
    assume: AssumeOption = None,
) -> Any:
    """Replay jobs on machines under a policy, and show where the memory and the cores go."""
    return sw.replay(
        policy,
        machines,
        jobs,
        demand,
        window,
        seed,
        baseline=baseline,
        presume_default=not no_presumption,
        assumptions=assumptions_of(assume, "replay"),
    )
