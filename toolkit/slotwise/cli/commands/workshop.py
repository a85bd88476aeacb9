"""`slotwise workshop`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def command(
    folder: Annotated[Path, typer.Argument(help="Where to put the course.")] = Path("slotwise-workshop"),
    solutions: Annotated[bool, typer.Option("--solutions", help="Add the solutions and the teacher's guide.")] = False,
) -> None:
    """Copy out the workshop's lessons and the five cases. A file that is there already is never overwritten."""
    from slotwise.workshop.course import copy_out

    written, kept = copy_out(folder, solutions)
    typer.echo(f"Wrote {written} files to {folder}" + (f", and kept {kept} that were there." if kept else "."))
    typer.echo(f"Open them with: slotwise lab {shlex.quote(str(folder))}")
    guide = folder / "solutions" / "teachers-guide.md"
    typer.echo(
        f"The teacher's guide is {guide}." if solutions else "--solutions adds the answers and a teacher's guide."
    )
