"""What condor_userprio shows of each submitter, and what that says of the history's start."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

from slotwise.errors import InputError, Place, excerpt
from slotwise.figures import counted, duration
from slotwise.inputs.accounting import submitter_names
from slotwise.inputs.condor.ads import SAVE_AGAIN
from slotwise.inputs.notes import notes_of

COMMAND = "condor_userprio -allusers -long"
LEAST_PRIORITY = 0.5

_NUMBERS = ("priority", "priorityfactor", "ceiling", "lastusagetime", "lastupdate")
_ENTRY = re.compile(
    rf'(?im)^[ \t]*(?:"?(name|isaccountinggroup|{"|".join(_NUMBERS)})(\d*)"?[ \t]*[=:][ \t]*(.*)|[}},]*[ \t]*)$'
)
"""An attribute, as -long or -json prints it, or the end of an ad."""
_TELLTALE = re.compile(r'(?im)^[ \t]*"?(PriorityFactor\d*|NumSubmittors|AccumulatedUsage\d+)"?[ \t]*[=:]')
_MOST_HALF_LIVES = 2
"""Each half-life that is worked back doubles the error of the usage that the history misses."""
_NEAR_THE_LEAST = 0.6


def is_userprio(head: str) -> bool:
    """A site may copy a factor into its jobs or slots."""
    return bool(_TELLTALE.search(head)) and not re.search(r"(?i)\b(QDate|ProcId|TotalMemory)\b", head)


def read_accounts(blocks: Iterable[str], file: str) -> pd.DataFrame:
    """A row for each submitter. -long prints one ad with numbered attributes, and -modular an ad for each."""
    ads: dict[tuple[int, str], dict[str, str | float]] = defaultdict(dict)
    ad_number, first_line = 0, 1
    for block in blocks:
        for entry in _ENTRY.finditer(block.removesuffix("\n")):
            if entry[1] is None:
                ad_number += 1
                continue
            name, text = entry[1].lower(), entry[3].rstrip(" \t,").strip('"')
            try:
                ads[ad_number, entry[2]][name] = float(text) if name in _NUMBERS else text
            except ValueError:
                place = Place(file, first_line + block.count("\n", 0, entry.start()))
                raise InputError(f"{entry[1]} is {excerpt(text)}, not a number", SAVE_AGAIN, place) from None
        first_line += block.count("\n")
    table = pd.DataFrame(list(ads.values()), columns=["name", "isaccountinggroup", *_NUMBERS])
    at_s = table[["lastupdate", "lastusagetime"]].astype(float).max().max()
    is_group = table["isaccountinggroup"].astype(str).str.lower() == "true"
    users = table[table["name"].notna() & (table["priorityfactor"] > 0) & ~is_group]
    names = users["name"].astype("str")
    return pd.DataFrame(
        {
            "submitter": names.str.replace(r"@.*", "", regex=True),
            "domain": names.str.replace(r"^[^@]*@?", "", regex=True),
            "priority_factor": users["priorityfactor"].astype(float),
            "submitter_ceiling": users["ceiling"].where(users["ceiling"] >= 0).astype(float),
            "real_priority": (users["priority"] / users["priorityfactor"]).astype(float),
            "at_s": at_s,
        }
    )


def with_accounts(jobs: pd.DataFrame, accounts: pd.DataFrame, half_life_s: float | None = None) -> pd.DataFrame:
    """The jobs with their submitters' factors and ceilings. Without a half-life, past usage is not worked out."""
    submitters = submitter_names(jobs)
    # The jobs table has no domains. Of two submitters with one name, the one from the usual domain is meant.
    accounts = accounts.assign(usual=accounts.groupby("domain")["domain"].transform("size"))
    accounts = accounts[accounts["submitter"].isin(submitters.unique())]
    latest = accounts.sort_values(["usual", "at_s"]).drop_duplicates("submitter", keep="last").set_index("submitter")
    columns = {name: latest[name] for name in ("priority_factor", "submitter_ceiling")}
    notes = []
    if unlisted := submitters.nunique() - len(latest):
        notes.append(f"condor_userprio does not list {counted(unlisted, 'submitter')}: the config gives their factors.")
    if half_life_s and len(latest):
        accounts = accounts.assign(gap_s=-(accounts["at_s"] - jobs["submit_s"].min()).abs())
        nearest = accounts.sort_values(["usual", "gap_s"]).drop_duplicates("submitter", keep="last")
        gap_s = -nearest["gap_s"].max()
        nearest = nearest[-nearest["gap_s"] <= _MOST_HALF_LIVES * half_life_s].set_index("submitter")
        columns["submitter_priority"] = _priorities_at_start(jobs, submitters, nearest, half_life_s)
        if len(nearest):
            notes.append(
                "Each submitter starts with the usage that condor_userprio shows. Slotwise subtracts the history's "
                "jobs, so that they count once."
            )
        else:
            notes.append(
                f"condor_userprio ran {duration(gap_s)} from the history's start, which is too far to tell the usage "
                "at that time. All submitters start with none."
            )
    table = jobs.copy()
    for name, by_submitter in columns.items():
        if (cells := submitters.map(by_submitter).astype(float)).notna().any():
            table[name] = table[name].fillna(cells) if name in table else cells
    table.attrs["notes"] = [*notes_of(jobs), *notes]
    return table


def _priorities_at_start(
    jobs: pd.DataFrame, submitters: pd.Series, accounts: pd.DataFrame, half_life_s: float
) -> pd.Series:
    """The accountant's priority decays toward the cores in use, so the history's own runs can be taken out of it."""
    runs = jobs.reindex(columns=["recorded_start_s", "runtime_s", "cpus"]).dropna()
    runs_of = dict(iter(runs.groupby(submitters[runs.index])))
    opens_s, found = jobs["submit_s"].min(), {}
    for submitter, priority, at_s in accounts[["real_priority", "at_s"]].itertuples():
        own = runs_of.get(submitter, runs[:0])
        own = own[own["recorded_start_s"] < at_s]
        start_s, first_s = own["recorded_start_s"], own["recorded_start_s"].to_numpy().min(initial=at_s)
        end_s = np.minimum(start_s + own["runtime_s"], at_s)
        added = (own["cpus"] * (2 ** ((end_s - at_s) / half_life_s) - 2 ** ((start_s - at_s) / half_life_s))).sum()
        before_runs = (priority - added) * 2 ** ((at_s - first_s) / half_life_s)
        # The decay stops at the least priority, so nothing can be worked back from there.
        at_start = before_runs * 2 ** ((first_s - opens_s) / half_life_s) if before_runs > _NEAR_THE_LEAST else 0
        found[submitter] = max(at_start, LEAST_PRIORITY)
    return pd.Series(found, dtype=float)
