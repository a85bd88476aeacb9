"""The result of a replay."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.engine.accounts import Barrier
from slotwise.engine.booking import Uses
from slotwise.engine.state import Fate, Outcome, State
from slotwise.inputs.notes import left_out_of
from slotwise.model.assumptions import Assumptions
from slotwise.model.intake import Intake
from slotwise.model.pool import Pool
from slotwise.model.spans import dot, level_at
from slotwise.model.stays import Stays
from slotwise.model.submitters import Submitters
from slotwise.policy.policy import Policy
from slotwise.results import Inputs, Result
from slotwise.rules.negotiator.groups import NO_GROUP
from slotwise.simulation import ledger
from slotwise.simulation.encoding import column
from slotwise.simulation.ledger import SECONDS_PER_AMOUNT, Entries

_OUTCOMES = np.array([*(outcome.name.lower() for outcome in Outcome), "running"])
_REASONS = {
    Fate.NOT_SUBMITTED: "submitted after the window",
    Fate.WAITING: "still waiting",
    Fate.RUNNING: "still running",
    Fate.PASSED_OVER: "never matched, though it fits an empty slot",
    Fate.WITHHELD: "never matched",
    Fate.REFUSED: "matched, but the startd refuses its claim",
    Fate.HELD: "killed at the memory limit, and held",
    Fate.LOOPING: "stopped and restarted in a loop",
    Fate.NO_REQUEST: "its memory request is not a number",
    Fate.TOO_LARGE: "fits no slot, even an empty one",
    Fate.UNMATCHED: "Requirements or START rule out every slot that it fits",
    Fate.OUTGROWN: "fits no slot, by the ImageSize that its Requirements test",
    Fate.HELD_BY_STARTD: "held by the startd's WANT_HOLD",
    Fate.HELD_BY_SCHEDD: "held by a periodic expression",
    Fate.AWAITS_RELEASE: "held, and due to be released",
    Fate.REMOVED: "removed by a periodic expression",
    Fate.REMOVED_AFTER_KILL: "killed at the memory limit, held, and then removed",
    Fate.AWAITS_MACHINE: "only a machine that has not yet joined the pool could take it",
    Fate.MACHINE_GONE: "only a machine that has left the pool could take it",
    Fate.REJECTED: "rejected when submitted",
}
WITHHELD_REASONS = {
    Barrier.QUOTA: "its group's quota holds it back",
    Barrier.CEILING: "its submitter's ceiling holds it back",
    Barrier.LIMIT: "a concurrency limit or MAX_JOBS_RUNNING holds it back",
}
"""Each ends the reason of a job that is still waiting, or that was never matched."""
_CUT_OFF = (Fate.NOT_SUBMITTED, Fate.WAITING, Fate.RUNNING, Fate.AWAITS_RELEASE, Fate.AWAITS_MACHINE)
_IS_ABANDONED = ~np.isin(list(Fate), [Fate.FINISHED, *_CUT_OFF])
_HELD = (Fate.HELD, Fate.HELD_BY_STARTD, Fate.HELD_BY_SCHEDD)
_RAM_CAVEAT = "The replay kills no job for a machine's physical RAM; a real machine would swap or kill."


@dataclass(frozen=True, eq=False, repr=False)
class Run(Result):
    """What happened when the jobs were replayed on the machines under a policy. Tables are made when first read."""

    study = "replay"
    parts = ("demand", "seed", "summary", "ledger", "unfinished", "notes", "assumptions")

    inputs: Inputs
    policy: Policy
    demand: str
    seed: int
    window: tuple[float, float]
    """The measured span, on the clock of `submit_s`."""
    assumptions: Assumptions
    notes: tuple[str, ...]
    """What was left out or taken as true."""
    pool: Pool
    _intake: Intake
    _submitters: Submitters
    _state: State

    @property
    def queued_jobs(self) -> pd.DataFrame:
        """The jobs table as the schedd holds it, after its transforms."""
        return self._intake.jobs.copy()  # Later replays share it.

    @cached_property
    def attempts(self) -> pd.DataFrame:
        """A row for each start. One that the window cuts off is `running`, and ends with the window."""
        records, slots = self._state.attempts, self.pool.slots
        return pd.DataFrame(
            {
                "job": self._job_names.array.take(records["job"]),
                "attempt": records["number"].astype(np.int64),
                "machine": self.pool.machines["machine"].array.take(slots["machine_row"].to_numpy()[records["slot"]]),
                "start_s": np.minimum(records["start_s"], self.window[1]),
                "end_s": np.minimum(records["end_s"], self.window[1]),
                "request_memory_mib": records["request_mib"],
                "slot_cpus": records["slot_cpus"].astype(np.int64),
                "slot_memory_mib": records["slot_mib"].astype(np.int64),
                "reused": records["reused"],
                "outcome": pd.array(_OUTCOMES, dtype="str").take(self._outcomes),
            }
        )

    @cached_property
    def ledger(self) -> pd.DataFrame:
        """All that the pool advertised over the window, each part in exactly one line."""
        return ledger.ledger_table(self._seconds, self._capacity)

    @cached_property
    def timeline(self) -> pd.DataFrame:
        """The ledger in equal steps of time: start_s, end_s, resource, line, limited_by, amount, unit."""
        bin_s = float(self._state.tally["bin_s"][0])
        count = min(int(np.ceil(self._duration_s / bin_s)), len(self._state.free_seconds))
        edges_s = np.append(self.window[0] + bin_s * np.arange(count), self.window[1])
        entries = self._entries(edges_s, self._state.free_seconds[:count])
        frames = [
            pd.DataFrame({"start_s": edges_s[:-1], "end_s": edges_s[1:]}).assign(
                resource=resource,
                line=line,
                limited_by=limited_by,
                amount=seconds / SECONDS_PER_AMOUNT[resource],
                unit=ledger.UNITS[resource],
            )
            for (resource, line, limited_by), seconds in entries.items()
            if seconds.any()
        ]
        return pd.concat(frames).sort_values("start_s", kind="stable", ignore_index=True)

    @cached_property
    def unfinished(self) -> pd.DataFrame:
        """Each job that did not finish, and each that the reader left out: job, starts, reason."""
        records = self._state.jobs
        rows = np.flatnonzero(records["fate"] != Fate.FINISHED)
        reasons = pd.Series(records["fate"][rows]).map(_REASONS).astype(str)
        rejections = self._intake.rejections.array.take(self._state.rows[rows]).astype("string")
        reasons = reasons.mask(records["fate"][rows] == Fate.REJECTED, reasons + ": " + rejections)
        barriers = self._state.sharing.cohorts["barrier"][self._state.lanes["cohort"][records["lane"][rows]]]
        is_withheld = np.isin(records["fate"][rows], [Fate.WAITING, Fate.WITHHELD]) & (barriers != Barrier.NONE)
        reasons = reasons.mask(is_withheld, reasons + ": " + pd.Series(barriers).map(WITHHELD_REASONS).astype(str))
        table = pd.DataFrame(
            {"job": self._job_names.array.take(rows), "starts": records["starts"][rows], "reason": reasons}
        )
        left_out = left_out_of(self._jobs).assign(starts=0)
        left_out["reason"] = "left out by the reader: " + left_out["reason"].astype(str)
        return pd.concat([table, left_out], ignore_index=True) if len(left_out) else table

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The run in a few figures. Waits are until a job's first start; a figure that does not exist is None."""
        jobs, records = self._state.jobs, self._state.attempts
        first = self._first_attempts("job", "start_s")
        waits_s = first["start_s"] - self._submits_s[first["job"]]
        start_s, end_s = self._spans_s
        abandoned = np.flatnonzero(_IS_ABANDONED[jobs["fate"]])
        abandoned_cpus = self._jobs["cpus"].to_numpy()[self._state.rows[abandoned]]
        abandoned_runtimes_s = self._state.columns.runtime_s[self._state.rows[abandoned]]
        succeeds = records["outcome"] == Outcome.FINISHED
        return {
            "jobs": len(jobs),
            "jobs_started": len(waits_s),
            "jobs_finished": int((jobs["fate"] == Fate.FINISHED).sum()),
            "jobs_abandoned": len(abandoned),
            "jobs_held": int(np.isin(jobs["fate"][abandoned], _HELD).sum()),
            "jobs_left_out": len(left_out_of(self._jobs)),
            "attempts": len(records),
            "attempts_killed": int((self._outcomes == Outcome.KILLED).sum()),
            "attempts_evicted": int((self._outcomes == Outcome.EVICTED).sum()),
            "mean_wait_s": float(waits_s.mean()) if len(waits_s) else None,
            "p95_wait_s": float(np.quantile(waits_s, 0.95)) if len(waits_s) else None,
            "mean_slot_memory_mib": float(records["slot_mib"].mean()) if len(waits_s) else None,
            "finished_core_hours": dot(self._of_attempts("cpus") * succeeds, end_s - start_s) / 3600,
            "abandoned_core_hours": dot(abandoned_cpus, abandoned_runtimes_s) / 3600,
            "window_start_s": self.window[0],
            "window_end_s": self.window[1],
            "capacity_core_hours": self._capacity["cpus"],
            "capacity_gib_hours": self._capacity["memory"],
            **self._against_ram(),
        }

    def amount(self, resource: str, *lines: str) -> float:
        """The sum of some lines of the ledger.

        Args:
            resource: "memory" or "cpus".
            lines: such as "used" or "stranded".

        Returns:
            GiB-hours, or core-hours.

        >>> import slotwise as sw
        >>> today, machines, jobs = sw.samples.case("overcommit-restart")
        >>> run = sw.replay(today, machines, jobs)
        >>> run.amount("memory", "rounding", "lost")
        0.0
        """
        seconds = sum(each for key, each in self._seconds.items() if key[0] == resource and key[1] in lines)
        return seconds / SECONDS_PER_AMOUNT[resource]

    def slots_at(self, time_s: float) -> pd.DataFrame:
        """The attempts that run at a moment.

        Args:
            time_s: on the clock of `submit_s`.

        Returns:
            Those rows of `attempts`, with their jobs' `peak_memory_mib`.

        >>> import slotwise as sw
        >>> today, machines, jobs = sw.samples.case("overcommit-restart")
        >>> run = sw.replay(today, machines, jobs)
        >>> set(run.slots_at(600)["peak_memory_mib"])
        {2048.0}
        """
        records = self._state.attempts
        running = (records["start_s"] <= time_s) & (time_s < records["end_s"])
        return self.attempts[running].assign(peak_memory_mib=self._peaks_mib[running])

    @cached_property
    def busiest_moment_s(self) -> float:
        """The start after which most jobs were left waiting; among equals, the one with most memory in slots."""
        records = self._state.attempts
        first = self._first_attempts("job", "start_s")
        moments_s = np.unique(np.maximum(records["start_s"], self.window[0]))
        waiting = level_at(moments_s, np.ones(len(first["job"])), self._submits_s[first["job"]], first["start_s"])
        in_slots_mib = level_at(moments_s, records["slot_mib"], records["start_s"], records["end_s"])
        return float(moments_s[np.lexsort((in_slots_mib, waiting))[-1]]) if len(records) else self.window[0]

    def tables(self) -> dict[str, pd.DataFrame]:
        return super().tables() | {"attempts": self.attempts, "timeline": self.timeline}

    @cached_property
    def jobs(self) -> pd.DataFrame:
        """Each submitted job, under its row in the jobs table.

        Columns: job, user, cpus, runtime_s, request_memory_mib (its first), used_default, peak_memory_mib, submit_s,
        wait_s, starts, kills, slot_memory_mib (its last), finished, abandoned, group (its own, or <none>) and
        quota_group (the one of GROUP_NAMES that it is charged to)."""
        jobs, records = self._state.jobs, self._state.attempts
        first = self._first_attempts("job", "request_mib", "start_s")
        sizes_mib, (waits_s, slots_mib) = jobs["size_mib"].astype(np.float64), np.full((2, len(jobs)), np.nan)
        sizes_mib[first["job"]], slots_mib[records["job"]] = first["request_mib"], records["slot_mib"]
        sizes_mib[np.isin(jobs["fate"], [Fate.NO_REQUEST, Fate.REJECTED])] = np.nan
        waits_s[first["job"]] = first["start_s"] - self._submits_s[first["job"]]
        table = pd.DataFrame(
            {
                "job": self._job_names,
                **{name: self._jobs[name].array.take(self._state.rows) for name in ("user", "cpus", "runtime_s")},
                "request_memory_mib": sizes_mib,
                "used_default": self._intake.used_default[self._state.rows],
                "peak_memory_mib": self._state.columns.peak_mib[self._state.rows],
                "submit_s": self._submits_s,
                "wait_s": waits_s,
                "starts": jobs["starts"].astype(np.int64),
                "kills": np.bincount(records["job"][self._outcomes == Outcome.KILLED], minlength=len(jobs)),
                "slot_memory_mib": slots_mib,
                "finished": jobs["fate"] == Fate.FINISHED,
                "abandoned": _IS_ABANDONED[jobs["fate"]],
                "group": self._own_groups.array.take(self._state.rows),
                "quota_group": self._submitters.quota_groups(self._state.rows),
            }
        )
        return table.set_axis(self._state.rows)[jobs["fate"] != Fate.NOT_SUBMITTED]

    @cached_property
    def occupancy(self) -> pd.DataFrame:
        """The attempts as numbers, cut to the window: row (of the jobs table), machine_row, start_s, end_s, cpus,
        slot_memory_mib, fitted_memory_mib, succeeds, and peak_memory_mib, which is no more than a limit lets it be."""
        records, (start_s, end_s) = self._state.attempts, self._spans_s
        return pd.DataFrame(
            {
                "row": self._rows_of_attempts,
                "machine_row": self.pool.slots["machine_row"].to_numpy()[records["slot"]],
                "start_s": start_s + self.window[0],
                "end_s": end_s + self.window[0],
                "cpus": self._of_attempts("cpus"),
                "slot_memory_mib": records["slot_mib"],
                "fitted_memory_mib": records["fitted_mib"],
                "succeeds": records["outcome"] == Outcome.FINISHED,
                "peak_memory_mib": np.where(np.isnan(self._peaks_mib), np.nan, records["peak_mib"]),
            }
        )

    @property
    def finished_core_s(self) -> Array:
        """For each row of the jobs table, the core-seconds in the window of its attempts that succeed."""
        (start_s, end_s), succeeds = self._spans_s, self._state.attempts["outcome"] == Outcome.FINISHED
        seconds = np.bincount(self._rows_of_attempts, (end_s - start_s) * succeeds, len(self._jobs))
        return seconds * self._jobs["cpus"].to_numpy()

    @cached_property
    def present_s(self) -> Array:
        """For each machine, the seconds of the window for which it is in the pool."""
        return Stays.of(self.pool).seconds(*self.window)

    @property
    def passed_ram(self) -> Array:
        """For each machine, whether its jobs' peaks ever added up to more than its RAM."""
        return self._state.machines["above_ram_s"] > 0

    def _against_ram(self) -> dict[str, Any]:
        machines = self._state.machines
        ram_mib, reserved_mib = (self.pool.machines[name].to_numpy() for name in ("ram_mib", "reserved_mib"))
        gib_hours_per_mib = self.present_s / SECONDS_PER_AMOUNT["memory"]
        start_s, end_s = self._spans_s
        ran_to_peak = self._outcomes != Outcome.KILLED
        above_slot_mib = np.fmax(self._peaks_mib - self._state.attempts["slot_mib"], 0) * ran_to_peak
        return {
            "ram_gib_hours": dot(ram_mib, gib_hours_per_mib),
            "reserved_gib_hours": dot(reserved_mib.clip(0), gib_hours_per_mib),
            "overcommitted_gib_hours": dot((self.pool.advertised_mib - ram_mib).clip(0), gib_hours_per_mib),
            "used_above_slot_gib_hours": dot(above_slot_mib, end_s - start_s) / SECONDS_PER_AMOUNT["memory"],
            "peaks_above_ram_machine_hours": float(machines["above_ram_s"].sum()) / 3600,
            "peaks_above_ram_gib_hours": float(machines["above_ram_mib_s"].sum()) / SECONDS_PER_AMOUNT["memory"],
            "peaks_above_ram_worst_mib": float(machines["worst_above_ram_mib"].max()),
            "physical_ram": _RAM_CAVEAT,
        }

    @property
    def _jobs(self) -> pd.DataFrame:
        return self._intake.jobs

    @property
    def _own_groups(self) -> pd.Series:
        return self._jobs.get("group", pd.Series(NO_GROUP, self._jobs.index, "str")).fillna(NO_GROUP)

    def _first_attempts(self, *fields: str) -> dict[str, Array]:
        records = self._state.attempts
        first = np.flatnonzero(records["number"] == 1)
        return {name: records[name][first] for name in fields}

    def _of_attempts(self, column: str) -> Array:
        return self._jobs[column].to_numpy()[self._rows_of_attempts]

    @property
    def _submits_s(self) -> Array:
        state = self._state
        return state.admissions_s if self.demand == "saturated" else state.columns.submit_s[state.rows]

    @cached_property
    def _rows_of_attempts(self) -> Array:
        return self._state.rows[self._state.attempts["job"]]

    @cached_property
    def _peaks_mib(self) -> Array:
        return self._state.columns.peak_mib[self._rows_of_attempts]

    @cached_property
    def _job_names(self) -> pd.Series:
        """For each of the engine's jobs. A saturated stream draws a job many times, so each draw is numbered."""
        names = self._jobs["job"].take(self._state.rows).reset_index(drop=True)
        return names if self.demand == "recorded" else names.astype(str) + "#" + names.index.astype(str)

    @cached_property
    def _outcomes(self) -> Array:
        records = self._state.attempts
        return np.where(records["end_s"] > self.window[1], len(Outcome), records["outcome"])

    @property
    def _duration_s(self) -> float:
        return self.window[1] - self.window[0]

    @cached_property
    def _spans_s(self) -> tuple[Array, Array]:
        """The part of each attempt that lies in the window, counted from the window's start."""
        start_s, end_s = (
            np.clip(self._state.attempts[name], *self.window) - self.window[0] for name in ("start_s", "end_s")
        )
        return start_s, end_s

    @cached_property
    def _seconds(self) -> dict[tuple[str, str, str], float]:
        entries = self._entries(np.array(self.window, np.float64), self._state.free_seconds)
        return {key: float(bins.sum()) for key, bins in entries.items()}

    def _entries(self, edges_s: Array, free_seconds: Array) -> Entries:
        cpus, used_default = column(self._jobs["cpus"], np.int64), column(self._intake.used_default, np.bool_)
        uses = Uses(cpus, self._state.columns.peak_mib, used_default)
        return ledger.slot_seconds(self._state, uses, edges_s) | ledger.free_seconds(free_seconds)

    @cached_property
    def _capacity(self) -> dict[str, float]:
        slots = self.pool.slots
        seconds, sizes = self.present_s[slots["machine_row"]], {"memory": slots["memory_mib"], "cpus": slots["cpus"]}
        return {name: dot(size.to_numpy(), seconds) / SECONDS_PER_AMOUNT[name] for name, size in sizes.items()}
