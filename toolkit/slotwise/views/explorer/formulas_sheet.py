"""What the Formulas view says of one machine and one request, worked out apart from any widget."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress
from typing import Any, NamedTuple

import pandas as pd

from slotwise.classad.ad import as_tree
from slotwise.classad.unparser import unparse
from slotwise.classad.values import UNDEFINED, Value
from slotwise.errors import InputError
from slotwise.figures import counted, listed, rough_percent
from slotwise.model.full_machine import LIMITS, Filling, FullMachine
from slotwise.policy.policy import Policy
from slotwise.policy.releases import Release
from slotwise.rules.vm_formulas import VM_KNOBS, installers_words
from slotwise.studies.explain.nearest import as_commands
from slotwise.studies.formula import Formula
from slotwise.symbolic.proofs import PROVED, REFUTED, UNKNOWN, Proof
from slotwise.symbolic.symbols import FURTHER, SPELLINGS, SymbolicMachine
from slotwise.symbolic.worked import Worked, WorkedMachine
from slotwise.views import wording

MEMORY, SLOT, JOBS, STRANDED, VMS = ROWS = (
    "Memory in slots",
    "Slot",
    "Jobs per machine",
    "Stranded cores",
    "VM budget",
)
WORST, CHANGED = "worst", "changed"
_TIME_LIMIT_S = 3.0
_KEPT = 8
"""Answers, so that today's are not worked out again at each move."""
_LEAST_FOR_HOST_MIB = 1024
_COMMANDS = {f"Request{name}": f"request_{name.lower()}" for name in ("Memory", "Cpus", "Disk")}
_USERS, _ANY_USER = ("owner", "user"), "user"


class Request(NamedTuple):
    cpus: int
    memory_mib: int | None
    """None for a job that takes the default."""


class Cell(NamedTuple):
    figure: str
    words: str
    maths: tuple[Worked | None, ...] = ()


class Job(NamedTuple):
    """One that can be followed to its slot."""

    attributes: dict[str, Value]

    @classmethod
    def asking(cls, request: Request) -> "Job":
        memory = {} if request.memory_mib is None else {"RequestMemory": request.memory_mib}
        return cls({"RequestCpus": request.cpus, **memory})

    @property
    def user(self) -> str | None:
        names = (value for name, value in self.attributes.items() if name.lower() in _USERS)
        return next((name for name in names if isinstance(name, str)), None)

    def submit_text(self, release: Release) -> str:
        own = {name: value for name, value in self.attributes.items() if name.lower() not in _USERS}
        amounts = {command: _number(own.pop(name)) for name, command in _COMMANDS.items() if name in own}
        lines = as_commands(amounts, takes_units=not release.built_in_request)
        lines |= {f"+{name}": unparse(as_tree(value)) for name, value in own.items()}
        return "".join(f"{command} = {text}\n" for command, text in lines.items()) + "queue"


class Claim(NamedTuple):
    verdict: str
    """PROVED, REFUTED, UNKNOWN, WORST or CHANGED."""
    sentence: str
    job: Job | None = None


@dataclass(frozen=True)
class Machine:
    """One class under one policy. Equal ones give equal answers, so those can be kept."""

    policy: Policy
    baseline: Policy
    cells: tuple[tuple[str, Any], ...]
    """Its row of the inventory."""

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame([dict(self.cells)])

    @cached_property
    def stage(self) -> SymbolicMachine:
        return SymbolicMachine(self.policy, dict(self.cells), baseline=self.baseline)

    @cached_property
    def full(self) -> FullMachine:
        return FullMachine(self.policy, self.stage.pool)

    @property
    def slot(self) -> Formula:
        return Formula(self.policy, "slot", machine=dict(self.cells), baseline=self.baseline)


@lru_cache(_KEPT)
def cells_of(machine: Machine, request: Request, vm_memory_mib: int) -> dict[str, Cell]:
    """By the names in ROWS."""
    full, (cpus, request_mib) = machine.full, request
    filling = Filling(*(each[0] for each in full.filled_with(full.asking(cpus, request_mib))))
    worked = WorkedMachine(machine.stage, cpus, request_mib)
    cells = {MEMORY: _memory(full, worked), VMS: _vms(machine, worked, vm_memory_mib)}
    if not (jobs := int(filling.jobs)):
        never = Cell("none", _refusal_words(full, filling))
        return cells | {SLOT: never, JOBS: Cell("0", ""), STRANDED: Cell("all", "")}
    (slot_mib, of_slot), (stranded, of_stranded) = worked.slot(), worked.stranded_cores(jobs)
    of_jobs = worked.jobs(jobs)
    return cells | {
        SLOT: Cell(f"{slot_mib:,} MiB", _slot_words(slot_mib, worked.request_mib, request), (of_slot,)),
        JOBS: Cell(f"{jobs:,}", _jobs_words(full, filling, of_jobs), (of_jobs,)),
        STRANDED: Cell(f"{stranded:,}", _stranded_words(full, filling, stranded), (of_stranded,)),
    }


