"""What condor_submit makes of a job's universe: VMs, docker and container jobs, and parallel jobs."""

import re

from slotwise.classad.tree import TRUE, Literal
from slotwise.errors import InputError, Place, excerpt
from slotwise.policy.config import Config
from slotwise.rules.attributes import UNIVERSES
from slotwise.rules.submit.appended import Universe
from slotwise.rules.submit.catalogue import given, known, typed
from slotwise.rules.submit.file import SubmitFile
from slotwise.rules.submit.memory import SUBMIT, quantity
from slotwise.rules.submit.submission import BUILT_IN, Command, Submission

_MPI = 8
IMAGE_KINDS = {"WantDockerImage": "HasDockerURL", "WantSIF": "HasSIF", "WantSandboxImage": "HasSandboxImage"}
"""What a container job says of its image, and what a slot must then have."""


def set_universe(config: Config, file: SubmitFile, job: Submission) -> None:
    version = config.release.version
    default = Command("DEFAULT_UNIVERSE", config.text("DEFAULT_UNIVERSE", SUBMIT) or "vanilla", Place(file.file))
    command = given(file, "universe") or default
    numbers = UNIVERSES | {"docker": UNIVERSES["vanilla"], "mpi": _MPI}
    if version >= (9, 0):
        del numbers["standard"]
    if version >= (9, 5):
        numbers["container"] = UNIVERSES["vanilla"]
    name = next((name for name in numbers if command.text.lower() in (name, str(numbers[name]))), None)
    if name is None:
        cause = f"this release has no universe {excerpt(command.text)}"
        raise InputError(cause, f"Choose from {', '.join(numbers)}", command.place)
    vm_type = given(file, "vm_type") if name == "vm" else None
    job.universe = Universe(numbers[name], vm_type.text.lower() if vm_type else "")
    job.assign("JobUniverse", Literal(numbers[name]), command.source)
    if name == "vm":
        _set_vm(file, job)
    elif name in ("docker", "container") or (name in ("vanilla", "local") and version >= (10, 2)):
        _set_image(file, job, name)
    elif name == "grid" and "gridresource" not in {*job.ad, *job.unknown}:
        _lacks(file, job, "a grid job", "grid_resource")
    _set_nodes(file, job, name in ("parallel", "mpi") or job.value("WantParallelScheduling") is True)


def _lacks(file: SubmitFile, job: Submission, kind: str, name: str) -> None:
    """A text with no executable is taken for the part of a file that matters here."""
    if "executable" in file.lines:
        raise InputError(f"{kind} has no {name}", "Add that line", job.sources["jobuniverse"].place)
    job.notes.append(f"condor_submit takes {kind} only with {name}.")


def _set_image(file: SubmitFile, job: Submission, universe: str) -> None:
    docker, container = known(file, job, "docker_image"), known(file, job, "container_image")
    if container and (docker or universe == "docker") and file.release.version >= (10, 2):
        cause = "condor_submit takes no container_image for a docker job, or beside a docker_image"
        raise InputError(cause, "Keep one image", container.place)
    image = docker if universe == "docker" else docker or container
    if image is None and not job.unknown & {"dockerimage", "containerimage"}:
        if universe not in ("docker", "container"):
            return
        if f"my.{universe}image" not in file.lines:
            _lacks(file, job, f"a {universe} job", f"{universe}_image")
    is_docker = universe == "docker" or (docker and universe != "container" and file.release.version < (23, 0))
    job.runtime = "Docker" if is_docker else "Container"
    job.assign(f"Want{job.runtime}", TRUE, job.sources["jobuniverse"])
    if image is None:
        return
    text, source = image.text.strip('"'), image.source
    if text.startswith(("instance://", "library://", "shub://")):
        raise InputError(f"condor_submit rejects the image {excerpt(text)}", "Give a file, or docker://", image.place)
    job.assign("DockerImage" if image is docker else "ContainerImage", Literal(text), source)
    if not is_docker:
        kind = "WantSIF" if text.endswith(".sif") else "WantSandboxImage"
        job.assign("WantDockerImage" if docker or text.startswith("docker:") else kind, TRUE, source)


