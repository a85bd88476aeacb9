"""`slotwise sweep`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import slotwise as sw
from slotwise.cli.given import assumptions_of, grid_of
from slotwise.cli.options import WRITTEN, AssumeOption, Outcome, SeedOption, SeedsOption, study
from slotwise.errors import InputError

_ON_THE_SAMPLE = [
    "MODIFY_REQUEST_EXPR_REQUESTMEMORY="
    + ";".join(f"quantize(RequestMemory, {{{2**power}}})" for power in range(7, 12))
]


@study
def command(
    policy: Any,
    baseline: Any,
    machines: Any,
    jobs: Any,
    sample: str | None,
    vary: Annotated[
        list[str] | None, typer.Option(metavar="KNOB=A;B;...", help="A knob and its values. Can be repeated.")
    ] = None,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler to run on.")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="How many cores to use. Without it: all.")] = None,
    checkpoint: Annotated[Path | None, typer.Option(help="A file that keeps the finished points."), WRITTEN] = None,
    seed: SeedOption = 0,
    seeds: SeedsOption = 3,
    assume: AssumeOption = None,
) -> Any:
    """Try every combination of some knobs' values. If it is interrupted, it shows what it has, with status 130."""
    if not vary and not sample:
        raise InputError("no knob is varied", "Add --vary 'CLAIM_WORKLIFE=0;1200'")
    grid, assumptions = grid_of(vary or _ON_THE_SAMPLE), assumptions_of(assume, "sweep")
    _refuse_overruled_settings(policy, baseline, grid)
    result = sw.sweep(
        policy,
        machines,
        jobs,
        grid,
        baseline=baseline,
        seed=seed,
        seeds=seeds,
        client=_dask_client(scheduler) if scheduler else None,
        workers=workers,
        checkpoint=checkpoint,
        assumptions=assumptions,
    )
    return Outcome(result, 0 if result.is_complete else 130)


def _refuse_overruled_settings(policy: "sw.Policy", baseline: "sw.Policy | None", grid: dict[str, list[str]]) -> None:
    from slotwise.policy.overrides import overruled

    if baseline and (knobs := overruled(policy, baseline, grid)):
        raise InputError(f"--set has no effect on {knobs[0]}, which is varied", "Add its value to --vary instead")


def _dask_client(address: str) -> Any:
    try:
        from distributed import Client

        return Client(address)
    except ImportError:
        raise InputError("Dask is not installed", "Run `pip install 'slotwise[dask]'`") from None
    except (OSError, ValueError):
        raise InputError(f"no scheduler answers at {address}", "Check --scheduler") from None
