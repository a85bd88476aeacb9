"""What a change does to the jobs that are running when it comes, and the verdict that follows from that."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from slotwise.classad.vm import Array
from slotwise.errors import InputError, excerpt
from slotwise.figures import amount, counted, duration, listed
from slotwise.metrics.standing import CONTRADICTED, Footing
from slotwise.metrics.unsettled import NOT_MODELLED, preempts_for_others
from slotwise.model.pool import Pool
from slotwise.policy.advertised import advertised_in, names_read
from slotwise.policy.knobs import daemon_of, knob_named, unmodelled_topic
from slotwise.policy.macro_functions import number_in
from slotwise.policy.policy import Policy
from slotwise.policy.reach import roles_of
from slotwise.policy.role_change import DAEMON_LIST
from slotwise.policy.statements import Assignment, Scope
from slotwise.rules.ads import JobStatus
from slotwise.rules.schedd.periodic import Periodic
from slotwise.simulation.run import Run
from slotwise.simulation.simulation import Simulation, run
from slotwise.studies.rollout.changes import RESTART
from slotwise.studies.rollout.deliveries import Delivery

NEW_RULES, WAIVED_RETIREMENT = "new rules", "waived retirement"
_MOMENTS, _MOST_NAMED = 40, 3
_OF_SLOTS = r"(SLOT(_TYPE_)?\d+_)?"
_PREEMPTING = re.compile(rf"{_OF_SLOTS}((PREEMPT|WANT_SUSPEND)(_VANILLA)?|WANT_HOLD)")
_RETIRING = re.compile(rf"{_OF_SLOTS}MAXJOBRETIREMENTTIME")
"""A new MachineMaxVacateTime is not among them: a job keeps the one with which it started."""
_SHARING = re.compile(r"GROUP_.*|.*PRIO_FACTOR|PRIORITY_HALFLIFE|.*SLOT_WEIGHT|NEGOTIATOR_.*QUOTA.*")
_STOPPING = re.compile(f"{_PREEMPTING.pattern}|{_RETIRING.pattern}")
_PERIODIC = re.compile(r"SYSTEM_PERIODIC_(HOLD|REMOVE)\w*(?<!_REASON)(?<!_SUBCODE)")
_ADDS_TO_JOBS = re.compile(r"(\w+\.)?(SUBMIT_(ATTRS|EXPRS)|JOB_TRANSFORM_\w+)")
_LABELS = ("WANT_HOLD_REASON",)
"""Knobs that are not modelled, and that only say why a job was stopped."""
_USAGE = re.compile(r"\b(MemoryUsage|ResidentSetSize|ProportionalSetSize|ImageSize)", re.IGNORECASE)


class Replayed(NamedTuple):
    """Today's policy on the jobs as they came."""

    simulation: Simulation
    run: Run


