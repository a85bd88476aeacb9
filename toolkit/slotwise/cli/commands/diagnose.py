"""`slotwise diagnose`."""

from typing import Any

import slotwise as sw
from slotwise.cli.given import assumptions_of
from slotwise.cli.options import AssumeOption, SeedOption, study


@study
def command(policy: Any, machines: Any, jobs_if_any: Any, seed: SeedOption = 0, assume: AssumeOption = None) -> Any:
    """Show why cores stand idle, and what each lever would return. Run this first. The config is today's."""
    return sw.diagnose(policy, machines, jobs_if_any, seed=seed, assumptions=assumptions_of(assume, "diagnose"))
