"""The `slotwise` command. The heavy layers are imported inside each subcommand, so that --help is quick."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console

import slotwise as sw
from slotwise.errors import InputError, InputWarning

if TYPE_CHECKING:
    import pandas as pd

app = typer.Typer(
    help="See what an HTCondor memory policy does to your machines and jobs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_Config = Annotated[
    Path | None, typer.Option(help="A config file, folder or dump. Without it: the release's defaults.")
]
_Baseline = Annotated[
    Path | None, typer.Option(help="The config under which the inputs were recorded, if it is not --config.")
]
_Machines = Annotated[Path | None, typer.Option(help="condor_status -long or -json output, or a CSV file.")]
_Jobs = Annotated[Path | None, typer.Option(help="condor_history -long or -json output, SWF, or a CSV file.")]
_Release = Annotated[str | None, typer.Option(help="Your HTCondor version, such as 25.7. Needed with your own inputs.")]
_Sample = Annotated[str | None, typer.Option(help="Take what is not given from this synthetic sample, such as campus.")]
_Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.command()
def replay(
    config: _Config = None,
    baseline: _Baseline = None,
    machines: _Machines = None,
    jobs: _Jobs = None,
    release: _Release = None,
    sample: _Sample = None,
    demand: Annotated[str, typer.Option(help="recorded tells waits; saturated tells throughput.")] = "recorded",
    window: Annotated[
        tuple[float, float] | None, typer.Option(help="Start and end, on the clock of the submits.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Sets the cycle's phase, and settles ties.")] = 0,
    as_json: _Json = False,
) -> None:
    """Replay jobs on machines under a policy, and show where the memory and the cores go."""
    from slotwise.views.text import run_view

    with _plain_errors():
        sample = _sample_to_use(sample, config, baseline, machines, jobs)
        policy = _policy(config, release, sample)
        machine_table, job_table = _table("machines", machines, sample), _table("jobs", jobs, sample)
        today = sw.Policy.read(baseline, policy.release) if baseline else None
        run = sw.replay(policy, machine_table, job_table, demand, window, seed, baseline=today)
    if not as_json:
        Console().print(run_view(run))
        return
    result = {"release": policy.release, "demand": demand, "seed": seed, "sample": sample, "summary": run.summary}
    result |= {"ledger": _records(run.ledger), "unfinished": _records(run.unfinished)}
    typer.echo(json.dumps(result | {"notes": run.notes, "assumptions": run.assumptions.sentences()}, indent=2))


@app.command()
def slots(
    config: _Config = None,
    baseline: _Baseline = None,
    machines: _Machines = None,
    release: _Release = None,
    sample: _Sample = None,
    as_json: _Json = False,
) -> None:
    """Show the slots that each machine advertises under a policy."""
    from slotwise.views.text import slots_view

    with _plain_errors():
        sample = _sample_to_use(sample, config, baseline, machines)
        policy = _policy(config, release, sample)
        today = sw.Policy.read(baseline, policy.release) if baseline else None
        table = sw.slots(policy, _table("machines", machines, sample), baseline=today)
    if as_json:
        result = {"release": policy.release, "sample": sample, "slots": _records(table), "notes": table.attrs["notes"]}
        typer.echo(json.dumps(result, indent=2))
    else:
        Console().print(slots_view(table))


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore", category=InputWarning):  # The result's notes say the same.
            yield
    except InputError as error:
        typer.echo(f"slotwise: {error}", err=True)
        raise typer.Exit(2) from None


def _sample_to_use(chosen: str | None, *paths: Path | None) -> str | None:
    """Samples never mix with a user's own inputs unasked."""
    sample = chosen or (None if any(paths) else sw.samples.DEFAULT)
    if sample in sw.samples.DESCRIPTIONS:
        typer.echo(f"Using the synthetic sample '{sample}' for each input that was not given.", err=True)
    return sample


def _policy(config: Path | None, release: str | None, sample: str | None) -> "sw.Policy":
    if sample and not config:
        return sw.samples.policy(sample, release or sw.samples.RELEASE)
    if release is None:
        raise InputError("the defaults differ between HTCondor releases", "Add --release, such as --release 25.7")
    return sw.Policy.read(config, release) if config else sw.Policy(release)


def _table(kind: str, path: Path | None, sample: str | None) -> "pd.DataFrame":
    if path:
        return sw.read_machines(path) if kind == "machines" else sw.read_jobs(path)
    if sample is None:
        raise InputError(f"no {kind} were given", f"Add --{kind} FILE, or --sample {sw.samples.DEFAULT}")
    return sw.samples.machines(sample) if kind == "machines" else sw.samples.jobs(sample)


def _records(table: "pd.DataFrame") -> Any:
    return json.loads(table.to_json(orient="records", double_precision=15))
