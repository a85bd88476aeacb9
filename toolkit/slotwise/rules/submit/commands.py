"""condor_submit: from a submit file's commands to the job's ad."""

import re

from slotwise.classad.parser import parse
from slotwise.classad.tree import TRUE, UNDEFINED_LITERAL, Expr, Literal
from slotwise.errors import InputError, Place, excerpt
from slotwise.policy.config import Config
from slotwise.rules.attributes import UNIVERSES
from slotwise.rules.submit.appended import Universe, rank_knobs, written_rank
from slotwise.rules.submit.file import Command, SubmitFile
from slotwise.rules.submit.memory import KIB, SUBMIT, quantity, submit_attributes
from slotwise.rules.submit.requests import is_about_sizes, parsed, set_requests
from slotwise.rules.submit.requirements import set_requirements
from slotwise.rules.submit.submission import BUILT_IN, Source, Submission

_TEXTS = {
    "executable": "Cmd",
    "accounting_group": "AcctGroup",
    "accounting_group_user": "AcctGroupUser",
    "batch_name": "JobBatchName",
    "concurrency_limits": "ConcurrencyLimits",
    "container_image": "ContainerImage",
    "docker_image": "DockerImage",
    "should_transfer_files": "ShouldTransferFiles",
}
_EXPRESSIONS = {
    "priority": "JobPrio",
    "max_job_retirement_time": "MaxJobRetirementTime",
    "nice_user": "NiceUser",
    "periodic_hold": "PeriodicHold",
    "periodic_hold_subcode": "PeriodicHoldSubCode",
    "periodic_release": "PeriodicRelease",
    "periodic_remove": "PeriodicRemove",
    "periodic_vacate": "PeriodicVacate",
}
_OF_THE_ACCESS_POINT = {"filesystemdomain", "iwd", "qdate", "submitarch", "submitopsys", "x509userproxysubject"}


def submit(config: Config, file: SubmitFile, executable_kib: int) -> Submission:
    """The job as condor_submit sends it to the schedd. Raises InputError for text that it cannot read."""
    job = Submission(notes=list(file.notes), unknown=set(_OF_THE_ACCESS_POINT))
    for name, tree in submit_attributes(config, forced=False).items():
        job.assign(name, tree, Source.knob(config, name))
    _set_plain_commands(file, job)
    _set_universe(config, file, job)
    if job.universe.is_vm:
        executable_kib = _set_vm(config, file, job) * KIB
    set_requests(config, file, job)
    _set_sizes(file, job, executable_kib)
    rank = file.command("rank", "preferences")
    source = Source(rank.name, rank.place) if rank else Source.knob(config, rank_knobs(config, job.universe)[0])
    job.assign("Rank", written_rank(config, parsed(config, rank) if rank else None, job.universe), source)
    for name, tree in submit_attributes(config, forced=True).items():
        job.assign(name, tree, Source.knob(config, name))
    for name in sorted(name for name in file.lines if name.startswith("my.")):
        _set_forced(config, file, job, file.lines[name])
    set_requirements(config, file, job)
    job.warnings += [
        f"The line {excerpt(f'{name} = {text}')} ({place}) is unused." for name, text, place in _unused(file)
    ]
    return job


def _known(file: SubmitFile, job: Submission, attribute: str, *names: str) -> Command | None:
    """A command that may read the user's environment, which only matters if a rule reads it in turn."""
    try:
        return file.command(*names)
    except InputError:
        job.unknown.add(attribute.lower())
        return None


def _set_plain_commands(file: SubmitFile, job: Submission) -> None:
    job.ad = {"jobprio": Literal(0), "shouldtransferfiles": Literal("IF_NEEDED")} | job.ad
    for name, attribute in (_TEXTS | _EXPRESSIONS).items():
        if command := _known(file, job, attribute, name, attribute):
            text = command.text.upper() if name == "should_transfer_files" else command.text.strip('"')
            try:
                tree = Literal(text) if name in _TEXTS else parse(command.text, file.release.version)
            except InputError as error:
                raise error.within(command.name, command.place) from None
            job.assign(attribute, tree, Source(command.name, command.place))


