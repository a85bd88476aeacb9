"""All of a job's Requirements as condor_submit writes them: the user's, the site's, and its own clauses."""

from slotwise.classad.parser import parse
from slotwise.classad.tree import TRUE, UNDEFINED_LITERAL, Attribute, Expr, Literal, all_of, apply, nodes, terms
from slotwise.classad.values import UNDEFINED
from slotwise.errors import InputError
from slotwise.policy.config import Config
from slotwise.rules.attributes import UNIVERSES
from slotwise.rules.submit.appended import append_knob, memory_clauses
from slotwise.rules.submit.file import SubmitFile
from slotwise.rules.submit.memory import SUBMIT
from slotwise.rules.submit.requests import parsed
from slotwise.rules.submit.submission import BUILT_IN, Source, Submission

_OPSYS_NAMES = {f"opsys{end}" for end in ("", "andver", "longname", "shortname", "name", "legacy")}
_SAME_FILES = "TARGET.FileSystemDomain == MY.FileSystemDomain"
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
    sources: dict[Expr, Source] = {}
    own = terms("&&", parsed(config, command)) if command else []
    site = terms("&&", config.tree(knob, SUBMIT) or TRUE)
    sources |= dict.fromkeys(site, Source.knob(config, knob))
    sources |= dict.fromkeys(own, Source(command.name, command.place)) if command else {}
    given = all_of(*own, *site)
    attributes = [node for node in nodes(given) if isinstance(node, Attribute)]
    if command and any(node.name.lower() == "requirements" for node in attributes):
        raise InputError("requirements reads itself", "Write $(requirements) for its earlier text", command.place)
    named = {node.name.lower() for node in attributes}
    added = [] if job.universe.number == UNIVERSES["grid"] else _own_clauses(config, job, given, named)
    job.clause_sources = sources
    job.assign("Requirements", all_of(*own, *site, *added), BUILT_IN)
    if not job.universe.is_vm and config.boolean("ENABLE_DEPRECATION_WARNINGS"):
        job.warnings += [
            f"Requirements reads the slot's {name}, which is obsolete: set request_{name.lower()}."
            for name in ("Disk", "Memory")
            if name.lower() in named
        ]


def _own_clauses(config: Config, job: Submission, given: Expr, named: set[str]) -> list[Expr]:
    """`named` is what the Requirements so far read of the slot. Most clauses give way to a test of the user's own."""
    is_vm = job.universe.is_vm
    request = job.ad.get("requestmemory", UNDEFINED_LITERAL)
    if request == UNDEFINED_LITERAL and "requestmemory" in job.ad:  # A `+` line has set it, so it counts.
        request = Attribute("RequestMemory")
    knows_requests = not config.release.memory_clause_reads_image_size
    clauses = _platform(config, job, named)
    if knows_requests and "requestdisk" in job.ad:
        is_tested = not is_vm if "disk" in named else _may_exceed(job.ad["requestdisk"], 0)
        clauses += [parse("TARGET.Disk >= RequestDisk")] if is_tested else []
    elif "disk" not in named:
        clauses.append(parse(f"TARGET.{'Total' if is_vm else ''}Disk >= DiskUsage"))
    clauses += memory_clauses(config.release, given, request, job.universe)
    if is_vm and "vm_memory" not in named:
        clauses.append(parse("TARGET.VM_Memory >= MY.JobVMMemory"))
    if knows_requests and "cpus" not in named and _may_exceed(job.ad.get("requestcpus", Literal(0)), 1):
        clauses.append(parse("TARGET.Cpus >= RequestCpus"))
    clauses += _custom_resources(job, named) if config.release.version >= (7, 9) else []
    return clauses + _files(job, named)


def _may_exceed(request: Expr, least: int) -> bool:
    return not (isinstance(request, Literal) and isinstance(request.value, int | float)) or request.value > least


def _platform(config: Config, job: Submission, named: set[str]) -> list[Expr]:
    """A job wants the platform that it was submitted from. Only a config that sets ARCH and OPSYS tells which."""

    def same(name: str) -> Expr:
        known = config.text(name.upper(), SUBMIT)
        return apply("==", Attribute(name, "target"), Literal(known) if known else Attribute(f"Submit{name}", "my"))

    if job.universe.number == UNIVERSES["java"]:
        return [parse("TARGET.HasJava")]
    clauses = [] if "arch" in named else [same("Arch")]
    if job.universe.is_vm:
        return clauses + [parse(text) for name, text in _VM_CLAUSES.items() if name not in named]
    if runtime := next((name for name in ("Docker", "Container") if f"want{name.lower()}" in job.ad), None):
        return [*clauses, Attribute(f"Has{runtime}", "target")]
    return clauses + ([] if named & _OPSYS_NAMES else [same("OpSys")])


def _custom_resources(job: Submission, named: set[str]) -> list[Expr]:
    clauses: list[Expr] = []
    for name in sorted(set(job.ad) - {"requestcpus", "requestdisk", "requestmemory"}):
        tag, value = name.removeprefix("request"), job.value(name)
        if tag == name or len(tag) < 2 or tag[0] == "_" or tag in named:
            continue
        tag = "GPUs" if tag == "gpus" else job.sources[name].name[-len(tag) :]
        request, offer = Attribute(f"Request{tag}"), Attribute(tag, "target")
        if value is UNDEFINED or (type(value) in (int, float) and _may_exceed(Literal(value), 0)):  # type: ignore[arg-type]
            clauses.append(apply(">=", offer, request))
        elif isinstance(value, str) and value:
            clauses.append(apply("regexp", request, offer))
    return clauses


def _files(job: Submission, named: set[str]) -> list[Expr]:
    if job.universe.number in (UNIVERSES["local"], UNIVERSES["scheduler"]):
        return []
    mode = "YES" if job.universe.is_vm else str(job.value("ShouldTransferFiles"))
    if mode == "NO":
        return [] if "filesystemdomain" in named else [parse(_SAME_FILES)]
    either = "" if mode == "YES" or "filesystemdomain" in named else f"{_SAME_FILES} || "
    return [] if "hasfiletransfer" in named else [parse(f"{either}TARGET.HasFileTransfer")]
