"""`slotwise slots`."""

import json

import typer
from rich.console import Console

import slotwise as sw
from slotwise.cli.options import (
    BaselineOption,
    ConfigOption,
    JsonOption,
    MachinesOption,
    ReleaseOption,
    SampleOption,
    as_records,
    plain_errors,
    read_config,
    read_policy,
    read_table,
    sample_to_use,
)


def command(
    config: ConfigOption = None,
    baseline: BaselineOption = None,
    machines: MachinesOption = None,
    release: ReleaseOption = None,
    sample: SampleOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the slots that each machine advertises under a policy."""
    from slotwise.views.text import slots_view

    with plain_errors():
        sample = sample_to_use(sample, config, baseline, machines)
        policy = read_policy(config, release, sample)
        today = read_config(baseline, policy.release)
        table = sw.slots(policy, read_table("machines", machines, sample), baseline=today)
    if as_json:
        result = {
            "release": policy.release,
            "sample": sample,
            "slots": as_records(table),
            "notes": table.attrs["notes"],
        }
        typer.echo(json.dumps(result, indent=2))
    else:
        Console().print(slots_view(table))
