"""What a job demands of its GPUs."""

import re
from dataclasses import replace

from slotwise.classad.parser import parse
from slotwise.classad.tree import TRUE, Apply, Attribute, Expr, Literal, all_of, names_in_scope, rewritten, terms
from slotwise.policy.config import Config
from slotwise.rules.submit.catalogue import COMMANDS, given, typed
from slotwise.rules.submit.file import SubmitFile
from slotwise.rules.submit.memory import quantity
from slotwise.rules.submit.requests import check_unit
from slotwise.rules.submit.submission import BUILT_IN, Submission

_BOUNDS = {
    "gpus_minimum_capability": ("Capability", ">="),
    "gpus_maximum_capability": ("Capability", "<="),
    "gpus_minimum_memory": ("GlobalMemoryMb", ">="),
    "gpus_minimum_runtime": ("MaxSupportedVersion", ">="),
}
"""Each command bounds a property of a GPU."""
_ENOUGH_MATCH = parse("countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= RequestGPUs")


def set_gpu_commands(config: Config, file: SubmitFile, job: Submission) -> None:
    if "requestgpus" not in job.ad:
        return
    for name in ("require_gpus", *_BOUNDS):
        if (command := given(file, name)) is None:
            continue
        number = None
        if name == "gpus_minimum_memory" and (size := quantity(command.text)):
            check_unit(config, job, command)
            number = size.amount
        elif name == "gpus_minimum_runtime" and (version := re.fullmatch(r"(\d{1,9})(?:\.(\d\d?))?", command.text)):
            major, minor = int(version[1]), int(version[2] or 0)
            number = major if major > 1000 and not version[2] else 1000 * major + 10 * minor
        tree = typed(file, command, "expression") if number is None else Literal(number)
        job.assign(COMMANDS[name].attribute, tree, command.source)
    is_told = "gpusminmemory" not in job.ad and config.release.version >= (23, 5)
    if is_told and (mistake := file.command("request_gpu_memory", "request_gpus_memory")):
        job.warnings.append(f"{mistake.name} ({mistake.place}) is not a command: write gpus_minimum_memory.")


def set_require_gpus(config: Config, job: Submission) -> None:
    """A bound gives way to a test of the same property in require_gpus."""
    if "requestgpus" not in job.ad or config.release.version < (23, 5):
        return
    tested = names_in_scope([job.ad.get("requiregpus", TRUE)])
    for name, (prop, operator) in _BOUNDS.items():
        attribute = COMMANDS[name].attribute
        if attribute.lower() not in job.ad:
            continue
        source = job.sources[attribute.lower()]
        if prop.lower() in tested:
            job.notes.append(f"{source} has no effect, because require_gpus tests {prop}.")
            continue
        bound = parse(f"{prop} {operator} {attribute}")
        job.clause_sources[bound] = source
        job.assign(
            "RequireGPUs", all_of(job.ad.get("requiregpus", TRUE), bound), job.sources.get("requiregpus", source)
        )


def with_gpus_alike(job: Submission) -> Submission:
    """The job for slots whose GPUs are all alike, and which advertise each property once, as GPUs_Capability."""
    if _ENOUGH_MATCH not in (clauses := job.clauses()) or "requiregpus" not in job.ad:
        return job
    sources = {clause: source for clause, source in clauses.items() if clause != _ENOUGH_MATCH}
    sources[parse("TARGET.GPUs >= RequestGPUs")] = BUILT_IN
    for demand in terms("&&", job.ad["requiregpus"]):
        sources[_of_the_slot(demand, job)] = job.clause_sources.get(demand, job.sources["requiregpus"])
    return replace(job, ad=job.ad | {"requirements": all_of(*sources)}, clause_sources=sources)


def _of_the_slot(tree: Expr, job: Submission) -> Expr:
    def advertised(node: Expr) -> Expr | None:
        if isinstance(node, Attribute) and not node.scope and node.name.lower() not in job.ad:
            return Attribute(f"GPUs_{node.name}", "target")
        return None if isinstance(node, Apply) else node

    return rewritten(tree, advertised)
