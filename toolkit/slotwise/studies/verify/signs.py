"""What single jobs show of the policy that they ran under.

A sign has a `time_s` and a `weight`: about 1 for a job that speaks for the new policy, and -1 for the old.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.simulation.run import Run

OLD, NEW, UNTOLD = "old", "new", ""
_ENOUGH, _MAJORITY, _LASTING_SHARE = 4, 2 / 3, 0.1
_PERIODS, _BEYOND_CHANCE = 10, 1.5
_REUSE_S = 30
"""A claim takes its next job within this time."""
_ROUNDING, _NEARLY_FULL, _OF_AN_EXCESS = 1.02, 0.7, 4


class State(NamedTuple):
    policy: str = UNTOLD
    since_s: float = np.nan
    """When the new policy took over, if the old one shows before that."""
    first_s: float = np.nan
    """The first of the signs that show the new policy."""


def state_of(signs: pd.DataFrame) -> State:
    """The policy under which the last signs stand."""
    ordered = signs.sort_values("time_s", kind="stable")
    weights = ordered["weight"].to_numpy(np.float64)
    new_from, old_from = _turn(weights), _turn(-weights)
    if new_from > old_from:
        first_s = float(ordered["time_s"].iloc[new_from])
        return State(NEW, first_s, first_s)
    if old_from and -weights[old_from:].sum() >= _LASTING_SHARE * np.abs(weights).sum():
        return State(OLD)
    if _clearly(weights):
        return State(NEW, first_s=float(ordered["time_s"][weights > 0].iloc[0]))
    return State(OLD if _clearly(-weights) else UNTOLD)


def _turn(weights: Array) -> int:
    """Where negative signs give way to positive ones, or 0.

    Like jobs come together, so each side must far outweigh the longest run of its kind that chance left in the other.
    """
    if not len(weights):
        return 0
    at = int(np.cumsum(weights[::-1])[::-1].argmax())
    sides = (-weights[:at], weights[at:])
    is_turn = all(_clearly(own) and own.sum() > 2 * _heaviest_run(-other) for own, other in (sides, sides[::-1]))
    return at if is_turn else 0


def _heaviest_run(weights: Array) -> float:
    totals = np.append(0, np.cumsum(weights))
    return float((totals - np.minimum.accumulate(totals)).max())


def _clearly(weights: Array) -> bool:
    return bool(weights.sum() >= _ENOUGH and weights.clip(0).sum() >= _MAJORITY * np.abs(weights).sum())


def slot_signs(runs: pd.DataFrame, old_mib: pd.Series, new_mib: pd.Series) -> pd.DataFrame:
    """The jobs whose slot is the one that only one policy carves for them. A reused claim has another job's size."""
    sized = runs.dropna(subset="slot_mib")
    ends = sized[["place", "user", "slot_mib"]].assign(ended_s=sized["end_s"]).sort_values("ended_s")
    starts = sized.reset_index(names="row").sort_values("time_s")
    starts = pd.merge_asof(
        starts, ends, left_on="time_s", right_on="ended_s", by=["place", "user", "slot_mib"], tolerance=_REUSE_S
    ).set_index("row")
    is_old, is_new = (starts["slot_mib"] == sizes.reindex(starts.index) for sizes in (old_mib, new_mib))
    signs = starts.assign(weight=np.where(is_new, 1.0, -1.0))
    return signs[(is_old != is_new) & starts["ended_s"].isna()][["place", "time_s", "weight"]]


