"""condor_submit: from a submit file's commands to the job's ad."""

import math

from slotwise.classad.parser import parse
from slotwise.classad.tree import FALSE, UNDEFINED_LITERAL, Attribute, Literal, apply, names_in_scope
from slotwise.errors import InputError, excerpt
from slotwise.policy.config import Config
from slotwise.rules.attributes import UNIVERSES
from slotwise.rules.submit.appended import rank_knobs, written_rank
from slotwise.rules.submit.catalogue import COMMANDS, account_for_lines, given, set_plain_commands, typed
from slotwise.rules.submit.file import SubmitFile
from slotwise.rules.submit.gpus import set_gpu_commands, set_require_gpus
from slotwise.rules.submit.memory import KIB, quantity, submit_attributes
from slotwise.rules.submit.requests import set_requests
from slotwise.rules.submit.requirements import set_requirements
from slotwise.rules.submit.submission import BUILT_IN, Command, Source, Submission
from slotwise.rules.submit.transfer import set_transfer
from slotwise.rules.submit.universes import set_universe

_OF_EVERY_JOB = """
    SubmitArch SubmitOpSys FileSystemDomain Iwd QDate Cmd In Out Err Arguments Environment MyType TargetType MinHosts
    MaxHosts CurrentHosts JobNotification JobLeaseDuration LeaveJobInQueue TransferIn CondorVersion CondorPlatform
    JobSubmitFile JobSubmitMethod GlobalJobId TotalSubmitProcs EnteredCurrentStatus ExitStatus ExitBySignal NumCkpts
    NumRestarts NumSystemHolds NumJobCompletions RemoteUserCpu RemoteSysCpu CumulativeRemoteUserCpu
    CumulativeRemoteSysCpu CumulativeSlotTime CommittedTime CommittedSlotTime CommittedSuspensionTime
    CumulativeSuspensionTime LastSuspensionTime TotalSuspensions RemoteWallClockTime AuthTokenSubject AuthTokenIssuer
    AuthTokenGroups AuthTokenScopes AuthTokenId
"""
"""What condor_submit or the schedd may give to a job whatever its text says, and whose value is not followed."""
_OF_A_PROXY = {f"x509userproxy{part}" for part in ("subject", "voname", "firstfqan", "fqan", "email", "expiration")}
_SUBMITTED_ON_HOLD = 15


def submit(config: Config, file: SubmitFile, executable_kib: int) -> Submission:
    """The job as condor_submit sends it to the schedd. Raises InputError for text that it cannot read."""
    job = Submission(
        ad={"jobprio": Literal(0)}, notes=list(file.notes), unknown={*_OF_EVERY_JOB.lower().split()}, file=file.file
    )
    for name, tree in submit_attributes(config, forced=False).items():
        job.assign(name, tree, Source.knob(config, name))
    set_plain_commands(config, file, job)
    job.unknown |= _OF_A_PROXY if "x509userproxy" in {*job.unknown, *job.ad} else set()
    set_universe(config, file, job)
    _set_fate(config, file, job)
    _set_accounting(config, job)
    set_requests(config, file, job)
    set_gpu_commands(config, file, job)
    _set_sizes(file, job, executable_kib)
    set_transfer(config, file, job)
    rank = file.command("rank", "preferences")
    source = rank.source if rank else Source.knob(config, rank_knobs(config, job.universe)[0])
    job.assign("Rank", written_rank(config, typed(file, rank, "expression") if rank else None, job.universe), source)
    for name, tree in submit_attributes(config, forced=True).items():
        job.assign(name, tree, Source.knob(config, name))
    for name in sorted(name for name in file.lines if name.startswith("my.")):
        _set_forced(file, job, file.lines[name])
    set_require_gpus(config, job)
    set_requirements(config, file, job)
    account_for_lines(file, job)
    return job


