"""`slotwise slots`."""

from typing import Any

import slotwise as sw
from slotwise.cli.options import study


@study
def command(policy: Any, baseline: Any, machines: Any) -> Any:
    """Show the slots that each machine advertises under a policy."""
    return sw.slots(policy, machines, baseline=baseline)
