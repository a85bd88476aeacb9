"""`slotwise compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import slotwise as sw
from slotwise.cli.given import Given
from slotwise.cli.options import SeedOption, SeedsOption, study

NewMachinesOption = Annotated[Path | None, typer.Option(help="The proposal's machines, if they differ.")]
NewJobsOption = Annotated[Path | None, typer.Option(help="The proposal's jobs, if they differ.")]
NewReleaseOption = Annotated[str | None, typer.Option(help="The proposal's HTCondor version, if it differs.")]


@study
def command(
    given: Given,
    new_machines: NewMachinesOption = None,
    new_jobs: NewJobsOption = None,
    new_release: NewReleaseOption = None,
    seed: SeedOption = 0,
    seeds: SeedsOption = 10,
) -> Any:
    """Compare a proposal with today's policy on the same jobs, and give a verdict."""
    return sw.compare(*scenarios(given, new_machines, new_jobs, new_release), seed=seed, seeds=seeds)


def scenarios(
    given: Given, machines: Path | None, jobs: Path | None, release: str | None
) -> "tuple[sw.Scenario, sw.Scenario]":
    today, proposal = given.both_policies(bool(machines or jobs or release))
    return sw.Scenario(today, given.machines, given.jobs), sw.Scenario(
        proposal.under(release or proposal.release),
        sw.read_machines(machines) if machines else given.machines,
        sw.read_jobs(jobs) if jobs else given.jobs,
    )
