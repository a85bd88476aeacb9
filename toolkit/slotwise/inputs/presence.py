"""When each machine was in the pool, from its slot ads and from the jobs that ran on it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.figures import counted, first_few
from slotwise.inputs.notes import notes_of
from slotwise.inputs.slot_lists import SlotShape, slot_list
from slotwise.inputs.table_source import TableSource, fingerprint
from slotwise.inputs.tables import MAX_MACHINES, checked_jobs, checked_machines

PILOT_NAME = r"(?i)[^@]*(?:glidein|pilot|annex|drone)[^@]*@"
"""How the name of a pilot's startd begins, as in glidein_4711_2@host."""

_USUAL_WAIT_S = 300
"""A few cycles of the negotiator. A job that waits longer has found no room."""
_TELLING_S, _TELLING_JOBS = 900, 3
"""So many jobs must wait for so long before a machine's silence means anything."""
_TELLING_STARTS = 10
"""Or the machine misses this many starts, at the share of them that it took at other times."""
_LONGEST_PAUSES = 10
_LEAST_BUSY_SHARE = 0.5
"""A host of another pool that ran our jobs only now and then was not ours in between."""
_SIZES = ["cpus", "ram_mib", "gpus"]
_LIMITS = ["concurrency_limits", "submitter_ceiling"]
"""A job with one of these may wait beside an idle machine."""
_READ_OF_JOBS = [
    *("user", "submit_s", "runtime_s", "cpus", "request_memory_mib", "request_gpus", "requirements_expr", *_LIMITS),
    *("recorded_start_s", "recorded_end_s", "recorded_starts", "recorded_slot_mib", "recorded_machine"),
    "evicted_after_s",
]
_OF_THE_SNAPSHOT = ["startd_start_s", "recorded_busy", "from_s", "until_s"]


def startd_key(names: pd.Series) -> pd.Series:
    """One spelling for a startd in slot ads and in a history: no slot, no domain, lower case."""
    return names.astype(str).str.lower().str.replace(r"^slot\d+(_\d+)?@|\.[a-z][^@]*$", "", regex=True)


def with_presence(machines: pd.DataFrame, jobs: pd.DataFrame) -> pd.DataFrame:
    """Work out when each machine was in the pool, as `read_site` and the command do.

    Pilots get their lifetimes. Another machine has joined or left only if its silence goes with other evidence: its
    startd started then, the slot ads lack it, or jobs like its own waited meanwhile.

    Args:
        machines: the inventory, as `read_machines` gives it.
        jobs: the history of those machines, as `read_jobs` gives it.

    Returns:
        The machines with `from_s` and `until_s`, and a row for each that had left when the slot ads were saved. The
        very same table comes back if no machine came or went, or if it has one of the two columns already.

    >>> import pandas as pd
    >>> import slotwise as sw
    >>> nodes = pd.DataFrame({"name": ["old", "new"], "cpus": 1, "ram_mib": 4096})
    >>> jobs = pd.DataFrame({"submit_s": 0, "recorded_start_s": range(0, 36000, 600), "runtime_s": 600, "cpus": 1})
    >>> jobs["recorded_machine"] = ["old"] * 30 + ["old", "new"] * 15
    >>> sw.with_presence(nodes, jobs)["from_s"].tolist()
    [nan, 18600.0]
    """
    table, checked = checked_machines(machines), checked_jobs(jobs)
    is_placed = checked.reindex(columns=["recorded_machine", "recorded_start_s"]).notna().all(axis="columns")
    if "from_s" in table or "until_s" in table or not is_placed.any():
        return machines
    history = _History(checked)
    table[["from_s", "until_s"]] = [
        history.stay_of(key, row) if row["count"] == 1 else (np.nan, np.nan)
        for key, row in zip(startd_key(table["name"]), table.to_dict("records"), strict=True)
    ]
    gone = _departed(table, history)
    notes = _notes(table, gone)
    if not notes:
        return machines
    table = checked_machines(pd.concat([table, gone], ignore_index=True)) if len(gone) else table
    table.attrs = machines.attrs | {"notes": [*notes_of(machines), *notes]}
    if (source := TableSource.kept_in(machines)) and not source.is_site and source.describes(machines):
        replace(source, fingerprint=fingerprint(table), stays_from=fingerprint(jobs)).attach_to(table)
    return table


