"""`slotwise vms`."""

from typing import Annotated, Any

import typer

import slotwise as sw
from slotwise.cli.options import study


@study
def command(
    policy: Any, machines: Any, vm_memory: Annotated[int, typer.Option(help="The size of one VM, in MiB.")] = 1024
) -> Any:
    """Show how many VMs fit on each class of machine, what the host keeps, and what stops the next."""
    return sw.vms(policy, machines, vm_memory)
