"""`slotwise replay`."""

import json
from typing import Annotated

import typer
from rich.console import Console

import slotwise as sw
from slotwise.cli.options import (
    BaselineOption,
    ConfigOption,
    JobsOption,
    JsonOption,
    MachinesOption,
    ReleaseOption,
    SampleOption,
    as_records,
    plain_errors,
    read_config,
    read_policy,
    read_table,
    sample_to_use,
)


def command(
    config: ConfigOption = None,
    baseline: BaselineOption = None,
    machines: MachinesOption = None,
    jobs: JobsOption = None,
    release: ReleaseOption = None,
    sample: SampleOption = None,
    demand: Annotated[str, typer.Option(help="recorded tells waits; saturated tells throughput.")] = "recorded",
    window: Annotated[
        tuple[float, float] | None, typer.Option(help="Start and end, on the clock of the submits.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Sets the cycle's phase, and settles ties.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Replay jobs on machines under a policy, and show where the memory and the cores go."""
    from slotwise.views.text import run_view

    with plain_errors():
        sample = sample_to_use(sample, config, baseline, machines, jobs)
        policy = read_policy(config, release, sample)
        machine_table, job_table = read_table("machines", machines, sample), read_table("jobs", jobs, sample)
        today = read_config(baseline, policy.release)
        run = sw.replay(policy, machine_table, job_table, demand, window, seed, baseline=today)
    if not as_json:
        Console().print(run_view(run))
        return
    result = {"release": policy.release, "demand": demand, "seed": seed, "sample": sample, "summary": run.summary}
    result |= {"ledger": as_records(run.ledger), "unfinished": as_records(run.unfinished)}
    typer.echo(json.dumps(result | {"notes": run.notes, "assumptions": run.assumptions.sentences()}, indent=2))
