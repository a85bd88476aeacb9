"""Closed forms for one request on one machine, in plain words and with its numbers put in.

Each is given the figure that it should come to, and is shown only if the real evaluator finds that it does.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from functools import cached_property
from typing import NamedTuple

from slotwise.classad.evaluator import value_of
from slotwise.classad.simplify import for_reading, reduced
from slotwise.classad.tree import (
    Apply,
    Expr,
    Literal,
    Variable,
    apply,
    chained,
    nodes,
    rewritten,
    terms,
    variables,
)
from slotwise.classad.unparser import unparse
from slotwise.classad.values import Value, as_truth
from slotwise.errors import InputError
from slotwise.model.full_machine import VmRoom
from slotwise.model.job_shapes import default_mib
from slotwise.policy.policy import class_name_of
from slotwise.rules import attributes as var
from slotwise.rules.layout import ENDLESS_DISK_KIB
from slotwise.rules.startd import NO_VM_LIMIT
from slotwise.symbolic.expressions import typeset
from slotwise.symbolic.quantities import QUANTITIES, cores_left_by, jobs_per_machine, knob_trees, like_jobs
from slotwise.symbolic.reading import pruned
from slotwise.symbolic.symbols import CORES, RAM, REQUEST, REQUEST_CPUS, SymbolicMachine, symbol
from slotwise.symbolic.way import Open, Way

_MOST_CHARACTERS = 170
_SLOT, _JOBS, _ALL_CORES, _MEMORY, _CPUS = map(symbol, ("slot", "jobs", "cores", "Memory", "Cpus"))
_RESERVE, _HOST_RESERVE = symbol("reserve"), symbol("HostReserve")
_WORDS = {REQUEST: "request", REQUEST_CPUS: "job cores", RAM: "RAM", CORES: "cores", _HOST_RESERVE: "host"}
Point = Mapping[Variable, Value]


class Worked(NamedTuple):
    """As LaTeX: `slot = ...`, and the same with the numbers put in, which ends in the figure."""

    closed_form: str
    with_numbers: str


class WorkedMachine:
    """`stage` has a machine."""

    def __init__(self, stage: SymbolicMachine, cpus: int, request_mib: int | None) -> None:
        """With no request, the job takes the default."""
        asked = {"requestcpus": cpus} | ({} if request_mib is None else {"requestmemory": request_mib})
        self._own_way = Way(stage, {name: Literal(amount) for name, amount in asked.items()}, None, Open.NONE)
        self.request_mib = default_mib(stage.policy.config, cpus) if request_mib is None else request_mib
        self._stage, self._hardware = stage, stage.machine or {}
        self._any_size = SymbolicMachine(stage.policy, None, class_name_of({"name": "machine", **self._hardware}))
        self._cores = int(stage.pool.slots["cpus"].sum())
        largest, is_whole = stage.slot_kinds[-1], len(stage.pool.slots) == 1
        self._words = _WORDS | {
            each: word if is_whole else f"slot {word}" for each, word in ((_MEMORY, "memory"), (_CPUS, "cores"))
        }
        self._point: Point = {
            **({} if self.request_mib is None else {REQUEST: self.request_mib}),
            REQUEST_CPUS: cpus,
            _ALL_CORES: self._cores,
            _MEMORY: value_of(largest.sizes[var.MEMORY]),
            _CPUS: value_of(largest.sizes[var.CPUS]),
            RAM: int(self._hardware["ram_mib"]),
            CORES: int(self._hardware["cpus"]),
        }

    @cached_property
    def _way(self) -> Way:
        """Where all slots are alike, their sizes stay names. Disk is left out, since it seldom decides."""
        stage = copy(self._stage)
        if len(stage.slot_kinds) == 1:
            named: dict[Variable, Expr] = {var.MEMORY: _MEMORY, var.CPUS: _CPUS, var.DISK: Literal(ENDLESS_DISK_KIB)}
            stage.slot_kinds = [kind._replace(sizes={**kind.sizes, **named}) for kind in stage.slot_kinds]
        return Way(stage, {"requestmemory": REQUEST, "requestcpus": REQUEST_CPUS}, None, Open.NONE)

    def memory(self, advertised_mib: int) -> Worked | None:
        reserved_mib = int(self._stage.pool.machines["reserved_mib"].iloc[0])

        def tree() -> Expr:
            memory = knob_trees(self._any_size, "MEMORY")[0]
            return apply("-", memory, _RESERVE) if reserved_mib else memory

        return self._first("memory", advertised_mib, tree, known={_RESERVE: reserved_mib})

    def slot(self) -> tuple[int, Worked | None]:
        """Of the first job, which must be one that starts."""
        slot_mib = value_of(self._own_way.slot())
        assert isinstance(slot_mib, int)
        forms = [lambda: like_jobs(self._way)["S"], lambda: self._branch(self._way.slot())]
        is_carved = all(kind.form.startd.partitionable for kind in self._stage.slot_kinds)
        return slot_mib, self._first("slot", slot_mib, *(forms if is_carved else forms[1:]))

    def jobs(self, count: int) -> Worked | None:
        slot: Expr = REQUEST
        with suppress(InputError):
            slot = self._branch(like_jobs(self._way)["S"])

        def in_slots() -> Expr:
            tree = jobs_per_machine(self._way)
            if not any(kind.form.startd.partitionable for kind in self._stage.slot_kinds):
                return tree
            return rewritten(self._branch(tree), lambda node: _SLOT if node == slot != REQUEST else None)

        return self._first("jobs", count, in_slots, known={_SLOT: value_of(slot, variables=self._point)})

    def stranded_cores(self, jobs: int) -> tuple[int, Worked | None]:
        cores = value_of(cores_left_by(self._own_way, Literal(jobs), Literal(self._cores)))
        cores = cores if isinstance(cores, int) else 0
        return cores, self._first(
            "stranded", cores, lambda: cores_left_by(self._way, _JOBS, _ALL_CORES), known={_JOBS: jobs}
        )

    def vm_memory(self, budget_mib: int) -> Worked | None:
        return self._first("budget", budget_mib, lambda: knob_trees(self._any_size, "VM_MEMORY")[0])

    def vm_budget(self, host_mib: int) -> tuple[int, Worked | None]:
        """The VM_MEMORY that gives each core a VM of one size, and leaves the host so much."""
        tree = QUANTITIES["vm_budget"].tree(Way(self._any_size, {}, None, Open.NONE))
        budget_mib = value_of(tree, variables={**self._point, _HOST_RESERVE: host_mib})
        assert isinstance(budget_mib, int)
        return budget_mib, self._first("budget", budget_mib, lambda: tree, known={_HOST_RESERVE: host_mib})

    def vms(self, room: VmRoom) -> Worked | None:
        budget, size, most, slots = map(symbol, ("budget", "VM size", "max number", "room in slots"))
        limits: tuple[Expr, ...] = (apply("/", budget, size), slots, *([most] if room.most_vms != NO_VM_LIMIT else []))
        known = {budget: room.budget_mib, size: room.vm_memory_mib, most: room.most_vms, slots: room.in_slots}
        return self._first("VMs", room.vms, lambda: apply("min", Apply("{}", limits)), known=known)

    def _branch(self, tree: Expr) -> Expr:
        return _case_that_applies(pruned(tree), self._point)

    def _first(self, name: str, figure: int, *forms: Callable[[], Expr], known: Point | None = None) -> Worked | None:
        """The first of the forms that comes to the figure, and is short enough to read."""
        point = {**self._point, **(known or {})}
        for tree in _readable(forms, point):
            if variables(tree) and variables(tree) <= point.keys() and value_of(tree, variables=point) == figure:
                words = {each.name: self._words.get(each, each.name) for each in variables(tree)}
                numbers = {each.name: at for each, at in point.items() if isinstance(at, int)}
                case = _case_that_applies(tree, point, picks_rungs=True)
                if isinstance(case, Literal) and any(each.name == "ifthenelse" for each in _choices(tree)):
                    case = tree  # The numbers are all in the test.
                steps: list[Expr] = [case, Literal(figure)] if isinstance(case, Apply) else [Literal(figure)]
                with_numbers = " ".join(f"= {typeset(each, numbers)}" for each in steps)
                return Worked(
                    f"{typeset(symbol(name), {symbol(name).name: name})} = {typeset(tree, words)}", with_numbers
                )
        return None


def _readable(forms: tuple[Callable[[], Expr], ...], point: Point) -> Iterator[Expr]:
    for form in forms:
        with suppress(InputError):  # It has no closed form.
            whole = pruned(form())
            case = _case_that_applies(whole, point)
            for tree in (whole, case, _without_zeros(case, point)):
                is_short = len(unparse(tree)) <= _MOST_CHARACTERS and len(_choices(tree)) <= 1
                if is_short and not _rounds_below_zero(case, point):
                    yield tree


def _choices(tree: Expr) -> list[Apply]:
    """Its parts that are typeset as cases. One within another is past reading."""
    found = []
    for node in nodes(tree):
        match node:
            case Apply("ifthenelse") | Apply("quantize", (_, Apply("{}", (_, _, *_)))):
                found.append(node)
    return found


def _without_zeros(tree: Expr, point: Point) -> Expr:
    parts = [part for part in terms("+", tree) if value_of(part, variables=point) != 0]
    return chained("+", parts) if parts else tree


def _rounds_below_zero(tree: Expr, point: Point) -> bool:
    """A ClassAd then rounds toward zero, for which there is no bracket."""
    rounded = (node for node in nodes(tree) if isinstance(node, Apply) and node.name in ("/", "%", "int"))
    return any(
        value_of(apply("<", part, Literal(0)), variables=point) is True for node in rounded for part in node.operands
    )


def _case_that_applies(tree: Expr, point: Point, picks_rungs: bool = False) -> Expr:
    """The tree with each choice made as it is at the point."""

    def chosen(node: Expr) -> Expr | None:
        match node:
            case Apply("ifthenelse", (test, yes, no)):
                return rewritten(yes if as_truth(value_of(test, variables=point)) is True else no, chosen)
            case Apply("quantize", (amount, Apply("{}", (_, *_, last)))) if picks_rungs:
                if value_of(apply("<=", amount, last), variables=point) is True:
                    return reduced(node, point)
                return apply("quantize", rewritten(amount, chosen), last)
        return None

    return for_reading(reduced(rewritten(tree, chosen), {}))
