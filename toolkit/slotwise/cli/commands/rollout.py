"""`slotwise rollout`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

import slotwise as sw
from slotwise.cli.given import assumptions_of
from slotwise.cli.options import FILLED, AssumeOption, NoPresumptionOption, Outcome, study
from slotwise.errors import InputError
from slotwise.figures import counted


@study
def command(
    policies: Any,
    machines: Any,
    jobs_if_any: Any,
    folder: Annotated[
        Path | None, typer.Option("--files", help="Write each role's file under this new or empty folder."), FILLED
    ] = None,
    batch_share: Annotated[float, typer.Option(help="The share of the machines in each batch.")] = 0.25,
    seed: Annotated[int | None, typer.Option(help="For the replay of the jobs. Without it: 0.")] = None,
    no_presumption: NoPresumptionOption = False,
    assume: AssumeOption = None,
) -> Any:
    """Plan the way from today's policy to a proposal, and back. It prints commands, and runs none.

    The exit status is 1 if no plan gives the proposal.
    """
    for_a_replay = {"--seed": seed is not None, "--no-presume-default": no_presumption, "--assume": assume}
    if jobs_if_any is None and (idle := [flag for flag, is_given in for_a_replay.items() if is_given]):
        raise InputError(f"{idle[0]} has no effect without --jobs", "Add --jobs, or leave it out")
    today, proposal = policies
    plan = sw.rollout(
        today,
        proposal,
        machines,
        jobs_if_any,
        batch_share=batch_share,
        seed=seed or 0,
        presume_default=not no_presumption,
        assumptions=assumptions_of(assume, "rollout"),
    )
    return Outcome(plan, int(bool(plan.faults)), lambda: _write_files(plan, folder) if folder else None)


def _write_files(plan: Any, folder: Path) -> None:
    from slotwise.saving import write_whole

    for role, name, text in plan.files[["role", "name", "text"]].itertuples(index=False):
        path = folder / re.sub(r"[^\w.-]", "-", role) / name
        write_whole(path, text.encode(), makes_folders=True)
        typer.echo(f"Wrote {path}, for the {role} role's config.d.", err=True)
    if len(plan.edits):
        typer.echo(f"The plan also needs {counted(len(plan.edits), 'edit')} by hand, which it lists.", err=True)
    if plan.files.empty:
        typer.echo(f"The plan has no file for config.d, so nothing was written to {folder}.", err=True)
