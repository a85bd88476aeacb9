"""The options that the subcommands share, and showing what a subcommand gives."""

import inspect
import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

import slotwise as sw
from slotwise.cli.given import Given
from slotwise.errors import InputError, InputWarning


def _repeated(name: str, metavar: str, text: str) -> Any:
    return Annotated[list[str] | None, typer.Option(name, metavar=metavar, help=text, rich_help_panel="Inputs")]


def _single(name: str, text: str) -> Any:
    return Annotated[str | None, typer.Option(name, help=text, rich_help_panel="Inputs")]


SeedOption = Annotated[int, typer.Option(help="Sets the cycle's phase, and settles ties.")]
SeedsOption = Annotated[int, typer.Option(help="How many seeds each figure is a mean of.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.", rich_help_panel="Output")]
KeepNamesOption = Annotated[
    bool, typer.Option("--keep-names", help="Leave user and host names in a report.", rich_help_panel="Output")
]
_ReportOption = Annotated[
    Path | None,
    typer.Option("--report", help="Also write an .html, .pdf, .xlsx or .csv file.", rich_help_panel="Output"),
]
_INPUTS = {
    "config": _repeated(
        "--config",
        "[ROLE=]PATH",
        "A config file, folder or dump. Repeat it with submit=, manager=, execute= or execute:CLASS= before the path "
        "to take the roles apart. Without it: the release's defaults.",
    ),
    "settings": _repeated(
        "--set", "KNOB=TEXT", "Change a knob; quote it if it has spaces. The config without it is then the baseline."
    ),
    "baseline": _repeated("--baseline", "[ROLE=]PATH", "Today's config, under which the inputs were recorded."),
    "release": _single("--release", "Your HTCondor version, such as 25.7. Needed with your own inputs."),
    "machine_files": _repeated("--machines", "PATH", "condor_status output, or a spreadsheet."),
    "job_files": _repeated("--jobs", "PATH", "condor_history output, history files, event logs, or a spreadsheet."),
    "machine_columns": _repeated("--machine-column", "HEADER=NAME", "What a column holds, as in 'Mem=ram (GB)'."),
    "job_columns": _repeated("--job-column", "HEADER=NAME", "Likewise for the jobs."),
    "chosen_sample": _single("--sample", "Take what is not given from this synthetic sample, such as campus."),
}


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore", category=InputWarning):  # The result's notes say the same.
            yield
    except InputError as error:
        hint = " Here, columns= is --machine-column or --job-column, as in 'Mem=ram (GB)'." * ("columns=" in str(error))
        typer.echo(f"slotwise: {error}{hint}", err=True)
        raise typer.Exit(2) from None


def _parameter(name: str, annotation: Any, default: Any = None) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def with_inputs(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives a subcommand the shared options, which reach it as one Given."""

    @wraps(function)
    def command(**options: Any) -> None:
        given = Given(**{name: options.pop(name) for name in _INPUTS})
        with plain_errors():
            function(given, **options)

    _, *own = inspect.signature(function).parameters.values()
    return _with_parameters(command, [*own, *(_parameter(*each) for each in _INPUTS.items())])


def study(function: Callable[..., Any]) -> Callable[..., Any]:
    """Also prints the result that the subcommand returns. With the result it may return an exit status."""

    @wraps(function)
    def command(given: Given, as_json: bool, report: Path | None, keep_names: bool, **options: Any) -> None:
        result, status = function(given, **options), 0
        if isinstance(result, tuple):
            result, status = result
        if report:
            sw.report(result, report, keep_names=keep_names)
        _show(result, given, as_json)
        raise typer.Exit(status)

    output = [
        _parameter("as_json", JsonOption, False),
        _parameter("report", _ReportOption),
        _parameter("keep_names", KeepNamesOption, False),
    ]
    return with_inputs(_with_parameters(command, [*inspect.signature(function).parameters.values(), *output]))


def _with_parameters(command: Any, parameters: list[inspect.Parameter]) -> Any:
    command.__signature__ = inspect.Signature(
        [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in parameters]
    )
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    del command.__wrapped__
    return command


def _show(result: Any, given: Given, as_json: bool) -> None:
    result = import_module("slotwise.studies.result").as_result(result)
    if as_json:
        releases = {"release": policy.release} if (policy := result.inputs.policies.get("config")) else {}
        typer.echo(json.dumps({**releases, "sample": given.sample, **result.to_dict()}, indent=2))
    else:
        import_module("slotwise.views.terminal").print_result(result)
