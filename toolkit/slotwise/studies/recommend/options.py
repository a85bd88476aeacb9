"""The values that `recommend` tries for each knob, drawn from the jobs and the machines."""

import numpy as np
import pandas as pd

from slotwise.errors import InputError
from slotwise.model.pool import Pool
from slotwise.policy.policy import Policy
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.rules.submit.memory import DEFAULT_REQUEST, missing_units
from slotwise.simulation.run import Run
from slotwise.studies.recommend.best_sizes import best_ladder

FACTORS = (0.5, 0.65, 0.8, 0.9, 1.1, 1.25, 1.5, 1.75, 2, 2.25, 2.5, 3, 4)
"""Of the memory that a machine advertises today."""
LEAST_MEASURED = 0.5
_STEPS_MIB, _RUNGS, _WORKLIVES_S = (128, 256, 512, 1024), (4, 8), (0, 1200, 3600)
_MOST_BANDS = 6


def options(today: Run) -> dict[str, list[str]]:
    """For each knob, in the order in which they are tried."""
    jobs, config, found = today.jobs, today.policy.config, {}
    peaks_mib = jobs["peak_memory_mib"][jobs["used_default"]].dropna()
    if len(peaks_mib) and config.release.has_request_memory and not config.release.built_in_request:
        unit = "MB" if missing_units(config) else ""
        sizes = np.ceil(peaks_mib.quantile([0.8, 0.95, 0.99, 1]) / 128).astype(np.int64) * 128
        found[DEFAULT_REQUEST] = [
            f"{size}{unit}" for size in sizes.unique() if size <= today.pool.slots["memory_mib"].max()
        ]
    if today.pool.slots["partitionable"].any() and config.release.version >= (7, 8):
        asked = jobs.dropna(subset="request_memory_mib").query("starts > 0 and request_memory_mib >= 1")
        ladders = [[step] for step in _STEPS_MIB]
        ladders += [
            best_ladder(asked["request_memory_mib"].to_numpy(), asked["runtime_s"].to_numpy(), rungs)
            for rungs in _RUNGS
            if len(asked)
        ]
        found[MODIFY_MEMORY] = list(dict.fromkeys(map(_quantizing, ladders)))
    if factors := usable_factors(today):
        found["MEMORY"] = [scaled_memory(today.policy, [factor], []) for factor in factors]
    return found | {"CLAIM_WORKLIFE": list(map(str, _WORKLIVES_S))}


def _quantizing(ladder: list[int]) -> str:
    """Past its top a ladder goes on in multiples of that, which a later, larger job should not have to pay for."""
    rounded = f"quantize(RequestMemory, {{{', '.join(map(str, ladder))}}})"
    if len(ladder) == 1 and ladder[0] in _STEPS_MIB:
        return rounded
    return f"ifThenElse(RequestMemory <= {ladder[-1]}, {rounded}, quantize(RequestMemory, {{128}}))"


def usable_factors(today: Run) -> list[float]:
    """None without usage figures, and none that advertises more than the slots' unused share could back."""
    attempts, hosts = today.occupancy, today.pool.machines
    seconds = attempts["end_s"] - attempts["start_s"]
    if today.jobs["peak_memory_mib"].notna().mean() < LEAST_MEASURED or not seconds.any():
        return []
    backed = (attempts["slot_memory_mib"] @ seconds) / (
        attempts["peak_memory_mib"].fillna(attempts["slot_memory_mib"]) @ seconds
    )
    now = (hosts["total_memory_mib"] / hosts["ram_mib"]).max()
    return [
        factor for factor in FACTORS if (factor * now <= backed if factor > 1 else factor * now >= 0.95 and now > 1)
    ]


def ram_bands(pool: Pool) -> tuple[list[int], pd.Series]:
    """Machine classes by their RAM, so that one line serves the pool: the bounds between them, and each machine's."""
    sizes = np.unique(pool.machines["ram_mib"])
    gaps = sizes[1:] / sizes[:-1]
    widest = sorted(place for place in np.argsort(-gaps)[: _MOST_BANDS - 1] if gaps[place] > 1.2)
    bounds = [int(float(f"{np.sqrt(float(sizes[place]) * sizes[place + 1]):.2g}")) for place in widest]
    return bounds, pd.Series(np.searchsorted(bounds, pool.machines["ram_mib"]))


def scaled_memory(today: Policy, factors: list[float], bounds: list[int]) -> str:
    """MEMORY as today's, times a factor for each band of RAM."""
    try:
        base = today.config.raw("MEMORY") or "$(DETECTED_MEMORY)"
    except InputError:  # It differs between machines, so each scales its own.
        base = "$(MEMORY:$(DETECTED_MEMORY))"
    factor = f"{factors[-1]:g}"
    for place in reversed(range(len(factors) - 1)):
        if factors[place] != factors[place + 1]:
            factor = f"ifThenElse($(DETECTED_MEMORY) <= {bounds[place]}, {factors[place]:g}, {factor})"
    return f"{factor} * {base if base == '$(DETECTED_MEMORY)' else f'({base})'}"
