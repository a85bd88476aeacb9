"""A policy on each kind of machine, and the expressions in it, ready to be tried on jobs."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from slotwise.classad.ad import as_tree
from slotwise.classad.evaluator import value_of
from slotwise.classad.tree import Expr, Literal, Variable, substituted
from slotwise.classad.values import UNDEFINED, Value
from slotwise.errors import InputError
from slotwise.inputs.tables import JOB_COLUMNS, checked_machines
from slotwise.model.empty_pool import EmptyPool
from slotwise.model.pool import LAID_OUT_BY, Pool, build_pool, config_for, fault_on
from slotwise.policy.config import Config
from slotwise.policy.knobs import canonical, daemon_of
from slotwise.policy.policy import Policy, class_name_of
from slotwise.rules import attributes as var
from slotwise.rules.ads import JobForm, JobStatus, SlotForm, job_ad, slot_ad
from slotwise.rules.clock import as_activated, bind_with_clock, with_dates
from slotwise.rules.limits import busy_ad
from slotwise.rules.matching import lacking
from slotwise.rules.schedd.periodic import SYSTEM_RULE
from slotwise.rules.schedd.queueing import queued_ad
from slotwise.rules.startd import MODIFY_MEMORY, Startd
from slotwise.rules.submit.memory import DEFAULT_REQUEST, default_request
from slotwise.rules.submit.submission import Submission
from slotwise.studies.check.finding import Finding, finding

RAN_FOR_S = 3600
_MOST_NAMED_MACHINES = 200
_STARTD_LIMITS = ("PREEMPT", "PREEMPT_VANILLA", "WANT_HOLD", "MEMORY_EXCEEDED")
_AS_TYPED = 2048


@dataclass(frozen=True, eq=False)
class SlotKind:
    """One kind of slot on one kind of machine."""

    machine: str
    config: Config
    form: SlotForm
    cpus: int
    memory_mib: int

    @property
    def startd(self) -> Startd:
        return self.form.startd

    @property
    def when_empty(self) -> dict[Variable, Value]:
        return {var.CPUS: self.cpus, var.MEMORY: self.memory_mib, var.DISK: 2**40, var.GPUS: 0}


@dataclass(frozen=True, eq=False)
class Expression:
    """A knob, with the ads that it is read in."""

    knob: str
    kind: SlotKind
    config: Config
    written: Expr
    my: Mapping[str, Expr]
    target: Mapping[str, Expr]
    is_limit: bool = False

    @cached_property
    def bound(self) -> Expr:
        return bind_with_clock(self.written, self.my, self.target)

    @property
    def lacking(self) -> list[str]:
        return lacking(self.bound)

    def value(self, request_mib: int = _AS_TYPED, usage_kib: int | None = None, tree: Expr | None = None) -> Value:
        """A limit sees a slot of the request's size, and anything else an empty one."""
        sizes = self.kind.when_empty | ({var.CPUS: 1, var.MEMORY: request_mib} if self.is_limit else {})
        return value_of(tree or self.bound, variables=a_job(request_mib, usage_kib) | sizes)


def a_job(request_mib: Value, usage_kib: int | None = None, starts: int = 0) -> dict[Variable, Value]:
    """A plain job of one core that has been in its present state for an hour."""
    sizes = {var.REQUEST_MEMORY: request_mib, var.USAGE_KIB: UNDEFINED if usage_kib is None else usage_kib}
    times = {var.NOW_S: 10**9 + RAN_FOR_S, var.ENTERED_S: 10**9, var.QUEUED_S: 10**9}
    return {
        **sizes,
        **times,
        var.REQUEST_CPUS: 1,
        var.REQUEST_DISK: 1024,
        var.SUBMITTED_IMAGE_KIB: 100,
        var.STARTS: starts,
    }