class _Waits:
    """For each kind of job, when several waited for longer than is usual. The kinds lie end to end on one clock."""

    def __init__(self, kinds: Array, since_s: Array, until_s: Array, span_s: tuple[float, float]) -> None:
        self._span_s = span_s
        times_s = np.concatenate([self._clock_s(kinds, since_s), self._clock_s(kinds, until_s), [-1]])
        order = np.argsort(times_s, kind="stable")
        waiting = np.cumsum(np.repeat([1, -1, 0], [len(kinds), len(kinds), 1])[order])[:-1]
        self._times_s = times_s[order]
        self._so_far_s = np.append(0, np.cumsum(np.diff(self._times_s) * (waiting >= _TELLING_JOBS)))

    def _clock_s(self, kinds: Array, times_s: Any) -> Array:
        first_s, last_s = self._span_s
        return kinds * (last_s - first_s + 1) + (np.clip(times_s, first_s, last_s) - first_s)

    def longest_s(self, kinds: Any, start_s: Any, end_s: Any) -> float:
        """Of any of these kinds, within any of these spans."""
        before_s, after_s = (
            np.interp(self._clock_s(np.asarray(kinds)[:, None], times_s), self._times_s, self._so_far_s)
            for times_s in (start_s, end_s)
        )
        return float(np.max(after_s - before_s, initial=0))


class _History:
    """Silence alone shows nothing, since the negotiator fills some machines and leaves others idle."""

    def __init__(self, jobs: pd.DataFrame) -> None:
        jobs = jobs.reindex(columns=_READ_OF_JOBS).dropna(subset="recorded_start_s")
        memory_mib = jobs["recorded_slot_mib"].fillna(jobs["request_memory_mib"]).fillna(0)
        sizes = np.ceil(np.log2(jobs["request_memory_mib"].clip(lower=1)))
        traits = [jobs["user"], jobs["cpus"], sizes, jobs["request_gpus"], jobs["requirements_expr"]]
        # `recorded_start_s` is a job's first start, and `recorded_machine` its last machine.
        last_start_s = (jobs["recorded_end_s"] - jobs["runtime_s"]).where(jobs["recorded_starts"] > 1)
        start_s = last_start_s.fillna(jobs["recorded_start_s"])
        codes, names = pd.factorize(jobs["recorded_machine"])
        runs = pd.DataFrame(
            {
                "name": jobs["recorded_machine"],
                "key": startd_key(pd.Series(names)).array.take(codes, allow_fill=True),
                "kind": jobs.groupby(traits, dropna=False).ngroup(),
                "start_s": start_s,
                "end_s": jobs["recorded_end_s"].fillna(start_s + jobs["runtime_s"]),
                "is_dated": last_start_s.notna() | ~(jobs["recorded_starts"] > 1),
                "cpus": jobs["cpus"],
                "memory_mib": memory_mib,
                "gpus": jobs["request_gpus"].fillna(0),
            }
        )
        # A history lacks the jobs that ended before it opens, so until then any machine may have been busy.
        self.opens_s, self.closes_s = runs["end_s"].min(), runs["end_s"].max()
        self._starts_s = np.sort(runs["start_s"])
        self._evictions_s = np.sort((jobs["recorded_start_s"] + jobs["evicted_after_s"]).dropna())
        since_s = jobs["submit_s"] + _USUAL_WAIT_S
        waited = runs.assign(since_s=since_s, start_s=jobs["recorded_start_s"])
        waited = waited[(since_s < waited["start_s"]) & jobs[_LIMITS].isna().all(axis="columns")]
        kinds, since_s, until_s = (waited[name].to_numpy() for name in ("kind", "since_s", "start_s"))
        self._waits = _Waits(kinds, since_s, until_s, (self.opens_s, self.closes_s))
        self._needs = waited.groupby("kind")[["cpus", "memory_mib", "gpus"]].max()
        self.runs = runs.dropna(subset="key").sort_values("start_s", kind="stable")
        self.rows_on = self.runs.groupby("key").indices
        self._columns = {name: self.runs[name].to_numpy() for name in self.runs if name not in ("name", "key")}

    def on(self, key: str) -> dict[str, Array]:
        """The runs on one startd, in order of start."""
        rows = self.rows_on.get(key, np.zeros(0, np.int64))
        return {name: cells[rows] for name, cells in self._columns.items()}

    def stay_of(self, key: str, row: dict[str, Any]) -> tuple[float, float]:
        """For a machine of the inventory. NaN is an open end."""
        runs, up_s = self.on(key), row.get("startd_start_s", np.nan)
        first_s = runs["start_s"][runs["is_dated"]].min(initial=np.inf)
        if row.get("is_pilot") and not first_s < up_s:
            dies_s = next((value for name, value in row.items() if name.lower() == "glidein_todie"), None)
            from_s = up_s if np.isfinite(up_s) or np.isinf(first_s) else first_s - _USUAL_WAIT_S
            is_timed = isinstance(dies_s, int | float) and dies_s > np.fmax(from_s, self.opens_s)
            return from_s, dies_s if is_timed else np.nan  # type: ignore[return-value]
        if not len(runs["kind"]):
            room = [row["cpus"], row["ram_mib"], np.nan_to_num(row.get("gpus", 0))]
            kinds = self._needs.index[(self._needs.to_numpy() <= room).all(axis=1) & (up_s > self.opens_s)]
            return up_s if self._waits.longest_s(kinds, self.opens_s, up_s) >= _TELLING_S else np.nan, np.nan
        has_left = not row.get("recorded_busy") and self._is_missed_at_the_end(runs)
        return self.joined_s(runs, up_s), self.left_s(runs) if has_left else np.nan

    def joined_s(self, runs: dict[str, Array], up_s: float = np.nan) -> float:
        """`up_s` is when its startd last started. After jobs have run, that was only a restart."""
        first_s = runs["start_s"][runs["is_dated"]].min(initial=np.inf)
        if np.isinf(first_s) or up_s <= self.opens_s or (runs["end_s"] < first_s).any():
            return np.nan
        if up_s <= first_s:
            is_new = self._misses_starts(runs, self.opens_s, up_s) or self._is_missed(runs, self.opens_s, up_s)
            return up_s if is_new else np.nan
        return first_s if self._is_missed(runs, self.opens_s, first_s) else np.nan

    def left_s(self, runs: dict[str, Array]) -> float:
        """The jobs that it still ran are recorded on other machines, and only their eviction tells the moment."""
        last_s, longest_s = runs["end_s"].max(), (runs["end_s"] - runs["start_s"]).max()
        evicted_s = self._evictions_s[self._evictions_s.searchsorted(last_s) :][:1]
        return float(evicted_s[0] if len(evicted_s) and evicted_s[0] <= last_s + longest_s else last_s)

    def has_stopped(self, runs: dict[str, Array]) -> bool:
        """For a machine that the slot ads lack: whether it fell silent while the history went on."""
        last_s, longest_s = runs["end_s"].max(), (runs["end_s"] - runs["start_s"]).max()
        return self._misses_starts(runs, last_s + longest_s, self.closes_s) or self._is_missed_at_the_end(runs)

    def _is_missed_at_the_end(self, runs: dict[str, Array]) -> bool:
        """Jobs that still run are not in a history, so a silence as long as one of them says nothing."""
        last_s, longest_s = runs["end_s"].max(), (runs["end_s"] - runs["start_s"]).max()
        return self.closes_s - last_s > longest_s and self._is_missed(runs, last_s, self.closes_s)

    def _is_missed(self, runs: dict[str, Array], start_s: float, end_s: float) -> bool:
        """Whether jobs like its own waited meanwhile, and for far longer than in any pause between its jobs."""
        if end_s - start_s < _TELLING_S:
            return False
        kinds = np.unique(runs["kind"])
        if (waited_s := self._waits.longest_s(kinds, start_s, end_s)) < _TELLING_S:
            return False
        busy_until_s, next_s = np.maximum.accumulate(runs["end_s"])[:-1], runs["start_s"][1:]
        pauses = np.argsort(busy_until_s - next_s)[:_LONGEST_PAUSES]
        return waited_s > 2 * self._waits.longest_s(kinds, busy_until_s[pauses], next_s[pauses])

    def _misses_starts(self, runs: dict[str, Array], start_s: float, end_s: float) -> bool:
        own_s = runs["start_s"]
        alongside = self._starts_s.searchsorted(own_s[-1], "right") - self._starts_s.searchsorted(own_s[0])
        meanwhile = self._starts_s.searchsorted(end_s) - self._starts_s.searchsorted(start_s)
        return len(own_s) >= _TELLING_JOBS and bool(meanwhile * len(own_s) / alongside >= _TELLING_STARTS)


