"""`slotwise compare`."""

from pathlib import Path
from typing import Any

import slotwise as sw
from slotwise.cli.given import assumptions_of
from slotwise.cli.options import AssumeOption, NoPresumptionOption, SavedOption, SeedOption, SeedsOption, study


@study
def command(
    scenarios: Any,
    saved: SavedOption = None,
    seed: SeedOption = 0,
    seeds: SeedsOption = 10,
    no_presumption: NoPresumptionOption = False,
    assume: AssumeOption = None,
) -> Any:
    """Compare a proposal with today's policy on the same jobs, and give a verdict."""
    return study_of(scenarios, saved, seed, seeds, no_presumption, assume).compare()


def study_of(
    scenarios: Any, saved: Path | None, seed: int, seeds: int, no_presumption: bool, assume: list[str] | None
) -> "sw.Study":
    if saved:
        return sw.Study.open(saved)
    baseline, proposal = scenarios
    assumptions = assumptions_of(assume, "compare") or sw.Assumptions()
    return sw.Study(baseline, proposal, seed, seeds, not no_presumption, assumptions)
