"""`slotwise backtest`."""

from typing import Any

import slotwise as sw
from slotwise.cli.given import assumptions_of
from slotwise.cli.options import AssumeOption, SeedOption, SeedsOption, study


@study
def command(
    policy: Any, machines: Any, jobs: Any, seed: SeedOption = 0, seeds: SeedsOption = 10, assume: AssumeOption = None
) -> Any:
    """Replay today's policy, and hold it against what the history recorded."""
    return sw.backtest(policy, machines, jobs, seed=seed, seeds=seeds, assumptions=assumptions_of(assume, "backtest"))