def _departed(table: pd.DataFrame, history: _History) -> pd.DataFrame:
    """The collector forgets a machine that has left. It is taken to be like the least of the others that would do.

    One of a kind that the ads lack, as when jobs flock, was borrowed: the pool had only what ran on it.
    """
    if "cpus_are_advertised" not in table or not table["cpus_are_advertised"].all():
        return pd.DataFrame()
    known = set(startd_key(table["name"]))
    strangers = history.runs.drop_duplicates("key").set_index("key")["name"].drop(list(known), errors="ignore")
    is_pilot = table.get("is_pilot", pd.Series(False, table.index))
    is_same_pool = not known.isdisjoint(history.rows_on)
    if len(table) + len(strangers) > MAX_MACHINES or not (is_same_pool or is_pilot.any()):
        return pd.DataFrame()
    by_size = table.sort_values(["cpus", "ram_mib"], kind="stable")
    sizes = by_size.reindex(columns=_SIZES).fillna(0)
    sizes["ram_mib"] = np.fmax(sizes["ram_mib"], by_size.get("recorded_memory_mib", np.nan))
    room, are_pilots, found = sizes.to_numpy(), is_pilot[by_size.index].to_numpy(), []
    domains = set(map(_domain, table["name"]))
    for key, name, was_pilot in zip(
        strangers.index, strangers, strangers.str.match(PILOT_NAME) | is_pilot.all(), strict=True
    ):
        runs = history.on(key)
        if was_pilot:
            stay_s = runs["start_s"].min() - _USUAL_WAIT_S, runs["end_s"].max() + _USUAL_WAIT_S
        elif is_same_pool and history.has_stopped(runs):
            stay_s = history.joined_s(runs), history.left_s(runs)
        else:
            continue
        is_elsewhere = not was_pilot and _domain(name) not in ("", *domains) and "" not in domains
        if is_elsewhere:
            stay_s = runs["start_s"].min() - _USUAL_WAIT_S, runs["end_s"].max() + _USUAL_WAIT_S
            if (runs["end_s"] - runs["start_s"]).sum() < _LEAST_BUSY_SHARE * (stay_s[1] - stay_s[0]):
                continue
        fits = (room >= (most := _most_at_once(runs))).all(axis=1)
        alike = fits & (are_pilots == was_pilot)
        is_borrowed = is_elsewhere or (was_pilot and not are_pilots.any())
        if fits.any():
            twin = by_size.index[(alike if alike.any() else fits).argmax()]
            found.append((twin, name, was_pilot, is_borrowed, *stay_s, *most))
    stays = pd.DataFrame(found, columns=["twin", "name", "is_pilot", "is_borrowed", "from_s", "until_s", *_SIZES])
    used = stays[_SIZES]
    own = [name for name in table if name in _OF_THE_SNAPSHOT or name.lower() in ("glidein_todie", "glidein_toretire")]
    twins = table.loc[stays.pop("twin")].drop(columns=own).reset_index(drop=True)
    gone = twins.assign(**stays.drop(columns=_SIZES), has_left=True)
    return _cut_to(gone, used) if gone["is_borrowed"].any() else gone.drop(columns="is_borrowed")


