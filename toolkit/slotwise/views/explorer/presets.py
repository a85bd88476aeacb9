"""Choices that take several lines of config."""

from collections.abc import Callable
from typing import NamedTuple

from slotwise.policy.policy import Policy
from slotwise.studies.diagnose.config_lines import doubling, grace, layout


class Preset(NamedTuple):
    label: str
    meaning: str
    needs_restart: bool
    knobs: str
    """A pattern for the knobs that it sets."""
    choices: Callable[[Policy], dict[str, dict[str, str]]]
    """For today's policy: each choice's lines."""
    is_of_machines: bool = True
    """Whether one class of execute machines can have it."""


def _layouts(today: Policy) -> dict[str, dict[str, str]]:
    return {
        "One partitionable slot": layout(today, "100%", "1", True),
        "Two partitionable halves": layout(today, "1/2", "2", True),
        "A static slot for each core": layout(today, "cpus=1", "$(DETECTED_CPUS)", False),
    }


def _limits(_: Policy) -> dict[str, dict[str, str]]:
    policy = "CGROUP_MEMORY_LIMIT_POLICY"
    graces = {f"Kill at {percent}% of the slot": grace(percent) for percent in (120, 150)}
    return {"Kill at the slot's size": {policy: "hard"}, **graces, "No limit": {policy: "none"}}


def _retries(today: Policy) -> dict[str, dict[str, str]]:
    return {
        f"Double the request {words}": doubling(today, times)
        for times, words in ((1, "once"), (3, "up to three times"))
    }


LAYOUT = Preset("Slot layout", "How a machine is divided.", True, r"(NUM_)?SLOTS?(_TYPE_.*)?", _layouts)
LIMIT = Preset(
    "Memory limit",
    "What the kernel does to a job that outgrows its slot.",
    False,
    r"CGROUP_.*|PREEMPT|WANT_HOLD|MEMORY_EXCEEDED",
    _limits,
)
RETRIES = Preset(
    "Retries",
    "Whether a job that was killed for memory runs again.",
    False,
    r"JOB_TRANSFORM_(NAMES|DOUBLING)|SYSTEM_PERIODIC_RELEASE",
    _retries,
    is_of_machines=False,
)
