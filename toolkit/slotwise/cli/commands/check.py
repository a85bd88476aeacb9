"""`slotwise check`."""

from typing import Annotated, Any

import typer

import slotwise as sw
from slotwise.cli.given import Given
from slotwise.cli.options import study


@study
def command(
    given: Given,
    upgrade_to: Annotated[str | None, typer.Option(help="Also show what this release would change.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with status 1 for warnings too.")] = False,
) -> Any:
    """Look for faults in a memory policy. The exit status is 1 if there is an error."""
    found = sw.check(given.policy, given.machines, given.jobs_if_any, baseline=given.today, upgrade_to=upgrade_to)
    return found, int(bool(found.of("error", *["warning"] * strict)))
