"""The ledger: where every core-hour and GiB-hour that the pool advertises goes."""

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.engine import state
from slotwise.engine.accounts import Barrier
from slotwise.engine.booking import SLOT_LINES, Uses, book_slots

LINES = {
    "used": "what jobs used, at their peak",
    "unmeasured": "requested, with use not measured",
    "over_request": "requested, and not used",
    "default": "given by default, and not used",
    "rounding": "added by quantization",
    "oversized_slot": "excess of a static or reused slot",
    "lost": "in killed or evicted attempts",
    "starting": "in a slot whose job is starting",
    "stranded": "free, but another resource is not",
    "fragment": "too small for any waiting job",
    "withheld": "free, but a quota, ceiling or limit withholds it",
    "scheduling": "free until the next cycle",
    "draining": "on a machine being drained",
    "idle": "free, and nobody waits for it",
}
WASTE_IN_SLOTS = ("over_request", "default", "rounding", "oversized_slot", "lost")

UNITS = {"memory": "GiB-hours", "cpus": "core-hours"}
SECONDS_PER_AMOUNT = {"memory": 1024 * 3600, "cpus": 3600}
"""MiB-seconds in a GiB-hour, and core-seconds in a core-hour."""

_FREE_LINES = {
    ("idle", ""): state.IDLE,
    ("draining", ""): state.DRAINING,
    ("scheduling", ""): state.SCHEDULING,
    ("fragment", ""): state.FRAGMENT,
    **{("stranded", name): state.STRANDED + index for index, name in enumerate(state.RESOURCES)},
    **{("withheld", each.name.lower()): state.WITHHELD + each for each in Barrier if each != Barrier.NONE},
}

Entries = dict[tuple[str, str, str], Array]
"""By resource, line and limited_by."""


def slot_seconds(replayed: state.State, uses: Uses, edges_s: Array) -> Entries:
    """What was in slots, for each time bin. The edges span the window."""
    bins = np.zeros((len(edges_s) - 1, len(UNITS), len(SLOT_LINES)))
    book_slots(bins, edges_s, replayed.attempts, replayed.rows, uses)
    return {
        (resource, line, ""): bins[:, state.RESOURCES.index(resource), column]
        for resource in UNITS
        for column, line in enumerate(SLOT_LINES)
    }


def free_seconds(bins: Array) -> Entries:
    """The engine's account of what was free, for each time bin."""
    return {
        (resource, *line): bins[:, state.RESOURCES.index(resource), column]
        for resource in UNITS
        for line, column in _FREE_LINES.items()
    }


def ledger_table(seconds: dict[tuple[str, str, str], float], capacity: dict[str, float]) -> pd.DataFrame:
    """Every line of both resources; `stranded` once for each resource that was lacking, `withheld` for each cause."""
    rows = []
    for resource, unit in UNITS.items():
        for line in LINES:
            parts = {key[2]: amount for key, amount in seconds.items() if key[:2] == (resource, line) and amount}
            for limited_by, amount in (parts or {"": 0.0}).items():
                amount /= SECONDS_PER_AMOUNT[resource]
                rows.append((resource, line, limited_by, amount, unit, amount / capacity[resource]))
    return pd.DataFrame(rows, columns=["resource", "line", "limited_by", "amount", "unit", "share"])
