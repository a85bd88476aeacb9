"""condor_submit's request_* commands, with their defaults, units and retries."""

import difflib
import re

from slotwise.classad.parser import parse
from slotwise.classad.tree import UNDEFINED_LITERAL, Literal
from slotwise.classad.unparser import unparse
from slotwise.errors import InputError, excerpt
from slotwise.policy.config import Config
from slotwise.rules.attributes import UNIVERSES
from slotwise.rules.submit import memory as rules
from slotwise.rules.submit.catalogue import given, typed
from slotwise.rules.submit.file import SubmitFile
from slotwise.rules.submit.memory import (
    DEFAULT_REQUEST,
    KIB,
    MIB,
    MISSING_UNITS,
    SUBMIT,
    default_line,
    quantity,
    split_request,
)
from slotwise.rules.submit.submission import BUILT_IN, Command, Source, Submission

_PREFIX = "request_"
_SIZE_WORDS = re.compile(r"memory|(^|_)(mem|ram|cpus?|cores)($|_)")
_OFTEN_MISSPELT = ("request_memory", "request_cpus", "request_disk", "request_gpus", "requirements")
_SUSPICIOUSLY_LITTLE_MIB = 64
_NEAR_MISSES = {"request_cpu": "request_cpus", "request_gpu": "request_gpus"}
_NOT_RESOURCES = {"request_memory", "request_cpus", "request_disk", "request_gpus", *_NEAR_MISSES}
_NOT_RESOURCES |= {"request_gpu_memory", "request_gpus_memory"}


def _is_about_sizes(name: str) -> bool:
    """Whether a name that is no command of ours was probably meant as one."""
    name = name.lower()
    if "." in name or re.match(r"request_gpus?_", name):
        return False
    return bool(_SIZE_WORDS.search(name) or difflib.get_close_matches(name[:40], _OFTEN_MISSPELT, cutoff=0.88))


def set_requests(config: Config, file: SubmitFile, job: Submission) -> None:
    if not config.release.has_request_memory:
        return
    for name, line in sorted(file.lines.items()):
        tag = line.name[len(_PREFIX) :]
        if name in _OFTEN_MISSPELT and line.text and not file.command(name):
            job.notes.append(f"{line.source} is empty once its macros are expanded, so it counts as not given.")
        if name in _NEAR_MISSES:
            job.warnings.append(f"{line.name} ({line.place}) is not a command: write {_NEAR_MISSES[name]}.")
        elif name.startswith(_PREFIX) and name not in _NOT_RESOURCES and len(tag) > 1 and tag[0] != "_":
            _set_custom(config, file, job, tag, file.command(name))
    for resource in ("Cpus", "GPUs", "Disk"):
        attribute, knob = f"Request{resource}", f"JOB_DEFAULT_REQUEST{resource.upper()}"
        command = file.command(_PREFIX + resource, attribute)
        if command is None and attribute.lower() not in job.ad and _gets_defaults(config, job):
            built_in = None if _takes_units(config) else {"Cpus": "1", "Disk": "DiskUsage"}.get(resource)
            config.require_known_hardware(knob, SUBMIT)
            text = built_in or config.text(knob, SUBMIT)
            command = Command(knob, text, config.place(knob)) if text else None
        if command and _set_request(config, file, job, attribute, command, KIB if resource == "Disk" else None):
            _set_disk_retries(config, file, job, command)
    _set_memory(config, file, job)


def _gets_defaults(config: Config, job: Submission) -> bool:
    """A job for another batch system leaves them to that system."""
    is_batch = str(job.value("GridResource")).lower().startswith("batch ")
    return not (is_batch and job.universe.number == UNIVERSES["grid"] and config.release.version >= (9, 8))


def _takes_units(config: Config) -> bool:
    """Units came with the knobs for the defaults. Before that a request was an expression."""
    return config.release.built_in_request is None


def _set_custom(config: Config, file: SubmitFile, job: Submission, tag: str, command: Command | None) -> None:
    """Any other request_* line asks for a custom resource of that name, a misspelt one too."""
    if command and config.release.version >= (7, 9):
        try:
            job.assign(f"Request{tag}", typed(file, command, "expression"), command.source)
        except InputError as error:
            advice = (
                f"This asks for a custom resource {excerpt(tag)}, which takes no unit. For memory, write request_memory"
            )
            raise InputError(error.cause, advice, error.place) from None
        if _is_about_sizes(command.name) and not config.text(f"MACHINE_RESOURCE_{tag}"):
            job.misspelt_resources.add(tag.lower())
            job.notes.append(f"{command.source} asks for a custom resource. Is it misspelt?")


