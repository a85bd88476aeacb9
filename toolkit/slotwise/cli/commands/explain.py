"""`slotwise explain`."""

import json
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

import slotwise as sw
from slotwise.cli.options import (
    BaselineOption,
    ConfigOption,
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

_FIELDS = ("release", "request_memory_mib", "retry_requests_mib", "fault", "nearest_request", "warnings", "notes", "ad")


def command(
    submit_file: Annotated[
        Path | None, typer.Argument(help="A submit file. Without it: a job that asks for nothing.")
    ] = None,
    clause: Annotated[str | None, typer.Option(help="A clause from condor_q -better-analyze, to be explained.")] = None,
    job: Annotated[int, typer.Option(help="Which job of the file, counted from 0.")] = 0,
    user: Annotated[str | None, typer.Option(help="The job's Owner, for rules that read it.")] = None,
    config: ConfigOption = None,
    baseline: BaselineOption = None,
    machines: MachinesOption = None,
    release: ReleaseOption = None,
    sample: SampleOption = None,
    as_json: JsonOption = False,
) -> None:
    """Follow one job from its submit file to its slot and its limit, on each class of machine."""
    from slotwise.views.explanation import explanation_view

    with plain_errors():
        sample = sample_to_use(sample, submit_file, config, baseline, machines)
        policy = read_policy(config, release, sample)
        today = read_config(baseline, policy.release)
        pool = read_table("machines", machines, sample)
        text = submit_file or (f"({clause})" if clause else "queue")
        result = sw.explain(
            policy, pool, text, clause=clause if submit_file else None, job=job, user=user, baseline=today
        )
    if as_json:
        tables = {name: as_records(getattr(result, name)) for name in ("table", "steps", "clauses")}
        typer.echo(
            json.dumps({"sample": sample, **{name: getattr(result, name) for name in _FIELDS}, **tables}, indent=2)
        )
    else:
        Console().print(explanation_view(result))