@dataclass(frozen=True)
class RunningJobs:
    restarts: int
    """The number of machines."""
    rules: Sequence[str]
    """The changed knobs that can stop a job which is running."""
    doubts: Sequence[str]
    """Why it cannot be shown that no job is lost."""
    job_count: int | None = None
    costs: dict[str, float] | None = None
    losses: dict[str, tuple[int, float]] = field(default_factory=dict)
    """By cause: how many of the jobs it can stop, and how many of those it finds running at a typical moment."""

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(
            [(cause, *counts) for cause, counts in self.losses.items()], columns=["cause", "jobs", "running"]
        )

    @property
    def verdict(self) -> str:
        sentences = [self._on_restart() if self.restarts else "No restart is needed."]
        if not (self.restarts or self.rules or self.doubts):
            return "No restart is needed, and no new rule stops jobs, so no running job is lost."
        if self.rules:
            sentences.append(self._on_rules())
        if self.doubts:
            sentences.append(f"What becomes of running jobs has not been shown in full: {'; '.join(self.doubts)}.")
        return " ".join(sentences)

    def _on_restart(self) -> str:
        opening = f"The startd must restart on {counted(self.restarts, 'machine')}."
        if self.costs is None:
            return (
                f"{opening} A peaceful restart waits for running jobs, but evicts those that waive retirement, such as "
                "a nice user's. Give the jobs to see how many do, and what the wait costs."
            )
        waiving, evicted = self.losses[WAIVED_RETIREMENT]
        effects = [
            f"idles {amount(self.costs['peaceful_idle_core_hours'])} core-hours",
            f"takes up to {duration(self.costs['peaceful_longest_s'])}",
        ]
        exception = ""
        if waiving:
            exception = (
                f" It does not wait for jobs that waive retirement, as {waiving:,} of these do: at a typical moment "
                f"it evicts {amount(evicted)}."
            )
        elif not (self.rules or self.doubts):
            effects.insert(0, "loses no job")
        return (
            f"{opening} A peaceful restart {listed(effects)}.{exception} A plain one evicts "
            f"{counted(round(self.costs['plain_lost_jobs']), 'job')}, and loses "
            f"{amount(self.costs['plain_lost_core_hours'])} core-hours of their work."
        )

    def _on_rules(self) -> str:
        opening = f"The change to {_named(self.rules)} can stop running jobs as soon as a reconfig brings it in."
        if self.job_count is None:
            return f"{opening} Give the jobs to see how many."
        stopped, running = self.losses.get(NEW_RULES, (0, 0))
        if not stopped and self.doubts:
            return opening
        if not stopped:
            return f"{opening} In a replay of these {counted(self.job_count, 'job')} it stops none."
        return (
            f"{opening} In a replay it stops {stopped:,} of {counted(self.job_count, 'job')}; at a typical moment it "
            f"finds {amount(running)} of them running."
        )


def running_jobs(
    proposal: Policy,
    pool: Pool,
    deliveries: Sequence[Delivery],
    changes: pd.DataFrame,
    batches: pd.DataFrame,
    footing: Footing,
    replayed: Replayed | None,
) -> RunningJobs:
    """`pool` is the proposal's. `replayed` is None without jobs."""
    restarted = batches.index[batches["takes_effect"] == RESTART].to_numpy()
    changed = list(dict.fromkeys(changes["knob"]))
    advertised = advertised_in(proposal.config)
    rules = _acting_rules(proposal, pool, changed, advertised)
    unknown = [
        name
        for name in changed
        if name not in (*advertised, *_LABELS) and (unmodelled_topic(name) or not knob_named(name))
    ]
    doubts = [f"{_named(unknown)} {'is' if len(unknown) == 1 else 'are'} not modelled"] if unknown else []
    if preempts_for_others(proposal) and (retiring := [name for name in changed if _RETIRING.fullmatch(name)]):
        doubts.append(f"{_named(retiring)} also governs preemption by rank or priority, which is not replayed")
    if preempts_for_others(proposal) and (sharing := [name for name in changed if _SHARING.fullmatch(name)]):
        doubts.append(f"with preemption on, a change to {_named(sharing)} can take slots from running jobs")
    open_rules = [each for each in footing.unsettled if each.knob in rules and each.knob not in unknown]
    unread_lines = [each for each in footing.unsettled if not each.knob and each.kind == NOT_MODELLED and not unknown]
    doubts += [each.clause for each in [*open_rules, *unread_lines][:1] if each.clause not in doubts]
    if replayed is None or not (rules or len(restarted)):
        return RunningJobs(len(restarted), rules, doubts)

    if footing.standing == CONTRADICTED:
        doubts.append("these figures come from that replay")
    (today, before), costs, losses = replayed, None, {}
    if len(restarted):
        costs, losses[WAIVED_RETIREMENT] = _restart(before, _retirements_s(today), restarted)
    if rules:
        try:
            after = run(today.under(_with_new_rules(today.policy, deliveries, rules)), "recorded", None, before.seed)
            losses[NEW_RULES] = _newly_stopped(before, after)
        except InputError as error:
            doubts.append(f"the new rules could not be replayed on today's slots ({error.cause})")
        jobs = today.intake.jobs
        is_unmeasured = jobs["peak_memory_mib"].isna()
        if is_unmeasured.any() and any(_USAGE.search(proposal.config.description(name) or "") for name in rules):
            doubts.append(f"the memory use of {counted(is_unmeasured.sum(), 'job')} is not known")
    return RunningJobs(len(restarted), rules, doubts, len(today.intake.jobs), costs, losses)


