"""`slotwise backtest`."""

from typing import Any

import slotwise as sw
from slotwise.cli.given import Given
from slotwise.cli.options import SeedOption, SeedsOption, study


@study
def command(given: Given, seed: SeedOption = 0, seeds: SeedsOption = 10) -> Any:
    """Replay today's policy, and hold it against what the history recorded."""
    return sw.backtest(given.policy, given.machines, given.jobs, seed=seed, seeds=seeds)