class Site:
    def __init__(self, policy: Policy, machines: pd.DataFrame, jobs: pd.DataFrame | None, baseline: Policy | None):
        """`jobs` is a checked table."""
        self.policy, self.machines, self.jobs, self.baseline = policy, machines, jobs, baseline
        self.rows = _distinct_rows(policy, checked_machines(machines))
        self.faults: list[InputError] = []
        """What keeps a daemon from starting, or an expression from being read."""
        self.configs: dict[str, Config] = {}
        sound = []
        for row in self.rows:
            if fault := fault_on(policy, baseline or policy, row):
                self.faults.append(fault)
            else:
                sound.append(row)
            try:
                self.configs[row["name"]] = config_for(policy, baseline or policy, row)
            except InputError as error:
                self.faults.append(error)
        self.pool: Pool | None = build_pool(policy, pd.DataFrame(sound), baseline) if sound else None

    @cached_property
    def kinds(self) -> list[SlotKind]:
        if self.pool is None:
            return []
        slots = self.pool.slots.query("cpus > 0").drop_duplicates(["machine_row", "startd", "cpus", "memory_mib"])
        attributes = self.pool.slot_attributes.loc[slots.index].to_dict("records")
        names = self.pool.machines["machine"].tolist()
        return [
            SlotKind(
                names[slot.machine_row],
                self.configs[names[slot.machine_row]],
                SlotForm(self.pool.startds[slot.startd], _ad(fixed)),
                slot.cpus,
                slot.memory_mib,
            )
            for slot, fixed in zip(slots.itertuples(), attributes, strict=True)
        ]

    @property
    def any_config(self) -> Config:
        return next(iter(self.configs.values()), self.policy.config)

    @property
    def largest_slot_mib(self) -> int:
        return max((kind.memory_mib for kind in self.kinds), default=0)

    @cached_property
    def _own_attributes(self) -> dict[str, Expr]:
        """One value of each attribute that the jobs have."""
        jobs = pd.DataFrame() if self.jobs is None else self.jobs
        others = (
            name for name in jobs if name not in JOB_COLUMNS and name.isidentifier() and not name.endswith("_expr")
        )
        return dict(_ad({name: jobs[name].iloc[jobs[name].notna().argmax()] for name in others}))

    @cached_property
    def job_form(self) -> JobForm:
        """With every attribute that the jobs have, or that the site gives them."""
        usage = dict.fromkeys(["proportionalsetsizekb", "proportionalsetsizekb_raw"], var.USAGE_KIB)
        return JobForm(tuple((usage | self.queued(Literal(_AS_TYPED))).items()))

    def submitted(self, request: Expr | None) -> Submission:
        """A plain job in the queue. With no request, it takes the default."""
        asked = self._own_attributes | ({"requestmemory": request} if request else {})
        try:
            return queued_ad(self.policy.config, asked)
        except InputError as error:
            self.faults.append(error)
            return queued_ad(Policy(self.policy.release).config, asked)

    def queued(self, request: Expr) -> dict[str, Expr]:
        return self.submitted(request).ad

    @cached_property
    def empty_pool(self) -> EmptyPool:
        assert self.pool is not None
        return EmptyPool(self.policy.config, self.pool)

    def job(self, status: JobStatus, is_rounded: bool, request: Expr = var.REQUEST_MEMORY) -> dict[str, Expr]:
        schedd = self.policy.config if is_rounded else None
        return with_dates(
            job_ad(replace(self.job_form, request=request), schedd, None, status), status == JobStatus.RUNNING
        )

    @cached_property
    def expressions(self) -> list[Expression]:
        """Each knob that is a ClassAd expression, once for each meaning that it has on some machine."""
        found: dict[tuple[str, Expr], Expression] = {}
        for expression in self._every_expression():
            try:
                found.setdefault((expression.knob, _with_sizes(expression)), expression)
            except InputError as error:
                self.faults.append(error.within(expression.knob, expression.config.place(expression.knob)))
        return list(found.values())

    def _every_expression(self) -> Iterator[Expression]:
        config, idle = self.policy.config, self.job(JobStatus.IDLE, True)
        running = as_activated(job_ad(self.job_form, None, None, JobStatus.RUNNING))
        kinds = sorted(self.kinds, key=lambda kind: -kind.memory_mib)
        for kind in kinds:
            empty, claimed, startd = slot_ad(kind.form), busy_ad(kind.form), kind.startd
            if config.release.has_request_memory and (default := self._read(config, DEFAULT_REQUEST)):
                yield Expression(DEFAULT_REQUEST, kind, config, default, idle, empty)
            if startd.partitionable and not startd.ignored and kind.config.text(MODIFY_MEMORY):
                yield Expression(MODIFY_MEMORY, kind, kind.config, startd.modify[-1], idle, empty)
            if startd.consumption:
                yield Expression("CONSUMPTION_MEMORY", kind, kind.config, startd.consumption[-1], empty, idle)
            yield Expression("START", kind, kind.config, startd.start, empty, idle)
            yield Expression("SLOT_WEIGHT", kind, kind.config, startd.weight, empty, {})
            is_custom = kind.config.text("CGROUP_MEMORY_LIMIT_POLICY") == "custom"
            for knob in (*_STARTD_LIMITS, *["CGROUP_HARD_MEMORY_LIMIT_EXPR"] * is_custom):
                if tree := self._read(kind.config, knob, "STARTD"):
                    yield Expression(knob, kind, kind.config, tree, claimed, running, True)
        for knob in filter(SYSTEM_RULE.fullmatch, config.settings if kinds else ()):
            if tree := self._read(config, knob):
                job = self.job(JobStatus.HELD if "RELEASE" in knob else JobStatus.RUNNING, False)
                yield Expression(knob, kinds[0], config, tree, job, {}, "RELEASE" not in knob)

    def _read(self, config: Config, knob: str, daemon: str | None = None) -> Expr | None:
        try:
            return default_request(config) if knob == DEFAULT_REQUEST else config.tree(knob, daemon)
        except InputError as error:
            self.faults.append(error)
            return None


