"""Where a change is in effect: by the configs, the later slot ads, and what the jobs got."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from slotwise.inputs.presence import startd_key
from slotwise.metrics.affected_jobs import alone
from slotwise.model.history import column_of
from slotwise.model.pool import Pool
from slotwise.simulation.run import Run
from slotwise.simulation.simulation import Simulation, run
from slotwise.studies.verify.signs import NEW, OLD, UNTOLD, State, room_signs, slot_signs, state_of

YES, NO, CANNOT_TELL, UNCHANGED = "yes", "no", "cannot tell", "unchanged"
NEITHER = "neither"
FEW_CORES = 0.05
_MOST_KINDS = 12
_SWITCHED_SHARE = 0.9
"""A rollout counts as done when so many of the machines have it."""


@dataclass(frozen=True)
class Effect:
    machines: pd.DataFrame
    """As `Verification.machines`."""
    default: State
    """Of the default request, which is set where jobs are submitted."""
    shown_from_s: float
    """From when a typical machine, and the default, are known to be new. NaN if nothing dates that."""

    def named(self, answer: str) -> list[str]:
        return self.machines["machine"][self.machines["in_effect"] == answer].tolist()

    @property
    def shows_new(self) -> bool:
        return bool(self.named(YES)) or self.default.policy == NEW

    @property
    def shows_old(self) -> bool:
        """A few machines that lag behind are named, and decide nothing."""
        cores = self.machines.groupby("in_effect")["cpus"].sum()
        lags = cores.get(NO, 0) > FEW_CORES * cores.drop(UNCHANGED, errors="ignore").sum()
        return bool(lags) or self.default.policy == OLD

    @property
    def since_s(self) -> float:
        """From when it was in effect. Minus infinity, unless the history shows the time before."""
        moments_s = self.machines["since_s"][self.machines["in_effect"] == YES].fillna(-np.inf).to_numpy()
        done_s = np.quantile(moments_s, _SWITCHED_SHARE, method="higher") if len(moments_s) else -np.inf
        return float(np.fmax(done_s, self.default.since_s))


def effect_of(
    sides: Sequence[Simulation], replays: Sequence[Run], has_no_request: pd.Series, request_signs: pd.DataFrame
) -> Effect:
    """Each pair is the old policy's and the new one's. `has_no_request` marks the jobs whose history states none."""
    old, new = (side.pool for side in sides)
    setups = list(zip(_setups(old), _setups(new), strict=True))
    runs, place_of_machine = _recorded_runs(sides[1].intake.jobs, new)
    by_slot, by_default = _by_slots(sides, runs, setups, place_of_machine, has_no_request)
    twice = [(first, run(side, "recorded", None, first.seed + 1)) for side, first in zip(sides, replays, strict=True)]
    by_room = room_signs(runs, twice, place_of_machine)
    sizes, room = {place: state_of(own) for place, own in by_slot.groupby("place")}, _room_states(by_room)
    started_s = column_of(new.classes, "startd_start_s").to_numpy()[new.machines["class_row"]]
    last_s = runs["time_s"].max()
    rows = [
        _judged(ads, sizes.get(place, State()), room.get(place, State()), up_s, last_s)
        if before != after
        else (UNTOLD, UNTOLD, UNCHANGED, np.nan)
        for (before, after), ads, place, up_s in zip(
            setups, _by_ads(old, new), place_of_machine, started_s, strict=True
        )
    ]
    table = pd.DataFrame(rows, columns=["by_slot_ads", "by_jobs", "in_effect", "since_s"])
    table = pd.DataFrame({"machine": new.machines["machine"], "cpus": new.machines["total_cpus"]}).join(table)
    default = state_of(pd.concat([request_signs, by_default]))
    firsts_s = pd.DataFrame(
        [[each.get(place, State()).first_s for each in (sizes, room)] for place in place_of_machine]
    )
    firsts_s["restart"] = np.where(table["by_slot_ads"] == NEW, started_s, np.nan)
    shown_from_s = np.fmax(firsts_s.min(axis="columns")[table["in_effect"] == YES].median(), default.first_s)
    return Effect(table[~new.has_left].reset_index(drop=True), default, shown_from_s)


def _room_states(signs: pd.DataFrame) -> dict[Any, State]:
    """One machine can stay below its old size for long by chance. A rollout shows on most at once."""
    states = {place: state_of(own) for place, own in signs.groupby("place")}
    are_dated = [not np.isnan(state.since_s) for state in states.values() if state.policy == NEW]
    if 2 * sum(are_dated) > len(are_dated):
        return states
    return {place: state._replace(since_s=np.nan) for place, state in states.items()}


def _setups(pool: Pool) -> list[tuple[Any, ...]]:
    """For each machine, its distinct slots as rules, kind, cores and memory; and then the count of all."""
    rules = [replace(startd, ignored=()) for startd in pool.startds]
    slots: list[list[Any]] = [[] for _ in range(len(pool.machines))]
    columns = ["machine_row", "startd", "partitionable", "cpus", "memory_mib"]
    for machine_row, startd, *shape in pool.slots[columns].to_numpy().tolist():
        slots[machine_row].append((rules[startd], *shape))
    return [(*dict.fromkeys(own), len(own)) for own in slots]


def _recorded_runs(jobs: pd.DataFrame, pool: Pool) -> tuple[pd.DataFrame, Any]:
    """The jobs that ran in one piece, each with its place. That is its machine, or the pool if no job names one."""
    keys = startd_key(pool.machines["machine"]).drop_duplicates(keep=False)
    hosts = column_of(jobs, "recorded_machine").dropna()
    places = startd_key(hosts).map(pd.Series(keys.index, keys)).astype(float).reindex(jobs.index)
    place_of_machine = np.arange(len(pool.machines))
    if places.isna().all():
        places, place_of_machine = places.fillna(0), np.zeros_like(place_of_machine)
    start_s = column_of(jobs, "recorded_start_s").astype(float)
    runs = jobs[["user", "cpus"]].assign(
        place=places,
        time_s=start_s,
        end_s=np.fmin(column_of(jobs, "recorded_end_s"), start_s + jobs["runtime_s"]),
        slot_mib=column_of(jobs, "recorded_slot_mib").astype(float),
    )
    runs = runs[places.notna() & start_s.notna() & ~(column_of(jobs, "recorded_starts") > 1)]
    return runs.astype({"place": np.int64}), place_of_machine


def _by_slots(
    sides: Sequence[Simulation], runs: pd.DataFrame, setups: list[Any], place_of_machine: Any, has_no_request: pd.Series
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Signs of the machines' rules, from jobs that ask the same under both policies, and of the default."""
    kinds = defaultdict(list)
    for machine_row, pair in enumerate(setups):
        # A partitionable slot carves alike whatever its size.
        kinds[tuple(tuple(slot[:2] if slot[1] else slot for slot in each[:-1]) for each in pair)].append(machine_row)
    none = pd.DataFrame({"place": [], "time_s": [], "weight": []})
    of_machines, of_default, pool = [none], [none], sides[1].pool
    for (before, after), machine_rows in sorted(kinds.items(), key=lambda kind: -len(kind[1]))[:_MOST_KINDS]:
        own = runs[runs["place"].isin(place_of_machine[machine_rows])]
        is_mixed = len(kinds) > 1 and not place_of_machine.any()
        if is_mixed or own["slot_mib"].isna().all() or (before == after and not has_no_request.any()):
            continue
        classes = pool.classes.iloc[pool.machines["class_row"][machine_rows].unique()]
        old, new = (alone(side, machines=classes) for side in sides)
        signs = slot_signs(own, old["slot_memory_mib"], new["slot_memory_mib"])
        asks_the_same = (old["request_memory_mib"] == new["request_memory_mib"])[signs.index]
        of_machines.append(signs[asks_the_same])
        of_default.append(signs[~asks_the_same & has_no_request[signs.index]])
    return pd.concat(of_machines), pd.concat(of_default)


