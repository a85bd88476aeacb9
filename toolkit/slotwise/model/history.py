"""What a history shows by itself, before any replay."""

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.figures import counted, duration, first_few, rough_percent
from slotwise.inputs.tables import WAITING
from slotwise.model.pool import Pool
from slotwise.model.spans import dot, high_level
from slotwise.model.stays import Stays

FEW_JOBS = 100
_LIGHT_LOAD = 0.2
_STRANGERS = 0.05


def column_of(jobs: pd.DataFrame, name: str) -> pd.Series:
    """All gaps, if the table lacks it."""
    return jobs[name] if name in jobs else pd.Series(np.nan, jobs.index)


def edited_count(jobs: pd.DataFrame) -> int:
    """How many jobs no longer ask for what they ran with."""
    return int(column_of(jobs, "is_edited").eq(True).sum())


def is_recorded(jobs: pd.DataFrame) -> pd.Series:
    """The jobs that are known to have run as they stand. An edited job would have changed the others' runs too."""
    if edited_count(jobs):
        return pd.Series(False, jobs.index)
    outcomes = column_of(jobs, "recorded_outcome")
    has_outcome = outcomes.notna() & (outcomes != WAITING)
    return column_of(jobs, "recorded_start_s").notna() | column_of(jobs, "recorded_slot_mib").notna() | has_outcome


def recorded_high_level(jobs: pd.DataFrame, amounts: pd.Series) -> float:
    """Of the jobs that ran in one piece, since only their span is known."""
    rows = column_of(jobs, "recorded_start_s").notna() & amounts.notna() & ~(column_of(jobs, "recorded_starts") > 1)
    start_s = column_of(jobs, "recorded_start_s")[rows].to_numpy()
    return high_level(amounts[rows].to_numpy(np.float64), start_s, start_s + jobs["runtime_s"][rows].to_numpy())


def host_key(names: pd.Series) -> pd.Series:
    return names.astype(str).str.lower().str.replace(r"^.*@|\.[a-z].*$", "", regex=True)


def _cores(pool: Pool) -> Array:
    return np.bincount(pool.slots["machine_row"], pool.slots["cpus"], len(pool.machines))


def signs_of_other_machines(jobs: pd.DataFrame, pool: Pool) -> list[str]:
    """Evidence that the jobs ran on more than this pool, each as a clause."""
    signs, hosts = [], column_of(jobs, "recorded_machine").dropna()
    ran_on, known = hosts.value_counts(), set(host_key(pool.machines["machine"]))
    strangers = ran_on[~host_key(ran_on.index.to_series()).isin(known).to_numpy()]
    if len(strangers) < len(ran_on) and strangers.sum() > _STRANGERS * len(hosts):
        signs.append(
            f"{rough_percent(strangers.sum() / len(hosts))} of the jobs ran on {counted(len(strangers), 'machine')} "
            f"that the inventory lacks ({first_few(list(strangers.index), 3)})"
        )
    elif len(ran_on) > len(pool.machines) * (1 + _STRANGERS):
        signs.append(f"the jobs ran on {len(ran_on):,} machines, and the inventory has {len(pool.machines):,}")
    busy = recorded_high_level(jobs, jobs["cpus"])
    cores = int(Stays.of(pool).levels(_cores(pool), jobs["submit_s"].min())[1].max())
    if busy > cores * (1 + _STRANGERS):
        signs.append(f"{busy:,.0f} cores were busy at once, and the inventory has {cores:,}")
    return signs


def doubts(jobs: pd.DataFrame, pool: Pool | None = None) -> list[str]:
    """A sentence for each way in which a checked table is a poor guide to a pool's future."""
    found, span_s = [], float(np.ptp(jobs["submit_s"].to_numpy()))
    if edited := edited_count(jobs):
        found.append(f"The requests of {counted(edited, 'job')} are edited, so no history shows how these jobs run.")
    if len(jobs) < FEW_JOBS:
        found.append(f"The history is sparse: {counted(len(jobs), 'job')} cannot show how a pool behaves.")
    if len(jobs) > 1 and np.ptp(jobs["submit_s"].quantile([0.05, 0.95]).to_numpy()) < jobs["runtime_s"].median():
        found.append(
            f"The history is one burst: it was submitted within {duration(span_s)}, so its waits are not typical."
        )
    if pool is None:
        return found
    present_s = Stays.of(pool).seconds(jobs["submit_s"].min(), jobs["submit_s"].max())
    load = dot(jobs["cpus"], jobs["runtime_s"]) / max(dot(_cores(pool), present_s), 1)
    if span_s and load < _LIGHT_LOAD:
        found.append(f"The history is sparse: its jobs would keep {rough_percent(load)} of these cores busy.")
    if signs := signs_of_other_machines(jobs, pool):
        found.append(f"The history is from other machines: {'; '.join(signs)}.")
    return [*other_config(pool), *found]


def other_config(pool: Pool, subject: str = "Today's config") -> list[str]:
    """Where the slot ads contradict the config. One machine's dump is easily taken for the whole pool's."""
    hosts = pool.machines
    unlike = hosts[hosts["has_config"] & (hosts["unlike_ads"] != "") & ~pool.has_left]
    if unlike.empty:
        return []
    name, difference = unlike[["machine", "unlike_ads"]].iloc[0]
    return [
        f"{subject} is not the one that {len(unlike):,} of {counted(len(hosts), 'machine')} run: {name} "
        f"{difference}. Give each kind of machine its own, as in `--config execute:NAME=PATH`."
    ]
