"""Choices that take several lines of config."""

import re
from collections.abc import Callable
from typing import NamedTuple

from slotwise.policy.policy import Policy


class Preset(NamedTuple):
    label: str
    meaning: str
    needs_restart: bool
    knobs: str
    """A pattern for the knobs that it sets."""
    choices: Callable[[Policy], dict[str, dict[str, str]]]
    """For today's policy: each choice's lines."""


def _layouts(today: Policy) -> dict[str, dict[str, str]]:
    others = {name: "0" for name in today.config.settings if re.fullmatch(r"NUM_SLOTS_TYPE_(?!1$)\d+", name)}

    def layout(share: str, count: str, is_partitionable: bool) -> dict[str, str]:
        return {
            "SLOT_TYPE_1": share,
            "NUM_SLOTS_TYPE_1": count,
            "SLOT_TYPE_1_PARTITIONABLE": str(is_partitionable).lower(),
            **others,
        }

    return {
        "One partitionable slot": layout("100%", "1", True),
        "Two partitionable halves": layout("1/2", "2", True),
        "A static slot for each core": layout("cpus=1", "$(DETECTED_CPUS)", False),
    }


def _limits(_: Policy) -> dict[str, dict[str, str]]:
    policy, limit = "CGROUP_MEMORY_LIMIT_POLICY", "CGROUP_HARD_MEMORY_LIMIT_EXPR"
    graces = {
        f"Kill at {percent}% of the slot": {policy: "custom", limit: f"Memory * {percent} / 100"}
        for percent in (120, 150)
    }
    return {"Kill at the slot's size": {policy: "hard"}, **graces, "No limit": {policy: "none"}}


def _retries(today: Policy) -> dict[str, dict[str, str]]:
    release = "($(SYSTEM_PERIODIC_RELEASE)) || " if today.config.description("SYSTEM_PERIODIC_RELEASE") else ""
    doubling = "EVALSET FirstRequestMemory RequestMemory\nSET RequestMemory FirstRequestMemory * pow(2, NumHolds ?: 0)"
    return {
        f"Double the request {words}": {
            "JOB_TRANSFORM_NAMES": "$(JOB_TRANSFORM_NAMES) Doubling",
            "JOB_TRANSFORM_Doubling": doubling,
            "SYSTEM_PERIODIC_RELEASE": f"{release}(HoldReasonCode == 34 && NumHolds <= {times})",
        }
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
)
