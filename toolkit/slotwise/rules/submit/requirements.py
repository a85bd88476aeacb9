"""All of a job's Requirements as condor_submit writes them: the user's, the site's, and its own clauses."""

import re

from slotwise.classad.parser import parse
from slotwise.classad.tree import TRUE, UNDEFINED_LITERAL, Attribute, Expr, Literal, all_of, apply, nodes, terms
from slotwise.classad.values import UNDEFINED
from slotwise.errors import InputError, excerpt
from slotwise.policy.config import Config
from slotwise.rules.attributes import UNIVERSES
from slotwise.rules.submit.appended import append_knob, memory_clauses
from slotwise.rules.submit.catalogue import typed
from slotwise.rules.submit.file import SubmitFile, stated
from slotwise.rules.submit.memory import SUBMIT
from slotwise.rules.submit.submission import BUILT_IN, Source, Submission
from slotwise.rules.submit.transfer import transfer_clauses
from slotwise.rules.submit.universes import IMAGE_KINDS

_OPSYS_NAMES = {f"opsys{end}" for end in ("", "andver", "longname", "shortname", "name", "legacy")}
_FOR_CUSTOM_RESOURCES = "SUBMIT_GENERATE_CUSTOM_RESOURCE_REQUIREMENTS"
_DEFERRING = {"deferraltime", "cronminute", "cronhour", "crondayofmonth", "cronmonth", "crondayofweek"}
_IS_DUE = "time() + ScheddInterval >= DeferralTime - DeferralPrepTime && time() < DeferralTime + DeferralWindow"
_SLOT_JUDGES_DISK = 'versionGE(split(TARGET.CondorVersion)[1], "25.12.0")'
_ADDRESS_IS_FREE = (
    "MY.VM_CkptMac =?= undefined || TARGET.VM_All_Guest_Macs =?= undefined"
    ' || stringListIMember(MY.VM_CkptMac, TARGET.VM_All_Guest_Macs, ",") == false'
)
_VM_CLAUSES = {
    "hasvm": "TARGET.HasVM =?= true",
    "vm_type": "TARGET.VM_Type == MY.JobVMType",
    "vm_availnum": "TARGET.VM_AvailNum > 0",
}


def set_requirements(config: Config, file: SubmitFile, job: Submission) -> None:
    command, knob = file.command("requirements"), append_knob(config, job.universe)
    if "my.requirements" in file.lines:
        job.warnings += ["+Requirements overrides the line `requirements`."] if command else []
        return
    own = terms("&&", typed(file, command, "expression")) if command else []
    site = terms("&&", config.tree(knob, SUBMIT) or TRUE)
    job.clause_sources |= dict.fromkeys(site, Source.knob(config, knob))
    job.clause_sources |= dict.fromkeys(own, command.source) if command else {}
    given = all_of(*own, *site)
    named = {node.name.lower() for node in nodes(given) if isinstance(node, Attribute)}
    if command and "requirements" in named:
        raise InputError("requirements reads itself", "Write $(requirements) for its earlier text", command.place)
    is_condor_c = str(job.value("GridResource")).lower().startswith("condor ") and config.release.version >= (8, 9)
    is_matched = job.universe.number != UNIVERSES["grid"] or is_condor_c
    added = _own_clauses(config, job, given, named) if is_matched else []
    job.assign("Requirements", all_of(*own, *site, *added), BUILT_IN)
    if is_matched and not job.universe.is_vm and config.boolean("ENABLE_DEPRECATION_WARNINGS"):
        job.warnings += [
            f"Requirements reads the slot's {name}, which is obsolete: set request_{name.lower()}."
            for name in ("Disk", "Memory")
            if name.lower() in named
        ]


def _own_clauses(config: Config, job: Submission, given: Expr, named: set[str]) -> list[Expr]:
    """`named` is what the Requirements so far read of the slot. Most clauses give way to a test of the user's own."""
    is_vm, version = job.universe.is_vm, config.release.version
    request = job.ad.get("requestmemory", UNDEFINED_LITERAL)
    if request == UNDEFINED_LITERAL and "requestmemory" in job.ad:  # A `+` line has set it, so it counts.
        request = Attribute("RequestMemory")
    knows_requests = not config.release.memory_clause_reads_image_size
    clauses = _platform(config, job, named)
    if knows_requests and "requestdisk" in job.ad:
        is_tested = not is_vm if "disk" in named else _may_exceed(job.ad["requestdisk"], 0)
        is_vanilla = job.universe.number == UNIVERSES["vanilla"]
        unless = f"{_SLOT_JUDGES_DISK} || " if is_vanilla and "disk" not in named and version >= (25, 12) else ""
        clauses += [parse(f"{unless}TARGET.Disk >= RequestDisk")] if is_tested else []
    elif "disk" not in named:
        clauses.append(parse(f"TARGET.{'Total' if is_vm else ''}Disk >= DiskUsage"))
    clauses += memory_clauses(config.release, given, request, job.universe)
    clauses += _of_a_vm(job, named) if is_vm else []
    tests_cpus = knows_requests and job.universe.number != UNIVERSES["grid"]
    if tests_cpus and "cpus" not in named and _may_exceed(job.ad.get("requestcpus", Literal(0)), 1):
        clauses.append(parse("TARGET.Cpus >= RequestCpus"))
    clauses += _custom_resources(config, job, named) if version >= (7, 9) else []
    if "tooldaemoncmd" in job.ad and "hastdp" not in named:
        clauses.append(parse("TARGET.HasTDP"))
    if job.value("EncryptExecuteDirectory") is True and "encryptexecutedirectory" not in named:
        clauses.append(parse("TARGET.HasEncryptExecuteDirectory"))
    return clauses + transfer_clauses(config, job, named) + _features(config, job, named)


