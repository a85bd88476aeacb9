"""What a job's own commands say will become of it: its holds, releases and removals, and its retries."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from slotwise.classad.binding import bind
from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import FALSE, TRUE, Attribute, Expr, Literal, nodes
from slotwise.classad.unparser import unparse
from slotwise.classad.values import as_truth
from slotwise.errors import excerpt
from slotwise.rules import attributes as var
from slotwise.rules.submit.memory import KIB, retry_steps, retry_tree
from slotwise.rules.submit.submission import Source, Step, Submission

_MOST_RETRIES, _MOST_MIB, _LISTED = 20_000, 2**40, 8
_RULE_CHARACTERS = 200
_RULES = {
    "isnoopjob": "It leaves the queue without a run if {}.",
    "periodicvacate": "It is evicted when {}.",
    "periodichold": "It is held when {}.",
    "periodicrelease": "It is released from a hold when {}.",
    "periodicremove": "It is removed when {}.",
    "allowedjobduration": "It is held {} seconds after a start, file transfer included.",
    "allowedexecuteduration": "It is held when it has run for {} seconds.",
    "maxjobretirementtime": "Before an eviction it takes at most {} seconds of retirement.",
    "jobmaxvacatetime": "On an eviction it asks for {} seconds to shut down.",
    "onexithold": "When it exits, it is held if {}.",
    "onexitremove": "When it exits, it runs again unless {}.",
}
_OF_EARLIER_RUNS = {"memoryusage", "residentsetsize", "memoryprovisioned", "numjobstarts", "numshadowstarts"}
_OF_EARLIER_RUNS |= {"numholds", "numholdsbyreason", "jobruncount", "lastholdreasoncode", "lastholdreasonsubcode"}


class Ladder(NamedTuple):
    requests_mib: tuple[int | float, ...]
    """Those that follow the first. Those that read the job's usage cannot be told."""
    ends: bool = True

    @property
    def listed_mib(self) -> list[int | float]:
        """All of them, or the first few of a ladder without an end."""
        return list(self.requests_mib if self.ends else self.requests_mib[:_LISTED])

    def __str__(self) -> str:
        sizes = [f"{request:,} MiB" for request in self.requests_mib]
        if not self.ends:
            return f"{', then '.join(sizes[:3])}, and so on without an end in sight"
        if len(sizes) > _LISTED:
            return f"{', then '.join(sizes[:3])}, and so on up to {sizes[-1]}, in {len(sizes):,} retries"
        return ", then ".join(sizes)


def ladder_of(job: Submission) -> Ladder:
    first_mib = job.value("RequestMemory")
    if not job.retries or not isinstance(first_mib, int | float):
        return Ladder(())
    return _climbed(bind(retry_tree(job.retries), job.ad | {"requestmemory": var.REQUEST_MEMORY}, {}), first_mib)


@lru_cache(maxsize=4)
def _climbed(following: Expr, first_mib: int | float) -> Ladder:
    requests = [first_mib]
    while len(requests) <= _MOST_RETRIES and abs(requests[-1]) < _MOST_MIB:
        request = value_of(following, variables={var.RETRIES: len(requests) - 1, var.REQUEST_MEMORY: requests[-1]})
        is_settled = request == requests[-1] and (len(requests) > 1 or request == _second(following, request))
        if not isinstance(request, int | float) or is_settled:
            return Ladder(tuple(requests[1:]))
        requests.append(request)
    return Ladder(tuple(requests[1:]), ends=False)


def _second(following: Expr, request_mib: object) -> object:
    """A list of retries may open with the first request again."""
    return value_of(following, variables={var.RETRIES: 1, var.REQUEST_MEMORY: request_mib})  # type: ignore[dict-item]


def first_stranded(requests: Sequence[int | float], starts: Callable[[int | float], bool]) -> int | float | None:
    """The first retry that fits nowhere. Beyond the first few, a larger one is taken never to fit better."""
    head, tail = requests[: 4 * _LISTED], requests[4 * _LISTED :]
    if (found := next((request for request in head if not starts(request)), None)) is not None:
        return found
    position = bisect_left(tail, True, key=lambda request: not starts(request))
    return tail[position] if position < len(tail) else None


def fate_steps(job: Submission) -> list[Step]:
    """Of the queued job, so that a rule which a transform gave it counts too."""
    steps = []
    if (source := job.sources.get("requestdisk")) and job.is_written(source):
        size = job.value("RequestDisk")
        amount = f"{size:,} KiB" if type(size) in (int, float) else _quoted(job.ad["requestdisk"])
        steps.append(Step("disk", f"The job asks for {amount} of disk.", source))
    if listed := job.disk_retries:
        outcome = f"After a hold for disk it asks for {', then '.join(map(_shown, retry_steps(listed.text, KIB)))} KiB."
        steps.append(Step("retry", outcome, Source(listed.name, listed.place)))
    if "requiregpus" in job.ad and "requestgpus" in job.ad:
        bounds = (f"{name} is {unparse(job.ad[name.lower()])}" for name in _read(job.ad["requiregpus"], job))
        outcome = ", where ".join(filter(None, [_quoted(job.ad["requiregpus"]), " and ".join(bounds)]))
        steps.append(Step("gpus", f"Each of its GPUs must meet {outcome}.", job.sources["requiregpus"]))
    if source := job.sources.get("holdreasoncode"):
        steps.append(Step("policy", "It enters the queue on hold, and waits for a release.", source))
    for name, sentence in _RULES.items():
        if name in job.sources and job.ad.get(name) not in (None, TRUE if name == "onexitremove" else FALSE):
            steps.append(Step("policy", sentence.format(_shown(job.ad[name])), job.sources[name]))
    if "jobmaxretries" in job.ad and "onexitremove" in job.sources:
        outcome = f"JobMaxRetries is {_shown(job.ad['jobmaxretries'])}. It counts exits, and does not undo a hold."
        steps.append(Step("policy", outcome, job.sources["onexitremove"]))
    return steps


def fate_notes(job: Submission) -> list[str]:
    notes = [
        f"{job.sources[name]} is true from the start, so the job is {fate} at the first periodic test."
        for name, fate in (("periodichold", "held"), ("periodicremove", "removed"))
        if name in job.sources and as_truth(job.value(name)) is True
    ]
    request = job.ad.get("requestmemory", FALSE)
    reads_runs = any(isinstance(node, Attribute) and node.name.lower() in _OF_EARLIER_RUNS for node in nodes(request))
    is_own = "requestmemory" in job.sources and job.is_written(job.sources["requestmemory"])
    is_node = any(name.startswith(("dagnode", "dagman")) for name in {*job.ad, *job.unknown})
    if is_node and (job.retries or (reads_runs and is_own)):
        notes.append(
            "A DAG's RETRY submits a new job, which knows nothing of earlier runs, so the request starts over. "
            "To grow with each RETRY, let it read DAGNodeRetry."
        )
    by_reason: dict[str, list[str]] = {}
    for command, reason in job.passed_over.items():
        by_reason.setdefault(reason, []).append(command)
    return notes + [f"Passed over, since {reason}: {', '.join(names)}." for reason, names in by_reason.items()]


def _read(tree: Expr, job: Submission) -> list[str]:
    return sorted({node.name for node in nodes(tree) if isinstance(node, Attribute) and node.name.lower() in job.ad})


def _shown(tree: Expr) -> str:
    return f"{tree.value:,}" if isinstance(tree, Literal) and type(tree.value) is int else _quoted(tree)


def _quoted(tree: Expr) -> str:
    return excerpt(unparse(tree), _RULE_CHARACTERS)