def _set_nodes(file: SubmitFile, job: Submission, is_parallel: bool) -> None:
    """Until 8.9, machine_count in any other universe meant cores."""
    if not is_parallel and file.release.version >= (8, 9):
        return
    command = given(file, "machine_count") or (given(file, "node_count") if is_parallel else None)
    if command is None:
        if is_parallel:
            _lacks(file, job, "a parallel job", "machine_count")
        return
    count, source = Literal(_leading_number(command.text)), command.source
    for name in ("MinHosts", "MaxHosts") if is_parallel else ("MachineCount",):
        job.assign(name, count, source)
    if file.release.has_request_memory:
        job.assign("RequestCpus", Literal(1) if is_parallel else count, source)


def _leading_number(text: str) -> int:
    digits = re.match(r"[0-9]{1,15}", text)
    return int(digits[0]) if digits else 0


def _set_vm(file: SubmitFile, job: Submission) -> None:
    place, version, vm_type = job.sources["jobuniverse"].place, file.release.version, job.universe.vm_type
    if not vm_type:
        raise InputError("a VM job has no vm_type", "Add `vm_type = kvm`", place)
    if vm_type == "vmware" and version >= (10, 0):
        raise InputError("this release no longer runs `vm_type = vmware`", "Use kvm or xen", place)
    job.assign("JobVMType", Literal(vm_type), BUILT_IN)
    _set_vm_size(file, job)
    for name, attribute in (("vm_checkpoint", "JobVMCheckpoint"), ("vm_networking", "JobVMNetworking")):
        if command := given(file, name):
            job.assign(attribute, typed(file, command, "boolean"), command.source)
        job.ad.setdefault(attribute.lower(), Literal(False))
    if job.value("JobVMNetworking") is True and (network := given(file, "vm_networking_type")):
        job.assign("JobVMNetworkingType", Literal(network.text), network.source)
    if job.value("JobVMNetworking") is True and job.value("JobVMCheckpoint") is True:
        when = given(file, "when_to_transfer_output")
        if not when or when.text.upper() != "ON_EXIT_OR_EVICT":
            advice = "Drop one, or add `when_to_transfer_output = ON_EXIT_OR_EVICT`"
            raise InputError("vm_checkpoint conflicts with vm_networking", advice, job.sources["jobvmcheckpoint"].place)
    if stream := next(filter(None, map(job.sources.get, ("in", "out", "err"))), None):
        raise InputError(f"a VM job cannot have {stream.name}", "Take the line out", stream.place)
    file.used |= {"vm_disk", "vm_vnc", "vm_macaddr", "vm_no_output_vm"}
    if vm_type in ("kvm", "xen") and not {"vm_disk", f"{vm_type}_disk"} & {*file.lines}:
        _lacks(file, job, "a VM job", "vm_disk")
    if vm_type == "xen":
        if (kernel := known(file, job, "xen_kernel")) and kernel.text.lower() == "vmx":
            job.assign("JobVMHardwareVT", TRUE, kernel.source)
        elif "xen_kernel" not in file.lines:
            _lacks(file, job, "a xen job", "xen_kernel")


def _set_vm_size(file: SubmitFile, job: Submission) -> None:
    """From 8.6 on, vm_memory and vm_vcpus default to the requests."""
    version = file.release.version
    has_defaults = version >= (8, 6)
    command = given(file, "vm_memory") or (given(file, "request_memory") if has_defaults else None)
    if command is None:
        place = job.sources["jobuniverse"].place
        raise InputError("a VM job has no vm_memory", "Add `vm_memory = 1024`, in MiB", place)
    size = quantity(command.text if version >= (8, 8) else str(_leading_number(command.text)))  # 2GB was 2 MiB.
    if size is None or size.amount <= 0:
        cause = f"{command.name} = {excerpt(command.text)} is not a size for a VM"
        raise InputError(cause, "Give vm_memory as a number of MiB", command.place)
    job.assign("JobVMMemory", Literal(size.amount), command.source)
    cores = known(file, job, "vm_vcpus") or (given(file, "request_cpus") if has_defaults else None)
    job.assign("JobVM_VCPUS", Literal(max(_leading_number(cores.text), 1) if cores else 1), BUILT_IN)
