"""`slotwise advise`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import slotwise as sw
from slotwise.cli.given import assumptions_of
from slotwise.cli.options import FILLED, AssumeOption, Outcome, study
from slotwise.figures import counted


@study
def command(
    policy: Any,
    machines: Any,
    jobs: Any,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Group jobs by this, and not by user. Can be repeated, widest first."),
    ] = None,
    folder: Annotated[
        Path | None,
        typer.Option("--export", help="Write each user's page, and the job transform, to this new or empty folder."),
        FILLED,
    ] = None,
    assume: AssumeOption = None,
) -> Any:
    """Choose a first request and retries for every group of jobs. The config is today's."""
    advice = sw.advise(policy, machines, jobs, by or "user", assumptions=assumptions_of(assume, "advise"))
    return Outcome(advice, 0, lambda: _export(advice, folder) if folder else None)


def _export(advice: Any, folder: Path) -> None:
    pages = sum(path.suffix == ".html" for path in advice.export(folder))
    transform = " and the job transform" if advice.transform else ""
    typer.echo(f"Wrote {counted(pages, 'page')}{transform} to {folder}.", err=True)