def _set_request(
    config: Config, file: SubmitFile, job: Submission, attribute: str, command: Command, unit_bytes: int | None
) -> bool:
    """Returns whether the request is a plain size."""
    first = split_request(command.text)[0] if config.release.has_memory_retries else command.text
    size = quantity(first, unit_bytes) if unit_bytes and _takes_units(config) else None
    tree = Literal(size.amount) if size else typed(file, command, "expression")
    if size:
        check_unit(config, job, command._replace(text=first), "MiB" if unit_bytes == MIB else "KiB")
    if command.text.lower() != "undefined":
        job.assign(attribute, tree, command.source)
    return size is not None


def check_unit(config: Config, job: Submission, command: Command, unit: str = "MiB") -> None:
    size, reaction = quantity(command.text), rules.missing_units(config)
    if size and not size.has_unit and reaction:
        knob, text = Source.knob(config, MISSING_UNITS), command.text.strip()
        cause = f"{command.name} = {excerpt(text)} has no unit, so it means {unit}"
        if reaction == "error":
            job.refusals.append(
                InputError(f"{cause}, and {knob} refuses that", f"Write {text}{unit[0]}B", command.place)
            )
        else:
            job.warnings.append(f"{cause}. {knob} asks for a unit.")
    elif size and not size.has_unit and unit == "MiB" and 1 < size.amount <= _SUSPICIOUSLY_LITTLE_MIB:
        job.notes.append(f"{command.name} has no unit, so it is {size.amount} MiB. For GiB, write {size.amount}GB.")
    elif size and not size.has_unit and unit == "KiB" and 1 < size.amount <= _SUSPICIOUSLY_LITTLE_MIB * KIB:
        job.notes.append(f"{command.name} has no unit, so it is {size.amount:,} KiB. For MiB, write {size.amount}MB.")


def _set_memory(config: Config, file: SubmitFile, job: Submission) -> None:
    command, knob = file.command("request_memory", "RequestMemory"), rules.default_knob(config)
    if command is None and ("requestmemory" in job.ad or not _gets_defaults(config, job)):
        return
    if command is None and job.universe.is_vm and knob:
        job.warnings.append("request_memory is not given, so the job asks for its vm_memory.")
        job.assign("RequestMemory", parse("MY.JobVMMemory"), job.sources["jobvmmemory"])
        return
    if command is None and (line := default_line(config)):
        command = Command(DEFAULT_REQUEST, line, config.place(DEFAULT_REQUEST))
    if command is None:
        if (default := rules.default_request(config)) != UNDEFINED_LITERAL:
            job.assign("RequestMemory", default, Source.knob(config, knob) if knob else BUILT_IN)
    elif _set_request(config, file, job, "RequestMemory", command, MIB) and config.release.has_memory_retries:
        _set_retries(config, file, job, command)


def _set_disk_retries(config: Config, file: SubmitFile, job: Submission, request: Command) -> None:
    inline = split_request(request.text)[1]
    job.disk_retries = listed = request._replace(text=inline) if inline else given(file, "retry_request_disk")
    if listed:
        _check_units(config, job, listed, "KiB")
        try:
            rules.retry_steps(listed.text, KIB)
        except InputError as error:
            raise error.within(listed.name, listed.place) from None


def _check_units(config: Config, job: Submission, listed: Command, unit: str = "MiB") -> None:
    """condor_submit speaks of the first size in a list that has no unit."""
    parts = listed.text.split(",") if quantity(split_request(listed.text)[0]) else []
    if bare := next((part for part in parts if (size := quantity(part)) and not size.has_unit), None):
        check_unit(config, job, listed._replace(text=bare), unit)


def _set_retries(config: Config, file: SubmitFile, job: Submission, request: Command) -> None:
    increase = maximum = listed = None
    if inline := split_request(request.text)[1]:
        listed = request._replace(text=inline)
    else:
        listed, increase, maximum = (file.command(f"retry_request_memory{end}") for end in ("", "_increase", "_max"))
    if listed and increase:
        job.warnings.append(f"{increase.name} ({increase.place}) is ignored, because retry_request_memory is given.")
    commands = [listed] if listed else [command for command in (increase, maximum) if command]
    for command in commands:
        _check_units(config, job, command)
    if commands:
        job.retry_source, first_mib = commands[0].source, job.value("RequestMemory")
        assert isinstance(first_mib, int)
        by, up_to = (command.text if command else None for command in (increase, maximum))
        try:
            steps = rules.retry_steps(listed.text) if listed else rules.retry_by_increase(by, up_to, first_mib)
        except InputError as error:
            raise error.within(*job.retry_source) from None
        job.retries = ", ".join(map(unparse, steps))
        if isinstance(steps[0], Literal) and isinstance(steps[0].value, int) and steps[0].value <= first_mib:
            comma = " A comma in a request starts a list of retries." if inline else ""
            job.notes.append(f"The first retry, {steps[0].value:,} MiB, is no larger than the request.{comma}")
