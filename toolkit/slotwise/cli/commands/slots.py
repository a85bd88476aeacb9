"""`slotwise slots`."""

from typing import Any

import slotwise as sw
from slotwise.cli.given import Given
from slotwise.cli.options import study


@study
def command(given: Given) -> Any:
    """Show the slots that each machine advertises under a policy."""
    return sw.slots(given.policy, given.machines, baseline=given.today)
