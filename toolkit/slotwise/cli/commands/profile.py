"""`slotwise profile`."""

from typing import Any

import slotwise as sw
from slotwise.cli.options import study


@study
def command(table: Any) -> Any:
    """Show what the reader finds in the jobs, or else in the machines, and who leaves most memory unused."""
    return sw.profile(table)
