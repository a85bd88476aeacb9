"""A subcommand names the inputs that it reads as its parameters, and gets the options for just those."""

import inspect
import itertools
import json
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

import slotwise as sw
from slotwise.cli.given import Given
from slotwise.errors import InputError, Place


def _repeated(name: str, metavar: str, text: str, panel: str = "Inputs") -> Any:
    return Annotated[list[str] | None, typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel)]


def _single(name: str, text: str, panel: str = "Inputs") -> Any:
    return Annotated[str | None, typer.Option(name, help=text, rich_help_panel=panel)]


_OUTPUT_MARKS = WRITTEN, REPORTED, FILLED = "a file", "a report", "a folder"
"""For the annotation of a path that is an output. Any other path is an input."""

SeedOption = Annotated[
    int, typer.Option(help="The random seed. It sets when negotiation cycles fall, and settles ties.")
]
SeedsOption = Annotated[int, typer.Option(help="How many seeds each figure is a mean of.")]
AssumeOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=NUMBER", help="Change an assumption, as in image_size_kib=50000. Can be repeated."),
]
NoPresumptionOption = Annotated[
    bool, typer.Option("--no-presume-default", help="Take a request that equals today's default as the user's own.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.", rich_help_panel="Output")]
KeepNamesOption = Annotated[
    bool, typer.Option("--keep-names", help="Leave the site's own names in a report.", rich_help_panel="Output")
]
_ReportOption = Annotated[
    Path | None,
    typer.Option("--report", help="Also write an .html, .pdf, .xlsx, .csv or .json file.", rich_help_panel="Output"),
    REPORTED,
]
_PROPOSAL = "Proposal"
_OPTIONS = {
    "site_folder": Annotated[
        str | None,
        typer.Option(
            "--site",
            metavar="PATH",
            help="A folder or archive of HTCondor's output, as `slotwise import` writes it. It gives the configs, "
            "machines, jobs and release that no other option does.",
            rich_help_panel="Inputs",
        ),
    ],
    "config_files": _repeated(
        "--config",
        "[ROLE=]PATH",
        "A config file, folder or dump. Repeat it with submit=, manager=, execute= or execute:CLASS= before the path "
        "to take the roles apart. Without it: the release's defaults.",
    ),
    "settings": _repeated(
        "--set",
        "KNOB=TEXT",
        "A config line to try, in quotes if it has spaces. Can be repeated. For one class of machines, write "
        "execute:CLASS:KNOB=TEXT. A comparison takes the config without these lines as today's.",
    ),
    "baseline_files": _repeated("--baseline", "[ROLE=]PATH", "Today's config, under which the inputs were recorded."),
    "settings_today": _repeated("--set-today", "KNOB=TEXT", "Like --set, for a line that is in force already."),
    "release": _single(
        "--release", "Your HTCondor version, such as 25.7. Needed with your own files, but not with --site."
    ),
    "machine_files": _repeated("--machines", "PATH", "condor_status output, or a spreadsheet."),
    "job_files": _repeated("--jobs", "PATH", "condor_history output, history files, event logs, or a spreadsheet."),
    "machine_columns": _repeated("--machine-column", "HEADER=NAME", "What a column holds, as in 'Mem=ram (GB)'."),
    "job_columns": _repeated("--job-column", "HEADER=NAME", "What a column of the jobs holds."),
    "chosen_sample": _single("--sample", "Take what is not given from this synthetic sample, such as campus."),
    "new_machine_files": _repeated("--new-machines", "PATH", "The proposal's machines, if they differ.", _PROPOSAL),
    "new_job_files": _repeated("--new-jobs", "PATH", "The proposal's jobs, if they differ.", _PROPOSAL),
    "new_machine_columns": _repeated("--new-machine-column", "HEADER=NAME", "For --new-machines.", _PROPOSAL),
    "new_job_columns": _repeated("--new-job-column", "HEADER=NAME", "For --new-jobs.", _PROPOSAL),
    "new_release": _single("--new-release", "The proposal's HTCondor version, if it differs.", _PROPOSAL),
    "option_changes": _repeated(
        "--option",
        "NAME:KNOB=TEXT",
        "A line of one of several options to set side by side, or its machines as NAME:machines=PATH. Repeat a name "
        "for more. Each option also gets the other options of the proposal, such as --set.",
        _PROPOSAL,
    ),
}


