"""The request nearest to a job's own with which it would start. Each is tried all the way, from the submit file on."""

import math
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from slotwise.classad.tree import Apply, nodes
from slotwise.errors import InputError
from slotwise.model.empty_pool import EmptyPool, Trials
from slotwise.rules.submit.submission import Submission

_MAX_LANDMARKS, _MAX_CORE_COUNTS = 12, 4


class _Request(NamedTuple):
    attribute: str
    unit: str
    column: str
    """Of the pool's slots."""


REQUESTS = {
    "request_memory": _Request("RequestMemory", "MB", "memory_mib"),
    "vm_memory": _Request("JobVMMemory", "", "memory_mib"),
    "request_cpus": _Request("RequestCpus", "", "cpus"),
    "request_disk": _Request("RequestDisk", "KB", "disk_kib"),
    "request_gpus": _Request("RequestGPUs", "", "gpus"),
}


def as_commands(amounts: dict[str, int], takes_units: bool) -> dict[str, str]:
    return {name: f"{amount}{REQUESTS[name].unit * takes_units}" for name, amount in amounts.items()}


def nearest_request(
    empty_pool: EmptyPool, submitted: Submission, trials: Trials, resubmit: Callable[[dict[str, int]], Submission]
) -> dict[str, int]:
    """Submit commands and their new values; empty if no request helps. One change is preferred to two."""
    landmarks = _landmarks(trials)

    def starts(amounts: dict[str, int]) -> bool:
        try:
            job = resubmit(amounts)
        except InputError:
            return False
        return not job.refusals and empty_pool.tried(job, in_full=False).any_starts

    def search(command: str, others: dict[str, int]) -> dict[str, int]:
        value = submitted.value(REQUESTS[command].attribute)
        asked = math.ceil(value) if isinstance(value, int | float) and abs(value) < 2**62 else 0
        if not asked and command not in ("request_memory", "request_cpus"):
            return {}
        most = int(empty_pool.pool.slots[REQUESTS[command].column].max())
        tries = _candidates(asked, most, landmarks)
        found = next((amount for amount in tries if starts(others | {command: amount})), None)
        if found is None:
            return {}
        between = range(found, asked, 1 if asked > found else -1) or [found]
        first_bad = bisect_left(between, True, lo=1, key=lambda amount: not starts(others | {command: amount}))
        return others | {command: between[first_bad - 1]}

    for command in REQUESTS:
        if found := search(command, {}):
            return found
    cpus = submitted.value("RequestCpus")
    fewer = sorted(
        {count for count in empty_pool.pool.slots["cpus"] if isinstance(cpus, int | float) and 0 < count < cpus}
    )
    pairs = (search("request_memory", {"request_cpus": count}) for count in fewer[::-1][:_MAX_CORE_COUNTS])
    return next(filter(None, pairs), {})


def _landmarks(trials: Trials) -> set[int]:
    """The numbers that the failing clauses compare."""
    parts = (
        (trial, part)
        for trial in trials.distinct
        for clause in trial.failed
        for node in nodes(clause.bound)
        if isinstance(node, Apply) and node.name in ("<", "<=", ">", ">=", "==", "=?=")
        for part in node.operands
    )
    values = (trial.value(part) for trial, part in parts)
    return {int(value) for value in values if isinstance(value, int | float) and abs(value) < 2**62}


def _candidates(asked: int, most: int, landmarks: set[int]) -> list[int]:
    """Nearest first. Powers of four find a wide range that fits, and the landmarks a narrow one."""
    nearest = sorted((mark for mark in landmarks - {asked} if 0 < mark <= most), key=lambda mark: abs(mark - asked))
    amounts = {most, *(4**power for power in range(most.bit_length() // 2 + 1))}
    amounts |= {mark + step for mark in [*nearest[:_MAX_LANDMARKS], asked] for step in (-1, 0, 1)}
    return sorted(
        (amount for amount in amounts if 0 < amount <= most), key=lambda amount: (abs(amount - asked), amount)
    )
