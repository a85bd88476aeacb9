"""`slotwise formula`."""

from typing import Annotated, Any

import typer

import slotwise as sw
from slotwise.cli.given import Given
from slotwise.cli.options import study


@study
def command(
    given: Given,
    knob: Annotated[
        str, typer.Option(help="A knob; or slot, jobs_per_machine, stranded_cores, overcommit_factor or vm_budget.")
    ] = "slot",
) -> Any:
    """Show a knob as a formula. With --machines, on the first of them."""
    result = sw.formula(given.policy, knob)
    return result.on(given.machines.iloc[0]) if given.machine_files else result
