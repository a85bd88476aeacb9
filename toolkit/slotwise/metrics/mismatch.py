"""Why a replay and a history differ."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.figures import counted, first_few, rough_percent
from slotwise.metrics.never_started import described, never_start
from slotwise.model.history import column_of, host_key, is_recorded, recorded_high_level, signs_of_other_machines
from slotwise.model.spans import high_level
from slotwise.model.stays import Stays
from slotwise.rules.startd import MODIFY_MEMORY
from slotwise.simulation.run import Run

CANNOT_START = "jobs that really ran cannot start"
_CLEAR_SHARE = 0.1
_COMMON_SIZES = 20


def likely_causes(replay: Run, history: pd.DataFrame, is_higher: Mapping[str, bool]) -> dict[str, str]:
    """`is_higher` has each figure that disagrees, and whether the replay's is the higher one.

    What the history contradicts outright is named even where all figures agree.
    """
    causes = {}
    if signs := signs_of_other_machines(history, replay.pool):
        causes["other machines"] = f"The history is not from this inventory: {'; '.join(signs)}."
    if (rows := never_start(replay) & is_recorded(history).to_numpy()).any():
        causes[CANNOT_START] = (
            f"The replay never starts {counted(rows.sum(), 'job')} that really ran {described(replay, rows)}. "
            "Machines are missing from the inventory, or the config is not the one that they ran under."
        )
    if evidence := _other_quantum(replay, history):
        causes["a quantum that the recorded slots contradict"] = evidence
    in_slots_mib = recorded_high_level(history, column_of(history, "recorded_slot_mib"))
    by_machine_mib = np.bincount(
        replay.pool.slots["machine_row"], replay.pool.slots["memory_mib"], len(replay.pool.machines)
    )
    if not signs and in_slots_mib > 1.05 * (advertised_mib := _most_at_once(replay, by_machine_mib)):
        causes["more memory than this policy advertises"] = (
            f"The recorded slots held {in_slots_mib:,.0f} MiB at once, and this pool has {advertised_mib:,}. "
            "MEMORY was higher, or machines are missing from the inventory."
        )
    if "kills" in is_higher:
        causes["another memory limit"] = (
            "The replay kills jobs that really ran to their end, so the limit was not enforced. Check that cgroups "
            "work."
            if is_higher["kills"]
            else (
                "The history has more kills than the replay. The pool has a limit that this config lacks, or "
                "machines ran out of RAM."
            )
        )
    # A few jobs that cannot start do not explain the figures of all the others.
    if not causes or (list(causes) == [CANNOT_START] and rows.mean() < _CLEAR_SHARE / 2):
        return _from_directions(replay, history, is_higher) | causes
    return causes


def _most_at_once(replay: Run, by_machine: Array) -> int:
    return int(Stays.of(replay.pool).levels(by_machine, replay.window[0])[1].max())


def _other_quantum(replay: Run, history: pd.DataFrame) -> str | None:
    """Reused claims give some jobs another's size. So rules are judged by how many jobs' own sizes they explain."""
    if not replay.pool.slots["partitionable"].all():
        return None
    own_mib = replay.occupancy.groupby("row")["fitted_memory_mib"].last()
    jobs = replay.jobs.assign(own_mib=own_mib, recorded_mib=column_of(history, "recorded_slot_mib"))
    jobs = jobs.dropna(subset=["own_mib", "recorded_mib", "request_memory_mib"])
    if jobs.empty:
        return None
    requests, recorded = np.ceil(jobs["request_memory_mib"].to_numpy()), jobs["recorded_mib"].to_numpy()
    common = jobs["recorded_mib"].value_counts().index[:_COMMON_SIZES].astype(np.int64)
    steps = np.arange(1, 2**16 + 1)
    fits = {
        int(step): np.mean(np.ceil(requests / step) * step == recorded)
        for step in steps[(common.to_numpy()[:, None] % steps == 0).any(axis=0)]
    }
    best = max(fits, key=lambda step: (fits[step], step))
    ours = np.mean(jobs["own_mib"].to_numpy() == recorded)
    if fits[best] < ours + _CLEAR_SHARE:
        return None
    rule = f"a step of {best:,} MiB" if best > 1 else "no rounding"
    return (
        f"{MODIFY_MEMORY} explains the recorded slots of {rough_percent(ours)} of the jobs. But {rule} explains those "
        f"of {rough_percent(fits[best])}."
    )


def _from_directions(replay: Run, history: pd.DataFrame, is_higher: Mapping[str, bool]) -> dict[str, str]:
    causes = {}
    ram_mib, slots_mib = (
        _most_at_once(replay, replay.pool.machines["ram_mib"].to_numpy()),
        column_of(history, "recorded_slot_mib"),
    )
    spans = (replay.occupancy[name].to_numpy(np.float64) for name in ("slot_memory_mib", "start_s", "end_s"))
    if is_higher and 0 < recorded_high_level(history, slots_mib) <= ram_mib < high_level(*spans) / 1.05:
        causes["less memory than this policy advertises"] = (
            "The replay's slots add up to more than the RAM, and the recorded ones never do. A change of MEMORY "
            "takes effect only when the startd restarts."
        )
    if "slot size" in is_higher:
        causes["another slot layout or claim life"] = (
            "No other quantum explains the slots better. Compare the slot types, and CLAIM_WORKLIFE, since a reused "
            "claim keeps its size."
        )
    names, ran_on = replay.pool.machines["machine"], set(host_key(column_of(history, "recorded_machine").dropna()))
    unused = names[~host_key(names).isin(ran_on) & (Stays.of(replay.pool).seconds(*replay.window) > 0)]
    if is_higher.get("wait") is False or is_higher.get("busy cores"):
        if _CLEAR_SHARE * len(names) <= len(unused) < len(names):
            causes["other machines"] = (
                f"No job ran on {len(unused):,} of the inventory's machines ({first_few(list(unused), 3)}). "
                "They were down or closed to these jobs, or ran jobs that the history lacks."
            )
        causes["missing jobs"] = (
            "Jobs waited where the replay has room for them. The history may lack the jobs that held that room: "
            "those from another schedd, those still running, or those rotated out. Or the pool has a limit that the "
            "replay leaves out."
        )
    elif is_higher.get("wait") or is_higher.get("busy cores") is False:
        causes["a larger pool"] = "Jobs started where the replay has no room: machines or memory are missing."
    return causes
