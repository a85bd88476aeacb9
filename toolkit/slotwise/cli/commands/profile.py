"""`slotwise profile`."""

from typing import Any

import slotwise as sw
from slotwise.cli.given import Given
from slotwise.cli.options import study


@study
def command(given: Given) -> Any:
    """Show what the reader finds in the jobs, or with --machines alone in those, and who leaves most memory unused."""
    return sw.profile(given.machines if given.machine_files and not given.job_files else given.jobs)
