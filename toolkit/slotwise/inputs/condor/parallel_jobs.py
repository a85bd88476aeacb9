"""A parallel job holds a slot for each of its nodes, and has one ad for all of them."""

import numpy as np
import pandas as pd

from slotwise.errors import InputError
from slotwise.figures import counted
from slotwise.inputs.condor.ads import MAX_ADS, Ads, Array
from slotwise.inputs.condor.job_runs import SLOT_NAME
from slotwise.inputs.notes import Remarks
from slotwise.rules.attributes import UNIVERSES

PARALLEL_ATTRIBUTES = ("MaxHosts", "MinHosts", "WantParallelScheduling", "RemoteHosts")
_MPI_UNIVERSE = 8
_MOST_NODES = 100_000


def is_parallel(ads: Ads) -> Array:
    by_universe = np.isin(ads.number("JobUniverse"), (UNIVERSES["parallel"], _MPI_UNIVERSE))
    return by_universe | (ads.number("WantParallelScheduling") > 0)


def rows_that_time(ads: Ads, clusters: Array, is_timed: Array) -> Array:
    """For each ad, the one that records its run. The jobs of a parallel cluster run as one, under one shadow."""
    rows, parallel = np.arange(len(ads)), np.flatnonzero(is_parallel(ads))
    leaders = pd.Series(parallel).where(is_timed[parallel]).groupby(clusters[parallel]).transform("first").to_numpy()
    rows[parallel] = np.where(is_timed[parallel] | np.isnan(leaders), parallel, leaders)
    return rows


def one_row_a_slot(jobs: pd.DataFrame, ads: Ads, remarks: Remarks) -> pd.DataFrame:
    """`jobs` is indexed by the ads' rows. Further nodes of job 2.0 are named 2.0.1 and so on, as in its log."""
    nodes = np.where(is_parallel(ads), np.nan_to_num(np.ceil(ads.positive("MaxHosts", "MinHosts")), nan=1), 1)
    nodes = nodes[jobs.index]
    if not (nodes > 1).any():
        return jobs
    if nodes.max() > _MOST_NODES or nodes.sum() > MAX_ADS:
        place = ads.place(jobs.index[nodes.argmax()], "MaxHosts")
        raise InputError(f"a parallel job has {nodes.max():,.0f} nodes", "Remove the ad", place)
    remarks.notes.append(
        f"Each slot of a parallel job is a job of its own here ({counted((nodes > 1).sum(), 'job')}, "
        f"{nodes[nodes > 1].sum():,.0f} slots). A replay does not wait to start them together."
    )
    slots = jobs.take(np.repeat(np.arange(len(jobs)), nodes.astype(np.int64)))
    node = slots.groupby(level=0).cumcount().to_numpy()
    rows = np.flatnonzero(node > 0)
    listed = (
        ads.string("RemoteHosts")[jobs.index[nodes > 1]]
        .dropna()
        .map(lambda names: dict(enumerate(names.split(","))))
        .to_dict()
    )
    hosts = [listed.get(row, {}).get(at) for row, at in zip(slots.index[rows], node[rows], strict=True)]
    machines, names = slots["recorded_machine"].array.copy(), slots["job"].array.copy()
    machines[rows] = pd.Series(hosts, dtype="str").str.strip().str.replace(SLOT_NAME, "", regex=True).array
    names[rows] = names[rows] + "." + pd.array(node[rows].astype(str), "str")
    return slots.assign(job=names, recorded_machine=machines)