class _Input(NamedTuple):
    options: set[str]
    sampled_without: list[set[str]]
    """The sample is read if none of the options in one of these sets is given."""


_POLICY, _BASELINE = {"config_files", "settings", "release"}, {"baseline_files", "settings_today"}
_MACHINES, _JOBS = {"machine_files", "machine_columns"}, {"job_files", "job_columns"}
_A_CONFIG = {"config_files", "baseline_files"}
_INPUTS = {
    "policy": _Input(_POLICY, [_A_CONFIG]),
    "baseline": _Input(_BASELINE, []),
    "policies": _Input(_POLICY | _BASELINE, [_A_CONFIG]),
    "machines": _Input(_MACHINES, [_MACHINES]),
    "own_machines": _Input(_MACHINES, []),
    "jobs": _Input(_JOBS, [_JOBS]),
    "jobs_if_any": _Input(_JOBS, [_JOBS]),
    "table": _Input(_MACHINES | _JOBS, [_MACHINES | _JOBS]),
    "proposals": _Input(set(_OPTIONS), [_A_CONFIG, _MACHINES, _JOBS]),
    "sample": _Input(set(), []),
}
"""By the property of Given, in the order in which they are read."""

SavedOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--study",
        help="A saved study, in the place of all other inputs. Repeat it to set several side by side.",
        rich_help_panel="Inputs",
    ),
]


