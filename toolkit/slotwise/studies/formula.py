"""A knob as mathematics: what it is, what it comes to on a machine, and what holds for every request."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from slotwise.classad.ad import as_tree
from slotwise.classad.evaluator import value_of
from slotwise.classad.simplify import for_reading, reduced
from slotwise.classad.tree import Apply, Expr, Literal, all_of, apply, holds, substituted, variables
from slotwise.classad.unparser import unparse
from slotwise.classad.values import Value
from slotwise.errors import InputError, excerpt
from slotwise.files import ReadFile
from slotwise.policy.knobs import knob_named
from slotwise.policy.policy import Policy, host_facts, require_policies
from slotwise.results import Inputs, Result
from slotwise.rules.submit.file import read_submit_file
from slotwise.rules.vm_formulas import installers_words
from slotwise.symbolic.expressions import to_sympy, typeset
from slotwise.symbolic.proofs import TIME_LIMIT_S, Proof, prove, ranges_of
from slotwise.symbolic.quantities import QUANTITIES, knob_trees, name_of
from slotwise.symbolic.reading import pruned
from slotwise.symbolic.solver import LARGEST, Solver, UndecidedError
from slotwise.symbolic.symbols import FURTHER, JOB, REQUEST, REQUEST_CPUS, SymbolicMachine
from slotwise.symbolic.way import Open, Way

_MOST_AVERAGED = 2**22


def formula(policy: Policy, knob: str, submit_text: str | os.PathLike[str] | None = None) -> "Formula":
    """A knob, or a quantity that follows from the knobs, as mathematics.

    Args:
        policy: the config and its release.
        knob: a knob's name, or one of slot, jobs_per_machine, stranded_cores, overcommit_factor and vm_budget. In
            those, RequestMemory is what the user asks for.
        submit_text: a submit file's text or Path. RequestMemory is then what that job asks for.

    Returns:
        A Formula, which has `.expr` in SymPy, can be filled in, and proves claims about every request.

    >>> import slotwise as sw
    >>> slot = sw.formula(sw.Policy(release="25.7"), "slot")
    >>> slot.at(RequestMemory=2100)
    2176
    """
    require_policies(policy)
    name = name_of(knob, SymbolicMachine(policy, None))
    if not isinstance(submit_text, os.PathLike):
        return Formula(policy, name, submit_text)
    from slotwise.studies.explain.explain import submit_text_of

    text, _, file = submit_text_of(submit_text)
    return Formula(policy, name, text, submit_file=file)


@dataclass(frozen=True, eq=False, repr=False)
class Formula(Result):
    study = "formula"
    parts = ("name", "meaning", "text", "latex", "notes")

    policy: Policy
    name: str
    submit_text: str | None = None
    machine: Mapping[str, Any] | None = None
    values: Mapping[str, Value] = field(default_factory=dict)
    submit_file: ReadFile | None = None
    inventory: pd.DataFrame | None = None
    """The table whose first row is the machine, if the command was given one."""
    baseline: Policy | None = None
    """The policy under which the machine's slot ads were saved."""

    def on(self, machine: Any) -> "Formula":
        """Fill in the hardware.

        Args:
            machine: a row of a machines table, or a mapping with `cpus` and `ram_mib`.

        Returns:
            A new Formula.

        >>> import slotwise as sw
        >>> count = sw.formula(sw.Policy(release="25.7"), "jobs_per_machine")
        >>> count.on({"cpus": 8, "ram_mib": 16384}).at(RequestMemory=4096)
        4
        """
        host_facts(machine)
        row = machine.iloc[0] if getattr(machine, "ndim", 1) == 2 else machine
        return replace(self, machine=dict(row), inventory=None)

    def given(self, **values: Any) -> "Formula":
        """Fill in attributes.

        Args:
            values: by attribute, such as RequestCpus=8.

        Returns:
            A new Formula.

        >>> import slotwise as sw
        >>> slot = sw.formula(sw.Policy(release="25.7"), "slot")
        >>> slot.given(RequestMemory=1).at()
        128
        """
        return replace(
            self, values={**self.values, **{name.lower(): value_of(as_tree(at)) for name, at in values.items()}}
        )

    def at(self, **values: Any) -> Value:
        """Its value by the real evaluator. A job has one core, and lacks every other attribute that is not given.

        Args:
            values: by attribute, such as RequestMemory=2100.

        Returns:
            A Python value, `UNDEFINED` or `ERROR`.

        >>> import slotwise as sw
        >>> slot = sw.formula(sw.Policy(release="25.7"), "slot")
        >>> slot.at(RequestMemory=129)
        256
        """
        return value_of(self._plain.given(**values)._built(Open.NONE)[1])

    @cached_property
    def expr(self) -> Any:
        """The SymPy expression. Its symbols are positive integers, named as HTCondor names them."""
        return to_sympy(self._shown)

    @property
    def text(self) -> str:
        """As a ClassAd expression."""
        return unparse(self._shown)

    @property
    def latex(self) -> str:
        return typeset(self._shown)

    @property
    def meaning(self) -> str:
        knob = knob_named(self.name)
        return QUANTITIES[self.name].meaning if self.name in QUANTITIES else knob.meaning if knob else ""

    @property
    def notes(self) -> list[str]:
        if self.name not in QUANTITIES:
            return [*installers_words(self.policy, [self.name]).values()]
        return (
            []
            if self.name == "vm_budget"
            else self._way(SymbolicMachine(self.policy, self.machine), Open.READ).job.notes
        )

    @property
    def inputs(self) -> Inputs:  # type: ignore[override]
        machines = pd.DataFrame([self.machine]) if self.machine and self.inventory is None else self.inventory
        inputs = replace(Inputs.of(self.policy, machines, knob=self.name), submit_file=self.submit_file)
        read = replace(self, values={}).attributes if self.values else set()
        values = {name: value for name, value in self.values.items() if name in read}
        return inputs.called_with(submit_text=self.submit_text, values=values)

    @property
    def attributes(self) -> set[str]:
        """Those that are still open, in lower case."""
        return {each.name.lower() for tree in self._trees for each in variables(tree)}

    def same_as(self, other: "Formula | Policy", time_limit_s: float = TIME_LIMIT_S) -> Proof:
        """Whether two formulas have the same effect for every request from 1 MiB, and every value of other symbols.

        Args:
            other: a Formula, or a Policy whose formula of this name is meant.
            time_limit_s: how long the solver may search.

        Returns:
            A Proof: proved, refuted with the smallest counterexample, or unknown.

        >>> import slotwise as sw
        >>> slot = sw.formula(sw.Policy(release="25.7"), "slot")
        >>> by_hand = slot.policy.updated(MODIFY_REQUEST_EXPR_REQUESTMEMORY="(RequestMemory + 127) / 128 * 128")
        >>> slot.same_as(by_hand).verdict
        'proved'
        """
        first, second = (each._built(Open.ALL)[1] for each in self._beside(other))
        same = apply("||", apply("=?=", first, second), holds(apply("==", first, second)))
        return prove("the two are the same", same, {"this": first, "the other": second}, time_limit_s)

    def starts_all_of(self, other: "Formula | Policy", time_limit_s: float = TIME_LIMIT_S) -> Proof:
        """Whether every job that gets a slot under the other formula gets one under this.

        Args:
            other: a Formula, or a Policy whose formula of this name is meant.
            time_limit_s: how long the solver may search.

        Returns:
            A Proof.

        >>> import slotwise as sw
        >>> stock = sw.Policy(release="25.7")
        >>> slot = sw.formula(stock.updated(RESERVED_MEMORY=1000), "slot").on({"cpus": 8, "ram_mib": 16000})
        >>> slot.starts_all_of(stock).counterexample["RequestMemory"]
        15001
        """
        ours, theirs = (each._size(Open.ALL) for each in self._beside(other))
        shut_out = all_of(apply("isundefined", ours), apply("!", apply("isundefined", theirs)))
        shown = {"this": ours, "the other": theirs}
        return prove("every job that starts under the other starts under this", _never(shut_out), shown, time_limit_s)

    def _beside(self, other: "Formula | Policy") -> tuple["Formula", "Formula"]:
        """One that has no machine takes the other's."""
        other = replace(self, policy=other) if isinstance(other, Policy) else other
        if not isinstance(other, Formula):
            raise InputError(f"{excerpt(other)} is not a formula", "Make one with formula(policy, knob)")
        ours, theirs = (
            each.on(one.machine) if one.machine and not each.machine else each
            for each, one in ((self, other), (other, self))
        )
        return ours, theirs

    def never_below_request(self, time_limit_s: float = TIME_LIMIT_S) -> Proof:
        """Whether a slot is never smaller than what the user asked for.

        Args:
            time_limit_s: how long the solver may search.

        Returns:
            A Proof.

        >>> import slotwise as sw
        >>> slot = sw.formula(sw.Policy(release="25.7"), "slot")
        >>> slot.never_below_request().verdict
        'proved'
        """
        size = self._size(Open.ALL, is_kept=False)
        return prove(
            "a slot is never below its request", _never(apply("<", size, REQUEST)), {"the slot": size}, time_limit_s
        )

    def never_falls(self, time_limit_s: float = TIME_LIMIT_S) -> Proof:
        """Whether a larger request never gets a smaller slot.

        Args:
            time_limit_s: how long the solver may search.

        Returns:
            A Proof.

        >>> import slotwise as sw
        >>> slot = sw.formula(sw.Policy(release="25.7"), "slot")
        >>> slot.never_falls().verdict
        'proved'
        """
        size, claim = self._size(Open.ALL), "a larger request never gets a smaller slot"

        def at_more(mib: Expr) -> Expr:
            return substituted(size, lambda each: apply("+", each, mib) if each == REQUEST else each)

        following, later = at_more(Literal(1)), at_more(FURTHER)
        shown = {"the slot": size, "that for 1 MiB more": following}
        if not (proof := prove(claim, _never(apply("<", following, size)), shown, time_limit_s)):
            return proof
        # A request that gets no slot may stand between the two.
        falls = all_of(apply("isundefined", following), apply("<", later, size))
        return prove(claim, _never(falls), {"the slot": size, f"that for {FURTHER.name} more": later}, time_limit_s)

    def wastes_at_most(self, mib: int, time_limit_s: float = TIME_LIMIT_S) -> Proof:
        """Whether a slot never exceeds its request by more than so much.

        Args:
            mib: the most that may be added.
            time_limit_s: how long the solver may search.

        Returns:
            A Proof.

        >>> import slotwise as sw
        >>> slot = sw.formula(sw.Policy(release="25.7"), "slot")
        >>> slot.wastes_at_most(126).counterexample
        {'RequestMemory': 1}
        """
        if not isinstance(mib, int | np.integer):
            raise InputError(f"{excerpt(mib)} is no amount of memory", "Give a whole number of MiB")
        size, claim = self._size(Open.ALL), f"a slot is never more than {mib:,} MiB above its request"
        too_much = apply(">", apply("-", size, REQUEST), Literal(int(mib)))
        return prove(claim, _never(too_much), {"the slot": size}, time_limit_s)

    def worst_waste(self, up_to_mib: int | None = None, time_limit_s: float = TIME_LIMIT_S) -> Any:
        """The most by which a slot exceeds its request.

        Args:
            up_to_mib: the largest request that counts. Without it, all do.
            time_limit_s: how long the solver may search.

        Returns:
            MiB; infinite if it grows without end. For a step that is still a symbol, a SymPy expression.

        >>> import slotwise as sw
        >>> slot = sw.formula(sw.Policy(release="25.7"), "slot")
        >>> slot.worst_waste()
        127
        """
        if (step := self._step) is not None and variables(step) and up_to_mib is None:
            return to_sympy(for_reading(step)) - 1
        waste, top = apply("-", self._size(), REQUEST), _checked_top(up_to_mib, LARGEST) or LARGEST // 2
        _refuse_open(waste, lambda name: name.lower() not in JOB)
        try:
            search = Solver(ranges_of(waste, top), time_limit_s)
            worst = search.largest(waste, 0)
            wider = Solver(ranges_of(waste), time_limit_s)
            grows = up_to_mib is None and wider.example(apply(">", waste, Literal(worst)), is_smallest=False)
        except UndecidedError:
            raise InputError("the worst waste is unknown", "Give up_to_mib or a longer time_limit_s") from None
        return math.inf if grows else worst

    def mean_waste(self, up_to_mib: int | None = None) -> Any:
        """The mean by which a slot exceeds its request, for requests spread evenly from 1 MiB.

        Args:
            up_to_mib: the largest request. Without it, the mean is over whole steps, or up to the machine's RAM.

        Returns:
            MiB. For a step that is still a symbol, a SymPy expression.

        >>> import slotwise as sw
        >>> slot = sw.formula(sw.Policy(release="25.7"), "slot")
        >>> slot.mean_waste()
        63.5
        """
        if (step := self._step) is not None and up_to_mib is None:
            mean = (to_sympy(for_reading(step)) - 1) / 2
            return mean if variables(step) else float(mean)
        top = _checked_top(up_to_mib or (self.machine or {}).get("ram_mib"), _MOST_AVERAGED)
        if top is None:
            raise InputError("this formula has no one step, so its mean depends on the requests", "Give up_to_mib")
        sizes = self.sizes_mib(top)
        return float((sizes - sizes.index).mean())

    def sizes_mib(self, up_to_mib: int) -> pd.Series:
        """Its value for each request, for a one-core job.

        Args:
            up_to_mib: the largest request.

        Returns:
            MiB by request, and NaN where it has none.

        >>> import slotwise as sw
        >>> slot = sw.formula(sw.Policy(release="25.7"), "slot")
        >>> slot.sizes_mib(129).tail(2).tolist()
        [128.0, 256.0]
        """
        from slotwise.classad import vm
        from slotwise.classad.columns import Columns
        from slotwise.classad.vectorised import as_numbers, evaluate_rows

        size = self._plain._size(Open.NONE)
        _refuse_open(size, lambda name: name != REQUEST.name)
        requests = np.arange(1, (_checked_top(up_to_mib, _MOST_AVERAGED) or 1) + 1)
        column = {REQUEST: np.column_stack([np.full_like(requests, vm.INTEGER), requests])}
        return pd.Series(as_numbers(evaluate_rows([size], Columns(len(requests), {}), column))[:, 0], requests)

    @cached_property
    def _trees(self) -> tuple[Expr, Expr]:
        return self._built(Open.READ)

    @property
    def _plain(self) -> "Formula":
        """For a new job that has one core, unless it is said to have more."""
        plain = {"numjobstarts": 0} | ({} if self.submit_text else {"requestcpus": 1})
        return replace(self, values=plain | {**self.values})

    def _built(self, opened: Open, is_kept: bool = True) -> tuple[Expr, Expr]:
        """As it is written, and as it takes effect. A machine of no name may be of any class, if they all agree."""
        classes = [*self.policy.machine_classes, *([] if self.policy.execute_classes else ["machine"])]
        by_trees: dict[tuple[Expr, Expr], str] = {}
        for name in classes[:1] if self.machine and "name" in self.machine else classes:
            stage = SymbolicMachine(self.policy, self.machine, name, self.baseline)
            if self.name in QUANTITIES:
                way = self._way(stage, opened)
                trees = (QUANTITIES[self.name].tree(way) if is_kept else way.slot(is_kept),) * 2
            else:
                trees = knob_trees(stage, self.name)
            read = (each for tree in trees for each in variables(tree) if each.name.lower() in self.values)
            known = {each: self.values[each.name.lower()] for each in read}
            by_trees.setdefault((reduced(trees[0], known), reduced(trees[1], known)), name)
        if len(by_trees) > 1:
            cause = f"{self.name} is not the same on all machines: class {excerpt(classes[0])} differs from others"
            raise InputError(cause, "Use .on(machine) with a row of the machines table, which has its name")
        return next(iter(by_trees))

    def _way(self, stage: SymbolicMachine, opened: Open) -> Way:
        asked = {name: as_tree(value) for name, value in self.values.items()}
        if self.submit_text is None:
            return Way(stage, {"requestmemory": REQUEST, "requestcpus": REQUEST_CPUS} | asked, None, opened)
        asked.pop("requestmemory", None)
        return Way(stage, asked, read_submit_file(self.submit_text, self.policy.config.release, "submit text"), opened)

    @cached_property
    def _shown(self) -> Expr:
        if self.name not in QUANTITIES:
            return reduced(for_reading(self._trees[0]), {})
        has_cores = self.machine and self.name == "slot"
        stage = SymbolicMachine(self.policy, self.machine, baseline=self.baseline)
        cores = stage.pool.slots["cpus"].sum() if has_cores else 0
        return pruned(self._trees[0], int(cores))

    def _size(self, opened: Open = Open.READ, is_kept: bool = True) -> Expr:
        if self.submit_text is not None or not (
            ("REQUESTMEMORY" in self.name[-13:] and "MODIFY" in self.name)
            or self.name in ("slot", "CONSUMPTION_MEMORY")
        ):
            raise InputError(f"{self.name} does not turn any request into a slot", 'Ask formula(policy, "slot")')
        return (self._trees if opened == Open.READ else self._built(opened, is_kept))[1]

    @property
    def _step(self) -> Expr | None:
        match pruned(self._size()):
            case Apply("quantize", (value, Apply("{}", (step,)) | step)) if value == REQUEST:
                is_step = REQUEST not in variables(step) and not (isinstance(step, Apply) and step.name == "{}")
                return step if is_step and (variables(step) or value_of(apply(">", step, Literal(0))) is True) else None
        return None


def _refuse_open(size: Expr, is_refused: Callable[[str], bool]) -> None:
    if names := sorted(each.name for each in variables(size) if is_refused(each.name)):
        raise InputError(f"that depends on {', '.join(names)}", "Fill them in with .on(machine) or .given(...)")


def _never(test: Expr) -> Expr:
    return all_of(apply("!", holds(test)))


def _checked_top(up_to_mib: Any, most: int) -> int | None:
    if up_to_mib is not None and not (isinstance(up_to_mib, int | np.integer) and 1 <= up_to_mib <= most):
        raise InputError(f"{excerpt(up_to_mib)} is no largest request", f"Give a whole number from 1 to {most:,}")
    return None if up_to_mib is None else int(up_to_mib)
