"""Exercises whose answer is a number or some names. Each gives a hint that names the mistake, or None."""

import re
from collections.abc import Mapping

from slotwise.classad.evaluator import evaluate
from slotwise.errors import InputError, excerpt
from slotwise.figures import counted, listed
from slotwise.policy.knobs import canonical, needs_restart
from slotwise.studies.formula import formula
from slotwise.workshop import practice
from slotwise.workshop.pools import NODE, STOCK

_TAKES_EFFECT = {
    "JOB_DEFAULT_REQUESTMEMORY": "condor_submit reads it afresh for each job",
    "MODIFY_REQUEST_EXPR_REQUESTMEMORY": "after a reconfig, the startd rounds the next request by it",
    "CLAIM_WORKLIFE": "a reconfig is enough",
    "RESERVED_MEMORY": "it changes the memory that a machine advertises",
    "NUM_CPUS": "it changes the cores that a machine advertises",
}


def _hint_for(answer: str, unit: str, right: object, hints: Mapping[float, str], otherwise: str) -> str | None:
    try:
        value = evaluate(re.sub(r"(?i)(?<=\d),(?=\d{3})| *(mi?b|jobs|cores)$", "", answer))
    except InputError:
        value = None
    if not isinstance(value, int | float):
        return f"Give a number of {unit}, in digits."
    if value == right:
        return None
    return hints.get(value) or ("Give a whole number. " if value % 1 > 0 else "") + otherwise


def slot_size(answer: str) -> str | None:
    hints: dict[float, str] = {
        2100: "That is the request. The startd rounds it up first.",
        2048: "That is rounded down. A slot must hold the request, so the startd rounds up.",
        2228: "That adds 128. The startd only goes up to the next multiple of 128.",
        4096: "That is the next power of two. The stock config rounds to a multiple of 128.",
        3072: "That is the next multiple of 1024. The stock config rounds to a multiple of 128.",
        17: "That is the number of steps. Each step has 128 MiB.",
    }
    slot_mib = formula(STOCK, "slot").at(RequestMemory=2100)
    return _hint_for(answer, "MiB", slot_mib, hints, "Find the first multiple of 128 that holds the request.")


def jobs_per_machine(answer: str) -> str | None:
    hints: dict[float, str] = {
        16: "There are 16 cores, but is there memory for 16 slots of 2176 MiB?",
        14: "14 slots of 2176 MiB leave 2304 MiB free. That holds one more.",
        10: "That was for jobs of 3 GB. These jobs get slots of 2176 MiB.",
        1: "That counts the partitionable slot. Each job carves its own slot out of it.",
        2176: "That is the size of one slot. How many of them fit into 32768 MiB?",
    }
    count = formula(STOCK, "jobs_per_machine").on(NODE).at(RequestMemory=2100)
    return _hint_for(answer, "jobs", count, hints, "Divide the machine's 32768 MiB by the slot's size, and round down.")


def idle_cores(answer: str) -> str | None:
    hints: dict[float, str] = {
        3: "That is how many jobs fit. Each takes 2 cores: how many of the 32 are left?",
        6: "That is how many cores work. How many of the 32 are left?",
        29: "Three jobs do fit, but each takes 2 cores, not 1.",
        24: "That counts 4 jobs. They would need 65,536 MiB, and the machine has 64,000.",
        0: "The jobs use little, but each slot holds all of the 16,384 MiB that its job asks for.",
    }
    large = practice.MACHINES.tail(1)
    count = formula(STOCK, "jobs_per_machine").on(large).at(RequestMemory=16384)
    otherwise = "First count the whole slots of 16,384 MiB in 64,000 MiB. Then count the cores that they leave."
    return _hint_for(answer, "cores", large["cpus"].item() - 2 * int(str(count)), hints, otherwise)


def _names_in(answer: str) -> list[str]:
    return [word for word in re.findall(r"[\w@]+", answer.replace("slot1@", "")) if word.lower() != "and"]


def restart_knobs(answer: str) -> str | None:
    named = [canonical(name) for name in _names_in(answer)]
    if unknown := [name for name in named if name not in _TAKES_EFFECT]:
        return f"{excerpt(unknown[0])} is not one of the five knobs. Give names from the list, with commas between."
    for knob, reason in _TAKES_EFFECT.items():
        if knob in named and not needs_restart(knob):
            return f"{knob} needs no restart: {reason}."
    missing = [reason for knob, reason in _TAKES_EFFECT.items() if needs_restart(knob) and knob not in named]
    return f"A knob is missing. It needs a restart because {missing[0]}." if missing else None


def machines_to_restart(answer: str) -> str | None:
    named, stale = {name.lower() for name in _names_in(answer)}, set(practice.PERIODS["half-done"].not_restarted)
    everyone = set(practice.MACHINES["name"])
    if unknown := sorted(named - everyone):
        return f"No machine is called {excerpt(unknown[0])}. Give names such as small1, with commas between."
    if named == everyone - stale:
        return "Those are the machines that have the change. Name the others."
    if done := sorted(named - stale):
        return f"The change is in effect on {listed(done)} already. A restart there would only idle cores."
    if left_out := len(stale - named):
        return f"That leaves out {counted(left_out, 'machine')}. Name each one whose `in_effect` is no."
    return None
