"""The config lines behind each lever, and behind the explorer's presets."""

import re

import numpy as np
import pandas as pd

from slotwise.errors import InputError
from slotwise.model.pool import Pool
from slotwise.policy.policy import Policy
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.rules.submit.memory import DEFAULT_REQUEST, missing_units

STEPS_MIB = (128, 256, 512, 1024)
_MOST_BANDS = 6

Lines = dict[str, str]
"""Each knob's new text."""


def default_request(today: Policy, size_mib: int) -> Lines:
    return {DEFAULT_REQUEST: f"{size_mib}{'MB' if missing_units(today.config) else ''}"}


def rounding(pool: Pool, today: Policy, ladder: list[int]) -> Lines:
    """Past its top a ladder goes on in multiples of that, which a later, larger job should not have to pay for."""
    text = f"quantize(RequestMemory, {{{', '.join(map(str, ladder))}}})"
    if len(ladder) > 1 or ladder[0] not in STEPS_MIB:
        text = f"ifThenElse(RequestMemory <= {ladder[-1]}, {text}, quantize(RequestMemory, {{128}}))"
    lines = for_all_slot_types(today, MODIFY_MEMORY, text)
    if any(startd.consumption for startd in pool.startds):
        lines |= for_all_slot_types(today, "CONSUMPTION_MEMORY", text.replace("RequestMemory", "TARGET.RequestMemory"))
    return lines


def for_all_slot_types(today: Policy, knob: str, text: str) -> Lines:
    own = (name for name in today.config.settings if re.fullmatch(rf"SLOT_TYPE_\d+_{knob}", name))
    return dict.fromkeys([knob, *own], text)


def layout(today: Policy, share: str, count: str, is_partitionable: bool) -> Lines:
    others = {name: "0" for name in today.config.settings if re.fullmatch(r"NUM_SLOTS_TYPE_(?!1$)\d+", name)}
    kind = str(is_partitionable).lower()
    return {"SLOT_TYPE_1": share, "NUM_SLOTS_TYPE_1": count, "SLOT_TYPE_1_PARTITIONABLE": kind, **others}


def grace(percent: int) -> Lines:
    return {"CGROUP_MEMORY_LIMIT_POLICY": "custom", "CGROUP_HARD_MEMORY_LIMIT_EXPR": f"Memory * {percent} / 100"}


def doubling(today: Policy, times: int) -> Lines:
    """A job that is killed for memory runs again with twice the request."""
    release = "($(SYSTEM_PERIODIC_RELEASE)) || " if today.config.description("SYSTEM_PERIODIC_RELEASE") else ""
    transform = "EVALSET FirstRequestMemory RequestMemory\nSET RequestMemory FirstRequestMemory * pow(2, NumHolds ?: 0)"
    return {
        "JOB_TRANSFORM_NAMES": "$(JOB_TRANSFORM_NAMES) Doubling",
        "JOB_TRANSFORM_Doubling": transform,
        "SYSTEM_PERIODIC_RELEASE": f"{release}(HoldReasonCode == 34 && NumHolds <= {times})",
    }


def ram_bands(pool: Pool) -> tuple[list[int], pd.Series]:
    """Machine classes by their RAM, so that one line serves the pool: the bounds between them, and each machine's."""
    sizes = np.unique(pool.machines["ram_mib"])
    gaps = sizes[1:] / sizes[:-1]
    widest = sorted(place for place in np.argsort(-gaps)[: _MOST_BANDS - 1] if gaps[place] > 1.2)
    bounds = [int(float(f"{np.sqrt(float(sizes[place]) * sizes[place + 1]):.2g}")) for place in widest]
    return bounds, pd.Series(np.searchsorted(bounds, pool.machines["ram_mib"]))


def scaled_memory(today: Policy, factors: list[float], bounds: list[int]) -> Lines:
    """MEMORY as today's, times a factor for each band of RAM."""
    try:
        base = today.config.raw("MEMORY") or "$(DETECTED_MEMORY)"
    except InputError:  # It differs between machines, so each scales its own.
        base = "$(MEMORY:$(DETECTED_MEMORY))"
    factor = f"{factors[-1]:g}"
    for place in reversed(range(len(factors) - 1)):
        if factors[place] != factors[place + 1]:
            factor = f"ifThenElse($(DETECTED_MEMORY) <= {bounds[place]}, {factors[place]:g}, {factor})"
    return {"MEMORY": f"{factor} * {base if base == '$(DETECTED_MEMORY)' else f'({base})'}"}
