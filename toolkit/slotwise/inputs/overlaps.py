"""Tables of jobs from several files, joined so that a job which two of them have counts once."""

import numpy as np
import pandas as pd

from slotwise.figures import counted
from slotwise.inputs.notes import Remarks
from slotwise.inputs.tables import WAITING

TWICE = "it is in the input twice"
SINCE_1970_S = 3e8
_JOB_ID = r"(?:.*#)?\d+\.\d+"


def joined_jobs(tables: list[pd.DataFrame], remarks: Remarks) -> pd.DataFrame:
    """The tables are checked. Of a job's rows, the one that stays is of its end, and from the table that tells most."""
    is_by_row = [table["job"].astype(str).equals(pd.Series(range(len(table))).astype(str)) for table in tables]
    tables = [  # Jobs that were named by their row are numbered through.
        table.assign(job=pd.Series(None, table.index, "str")) if by_row else table.astype({"job": str})
        for table, by_row in zip(tables, is_by_row, strict=True)
    ]
    jobs = pd.concat(tables, ignore_index=True)
    sources = np.repeat(np.arange(len(tables)), list(map(len, tables)))
    is_open = jobs.get("recorded_outcome", pd.Series("", jobs.index)).isin(["running", WAITING])
    keys = _keys(jobs)
    # In one file, rows that are alike are the jobs of an array, unless their names are HTCondor's.
    keys["copy"] = keys.groupby([sources, *keys], dropna=False).cumcount() * ~jobs["job"].str.fullmatch(_JOB_ID)
    widths = np.array([table.notna().any().sum() for table in tables])[sources]
    is_alike = keys.iloc[np.lexsort((-widths, is_open))].duplicated().sort_index()
    is_known = jobs["job"].notna() | (jobs["submit_s"] > SINCE_1970_S)
    if count := int((is_alike & ~is_known).sum()):
        remarks.warn(f"Two files have {counted(count, 'job')} alike, with no names or dates. Such jobs count twice.")
    names = jobs["job"].fillna("row " + jobs.index.to_series().astype(str))
    jobs = jobs[remarks.leave_out_where(names, {TWICE: (is_alike & is_known).to_numpy()})]
    return jobs.drop(columns="job") if all(is_by_row) else jobs


def may_repeat_itself(table: pd.DataFrame) -> bool:
    """As when files were joined before they were read."""
    return table["job"].dtype == "str" and bool(table["job"].duplicated().any())


def _keys(jobs: pd.DataFrame) -> pd.DataFrame:
    """A name and a date tell a job. Names can be mere numbers, so without a date the rest must be equal too."""
    parts = jobs["job"].str.rpartition("#").reindex(columns=[0, 2])
    keys = pd.DataFrame({"name": parts[2], "submit_s": jobs["submit_s"].round(), "cpus": jobs["cpus"]})
    schedds = parts[0].where(parts[0] != "")
    keys["schedd"] = schedds.fillna(schedds.groupby([keys[name] for name in keys], dropna=False).transform("first"))
    is_told = keys["name"].notna() & (jobs["submit_s"] > SINCE_1970_S)
    rest = jobs[["user", "runtime_s", "request_memory_mib", "peak_memory_mib"]]
    return keys.join(rest.mask(is_told, axis="index"))
