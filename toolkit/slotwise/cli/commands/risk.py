"""`slotwise risk`."""

from typing import Any

import slotwise as sw
from slotwise.cli.given import Given
from slotwise.cli.options import SeedOption, study


@study
def command(given: Given, seed: SeedOption = 0) -> Any:
    """Show how often machines would run out of RAM, and the work that this would lose."""
    return sw.risk(given.policy, given.machines, given.jobs, baseline=given.today, seed=seed)