def _named(knobs: Sequence[str]) -> str:
    more = [f"{len(knobs) - _MOST_NAMED:,} more"] if len(knobs) > _MOST_NAMED else []
    return listed([*map(excerpt, knobs[:_MOST_NAMED]), *more])


def _acting_rules(proposal: Policy, pool: Pool, changed: Sequence[str], advertised: set[str]) -> list[str]:
    """Taking a rule away stops nothing. A new size or limit is for jobs that start later."""
    config = proposal.config
    preempts = any(startd.may_preempt for startd in pool.startds)
    drains = "DEFRAG" in (config.description(DAEMON_LIST) or "").upper()
    periodic = {rule.name.upper() for rule in Periodic(config).rules({}, JobStatus.RUNNING)}
    stopping = (name for name in config.settings if preempts and _STOPPING.fullmatch(name.rpartition(".")[2]))
    texts = [config.description(name, "STARTD") or "" for name in stopping]
    read = set(map(str.upper, names_read(texts, config)))
    return [
        name
        for name in changed
        if (preempts and _PREEMPTING.fullmatch(name))
        or ((preempts or drains) and _RETIRING.fullmatch(name))
        or name in periodic
        or (periodic and _PERIODIC.fullmatch(name) and name.endswith("_NAMES"))
        or name == "PERIODIC_EXPR_INTERVAL"
        or name.startswith("DEFRAG_")
        or (drains and name == DAEMON_LIST)
        or (name in read and (name in advertised or name == "START"))
        or (name.endswith(("STARTD_ATTRS", "STARTD_EXPRS")) and read & advertised)
    ]


def _with_new_rules(today: Policy, deliveries: Sequence[Delivery], rules: Sequence[str]) -> Policy:
    """Running jobs keep their requests and slots, so only the rules are the proposal's. No macro carries more along."""
    lines = []
    for each in deliveries:
        change = each.change
        config = change.proposal.on({}, change.classes)
        scope = Scope(change.role, each.own_class)
        for name in (name for name in rules if change.role in (roles_of(name) or ["execute"])):
            daemon = None if roles_of(name) else "STARTD"
            text = config.text(name, daemon) or ""
            if text and _PERIODIC.fullmatch(name) and not name.endswith("_NAMES"):  # Jobs that wait lose no work.
                text = f"ifThenElse(JobStatus == 2, {text}, {today.config.text(name) or 'false'})"
            lines += [
                Assignment(spelling, text, scope=scope) for spelling in (name, f"{daemon or daemon_of(name)}.{name}")
            ]
    return replace(today, statements=(*today.statements, *lines))


def _newly_stopped(before: Run, after: Run) -> tuple[int, float]:
    """Stopped more often than today, or for good."""
    stops = [
        each.occupancy["row"][each.attempts["outcome"].isin(["killed", "evicted"])].value_counts()
        for each in (before, after)
    ]
    more_often = stops[1].sub(stops[0], fill_value=0)
    ends_badly = after.jobs["abandoned"] & before.jobs["finished"].reindex(after.jobs.index, fill_value=False)
    rows = more_often.index[more_often > 0].union(ends_badly.index[ends_badly])
    attempts = before.occupancy[before.occupancy["row"].isin(rows)]
    return len(rows), float(np.mean([len(_running_at(attempts, moment_s)) for moment_s in _moments_s(before)]))