def macros_behind(config: Config, knob: str) -> list[str]:
    """The knob, and each macro that it leads to, nearest first."""
    daemon, names = daemon_of(knob), [knob]
    for name in names:
        words = re.findall(r"\$\w*\(\s*([\w.]+)", config.raw(name, daemon) or "")
        names += [word for word in dict.fromkeys(map(canonical, words)) if word not in names]
    return names


def found_in(config: Config, knob: str, code: str, *texts: str, about: str = "", severity: str = "") -> Finding:
    """A finding at the knob's line, or at that of the last macro behind it whose own text matches `about`."""
    daemon = daemon_of(knob)
    holders = (name for name in reversed(macros_behind(config, knob)) if about and config.place(name, daemon).line)
    holder = next((name for name in holders if re.search(about, config.raw(name, daemon) or "", re.IGNORECASE)), knob)
    message, example, fix = texts
    return finding(code, holder, config.place(holder, daemon), message, example, fix, severity)


def _with_sizes(expression: Expression) -> Expr:
    sizes = {} if expression.is_limit else expression.kind.when_empty
    return substituted(expression.bound, lambda each: as_tree(sizes.get(each, each)))


def _ad(cells: Mapping[Any, Any]) -> tuple[tuple[str, Expr], ...]:
    return tuple((name.lower(), as_tree(cell)) for name, cell in cells.items() if pd.notna(cell))


def _distinct_rows(policy: Policy, classes: pd.DataFrame) -> list[dict[Any, Any]]:
    """One machine of each hardware and each class that has a config of its own."""
    reads_names = "HOSTNAME" in repr(policy.statements).upper() and len(classes) <= _MOST_NAMED_MACHINES
    rows: dict[Any, dict[Any, Any]] = {}
    for row in classes.query("count > 0").assign(count=1).to_dict("records"):
        hardware = tuple(str(row.get(name)) for name in LAID_OUT_BY)
        configured_as = policy.classes_of([row["name"], class_name_of(row)])
        rows.setdefault((hardware, configured_as, reads_names and row["name"]), row)
    return list(rows.values())
