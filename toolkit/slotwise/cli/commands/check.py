"""`slotwise check`."""

from typing import Annotated, Any

import typer

import slotwise as sw
from slotwise.cli.options import Outcome, study


@study
def command(
    policy: Any,
    baseline: Any,
    machines: Any,
    jobs_if_any: Any,
    upgrade_to: Annotated[str | None, typer.Option(help="Also show what this release would change.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with status 1 for warnings too.")] = False,
) -> Any:
    """Look for faults in a memory policy. The exit status is 1 if there is an error."""
    found = sw.check(policy, machines, jobs_if_any, baseline=baseline, upgrade_to=upgrade_to)
    faults = found.of("error", "warning") if strict else found.of("error")
    return Outcome(found, 1 if faults else 0)
