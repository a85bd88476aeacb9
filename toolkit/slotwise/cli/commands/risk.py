"""`slotwise risk`."""

from typing import Any

import slotwise as sw
from slotwise.cli.given import assumptions_of
from slotwise.cli.options import AssumeOption, SeedOption, study


@study
def command(
    policy: Any, baseline: Any, machines: Any, jobs: Any, seed: SeedOption = 0, assume: AssumeOption = None
) -> Any:
    """Show how often machines would run out of RAM, and the work that this would lose."""
    return sw.risk(policy, machines, jobs, baseline=baseline, seed=seed, assumptions=assumptions_of(assume, "risk"))