def room_signs(runs: pd.DataFrame, replays: Sequence[Sequence[Run]], place_of_machine: Array) -> pd.DataFrame:
    """`replays` has two of the old policy and two of the new. Holding more than the smaller offers proves the larger.

    Stopping just short of that speaks for the smaller one, as far as the larger one's replay goes on there.
    """
    sizes = [own[0].jobs["request_memory_mib"] for own in replays]
    sizes += [own[0].occupancy.groupby("row")["fitted_memory_mib"].min() for own in replays]
    runs = runs.assign(least_mib=pd.concat(sizes, axis="columns").min(axis="columns").reindex(runs.index).fillna(0))
    signs = [pd.DataFrame({"place": [], "time_s": [], "weight": []})]
    for resource in ("cpus", "memory_mib"):
        old, new = (
            np.bincount(place_of_machine[slots["machine_row"]], slots[resource], len(place_of_machine))
            for slots in (own[0].pool.slots for own in replays)
        )
        smaller = np.minimum(old, new)
        for larger, direction, its_replays in ((old, -1, replays[0]), (new, 1, replays[1])):
            limits = np.where((larger > _ROUNDING * smaller) & (smaller > 0), smaller, np.inf)
            if np.isfinite(limits).any():
                tables = _held(resource, runs, its_replays, place_of_machine)
                held = _weighed(*(_nearly_full(each, limits) for each in tables))
                signs.append(held.assign(weight=direction * held["weight"]))
    return pd.concat(signs)[["place", "time_s", "weight"]]


def _nearly_full(runs: pd.DataFrame, limits: Array) -> pd.DataFrame:
    """The starts that bring a place near its limit, in order, and whether each `goes_on` past it."""
    fill = _levels(runs) / limits[runs["place"]]
    return runs.assign(goes_on=fill > _ROUNDING)[fill > _NEARLY_FULL].sort_values("time_s", kind="stable")


def _weighed(recorded: pd.DataFrame, replayed: pd.DataFrame, control: pd.DataFrame) -> pd.DataFrame:
    """Some of many machines stop short for long by chance. The `control`, a second replay, shows for how long."""
    by_chance = control.assign(short=np.where(control["goes_on"], -_OF_AN_EXCESS, _share_going_on(replayed, control)))
    heaviest = max((_heaviest_run(own.to_numpy()) for _, own in by_chance.groupby("place")["short"]), default=0)
    short = _share_going_on(replayed, recorded) * _ENOUGH / max(_BEYOND_CHANCE * heaviest, _ENOUGH)
    return recorded.assign(weight=np.where(recorded["goes_on"], _OF_AN_EXCESS, -short))


def _share_going_on(nearly_full: pd.DataFrame, runs: pd.DataFrame) -> Array:
    """For each run, how often the replay passes the smaller size: on its machine, and in the pool at about its time."""
    if nearly_full.empty:
        return np.zeros(len(runs))
    around = nearly_full["goes_on"].rolling(max(len(nearly_full) // _PERIODS, 1), 1, center=True).mean()
    there = runs["place"].map(nearly_full.groupby("place")["goes_on"].mean()).fillna(0)
    return np.minimum(there.to_numpy(), np.interp(runs["time_s"], nearly_full["time_s"], around))


def _held(resource: str, runs: pd.DataFrame, replays: Sequence[Run], place_of_machine: Array) -> list[pd.DataFrame]:
    """The recorded runs and each replay's, with their `amount`. An unrecorded slot is the least it can be."""
    attempts = [each.occupancy[each.occupancy["row"].isin(runs.index)] for each in replays]
    attempts = [each.assign(place=place_of_machine[each["machine_row"]], time_s=each["start_s"]) for each in attempts]
    if resource == "cpus":
        return [each.assign(amount=each["cpus"]) for each in (runs, *attempts)]
    unrecorded_mib = runs["least_mib"].where(runs["slot_mib"].isna())
    return [
        runs.assign(amount=runs["slot_mib"].fillna(runs["least_mib"])),
        *(each.assign(amount=each["row"].map(unrecorded_mib).fillna(each["slot_memory_mib"])) for each in attempts),
    ]


def _levels(runs: pd.DataFrame) -> pd.Series:
    """What each run's place holds once it has started. Whole seconds can make one job seem to overlap the next."""
    amounts, count = runs["amount"].to_numpy(np.float64), len(runs)
    times_s = np.concatenate([runs["time_s"], np.maximum(runs["end_s"] - 2, runs["time_s"])])
    order, levels = np.lexsort((times_s, np.tile(runs["place"], 2))), np.zeros(2 * count)
    levels[order] = np.cumsum(np.concatenate([amounts, -amounts])[order])
    return pd.Series(levels[:count], runs.index)
