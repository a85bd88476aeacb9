"""Each exercise's check. It tries the answer out, and returns a hint that fits the mistake, or None if it is right."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from slotwise.classad.evaluator import evaluate
from slotwise.classad.values import UNDEFINED
from slotwise.inputs import samples
from slotwise.metrics.measures import WORK
from slotwise.metrics.noise import UNCLEAR
from slotwise.policy.policy import Policy
from slotwise.studies.check.check import check
from slotwise.studies.check.finding import TYPOS
from slotwise.studies.compare import compare
from slotwise.studies.formula import formula
from slotwise.studies.replay import replay
from slotwise.studies.vms import vms

_STOCK = Policy(samples.RELEASE)


def _machine(cpus: int, ram_mib: int) -> pd.DataFrame:
    return pd.DataFrame({"name": ["node"], "cpus": cpus, "ram_mib": ram_mib})


def _jobs(count: int, **columns: Any) -> pd.DataFrame:
    return pd.DataFrame({"submit_s": [0] * count, "runtime_s": 3600, "cpus": 1, **columns})


def _hint_for(answer: str, right: int, hints: Mapping[Any, str], otherwise: str) -> str | None:
    value = evaluate(re.sub(r"(?i)(?<=\d),(?=\d{3})| *(mi?b|jobs)$", "", answer))
    if not isinstance(value, int | float):
        return "Give a number."
    return None if value == right else hints.get(value, otherwise)


def slot_size(answer: str) -> str | None:
    hints = {2100: "That is the request. The startd rounds it first.", 2048: "A slot is rounded up, never down."}
    slot_mib = formula(_STOCK, "slot").at(RequestMemory=2100)
    return _hint_for(answer, int(str(slot_mib)), hints, "Find the first multiple of 128 that holds the request.")


def jobs_per_machine(answer: str) -> str | None:
    count = formula(_STOCK, "jobs_per_machine").on(_machine(16, 32768)).at(RequestMemory=2100)
    hints = {16: "There are 16 cores, but is there memory for 16 slots?"}
    return _hint_for(answer, int(str(count)), hints, "Divide the memory by the slot, and round down.")


def half_again(answer: str) -> str | None:
    for request_mib in (1000, 1, 333, 2047):
        value, wanted = evaluate(answer, {"RequestMemory": request_mib}), math.ceil(1.5 * request_mib)
        if value == wanted:
            continue
        if value == request_mib == 1000:
            return "1000 stays 1000. In ClassAds 3 / 2 is 1: multiply first, or write 1.5."
        if isinstance(value, int | float) and wanted - 1 <= value < wanted:
            cure = "Integers divide with no fraction: write 1.5" if "ceil" in answer.lower() else "Use ceiling()"
            return f"{request_mib} gives {value}, not {wanted}. {cure}."
        return f"{request_mib} gives {value}, not {wanted}."
    return None


def follow_usage(answer: str) -> str | None:
    if (value := evaluate(answer, {})) is UNDEFINED:
        is_loose = re.search(r"(?<![=?!])(!=|==)(?![=?!])", answer)
        cure = "`!=` and `==` cannot test for that: use `=!=` or `?:`" if is_loose else "It should then be 1024"
        return f"It is UNDEFINED before the first run. {cure}."
    if value != 1024:
        return f"A job that has not run gets {value}, not 1024."
    wrong = [mib for mib in (500, 3000) if evaluate(answer, {"MemoryUsage": mib}) != mib]
    return f"A job that used {wrong[0]} should get {wrong[0]}." if wrong else None


def default_request(answer: str) -> str | None:
    proposal = _STOCK.updated(JOB_DEFAULT_REQUESTMEMORY=answer)
    cure = "Try another factor" if "requestcpus" in answer.lower() else "The default can read RequestCpus"
    for cpus in (1, 4):
        jobs = _jobs(8 // cpus, cpus=cpus, peak_memory_mib=1500 * cpus)
        run = replay(proposal, _machine(8, 16384), jobs, window=(0, 3000))
        if run.summary["attempts_killed"]:
            return f"{cpus}-core jobs are killed: they need {1500 * cpus} MiB. {cure}."
        if len(run.attempts) < len(jobs):
            return f"Only {len(run.attempts)} of {len(jobs)} {cpus}-core jobs fit. {cure}."
    return None


def ladder(answer: str) -> str | None:
    proposal = _STOCK.updated(MODIFY_REQUEST_EXPR_REQUESTMEMORY=answer)
    sizes = formula(proposal, "slot").on(_machine(16, 32768)).sizes_mib(5200)
    if len(small := sizes[~(sizes >= sizes.index)]):
        return f"A request of {small.index[0]} gets no slot that holds it."
    if sizes.nunique() > 3:
        return f"That makes {sizes.nunique():,} sizes. Give quantize() RequestMemory and a list of three."
    wasteful = [mib for mib in (1000, 2100, 5200) if sizes[mib] > mib + 100]
    return f"{wasteful[0]} gets {sizes[wasteful[0]]:.0f}. Put a rung just above each request." if wasteful else None


def overcommit(answer: str) -> str | None:
    jobs, ram_mib = _jobs(40, request_memory_mib=5200, peak_memory_mib=2048), 64364
    running = len(replay(_STOCK.updated(MEMORY=answer), _machine(32, ram_mib), jobs, window=(0, 3000)).attempts)
    if running * 2048 > ram_mib:
        return f"{running} jobs start, and their peaks add up to {running * 2048:,} MiB: more than the RAM."
    has_room = (running + 1) * 2048 <= ram_mib
    return f"{running} jobs start, and the RAM would hold more. Each takes a slot of 5248 MiB." if has_room else None


def vm_budget(answer: str) -> str | None:
    proposal = _STOCK.updated(VM_MEMORY=answer)
    for cpus, ram_mib in ((2, 2048), (4, 4096), (8, 8192)):
        row = vms(proposal, _machine(cpus, ram_mib), 500).iloc[0]
        if "line_to_use" in row:
            return "HTCondor does not know the installer's words. Write $(DETECTED_MEMORY) and $(DETECTED_CPUS)."
        if row["vms_that_fit"] < cpus:
            return f"{cpus} cores run {row['vms_that_fit']} VM(s). VM_MEMORY is one budget for all of a PC's VMs."
        if row["host_memory_left_mib"] - row["vm_memory_left_mib"] < 1024:
            return f"On {ram_mib} MiB, VMs that use the whole budget leave the host less than 1024."
    return None


def retry_steps(answer: str) -> str | None:
    if re.search(r"\d[KMGT]?B?\s+\d", answer, re.IGNORECASE):
        return "Put commas between the sizes."
    first, _, later = answer.partition(",")
    peaks = [900] * 18 + [3500] * 2
    jobs = _jobs(20, request_memory_expr=first, retry_request_memory=later.strip() or None, peak_memory_mib=peaks)
    attempts = replay(_STOCK, _machine(32, 2**18), jobs).attempts
    if (held := len(jobs) - (attempts["outcome"] == "finished").sum()) > 0:
        return f"{held} jobs stay held. The last size must hold the largest peak."
    mean_mib = (attempts["slot_memory_mib"] * (attempts["end_s"] - attempts["start_s"])).sum() / (3600 * len(jobs))
    cure = "Take fewer, larger steps" if attempts["attempt"].max() > 3 else "Start at what most jobs need"
    return f"That takes {mean_mib:,.0f} MiB-hours a job. {cure}." if mean_mib > 1600 else None


def capstone(answer: str) -> str | None:
    today, machines, jobs = samples.policy("overcommit"), samples.machines("overcommit"), samples.jobs("overcommit")
    proposal = Policy(today.release, today.statements + Policy.parse(answer, today.release).statements)
    if errors := check(proposal, machines, jobs).of("error"):
        return f"{errors[0].message} {errors[0].fix}"
    result = compare(today, proposal, machines, jobs, seeds=4)
    if result.risk.high > 0.01:
        return f"Too bold. {result.risk.verdict}"
    if result.figure("attempts_killed")["change"] == "more":
        return "More jobs are killed than today."
    work = result.figure(WORK)
    if work["change"] == UNCLEAR:
        return "No more work finishes. Today's MEMORY is 1.5 times the RAM already. Which ledger line is largest?"
    return f"Finished work changes by {work['relative']:+.0%}, which is too little." if work["relative"] < 0.2 else None


EXERCISES: dict[str, Callable[[str], str | None]] = {
    each.__name__: each
    for each in (
        *(slot_size, jobs_per_machine, half_again, follow_usage, default_request),
        *(ladder, overcommit, vm_budget, retry_steps, capstone),
    )
}
KNOB_OF_EXERCISE = {
    "default_request": "JOB_DEFAULT_REQUESTMEMORY",
    "ladder": "MODIFY_REQUEST_EXPR_REQUESTMEMORY",
    "overcommit": "MEMORY",
    "vm_budget": "VM_MEMORY",
}
"""For those whose answer is one knob's text."""
_SLIPS = (*TYPOS, "integer-division")


def slip_in(knob: str, answer: str) -> str | None:
    """What the linter sees in a wrong answer. That says more than how the jobs fare under it."""
    findings = check(_STOCK.updated(**{knob: answer}), _machine(32, 64364))
    return next((f"{each.message} {each.example} {each.fix}" for each in findings if each.code in _SLIPS), None)
