"""`slotwise compare`."""

from pathlib import Path
from typing import Any

import slotwise as sw
from slotwise.cli.given import assumptions_of
from slotwise.cli.options import AssumeOption, NoPresumptionOption, SavedOption, SeedOption, SeedsOption, study


@study
def command(
    proposals: Any,
    saved: SavedOption = None,
    seed: SeedOption = 0,
    seeds: SeedsOption = 10,
    no_presumption: NoPresumptionOption = False,
    assume: AssumeOption = None,
) -> Any:
    """Compare a proposal, or several options, with today's policy on the same jobs, and give a verdict."""
    return compared(studies_of(proposals, saved, seed, seeds, no_presumption, assume))


def studies_of(
    proposals: Any, saved: list[Path] | None, seed: int, seeds: int, no_presumption: bool, assume: list[str] | None
) -> "list[tuple[str, sw.Study]]":
    """Each with its name, if it was given one."""
    if saved:
        return [("", sw.Study.open(path)) for path in saved]
    assumptions = assumptions_of(assume, "compare") or sw.Assumptions()
    return [
        (name, sw.Study(baseline, proposal, seed, seeds, not no_presumption, assumptions))
        for name, (baseline, proposal) in proposals.items()
    ]


def compared(studies: "list[tuple[str, sw.Study]]") -> Any:
    from slotwise.views.options import Options, require_few

    require_few(len(studies))
    results = [each.compare() for _, each in studies]
    if names := [name for name, _ in studies if name]:
        return Options.of(dict(zip(names, results, strict=True)))
    return Options.of(results) if len(results) > 1 else results[0]
