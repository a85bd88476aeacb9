"""`slotwise explain`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import slotwise as sw
from slotwise.cli.given import assumptions_of
from slotwise.cli.options import AssumeOption, study


@study
def command(
    policy: Any,
    baseline: Any,
    machines: Any,
    submit_file: Annotated[
        Path | None, typer.Argument(help="A submit file. Without it: a job that asks for nothing.")
    ] = None,
    clause: Annotated[str | None, typer.Option(help="A clause from condor_q -better-analyze, to be explained.")] = None,
    job: Annotated[int, typer.Option(help="Which job of the file, counted from 0.")] = 0,
    user: Annotated[str | None, typer.Option(help="The job's Owner, for rules that read it.")] = None,
    ceiling: Annotated[float | None, typer.Option(help="Its submitter's ceiling, from condor_userprio.")] = None,
    assume: AssumeOption = None,
) -> Any:
    """Follow one job from its submit file to its slot and its limit, on each class of machine."""
    assumptions = assumptions_of(assume, "explain")
    text, clause = (submit_file, clause) if submit_file else (f"({clause})" if clause else "queue", None)
    return sw.explain(
        policy,
        machines,
        text,
        clause=clause,
        job=job,
        user=user,
        ceiling=ceiling,
        baseline=baseline,
        assumptions=assumptions,
    )