def _of_a_vm(job: Submission, named: set[str]) -> list[Expr]:
    texts = [] if "vm_memory" in named else ["TARGET.VM_Memory >= MY.JobVMMemory"]
    if job.value("JobVMHardwareVT") is True and "vm_hardwarevt" not in named:
        texts.append("TARGET.VM_HardwareVT")
    if job.value("JobVMNetworking") is True:
        texts += [] if "vm_networking" in named else ["TARGET.VM_Networking"]
        if "jobvmnetworkingtype" in job.ad:
            texts.append('stringListIMember(JobVMNetworkingType, TARGET.VM_Networking_Types, ",")')
    return [parse(text) for text in texts]


def _may_exceed(request: Expr, least: int) -> bool:
    return not (isinstance(request, Literal) and isinstance(request.value, int | float)) or request.value > least


def _platform(config: Config, job: Submission, named: set[str]) -> list[Expr]:
    """A job wants the platform that it was submitted from. Only a config that sets ARCH and OPSYS tells which."""

    def same(name: str) -> Expr:
        known = stated(config, name.upper())
        return apply("==", Attribute(name, "target"), Literal(known) if known else Attribute(f"Submit{name}", "my"))

    if job.universe.number == UNIVERSES["java"]:
        return [parse("TARGET.HasJava")]
    clauses = [] if "arch" in named else [same("Arch")]
    if job.universe.is_vm:
        clauses += [parse(text) for name, text in _VM_CLAUSES.items() if name not in named]
        return clauses + ([parse(_ADDRESS_IS_FREE)] if job.value("JobVMCheckpoint") is True else [])
    if runtime := _runtime(config.release.version, job):
        tests_arch = config.release.version >= (23, 9) or (23, 0, 14) <= config.release.version < (23, 1)
        return [*(clauses if tests_arch else []), *map(parse, runtime)]
    return clauses + ([] if named & _OPSYS_NAMES else [same("OpSys")])


def _runtime(version: tuple[int, ...], job: Submission) -> list[str]:
    """What a docker or container job needs."""
    if job.runtime == "Docker":
        network = job.value("DockerNetworkType")
        is_named = isinstance(network, str) and network not in ("host", "none", "nat") and version >= (9, 8)
        on_network = ["stringListMember(MY.DockerNetworkType, TARGET.DockerNetworks)"] if is_named else []
        return ["TARGET.HasDocker", *on_network]
    if job.runtime is None:
        return []
    offers = [offer for kind, offer in IMAGE_KINDS.items() if kind.lower() in job.ad][:1]
    if offers == ["HasDockerURL"] and (version < (10, 0, 1) or version[:2] == (10, 1)):
        offers = ["HasDockerRepo"]
    return [f"TARGET.{offer}" for offer in ("HasContainer", *offers)]


def _custom_resources(config: Config, job: Submission, named: set[str]) -> list[Expr]:
    clauses: list[Expr] = []
    only_gpus = config.release.version >= (8, 9, 7) and not config.boolean(_FOR_CUSTOM_RESOURCES)
    for name in sorted(set(job.ad) - {"requestcpus", "requestdisk", "requestmemory"}):
        tag, value = name.removeprefix("request"), job.value(name)
        if tag == name or len(tag) < 2 or tag[0] == "_" or tag in named or (only_gpus and tag != "gpus"):
            continue
        tag = "GPUs" if tag == "gpus" else job.sources[name].name[-len(tag) :]
        request = Attribute(f"Request{tag}")
        offer: Expr = Attribute(tag, "target")
        if f"require{tag.lower()}" in job.ad and config.release.version >= (9, 8) and not isinstance(value, str):
            offer = parse(f"countMatches(MY.Require{tag}, TARGET.Available{tag})")
        if value is UNDEFINED or (type(value) in (int, float) and _may_exceed(Literal(value), 0)):  # type: ignore[arg-type]
            clauses.append(apply(">=", offer, request))
        elif isinstance(value, str) and value:
            clauses.append(apply("regexp", request, offer))
    return clauses


def _features(config: Config, job: Submission, named: set[str]) -> list[Expr]:
    """What follows the clauses on file transfer."""
    texts = []
    if _DEFERRING & {*job.ad}:
        if job.universe.number == UNIVERSES["scheduler"] and (source := job.sources.get("deferraltime")):
            raise InputError("a job of the scheduler universe cannot be deferred", "Use the local one", source.place)
        texts += [] if job.universe.number == UNIVERSES["local"] else ["TARGET.HasJobDeferral"]
        texts.append(_IS_DUE)
        job.unknown |= {"scheddinterval", "deferraltime", "deferralpreptime", "deferralwindow"}
    checkpoints = "successcheckpointexitcode" in job.ad or job.value("WantFTOnCheckpoint") is True
    if checkpoints and "hasselfcheckpointtransfers" not in named:
        texts.append("TARGET.HasSelfCheckpointTransfers")
    if isinstance(cuda := job.value("CUDAVersion"), str) and config.release.version >= (8, 9, 7):
        source, version = job.sources["cudaversion"], re.fullmatch(r"(\d{1,9})(?:\.(\d{1,9}))?", cuda)
        if not version:
            raise InputError(f"{excerpt(cuda)} is not a version of CUDA", "Write one such as 12.4", source.place)
        major = int(version[1])
        number = major if major >= 1000 and not version[2] else 1000 * major + int(version[2] or 0) % 100
        job.assign("CUDAVersion", Literal(number), source)
        texts.append("CUDAVersion <= TARGET.CUDAMaxSupportedVersion")
    if job.value("OCUWanted") is True and config.release.version >= (25, 6):
        texts.append("TARGET.OCU =?= true")
    return [parse(text) for text in texts]
