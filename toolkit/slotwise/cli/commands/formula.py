"""`slotwise formula`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import slotwise as sw
from slotwise.cli.given import pairs
from slotwise.cli.options import study
from slotwise.errors import InputError, excerpt


@study
def command(
    policy: Any,
    own_machines: Any,
    submit_file: Annotated[Path | None, typer.Argument(help="A submit file, whose job's request is put in.")] = None,
    knob: Annotated[
        str, typer.Option(help="A knob; or slot, jobs_per_machine, stranded_cores, overcommit_factor or vm_budget.")
    ] = "slot",
    given: Annotated[
        list[str] | None,
        typer.Option(metavar="ATTRIBUTE=VALUE", help="Fill in an attribute, as in RequestCpus=8. Can be repeated."),
    ] = None,
) -> Any:
    """Show a knob as a formula. With --machines, on the first of them."""
    result = sw.formula(policy, knob, submit_file)
    if own_machines is not None:
        result = replace(result.on(own_machines.iloc[0]), inventory=own_machines)
    if submit_file and result.text == replace(result, submit_text=None).text:
        raise InputError(f"the submit file has no effect on {result.name}", "Leave it out, or choose another --knob")
    for name in pairs(given):
        if name.lower() not in result.attributes:
            raise InputError(f"this formula does not read {excerpt(name)}", "Leave that --given out")
    return result.given(**{name: _value(text) for name, text in pairs(given).items()})


def _value(text: str) -> Any:
    value = sw.evaluate(text)
    if value is sw.ERROR or (value is sw.UNDEFINED and text.lower() != "undefined"):
        raise InputError(f"{excerpt(text)} is no value", "Give a number, or text in double quotes")
    return value
