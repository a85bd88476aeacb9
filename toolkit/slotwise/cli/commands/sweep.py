"""`slotwise sweep`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import slotwise as sw
from slotwise.cli.given import Given, pairs
from slotwise.cli.options import SeedOption, SeedsOption, study
from slotwise.errors import InputError

_ON_THE_SAMPLE = [
    "MODIFY_REQUEST_EXPR_REQUESTMEMORY="
    + ";".join(f"quantize(RequestMemory, {{{2**power}}})" for power in range(7, 12))
]


@study
def command(
    given: Given,
    vary: Annotated[
        list[str] | None, typer.Option(metavar="KNOB=A;B;...", help="A knob and its values. Can be repeated.")
    ] = None,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler to run on.")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="How many cores to use. Without it: all.")] = None,
    checkpoint: Annotated[Path | None, typer.Option(help="A file that keeps the finished points.")] = None,
    seed: SeedOption = 0,
    seeds: SeedsOption = 3,
) -> Any:
    """Try every combination of some knobs' values. If it is interrupted, it shows what it has, with status 130."""
    if not vary and not given.sample:
        raise InputError("no knob is varied", "Add --vary 'CLAIM_WORKLIFE=0;1200'")
    grid = {
        knob: [text.strip() for text in texts.split(";")]
        for knob, texts in pairs(vary or _ON_THE_SAMPLE, "--vary", "KNOB=A;B").items()
    }
    client = _dask_client(scheduler) if scheduler else None
    result = sw.sweep(
        given.policy,
        given.machines,
        given.jobs,
        grid,
        seed=seed,
        seeds=seeds,
        client=client,
        workers=workers,
        checkpoint=checkpoint,
    )
    return result, 0 if result.is_complete else 130


def _dask_client(address: str) -> Any:
    try:
        from distributed import Client

        return Client(address)
    except ImportError:
        raise InputError("Dask is not installed", "Run `pip install 'slotwise[dask]'`") from None
    except (OSError, ValueError):
        raise InputError(f"no scheduler answers at {address}", "Check --scheduler") from None
