"""The ledger: where every core-hour and GiB-hour that the pool advertises goes."""

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.engine import state

LINES = {
    "used": "what jobs used, at their peak",
    "unmeasured": "requested, with use not measured",
    "over_request": "requested, and not used",
    "default": "given by default, and not used",
    "rounding": "added by quantization",
    "oversized_slot": "excess of a static or reused slot",
    "lost": "in killed or evicted attempts",
    "stranded": "free, but another resource is not",
    "fragment": "too small for any waiting job",
    "scheduling": "free until the next cycle",
    "draining": "on a machine being drained",
    "idle": "free, and nobody waits for it",
}
WASTE_IN_SLOTS = ("over_request", "default", "rounding", "oversized_slot", "lost")

UNITS = {"memory": "GiB-hours", "cpus": "core-hours"}
SECONDS_PER_UNIT = {"memory": 1024 * 3600, "cpus": 3600}
"""MiB-seconds in a GiB-hour, and core-seconds in a core-hour."""

_FREE_LINES = {
    ("idle", ""): state.IDLE,
    ("draining", ""): state.DRAINING,
    ("scheduling", ""): state.SCHEDULING,
    ("fragment", ""): state.FRAGMENT,
    **{("stranded", name): state.STRANDED + index for index, name in enumerate(state.RESOURCES)},
}

Entries = dict[tuple[str, str, str], Array]
"""By resource, line and limited_by."""


def slot_shares(attempts: Array, cpus: Array, peak_mib: Array, used_default: Array, lost: Array) -> Entries:
    """How each attempt's slot divides into lines, in MiB and cores. The arguments have a row for each attempt."""
    size, fitted = attempts["slot_mib"].astype(np.float64), attempts["fitted_mib"].astype(np.float64)
    requested = np.minimum(np.fmax(attempts["request_mib"], 0), fitted)
    measured = ~np.isnan(peak_mib)
    used = np.where(measured, np.fmin(peak_mib, size), requested)
    unused = np.maximum(requested - used, 0)
    requested_cpus = np.minimum(cpus, attempts["fitted_cpus"])
    kept = {
        ("memory", "used"): used * measured,
        ("memory", "unmeasured"): used * ~measured,
        ("memory", "over_request"): unused * ~used_default,
        ("memory", "default"): unused * used_default,
        ("memory", "rounding"): np.maximum(fitted - np.maximum(requested, used), 0),
        ("memory", "oversized_slot"): size - np.maximum(fitted, used),
        ("cpus", "used"): requested_cpus,
        ("cpus", "rounding"): attempts["fitted_cpus"] - requested_cpus,
        ("cpus", "oversized_slot"): attempts["slot_cpus"] - attempts["fitted_cpus"],
    }
    shares = {(resource, line, ""): amount * ~lost for (resource, line), amount in kept.items()}
    return shares | {("memory", "lost", ""): size * lost, ("cpus", "lost", ""): attempts["slot_cpus"] * lost}


def free_seconds(bins: Array) -> Entries:
    """The engine's account of what was free, for each time bin."""
    return {
        (resource, *line): bins[:, state.RESOURCES.index(resource), column]
        for resource in UNITS
        for line, column in _FREE_LINES.items()
    }


def by_bin(amounts: Array, start_s: Array, end_s: Array, bin_s: float, bins: int) -> Array:
    """Amounts that are held from start to end, integrated over each bin. Times count from the first bin."""
    totals = np.zeros(bins)
    for sign, times_s in ((1, start_s), (-1, end_s)):
        index = np.minimum(times_s // bin_s, bins - 1).astype(np.int64)
        steps = np.bincount(index, amounts, bins)
        within_own_bin = np.bincount(index, amounts * ((index + 1) * bin_s - times_s), bins)
        totals += sign * (within_own_bin + (np.cumsum(steps) - steps) * bin_s)
    return np.maximum(totals, 0)


def ledger_table(seconds: dict[tuple[str, str, str], float], capacity: dict[str, float]) -> pd.DataFrame:
    """Every line of both resources; `stranded` once for each resource that was lacking."""
    rows = []
    for resource, unit in UNITS.items():
        for line in LINES:
            parts = {key[2]: amount for key, amount in seconds.items() if key[:2] == (resource, line) and amount}
            for limited_by, amount in (parts or {"": 0.0}).items():
                amount /= SECONDS_PER_UNIT[resource]
                rows.append((resource, line, limited_by, amount, unit, amount / capacity[resource]))
    return pd.DataFrame(rows, columns=["resource", "line", "limited_by", "amount", "unit", "share"])