def _set_universe(config: Config, file: SubmitFile, job: Submission) -> None:
    default = Command("DEFAULT_UNIVERSE", config.text("DEFAULT_UNIVERSE", SUBMIT) or "vanilla", Place(file.file))
    command = file.command("universe", "JobUniverse") or default
    numbers = UNIVERSES | dict.fromkeys(["docker", "container"], UNIVERSES["vanilla"])
    if config.release.version >= (9, 0):
        del numbers["standard"]
    if (name := command.text.lower()) not in numbers:
        cause = f"this release has no universe {excerpt(command.text)}"
        raise InputError(cause, f"Choose from {', '.join(numbers)}", command.place)
    vm_type = file.command("vm_type", "JobVMType") if name == "vm" else None
    job.universe, source = Universe(numbers[name], vm_type.text.lower() if vm_type else ""), Source(*command[::2])
    job.assign("JobUniverse", Literal(numbers[name]), source)
    if name == "docker" or ("dockerimage" in job.ad and name != "container"):
        job.assign("WantDocker", TRUE, source)
    elif name == "container" or "containerimage" in job.ad:
        job.assign("WantContainer", TRUE, source)


def _set_vm(config: Config, file: SubmitFile, job: Submission) -> int:
    """Returns the VM's memory in MiB."""
    place, version = job.sources["jobuniverse"].place, config.release.version
    if not job.universe.vm_type:
        raise InputError("a VM job has no vm_type", "Add `vm_type = kvm`", place)
    if job.universe.vm_type == "vmware" and version >= (10, 0):
        raise InputError("this release no longer runs `vm_type = vmware`", "Use kvm or xen", place)
    command = file.command("vm_memory", "JobVMMemory")
    if command is None:
        raise InputError("a VM job has no vm_memory", "Add `vm_memory = 1024`, in MiB", place)
    digits = re.match(r"[0-9]*", command.text)  # Old releases stop at the unit, so 2GB is 2 MiB.
    size = quantity(command.text if version >= (8, 8) or not digits else digits[0])
    if size is None or size.amount <= 0:
        raise InputError(f"vm_memory = {excerpt(command.text)} is not a size", "Give a number of MiB", command.place)
    job.assign("JobVMMemory", Literal(size.amount), Source(command.name, command.place))
    job.assign("JobVMType", Literal(job.universe.vm_type), BUILT_IN)
    cores = _known(file, job, "JobVM_VCPUS", "vm_vcpus")
    count = int(cores.text) if cores and re.fullmatch("[0-9]{1,9}", cores.text) else 1
    job.assign("JobVM_VCPUS", Literal(max(count, 1)), BUILT_IN)
    return size.amount


def _set_sizes(file: SubmitFile, job: Submission, executable_kib: int) -> None:
    job.assign("ExecutableSize", Literal(executable_kib), BUILT_IN)
    sizes = {"imagesize": executable_kib, "diskusage": executable_kib, "transferinputsizemb": 0}
    job.ad = {name: Literal(size) for name, size in sizes.items()} | job.ad
    if command := file.command("image_size", "ImageSize"):
        size = quantity(command.text, KIB)
        if size is None or size.amount < 1:
            raise InputError(
                f"image_size = {excerpt(command.text)} is not a size", "Give one such as 2GB", command.place
            )
        job.assign("ImageSize", Literal(size.amount), Source(command.name, command.place))


def _set_forced(config: Config, file: SubmitFile, job: Submission, line: Command) -> None:
    """A `+Name` line is an expression as it stands, takes no unit, and wins over any command."""
    name = line.name[len("my.") :]
    is_needed = name.lower().startswith("requ")
    command = file.command(line.name) if is_needed else _known(file, job, name, line.name)
    if name.lower() not in job.unknown or command:
        tree: Expr = parsed(config, command._replace(name=f"+{name}")) if command else UNDEFINED_LITERAL
        job.assign(name, tree, Source(f"+{name}", line.place))


def _unused(file: SubmitFile) -> list[Command]:
    """Lines that seem to be about sizes and do nothing. We do not know all commands, and so cannot tell of others."""
    named = {word.lower() for line in file.lines.values() for word in re.findall(r"\$\w*\(([\w.]+)", line.text)}
    lines = [line for name, line in file.lines.items() if name not in file.used | named] + file.late
    return [line for line in lines if is_about_sizes(line.name)]
