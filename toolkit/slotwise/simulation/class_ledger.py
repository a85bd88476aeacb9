"""The ledger of each class of machine."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.engine.booking import Uses
from slotwise.engine.machine_ledger import WANTED
from slotwise.engine.state import RESOURCES
from slotwise.simulation import ledger
from slotwise.simulation.encoding import column
from slotwise.simulation.run import Run
from slotwise.simulation.simulation import Simulation

_ROUNDING_ERROR = 1e-9
"""Of a class's capacity."""
_POOL_INDEX = pd.MultiIndex.from_product([ledger.UNITS, ledger.LINES])


def booking_by_class(simulation: Simulation) -> Simulation:
    """The same replays, with what `class_amounts` needs. That takes a little longer."""
    settings = simulation.settings.copy()
    settings["books_by_machine"] = len(simulation.pool.class_sizes) > 1
    return replace(simulation, settings=settings)


def pool_amounts(replay: Run) -> pd.Series:
    """Core-hours and GiB-hours by resource and line."""
    return pd.Series([replay.amount(resource, line) for resource, line in _POOL_INDEX], _POOL_INDEX)


def class_amounts(replay: Run) -> pd.Series:
    """Core-hours and GiB-hours by class, resource and line. They add up to the pool's ledger."""
    codes, labels = pd.factorize(replay.pool.class_labels)
    index = _index_of(tuple(labels))
    if len(labels) == 1:
        return pool_amounts(replay).set_axis(index)
    state, slots = replay._state, replay.pool.slots
    machine_of_slot = slots["machine_row"].to_numpy()
    free = np.zeros((len(labels), *state.machine_seconds.shape[1:]))
    np.add.at(free, codes, state.machine_seconds)
    entries = _in_slots(replay, codes[machine_of_slot], len(labels)) | ledger.free_seconds(free)
    amounts = []
    for resource, size in {"memory": "memory_mib", "cpus": "cpus"}.items():
        capacity = np.bincount(codes[machine_of_slot], slots[size] * replay.present_s[machine_of_slot], len(labels))
        lines = {line: np.zeros(len(labels)) for line in ledger.LINES}
        for (own_resource, line, _), seconds in entries.items():
            if own_resource == resource:
                lines[line] += seconds
        _complete(lines, free[:, RESOURCES.index(resource), WANTED], capacity, replay, resource)
        table = np.column_stack(list(lines.values()))
        amounts.append(table * (table > _ROUNDING_ERROR * capacity[:, None]) / ledger.SECONDS_PER_AMOUNT[resource])
    return pd.Series(np.stack(amounts, axis=1).ravel(), index)


@lru_cache(maxsize=4)
def _index_of(labels: tuple[str, ...]) -> pd.MultiIndex:
    return pd.MultiIndex.from_product([labels, ledger.UNITS, ledger.LINES])


def _in_slots(replay: Run, class_of_slot: Array, count: int) -> ledger.Entries:
    state, intake = replay._state, replay._intake
    uses = Uses(column(intake.jobs["cpus"], np.int64), state.columns.peak_mib, column(intake.used_default, np.bool_))
    classes, edges_s = class_of_slot[state.attempts["slot"]], np.array(replay.window, np.float64)
    parts = [
        ledger.slot_seconds(state._replace(attempts=state.attempts.compress(classes == code)), uses, edges_s)
        for code in range(count)
    ]
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _complete(lines: dict[str, Array], wanted: Array, capacity: Array, replay: Run, resource: str) -> None:
    """Fill in the lines that follow from the others, each in seconds by class."""
    lines["scheduling"] = wanted - lines["stranded"] - lines["fragment"] - lines["withheld"]
    if replay.amount(resource, "withheld"):
        # The pool's ledger moves a part of these to `withheld`, and each class gives the same share of its own.
        for line in ("stranded", "fragment", "scheduling"):
            if (labelled := lines[line].sum()) > 0:
                kept = lines[line] * replay.amount(resource, line) * ledger.SECONDS_PER_AMOUNT[resource] / labelled
                lines["withheld"], lines[line] = lines["withheld"] + lines[line] - kept, kept
    lines["idle"] = capacity - sum(seconds for line, seconds in lines.items() if line != "idle")