def _lacked(filling: Filling) -> str:
    return listed([wording.LACKED[name] for name in compress(LIMITS, filling.lacks)])


def _memory(full: FullMachine, worked: WorkedMachine) -> Cell:
    slots = "" if len(full.pool.slots) == 1 else f" in {len(full.pool.slots):,} slots"
    words = f"With {counted(full.cpus, 'core')}{slots}. {full.caveat}".strip()
    if (advertised_mib := int(full.pool.machines["total_memory_mib"].iloc[0])) != full.memory_mib:
        words += f" Of its {advertised_mib:,} MiB, the rest is in no slot."
    return Cell(f"{full.memory_mib:,} MiB", words, (worked.memory(advertised_mib),))


def _refusal_words(full: FullMachine, filling: Filling) -> str:
    if not filling.lacks.any():
        return "This job never starts here: the policy refuses it."
    if full.config.release.memory_clause_reads_image_size and filling.lacks[LIMITS.index("cpus")]:
        return "No slot has enough cores. This release would start the job on too few; a replay does not."
    return f"This job never starts here: no slot has enough {_lacked(filling)}."


def _slot_words(slot_mib: int, asked_mib: int | None, request: Request) -> str:
    if asked_mib is None:
        return "The default request depends on the machine."
    added_mib = slot_mib - asked_mib
    asked = "the request" if request.memory_mib is not None else f"the default of {asked_mib:,}"
    if not added_mib:
        return f"Exactly {asked}."
    return f"{abs(added_mib):,} MiB {'more' if added_mib > 0 else 'less'} than {asked}."


def _jobs_words(full: FullMachine, filling: Filling, maths: Worked | None) -> str:
    lacked, smallest_mib = _lacked(filling), int(filling.smallest_slot_mib)
    if lacked:
        words = f"Then it is out of {lacked}."
    else:
        words = "One in each slot that takes it." if full.has_static_slots else "The policy lets no more start."
    if smallest_mib < filling.largest_slot_mib:
        words += f" Their slots have {smallest_mib:,} to {filling.largest_slot_mib:,} MiB."
    if maths is None:
        return f"{words} They were counted one by one, since no short formula gives this."
    if "bmod" in maths.closed_form:
        words += " What whole slots leave over can still go to a job, unrounded."
    return words


def _stranded_words(full: FullMachine, filling: Filling, stranded: int) -> str:
    words = [f"That is {rough_percent(stranded / full.cpus)}."] if stranded else []
    if (more := int(filling.idle_cpus) - stranded) > 0:
        words.append(f"{counted(more, 'more core' if stranded else 'core')} left over, too few for a job.")
    return " ".join([*words, f"{filling.idle_mib:,} MiB is left over."])


def _vms(machine: Machine, worked: WorkedMachine, vm_memory_mib: int) -> Cell:
    room, full = machine.full.room_for_vms(vm_memory_mib), machine.full
    if room.budget_mib:
        words = f"Room for {counted(room.vms, 'VM')} of {vm_memory_mib:,} MiB."
        if installers_words(machine.policy, VM_KNOBS):
            words += " That is as meant: HTCondor does not know the words RAM and NUMBER_OF_PROCESSORS."
        return Cell(f"{room.budget_mib:,} MiB", words, (worked.vm_memory(room.budget_mib), worked.vms(room)))
    host_mib = max(int(full.pool.machines["reserved_mib"].iloc[0]), _LEAST_FOR_HOST_MIB)
    budget_mib, maths = worked.vm_budget(host_mib)
    if budget_mib <= 0:
        return Cell("none", "No VM runs here.")
    fitting = counted(room._replace(budget_mib=budget_mib).vms, "VM")
    budget = f"Leaving the host {host_mib:,} MiB, a budget of {budget_mib:,} MiB"
    words = f"No VM runs here. {budget} would hold {fitting} of {vm_memory_mib:,} MiB."
    return Cell("none", words, (maths,))