def _domain(startd: str) -> str:
    return startd.lower().rpartition("@")[2].partition(".")[2]


def _cut_to(gone: pd.DataFrame, used: pd.DataFrame) -> pd.DataFrame:
    """Each borrowed machine becomes one partitionable slot, which holds the most that it ran at once."""
    cpus, gpus = used["cpus"].astype(int), used["gpus"].astype(int)
    ram_mib = np.ceil(used["ram_mib"].where(used["ram_mib"] > 0, gone["ram_mib"] * cpus / gone["cpus"])).astype(int)
    slots = [slot_list([SlotShape(True, *sizes)]) for sizes in zip(cpus, ram_mib, gpus, strict=True)]
    own = {"cpus": cpus, "ram_mib": ram_mib, "gpus": gpus, "recorded_memory_mib": ram_mib, "recorded_slots": slots}
    cut = gone.assign(**own).drop(columns="shared_ram_mib", errors="ignore")
    return pd.concat([gone[~gone["is_borrowed"]], cut[gone["is_borrowed"]]]).sort_index()


def _most_at_once(runs: dict[str, Array]) -> Array:
    """Cores, memory and GPUs. Whole seconds can make one job seem to overlap the next."""
    amounts = np.column_stack([runs["cpus"], runs["memory_mib"], runs["gpus"]])
    dated = runs["is_dated"]
    times_s = np.concatenate([np.maximum(runs["end_s"] - 2, runs["start_s"])[dated], runs["start_s"][dated]])
    levels = np.cumsum(np.concatenate([-amounts[dated], amounts[dated]])[np.argsort(times_s, kind="stable")], axis=0)
    return np.vstack([levels, amounts]).max(axis=0)


def _notes(table: pd.DataFrame, gone: pd.DataFrame) -> list[str]:
    def some(names: pd.Series) -> str:
        return f"{counted(len(names), 'machine')} ({first_few(list(names), 3)})"

    notes = []
    if len(names := table["name"][table["from_s"].notna() | table["until_s"].notna()]):
        notes.append(
            f"The ads and the history show that {some(names)} joined or left. Each counts only while it is in the pool."
        )
    names, is_borrowed = gone.get("name", pd.Series()), gone.get("is_borrowed", pd.Series(False, gone.index))
    if is_borrowed.any():
        notes.append(
            f"The history also ran on {some(names[is_borrowed])} of a kind that the slot ads lack, as when jobs flock. "
            "Each counts for its stay, with only the cores and memory that it ran at once."
        )
    if not is_borrowed.all():
        notes.append(
            f"The history also ran on {some(names[~is_borrowed])} that had left when the slot ads were saved. "
            "Each counts for its stay, and is taken to be like the smallest other machine that holds its jobs."
        )
    return notes
