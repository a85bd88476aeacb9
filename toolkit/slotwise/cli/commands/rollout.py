"""`slotwise rollout`."""

from typing import Annotated, Any

import typer

import slotwise as sw
from slotwise.cli.options import study
from slotwise.errors import InputError


@study
def command(
    policies: Any,
    machines: Any,
    jobs_if_any: Any,
    batch_share: Annotated[float, typer.Option(help="The share of the machines in each batch.")] = 0.25,
    seed: Annotated[int | None, typer.Option(help="For the replay of the jobs. Without it: 0.")] = None,
) -> Any:
    """Plan the way from today's policy to a proposal, and back. It prints commands, and runs none."""
    if seed is not None and jobs_if_any is None:
        raise InputError("--seed has no effect without --jobs", "Add --jobs, or leave it out")
    today, proposal = policies
    return sw.rollout(today, proposal, machines, jobs_if_any, batch_share=batch_share, seed=seed or 0)