def _by_ads(old: Pool, new: Pool) -> list[str]:
    """Which policy gives each machine the slots that it advertises, where only one does."""
    not_old, not_new = (pool.machines["unlike_ads"] != "" for pool in (old, new))
    return np.select([not_old & not_new, not_old, not_new], [NEITHER, NEW, OLD], UNTOLD).tolist()


def _judged(ads: str, sizes: State, room: State, startd_start_s: float, last_s: float) -> tuple[str, str, str, float]:
    """The slot ads are newer than any job, so on memory and cores they have the last word."""
    by_jobs = next((policy for policy in (OLD, NEW) if policy in (sizes.policy, room.policy)), UNTOLD)
    since_s = np.fmax(sizes.since_s, room.since_s)
    if ads == NEW and (room.policy != NEW or startd_start_s <= room.first_s or not np.isnan(room.since_s)):
        restart_s = np.fmin(room.since_s, startd_start_s)
        since_s = np.fmax(sizes.since_s, last_s if room.policy == OLD and np.isnan(restart_s) else restart_s)
    # Jobs from before the restart that the ads show had the old slots too.
    sizes_policy = UNTOLD if ads == NEW and sizes.policy == OLD and since_s >= last_s else sizes.policy
    shown = {sizes_policy, ads or room.policy}
    answer = NO if OLD in shown else CANNOT_TELL if NEITHER in shown or NEW not in shown else YES
    return ads, by_jobs, answer, float(since_s) if answer == YES else np.nan