@lru_cache(_KEPT)
def claims_of(machine: Machine) -> list[Claim]:
    """What holds for every job on this machine."""
    slot = machine.slot

    def below(proof: Proof) -> Claim:
        found = f"{_asking(proof)} is given {_mib(proof, 'the slot')}"
        return Claim(REFUTED, f"A slot can be smaller than its request: {found}.", _job(proof))

    def falls(proof: Proof) -> Claim:
        smaller, (first, second) = _job(proof).attributes, proof.values or {}
        larger_mib = _number(smaller["RequestMemory"]) + _number((proof.counterexample or {}).get(FURTHER.name, 1))
        found = f"{_asking(proof)} gets {_mib(proof, first)}, but {larger_mib:,} MiB gets {_mib(proof, second)}"
        job = Job(smaller | {"RequestMemory": larger_mib})
        return Claim(REFUTED, f"Asking for more can get less: {found}.", job)

    return [
        _claim("no slot is smaller than its request", lambda: slot.never_below_request(_TIME_LIMIT_S), below),
        _claim("asking for more never gets less", lambda: slot.never_falls(_TIME_LIMIT_S), falls),
        _worst(slot),
    ]


@lru_cache(_KEPT)
def claims_between(today: Machine, proposal: Machine) -> list[Claim]:
    def shut_out(proof: Proof) -> Claim:
        return Claim(REFUTED, f"Some jobs no longer start here. The smallest is {_asking(proof)}.", _job(proof))

    def differs(proof: Proof) -> Claim:
        found = f"{_asking(proof)} gets {_mib(proof, 'the other')} today, and would get {_mib(proof, 'this')}"
        return Claim(CHANGED, f"A{found[1:]}.", _job(proof))

    old, new = today.slot, proposal.slot
    return [
        _claim(
            "every request that starts here today still does", lambda: new.starts_all_of(old, _TIME_LIMIT_S), shut_out
        ),
        _claim("every request gets the same slot as today", lambda: new.same_as(old, _TIME_LIMIT_S), differs),
    ]


def _claim(words: str, attempt: Callable[[], Proof], refuted: Callable[[Proof], Claim]) -> Claim:
    try:
        proof = attempt()
    except InputError:  # Such as a transform that works on the request as text.
        proof = Proof(words, UNKNOWN)
    if proof.verdict == REFUTED:
        return refuted(proof)
    return Claim(PROVED, f"{words.capitalize()}.") if proof else Claim(UNKNOWN, f"Whether {words}.")


def _worst(slot: Formula) -> Claim:
    """It is sought for a plain job, and then proved for all."""
    unknown = Claim(UNKNOWN, "How far above its request a slot can be.")
    try:
        open_names = slot.attributes - SPELLINGS.keys()
        plain = slot.given(**{name: _ANY_USER if name in _USERS else None for name in open_names})
        most_mib = plain.worst_waste(time_limit_s=_TIME_LIMIT_S)
        if not isinstance(most_mib, int):
            return unknown
        for_whom = "" if slot.wastes_at_most(most_mib, _TIME_LIMIT_S) else ", for a plain job"
        if for_whom and not plain.wastes_at_most(most_mib, _TIME_LIMIT_S):
            return unknown
        if not most_mib:
            return Claim(PROVED, f"No slot is larger than its request{for_whom}.")
        proof = plain.wastes_at_most(most_mib - 1, _TIME_LIMIT_S)
    except InputError:
        return unknown
    if proof.verdict != REFUTED:
        return Claim(WORST, f"{most_mib:,} MiB is added{for_whom}.")
    found = f"{_asking(proof)} gets {_mib(proof, 'the slot')}"
    return Claim(WORST, f"{most_mib:,} MiB is added{for_whom}: {found}.", _job(proof))


def _job(proof: Proof) -> Job:
    """Without what goes without saying."""
    given = {"RequestMemory": 1, **(proof.counterexample or {})}
    unsaid = {FURTHER.name, *(name for name in given if name.lower() in _USERS and given[name] == _ANY_USER)}
    return Job({name: value for name, value in given.items() if value is not UNDEFINED and name not in unsaid})


def _asking(proof: Proof) -> str:
    """'a request of 2,049 MiB and 4 cores with `Owner = "ann"`'."""
    values = _job(proof).attributes
    words = f"a request of {_number(values.pop('RequestMemory')):,} MiB"
    if (cpus := _number(values.pop("RequestCpus", 1))) > 1:
        words += f" and {cpus:,} cores"
    others = [f"`{name} = {unparse(as_tree(value))}`" for name, value in values.items()]
    return f"{words} with {listed(others)}" if others else words


def _mib(proof: Proof, name: str) -> str:
    size = (proof.values or {})[name]
    return f"{size:,} MiB" if isinstance(size, int) else "no slot"


def _number(value: Value) -> int:
    assert isinstance(value, int)
    return value