def with_inputs(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives a subcommand the options for its inputs, checks its outputs against them, and reads them."""
    parameters = inspect.signature(function).parameters
    wanted = [name for name in _INPUTS if name in parameters]
    shared = {option for name in wanted for option in _INPUTS[name].options}
    if shared:
        shared |= {"chosen_sample", "site_folder"}
    own = [each for each in parameters.values() if each.name not in wanted]
    marks = {each.name: _mark_of(each) for each in own}

    @wraps(function)
    def command(context: typer.Context, **options: Any) -> None:
        values = {name: value for name in shared if (value := options.pop(name))}
        paths = {name: value.expanduser() for name, value in options.items() if isinstance(value, Path)}
        outputs = {name: path for name, path in paths.items() if marks[name]}
        read = [path for name, path in paths.items() if name not in outputs]
        if isinstance(options.get("saved"), list):
            read += [path.expanduser() for path in options["saved"]]
        given = Given(**values, other_files=read)
        _refuse_a_file_named_twice(given)
        _check_outputs(outputs, marks, given.paths)
        if options.get("saved"):
            _refuse_beside_a_study(context, outputs)
            inputs: dict[str, Any] = dict.fromkeys(wanted)
        else:
            _refuse_an_idle_source(wanted, values)
            if outputs and "config_files" in shared:  # A config leads to more files.
                _check_outputs(outputs, marks, _files_of_configs(given))
            inputs = {name: getattr(given, name) for name in wanted}
        function(**inputs, **options | paths)

    added = [_parameter(name, annotation) for name, annotation in _OPTIONS.items() if name in shared]
    return _with_parameters(command, [_parameter("context", typer.Context), *own, *added])


def _mark_of(parameter: inspect.Parameter) -> str | None:
    return next((each for each in getattr(parameter.annotation, "__metadata__", ()) if each in _OUTPUT_MARKS), None)


def _refuse_a_file_named_twice(given: Given) -> None:
    from slotwise.saving import as_path

    for paths in (given.machine_files, given.job_files, given.new_machine_files, given.new_job_files):
        seen: dict[Path, str] = {}
        for path in paths:
            if (first := seen.setdefault(as_path(path).resolve(), path)) != path:
                raise InputError(f"is given as {first} too", "Give it once", Place(path))


def _refuse_an_idle_source(wanted: list[str], values: dict[str, Any]) -> None:
    """--site and --sample each give what no other option does. A site also gives the roles that --config leaves out."""
    is_read = any(options.isdisjoint(values) for name in wanted for options in _INPUTS[name].sampled_without)
    if "chosen_sample" in values and (not is_read or "site_folder" in values):
        raise InputError("--sample has no effect, since every input was given", "Leave it out")
    if "site_folder" in values and not is_read and "table" in wanted:
        raise InputError("--site has no effect, since the table was given", "Leave it out")


def _refuse_beside_a_study(context: typer.Context, outputs: dict[str, Path]) -> None:
    for option in context.command.params:
        source = context.get_parameter_source(str(option.name))
        shapes_output = option.name in outputs or getattr(option, "rich_help_panel", None) == "Output"
        if source and source.name == "COMMANDLINE" and option.name != "saved" and not shapes_output:
            cause = f"{option.opts[0]} has no effect beside --study, which holds all inputs and settings"
            raise InputError(cause, "Leave one of them out")


def _files_of_configs(given: Given) -> list[str]:
    from slotwise.results import files_behind

    return files_behind(filter(None, [given.policy, given.baseline]), [])


def _check_outputs(outputs: dict[str, Path], marks: dict[str, str | None], inputs: list[str]) -> None:
    from slotwise.saving import is_same_place, refuse_a_used_folder, refuse_an_input, refuse_unwritable

    for first, second in itertools.combinations(outputs.values(), 2):
        if is_same_place(first, second):
            raise InputError("two outputs would go to this one file", "Give each a name of its own", Place(str(second)))
    for name, path in outputs.items():
        refuse_an_input(path, inputs)
        if marks[name] == FILLED:
            refuse_a_used_folder(path)
        else:
            refuse_unwritable(path)
        if marks[name] == REPORTED:
            import_module("slotwise.views.report").format_of(path)


class Outcome(NamedTuple):
    """What a subcommand may return in the place of its result."""

    result: Any
    status: int = 0
    write: Callable[[], None] = lambda: None
    """Called after the report, so that a failure of that leaves nothing written."""


def study(function: Callable[..., Any]) -> Callable[..., Any]:
    """Also prints the result that the subcommand returns."""
    parameters = dict(inspect.signature(function).parameters)

    @wraps(function)
    def command(as_json: bool, report: Path | None, keep_names: bool, **options: Any) -> None:
        sample = options["sample"] if "sample" in parameters else options.pop("sample")
        returned = function(**options)
        result, status, write = returned if isinstance(returned, Outcome) else Outcome(returned)
        if report:
            sw.report(result, report, keep_names=keep_names)
        write()
        result = import_module("slotwise.results").as_result(result)
        tell_of(sample)
        if as_json:
            print_json(result, sample)
        else:
            import_module("slotwise.views.terminal").print_result(result)
        raise typer.Exit(status)

    added = [
        _parameter("sample", str),
        _parameter("as_json", JsonOption, False),
        _parameter("report", _ReportOption),
        _parameter("keep_names", KeepNamesOption, False),
    ]
    return with_inputs(_with_parameters(command, [*({each.name: each for each in added} | parameters).values()]))


def tell_of(sample: str | None) -> None:
    if sample:
        typer.echo(f"Using the synthetic sample '{sample}' for each input that was not given.", err=True)


def print_json(result: Any, sample: str | None, **more: Any) -> None:
    releases = {"release": policy.release} if (policy := result.inputs.policies.get("config")) else {}
    typer.echo(json.dumps({**more, **releases, "sample": sample, **result.to_dict()}, indent=2))


def _parameter(name: str, annotation: Any, default: Any = None) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _with_parameters(command: Any, parameters: list[inspect.Parameter]) -> Any:
    command.__signature__ = inspect.Signature(
        [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in parameters]
    )
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    del command.__wrapped__
    return command