def _set_fate(config: Config, file: SubmitFile, job: Submission) -> None:
    """A hold from the start, and the retries after a bad exit. Each of their three commands turns those on."""
    if (hold := given(file, "hold")) and typed(file, hold, "boolean") != FALSE:
        job.assign("HoldReasonCode", Literal(_SUBMITTED_ON_HOLD), hold.source)
    until = given(file, "retry_until")
    sources = [job.sources[name] for name in ("jobmaxretries", "jobsuccessexitcode") if name in job.ad]
    sources += [until.source] if until else []
    if not sources:
        return
    job.ad.setdefault("jobmaxretries", Literal(config.integer("DEFAULT_JOB_MAX_RETRIES", 2)))
    job.ad.setdefault("onexithold", FALSE)
    success = "JobSuccessExitCode" if "jobsuccessexitcode" in job.ad else "0"
    done = parse(f"NumJobCompletions > JobMaxRetries || ExitCode =?= {success}")
    if until:
        futile = typed(file, until, "expression")
        if not names_in_scope([futile]):
            futile = apply("=?=", Attribute("ExitCode"), typed(file, until, "integer"))
        done = apply("||", done, futile)
    job.assign(
        "OnExitRemove", apply("||", done, job.ad["onexitremove"]) if "onexitremove" in job.ad else done, sources[0]
    )


def _set_accounting(config: Config, job: Submission) -> None:
    """The schedd's side joins a group with its user."""
    for name in ("acctgroup", "acctgroupuser"):
        if name in job.sources and isinstance(text := job.value(name), str) and len(text.split()) > 1:
            source = job.sources[name]
            raise InputError(f"condor_submit rejects a space in {source.name}", "Take it out", source.place)
    if job.value("NiceUser") is True:
        job.ad.setdefault("maxjobretirementtime", Literal(0))
        if config.release.version >= (8, 9, 9):
            if "acctgroup" in job.ad:
                job.warnings.append(f"{job.sources['niceuser']} is ignored, because accounting_group is given.")
            job.ad.setdefault("acctgroup", Literal(config.text("NICE_USER_ACCOUNTING_GROUP_NAME") or "nice-user"))
    if "acctgroupuser" in job.ad and "acctgroup" not in job.ad:
        job.ad["accountinggroup"] = job.ad["acctgroupuser"]


def _set_sizes(file: SubmitFile, job: Submission, executable_kib: int) -> None:
    if job.universe.is_vm and isinstance(vm_mib := job.value("JobVMMemory"), int):
        executable_kib = vm_mib * KIB
    job.assign("ExecutableSize", Literal(executable_kib), BUILT_IN)
    # A Java job's class file counts as its executable, and again as an input.
    disk_kib = 2 * executable_kib if job.universe.number == UNIVERSES["java"] else executable_kib
    input_mib = math.ceil(disk_kib / KIB) if file.release.version >= (25, 2) else disk_kib // KIB
    sizes = {"imagesize": executable_kib, "diskusage": disk_kib, "transferinputsizemb": input_mib}
    job.ad = {name: Literal(size) for name, size in sizes.items()} | job.ad
    for name in ("image_size", "disk_usage"):
        if (command := given(file, name)) is None:
            continue
        size = quantity(command.text, KIB)
        if size is None or size.amount < 1:
            raise InputError(f"{name} = {excerpt(command.text)} is not a size", "Give one such as 2GB", command.place)
        job.assign(COMMANDS[name].attribute, Literal(size.amount), command.source)


def _set_forced(file: SubmitFile, job: Submission, line: Command) -> None:
    """A `+Name` line is an expression as it stands, takes no unit, and wins over any command."""
    name = line.name[len("my.") :]
    try:
        command = file.command(line.name)
    except InputError:  # It reads the user's environment, which only matters if a rule reads it in turn.
        if name.lower().startswith("requ"):
            raise
        job.unknown.add(name.lower())
        job.passed_over[f"+{name}"] = "the value comes from outside the text"
        return
    tree = typed(file, command._replace(name=f"+{name}"), "expression") if command else UNDEFINED_LITERAL
    job.assign(name, tree, Source(f"+{name}", line.place))