def _retirements_s(today: Simulation) -> Array:
    """For each job, how long after its start a peaceful restart lets it run. An expression may come to 0."""
    jobs, config = today.intake.jobs, today.policy.config
    columns = {name.lower(): jobs[name] for name in jobs}
    absent = pd.Series(np.nan, jobs.index)
    own_s = pd.to_numeric(columns.get("maxjobretirementtime", absent), errors="coerce").astype(float)
    is_nice = columns.get("niceuser", absent).astype(str).str.lower().isin(["true", "1", "1.0"])
    waives = columns.get("maxjobretirementtime_expr", absent).notna() | (is_nice & own_s.isna())
    own_s = own_s.mask(waives, 0).fillna(np.inf)
    if config.description("MAXJOBRETIREMENTTIME") == "-1":  # The one value that a peaceful restart does not lift.
        return np.zeros(len(jobs))
    additions = (config.description(name) or "" for name in config.settings if _ADDS_TO_JOBS.fullmatch(name))
    if "maxjobretirementtime" not in columns and "maxjobretirementtime" in " ".join(additions).lower():
        return np.zeros(len(jobs))  # The site gives jobs one, and the table does not say to which.
    # The time to vacate comes out of the retirement.
    vacate_s = number_in(config.description("MachineMaxVacateTime") or "0", config.release.version) or 0
    own_vacate_s = pd.to_numeric(columns.get("jobmaxvacatetime", absent), errors="coerce").astype(float)
    return (own_s - own_vacate_s.fillna(vacate_s)).clip(lower=0).to_numpy()


def _restart(today: Run, retirements_s: Array, machine_rows: Any) -> tuple[dict[str, float], tuple[int, float]]:
    """The costs, and the jobs that a peaceful restart does not wait for."""
    attempts = today.occupancy[today.occupancy["machine_row"].isin(machine_rows)]
    attempts = attempts.assign(retired_s=attempts["start_s"] + retirements_s[attempts["row"]])
    cores = np.bincount(today.pool.slots["machine_row"], today.pool.slots["cpus"], len(today.pool.machines))
    figures = []
    for moment_s in _moments_s(today):
        running = _running_at(attempts, moment_s)
        left_s = np.minimum(running["end_s"], running["retired_s"].clip(lower=moment_s)) - moment_s
        longest_s = left_s.groupby(running["machine_row"]).max()
        idle_core_s = cores[longest_s.index] @ longest_s.to_numpy() - running["cpus"] @ left_s
        lost_core_s = running["cpus"] @ (moment_s - running["start_s"])
        evicted = (running["retired_s"] < running["end_s"]).sum()
        figures.append(
            (idle_core_s / 3600, longest_s.to_numpy().max(initial=0), lost_core_s / 3600, len(running), evicted)
        )
    *costs, mean_evicted = map(float, np.mean(figures, axis=0))
    names = "peaceful_idle_core_hours", "peaceful_longest_s", "plain_lost_core_hours", "plain_lost_jobs"
    waiving = int((retirements_s < today.inputs.tables["jobs"]["runtime_s"].astype(float).to_numpy()).sum())
    return dict(zip(names, costs, strict=True)), (waiving, mean_evicted)


def _moments_s(today: Run) -> Array:
    """Evenly spaced over the replay."""
    start_s, end_s = today.window
    last_s = today.jobs["submit_s"].max()
    end_s = last_s if last_s - start_s > (end_s - start_s) / 2 else end_s  # The pool's emptying is not typical.
    return start_s + (end_s - start_s) * (np.arange(_MOMENTS) + 0.5) / _MOMENTS


def _running_at(attempts: pd.DataFrame, moment_s: float) -> pd.DataFrame:
    return attempts[(attempts["start_s"] <= moment_s) & (moment_s < attempts["end_s"])]
